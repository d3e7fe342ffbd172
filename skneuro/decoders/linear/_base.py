"""The fit that all ridge decoders share, whatever their features."""

from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags

from ..._core.containers import get_axis_labels
from ..._core.fitting import wrap_fit
from ..._core.hashing import hash_trials
from ..._core.labels import (
    check_targets,
    check_weights,
    encode_classes,
    sum_class_weights,
)
from ..._core.memory import check_memory_limit
from ..._core.sklearn_private import Interval, StrOptions
from ..._core.typing import Array, Data
from ..._core.validation import as_trials, check_input
from ..._evaluation.batch import BatchPlan, FitBatch, FittedBlock
from .._base import LogitsMixin, OutputsMixin
from ..ridge._targets import ClassCoding, ContinuousCoding, TargetCoding
from ._batch import count_window_bytes, fit_ridge_batch, plan_ridge_batch
from ._features import SmoothedFeatures, SparseFeatures
from ._stack import RidgeStack


class BaseRidgeDecoder(BaseEstimator):
    """Fits a `RidgeStack` to the feature sets of ``_features_class``."""

    _features_class: ClassVar[type[SmoothedFeatures]]
    _parameter_constraints: dict[str, list[Any]] = {
        "alpha": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "smoothing": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self, alpha: float | str = "auto", *, smoothing: float | str = "auto"
    ) -> None:
        self.alpha = alpha
        self.smoothing = smoothing

    def _store_model(
        self, features: SmoothedFeatures, stack: RidgeStack, X: Any, weights: Array
    ) -> None:
        """Set the attributes that `_compute_scores` needs."""
        raise NotImplementedError

    def _compute_scores(self, X: Any) -> Array:
        """Map validated input to the read-out's outputs, (n_samples, n_outputs)."""
        raise NotImplementedError

    def _check_input(self, X: Data, *, reset: bool) -> Any:
        if reset:
            self._times = get_axis_labels(X)[0]
        accept_sparse = "csr" if self._features_class.is_linear else False
        return check_input(self, X, reset=reset, accept_sparse=accept_sparse)

    def _fit_stack(
        self, X: Any, coding: TargetCoding, weights: Array
    ) -> tuple[Array, Array]:
        """Fit and store the model; return each target set's penalty and width."""
        n_samples = X.shape[0]
        features: SmoothedFeatures
        if sparse.issparse(X):
            features = SparseFeatures(self.smoothing)
            trials = X
            # The Gram matrix, its eigenvectors and LAPACK's workspace.
            n_bytes = 8 * 4 * min(X.shape) ** 2
        else:
            features = self._features_class(self.smoothing)
            trials = as_trials(X)[np.newaxis]
            counts = features.count_features(n_samples, *trials.shape[2:])
            n_bytes = count_window_bytes(counts, coding.columns)
        check_memory_limit(
            n_bytes,
            f"Fitting {type(self).__name__} to X of shape {X.shape}",
            "Use fewer samples or fewer features.",
        )
        stack = RidgeStack(features.fit_designs(trials, weights), coding, self.alpha)
        self._store_model(features, stack, X, weights)
        self._training_hashes = hash_trials(X)

        # The first feature sets are those of the smoothing widths.
        n_widths = len(features.widths)
        dominant = stack.weights[0, :, :n_widths].argmax(axis=1)
        penalties = np.array([solution.alpha[0] for solution in stack.solutions])
        set_indices = np.arange(len(dominant))
        return penalties[dominant, set_indices], np.array(features.widths)[dominant]

    def _plan_batch(self, batch: FitBatch) -> BatchPlan:
        self._validate_params()
        features = self._features_class(self.smoothing)
        return plan_ridge_batch(batch, features, is_classifier(self))

    def _fit_batch(self, batch: FitBatch) -> Iterator[FittedBlock]:
        make_features = partial(self._features_class, self.smoothing)
        return fit_ridge_batch(batch, make_features, self.alpha, is_classifier(self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = self._features_class.is_linear
        return tags


class BaseRidgeClassifier(LogitsMixin, BaseRidgeDecoder):
    """A ridge decoder of classes."""

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times) or (n_frames, n_neurons)
            Training data.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X = self._check_input(X, reset=True)
        classes, codes = encode_classes(y, X.shape[0])
        weights = check_weights(sample_weight, X)
        sum_class_weights(classes, codes, weights)
        X, codes, weights = _drop_unweighted_samples(X, codes, weights)
        coding = ClassCoding(codes[np.newaxis], len(classes), weights)
        penalties, widths = self._fit_stack(X, coding, weights)
        self.alpha_ = penalties.item()
        self.smoothing_ = widths.item()
        self.classes_ = classes
        return self

    def _compute_outputs(self, X: Data) -> Array:
        scores = self._compute_scores(self._check_input(X, reset=False))
        return expand_log_odds(scores)


class BaseRidgeRegressor(OutputsMixin, BaseRidgeDecoder):
    """A ridge decoder of continuous targets."""

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the regressor.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times) or (n_frames, n_neurons)
            Training data.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample.

        Returns
        -------
        self : object
            The fitted regressor.
        """
        X = self._check_input(X, reset=True)
        y = check_targets(y, X.shape[0])
        X, y, weights = _drop_unweighted_samples(X, y, check_weights(sample_weight, X))
        coding = ContinuousCoding(y.reshape(1, len(y), -1), weights)
        self.alpha_, self.smoothing_ = self._fit_stack(X, coding, weights)
        self._target_shape = y.shape[1:]
        return self

    def _compute_outputs(self, X: Data) -> Array:
        return self._compute_scores(self._check_input(X, reset=False))


def expand_log_odds(scores: Array) -> Array:
    """Return one logit per class along the last axis, also for one log odds."""
    return scores * [-0.5, 0.5] if scores.shape[-1] == 1 else scores


def _drop_unweighted_samples(
    X: Any, y: Array, weights: Array
) -> tuple[Any, Array, Array]:
    if weights.all():
        return X, y, weights
    indices = np.flatnonzero(weights)
    return X[indices], y[indices], weights[indices]
