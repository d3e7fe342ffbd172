"""Partial events: those that extend beyond the start or the end of a signal."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._core.typing import Array, Data
from ._problem import SparseCode, SparseCodingProblem

# With less of a template inside the signal, a few bins would set its amplitude.
_MIN_INSIDE_ENERGY = 0.5


def encode_with_edges(
    encode_signals: Callable[[SparseCodingProblem, Array], SparseCode],
    problem: SparseCodingProblem,
    templates: Array,
) -> SparseCode:
    """Call ``encode_signals`` on signals that are padded with unobserved bins.

    The onsets refer to the signals of ``problem``, so they can be negative.
    """
    kernel_size = templates.shape[2]
    margin = problem.onset_margin
    if not margin:
        return encode_signals(problem, templates)
    padded = replace(
        problem,
        X=np.pad(problem.X, [(0, 0), (0, 0), (margin, margin)], mode="edge"),
        is_observed=np.pad(problem.is_observed, margin),
        known_events=problem.known_events and problem.known_events.shift_onsets(margin),
    )
    code = encode_signals(padded, templates).shift_onsets(-margin)

    lag_energies = np.square(templates).sum(axis=1)
    cumulative = np.pad(lag_energies.cumsum(axis=1), [(0, 0), (1, 0)])
    first_lags = np.maximum(-code.onset, 0)
    stop_lags = np.minimum(problem.n_times - code.onset, kernel_size)
    energies = cumulative[code.template, stop_lags]
    energies -= cumulative[code.template, first_lags]
    return code.select_events(energies >= _MIN_INSIDE_ENERGY)


def convert_bins_to_times(bins: Data, times: Array) -> Array:
    """Return ``times[bins]``, continued with the same steps beyond both ends."""
    extended = np.pad(times, len(times), mode="reflect", reflect_type="odd")
    return extended[np.asarray(bins) + len(times)]
