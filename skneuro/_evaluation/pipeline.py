"""A Pipeline's transformers as a data step, which all target sets share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NoReturn

import numpy as np
from sklearn.pipeline import Pipeline

from .._core.meta import InputFormat
from .._core.parallel import iter_batch_slices
from .._core.protocols import SupportsBatchedFit, supports_fast_path
from .._core.routing import (
    call_with_metadata,
    fit_transform_steps,
    is_plain_pipeline,
    list_pipeline_steps,
    select_prediction_metadata,
)
from .._core.seeds import clone_with_seed
from .._core.typing import Array, Estimator
from .._core.validation import as_trials, check_data
from .batch import BatchPlan, FitBatch, FittedBlock, join_selections
from .model import ModelSpec

# The transformed training data of this size is held at once.
_BLOCK_MIB = 16


class _UnreadableTargets:
    """Stands in for ``y``. A transformer that can be fitted with it ignores ``y``."""

    def _refuse_access(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A transformer that ignored y in its first fit now reads it.")

    __array__ = __len__ = __iter__ = __getitem__ = __eq__ = __bool__ = _refuse_access
    __hash__ = object.__hash__


@dataclass(frozen=True)
class Transformers:
    """The leading steps of a Pipeline that ignore the targets, after a format."""

    input_format: InputFormat
    steps: Sequence[Estimator] = ()

    def fit_transform(
        self, batch: FitBatch, split: int, selection: int
    ) -> tuple["Transformers", Any]:
        """Return fitted clones, and the training data that they transformed."""
        train = batch.train_indices[split]
        X = self.input_format.format_input(batch.take_selection(train, selection))
        steps = [clone_with_seed(step, batch.seeds[split]) for step in self.steps]
        metadata = batch.take_metadata(train)
        X = fit_transform_steps(steps, X, _UnreadableTargets(), metadata)
        return Transformers(self.input_format, steps), X

    def transform(self, trials: Array, metadata: Mapping[str, Array]) -> Any:
        """Transform trials, which may be overwritten, with fitted steps."""
        X = self.input_format.format_input(trials)
        for step in self.steps:
            X = call_with_metadata(step, "transform", X, metadata)
        return X


def split_pipeline(spec: ModelSpec, batch: FitBatch) -> tuple[Transformers, ModelSpec]:
    """Return the transformers that ignore the targets, and the rest of the estimator.

    Tags do not tell which those are, so each is fitted once without readable targets.
    """
    transformers = Transformers(spec.input_format)
    if spec.fit_params or not is_plain_pipeline(spec.estimator):
        return transformers, spec
    steps = list_pipeline_steps(spec.estimator)
    X = spec.take_input(batch, batch.train_indices[0])
    metadata = batch.take_metadata(batch.train_indices[0])
    n_shared = 0
    for step in steps[:-1]:
        try:
            step = clone_with_seed(step, batch.seeds[0])
            X = fit_transform_steps([step], X, _UnreadableTargets(), metadata)
        except Exception:
            # An error with another cause recurs when the step is fitted with targets.
            break
        n_shared += 1
    rest = steps[n_shared:]
    estimator = rest[0] if len(rest) == 1 else Pipeline(_name_steps(rest))
    transformers = replace(transformers, steps=steps[:n_shared])
    return transformers, replace(spec, estimator=estimator)


def _name_steps(steps: Sequence[Estimator]) -> list[tuple[str, Estimator]]:
    return [(f"step{index}", step) for index, step in enumerate(steps)]


def plan_batched_fit(spec: ModelSpec, batch: FitBatch) -> BatchPlan | None:
    """Return the plan of the estimator's batched fit, or None if it has to be cloned.

    ``plan.estimator._fit_batch`` does the work.
    """
    estimator = spec.estimator
    if is_plain_pipeline(estimator):
        estimator = list_pipeline_steps(estimator)[-1]
    if spec.fit_params or batch.windows is None:
        return None
    if not supports_fast_path(estimator, SupportsBatchedFit):
        return None
    transformers, rest = split_pipeline(spec, batch)
    if rest.estimator is not estimator:
        return None
    if not (transformers.steps or spec.input_format.flatten):
        plan = estimator._plan_batch(batch)
        return plan and plan._replace(estimator=plan.estimator or estimator)
    X_train = transformers.fit_transform(batch, 0, 0)[1]
    if not hasattr(X_train, "__array__") or X_train.ndim > 3:
        return None
    # Every selection is planned with the shape of the first.
    shape = as_trials(check_data(X_train)).shape[1:]
    placeholder = replace(
        batch,
        X=np.broadcast_to(0.0, (len(batch.X), *shape)),
        windows=np.tile([0, shape[1]], (batch.shape[1], 1)),
        channels=None,
        reduce=None,
    )
    plan = estimator._plan_batch(placeholder)
    return plan and plan._replace(
        estimator=_TransformedDecoder(transformers, plan.estimator or estimator),
        # The transformers hold the GIL, so BLAS keeps its threads.
        max_blas_jobs=1,
    )


@dataclass(frozen=True)
class _TransformedDecoder:
    """Fits the transformers to each selection, then the decoder to all of them."""

    transformers: Transformers
    decoder: Estimator

    def _fit_batch(self, batch: FitBatch) -> Iterator[FittedBlock]:
        n_splits, n_selections, _ = batch.shape
        selection_bytes = 8 * len(batch.X) * math.prod(batch.get_feature_shape())
        for split in range(n_splits):
            for part in iter_batch_slices(n_selections, selection_bytes, _BLOCK_MIB):
                fits = [
                    self._transform_selection(batch, split, selection)
                    for selection in range(part.start, part.stop)
                ]
                start = part.start
                # Transformers such as PCA(0.9) give a different width in each window.
                for _, run in groupby(fits, key=lambda fit: fit[1].X.shape):
                    transformers, batches = zip(*run)
                    for block in self.decoder._fit_batch(join_selections(batches)):
                        rows = range(start, start + len(batches))[block.selections]
                        compute_outputs = partial(
                            self._compute_outputs,
                            transformers[block.selections],
                            block.compute_outputs,
                        )
                        selections = slice(rows.start, rows.stop)
                        yield FittedBlock(
                            split, selections, block.target_sets, compute_outputs
                        )
                    start += len(batches)

    def _transform_selection(
        self, batch: FitBatch, split: int, selection: int
    ) -> tuple[Transformers, FitBatch]:
        """Return fitted transformers, and the batch of their training data."""
        transformers, X = self.transformers.fit_transform(batch, split, selection)
        X = as_trials(check_data(X))
        train = batch.train_indices[split]
        return transformers, FitBatch(
            X=X,
            target_type=batch.target_type,
            target_sets=batch.target_sets[:, train],
            train_indices=[np.arange(len(train))],
            seeds=[batch.seeds[split]],
            windows=np.array([[0, X.shape[2]]]),
            needs_probabilities=batch.needs_probabilities,
            metadata=batch.take_metadata(train),
        )

    def _compute_outputs(
        self,
        transformers: Sequence[Transformers],
        compute_outputs: Any,
        trials: Array,
        **metadata: Array,
    ) -> Array:
        trials = np.broadcast_to(trials, (len(transformers), *trials.shape[1:]))
        features = [
            as_trials(check_data(fitted.transform(X.copy(), metadata)))
            for fitted, X in zip(transformers, trials)
        ]
        consumed = select_prediction_metadata(self.decoder, **metadata)
        return compute_outputs(np.stack(features), **consumed)
