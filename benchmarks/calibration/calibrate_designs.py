"""False positives and power of every analysis, over the families of random designs."""

import warnings
from functools import partial

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB

import skneuro
from benchmarks.calibration import random_designs as designs
from benchmarks.calibration.harness import ALPHA, Case, RefusedDesignError
from skneuro._core.folds import InsufficientDataError

# The level of a permutation test does not depend on the number of surrogates.
N_PERMUTATIONS = 59
EFFECT = 0.6
CLASS_TARGETS = list(designs.TARGETS)[:9]
# A rare class can be too small for the folds of a pseudo-population.
POOLED_TARGETS = [name for name in CLASS_TARGETS if name != "unequal classes"]


def make_decoder(data, *, is_nonlinear=False):
    if data.y.dtype.kind == "i":
        return skneuro.KernelDecoder() if is_nonlinear else skneuro.LinearDecoder()
    regressor = skneuro.KernelRegressor() if is_nonlinear else skneuro.LinearRegressor()
    return skneuro.CircularRegressor(regressor) if data.is_angle else regressor


def run_curve(data, options, *, estimator=None, is_nonlinear=False, **arguments):
    estimator = estimator or make_decoder(data, is_nonlinear=is_nonlinear)
    options = options | data.metadata | arguments
    return skneuro.decoding_curve(estimator, data.X, data.y, **options).significant


def run_generalization(data, options):
    options = options | data.metadata | {"cv": 5, "test": "auto"}
    arguments = (make_decoder(data), data.X, data.y)
    return skneuro.temporal_generalization(*arguments, **options).significant


def run_occlusion(data, options, *, mode):
    regions = np.arange(data.X.shape[1]) % 2
    occluder = skneuro.RegionTimeOccluder(
        make_decoder(data), 1, regions=regions, mode=mode, **options
    )
    return occluder.fit(data.X, data.y, **data.metadata).significant_


def run_scorer(data, options):
    """Score the first of two stratified folds, as ``cross_val_score`` does."""
    train, test = map(
        data.select_trials, next(StratifiedKFold(2).split(data.X, data.y))
    )
    sliding = skneuro.SlidingWindowClassifier(skneuro.LinearDecoder(), verbose=0)
    scorer = skneuro.EarliestDecodingScorer(
        n_permutations=N_PERMUTATIONS, random_state=options["random_state"]
    )
    return scorer(sliding.fit(train.X, train.y), test.X, test.y, **test.metadata) >= 0


def run_neuron_counts(data, options):
    options = options | data.metadata | {"n_resamples": 2}
    counts = [2, data.X.shape[1]]
    return skneuro.score_neuron_counts(
        make_decoder(data), data.X, data.y, neuron_counts=counts, **options
    ).significant


def run_conditions(data, options):
    """Conditions alternate at random in half of the runs, and else are two halves."""
    rng = np.random.default_rng(options["random_state"])
    ranks = data.metadata.get("trial_times", np.arange(len(data.y)))
    ranks = rng.permutation(ranks) if rng.random() < 0.5 else ranks
    options = options | data.metadata | {"n_resamples": 1, "cv": 5}
    arguments = (make_decoder(data), data.X, data.y, 2 * ranks >= len(ranks))
    return skneuro.score_cross_condition(*arguments, **options).pvalue <= ALPHA


def run_pseudo_population(data, options):
    """Each session becomes a recording of its own neurons."""
    sessions = data.metadata.pop("sessions")
    parts = [data.select_trials(sessions == code) for code in np.unique(sessions)]
    metadata = {name: [part.metadata[name] for part in parts] for name in data.metadata}
    return skneuro.decode_pseudo_population(
        skneuro.LinearDecoder(alpha=10.0),
        [part.X for part in parts],
        [part.y for part in parts],
        **(options | metadata | {"n_resamples": 1, "n_permutations": 19}),
    ).significant


def detect_effect(run_analysis, family, key, seed):
    """Return whether anything is significant in one random design of a family."""
    rng = np.random.default_rng([seed, *key.encode()])
    family = {
        name: designs.pick_item(rng, value) if isinstance(value, tuple) else value
        for name, value in family.items()
    }
    data = designs.draw_recording(rng, **family)
    options = {"n_permutations": N_PERMUTATIONS, "random_state": seed, "verbose": 0}
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.any(run_analysis(data, options))
    except InsufficientDataError as error:
        raise RefusedDesignError from error


def iter_families():
    """Yield an analysis's name, a family's name, the analysis, and the fixed values.

    A tuple stands for a random choice among its items.
    """
    for name in designs.TARGETS:
        yield "curve", name, run_curve, {"target": name}
    for name in designs.NOISES[1:]:
        yield "curve", name, run_curve, {"noise": name}
    for name in designs.GROUPS:
        yield "curve", name, run_curve, {"groups": name}
    for name in designs.CONFOUNDS:
        yield "curve", f"{name} confounds", run_curve, {"confound": name}
    schedule = {"n_sessions": (2, 4, 8), "shares_schedule": True, "n_trials": (40, 80)}
    yield "curve", "sessions with one schedule", run_curve, schedule
    yield "curve", "ten windows", run_curve, {"n_times": 10}
    frames = {"n_trials": (3000, 6000), "n_sessions": 1, "n_channels": 4}
    yield "curve", "3,000 to 6,000 frames", partial(run_curve, cv=5), frames
    classes = {"targets": CLASS_TARGETS}
    for scoring in ("accuracy", "roc_auc_ovr"):
        yield (
            "curve",
            f"scoring={scoring}",
            partial(run_curve, scoring=scoring),
            classes,
        )

    small = {"n_sessions": 1, "n_trials": (100, 140)}
    run_kernel = partial(run_curve, is_nonlinear=True, cv=5)
    yield "curve, kernel", "any", run_kernel, small
    trends = {"target": ("learning", "disengagement"), "noise": designs.NOISES[1:]}
    yield "curve, kernel", "trend and drifting variance", run_kernel, small | trends
    yield (
        "curve, kernel",
        "confounds",
        run_kernel,
        small | {"confound": designs.CONFOUNDS},
    )
    run_bayes = partial(run_curve, estimator=GaussianNB(), test="corrected_t")
    randomized = {"target": tuple(CLASS_TARGETS[:3])}
    yield "curve, t-test", "randomized classes", run_bayes, randomized

    yield "generalization", "any", run_generalization, {"n_times": 2}
    for mode in ("remove", "keep", "refit"):
        run = partial(run_occlusion, mode=mode)
        yield f"occlusion ({mode})", "any", run, {"n_times": 2}
    yield "scorer", "classes", run_scorer, classes | {"n_trials": (300, 400)}
    yield "neuron counts", "any", run_neuron_counts, {}
    yield "conditions", "any", run_conditions, {}
    pooled = {"targets": POOLED_TARGETS, "n_sessions": (2, 4), "n_channels": 3}
    yield "pseudo-population", "classes", run_pseudo_population, pooled
    pooled = pooled | {"confound": designs.CONFOUNDS}
    yield "pseudo-population", "confounds", run_pseudo_population, pooled

    for name in designs.HELD_OUT_TARGETS:
        yield "curve, held out", name, run_curve, {"target": name}
    for name in designs.HELD_OUT_DRIFTS:
        yield "curve, held out", name, run_curve, {"drift": name}


def iter_cases():
    for analysis, name, run_analysis, family in iter_families():
        key = analysis + name
        yield Case(analysis, name, partial(detect_effect, run_analysis, family, key))
        run = partial(detect_effect, run_analysis, family | {"effect": EFFECT}, key)
        yield Case(analysis, name, run, "power", n_runs=100)
