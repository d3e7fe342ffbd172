"""The cross-validated occlusion behind `RegionTimeOccluder` and `time_sweep`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils import gen_even_slices

from ..._core.parallel import count_workers, run_tasks
from ..._core.sklearn_private import StrOptions
from ..._core.targets import ContinuousTarget
from ..._core.typing import Array, Data, Estimator
from ..._core.warning import warn_caller
from ..._evaluation.loop import ModelIndex
from ..._evaluation.occlusion import (
    center_targets,
    compute_cell_pvalues,
    find_test_blocks,
)
from ..._evaluation.options import ANALYSIS_CONSTRAINTS, AnalysisOptions
from ..._evaluation.task import DecodingTask, make_task
from ..._inference.rank_test import is_at_chance
from ._predictors import AffinePredictor
from ._splits import FittedSplit, Occlusion, OcclusionContext, PreparedSplit
from ._trial_scores import TEMPERED_LOG_LOSS, compute_column_weights

_SCORING_NAMES = {
    *get_scorer_names(),
    TEMPERED_LOG_LOSS,
    "mean_cosine_score",
    "neg_mean_angular_error",
}
SWEEP_CONSTRAINTS: dict[str, list[Any]] = {
    **ANALYSIS_CONSTRAINTS,
    "baseline": [StrOptions({"mean", "zero", "permutation"})],
    "cv": [StrOptions({"prefit"}), "cv_object"],
    "scoring": [StrOptions(_SCORING_NAMES), callable, None],
}
# Enough tasks for an even load on 16 cores, and for a smooth progress bar.
_N_TASKS = 64
_MIN_CELLS_PER_TASK = 8


class SweepScores(NamedTuple):
    """The measurements of an occlusion map. Scores are each split's share."""

    scoring: Any
    temperatures: Array  # (n_splits,)
    intact_scores: Array  # (n_splits,)
    occluded_scores: Array  # (n_splits, n_regions, n_windows)
    importances: Array  # (n_splits, n_regions, n_windows)
    pvalues: Array  # (n_regions, n_windows); NaN without a test
    test: str | None
    null: str | None
    detrended: bool
    estimator: Estimator  # Fitted on all trials, if requested.


class _ColumnTarget(ContinuousTarget):
    """One column that reaches ``fit`` as a column, so that ``predict`` returns one."""

    def decode_targets(self, targets: Array) -> Array:
        return targets


def make_sweep_task(
    estimator: Estimator, X: Array, y: Data, options: AnalysisOptions, **arguments: Any
) -> DecodingTask:
    """Call `make_task` with the score that stands in for the tempered log loss."""
    if options.scoring in (None, TEMPERED_LOG_LOSS):
        options = replace(options, scoring="balanced_accuracy")
    task = make_task(estimator, X, y, options, **arguments)
    if task.design.target_type == ContinuousTarget(1) and np.asarray(y).ndim == 2:
        return task.replace_batch(target_type=_ColumnTarget(1))
    return task


def compute_sweep_scores(
    task: DecodingTask,
    occlusion: Occlusion,
    scoring: Any,
    regions: Sequence[Array],
    windows: Array,
    *,
    fits_all_trials: bool,
) -> SweepScores:
    """Fit each split once, and score its held-out trials with each cell hidden.

    ``scoring`` is the user's argument.
    """
    options = task.options
    context = _make_context(task, occlusion, scoring)
    n_splits = len(task.folds)
    indices: list[Any] = [ModelIndex(split) for split in range(n_splits)]
    results: list[Any] = task.workload.map_models(
        context.prepare_split,
        indices + [None] * fits_all_trials,
        n_jobs=1 if task.workload.spec.is_prefit else options.n_jobs,
        verbose=options.verbose,
        label="Fitting",
    )
    prepared: list[PreparedSplit] = results[:n_splits]
    predictor = prepared[0].split.predictor
    summaries, block_sums = _measure_cells(task, context, prepared, regions, windows)

    def compute_shares(summaries: Sequence[Array]) -> Array:
        # The shares have the axes split, repeat, any cells, and target set.
        shares = predictor.scorer.compute_shares(summaries).mean(axis=1)[..., 0]
        predictor.scorer.check_defined(shares)
        return shares

    occluded_scores = compute_shares(summaries)
    references = compute_shares([split.reference.summaries for split in prepared])
    sign = 1 if occlusion.keeps_cell else -1
    _warn_if_at_chance(task, prepared)
    pvalues = np.full(occluded_scores.shape[1:], np.nan)
    test = null = None
    if options.test is not None:
        pvalues = compute_cell_pvalues(task, sign * block_sums)
        test = options.test.replace("auto", "permutation")
        null = "sign_flip" if test == "permutation" else "permutation"
    temperatures = [split.split.trial_scorer.temperature for split in prepared]
    return SweepScores(
        scoring=TEMPERED_LOG_LOSS if predictor.is_tempered else options.scoring,
        temperatures=np.array(
            temperatures if predictor.is_tempered else [1.0] * n_splits
        ),
        intact_scores=compute_shares([split.intact.summaries for split in prepared]),
        occluded_scores=occluded_scores,
        importances=sign * (occluded_scores - references[:, np.newaxis, np.newaxis]),
        pvalues=pvalues,
        test=test,
        null=null,
        detrended=task.is_detrended,
        estimator=results[-1] if fits_all_trials else None,
    )


