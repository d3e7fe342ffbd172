"""The feature sets of the linear decoders: scaled trials, smoothed over time.

Trials have the shape (n_windows, n_samples, n_channels, n_times), and each feature set
(n_windows, n_samples, n_features).
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft, sparse

from ..._core.moments import compute_safe_scale
from ..._core.parallel import iter_batch_slices
from ..._core.typing import Array
from ..ridge._design import DenseDesignMatrix, DesignMatrix, SparseDesignMatrix

# smoothing="auto" tries the widths 0, 2, 8, 32, ... Weighted sums of their fits cover
# the widths between them, so a finer grid is slower and no more accurate.
_MIN_WIDTH = 2.0
_WIDTH_RATIO = 4
# Cosines that a Gaussian attenuates below this amplitude (0.1% in power) are dropped.
_MIN_GAIN = 0.03
# A value within this many standard deviations of its channel's minimum counts as equal
# to it, which covers float32 rounding.
_ACTIVITY_TOLERANCE = 1e-5
# Up to this length, a matrix product is faster than a cosine transform by FFT.
_MAX_MATRIX_TRANSFORM_LENGTH = 256


def make_widths(smoothing: float | str, n_times: int) -> list[float]:
    """Return the Gaussian widths to fit; for "auto", the last leaves only the mean."""
    if not isinstance(smoothing, str):
        return [float(smoothing) if n_times > 1 else 0.0]
    widths = [0.0]
    while len(compute_cosine_gains(widths[-1], n_times)) > 1:
        widths.append(max(_WIDTH_RATIO * widths[-1], _MIN_WIDTH))
    return widths


@lru_cache
def compute_cosine_gains(width: float, n_times: int) -> Array:
    """Return the frequency response of a Gaussian for the cosines that it retains."""
    angular_frequencies = np.pi * np.arange(n_times) / n_times
    gains = np.exp(-0.5 * (width * angular_frequencies) ** 2)
    return gains[gains > _MIN_GAIN]


class SmoothedFeatures:
    """One set of centered and scaled features for each smoothing width.

    A Gaussian filter with reflecting boundaries is diagonal in the orthonormal cosine
    basis (DCT-II). Ridge regression is invariant to that rotation, so the features of
    a width are the attenuated coefficients; there are few if the width is large.
    """

    is_linear = True

    def __init__(self, smoothing: float | str) -> None:
        self.smoothing = smoothing

    def count_features(
        self, n_samples: int, n_channels: int, n_times: int
    ) -> list[int]:
        """Return the size of each feature set for training data of this shape."""
        return [
            n_channels * len(compute_cosine_gains(width, n_times))
            for width in make_widths(self.smoothing, n_times)
        ]

    def fit_designs(self, X: Any, weights: Array) -> list[DesignMatrix]:
        """Fit the features to the training trials, and return their designs."""
        feature_sets = self.fit_transform(X, weights)
        if (weights != 1).any():
            for features in feature_sets:
                features *= np.sqrt(weights)[:, np.newaxis]
        return [DenseDesignMatrix(features, weights) for features in feature_sets]

    def fit_transform(self, X: Array, weights: Array) -> list[Array]:
        """Fit the features to the training trials, and return the feature sets."""
        n_windows, n_samples, n_channels, n_times = X.shape
        self.trial_shape = (n_channels, n_times)
        self.widths = make_widths(self.smoothing, n_times)
        # Flat rows keep the inner loops of NumPy long, also for short windows.
        rows = X.reshape(n_windows, n_samples, -1)
        fractions = weights / weights.sum()
        # einsum sums along a middle axis several times faster than mean does.
        self.mean = np.einsum("wnp->wp", rows, dtype=float)[:, np.newaxis] / n_samples
        centered = np.subtract(rows, self.mean, order="C")
        if np.ptp(weights):
            shift = (fractions @ centered)[:, np.newaxis]
            self.mean += shift
            centered -= shift
            variance = np.einsum("n,wnp,wnp->wp", fractions, centered, centered)
        else:
            variance = np.einsum("wnp,wnp->wp", centered, centered) / n_samples

        def pool_times(values: Array) -> Array:
            return values.reshape(n_windows, n_channels, n_times).sum(axis=2) / n_times

        std = compute_safe_scale(pool_times(variance), pool_times(np.abs(self.mean)))
        minima = rows.min(axis=1).reshape(n_windows, n_channels, n_times).min(axis=2)
        thresholds = minima + _ACTIVITY_TOLERANCE * std
        is_active = rows > thresholds.repeat(n_times, axis=1)[:, np.newaxis]
        n_active = is_active.view(np.uint8).sum(axis=1, dtype=np.uint32)
        scale = _compute_channel_scales(std, pool_times(n_active))
        self.inverse_scale = (1 / scale).repeat(n_times, axis=1)[:, np.newaxis]
        centered *= self.inverse_scale
        return self._smooth_rows(centered)

    def transform(self, X: Array) -> list[Array]:
        """Return the feature sets of trials, whose first axis may have length 1."""
        scaled = X.reshape(*X.shape[:2], -1) - self.mean
        scaled *= self.inverse_scale
        return self._smooth_rows(scaled)

    def _smooth_rows(self, rows: Array) -> list[Array]:
        n_times = self.trial_shape[1]
        feature_sets = [rows for width in self.widths if width == 0]
        filters = [
            compute_cosine_gains(width, n_times) for width in self.widths if width
        ]
        if filters:
            smoothed = [_filter_cosines(rows.reshape(-1, n_times), filters[0])]
            # Wider filters retain fewer cosines, so they can start from the first.
            for gains in filters[1:]:
                relative_gains = gains / filters[0][: len(gains)]
                smoothed.append(smoothed[0][:, : len(gains)] * relative_gains)
            feature_sets += [values.reshape(*rows.shape[:2], -1) for values in smoothed]
        return feature_sets

    def convert_coefficients(self, coefficients: list[Array]) -> tuple[Array, Array]:
        """Return the weights on flat trials, and the intercepts, of a sum of models.

        Each array of ``coefficients`` has the shape (n_windows, n_rows, n_features).
        """
        n_channels, n_times = self.trial_shape
        leading_shape = coefficients[0].shape[:2]
        weights = np.zeros((*leading_shape, n_channels * n_times))
        spectrum = np.zeros((*leading_shape, n_channels, n_times))
        for width, values in zip(self.widths, coefficients):
            if width == 0:
                weights += values
            else:
                gains = compute_cosine_gains(width, n_times)
                values = values.reshape(*leading_shape, n_channels, len(gains))
                spectrum[..., : len(gains)] += values * gains
        if any(self.widths):
            weights += fft.idct(spectrum, norm="ortho").reshape(weights.shape)
        weights *= self.inverse_scale
        return weights, -np.vecdot(weights, self.mean)


class SparseFeatures(SmoothedFeatures):
    """The same features for one sparse matrix of frames, which stays sparse."""

    def fit_designs(self, X: Any, weights: Array) -> list[DesignMatrix]:
        X = sparse.csr_array(X, dtype=float, copy=True)
        X.sum_duplicates()
        n_samples, n_channels = X.shape
        self.trial_shape = (n_channels, 1)
        self.widths = [0.0]
        fractions = weights / weights.sum()
        mean = fractions @ X
        variance = fractions @ X.power(2) - mean**2
        # The subtraction leaves rounding errors in proportion to mean^2.
        variance[variance < 1e-12 * mean**2] = 0

        n_zeros = n_samples - np.bincount(X.indices, minlength=n_channels)
        minima = np.where(n_zeros, 0, np.inf)
        np.minimum.at(minima, X.indices, X.data)
        std = compute_safe_scale(variance, mean)
        thresholds = minima + _ACTIVITY_TOLERANCE * std
        n_active = np.bincount(X.indices, X.data > thresholds[X.indices], n_channels)
        n_active = n_active + n_zeros * (thresholds < 0)
        inverse_scale = 1 / _compute_channel_scales(std, n_active)
        X.data *= inverse_scale[X.indices]
        self.mean = mean.reshape(1, 1, -1)
        self.inverse_scale = inverse_scale.reshape(1, 1, -1)
        return [SparseDesignMatrix(X, mean * inverse_scale, weights)]


def _compute_channel_scales(std: Array, n_active: Array) -> Array:
    """Return standard deviations that are increased for rarely active channels.

    ``n_active`` counts the values above a channel's minimum. Standardization would
    amplify the few spikes of a nearly silent neuron, so its variance is multiplied by
    (1 + mean(n_active) / n_active) / 2. For low counts this adds the mean variance of
    all channels, but it does not depend on their units. For continuous signals it is 1.
    """
    is_varying = n_active > 0
    n_varying = np.maximum(is_varying.sum(axis=-1, keepdims=True), 1)
    mean_active = (n_active * is_varying).sum(axis=-1, keepdims=True) / n_varying
    return std * np.sqrt((1 + mean_active / np.where(is_varying, n_active, 1)) / 2)


def _filter_cosines(signals: Array, gains: Array) -> Array:
    """Return the first DCT-II coefficients of each row, multiplied by ``gains``."""
    n_signals, n_times = signals.shape
    if n_times <= _MAX_MATRIX_TRANSFORM_LENGTH:
        return signals @ fft.idct(np.diag(gains), n=n_times, norm="ortho").T
    coefficients = np.empty((n_signals, len(gains)))
    for rows in iter_batch_slices(n_signals, 8 * n_times, max_mib=0.25):
        spectrum = fft.dct(signals[rows], norm="ortho")
        np.multiply(spectrum[:, : len(gains)], gains, out=coefficients[rows])
    return coefficients
