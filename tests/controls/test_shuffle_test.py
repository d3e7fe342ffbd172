import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    cross_val_score,
)
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from benchmarks.calibration.calibrate_controls import iter_cases, simulate_place_cells
from benchmarks.calibration.harness import compute_max_rate, run_seeds
from skneuro import TrackBinner, shuffle_test
from tests.common.pooled import compute_pooled_score

LDA = LinearDiscriminantAnalysis(solver="lsqr")


def make_gaussian_pair(signal, n_samples=400, correlation=0.9, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_samples) % 2
    covariance = [[1, correlation], [correlation, 1]]
    X = rng.multivariate_normal([0, 0], covariance, n_samples) + np.outer(y, signal)
    return X, y


@pytest.fixture(scope="module")
def result():
    return shuffle_test(LDA, *make_gaussian_pair([1, -1]), random_state=0)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(
    "signal", [[1, 1], [1, -1], [1, 0]], ids=["along", "across", "reference"]
)
def test_scores_agree_with_gaussian_theory(signal, is_sorted):
    X, y = make_gaussian_pair(signal, 20_000)
    order = np.argsort(y) if is_sorted else slice(None)
    result = shuffle_test(LDA, X[order], y[order], n_repeats=2, random_state=0)
    d, C = np.array(signal), np.array([[1, 0.9], [0.9, 1]])
    # A readout w has d' = w.d / sqrt(w.C.w), and accuracy Phi(d' / 2).
    d_primes = [
        np.sqrt(d @ np.linalg.solve(C, d)),
        d @ d / np.sqrt(d @ C @ d),
        np.sqrt(d @ d),
    ]
    expected = stats.norm.cdf(np.array(d_primes) / 2)
    assert_allclose(result.to_frame().mean()[:3], expected, atol=0.02)
    differences = list(result.differences.values())
    assert_allclose(differences, expected[0] - expected[1:], atol=0.02)
    assert list(result.significant.values()) == [signal == [1, 0], True]


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "roc_auc", None])
def test_intact_scores_equal_pooled_score(scoring):
    X, y = make_gaussian_pair([1, 1])
    y = np.where(np.arange(400) % 5, np.array(["left", "right"])[y], "left")
    result = shuffle_test(LDA, X, y, scoring=scoring, n_repeats=1)
    expected = cross_val_score(LDA, X, y, cv=result.folds).mean()
    if scoring is not None:
        expected = compute_pooled_score(LDA, X, y, result.folds, scoring)
    assert_allclose(result.intact.mean(), expected)


def test_repeats_average_to_the_reported_scores(result):
    for name, scores in result.repeats.items():
        assert scores.shape == (5, 5)
        assert_allclose(scores.mean(axis=1), getattr(result, name))


def test_recorded_seed_reproduces_the_result():
    X, y = make_gaussian_pair([1, -1])
    first = shuffle_test(LDA, X, y, n_repeats=1)
    second = shuffle_test(LDA, X, y, n_repeats=1, random_state=first.seed)
    assert first.to_frame().equals(second.to_frame())
    assert first.parameters["n_repeats"] == 1


@pytest.mark.parametrize("with_groups", [False, True])
def test_trial_times_restore_the_recording_order(with_groups):
    X, y, groups = simulate_place_cells(0, n_laps=30, n_bins=4, n_cells=8)
    order = np.argsort(y, kind="stable")
    options = {"n_repeats": 1, "random_state": 0}
    expected = shuffle_test(
        LDA, X, y, groups=groups if with_groups else None, **options
    )
    options["groups"] = groups[order] if with_groups else None
    result = shuffle_test(LDA, X[order], y[order], trial_times=order / 30, **options)
    assert result.unit == "visit"
    assert_allclose(result.to_frame(), expected.to_frame())
    assert_array_equal(order[result.folds[0][1]], expected.folds[0][1])


