"""Choosing the null model that is valid for a design. The activity plays no part."""

from typing import Any

import numpy as np

from ..._core.typing import Array
from ..dependence import compute_serial_pvalue
from ..design import Design, find_differences
from .base import NoValidTestError, NullModel
from .custom import CustomNull
from .permutation import PermutationNull
from .shift import ShiftNull
from .swap import SwapNull, is_paired_design

NULL_MODELS: dict[str, type[NullModel]] = {
    model.name: model for model in (PermutationNull, ShiftNull, SwapNull)
}

# Shifts are valid without autocorrelation too, so weak evidence suffices for them.
_SHIFT_LEVEL = 0.2
# The corrected t-test is conservative enough for autocorrelation of the targets that
# is not significant at this level.
TTEST_LEVEL = 0.02
# Blocks of consecutive trials that are treated as independent when the order matters.
_N_DRIFT_BLOCKS = 20


def select_null_model(null: Any, design: Design, *, is_tested: bool) -> NullModel:
    """Return the model for a ``null`` argument: a name, a callable or an array.

    If ``is_tested``, raise `NoValidTestError` for a design that no model can test.
    """
    if not isinstance(null, str):
        return CustomNull(source=null)
    if null not in ("auto", ShiftNull.name):
        return NULL_MODELS[null]()
    if has_one_run_per_value(design):
        if is_tested and (null != "auto" or not _has_scattered_groups(design)):
            raise NoValidTestError(_describe_ambiguity(design))
        # Contiguous folds would test on values that training never sees.
        return PermutationNull()
    if null != "auto":
        return ShiftNull()
    if is_paired_design(design):
        return SwapNull()
    pvalue = compute_serial_pvalue(design)
    if pvalue > _SHIFT_LEVEL:
        return PermutationNull()
    return ShiftNull(allows_ttest=pvalue > TTEST_LEVEL)


def has_one_run_per_value(design: Design) -> bool:
    """Return whether each session has one run per class, or monotonic targets."""
    sessions = design.session_codes[design.order]
    targets = design.targets[design.order]
    is_within_session = np.diff(sessions) == 0
    if design.target_type.is_categorical:
        is_change = find_differences(targets[1:], targets[:-1]) | ~is_within_session
        n_cells = len(np.unique(sessions * (targets.max() + 1) + targets))
        return bool(1 + is_change.sum() == n_cells)
    steps = np.diff(targets, axis=0)[is_within_session]
    is_monotonic = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    return bool((is_monotonic & (np.ptp(targets, axis=0) > 0)).any())


def _has_scattered_groups(design: Design) -> bool:
    """Return whether the groups show that the rows are not in recording order."""
    n_runs = 1 + np.count_nonzero(np.diff(design.group_starts[design.order]))
    n_groups = len(np.unique(design.group_starts))
    return bool(n_runs > n_groups and not design.has_trial_times)


def _describe_ambiguity(design: Design) -> str:
    is_categorical = design.target_type.is_categorical
    order = "has one run per class" if is_categorical else "is monotonic"
    scope = "" if design.sessions is None else " in every session"
    return (
        f"No valid test exists: y {order}{scope}. If the rows were sorted by y, pass "
        "trial_times with the recording order, or null='permutation' if that order was "
        "random. If they were recorded in this order, no test can separate y from "
        "drift: pass test=None for the scores without a test."
    )


def find_independent_blocks(design: Design, null_model: NullModel) -> Array:
    """Return codes of the blocks of trials that can be resampled as independent.

    These are the groups or single trials, or runs of them if the order matters.
    """
    groups = design.ranks if design.split_groups is None else design.split_groups
    if null_model.is_exchangeable:
        return groups
    ranks = np.argsort(design.sort_units(groups))
    block_ids = ranks * _N_DRIFT_BLOCKS // len(ranks)
    return np.unique(block_ids, return_inverse=True)[1][groups]
