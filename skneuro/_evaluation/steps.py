"""Data steps: what happens to a split's data before the estimator receives it.

A split's training and test trials are disjoint, so one `FitBatch` holds the data and
the metadata of both. No step here uses the surrogate targets to change ``X``, so all
target sets still share each fit. `pipeline` runs a Pipeline's transformers after them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._core.typing import Array
from .._inference.confounds import Confounds
from .._inference.design import Design
from .._inference.drift import DriftModel
from .batch import FitBatch


class DataStep(ABC):
    """Maps ``(split, draw)`` to training data, test data and their metadata."""

    @property
    def uses_split(self) -> bool:
        """Whether the result depends on the split. If so, ``batch`` has only that."""
        return True

    @property
    def n_draws(self) -> int:
        """The number of random variants of the data. One step of a task has several."""
        return 1

    @abstractmethod
    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        """Yield a batch for each of ``draws``, or one if the step is not random."""


def apply_steps(
    steps: Sequence[DataStep], batch: FitBatch, split: int, draws: Sequence[int]
) -> list[FitBatch]:
    """Return the batch of each of ``draws``. Steps before the random one run once."""
    batches = [batch]
    for step in steps:
        batches = [new for old in batches for new in step.apply(old, split, draws)]
    return batches


@dataclass(frozen=True)
class DriftRemoval(DataStep):
    """Removes the trends of the activity and of continuous targets."""

    model: DriftModel

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        batch = batch.crop_times()
        (train,) = batch.train_indices
        yield replace(
            batch,
            X=self.model.remove_from(batch.X, train),
            target_sets=self.model.remove_from_targets(batch.target_sets, train),
        )


@dataclass(frozen=True)
class ConfoundRegression(DataStep):
    """Regresses the confounds out of the activity, which is clipped at ``minimum``."""

    confounds: Confounds
    minimum: float

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        batch = batch.crop_times()
        X = self.confounds.remove_from(batch.X, batch.train_indices[0])
        yield replace(batch, X=np.maximum(X, self.minimum, out=X))


@dataclass(frozen=True)
class Segmentation(DataStep):
    """Sets ``groups`` to the unbroken segments, for a decoder that carries a state.

    A segment ends with its group or session, and where a split interrupts it.
    """

    design: Design

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        design = self.design
        sides = np.zeros_like(design.order)
        sides[batch.train_indices[0]] = 1
        sides[batch.test_indices[0]] = 2
        keys = np.array([sides, *design.metadata.values()])[:, design.order]
        segments = np.append(0, np.diff(keys).any(axis=0).cumsum())[design.ranks]
        yield replace(batch, metadata=batch.metadata | {"groups": segments})


@dataclass(frozen=True)
class NeuronSubsets(DataStep):
    """Selects one row of ``neurons``, (n_draws, n_selected), in each draw."""

    neurons: Array

    @property
    def uses_split(self) -> bool:
        return False

    @property
    def n_draws(self) -> int:
        return len(self.neurons)

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        for draw in draws:
            yield replace(batch, X=batch.X.take(self.neurons[draw], axis=1))


@dataclass(frozen=True)
class FixedDraw(DataStep):
    """One draw of another step."""

    step: DataStep
    draw: int

    @property
    def uses_split(self) -> bool:
        return self.step.uses_split

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        return self.step.apply(batch, split, [self.draw])
