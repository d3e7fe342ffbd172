import tracemalloc
from types import FunctionType

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.metrics import (
    balanced_accuracy_score,
    confusion_matrix,
    f1_score,
    make_scorer,
)
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from skneuro import (
    LinearDecoder,
    LinearRegressor,
    RNNClassifier,
    RNNRegressor,
    decoding_curve,
)
from skneuro.datasets import make_widefield
from tests.common.analyses import OpaquePipeline
from tests.common.pooled import compute_pooled_score


def make_trials_with_effect(windows, n_times=10, n_classes=2, effect=3, seed=0):
    """Return 60 trials whose classes differ at the given time points only."""
    X, y = (
        np.random.default_rng(seed).normal(size=(60, 4, n_times)),
        np.arange(60) % n_classes,
    )
    for t in windows:
        X[np.arange(60), y, t] += effect
    return X, y


def compute_reference_scores(
    estimator, X, y, curve, window, step, scoring, flatten=False
):
    windows = [X[:, :, t : t + window] for t in range(0, X.shape[2] - window + 1, step)]
    windows = [w.reshape(len(X), -1) if flatten else w for w in windows]
    if isinstance(scoring, FunctionType):
        options = {"cv": curve.folds, "scoring": scoring}
        return [cross_val_score(estimator, w, y, **options).mean() for w in windows]
    return [
        compute_pooled_score(estimator, w, y, curve.folds, scoring) for w in windows
    ]


@pytest.mark.parametrize(
    "scoring",
    [
        "balanced_accuracy",
        "accuracy",
        "neg_log_loss",
        "roc_auc_ovr",
        make_scorer(f1_score, average="macro"),
    ],
)
@pytest.mark.parametrize(("n_classes", "window"), [(2, 2), (3, 2), (3, 14)])
def test_linear_curve_equals_pooled_score(scoring, n_classes, window):
    X, y = make_trials_with_effect([2, 3], n_times=17, n_classes=n_classes, effect=1)
    X, y = X[y + np.arange(60) > 20], y[y + np.arange(60) > 20]
    curve = decoding_curve(
        LinearDecoder(), X, y, window=window, step=3, cv=3, scoring=scoring, test=None
    )
    assert_allclose(
        curve.mean_scores,
        compute_reference_scores(LinearDecoder(), X, y, curve, window, 3, scoring),
    )


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (SVC(), "balanced_accuracy"),
        (SVC(), "roc_auc"),
        (SVC(), lambda model, X, y: model.decision_function(X).mean()),
        (RNNClassifier(max_epochs=3, random_state=0), "neg_log_loss"),
        (
            RNNClassifier("lstm", 8, "every_step", max_epochs=2, random_state=0),
            "neg_log_loss",
        ),
        (
            RNNClassifier(max_epochs=2, early_stopping=True, random_state=0),
            "neg_log_loss",
        ),
    ],
)
def test_other_curves_equal_pooled_score(estimator, scoring):
    X, y = make_trials_with_effect([2, 3], n_times=12, effect=1)
    curve = decoding_curve(
        estimator, X, y, window=3, step=2, cv=2, scoring=scoring, test=None
    )
    expected = compute_reference_scores(
        estimator, X, y, curve, 3, 2, scoring, isinstance(estimator, SVC)
    )
    assert_allclose(curve.mean_scores, expected, atol=1e-5)


@pytest.mark.parametrize(
    "estimator", [LinearRegressor(), RNNRegressor(max_epochs=30, random_state=0)]
)
@pytest.mark.parametrize("shape", [(60,), (60, 2)])
def test_continuous_targets(estimator, shape):
    X = np.random.default_rng(0).normal(size=(60, 2, 4))
    y = X[:, : len(shape), 3].reshape(shape)
    curve = decoding_curve(
        estimator, X, y, window=2, cv=3, null="permutation", random_state=0
    )
    assert_allclose(
        curve.mean_scores,
        compute_reference_scores(estimator, X, y, curve, 2, 2, "r2"),
        atol=1e-5,
    )
    assert (curve.scoring, curve.earliest_time) == ("r2", 3)


@pytest.mark.parametrize(("n_classes", "window"), [(2, 1), (3, 1), (2, 10)])
def test_batched_permutations_equal_cloned_fits(n_classes, window):
    X, y = make_trials_with_effect(
        [1], n_times=2 * window, n_classes=n_classes, effect=0.6
    )
    options = {"window": window, "cv": 2, "scoring": "neg_log_loss", "random_state": 0}
    options |= {"test": "permutation", "n_permutations": 39}
    fast = decoding_curve(LinearDecoder(), X[5:], y[5:], **options)
    plain = decoding_curve(
        OpaquePipeline([("decoder", LinearDecoder())]), X[5:], y[5:], **options
    )
    assert_allclose(fast.pvalues, plain.pvalues)
    assert_allclose(fast.null_scores, plain.null_scores)


