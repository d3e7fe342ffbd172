import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier

from skneuro import LinearDecoder, LinearRegressor, decode_pseudo_population
from skneuro.datasets import make_recordings


class ClonedDecoder(LinearDecoder):
    """Overriding fit disables the batched path."""

    def fit(self, X, y):
        return super().fit(X, y)


class LoggingClassifier(ClassifierMixin, BaseEstimator):
    """Logs the training data, the training labels and the test data of each model."""

    calls = []

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.training_data_ = (X.astype(int), y)
        return self

    def predict(self, X):
        self.calls.append((*self.training_data_, X.astype(int)))
        return np.full(len(X), self.classes_[0])


def make_units(n_units, n_trials, distance, n_classes=2, seed=0):
    """Return single units in which class 1 is shifted at the second time point."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(n_trials, 2 * n_trials, n_units)
    labels = [rng.permutation(size) % n_classes for size in sizes]
    units = [rng.normal(size=(size, 1, 2)) for size in sizes]
    for X, y in zip(units, labels):
        X[y == 1, 0, 1] += distance
    return units, labels


def log_calls(labels, **options):
    """Decode recordings whose two neurons both hold the index of the trial."""
    recordings = [np.tile(np.c_[: len(y)], 2) for y in labels]
    options = {"null": "permutation"} | options
    LoggingClassifier.calls.clear()
    decode_pseudo_population(
        LoggingClassifier(), recordings, labels, random_state=0, **options
    )
    return LoggingClassifier.calls


def roll_labels(y, rng):
    """Like "shift", this rebuilds the pseudo-trials, but it keeps the trial indices."""
    return np.roll(y, rng.integers(len(y)))


@pytest.mark.parametrize("null", ["permutation", roll_labels])
def test_no_source_trial_is_in_both_training_and_test_set(null):
    labels = make_units(3, 45, 0)[1]
    options = {"n_resamples": 3, "test": "permutation", "n_permutations": 19}
    calls = log_calls(labels, null=null, alpha=0.3, **options)
    assert len(calls) == 3 * 5 * 20
    for train, _, test in calls:
        trials = np.vstack([train, test])
        assert_array_equal(trials[:, ::2], trials[:, 1::2])
        assert all(len(set(column)) == len(column) for column in trials.T)


def test_pseudo_trials_match_classes_and_resamples_use_all_trials():
    labels = make_units(3, 45, 0)[1]
    calls = log_calls(labels, n_resamples=30, test=None, n_trials_per_class=20)
    assert len({train.tobytes() for train, _, _ in calls}) == 30 * 5
    for index, y in enumerate(labels):
        for train, train_labels, _ in calls:
            assert_array_equal(y[train[:, 2 * index]], train_labels)
            assert np.bincount(train_labels).tolist() == [16, 16]
        assert len(np.unique([test[:, 2 * index] for _, _, test in calls])) == len(y)


def test_null_gives_a_source_trial_one_label_in_all_resamples():
    labels = make_units(3, 45, 0)[1]
    options = {"test": "permutation", "null": "permutation", "n_permutations": 19}
    # The training labels identify the split and the permutation.
    by_labels = {}
    for train, y, _ in log_calls(labels, n_resamples=4, **options):
        by_labels.setdefault(y.tobytes(), []).append((train, y))
    assert all(len(calls) % 4 == 0 for calls in by_labels.values())
    unambiguous = [calls for calls in by_labels.values() if len(calls) == 4]
    assert len(unambiguous) > 50
    for calls in unambiguous:
        pairs = {pair for train, y in calls for pair in zip(train[:, 0], y)}
        assert len(pairs) == len(dict(pairs))


def test_groups_stay_in_one_fold():
    rng = np.random.default_rng(0)
    groups = [np.repeat(np.arange(20), rng.integers(1, 5, 20)) for _ in range(3)]
    labels = [(rng.permutation(20) % 2)[codes] for codes in groups]
    calls = log_calls(
        labels, groups=groups, n_resamples=2, test="permutation", n_permutations=19
    )
    assert len(calls) == 2 * 5 * 20
    for train, _, test in calls:
        for index, codes in enumerate(groups):
            assert not set(codes[train[:, 2 * index]]) & set(codes[test[:, 2 * index]])


def test_score_approaches_that_of_the_optimal_classifier():
    units, labels = make_units(9, 3000, distance=0.5)
    curve = decode_pseudo_population(
        LinearDecoder(), units, labels, n_resamples=5, n_permutations=99, random_state=0
    )
    assert_allclose(curve.mean_scores, [0.5, norm.cdf(0.5 * 3 / 2)], atol=0.03)
    assert curve.significant.tolist() == [False, True]
    assert curve.scores.shape == (5, 2)


def test_nearest_neighbor_stays_at_chance_on_noise():
    # Resampling before splitting would give this classifier copies of its test trials.
    units, labels = make_units(30, 70, distance=0, n_classes=7)
    curve = decode_pseudo_population(
        KNeighborsClassifier(1), units, labels, n_resamples=5, test=None, random_state=0
    )
    assert curve.chance == pytest.approx(1 / 7)
    assert_allclose(curve.mean_scores, 1 / 7, atol=0.06)


@pytest.mark.parametrize("null", ["permutation", "shift"])
def test_batched_cloned_and_parallel_fits_agree(null):
    units, labels = make_units(4, 40, distance=1)
    options = {"n_resamples": 2, "cv": 2, "test": "permutation", "n_permutations": 9}
    expected, *others = (
        decode_pseudo_population(
            decoder,
            units,
            labels,
            null=null,
            alpha=0.3,
            n_jobs=n_jobs,
            random_state=0,
            **options,
        )
        for decoder, n_jobs in [
            (ClonedDecoder(), 1),
            (LinearDecoder(), 1),
            (LinearDecoder(), 2),
        ]
    )
    for curve in others:
        assert_allclose(curve.scores, expected.scores)
        assert_allclose(curve.null_scores, expected.null_scores)
        assert_array_equal(curve.predictions, expected.predictions)


def test_dask_cluster_gives_the_same_result():
    distributed = pytest.importorskip("distributed")
    units, labels = make_units(4, 40, distance=1)
    options = {
        "n_resamples": 2,
        "n_permutations": 39,
        "null": "shift",
        "random_state": 0,
    }
    expected = decode_pseudo_population(LinearDecoder(), units, labels, **options)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, **cluster), joblib.parallel_config("dask"):
        curve = decode_pseudo_population(
            LinearDecoder(), units, labels, n_jobs=2, **options
        )
    assert_allclose(curve.scores, expected.scores)
    assert_allclose(curve.null_scores, expected.null_scores)


def test_drift_in_blocks_is_not_decoding():
    data = make_recordings(
        n_neurons=2, effect=0, drift=0.5, block_length=12, random_state=0
    )
    options = {"window": 25, "reduce": "sum", "n_resamples": 1, "n_permutations": 39}
    permuted, default = (
        decode_pseudo_population(
            LinearDecoder(), data.X, data.y, null=null, random_state=0, **options
        )
        for null in ("permutation", "auto")
    )
    assert permuted.significant.all()
    assert default.null == "shift"
    assert not default.significant.any()


def test_sorted_trials_with_drift_need_trial_times():
    data = make_recordings(n_neurons=2, drift=0.5, random_state=0)
    orders = [np.argsort(y, kind="stable") for y in data.y]
    X, y, trial_times = (
        [values[order] for values, order in zip(arrays, orders)]
        for arrays in (data.X, data.y, data.trial_times)
    )
    options = {
        "window": 25,
        "reduce": "sum",
        "n_resamples": 1,
        "n_permutations": 39,
        "random_state": 0,
    }
    with pytest.raises(ValueError, match=r"one run per class.*pass trial_times"):
        decode_pseudo_population(LinearDecoder(), X, y, **options)
    curve = decode_pseudo_population(
        LinearDecoder(), X, y, trial_times=trial_times, **options
    )
    assert curve.significant.all()


def test_confound_is_regressed_out():
    rng = np.random.default_rng(0)
    confounds = rng.integers(2, size=(6, 100))
    labels = list(confounds ^ (rng.random(confounds.shape) < 0.15))
    units = list(2 * confounds + rng.normal(size=confounds.shape))
    options = {"n_resamples": 1, "n_permutations": 39, "random_state": 0}
    assert decode_pseudo_population(
        LinearDecoder(), units, labels, **options
    ).significant
    curve = decode_pseudo_population(
        LinearDecoder(), units, labels, confounds=list(confounds), **options
    )
    assert curve.mean_scores[0] == pytest.approx(0.5, abs=0.1)
    assert not curve.significant


def test_callable_null_receives_the_labels_of_each_recording():
    units, labels = make_units(2, 30, distance=3)
    sizes = set()

    def permute_labels(y, rng):
        sizes.add(len(y))
        return rng.permutation(y)

    curve = decode_pseudo_population(
        LinearDecoder(),
        units,
        labels,
        null=permute_labels,
        n_resamples=1,
        n_permutations=39,
        random_state=0,
    )
    assert sizes == {len(y) for y in labels}
    assert curve.significant.tolist() == [False, True]


def test_dicts_and_string_labels_give_the_same_result():
    units, labels = make_units(3, 30, distance=1)
    options = {"n_resamples": 2, "test": None}
    expected = decode_pseudo_population(LinearDecoder(), units, labels, **options)
    named_labels = {i: np.array(["car", "face"])[labels[i]].tolist() for i in (2, 0, 1)}
    curve = decode_pseudo_population(
        LinearDecoder(),
        dict(enumerate(units)),
        named_labels,
        random_state=expected.seed,
        **options,
    )
    assert_allclose(curve.scores, expected.scores)
    assert set(curve.targets) == {"car", "face"}


def test_errors_name_the_recording():
    units, labels = (dict(zip("abc", items)) for items in make_units(3, 30, distance=0))
    rare = np.arange(len(labels["b"])) < 3
    for new_units, new_labels, options, message in [
        ({}, {"b": rare.astype(int)}, {}, "recording 'b' has 3 of class 1"),
        ({}, {"b": 0 * labels["b"]}, {}, "recording 'b' has 0 of class 1"),
        ({}, {}, {"n_trials_per_class": 99}, "n_trials_per_class=99 .*recording 'a'"),
        ({}, {}, {"n_trials_per_class": 3}, "less than cv=5"),
        ({}, {"c": labels["c"][1:]}, {}, "In recording 'c': y has shape"),
        ({"c": units["c"] * np.nan}, {}, {}, "In recording 'c': X contains NaN"),
        ({"c": units["c"][..., :1]}, {}, {}, "Recording 'c' has 1 time points"),
        ({k: X[:, 0] for k, X in units.items()}, {}, {"times": [0, 1]}, "single unit"),
        ({}, {}, {"groups": labels}, "Recording 'a' has too few groups"),
        ({}, {}, {"null": "shift", "test": "corrected_t"}, "exchangeable trials"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode_pseudo_population(
                LinearDecoder(), units | new_units, labels | new_labels, **options
            )
    with pytest.raises(ValueError, match="must be a classifier"):
        decode_pseudo_population(LinearRegressor(), units, labels)
