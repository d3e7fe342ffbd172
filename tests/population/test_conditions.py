import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, cross_val_score
from sklearn.svm import LinearSVC

from benchmarks.calibration.designs import simulate_activity
from skneuro import LinearDecoder, score_cross_condition


def make_trials(angles, n_per_class=40, distance=3.0, seed=0):
    """Return trials in which each condition codes the class along its own angle."""
    rng = np.random.default_rng(seed)
    strata = rng.permutation(2 * len(angles) * n_per_class) % (2 * len(angles))
    conditions, y = np.divmod(strata, 2)
    X = rng.normal(size=(len(y), 10))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    X[:, :2] += distance * (y[:, np.newaxis] - 0.5) * directions[conditions]
    return X, y, conditions


@pytest.mark.parametrize("estimator", [LinearDecoder(), LinearSVC()])
def test_scores_equal_those_of_scikit_learn(estimator):
    X, y, conditions = make_trials([0, 0.5, 2])
    result = score_cross_condition(
        estimator,
        X,
        y,
        conditions,
        cv=StratifiedKFold(4),
        null="permutation",
        test=None,
    )
    for train, test in np.ndindex(3, 3):
        X_train, y_train = X[conditions == train], y[conditions == train]
        if train == test:
            expected = cross_val_score(
                estimator, X_train, y_train, cv=StratifiedKFold(4)
            ).mean()
        else:
            expected = estimator.fit(X_train, y_train).score(
                X[conditions == test], y[conditions == test]
            )
        assert result.scores[train, test] == pytest.approx(expected)
    expected = cross_val_score(
        estimator, X, y, groups=conditions, cv=LeaveOneGroupOut()
    )
    assert_allclose(result.held_out_scores, expected)
    assert result.generalization_score == pytest.approx(expected.mean())


@pytest.mark.parametrize("angles", [[0, 1], [0, 2.5], [0, 0.3, 0.8, 1.4]])
def test_generalization_score_matches_decodanda(angles):
    with mpl.rc_context():  # Importing Decodanda changes the default figure layout.
        decodanda = pytest.importorskip("decodanda")
    X, y, conditions = make_trials(angles, n_per_class=150, distance=2)
    is_kept = (y == 0) | (np.arange(len(y)) % 3 > 0)
    X, y, conditions = X[is_kept], y[is_kept], conditions[is_kept]
    variables = {"y": y, "first": conditions % 2}
    if len(angles) == 4:
        variables["second"] = conditions // 2
    session = {"raster": X, "trial": np.arange(len(y)), **variables}
    np.random.seed(0)  # noqa: NPY002 (Decodanda uses the global generator.)
    peer = decodanda.Decodanda(session, {name: [0, 1] for name in variables})
    expected = np.mean(peer.CCGP_dichotomy("y", resamplings=10, ndata=1000))
    table = pd.DataFrame(variables).drop(columns="y")
    result = score_cross_condition(
        LinearSVC(), X, y, table, cv=2, test=None, random_state=0
    )
    assert result.generalization_score == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("test", ["auto", "geometric"])
def test_only_a_shared_code_generalizes(test):
    shared, orthogonal, reversed_code = (
        score_cross_condition(
            LinearDecoder(),
            *make_trials([0.8, 0.8 + angle]),
            test=test,
            n_permutations=199,
            random_state=0,
        )
        for angle in (0, np.pi / 2, np.pi)
    )
    assert shared.pvalue < 0.05 < orthogonal.pvalue < reversed_code.pvalue
    assert np.diag(orthogonal.scores).min() > 0.8
    assert reversed_code.generalization_score < 0.2


def test_class_frequencies_do_not_generalize():
    rng = np.random.default_rng(0)
    conditions = rng.integers(3, size=900)
    y = rng.random(900) < np.array([0.1, 0.3, 0.8])[conditions]
    X = rng.normal(size=(900, 3)) + 3 * conditions[:, np.newaxis]
    result = score_cross_condition(
        LinearSVC(),
        X,
        y,
        conditions,
        scoring="accuracy",
        n_resamples=3,
        random_state=0,
    )
    assert result.chance == pytest.approx(0.5)
    assert_allclose(result.held_out_scores, 0.5, atol=0.07)
    assert result.pvalue > 0.05


def test_shared_drift_does_not_generalize():
    results = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = simulate_activity("AR drift", rng, 200, 60, 1)
        y = np.repeat(np.arange(10) % 2, rng.multinomial(200, [0.1] * 10))
        conditions = rng.integers(2, size=200)
        options = {"n_resamples": 1, "cv": 4, "n_permutations": 99, "random_state": 0}
        results.append(
            score_cross_condition(LinearDecoder(), X, y, conditions, **options)
        )
    assert np.mean([result.generalization_score for result in results]) > 0.55
    assert {result.null for result in results} == {"shift"}
    assert np.median([result.pvalue for result in results]) > 0.15


def test_session_offsets_do_not_generalize():
    rng = np.random.default_rng(0)
    sessions, conditions = rng.integers(2, size=(2, 300))
    y = sessions ^ (rng.random(300) < 0.2)
    X = rng.normal(size=(300, 3)) + 2 * sessions[:, np.newaxis]
    options = {"n_resamples": 1, "n_permutations": 99, "random_state": 0}
    assert (
        score_cross_condition(LinearDecoder(), X, y, conditions, **options).pvalue
        <= 0.01
    )
    result = score_cross_condition(
        LinearDecoder(), X, y, conditions, sessions=sessions, **options
    )
    assert result.pvalue > 0.05


def test_copies_within_groups_do_not_shrink_the_standard_error():
    X, y, conditions = make_trials([0, 1], distance=1)
    groups = np.repeat(np.arange(len(y)), 4)
    expected = score_cross_condition(LinearSVC(), X, y, conditions, test=None)
    result = score_cross_condition(
        LinearSVC(C=0.25),
        X[groups],
        y[groups],
        conditions[groups],
        groups=groups,
        test=None,
    )
    assert result.generalization_score == pytest.approx(expected.generalization_score)
    assert result.standard_error == pytest.approx(expected.standard_error, rel=0.4)


def test_plot_and_table_have_training_conditions_as_rows():
    X, y, conditions = make_trials([0, 1])
    X[conditions == 1] += 2
    names = pd.Series(["near", "$far$"])[conditions]
    result = score_cross_condition(LinearDecoder(), X, y, names, test=None)
    assert result.pvalue is None
    table = result.to_frame().pivot(index="train_condition", columns="test_condition")
    assert_allclose(table["score"], result.scores)
    ax = result.plot()
    assert_allclose(ax.collections[0].get_array(), result.scores)
    assert ax.get_ylabel() == "Training condition"
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"\$far\$", "near"]


def test_invalid_designs_are_rejected():
    X, y, conditions = make_trials([0, 1])
    for arguments, message in [
        ({"conditions": 0 * y}, "at least 2 values"),
        ({"conditions": y}, "Condition 0 has 0 trials of class 1"),
        ({"conditions": conditions[1:]}, "conditions has shape"),
        ({"conditions": conditions, "groups": np.arange(160) // 8}, "several cond"),
    ]:
        with pytest.raises(ValueError, match=message):
            score_cross_condition(LinearDecoder(), X, y, **arguments)
