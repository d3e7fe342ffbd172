"""The only module that imports private scikit-learn names."""

from sklearn.base import _fit_context as validating_fit
from sklearn.metrics._scorer import _Scorer as Scorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils._metadata_requests import _routing_enabled as routing_enabled
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    Options,
    StrOptions,
    validate_params,
)
from sklearn.utils.validation import _check_method_params as index_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _estimator_has as estimator_has

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Interval",
    "Options",
    "Scorer",
    "StrOptions",
    "check_sample_weight",
    "estimator_has",
    "index_params",
    "routing_enabled",
    "validate_params",
    "validating_fit",
]
