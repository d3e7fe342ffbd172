"""A quick test of association between held-out outputs and targets."""

import numpy as np
from scipy.stats import rankdata

from .._core.codes import average_within
from .._core.typing import Array

# The one-sided 1% quantile for independent trials. Splits share training data, which
# can double the variance, so the actual level is about 5%.
_CRITICAL_Z = 2.33


def is_at_chance(
    outputs: Array, targets: Array, groups: Array | None, sessions: Array
) -> bool:
    """Return whether ``outputs`` show no rank correlation with ``targets``.

    Both are (n_trials, n_columns), and are compared within ``sessions``.
    """
    output_ranks, target_ranks = (rankdata(v, axis=0) for v in (outputs, targets))
    output_ranks -= average_within(output_ranks, sessions)
    target_ranks -= average_within(target_ranks, sessions)
    # For centered ranks A and B, the statistic sum(A * B) has, over all permutations
    # of the rows, mean 0 and variance sum((A'A) * (B'B)) / (n - 1).
    products = (output_ranks * target_ranks).sum(axis=1)
    output_scatter = output_ranks.T @ output_ranks
    target_scatter = target_ranks.T @ target_ranks
    variance = np.sum(output_scatter * target_scatter) / max(len(outputs) - 1, 1)
    if groups is not None:
        # The cluster-robust variance allows for dependence within groups.
        group_sums = np.bincount(groups, products - products.mean())
        variance = max(variance, group_sums @ group_sums)
    return bool(products.sum() <= _CRITICAL_Z * np.sqrt(max(variance, 0)))
