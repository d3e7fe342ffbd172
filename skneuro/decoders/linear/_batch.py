"""The batched fit of the ridge decoders: all target sets share each factorization."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._core.parallel import iter_batch_slices
from ..._core.typing import Array
from ..._evaluation.batch import OPERATIONS_PER_VALUE, BatchPlan, FitBatch, FittedBlock
from ..ridge._solver import PENALTY_GRID
from ..ridge._targets import ClassCoding, ContinuousCoding, TargetCoding
from ._features import SmoothedFeatures
from ._stack import RidgeStack

# Windows are fitted in blocks, which should fit in the processor's cache. Each block
# holds the GIL for a constant time, so blocks of few large windows may be larger.
_BLOCK_MIB = 16
_MAX_BLOCK_MIB = 48
_MIN_BLOCK_WINDOWS = 8
# Windows up to this size are fitted in threads instead of with BLAS's threads, if each
# thread gets enough work. Python holds the GIL for up to an eighth of a fit.
_MAX_SMALL_WINDOW_VALUES = 2**21
_MIN_JOB_OPERATIONS = 1e8
_MAX_BLAS_JOBS = 8


def plan_ridge_batch(
    batch: FitBatch, features: SmoothedFeatures, is_classifier: bool
) -> BatchPlan:
    """Return the task size and the number of operations of `fit_ridge_batch`."""
    n_splits, n_selections, n_sets = batch.shape
    n_samples = sum(map(len, batch.train_indices)) // n_splits
    n_columns = batch.target_type.n_outputs - is_classifier
    shape_counts = Counter(map(batch.get_feature_shape, range(n_selections)))
    n_target_values = n_sets * n_columns * n_samples
    n_operations = 2 * OPERATIONS_PER_VALUE * n_target_values
    max_n_designs = max_window_values = 1
    for shape, n_windows in shape_counts.items():
        feature_counts = features.count_features(n_samples, *shape)
        max_n_designs = max(max_n_designs, len(feature_counts))
        max_window_values = max(max_window_values, n_samples * sum(feature_counts))
        for n_features in feature_counts:
            rank = min(n_samples, n_features)
            # The Gram matrix and its eigenvectors, then the projection of the targets.
            n_products = rank * (
                n_samples * n_features + 10 * rank**2 + n_target_values
            )
            n_values = n_samples * n_features + n_sets * n_columns * rank
            if len(feature_counts) > 1:
                n_values += 2 * n_target_values
            n_operations += n_windows * (n_products + OPERATIONS_PER_VALUE * n_values)
    n_operations *= n_splits
    set_bytes = 8 * len(batch.X) * n_columns * max_n_designs
    max_target_sets = next(iter_batch_slices(n_sets, set_bytes)).stop
    max_jobs = 1
    if max_window_values <= _MAX_SMALL_WINDOW_VALUES:
        max_jobs = min(int(n_operations / _MIN_JOB_OPERATIONS) or 1, _MAX_BLAS_JOBS)
    return BatchPlan(max_target_sets, n_operations, max_blas_jobs=max_jobs)


def fit_ridge_batch(
    batch: FitBatch,
    make_features: Callable[[], SmoothedFeatures],
    alpha: float | str,
    is_classifier: bool,
) -> Iterator[FittedBlock]:
    """Fit the rows of ``batch``, one split and one block of selections at a time."""
    _, n_selections, n_sets = batch.shape
    n_outputs = batch.target_type.n_outputs
    is_binary = is_classifier and n_outputs == 2
    for split, train in enumerate(batch.train_indices):
        weights = np.ones(len(train))
        targets = batch.target_sets.take(train, axis=1)
        coding: TargetCoding
        if is_classifier:
            coding = ClassCoding(
                targets,
                n_outputs,
                weights,
                needs_probabilities=batch.needs_probabilities,
            )
        else:
            coding = ContinuousCoding(targets, weights)
        counts = make_features().count_features(len(train), *batch.get_feature_shape())
        window_bytes = count_window_bytes(counts, coding.columns)
        min_block_mib = min(_MIN_BLOCK_WINDOWS * window_bytes / 2**20, _MAX_BLOCK_MIB)
        block_mib = max(_BLOCK_MIB, min_block_mib)
        for selections in iter_batch_slices(n_selections, window_bytes, block_mib):
            features = make_features()
            X = batch.take_selections(train, selections)
            stack = RidgeStack(features.fit_designs(X, weights), coding, alpha)
            compute_outputs = partial(
                _compute_outputs, features, stack, n_sets, is_binary
            )
            yield FittedBlock(split, selections, slice(None), compute_outputs)


def count_window_bytes(feature_counts: list[int], targets: Array) -> int:
    """Return the approximate memory of one window's fit to the coded ``targets``."""
    n_samples = targets.shape[2]
    n_rows = targets.size // n_samples
    n_values = 0
    for n_features in feature_counts:
        rank = min(n_samples, n_features)
        n_values += 2 * n_samples * n_features + 3 * rank**2
        n_values += n_rows * (3 * rank + len(PENALTY_GRID))
    if len(feature_counts) > 1 or targets.shape[1] > 1:
        # Leave-one-out scores, for the stacking weights and the temperature.
        n_values += 2 * (len(feature_counts) + 1) * targets.size
    return 8 * n_values


def _compute_outputs(
    features: SmoothedFeatures,
    stack: RidgeStack,
    n_sets: int,
    is_binary: bool,
    X: Array,
) -> Array:
    """Implement `FittedBlock.compute_outputs`."""
    offsets = stack.get_offsets()
    n_test = X.shape[1]
    if features.is_linear and n_test > offsets.shape[1]:
        # With more samples than outputs, it is cheaper to transform the weights.
        weights, intercepts = features.convert_coefficients(
            stack.compute_coefficients()
        )
        outputs = weights @ X.reshape(len(X), n_test, -1).mT
        outputs += (intercepts + offsets)[..., np.newaxis]
    else:
        # The trials of all selections are transformed once per window of the block.
        trial_bytes = 8 * len(stack.weights) * X[0, 0].size
        parts = [
            stack.compute_outputs(features.transform(X[:, trials]))
            for trials in iter_batch_slices(n_test, trial_bytes)
        ]
        outputs = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
    if is_binary:
        # Each class is contiguous in memory, which makes their comparison fast.
        return np.multiply.outer([-0.5, 0.5], outputs.mT).transpose(1, 3, 2, 0)
    return outputs.reshape(len(outputs), n_sets, -1, n_test).mT
