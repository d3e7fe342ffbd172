"""The null model for paired designs, such as events with matched controls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._core.codes import split_by_code
from ..._core.typing import Array, Fold
from ..design import Design
from .base import NullModel


@dataclass(frozen=True)
class SwapNull(NullModel):
    """Reverse the order of the targets within each group, with probability one half.

    In a group of events followed by as many controls, that swaps the two classes.
    Groups with constant targets do not change.
    """

    name = "swap"
    is_exchangeable = True
    allows_ttest: bool = True

    def _draw_surrogates(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold],
    ) -> Array:
        rows = np.arange(len(design.targets))
        partners = rows.copy()
        for members in _split_by_group(design):
            partners[members] = members[::-1]
        is_swapped = rng.random((n_draws, len(rows))) < 0.5
        return design.targets[
            np.where(is_swapped[:, design.group_starts], partners, rows)
        ]


def is_paired_design(design: Design) -> bool:
    """Return whether the mixed groups are two equally long runs, in varying order."""
    if design.groups is None or not design.target_type.is_categorical:
        return False
    labels = [
        design.targets[members]
        for members in _split_by_group(design)
        if design.is_in_mixed_group[members[0]]
    ]
    # Groups of two trials need no special case: swapping them is permuting them.
    return (
        any(len(values) > 2 for values in labels)
        and len({values[0] for values in labels}) > 1
        and all(
            np.count_nonzero(np.diff(values)) == 1 and (values != values[::-1]).all()
            for values in labels
        )
    )


def _split_by_group(design: Design) -> list[Array]:
    return split_by_code(design.order, design.group_starts[design.order])
