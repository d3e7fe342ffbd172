"""Noise that several simulations share."""

import numpy as np
from scipy.signal import lfilter

from .._core.typing import Array


def draw_autoregressive_noise(
    rng: np.random.Generator, shape: tuple[int, ...], correlation: float, axis: int = -1
) -> Array:
    """Return x_t = a x_{t-1} + sqrt(1 - a^2) e_t, which has unit variance.

    a is ``correlation``, and t runs along ``axis``.
    """
    innovations = rng.normal(size=shape)
    innovations.swapaxes(0, axis)[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations, axis=axis)
