"""Tests on scores from cross-validation."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from .._core.typing import Array, Fold
from .corrections import adjust_pvalues_holm

# Smaller differences between scores are rounding error.
_ROUNDING_ERROR = 1e-12


def compute_test_train_ratio(folds: Sequence[Fold]) -> float:
    """Return n_test / n_train over all splits, for `compute_ttest_pvalues`."""
    return sum(len(test) for _, test in folds) / sum(len(train) for train, _ in folds)


def compute_standard_error(scores: Array, ratio: float) -> Array:
    """Return the standard error of the mean along axis 0, which counts the splits.

    Splits share training data, so Nadeau and Bengio (2003) take the variance of the
    mean to be (1 / n_splits + ratio) s^2. ``ratio=0`` gives the ordinary one.
    """
    return np.sqrt(scores.var(axis=0, ddof=1) * (1 / len(scores) + ratio))


def compute_split_errors(scores: Array, folds: Sequence[Fold]) -> Array | None:
    """Return the corrected standard error on ``folds``, or None for one split."""
    if len(scores) < 2:
        return None
    return compute_standard_error(scores, compute_test_train_ratio(folds))


def compute_ttest_pvalues(
    differences: Array, ratio: float, *, two_sided: bool = False
) -> Array:
    """Return p-values for a positive mean over splits; see `compute_standard_error`."""
    n_splits = len(differences)
    mean = differences.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = mean / compute_standard_error(differences, ratio)
    pvalues = (
        stdtr(n_splits - 1, -np.abs(t)) * 2 if two_sided else stdtr(n_splits - 1, -t)
    )
    # Rounding error can be constant over splits, and would give an infinite t.
    return np.where(np.abs(mean) <= _ROUNDING_ERROR, 1.0, pvalues)


def compute_paired_pvalues(
    differences: Array, folds: Sequence[Fold]
) -> tuple[Array, Array]:
    """Return two-sided p-values of ``differences``, (n_splits, n_tests), and Holm's."""
    ratio = compute_test_train_ratio(folds)
    pvalues = compute_ttest_pvalues(differences, ratio, two_sided=True)
    return pvalues, adjust_pvalues_holm(pvalues)


def compute_t_pvalues(
    estimate: Array | float, standard_error: Array | float, dof: Array | float
) -> Array:
    """Return one-sided p-values for a positive ``estimate``."""
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalues = stdtr(dof, -np.divide(estimate, standard_error))
    return np.where(np.abs(estimate) <= _ROUNDING_ERROR, 0.5, pvalues)


def compute_jackknife_error(replicates: Array) -> Array:
    """Return the standard error from g leave-one-set-out replicates along axis 0.

    The variance is (g - 1) times that of the replicates (Tukey 1958).
    """
    return np.sqrt((len(replicates) - 1) * replicates.var(axis=0))


def compute_jackknife_pvalues(estimates: Array | float, replicates: Array) -> Array:
    """Return one-sided p-values for positive ``estimates``, by the jackknife."""
    standard_errors = compute_jackknife_error(replicates)
    return compute_t_pvalues(estimates, standard_errors, len(replicates) - 1)
