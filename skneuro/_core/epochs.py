"""The order and the overlap of the trials of ``mne.Epochs``."""

from itertools import pairwise
from typing import Any

import numpy as np

from .containers import is_epochs, is_item_sequence
from .typing import Array, Data

# The number of overlapping pairs of trials whose samples are compared.
_N_CHECKED_PAIRS = 20
# Shared samples differ by at most this fraction of the variance of unrelated ones.
# They need not be equal, because epochs can be resampled or cleaned separately.
_MAX_RESIDUAL_FRACTION = 0.25


def get_trial_spans(X: Data) -> Array | None:
    """Return the start and stop of each trial in seconds, if ``X`` carries them.

    The result is (n_trials, 2). Trials that share no samples do not overlap in it.
    """
    runs = list(X) if is_item_sequence(X) else [X]
    if not runs or not all(map(is_epochs, runs)):
        return None
    data = [run.get_data(copy=False, verbose=False) for run in runs]
    sfreq = runs[0].info["sfreq"]
    starts = [_get_event_times(run) for run in runs]
    duration = data[0].shape[2] / sfreq
    # Cross-validation makes one item of each trial. Longer items have their own clocks.
    if any(len(times) > 1 for times in starts):
        for previous, times in pairwise(starts):
            times += previous.max() + 2 * duration - times.min()
    all_starts = np.concatenate(starts)
    trials = [trial for array in data for trial in array]
    if not _have_shared_samples(trials, np.rint(all_starts * sfreq).astype(int)):
        duration = 0
    # Half a sample keeps adjacent trials apart despite rounding.
    return np.column_stack([all_starts, all_starts + max(duration - 0.5 / sfreq, 0)])


def _get_event_times(epochs: Any) -> Array:
    # Events count the samples of the raw recording, also after decimation.
    return epochs.events[:, 0] / getattr(epochs, "_raw_sfreq", epochs.info["sfreq"])


def _have_shared_samples(trials: list[Array], starts: Array) -> bool:
    """Return whether the data confirm the overlap that ``starts`` implies.

    The events of an ``EpochsArray`` are often placeholders, such as 0, 1, 2.
    """
    order = np.argsort(starts, kind="stable")
    lags = np.diff(starts[order])
    pairs = np.flatnonzero(lags < trials[0].shape[1] - 1)[:_N_CHECKED_PAIRS]
    residuals = np.zeros(2)
    for pair in pairs:
        tail = trials[order[pair]][:, lags[pair] :]
        unrelated = (pair + len(order) // 2) % len(order)
        heads = [trials[order[i]][:, : tail.shape[1]] for i in (pair + 1, unrelated)]
        # The variance over time ignores each epoch's baseline correction.
        residuals += [(tail - head).var(axis=1).sum() for head in heads]
    return bool(residuals[0] < _MAX_RESIDUAL_FRACTION * residuals[1])
