import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import StratifiedKFold

from benchmarks.calibration.designs import simulate_autoregression, simulate_labels
from skneuro._core.targets import ClassTarget, ContinuousTarget
from skneuro._inference.dependence import compute_serial_pvalue
from skneuro._inference.design import make_design
from skneuro._inference.nulls.selection import NULL_MODELS


def draw_surrogates(name, y, n_draws=200, folds=(), **metadata):
    design = make_design(ClassTarget(np.unique(y)), y, **metadata)
    rng = np.random.default_rng(0)
    return NULL_MODELS[name]().draw_targets(design, n_draws, rng, folds=folds)


@pytest.mark.parametrize("seed", range(5))
def test_permutations_respect_groups_and_sessions(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(120) // 4)
    sessions = groups % 3
    is_constant = groups < 18
    y = np.where(
        is_constant, rng.integers(2, size=30)[groups], rng.integers(2, size=120)
    )
    permuted = draw_surrogates("permutation", y, groups=groups, sessions=sessions)
    for session in range(3):
        rows = sessions == session
        assert_array_equal(permuted[:, rows].sum(axis=1), y[rows].sum())
    for group in range(30):
        rows = groups == group
        if np.ptp(y[rows]):
            assert_array_equal(permuted[:, rows].sum(axis=1), y[rows].sum())
        else:
            assert not np.ptp(permuted[:, rows], axis=1).any()
    assert (permuted != y)[:, is_constant].mean() > 0.2
    assert (permuted != y)[:, ~is_constant].mean() > 0.2


def test_permutations_stay_stratified():
    y = (np.arange(100) < 20).astype(int)
    folds = list(StratifiedKFold(10).split(y, y))
    permuted = draw_surrogates("permutation", y, folds=folds)
    for _, test in folds:
        assert_array_equal(permuted[:, test].sum(axis=1), 2)


@pytest.mark.parametrize("seed", range(3))
def test_shifts_read_the_mirrored_sequence_at_a_nearly_equal_rate(seed):
    order = np.random.default_rng(seed).permutation(200)
    design = make_design(ContinuousTarget(1), np.c_[order], trial_times=order)
    rng = np.random.default_rng(seed)
    sources = NULL_MODELS["shift"]().draw_targets(design, 2000, rng)[:, design.order, 0]
    steps = np.diff(sources)
    assert np.abs(steps).max() == 2
    log_rates = np.log(np.abs(steps).mean(axis=1))
    assert_allclose(np.quantile(log_rates, [0, 0.5, 1]), [-0.25, 0, 0.25], atol=0.02)
    assert stats.kstest(sources[:, 0], stats.uniform(0, 200).cdf).pvalue > 0.001
    assert np.mean(steps[:, :3].sum(axis=1) > 0) == pytest.approx(0.5, abs=0.05)


def test_sessions_with_one_schedule_share_their_surrogates():
    y = np.tile(simulate_labels("Markov", np.random.default_rng(0), 60), 3)
    surrogates = draw_surrogates("shift", y, sessions=np.arange(180) // 60)
    assert_array_equal(surrogates[:, :60], surrogates[:, 120:])
    assert (surrogates != y).mean() > 0.3


def test_local_permutations_keep_the_trend_of_the_labels():
    rng = np.random.default_rng(0)
    y = (rng.random(400) < np.linspace(0.05, 0.95, 400)).astype(int)
    design = make_design(ClassTarget(np.arange(2)), y)
    local = NULL_MODELS["shift"]().list_components(design)[-1]
    surrogates = local.draw_targets(design, 200, rng)
    trends = np.corrcoef(np.arange(400), np.vstack([y, surrogates]))[0, 1:]
    assert trends[1:].mean() == pytest.approx(trends[0], rel=0.06)
    assert (surrogates != y).mean() > 0.3


def test_swaps_exchange_the_classes_of_whole_groups():
    y = np.array([0, 0, 1, 1, 1, 0, 1, 1])
    surrogates = draw_surrogates("swap", y, groups=[0, 0, 0, 0, 1, 1, 2, 2])
    expected = {(*a, *b, 1, 1) for a in (y[:4], 1 - y[:4]) for b in ((0, 1), (1, 0))}
    assert {tuple(row) for row in surrogates} == expected


def test_permutations_keep_their_relation_to_confounds():
    rng = np.random.default_rng(0)
    confound = rng.normal(size=400)
    y = (confound + 0.5 * rng.normal(size=400) > 0).astype(int)
    surrogates = draw_surrogates("permutation", y, confounds=confound)
    correlations = np.corrcoef(confound, np.vstack([y, surrogates]))[0, 1:]
    assert correlations[1:].mean() == pytest.approx(correlations[0], abs=0.01)
    assert (surrogates != y).mean() > 0.1


def compute_target_pvalue(y, **metadata):
    target_type = (
        ClassTarget(np.unique(y)) if y.ndim == 1 else ContinuousTarget(y.shape[1])
    )
    return compute_serial_pvalue(make_design(target_type, y, **metadata))


@pytest.mark.parametrize("n_sessions", [1, 4])
@pytest.mark.parametrize("kind", ["two classes", "five classes", "correlated columns"])
def test_serial_test_holds_its_level(kind, n_sessions):
    rng = np.random.default_rng(0)
    sessions = np.arange(120) * n_sessions // 120
    pvalues = []
    for _ in range(400):
        y = rng.permutation(120) % (2 if kind == "two classes" else 5)
        if kind == "correlated columns":
            y = rng.normal(size=(120, 2)) @ [[1, 1, 0], [0, 0.1, 0]] + np.c_[sessions]
        pvalues.append(compute_target_pvalue(y, sessions=sessions))
    assert 0.1 < np.mean(np.array(pvalues) <= 0.2) < 0.24


@pytest.mark.parametrize(("n_trials", "coefficient"), [(100, 0.7), (100_000, 0.03)])
def test_serial_test_finds_short_autocorrelation_at_any_length(n_trials, coefficient):
    values = simulate_autoregression(
        np.random.default_rng(0), (n_trials, 1), coefficient
    )
    assert compute_target_pvalue(values) < 1e-3
    assert compute_target_pvalue((values[:, 0] > 0).astype(int)) < 1e-2
