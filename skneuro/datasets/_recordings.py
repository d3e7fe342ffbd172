"""Spike counts from several subjects, with known latencies."""

from collections.abc import Mapping
from numbers import Integral, Real

import numpy as np
from sklearn.utils import Bunch

from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Array, Seed
from ._noise import draw_autoregressive_noise

_DEFAULT_LATENCIES = {"visual": 0.08, "frontal": 0.18}
# The ends of 20 ms bins, in seconds after the stimulus.
_TIMES = np.arange(-4, 21) / 50
_RISE_SECONDS = 0.04
_TRIAL_INTERVAL_SECONDS = 4.0
# The median spike count per bin, which corresponds to 25 spikes per second.
_MEDIAN_COUNT = 0.5
_LOG_RATE_STD = 0.5
# The correlation of the drift in consecutive trials: a time constant of 20 trials.
_DRIFT_CORRELATION = 0.95
# Each recording keeps between this fraction and all of n_trials and n_neurons.
_MIN_SIZE_FRACTION = 0.75


@validate_params(
    {
        "n_subjects": [Interval(Integral, 1, None, closed="left")],
        "n_recordings": [Interval(Integral, 1, None, closed="left")],
        "n_trials": [Interval(Integral, 2, None, closed="left")],
        "n_neurons": [Interval(Integral, 1, None, closed="left")],
        "n_classes": [Interval(Integral, 2, None, closed="left")],
        "latencies": [Mapping, None],
        "latency_std": [Interval(Real, 0, None, closed="left")],
        "effect": [Interval(Real, 0, None, closed="left")],
        "drift": [Interval(Real, 0, None, closed="left")],
        "block_length": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_recordings(
    n_subjects: int = 4,
    n_recordings: int = 2,
    *,
    n_trials: int = 120,
    n_neurons: int = 24,
    n_classes: int = 2,
    latencies: Mapping[str, float] | None = None,
    latency_std: float = 0.01,
    effect: float = 0.4,
    drift: float = 0.0,
    block_length: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Simulate spike counts of several brain regions in several subjects.

    Counts are Poisson, in 25 bins of 20 ms from 0.1 s before a stimulus. Each neuron's
    tuning to the class of the stimulus grows linearly for 40 ms and then stays. Each
    recording has its own neurons and trials.

    Parameters
    ----------
    n_subjects : int, default=4
        Number of subjects.
    n_recordings : int, default=2
        Number of recordings of each subject.
    n_trials : int, default=120
        Each recording has between 75% and 100% of this number of trials.
    n_neurons : int, default=24
        Each recording has between 75% and 100% of this number of neurons per region.
    n_classes : int, default=2
        Number of classes.
    latencies : dict of str to float, default=None
        For each region, the time in seconds at which tuning reaches half of its final
        strength, on average over subjects. By default 0.08 for ``"visual"`` and 0.18
        for ``"frontal"``.
    latency_std : float, default=0.01
        Standard deviation of each region's latency over subjects, in seconds.
    effect : float, default=0.4
        Standard deviation of a neuron's log firing rate over classes. With 0, nothing
        can be decoded.
    drift : float, default=0.0
        Standard deviation of a slow change in each neuron's log firing rate, with a
        time constant of 20 trials.
    block_length : int, default=None
        Mean number of consecutive trials of one class; lengths vary by 50% either way.
        By default the classes are in random order.
    random_state : int, RandomState instance or None, default=None
        Seed of the simulation.

    Returns
    -------
    data : Bunch
        Lists with one item per recording: ``X`` (trials, neurons, 25); ``y``;
        ``regions``, the region of each neuron; ``trial_times``, in seconds; and
        ``subjects``. Also ``times``, the end of each bin; ``latencies``; and
        ``recording_latencies``, a dict with each region's latency in each recording.

    Examples
    --------
    >>> from skneuro.datasets import make_recordings
    >>> data = make_recordings(n_subjects=2, random_state=0)
    >>> data.subjects
    ['subject 0', 'subject 0', 'subject 1', 'subject 1']
    >>> data.latencies
    {'visual': 0.08, 'frontal': 0.18}
    """
    latencies = dict(_DEFAULT_LATENCIES if latencies is None else latencies)
    if not latencies:
        raise ValueError("latencies must name at least one region; got an empty dict.")
    rng = make_rng(random_state)
    region_names = np.array(list(latencies))
    subject_latencies = rng.normal(
        list(latencies.values()), latency_std, (n_subjects, len(latencies))
    )
    subjects = np.repeat(np.arange(n_subjects), n_recordings)
    data = Bunch(
        X=[],
        y=[],
        regions=[],
        trial_times=[],
        subjects=[f"subject {subject}" for subject in subjects],
        times=_TIMES.copy(),
        latencies=latencies,
        recording_latencies=dict(zip(latencies, subject_latencies[subjects].T)),
    )
    for subject in subjects:
        y = _simulate_labels(rng, _draw_size(rng, n_trials), n_classes, block_length)
        region_sizes = [_draw_size(rng, n_neurons) for _ in latencies]
        neuron_latencies = np.repeat(subject_latencies[subject], region_sizes)
        data.X.append(
            _simulate_counts(rng, y, n_classes, neuron_latencies, effect, drift)
        )
        data.y.append(y)
        data.regions.append(np.repeat(region_names, region_sizes))
        data.trial_times.append(_TRIAL_INTERVAL_SECONDS * np.arange(len(y)))
    return data


def _draw_size(rng: np.random.Generator, max_size: int) -> int:
    min_size = int(np.ceil(_MIN_SIZE_FRACTION * max_size))
    return int(rng.integers(min_size, max_size, endpoint=True))


def _simulate_labels(
    rng: np.random.Generator, n_trials: int, n_classes: int, block_length: int | None
) -> Array:
    if block_length is None:
        return rng.permutation(n_trials) % n_classes
    # A step of 1 to n_classes - 1 gives each block another class than the last.
    steps = rng.integers(1, n_classes, n_trials)
    block_classes = (rng.integers(n_classes) + np.cumsum(steps)) % n_classes
    block_ends = np.cumsum(block_length * rng.uniform(0.5, 1.5, n_trials))
    blocks = np.searchsorted(block_ends, np.arange(n_trials))
    return block_classes[blocks % n_trials]


def _simulate_counts(
    rng: np.random.Generator,
    y: Array,
    n_classes: int,
    neuron_latencies: Array,
    effect: float,
    drift: float,
) -> Array:
    """Return spike counts (n_trials, n_neurons, n_times)."""
    n_neurons = len(neuron_latencies)
    log_rates = rng.normal(np.log(_MEDIAN_COUNT), _LOG_RATE_STD, n_neurons)
    tuning = rng.normal(scale=effect, size=(n_classes, n_neurons))
    delays = _TIMES - neuron_latencies[:, np.newaxis]
    strength = np.clip(0.5 + delays / _RISE_SECONDS, 0, 1)

    slow_change = draw_autoregressive_noise(
        rng, (len(y), n_neurons), _DRIFT_CORRELATION, axis=0
    )
    trial_log_rates = log_rates + drift * slow_change
    response = tuning[y, :, np.newaxis] * strength
    return rng.poisson(np.exp(trial_log_rates[..., np.newaxis] + response))
