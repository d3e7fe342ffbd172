"""`FitBatch`, the set of models that an analysis needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.targets import TargetType
from .._core.typing import Array
from .._core.windows import take_windows

REDUCTIONS: dict[str, Callable[..., Array]] = {"mean": np.mean, "sum": np.sum}


class Row(NamedTuple):
    """The index of one model in a `FitBatch`."""

    split: int
    selection: int
    target_set: int


@dataclass(frozen=True)
class FitBatch:
    """One row per model: the product of splits, feature selections and target sets.

    Attributes
    ----------
    X : array of shape (n_trials, n_channels, n_times)
        The data of all rows. It may be 2-D or sparse if ``windows`` is None.
    target_type : TargetType
        The encoding of ``target_sets``.
    target_sets : ndarray of shape (n_sets, n_trials[, n_outputs])
        Encoded targets: the observed ones, or surrogates from a null model.
    train_indices : sequence of ndarray
        The training trials of each split.
    seeds : sequence of int
        For each split, the seed of every ``random_state`` that is None.
    windows : ndarray of shape (n_selections, 2) or None
        The start and stop sample of each feature selection. None selects all of ``X``.
    channels : sequence of ndarray or None
        The channel indices of each feature selection. None selects all channels.
    reduce : {"mean", "sum"} or None
        Reduces each window to one time point.
    needs_probabilities : bool
        False if the scores do not depend on the scale of the logits, so that a decoder
        can skip its calibration.
    """

    X: Any
    target_type: TargetType
    target_sets: Array
    train_indices: Sequence[Array]
    seeds: Sequence[int]
    windows: Array | None = None
    channels: Sequence[Array] | None = None
    reduce: str | None = None
    needs_probabilities: bool = True

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of splits, feature selections and target sets."""
        n_selections = 1 if self.windows is None else len(self.windows)
        return len(self.train_indices), n_selections, len(self.target_sets)

    def get_feature_shape(self, selection: int = 0) -> tuple[int, int]:
        """Return the numbers of channels and time points that a model receives."""
        assert self.windows is not None
        start, stop = self.windows[selection].tolist()
        n_times = 1 if self.reduce else stop - start
        if self.channels is None:
            return self.X.shape[1], n_times
        return len(self.channels[selection]), n_times

    def select_rows(self, splits: slice, selections: slice, sets: slice) -> "FitBatch":
        """Return a block of the rows, which shares ``X``."""
        return replace(
            self,
            target_sets=self.target_sets[sets],
            train_indices=self.train_indices[splits],
            seeds=self.seeds[splits],
            windows=None if self.windows is None else self.windows[selections],
            channels=None if self.channels is None else self.channels[selections],
        )

    def take_selection(self, trials: Array, selection: int) -> Any:
        """Copy the features of one selection: (n_trials, n_channels, n_times)."""
        if self.windows is None:
            return self.X[trials]
        return self.take_selections(trials, slice(selection, selection + 1))[0]

    def take_selections(self, trials: Array, selections: slice = slice(None)) -> Array:
        """Copy same-shape selections: (n_selections, n_trials, n_channels, n_times)."""
        assert self.windows is not None
        windows = self.windows[selections]
        if self.channels is None and not self.reduce and _has_one_length(windows):
            start = windows[:, 0].min()
            span = self.X[trials, :, start : windows[:, 1].max()]
            return take_windows(span, windows - start)
        features = []
        for index, (start, stop) in enumerate(windows.tolist()):
            if self.channels is None:
                values = self.X[trials, :, start:stop]
            else:
                channels = self.channels[selections][index]
                values = self.X[trials[:, np.newaxis], channels, start:stop]
            features.append(reduce_time_axis(values, self.reduce))
        return np.stack(features)


def reduce_time_axis(X: Array, reduce: str | None) -> Array:
    """Reduce 3-D trials to one time point, unless ``reduce`` is None."""
    return X if reduce is None else REDUCTIONS[reduce](X, axis=2, keepdims=True)


def _has_one_length(windows: Array) -> bool:
    return not np.ptp(np.diff(windows))


class BatchPlan(NamedTuple):
    """How a decoder's `FitBatch` is to be scheduled.

    Attributes
    ----------
    max_target_sets : int
        The maximum number of target sets in one task.
    estimated_seconds : float
        The approximate cost of the whole batch on one core or device. It must depend
        on shapes and parameters only, because it can decide which test is run.
    is_single_task : bool
        Whether the decoder takes the whole batch in one call, as it does on a GPU.
        Otherwise each task has one split, and tasks run in threads.
    estimator : estimator or None
        The decoder with the choices that depend on the whole batch, such as the device.
        If given, it fits the tasks.
    max_blas_jobs : int
        How many tasks may run in place of BLAS's threads; see `resolve_blas_jobs`.
    """

    max_target_sets: int
    estimated_seconds: float
    is_single_task: bool = False
    estimator: Any = None
    max_blas_jobs: int = 1


class FittedBlock(NamedTuple):
    """The fitted models of one split, for a block of selections and target sets.

    ``compute_outputs`` maps trials (n_selections or 1, n_test, n_channels, n_times) to
    outputs (n_selections, n_sets, n_test, n_outputs).
    """

    split: int
    selections: slice
    target_sets: slice
    compute_outputs: Callable[[Array], Array]
