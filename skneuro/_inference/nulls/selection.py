"""Choosing the null model that is valid for a design."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..._core.typing import Array
from ..dependence import compute_serial_pvalue, split_by_code, summarize_trials
from ..design import Design, combine_codes
from .base import NoValidTestError, NullModel
from .custom import CustomNull
from .permutation import PermutationNull
from .shift import ShiftNull, find_shift_units, sort_units
from .swap import SwapNull, is_paired_design

NULL_MODELS: dict[str, type[NullModel]] = {
    model.name: model for model in (PermutationNull, ShiftNull, SwapNull)
}

# Permutations are invalid only if targets and activity are both autocorrelated. Shifts
# are valid without autocorrelation too, so weak evidence suffices to choose them.
_SHIFT_LEVEL = 0.2
# The corrected t-test is conservative enough for autocorrelation of the targets that
# is not significant at this level.
_TTEST_LEVEL = 0.02
# A design is refused only for autocorrelation that is significant at this level.
REFUSAL_LEVEL = 0.05
# With fewer runs, shifted targets do not resemble the observed ones.
MIN_RUNS = 6
# Blocks of consecutive trials that are treated as independent when activity drifts.
_N_DRIFT_BLOCKS = 20


def resolve_null_model(null: Any, design: Design, X: Array) -> NullModel:
    """Return the model for a ``null`` argument: a name, a callable or an array.

    None is "auto" for an analysis without a test, which accepts any design.
    """
    if null is None:
        with suppress(NoValidTestError):
            return select_null_model(design, X)
        return PermutationNull()
    if not isinstance(null, str):
        return CustomNull(source=null)
    return select_null_model(design, X) if null == "auto" else NULL_MODELS[null]()


def select_null_model(design: Design, X: Array | None) -> NullModel:
    """Return a null model that is valid for ``design`` and the 3-D trials ``X``.

    Without ``X``, the activity is assumed to drift. Raises `NoValidTestError` if drift
    cannot be separated from the targets. The caller regresses confounds out of ``X``.
    """
    if _has_unknown_order(design):
        return PermutationNull()
    if is_paired_design(design):
        return SwapNull()
    target_pvalue = compute_target_pvalue(design)
    is_weak = target_pvalue > _TTEST_LEVEL
    # Permutations preserve the relation to confounds exactly, which shifts cannot.
    if target_pvalue > _SHIFT_LEVEL or (is_weak and design.confounds is not None):
        return PermutationNull()
    activity_pvalue = 0.0 if X is None else compute_activity_pvalue(design, X)
    n_runs = count_runs(design)
    if n_runs >= MIN_RUNS and activity_pvalue <= _SHIFT_LEVEL:
        return ShiftNull(allows_ttest=is_weak, preserves_confounds=False)
    if max(target_pvalue, activity_pvalue) <= REFUSAL_LEVEL:
        raise NoValidTestError(
            f"No valid test exists: y has only {n_runs} runs in recording order, so "
            f"drift in X cannot be separated from y. At least {MIN_RUNS} runs are "
            "needed. If the rows are sorted by class, pass trial_times, or "
            "null='permutation' if the classes were recorded in random order. If "
            "trials overlap, pass groups. Otherwise pass surrogate labels as null, or "
            "test=None for scores without a test."
        )
    return PermutationNull()


def find_independent_blocks(design: Design, null_model: NullModel) -> Array:
    """Return codes of the blocks of trials that can be resampled as independent.

    These are the groups or single trials, or runs of them if the order matters.
    """
    groups = np.arange(len(design.targets)) if design.groups is None else design.groups
    if null_model.is_exchangeable:
        return groups
    ranks = np.argsort(sort_units(design, groups))
    return np.unique(ranks * _N_DRIFT_BLOCKS // len(ranks), return_inverse=True)[1][
        groups
    ]


def _has_unknown_order(design: Design) -> bool:
    """Return whether the groups show that the rows were sorted by class.

    Groups are near in time, so they cannot be scattered over rows in recording order.
    """
    if design.has_trial_times or not design.target_type.is_categorical:
        return False
    n_class_runs = 1 + np.count_nonzero(np.diff(design.targets[design.order]))
    n_cells = combine_codes(design.session_codes, design.targets).max() + 1
    n_group_runs = 1 + np.count_nonzero(np.diff(design.group_starts[design.order]))
    n_groups = len(np.unique(design.group_starts))
    return bool(n_class_runs <= n_cells and n_group_runs > n_groups)


def compute_target_pvalue(design: Design) -> float:
    """Return the p-value for autocorrelation of the targets in recording order."""
    units = sort_units(design, find_shift_units(design))
    targets = design.target_type.expand_targets(design.targets[units])
    return compute_serial_pvalue(targets, design.session_codes[units])


def compute_activity_pvalue(design: Design, X: Array) -> float:
    """Return the p-value for drift in the part of ``X`` that the targets leave."""
    representatives = find_shift_units(design)
    units = sort_units(design, representatives)
    trial_features = summarize_trials(X)
    features = np.zeros_like(trial_features)
    np.add.at(features, representatives, trial_features)
    features = features[units] / np.bincount(representatives)[units, np.newaxis]
    strata = design.session_codes[units]
    targets = design.targets[units]
    if design.target_type.is_categorical:
        return compute_serial_pvalue(features, combine_codes(strata, targets))
    regressors = np.column_stack(
        [design.target_type.expand_targets(targets), np.eye(strata.max() + 1)[strata]]
    )
    features -= features[0]  # Constant features then have residuals of exactly zero.
    residuals = features - regressors @ np.linalg.lstsq(regressors, features)[0]
    return compute_serial_pvalue(residuals, strata)


def count_runs(design: Design) -> int:
    """Count runs of one class, or of values on one side of the session's median."""
    units = sort_units(design, find_shift_units(design))
    n_changes = 0
    for members in split_by_code(units, design.session_codes[units]):
        labels = design.targets[members, np.newaxis]
        if not design.target_type.is_categorical:
            values = design.target_type.expand_targets(design.targets[members])
            labels = values > np.median(values, axis=0)
        n_changes += (labels[1:] != labels[:-1]).sum(axis=0).max()
    return int(n_changes) + 1
