"""Choosing folds under which the null model is valid."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from .._core.codes import combine_codes, split_by_code
from .._core.folds import (
    InsufficientDataError,
    assign_folds,
    check_folds,
    check_n_splits,
    convert_fold_ids,
    run_splitter,
)
from .._core.typing import Array, Fold
from .._inference.design import Design
from .._inference.nulls.base import NullModel
from .._inference.nulls.permutation import has_mixed_folds

# Numbers of blocks per fold to try, until each training set has every class.
_BLOCK_COUNTS = (1, 2, 4, 8, 16, 32)
# Shuffled folds do not depend on random_state, so that the results of several
# estimators on one recording can always be compared split by split.
FOLD_SEED = 0


class Splits(NamedTuple):
    """Folds for the observed targets.

    ``split_targets`` is given if each surrogate needs folds of its own, because the
    folds depend on the targets in a way that the null model does not preserve.
    """

    folds: list[Fold]
    split_targets: Callable[[Array], list[Fold]] | None = None


def make_splits(cv: Any, design: Design, null_model: NullModel) -> Splits:
    """Return the folds for a ``cv`` argument."""
    if isinstance(cv, Integral):
        check_n_splits(int(cv), _get_labels(design), design.split_groups)
        for fold_ids in _iter_candidates(int(cv), design, null_model):
            folds = convert_fold_ids(fold_ids, design.order)
            with suppress(InsufficientDataError):
                return Splits(_check_folds(folds, design, _get_labels(design)))
        # Only folds that follow the labels put a rare class into every training set.
        split_targets = partial(_make_stratified_folds, int(cv), design)
        return Splits(split_targets(design.targets), split_targets)
    split_targets = partial(_split_targets, cv, design)
    folds = split_targets(design.targets)
    if not _uses_targets(cv, design, folds):
        return Splits(folds)
    # Permutations within folds preserve a stratification, but not its order: the folds
    # of an unshuffled splitter follow each class through the recording.
    is_shuffled = hasattr(cv, "random_state") and getattr(cv, "shuffle", True)
    if is_shuffled and null_model.is_exchangeable and has_mixed_folds(design, folds):
        return Splits(folds)
    return Splits(folds, split_targets)


def make_blocked_splits(
    cv: Any, design: Design, null_model: NullModel, *, are_frames: bool
) -> Splits:
    """Return test blocks that are contiguous in time, for a within-class shuffle.

    If training and test samples interleave, a decoder can infer the time, hence the
    class, from the joint drift of independent neurons. The shuffle removes that cue,
    which would be reported as an effect of correlations.
    """
    labels = design.target_type.decode_targets(design.targets)
    codes = np.unique(labels, return_inverse=True)[1]
    groups = design.split_groups
    # With many position bins, a rarely visited one may be absent from a training set.
    required_labels = None if are_frames else labels
    if isinstance(cv, Integral):
        check_n_splits(int(cv), None, groups)
        assign_blocks = partial(assign_folds, int(cv), design.order, groups=groups)
        folds = convert_fold_ids(assign_blocks(strata=design.sessions))
        n_tested_classes = min(len(np.unique(codes[test])) for _, test in folds)
        lacks_classes = 2 * n_tested_classes <= codes.max() + 1
        if lacks_classes or (groups is None and not are_frames):
            check_n_splits(int(cv), labels, groups)
            strata = combine_codes(codes, design.sessions)
            folds = convert_fold_ids(assign_blocks(strata=strata))
            required_labels = labels
    else:
        folds = run_splitter(cv, labels, classifier=True, **design.metadata)
    folds = [(_sort_trials(design, a), _sort_trials(design, b)) for a, b in folds]
    return Splits(_check_folds(folds, design, required_labels))


def exclude_neighbors(design: Design, folds: list[Fold], gap: int) -> list[Fold]:
    """Drop the training trials that are at most ``gap`` trials from a test trial."""
    trimmed = []
    for train, test in folds:
        is_test = np.bincount(design.ranks[test], minlength=len(design.order))
        is_near = maximum_filter1d(is_test, 2 * gap + 1) > 0
        trimmed.append((train[~is_near[design.ranks[train]]], test))
    check_folds(trimmed, None, None)
    return trimmed


def assign_stratified_folds(
    n_splits: int, design: Design, strata: Array | None, *, shuffle: bool
) -> Array:
    """Return fold ids that divide each class of each of the ``strata`` evenly."""
    if design.target_type.is_categorical:
        # A group belongs to its rarest class.
        rarities = np.argsort(np.argsort(np.bincount(design.targets), kind="stable"))
        strata = combine_codes(rarities[design.targets], strata)
    return assign_folds(
        n_splits,
        design.order,
        groups=design.split_groups,
        strata=strata,
        seed=FOLD_SEED if shuffle else None,
    )


def assign_splitter_folds(cv: Any, design: Design, strata: Array) -> Array:
    """Return the fold ids that a user's ``cv`` gives to each of the ``strata``."""
    fold_ids = np.empty_like(strata)
    n_splits = set()
    for rows in split_by_code(np.arange(len(strata)), strata):
        y = design.target_type.decode_targets(design.targets[rows])
        metadata = {name: codes[rows] for name, codes in design.metadata.items()}
        folds = run_splitter(
            cv, y, classifier=design.target_type.is_categorical, **metadata
        )
        check_folds(folds, None, metadata.get("groups"))
        n_splits.add(len(folds))
        tested = np.sort(np.concatenate([test for _, test in folds]))
        if len(n_splits) > 1 or not np.array_equal(tested, np.arange(len(rows))):
            raise ValueError(
                f"cv must test each trial once, as k-fold splitters do, and give one "
                f"number of splits; it has {len(tested)} test trials for {len(rows)} "
                f"trials, in {sorted(n_splits)} splits."
            )
        for split, (_, test) in enumerate(folds):
            fold_ids[rows[test]] = split
    return fold_ids


