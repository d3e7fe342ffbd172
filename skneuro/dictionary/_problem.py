"""The data of a sparse coding problem, and its solution.

Inside the package, signals are (n_signals, n_channels, n_times) and templates are
(n_components, n_channels, kernel_size). Without ``multichannel``, n_channels is 1.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import fft

from .._core.parallel import iter_batch_slices
from .._core.typing import Array
from .likelihoods import Likelihood

if TYPE_CHECKING:
    from pandas import DataFrame

# Batches of this size stay in the processor's cache.
_BATCH_MIB = 2
_MAX_ENTRIES_PER_BATCH = 2**16
# The Gaussian noise variance is at least this fraction of the signals' variance, so
# that pursuit does not fit the rounding errors of noiseless data.
_MIN_NOISE_FRACTION = 1e-4


@dataclass(frozen=True)
class SparseCode:
    """Events, sorted by signal and onset, and baselines (n_signals, n_channels)."""

    signal: Array
    template: Array
    onset: Array
    amplitude: Array
    baseline: Array
    objective: float = np.nan

    @classmethod
    def from_dense(cls, codes: Array, baseline: Array) -> Self:
        """Collect the events of codes (n_signals, n_onsets, n_components)."""
        indices = np.unravel_index(np.flatnonzero(codes > 0), codes.shape)
        signal, onset, template = map(np.ascontiguousarray, indices)
        return cls(signal, template, onset, codes[indices].astype(float), baseline)

    @classmethod
    def from_batches(cls, parts: list[Self]) -> Self:
        """Concatenate the codes of successive batches of signals."""
        offsets = np.cumsum([0] + [len(part.baseline) for part in parts])
        return cls(
            np.concatenate([p.signal + offset for p, offset in zip(parts, offsets)]),
            np.concatenate([part.template for part in parts]),
            np.concatenate([part.onset for part in parts]),
            np.concatenate([part.amplitude for part in parts]),
            np.concatenate([part.baseline for part in parts]),
            sum(part.objective for part in parts),
        )

    def select_events(self, events: Array | slice) -> Self:
        """Return the code with a subset of its events."""
        return replace(
            self,
            signal=self.signal[events],
            template=self.template[events],
            onset=self.onset[events],
            amplitude=self.amplitude[events],
        )

    def select_signals(self, rows: slice) -> Self:
        """Return the code of consecutive signals, renumbered from zero."""
        bounds = self.signal.searchsorted([rows.start, rows.stop])
        part = self.select_events(slice(*bounds))
        return replace(
            part, signal=part.signal - rows.start, baseline=self.baseline[rows]
        )

    def select_templates(self, indices: Array) -> Self:
        """Return the events of the templates ``indices``, renumbered in that order."""
        events, template = np.nonzero(self.template[:, np.newaxis] == indices)
        return replace(self.select_events(events), template=template)

    def select_channels(self, channels: Array | slice) -> Self:
        """Return the code with the baselines of a subset of the channels."""
        return replace(self, baseline=self.baseline[:, channels])

    def select_onsets(self, start: int, stop: int) -> Self:
        """Return the events with an onset in [start, stop)."""
        return self.select_events((self.onset >= start) & (self.onset < stop))

    def shift_onsets(self, shift: Array | int) -> Self:
        """Return the code with ``shift`` added to its onsets."""
        return replace(self, onset=self.onset + shift)

    def to_dense(self, n_onsets: int, n_components: int) -> Array:
        """Return amplitudes of shape (n_signals, n_onsets, n_components)."""
        codes = np.zeros((len(self.baseline), n_onsets, n_components))
        codes[self.signal, self.onset, self.template] = self.amplitude
        return codes

    def to_frame(self, templates: Array) -> "DataFrame":
        """Return the events as a table, with the bin of each one's peak."""
        import pandas as pd

        peak_lags = np.zeros(len(templates), dtype=np.intp)
        for index in np.unique(self.template):
            magnitudes = abs(templates[index])
            channel_peaks = magnitudes[magnitudes.any(axis=1)].argmax(axis=1)
            peak_lags[index] = np.median(channel_peaks)
        names = ("signal", "template", "onset", "amplitude")
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns | {"peak": self.onset + peak_lags[self.template]})

    def compute_eta(self, templates: Array, n_times: int) -> Array:
        """Return eta = a + sum_c h_c * x_c, as (n_signals, n_channels, n_times)."""
        _, n_channels, kernel_size = templates.shape
        n_before = -self.onset.min(initial=0)
        n_after = self.onset.max(initial=n_times - kernel_size) + kernel_size - n_times
        if n_before or n_after:
            padded = self.shift_onsets(n_before)
            eta = padded.compute_eta(templates, n_before + n_times + n_after)
            return eta[..., n_before : n_before + n_times]
        eta = np.repeat(self.baseline.astype(float), n_times)
        starts = self.signal * n_channels * n_times + self.onset
        for index, template in enumerate(templates):
            channels, lags = np.nonzero(template)
            offsets = channels * n_times + lags
            events = np.flatnonzero(self.template == index)
            batch_size = _MAX_ENTRIES_PER_BATCH // (len(offsets) + 1) + 1
            for start in range(0, len(events), batch_size):
                batch = events[start : start + batch_size]
                bins = np.add.outer(starts[batch], offsets)
                values = np.outer(self.amplitude[batch], template[channels, lags])
                np.add.at(eta, bins.ravel(), values.ravel())
        return eta.reshape(-1, n_channels, n_times)


