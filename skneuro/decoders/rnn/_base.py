"""The methods that the recurrent classifier and regressor share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.containers import convert_value_unit
from ..._core.folds import assign_folds, check_folds, check_n_splits, convert_fold_ids
from ..._core.hashing import hash_trials
from ..._core.labels import check_weights, encode_groups
from ..._core.progress import open_progress_bar
from ..._core.seeds import draw_seeds
from ..._core.sklearn_private import Interval, StrOptions
from ..._core.targets import TargetType
from ..._core.typing import Array, Data, Fold, Seed
from ..._core.validation import (
    as_trials,
    check_input,
    check_ragged_trials,
    is_ragged,
    match_fitted_labels,
    record_labels,
)
from ..._evaluation.batch import BatchPlan, FitBatch, FittedBlock
from .._interrupts import propagate_interrupts
from ._backends import (
    Backend,
    TrainingResult,
    estimate_training_cost,
    make_backend,
    select_prediction_device,
    select_training_device,
)
from ._batch import fit_batch, plan_batch
from ._calibration import FIRST_STAGE
from ._fitting import fit_networks
from ._network import GATE_COUNTS, Architecture, Networks
from ._schedule import TrainingOptions, TrainingSplit
from ._targets import OutputScaling, prepare_targets

_POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
_POSITIVE_REAL = Interval(Real, 0, None, closed="neither")
# max_epochs="auto" aims at this number of updates, within this range of epochs.
_AUTO_UPDATES = 400
_MIN_AUTO_EPOCHS = 10
_MAX_AUTO_EPOCHS = 100
# input_dropout="auto" is C / (C + 64) for C channels, up to 0.8. The odds of dropping
# a value are then proportional to the number of channels that can replace it.
_HALF_DROPOUT_CHANNELS = 64
_MAX_AUTO_DROPOUT = 0.8


class BaseRNN(BaseEstimator):
    """Training and running the network; subclasses validate ``y``."""

    _parameter_constraints: dict[str, Any] = {
        "cell": [StrOptions(set(GATE_COUNTS))],
        "hidden_size": [_POSITIVE_INTEGER],
        "loss_at": [StrOptions({"last", "every_step"})],
        "max_epochs": [_POSITIVE_INTEGER, StrOptions({"auto"})],
        "learning_rate": [_POSITIVE_REAL],
        "batch_size": [_POSITIVE_INTEGER],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "input_dropout": [Interval(Real, 0, 1, closed="left"), StrOptions({"auto"})],
        "schedule": [StrOptions({"cosine", "constant"})],
        "max_grad_norm": [_POSITIVE_REAL, None],
        "init": [StrOptions({"memory", "uniform"})],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "n_iter_no_change": [_POSITIVE_INTEGER],
        "callbacks": [list, tuple, None],
        # A constraint with torch.device would import torch; resolve_device validates.
        "device": "no_validation",
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _needs_unflattened_input = True
    _network: Networks
    # The shape of one trial's target; () for classes.
    _target_shape: tuple[int, ...]
    # By default, cross-validation routes groups to the split for early stopping.
    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        cell: str = "tanh",
        hidden_size: int = 64,
        loss_at: str = "last",
        *,
        max_epochs: int | str = "auto",
        learning_rate: float = 3e-3,
        batch_size: int = 32,
        weight_decay: float = 3.0,
        input_dropout: float | str = "auto",
        schedule: str = "cosine",
        max_grad_norm: float | None = 10.0,
        init: str = "memory",
        early_stopping: bool = False,
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 10,
        callbacks: Sequence[Any] | None = None,
        device: str = "auto",
        random_state: Seed = None,
        verbose: int = 1,
    ) -> None:
        self.cell = cell
        self.hidden_size = hidden_size
        self.loss_at = loss_at
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.weight_decay = weight_decay
        self.input_dropout = input_dropout
        self.schedule = schedule
        self.max_grad_norm = max_grad_norm
        self.init = init
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _make_options(
        self, target_type: TargetType, n_channels: int
    ) -> TrainingOptions:
        input_dropout = self.input_dropout
        if input_dropout == "auto":
            rate = n_channels / (n_channels + _HALF_DROPOUT_CHANNELS)
            input_dropout = min(rate, _MAX_AUTO_DROPOUT)
        return TrainingOptions(
            architecture=Architecture(
                self.cell, n_channels, int(self.hidden_size), target_type.n_outputs
            ),
            is_categorical=target_type.is_categorical,
            score_every_step=self.loss_at == "every_step",
            init=self.init,
            input_dropout=float(input_dropout),
            batch_size=int(self.batch_size),
            weight_decay=float(self.weight_decay),
            use_cosine_schedule=self.schedule == "cosine",
            max_grad_norm=float(self.max_grad_norm or math.inf),
        )

    def _count_epochs(self, n_trials: int) -> int:
        if self.max_epochs != "auto":
            return int(self.max_epochs)
        n_epochs = math.ceil(_AUTO_UPDATES / math.ceil(n_trials / self.batch_size))
        return min(max(n_epochs, _MIN_AUTO_EPOCHS), _MAX_AUTO_EPOCHS)

    def _make_split(
        self,
        target_type: TargetType,
        target_sets: Array,
        trials: Array,
        sample_weights: Array,
        seeds: Sequence[int],
    ) -> tuple[TrainingSplit, OutputScaling]:
        """Prepare ``target_sets[:, trials]``; ``seeds`` is from `draw_seeds`."""
        class_weight = getattr(self, "class_weight", None)
        targets, weights, output_scaling = prepare_targets(
            target_type, target_sets[:, trials], sample_weights, class_weight
        )
        n_epochs = self._count_epochs(len(trials))
        split = TrainingSplit(
            trials, targets, weights, n_epochs, float(self.learning_rate), *seeds
        )
        return split, output_scaling

    def _uses_calibration(self) -> bool:
        return False

    def _check_training_trials(self, X: Data) -> tuple[Array, Array]:
        """Return zero-padded trials and their lengths."""
        self._has_variable_length = is_ragged(X)
        if not self._has_variable_length:
            return _attach_lengths(as_trials(check_input(self, X, reset=True)))
        trials, lengths = check_ragged_trials(X)
        check_input(self, trials, reset=True)
        record_labels(self, X)
        return trials, lengths

    def _check_trials(self, X: Data, any_length: bool = False) -> tuple[Array, Array]:
        check_is_fitted(self)
        if not is_ragged(X):
            free_axes = ["time"] if any_length or self._has_variable_length else []
            trials = check_input(self, X, reset=False, free_axes=free_axes)
            return _attach_lengths(as_trials(trials))
        trials, lengths = check_ragged_trials(convert_value_unit(X, self._value_unit))
        check_input(self, trials, reset=False, free_axes=["time"])
        return match_fitted_labels(self, X, trials), lengths

    def _fit_network(
        self,
        X: Array,
        lengths: Array,
        target_type: TargetType,
        targets: Array,
        sample_weight: Data,
        groups: Data,
    ) -> float:
        """Set the fitted attributes, and return the temperature."""
        n_trials, n_channels, n_times = X.shape
        groups = encode_groups(groups, n_trials)
        options = self._make_options(target_type, n_channels)
        split, (scale, offset) = self._make_split(
            target_type,
            targets[np.newaxis],
            np.arange(n_trials),
            check_weights(sample_weight, X),
            draw_seeds(self.random_state, 2),
        )
        self._output_scaling = OutputScaling(scale[0], offset[0])
        cost = estimate_training_cost(
            options.architecture,
            n_networks=1,
            n_trials=n_trials,
            n_times=n_times,
            n_epochs=split.n_epochs,
            n_batches=split.count_batches(options.batch_size),
        )
        with propagate_interrupts():
            device = select_training_device(self.device, cost)
            backend = make_backend(device)
            # skorch copies one mini-batch at a time to the device.
            exceeds_memory = not backend.count_max_networks(options, n_trials, n_times)
            if self.callbacks or self.early_stopping or exceeds_memory:
                y = target_type.decode_targets(targets)
                self._train_with_skorch(options, X, lengths, split, y, groups, device)
                backend = make_backend("cpu") if exceeds_memory else backend
                temperature = self._estimate_temperature(
                    backend, options, X, lengths, split
                )
            else:
                temperature = self._train_with_backend(
                    backend, options, X, lengths, split
                )
        self._output_scaling = self._output_scaling.divide(temperature)
        self._training_hashes = hash_trials(X)
        self.mean_ = self._network.mean[0]
        self.scale_ = self._network.scale[0]
        self.n_iter_ = len(self.history_)
        return float(temperature)

    def _train_with_backend(
        self,
        backend: Backend,
        options: TrainingOptions,
        X: Array,
        lengths: Array,
        split: TrainingSplit,
    ) -> Array:
        """Train without skorch, and return the temperature."""
        n_batches = split.count_batches(options.batch_size)
        calibrate = self._uses_calibration()
        n_updates = split.n_epochs * n_batches
        n_updates += round(calibrate * FIRST_STAGE.relative_cost * n_updates)
        with open_progress_bar(n_updates, "Training", self.verbose) as advance:
            (result,), (temperatures,) = fit_networks(
                backend,
                options,
                X[np.newaxis],
                lengths,
                [split],
                calibrate=calibrate,
                report_updates=advance,
            )
        weights = backend.convert_to_numpy(result.networks.weights)
        self._network = replace(result.networks, weights=weights)
        self.history_ = _make_history(result.epoch_losses[0, 0], n_batches)
        return temperatures[0, 0]

    def _train_with_skorch(
        self,
        options: TrainingOptions,
        X: Array,
        lengths: Array,
        split: TrainingSplit,
        y: Array,
        groups: Array | None,
        device: str,
    ) -> None:
        from ._torch.skorch_net import train_with_skorch

        validation_split = None
        if self.early_stopping:
            validation_split = self._make_validation_split(y, groups)
            split = replace(
                split, n_epochs=self._count_epochs(len(validation_split[0]))
            )
        self._network, self.history_ = train_with_skorch(
            options,
            X,
            lengths,
            split,
            y=y.reshape(len(y), *self._target_shape),
            classes=getattr(self, "classes_", None),
            output_scaling=self._output_scaling,
            validation_split=validation_split,
            n_iter_no_change=self.n_iter_no_change,
            callbacks=self.callbacks,
            device=device,
            verbose=self.verbose,
        )

    def _make_validation_split(self, y: Array, groups: Array | None) -> Fold:
        n_splits = round(1 / self.validation_fraction)
        try:
            labels = y if is_classifier(self) else None
            check_n_splits(n_splits, labels, groups)
            strata = None if labels is None else np.unique(y, return_inverse=True)[1]
            order = np.arange(len(y))
            fold_ids = assign_folds(n_splits, order, groups=groups, strata=strata)
            folds = convert_fold_ids(fold_ids)
            check_folds(folds, labels, groups)
        except ValueError as error:
            raise ValueError(
                f"early_stopping cannot hold out one of {n_splits} folds. Increase "
                f"validation_fraction={self.validation_fraction}, or set "
                f"early_stopping=False. {error}"
            ) from error
        return folds[-1]

    def _estimate_temperature(
        self,
        backend: Backend,
        options: TrainingOptions,
        X: Array,
        lengths: Array,
        split: TrainingSplit,
    ) -> Array:
        """Return the temperature of a network that skorch has trained."""
        from ._torch.skorch_net import has_parameter_mapper

        # The auxiliary networks cannot reproduce what such callbacks do.
        if not self._uses_calibration() or has_parameter_mapper(self.callbacks):
            return np.ones(())
        losses = np.array([[[record["train_loss"] for record in self.history_]]])
        _, (temperatures,) = fit_networks(
            backend,
            options,
            X[np.newaxis],
            lengths,
            [replace(split, n_epochs=len(self.history_))],
            calibrate=True,
            trained=[TrainingResult(self._network, losses)],
        )
        return temperatures[0, 0]

    @property
    def net_(self) -> Any:
        """A skorch net with a copy of the fitted weights."""
        check_is_fitted(self)
        from ._torch.skorch_net import make_fitted_net

        classes = getattr(self, "classes_", None)
        return make_fitted_net(
            self._network, self._output_scaling, self._target_shape, classes
        )

    def _make_prediction_backend(self, n_trial_steps: int) -> Backend:
        architecture = self._network.architecture
        device = select_prediction_device(self.device, architecture, n_trial_steps)
        return make_backend(device)

    def _compute_outputs(self, X: Data) -> Array:
        X, lengths = self._check_trials(X)
        with propagate_interrupts():
            backend = self._make_prediction_backend(X[:, 0].size)
            readout = backend.compute_outputs(self._network, X[np.newaxis], lengths)
        return self._output_scaling.apply(readout[0, 0])

    def _map_states(self, X: Data, convert_states: Callable[[Array], Array]) -> Any:
        """Convert batches of states (n_batch, n_times, n_units), and join the results.

        The results have time on axis 1. For ragged ``X``, returns a list of trials.
        """
        trials, lengths = self._check_trials(X, any_length=True)
        start = 0
        with propagate_interrupts():
            backend = self._make_prediction_backend(trials[:, 0].size)
            for states in backend.iter_states(self._network, trials):
                values = convert_states(states)
                if start == 0:
                    result = np.empty((len(trials), *values.shape[1:]), values.dtype)
                result[start : start + len(values)] = values
                start += len(values)
        if is_ragged(X):
            return [trial[:length] for trial, length in zip(result, lengths)]
        return result

    def _map_outputs(self, X: Data, convert_outputs: Callable[[Array], Array]) -> Any:
        """Like `_map_states`, for outputs (n_batch, n_times, n_outputs)."""

        def convert_states(states: Array) -> Array:
            network = self._network
            weights = network.architecture.split_weights(network.weights[0, 0])[2]
            readout = states @ weights[:, :-1].T + weights[:, -1]
            return convert_outputs(self._output_scaling.apply(readout))

        return self._map_states(X, convert_states)

    def hidden_states(self, X: Data) -> Any:
        """Return the hidden state after each step.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials of any length, or a list of trials of unequal length.

        Returns
        -------
        states : ndarray of shape (n_trials, hidden_size, n_times)
            In the layout of trials, so that they can be decoded in turn. A list, if the
            trials have unequal lengths.
        """
        states = self._map_states(X, lambda states: states)
        return [trial.T for trial in states] if isinstance(states, list) else states.mT

    def _compute_occluded_outputs(
        self, X: Array, patch: Array, masks: Array, windows: Array
    ) -> Array:
        n_steps = int((X.shape[2] - windows[:, 0]).sum())
        with propagate_interrupts():
            backend = self._make_prediction_backend(len(X) * len(masks) * n_steps)
            readout = backend.compute_occluded_outputs(
                self._network, X, patch, masks, windows
            )
        return self._output_scaling.apply(readout)

    def _plan_batch(self, batch: FitBatch) -> BatchPlan | None:
        self._validate_params()
        # skorch trains one network at a time.
        if self.early_stopping or self.callbacks:
            return None
        return plan_batch(self, batch)

    def _fit_batch(self, batch: FitBatch) -> Iterator[FittedBlock]:
        return fit_batch(self, batch)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _attach_lengths(X: Array) -> tuple[Array, Array]:
    return X, np.full(len(X), X.shape[2])


def _make_history(epoch_losses: Array, n_batches: int) -> list[dict[str, Any]]:
    """Return the records that skorch makes without callbacks."""
    previous_best = np.minimum.accumulate(np.append(np.inf, epoch_losses[:-1]))
    return [
        {
            "epoch": epoch,
            "train_batch_count": n_batches,
            "train_loss": loss,
            "train_loss_best": loss < best,
        }
        for epoch, loss, best in zip(
            count(1), epoch_losses.tolist(), previous_best.tolist()
        )
    ]
