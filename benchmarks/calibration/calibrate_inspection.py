"""False positives and power of the significance test of occlusion maps."""

import warnings
from functools import partial

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import SVC

from benchmarks.calibration.designs import simulate_recording
from benchmarks.calibration.harness import Case, RefusedDesignError
from skneuro import LinearDecoder, RegionTimeOccluder, RNNClassifier
from skneuro._core.folds import InsufficientDataError

MODES = ("remove", "keep", "refit")
# Five regions of two channels in two windows. The first region's last window can hold
# a signal.
REGIONS = np.arange(10) // 2
INFORMATIVE_CELL = (0, -1)
ESTIMATORS = {
    "LinearDecoder": LinearDecoder(),
    "RidgeClassifier": RidgeClassifier(alpha=1e4),
    "SVC": SVC(),
    "ExtraTreesClassifier": ExtraTreesClassifier(10, min_samples_leaf=5),
    "RNNClassifier": RNNClassifier(hidden_size=16, max_epochs=10, verbose=0),
}


def find_significant_cells(
    seed,
    design,
    activity,
    *,
    distance=0.0,
    shared_noise=0.0,
    estimator="LinearDecoder",
    **options,
):
    """Return ``significant_`` for one simulated recording.

    ``distance`` is the distance between the classes in `INFORMATIVE_CELL`, in standard
    deviations of the independent noise. ``shared_noise`` is the standard deviation of
    noise that all channels share, which makes every other region a suppressor.
    """
    if activity == "simulated drift":
        activity = ("AR drift", "random walk")[seed % 2]
    data = simulate_recording(design, activity, seed)
    noise_shape = (len(data.X), 1, data.X.shape[2])
    data.X += shared_noise * np.random.default_rng([seed, 1]).normal(size=noise_shape)
    data.X[data.y == 1, :2, -1] += distance / np.sqrt(2)
    occluder = RegionTimeOccluder(
        ESTIMATORS[estimator],
        window=1,
        regions=REGIONS,
        n_permutations=199,
        random_state=seed,
        verbose=0,
        **options,
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            occluder.fit(data.X, data.y, **data.metadata)
    except InsufficientDataError as error:
        raise RefusedDesignError from error
    return occluder.significant_


def has_false_positive(seed, design, activity, *, distance=0.0, **options):
    """Return whether any cell without information is significant."""
    significant = find_significant_cells(
        seed, design, activity, distance=distance, **options
    )
    significant[INFORMATIVE_CELL] &= distance == 0
    return significant.any()


def is_signal_detected(seed, design, activity, **options):
    """Return whether the informative cell is significant."""
    return find_significant_cells(seed, design, activity, **options)[INFORMATIVE_CELL]


def make_case(
    mode, design, activity, *, detail="", n_runs=400, minimum=None, **options
):
    """Return a case of false positives or, with ``minimum``, of power."""
    run = has_false_positive if minimum is None else is_signal_detected
    label = ", ".join(filter(None, [design, activity, detail]))
    if distance := options.get("distance"):
        label += f", d = {distance:g}" + (" in another cell" if minimum is None else "")
    return Case(
        f"occlusion ({mode})",
        label,
        partial(run, design=design, activity=activity, mode=mode, **options),
        measure="false positives" if minimum is None else "power",
        n_runs=n_runs,
        minimum=minimum or 0.0,
    )


def iter_cases():
    for mode in MODES:
        make = partial(make_case, mode)
        yield make("blocks", "real spikes")
        shared = {"detail": "shared noise", "shared_noise": 1.0}
        yield make("independent", "no drift", **shared)
        yield make("independent", "no drift", distance=2, **shared)
        for design in "independent", "blocks", "sessions":
            yield make(design, "AR drift", distance=2)
        yield make("independent", "no drift", distance=1, minimum=0.9, n_runs=200)
        yield make("blocks", "AR drift", distance=1.5, minimum=0.55, n_runs=200)

    for mode in MODES[:2]:
        make = partial(make_case, mode, n_runs=200, distance=2)
        for baseline in "permutation", "zero":
            detail = f"baseline={baseline}"
            yield make("independent", "AR drift", detail=detail, baseline=baseline)
        for estimator in list(ESTIMATORS)[1:]:
            options = {"detail": estimator, "estimator": estimator}
            yield make("independent", "AR drift", **options)
            yield make("blocks", "random walk", distance=0, **options)
