import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.covariance import oas
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import skneuro
from skneuro import (
    ChannelScaler,
    HiddenStateDisplay,
    LinearDecoder,
    hidden_trajectories,
    temporal_score,
)


class IdentityStateClassifier(ClassifierMixin, BaseEstimator):
    """Its hidden states are its input, and it reads out the sign of unit 0."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def hidden_states(self, X):
        return X

    def predict_over_time(self, X):
        return self.classes_[(X[:, 0] > 0).astype(int)]


def make_states(n_classes=2, shape=(120, 6, 8), effect=2, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.arange(shape[0]) % n_classes
    X = (
        rng.normal(size=shape)
        + effect * rng.normal(size=(n_classes, *shape[1:]))[codes]
    )
    y = np.array(["_left", "$right$", "up"])[codes]
    return IdentityStateClassifier().fit(X, y), X, y


def test_pca_equals_scikit_learn_on_the_other_trials():
    model, X, y = make_states()
    with config_context(working_memory=0.002):
        result = hidden_trajectories(model, X, y)
    rows = X.swapaxes(1, 2)
    pca = PCA(3).fit(np.delete(rows, result.shown, axis=0).reshape(-1, 6))
    expected = pca.transform(rows[result.shown].reshape(-1, 6)).reshape(60, 8, 3)
    assert_allclose(result.trajectories, expected.swapaxes(1, 2), atol=1e-10)
    assert_allclose(result.explained_variance_ratio, pca.explained_variance_ratio_)
    left = result.trajectories[y[result.shown] == "_left"]
    assert_allclose(result.means[result.classes == "_left"][0], left.mean(axis=0))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lda_solves_the_generalized_eigenproblem(n_classes):
    model, X, y = make_states(n_classes)
    X = np.cumsum(X, axis=1)
    fitted, shown = np.arange(80), np.arange(80, 120)
    with config_context(working_memory=0.002):
        result = hidden_trajectories(model, X, y, method="lda", cv=[(fitted, shown)])
    for t in range(8):
        h = X[fitted, :, t]
        means = np.array([h[y[fitted] == label].mean(axis=0) for label in y[fitted]])
        ratios, axes = eigh(np.cov(means.T, ddof=0), oas(h - means)[0])
        axes = (axes / np.sqrt(1 + ratios))[:, :-n_classes:-1]
        expected = (X[shown, :, t] - h.mean(axis=0)) @ axes
        assert_allclose(
            np.abs(result.trajectories[..., t]), np.abs(expected), atol=1e-8
        )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lda_aligns_signs_when_the_code_alternates(n_classes):
    model, X, y = make_states(n_classes, effect=0)
    codes = np.unique(y, return_inverse=True)[1]
    X[:, 2] += 4 * codes[:, None] * (-1) ** np.arange(8)
    X[:, :, 4] = 0.3
    means = hidden_trajectories(model, X, y, method="lda").means[:, 0]
    assert_allclose(means[:, 4], 0, atol=1e-6)
    gaps = np.diff(np.delete(means, 4, axis=1), axis=0)
    assert_allclose(gaps, 4 / np.sqrt(1 + np.var(4 * codes)), rtol=0.2)


def test_lda_does_not_separate_noise():
    model, X, y = make_states(shape=(100, 64, 40), effect=0)
    result = hidden_trajectories(model, X, y, method="lda")
    gap = (result.means[1] - result.means[0]) / result.stds.mean(axis=0)
    assert abs(gap.mean()) < 0.15


def test_groups_are_not_split():
    model, X, y = make_states()
    groups = np.arange(120) % 10
    shown = hidden_trajectories(model, X, y, groups=groups).shown
    assert not set(groups[shown]) & set(np.delete(groups, shown))


def test_temporal_score_of_a_classifier():
    _, X, y = make_states()
    rnn = skneuro.RNNClassifier(hidden_size=6, max_epochs=3, random_state=0)
    pipeline = make_pipeline(ChannelScaler(), rnn).fit(X, y)
    scaled = pipeline[0].transform(X)
    is_correct = rnn.predict_over_time(scaled) == y[:, None]
    assert_allclose(temporal_score(pipeline, X, y), is_correct.mean(axis=0))
    proba = rnn.predict_proba_over_time(scaled)
    losses = [log_loss(y, proba[:, t]) for t in range(8)]
    assert_allclose(-temporal_score(rnn, scaled, y, scoring="neg_log_loss"), losses)


@pytest.mark.parametrize("columns", [0, [0, 1]])
def test_regressor(columns):
    X = make_states()[1]
    y = X[:, columns, -1]
    rnn = skneuro.RNNRegressor(hidden_size=6, max_epochs=3, random_state=0)
    rnn.fit(-X, -y)
    scores = temporal_score(rnn, X, y)
    assert_allclose(scores[-1], r2_score(y, rnn.predict(X)), atol=1e-5)
    display = HiddenStateDisplay.from_estimator(rnn, X, y, method="lda")
    thirds = np.sort(X[:, 0, -1]).reshape(3, -1).mean(axis=1)
    assert_allclose(display.trajectories.classes, thirds)
    assert display.colorbar_.ax.get_ylabel() == "Read-out R²"


def test_display_and_table():
    model, X, y = make_states()
    result = hidden_trajectories(model, X, y, times=np.arange(-4, 4))
    is_correct = model.predict_over_time(X) == y[:, None]
    assert_allclose(result.scores, is_correct[result.shown].mean(axis=0))
    display = result.plot()
    display.figure_.canvas.draw()
    assert_array_equal(display.score_mesh_.get_array()[0], result.scores)
    assert_array_equal(display.lines_[2][1].get_ydata(), result.means[1, 2])
    assert len(display.axes_[0].get_legend().get_texts()) == 2
    assert f"{result.explained_variance_ratio[1]:.1%}" in display.axes_[1].get_ylabel()
    assert display.score_ax_.get_position().y0 > display.axes_[0].get_position().y1
    assert len(result.plot(plt.subplots()[1]).lines_) == 1
    row = result.to_frame().iloc[-1]
    assert row.tolist()[:4] == ["_left", 2, 3, result.means[1, 2, 7]]


def test_errors():
    model, X, y = make_states()
    with pytest.raises(TypeError, match="no hidden_states"):
        hidden_trajectories(LinearDecoder().fit(X, y), X, y)
    with pytest.raises(ValueError, match="at most 1"):
        hidden_trajectories(model, X, y, method="lda", n_components=2)
    with pytest.raises(ValueError, match="60 samples"):
        hidden_trajectories(model, X, y, cv=[(np.arange(120), np.arange(60))])
    with pytest.raises(ValueError, match="no time axis"):
        temporal_score(model, X[:, :, 0], y)
    with pytest.raises(ValueError, match="label 0"):
        temporal_score(model, X, np.arange(120) % 2)


def test_default_temporal_score_is_at_chance_for_unequal_classes():
    model, X, _ = make_states(shape=(400, 2, 8), effect=0)
    y = model.classes_[(np.arange(400) % 10 > 0).astype(int)]
    # The read-out nearly always predicts the majority class.
    assert_allclose(temporal_score(model, X + 3, y), 0.5, atol=0.02)


def compute_class_separation(result):
    gap = np.diff(result.means[:, 0, -1])[0]
    return abs(gap) / result.stds[:, 0, -1].mean()


def test_training_trials_are_never_shown():
    _, X, y = make_states(shape=(200, 40, 4), effect=0)
    rnn = skneuro.RNNClassifier(max_epochs=60, random_state=0)
    assert rnn.fit(X, y).score(X, y) > 0.8
    with pytest.warns(UserWarning, match="100 of the 100 .* a copy"):
        result = hidden_trajectories(rnn, X.astype(np.float32), y, method="lda")
    assert compute_class_separation(result) < 0.5
    assert result.scores[-1] < 0.65

    with pytest.warns(UserWarning, match="left out"):
        result = hidden_trajectories(rnn.fit(X[:60], y[:60]), X, y, cv=KFold(2))
    assert_array_equal(result.shown, np.arange(60, 100))


def test_channels_are_matched_by_name():
    xarray = pytest.importorskip("xarray")
    _, X, y = make_states()
    trials = xarray.DataArray(X, dims=("trial", "unit", "time"))
    trials = trials.assign_coords(unit=list("abcdef"))
    rnn = skneuro.RNNClassifier(hidden_size=6, max_epochs=3, random_state=0)
    rnn.fit(trials[:60], y[:60])
    expected = hidden_trajectories(rnn, trials[60:], y[60:])
    actual = hidden_trajectories(rnn, trials[60:, ::-1], y[60:])
    assert_allclose(actual.trajectories, expected.trajectories, atol=1e-5)
    assert_allclose(temporal_score(rnn, trials[:, ::-1], y), temporal_score(rnn, X, y))