def test_windows_are_labeled_with_their_last_sample():
    X, y = make_trials_with_effect([])
    curve = decoding_curve(
        LinearDecoder(), X, y, times=np.arange(10) / 10, window=4, step=3
    )
    assert_allclose(curve.times, [0.3, 0.6, 0.9])
    assert curve.scores.shape == (10, 3)


def test_area_of_perfect_decoding():
    X, y = make_trials_with_effect(range(10), effect=20)
    curve = decoding_curve(LinearDecoder(), X, y, times=np.arange(10) / 10)
    assert curve.area == pytest.approx(0.5 * 0.9)


@pytest.mark.parametrize("estimator", [LinearDecoder(), GaussianNB()])
@pytest.mark.parametrize(
    ("windows", "event_time", "earliest"),
    [
        ([1, 4, 5, 6, 9], 6.5, 4),
        ([1, 4, 5, 6, 9], None, 1),
        ([1, 4, 5, 9], 6.5, 9),
        ([1, 4, 5], 6.5, np.nan),
        ([0, 1, 2], 2, 0),
        ([], None, np.nan),
    ],
)
def test_earliest_time(estimator, windows, event_time, earliest):
    curve = decoding_curve(
        estimator,
        *make_trials_with_effect(windows),
        event_time=event_time,
        alpha=0.01,
        random_state=0,
    )
    assert curve.test == (
        "permutation" if isinstance(estimator, LinearDecoder) else "corrected_t"
    )
    assert_array_equal(curve.earliest_time, earliest)
    assert np.flatnonzero(curve.significant).tolist() == windows
    assert curve.reaches_first_window == (earliest == 0)


def test_t_tests_against_scipy():
    X, y = make_trials_with_effect([3], effect=1)
    uncorrected, corrected = (
        decoding_curve(GaussianNB(), X, y, test=t) for t in ("t_fdr", "corrected_t")
    )
    plain = stats.ttest_1samp(uncorrected.scores, 0.5, alternative="greater")
    differs = ~np.isclose(uncorrected.mean_scores, 0.5)
    assert_allclose(uncorrected.uncorrected_pvalues[differs], plain.pvalue[differs])
    assert_allclose(
        uncorrected.pvalues,
        stats.false_discovery_control(uncorrected.uncorrected_pvalues),
    )
    shrunk = plain.statistic * np.sqrt(0.1 / (0.1 + 1 / 9))
    assert_allclose(
        corrected.uncorrected_pvalues[differs], stats.t.sf(shrunk, 9)[differs]
    )


def test_leave_one_out_gives_the_pooled_balanced_accuracy():
    X = np.random.default_rng(0).normal(size=(30, 3, 1))
    y = np.arange(30) % 4 == 0
    curve = decoding_curve(GaussianNB(), X + y[:, None, None], y, cv=LeaveOneOut())
    pooled = cross_val_predict(
        GaussianNB(), X[..., 0] + y[:, None], y, cv=LeaveOneOut()
    )
    assert curve.scores.shape == (30, 1)
    assert curve.mean_scores[0] == pytest.approx(balanced_accuracy_score(y, pooled))
    assert curve.chance == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("scoring", "chance"),
    [
        ("balanced_accuracy", 0.5),
        ("accuracy", 0.8),
        ("roc_auc", 0.5),
        ("f1", 1 / 3),
        ("neg_log_loss", -stats.entropy([0.8, 0.2])),
    ],
)
def test_chance_is_the_best_guess(scoring, chance):
    y = np.arange(100) % 5 == 0
    curve = decoding_curve(DummyClassifier(), np.ones((100, 1, 2)), y, scoring=scoring)
    assert curve.chance == pytest.approx(chance)
    assert not curve.significant.any()


