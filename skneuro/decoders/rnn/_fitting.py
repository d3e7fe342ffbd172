"""Training networks on a back end, with the divergence check and the calibration."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.cancellation import check_cancelled
from ..._core.typing import Array
from ._backends import Backend, TrainingResult
from ._calibration import FIRST_STAGE, estimate_temperatures, make_auxiliary_splits
from ._schedule import TrainingOptions, TrainingSplit


def fit_networks(
    backend: Backend,
    options: TrainingOptions,
    X: Array,
    lengths: Array,
    splits: Sequence[TrainingSplit],
    *,
    calibrate: bool,
    report_updates: Callable[[int], object] = lambda n_updates: check_cancelled(),
    trained: Sequence[TrainingResult] = (),
) -> tuple[list[TrainingResult], list[Array]]:
    """Return the result and the temperatures (n_selections, n_sets) of each split.

    If ``trained`` holds the results already, only the temperatures are estimated.
    """
    loaded: Any = backend.load_trials(X)

    def train_splits(splits: Sequence[TrainingSplit]) -> list[TrainingResult]:
        return backend.train_networks(options, loaded, lengths, splits, report_updates)

    main_splits = [] if trained else splits
    auxiliary_splits = []
    for split in splits if calibrate else ():
        for target_set in range(len(split.targets)):
            auxiliary_splits += make_auxiliary_splits(split, target_set, FIRST_STAGE)
    # In one call, a GPU trains the main and the auxiliary networks concurrently.
    all_results = [*trained, *train_splits([*main_splits, *auxiliary_splits])]
    results = all_results[: len(splits)]
    for split, result in zip(splits, results):
        _check_no_divergence(split, result)
    networks = [result.networks for result in results]
    if not calibrate:
        return results, [np.ones(stack.weights.shape[:2]) for stack in networks]
    first_results = all_results[len(splits) :]
    return results, estimate_temperatures(
        backend, loaded, lengths, splits, networks, first_results, train_splits
    )


def _check_no_divergence(split: TrainingSplit, result: TrainingResult) -> None:
    is_finite = np.isfinite(result.epoch_losses).all(axis=(0, 1))
    # The maximum is NaN if any weight is. This works for arrays and tensors.
    if is_finite.all() and abs(result.networks.weights).max() < np.inf:
        return
    epoch = is_finite.size if is_finite.all() else is_finite.argmin() + 1
    raise ValueError(
        f"The loss diverged in epoch {epoch} with learning_rate={split.learning_rate}. "
        "Decrease learning_rate."
    )
