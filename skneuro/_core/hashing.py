"""Checksums by which a fitted model recognizes its training trials."""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import pdtrc

from .parallel import iter_batch_slices
from .typing import Array

# Evenly spaced values identify a trial, at a cost that is independent of its size.
_MAX_HASHED_VALUES = 1024
# New trials are mistaken for training trials with at most this probability.
_MAX_ERROR_RATE = 1e-6


@cache
def _get_multipliers() -> Array:
    size = 2 * _MAX_HASHED_VALUES
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


def hash_trials(trials: Any) -> Array:
    """Return one checksum per trial, which is equal for float32 and float64 copies.

    ``trials`` is an array or a CSR matrix.
    """
    n_trials, *trial_shape = trials.shape
    size = int(np.prod(trial_shape))
    # An odd stride does not select the same sample from channels of even length.
    indices = np.arange(0, size, (size // _MAX_HASHED_VALUES) | 1)
    multipliers = _get_multipliers()[: len(indices)]
    if sparse.issparse(trials):
        matrix = sparse.csr_array(trials[:, indices])
        matrix.data = _convert_to_bits(matrix.data)
        return matrix @ multipliers
    index = np.unravel_index(indices, trial_shape)
    checksums = np.empty(n_trials, np.uint64)
    for rows in iter_batch_slices(n_trials, 8 * len(indices), max_mib=1):
        values = trials[rows] if len(indices) == size else trials[rows, *index]
        bits = _convert_to_bits(values).reshape(len(values), -1)
        checksums[rows] = bits @ multipliers
    return checksums


def _convert_to_bits(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).view(np.uint32).astype(np.uint64)


def find_training_trials(model: Any, X: Any) -> Array:
    """Return whether each trial is among the ``_training_hashes`` of ``model``.

    Discrete patterns, such as a frame with one spike, also recur in new trials. So only
    those count that occurred once, and only if more match than would by chance.
    """
    hashes, counts = np.unique(
        getattr(model, "_training_hashes", np.empty(0, np.uint64)), return_counts=True
    )
    is_match = np.isin(hash_trials(X), hashes[counts == 1])
    # A new trial equals a pattern that occurred once with probability 2 n_2 / n, where
    # n_2 patterns occurred twice (Good 1953). Continuous values never recur.
    values = X.data if sparse.issparse(X) else X[0]
    n_doubletons = np.sum(counts == 2) + (len(np.unique(values)) < values.size)
    n_expected = 2 * n_doubletons * X.shape[0] / max(counts.sum(), 1)
    return is_match & (pdtrc(is_match.sum() - 1, n_expected) < _MAX_ERROR_RATE)
