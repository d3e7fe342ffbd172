"""The folds and the tests of generalization across conditions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._core.codes import combine_codes, split_by_code
from .._core.folds import InsufficientDataError
from .._core.metrics import count_classes
from .._core.seeds import make_rng
from .._core.typing import Array, Fold
from .._inference.corrections import compute_max_z_pvalues
from .._inference.design import Design
from .._inference.nulls.base import NullModel
from .._inference.ttest import compute_jackknife_error, compute_jackknife_pvalues
from .batch import FitBatch
from .chance import compute_baseline_scores
from .significance import (
    TTEST_CORRECTIONS,
    allows_ttest,
    check_ttest,
    run_significance_test,
)
from .splitting import (
    Splits,
    assign_splitter_folds,
    assign_stratified_folds,
    drop_overlapping_trials,
)
from .steps import DataStep
from .task import DecodingTask


class ConditionScores(NamedTuple):
    """The fields of `CrossConditionScores` that are measured."""

    scores: Array
    held_out_scores: Array
    generalization_score: float
    standard_error: float
    chance: float
    pvalue: float | None


def split_by_condition(
    conditions: Array, cv: Any, design: Design, null_model: NullModel
) -> Splits:
    """Return a split for each condition, which trains on all the others."""
    if (
        design.groups is not None
        and (conditions != conditions[design.group_starts]).any()
    ):
        raise ValueError(
            "A group has trials in several conditions, so test data would leak into "
            "training. Each value of groups must lie within one condition."
        )
    return Splits(_hold_out_conditions(design, conditions, np.True_))


def score_conditions(
    task: DecodingTask, conditions: Array, names: Array, n_resamples: int
) -> ConditionScores:
    """Score and test a task whose folds are from `split_by_condition`."""
    design, options = task.design, task.options
    fold_ids = _assign_folds(task, conditions, names)
    subsamples = np.ones((1, len(conditions)), bool)
    if design.target_type.is_categorical:
        strata = combine_codes(conditions, fold_ids)
        rng = make_rng(options.seed, "subsamples")
        subsamples = _draw_balanced_subsamples(design, strata, n_resamples, rng)
    matrix, held_out_scores, replicates = _score_subsamples(
        task, subsamples, conditions, fold_ids
    )
    score = float(held_out_scores.mean())
    pool_ids = np.arange(len(names))
    balanced_folds = _hold_out_conditions(design, conditions, subsamples[0])
    balanced_task = task.replace_folds(balanced_folds, pool_ids)
    chance = float(compute_baseline_scores(balanced_task).mean())

    pvalues: list[Any] = []
    if options.test is not None:
        pvalues.append(compute_jackknife_pvalues(score - chance, replicates))
    if options.test in TTEST_CORRECTIONS:
        check_ttest(task)
    elif options.test == "permutation" or (
        options.test and (design.sessions is not None or not allows_ttest(task))
    ):
        # A balanced subsample depends on the labels, so surrogates use all trials.
        label_task = replace(
            task,
            pool_ids=pool_ids,
            null_model=replace(task.null_model, allows_ttest=False),
            options=replace(options, test=options.test.replace("geometric", "auto")),
        )
        pvalues.append(run_significance_test(label_task).pvalues)
    if options.test == "geometric":
        step = _ChannelPermutation(conditions, options.n_permutations, options.seed)
        means = balanced_task.add_step(step).compute_scores().shares.mean(axis=(1, 2))
        pvalues.append(compute_max_z_pvalues(means[0], means[1:])[0][0])
    return ConditionScores(
        scores=matrix,
        held_out_scores=held_out_scores,
        generalization_score=score,
        standard_error=float(compute_jackknife_error(replicates)),
        chance=chance,
        pvalue=float(np.hstack(pvalues).max()) if pvalues else None,
    )


def _convert_masks(design: Design, is_train: Array, is_test: Array) -> Fold:
    train, test = (design.order[mask[design.order]] for mask in (is_train, is_test))
    return drop_overlapping_trials(design, train, test), test


def _hold_out_conditions(design: Design, conditions: Array, is_used: Any) -> list[Fold]:
    return [
        _convert_masks(design, is_used & ~mask, is_used & mask)
        for mask in conditions == np.arange(conditions.max() + 1)[:, np.newaxis]
    ]


def _assign_folds(task: DecodingTask, conditions: Array, names: Array) -> Array:
    """Return fold ids that divide each condition, with every class in every fold."""
    design, cv = task.design, task.options.cv or 5
    if isinstance(cv, Integral):
        shuffle = task.null_model.is_exchangeable
        fold_ids = assign_stratified_folds(int(cv), design, conditions, shuffle=shuffle)
        n_splits = int(cv)
    else:
        parts = conditions if hasattr(cv, "split") else np.zeros_like(conditions)
        fold_ids = assign_splitter_folds(cv, design, parts)
        n_splits = fold_ids.max() + 1
    target_type = design.target_type
    codes = design.targets if target_type.is_categorical else np.zeros_like(conditions)
    for code, name in enumerate(names.tolist()):
        rows = np.flatnonzero(conditions == code)
        counts = count_classes(codes[np.newaxis, rows], codes.max() + 1)[0]
        if counts.min() < n_splits:
            subject = "trials"
            if target_type.is_categorical:
                label = target_type.decode_targets(
                    counts.argmin(keepdims=True)
                ).tolist()
                subject += f" of class {label[0]!r}"
            raise InsufficientDataError(
                f"Condition {name!r} has {counts.min()} {subject}, fewer than "
                f"cv={n_splits}. Decrease cv, or omit the condition."
            )
        if (
            combine_codes(codes[rows], fold_ids[rows]).max() + 1
            < counts.size * n_splits
        ):
            raise InsufficientDataError(
                f"Condition {name!r} has too few groups to put every class in each of "
                f"cv={n_splits} folds. Decrease cv."
            )
    return fold_ids


def _draw_balanced_subsamples(
    design: Design, strata: Array, n_resamples: int, rng: np.random.Generator
) -> Array:
    """Return masks (n_resamples, n_trials) with equal classes within each stratum."""
    masks = np.zeros((n_resamples, len(strata)), bool)
    resamples = np.arange(n_resamples)[:, np.newaxis]
    for rows in split_by_code(design.order, strata[design.order]):
        class_rows = split_by_code(rows, design.targets[rows])
        size = min(map(len, class_rows))
        # Resamples cycle through the trials, so that all are used equally often.
        positions = size * resamples + np.arange(size)
        for members in class_rows:
            masks[resamples, rng.permutation(members)[positions % len(members)]] = True
    return masks[:1] if masks.all() else masks


def _score_subsamples(
    task: DecodingTask, subsamples: Array, conditions: Array, fold_ids: Array
) -> tuple[Array, Array, Array]:
    """Return the matrix, held-out scores, and jackknife replicates of their mean."""
    design = task.design
    n_conditions = conditions.max() + 1
    fold_masks = fold_ids == np.arange(fold_ids.max() + 1)[:, np.newaxis]
    # The splits of each list give one score.
    pools: list[list[Fold]] = []
    for is_used in subsamples:
        masks = [is_used & (conditions == code) for code in range(n_conditions)]
        pools += [[_convert_masks(design, *pair)] for pair in permutations(masks, 2)]
        pools += [
            [_convert_masks(design, mask & ~fold, mask & fold) for fold in fold_masks]
            for mask in masks
        ]
        for is_kept in [is_used, *(is_used & ~fold_masks)]:
            pools += [[f] for f in _hold_out_conditions(design, conditions, is_kept)]
    pool_ids = np.repeat(np.arange(len(pools)), [len(pool) for pool in pools])
    folds = [fold for pool in pools for fold in pool]
    shares = task.replace_folds(folds, pool_ids).compute_scores().scores[0, :, 0]
    scores = np.bincount(pool_ids, shares) / np.bincount(pool_ids)
    means = scores.reshape(len(subsamples), -1).mean(axis=0)

    section_sizes = [n_conditions * (n_conditions - 1), n_conditions]
    across, within, held_out = np.split(means, np.cumsum(section_sizes))
    matrix = np.diag(within)
    matrix[~np.eye(n_conditions, dtype=bool)] = across
    held_out = held_out.reshape(-1, n_conditions)
    return matrix, held_out[0], held_out[1:].mean(axis=1)


@dataclass(frozen=True)
class _ChannelPermutation(DataStep):
    """Draw 0 is the data. In the others, each condition has its own channel order.

    Each channel keeps its mean and variance, without which any decoder would fail.
    """

    conditions: Array
    n_permutations: int
    seed: int

    @property
    def uses_split(self) -> bool:
        return False

    @property
    def n_draws(self) -> int:
        return 1 + self.n_permutations

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        X = batch.X
        varying = np.flatnonzero(np.ptp(X, axis=(0, 2)))
        mean = X[:, varying].mean(axis=(0, 2), keepdims=True)
        std = X[:, varying].std(axis=(0, 2), keepdims=True)
        standardized = (X[:, varying] - mean) / std
        for draw in draws:
            rng = make_rng(self.seed, "channels", draw)
            permuted = X.copy()
            for rows in (
                split_by_code(np.arange(len(X)), self.conditions) if draw else ()
            ):
                values = standardized[np.ix_(rows, rng.permutation(len(varying)))]
                permuted[np.ix_(rows, varying)] = mean + std * values
            yield replace(batch, X=permuted)
