"""Target types: how ``y`` is encoded, predicted and scored, and its chance level.

Encoded targets are class indices, (n_samples,), or values, (n_samples, n_outputs).
Outputs are defined in `protocols`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from .circular import (
    CIRCULAR_METRICS,
    compute_angles,
    embed_angles,
    make_circular_scorer,
)
from .labels import check_labels, check_targets, encode_classes
from .metrics import (
    ADDITIVE_CLASSIFICATION_METRICS,
    ADDITIVE_REGRESSION_METRICS,
    RANKING_METRICS,
    AdditiveMetric,
    compute_decision_values,
    compute_uniform_weights,
)
from .scoring import PREDICTION_SCORINGS
from .typing import Array, Data, Estimator

_MIN_PROBABILITY = 1e-12
# The defaults in the signatures of the analyses.
_DEFAULT_SCORINGS = (None, "balanced_accuracy")


class TargetType(ABC):
    """The kind of variable that is decoded."""

    is_categorical: ClassVar[bool]
    _additive_metrics: ClassVar[dict[str, AdditiveMetric]]

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The length of the last axis of outputs."""

    @abstractmethod
    def resolve_scoring(self, scoring: Any) -> Any:
        """Return the scoring that an analysis' ``scoring`` argument stands for."""

    @abstractmethod
    def decode_targets(self, targets: Array) -> Array:
        """Return encoded targets as the ``y`` of an estimator's ``fit``."""

    @abstractmethod
    def expand_targets(self, targets: Array) -> Array:
        """Return encoded targets as numeric columns, in which means are meaningful."""

    @abstractmethod
    def convert_response(self, response: Data, method: str) -> Array:
        """Convert the return value of an estimator's ``method`` to outputs."""

    @abstractmethod
    def predict_targets(self, outputs: Array) -> Array:
        """Return the encoded targets that ``outputs`` predict."""

    @abstractmethod
    def make_baseline_outputs(self, scoring: Any, means: Array) -> list[Array]:
        """Return the outputs of models that ignore ``X``, of which the best is chance.

        ``means``, (..., n_samples, n_columns), is the expected value of the expanded
        targets of each sample.
        """

    @abstractmethod
    def _make_adapter(self) -> Estimator:
        """Return an estimator whose ``X`` is outputs, to be passed to a scorer."""

    def get_additive_metric(self, scoring: Any) -> AdditiveMetric | None:
        """Return ``scoring`` as a weighted sum over samples, or None if it is not."""
        return self._additive_metrics.get(scoring) if isinstance(scoring, str) else None

    def score_outputs(self, scoring: Any, targets: Array, outputs: Array) -> Array:
        """Return the score of each set of outputs, (..., n_samples, n_outputs).

        The leading axes of ``targets`` and ``outputs`` broadcast to the result's shape.
        """
        set_ndim = 1 if self.is_categorical else 2
        if metric := self.get_additive_metric(scoring):
            sets = targets.reshape(-1, *targets.shape[-set_ndim:])
            coefficients, _, offset = metric.compute_weights(sets)
            terms = metric.compute_terms(targets, outputs)
            terms = terms * coefficients.reshape(targets.shape)
            return offset + terms.sum(axis=tuple(range(-set_ndim, 0)))
        if isinstance(scoring, str) and scoring in RANKING_METRICS:
            return RANKING_METRICS[scoring](targets, outputs)
        scorer = get_scorer(scoring)
        adapter = self._make_adapter()
        shape = np.broadcast_shapes(targets.shape[:-set_ndim], outputs.shape[:-2])
        targets = np.broadcast_to(targets, shape + targets.shape[-set_ndim:])
        outputs = np.broadcast_to(outputs, shape + outputs.shape[-2:])
        scores = np.empty(shape)
        for index in np.ndindex(shape):
            y = self.decode_targets(targets[index])
            scores[index] = scorer(adapter, outputs[index], y)
        return scores


@dataclass(frozen=True, eq=False)
class ClassTarget(TargetType):
    """Class labels, encoded as indices into the sorted ``classes``."""

    classes: Array
    is_categorical = True
    _additive_metrics = ADDITIVE_CLASSIFICATION_METRICS

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def resolve_scoring(self, scoring: Any) -> Any:
        return scoring or "accuracy"

    def decode_targets(self, targets: Array) -> Array:
        return self.classes[targets]

    def expand_targets(self, targets: Array) -> Array:
        return np.eye(self.n_outputs)[targets]

    def convert_response(self, response: Data, method: str) -> Array:
        values = np.asarray(response)
        if method == "predict":
            return (values.reshape(-1, 1) == self.classes).astype(float)
        if method == "predict_proba":
            return np.log(np.maximum(values, np.finfo(float).tiny, dtype=float))
        if values.size == len(values):
            return np.column_stack([np.zeros(len(values)), values])
        return values

    def predict_targets(self, outputs: Array) -> Array:
        return outputs.argmax(axis=-1)

    def make_baseline_outputs(self, scoring: Any, means: Array) -> list[Array]:
        # A class that a session lacks keeps a finite logit.
        logits = np.log(np.maximum(means, _MIN_PROBABILITY))
        if scoring == "balanced_accuracy":
            # The optimal prediction divides the posterior by the class frequencies.
            frequencies = means.mean(axis=-2, keepdims=True)
            return [logits - np.log(np.maximum(frequencies, _MIN_PROBABILITY))]
        if scoring in PREDICTION_SCORINGS or scoring in RANKING_METRICS:
            return [logits]
        # Scores such as F1 can favor one constant class.
        rows = np.eye(self.n_outputs)
        return [logits, *(np.broadcast_to(row, means.shape) for row in rows)]

    def _make_adapter(self) -> Estimator:
        return _LogitsClassifier(self.classes)


