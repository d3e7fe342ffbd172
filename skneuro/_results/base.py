"""The base class of the results that analyses return."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import __version__

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class BaseResult(ABC):
    """A frozen record of arrays, strings and numbers, and of how they were computed.

    Attributes
    ----------
    parameters : dict
        The arguments of the analysis. Objects such as estimators appear as their
        ``repr``, and arrays as their shape.
    seed : int or None
        The ``random_state`` that reproduces the result; None if nothing was random.
    version : str
        The version of skneuro that computed the result.
    """

    parameters: dict[str, Any] = field(default_factory=dict, kw_only=True, repr=False)
    seed: int | None = field(default=None, kw_only=True, repr=False)
    version: str = field(default=__version__, kw_only=True, repr=False)

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """Return the result as a table."""

    @abstractmethod
    def plot(self, ax: Any = None) -> Any:
        """Draw the result on ``ax``, or on a new figure, and return the axes."""


def describe_parameters(**parameters: Any) -> dict[str, Any]:
    """Return the arguments of an analysis as JSON scalars, for `BaseResult`."""
    # These do not change a result, and the seed is recorded separately.
    for name in ("n_jobs", "verbose", "random_state"):
        parameters.pop(name, None)
    return {name: _describe_value(value) for name, value in parameters.items()}


def _describe_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "shape"):
        return f"array of shape {tuple(value.shape)}"
    if isinstance(value, list | tuple):
        return f"sequence of length {len(value)}"
    if isinstance(value, Mapping):
        return repr({key: _describe_value(item) for key, item in value.items()})
    return repr(value)
