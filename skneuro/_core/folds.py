"""Cross-validation folds that keep dependent samples together."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .routing import select_consumed_metadata
from .typing import Array, Fold


class InsufficientDataError(ValueError):
    """There are too few samples, groups or label arrangements for the request."""


def run_splitter(
    cv: Any,
    y: Array,
    *,
    classifier: bool,
    groups: Array | None = None,
    sessions: Array | None = None,
) -> list[Fold]:
    """Return the (train, test) indices of a splitter or of an iterable of splits."""
    splitter = check_cv(cv, y, classifier=classifier)
    metadata = select_consumed_metadata(
        splitter, "split", groups=groups, sessions=sessions
    )
    splits = splitter.split(np.empty((len(y), 0)), y, **metadata)
    # Indexing converts masks, ranges and negative indices.
    index = np.arange(len(y))
    return [(index[train], index[test]) for train, test in splits]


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


def assign_folds(
    n_splits: int,
    order: Array,
    *,
    groups: Array | None = None,
    strata: Array | None = None,
    n_blocks_per_fold: int = 1,
    seed: int | None = None,
) -> Array:
    """Return fold ids that divide each of the ``strata`` evenly, by whole ``groups``.

    ``order`` holds the sample indices in recording order. A fold has
    ``n_blocks_per_fold`` blocks of consecutive samples or groups from every stratum, or
    random ones with a ``seed``. A group belongs to the lowest stratum of its samples.
    """
    # Units are samples or groups, numbered in recording order.
    labels = (np.arange(len(order)) if groups is None else groups)[order]
    _, first_positions, codes = np.unique(
        labels, return_index=True, return_inverse=True
    )
    units = np.argsort(np.argsort(first_positions))[codes]
    unit_strata = np.zeros_like(first_positions)
    if strata is not None:
        unit_strata += strata.max()
        np.minimum.at(unit_strata, units, strata[order])
    block_ids = assign_folds_round_robin(
        unit_strata, n_splits * n_blocks_per_fold, seed
    )
    fold_ids = np.empty(len(order), int)
    fold_ids[order] = block_ids[units] % n_splits
    return fold_ids


def convert_fold_ids(fold_ids: Array, order: Array | None = None) -> list[Fold]:
    """Return one split for each distinct fold id, with its samples in ``order``."""
    order = np.arange(len(fold_ids)) if order is None else order
    return [
        (order[fold_ids[order] != fold_id], order[fold_ids[order] == fold_id])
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
