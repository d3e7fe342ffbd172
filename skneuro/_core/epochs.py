"""The order and the overlap of the trials of MNE's epochs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .containers import as_array, is_epochs, is_item_sequence
from .typing import Array, Data

# The number of overlapping pairs of trials whose samples are compared.
_N_CHECKED_PAIRS = 20
# Shared samples differ by at most this fraction of the variance of unrelated ones.
# They need not be equal, because epochs can be resampled, cleaned or transformed
# separately.
_MAX_RESIDUAL_FRACTION = 0.5
# Further channels add little to the comparison.
_N_CHECKED_CHANNELS = 64
# The largest factor by which a time-frequency map is assumed to be decimated.
_MAX_DECIMATION = 100


def get_trial_spans(X: Data) -> Array | None:
    """Return the start and stop of each trial in samples, if ``X`` carries them.

    The result is (n_trials, 2). Trials that share no samples do not overlap in it. Nor
    do spectra, which keep neither their samples nor their duration.
    """
    runs = list(X) if is_item_sequence(X) else [X]
    if not runs or not all(map(is_epochs, runs)):
        return None
    n_times = len(runs[0].times) if hasattr(runs[0], "times") else 0
    candidates = [_list_starts(runs, n_times, f) for f in _list_decimations(runs[0])]
    fractions = [math.inf]
    if n_times:
        data = [as_array(run) for run in runs]
        stride = math.ceil(data[0].shape[1] / _N_CHECKED_CHANNELS)
        trials = [trial[::stride] for array in data for trial in array]
        fractions = [_compare_overlaps(trials, starts) for starts in candidates]
    starts = candidates[np.argmin(fractions)]
    # The events of an EpochsArray are often placeholders, such as 0, 1, 2, so the data
    # must confirm an overlap. Half a sample keeps adjacent trials apart.
    duration = n_times - 0.5 if min(fractions) < _MAX_RESIDUAL_FRACTION else 0
    return np.column_stack([starts, starts + duration])


def _list_decimations(epochs: Any) -> Sequence[float | None]:
    """Return the factors by which ``epochs`` may have been decimated.

    None stands for a factor that each run knows. An ``EpochsTFR`` does not keep it.
    """
    is_unknown = hasattr(epochs, "times") and hasattr(epochs, "freqs")
    return range(1, _MAX_DECIMATION + 1) if is_unknown else [None]


def _list_starts(runs: list[Any], n_times: int, decimation: float | None) -> Array:
    """Return the first sample of each trial, on one clock for all runs."""
    # Events count the samples of the raw recording, also after decimation.
    starts = [run.events[:, 0] / (decimation or _get_decimation(run)) for run in runs]
    # Cross-validation makes one item of each trial. Longer items have their own clocks.
    if any(len(samples) > 1 for samples in starts):
        for previous, samples in pairwise(starts):
            samples += previous.max() + 2 * n_times + 1 - samples.min()
    return np.concatenate(starts)


def _get_decimation(epochs: Any) -> float:
    return getattr(epochs, "_raw_sfreq", epochs.info["sfreq"]) / epochs.info["sfreq"]


def _compare_overlaps(trials: list[Array], starts: Array) -> float:
    """Return the mismatch of overlapping samples, as a fraction of that of others."""
    order = np.argsort(starts, kind="stable")
    lags = np.diff(np.rint(starts[order]).astype(int))
    pairs = np.flatnonzero(lags < trials[0].shape[1] - 1)[:_N_CHECKED_PAIRS]
    residuals = np.zeros(3)
    for pair in pairs:
        first, second = trials[order[pair]], trials[order[pair + 1]]
        distant = trials[order[(pair + len(order) // 2) % len(order)]]
        length = first.shape[1] - lags[pair]
        tail, head = first[:, -length:], second[:, :length]
        # Neighbors that have a response in common also match without a lag.
        differences = tail - head, tail - distant[:, :length], first[:, :length] - head
        # The variance over time ignores each epoch's baseline correction.
        residuals += [difference.var(axis=1).sum() for difference in differences]
    reference = residuals[1:].min()
    return residuals[0] / reference if reference else math.inf
