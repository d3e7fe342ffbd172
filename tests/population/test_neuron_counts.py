import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVC

from skneuro import LinearDecoder, LinearRegressor, score_neuron_counts
from skneuro.datasets import make_recordings
from tests.common.pooled import compute_pooled_score


def make_population(n_trials, n_neurons, seed=0):
    """Return neurons that each separate two classes by half a standard deviation."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_trials) % 2
    return rng.normal(size=(n_trials, n_neurons)) + 0.5 * y[:, np.newaxis], y


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (LinearDecoder(), "balanced_accuracy"),
        (SVC(), "roc_auc"),
        (LinearRegressor(), "r2"),
    ],
)
def test_scores_equal_pooled_scores(estimator, scoring):
    X, y = make_population(60, 8)
    options = {"groups": np.arange(60) // 10, "cv": GroupKFold(3), "scoring": scoring}
    curve = score_neuron_counts(
        estimator,
        X,
        y,
        neuron_counts=[3, 1, 8],
        n_resamples=3,
        null="permutation",
        random_state=0,
        **options,
    )
    folds = list(options["cv"].split(X, y, options["groups"]))
    expected = [
        [
            compute_pooled_score(estimator, X[:, neurons[:count]], y, folds, scoring)
            for count in (3, 1, 8)
        ]
        for neurons in curve.neurons
    ]
    assert_allclose(curve.scores, expected, atol=1e-6)
    assert_array_equal(np.sort(curve.neurons), np.tile(np.arange(8), (3, 1)))
    assert len(np.unique(curve.neurons, axis=0)) == 3


def test_pooled_recordings_approach_the_optimal_classifier():
    X, y = zip(*(make_population(1000 + 100 * i, 1 + i, seed=i) for i in range(5)))
    counts = np.array([1, 4, 15])
    curve = score_neuron_counts(
        LinearDecoder(), X, y, neuron_counts=counts, n_resamples=5, random_state=0
    )
    assert_allclose(curve.mean_scores, norm.cdf(0.5 * np.sqrt(counts) / 2), atol=0.02)
    assert curve.chance == pytest.approx(0.5)


def test_neuron_indices_refer_to_the_concatenated_recordings():
    X, y = zip(*(make_population(60 + i, 2, seed=i) for i in range(2)))
    X[1][:, 0] += 100 * y[1]
    curve = score_neuron_counts(
        LinearDecoder(), X, y, neuron_counts=[1], random_state=0
    )
    assert_array_equal(curve.scores > 0.99, curve.neurons == 2)


def test_chance_level_includes_what_drift_explains():
    data = make_recordings(effect=0, drift=0.5, block_length=12, random_state=0)
    curve = score_neuron_counts(
        LinearDecoder(),
        data.X,
        data.y,
        neuron_counts=[1, 128],
        cv=15,
        reduce="sum",
        random_state=0,
    )
    assert curve.mean_scores[1] > 0.6
    assert_allclose(curve.mean_scores, curve.chance_by_count, atol=0.05)
    assert_allclose(curve.plot().lines[-1].get_ydata(), curve.chance_by_count)


def test_list_of_trials_and_parallel_jobs_give_the_same_result():
    X, y = make_population(40, 6)
    X = np.stack([X, X[::-1]], axis=2)
    options = {"neuron_counts": [2.0, 4.0], "n_resamples": 3}
    expected = score_neuron_counts(LinearDecoder(), X.sum(axis=2), y, **options)
    curve = score_neuron_counts(
        LinearDecoder(),
        list(X),
        list(y),
        reduce="sum",
        n_jobs=2,
        random_state=expected.seed,
        **options,
    )
    assert_allclose(curve.scores, expected.scores)


def test_plot_sorts_the_counts():
    X, y = make_population(40, 6)
    curve = score_neuron_counts(
        LinearDecoder(), X, y, neuron_counts=[4, 1], n_resamples=2
    )
    line = curve.plot(name="V1").lines[-2]
    assert line.get_label() == "V1"
    assert_allclose(
        line.get_xydata()[::-1], curve.to_frame()[["neuron_count", "score"]]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neuron_counts": [2, 7]}, "has 7, but X has only 6 neurons"),
        ({"neuron_counts": [0]}, "positive integers"),
        ({"neuron_counts": [1.5]}, "positive integers"),
        ({"neuron_counts": []}, "positive integers"),
        ({"neuron_counts": [1], "n_trials_per_class": 10}, "list of recordings"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        score_neuron_counts(LinearDecoder(), *make_population(40, 6), **options)
