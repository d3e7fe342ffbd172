"""The interface of the back ends that train and run networks, and their lookup."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from ..._core.typing import Array
from ._network import Architecture, Networks
from ._schedule import TrainingOptions, TrainingSplit

# The module and the class of each back end, imported on first use.
_BACKENDS = {
    "numba": ("._numba.backend", "NumbaBackend"),
    "torch": ("._torch.backend", "TorchBackend"),
}


class TrainingResult(NamedTuple):
    """The networks of one split, and their losses (n_selections, n_sets, n_epochs)."""

    networks: Networks
    epoch_losses: Array


class Backend(Protocol):
    """Trains and runs recurrent networks on one device.

    ``X`` is not standardized. It has shape (n_selections, n_trials, n_channels,
    n_times), without the first axis in methods that take a single network. Trial ``i``
    consists of its first ``lengths[i]`` time points.
    """

    def load_trials(self, X: Array) -> Any:
        """Return ``X`` in the form in which repeated calls read it fastest."""

    def count_max_networks(
        self, options: TrainingOptions, n_trials: int, n_times: int
    ) -> int:
        """Return how many networks one call of ``train_networks`` should train."""

    def train_networks(
        self,
        options: TrainingOptions,
        X: Any,
        lengths: Array,
        splits: Sequence[TrainingSplit],
        report_updates: Callable[[int], object],
    ) -> list[TrainingResult]:
        """Train the networks of each split, and report each completed update."""

    def make_gradient_function(self, options: TrainingOptions) -> Callable[..., Any]:
        """Return a function for training loops that run in torch.

        It maps tensors with flat weights, standardized inputs (n_times, n_trials,
        n_channels), lengths, targets and sample weights to the loss, the outputs at
        the last steps and the gradient with respect to the weights.
        """

    def compute_outputs(self, networks: Networks, X: Any, lengths: Array) -> Array:
        """Return outputs at the last steps: (n_selections, n_sets, n_trials, n_out).

        If the first axis of ``X`` has length 1, all selections receive those trials.
        """

    def iter_states(self, network: Networks, X: Array) -> Iterator[Array]:
        """Yield states (n_batch, n_times, n_units) for consecutive batches of ``X``."""

    def compute_occluded_outputs(
        self, network: Networks, X: Array, patch: Array, masks: Array, windows: Array
    ) -> Array:
        """Return outputs (n_masks, n_windows, n_trials, n_outputs).

        See `SupportsPatchedPredict`.
        """

    def convert_to_numpy(self, weights: Any) -> Array:
        """Return the weights of `Networks` that this back end trained as an array."""


def make_backend(device: Any, name: str | None = None) -> Backend:
    """Return the named back end; by default the fastest one for ``device``."""
    if name is None:
        name = "numba" if is_cpu_device(device) else "torch"
    module_name, class_name = _BACKENDS[name]
    return getattr(import_module(module_name, __package__), class_name)(device)


def is_cpu_device(device: Any) -> bool:
    """Return whether a string or a ``torch.device`` names the CPU."""
    return str(device).partition(":")[0] == "cpu"


# The cost model. Its constants describe one x86-64 core with AVX2 and a data-center
# GPU. They are fixed, so that a choice that depends on an estimate is reproducible.
_CPU_MULTIPLY_ADDS_PER_SECOND = 3.5e10
_GPU_MULTIPLY_ADDS_PER_SECOND = 5e12
# An activation function with its derivative, and the optimizer's update of one weight,
# cost as much as these numbers of multiply-adds.
_ACTIVATION_COST = 40
_OPTIMIZER_COST = 30
# A GPU needs this long for one time step of one update, however few networks it trains.
_GPU_SECONDS_PER_STEP = {"tanh": 2e-5, "gru": 8e-5, "lstm": 8e-5}
# The rest of an update takes as long as this number of steps.
_GPU_OVERHEAD_STEPS = 10
# Below these CPU times, device="auto" does not initialize CUDA.
_MIN_GPU_TRAINING_SECONDS = 0.5
_MIN_GPU_PREDICTION_SECONDS = 0.1


class TrainingCost(NamedTuple):
    """The size of a training run, and its estimated time on a GPU."""

    multiply_adds: float
    gpu_seconds: float

    @property
    def cpu_seconds(self) -> float:
        """The estimated time on one core."""
        return self.multiply_adds / _CPU_MULTIPLY_ADDS_PER_SECOND


def estimate_training_cost(
    architecture: Architecture,
    *,
    n_networks: int,
    n_trials: int,
    n_times: int,
    n_epochs: int,
    n_batches: int,
) -> TrainingCost:
    """Estimate the time to train networks on ``n_trials`` trials each."""
    # The forward and the backward pass use the input weights once each. The backward
    # pass uses the recurrent weights twice.
    unit_cost = 2 * architecture.n_channels + 3 * architecture.n_units
    n_activations = architecture.n_gates * architecture.n_units
    step_cost = n_activations * (unit_cost + _ACTIVATION_COST)
    update_cost = architecture.n_weights * _OPTIMIZER_COST
    epoch_cost = n_trials * n_times * step_cost + n_batches * update_cost
    multiply_adds = n_networks * n_epochs * epoch_cost
    n_serial_steps = n_epochs * n_batches * (n_times + _GPU_OVERHEAD_STEPS)
    gpu_latency = n_serial_steps * _GPU_SECONDS_PER_STEP[architecture.cell]
    return TrainingCost(
        multiply_adds=multiply_adds,
        gpu_seconds=gpu_latency + multiply_adds / _GPU_MULTIPLY_ADDS_PER_SECOND,
    )


def select_training_device(device: Any, cost: TrainingCost) -> str:
    """Resolve a ``device`` parameter; ``"auto"`` uses a GPU if that is faster."""
    is_cpu_enough = cost.cpu_seconds < max(cost.gpu_seconds, _MIN_GPU_TRAINING_SECONDS)
    if device == "cpu" or (device == "auto" and is_cpu_enough):
        return "cpu"
    from ..._core.device import resolve_device

    return str(resolve_device(device))


def select_prediction_device(
    device: Any, architecture: Architecture, n_trial_steps: int
) -> str:
    """Resolve a ``device`` parameter for a forward pass over ``n_trial_steps``."""
    multiply_adds = n_trial_steps * architecture.n_weights
    cpu_seconds = multiply_adds / _CPU_MULTIPLY_ADDS_PER_SECOND
    is_cpu_enough = cpu_seconds < _MIN_GPU_PREDICTION_SECONDS
    if device == "cpu" or (device == "auto" and is_cpu_enough):
        return "cpu"
    from ..._core.device import resolve_prediction_device

    return str(resolve_prediction_device(device))