def test_default_folds_take_consecutive_groups_from_each_session():
    X, y = make_gaussian_pair([1, -1])
    group_ranks = np.arange(400) // 10
    groups = np.random.default_rng(0).permutation(40)[group_ranks]
    sessions = np.arange(400) // 200
    result = shuffle_test(LDA, X, y, groups=groups, sessions=sessions, n_repeats=1)
    for split, (_, test) in enumerate(result.folds):
        assert_array_equal(test, np.flatnonzero(group_ranks % 20 // 4 == split))


def test_groups_sorted_by_class_are_split_within_each_class():
    X, y = make_gaussian_pair([1, -1])
    order = np.argsort(y)
    groups = np.arange(400) // 10
    result = shuffle_test(LDA, X[order], y[order], groups=groups, n_repeats=1)
    for _, test in result.folds:
        assert_array_equal(np.bincount(y[order][test]), [40, 40])


def test_no_model_is_fitted_twice_and_no_value_crosses_the_split():
    fits = []

    class RecordingClassifier(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, sample_weight):
            fits.append(X.tobytes() + y.tobytes())
            self.seen_, self.classes_ = X, np.unique(y)
            assert_array_equal(np.sort(X[:, 0]), sample_weight)
            return self

        def predict(self, X):
            assert not np.isin(X, self.seen_).any()
            return np.zeros(len(X), int)

    X, y = np.arange(600).reshape(300, 2), np.arange(300) // 3 % 2
    weights = {"sample_weight": X[:, 0]}
    shuffle_test(
        RecordingClassifier(), X, y, n_repeats=3, params=weights, random_state=0
    )
    assert len(fits) == len(set(fits)) == 5 * (3 + 2)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_default_folds_leave_a_gap_longer_than_events(is_sorted):
    X, y, _ = simulate_place_cells(0)
    y = np.arange(len(y)) * 3 // len(y) if is_sorted else y
    result = shuffle_test(BernoulliNB(), X, y, n_repeats=1)
    for train, test in result.folds:
        assert np.abs(train[:, None] - test).min() >= 10
        assert len(train) > 0.7 * len(y)
        assert set(y[test]) == set(y)


def test_groups_stay_whole_and_reach_a_search():
    X, y = make_gaussian_pair([1, -1])
    groups = np.arange(400) % 20
    search = GridSearchCV(SVC(), {"C": [1]}, cv=GroupKFold(2))
    result = shuffle_test(search, X, y, groups=groups, n_repeats=1)
    assert not any(set(groups[a]) & set(groups[b]) for a, b in result.folds)
    with pytest.raises(ValueError, match="one group on both sides"):
        shuffle_test(LDA, X, y, groups=groups, cv=KFold())


def test_visit_shuffle_controls_false_positives_under_autocorrelation():
    X, y, groups = simulate_place_cells(0, visit_length_range=(5, 5))
    options = {"groups": groups, "n_repeats": 2, "random_state": 0}
    by_frame = shuffle_test(LDA, X, y, unit="sample", **options)
    by_visit = shuffle_test(LDA, X, y, **options)
    assert by_visit.unit == "visit"
    assert by_frame.significant["both_shuffled"]
    assert not any(by_visit.significant.values())


@pytest.mark.parametrize("name", ["strata", "sessions"])
def test_strata_remove_a_common_input(name):
    X, y = make_gaussian_pair([1, -1], 2000, correlation=0)
    condition = np.random.default_rng(1).integers(2, size=2000)
    X += 6 * condition[:, None]
    assert shuffle_test(LDA, X, y, random_state=0).significant["both_shuffled"]
    result = shuffle_test(LDA, X, y, random_state=0, **{name: condition})
    assert not any(result.significant.values())


def test_sets_find_which_correlations_matter():
    X, y = make_gaussian_pair([1, 0], 2000)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=2000)])
    for sets, matters in [([0, 0, 1], False), ([0, 1, 1], True)]:
        result = shuffle_test(LDA, X, y, neuron_sets=sets, random_state=0)
        assert result.significant["train_shuffled"] == matters


def test_trials_keep_the_correlations_within_a_time_course():
    X, y = make_gaussian_pair([1, 0], 1000)
    one_neuron = shuffle_test(LDA, X[:, None, :], y, random_state=0)
    two_neurons = shuffle_test(LDA, X[:, :, None], y, random_state=0)
    assert_allclose(one_neuron.both_shuffled, one_neuron.intact)
    assert two_neurons.differences["both_shuffled"] > 0.1


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_any_backend_gives_the_serial_result(backend):
    X, y, _ = simulate_place_cells(0, n_laps=30, n_bins=4, n_cells=8)
    options = {"cv": 3, "n_repeats": 2, "random_state": 0}
    serial = shuffle_test(SGDClassifier(), X, y, **options)
    with parallel_config(backend):
        parallel = shuffle_test(SGDClassifier(), X, y, n_jobs=2, **options)
    assert parallel.to_frame().equals(serial.to_frame())


