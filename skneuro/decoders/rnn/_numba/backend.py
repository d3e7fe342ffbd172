"""`NumbaBackend`, which allocates the kernels' arrays and calls them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ...._core.parallel import make_slices
from ...._core.typing import Array
from .._backends import TrainingResult
from .._initialization import initialize_weights
from .._network import Architecture, Networks, compute_input_moments
from .._schedule import (
    TrainingOptions,
    TrainingSplit,
    compute_epoch_losses,
    make_dropout_sequence,
    make_schedule,
)
from .matmul import TILE_COLUMNS
from .prediction import (
    accumulate_deviations,
    run_forward_steps,
    run_occluded_steps,
    standardize_trials,
)
from .training import (
    MiniBatch,
    OptimizerState,
    WeightViews,
    Workspace,
    compute_gradient,
    run_updates,
)

# Python handles Ctrl-C between kernel calls. One call evaluates at most this many
# weights times trial steps, which takes about 0.1 s.
_MAX_WORK_PER_CALL = 2**30
# Prediction processes this many trials at once, so that a step fits in the L1 cache.
_PREDICTION_BATCH_SIZE = 40
# The memory for the weights and the trials of the networks of one training run.
_MAX_RUN_BYTES = 2**24
_CACHE_LINE_BYTES = 64


class NumbaBackend:
    """Trains one network after another on one core. See `Backend` for the methods."""

    def __init__(self, device: Any = "cpu") -> None:
        self.device = device

    def load_trials(self, X: Array) -> Array:
        return np.ascontiguousarray(X)

    def convert_to_numpy(self, weights: Array) -> Array:
        return weights

    def count_max_networks(
        self, options: TrainingOptions, n_trials: int, n_times: int
    ) -> int:
        architecture = options.architecture
        trial_bytes = 8 * n_trials * architecture.n_channels * n_times
        return max(_MAX_RUN_BYTES // (trial_bytes + 4 * architecture.n_weights), 1)

    def train_networks(
        self,
        options: TrainingOptions,
        X: Array,
        lengths: Array,
        splits: Sequence[TrainingSplit],
        report_updates: Callable[[int], object],
    ) -> list[TrainingResult]:
        return [
            _train_split(options, X, lengths, split, report_updates) for split in splits
        ]

    def make_gradient_function(self, options: TrainingOptions) -> Callable[..., Any]:
        return partial(_compute_tensor_gradient, options)

    def compute_outputs(self, networks: Networks, X: Array, lengths: Array) -> Array:
        layout = _get_layout(networks.architecture)
        n_selections, n_sets, _ = networks.weights.shape
        n_trials = X.shape[1]
        outputs = np.empty((n_selections, n_sets, n_trials, layout.padded.n_outputs))
        for selection in range(n_selections):
            weight_sets = [layout.pad_weights(w) for w in networks.weights[selection]]
            for batch in make_slices(n_trials, _PREDICTION_BATCH_SIZE):
                inputs = _standardize_batch(
                    networks, selection, X[selection % len(X)], batch
                )
                for index, weights in enumerate(weight_sets):
                    states = _compute_last_states(
                        layout, weights, inputs, lengths[batch]
                    )
                    outputs[selection, index, batch] = _read_out(weights, states)
        return outputs

    def iter_states(self, network: Networks, X: Array) -> Iterator[Array]:
        layout = _get_layout(network.architecture)
        weights = layout.pad_weights(network.weights[0, 0])
        n_times = X.shape[2]
        for batch in make_slices(len(X), _PREDICTION_BATCH_SIZE):
            inputs = _standardize_batch(network, 0, X, batch)
            run = _ForwardRun(layout, weights, inputs, n_state_rows=n_times + 1)
            run.advance_to(n_times)
            states = run.states[1:].reshape(n_times, run.n_trials, -1)
            yield states[..., : network.architecture.n_units].swapaxes(0, 1)

    def compute_occluded_outputs(
        self, network: Networks, X: Array, patch: Array, masks: Array, windows: Array
    ) -> Array:
        layout = _get_layout(network.architecture)
        weights = layout.pad_weights(network.weights[0, 0])
        n_units = layout.padded.n_units
        n_trials, _, n_times = X.shape
        channel_ranges, range_bounds = _find_channel_ranges(masks)
        outputs = np.empty((len(masks), len(windows), n_trials, len(weights.readout)))
        for batch in make_slices(n_trials, _PREDICTION_BATCH_SIZE):
            inputs = _standardize_batch(network, 0, X, batch)
            changes = _standardize_batch(network, 0, patch, batch)
            changes -= inputs
            # All windows share the input projections, and the states before them.
            intact = _ForwardRun(layout, weights, inputs, n_projection_rows=n_times)
            intact.advance_to(n_times)
            prefix = _ForwardRun(layout, weights, inputs)
            occluded = _ForwardRun(layout, weights, inputs)
            work_per_mask = (
                intact.n_trials * n_times * len(weights.recurrent) * n_units**2
            )
            part_size = max(4 * _MAX_WORK_PER_CALL // work_per_mask, 1)
            parts = make_slices(len(masks), part_size)
            last_states = np.empty((len(masks), intact.n_trials * n_units), np.float32)
            for window in np.argsort(windows[:, 0]):
                start, stop = windows[window].tolist()
                prefix.advance_to(start)
                for part in parts:
                    run_occluded_steps(
                        weights.input,
                        weights.recurrent,
                        intact.projections,
                        changes.reshape(n_times, -1),
                        channel_ranges,
                        range_bounds[part.start :],
                        start,
                        stop,
                        prefix.states,
                        prefix.gates,
                        occluded.states,
                        occluded.gates,
                        occluded.projections[0],
                        last_states[part],
                        n_units,
                    )
                states = last_states.reshape(len(masks), -1, n_units)
                outputs[:, window, batch] = _read_out(weights, states)
        return outputs


class _PaddedLayout:
    """The weights of a network with extra units, up to a multiple of `TILE_COLUMNS`.

    The extra units have zero weights, so their states stay zero.
    """

    def __init__(self, architecture: Architecture) -> None:
        n_units = architecture.n_units
        n_padded_units = math.ceil(n_units / TILE_COLUMNS) * TILE_COLUMNS
        self.padded = replace(architecture, n_units=n_padded_units)
        self.part_bounds = np.cumsum(self.padded.weight_counts).tolist()
        # Selects the original weights from the padded ones.
        self.index: Any = slice(None)
        if n_padded_units != n_units:
            self.index = np.zeros(self.padded.n_weights, bool)
            is_input, is_recurrent, is_readout = self.padded.split_weights(self.index)
            is_input[..., :n_units] = True
            is_recurrent[:, :n_units, :n_units] = True
            is_readout[:, :n_units] = True
            is_readout[:, -1] = True

    def pad_vector(self, values: Array) -> Array:
        padded = _allocate_zeros(self.part_bounds[-1])
        padded[self.index] = values
        return padded

    def pad_weights(self, weights: Array) -> WeightViews:
        return self.view_parts(self.pad_vector(weights))

    def view_parts(self, padded: Array) -> WeightViews:
        input_stop, recurrent_stop, _ = self.part_bounds
        return WeightViews(
            padded[:input_stop].reshape(self.padded.n_gates, -1),
            padded[input_stop:recurrent_stop].reshape(self.padded.n_gates, -1),
            padded[recurrent_stop:].reshape(self.padded.n_outputs, -1),
        )

    def allocate_gates(self, n_rows: int, n_trials: int) -> Array | None:
        if self.padded.cell == "tanh":
            return None
        size = n_trials * self.padded.n_units
        return _allocate_zeros(n_rows, self.padded.n_gates + 1, size)

    def allocate_workspace(self, n_times: int, n_trials: int) -> Workspace:
        padded = self.padded
        size = n_trials * padded.n_units
        return Workspace(
            projection=_allocate_zeros(padded.n_gates, size),
            states=_allocate_zeros(n_times + 1, size),
            state_gradient=_allocate_zeros(size),
            gate_gradients=_allocate_zeros(padded.n_gates + 1, size),
            transposed_weights=_allocate_zeros(padded.n_gates, padded.n_units**2),
            step_outputs=np.empty(padded.n_outputs, np.float32),
            outputs=np.empty((n_trials, padded.n_outputs), np.float32),
        )


_get_layout = lru_cache(maxsize=8)(_PaddedLayout)


def _allocate_zeros(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, so no vector load spans two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE_BYTES // 4, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // 4
    return buffer[start : start + size].reshape(shape)


class _ForwardRun:
    """A network's forward pass over ``inputs`` (n_times, n_trials, n_channels + 1)."""

    def __init__(
        self,
        layout: _PaddedLayout,
        weights: WeightViews,
        inputs: Array,
        n_state_rows: int = 2,
        n_projection_rows: int = 1,
    ) -> None:
        self.weights = weights
        self.inputs = inputs.reshape(len(inputs), -1)
        self.n_trials = inputs.shape[1]
        self.n_units = layout.padded.n_units
        size = self.n_trials * self.n_units
        self.projections = _allocate_zeros(n_projection_rows, len(weights.input), size)
        self.states = _allocate_zeros(n_state_rows, size)
        # The rows of gates and states must wrap around at the same step.
        self.gates = layout.allocate_gates(n_state_rows, self.n_trials)
        self.step = 0

    def advance_to(self, stop: int) -> Array:
        """Continue up to step ``stop``; return the states (n_trials, n_units) there."""
        run_forward_steps(
            self.weights.input,
            self.weights.recurrent,
            self.inputs,
            self.projections,
            self.states,
            self.gates,
            self.step,
            stop,
            self.n_trials,
            self.n_units,
        )
        self.step = stop
        return self.states[stop % len(self.states)].reshape(self.n_trials, -1)


