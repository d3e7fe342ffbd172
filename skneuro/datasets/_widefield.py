"""Widefield calcium imaging of the dorsal cortex around a movement."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from scipy.signal import lfilter
from sklearn.utils import Bunch

from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Array, Seed
from ._noise import draw_autoregressive_noise

_SAMPLING_RATE = 30.0  # Hz
# Time constants in seconds: the decay of a fast calcium indicator, and of shared noise.
_CALCIUM_TIME_CONSTANT = 0.2
_SHARED_TIME_CONSTANT = 1.0
# Standard deviations, relative to that of a region's own noise.
_AREA_NOISE_STD = 0.5
_CAMERA_NOISE_STD = 0.3
# A region's own noise has a standard deviation of 1% dF/F.
_DFF_SCALE = 0.01
# Abbreviations of the Allen Mouse Brain atlas. Each region has two hemispheres.
_AREAS = {
    "motor": ["MOp", "MOs"],
    "somatosensory": ["SSp-ul", "SSp-ll", "SSp-bfd", "SSp-m"],
    "visual": ["VISp", "VISl", "VISam"],
    "retrosplenial": ["RSPd", "RSPagl"],
    "parietal": ["VISa", "VISrl"],
    "auditory": ["AUDp"],
    "frontal": ["ACAd", "PL"],
}


@validate_params(
    {
        "n_trials": [Interval(Integral, 2, None, closed="left")],
        "tmin": [Interval(Real, None, 0, closed="neither")],
        "tmax": [Interval(Real, 0, None, closed="left")],
        "onset": [Interval(Real, None, None, closed="neither")],
        "effect": [Interval(Real, 0, None, closed="left")],
        "informative_regions": ["array-like"],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_widefield(
    n_trials: int = 200,
    *,
    tmin: float = -4.0,
    tmax: float = 1.0,
    onset: float = -2.0,
    effect: float = 1.5,
    informative_regions: Sequence[str] = ("MOp L", "MOs L", "SSp-ul L"),
    random_state: Seed = None,
) -> Bunch:
    """Simulate widefield trials, at 30 Hz, in which a movement at time 0 is prepared.

    There are 32 regions in 7 areas. Each has fast noise of its own, and slow noise
    that it shares with its area and with the whole cortex. On movement trials the
    informative regions become more active from ``onset`` on. All activity passes
    through a calcium decay of 0.2 s before camera noise is added.

    Parameters
    ----------
    n_trials : int, default=200
        Number of trials, half of each class, in random order.
    tmin, tmax : float, default=-4.0 and 1.0
        Trials cover ``tmin < t <= tmax``, in seconds from the movement.
    onset : float, default=-2.0
        Time after which the classes differ.
    effect : float, default=1.5
        Size of that difference, in standard deviations of a region's own noise.
        With 0 there is nothing to decode.
    informative_regions : sequence of str, default=("MOp L", "MOs L", "SSp-ul L")
        Names of the regions in which the classes differ.
    random_state : int, RandomState instance or None, default=None
        Seed of the simulation.

    Returns
    -------
    data : Bunch
        ``X`` (n_trials, 32, n_times), as dF/F; ``y``, 1 for movement and 0 for control;
        ``times``; ``regions`` and ``areas``, one name for each channel; ``onset``;
        ``informative_regions``; ``informative`` (32, n_times), where they differ.

    Examples
    --------
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(random_state=0)
    >>> data.X.shape
    (200, 32, 150)
    >>> data.regions[data.informative.any(axis=1)].tolist()
    ['MOp L', 'MOs L', 'SSp-ul L']
    """
    areas, regions = np.transpose(
        [
            (area, f"{name} {side}")
            for area, names in _AREAS.items()
            for name in names
            for side in "LR"
        ]
    )
    if unknown_regions := set(informative_regions).difference(regions):
        raise ValueError(
            f"informative_regions has the unknown names {sorted(unknown_regions)}. "
            f"Choose from {regions.tolist()}."
        )
    rng = make_rng(random_state)
    samples = np.arange(round(tmin * _SAMPLING_RATE), round(tmax * _SAMPLING_RATE)) + 1
    times = samples / _SAMPLING_RATE
    y = rng.permutation(n_trials) % 2

    def draw_noise(n_channels: int, time_constant: float) -> Array:
        shape = (n_trials, n_channels, len(times))
        return draw_autoregressive_noise(rng, shape, _compute_pole(time_constant))

    area_indices = np.unique(areas, return_inverse=True)[1]
    X = draw_noise(len(regions), _CALCIUM_TIME_CONSTANT)
    area_noise = draw_noise(len(_AREAS), _SHARED_TIME_CONSTANT)[:, area_indices]
    global_noise = draw_noise(1, _SHARED_TIME_CONSTANT)
    X += _AREA_NOISE_STD * area_noise + global_noise
    informative = np.isin(regions, informative_regions)[:, np.newaxis] & (times > onset)
    # The step in activity passes through the calcium decay, a filter with unit gain.
    pole = _compute_pole(_CALCIUM_TIME_CONSTANT)
    X[y == 1] += effect * lfilter([1 - pole], [1, -pole], informative.astype(float))
    X += rng.normal(scale=_CAMERA_NOISE_STD, size=X.shape)
    return Bunch(
        X=_DFF_SCALE * X,
        y=y,
        times=times,
        regions=regions,
        areas=areas,
        onset=onset,
        informative_regions=list(informative_regions),
        informative=informative,
    )


def _compute_pole(time_constant: float) -> float:
    """Return the factor by which an exponential decays in one sample."""
    return np.exp(-1 / (_SAMPLING_RATE * time_constant))
