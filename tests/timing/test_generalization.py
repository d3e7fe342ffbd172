import numpy as np
import pytest
from mne.decoding import GeneralizingEstimator, cross_val_multiscore
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from sklearn import config_context
from sklearn.svm import SVC

from skneuro import (
    LinearDecoder,
    LinearRegressor,
    RNNClassifier,
    decoding_curve,
    temporal_generalization,
)
from tests.common.pooled import compute_pooled_score


@pytest.fixture
def trials():
    """One code at times 0 and 1, and another at 2 and 3."""
    X, y = np.random.default_rng(0).normal(size=(80, 3, 5)), np.arange(80) % 2
    X[y == 1, 0, :2] += 4
    X[y == 1, 1, 2:4] += 4
    return X, y


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (LinearDecoder(), "balanced_accuracy"),
        (LinearDecoder(), "neg_log_loss"),
        (LinearRegressor(), "r2"),
        (RNNClassifier(max_epochs=2, random_state=0), "accuracy"),
        (SVC(), "accuracy"),
        (SVC(), "roc_auc"),
    ],
)
@pytest.mark.parametrize("working_memory", [1024, 0])
def test_equals_mne(trials, estimator, scoring, working_memory):
    with config_context(working_memory=working_memory):
        matrix = temporal_generalization(estimator, *trials, cv=2, scoring=scoring)
    folds = decoding_curve(estimator, *trials, cv=2, test=None).folds
    if scoring in ("r2", "roc_auc"):
        # MNE averages these over folds, which differs from the pooled score.
        X, y = trials
        expected = [
            [
                compute_pooled_score(estimator, a, y, folds, scoring, X_test=b)
                for b in X.transpose(2, 0, 1)
            ]
            for a in X.transpose(2, 0, 1)
        ]
        assert_allclose(matrix.mean_scores, expected)
        return
    peer = GeneralizingEstimator(estimator, scoring=scoring, verbose=False)
    assert_allclose(
        matrix.scores, cross_val_multiscore(peer, *trials, cv=folds, verbose=False)
    )


def test_table_and_plot_put_training_time_first(trials):
    matrix = temporal_generalization(LinearDecoder(), *trials, times=np.arange(5) / 2)
    assert matrix.mean_scores[0, 1] > 0.9 > 0.65 > matrix.mean_scores[0, 2]
    row = matrix.to_frame().query("train_time == 0.5 and test_time == 1.5")
    assert row["score"].item() == matrix.mean_scores[1, 3]
    (mesh,) = matrix.plot(event_time=1).collections
    assert_allclose(mesh.get_array(), matrix.mean_scores)
    assert np.mean(mesh.get_clim()) == pytest.approx(0.5)


def test_too_many_scores_are_refused():
    with pytest.raises(ValueError, match=r"7\.5 GiB"):
        temporal_generalization(
            LinearDecoder(), np.ones((20, 1, 10_000)), np.arange(20) % 2
        )


@pytest.mark.parametrize("estimator", [LinearDecoder(), SVC()])
def test_significance_follows_the_two_codes(trials, estimator):
    matrix = temporal_generalization(estimator, *trials, test="auto", random_state=0)
    assert_array_equal(
        matrix.significant, block_diag(np.ones((2, 2)), np.ones((2, 2)), 0)
    )
    assert matrix.to_frame()["significant"].sum() == 8
    ax = matrix.plot()
    (outline,) = (c for c in ax.collections if c.get_gid() == "significant")
    assert len(outline.get_segments()) == 16
    assert "permutation null" in ax.get_title()


def test_color_bar_stays_within_the_range_of_the_score():
    y = np.arange(70) % 7
    X = np.random.default_rng(0).normal(size=(70, 7, 2)) + 9 * np.eye(7)[y][..., None]
    (mesh,) = temporal_generalization(LinearDecoder(), X, y).plot().collections
    assert mesh.colorbar.ax.get_ylim() == pytest.approx((0, 1))
