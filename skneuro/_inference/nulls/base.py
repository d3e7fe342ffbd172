"""The interface of null models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._core.folds import InsufficientDataError
from ..._core.memory import check_memory_limit
from ..._core.metrics import count_classes
from ..._core.typing import Array, Fold
from ..design import Design

# Surrogates that lack a class in a training set are replaced up to this many times.
_MAX_ROUNDS = 10


class NoValidTestError(InsufficientDataError):
    """No test is both valid for the design and able to give a significant result.

    It is a ``ValueError``. Every analysis raises it for the same designs, such as one
    run of trials per class, and gives its scores with ``test=None``.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import LinearDecoder, NoValidTestError, decoding_curve
    >>> X, y = np.random.default_rng(0).normal(size=(40, 3, 2)), np.repeat([0, 1], 20)
    >>> try:
    ...     decoding_curve(LinearDecoder(), X, y)
    ... except NoValidTestError as error:
    ...     print(error)
    No valid test exists: y has one run per class...
    """


@dataclass(frozen=True)
class NullModel(ABC):
    """A distribution of surrogate targets, given the design.

    Attributes
    ----------
    allows_ttest : bool
        Whether trials are independent enough for a t-test across splits.
    """

    name: ClassVar[str]
    # Whether the model assumes that the order of trials carries no information. If it
    # does not, the folds must be contiguous and independent of the targets.
    is_exchangeable: ClassVar[bool] = False
    # Whether the model is valid only after `DriftModel` has removed the trends.
    removes_drift: ClassVar[bool] = False
    allows_ttest: bool = False

    @abstractmethod
    def _draw_surrogates(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold],
    ) -> Array:
        """Return surrogate targets, (n_draws, *design.targets.shape)."""

    def list_components(self, design: Design) -> list["NullModel"]:
        """Return the null models that a significant score must all reject."""
        return [self]

    def draw_targets(
        self,
        design: Design,
        n_draws: int,
        rng: np.random.Generator,
        folds: Sequence[Fold] = (),
    ) -> Array:
        """Return at most ``n_draws`` surrogate targets.

        Each has every class that the observed targets have in a training set of
        ``folds``.
        """
        # The surrogates, their source indices, and a copy that the analysis makes.
        n_bytes = 3 * n_draws * design.targets.nbytes
        check_memory_limit(n_bytes, f"n_permutations={n_draws}")
        parts: list[Array] = []
        while sum(map(len, parts)) < n_draws and len(parts) < _MAX_ROUNDS:
            surrogates = self._draw_surrogates(design, n_draws, rng, folds)
            parts.append(drop_incomplete_draws(surrogates, design, folds))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[:n_draws]


def drop_incomplete_draws(
    surrogates: Array, design: Design, folds: Sequence[Fold]
) -> Array:
    """Return the surrogates that have the observed classes in each training set."""
    if not design.target_type.is_categorical:
        return surrogates
    n_classes = design.target_type.n_outputs
    is_complete = np.ones(len(surrogates), bool)
    totals = count_classes(surrogates, n_classes)
    for train, _ in folds:
        # The trials outside a training set are fewer to count.
        others = np.delete(np.arange(len(design.targets)), train)
        counts = totals - count_classes(surrogates[:, others], n_classes)
        is_complete &= counts[:, np.unique(design.targets[train])].all(axis=1)
    return surrogates if is_complete.all() else surrogates[is_complete]


def check_n_permutations(n_permutations: int, alpha: float) -> None:
    """Raise a ValueError if ``n_permutations`` draws are too few to reach ``alpha``."""
    if 1 / (n_permutations + 1) > alpha:
        raise ValueError(
            f"n_permutations={n_permutations} cannot give a p-value below "
            f"alpha={alpha}. Use at least {int(np.ceil(1 / alpha)) - 1}."
        )


def check_min_pvalue(n_identical: int, n_draws: int, alpha: float, null: str) -> None:
    """Raise `NoValidTestError` if too many surrogates equal the targets."""
    min_pvalue = (1 + n_identical) / (1 + n_draws)
    if min_pvalue > alpha:
        raise NoValidTestError(
            f"This design cannot reach alpha={alpha}: the minimum attainable p-value "
            f"is {min_pvalue:.2g}, because null={null!r} gave {n_draws} surrogates "
            f"with every class in every training set, and {n_identical} of them "
            "reproduce y. Add trials or groups, or check that y varies within sessions "
            "and confounds. test=None gives the scores without a test."
        )


def count_identical_draws(surrogates: Array, design: Design) -> int:
    """Count the surrogates that equal the targets, up to a renaming of the classes."""
    if not design.target_type.is_categorical:
        return int((surrogates == design.targets).all(axis=(1, 2)).sum())
    _, first_rows, codes = np.unique(
        design.targets, return_index=True, return_inverse=True
    )
    return int((surrogates == surrogates[:, first_rows[codes]]).all(axis=1).sum())
