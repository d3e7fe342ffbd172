import pickle
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    cross_val_score,
)
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from skneuro import (
    ChannelScaler,
    LinearDecoder,
    LinearRegressor,
    RegionTimeOccluder,
    decoding_curve,
)
from tests.common.pooled import compute_pooled_score


@pytest.fixture
def data():
    """Trials in which only channel 1, at times 4 to 7, separates the classes."""
    X = np.random.default_rng(0).normal(size=(80, 4, 10))
    y = np.arange(80) % 2
    X[y == 1, 1, 4:8] += 2
    X.flags.writeable = False
    return X, y


def find_best_cell(occluder):
    return np.unravel_index(occluder.importances_.argmax(), occluder.importances_.shape)


def test_attributes(data):
    times = np.arange(10) / 10 - 0.5
    occluder = RegionTimeOccluder(LinearDecoder(), 4, regions=list("zyzx"), times=times)
    occluder.set_params(scoring="neg_log_loss").fit(*data)
    assert occluder.region_names_.tolist() == ["z", "y", "x"]
    assert occluder.windows_.tolist() == [[0, 4], [4, 8], [8, 10]]
    assert_allclose(occluder.window_times_, [-0.2, 0.2, 0.4])
    assert find_best_cell(occluder) == (1, 1)
    assert occluder.importances_.min() < 0
    folds = decoding_curve(LinearDecoder(), *data, cv=5, test=None).folds
    scores = cross_val_score(LinearDecoder(), *data, cv=folds, scoring="neg_log_loss")
    assert_allclose(occluder.split_scores_, scores)
    assert occluder.split_importances_.shape == (5, 3, 3)
    assert occluder.relative_importances_[1, 1] > 1
    assert np.argwhere(occluder.significant_).tolist() == [[1, 1]]


def test_region_formats_are_equivalent(data):
    def fit_regions(regions):
        return RegionTimeOccluder(LinearDecoder(), 5, regions=regions).fit(*data)

    expected = fit_regions(["b", "a", "b", "c"]).importances_
    for regions in (
        pd.Series([7, 2, 7, 5], index=[3, 2, 1, 0], dtype="category"),
        {"b": [2, 0, 0], "a": 1, "c": [-1]},
        {"b": slice(0, 3, 2), ("a", 1): {1}, 3: np.arange(4) == 3},
    ):
        assert_allclose(fit_regions(regions).importances_, expected)
    overlapping = fit_regions({"b": [0, 2], "all": range(4), "a": [1]})
    assert_allclose(overlapping.importances_[[0, 2]], expected[:2])