def _compute_last_states(
    layout: _PaddedLayout, weights: WeightViews, inputs: Array, lengths: Array
) -> Array:
    run = _ForwardRun(layout, weights, inputs)
    distinct_lengths = sorted(set(lengths.tolist()))
    if len(distinct_lengths) == 1:
        return run.advance_to(distinct_lengths[0])
    last_states = np.empty((run.n_trials, run.n_units), np.float32)
    for length in distinct_lengths:
        is_finished = (lengths == length)[:, np.newaxis]
        np.copyto(last_states, run.advance_to(length), where=is_finished)
    return last_states


def _read_out(weights: WeightViews, states: Array) -> Array:
    # einsum does not call BLAS, whose results depend on the number of rows.
    products = np.einsum("...u,ku->...k", states, weights.readout[:, :-1])
    return products + weights.readout[:, -1]


def _standardize_trials(X: Array, trials: Array, mean: Array, scale: Array) -> Array:
    inputs = np.empty((X.shape[2], len(trials), X.shape[1] + 1), np.float32)
    standardize_trials(X, trials, mean, 1 / scale, inputs)
    return inputs


def _standardize_batch(
    networks: Networks, selection: int, X: Array, batch: slice
) -> Array:
    trials = np.arange(batch.stop - batch.start)
    # Each memory layout and flag of an argument would compile the kernel again.
    X = np.require(X[batch], requirements=["C", "A", "W", "E"])
    mean = networks.mean[selection].copy()
    return _standardize_trials(X, trials, mean, networks.scale[selection])


