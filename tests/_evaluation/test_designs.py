"""The choice of the null model and the folds, through `decoding_curve`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB

from benchmarks.calibration.designs import simulate_labels, simulate_recording
from skneuro import LinearDecoder, decoding_curve
from tests.common.pooled import compute_pooled_score

OPTIONS = {"n_permutations": 99, "random_state": 0}


@pytest.fixture
def blocks():
    return simulate_recording("blocks", "AR drift", 0, distance=2.5)


@pytest.mark.parametrize("estimator", [LinearDecoder(), GaussianNB()])
def test_blocks_under_drift_are_tested_by_refits_on_shifts(blocks, estimator):
    curve = decoding_curve(estimator, blocks.X, blocks.y, cv=5, random_state=0)
    assert (curve.test, curve.null) == ("permutation", "shift")
    assert len(curve.null_scores) == (99 if isinstance(estimator, GaussianNB) else 1000)
    assert_array_equal(curve.significant, [False, True])
    assert_array_equal(curve.folds[1][1], np.arange(40, 80))


def test_ttest_is_refused_for_blocks_under_drift(blocks):
    with pytest.raises(ValueError, match="requires exchangeable trials"):
        decoding_curve(GaussianNB(), blocks.X, blocks.y, test="corrected_t")


def test_trial_times_restore_the_result_of_sorted_rows(blocks):
    order = np.argsort(blocks.y, kind="stable")
    X, y = blocks.X[order], blocks.y[order]
    with pytest.raises(ValueError, match=r"one run per class.*trial_times.*test=None"):
        decoding_curve(LinearDecoder(), X, y)
    assert decoding_curve(LinearDecoder(), X, y, test=None).null is None
    expected = decoding_curve(LinearDecoder(), blocks.X, blocks.y, **OPTIONS)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(order, "min")
    actual = decoding_curve(LinearDecoder(), X, y, trial_times=dates, **OPTIONS)
    assert_allclose(actual.null_scores, expected.null_scores)
    assert_array_equal(actual.predictions, expected.predictions[order])


def test_auc_is_defined_although_a_fold_lacks_a_class(blocks):
    curve = decoding_curve(
        LinearDecoder(), blocks.X, blocks.y, scoring="roc_auc", **OPTIONS
    )
    assert not all(np.ptp(blocks.y[test]) for _, test in curve.folds)
    assert_array_equal(curve.significant, [False, True])


def test_stratified_splitter_is_rerun_for_each_surrogate(blocks):
    surrogates = np.array([np.roll(blocks.y, 9 * k) for k in range(1, 20)])
    options = {"cv": StratifiedKFold(3), "scoring": "balanced_accuracy"}
    curve = decoding_curve(
        LinearDecoder(), blocks.X, blocks.y, null=surrogates, **options
    )
    X, y = blocks.X[..., 0], surrogates[4]
    folds = list(options["cv"].split(X, y))
    expected = compute_pooled_score(LinearDecoder(), X, y, folds, options["scoring"])
    assert curve.null_scores[4, 0] == pytest.approx(expected)


def test_callable_null_equals_its_array(blocks):
    names = np.array(["left", "right"])
    drawn = []

    def draw_pseudo_session(y, rng):
        drawn.append(names[simulate_labels("blocks", rng, len(y))])
        return drawn[-1]

    arguments = (LinearDecoder(), blocks.X, names[blocks.y])
    from_callable = decoding_curve(*arguments, null=draw_pseudo_session, **OPTIONS)
    from_array = decoding_curve(*arguments, null=np.array(drawn))
    assert from_array.null == "custom"
    assert_allclose(from_array.null_scores, from_callable.null_scores)
    with pytest.raises(ValueError, match="'up', which is not a class"):
        decoding_curve(*arguments, null=np.full((20, 200), "up"))
    with pytest.raises(ValueError, match=r"shape \(200, 99\)"):
        decoding_curve(*arguments, null=np.transpose(drawn))


def test_paired_groups_get_the_swap_null():
    rng = np.random.default_rng(0)
    y = np.concatenate([np.repeat(rng.permutation(2), 3) for _ in range(20)])
    X = rng.normal(size=(120, 4, 1)) + y[:, None, None]
    curve = decoding_curve(LinearDecoder(), X, y, groups=np.arange(120) // 6, **OPTIONS)
    assert (curve.null, curve.earliest_time) == ("swap", 0)


@pytest.mark.parametrize("kind", ["continuous", "categories", "table"])
def test_confounds_separate_what_they_explain(kind):
    rng = np.random.default_rng(0)
    confound = (
        rng.normal(size=300) if kind == "continuous" else rng.integers(-1, 2, 300)
    )
    y = confound + rng.normal(size=300) > 0
    X = rng.normal(size=(300, 4, 2)) + confound[:, None, None]
    X[y, 0, 1] += 3
    confounds = {
        "continuous": confound,
        "categories": [f"level {value}" for value in confound],
        "table": pd.DataFrame({"level": confound, "side": rng.choice(["l", "r"], 300)}),
    }[kind]
    assert decoding_curve(LinearDecoder(), X, y, **OPTIONS).significant.all()
    curve = decoding_curve(
        LinearDecoder(), X, y, confounds=confounds, alpha=0.01, random_state=0
    )
    assert_array_equal(curve.significant, [False, True])
    assert curve.predictions.shape == (300, 2)


def test_class_sorted_recording_with_groups_is_permuted(recording):
    data = recording("widefield_leverpull")
    curve = decoding_curve(
        LinearDecoder(),
        data["X"],
        data["y"],
        groups=data["groups"],
        window=100,
        **OPTIONS,
    )
    assert curve.null == "permutation"
    assert curve.significant[-1]
