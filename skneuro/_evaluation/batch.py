"""`FitBatch`, the set of models that an analysis needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.targets import TargetType
from .._core.typing import Array
from .._core.windows import take_windows

ALL = slice(None)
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
    test_indices : sequence of ndarray
        The test trials of each split, if the models are to be scored.
    metadata : dict of ndarray of shape (n_trials,)
        The codes of ``groups`` and ``sessions``, where they are known.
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
    test_indices: Sequence[Array] = ()
    metadata: dict[str, Array] = field(default_factory=dict)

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

    def select_rows(
        self, splits: slice = ALL, selections: slice = ALL, sets: slice = ALL
    ) -> "FitBatch":
        """Return a block of the rows, which shares ``X``."""
        return replace(
            self,
            target_sets=self.target_sets[sets],
            train_indices=self.train_indices[splits],
            test_indices=self.test_indices[splits],
            seeds=self.seeds[splits],
            windows=None if self.windows is None else self.windows[selections],
            channels=None if self.channels is None else self.channels[selections],
        )

    def crop_times(self) -> "FitBatch":
        """Return the same rows, with a view of the samples that their windows span."""
        if self.windows is None:
            return self
        start, stop = self.windows[:, 0].min(), self.windows[:, 1].max()
        return replace(self, X=self.X[:, :, start:stop], windows=self.windows - start)

    def replace_split_data(self, X_train: Any, X_test: Any) -> "FitBatch":
        """Return the batch of one split, with other training and test data."""
        (train,), (test,) = self.train_indices, self.test_indices
        sources = np.zeros(self.X.shape[0], int)
        sources[np.concatenate([train, test])] = np.arange(len(train) + len(test))
        stack = sparse.vstack if sparse.issparse(X_train) else np.concatenate
        return replace(self, X=stack([X_train, X_test])[sources])

    def take_metadata(self, trials: Array) -> dict[str, Array]:
        """Return the metadata of ``trials``."""
        return {name: codes[trials] for name, codes in self.metadata.items()}

    def take_selection(self, trials: Array, selection: int) -> Any:
        """Copy the features of one selection: (n_trials, n_channels, n_times)."""
        if self.windows is None:
            return self.X[trials]
        return self.take_selections(trials, slice(selection, selection + 1))[0]

    def take_selections(self, trials: Array, selections: slice = ALL) -> Array:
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


def join_selections(batches: Sequence[FitBatch]) -> FitBatch:
    """Join batches that differ only in ``X``, as consecutive feature selections."""
    first = batches[0]
    if len(batches) == 1:
        return first
    assert first.windows is not None
    offsets = first.X.shape[2] * np.arange(len(batches))
    return replace(
        first,
        X=np.concatenate([batch.X for batch in batches], axis=2),
        windows=np.concatenate([first.windows + offset for offset in offsets]),
        channels=None if first.channels is None else [*first.channels] * len(batches),
    )


def join_splits(batches: Sequence[FitBatch]) -> FitBatch:
    """Join batches of one split each, by appending their trials."""
    first = batches[0]
    offsets = len(first.X) * np.arange(len(batches))
    return replace(
        first,
        X=np.concatenate([batch.X for batch in batches]),
        target_sets=np.concatenate([batch.target_sets for batch in batches], axis=1),
        train_indices=[
            b.train_indices[0] + start for b, start in zip(batches, offsets)
        ],
        test_indices=[b.test_indices[0] + start for b, start in zip(batches, offsets)],
        seeds=[batch.seeds[0] for batch in batches],
        metadata={
            name: np.concatenate([batch.metadata[name] for batch in batches])
            for name in first.metadata
        },
    )


def reduce_time_axis(X: Array, reduce: str | None) -> Array:
    """Reduce 3-D trials to one time point, unless ``reduce`` is None."""
    return X if reduce is None else REDUCTIONS[reduce](X, axis=2, keepdims=True)


def _has_one_length(windows: Array) -> bool:
    return not np.ptp(np.diff(windows))


# An elementwise step on a value in memory counts as this many multiply-adds of a matrix
# product, which work in registers.
OPERATIONS_PER_VALUE = 100


class BatchPlan(NamedTuple):
    """How a decoder's `FitBatch` is to be scheduled.

    Attributes
    ----------
    max_target_sets : int
        The maximum number of target sets in one task.
    n_operations : float
        The size of the work, in multiply-adds. It can decide which test is run, so it
        must depend on shapes and parameters only, and not on the machine.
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
    n_operations: float
    is_single_task: bool = False
    estimator: Any = None
    max_blas_jobs: int = 1


class FittedBlock(NamedTuple):
    """The fitted models of one split, for a block of selections and target sets.

    ``compute_outputs`` maps trials (n_selections or 1, n_test, n_channels, n_times) to
    outputs (n_selections, n_sets, n_test, n_outputs). It also receives, by keyword, the
    metadata of the trials that the decoder's ``predict`` takes.
    """

    split: int
    selections: slice
    target_sets: slice
    compute_outputs: Callable[..., Array]