def test_epochs_give_times_and_names(data):
    mne = pytest.importorskip("mne")
    X, y = data
    info = mne.create_info(["Fz", "Cz", "Pz", "Oz"], 10.0, "eeg")
    epochs = mne.EpochsArray(X * 1e-6, info, tmin=-0.2, verbose=False)
    occluder = RegionTimeOccluder(LinearDecoder(), 4).fit(epochs, y)
    assert occluder.region_names_.tolist() == epochs.ch_names
    assert_allclose(occluder.window_times_, [0.1, 0.5, 0.7])
    assert_allclose(occluder.importances_, clone(occluder).fit(X, y).importances_)
    named = clone(occluder).set_params(regions={"center": ["Cz"]}).fit(epochs, y)
    assert_allclose(named.importances_[0], occluder.importances_[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [LinearDecoder(), LogisticRegression(), SVC()])
def test_dataframe_columns_are_regions(data, estimator):
    frame = pd.DataFrame(data[0][:, :, 5], columns=list("abcd"))
    occluder = RegionTimeOccluder(estimator).fit(frame, data[1])
    assert occluder.region_names_[find_best_cell(occluder)[0]] == "b"
    assert occluder.score(frame, data[1]) > 0.7


def test_only_the_mean_baseline_is_invariant_to_an_offset(data):
    X, y = data
    occluder = RegionTimeOccluder(LinearDecoder())
    centered = occluder.fit(X, y).importances_
    assert_allclose(occluder.fit(X + 1000, y).importances_, centered, atol=1e-8)
    assert np.abs(centered[[0, 2, 3]]).max() < 0.1
    occluder.set_params(baseline="zero").fit(X + 1000, y)
    assert occluder.importances_[[0, 2, 3]].min() > 1


def test_keep_finds_a_redundant_copy(data):
    X, y = data[0].copy(), data[1]
    X[y == 1, 1, 4:8] += 4
    X[:, 3] = X[:, 1]
    occluder = RegionTimeOccluder(LinearDecoder(), scoring="accuracy")
    assert np.abs(occluder.fit(X, y).importances_).max() == 0
    kept = occluder.set_params(mode="keep").fit(X, y).importances_[:, 0]
    assert_allclose(kept[[1, 3]], 0.5)
    assert kept[[0, 2]].max() < 0.2


@pytest.mark.parametrize("mode", ["remove", "keep"])
def test_permutation_baseline(data, mode):
    options = {"baseline": "permutation", "mode": mode, "random_state": 0}
    occluder = RegionTimeOccluder(LinearDecoder(), 4, **options).fit(*data)
    assert find_best_cell(occluder) == (1, 1)
    assert_array_equal(clone(occluder).fit(*data).importances_, occluder.importances_)
    other = clone(occluder).set_params(random_state=1).fit(*data)
    assert not np.allclose(other.importances_, occluder.importances_)


def test_prefit(data):
    X, y = data
    model = SVC().fit(X[:40].reshape(40, -1), y[:40])
    before = pickle.dumps(model)
    occluder = RegionTimeOccluder(model, 4, cv="prefit").fit(X[40:], y[40:])
    assert pickle.dumps(model) == before
    assert occluder.estimator_ is model
    hidden = X[40:].copy()
    hidden[:, 1, 4:8] = hidden[:, 1, 4:8].mean(axis=0)
    proba = 1 / (1 + np.exp(-model.decision_function(hidden.reshape(40, -1))))
    assert_allclose(occluder.occluded_scores_[0, 1, 1], -log_loss(y[40:], proba))
    with pytest.raises(ValueError, match="label 2"):
        occluder.fit(X, y + 1)
    with pytest.raises(ValueError, match="swapped"):
        occluder.set_params(estimator=LinearDecoder().fit(X, y)).fit(X.mT, y)
    with pytest.raises(ValueError, match="not fitted"):
        occluder.set_params(estimator=SVC()).fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (GaussianNB(), "neg_tempered_log_loss"),
        (RidgeClassifier(), "neg_tempered_log_loss"),
        (OutputCodeClassifier(GaussianNB(), code_size=4), "balanced_accuracy"),
        (SVC(decision_function_shape="ovo"), "balanced_accuracy"),
    ],
)
def test_default_scoring_depends_on_available_methods(data, estimator, scoring):
    X = data[0]
    labels = np.array(["left", "up", "right", "up"])[np.arange(80) % 4]
    occluder = RegionTimeOccluder(estimator, 4, random_state=0).fit(X, labels)
    assert occluder.scoring_ == scoring
    assert find_best_cell(occluder) == (1, 1)