@pytest.mark.parametrize("test", ["permutation", "corrected_t"])
def test_sessions_remove_session_confound(test):
    rng, sessions = np.random.default_rng(0), np.arange(200) % 2
    y = rng.random(200) < 0.15 + 0.7 * sessions
    X = rng.normal(size=(200, 4, 3)) + 3 * sessions[:, None, None]
    options = {"test": test, "alpha": 0.01, "random_state": 0}
    assert decoding_curve(LinearDecoder(), X, y, **options).significant.all()
    curve = decoding_curve(LinearDecoder(), X, y, sessions=sessions, **options)
    assert not curve.significant.any()
    assert curve.chance > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_permutations": 10}, "at least 19"),
        ({"groups": np.arange(60) % 4, "cv": 2}, "cannot reach alpha"),
        ({"sessions": np.arange(60) % 2}, "one run per class"),
        ({"sessions": np.arange(60) % 2, "test": "corrected_t"}, "one run per class"),
        ({"window": 11}, "longer than the trials"),
        ({"times": np.arange(4)}, r"transposed array would fit: X.swapaxes\(1, 2\)"),
        ({"event_time": -1, "direction": "before"}, "No window ends by"),
        ({"event_time": 200}, "after the trials"),
        ({"event_time": 9.5, "direction": "after"}, "after the trials"),
        ({"n_permutations": 10**10}, "memory"),
        ({"trial_times": np.arange(5)}, "trial_times has 5 entries"),
        ({"cv": 31}, "Class 0 has 30 samples"),
        ({"groups": np.arange(60) % 5, "cv": KFold(3)}, "leak"),
        ({"scoring": "roc_auc", "cv": [(range(40), [40, 42])]}, "is undefined"),
        ({"test": "corrected_t", "cv": [(range(40), range(40, 60))]}, "2 splits"),
    ],
)
def test_invalid_parameters_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        decoding_curve(LinearDecoder(), *make_trials_with_effect([]), **options)