def _make_context(
    task: DecodingTask, occlusion: Occlusion, scoring: Any
) -> OcclusionContext:
    if (
        occlusion.baseline == "permutation"
        and min(map(len, task.batch.test_indices)) < 2
    ):
        raise ValueError(
            "baseline='permutation' requires at least two held-out trials in every "
            "split. Use fewer splits."
        )
    design = task.design
    tempered_scorer = None
    if design.target_type.is_categorical and scoring in (None, TEMPERED_LOG_LOSS):
        options = replace(task.options, scoring="neg_log_loss")
        tempered_scorer = replace(task, options=options).make_scorer()
    return OcclusionContext(
        occlusion=occlusion,
        input_format=task.workload.spec.input_format,
        scorer=None if scoring == TEMPERED_LOG_LOSS else task.make_scorer(),
        tempered_scorer=tempered_scorer,
        sessions=design.session_codes,
        blocks=None if task.options.test is None else find_test_blocks(task),
        centered_targets=center_targets(task),
        column_weights=compute_column_weights(design.target_type, design.targets),
    )


def _measure_cells(
    task: DecodingTask,
    context: OcclusionContext,
    prepared: Sequence[PreparedSplit],
    regions: Sequence[Array],
    windows: Array,
) -> tuple[list[Array], Array]:
    """Return each split's summaries, and the change of the block sums of all splits."""
    options = task.options
    predictor = prepared[0].split.predictor
    # In an affine model, windows share sums and each task repeats the intact outputs.
    is_affine = isinstance(predictor, AffinePredictor)
    n_tasks = count_workers(options.n_jobs) if is_affine else _N_TASKS
    n_cells = len(regions) * len(windows)
    n_parts = max(
        min(math.ceil(n_tasks / len(prepared)), n_cells // _MIN_CELLS_PER_TASK), 1
    )
    n_time_parts = 1 if is_affine else min(len(windows), n_parts)
    cell_blocks = [
        (index, rows, columns)
        for index in range(len(prepared))
        for columns in gen_even_slices(len(windows), n_time_parts)
        for rows in gen_even_slices(len(regions), n_parts // n_time_parts)
    ]
    results = run_tasks(
        FittedSplit.measure_cells,
        [
            (prepared[i].split, regions[rows], windows[cols])
            for i, rows, cols in cell_blocks
        ],
        n_jobs=options.n_jobs,
        verbose=options.verbose,
        label="Occluding",
        prefer="threads" if predictor.releases_gil else None,
    )
    map_shape = (len(regions), len(windows))
    n_blocks = 0 if context.blocks is None else context.blocks.max() + 1
    block_sums = np.zeros((*map_shape, 2, n_blocks), np.float32)
    summaries: dict[int, Array] = {}
    for (index, rows, columns), (values, sums) in zip(cell_blocks, results):
        if index not in summaries:
            summaries[index] = np.empty((len(values), *map_shape, *values.shape[3:]))
        summaries[index][:, rows, columns] = values
        if context.blocks is not None:
            test_blocks = np.unique(context.blocks[task.batch.test_indices[index]])
            changes = sums - prepared[index].reference.block_sums
            block_sums[rows, columns, :, test_blocks] += changes
    return list(summaries.values()), block_sums


def _warn_if_at_chance(task: DecodingTask, prepared: Sequence[PreparedSplit]) -> None:
    design = task.design
    # A trial that several splits hold out counts once.
    test_indices = np.concatenate(task.batch.test_indices)
    trials, first_rows = np.unique(test_indices, return_index=True)
    outputs = np.concatenate([split.outputs for split in prepared])[first_rows]
    if design.target_type.is_categorical:
        outputs = outputs - outputs.mean(axis=1, keepdims=True)
    else:
        outputs = design.target_type.expand_targets(outputs)
    targets = prepared[0].split.predictor.scorer.target_sets[0, trials]
    if is_at_chance(
        outputs,
        design.target_type.expand_targets(targets),
        None if design.groups is None else design.groups[trials],
        design.session_codes[trials],
    ):
        warn_caller(
            "The intact model is at chance on held-out trials, or they are too few "
            "to tell, so these importances are likely to be noise."
        )
