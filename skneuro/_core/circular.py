"""Angles: their embedding in the plane, and scores that respect the wrap-around.

Arrays of angles are (..., n_samples, n_angles), in the units of ``period``.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from .labels import check_targets, check_weights
from .sklearn_private import Interval, validate_params
from .typing import Array, Data

TWO_PI = 2 * np.pi
PERIOD_CONSTRAINT = [Interval(Real, 0, np.inf, closed="neither")]


def embed_angles(angles: Array, period: float) -> Array:
    """Return the cosines, then the sines: (..., 2 * n_angles)."""
    radians = angles * (TWO_PI / period)
    return np.concatenate([np.cos(radians), np.sin(radians)], axis=-1)


def compute_angles(vectors: Array, period: float) -> Array:
    """Invert `embed_angles` for vectors of any length; the result is centered on 0."""
    cosines, sines = np.split(vectors, 2, axis=-1)
    return np.arctan2(sines, cosines) * (period / TWO_PI)


def _compute_angular_errors(y: Array, predictions: Array, period: float) -> Array:
    errors = predictions - y
    return np.abs(errors - period * np.rint(errors / period))


def _compute_cosines(y: Array, predictions: Array, period: float) -> Array:
    return np.cos((predictions - y) * (TWO_PI / period))


def _evaluate_metric(
    compute_terms: Callable[..., Array],
    y_true: Data,
    y_pred: Data,
    period: float,
    sample_weight: Data,
) -> float:
    """Validate a user's arguments, and return the mean of their terms."""
    n_samples = len(y_true)
    y = check_targets(y_true, n_samples).reshape(n_samples, -1)
    predictions = check_targets(y_pred, len(y_pred)).reshape(len(y_pred), -1)
    if y.shape != predictions.shape:
        raise ValueError(
            f"y_true has shape {y.shape}, but y_pred has shape {predictions.shape}."
        )
    terms = compute_terms(y, predictions, period).mean(axis=1)
    return float(np.average(terms, weights=check_weights(sample_weight, y)))


@validate_params({"period": PERIOD_CONSTRAINT}, prefer_skip_nested_validation=True)
def mean_angular_error(
    y_true: Data, y_pred: Data, *, period: float = TWO_PI, sample_weight: Data = None
) -> float:
    """Return the mean absolute difference between angles, along the shorter arc.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_angles)
        True and predicted angles.
    period : float, default=2 * pi
        One full turn in the units of the angles; 360 for degrees.
    sample_weight : array-like of shape (n_samples,), default=None
        Weight of each sample.

    Returns
    -------
    error : float
        In the units of the angles. Random predictions give ``period / 4``.

    Examples
    --------
    >>> from skneuro import mean_angular_error
    >>> mean_angular_error([350, 90], [10, 80], period=360)
    15.0
    """
    return _evaluate_metric(
        _compute_angular_errors, y_true, y_pred, period, sample_weight
    )


@validate_params({"period": PERIOD_CONSTRAINT}, prefer_skip_nested_validation=True)
def mean_cosine_score(
    y_true: Data, y_pred: Data, *, period: float = TWO_PI, sample_weight: Data = None
) -> float:
    """Return the mean cosine of the difference between true and predicted angles.

    Unlike a circular R², it needs no estimate of the angles' variance, which is biased
    in small test sets.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_angles)
        True and predicted angles.
    period : float, default=2 * pi
        One full turn in the units of the angles; 360 for degrees.
    sample_weight : array-like of shape (n_samples,), default=None
        Weight of each sample.

    Returns
    -------
    score : float
        1 for exact predictions, 0 for uniformly random ones, and -1 for opposite ones.

    Examples
    --------
    >>> from skneuro import mean_cosine_score
    >>> round(mean_cosine_score([0, 120, 240], [350, 130, 240], period=360), 2)
    0.99
    """
    return _evaluate_metric(_compute_cosines, y_true, y_pred, period, sample_weight)


# The terms that each public metric averages.
CIRCULAR_METRICS: dict[Any, Callable[..., Array]] = {
    mean_cosine_score: _compute_cosines,
    mean_angular_error: _compute_angular_errors,
}
_METRICS_BY_NAME = {
    "mean_cosine_score": mean_cosine_score,
    "neg_mean_angular_error": mean_angular_error,
}


def make_circular_scorer(name: str, period: float) -> Any:
    """Return the scorer that the ``scoring`` string ``name`` stands for on angles."""
    if name not in _METRICS_BY_NAME:
        raise ValueError(
            f"scoring={name!r} ignores that angles wrap around at period={period:g}. "
            f"Use one of {list(_METRICS_BY_NAME)}, or a scorer from make_scorer."
        )
    return make_scorer(
        _METRICS_BY_NAME[name],
        greater_is_better=not name.startswith("neg_"),
        period=period,
    )
