"""The times of a recording's frames, and the frames that make up each trial."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from .._core.sampling import estimate_period
from .._core.typing import Array

# Tolerances are in frame periods.
# An interval this much longer than the period contains a missing frame.
_MISSING_FRAME_EXCESS = 0.5
# A sample has no frame of its own if the nearest is further away. Rounding to the
# nearest frame accounts for 0.5, and timestamp jitter for the rest.
_MAX_FRAME_DISTANCE = 0.75
# A missing frame delays all later frames of a trial by 1, whereas jitter does not
# persist. A running median over this many frames separates the two.
_JITTER_WINDOW = 9
_MAX_PERSISTENT_DELAY = 0.6


class TrialFrames(NamedTuple):
    """The frames of the trials that lie inside the recording."""

    is_complete: Array  # (n_events,)
    indices: Array  # (n_complete, n_times)
    is_filled: Array  # (n_complete, n_times)


class RegularClock:
    """Frames at a constant rate, without gaps."""

    def __init__(self, n_frames: int, sfreq: float, start_time: float = 0.0) -> None:
        self.sfreq = sfreq
        self.start_time = start_time
        self.stop_time = start_time + (n_frames - 1) / sfreq
        # The first and last frame of each part of the recording that has no gap.
        self.segments = np.array([[0, n_frames - 1]])

    def get_times(self, frames: Array) -> Array:
        """Return the time of each frame index."""
        return self.start_time + frames / self.sfreq

    def count_frames_before(self, times: Array) -> Array:
        """Return the index of the first frame at or after each time."""
        return np.ceil((times - self.start_time) * self.sfreq).astype(int)

    def find_nearest_frames(self, times: Array) -> Array:
        """Return the index of the frame nearest to each time; the earlier in a tie."""
        return self.count_frames_before(times - 0.5 / self.sfreq)

    def select_frames(self, event_times: Array, lags: Array) -> TrialFrames:
        """Return the frames at ``lags``, in frame periods, from each event."""
        anchors = self.find_nearest_frames(event_times)
        bounds = _find_segment_bounds(self.segments, anchors)
        is_complete = anchors + min(lags[0], 0) >= bounds[:, 0]
        is_complete &= anchors + max(lags[-1], 0) <= bounds[:, 1]
        indices = anchors[is_complete, np.newaxis] + lags
        return TrialFrames(is_complete, indices, np.zeros(indices.shape, dtype=bool))


class TimestampClock:
    """Frames with timestamps, which may have jitter, missing frames and gaps.

    It has the attributes and methods of `RegularClock`. A gap is a run of more than
    ``max_filled_frames`` missing frames, or a time in ``gap_times``.
    """

    def __init__(
        self, times: Array, max_filled_frames: int, gap_times: Array | None = None
    ) -> None:
        intervals = np.diff(times)
        if not len(intervals):
            raise ValueError("frame_times needs two frames or more to give a rate.")
        if (intervals <= 0).any():
            raise ValueError(
                "frame_times must increase, but does not at frame "
                f"{np.argmax(intervals <= 0) + 1}."
            )
        self.times = times
        self.sfreq = 1 / estimate_period(times, intervals)
        self.start_time = times[0]
        self.stop_time = times[-1]
        max_interval = (1 + max_filled_frames + _MISSING_FRAME_EXCESS) / self.sfreq
        starts = np.append(0, np.flatnonzero(intervals > max_interval) + 1)
        if gap_times is not None:
            starts = np.union1d(starts, times.searchsorted(gap_times))
            starts = starts[starts < len(times)]
        self.segments = np.column_stack([starts, np.append(starts[1:], len(times)) - 1])

    def get_times(self, frames: Array) -> Array:
        return self.times[frames]

    def count_frames_before(self, times: Array) -> Array:
        return self.times.searchsorted(times)

    def find_nearest_frames(self, times: Array) -> Array:
        later = self.count_frames_before(times).clip(1, len(self.times) - 1)
        is_earlier_nearer = times - self.times[later - 1] <= self.times[later] - times
        return later - is_earlier_nearer

    def select_frames(self, event_times: Array, lags: Array) -> TrialFrames:
        anchors = self.find_nearest_frames(event_times)
        bounds = _find_segment_bounds(self.segments, anchors)
        # Each segment extends half a period beyond its outer frames.
        lag_bounds = (self.times[bounds] - event_times[:, np.newaxis]) * self.sfreq
        is_complete = lag_bounds[:, 0] - 0.5 <= min(lags[0], 0)
        is_complete &= lag_bounds[:, 1] + 0.5 >= max(lags[-1], 0)

        first_frames, last_frames = np.hsplit(bounds[is_complete], 2)
        indices = anchors[is_complete, np.newaxis] + lags
        indices = indices.clip(first_frames, last_frames)
        is_filled = np.zeros(indices.shape, dtype=bool)
        sample_times = event_times[is_complete, np.newaxis] + lags / self.sfreq
        delays = (self.times[indices] - sample_times) * self.sfreq
        rows = _find_misaligned_trials(delays)
        if rows.size:
            # The circular mean ignores whole periods, and so gives the offset of the
            # frame grid from the event whichever frames are missing.
            phasors = np.exp(2j * np.pi * delays[rows]).mean(axis=1, keepdims=True)
            offsets = np.angle(phasors) / (2 * np.pi * self.sfreq)
            nearest, is_filled[rows] = self._resample_frames(
                sample_times[rows] + offsets
            )
            indices[rows] = nearest.clip(first_frames[rows], last_frames[rows])
        return TrialFrames(is_complete, indices, is_filled)

    def _resample_frames(self, sample_times: Array) -> tuple[Array, Array]:
        """Return the frame nearest to each sample, and whether it is a substitute."""
        indices = self.find_nearest_frames(sample_times)
        distances = np.abs(self.times[indices] - sample_times) * self.sfreq
        is_filled = distances > _MAX_FRAME_DISTANCE
        # Of two samples with the same frame, the more distant one is the substitute.
        is_repeated = indices[:, 1:] == indices[:, :-1]
        is_second_further = distances[:, 1:] > distances[:, :-1]
        is_filled[:, 1:] |= is_repeated & is_second_further
        is_filled[:, :-1] |= is_repeated & ~is_second_further
        # A single missing frame takes the earlier neighbor, which keeps trials causal.
        earlier_times = sample_times[is_filled] - 0.25 / self.sfreq
        indices[is_filled] = self.find_nearest_frames(earlier_times)
        return indices, is_filled


FrameClock = RegularClock | TimestampClock


def _find_segment_bounds(segments: Array, frames: Array) -> Array:
    """Return the segment that contains each frame, or any if there is none."""
    return segments[segments[:, 0].searchsorted(frames, side="right") - 1]


def exclude_intervals(clock: FrameClock, intervals: Array) -> None:
    """Make a gap in the segments of ``clock`` for each row (start, stop) of times."""
    n_frames = clock.segments[-1, 1] + 1
    # Clipping keeps distant and infinite times from overflowing a frame index.
    times = intervals.clip(clock.start_time, clock.stop_time + 1 / clock.sfreq)
    frames = np.sort(clock.count_frames_before(times), axis=0).clip(0, n_frames)
    edges = np.unique(np.r_[clock.segments[:, 0], frames.ravel(), n_frames])
    n_started, n_ended = (limit.searchsorted(edges[:-1], "right") for limit in frames.T)
    clock.segments = np.column_stack([edges[:-1], edges[1:] - 1])[n_started == n_ended]


def _find_misaligned_trials(delays: Array) -> Array:
    """Return the rows of ``delays`` in which frames depart from their sample times."""
    is_suspect = np.ptp(delays, axis=1) > _MAX_PERSISTENT_DELAY
    is_suspect |= np.abs(delays[:, 0]) > _MAX_FRAME_DISTANCE
    rows = np.flatnonzero(is_suspect)
    if not rows.size:
        return rows
    smoothed = median_filter(delays[rows], (1, _JITTER_WINDOW), mode="nearest")
    is_misaligned = np.ptp(smoothed, axis=1) > _MAX_PERSISTENT_DELAY
    is_misaligned |= np.abs(smoothed.mean(axis=1)) > _MAX_FRAME_DISTANCE
    return rows[is_misaligned]