def test_temperature_exceeds_one_only_for_a_confident_model(data):
    X, y = data
    model = LogisticRegression().fit(X[:40].reshape(40, -1), y[:40])
    model.intercept_[:] = 0
    log_odds = model.decision_function(X[40:].reshape(40, -1))
    model.coef_ /= np.sqrt(np.mean(log_odds**2))
    occluder = RegionTimeOccluder(model, 4, cv="prefit")
    plain = RegionTimeOccluder(model, 4, cv="prefit", scoring="neg_log_loss")
    assert occluder.fit(X[40:], y[40:]).temperatures_ == [1]
    model.coef_ *= 3
    expected = plain.fit(X[40:], y[40:]).importances_
    model.coef_ *= 50
    assert_allclose(occluder.fit(X[40:], y[40:]).temperatures_, [50])
    assert_allclose(occluder.importances_, expected)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_regression(data, n_outputs):
    X = data[0]
    y = X[:, [2, 0][:n_outputs], :4].sum(axis=2).squeeze()
    occluder = RegionTimeOccluder(
        LinearRegressor(), 4, cv=KFold(), null="permutation"
    ).fit(X, y)
    # Without its cell, an output is predicted by its mean instead of exactly.
    expected = np.zeros((4, 3))
    for channel, target in zip([2, 0], y.reshape(80, -1).T):
        r2_of_mean = compute_pooled_score(
            DummyRegressor(), X, target, list(KFold().split(X)), "r2"
        )
        expected[channel, 0] = (1 - r2_of_mean) / n_outputs
    assert_allclose(occluder.importances_, expected, atol=1e-3)
    assert occluder.predict(X).shape == y.shape


def test_warns_at_chance_and_only_then(data):
    n_warnings = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = rng.permutation(80) < 16 if seed % 2 else rng.normal(size=80)
        estimator = RidgeClassifier() if seed % 2 else Ridge()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            RegionTimeOccluder(estimator, cv=3).fit(data[0], y)
        n_warnings += any(
            "at chance" in str(w.message) and w.filename == __file__ for w in caught
        )
    assert n_warnings >= 18
    with warnings.catch_warnings(action="error"):
        RegionTimeOccluder(LinearDecoder(), cv=LeaveOneOut()).fit(*data)


def test_groups_prevent_leakage():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(30), 4)
    X, y = rng.normal(size=(30, 5, 10))[groups], groups % 2
    with warnings.catch_warnings(action="error"):
        RegionTimeOccluder(LinearDecoder()).fit(X, y)
    with pytest.warns(UserWarning, match="at chance"):
        RegionTimeOccluder(LinearDecoder()).fit(X, y, groups=groups)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_nested_search_through_a_pipeline(data, routing):
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1, 10]}, cv=GroupKFold(2))
    groups = np.arange(80) // 8
    with config_context(enable_metadata_routing=routing):
        occluder = RegionTimeOccluder(search, 4, cv=2)
        if routing:
            occluder.set_fit_request(groups=True)
        name = "groups" if routing else "regiontimeoccluder__groups"
        pipeline = make_pipeline(ChannelScaler(), occluder).fit(*data, **{name: groups})
    assert find_best_cell(pipeline[-1]) == (1, 1)


def test_predicts_as_the_estimator_does(data):
    X, y = data
    weights = np.linspace(0.1, 2, 80)
    rows = X.reshape(80, -1)
    model = LogisticRegression().fit(rows, y, sample_weight=weights)
    occluder = RegionTimeOccluder(LogisticRegression()).fit(X, y, sample_weight=weights)
    assert_allclose(occluder.predict_proba(X), model.predict_proba(rows))
    calibrated = CalibratedClassifierCV(RegionTimeOccluder(SVC(), cv=2), cv=2).fit(X, y)
    plain = CalibratedClassifierCV(SVC(), cv=2).fit(rows, y)
    assert_allclose(calibrated.predict_proba(X), plain.predict_proba(rows))


@pytest.mark.parametrize("final", [SVC(), LogisticRegression(), LinearDecoder()])
def test_in_place_estimator_does_not_modify_input(data, final):
    X, y = data[0] + 5, data[1]
    maps = [
        RegionTimeOccluder(make_pipeline(StandardScaler(copy=copy), final), 4, cv=2)
        .fit(X, y)
        .importances_
        for copy in (True, False)
    ]
    assert_allclose(*maps)
    assert_array_equal(X, data[0] + 5)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_gives_the_serial_result(data, backend):
    for estimator in ExtraTreeClassifier(max_features=None), LinearDecoder():
        options = {"baseline": "permutation", "n_repeats": 2, "random_state": 0}
        serial = RegionTimeOccluder(estimator, 2, cv=2, **options).fit(*data)
        with parallel_config(backend=backend):
            parallel = clone(serial).set_params(n_jobs=2).fit(*data)
        assert_array_equal(parallel.split_importances_, serial.split_importances_)


