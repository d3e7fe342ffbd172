"""The coding of targets for ridge regression, and the read-out of its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.typing import Array
from ._solver import Moments

# Caps the distance between classes at 100 standard deviations, so logits stay finite.
_MIN_NOISE_FRACTION = 1e-4
# The variance of constant scores. The targets of classes have unit variance.
_MIN_NOISE_VARIANCE = 1e-12
# If nothing can be decoded, logits have this standard deviation: the probabilities are
# uniform, and the predictions still follow the ridge scores.
_MIN_LOGIT_STD = 1e-3
# Passes that exclude outlying axes from the pooled gain.
_N_POOLING_ITERATIONS = 3
# Newton steps for the temperature. Each changes it by at most this factor.
_N_TEMPERATURE_STEPS = 5
_MAX_TEMPERATURE_FACTOR = 3
# The logit of a class without training samples. Its probability is 0.
_ABSENT_CLASS_LOGIT = -1e9


class Readout(NamedTuple):
    """An affine map from ridge scores to outputs.

    ``matrix`` has the shape (n_windows, n_sets, n_outputs, n_columns), and ``offsets``
    (n_windows, n_sets, n_outputs). Two classes have one output, the log odds.
    """

    matrix: Array
    offsets: Array

    def apply_matrix(self, rows: Array) -> Array:
        """Map (n_windows, n_sets, n_columns, length) to (..., n_outputs, length)."""
        return self.matrix * rows if rows.shape[2] == 1 else self.matrix @ rows


class TargetCoding(ABC):
    """Holds ``columns``, the targets of `solve_ridge`."""

    columns: Array

    @abstractmethod
    def fit_readout(
        self,
        compute_moments: Callable[[], Moments],
        compute_scores: Callable[[], Array],
    ) -> Readout:
        """Fit the read-out; the callables give leave-one-out scores and moments."""


class ContinuousCoding(TargetCoding):
    """Codes ``y``, (n_sets, n_samples, n_outputs), as one set for each output."""

    def __init__(self, y: Array, weights: Array) -> None:
        rows = y.mT.reshape(-1, 1, len(weights))
        self._means = np.average(rows, axis=2, weights=weights)
        self.columns = (rows - self._means[..., np.newaxis]) * np.sqrt(weights)

    def fit_readout(
        self,
        compute_moments: Callable[[], Moments],
        compute_scores: Callable[[], Array],
    ) -> Readout:
        return Readout(np.ones((1, 1, 1, 1)), self._means[np.newaxis])


class ClassCoding(TargetCoding):
    """Codes class indices, (n_sets, n_samples), for linear discriminant analysis (LDA).

    The n_classes - 1 columns are uncorrelated contrasts with unit variance, as in
    optimal scoring (Hastie, Buja and Tibshirani 1995). The read-out is an LDA of the
    leave-one-out scores, with equal priors. In-sample scores would overstate the
    separation of classes, and that of the rarest class most.
    """

    def __init__(
        self,
        codes: Array,
        n_classes: int,
        weights: Array,
        *,
        needs_probabilities: bool = True,
    ) -> None:
        self._codes = codes
        self._weights = weights
        self._needs_probabilities = needs_probabilities
        n_sets = len(codes)
        flat_codes = codes + n_classes * np.arange(n_sets)[:, np.newaxis]
        is_weighted = (weights != 1).any()
        flat_weights = np.tile(weights, n_sets) if is_weighted else None
        class_weights = np.bincount(
            flat_codes.ravel(), flat_weights, n_sets * n_classes
        )
        class_weights = class_weights.reshape(n_sets, n_classes)
        self._class_weights = class_weights
        self._is_present = class_weights > 0
        self._total_weight = weights.sum()
        # Kish's effective sample size.
        self._n_samples = weights.sum() ** 2 / (weights @ weights)
        self._contrasts = _make_contrasts(class_weights)
        sample_contrasts = self._contrasts.reshape(-1, n_classes - 1).take(
            flat_codes, axis=0
        )
        self.columns = np.ascontiguousarray(sample_contrasts.mT)
        if is_weighted:
            self.columns *= np.sqrt(weights)

    def fit_readout(
        self,
        compute_moments: Callable[[], Moments],
        compute_scores: Callable[[], Array],
    ) -> Readout:
        """Fit Gaussian classes to the scores.

        Along each canonical axis, score = slope * contrast + noise. With gain = slope /
        noise variance, a class's logit is the sum over axes of
        gain * (contrast * score - slope * contrast^2 / 2).
        """
        moments = compute_moments()
        slopes = moments.cross / self._total_weight
        covariance = moments.scatter / self._total_weight
        if self._contrasts.shape[2] == 1:
            return self._fit_binary_readout(slopes[..., 0], covariance[..., 0])
        readout, n_fitted_axes = self._fit_multiclass_readout(slopes, covariance)
        if not self._needs_probabilities:
            return readout
        return self._temper_readout(readout, compute_scores(), n_fitted_axes)

    def _fit_binary_readout(self, slopes: Array, variances: Array) -> Readout:
        noise_std = _estimate_noise_std(slopes, variances)
        gains = np.maximum(slopes / noise_std, _MIN_LOGIT_STD) / noise_std
        first, second = self._contrasts[:, 0], self._contrasts[:, 1]
        coefficients = gains * (second - first)
        thresholds = slopes * ((first + second) / 2)
        offsets = np.diff(self._get_absence_logits()) - coefficients * thresholds
        return Readout(coefficients[..., np.newaxis], offsets)

    def _fit_multiclass_readout(
        self, slopes: Array, covariance: Array
    ) -> tuple[Readout, Array]:
        """Return the read-out, and the effective number of axes with their own gain."""
        slopes, axes = np.linalg.eigh((slopes + slopes.mT) / 2)
        variances = np.einsum("wsij,wsij->wsj", covariance @ axes, axes)
        noise_std = _estimate_noise_std(slopes, variances)
        # The contrast of an absent class is 0, and adds an axis without variance.
        n_axes = np.maximum(self._is_present.sum(axis=1, keepdims=True) - 1, 1)
        shared_gain, extra_gains = _estimate_gains(
            slopes, noise_std, n_axes / self._n_samples
        )
        gains = shared_gain + extra_gains
        slopes = np.where(gains > 0, gains * noise_std**2, slopes)
        pooled_std = np.sqrt(np.vecdot(noise_std, noise_std)[..., np.newaxis] / n_axes)
        gains = np.maximum(gains, _MIN_LOGIT_STD / pooled_std)

        contrasts = self._contrasts @ axes
        weighted_contrasts = contrasts * gains[:, :, np.newaxis]
        penalties = np.einsum(
            "wskd,wskd,wsd->wsk", weighted_contrasts, contrasts, slopes
        )
        offsets = self._get_absence_logits() - penalties / 2
        readout = Readout(weighted_contrasts @ axes.mT, offsets)
        return readout, np.vecdot(extra_gains, 1 / gains)

    def _temper_readout(
        self, readout: Readout, loo_scores: Array, n_fitted_axes: Array
    ) -> Readout:
        """Divide the logits by the temperature that fits the leave-one-out scores.

        The noise of real recordings, such as spike counts, is not Gaussian. With many
        classes, that makes the Gaussian model overconfident.
        """
        logits = readout.matrix @ (loo_scores / np.sqrt(self._weights))
        logits += readout.offsets[..., np.newaxis]
        class_weights = np.take_along_axis(self._class_weights, self._codes, axis=1)
        fractions = self._weights / class_weights
        # Each sample is a fraction of its own class's mean score. On average, that
        # raises the logit of its class by this fraction for each fitted axis.
        optimism = n_fitted_axes[:, :, np.newaxis] * fractions
        true_indices = self._codes[np.newaxis, :, np.newaxis]
        true_logits = np.take_along_axis(logits, true_indices, axis=2)
        true_logits -= optimism[:, :, np.newaxis]
        np.put_along_axis(logits, true_indices, true_logits, axis=2)
        logits -= true_logits
        temperatures = _fit_temperatures(logits, fractions)[..., np.newaxis]
        return Readout(
            readout.matrix / temperatures[..., np.newaxis],
            readout.offsets / temperatures,
        )

    def _get_absence_logits(self) -> Array:
        return np.where(self._is_present, 0, _ABSENT_CLASS_LOGIT)


def _make_contrasts(class_weights: Array) -> Array:
    """Return weighted Helmert contrasts, of shape (n_sets, n_classes, n_classes - 1).

    Column d compares class d + 1 with the classes up to d.
    """
    n_classes = class_weights.shape[1]
    fractions = class_weights / class_weights.sum(axis=1, keepdims=True)
    current = fractions[:, np.newaxis, 1:]
    earlier = fractions.cumsum(axis=1)[:, np.newaxis, :-1]
    is_earlier = np.tri(n_classes - 1, n_classes).T
    is_current = np.eye(n_classes, n_classes - 1, k=-1)
    contrasts = earlier * is_current - current * is_earlier
    std = np.sqrt(earlier * current * (earlier + current))
    return contrasts / np.where(std, std, np.inf)


def _estimate_noise_std(slopes: Array, variances: Array) -> Array:
    """Return the within-class standard deviation of scores."""
    min_variances = _MIN_NOISE_FRACTION * variances + _MIN_NOISE_VARIANCE
    return np.sqrt(np.maximum(variances - slopes**2, min_variances))


def _estimate_gains(
    slopes: Array, noise_std: Array, aspect_ratio: Array
) -> tuple[Array, Array]:
    """Return the gain that all axes share, and each axis's additional gain.

    The axes are fitted to the labels, so their slopes differ even if all classes are
    equally distinct. In units of the noise, each entry of the symmetric slope matrix
    has the sampling variance 1 / n_samples, which spreads its eigenvalues over a
    semicircle of radius 2 sqrt(aspect_ratio), with aspect_ratio = n_axes / n_samples.
    Axes within that radius share one gain. For the others, sqrt(excess^2 - radius^2)
    is the estimate of their excess with the least squared error in a spiked Wigner
    matrix. Without this step, many small classes give overconfident logits.
    """
    radius = 2 * np.sqrt(aspect_ratio)
    separations = slopes / noise_std
    noise_variances = noise_std**2
    is_pooled = np.ones(slopes.shape, bool)
    for _ in range(_N_POOLING_ITERATIONS):
        slope_sum = np.einsum("wsd,wsd->ws", slopes, is_pooled)
        variance_sum = np.einsum("wsd,wsd->ws", noise_variances, is_pooled)
        shared_gain = (np.maximum(slope_sum, 0) / variance_sum)[..., np.newaxis]
        excess = np.maximum(separations - shared_gain * noise_std, radius)
        is_pooled = excess == radius
    return shared_gain, np.sqrt(excess**2 - radius**2) / noise_std


def _fit_temperatures(logits: Array, weights: Array) -> Array:
    """Return the temperatures T >= 1 that minimize the weighted log loss.

    ``logits`` (n_windows, n_sets, n_classes, n_samples) is 0 for the true class, and is
    overwritten. At the minimum, E[logit] under softmax(logits / T) averages to 0.
    Newton's method converges in a few steps, since E[logit] is about linear in T, with
    the derivative -Var[logit] / T^2.
    """
    maxima = logits.max(axis=2)
    logits -= maxima[:, :, np.newaxis]
    temperatures = np.ones(logits.shape[:2])
    terms = np.empty_like(logits)
    for _ in range(_N_TEMPERATURE_STEPS):
        np.multiply(logits, 1 / temperatures[..., np.newaxis, np.newaxis], out=terms)
        np.exp(terms, out=terms)
        normalizers = terms.sum(axis=2)
        terms *= logits
        means = terms.sum(axis=2) / normalizers
        mean_squares = np.einsum("wskn,wskn->wsn", terms, logits) / normalizers
        excess = np.vecdot(means + maxima, weights)
        variance = np.vecdot(mean_squares - means**2, weights)
        factors = 1 + temperatures * excess / np.maximum(variance, _MIN_NOISE_VARIANCE)
        factors = factors.clip(1 / _MAX_TEMPERATURE_FACTOR, _MAX_TEMPERATURE_FACTOR)
        temperatures = np.maximum(temperatures * factors, 1)
        if (temperatures == 1).all():
            break
    return temperatures
