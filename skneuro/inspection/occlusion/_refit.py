"""The map of mode="refit": a separate model for each cell."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.typing import Array, Data, Estimator
from ..._evaluation.options import AnalysisOptions
from ..._evaluation.significance import run_significance_test
from ._sweep import SweepScores, make_sweep_task
from ._trial_scores import TEMPERED_LOG_LOSS


def compute_refit_scores(
    estimator: Estimator,
    X: Array,
    y: Data,
    options: AnalysisOptions,
    regions: Sequence[Array],
    windows: Array,
    columns: Any,
) -> SweepScores:
    """Cross-validate the estimator on each cell alone, and test it against chance."""
    if isinstance(options.cv, str):
        raise ValueError(
            "mode='refit' fits a model on each cell, so cv cannot be 'prefit'."
        )
    if options.scoring == TEMPERED_LOG_LOSS:
        raise ValueError(
            f"scoring={TEMPERED_LOG_LOSS!r} compares predictions of one model, so it "
            "requires mode='remove' or 'keep'. With mode='refit', use 'neg_log_loss'."
        )
    map_shape = (len(regions), len(windows))
    # Cells of one shape are fitted together, so they are sorted by shape.
    region_indices, window_indices = np.indices(map_shape).reshape(2, -1)
    region_sizes = np.array([len(channels) for channels in regions])
    window_lengths = np.diff(windows).ravel()
    order = np.lexsort((region_sizes[region_indices], window_lengths[window_indices]))
    task = make_sweep_task(
        estimator,
        X,
        y,
        options,
        windows=windows[window_indices[order]],
        channels=[regions[index] for index in region_indices[order]],
    )
    tested = run_significance_test(task)
    original_order = np.argsort(order)
    cell_scores = tested.scores[:, original_order].reshape(-1, *map_shape)
    chance: Array | float = tested.chance
    if tested.null_scores is not None and task.design.sessions is not None:
        # A cell that encodes the session predicts surrogate targets better than others.
        chance = tested.null_scores.mean(axis=0)[original_order].reshape(map_shape)
    pvalues = np.full(map_shape, np.nan)
    if tested.pvalues is not None:
        pvalues = tested.pvalues[original_order].reshape(map_shape)

    whole_trial = np.array([[0, X.shape[2]]])
    intact_task = task.replace_batch(windows=whole_trial, channels=None, reduce=None)
    workload = intact_task.workload
    input_format = replace(workload.spec.input_format, columns=columns)
    workload = replace(workload, spec=replace(workload.spec, input_format=input_format))
    return SweepScores(
        scoring=task.options.scoring,
        temperatures=np.ones(len(cell_scores)),
        intact_scores=intact_task.compute_scores().scores[0, :, 0],
        occluded_scores=cell_scores,
        importances=cell_scores - chance,
        pvalues=pvalues,
        test=tested.test,
        null=tested.null,
        detrended=task.is_detrended,
        estimator=workload.fit_all_trials(),
    )
