"""Equivalents of private scikit-learn names, which use its public API alone."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .constraints import (
    HasMethods,
    Interval,
    Options,
    StrOptions,
    is_array_like,
    validate_params,
)
from .data_frames import take_rows
from .typing import Array, Estimator

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Interval",
    "Options",
    "Scorer",
    "StrOptions",
    "estimator_has",
    "index_params",
    "routing_enabled",
    "validate_params",
]

BaseSearchCV: Any = next(
    base for base in GridSearchCV.__mro__ if issubclass(RandomizedSearchCV, base)
)
Scorer = type(get_scorer("accuracy"))


def routing_enabled() -> bool:
    """Return whether scikit-learn's metadata routing is on."""
    return get_config()["enable_metadata_routing"]


def estimator_has(method: str) -> Callable[[Estimator], bool]:
    """Return an ``available_if`` check: the wrapped estimator has ``method``."""

    def has_method(owner: Estimator) -> bool:
        return hasattr(getattr(owner, "estimator_", owner.estimator), method)

    return has_method


def index_params(X: Any, params: Mapping[str, Any], indices: Array) -> dict[str, Any]:
    """Return ``params``, with those that have one row per sample of ``X`` indexed."""

    def index_value(value: Any) -> Any:
        if sparse.issparse(value):
            return value.tocsr()[indices] if value.shape[0] == X.shape[0] else value
        if isinstance(value, Mapping) or not is_array_like(value):
            return value
        if not hasattr(value, "__len__"):
            value = np.asarray(value)
        is_per_sample = getattr(value, "ndim", 1) and len(value) == X.shape[0]
        return take_rows(value, indices) if is_per_sample else value

    return {name: index_value(value) for name, value in params.items()}
