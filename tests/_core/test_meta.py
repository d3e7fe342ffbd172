"""The metadata that wrappers pass to the predictions of their estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skneuro import (
    CircularRegressor,
    IntraClassShuffler,
    LinearDecoder,
    SessionBalancer,
    decoding_curve,
)
from skneuro._core.routing import select_prediction_metadata

X = np.random.default_rng(0).normal(size=(40, 3))
Y = np.arange(40) % 2
SESSIONS = np.arange(40) // 20


class SessionClassifier(ClassifierMixin, BaseEstimator):
    """Predicts the session that it is given, or else class 0."""

    __metadata_request__predict = {"sessions": True}
    __metadata_request__predict_proba = {"sessions": True}

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X, sessions=None):
        return np.zeros(len(X), int) if sessions is None else sessions

    def predict_proba(self, X, sessions=None):
        return np.eye(2)[self.predict(X, sessions)]


class SessionRegressor(RegressorMixin, BaseEstimator):
    """Predicts the mean target in session 0, and its negative in session 1."""

    __metadata_request__predict = {"sessions": True}

    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def predict(self, X, sessions=None):
        return self.mean_ * (1 - 2 * sessions)


@pytest.fixture(params=[False, True], ids=["no routing", "routing"], autouse=True)
def _routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield


@pytest.mark.parametrize("wrapper", [SessionBalancer, IntraClassShuffler])
@pytest.mark.parametrize(
    "estimator",
    [
        SessionClassifier(),
        make_pipeline(StandardScaler(), SessionClassifier()),
        GridSearchCV(SessionClassifier(), {}, cv=2),
    ],
    ids=["bare", "pipeline", "search"],
)
def test_sessions_reach_the_wrapped_predictions(wrapper, estimator):
    model = wrapper(estimator, random_state=0).fit(X, Y, sessions=SESSIONS)
    assert_array_equal(model.predict(X, sessions=SESSIONS, groups=Y), SESSIONS)
    assert_array_equal(model.predict_proba(X, sessions=SESSIONS)[:, 1], SESSIONS)
    assert list(select_prediction_metadata(model, groups=Y, sessions=Y)) == ["sessions"]
    with pytest.raises(TypeError, match=r"does not take \['session'\]"):
        model.predict(X, session=SESSIONS)


def test_wrapper_consumes_no_metadata_that_its_estimator_ignores():
    model = SessionBalancer(LinearDecoder())
    assert select_prediction_metadata(model, groups=Y, sessions=Y) == {}


def test_analysis_passes_sessions_through_a_wrapper():
    model = SessionBalancer(SessionClassifier())
    y = np.random.default_rng(0).permutation(Y)
    options = {"sessions": SESSIONS, "scoring": "accuracy", "test": None}
    curve = decoding_curve(model, X, y, cv=2, **options)
    assert_allclose(curve.scores.mean(), np.mean(y == SESSIONS))
    assert curve.predictions.sum() == SESSIONS.sum()


def test_sessions_reach_each_output_of_a_circular_regressor():
    model = CircularRegressor(SessionRegressor()).fit(X, np.ones(40))
    expected = 1 + np.pi * SESSIONS
    assert_allclose(model.predict(X, sessions=SESSIONS), expected)
    assert model.score(X, expected, sessions=SESSIONS) == pytest.approx(1)
