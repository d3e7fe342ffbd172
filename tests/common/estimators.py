"""Discovery of every public estimator, so that the common tests cover each one."""

import inspect

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags

import skneuro
from skneuro import LinearDecoder

_RNN_PARAMS = {"hidden_size": 16, "max_epochs": 10, "learning_rate": 0.01}
# Parameters that an estimator requires, or that shorten its fit.
_PARAMS = {
    "ConvolutionalDictionaryLearning": {
        "kernel_size": 1,
        "likelihood": "gaussian",
        "max_iter": 3,
    },
    "IntraClassShuffler": {"estimator": LinearDecoder()},
    "RNNClassifier": _RNN_PARAMS,
    "RNNRegressor": _RNN_PARAMS,
    "RegionTimeOccluder": {
        "estimator": LinearDecoder(),
        "cv": 2,
        "test": None,
    },
    "ResNet18Classifier": {"weights": None, "input_size": 32},
    "SessionBalancer": {"estimator": LinearDecoder()},
    "SlidingWindowClassifier": {"estimator": LinearDecoder()},
}
_PUBLIC_OBJECTS = {name: getattr(skneuro, name) for name in skneuro.__all__}
ESTIMATOR_NAMES = [
    name
    for name, value in _PUBLIC_OBJECTS.items()
    if inspect.isclass(value) and issubclass(value, BaseEstimator)
]


def make_estimator(name, **params):
    """Return a small, seeded instance."""
    estimator = _PUBLIC_OBJECTS[name](**_PARAMS.get(name, {}))
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator.set_params(**params)


def select_names(names, *, parameter):
    """Return the names of the estimators that have a constructor parameter."""
    return [name for name in names if parameter in make_estimator(name).get_params()]


CLASSIFIERS = [name for name in ESTIMATOR_NAMES if is_classifier(make_estimator(name))]
REGRESSORS = [name for name in ESTIMATOR_NAMES if is_regressor(make_estimator(name))]
PREDICTORS = CLASSIFIERS + REGRESSORS
# TrackBinner takes positions and MeanImage movies, so they have separate tests.
TRIAL_ESTIMATORS = [
    name for name in ESTIMATOR_NAMES if name not in ("TrackBinner", "MeanImage")
]
# These model spike counts, so their input has no free unit or offset.
COUNT_ESTIMATORS = [
    name
    for name in ESTIMATOR_NAMES
    if get_tags(make_estimator(name)).input_tags.positive_only
]


def make_trials(n_trials=40):
    """Return counts below 60 of shape (n_trials, 6, 8), and two separable classes."""
    y = np.arange(n_trials) % 2
    X = np.random.default_rng(0).integers(0, 20, size=(n_trials, 6, 8)).astype(float)
    X[y == 1, :3] += 40
    return X, y


def make_metadata(estimator, n_samples):
    """Return the fit parameters that an estimator requires."""
    if isinstance(estimator, skneuro.SessionBalancer):
        return {"sessions": np.arange(n_samples) // 2 % 2}
    return {}


def fit_estimator(name, X, y, **params):
    """Return a small, seeded instance that is fitted to ``X`` and ``y``."""
    estimator = make_estimator(name, **params)
    return estimator.fit(X, y, **make_metadata(estimator, len(y)))


def compute_response(estimator, X):
    """Return the most detailed output of a fitted estimator."""
    methods = ("predict_proba", "predict", "transform")
    method = next(method for method in methods if hasattr(estimator, method))
    return np.asarray(getattr(estimator, method)(X), dtype=float)
