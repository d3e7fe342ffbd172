"""Pseudo-populations of single units, and conditions with codes of their own."""

from functools import partial

import numpy as np

from benchmarks.calibration.designs import (
    simulate_activity,
    simulate_labels,
    simulate_recording,
)
from benchmarks.calibration.harness import ALPHA, Case, RefusedDesignError
from skneuro import (
    LinearDecoder,
    decode_pseudo_population,
    score_cross_condition,
)
from skneuro._inference.nulls.base import NoValidTestError

# A fixed penalty is several times faster, and no test depends on how it is chosen.
DECODER = LinearDecoder(alpha=10.0)


def run_or_refuse(analysis, *args, **options):
    try:
        return analysis(DECODER, *args, verbose=0, **options)
    except NoValidTestError as error:
        raise RefusedDesignError from error


def simulate_recordings(design, activity, seed, n_recordings, n_trials, **options):
    """Return recordings with between 80% and 100% of ``n_trials`` trials."""
    rng = np.random.default_rng(seed)
    sizes = 4 * rng.integers(n_trials // 5, n_trials // 4 + 1, n_recordings)
    return [
        simulate_recording(design, activity, (seed, index), n_trials=size, **options)
        for index, size in enumerate(sizes)
    ]


def detect_pseudo_effect(
    design, activity, seed, *, n_recordings=8, n_trials=60, distance=0.0, **options
):
    recordings = simulate_recordings(
        design, activity, seed, n_recordings, n_trials, n_channels=1, distance=distance
    )
    for key in recordings[0].metadata:
        options[key] = [data.metadata[key] for data in recordings]
    curve = run_or_refuse(
        decode_pseudo_population,
        [data.X for data in recordings],
        [data.y for data in recordings],
        random_state=seed,
        **({"n_resamples": 4, "n_permutations": 99} | options),
    )
    return curve.significant[-1] if distance else curve.significant.any()


def detect_generalization(
    design, activity, code, seed, *, distance=2.0, interleaved=True, **options
):
    """Test two conditions with ``code`` "none", "shared", "orthogonal" or "random"."""
    rng = np.random.default_rng(seed)
    n_trials, n_channels = 200, 10
    y = simulate_labels(design, rng, n_trials)
    conditions = np.arange(n_trials) * 2 // n_trials
    conditions = rng.permutation(conditions) if interleaved else conditions
    if np.bincount(2 * conditions + y, minlength=4).min() < 10:
        raise RefusedDesignError
    directions = np.linalg.qr(rng.normal(size=(n_channels, 2)))[0].T
    if code == "random":
        directions = rng.normal(size=(2, n_channels)) / np.sqrt(n_channels)
    coded = {"none": 0 * directions, "shared": directions[[0, 0]]}.get(code, directions)
    X = simulate_activity(activity, rng, n_trials, n_channels, 1)[..., 0]
    X += distance * (y[:, np.newaxis] - 0.5) * coded[conditions]
    result = run_or_refuse(
        score_cross_condition,
        X,
        y,
        conditions,
        n_resamples=1,
        n_permutations=99,
        random_state=seed,
        **options,
    )
    return result.pvalue <= ALPHA


def iter_pseudo_cases():
    case = partial(Case, "decode_pseudo_population")
    independent = partial(detect_pseudo_effect, "independent", "no drift")
    surrogates = {"n_resamples": 1, "n_permutations": 19}
    yield case("independent labels", independent)
    yield case("independent labels, t-test", partial(independent, test="corrected_t"))
    run = partial(detect_pseudo_effect, "overlapping", "no drift", **surrogates)
    yield case("overlapping trials", partial(run, n_trials=160), n_runs=400)
    blocks = partial(
        detect_pseudo_effect, "blocks", "AR drift", n_trials=300, **surrogates
    )
    yield case("blocks, drift", blocks, n_runs=200)
    yield case(
        "d = 0.4 per unit", partial(independent, distance=0.4), "power", 200, 0.5
    )
    run = partial(blocks, distance=0.5)
    yield case("blocks, drift, d = 0.5 per unit", run, "power", 50, 0.5)


def iter_condition_cases():
    case = partial(Case, "score_cross_condition")
    independent = partial(detect_generalization, "independent", "no drift")
    blocks = partial(detect_generalization, "blocks", "AR drift")
    yield case("orthogonal codes", partial(independent, "orthogonal"))
    run = partial(independent, "random", test="geometric")
    yield case("random codes, geometric test", run, n_runs=400)
    run = partial(blocks, "orthogonal", interleaved=False)
    yield case("blocks, drift, consecutive conditions, orthogonal codes", run)
    run = partial(independent, "shared", distance=1.0)
    yield case("shared code, d = 1", run, "power", 200, 0.5)
    yield case("blocks, drift, d = 2", partial(blocks, "shared"), "power", 200, 0.5)


def iter_cases():
    yield from iter_pseudo_cases()
    yield from iter_condition_cases()
