"""Training a stack of networks whose data stays on the device."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ...._core.parallel import make_slices
from ...._core.typing import Array
from .._backends import TrainingResult
from .._initialization import initialize_weights
from .._network import Networks, compute_input_moments
from .._schedule import (
    ADAM_BETA1,
    ADAM_BETA2,
    ADAM_EPSILON,
    TrainingOptions,
    TrainingSplit,
    compute_epoch_losses,
    make_dropout_sequence,
    make_schedule,
)
from .layers import compute_gradient, standardize_trials

# Trials are converted in chunks of this many values, to bound temporary memory.
_CHUNK_VALUES = 2**25


def _iter_trial_chunks(X: Tensor, trials: Array) -> Iterator[tuple[slice, Tensor]]:
    chunk_size = max(_CHUNK_VALUES // X[:, 0].numel(), 1)
    for chunk in make_slices(len(trials), chunk_size):
        yield chunk, X[:, trials[chunk]]


def _sum_deviations(X: Tensor, trials: Array, lengths: Array, centers: Array) -> Array:
    sums = np.zeros((2, *centers.shape))
    n_times = X.shape[3]
    for chunk, values in _iter_trial_chunks(X, trials):
        deviations = values - torch.tensor(centers, device=X.device)[:, None, :, None]
        is_padding = np.arange(n_times) >= lengths[trials[chunk], np.newaxis]
        if is_padding.any():
            mask = torch.tensor(is_padding, device=X.device)
            deviations.masked_fill_(mask[:, None], 0)
        totals = [deviations.sum(dim=(1, 3)), deviations.square_().sum(dim=(1, 3))]
        sums += torch.stack(totals).numpy(force=True)
    return sums


def compute_split_moments(
    X: Tensor, trials: Array, lengths: Array
) -> tuple[Array, Array]:
    """Return the mean and the scale (n_selections, n_channels) of ``X[:, trials]``."""
    return compute_input_moments(
        partial(_sum_deviations, X, trials, lengths),
        (X.shape[0], X.shape[2]),
        lengths[trials].sum(),
    )


def _stack_padded(arrays: Sequence[Array], axis: int) -> Array:
    """Stack arrays after padding ``axis`` with zeros to a common length."""
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for out, array in zip(stacked, arrays):
        out.swapaxes(0, axis)[: array.shape[axis]] = array.swapaxes(0, axis)
    return stacked


class NetworkStack:
    """The networks of splits that share their schedule of learning rates.

    The network axis is the product of splits, selections and target sets. Mini-batches
    are padded to one size with trials of weight zero. `run_update` reads its mini-batch
    from tables on the device, so that one CUDA graph can replay every update.
    """

    def __init__(
        self,
        options: TrainingOptions,
        X: Tensor,
        lengths: Array,
        splits: Sequence[TrainingSplit],
        device: torch.device,
    ) -> None:
        self.options = options
        self.splits = splits
        self.device = device
        n_selections, _, n_channels, n_times = X.shape
        self.shape = (len(splits), n_selections, len(splits[0].targets))
        self._load_trials(X, lengths)
        self._load_schedules()
        self._load_weights(n_times)
        mask_size = n_times * n_channels
        sequence = self._upload(make_dropout_sequence(options.input_dropout, mask_size))
        self.dropout_masks = sequence.unfold(0, mask_size, 1)

    def _upload(self, values: Array) -> Tensor:
        return torch.tensor(values, device=self.device)

    def _load_trials(self, X: Tensor, lengths: Array) -> None:
        n_selections, _, n_channels, n_times = X.shape
        n_train = max(len(split.trials) for split in self.splits)
        self.inputs = torch.empty(
            (len(self.splits), n_train, n_selections, n_times, n_channels),
            dtype=torch.float32,
            device=self.device,
        )
        self.moments = []
        for inputs, split in zip(self.inputs, self.splits):
            moments = compute_split_moments(X, split.trials, lengths)
            self.moments.append(moments)
            for chunk, values in _iter_trial_chunks(X, split.trials):
                inputs[chunk] = standardize_trials(values, *moments).transpose(0, 1)
        # These three have the axes split and trial first, like the inputs.
        targets = [split.targets.swapaxes(0, 1) for split in self.splits]
        self.targets = self._upload(_stack_padded(targets, axis=0))
        weights = [split.sample_weights.T for split in self.splits]
        self.sample_weights = self._upload(_stack_padded(weights, axis=0))
        self.lengths = None
        if lengths.min() < n_times:
            train_lengths = [lengths[split.trials] for split in self.splits]
            self.lengths = self._upload(_stack_padded(train_lengths, axis=0))

    def _load_schedules(self) -> None:
        schedules = [make_schedule(self.options, split) for split in self.splits]
        self.batch_sizes = np.stack([schedule.batch_sizes for schedule in schedules])
        self.n_updates = self.batch_sizes.shape[1]
        indices = _stack_padded([s.batch_indices for s in schedules], axis=1)
        # The indices address the split and trial axes as one.
        indices += self.inputs.shape[1] * np.arange(len(schedules)).reshape(-1, 1, 1)
        offsets = _stack_padded([s.dropout_offsets for s in schedules], axis=1)
        self.index_table = self._upload(np.stack([indices, offsets]))
        sizes = self.batch_sizes[..., np.newaxis]
        averaging_weights = (np.arange(indices.shape[2]) < sizes) / sizes
        self.averaging_weights = self._upload(averaging_weights.astype(np.float32))
        self.learning_rates = self._upload(
            schedules[0].learning_rates.astype(np.float32)
        )
        self.update_index = self._upload(np.zeros(1, np.int64))

    def _load_weights(self, n_times: int) -> None:
        options = self.options
        initial = [
            initialize_weights(options.architecture, options.init, n_times, s.init_seed)
            for s in self.splits
        ]
        self.origin, self.gain, parameters = self._upload(
            np.stack(initial, axis=1)[:, :, np.newaxis]
        )
        n_splits, n_selections, n_sets = self.shape
        self.parameters = parameters.repeat(1, n_selections * n_sets, 1)
        self.first_moment = torch.zeros_like(self.parameters)
        self.second_moment = torch.zeros_like(self.parameters)
        self.adam_step = self.parameters.new_zeros(())
        n_networks = n_splits * n_selections * n_sets
        self.losses = self.parameters.new_empty(self.n_updates, n_networks)

    def _compute_weights(self) -> Tensor:
        return torch.addcmul(self.origin, self.gain, self.parameters).flatten(0, 1)

    def _expand_to_networks(self, values: Tensor) -> Tensor:
        """Map (n_splits, n_batch, n_sets or 1, ...) to (n_networks, n_batch, ...)."""
        values = values.transpose(1, 2)[:, None]
        return values.expand(*self.shape, *values.shape[3:]).flatten(0, 2)

    def _gather_batch(self) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
        rows, offsets = self.index_table.index_select(2, self.update_index)[:, :, 0]
        # Axes: split, trial, selection, time, channel.
        inputs = self.inputs.flatten(0, 1)[rows]
        if self.options.input_dropout:
            masks = self.dropout_masks[offsets]
            inputs *= masks.view(*offsets.shape, 1, *inputs.shape[3:])
        lengths = None
        if self.lengths is not None:
            lengths = self._expand_to_networks(self.lengths.flatten()[rows, None])
        averaging = self.averaging_weights.index_select(1, self.update_index).mT
        return (
            inputs.permute(0, 2, 3, 1, 4).flatten(0, 1),
            lengths,
            self._expand_to_networks(self.targets.flatten(0, 1)[rows]),
            self._expand_to_networks(
                self.sample_weights.flatten(0, 1)[rows] * averaging
            ),
        )

    def run_update(self) -> None:
        """Run the next update, without synchronizing with the device."""
        options = self.options
        losses, _, gradient = compute_gradient(
            options, self._compute_weights(), *self._gather_batch()
        )
        self.losses.index_copy_(0, self.update_index, losses[None])
        gradient = gradient.view_as(self.parameters).mul_(self.gain)
        if options.max_grad_norm < np.inf:
            norms = torch.linalg.vector_norm(gradient, dim=2, keepdim=True)
            gradient *= (options.max_grad_norm / norms).clamp_(max=1)
        adamw(
            [self.parameters],
            [gradient],
            [self.first_moment],
            [self.second_moment],
            [],
            [self.adam_step],
            fused=True,
            capturable=True,
            amsgrad=False,
            beta1=ADAM_BETA1,
            beta2=ADAM_BETA2,
            lr=self.learning_rates.index_select(0, self.update_index)[0],
            weight_decay=options.weight_decay,
            eps=ADAM_EPSILON,
            maximize=False,
        )
        self.update_index += 1

    def collect_results(self) -> list[TrainingResult]:
        """Return the result of each split. The weights stay on the device."""
        weights = self._compute_weights().view(*self.shape, -1)
        losses = self.losses.numpy(force=True).T.reshape(*self.shape, -1)
        return [
            TrainingResult(
                Networks(self.options.architecture, weights[i], *self.moments[i]),
                compute_epoch_losses(losses[i], self.batch_sizes[i], split.n_epochs),
            )
            for i, split in enumerate(self.splits)
        ]