def _find_channel_ranges(masks: Array) -> tuple[Array, Array]:
    """Return the (start, stop) of each run of True, and each mask's first run."""
    edges = np.diff(masks, axis=1, prepend=False, append=False)
    mask_indices, channels = np.nonzero(edges)
    range_bounds = np.searchsorted(mask_indices[::2], np.arange(len(masks) + 1))
    return np.ascontiguousarray(channels).reshape(-1, 2), range_bounds


def _sum_deviations(X: Array, trials: Array, lengths: Array, centers: Array) -> Array:
    sums = np.zeros((len(X), 2, X.shape[2]))
    for selection, center in enumerate(centers):
        accumulate_deviations(X[selection], trials, lengths, center, sums[selection])
    return sums.swapaxes(0, 1)


def _train_split(
    options: TrainingOptions,
    X: Array,
    lengths: Array,
    split: TrainingSplit,
    report_updates: Callable[[int], object],
) -> TrainingResult:
    architecture = options.architecture
    layout = _get_layout(architecture)
    n_selections, _, n_channels, n_times = X.shape
    n_sets = len(split.targets)
    schedule = make_schedule(options, split)
    n_updates, batch_size = schedule.batch_indices.shape
    dropout_sequence = make_dropout_sequence(
        options.input_dropout, n_times * n_channels
    )
    initial = initialize_weights(architecture, options.init, n_times, split.init_seed)
    origin, gain, initial_parameters = map(layout.pad_vector, initial)
    initial_weights = origin + gain * initial_parameters

    state = OptimizerState(
        weights=_allocate_zeros(len(origin)),
        gradient=_allocate_zeros(len(origin)),
        origin=origin,
        gain=gain,
        parameters=np.empty_like(origin),
        first_moment=np.empty_like(origin),
        second_moment=np.empty_like(origin),
    )
    batch = MiniBatch(
        inputs=np.empty((n_times, batch_size * (n_channels + 1)), np.float32),
        lengths=np.empty(batch_size, np.intp),
        targets=np.empty((batch_size, architecture.n_outputs), np.float32),
        sample_weights=np.empty(batch_size, np.float32),
    )
    shared_arguments = (
        state,
        layout.view_parts(state.weights),
        layout.view_parts(state.gradient),
        batch,
        layout.allocate_workspace(n_times, batch_size),
        layout.allocate_gates(n_times + 1, batch_size),
        options.is_categorical,
        options.score_every_step,
        options.weight_decay,
        options.max_grad_norm,
    )
    updates_per_call = max(
        _MAX_WORK_PER_CALL // (len(origin) * batch_size * n_times), 1
    )

    train_lengths = lengths[split.trials]
    mean, scale = compute_input_moments(
        partial(_sum_deviations, X, split.trials, lengths),
        (n_selections, n_channels),
        train_lengths.sum(),
    )
    weights = np.empty((n_selections, n_sets, architecture.n_weights), np.float32)
    losses = np.empty((n_selections, n_sets, n_updates))
    for selection in range(n_selections):
        inputs = _standardize_trials(
            X[selection], split.trials, mean[selection], scale[selection]
        )
        for index in range(n_sets):
            data = MiniBatch(
                inputs.reshape(n_times, -1),
                train_lengths,
                split.targets[index],
                split.sample_weights[index],
            )
            state.weights[:] = initial_weights
            state.parameters[:] = initial_parameters
            state.first_moment[:] = 0
            state.second_moment[:] = 0
            for start in range(0, n_updates, updates_per_call):
                stop = min(start + updates_per_call, n_updates)
                run_updates(
                    data,
                    schedule,
                    dropout_sequence,
                    start,
                    stop,
                    *shared_arguments,
                    losses[selection, index],
                )
                report_updates(stop - start)
            weights[selection, index] = state.weights[layout.index]
    return TrainingResult(
        Networks(architecture, weights, mean, scale),
        compute_epoch_losses(losses, schedule.batch_sizes, split.n_epochs),
    )


def _compute_tensor_gradient(
    options: TrainingOptions, *tensors: Any
) -> tuple[Any, ...]:
    """See `Backend.make_gradient_function`."""
    import torch

    weights, inputs, *per_trial = (tensor.numpy() for tensor in tensors)
    n_times, n_trials, n_channels = inputs.shape
    layout = _get_layout(options.architecture)
    biased_inputs = np.ones((n_times, n_trials, n_channels + 1), np.float32)
    biased_inputs[..., :-1] = inputs
    gradient = _allocate_zeros(layout.part_bounds[-1])
    workspace = layout.allocate_workspace(n_times, n_trials)
    loss = compute_gradient(
        layout.pad_weights(weights),
        layout.view_parts(gradient),
        MiniBatch(biased_inputs.reshape(n_times, -1), *per_trial),
        workspace,
        layout.allocate_gates(n_times + 1, n_trials),
        options.is_categorical,
        options.score_every_step,
    )
    results = np.array(loss), workspace.outputs, gradient[layout.index]
    return tuple(map(torch.from_numpy, results))