@pytest.mark.parametrize("estimator", [LinearDecoder(), GaussianNB()])
def test_peak_memory_is_independent_of_cell_count(estimator):
    X = np.random.default_rng(0).normal(size=(100, 20, 20))
    y = np.arange(100) % 2
    X[y == 1] += 1
    occluder = RegionTimeOccluder(estimator, 1, cv=2)
    tracemalloc.start()
    with config_context(working_memory=0.25):
        occluder.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes  # A copy for each of the 400 cells would be 200.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": list("abcdefghij")}, "transposed array would fit"),
        ({"regions": ["a", "b", np.nan, "c"]}, "missing"),
        ({"regions": "abcd"}, "one name per channel"),
        ({"regions": {}}, "empty"),
        ({"regions": {"a": []}}, "'a' has no channels"),
        ({"regions": {"a": [4]}}, "among the 4 channels"),
        ({"regions": {"a": [True, False]}}, "among the 4 channels"),
        ({"regions": {"a": ["Cz"]}}, "no channel of that name"),
        ({"times": np.arange(4)}, "transposed array would fit"),
        ({"window": 11}, "longer than the trials"),
        ({"window": 0.5}, "'window' parameter"),
        ({"cv": 41}, "fewer than the 41 folds"),
        (
            {"cv": [(range(70), [70])], "scoring": "roc_auc", "test": None},
            "is undefined",
        ),
        ({"cv": LeaveOneOut(), "baseline": "permutation"}, "two held-out trials"),
    ],
)
def test_a_failed_fit_names_the_cause_and_changes_nothing(data, options, message):
    X, y = data
    occluder = RegionTimeOccluder(LinearDecoder()).fit(X[:, :2], y)
    expected = occluder.predict(X[:, :2])
    with pytest.raises(ValueError, match=message):
        occluder.set_params(**options).fit(X, y)
    assert_array_equal(occluder.predict(X[:, :2]), expected)


def test_linear_occlusion_needs_neither_torch_nor_matplotlib():
    code = """
import sys, numpy as np, skneuro as sk
X = np.random.default_rng(0).normal(size=(40, 2, 4))
sk.RegionTimeOccluder(sk.LinearDecoder(), 2).fit(X, X[:, 0, 0] > 0)
sk.time_sweep(sk.LinearDecoder(), X, X[:, 0, 0] > 0, widths=2)
print(sorted({"torch", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"


@pytest.mark.parametrize("estimator", [LinearDecoder(), LinearRegressor(), SVC()])
def test_fitted_scoring_is_a_valid_scoring(data, estimator):
    occluder = RegionTimeOccluder(estimator, 4, cv=2).fit(*data)
    repeated = clone(occluder).set_params(scoring=occluder.scoring_).fit(*data)
    assert_array_equal(repeated.importances_, occluder.importances_)


def test_prefit_matches_channels_by_name(data):
    frame = pd.DataFrame(data[0][:, :, 5], columns=list("abcd"))
    frozen = FrozenEstimator(LinearDecoder().fit(frame + 0.1, data[1]))
    expected = RegionTimeOccluder(frozen, cv="prefit").fit(frame, data[1])
    actual = clone(expected).fit(frame[list("cadb")], data[1])
    assert actual.region_names_.tolist() == list("cadb")
    assert_allclose(actual.importances_, expected.importances_[[2, 0, 3, 1]])
    assert_array_equal(actual.predict(frame), expected.predict(frame))


def test_single_column_target_keeps_its_shape(data):
    y = data[0][:, 0, :1]
    assert (
        RegionTimeOccluder(LinearRegressor()).fit(data[0], y).predict(data[0]).shape
        == y.shape
    )
