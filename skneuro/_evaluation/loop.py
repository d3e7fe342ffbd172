"""Fitting the rows of a `FitBatch` in parallel: the loop of every analysis."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.utils import gen_batches, gen_even_slices

from .._core.meta import InputFormat
from .._core.parallel import count_min_tasks, run_tasks
from .._core.protocols import SupportsBatchedFit, supports_fast_path
from .._core.seeds import clone_with_seed
from .._core.sklearn_private import index_params
from .._core.typing import Array, Estimator
from .batch import BatchPlan, FitBatch, Row

T = TypeVar("T")


@dataclass(frozen=True)
class ModelSpec:
    """An unfitted estimator, and how to call it.

    ``fit_params`` go to ``fit``; those with one value per trial are indexed.
    """

    estimator: Estimator
    input_format: InputFormat
    fit_params: dict[str, Any] = field(default_factory=dict)

    def fit_row(self, batch: FitBatch, row: Row, X_train: Any = None) -> Estimator:
        """Fit a clone for one row. ``X_train`` replaces the row's training data."""
        train = batch.train_indices[row.split]
        if X_train is None:
            X_train = batch.take_selection(train, row.selection)
        y = batch.target_type.decode_targets(batch.target_sets[row.target_set, train])
        params = index_params(batch.X, self.fit_params, train)
        model = clone_with_seed(self.estimator, batch.seeds[row.split])
        return model.fit(self.input_format.format_input(X_train), y, **params)

    def plan_batch(self, batch: FitBatch) -> BatchPlan | None:
        """Return the estimator's plan, or None if it must be cloned for each row."""
        if self.input_format.flatten or batch.windows is None:
            return None
        # The batched path takes no fit parameters. A decoder that uses groups must
        # decline in _plan_batch.
        if self.fit_params.keys() - {"groups"}:
            return None
        if not supports_fast_path(self.estimator, SupportsBatchedFit):
            return None
        return self.estimator._plan_batch(batch)


def map_fitted_models(
    spec: ModelSpec,
    batch: FitBatch,
    evaluate_model: Callable[[Estimator, Row], T],
    *,
    make_training_data: Callable[[Row], Any] | None = None,
    n_jobs: int | None,
    verbose: int,
    label: str,
) -> list[T]:
    """Fit a clone per row, and return ``evaluate_model(model, row)`` in row order.

    Both callables run in the workers. ``make_training_data`` gives a row's training
    data, for analyses that modify it.
    """
    # Decoders that fit batches release the GIL.
    releases_gil = isinstance(spec.estimator, SupportsBatchedFit)
    return run_tasks(
        partial(_fit_and_evaluate, spec, batch, evaluate_model, make_training_data),
        [(Row(*index),) for index in np.ndindex(batch.shape)],
        n_jobs=n_jobs,
        verbose=verbose,
        label=label,
        prefer="threads" if releases_gil else None,
    )


def _fit_and_evaluate(
    spec: ModelSpec,
    batch: FitBatch,
    evaluate_model: Callable[[Estimator, Row], T],
    make_training_data: Callable[[Row], Array] | None,
    row: Row,
) -> T:
    X_train = None if make_training_data is None else make_training_data(row)
    return evaluate_model(spec.fit_row(batch, row, X_train), row)


class Block(NamedTuple):
    """The rows of a `FitBatch` that one task fits."""

    splits: slice
    selections: slice
    target_sets: slice


def partition_batch(
    batch: FitBatch, plan: BatchPlan | None, n_jobs: int | None
) -> list[Block]:
    """Partition the rows into blocks whose feature selections have one shape."""
    n_splits, n_selections, n_sets = batch.shape
    set_slices = list(gen_batches(n_sets, plan.max_target_sets if plan else 1))
    if plan and plan.is_single_task:
        split_slices = [slice(0, n_splits)]
        n_parts = 1
    else:
        split_slices = list(gen_batches(n_splits, 1))
        n_tasks = count_min_tasks(n_jobs)
        n_parts = math.ceil(n_tasks / (n_splits * len(set_slices)))
    selection_slices = list(_partition_selections(batch, min(n_parts, n_selections)))
    return [
        Block(splits, selections, sets)
        for sets, splits, selections in product(
            set_slices, split_slices, selection_slices
        )
    ]


def _partition_selections(batch: FitBatch, n_parts: int) -> Iterator[slice]:
    for part in gen_even_slices(batch.shape[1], n_parts):
        for _, run in groupby(range(part.start, part.stop), batch.get_feature_shape):
            indices = list(run)
            yield slice(indices[0], indices[-1] + 1)
