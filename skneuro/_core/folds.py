"""Cross-validation folds that keep dependent samples together."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from .routing import select_consumed_metadata
from .typing import Array, Fold


class InsufficientDataError(ValueError):
    """There are too few samples, groups or label arrangements for the request."""


def make_folds(
    cv: Any,
    y: Array,
    *,
    classifier: bool,
    groups: Array | None = None,
    sessions: Array | None = None,
    gap: int | None = None,
) -> list[Fold]:
    """Return the (train, test) indices of every split.

    An integer ``cv`` keeps ``groups`` together, and stratifies by class and session
    without shuffling. For frames, pass ``gap``: without groups they are then split
    into contiguous blocks, and ``gap`` frames on each side of a test block are unused.
    Any other ``cv`` is the user's, and is rejected if a split leaks test data.
    """
    if not isinstance(cv, Integral):
        folds = _run_splitter(
            check_cv(cv, y, classifier=classifier), y, groups, sessions
        )
    elif groups is None and gap is not None:
        folds = [
            (train[(train < test[0] - gap) | (train > test[-1] + gap)], test)
            for train, test in KFold(cv).split(y)
        ]
    else:
        check_n_splits(int(cv), y if classifier else None, groups)
        folds = _make_stratified_folds(int(cv), y, classifier, groups, sessions)
    check_folds(folds, y if classifier and gap is None else None, groups)
    return folds


def _run_splitter(
    splitter: Any, y: Array, groups: Array | None, sessions: Array | None
) -> list[Fold]:
    metadata = select_consumed_metadata(
        splitter, "split", groups=groups, sessions=sessions
    )
    splits = splitter.split(np.empty((len(y), 0)), y, **metadata)
    # Indexing converts masks, ranges and negative indices.
    index = np.arange(len(y))
    return [(index[train], index[test]) for train, test in splits]


def _make_stratified_folds(
    n_splits: int,
    y: Array,
    classifier: bool,
    groups: Array | None,
    sessions: Array | None,
) -> list[Fold]:
    if sessions is None or not sessions.any():
        if groups is None:
            splitter = (StratifiedKFold if classifier else KFold)(n_splits)
        else:
            splitter = (StratifiedGroupKFold if classifier else GroupKFold)(n_splits)
        return [fold for fold in splitter.split(y, y, groups) if len(fold[1])]
    # Folds that ignore sessions correlate the session with the class in each test fold.
    codes = (
        np.unique(y, return_inverse=True)[1] if classifier else np.zeros(len(y), int)
    )
    strata = codes * (sessions.max() + 1) + sessions
    if groups is None:
        return convert_fold_ids(assign_folds_round_robin(strata, n_splits))
    # A group belongs to the stratum of its first sample.
    first_samples = np.unique(groups, return_index=True)[1]
    group_fold_ids = assign_folds_round_robin(strata[first_samples], n_splits)
    return convert_fold_ids(group_fold_ids[np.unique(groups, return_inverse=True)[1]])


def assign_folds_round_robin(
    strata: Array, n_splits: int, seed: int | None = None
) -> Array:
    """Return fold ids that divide each stratum evenly, into runs unless seeded."""
    order = np.argsort(strata, kind="stable")
    # One cycle over all strata also balances the total size of the folds.
    cyclic_ids = np.arange(len(strata)) % n_splits
    fold_ids = np.empty_like(cyclic_ids)
    keys: Array = cyclic_ids
    if seed is not None:
        keys = np.random.default_rng(seed).random(len(strata))
    fold_ids[order] = cyclic_ids[np.lexsort([keys, strata[order]])]
    return fold_ids


def make_contiguous_folds(
    n_splits: int,
    order: Array,
    *,
    groups: Array | None = None,
    sessions: Array | None = None,
    n_blocks_per_fold: int = 1,
) -> list[Fold]:
    """Return folds that are contiguous in time, and do not depend on the targets.

    ``order`` holds the sample indices in recording order. Each test fold has
    ``n_blocks_per_fold`` blocks of consecutive samples, or of consecutive ``groups``,
    from every session.
    """
    check_n_splits(n_splits, None, groups)
    # Units are samples or groups, numbered in recording order.
    labels = (np.arange(len(order)) if groups is None else groups)[order]
    _, first_positions, codes = np.unique(
        labels, return_index=True, return_inverse=True
    )
    unit_of_position = np.argsort(np.argsort(first_positions))[codes]
    first_samples = order[np.sort(first_positions)]
    unit_sessions = (
        np.zeros_like(first_samples) if sessions is None else sessions[first_samples]
    )
    block_ids = assign_folds_round_robin(unit_sessions, n_splits * n_blocks_per_fold)
    fold_ids = np.empty(len(order), int)
    fold_ids[order] = block_ids[unit_of_position] % n_splits
    return convert_fold_ids(fold_ids)


def convert_fold_ids(fold_ids: Array) -> list[Fold]:
    """Return one split for each distinct value of the samples' ``fold_ids``."""
    return [
        (np.flatnonzero(fold_ids != fold_id), np.flatnonzero(fold_ids == fold_id))
        for fold_id in np.unique(fold_ids)
    ]


def check_n_splits(n_splits: int, y: Array | None, groups: Array | None) -> None:
    """Check that there are at least ``n_splits`` groups, and samples of each class."""
    if n_splits < 2:
        raise ValueError(f"cv must be at least 2; got {n_splits}.")
    if groups is not None and (n_groups := len(np.unique(groups))) < n_splits:
        raise InsufficientDataError(
            f"cv={n_splits} is more than the {n_groups} groups. Decrease cv."
        )
    if y is not None:
        classes, counts = np.unique(y, return_counts=True)
        if counts.min() < n_splits:
            raise InsufficientDataError(
                f"Class {classes.tolist()[counts.argmin()]!r} has {counts.min()} "
                f"samples, fewer than the {n_splits} folds. Decrease cv or drop the "
                "class."
            )


def check_folds(folds: list[Fold], y: Array | None, groups: Array | None) -> None:
    """Reject splits that are empty, leak test data, or omit a class of ``y``."""
    if not folds:
        raise ValueError("cv gave no splits. A generator can be used only once.")
    if y is not None:
        classes, codes = np.unique(y, return_inverse=True)
    for split, (train, test) in enumerate(folds):
        if not len(train) or not len(test):
            raise InsufficientDataError(
                f"Split {split} has no training samples or no test samples."
            )
        if (shared := test[np.isin(test, train)]).size:
            raise ValueError(
                f"Split {split} has {len(shared)} samples, such as sample {shared[0]}, "
                "in both the training and the test set, so test data would leak into "
                "training. Use disjoint indices."
            )
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"Split {split} puts one group on both sides, so test data would leak "
                "into training. Use an integer cv or a group splitter such as "
                "GroupKFold."
            )
        if y is not None:
            counts = np.bincount(codes[train], minlength=len(classes))
            if not counts.all():
                raise InsufficientDataError(
                    f"Class {classes.tolist()[counts.argmin()]!r} is absent from the "
                    f"training data of split {split}: it has too few samples or groups."
                )
