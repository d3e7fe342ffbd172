"""The input format of a wrapped estimator, and the base of meta-estimators."""

from dataclasses import dataclass
from typing import Any

from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    MetaEstimatorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if

from .constraints import Constraint
from .flattening import should_flatten as should_flatten
from .protocols import PREDICTION_METHODS
from .routing import (
    call_with_metadata,
    check_prediction_metadata,
    make_fit_router,
    route_fit_params,
    select_consumed_metadata,
)
from .seeds import clone_with_seed, resolve_seed
from .sklearn_private import estimator_has
from .typing import Array, Data, Estimator
from .validation import TRIALS, check_input


def _is_predictor(value: Any) -> bool:
    """Return whether ``value`` is an estimator that can predict once it is fitted."""
    if isinstance(value, type):
        return False
    if hasattr(value, "fit") and hasattr(value, "predict"):
        return True
    # An unfitted StackingClassifier has no predict attribute.
    has_tags = hasattr(value, "__sklearn_tags__")
    return has_tags and (is_classifier(value) or is_regressor(value))


PREDICTOR_CONSTRAINTS: list[Any] = [
    Constraint("an object implementing 'fit' and 'predict'", _is_predictor)
]


def get_estimator_name(estimator: Estimator) -> str:
    """Return the class name of an estimator, or of a Pipeline's last step."""
    return type(
        estimator[-1] if isinstance(estimator, Pipeline) else estimator
    ).__name__


def flatten_samples(X: Any) -> Any:
    """Merge all axes but the first."""
    return X.reshape(X.shape[0], -1) if X.ndim > 2 else X


@dataclass(frozen=True)
class InputFormat:
    """How an estimator takes samples: flat, with column names, or as they are."""

    flatten: bool
    columns: Any = None

    def format_input(self, X: Any) -> Any:
        """Return validated data in this format."""
        if self.columns is None or sparse.issparse(X):
            return flatten_samples(X) if self.flatten else X
        import pandas as pd

        return pd.DataFrame(flatten_samples(X), columns=self.columns)


class BaseWrapper(MetaEstimatorMixin, BaseEstimator):
    """Input checks, routing and tags of an estimator that fits one ``estimator_``.

    Subclasses have ``estimator`` and ``flatten`` parameters. Their ``fit`` calls
    ``_check_input``, ``_route_params`` and ``_fit_clone``. A prediction method with
    the signature ``(X, **metadata)`` consumes what the wrapped estimator does.
    """

    estimator: Estimator
    estimator_: Estimator
    flatten: bool | str
    _forwards_fit_params = True
    _input_options: dict[str, Any] = {"axes": TRIALS}

    def _get_estimator(self) -> Estimator:
        """Return the unfitted estimator, or the default that stands for None."""
        return self.estimator

    def _check_input(self, X: Data, *, reset: bool) -> Any:
        sparse_format = "csr" if get_tags(self).input_tags.sparse else False
        return check_input(
            self, X, reset=reset, accept_sparse=sparse_format, **self._input_options
        )

    def _get_input_format(self) -> InputFormat:
        flatten = should_flatten(self._get_estimator(), self.flatten, self.input_shape_)
        return InputFormat(flatten, getattr(self, "feature_names_in_", None))

    def _route_params(
        self, params: dict[str, Any], **metadata: Array | None
    ) -> dict[str, Any]:
        """Return the estimator's fit parameters, with the ``metadata`` that it uses."""
        params = route_fit_params(self, params)
        return {**params, **select_consumed_metadata(self._get_estimator(), **metadata)}

    def _fit_clone(self, X: Any, y: Array, params: dict[str, Any]) -> Estimator:
        """Fit a clone of the estimator, seeded by ``random_state`` if that is set."""
        random_state = getattr(self, "random_state", None)
        if random_state is None:
            model = clone(self.estimator)
        else:
            model = clone_with_seed(self.estimator, resolve_seed(random_state))
        return model.fit(self._get_input_format().format_input(X), y, **params)

    def _format_input(self, X: Data) -> Any:
        """Check the input of a prediction, and return it in the estimator's format."""
        X = self._check_input(X, reset=False)
        return self._get_input_format().format_input(X)

    def _call_method(self, method: str, X: Data, **metadata: Any) -> Any:
        X = self._format_input(X)
        check_prediction_metadata(self.estimator_, metadata)
        return call_with_metadata(self.estimator_, method, X, metadata)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata reaches this object and the estimator that it wraps.

        Returns
        -------
        routing : MetadataRouter
            The description that scikit-learn reads when it routes metadata.
        """
        return make_fit_router(self, self._get_estimator(), PREDICTION_METHODS)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        wrapped_tags = get_tags(self._get_estimator())
        tags.estimator_type = wrapped_tags.estimator_type
        tags.classifier_tags = wrapped_tags.classifier_tags
        tags.regressor_tags = wrapped_tags.regressor_tags
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        else:
            tags.target_tags.multi_output = wrapped_tags.target_tags.multi_output
        tags.target_tags.required = True
        tags.input_tags.sparse = wrapped_tags.input_tags.sparse
        tags.input_tags.positive_only = wrapped_tags.input_tags.positive_only
        tags.input_tags.three_d_array = True
        return tags


class BaseMetaEstimator(BaseWrapper):
    """Base of meta-estimators whose predictions are those of ``estimator_``."""

    @property
    def classes_(self) -> Array:
        """The class labels, for a classifier."""
        return self.estimator_.classes_

    @available_if(estimator_has("predict"))
    def predict(self, X: Data, **metadata: Any) -> Array:
        """Predict with the fitted estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Data shaped as in ``fit``.
        **metadata : dict
            ``groups`` and ``sessions``, passed on if the estimator takes them.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        return self._call_method("predict", X, **metadata)

    @available_if(estimator_has("predict_proba"))
    def predict_proba(self, X: Data, **metadata: Any) -> Array:
        """Return the fitted estimator's class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Data shaped as in ``fit``.
        **metadata : dict
            ``groups`` and ``sessions``, passed on if the estimator takes them.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            One column for each of ``classes_``.
        """
        return self._call_method("predict_proba", X, **metadata)

    @available_if(estimator_has("decision_function"))
    def decision_function(self, X: Data, **metadata: Any) -> Array:
        """Return the fitted estimator's decision values.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Data shaped as in ``fit``.
        **metadata : dict
            ``groups`` and ``sessions``, passed on if the estimator takes them.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_classes)
            One value per sample for two classes.
        """
        return self._call_method("decision_function", X, **metadata)

    @available_if(estimator_has("score"))
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the fitted estimator's own score.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Data shaped as in ``fit``.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            True targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample.

        Returns
        -------
        score : float
            Accuracy for most classifiers, R² for most regressors.
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        X = self._format_input(X)
        return self.estimator_.score(X, y, **weights)
