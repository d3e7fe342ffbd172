"""Curves on real spikes and with other estimators, generalization, and onsets."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from benchmarks.calibration.designs import (
    simulate_recording,
)
from benchmarks.calibration.harness import Case, RefusedDesignError
from skneuro import (
    LinearDecoder,
    RNNClassifier,
    decoding_curve,
    temporal_generalization,
)
from skneuro._core.folds import InsufficientDataError

# The level of a permutation test does not depend on the number of surrogates.
N_PERMUTATIONS = 99


def run_analysis(analysis, estimator, X, y, seed, **options):
    options = {"n_permutations": N_PERMUTATIONS, "test": "auto"} | options
    try:
        return analysis(estimator, X, y, random_state=seed, verbose=0, **options)
    except InsufficientDataError as error:
        raise RefusedDesignError from error


def has_onset(estimator, X, y, seed, **options):
    curve = run_analysis(decoding_curve, estimator, X, y, seed, **options)
    return np.isfinite(curve.earliest_time)


def run_curve(design, activity, seed, *, estimator=None, simulation=None, **options):
    data = simulate_recording(design, activity, seed, **(simulation or {}))
    estimator = LinearDecoder() if estimator is None else estimator
    return has_onset(estimator, data.X, data.y, seed, **data.metadata, **options)


def run_ragged(estimator, seed):
    """Trials of class 1 are longer."""
    data = simulate_recording("independent", "AR drift", seed, n_times=4)
    lengths = 1 + np.random.default_rng([seed, 1]).binomial(3, 0.4 + 0.4 * data.y)
    trials = [trial[:, :length] for trial, length in zip(data.X, lengths)]
    return has_onset(estimator, trials, data.y, seed, cv=5)


def run_generalization(design, seed, *, measures_power=False):
    """Windows 0 and 1 share a code, window 2 has an orthogonal one, and 3 has none."""
    data = simulate_recording(design, "AR drift", seed, n_times=4)
    data.X[data.y == 1, :5, :2] += 1.5 / np.sqrt(5)
    data.X[data.y == 1, 5:, 2] += 1.5 / np.sqrt(5)
    matrix = run_analysis(
        temporal_generalization,
        LinearDecoder(),
        data.X,
        data.y,
        seed,
        cv=5,
        **data.metadata,
    )
    if measures_power:
        return matrix.significant[0, 1]
    codes = np.array([0, 0, 1, np.nan])
    return matrix.significant[codes[:, np.newaxis] != codes].any()


def run_onset_interval(shape, n_trials, seed, *, design="independent"):
    """The effect starts between windows 9 and 10 of 24, and reaches d = 2."""
    data = simulate_recording(design, "AR drift", seed, n_trials=n_trials, n_times=24)
    onset = 9 + np.random.default_rng([seed, 1]).random()
    ramp = np.clip((np.arange(24) - onset) / 10, 0, 1)
    profile = {"step": ramp > 0, "ramp": ramp, "quadratic rise": ramp**2}[shape]
    data.X[data.y == 1] += 2 * profile / np.sqrt(10)
    curve = run_analysis(decoding_curve, LinearDecoder(), data.X, data.y, seed)
    return curve.onset_interval[0] <= onset <= curve.onset_interval[1]


def iter_cases():
    """Yield the cases that `calibrate_designs` does not draw."""
    for design in ("independent", "Markov", "blocks"):
        run = partial(run_curve, design, "real spikes")
        yield Case("curve", f"{design}, real spikes", run)
    run = partial(run_curve, "independent", "random walk", cv=StratifiedKFold(3))
    run = partial(run, n_permutations=19)
    yield Case("curve", "independent, random walk, StratifiedKFold", run, n_runs=400)
    run = partial(run_ragged, LinearDecoder())
    yield Case("curve", "trial length depends on the class", run)
    estimators = {"SVC": SVC(), "RNN": RNNClassifier(hidden_size=16, max_epochs=5)}
    for name, estimator in estimators.items():
        run = partial(run_curve, estimator=estimator, cv=3, n_permutations=19)
        for design in ("independent", "blocks"):
            run_null = partial(run, design, "AR drift", simulation={"n_times": 1})
            yield Case(f"curve, {name}", f"{design}, AR drift", run_null, n_runs=200)
        simulation = {"n_times": 1, "distance": 1.5}
        run = partial(run, "blocks", "AR drift", simulation=simulation)
        yield Case(f"curve, {name}", "blocks, AR drift, d = 1.5", run, "power", 50)
    for design in ("independent", "Markov", "blocks"):
        run = partial(run_generalization, design)
        label = f"{design}, AR drift, two codes"
        yield Case("generalization", label, run, n_runs=300)
        yield Case(
            "generalization", label, partial(run, measures_power=True), "power", 100
        )
    for shape, n_trials in product(("step", "ramp", "quadratic rise"), (60, 400)):
        yield Case(
            "onset interval",
            f"{shape}, {n_trials} trials",
            partial(run_onset_interval, shape, n_trials),
            "coverage",
            200,
            0.9,
        )
    yield Case(
        "onset interval",
        "ramp, 400 trials, blocks",
        partial(run_onset_interval, "ramp", 400, design="blocks"),
        "coverage",
        200,
        0.9,
    )
