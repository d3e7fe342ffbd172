"""A wave of activity that crosses the regions in turn."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils import Bunch

from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Seed


@validate_params(
    {
        "n_trials": [Interval(Integral, 2, None, closed="left")],
        "n_regions": [Interval(Integral, 1, None, closed="left")],
        "peak_width": [Interval(Integral, 1, None, closed="left")],
        "noise": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_traveling_wave(
    n_trials: int = 4000,
    *,
    n_regions: int = 10,
    peak_width: int = 20,
    noise: float = 0.05,
    random_state: Seed = None,
) -> Bunch:
    """Simulate classes that differ in whether a sequence of peaks is complete.

    Region ``r`` may have one smooth peak of height 1, from sample ``r * peak_width``.
    Behavior trials have every peak; controls have each with probability 0.5. A
    decoder must therefore remember a missing peak until the trial ends.

    Parameters
    ----------
    n_trials : int, default=4000
        Number of trials, half of each class, in random order.
    n_regions : int, default=10
        Number of regions.
    peak_width : int, default=20
        Length of a peak. Trials have ``n_regions * peak_width`` samples.
    noise : float, default=0.05
        Standard deviation of the white noise.
    random_state : int, RandomState instance or None, default=None
        Seed of the simulation.

    Returns
    -------
    data : Bunch
        ``X`` (n_trials, n_regions, n_times); ``y``, 1 for behavior and 0 for control;
        ``times``, in samples; ``regions``, the names; ``peaks`` (n_trials, n_regions),
        which peaks occur; ``informative`` (n_regions, n_times), where they lie.

    Examples
    --------
    >>> from skneuro.datasets import make_traveling_wave
    >>> data = make_traveling_wave(100, random_state=0)
    >>> data.X.shape
    (100, 10, 200)
    >>> bool(data.peaks[data.y == 1].all())
    True
    """
    rng = make_rng(random_state)
    y = rng.permutation(n_trials) % 2
    peaks = (rng.random((n_trials, n_regions)) < 0.5) | (y == 1)[:, np.newaxis]
    # A Hann window without its two zero end points.
    peak_shape = np.hanning(peak_width + 2)[1:-1]
    wave = np.kron(np.eye(n_regions), peak_shape / peak_shape.max())
    X = rng.normal(scale=noise, size=(n_trials, *wave.shape))
    X += peaks[:, :, np.newaxis] * wave
    return Bunch(
        X=X,
        y=y,
        times=np.arange(wave.shape[1], dtype=float),
        regions=np.array([f"region {r}" for r in range(n_regions)]),
        peaks=peaks,
        informative=wave > 0,
    )
