"""Feature sets that are not linear in the trials: log power and Gaussian kernels."""

import numpy as np
from scipy import fft

from ..._core.typing import Array
from ..ridge._solver import invert_cholesky_factors
from ._features import SmoothedFeatures

# This fraction of a frequency's mean power is added before the logarithm, which would
# otherwise be dominated by values near 0. Spike counts give exact zeros.
_POWER_FLOOR = 0.01
# Below this power, relative to the channel's variance, a frequency is rounding error.
_MIN_POWER = 1e-12
# A kernel is exact up to this number of training samples. Beyond it, time and memory
# grow linearly with the number of samples.
_MAX_LANDMARKS = 1000
# Added to the diagonal of a kernel matrix, which duplicate samples make singular.
_KERNEL_JITTER = 1e-4


class SpectralFeatures(SmoothedFeatures):
    """Adds each channel's log periodogram, smoothed over frequencies."""

    is_linear = False

    def count_features(
        self, n_samples: int, n_channels: int, n_times: int
    ) -> list[int]:
        counts = super().count_features(n_samples, n_channels, n_times)
        if n_times > 1:
            power = SmoothedFeatures("auto")
            counts += power.count_features(n_samples, n_channels, n_times // 2)
        return counts

    def fit_transform(self, X: Array, weights: Array) -> list[Array]:
        feature_sets = super().fit_transform(X, weights)
        if X.shape[3] == 1:
            return feature_sets
        power = self._compute_power(X)
        mean_power = np.average(power, axis=1, weights=weights, keepdims=True)
        self.power_floor = _POWER_FLOOR * mean_power + _MIN_POWER
        self.power_features = SmoothedFeatures("auto")
        log_power = np.log(power + self.power_floor)
        return feature_sets + self.power_features.fit_transform(log_power, weights)

    def transform(self, X: Array) -> list[Array]:
        feature_sets = super().transform(X)
        if X.shape[3] == 1:
            return feature_sets
        log_power = np.log(self._compute_power(X) + self.power_floor)
        return feature_sets + self.power_features.transform(log_power)

    def _compute_power(self, X: Array) -> Array:
        """Return the periodogram of the scaled trials, without frequency 0."""
        scaled = X * self.inverse_scale.reshape(-1, 1, *self.trial_shape)
        spectrum = fft.rfft(scaled, norm="ortho")[..., 1:]
        return spectrum.real**2 + spectrum.imag**2


class KernelFeatures(SpectralFeatures):
    """Also adds a Gaussian kernel on the trials at each smoothing width."""

    def count_features(
        self, n_samples: int, n_channels: int, n_times: int
    ) -> list[int]:
        linear = SmoothedFeatures(self.smoothing)
        n_kernels = len(linear.count_features(n_samples, n_channels, n_times))
        counts = super().count_features(n_samples, n_channels, n_times)
        return counts + [min(n_samples, _MAX_LANDMARKS)] * n_kernels

    def fit_transform(self, X: Array, weights: Array) -> list[Array]:
        feature_sets = super().fit_transform(X, weights)
        self.kernels = [_NystroemMap() for _ in self.widths]
        return feature_sets + [
            kernel.fit_transform(features, weights)
            for kernel, features in zip(self.kernels, feature_sets)
        ]

    def transform(self, X: Array) -> list[Array]:
        feature_sets = super().transform(X)
        return feature_sets + [
            kernel.transform(features)
            for kernel, features in zip(self.kernels, feature_sets)
        ]


class _NystroemMap:
    """Centered features whose inner products are a Gaussian kernel.

    With the kernel matrix L L' of the landmarks, they are k(x, landmarks) L^-T
    (Williams and Seeger 2001). Unlike scikit-learn's ``Nystroem``, this maps a stack of
    windows and needs no eigendecomposition.
    """

    def fit_transform(self, features: Array, weights: Array) -> Array:
        n_samples = len(weights)
        fractions = weights / weights.sum()
        n_landmarks = min(n_samples, _MAX_LANDMARKS)
        indices = np.arange(n_landmarks) * n_samples // n_landmarks
        self.landmarks = features[:, indices]
        # As with gamma="scale" in scikit-learn's SVC, the bandwidth is the variance.
        total_variance = np.vecdot(features, features) @ fractions
        self.bandwidth = np.where(total_variance, total_variance, 1)

        kernel = self._compute_kernel(features)
        self.whitening = kernel.take(indices, axis=1)
        np.einsum("wii->wi", self.whitening)[:] += _KERNEL_JITTER
        invert_cholesky_factors(self.whitening)
        # Equal total variances give a numeric alpha one meaning for all feature sets.
        self.whitening *= np.sqrt(self.bandwidth)[:, np.newaxis, np.newaxis]
        self.mean = (fractions @ kernel)[:, np.newaxis]
        return (kernel - self.mean) @ self.whitening.mT

    def transform(self, features: Array) -> Array:
        return (self._compute_kernel(features) - self.mean) @ self.whitening.mT

    def _compute_kernel(self, features: Array) -> Array:
        # -|x - z|^2 = 2 x'z - |x|^2 - |z|^2
        exponents = 2 * (features @ self.landmarks.mT)
        exponents -= np.vecdot(features, features)[:, :, np.newaxis]
        exponents -= np.vecdot(self.landmarks, self.landmarks)[:, np.newaxis]
        exponents /= self.bandwidth[:, np.newaxis, np.newaxis]
        return np.exp(exponents, out=exponents)
