import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skneuro import (
    ChannelScaler,
    EarliestDecodingScorer,
    LinearDecoder,
    RNNClassifier,
    SlidingWindowClassifier,
)

TIMES = np.arange(-9, 3) / 10


@pytest.fixture
def trials():
    """Classes that differ from -0.4 s on."""
    X, y = np.random.default_rng(0).normal(size=(90, 3, 12)), np.arange(90) % 2
    X[y == 1, :, 5:] += 3
    return X, np.array(["rest", "pull"])[y]


def test_each_window_has_its_own_model(trials):
    X, y = trials
    weights = np.linspace(0.1, 2, 90)
    sliding = SlidingWindowClassifier(LogisticRegression(), window=4, step=3)
    sliding.fit(X, y, sample_weight=weights)
    assert sliding.windows_.tolist() == [[0, 4], [3, 7], [6, 10]]
    for i, start in enumerate([0, 3, 6]):
        window = X[:, :, start : start + 4].reshape(90, -1)
        model = LogisticRegression().fit(window, y, weights)
        assert_array_equal(sliding.predict_over_time(X)[:, i], model.predict(window))
        assert_allclose(
            sliding.predict_proba_over_time(X)[:, i], model.predict_proba(window)
        )
    assert_allclose(sliding.decision_function(X), model.decision_function(window))
    assert not hasattr(SlidingWindowClassifier(SVC()), "predict_proba_over_time")


@pytest.mark.parametrize(
    "estimator",
    [
        SlidingWindowClassifier(SVC()),
        RNNClassifier(loss_at="every_step", max_epochs=20, random_state=0),
    ],
)
def test_scorer_gives_the_lead_time(trials, estimator):
    X, y = trials
    estimator.fit(X[:50], y[:50])
    for event_time, lead in [(0, 0.4), (0.15, 0.55), (-0.4, 0), (-0.5, -0.1)]:
        scorer = EarliestDecodingScorer(TIMES, event_time, alpha=0.01)
        assert scorer(estimator, X[50:], y[50:]) == pytest.approx(lead)


def test_scorer_in_a_search_through_a_pipeline(trials):
    scoring = {"lead": EarliestDecodingScorer(TIMES, 0, 0.01), "accuracy": "accuracy"}
    pipeline = make_pipeline(ChannelScaler(), SlidingWindowClassifier(LinearDecoder()))
    grid = {"slidingwindowclassifier__window": [4, 1]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="lead", cv=3, n_jobs=2)
    search.fit(*trials)
    assert_allclose(search.cv_results_["mean_test_lead"], [0.2, 0.4])
    nested = cross_validate(search, *trials, scoring=scoring["lead"], cv=2, n_jobs=2)
    assert_allclose(nested["test_score"], 0.4)


def test_scorer_permutes_within_routed_sessions():
    rng, sessions = np.random.default_rng(0), np.arange(240) % 2
    y = rng.random(240) < 0.15 + 0.7 * sessions
    X = rng.normal(size=(240, 3, 12)) + 9 * sessions[:, None, None]
    sliding, scorer = SlidingWindowClassifier(SVC(), 3), EarliestDecodingScorer(TIMES)
    assert (
        cross_validate(sliding, X, y, scoring=scorer, cv=2)["test_score"] > 0.5
    ).all()
    params = {"sessions": sessions, "groups": np.arange(240) // 8}
    with config_context(enable_metadata_routing=True):
        routed = cross_validate(
            sliding, X, y, scoring=scorer, cv=GroupKFold(2), params=params
        )
    assert (routed["test_score"] < 0).all()


def test_scorer_names_the_remedy(trials):
    with pytest.raises(TypeError, match="SlidingWindowClassifier"):
        EarliestDecodingScorer(TIMES)(LinearDecoder().fit(*trials), *trials)


def test_reduce_sums_each_window(trials):
    X, y = trials
    sliding = SlidingWindowClassifier(LogisticRegression(), 6, reduce="sum").fit(X, y)
    sums = X[:, :, 6:].sum(axis=2)
    expected = LogisticRegression().fit(sums, y).decision_function(sums)
    assert_allclose(sliding.decision_function(X), expected)


def test_scorer_refuses_one_run_per_class_unless_the_null_is_named(trials):
    X, y = trials
    sliding = SlidingWindowClassifier(LinearDecoder())
    scorer = EarliestDecodingScorer(TIMES, alpha=0.01, null="permutation")
    order = np.argsort(y, kind="stable")
    scores = cross_validate(sliding, X[order], y[order], scoring=scorer, cv=2)
    assert_allclose(scores["test_score"], 0.4)
    blocks = np.arange(90) // 15 % 2
    sliding.fit(X[:60], blocks[:60])
    with pytest.raises(ValueError, match="one run per class"):
        EarliestDecodingScorer(TIMES)(sliding, X[60:], blocks[60:])


@pytest.mark.filterwarnings("error::UserWarning")
def test_scorer_accepts_two_runs_in_a_fold_of_mixed_labels(trials):
    X, y = trials
    sliding = SlidingWindowClassifier(LinearDecoder()).fit(X[:50], y[:50])
    order = 50 + np.argsort(y[50:], kind="stable")
    scorer = EarliestDecodingScorer(TIMES, alpha=0.01)
    assert scorer(sliding, X[order], y[order]) == pytest.approx(0.4)
