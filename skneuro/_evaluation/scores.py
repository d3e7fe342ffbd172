"""Held-out scores and predictions for all models of a `Workload`."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.parallel import iter_batch_slices, resolve_blas_jobs, run_tasks
from .._core.routing import select_prediction_metadata
from .._core.typing import Array
from .batch import ALL, BatchPlan, FitBatch, Row
from .loop import Block, Workload
from .model import ModelSpec, compute_model_outputs
from .pipeline import Transformers, plan_batched_fit, split_pipeline
from .pooling import PooledScorer

# Test data is copied in batches that fit in the processor's cache.
_TEST_BATCH_MIB = 4
# The clones of this many target sets share one run of the data steps.
_MAX_CLONED_SETS = 16


class BatchScores(NamedTuple):
    """The result of `score_workload`.

    Attributes
    ----------
    shares : ndarray of shape (n_draws, n_sets, n_splits, n_selections[, n_selections])
        Each split's share of the pooled score. The last axis is the tested selection,
        with ``generalize``.
    predictions : list of ndarray of shape (n_selections, n_test[, n_outputs])
        For each split, the encoded predictions of draw 0 and target set 0. The list is
        empty with ``generalize``.
    """

    shares: Array
    predictions: list[Array]

    @property
    def scores(self) -> Array:
        """The mean of ``shares`` over draws."""
        return self.shares.mean(axis=0)


def plan_workload(workload: Workload, scorer: PooledScorer) -> BatchPlan | None:
    """Return the plan of the batched path, or None if each model needs a clone."""
    if not scorer.uses_outputs:
        return None
    batch = workload.batch
    if workload.n_draws > 1:
        # A random step can change the number of channels.
        batch = replace(batch, X=workload.prepare_split(0).X)
    plan = plan_batched_fit(workload.spec, batch)
    return plan and plan._replace(n_operations=workload.n_draws * plan.n_operations)


def score_workload(
    workload: Workload,
    scorer: PooledScorer,
    *,
    generalize: bool = False,
    n_jobs: int | None,
    verbose: int,
) -> BatchScores:
    """Fit every model, and score the pooled outputs on the test trials.

    With ``generalize``, each model is scored on every feature selection.
    """
    batch = workload.batch
    n_splits, n_selections, n_sets = batch.shape
    n_tested = n_selections if generalize else 1
    run = _make_block_scorer(workload, scorer, generalize)
    plan = run.plan
    n_jobs = resolve_blas_jobs(n_jobs, plan.max_blas_jobs)
    output_bytes = 0
    if not scorer.has_scalar_summaries:
        n_rows = sum(map(len, batch.test_indices))
        output_bytes = 8 * n_tested * n_rows * batch.target_type.n_outputs
    blocks = workload.partition(plan, n_jobs, output_bytes)
    results = run_tasks(
        run.score_block,
        [(block,) for block in blocks],
        n_jobs=1 if plan.is_single_task else n_jobs,
        verbose=verbose,
        label="Decoding",
        prefer=None if plan.estimator is None else "threads",
    )

    shares = np.empty((workload.n_draws, n_sets, n_splits, n_selections, n_tested))
    predictions = [
        np.empty((n_selections, *targets.shape), targets.dtype)
        for targets in (batch.target_sets[0, test] for test in batch.test_indices)
        if not generalize
    ]
    pending: dict[tuple[int, ...], list[Array]] = defaultdict(list)
    for block, (values, block_predictions) in zip(blocks, results):
        splits, draws, selections, sets = block
        for split, split_predictions in block_predictions.items():
            predictions[split][selections] = split_predictions
        if splits != slice(0, n_splits):
            summaries = pending[draws.start, selections.start, sets.start]
            summaries += values
            if len(summaries) < n_splits:
                continue
            values = scorer.compute_shares(summaries, sets)
        # From the axes split, draw, selection, tested selection and target set.
        shares[draws, sets, :, selections] = np.transpose(values, (1, 4, 0, 2, 3))
    return BatchScores(shares if generalize else shares[..., 0], predictions)


def _make_block_scorer(
    workload: Workload, scorer: PooledScorer, generalize: bool
) -> "_BlockScorer":
    spec, batch = workload.spec, workload.batch
    plan = plan_workload(workload, scorer)
    transformers = Transformers(spec.input_format)
    if plan is None:
        if len(batch.target_sets) > 1 and scorer.uses_outputs:
            transformers, spec = split_pipeline(spec, workload.prepare_split(0))
        shares_data = transformers.steps or workload.steps
        plan = BatchPlan(_MAX_CLONED_SETS if shares_data else 1, math.inf)
    return _BlockScorer(workload, scorer, generalize, plan, transformers, spec)


class _PartialResult(NamedTuple):
    """Summaries (n_selections, n_tested, n_sets, ...), indexed within one batch."""

    split: int
    selections: slice
    target_sets: slice
    summaries: Array
    predictions: Array | None


@dataclass(frozen=True)
class _BlockScorer:
    """The work of one task.

    ``plan.estimator`` fits a batch. Without it, ``transformers`` run once for each
    selection, and ``spec``, the rest of the estimator, is cloned for each target set.
    """

    workload: Workload
    scorer: PooledScorer
    generalize: bool
    plan: BatchPlan
    transformers: Transformers
    spec: ModelSpec

    def score_block(self, block: Block) -> tuple[Any, dict[int, Array]]:
        """Return each split's summaries, or shares if all are here, and predictions."""
        n_draws, n_selections, n_sets = (part.stop - part.start for part in block[1:])
        score_batch = self._score_clones
        if self.plan.estimator is not None:
            score_batch = self._score_batched_models
        summaries: dict[int, Array] = {}
        predictions: dict[int, Array] = {}
        prepared = block._replace(selections=ALL) if self.generalize else block
        batches = self.workload.iter_block_batches(prepared, self.plan.is_single_task)
        for first_split, batch in batches:
            fitted = batch
            if self.generalize:
                fitted = batch.select_rows(selections=block.selections)
            for result in score_batch(fitted, batch, first_split, block.target_sets):
                split = first_split + result.split
                if split not in summaries:
                    _, n_tested, _, *shape = result.summaries.shape
                    shape = [n_draws * n_selections, n_tested, n_sets, *shape]
                    summaries[split] = np.empty(shape)
                index = (result.selections, ALL, result.target_sets)
                summaries[split][index] = result.summaries
                if (values := result.predictions) is not None and not block.draws.start:
                    shape = [n_draws * n_selections, *values.shape[1:]]
                    predictions.setdefault(split, np.empty(shape, values.dtype))
                    predictions[split][result.selections] = values
        ordered: Any = [
            values.reshape(n_draws, n_selections, *values.shape[1:])
            for _, values in sorted(summaries.items())
        ]
        if len(ordered) == len(self.scorer.test_indices):
            ordered = self.scorer.compute_shares(ordered, block.target_sets)
        return ordered, {split: p[:n_selections] for split, p in predictions.items()}

    def _score_batched_models(
        self, fitted: FitBatch, tested: FitBatch, first_split: int, sets: slice
    ) -> Iterator[_PartialResult]:
        for block in self.plan.estimator._fit_batch(fitted):
            test = tested.test_indices[block.split]
            metadata = self._take_metadata(tested, test)
            indices = range(sets.start, sets.stop)[block.target_sets]
            position = (first_split + block.split, slice(indices.start, indices.stop))
            predictions = None
            if self.generalize:
                n_models = len(range(fitted.shape[1])[block.selections]) * len(indices)
                parts = []
                for trials in self._iter_test_data(tested, test, metadata, n_models):
                    stacked = trials.reshape(1, -1, *trials.shape[2:])
                    outputs = block.compute_outputs(stacked, **metadata)
                    # Axes: fitted selection, set, tested selection, trial, output.
                    outputs = outputs.reshape(*outputs.shape[:2], *trials.shape[:2], -1)
                    outputs = outputs.swapaxes(1, 2)
                    parts.append(self.scorer.summarize_outputs(outputs, *position))
                summaries = np.concatenate(parts, axis=1)
            else:
                trials = tested.take_selections(test, block.selections)
                outputs = block.compute_outputs(trials, **metadata)
                summaries = self.scorer.summarize_outputs(outputs, *position)[:, None]
                if indices.start == 0:
                    predictions = tested.target_type.predict_targets(outputs[:, 0])
            yield _PartialResult(
                block.split, block.selections, block.target_sets, summaries, predictions
            )

    def _score_clones(
        self, fitted: FitBatch, tested: FitBatch, first_split: int, sets: slice
    ) -> Iterator[_PartialResult]:
        n_splits, n_selections, n_sets = fitted.shape
        for split, selection in np.ndindex(n_splits, n_selections):
            transformers, X_train = self.transformers.fit_transform(
                fitted, split, selection
            )
            test = tested.test_indices[split]
            metadata = self._take_metadata(tested, test)
            selections = slice(selection, selection + 1)
            test_data: Any = [tested.take_selections(test, selections)]
            if self.generalize:
                test_data = self._iter_test_data(tested, test, metadata)
            inputs: Any = (
                transformers.transform(trials.reshape(-1, *trials.shape[2:]), metadata)
                for trials in test_data
            )
            inputs = inputs if self.generalize else list(inputs)
            for index in range(n_sets):
                # An estimator may overwrite its input, which the target sets share.
                X = X_train.copy() if n_sets > 1 else X_train
                model = self.spec.fit_row(fitted, Row(split, selection, index), X)
                position = (first_split + split, sets.start + index)
                parts, all_outputs = zip(
                    *(
                        self.scorer.summarize_model(
                            model, X.copy(), *position, metadata
                        )
                        for X in inputs
                    )
                )
                predictions = None
                if position[1] == 0 and not self.generalize:
                    target_type = fitted.target_type
                    if (outputs := all_outputs[0]) is None:
                        outputs = compute_model_outputs(
                            model, "predict", inputs[0].copy(), target_type, metadata
                        )
                    predictions = target_type.predict_targets(outputs[np.newaxis])
                summaries = np.concatenate(parts)[np.newaxis, :, np.newaxis]
                yield _PartialResult(
                    split, selections, slice(index, index + 1), summaries, predictions
                )

    def _take_metadata(self, batch: FitBatch, test: Array) -> dict[str, Array]:
        estimator = self.workload.spec.estimator
        return select_prediction_metadata(estimator, **batch.take_metadata(test))

    def _iter_test_data(
        self,
        batch: FitBatch,
        test: Array,
        metadata: dict[str, Array],
        n_models: int = 1,
    ) -> Iterator[Array]:
        """Yield all selections in batches that bound their size and that of outputs."""
        n_features = math.prod(batch.get_feature_shape())
        n_outputs = n_models * batch.target_type.n_outputs
        selection_bytes = 8 * len(test) * max(n_features, n_outputs)
        # Metadata and a scorer's targets describe one selection's rows.
        max_mib = 0 if metadata or not self.scorer.uses_outputs else _TEST_BATCH_MIB
        for part in iter_batch_slices(batch.shape[1], selection_bytes, max_mib):
            yield batch.take_selections(test, part)