def test_overlapping_windows_are_not_all_copied():
    X = np.random.default_rng(0).normal(size=(20, 10, 1000))
    tracemalloc.start()
    decoding_curve(
        LinearDecoder(), X, np.arange(20) % 2, window=200, step=1, cv=2, test=None
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 200 * X.nbytes


def test_table_and_plot():
    X, y = make_trials_with_effect([0, 1, 2])
    first = decoding_curve(
        LinearDecoder(), X, y, event_time=2, alpha=0.01, random_state=0
    )
    second = decoding_curve(SVC(), X, y, event_time=2, cv=StratifiedKFold(3), test=None)
    assert_allclose(first.to_frame()["score"], first.scores.mean(axis=0))
    assert list(second.to_frame()) == ["time", "score", "std", "chance"]
    ax = second.plot(first.plot(), name="_a $^$ b")
    ax.figure.canvas.draw()
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels[:3] == ["chance", "event", "LinearDecoder, from 0 or before"]
    assert len(labels) == 4
    assert (
        ax.get_legend().get_title().get_text() == "permutation test, permutation null"
    )
    assert ax.get_xlabel().endswith("(samples)")
    (markers,) = (line for line in ax.lines if line.get_gid() == "significant")
    assert_array_equal(markers.get_xdata(), [0, 1, 2])


@pytest.mark.parametrize("onset", [-3.0, -1.0])
def test_finds_the_simulated_onset(onset):
    data = make_widefield(onset=onset, random_state=1)
    options = {"times": data.times, "window": 6, "event_time": 0, "alpha": 0.01}
    curve = decoding_curve(LinearDecoder(), data.X, data.y, random_state=0, **options)
    assert onset < curve.earliest_time <= onset + 0.4 + 1e-9


@pytest.mark.parametrize(
    "estimator",
    [LinearDecoder(), pytest.param(RNNClassifier(), marks=pytest.mark.slow)],
)
def test_lever_pulls_are_decoded_two_seconds_ahead(recording, estimator):
    data = recording("widefield_leverpull")
    options = {"times": data["times"], "groups": data["groups"], "window": 30}
    curve = decoding_curve(
        estimator, data["X"], data["y"], event_time=0, random_state=0, **options
    )
    assert curve.earliest_time < -2


def test_default_direction_finds_the_response():
    X = np.random.default_rng(0).normal(size=(400, 4, 10))
    y = np.arange(400) % 2
    X[:, 0, [0, 6, 7, 8, 9]] += 3 * y[:, np.newaxis]
    options = {"event_time": 3, "alpha": 0.01, "random_state": 0}
    with pytest.warns(UserWarning, match="direction='after'"):
        before = decoding_curve(LinearDecoder(), X, y, direction="before", **options)
    assert np.isnan(before.earliest_time)
    curve = decoding_curve(LinearDecoder(), X, y, **options)
    assert (curve.direction, curve.earliest_time) == ("after", 6)
    lower, upper = curve.onset_interval
    assert 3 <= lower <= 5 < upper <= 6


@pytest.mark.parametrize("estimator", [LinearDecoder(), GaussianNB()])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_predictions_equal_cross_val_predict(estimator, scoring):
    X, y = make_trials_with_effect([1], n_times=3, n_classes=3, effect=2)
    y = np.array(["up", "left", "down"], dtype=object)[y]
    curve = decoding_curve(estimator, X, y, scoring=scoring, n_permutations=19)
    expected = cross_val_predict(estimator, X[:, :, 1], y, cv=curve.folds)
    assert_array_equal(curve.predictions[:, 1], expected)
    assert_array_equal(curve.get_confusion_matrix(1.2), confusion_matrix(y, expected))
    with pytest.raises(ValueError, match="outside the curve"):
        curve.get_confusion_matrix(500)


def test_repeated_splits_give_one_prediction_per_test():
    X, y = make_trials_with_effect([0], n_times=1, effect=20)
    cv = ShuffleSplit(4, test_size=30, random_state=0)
    curve = decoding_curve(LinearDecoder(), X, y, cv=cv, test=None)
    tested = np.concatenate([test for _, test in curve.folds])
    assert_array_equal(curve.trial_indices, np.sort(tested))
    assert_array_equal(curve.predictions[:, 0], y[curve.trial_indices])


@pytest.mark.parametrize("estimator", [LinearDecoder(), SVC()])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_reduce_equals_reducing_beforehand(estimator, reduce):
    X, y = make_trials_with_effect([2, 3], n_times=12, effect=1)
    reduced = getattr(np, reduce)(X.reshape(60, 4, 4, 3), axis=3)
    options = {"cv": 3, "scoring": "roc_auc", "test": None}
    assert_allclose(
        decoding_curve(estimator, X, y, window=3, reduce=reduce, **options).scores,
        decoding_curve(estimator, reduced, y, **options).scores,
    )


def test_params_reach_the_estimator():
    X, y = make_trials_with_effect([0], n_times=1, effect=1)
    params = {"sample_weight": np.random.default_rng(0).exponential(size=60)}
    options = {"scoring": "neg_log_loss", "params": params}
    curve = decoding_curve(LinearDecoder(), X, y, test=None, **options)
    expected = cross_val_score(LinearDecoder(), X, y, cv=curve.folds, **options)
    assert_allclose(curve.scores[:, 0], expected)


@pytest.mark.parametrize("cv", [10, LeaveOneOut()])
@pytest.mark.parametrize("test", [None, "corrected_t", "permutation"])
def test_accuracy_of_equal_classes_has_chance_one_half(cv, test):
    X, y = make_trials_with_effect([], n_times=4)
    curve = decoding_curve(
        LinearDecoder(),
        X[:50],
        y[:50],
        scoring="accuracy",
        cv=cv,
        test=test,
        random_state=0,
    )
    assert curve.chance == pytest.approx(0.5, abs=0.03)


def test_chance_agrees_with_the_null_for_unequal_classes():
    X, _ = make_trials_with_effect([], n_times=4)
    y = np.arange(60) % 5 == 0
    X[y, :, 3] += 1
    curve = decoding_curve(LinearDecoder(), X, y, scoring="accuracy", random_state=0)
    assert curve.chance == pytest.approx(curve.null_scores.mean())
    assert curve.significant[3]
    assert (curve.mean_scores[curve.significant] > curve.chance).all()


def test_recorded_seed_reproduces_the_result():
    X, y = make_trials_with_effect([1], n_times=2)
    first = decoding_curve(LinearDecoder(), X, y, n_permutations=19)
    second = decoding_curve(
        LinearDecoder(), X, y, n_permutations=19, random_state=first.seed
    )
    assert_array_equal(first.null_scores, second.null_scores)
    assert first.parameters["estimator"] == "LinearDecoder()"


@pytest.mark.parametrize("estimator", [LinearDecoder(), GaussianNB()])
def test_ragged_windows_use_the_trials_that_reach_them(estimator):
    X, y = make_trials_with_effect([1, 3], n_times=6)
    lengths = np.repeat([2, 4, 5, 6], [10, 20, 26, 4])
    trials = [trial[:, :length] for trial, length in zip(X, lengths)]
    curve = decoding_curve(estimator, trials, y, cv=5, alpha=0.01, random_state=0)
    assert_array_equal(curve.to_frame()["n_trials"], [60, 60, 50, 50, 30])
    assert_array_equal(np.flatnonzero(curve.significant), [1, 3])
    expected = decoding_curve(estimator, X[10:, :, 3], y[10:], cv=5, test=None)
    assert_allclose(curve.scores[:, 3], expected.scores[:, 0])
    assert_array_equal(curve.has_prediction[:, 3], lengths > 3)
    assert_array_equal(curve.get_confusion_matrix(3), expected.get_confusion_matrix(0))


@pytest.mark.parametrize("width", [3.4, 6.4])
def test_legend_neither_covers_nor_shrinks_the_axes(width):
    X, y = make_trials_with_effect([0, 1, 2])
    figure, ax = plt.subplots(figsize=(width, 3), layout="constrained")
    for estimator in (LinearDecoder(), GaussianNB()):
        decoding_curve(estimator, X, y, event_time=2, n_permutations=99).plot(ax)
    figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert legend.y0 >= ax.bbox.y1 - 1
    assert legend.x1 <= figure.bbox.x1
    assert ax.bbox.width > 0.7 * figure.bbox.width