def _iter_candidates(
    n_splits: int, design: Design, null_model: NullModel
) -> Iterator[Array]:
    """Yield fold ids that all surrogates can share, in order of preference."""
    assign_blindly = partial(
        assign_folds,
        n_splits,
        design.order,
        groups=design.split_groups,
        strata=design.sessions,
    )
    if not null_model.is_exchangeable:
        yield from (assign_blindly(n_blocks_per_fold=n) for n in _BLOCK_COUNTS)
        return
    if design.target_type.is_categorical:
        fold_ids = assign_stratified_folds(
            n_splits, design, design.sessions, shuffle=True
        )
        # Small sessions or strata leave too few trials to permute in each test fold.
        if has_mixed_folds(design, convert_fold_ids(fold_ids)):
            yield fold_ids
    yield assign_blindly(seed=FOLD_SEED)


def _make_stratified_folds(n_splits: int, design: Design, targets: Array) -> list[Fold]:
    relabeled = replace(design, targets=targets)
    fold_ids = assign_stratified_folds(
        n_splits, relabeled, design.sessions, shuffle=True
    )
    folds = convert_fold_ids(fold_ids, design.order)
    return _check_folds(folds, design, _get_labels(relabeled))


def _split_targets(cv: Any, design: Design, targets: Array) -> list[Fold]:
    y = design.target_type.decode_targets(targets)
    is_categorical = design.target_type.is_categorical
    folds = run_splitter(cv, y, classifier=is_categorical, **design.metadata)
    if design.has_trial_times:
        folds = [(_sort_trials(design, a), _sort_trials(design, b)) for a, b in folds]
    return _check_folds(folds, design, y if is_categorical else None)


def _sort_trials(design: Design, trials: Array) -> Array:
    return design.order[np.sort(design.ranks[trials])]


def _get_labels(design: Design) -> Array | None:
    target_type = design.target_type
    return (
        target_type.decode_targets(design.targets)
        if target_type.is_categorical
        else None
    )


def _check_folds(folds: list[Fold], design: Design, y: Array | None) -> list[Fold]:
    """Return valid folds, without the training trials that overlap a test trial."""
    check_folds(folds, y, design.groups)
    if design.n_overlapping is None:
        return folds
    folds = [(drop_overlapping_trials(design, *fold), fold[1]) for fold in folds]
    try:
        check_folds(folds, y, None)
    except InsufficientDataError as error:
        raise InsufficientDataError(
            "The epochs overlap, and those that share samples with a test trial cannot "
            f"be trained on. {error} Use an integer cv."
        ) from None
    return folds


def drop_overlapping_trials(design: Design, train: Array, test: Array) -> Array:
    """Return the trials of ``train`` that share no samples with those of ``test``."""
    if design.n_overlapping is None:
        return train
    positions = np.arange(len(design.order))
    last_overlapped = positions + design.n_overlapping
    is_test = np.bincount(design.ranks[test], minlength=len(positions)) > 0
    n_tested = np.cumsum(is_test)
    overlaps_later = n_tested[last_overlapped] > n_tested
    overlaps_earlier = (
        np.maximum.accumulate(is_test * (last_overlapped + 1)) > positions
    )
    return train[~(overlaps_later | overlaps_earlier)[design.ranks[train]]]


def _uses_targets(cv: Any, design: Design, folds: list[Fold]) -> bool:
    """Return whether a splitter gives other folds for permuted targets."""
    if not hasattr(cv, "split") or not design.target_type.is_categorical:
        return False
    try:
        permuted = np.random.default_rng(0).permutation(design.targets)
        other_folds = _split_targets(cv, design, permuted)
    except InsufficientDataError:
        return True
    return not all(np.array_equal(a[1], b[1]) for a, b in zip(folds, other_folds))
