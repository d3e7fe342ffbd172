"""Every analysis takes the same design arguments, and treats each design alike."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, StratifiedKFold

import skneuro
from benchmarks.calibration.designs import simulate_recording
from skneuro import LinearDecoder, NoValidTestError

pytestmark = pytest.mark.filterwarnings("ignore:The intact model is at chance")
DESIGN_ARGUMENTS = ("groups", "sessions", "trial_times")


def run_curve(X, y, **options):
    result = skneuro.decoding_curve(LinearDecoder(), X, y, **options)
    return result, result.mean_scores, result.pvalues


def run_generalization(X, y, **options):
    result = skneuro.temporal_generalization(LinearDecoder(), X, y, **options)
    return result, result.mean_scores, result.pvalues


def run_occlusion(X, y, mode="remove", **options):
    metadata = {name: options.pop(name, None) for name in DESIGN_ARGUMENTS}
    occluder = skneuro.RegionTimeOccluder(
        LinearDecoder(), 1, regions=["all"] * 4, mode=mode, **options
    )
    result = occluder.fit(X, y, **metadata).result_
    return result, result.importances, result.pvalues if result.test else None


def run_refit_occlusion(X, y, **options):
    return run_occlusion(X, y, "refit", **options)


def run_time_sweep(X, y, test, n_permutations, **options):
    result = skneuro.time_sweep(LinearDecoder(), X, y, widths=1, **options)
    return result, result.importances, None


def run_neuron_counts(X, y, **options):
    result = skneuro.score_neuron_counts(
        LinearDecoder(), X, y, neuron_counts=[3, 4], n_resamples=2, **options
    )
    return result, result.mean_scores, result.pvalues


def run_cross_condition(X, y, **options):
    conditions = options.get("trial_times", np.arange(len(y))) // 3 % 2
    result = skneuro.score_cross_condition(
        LinearDecoder(), X, y, conditions, n_resamples=1, **options
    )
    return result, result.scores, result.pvalue


def run_pseudo_population(X, y, **options):
    options |= {name: [options[name]] for name in DESIGN_ARGUMENTS if name in options}
    options["n_permutations"] = 19
    result = skneuro.decode_pseudo_population(
        LinearDecoder(), [X], [y], n_resamples=1, **options
    )
    return result, result.mean_scores, result.pvalues


TESTED_ANALYSES = [
    run_curve,
    run_generalization,
    run_occlusion,
    run_refit_occlusion,
    run_neuron_counts,
    run_cross_condition,
    run_pseudo_population,
]
parametrize_tested = pytest.mark.parametrize("analysis", TESTED_ANALYSES)
parametrize_all = pytest.mark.parametrize(
    "analysis", [*TESTED_ANALYSES, run_time_sweep]
)
OPTIONS = {"cv": 3, "test": "auto", "n_permutations": 39, "random_state": 0}


def simulate_design(design, distance=4.0):
    """Return trials whose second time point separates the classes."""
    data = simulate_recording(
        design, "random walk", 3, n_trials=150, n_channels=4, distance=distance
    )
    return data.X, data.y


@parametrize_tested
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_run_per_class_is_refused_unless_there_is_no_test(analysis, n_classes):
    X, _ = simulate_design("independent")
    y = np.arange(150) * n_classes // 150
    with pytest.raises(NoValidTestError, match=r"trial_times.*test=None"):
        analysis(X, y, **OPTIONS)
    with pytest.raises(NoValidTestError, match="one run per class"):
        analysis(X, y, **OPTIONS, null="shift")
    _, scores, pvalues = analysis(X, y, **OPTIONS | {"test": None})
    assert np.isfinite(scores).all()
    assert pvalues is None


@parametrize_all
@pytest.mark.parametrize("design", ["independent", "Markov"])
def test_scores_depend_neither_on_the_test_nor_on_the_order_of_rows(analysis, design):
    X, y = simulate_design(design, distance=2)
    result, expected, _ = analysis(X, y, **OPTIONS)
    assert result.detrended == (design == "Markov")
    order = np.argsort(y, kind="stable")
    options = OPTIONS | {"test": None, "trial_times": order}
    assert_allclose(analysis(X[order], y[order], **options)[1], expected, atol=1e-9)


@parametrize_all
def test_plot_says_that_drift_was_removed(analysis):
    for design in ("independent", "Markov"):
        figure = analysis(*simulate_design(design), **OPTIONS | {"test": None})[0]
        figure = figure.plot().figure
        texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
        has_note = any("drift removed" in text.get_text() for text in texts)
        assert has_note == (design == "Markov")


@parametrize_all
def test_polynomial_drift_changes_no_score(analysis):
    X, y = simulate_design("Markov", distance=2)
    trend = 30 * np.linspace(-1, 1, 150)[:, np.newaxis, np.newaxis] ** 3
    options = OPTIONS | {"test": None}
    assert_allclose(analysis(X + trend, y, **options)[1], analysis(X, y, **options)[1])


@parametrize_tested
@pytest.mark.parametrize(
    "options",
    [
        {"cv": StratifiedKFold(3), "n_permutations": 19},
        {"cv": list(KFold(3, shuffle=True, random_state=0).split(range(150)))},
        {"test": "permutation"},
        {"test": "corrected_t", "cv": 8},
        {"test": "t_fdr", "cv": 8},
        {"null": "shift"},
        {"null": lambda y, rng: rng.permutation(y)},
        {"groups": np.arange(150) // 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_shared_arguments_take_the_same_values(analysis, options):
    _, _, pvalues = analysis(*simulate_design("independent"), **OPTIONS | options)
    assert np.ravel(pvalues)[-1] <= 0.05


@pytest.mark.parametrize("analysis", TESTED_ANALYSES[:-1])
def test_sessions_with_one_block_per_class_are_refused(analysis):
    X, _ = simulate_design("independent")
    with pytest.raises(NoValidTestError, match="in every session"):
        analysis(X, np.arange(150) // 25 % 2, sessions=np.arange(150) // 50, **OPTIONS)


@pytest.mark.parametrize("analysis", [*TESTED_ANALYSES[:5], run_pseudo_population])
def test_events_of_epochs_give_the_recording_order(analysis):
    X, y = simulate_design("Markov", distance=2)
    order = np.argsort(y, kind="stable")
    events = np.column_stack([50 * np.arange(150), 0 * y, y])
    epochs = mne.EpochsArray(X, mne.create_info(4, 10, "eeg"), events, verbose=False)
    options = OPTIONS | {"test": None}
    expected = analysis(X, y, **options)[1]
    assert_allclose(
        analysis(epochs[order], y[order], **options)[1], expected, atol=1e-9
    )
