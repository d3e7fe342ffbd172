"""The standardized recording from which sequences are removed one at a time."""

import numpy as np
from scipy.ndimage import binary_dilation

from ..._core.typing import Array
from .._problem import SparseCodingProblem

# Moments of sums over w bins use at least this many overlapping windows if they exist.
_MIN_MOMENT_WINDOWS = 20_000


def normalize_skewed_scores(z: Array, skewness: Array) -> Array:
    """Convert standardized sums of a given skewness to normal deviates.

    Coincidences of sparse spikes have a far heavier tail than a normal variable. On
    that side the sum is treated as a Poisson count k of mean m = 1 / skewness^2, whose
    normal deviate is the root of its deviance, 2 (k log(k / m) - k + m), with a
    continuity correction of a third of a count. Elsewhere z is conservative.
    """
    is_heavy_tail = z * skewness > 1e-3
    skewness = np.where(is_heavy_tail, skewness, 1.0)
    relative_excess = np.maximum(z * skewness - skewness**2 / 3, 0)
    deviance = 2 * ((1 + relative_excess) * np.log1p(relative_excess) - relative_excess)
    return np.where(is_heavy_tail, np.sqrt(deviance.clip(0)) / skewness, z)


class MaskedRecording:
    """All trials on one time axis, with the bins of known sequences masked.

    ``values`` (n_channels, n_positions) is (y - mean) / scale, and zero where
    ``is_observed`` is False: in masked bins, and in the gaps around the trials.
    ``variances`` and ``skewnesses`` (n_widths, n_channels) describe the sums of
    ``values`` over each of ``widths`` bins, and so include bursts and drift.
    """

    def __init__(self, problem: SparseCodingProblem, kernel_size: int) -> None:
        n_trials, n_channels, self.n_times = problem.X.shape
        self.likelihood = problem.likelihood
        self.kernel_size = kernel_size
        # Widths 1, 3, 5, 9, 17, ... cover timing jitter up to a quarter of a template.
        odd_widths = [2**power + 1 for power in range(1, kernel_size.bit_length())]
        self.widths = np.array(
            [1] + [w for w in odd_widths if w <= kernel_size / 4 + 2]
        )
        self.padding = 2 * kernel_size
        self.trial_stride = self.n_times + kernel_size
        self.trial_starts = self.padding + self.trial_stride * np.arange(n_trials)
        n_positions = self.trial_stride * n_trials + 2 * self.padding
        positions = np.add.outer(self.trial_starts, np.arange(self.n_times)).ravel()

        self.values = np.zeros((n_channels, n_positions), dtype=np.float32)
        self.is_observed = np.zeros((n_channels, n_positions), dtype=bool)
        self.means, self.scales = np.ones((2, n_channels))
        self.variances, self.skewnesses = np.zeros((2, len(self.widths), n_channels))
        for channel in range(n_channels):
            y = problem.select_channels(slice(channel, channel + 1)).compute_y().ravel()
            self.means[channel] = y.mean()
            self.scales[channel] = y.std() if np.ptp(y) else 1.0
            self.values[channel, positions] = (y - y.mean()) / self.scales[channel]
            self.is_observed[channel, positions] = True
            self._update_statistics(channel)

    def _update_statistics(self, channel: int) -> None:
        """Center the observed bins of a channel, and compute their moments."""
        values, is_observed = self.values[channel], self.is_observed[channel]
        observed = values[is_observed]
        self.variances[:, channel] = self.skewnesses[:, channel] = 0
        if not len(observed):
            values[:] = 0
            return
        offset = observed.mean(dtype=float)
        self.means[channel] += offset * self.scales[channel]
        if not np.ptp(observed):
            values[:] = 0
            return
        values -= np.float32(offset)
        values *= is_observed
        cumulative_sums = np.cumsum(values, dtype=float)
        for index, width in enumerate(self.widths):
            stride = np.clip(len(values) // _MIN_MOMENT_WINDOWS, 1, width)
            sums = cumulative_sums[width::stride] - cumulative_sums[:-width:stride]
            squares = sums * sums
            variance = squares.sum() * stride / len(observed)
            third_moment = np.einsum("t,t", squares, sums) * stride / len(observed)
            self.variances[index, channel] = variance
            if variance > 0:
                self.skewnesses[index, channel] = third_moment / variance**1.5

    def mask_events(self, template: Array, onsets: Array) -> Array:
        """Mask the bins that ``template`` covers at ``onsets``; return its channels."""
        channels = np.flatnonzero(template.any(axis=1) & (len(onsets) > 0))
        for channel in channels.tolist():
            # One more bin on each side includes the spikes with the largest jitter.
            lags = (
                np.flatnonzero(binary_dilation(np.pad(template[channel] != 0, 1))) - 1
            )
            self.is_observed[channel, np.add.outer(onsets, lags)] = False
            self._update_statistics(channel)
        return channels

    def make_filter(self, template: Array) -> Array:
        """Return the weights on ``values`` that give a template's quasi-score."""
        baseline = self.likelihood.apply_link(self.means, self.values.shape[1])
        variances = self.likelihood.compute_variance(
            self.likelihood.compute_mean(baseline)
        )
        weights = template * (variances / self.scales)[:, np.newaxis]
        return weights / (abs(weights).max() or 1.0)

    def extract_segments(self, channels: Array, starts: Array, length: int) -> Array:
        """Return segments (n_channels, n_segments, length), each with mean zero."""
        windows = np.lib.stride_tricks.sliding_window_view(self.values, length, axis=1)
        segments = windows[channels[:, np.newaxis], starts]
        segments -= segments.mean(axis=2, keepdims=True)
        return segments