def test_sparse_frames_give_the_dense_result():
    X, y, _ = simulate_place_cells(0, n_bins=3, n_cells=10)
    decoder = OneVsOneClassifier(LinearSVC())
    options = {"cv": 3, "n_repeats": 1, "random_state": 0}
    dense = shuffle_test(decoder, X, y, **options)
    from_sparse = shuffle_test(decoder, sparse.csr_array(X), y, **options)
    assert_allclose(from_sparse.to_frame(), dense.to_frame(), atol=0.01)


def test_column_names_reach_the_estimator():
    X, y = make_gaussian_pair([1, 0])
    first = make_column_transformer(("passthrough", ["a"]))
    frame = pd.DataFrame(X, columns=["a", "b"])
    result = shuffle_test(make_pipeline(first, LogisticRegression()), frame, y)
    assert result.name == "LogisticRegression"
    assert_allclose(result.both_shuffled, result.intact)


def test_labels_shuffled_is_chance():
    X, y, groups = simulate_place_cells(0)
    scorer = TrackBinner(n_bins=12).make_scorer()
    result = shuffle_test(
        LDA, X, y, groups=groups, scoring=scorer, n_repeats=1, random_state=0
    )
    assert result.scoring == "neg_mean_distance"
    assert result.intact.mean() > -1
    assert result.label_shuffled.mean() == pytest.approx(-(12**2 - 1) / 36, abs=0.7)


@pytest.mark.parametrize("seed", range(5))
def test_labels_shuffled_is_chance_when_one_signal_dominates(seed):
    # Any weight vector then separates the observed classes, in one order or the other.
    X, y = make_gaussian_pair([20, 20], 1000, correlation=0, seed=seed)
    result = shuffle_test(LDA, X, y, n_repeats=1, random_state=seed)
    assert result.label_shuffled.mean() == pytest.approx(0.5, abs=0.05)


def test_labels_shuffled_keeps_what_sessions_predict():
    rng = np.random.default_rng(0)
    sessions = np.repeat([0, 1], 500)
    y = rng.random(1000) < 0.2 + 0.6 * sessions
    X = rng.normal(size=(1000, 2)) + 10 * sessions[:, np.newaxis]
    result = shuffle_test(LDA, X, y, sessions=sessions, n_repeats=1, random_state=0)
    assert result.label_shuffled.mean() == pytest.approx(0.8, abs=0.04)


def test_splits_too_small_to_shuffle_warn():
    X, y = make_gaussian_pair([1, -1], 20)
    with pytest.warns(UserWarning, match="100% in test data"):
        result = shuffle_test(LDA, X, y, cv=LeaveOneOut(), n_repeats=1)
    assert result.residual == 1


@pytest.mark.filterwarnings("error")
def test_one_split_gives_scores_but_no_pvalue():
    split = np.arange(300), np.arange(300, 400)
    result = shuffle_test(LDA, *make_gaussian_pair([1, -1]), cv=[split])
    assert result.differences["both_shuffled"] > 0.1
    assert np.isnan(result.pvalues["both_shuffled"])
    assert not any(result.significant.values())


def test_a_score_that_is_not_finite_is_an_error():
    with pytest.raises(ValueError, match="is undefined"):
        shuffle_test(LDA, *make_gaussian_pair([1, 1]), scoring=lambda *_: np.nan)


def test_plot_takes_axes_name_and_style(result):
    ax = plt.subplots()[1]
    assert result.plot(ax, name="CA1", color="red") is ax
    assert (ax.lines[0].get_label(), ax.lines[0].get_color()) == ("CA1", "red")


def test_plot_compares_decoders(result):
    other = dataclasses.replace(result, intact=result.intact - 0.1)
    ax = result.plot(other, names=["$a$", "_b"])
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 2
    assert_allclose(ax.lines[0].get_ydata(), result.to_frame().mean())
    assert [text.get_text() for text in ax.texts] == ["*", "*"]
    with pytest.raises(ValueError, match="different scorings"):
        result.plot(dataclasses.replace(result, scoring="f1"))
    with pytest.raises(ValueError, match="names has 2 entries"):
        result.plot(names=["a", "b"])
    assert f"{result.differences['both_shuffled']:+.3f}" in repr(result)


@pytest.mark.parametrize(
    "design",
    ["frames, blocks, random walk, groups", "trials, sessions, AR drift"],
)
def test_false_positive_rate_is_controlled_under_drift(design):
    case = next(
        case
        for case in iter_cases()
        if (case.design, case.measure) == (design, "false positives")
    )
    n_runs = 30
    assert run_seeds(case, range(n_runs)).mean() <= compute_max_rate(n_runs)
