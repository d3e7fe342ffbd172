"""scikit-learn's score of pooled held-out predictions, as a reference."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if


def _forward_method(method):
    def call_models(self, X):
        return np.concatenate([getattr(m, method)(data) for m, data in self.splits])

    call_models.__name__ = method
    return available_if(lambda self: hasattr(self.splits[0][0], method))(call_models)


class PooledModels(BaseEstimator):
    """Answers with each split's model on that split's test data."""

    def __init__(self, splits):
        self.splits = splits

    predict = _forward_method("predict")
    predict_proba = _forward_method("predict_proba")
    decision_function = _forward_method("decision_function")

    @property
    def classes_(self):
        return self.splits[0][0].classes_

    def __sklearn_tags__(self):
        return self.splits[0][0].__sklearn_tags__()


def compute_pooled_score(estimator, X, y, folds, scoring, *, X_test=None, params=None):
    """Train on ``X``, and score the predictions for ``X_test``, by default ``X``."""
    X_test = X if X_test is None else X_test
    splits = []
    for train, test in folds:
        fit_params = {name: values[train] for name, values in (params or {}).items()}
        model = clone(estimator).fit(X[train], y[train], **fit_params)
        splits.append((model, X_test[test]))
    targets = np.concatenate([y[test] for _, test in folds])
    return get_scorer(scoring)(PooledModels(splits), None, targets)