def convolve_codes(codes: Array, templates: Array) -> Array:
    """Return sum_c h_c * x_c, for dense codes (n_signals, n_components, n_onsets)."""
    n_times = codes.shape[2] + templates.shape[2] - 1
    is_event = codes != 0
    # Adding a template costs about as much per entry as an FFT does per bin.
    if np.count_nonzero(is_event) * templates.shape[2] < codes.size:
        indices = np.unravel_index(np.flatnonzero(is_event), codes.shape)
        baseline = np.zeros((len(codes), templates.shape[1]))
        code = SparseCode(indices[0], indices[1], indices[2], codes[indices], baseline)
        return code.compute_eta(templates, n_times)
    n_fft = fft.next_fast_len(n_times, real=True)
    spectra = np.einsum(
        "jcf,cnf->jnf", fft.rfft(codes, n_fft), fft.rfft(templates, n_fft)
    )
    return fft.irfft(spectra, n_fft)[..., :n_times]


class Solution(NamedTuple):
    """Templates, their code, and the course of the iteration that produced them."""

    templates: Array
    code: SparseCode
    n_iter: int = 0
    has_converged: bool = True


@dataclass(frozen=True)
class TemplatePrior:
    """The constraints and the roughness penalty on templates.

    ``smoothness`` is in bins. If it is "auto", it is chosen as though the noise
    variance were ``noise_variance_factor`` times larger. ``signs`` has the shape of the
    templates, and fixes each entry to be non-negative (1), non-positive (-1) or zero.
    """

    smoothness: float | str
    positive: bool
    noise_variance_factor: float = 1.0
    signs: Array | None = None

    def get_signs(self, shape: tuple[int, ...]) -> Array | None:
        """Return the sign constraints on templates of ``shape``, or None."""
        if self.signs is None and self.positive:
            return np.ones(shape)
        return self.signs


