"""Dividing the rows of a `FitBatch` into tasks, and running the data steps in them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from typing import NamedTuple, TypeVar

import numpy as np

from .._core.parallel import count_min_tasks, iter_batch_slices, make_slices, run_tasks
from .._core.protocols import SupportsBatchedFit
from .._core.typing import Estimator
from .batch import BatchPlan, FitBatch, Row, join_selections, join_splits
from .model import ModelSpec
from .steps import DataStep, apply_steps

T = TypeVar("T")


class Block(NamedTuple):
    """The models that one task fits."""

    splits: slice
    draws: slice
    selections: slice
    target_sets: slice


class ModelIndex(NamedTuple):
    """The index of a model with one feature selection, and a draw of the data steps."""

    split: int
    draw: int = 0
    target_set: int = 0


@dataclass(frozen=True)
class Workload:
    """The models of a batch, for each draw of the data steps."""

    spec: ModelSpec
    batch: FitBatch
    steps: Sequence[DataStep] = ()

    @property
    def n_draws(self) -> int:
        """The number of random variants of the data."""
        return max((step.n_draws for step in self.steps), default=1)

    def prepare_split(self, split: int, draw: int = 0) -> FitBatch:
        """Return the batch of one split, after the data steps."""
        batch = self.batch.select_rows(slice(split, split + 1))
        return apply_steps(self.steps, batch, split, [draw])[0]

    def iter_block_batches(
        self, block: Block, is_joined: bool
    ) -> Iterator[tuple[int, FitBatch]]:
        """Yield batches after the data steps, each with the index of its first split.

        The draws become consecutive runs of selections. With ``is_joined``, one batch
        has all splits, even if their data differ.
        """
        splits, draws, selections, sets = block

        def prepare_splits(splits: slice) -> FitBatch:
            batch = self.batch.select_rows(splits, selections, sets)
            indices = range(draws.start, draws.stop)
            return join_selections(
                apply_steps(self.steps, batch, splits.start, indices)
            )

        indices = range(splits.start, splits.stop)
        batches = (prepare_splits(slice(split, split + 1)) for split in indices)
        if not any(step.uses_split for step in self.steps):
            yield splits.start, prepare_splits(splits)
        elif is_joined:
            yield splits.start, join_splits(list(batches))
        else:
            yield from zip(indices, batches)

    def partition(
        self, plan: BatchPlan, n_jobs: int | None, output_bytes: float = 0
    ) -> list[Block]:
        """Partition the models into blocks whose feature selections have one shape.

        ``output_bytes`` is the memory that the outputs of a model's splits occupy until
        they are pooled. If there are many, a block has all splits and pools them.
        """
        batch = self.batch
        n_splits, n_selections, n_sets = batch.shape
        max_sets = min(plan.max_target_sets, _count_fitting(n_sets, output_bytes))
        set_slices = make_slices(n_sets, max_sets)
        n_tasks = 1 if plan.is_single_task else count_min_tasks(n_jobs)
        n_parts = math.ceil(n_tasks / len(set_slices))
        has_shared_draws = self.n_draws >= n_parts and not any(
            step.uses_split for step in self.steps
        )
        n_outputs = self.n_draws * n_selections * n_sets
        has_many_outputs = output_bytes and (
            self.n_draws * n_selections >= n_parts
            or _count_fitting(n_outputs, output_bytes) < n_outputs
        )
        if plan.is_single_task or has_many_outputs or (has_shared_draws and self.steps):
            split_slices = [slice(0, n_splits)]
        else:
            split_slices = make_slices(n_splits, 1)
            n_parts = math.ceil(n_parts / n_splits)
        max_outputs = _count_fitting(n_outputs, output_bytes) // max_sets
        draw_bytes = 8 * math.prod(batch.X.shape)
        max_draws = min(
            math.ceil(self.n_draws / n_parts),
            _count_fitting(self.n_draws, draw_bytes),
            max(max_outputs // n_selections, 1),
        )
        draw_slices = make_slices(self.n_draws, max_draws)
        n_parts = math.ceil(n_parts / len(draw_slices))
        max_selections = min(math.ceil(n_selections / n_parts), max(max_outputs, 1))
        selection_slices = list(_partition_selections(batch, max_selections))
        return [
            Block(splits, draws, selections, sets)
            for sets, draws, splits, selections in product(
                set_slices, draw_slices, split_slices, selection_slices
            )
        ]

    def map_models(
        self,
        evaluate_model: Callable[[Estimator, FitBatch, ModelIndex], T],
        indices: Sequence[ModelIndex | None],
        *,
        n_jobs: int | None,
        verbose: int,
        label: str,
    ) -> list[T]:
        """Fit a clone for each index; return ``evaluate_model(model, batch, index)``.

        That runs in the workers. Its ``batch`` is the result of `prepare_split`. For
        the index None, the result is that of `fit_all_trials`.
        """
        return run_tasks(
            partial(self._fit_and_evaluate, evaluate_model),
            [(index,) for index in indices],
            n_jobs=n_jobs,
            verbose=verbose,
            label=label,
            prefer=get_preferred_backend(self.spec.estimator),
        )

    def fit_all_trials(self, selection: int = 0) -> Estimator:
        """Return a clone that is fitted on all trials, without the data steps."""
        batch = replace(self.batch, train_indices=[np.arange(self.batch.X.shape[0])])
        return self.spec.fit_row(batch, Row(0, selection, 0))

    def _fit_and_evaluate(
        self,
        evaluate_model: Callable[[Estimator, FitBatch, ModelIndex], T],
        index: ModelIndex | None,
    ) -> T:
        if index is None:
            return self.fit_all_trials()
        batch = self.prepare_split(index.split, index.draw)
        model = self.spec.fit_row(batch, Row(0, 0, index.target_set))
        return evaluate_model(model, batch, index)


def get_preferred_backend(estimator: Estimator) -> str | None:
    """Return "threads" for a decoder that fits batches, which releases the GIL."""
    return "threads" if isinstance(estimator, SupportsBatchedFit) else None


def _count_fitting(n_items: int, item_bytes: float) -> int:
    """Return how many of ``n_items`` fit in the working memory of a task."""
    return next(iter_batch_slices(n_items, item_bytes)).stop


def _partition_selections(batch: FitBatch, max_size: int) -> Iterator[slice]:
    n_selections = batch.shape[1]
    sizes = np.array_split(range(n_selections), math.ceil(n_selections / max_size))
    for part in sizes:
        for _, run in groupby(part.tolist(), batch.get_feature_shape):
            indices = list(run)
            yield slice(indices[0], indices[-1] + 1)
