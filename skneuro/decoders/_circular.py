"""Regression of angles."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, clone, is_classifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import RegressorTags, Tags, get_tags
from sklearn.utils.metadata_routing import UNUSED

from .._core.circular import (
    PERIOD_CONSTRAINT,
    TWO_PI,
    compute_angles,
    embed_angles,
    mean_cosine_score,
)
from .._core.fitting import wrap_fit
from .._core.labels import check_targets
from .._core.meta import PREDICTOR_CONSTRAINTS, BaseWrapper, InputFormat, should_flatten
from .._core.routing import call_with_metadata, check_prediction_metadata
from .._core.sklearn_private import BaseSearchCV, StrOptions, routing_enabled
from .._core.targets import ContinuousTarget
from .._core.typing import Array, Data, Estimator
from .._evaluation.batch import BatchPlan, FitBatch, FittedBlock
from .._evaluation.model import ModelSpec
from .._evaluation.pipeline import plan_batched_fit
from .linear._estimators import LinearRegressor


class CircularRegressor(RegressorMixin, BaseWrapper):
    """Decode angles, such as a direction or an orientation, with any regressor.

    The regressor predicts the cosine and the sine of the angle, so that nothing changes
    where the angle wraps around. Analyses such as :func:`decoding_curve` then use
    :func:`mean_cosine_score` by default. See :ref:`position`.

    Parameters
    ----------
    estimator : regressor, default=None
        By default, ``LinearRegressor()``. One that supports a single output is fitted
        to the cosine and to the sine separately.
    period : float, default=2 * pi
        One full turn in the units of ``y``: 360 for degrees, 180 for orientations.
    flatten : bool or "auto", default="auto"
        Whether the estimator gets trials as 2-D. ``"auto"`` reads its tags.

    Attributes
    ----------
    estimator_ : regressor
        The fitted clone. Its outputs are the cosines, then the sines.
    input_shape_ : tuple of int
        Shape of one sample in ``fit``.
    n_features_in_ : int
        Number of channels in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if ``X`` had them.

    See Also
    --------
    PoissonDecoder : Decode binned directions from spike counts.
    mean_angular_error : The error in the units of the angles.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import CircularRegressor, mean_angular_error
    >>> rng = np.random.default_rng(0)
    >>> degrees = rng.uniform(0, 360, 500)
    >>> offset = np.radians(degrees[:, np.newaxis] - 12 * np.arange(30))
    >>> counts = rng.poisson(np.exp(2 * np.cos(offset)))
    >>> model = CircularRegressor(period=360).fit(counts[:400], degrees[:400])
    >>> mean_angular_error(degrees[400:], model.predict(counts[400:]), period=360) < 6
    True
    """

    _parameter_constraints: dict[str, list[Any]] = {
        "estimator": [*PREDICTOR_CONSTRAINTS, None],
        "period": PERIOD_CONSTRAINT,
        "flatten": ["boolean", StrOptions({"auto"})],
    }
    __metadata_request__fit = {"sample_weight": UNUSED}

    def __init__(
        self,
        estimator: Estimator = None,
        period: float = TWO_PI,
        *,
        flatten: bool | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.period = period
        self.flatten = flatten

    @wrap_fit(prefer_skip_nested_validation=False)
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Fit a clone of the estimator to the cosine and the sine of ``y``.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times) or (n_frames, n_neurons)
            Training data.
        y : array-like of shape (n_samples,) or (n_samples, n_angles)
            Angles, in the units of ``period``.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the estimator.
        **params : dict
            Passed to the estimator's ``fit``.

        Returns
        -------
        self : object
            The fitted regressor.
        """
        estimator = self._get_estimator()
        if is_classifier(estimator):
            raise ValueError(
                f"estimator must be a regressor; got {type(estimator).__name__}."
            )
        X = self._check_input(X, reset=True)
        y = check_targets(y, X.shape[0])
        _check_angle_unit(y, self.period)
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        params = self._route_params(params)
        model = clone(estimator)
        if not _supports_multiple_outputs(model):
            model = MultiOutputRegressor(model)
        angles = y.reshape(len(y), -1)
        vectors = embed_angles(angles, self.period)
        X = self._get_input_format().format_input(X)
        self.estimator_ = model.fit(X, vectors, **params)
        self._lower_bounds = _find_lower_bounds(angles, self.period)
        self._target_shape = y.shape[1:]
        return self

    def predict(self, X: Data, **metadata: Any) -> Array:
        """Predict the angle of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Data shaped as in ``fit``.
        **metadata : dict
            ``groups`` and ``sessions``, passed on if the estimator takes them.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_angles)
            Angles from 0 to ``period``; from ``-period / 2`` to ``period / 2`` if some
            in ``fit`` were negative.
        """
        X = self._format_input(X)
        check_prediction_metadata(self._get_estimator(), metadata)
        models = [self.estimator_]
        if isinstance(self.estimator_, MultiOutputRegressor):
            # Its own predict takes no metadata.
            models = self.estimator_.estimators_
        vectors = np.column_stack(
            [call_with_metadata(model, "predict", X, metadata) for model in models]
        )
        angles = _convert_to_angles(vectors, self.period, self._lower_bounds)
        return angles.reshape(-1, *self._target_shape)

    def score(
        self, X: Data, y: Data, sample_weight: Data = None, **metadata: Any
    ) -> float:
        """Return the :func:`mean_cosine_score` of the predictions.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Data shaped as in ``fit``.
        y : array-like of shape (n_samples,) or (n_samples, n_angles)
            True angles.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample.
        **metadata : dict
            As in :meth:`predict`.

        Returns
        -------
        score : float
            1 for exact predictions, and 0 for uniformly random ones.
        """
        predictions = self.predict(X, **metadata)
        return mean_cosine_score(
            y, predictions, period=self.period, sample_weight=sample_weight
        )

    def _get_estimator(self) -> Estimator:
        if self.estimator is not None:
            return self.estimator
        estimator: Estimator = LinearRegressor()
        if routing_enabled():
            # A user cannot set requests on the default.
            estimator.set_fit_request(sample_weight=True)
        return estimator

    def _get_target_period(self) -> float:
        self._validate_params()
        return self.period

    def _embed_batch(self, batch: FitBatch) -> FitBatch:
        vectors = embed_angles(batch.target_sets, self.period)
        target_type = ContinuousTarget(vectors.shape[-1])
        return replace(batch, target_type=target_type, target_sets=vectors)

    def _plan_batch(self, batch: FitBatch) -> BatchPlan | None:
        self._validate_params()
        _check_angle_unit(batch.target_sets[0], self.period)
        estimator = self._get_estimator()
        if is_classifier(estimator):
            return None
        flatten = should_flatten(estimator, self.flatten, batch.get_feature_shape())
        spec = ModelSpec(estimator, InputFormat(flatten))
        plan = plan_batched_fit(spec, self._embed_batch(batch))
        if plan is None:
            return None
        return plan._replace(estimator=clone(self).set_params(estimator=plan.estimator))

    def _fit_batch(self, batch: FitBatch) -> Iterator[FittedBlock]:
        for block in self._get_estimator()._fit_batch(self._embed_batch(batch)):
            train = batch.train_indices[block.split]
            angles = batch.target_sets[block.target_sets, train]
            compute_outputs = partial(
                _compute_batch_angles,
                block.compute_outputs,
                self.period,
                _find_lower_bounds(angles, self.period),
            )
            yield block._replace(compute_outputs=compute_outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = None
        tags.target_tags.multi_output = True
        # scikit-learn's test targets are linear in X, not angles.
        tags.regressor_tags = RegressorTags(poor_score=True)
        return tags


def _supports_multiple_outputs(estimator: Estimator) -> bool:
    while isinstance(estimator, Pipeline | BaseSearchCV):
        is_pipeline = isinstance(estimator, Pipeline)
        estimator = estimator[-1] if is_pipeline else estimator.estimator
    return get_tags(estimator).target_tags.multi_output


def _check_angle_unit(y: Array, period: float) -> None:
    """Reject angles in degrees if ``period`` is that of radians."""
    low = y.min()
    high = y.max()
    # Degrees lie within [-180, 360] and span a right angle, which is 14 turns in
    # radians. Unlike cumulative rotation, they are also non-negative, whole numbers, or
    # spread over most of the circle.
    has_degree_range = low >= -180 and high <= 360 and high - low >= 90
    is_degree_like = low >= 0 or high - low >= 300 or not (y % 1).any()
    if period <= TWO_PI and has_degree_range and is_degree_like:
        raise ValueError(
            f"y ranges from {low:g} to {high:g}, which suggests degrees, but "
            f"period={period:g}. Set period=360, or period=180 for orientations. For "
            "unwrapped angles in radians, pass y % period."
        )


def _find_lower_bounds(angles: Array, period: float) -> Array:
    """Return the start of the range of predictions, (..., 1, n_angles)."""
    return np.where(angles.min(axis=-2, keepdims=True) < 0, -period / 2, 0)


def _convert_to_angles(vectors: Array, period: float, lower_bounds: Array) -> Array:
    offsets = compute_angles(np.asarray(vectors, dtype=float), period) - lower_bounds
    # The first modulo rounds a tiny negative offset to period itself.
    return offsets % period % period + lower_bounds


def _compute_batch_angles(
    compute_vectors: Callable[..., Array],
    period: float,
    lower_bounds: Array,
    trials: Array,
    **metadata: Array,
) -> Array:
    return _convert_to_angles(compute_vectors(trials, **metadata), period, lower_bounds)
