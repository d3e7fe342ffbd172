"""The sampling interval of timestamps that may have jitter and missing samples."""

from typing import NamedTuple, Self

import numpy as np

from .typing import Array

# Sampling intervals may differ by this fraction, as do the measured rates of one
# acquisition system.
_INTERVAL_TOLERANCE = 0.01
# Measuring the period over this many samples divides the effect of jitter by as much.
# Each estimate is precise enough to count the periods in the next span.
_PERIOD_LAGS = (4, 8, 16, 32, 64, 128, 256, 512)
_MAX_PERIOD_SPANS = 2**11


class SamplingInterval(NamedTuple):
    """The time between samples in seconds, and its relative tolerance."""

    seconds: float
    tolerance: float = _INTERVAL_TOLERANCE

    @classmethod
    def from_timestamps(cls, times: Array) -> Self:
        """Measure the interval of two or more increasing times."""
        intervals = np.diff(times)
        # Jitter can change the time between two samples by half a period.
        tolerance = max(_INTERVAL_TOLERANCE, 0.5 / len(intervals))
        return cls(estimate_period(times, intervals), tolerance)

    def differs_from(self, seconds: float) -> bool:
        """Return whether ``seconds`` is the interval of another sampling rate."""
        return max(self.seconds / seconds, seconds / self.seconds) > 1 + self.tolerance


def estimate_period(times: Array, intervals: Array) -> float:
    """Return the period, unbiased by jitter, missing samples and gaps."""
    median = _compute_lower_median(intervals)
    # The mean, unlike the median, is not biased by timestamps rounded to milliseconds.
    is_typical = np.abs(intervals - median) <= median / 2
    period = intervals[is_typical].mean()
    if is_typical.all():
        return float(period)
    stride = 1 + len(times) // _MAX_PERIOD_SPANS
    for lag in _PERIOD_LAGS:
        if len(times) > 2 * lag:
            spans = times[lag::stride] - times[:-lag:stride]
            n_periods = np.maximum(np.round(spans / period), 1)
            period = _compute_lower_median(spans / n_periods)
    return float(period)


def _compute_lower_median(values: Array) -> float:
    middle = (len(values) - 1) // 2
    return np.partition(values, middle)[middle]
