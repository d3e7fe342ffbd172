"""Pursuit on many signals, in batches."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._core.memory import check_memory_limit
from ..._core.parallel import run_tasks
from ..._core.typing import Array
from .._problem import SparseCode, SparseCodingProblem
from ..likelihoods import get_likelihood_index
from ._pursuit import allocate_workspace, pursue_events
from ._state import EXPOSURE, N_FIELDS, SignalState

# Sweeps over a signal in a final code, and during learning, where the next iteration
# continues from the result.
_N_FINAL_SWEEPS = 6
_N_LEARNING_SWEEPS = 3
# Long signals with several channels are coded in windows of this many template lengths,
# with margins whose events are discarded. This bounds the memory.
_WINDOW_LENGTHS = 60
_MARGIN_LENGTHS = 2


def compute_ridge(problem: SparseCodingProblem, templates: Array) -> float:
    """Return the precision of the prior on the amplitudes of ``templates``."""
    n_entries = np.count_nonzero(templates, axis=(1, 2)).max(initial=templates.shape[2])
    return problem.likelihood.compute_ridge(n_entries)


def _get_window_length(problem: SparseCodingProblem, kernel_size: int) -> int:
    """Return the number of onsets that are coded at once."""
    if problem.n_channels > 1 and problem.n_events is None:
        return min(_WINDOW_LENGTHS * kernel_size, problem.n_times)
    # A fitted baseline and a limit on the events both couple the whole signal.
    return problem.n_times


def check_pursuit_memory(
    problem: SparseCodingProblem, n_components: int, kernel_size: int
) -> None:
    """Raise a ValueError if the buffers for coding one signal do not fit in memory."""
    # A channel has the fields, its data and temporaries. A template has its code and
    # two buffers.
    n_arrays = (N_FIELDS + 4) * problem.n_channels + 3 * n_components
    check_memory_limit(
        8 * n_arrays * _get_window_length(problem, kernel_size),
        f"Coding a signal of {problem.n_times} bins with {n_components} templates",
        "Split it into shorter signals, or use wider bins.",
    )


def _find_spans(templates: Array) -> Array:
    """Return the range of the non-zero lags of each template and channel, or (0, 0)."""
    is_nonzero = templates != 0
    first_lags = is_nonzero.argmax(axis=2)
    stop_lags = templates.shape[2] - is_nonzero[..., ::-1].argmax(axis=2)
    spans = np.stack([first_lags, stop_lags * is_nonzero.any(axis=2)], axis=2)
    return np.ascontiguousarray(spans, dtype=np.int64)


def _pursue_signals(
    templates: Array,
    is_final: bool,
    problem: SparseCodingProblem,
    initial_code: SparseCode | None,
) -> SparseCode:
    """Code whole signals with one call of the kernel."""
    n_components, _, kernel_size = templates.shape
    n_signals = len(problem.X)
    n_onsets = problem.n_times - kernel_size + 1
    if initial_code is None:
        codes = np.zeros((n_signals, n_onsets, n_components))
        baseline = problem.compute_median_baseline(kernel_size // 4 + 1)
    else:
        codes = initial_code.to_dense(n_onsets, n_components)
        baseline = initial_code.baseline.copy()
    n_sweeps = _N_FINAL_SWEEPS if is_final else _N_LEARNING_SWEEPS
    known_codes = codes
    if problem.known_events is not None:
        known_codes = problem.known_events.to_dense(n_onsets, n_components)
        n_sweeps = 0

    likelihood = problem.likelihood
    fitted_baseline = baseline
    baseline_bounds = np.zeros(2)
    if problem.baseline is None:
        extreme_means = np.array([-np.inf, np.inf])
        baseline_bounds = likelihood.apply_link(extreme_means, problem.n_times)
    else:
        channels = problem.find_used_channels(templates)
        problem = problem.select_channels(channels)
        templates = templates[:, channels]
        fitted_baseline = np.ascontiguousarray(baseline[:, channels])

    # Every array is a new, writable float64 array, so the kernel has one signature.
    bins = np.empty((N_FIELDS, problem.n_channels, problem.n_times))
    bins[EXPOSURE] = problem.is_observed * problem.likelihood.exposure
    state = SignalState(
        bins,
        np.empty(0),
        np.array(templates, dtype=float, order="C"),
        _find_spans(templates),
        get_likelihood_index(likelihood),
        float(compute_ridge(problem, templates)),
    )
    objective = pursue_events(
        state,
        allocate_workspace(n_components, kernel_size, n_onsets),
        problem.compute_y(),
        codes.reshape(n_signals, -1),
        known_codes.reshape(n_signals, -1),
        fitted_baseline,
        *baseline_bounds,
        problem.penalty,
        int(problem.n_events or -1),
        n_sweeps,
        is_final,
    )
    return replace(SparseCode.from_dense(codes, baseline), objective=objective)


def _pursue_window(
    templates: Array,
    is_final: bool,
    problem: SparseCodingProblem,
    initial_code: SparseCode | None,
    onsets: range,
) -> SparseCode:
    """Return the events whose onset is in ``onsets``, from the bins around them."""
    kernel_size = templates.shape[2]
    n_onsets = problem.n_times - kernel_size + 1
    if len(onsets) == n_onsets:
        return _pursue_signals(templates, is_final, problem, initial_code)
    start = max(onsets.start - _MARGIN_LENGTHS * kernel_size, 0)
    stop = min(onsets.stop + _MARGIN_LENGTHS * kernel_size, n_onsets)

    def crop_code(code: SparseCode | None) -> SparseCode | None:
        return code and code.select_onsets(start, stop).shift_onsets(-start)

    window = problem.select_times(start, stop + kernel_size - 1)
    window = replace(window, known_events=crop_code(problem.known_events))
    code = _pursue_signals(templates, is_final, window, crop_code(initial_code))
    return code.shift_onsets(start).select_onsets(onsets.start, onsets.stop)


def _merge_windows(parts: list[SparseCode]) -> SparseCode:
    """Merge the codes of successive windows of the same signals."""
    if len(parts) == 1:
        return parts[0]
    code = replace(
        SparseCode.from_batches(parts),
        signal=np.concatenate([part.signal for part in parts]),
        baseline=parts[0].baseline,
    )
    return code.select_events(np.argsort(code.signal, kind="stable"))


def find_events(
    problem: SparseCodingProblem,
    templates: Array,
    initial_code: SparseCode | None = None,
    *,
    is_final: bool = True,
    n_jobs: int | None = 1,
    verbose: int = 0,
) -> SparseCode:
    """Code all signals by pursuit, from no events or from ``initial_code``.

    ``is_final`` selects a more thorough search. A template of zeros gets no events.
    """
    n_components, _, kernel_size = templates.shape
    if not templates.any():
        no_events = np.zeros((len(problem.X), 0, 0))
        return SparseCode.from_dense(no_events, problem.compute_mean_baseline())
    n_onsets = problem.n_times - kernel_size + 1
    window_length = _get_window_length(problem, kernel_size)
    windows = [
        range(start, min(start + window_length, n_onsets))
        for start in range(0, n_onsets, window_length)
    ]
    tasks = []
    for rows in problem.list_batches(n_components):
        batch = problem.select_signals(rows)
        batch_code = initial_code and initial_code.select_signals(rows)
        tasks += [(batch, batch_code, onsets) for onsets in windows]
    parts = run_tasks(
        partial(_pursue_window, templates, is_final),
        tasks,
        n_jobs=n_jobs,
        verbose=verbose,
        label="Finding events",
        prefer="threads",
    )
    return SparseCode.from_batches(
        [
            _merge_windows(parts[start : start + len(windows)])
            for start in range(0, len(parts), len(windows))
        ]
    )
