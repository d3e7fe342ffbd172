"""The null model for exchangeable trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ..._core.codes import combine_codes, permute_within
from ..._core.typing import Array, Fold
from ..design import Design
from .base import NullModel

# Permutations within test folds must change this fraction of the labels that
# unrestricted permutations change. Otherwise the surrogates keep much of a real effect,
# and the test loses power.
_MIN_MIXING_RATIO = 0.8
# They must also give this many distinct surrogates, so that p-values can be small.
_MIN_ARRANGEMENTS = 1000


@dataclass(frozen=True)
class PermutationNull(NullModel):
    """Permute the targets within sessions and strata of the confounds.

    Targets move within a group if they vary in it, and with the whole group otherwise.
    """

    name = "permutation"
    is_exchangeable = True
    allows_ttest: bool = True

    def _draw_surrogates(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold],
    ) -> Array:
        units, unit_of_trial, strata = _list_units(design)
        # Folds can be stratified on the observed labels. Only permutations within test
        # folds have the same class counts in each fold.
        if design.target_type.is_categorical and has_mixed_folds(design, folds):
            strata = combine_codes(strata, _get_fold_ids(design, folds)[units])
        sources = permute_within(units, strata, n_draws, rng)
        return design.targets[sources[:, unit_of_trial]]


def has_mixed_folds(design: Design, folds: Sequence[Fold]) -> bool:
    """Return whether permuting classes within test folds changes enough labels."""
    units, _, strata = _list_units(design)
    fold_strata = combine_codes(strata, _get_fold_ids(design, folds)[units])
    n_changes, log_count = _measure_mixing(design.targets[units], fold_strata)
    max_changes, max_log_count = _measure_mixing(design.targets[units], strata)
    min_log_count = min(max_log_count - 1e-6, np.log(_MIN_ARRANGEMENTS))
    return n_changes >= _MIN_MIXING_RATIO * max_changes and log_count >= min_log_count


def _list_units(design: Design) -> tuple[Array, Array, Array]:
    """Return the row of each unit in recording order, each trial's unit, and strata."""
    ranks, unit_of_trial = np.unique(
        design.ranks[design.representatives], return_inverse=True
    )
    units = design.order[ranks]
    # A mixed group is a stratum of its own.
    group_codes = design.is_in_mixed_group * (design.ranks[design.group_starts] + 1)
    return units, unit_of_trial, combine_codes(group_codes, design.strata)[units]


def _measure_mixing(codes: Array, strata: Array) -> tuple[float, float]:
    """Return the expected number of changed labels, and the log of the arrangements."""
    cells = combine_codes(strata, codes)
    cell_sizes, stratum_sizes = np.bincount(cells), np.bincount(strata)
    # A label stays the same with probability (size of its class) / (size of stratum).
    n_changes = np.sum(1 - cell_sizes[cells] / stratum_sizes[strata])
    return n_changes, gammaln(stratum_sizes + 1).sum() - gammaln(cell_sizes + 1).sum()


def _get_fold_ids(design: Design, folds: Sequence[Fold]) -> Array:
    """Return a code for the last test fold of each trial."""
    fold_ids = np.zeros(len(design.targets), int)
    for split, (_, test) in enumerate(folds):
        fold_ids[test] = split + 1
    return fold_ids
