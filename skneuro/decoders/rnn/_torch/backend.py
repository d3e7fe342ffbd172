"""`TorchBackend`, which runs on any torch device, and uses CUDA graphs on a GPU."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...._core.device import CudaGraphCache, capture_lock
from ...._core.parallel import make_slices
from ...._core.typing import Array
from .._backends import TrainingResult
from .._network import Architecture, Networks
from .._schedule import TrainingOptions, TrainingSplit
from .layers import (
    apply_readout,
    compute_gradient,
    compute_states,
    pack_layer_weights,
    run_layer,
    select_last_steps,
    standardize_trials,
)
from .stack import NetworkStack

# Up to this number, networks are trained separately with cuDNN, on concurrent streams.
_MAX_SEPARATE_NETWORKS = 3
# Larger stacks are no faster per network, and delay the progress bar and Ctrl-C.
_MAX_STACK_BYTES = 2**33
# The working memory on devices that do not report their free memory.
_DEFAULT_MEMORY_BYTES = 2**28
# The number of weight-sized arrays in an update: parameters, Adam's two moments,
# weights, their rearranged copies and the gradients of those.
_WEIGHT_COPIES = 10
# The number of state-sized arrays that a backward pass stores per step.
_STATE_COPIES = {"tanh": 3, "gru": 20, "lstm": 24}


class TorchBackend:
    """Trains many networks as one stack. See `Backend` for the methods."""

    def __init__(self, device: Any) -> None:
        self.device = torch.device(device)

    def _get_memory_budget(self) -> int:
        """Return the number of bytes that one operation may allocate."""
        if self.device.type != "cuda":
            return _DEFAULT_MEMORY_BYTES
        free_bytes = torch.cuda.mem_get_info(self.device)[0]
        # A CUDA graph allocates its own copy of all temporary tensors, and the
        # unstandardized trials can take another share.
        return min(free_bytes // 4, _MAX_STACK_BYTES)

    def load_trials(self, X: Any) -> Tensor:
        if isinstance(X, Tensor):
            return X
        # torch rejects negative strides, and warns about read-only arrays.
        trials = torch.from_numpy(np.require(X, requirements=["C", "A", "W", "E"]))
        # Standardization needs float64, which Apple's MPS lacks.
        if self.device.type != "cuda" or trials.nbytes > self._get_memory_budget():
            return trials
        return trials.to(self.device)

    def convert_to_numpy(self, weights: Tensor) -> Array:
        return weights.numpy(force=True)

    def count_max_networks(
        self, options: TrainingOptions, n_trials: int, n_times: int
    ) -> int:
        architecture = options.architecture
        batch_size = min(options.batch_size, n_trials)
        n_values = (
            n_trials * (n_times * architecture.n_channels + architecture.n_outputs)
            + batch_size * n_times * _count_step_values(architecture)
            + _WEIGHT_COPIES * architecture.n_weights
        )
        return self._get_memory_budget() // (4 * n_values)

    def train_networks(
        self,
        options: TrainingOptions,
        X: Tensor,
        lengths: Array,
        splits: Sequence[TrainingSplit],
        report_updates: Callable[[int], object],
    ) -> list[TrainingResult]:
        groups = _group_splits(options, splits, n_selections=len(X))
        stacks = [
            NetworkStack(options, X, lengths, [splits[i] for i in group], self.device)
            for group in groups
        ]
        if self.device.type == "cuda":
            with capture_lock, torch.cuda.device(self.device):
                _replay_updates(stacks, report_updates)
                # Returns the memory of the graphs, which the allocator cannot reuse.
                torch.cuda.empty_cache()
        else:
            for stack in stacks:
                for _ in range(stack.n_updates):
                    stack.run_update()
                    report_updates(1)
        results = {
            index: result
            for group, stack in zip(groups, stacks)
            for index, result in zip(group, stack.collect_results())
        }
        return [results[index] for index in range(len(splits))]

    def make_gradient_function(self, options: TrainingOptions) -> Callable[..., Any]:
        return partial(CudaGraphCache(), partial(_compute_single_gradient, options))

    def _standardize(self, X: Any, mean: Array, scale: Array) -> Tensor:
        """Return inputs (..., n_times, n_trials, n_channels) on the device."""
        inputs = standardize_trials(self.load_trials(X), mean, scale)
        return inputs.to(self.device).transpose(-3, -2)

    def _count_max_trials(self, architecture: Architecture, n_steps: int) -> int:
        """Return how many trials of ``n_steps`` fit in memory in a forward pass."""
        trial_bytes = 4 * n_steps * _count_step_values(architecture)
        return max(self._get_memory_budget() // trial_bytes, 1)

    @torch.no_grad()
    def compute_outputs(self, networks: Networks, X: Any, lengths: Array) -> Array:
        architecture = networks.architecture
        n_selections, n_sets, _ = networks.weights.shape
        weights = self._upload_weights(networks)
        _, n_trials, _, n_times = X.shape
        outputs = np.empty((len(weights), n_trials, architecture.n_outputs))
        batch_size = self._count_max_trials(architecture, len(weights) * n_times)
        for batch in make_slices(n_trials, batch_size):
            inputs = self._standardize(X[:, batch], networks.mean, networks.scale)
            batch_lengths = None
            if lengths[batch].min() < n_times:
                batch_lengths = torch.tensor(lengths[None, batch], device=self.device)
            states = compute_states(
                architecture, weights, inputs, batch_lengths is None
            )
            last_states = select_last_steps(states, batch_lengths)
            batch_outputs = apply_readout(architecture, weights, last_states)
            outputs[:, batch] = batch_outputs.numpy(force=True)
        return outputs.reshape(n_selections, n_sets, n_trials, -1)

    def iter_states(self, network: Networks, X: Array) -> Iterator[Array]:
        architecture = network.architecture
        weights = self._upload_weights(network)
        batch_size = self._count_max_trials(architecture, X.shape[2])
        for batch in make_slices(len(X), batch_size):
            with torch.no_grad():
                inputs = self._standardize(X[None, batch], network.mean, network.scale)
                states = compute_states(architecture, weights, inputs, last_only=False)
            yield states[0].transpose(0, 1).contiguous().numpy(force=True)

    @torch.no_grad()
    def compute_occluded_outputs(
        self, network: Networks, X: Array, patch: Array, masks: Array, windows: Array
    ) -> Array:
        architecture = network.architecture
        weights = self._upload_weights(network)
        run_steps = partial(
            run_layer, architecture, pack_layer_weights(architecture, weights[0])
        )
        n_trials, _, n_times = X.shape
        outputs = np.empty((len(masks), len(windows), n_trials, architecture.n_outputs))
        device_masks = torch.tensor(masks, device=self.device)[:, None]
        max_trials = self._count_max_trials(architecture, n_times)
        for batch in make_slices(n_trials, max_trials):
            inputs, patch_inputs = (
                self._standardize(trials[batch], network.mean[0], network.scale[0])
                for trials in (X, patch)
            )
            # The intact trials are run once, up to the start of each window in turn.
            prefix_hidden = None
            prefix_length = 0
            for window in np.argsort(windows[:, 0]):
                start, stop = windows[window].tolist()
                if start > prefix_length:
                    steps = inputs[prefix_length:start].contiguous()
                    prefix_hidden = run_steps(steps, prefix_hidden)[1]
                    prefix_length = start
                for part in make_slices(len(masks), max_trials // inputs.shape[1]):
                    # Axes: time, mask, trial, channel.
                    n_masks = part.stop - part.start
                    copies = inputs[start:, None].repeat(1, n_masks, 1, 1)
                    copies[: stop - start] = torch.where(
                        device_masks[part],
                        patch_inputs[start:stop, None],
                        inputs[start:stop, None],
                    )
                    hidden = prefix_hidden and [
                        values.repeat(1, n_masks, 1) for values in prefix_hidden
                    ]
                    last_states = run_steps(copies.flatten(1, 2), hidden)[1][0]
                    values = apply_readout(architecture, weights, last_states)
                    values = values.view(n_masks, inputs.shape[1], -1)
                    outputs[part, window, batch] = values.numpy(force=True)
        return outputs

    def _upload_weights(self, networks: Networks) -> Tensor:
        weights = networks.weights
        if not isinstance(weights, Tensor):
            weights = torch.tensor(weights, device=self.device)
        return weights.flatten(0, 1)


def _count_step_values(architecture: Architecture) -> int:
    """Return the number of temporary float32 values per trial and time step."""
    # Inputs are copied by standardization (in float64), gathering and padding.
    input_values = 6 * architecture.n_channels
    state_values = _STATE_COPIES[architecture.cell] * architecture.n_units
    return input_values + state_values + 4 * architecture.n_outputs


def _group_splits(
    options: TrainingOptions, splits: Sequence[TrainingSplit], n_selections: int
) -> list[list[int]]:
    """Return the indices of the splits of each stack."""
    n_networks = n_selections * sum(len(split.targets) for split in splits)
    if n_networks <= _MAX_SEPARATE_NETWORKS:
        return [[index] for index in range(len(splits))]
    groups = defaultdict(list)
    for index, split in enumerate(splits):
        n_batches = split.count_batches(options.batch_size)
        key = n_batches, split.n_epochs, split.learning_rate, len(split.targets)
        groups[key].append(index)
    return list(groups.values())


@cache
def _get_stream(device: int, index: int) -> Any:
    # torch keeps a cuBLAS workspace for each stream, so streams are reused.
    return torch.cuda.Stream(device)


def _replay_updates(
    stacks: Sequence[NetworkStack], report_updates: Callable[[int], object]
) -> None:
    """Run all updates of each stack as replays of one CUDA graph."""
    device = torch.cuda.current_device()
    streams = [
        _get_stream(device, index % _MAX_SEPARATE_NETWORKS)
        for index in range(len(stacks))
    ]
    graphs = [torch.cuda.CUDAGraph() for _ in stacks]
    torch.cuda.current_stream().synchronize()
    try:
        for stack, stream, graph in zip(stacks, streams, graphs):
            with torch.cuda.stream(stream):
                # The first update initializes cuBLAS and cuDNN, which cannot be
                # captured. "relaxed" lets other threads use the GPU meanwhile.
                stack.run_update()
                report_updates(1)
                graph.capture_begin(capture_error_mode="relaxed")
                try:
                    stack.run_update()
                finally:
                    graph.capture_end()
        for update in range(1, max(stack.n_updates for stack in stacks)):
            for stack, stream, graph in zip(stacks, streams, graphs):
                if update < stack.n_updates:
                    with torch.cuda.stream(stream):
                        graph.replay()
                    report_updates(1)
    finally:
        for stream in streams:
            stream.synchronize()


def _compute_single_gradient(
    options: TrainingOptions,
    weights: Tensor,
    inputs: Tensor,
    lengths: Tensor,
    targets: Tensor,
    sample_weights: Tensor,
) -> tuple[Tensor, ...]:
    batch = inputs, lengths, targets, sample_weights / len(lengths)
    results = compute_gradient(options, weights[None], *(part[None] for part in batch))
    return tuple(result[0] for result in results)