@dataclass(frozen=True)
class SparseCodingProblem:
    """Signals, and all assumptions about them except the templates.

    ``X`` is summed over trials and has the user's dtype. Times at which ``is_observed``
    is False are ignored. ``penalty`` is the cost of an event in log-likelihood.
    ``baseline`` is None if it is fitted to each signal, which requires one channel.
    ``known_events`` are the only permitted events, with amplitudes of 1.
    `encode_with_edges` lets events extend ``onset_margin`` bins beyond a signal.
    """

    X: Array
    likelihood: Likelihood
    is_observed: Array
    penalty: float
    n_events: int | None = None
    baseline: Array | None = None
    known_events: SparseCode | None = None
    onset_margin: int = 0

    @property
    def n_channels(self) -> int:
        """The number of channels that share a code."""
        return self.X.shape[1]

    @property
    def n_times(self) -> int:
        """The number of bins of a signal."""
        return self.X.shape[2]

    def compute_y(self, rows: slice | Array = slice(None)) -> Array:
        """Return the mean over trials of the signals ``rows``."""
        return np.divide(self.X[rows], self.likelihood.n_trials, dtype=float, order="C")

    def list_batches(self, n_components: int = 1) -> list[slice]:
        """Return batches of signals whose data and dense codes fit in the cache."""
        signal_bytes = 8 * self.n_times * (n_components + self.n_channels)
        return list(iter_batch_slices(len(self.X), signal_bytes, _BATCH_MIB))

    def find_used_channels(self, templates: Array) -> Array | slice:
        """Return the channels whose fit depends on the code."""
        channels = np.flatnonzero(templates.any(axis=(0, 2)))
        return channels if 0 < len(channels) < self.n_channels else slice(None)

    def select_signals(self, rows: slice) -> Self:
        """Return the problem of consecutive signals."""
        return replace(
            self,
            X=self.X[rows],
            baseline=None if self.baseline is None else self.baseline[rows],
            known_events=self.known_events and self.known_events.select_signals(rows),
        )

    def select_channels(self, channels: Array | slice) -> Self:
        """Return the problem of a subset of the channels."""
        noise_std = self.likelihood.noise_std
        if np.ndim(noise_std):
            noise_std = noise_std[channels]
        return replace(
            self,
            X=self.X[:, channels],
            likelihood=replace(self.likelihood, noise_std=noise_std),
            baseline=None if self.baseline is None else self.baseline[:, channels],
        )

    def select_times(self, start: int, stop: int) -> Self:
        """Return the problem of the bins [start, stop), without known events."""
        return replace(
            self,
            X=self.X[..., start:stop],
            is_observed=self.is_observed[start:stop],
            known_events=None,
        )

    def split_signals(self, min_length: int) -> Self:
        """Split long signals into equal segments of at least ``min_length`` bins."""
        n_segments = self.n_times // min_length
        if n_segments < 2:
            return self
        length = self.n_times // n_segments
        X = self.X[..., : n_segments * length]
        X = X.reshape(len(X), self.n_channels, n_segments, length).swapaxes(1, 2)
        baseline = self.baseline
        return replace(
            self,
            X=X.reshape(-1, self.n_channels, length),
            is_observed=np.ones(length, dtype=bool),
            baseline=None if baseline is None else baseline.repeat(n_segments, axis=0),
            n_events=None,
        )

    def compute_mean_baseline(self, rows: slice | Array = slice(None)) -> Array:
        """Return the baselines if they are fixed, else those of a constant rate."""
        if self.baseline is not None:
            return np.array(self.baseline[rows], dtype=float, order="C")
        mean = self.X[rows].mean(axis=2, dtype=float, where=self.is_observed)
        return self.likelihood.apply_link(mean / self.likelihood.n_trials, self.n_times)

    def compute_median_baseline(self, width: int) -> Array:
        """Return the baselines if they are fixed, else those of the median interval.

        Bursts raise the mean far above the baseline, and pursuit would then fill the
        other bins with negative events. The mean is used if the median interval of
        ``width`` bins has no spike.
        """
        mean_baseline = self.compute_mean_baseline()
        if self.baseline is not None or not self.likelihood.is_count:
            return mean_baseline
        y = self.compute_y()[..., self.is_observed]
        n_intervals = max(y.shape[2] // width, 1)
        intervals = y[..., : n_intervals * width].reshape(len(y), 1, n_intervals, -1)
        median = np.median(intervals.mean(axis=3), axis=2)
        is_interior = self.likelihood.compute_variance(median) > 0
        median_baseline = self.likelihood.apply_link(median, width)
        return np.where(is_interior, median_baseline, mean_baseline)


def estimate_noise_std(
    problem: SparseCodingProblem, solution: Solution | None = None
) -> SparseCodingProblem:
    """Return the problem with the noise level of a continuous likelihood estimated.

    The estimate comes from the residual of ``solution``, or else from the differences
    of adjacent bins. With several channels each has its own, which is at least the
    median over channels, so that an almost silent channel cannot dominate the fit.
    """
    if problem.likelihood.is_count:
        return problem
    variances = np.array(
        [
            _estimate_noise_variance(problem, solution, slice(channel, channel + 1))
            for channel in range(problem.n_channels)
        ]
    )
    floor = np.median(variances[variances > 0]) if variances.any() else 1.0
    stds = np.sqrt(np.maximum(variances, floor))
    noise_std: Any = float(stds[0]) if len(stds) == 1 else stds[:, np.newaxis]
    return replace(problem, likelihood=replace(problem.likelihood, noise_std=noise_std))


def _estimate_noise_variance(
    problem: SparseCodingProblem, solution: Solution | None, channel: slice
) -> float:
    """Return the noise variance of one channel. Constant signals do not count."""
    # A baseline has one degree of freedom, and an event two: onset and amplitude.
    # Channels share their events, so these are negligible with several channels.
    n_event_parameters = 0
    if solution is not None and problem.n_channels == 1:
        n_event_parameters = 2 * len(solution.code.onset)
    problem = problem.select_channels(channel)
    residual_sum_squares = total_sum_squares = 0.0
    n_signals = 0
    for rows in problem.list_batches():
        y = problem.compute_y(rows)
        is_varying = np.ptp(y[:, 0], axis=1) > 0
        if solution is None:
            residual = np.diff(y) / np.sqrt(2)
        else:
            code = solution.code.select_signals(rows).select_channels(channel)
            templates = solution.templates[:, channel]
            residual = y - code.compute_eta(templates, problem.n_times)
        n_signals += is_varying.sum()
        residual_sum_squares += np.sum(residual[is_varying] ** 2)
        total_sum_squares += y[is_varying].var(axis=2).sum() * problem.n_times
    n_bins = n_signals * problem.n_times
    residual_dof = max(n_bins - n_signals - n_event_parameters, n_bins / 2, 1)
    min_sum_squares = _MIN_NOISE_FRACTION * total_sum_squares
    return max(residual_sum_squares, min_sum_squares) / residual_dof
