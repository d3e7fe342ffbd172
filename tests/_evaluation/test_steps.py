"""The data steps, and the metadata that reaches an estimator through them."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skneuro import (
    CircularRegressor,
    LinearDecoder,
    LinearRegressor,
    PoissonDecoder,
    RegionTimeOccluder,
    decoding_curve,
    temporal_generalization,
)
from skneuro._evaluation.batch import BatchPlan
from skneuro._evaluation.options import AnalysisOptions
from skneuro._evaluation.task import make_task

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3, 2)).cumsum(axis=0)
Y = RNG.normal(size=120).cumsum()
LABELS = np.arange(120) // 10 % 2
SESSIONS = np.arange(120) // 60
CONFOUNDS = {
    "categories": RNG.choice(list("abc"), 120),
    "continuous": RNG.normal(size=120),
    "several": RNG.normal(size=(120, 3)),
    "mixed": pd.DataFrame({"a": RNG.choice(list("ab"), 120), "b": RNG.random(120)}),
}


def make_workload(estimator, X, y, **options):
    options = AnalysisOptions(cv=4, **options)
    return make_task(estimator, X, y, options, windows=np.array([[0, 2]])).workload


@pytest.mark.parametrize("data", [X, np.abs(X), X.astype(np.float32)])
@pytest.mark.parametrize("sessions", [None, SESSIONS])
@pytest.mark.parametrize("null", ["shift", "permutation"])
@pytest.mark.parametrize("confounds", [None, *CONFOUNDS])
def test_no_test_trial_changes_the_training_data(data, sessions, null, confounds):
    options = {
        "null": null,
        "sessions": sessions,
        "confounds": CONFOUNDS.get(confounds),
    }
    for split in (0, 2):
        batch = make_workload(LinearDecoder(), data, LABELS, **options).prepare_split(
            split
        )
        (train,), (test,) = batch.train_indices, batch.test_indices
        changed = data.copy()
        changed[test] += 100
        workload = make_workload(LinearDecoder(), changed, LABELS, **options)
        actual = workload.prepare_split(split).X
        assert_allclose(actual[train], batch.X[train], atol=1e-4)
        assert actual.dtype == data.dtype


@pytest.mark.parametrize("kind", ["categories", "continuous"])
def test_confounds_are_regressed_out_by_least_squares_on_the_training_trials(kind):
    confounds = CONFOUNDS[kind]
    workload = make_workload(
        LinearDecoder(), X, LABELS, null="permutation", confounds=confounds
    )
    batch = workload.prepare_split(1)
    (train,) = batch.train_indices
    if kind == "categories":
        columns = confounds[:, np.newaxis] == list("abc")
    else:
        knots = [-np.inf, *np.quantile(confounds, [0.2, 0.5, 0.8])]
        columns = np.c_[np.ones(120), np.maximum.outer(confounds, knots)]
    values = X.reshape(120, -1)
    fitted = columns @ np.linalg.lstsq(1.0 * columns[train], values[train])[0]
    expected = values - fitted + values[train].mean(axis=0)
    assert_allclose(batch.X.reshape(120, -1), expected, atol=1e-8)


def test_confound_regression_keeps_counts_non_negative_for_a_count_decoder():
    counts = np.random.default_rng(0).poisson(1, X.shape).astype(float)
    options = {"confounds": CONFOUNDS["continuous"], "null": "shift"}
    minima = [
        make_workload(decoder, counts, LABELS, **options).prepare_split(0).X.min()
        for decoder in (PoissonDecoder(), LinearDecoder())
    ]
    assert minima[1] < 0 == minima[0]


def fit_cubic(values, rows):
    positions = np.arange(len(values))
    return Polynomial.fit(positions[rows], values[rows], 3)(positions)


@pytest.mark.parametrize("split", range(4))
def test_trends_are_cubics_of_the_training_trials_and_of_all_trials(split):
    batch = make_workload(LinearRegressor(), X, Y, null="shift").prepare_split(split)
    (train,), (test,) = batch.train_indices, batch.test_indices
    assert_array_equal(test, np.arange(30) + 30 * split)
    scale = Y.std() / (Y - fit_cubic(Y, slice(None))).std()
    for rows, fitted_rows in [(train, train), (test, slice(None))]:
        values = X[:, 1, 1]
        expected = values - fit_cubic(values, fitted_rows) + values[train].mean()
        assert_allclose(batch.X[rows, 1, 1], expected[rows])
        expected = Y.mean() + scale * (Y - fit_cubic(Y, fitted_rows))
        assert_allclose(batch.target_sets[0, rows, 0], expected[rows])


def test_each_session_loses_its_own_trend_and_offset():
    time = np.tile(np.linspace(-1, 1, 60), 2)
    drift = np.where(SESSIONS, 5 + time**3, -2 * time)[:, np.newaxis, np.newaxis]
    workload = make_workload(LinearDecoder(), drift + 0 * X, LABELS, sessions=SESSIONS)
    batch = workload.prepare_split(1)
    assert_allclose(batch.X, drift[batch.train_indices[0]].mean())


def test_counts_are_divided_by_their_trend():
    rng = np.random.default_rng(0)
    rates = np.linspace(3, 0.6, 4000)[:, np.newaxis, np.newaxis] * [[1, 1], [0, 0]]
    counts = rng.poisson(rates).astype(float)
    labels = np.arange(4000) // 100 % 2
    batch = make_workload(PoissonDecoder(), counts, labels).prepare_split(1)
    assert_array_equal(batch.X == 0, counts == 0)
    level = counts[batch.train_indices[0], 0].mean()
    assert_allclose(batch.X[:, 0].reshape(4, -1).mean(axis=1), level, rtol=0.03)


@pytest.mark.parametrize("lower", [0, -180])
def test_fast_angles_keep_their_range_and_nearly_their_values(lower):
    rng = np.random.default_rng(0)
    angles = rng.normal(40, 10, 2000).cumsum() % 360 + lower
    X = rng.normal(size=(2000, 2, 1))
    curve = decoding_curve(
        CircularRegressor(period=360), X, angles, test=None, null="shift"
    )
    assert lower <= curve.targets.min() < curve.targets.max() <= lower + 360
    assert np.cos(np.radians(curve.targets - angles)).min() > 0.995


def test_joined_splits_give_the_data_of_separate_splits():
    workload = make_workload(LinearRegressor(), X, Y, sessions=SESSIONS, null="shift")
    block = workload.partition(BatchPlan(1, 0, is_single_task=True), n_jobs=1)[0]
    ((_, joined),) = workload.iter_block_batches(block, is_joined=True)
    for split in range(4):
        expected = workload.prepare_split(split)
        for side in ("train_indices", "test_indices"):
            rows, (expected_rows,) = (
                getattr(joined, side)[split],
                getattr(expected, side),
            )
            assert_array_equal(joined.X[rows], expected.X[expected_rows])
            assert_array_equal(
                joined.target_sets[:, rows], expected.target_sets[:, expected_rows]
            )
            assert_array_equal(
                joined.metadata["sessions"][rows], SESSIONS[expected_rows]
            )


class SessionOffsetRemover(TransformerMixin, BaseEstimator):
    """Subtracts 1000 times the session, and counts its fits."""

    n_fits = 0

    def fit(self, X, y=None, sessions=None):
        type(self).n_fits += 1
        self.is_fitted_ = True
        return self

    def transform(self, X, sessions=None):
        return X - 1000 * sessions[:, np.newaxis]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("final_step", [LinearRegressor(), Ridge()])
def test_sessions_reach_transform_on_every_path(final_step, routing):
    shifted = X + 1000 * SESSIONS[:, np.newaxis, np.newaxis]
    options = {"cv": 3, "null": "permutation", "random_state": 0, "flatten": True}

    def run_analyses(estimator, X):
        curve = decoding_curve(
            estimator,
            X,
            Y,
            sessions=SESSIONS,
            test="permutation",
            n_permutations=19,
            **options,
        )
        matrix = temporal_generalization(estimator, X, Y, sessions=SESSIONS, **options)
        occluder = RegionTimeOccluder(estimator, 1, **options).fit(
            X, Y, sessions=SESSIONS
        )
        return curve.null_scores, matrix.scores, occluder.split_importances_

    with config_context(enable_metadata_routing=routing):
        remover = SessionOffsetRemover()
        if routing:
            remover.set_fit_request(sessions=True).set_transform_request(sessions=True)
        actual = run_analyses(make_pipeline(remover, final_step), shifted)
        for values, expected in zip(actual, run_analyses(final_step, X)):
            assert_allclose(values, expected, atol=1e-6)


@pytest.mark.parametrize("final_step", [LinearRegressor(), Ridge(solver="svd")])
def test_transformer_that_ignores_the_targets_is_not_refitted_per_surrogate(final_step):
    SessionOffsetRemover.n_fits = 0
    pipeline = make_pipeline(SessionOffsetRemover(), final_step)
    options = {
        "cv": 3,
        "test": "permutation",
        "n_permutations": 63,
        "null": "permutation",
    }
    decoding_curve(pipeline, X[..., :1], Y, sessions=SESSIONS, **options)
    assert SessionOffsetRemover.n_fits <= 16


class SegmentRegressor(RegressorMixin, BaseEstimator):
    """Checks that each of ``groups`` is a run of consecutive trial indices."""

    def fit(self, X, y, groups=None):
        self.n_segments_ = self.predict(X, groups).max()
        return self

    def predict(self, X, groups=None):
        is_same = np.diff(groups) == 0
        assert (np.diff(X[:, 0])[is_same] == 1).all()
        return np.full(len(X), 1.0 + np.sum(~is_same))


def test_decoder_with_a_state_receives_unbroken_segments():
    indices = np.arange(120.0)[:, np.newaxis]
    options = {"null": lambda y, rng: y, "test": None, "cv": 3, "sessions": SESSIONS}
    estimator = SegmentRegressor()
    curve = decoding_curve(estimator, indices, Y, **options)
    assert_array_equal(curve.predictions, 2)
