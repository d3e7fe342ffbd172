"""The null model for targets that depend on the order of the trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._core.typing import Array, Fold
from ..design import Design
from .base import NullModel
from .permutation import PermutationNull

# Surrogates run up to exp(0.25) times faster or slower than the targets. Shifts alone
# would reproduce a periodic sequence, such as equal blocks, too often.
_MAX_LOG_RATE = 0.25
# The standard deviation of a local displacement, as a fraction of the session.
_DISPLACEMENT_STD = 0.08


@dataclass(frozen=True)
class ShiftNull(NullModel):
    """Read the sequence of targets from a random start, at a random rate.

    Surrogates keep the autocorrelation of the targets, so drift predicts them as well
    as it predicts the observed targets. The sequence continues with its mirror image,
    because joining its ends would add a discontinuity. All sessions share each draw's
    start and rate, so sessions with one schedule have one in the surrogates too.
    """

    name = "shift"
    removes_drift = True

    def _draw_surrogates(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold],
    ) -> Array:
        # The mirrored half of the period provides the reversed sequences.
        starts, log_rates = rng.uniform(-1, 1, (n_draws, 2, 1)).swapaxes(0, 1)
        rates = np.exp(_MAX_LOG_RATE * log_rates)
        sources = np.empty((n_draws, len(design.targets)), int)
        for rows in design.sequences:
            positions = (1 + starts) * len(rows) + rates * np.arange(len(rows))
            extension = np.concatenate([rows, rows[::-1]])
            sources[:, rows] = extension.take(positions.astype(int), mode="wrap")
        return design.targets[sources[:, design.sequence_representatives]]

    def list_components(self, design: Design) -> list[NullModel]:
        """Add the null models that preserve what a shift cannot."""
        components: list[NullModel] = [self]
        if design.confounds is not None:
            components.append(PermutationNull())
        # Labels whose dependence is too weak to spoil a t-test have no trend to keep.
        if design.target_type.is_categorical and not self.allows_ttest:
            components.append(LocalPermutationNull())
        return components


@dataclass(frozen=True)
class LocalPermutationNull(NullModel):
    """Exchange the targets of trials that are near in time, which keeps their trend.

    The trend of class labels cannot be subtracted, and a shift does not preserve it. A
    nonlinear decoder can follow it by drift that detrending leaves, as of the variance.
    """

    name = "local permutation"

    def _draw_surrogates(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold],
    ) -> Array:
        sources = np.empty((n_draws, len(design.targets)), int)
        for rows in design.sequences:
            positions = np.linspace(0, 1, len(rows))
            keys = rng.normal(positions, _DISPLACEMENT_STD, (n_draws, len(rows)))
            sources[:, rows] = rows[np.argsort(keys, axis=1)]
        return design.targets[sources[:, design.sequence_representatives]]