@dataclass(frozen=True)
class ContinuousTarget(TargetType):
    """Real values in ``n_columns`` columns."""

    n_columns: int
    is_categorical = False
    _additive_metrics = ADDITIVE_REGRESSION_METRICS

    @property
    def n_outputs(self) -> int:
        return self.n_columns

    def resolve_scoring(self, scoring: Any) -> Any:
        return "r2" if scoring in _DEFAULT_SCORINGS else scoring

    def decode_targets(self, targets: Array) -> Array:
        return _drop_single_column(targets)

    def expand_targets(self, targets: Array) -> Array:
        return targets

    def convert_response(self, response: Data, method: str) -> Array:
        values = np.asarray(response)
        return values.reshape(len(values), -1)

    def predict_targets(self, outputs: Array) -> Array:
        return outputs

    def make_baseline_outputs(self, scoring: Any, means: Array) -> list[Array]:
        return [means]

    def _make_adapter(self) -> Estimator:
        return _OutputsRegressor()


@dataclass(frozen=True)
class CircularTarget(ContinuousTarget):
    """Angles in ``n_columns`` columns, which wrap around at ``period``.

    Targets and outputs are angles. Only their embedding in the plane can be averaged.
    """

    period: float

    def resolve_scoring(self, scoring: Any) -> Any:
        if scoring in _DEFAULT_SCORINGS:
            scoring = "mean_cosine_score"
        if isinstance(scoring, str):
            return make_circular_scorer(scoring, self.period)
        return scoring

    def expand_targets(self, targets: Array) -> Array:
        return embed_angles(targets, self.period)

    def make_baseline_outputs(self, scoring: Any, means: Array) -> list[Array]:
        return [compute_angles(means, self.period)]

    def get_additive_metric(self, scoring: Any) -> AdditiveMetric | None:
        scorer = self.resolve_scoring(scoring)
        compute_terms = CIRCULAR_METRICS.get(getattr(scorer, "_score_func", None))
        if compute_terms is None or "period" not in scorer._kwargs:
            return None
        return AdditiveMetric(
            partial(_apply_scorer_arguments, compute_terms, scorer),
            compute_uniform_weights,
        )


def _apply_scorer_arguments(
    compute_terms: Any, scorer: Any, y: Array, predictions: Array
) -> Array:
    return scorer._sign * compute_terms(y, predictions, scorer._kwargs["period"])


def make_regression_target(estimator: Estimator, n_columns: int) -> ContinuousTarget:
    """Return the target type of a regressor, also within Pipelines and searches.

    A regressor of angles declares their period with ``_get_target_period``.
    """
    while estimator is not None:
        if hasattr(estimator, "_get_target_period"):
            return CircularTarget(n_columns, estimator._get_target_period())
        if isinstance(estimator, Pipeline):
            estimator = estimator.steps[-1][1]
        else:
            estimator = getattr(estimator, "estimator", None)
    return ContinuousTarget(n_columns)


def encode_targets(
    estimator: Estimator, y: Data, n_samples: int
) -> tuple[TargetType, Array]:
    """Validate ``y`` for ``estimator``; return its type and the encoded targets."""
    if is_regressor(estimator):
        targets = check_targets(y, n_samples).reshape(n_samples, -1)
        return make_regression_target(estimator, targets.shape[1]), targets
    classes, codes = encode_classes(y, n_samples)
    return ClassTarget(classes), codes


def encode_labels(classes: Array, y: Data, n_samples: int, name: str = "y") -> Array:
    """Return the index in ``classes`` of each label, or raise a ValueError."""
    labels, label_codes = np.unique(check_labels(y, n_samples), return_inverse=True)
    class_indices = {label: index for index, label in enumerate(classes.tolist())}
    for label in labels.tolist():
        if label not in class_indices:
            raise ValueError(
                f"{name} has the label {label!r}, which is not a class of the "
                f"estimator: {classes.tolist()}."
            )
    return np.array([class_indices[label] for label in labels.tolist()])[label_codes]


def encode_fitted_targets(
    model: Estimator, y: Data, n_samples: int
) -> tuple[TargetType, Array]:
    """Do as `encode_targets` does, with the classes of a fitted ``model``."""
    if is_regressor(model):
        return encode_targets(model, y, n_samples)
    classes = np.asarray(model.classes_)
    return ClassTarget(classes), encode_labels(classes, y, n_samples)


def _drop_single_column(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values


class _LogitsClassifier(ClassifierMixin, BaseEstimator):
    """Adapter for a scorer: a classifier whose ``X`` is its logits."""

    def __init__(self, classes_: Array) -> None:
        self.classes_ = classes_

    def predict(self, X: Array) -> Array:
        return self.classes_[X.argmax(axis=1)]

    def predict_proba(self, X: Array) -> Array:
        return softmax(X.astype(float), axis=1)

    def decision_function(self, X: Array) -> Array:
        return compute_decision_values(X)


class _OutputsRegressor(RegressorMixin, BaseEstimator):
    """Adapter for a scorer: a regressor whose ``X`` is its predictions."""

    def predict(self, X: Array) -> Array:
        return _drop_single_column(X)
