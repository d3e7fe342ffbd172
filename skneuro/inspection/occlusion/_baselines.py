"""The data that replaces hidden cells. It comes from each trial's own session."""

from collections.abc import Iterator

import numpy as np

from ..._core.codes import permute_within
from ..._core.typing import Array, Fold


def compute_session_means(X: Array, fold: Fold, sessions: Array) -> Array:
    """Return the mean training trial of each session of the test trials, in order.

    A session without training trials gets the mean of its test trials.
    """
    train, test = fold
    means = []
    for session in np.unique(sessions[test]):
        trials = train[sessions[train] == session]
        if not len(trials):
            trials = test[sessions[test] == session]
        # A weighted sum over the range of the trials does not copy them.
        counts = np.bincount(trials - trials.min()).astype(float)
        span = X[trials.min() : trials.max() + 1]
        means.append(np.einsum("i,ict->ct", counts, span) / len(trials))
    return np.array(means, dtype=X.dtype)


def expand_session_means(means: Array, test_sessions: Array) -> Array:
    """Return the row of `compute_session_means` for each test trial."""
    if len(means) == 1:
        return np.broadcast_to(means, (len(test_sessions), *means.shape[1:]))
    return means[np.unique(test_sessions, return_inverse=True)[1]]


def iter_permuted_trials(
    X: Array, sessions: Array, n_repeats: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield copies of ``X`` whose trials are permuted within sessions."""
    for source_indices in permute_within(np.arange(len(X)), sessions, n_repeats, rng):
        yield X[source_indices]
