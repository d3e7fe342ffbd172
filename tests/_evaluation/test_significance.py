"""The p-values of an analysis, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import balanced_accuracy_score, make_scorer, r2_score
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skneuro import (
    ChannelScaler,
    Flatten,
    LinearDecoder,
    LinearRegressor,
    NoValidTestError,
    RNNClassifier,
    decoding_curve,
    temporal_generalization,
)
from skneuro._evaluation import surrogates
from skneuro._evaluation.occlusion import compute_cell_pvalues
from skneuro._evaluation.options import AnalysisOptions
from skneuro._evaluation.significance import resolve_test
from skneuro._evaluation.task import make_task
from skneuro._inference.corrections import select_widest_nulls
from tests.common.pooled import compute_pooled_score

RNG = np.random.default_rng(1)
Y = RNG.permutation(100) % 2
X = RNG.normal(size=(100, 4, 6))
X[:, :2, :3] += np.multiply.outer(Y, [[1.0, 1.1, 1.2]])
OPTIONS = {"cv": 5, "n_permutations": 99, "random_state": 0, "null": "permutation"}


def make_curve_task(estimator, X=X, y=Y, **options):
    options = AnalysisOptions(**({"test": "auto", "null": "permutation"} | options))
    return make_task(estimator, X, y, options, windows=np.array([[0, X.shape[2]]]))


def test_permutation_pvalues_count_the_surrogates_above_the_score():
    curve = decoding_curve(LinearDecoder(), X, Y, scoring="neg_log_loss", **OPTIONS)
    draws = np.vstack([curve.mean_scores, curve.null_scores])
    z = stats.zscore(draws)
    is_above = curve.mean_scores > curve.chance
    assert_allclose(curve.uncorrected_pvalues[is_above], (z >= z[0]).mean(0)[is_above])
    expected = (z.max(axis=1, keepdims=True) >= z[0]).mean(axis=0)
    assert_allclose(curve.pvalues[is_above], expected[is_above])
    assert_array_equal(curve.significant, curve.pvalues <= 0.05)


def test_score_below_chance_is_not_significant_against_a_lower_null():
    # Outliers make the first window's models, and its null, far worse than chance.
    y = np.random.default_rng(0).normal(size=100)
    X = np.random.default_rng(1).normal(size=(100, 60, 8))
    X[:, 0, 0] += y
    X[:, 3:, 1:] = 0
    options = OPTIONS | {"n_permutations": 199}
    curve = decoding_curve(LinearRegressor(alpha=1e-3), X, y, **options)
    assert curve.mean_scores[0] < curve.chance
    assert curve.mean_scores[0] > np.quantile(curve.null_scores[:, 0], 0.6)
    assert curve.pvalues[0] >= curve.uncorrected_pvalues[0] == 0.5


def test_generalization_applies_holm_to_the_jackknife_pvalues():
    options = OPTIONS | {"test": "auto", "n_permutations": 3999}
    matrix = temporal_generalization(LinearDecoder(), X, Y, **options)
    curve = decoding_curve(LinearDecoder(), X, Y, **options)
    assert_array_equal(curve.significant, [1, 1, 1, 0, 0, 0])
    set_ids = np.argsort(np.argsort(Y, kind="stable")) % 10
    pairs = [(i, j) for i in range(3) for j in range(3) if i != j]
    pvalues = []
    for i, j in pairs:
        replicates = [
            compute_pooled_score(
                LinearDecoder(),
                X[..., i],
                Y,
                [(a[set_ids[a] != k], b[set_ids[b] != k]) for a, b in curve.folds],
                "balanced_accuracy",
                X_test=X[..., j],
            )
            for k in range(10)
        ]
        t = (matrix.mean_scores[i, j] - 0.5) / np.sqrt(9 * np.var(replicates))
        pvalues.append(stats.t.sf(t, 9))
    order = np.argsort(pvalues)
    holm = np.maximum.accumulate(np.take(pvalues, order) * np.arange(6, 0, -1))
    diagonal = np.maximum.outer(curve.pvalues, curve.pvalues)
    rows, columns = np.take(pairs, order, axis=0).T
    assert (holm > diagonal[rows, columns]).any()
    diagonal[rows, columns] = np.maximum(holm, diagonal[rows, columns])
    assert_allclose(matrix.pvalues, diagonal)


@pytest.mark.parametrize("test", ["permutation", "corrected_t"])
@pytest.mark.parametrize(("cv", "variance_factor"), [(5, 2), ("prefit", 1)])
def test_occlusion_doubles_the_variance_under_cross_validation(
    cv, variance_factor, test
):
    estimator = LinearDecoder().fit(X + 1, Y)
    task = make_curve_task(estimator, cv=cv, test=test, n_permutations=20_000)
    noise = stats.zscore(np.random.default_rng(0).normal(size=100))
    block_sums = np.array([[10 + noise, 0.2 + noise]])
    expected = stats.norm.sf(2 / np.sqrt(variance_factor))
    assert compute_cell_pvalues(task, block_sums) == pytest.approx(
        [expected], abs=0.005
    )
    # A cell that does not improve the fit is not significant.
    assert compute_cell_pvalues(task, np.array([[noise - 1, noise + 10]])) > 0.99


@pytest.mark.parametrize(
    ("estimator", "options", "expected"),
    [
        (LinearDecoder(), {}, ("permutation", 1000)),
        (LinearDecoder(), {"flatten": True}, ("permutation", 1000)),
        (make_pipeline(ChannelScaler(), LinearDecoder()), {}, ("permutation", 1000)),
        (LinearDecoder(), {"cv": StratifiedKFold(3)}, ("permutation", 99)),
        (
            LinearDecoder(),
            {"cv": StratifiedKFold(3, shuffle=True)},
            ("permutation", 1000),
        ),
        (LinearDecoder(), {"cv": KFold(3)}, ("permutation", 1000)),
        (
            make_pipeline(Flatten(), SelectKBest(k=2), LinearDecoder()),
            {},
            ("corrected_t", 0),
        ),
        (RNNClassifier(hidden_size=256), {}, ("corrected_t", 0)),
        (GaussianNB(), {}, ("corrected_t", 0)),
        (GaussianNB(), {"test": "permutation"}, ("permutation", 1000)),
        (GaussianNB(), {"null": "shift"}, ("permutation", 99)),
        (GaussianNB(), {"null": "shift", "alpha": 0.01}, ("permutation", 499)),
        (GaussianNB(), {"confounds": np.arange(100) % 3}, ("permutation", 99)),
        (GaussianNB(), {"cv": ShuffleSplit(1, random_state=0)}, ("permutation", 99)),
    ],
)
def test_default_test_follows_the_estimator_and_the_design(
    estimator, options, expected
):
    assert resolve_test([make_curve_task(estimator, **options)]) == expected


def test_large_work_draws_as_many_surrogates_as_the_limit_allows():
    X = np.broadcast_to(-1.0, (20_000, 300, 1))
    y = np.arange(20_000) // 50 % 2
    test, n_draws = resolve_test(
        [make_curve_task(LinearDecoder(), X, y, null="auto", n_permutations=100_000)]
    )
    assert test == "permutation"
    assert 1000 < n_draws < 100_000


def test_widest_null_is_chosen_for_each_test():
    narrow = np.linspace(-1, 1, 99)
    first, second = np.c_[narrow, 3 * narrow - 1], np.c_[2 * narrow - 0.5, narrow]
    expected = np.c_[second[:, 0], first[:, 1]]
    assert_array_equal(select_widest_nulls([first, second], 0.05), expected)
    # The fifth largest of 99 draws decides at this level.
    outliers = np.append(narrow[:95], [9] * 4)[:, np.newaxis] - 0.01
    assert select_widest_nulls([outliers, first[:, :1]], 0.05).max() == 1
    assert select_widest_nulls([outliers, first[:, :1]], 0.04).max() > 8


def test_shift_test_must_also_reject_the_null_of_the_confounds():
    rng = np.random.default_rng(0)
    y = np.arange(240) // 20 % 2
    confound = np.where(rng.random(240) < 0.85, y, 1 - y)
    # Regression removes a confound's effect on the mean, but not on the variance.
    X = rng.normal(size=(240, 4, 1)) * (1 + 3 * confound[:, np.newaxis, np.newaxis])
    options = {"n_permutations": 39, "cv": 3, "random_state": 0}
    assert decoding_curve(GaussianNB(), X, y, **options).significant
    curve = decoding_curve(GaussianNB(), X, y, confounds=confound, **options)
    assert curve.null == "shift"
    assert curve.chance > 0.7
    assert not curve.significant


def test_shifted_null_scores_are_relative_to_their_own_class_frequencies():
    y = (np.random.default_rng(0).random(200) < np.linspace(0.4, 1, 200)).astype(int)
    X = np.zeros((200, 1, 1))
    options = {"scoring": "accuracy", "n_permutations": 39, "random_state": 0, "cv": 5}
    curve = decoding_curve(
        DummyClassifier(strategy="constant", constant=1), X, y, **options
    )
    assert curve.null == "shift"
    # The exception is a surrogate in which the constant is the minority class.
    assert np.isclose(curve.null_scores, y.mean()).mean() > 0.9


def test_surrogates_are_scored_in_chunks(monkeypatch):
    monkeypatch.setattr(surrogates, "_MAX_CHUNK_VALUES", 1000)
    curve = decoding_curve(LinearDecoder(), X, Y, **OPTIONS)
    assert len(np.unique(curve.null_scores, axis=0)) == 99
    assert curve.null_scores.mean() == pytest.approx(0.5, abs=0.01)
    assert_array_equal(curve.significant, [1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize("test", ["permutation", "corrected_t"])
def test_design_with_too_few_arrangements_is_refused(test):
    groups = np.arange(100) % 6
    with pytest.raises(NoValidTestError, match="cannot reach alpha"):
        decoding_curve(
            GaussianNB(),
            X,
            groups % 2,
            groups=groups,
            **OPTIONS | {"cv": 3, "test": test},
        )


def test_monotonic_target_is_refused():
    with pytest.raises(NoValidTestError, match="is monotonic"):
        decoding_curve(LinearRegressor(), X, -np.sort(X[:, 0, 0]))


@pytest.mark.parametrize(
    ("estimator", "y", "metric"),
    [
        (LinearDecoder(), Y, balanced_accuracy_score),
        (LinearRegressor(), X[:, 0, :2].sum(axis=1), r2_score),
    ],
)
def test_shares_are_the_influence_of_each_fold(estimator, y, metric):
    """The closed form for a weighted sum agrees with the jackknife of any scorer."""
    additive, general = (
        decoding_curve(estimator, X, y, scoring=scoring, test=None, null="permutation")
        for scoring in ("balanced_accuracy", make_scorer(metric))
    )
    assert_allclose(additive.mean_scores, general.mean_scores)
    assert_allclose(additive.scores, general.scores, atol=0.05)


def test_correlation_has_a_chance_level_of_zero():
    y = X[:, 0, 0] + X[:, 3, 5]
    scorer = make_scorer(lambda y, predictions: stats.spearmanr(y, predictions)[0])
    curve = decoding_curve(LinearRegressor(), X, y, scoring=scorer, test=None)
    assert curve.chance == pytest.approx(0, abs=0.05)
    assert curve.mean_scores[5] > 0.4
