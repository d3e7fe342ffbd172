"""Access to the final model inside Pipelines, searches and meta-estimators."""

from collections.abc import Sequence

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .meta import BaseMetaEstimator
from .optional import is_instance_of
from .protocols import PREDICTION_METHODS, overrides_methods
from .routing import list_pipeline_steps
from .sklearn_private import BaseSearchCV
from .typing import Data, Estimator


def unwrap_estimator(estimator: Estimator) -> tuple[list[Estimator], Estimator]:
    """Return the transformers that a fitted estimator applies, and its final model.

    A subclass that overrides a prediction method is itself the final model, because
    its predictions need not be those of the estimator that it wraps.
    """
    if overrides_methods(estimator, (*PREDICTION_METHODS, "transform")):
        return [], estimator
    if is_instance_of(estimator, "sklearn.frozen", "FrozenEstimator"):
        return unwrap_estimator(estimator.estimator)
    if isinstance(estimator, BaseSearchCV):
        return unwrap_estimator(estimator.best_estimator_)
    if isinstance(estimator, BaseMetaEstimator):
        return unwrap_estimator(estimator.estimator_)
    if not isinstance(estimator, Pipeline):
        return [], estimator
    steps: list[Estimator] = []
    for step in list_pipeline_steps(estimator):
        # imbalanced-learn's samplers are applied only in fit.
        if not hasattr(step, "fit_resample"):
            transformers, final_step = unwrap_estimator(step)
            steps += [*transformers, final_step]
    return steps[:-1], steps[-1]


def unwrap_with_method(
    method: str, estimator: Estimator, hint: str
) -> tuple[list[Estimator], Estimator]:
    """Return what `unwrap_estimator` does, if the final model has ``method``."""
    check_is_fitted(estimator)
    steps, model = unwrap_estimator(estimator)
    if not hasattr(model, method):
        raise TypeError(f"{type(model).__name__} has no {method}. {hint}")
    return steps, model


def apply_transformers(steps: Sequence[Estimator], X: Data) -> Data:
    """Pass ``X`` through fitted transformers, which cannot modify it."""
    if steps and isinstance(X, np.ndarray):
        # scikit-learn copies read-only input itself, and only where it would write.
        X = X.view()
        X.flags.writeable = False
    for step in steps:
        X = step.transform(X)
    return X
