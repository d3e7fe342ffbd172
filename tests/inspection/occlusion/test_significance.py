"""P-values of occlusion maps, under the designs that recordings have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut

from benchmarks.calibration.calibrate_inspection import (
    has_false_positive,
    is_signal_detected,
)
from benchmarks.calibration.designs import simulate_recording
from benchmarks.calibration.harness import (
    Case,
    compute_max_rate,
    run_seeds,
)
from skneuro import (
    CircularRegressor,
    LinearDecoder,
    NoValidTestError,
    RegionTimeOccluder,
)

pytestmark = pytest.mark.filterwarnings("ignore:The intact model is at chance")
MODES = ["remove", "keep", "refit"]


def fit_occluder(X, y, estimator=None, metadata=None, **options):
    options = {"n_permutations": 199, "random_state": 0, **options}
    occluder = RegionTimeOccluder(estimator or LinearDecoder(), **options)
    return occluder.fit(X, y, **(metadata or {}))


def make_trials(n_trials=200, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_trials, 4, 1))
    return X, np.random.default_rng(seed + 1).permutation(n_trials) % 2


@pytest.mark.parametrize("mode", ["remove", "keep"])
def test_false_positive_rate(mode):
    conditions = [
        ("blocks", "random walk", {}),
        ("Markov", "AR drift", {}),
        ("sessions", "AR drift", {}),
        ("overlapping", "no drift", {}),
        ("independent", "no drift", {"shared_noise": 1.0, "distance": 2}),
    ]

    def run_condition(seed):
        design, activity, options = conditions[seed % len(conditions)]
        return has_false_positive(seed, design, activity, mode=mode, **options)

    outcomes = run_seeds(Case("", "", run_condition), range(75))
    assert np.isnan(outcomes).mean() < 0.1
    assert np.nanmean(outcomes) <= compute_max_rate(75)


@pytest.mark.parametrize("mode", MODES)
def test_detects_an_informative_cell(mode):
    options = {"mode": mode, "distance": 1.5}
    assert is_signal_detected(0, "independent", "AR drift", **options)
    assert is_signal_detected(0, "sorted", "AR drift", **options)


def test_suppressor_is_important_but_not_significant():
    X, y = make_trials(400)
    X[:, 0] = 3 * X[:, 1] + 0.3 * X[:, 0] + 2 * y[:, np.newaxis]
    X[:, 1] *= 3
    removed, kept, refitted = (fit_occluder(X, y, mode=mode) for mode in MODES)
    assert removed.importances_[:2].min() > 0.5
    assert kept.importances_[0] < 0
    assert np.flatnonzero(removed.significant_).tolist() == [0]
    assert not kept.significant_.any()
    assert np.flatnonzero(refitted.significant_).tolist() == [0]


def test_refit_finds_all_redundant_regions():
    X, y = make_trials()
    X[:, :3] = X[:, :1] + 0.05 * X[:, 1:] + y[:, np.newaxis, np.newaxis]
    significant = fit_occluder(X, y, mode="refit").significant_
    assert np.flatnonzero(significant).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "remove"},
        {"mode": "keep"},
        {"mode": "refit"},
        {"baseline": "permutation"},
        {"cv": LeaveOneGroupOut(), "test": None},
    ],
    ids=str,
)
def test_session_offset_has_no_importance(options):
    rng = np.random.default_rng(0)
    sessions = np.repeat(np.arange(4), 60)
    y = rng.random(240) < np.where(sessions % 2, 0.8, 0.2)
    X = rng.normal(size=(240, 4, 1))
    X[:, 2, 0] += 4 * (sessions % 2)
    X[:, 0, 0] += 1.2 * y
    assert fit_occluder(X, y, null="permutation").importances_[2] > 0.06
    metadata = {"sessions": sessions, "groups": sessions if "cv" in options else None}
    occluder = fit_occluder(X, y, metadata=metadata, **options)
    assert occluder.importances_[2] < 0.03 < occluder.importances_[0]
    assert not occluder.significant_[2]


@pytest.mark.parametrize("mode", ["remove", "refit"])
def test_trial_times_restore_the_recording_order(mode):
    data = simulate_recording("blocks", "random walk", 1, distance=1.5)
    expected = fit_occluder(data.X, data.y, mode=mode)
    order = np.random.default_rng(0).permutation(len(data.y))
    actual = fit_occluder(
        data.X[order], data.y[order], metadata={"trial_times": order}, mode=mode
    )
    assert_allclose(actual.importances_, expected.importances_, atol=1e-8)
    assert_allclose(actual.pvalues_, expected.pvalues_, atol=0.02)


def test_two_blocks_with_drift_have_no_test():
    X = simulate_recording("independent", "random walk", 0).X
    y = np.arange(200) // 100
    for mode in ("remove", "refit"):
        with pytest.raises(NoValidTestError, match="one run per class"):
            fit_occluder(X, y, mode=mode)
        occluder = fit_occluder(X, y, mode=mode, test=None)
        assert np.isnan(occluder.pvalues_).all()
        assert np.isfinite(occluder.importances_).all()
    assert np.isfinite(fit_occluder(X, y, null="permutation").pvalues_).all()


def test_shuffled_folds_under_drift_have_no_test():
    data = simulate_recording("blocks", "random walk", 0)
    with pytest.raises(NoValidTestError, match="interleave"):
        fit_occluder(data.X, data.y, cv=KFold(shuffle=True, random_state=0))


def test_too_few_groups_have_no_test():
    X, y = make_trials()
    with pytest.raises(NoValidTestError, match="4 independent blocks"):
        fit_occluder(X, y, metadata={"groups": np.arange(200) % 4}, cv=2)


def test_test_changes_no_importance_and_scoring_changes_no_pvalue():
    X, y = make_trials()
    X[:, 1, 0] += 0.5 * y
    occluder = fit_occluder(X, y)
    untested = clone(occluder).set_params(test=None).fit(X, y)
    assert_array_equal(untested.importances_, occluder.importances_)
    assert (untested.result_.test, occluder.result_.null) == (None, "sign_flip")
    accuracy = clone(occluder).set_params(scoring="accuracy").fit(X, y)
    assert_allclose(accuracy.pvalues_, occluder.pvalues_)


def test_constant_channel_has_a_pvalue_of_one():
    X, y = make_trials(60)
    X[:, 0, 0] += 3 * y
    X[:, 3] = 0.1
    pvalues = fit_occluder(X, y, cv=LeaveOneOut()).pvalues_
    assert pvalues[0] <= 0.05
    assert pvalues[3] == 1


@pytest.mark.parametrize("mode", MODES)
def test_outputs_count_equally_whatever_their_units(mode):
    X, _ = make_trials()
    y = (X[:, :2, 0] + make_trials(seed=5)[0][:, :2, 0]) * [1e-3, 1e3]
    significant = fit_occluder(X, y, Ridge(), mode=mode).significant_
    assert np.flatnonzero(significant).tolist() == [0, 1]


@pytest.mark.parametrize("mode", MODES)
def test_angles_are_scored_on_the_circle(mode):
    X, _ = make_trials()
    degrees = np.random.default_rng(1).uniform(0, 360, 200)
    X[:, :2, 0] += 3 * np.column_stack(
        [np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]
    )
    options = {"regions": list("aabc"), "mode": mode}
    occluder = fit_occluder(X, degrees, CircularRegressor(period=360), **options)
    assert occluder.significant_.ravel().tolist() == [True, False, False]
    assert 0.8 < occluder.score_ < 1
    rotated = clone(occluder).set_params(scoring=occluder.scoring_)
    rotated.fit(X, degrees + 360 * (np.arange(200) % 2))
    assert_allclose(rotated.importances_, occluder.importances_, atol=1e-8)
