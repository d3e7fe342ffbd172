"""Surrogate targets that the user supplies."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..._core.labels import check_targets
from ..._core.targets import ClassTarget, encode_labels
from ..._core.typing import Array, Fold
from ..design import Design
from .base import NullModel, drop_incomplete_draws


@dataclass(frozen=True, eq=False)
class CustomNull(NullModel):
    """Take surrogates from an array, or from a callable ``source(y, rng)``."""

    name = "custom"
    _: KW_ONLY
    source: Any

    def draw_targets(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold] = (),
    ) -> Array:
        if callable(self.source):
            return super().draw_targets(design, n_draws, rng, folds)
        surrogates = self._draw_surrogates(design, n_draws, rng, folds)
        return drop_incomplete_draws(surrogates, design, folds)

    def _draw_surrogates(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold],
    ) -> Array:
        target_type = design.target_type
        y = target_type.decode_targets(design.targets)
        if callable(self.source):
            surrogates = np.array([self.source(y.copy(), rng) for _ in range(n_draws)])
        else:
            surrogates = np.asarray(self.source)
        if surrogates.shape[1:] not in (y.shape, design.targets.shape):
            raise ValueError(
                f"null gives surrogates of shape {surrogates.shape}, but y has shape "
                f"{y.shape}. They must be (n_surrogates, *y.shape)."
            )
        rows = surrogates.reshape(-1, *surrogates.shape[2:])
        if isinstance(target_type, ClassTarget):
            encoded = encode_labels(target_type.classes, rows, len(rows), "null")
        else:
            encoded = check_targets(rows, len(rows))
        return encoded.reshape(-1, *design.targets.shape)
