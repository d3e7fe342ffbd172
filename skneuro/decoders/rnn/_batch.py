"""Fitting all rows of a `FitBatch`: one after another on a core, or as GPU stacks."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._core.parallel import make_slices
from ..._core.seeds import draw_seeds
from ..._core.typing import Array
from ..._evaluation.batch import BatchPlan, FitBatch, FittedBlock
from .._interrupts import propagate_interrupts
from ._backends import (
    Backend,
    TrainingCost,
    estimate_training_cost,
    is_cpu_device,
    make_backend,
    select_training_device,
)
from ._calibration import FIRST_STAGE, SECOND_STAGE
from ._fitting import fit_networks
from ._network import Networks
from ._targets import OutputScaling

# Target sets are grouped into CPU tasks of about this length. Tasks share the
# standardized trials, and longer ones would delay Ctrl-C.
_TASK_SECONDS = 0.5


def plan_batch(estimator: Any, batch: FitBatch) -> BatchPlan | None:
    """Choose the device from the whole batch, and estimate the time."""
    n_splits, n_selections, n_sets = batch.shape
    shape_counts = Counter(map(batch.get_feature_shape, range(n_selections)))
    cost = _estimate_batch_cost(estimator, batch, shape_counts)
    device = select_training_device(estimator.device, cost)
    if device != estimator.device:
        estimator = clone(estimator).set_params(device=device)
    if is_cpu_device(device):
        seconds_per_set = cost.cpu_seconds / (n_splits * n_sets)
        max_sets = max(int(_TASK_SECONDS / seconds_per_set), 1)
        return BatchPlan(max_sets, cost.multiply_adds, estimator=estimator)
    backend = make_backend(device)
    max_networks = min(
        _count_max_networks(estimator, backend, batch, shape) for shape in shape_counts
    )
    if not max_networks:
        return None
    max_sets = max(max_networks // (n_splits * n_selections), 1)
    return BatchPlan(max_sets, cost.multiply_adds, True, estimator=estimator)


def _needs_calibration(estimator: Any, batch: FitBatch) -> bool:
    return estimator._uses_calibration() and batch.needs_probabilities


def _estimate_batch_cost(
    estimator: Any, batch: FitBatch, shape_counts: Counter[tuple[int, int]]
) -> TrainingCost:
    n_splits, _, n_sets = batch.shape
    n_trials = math.ceil(sum(map(len, batch.train_indices)) / n_splits)
    cost = np.zeros(2)
    for (n_channels, n_times), count in shape_counts.items():
        cost += estimate_training_cost(
            estimator._make_options(batch.target_type, n_channels).architecture,
            n_networks=n_splits * count * n_sets,
            n_trials=n_trials,
            n_times=n_times,
            n_epochs=estimator._count_epochs(n_trials),
            n_batches=math.ceil(n_trials / estimator.batch_size),
        )
    if _needs_calibration(estimator, batch):
        cost *= 1 + FIRST_STAGE.relative_cost + SECOND_STAGE.relative_cost
    return TrainingCost(*cost.tolist())


def _count_max_networks(
    estimator: Any, backend: Backend, batch: FitBatch, shape: tuple[int, int]
) -> int:
    n_channels, n_times = shape
    options = estimator._make_options(batch.target_type, n_channels)
    n_trials = max(map(len, batch.train_indices))
    count = backend.count_max_networks(options, n_trials, n_times)
    if _needs_calibration(estimator, batch):
        return math.ceil(count / (1 + FIRST_STAGE.n_networks))
    return count


def fit_batch(
    estimator: Any, batch: FitBatch, backend: Backend | None = None
) -> Iterator[FittedBlock]:
    """Fit the rows in chunks that fit in the memory of the estimator's device."""
    shape = batch.get_feature_shape()
    if backend is None:
        device = estimator.device
        # The estimator of a plan has its device resolved already.
        if device == "auto":
            shape_counts = Counter({shape: batch.shape[1]})
            cost = _estimate_batch_cost(estimator, batch, shape_counts)
            device = select_training_device(device, cost)
        backend = make_backend(device)
    capacity = _count_max_networks(estimator, backend, batch, shape)
    axis_slices = []
    for length in batch.shape:
        chunk_length = min(length, max(capacity, 1))
        axis_slices.append(make_slices(length, chunk_length))
        capacity //= chunk_length
    for splits, selections, sets in product(*axis_slices):
        with propagate_interrupts():
            chunk = batch.select_rows(splits, selections, sets)
            predictors = _fit_chunk(estimator, backend, chunk)
        for split, compute_outputs in enumerate(predictors, splits.start):
            yield FittedBlock(split, selections, sets, compute_outputs)


def _fit_chunk(estimator: Any, backend: Backend, batch: FitBatch) -> list[Any]:
    """Return the ``compute_outputs`` function of each split."""
    trials = np.unique(np.concatenate(batch.train_indices))
    X = batch.take_selections(trials)
    target_sets = batch.target_sets[:, trials]
    seed_pairs: dict[int, list[int]] = {}
    splits = []
    output_scalings = []
    for train, seed in zip(batch.train_indices, batch.seeds):
        if seed not in seed_pairs:
            seed_pairs[seed] = _draw_clone_seeds(estimator, seed)
        split, output_scaling = estimator._make_split(
            batch.target_type,
            target_sets,
            np.searchsorted(trials, train),
            np.ones(len(train)),
            seed_pairs[seed],
        )
        splits.append(split)
        output_scalings.append(output_scaling)
    results, temperatures = fit_networks(
        backend,
        estimator._make_options(batch.target_type, X.shape[2]),
        X,
        np.full(len(trials), X.shape[3]),
        splits,
        calibrate=_needs_calibration(estimator, batch),
    )
    return [
        partial(_compute_outputs, backend, result.networks, scaling.divide(temperature))
        for result, scaling, temperature in zip(results, output_scalings, temperatures)
    ]


def _draw_clone_seeds(estimator: Any, seed: int) -> list[int]:
    """Return the seeds that ``clone_with_seed(estimator, seed).fit`` would draw."""
    if estimator.random_state is None:
        return draw_seeds(seed, 2)
    return draw_seeds(clone(estimator.random_state, safe=False), 2)


def _compute_outputs(
    backend: Backend, networks: Networks, output_scaling: OutputScaling, X: Array
) -> Array:
    lengths = np.full(X.shape[1], X.shape[3])
    with propagate_interrupts():
        return output_scaling.apply(backend.compute_outputs(networks, X, lengths))
