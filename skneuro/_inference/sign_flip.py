"""The sign-flip test of sums over independent blocks of trials."""

import numpy as np

from .._core.parallel import iter_batch_slices
from .._core.typing import Array
from .nulls.base import NoValidTestError

# The null distribution is computed in float32, which resolves z to about this value.
_TIE_TOLERANCE = 1e-5
# Draws are reduced in batches that fit in the processor's cache.
_BATCH_MIB = 1


def check_sign_flips(n_blocks: int, alpha: float) -> None:
    """Raise an error if no sum over ``n_blocks`` can be significant at ``alpha``."""
    if 0.5**n_blocks > alpha:
        raise NoValidTestError(
            f"The held-out trials form {n_blocks} independent blocks, so the minimum "
            f"attainable p-value, {0.5**n_blocks:.2g}, exceeds alpha={alpha}. Add "
            "trials or groups."
        )


def compute_sign_flip_pvalues(
    block_sums: Array,
    n_draws: int,
    rng: np.random.Generator,
    *,
    variance_factor: float = 1.0,
) -> Array:
    """Return family-wise p-values for a positive mean of each column of ``block_sums``.

    The rows of ``block_sums``, (n_blocks, n_tests), are independent. Each statistic
    z = sum(b) / sqrt(sum(b^2)) is compared with the maximum over tests under sign flips
    of whole rows (Westfall and Young 1993). ``variance_factor`` multiplies the variance
    between rows in the observed z, to allow for a known dependence between them.
    """
    n_blocks, n_tests = block_sums.shape
    totals = block_sums.sum(axis=0, dtype=float)
    sum_squares = np.einsum("bt,bt->t", block_sums, block_sums, dtype=float)
    sum_squares[sum_squares == 0] = np.inf
    # sum(b^2) = sum(b)^2 / n_blocks + the sum of squared deviations from the mean.
    mean_term = totals**2 / n_blocks
    observed = totals / np.sqrt(mean_term + variance_factor * (sum_squares - mean_term))

    signs = 2 * rng.integers(2, size=(n_draws, n_blocks), dtype=bool).astype("f4") - 1
    null_maxima = np.full(n_draws, -np.inf)
    for tests in iter_batch_slices(n_tests, 4 * n_draws, _BATCH_MIB):
        normalized = block_sums[:, tests] / np.sqrt(sum_squares[tests])
        null = normalized.T.astype(np.float32) @ signs.T
        np.maximum(null_maxima, null.max(axis=0), out=null_maxima)
    n_below = np.searchsorted(np.sort(null_maxima), observed - _TIE_TOLERANCE)
    # The observed statistic counts as one draw (Phipson and Smyth 2010).
    return (1 + n_draws - n_below) / (1 + n_draws)
