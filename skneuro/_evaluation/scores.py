"""Held-out scores and predictions for the rows of a `FitBatch`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring

from .._core.metrics import compute_correct_mask, count_classes
from .._core.parallel import iter_batch_slices, resolve_blas_jobs, run_tasks
from .._core.scoring import PREDICTION_SCORINGS, get_scoring_name, is_output_scorer
from .._core.sklearn_private import index_params
from .._core.typing import Array, Estimator
from .batch import BatchPlan, FitBatch, Row
from .loop import Block, ModelSpec, partition_batch

# Test data is copied in batches that fit in the processor's cache.
_TEST_BATCH_MIB = 4


@dataclass(frozen=True)
class HeldOutScorer:
    """Scores outputs on the test trials of each split of ``batch``.

    ``score_params`` go to a callable ``scoring``; per-trial values are indexed.
    """

    batch: FitBatch
    test_indices: Sequence[Array]
    scoring: Any
    score_params: dict[str, Any] | None = None

    def score_outputs(self, outputs: Array, split: int, sets: slice) -> Array:
        """Map outputs (..., n_sets, n_test, n_outputs) to scores (..., n_sets)."""
        targets = self.batch.target_sets[sets].take(self.test_indices[split], axis=1)
        if self.scoring != "balanced_accuracy":
            return self.batch.target_type.score_outputs(self.scoring, targets, outputs)
        class_weights = self._class_weights[split, sets]
        n_sets, n_classes = class_weights.shape
        weights = class_weights.take(
            targets + n_classes * np.arange(n_sets)[:, np.newaxis]
        )
        # NumPy's loops are fastest if all arrays have the same contiguous axis.
        order: Any = "F" if outputs.strides[-3] < outputs.strides[-2] else "C"
        is_correct = compute_correct_mask(np.asarray(targets, order=order), outputs)
        return np.einsum("...si,si->...s", is_correct, np.asarray(weights, order=order))

    @cached_property
    def _class_weights(self) -> Array:
        """The weight of a trial in balanced accuracy: (n_splits, n_sets, n_classes).

        If a test fold lacks a class, as in leave-one-out, classes are counted over all
        folds instead. The mean over splits is then still a balanced accuracy.
        """
        target_sets = self.batch.target_sets
        n_classes = self.batch.target_type.n_outputs
        counts = np.array(
            [
                count_classes(target_sets.take(test, axis=1), n_classes)
                for test in self.test_indices
            ]
        )
        has_all_classes = counts.all(axis=(0, 2), keepdims=True)
        counts = np.where(has_all_classes, counts, counts.mean(axis=0))
        n_present = np.count_nonzero(counts, axis=2, keepdims=True)
        return 1 / (np.where(counts, counts, np.inf) * n_present)


class BatchScores(NamedTuple):
    """The result of `score_batch`.

    Attributes
    ----------
    scores : ndarray of shape (n_sets, n_splits, n_selections[, n_selections])
        Held-out scores. The last axis is the tested selection, with ``generalize``.
    predictions : list of ndarray of shape (n_selections, n_test[, n_outputs])
        For each split, the encoded predictions of the models of target set 0. The list
        is empty with ``generalize``.
    """

    scores: Array
    predictions: list[Array]


def plan_scoring(spec: ModelSpec, scorer: HeldOutScorer) -> BatchPlan | None:
    """Return the plan of the batched path, or None if each row needs a clone."""
    if scorer.score_params or not is_output_scorer(scorer.scoring):
        return None
    return spec.plan_batch(scorer.batch)


def score_batch(
    spec: ModelSpec,
    scorer: HeldOutScorer,
    *,
    generalize: bool = False,
    n_jobs: int | None,
    verbose: int,
) -> BatchScores:
    """Fit every row of ``scorer.batch``, and score it on its split's test trials.

    With ``generalize``, each model is scored on every feature selection.
    """
    batch = scorer.batch
    n_splits, n_selections, n_sets = batch.shape
    plan = plan_scoring(spec, scorer)
    if plan is not None:
        n_jobs = resolve_blas_jobs(n_jobs, plan.max_blas_jobs)
    blocks = partition_batch(batch, plan, n_jobs)
    if plan is not None and plan.estimator is not None:
        spec = replace(spec, estimator=plan.estimator)
    score_block = _score_cloned_models if plan is None else _score_batched_models
    results = run_tasks(
        partial(_collect_results, score_block, spec, scorer, generalize),
        [(block,) for block in blocks],
        n_jobs=1 if plan and plan.is_single_task else n_jobs,
        verbose=verbose,
        label="Decoding",
        prefer=None if plan is None else "threads",
    )

    scores = np.empty(
        (n_sets, n_splits, n_selections, n_selections if generalize else 1)
    )
    predictions = [
        np.empty(
            (n_selections, *batch.target_sets[0, test].shape), batch.target_sets.dtype
        )
        for test in ([] if generalize else scorer.test_indices)
    ]
    for block_results in results:
        for result in block_results:
            scores[result.target_sets, result.split, result.selections] = result.scores
            if result.predictions is not None:
                predictions[result.split][result.selections] = result.predictions
    if (undefined := np.argwhere(~np.isfinite(scores[0]))).size:
        split = undefined[0, 0]
        raise ValueError(
            f"scoring={get_scoring_name(scorer.scoring)!r} is undefined on the "
            f"{len(scorer.test_indices[split])} test trials of split {split}: they are "
            "too few, or lack a class. Decrease cv, or use another scoring."
        )
    return BatchScores(scores if generalize else scores[..., 0], predictions)


class _PartialResult(NamedTuple):
    """Scores (n_sets, n_selections, n_tested) and predictions, with their indices."""

    split: int
    selections: slice
    target_sets: slice
    scores: Array
    predictions: Array | None


def _collect_results(
    score_block: Callable[..., Iterator[_PartialResult]], *args: Any
) -> list[_PartialResult]:
    return list(score_block(*args))


def _score_batched_models(
    spec: ModelSpec, scorer: HeldOutScorer, generalize: bool, block: Block
) -> Iterator[_PartialResult]:
    batch = scorer.batch
    for fitted in spec.estimator._fit_batch(batch.select_rows(*block)):
        split = block.splits.start + fitted.split
        selections = _compose_slices(block.selections, fitted.selections)
        sets = _compose_slices(block.target_sets, fitted.target_sets)
        test = scorer.test_indices[split]
        predictions = None
        if generalize:
            parts = []
            n_models = (selections.stop - selections.start) * (sets.stop - sets.start)
            for trials in _iter_test_selections(batch, test, n_models):
                outputs = fitted.compute_outputs(
                    trials.reshape(1, -1, *trials.shape[2:])
                )
                # Axes: fitted selection, target set, tested selection, trial, output.
                outputs = outputs.reshape(*outputs.shape[:2], *trials.shape[:2], -1)
                parts.append(scorer.score_outputs(outputs.swapaxes(1, 2), split, sets))
            scores = np.concatenate(parts, axis=1).transpose(2, 0, 1)
        else:
            outputs = fitted.compute_outputs(batch.take_selections(test, selections))
            scores = scorer.score_outputs(outputs, split, sets).T[..., np.newaxis]
            if sets.start == 0:
                predictions = batch.target_type.predict_targets(outputs[:, 0])
        yield _PartialResult(split, selections, sets, scores, predictions)


def _score_cloned_models(
    spec: ModelSpec, scorer: HeldOutScorer, generalize: bool, block: Block
) -> Iterator[_PartialResult]:
    batch = scorer.batch
    split = block.splits.start
    test = scorer.test_indices[split]
    for selection in range(block.selections.start, block.selections.stop):
        row = Row(split, selection, block.target_sets.start)
        selections = slice(selection, selection + 1)
        model = spec.fit_row(batch, row)
        predictions = None
        if generalize:
            parts = [
                _score_model(spec, scorer, model, row, trials)[0]
                for trials in _iter_test_selections(batch, test)
            ]
            scores = np.concatenate(parts)
        else:
            trials = batch.take_selections(test, selections)
            scores, outputs = _score_model(spec, scorer, model, row, trials)
            if row.target_set == 0:
                if outputs is None:
                    trials = batch.take_selections(test, selections)
                    outputs = _predict_outputs(spec, batch, model, trials)
                predictions = batch.target_type.predict_targets(outputs)
        scores = scores.reshape(1, 1, -1)
        yield _PartialResult(split, selections, block.target_sets, scores, predictions)


def _score_model(
    spec: ModelSpec, scorer: HeldOutScorer, model: Estimator, row: Row, trials: Array
) -> tuple[Array, Array | None]:
    """Score ``trials`` (n_selections, n_test, ...); return outputs if computed."""
    batch = scorer.batch
    if scorer.scoring in PREDICTION_SCORINGS:
        # One call of predict, and none of a metric that validates its input again.
        outputs = _predict_outputs(spec, batch, model, trials)
        sets = slice(row.target_set, row.target_set + 1)
        scores = scorer.score_outputs(outputs[:, np.newaxis], row.split, sets)
        return scores[:, 0], outputs
    test = scorer.test_indices[row.split]
    y = batch.target_type.decode_targets(batch.target_sets[row.target_set, test])
    params = index_params(batch.X, scorer.score_params or {}, test)
    compute_score = check_scoring(model, scorer.scoring)
    inputs = (spec.input_format.format_input(X) for X in trials)
    return np.array([compute_score(model, X, y, **params) for X in inputs]), None


def _predict_outputs(
    spec: ModelSpec, batch: FitBatch, model: Estimator, trials: Array
) -> Array:
    stacked = spec.input_format.format_input(trials.reshape(-1, *trials.shape[2:]))
    outputs = batch.target_type.convert_response(model.predict(stacked), "predict")
    return outputs.reshape(*trials.shape[:2], -1)


def _iter_test_selections(
    batch: FitBatch, test: Array, n_models: int = 1
) -> Iterator[Array]:
    """Yield test trials in batches that bound their size and that of the outputs."""
    n_features = math.prod(batch.get_feature_shape())
    n_outputs = n_models * batch.target_type.n_outputs
    selection_bytes = 8 * len(test) * max(n_features, n_outputs)
    for part in iter_batch_slices(batch.shape[1], selection_bytes, _TEST_BATCH_MIB):
        yield batch.take_selections(test, part)


def _compose_slices(outer: slice, inner: slice) -> slice:
    """Return the slice that selects ``array[outer][inner]``."""
    indices = range(outer.start, outer.stop)[inner]
    return slice(indices.start, indices.stop)
