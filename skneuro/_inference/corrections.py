"""P-values from null distributions, and corrections for multiple comparisons."""

from collections.abc import Sequence

import numpy as np

from .._core.typing import Array

# Statistics that differ by less than these amounts differ by rounding error only.
_MIN_STD = 1e-12
_TIE_TOLERANCE = 1e-9


def compute_max_z_pvalues(observed: Array, null: Array) -> tuple[Array, Array]:
    """Return one-sided p-values, uncorrected and under family-wise control.

    ``null`` is (n_draws, *observed.shape). The correction compares each standardized
    statistic with the maximum of each draw (Westfall and Young 1993). The observed
    statistic counts as one draw, so no p-value is 0 (Phipson and Smyth 2010).
    """
    statistics = np.concatenate([observed[np.newaxis], null])
    std = statistics.std(axis=0)
    z = (statistics - statistics.mean(axis=0)) / np.where(std > _MIN_STD, std, np.inf)
    threshold = z[0] - _TIE_TOLERANCE
    max_z = np.sort(z.reshape(len(z), -1).max(axis=1))
    n_exceeding = len(z) - np.searchsorted(max_z, threshold)
    return (z >= threshold).mean(axis=0), n_exceeding / len(z)


def select_widest_nulls(nulls: Sequence[Array], alpha: float) -> Array:
    """Return, for each test, the draws of the null with the highest critical value.

    Each of ``nulls`` is (n_draws, n_tests). A score that is significant against the
    result is significant against all of them, so the test is valid if any one holds.
    """
    n_draws = min(map(len, nulls))
    stacked = np.array([null[:n_draws] for null in nulls])
    rank = n_draws - max(int(alpha * (n_draws + 1)), 1)
    critical_values = np.partition(stacked, rank, axis=1)[:, rank]
    tests = np.arange(stacked.shape[2])
    return stacked[critical_values.argmax(axis=0), :, tests].T


def adjust_pvalues_holm(pvalues: Array) -> Array:
    """Return Holm's (1979) p-values, which control the family-wise error rate."""
    order = np.argsort(pvalues, axis=None)
    n_remaining = np.arange(pvalues.size, 0, -1)
    adjusted = np.empty(pvalues.shape)
    adjusted.flat[order] = np.maximum.accumulate(pvalues.flat[order] * n_remaining)
    return np.minimum(adjusted, 1)
