"""Scoring a `DecodingTask` on the surrogate targets of its null model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from .._core.folds import InsufficientDataError
from .._core.parallel import make_slices, run_tasks
from .._core.seeds import make_rng
from .._core.typing import Array, Fold
from .._inference.corrections import select_widest_nulls
from .._inference.nulls.base import check_min_pvalue, count_identical_draws
from .._inference.nulls.custom import CustomNull
from .chance import compute_baseline_offsets
from .pseudo_trials import PseudoPopulationTask
from .scores import BatchScores, plan_workload, score_workload
from .steps import FixedDraw
from .task import DecodingTask

# Surrogates are drawn and scored in chunks of this many values. The size is fixed,
# because it changes which surrogates a seed gives.
_MAX_CHUNK_VALUES = 2**23


def iter_surrogates(
    task: DecodingTask, n_draws: int, *, alpha: float | None = None
) -> Iterator[list[Array]]:
    """Yield chunks of surrogates, with one array for each component of the null model.

    Raises `NoValidTestError` if they cannot give a p-value of ``alpha``, by default
    that of the task.
    """
    design = task.null_design
    null_model = task.null_model
    components = null_model.list_components(design)
    rngs = [make_rng(task.options.seed, "null", i) for i in range(len(components))]
    folds = task.folds if task.shares_fits else []
    chunk_size = max(_MAX_CHUNK_VALUES // (len(components) * design.targets.size), 1)
    if isinstance(null_model, CustomNull) and not callable(null_model.source):
        chunk_size = n_draws
    chunks = make_slices(n_draws, chunk_size)
    counts = np.zeros((len(components), 2), int)
    for chunk in chunks:
        surrogate_sets = [
            component.draw_targets(design, chunk.stop - chunk.start, rng, folds)
            for component, rng in zip(components, rngs)
        ]
        counts += [(count_identical_draws(s, design), len(s)) for s in surrogate_sets]
        if chunk is chunks[-1]:
            for n_identical, n_drawn in counts.tolist():
                level = alpha or task.options.alpha
                check_min_pvalue(n_identical, n_drawn, level, null_model.name)
        yield surrogate_sets


def score_surrogates(task: DecodingTask, n_draws: int) -> tuple[BatchScores, Array]:
    """Return the observed result, and pooled null scores (n_draws, n_selections)."""
    workload = task.workload
    # By default, an estimator is not cloned for every resample of every surrogate.
    is_shared = task.shares_fits and (
        workload.n_draws == 1
        or task.options.test != "auto"
        or plan_workload(workload, task.make_scorer()) is not None
    )
    observed = None
    chunks = []
    for surrogate_sets in iter_surrogates(task, n_draws):
        surrogates = np.concatenate(surrogate_sets)
        if is_shared:
            result = task.compute_scores(
                np.vstack([task.batch.target_sets, surrogates])
            )
            observed = observed or result._replace(shares=result.shares[:, :1].copy())
            scores = result.scores[1:].mean(axis=1)
        elif isinstance(task, PseudoPopulationTask) and not task.shares_fits:
            scores = task.score_source_surrogates(surrogates)
        else:
            scores = _score_separately(task, surrogates)
        if task.null_design.targets is task.design.targets:
            scores -= compute_baseline_offsets(task, surrogates)[:, np.newaxis]
        chunks.append(
            np.split(scores, np.cumsum([len(s) for s in surrogate_sets])[:-1])
        )
    nulls = [np.concatenate(parts) for parts in zip(*chunks)]
    # A surrogate can lack a score, as when it has too few trials of a class to split.
    nulls = [scores[np.isfinite(scores).all(axis=1)] for scores in nulls]
    alpha = task.options.alpha
    check_min_pvalue(0, min(map(len, nulls)), alpha, task.null_model.name)
    return observed or task.compute_scores(), select_widest_nulls(nulls, alpha)


def _score_separately(task: DecodingTask, surrogates: Array) -> Array:
    """Cross-validate each surrogate on folds of its own, and on one draw of the data.

    One draw varies more than the mean of all, so the test is conservative.
    """
    tasks = []
    for index, targets in enumerate(surrogates):
        # Like the observed targets, a surrogate must allow the split.
        with suppress(InsufficientDataError):
            folds = task.split_targets(targets) if task.split_targets else None
            tasks.append((index, targets, folds))
    options = task.options
    # The user's splitter and null model stay in this process.
    portable = replace(task, split_targets=None, options=replace(options, cv=None))
    results = run_tasks(
        partial(_score_surrogate, portable),
        tasks,
        n_jobs=options.n_jobs,
        verbose=options.verbose,
        label="Permutations",
    )
    scores = np.full((len(surrogates), task.batch.shape[1]), np.nan)
    for (index, _, _), result in zip(tasks, results):
        scores[index] = result
    return scores


def _score_surrogate(
    task: DecodingTask, index: int, targets: Array, folds: list[Fold] | None
) -> Array:
    task = task.replace_folds(folds or task.folds, task.pool_ids)
    task = task.replace_batch(target_sets=targets[np.newaxis])
    steps = [FixedDraw(step, index % step.n_draws) for step in task.workload.steps]
    workload = replace(task.workload, steps=steps)
    result = score_workload(workload, task.make_scorer(), n_jobs=1, verbose=0)
    return result.scores[0].mean(axis=0)
