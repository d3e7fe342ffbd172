"""Access to a continuous recording in any container, without reading all of it."""

import math
import re
from typing import Any

import numpy as np
from scipy import sparse

from .._core.containers import (
    as_array,
    check_file_open,
    get_axis_labels,
    get_sample_times,
    is_lazy_array,
    is_time_dimension,
)
from .._core.data_frames import (
    check_numeric_columns,
    get_column,
    get_column_names,
    is_data_frame,
)
from .._core.optional import is_instance_of
from .._core.typing import Array, Data
from .._core.validation import FRAMES, check_data, check_finite, check_timestamps
from ._frame_clock import FrameClock, RegularClock, TimestampClock
from ._nwb import check_series, is_nwb_container, read_invalid_intervals

# Trials are transposed in batches that fit in a processor's L2 cache.
_BATCH_VALUES = 2**15
# A nominal sfreq may differ by this fraction from the rate of the timestamps.
_SFREQ_TOLERANCE = 0.02
# Names of columns that may hold timestamps or a row number. pandas and polars
# read the unnamed index of a CSV file as the last two.
_TIME_COLUMN_PATTERN = re.compile(
    r"(t|time|timestamp|frame|sample|index)s?([ _.(\[].*)?|.*[ _](time|timestamp)s?"
    r"|unnamed: 0|",
    re.IGNORECASE,
)


class Recording:
    """The frames of a recording, with the names, times and scale that it carries."""

    def __init__(self, recording: Data) -> None:
        self.channel_names: list[str] | None = None
        self.timestamps: Array | None = None
        self.gap_times: Array | None = None
        self.invalid_intervals: Array | None = None
        self.sfreq: float | None = None
        self.start_time = 0.0
        self.gain: Any = 1.0
        self.offset = 0.0
        if type(recording) is not np.ndarray:
            recording = self._unwrap_container(recording)
        self.frames = _check_frames(recording)
        self.shape = (self.frames.shape[0], math.prod(self.frames.shape[1:]))

    def _unwrap_container(self, recording: Data) -> Data:
        """Store what the container carries, and return its values."""
        if is_nwb_container(recording):
            self._read_nwb_attributes(recording)
            return recording.data
        check_channel_columns(recording, "recording")
        recording = _move_time_first(recording)
        self.channel_names = get_axis_labels(recording)[1]
        self.timestamps = get_frame_times(recording)
        self.gap_times = get_gap_times(recording)
        # The values of a pynapple series may be a lazy array.
        return recording if self.gap_times is None else recording.values

    def _read_nwb_attributes(self, series: Any) -> None:
        check_series(series)
        self.invalid_intervals = read_invalid_intervals(series)
        if series.timestamps is None:
            self.sfreq = float(series.rate)
            self.start_time = float(series.starting_time)
        else:
            self.timestamps = np.asarray(series.timestamps)
        self.gain = series.conversion
        if getattr(series, "channel_conversion", None) is not None:
            self.gain = self.gain * np.asarray(series.channel_conversion)[:, np.newaxis]
        self.offset = series.offset

    def make_clock(
        self, sfreq: float | None, frame_times: Data, max_filled_frames: int
    ) -> FrameClock:
        """Return the clock of the frames. Given times must agree with carried ones."""
        n_frames = self.shape[0]
        has_times = self.timestamps is not None or self.sfreq is not None
        if not has_times and (sfreq is None) == (frame_times is None):
            raise ValueError(
                "recording has no timestamps: give exactly one of sfreq and "
                "frame_times."
            )
        if frame_times is not None:
            frame_times = self._check_frame_times(frame_times)
        timestamps = self.timestamps if has_times else frame_times
        clock: FrameClock
        if timestamps is None:
            clock = RegularClock(n_frames, self.sfreq or sfreq or 0, self.start_time)
        else:
            timestamps = self._check_frame_times(timestamps)
            clock = TimestampClock(timestamps, max_filled_frames, self.gap_times)
        if sfreq is not None and abs(sfreq / clock.sfreq - 1) > _SFREQ_TOLERANCE:
            raise ValueError(
                f"sfreq={sfreq:g}, but the timestamps of recording give "
                f"{clock.sfreq:g} frames per second. Omit sfreq."
            )
        if has_times and frame_times is not None:
            errors = np.abs(clock.get_times(np.arange(n_frames)) - frame_times)
            if errors.max() > 0.5 / clock.sfreq:
                raise ValueError(
                    "frame_times differs from the timestamps of recording by up to "
                    f"{errors.max():g} s. Omit frame_times, or pass the recording's "
                    "values as an array."
                )
        return clock

    def _check_frame_times(self, frame_times: Data) -> Array:
        seconds = check_timestamps(frame_times, "frame_times")
        if len(seconds) != self.shape[0]:
            fits_transposed = len(seconds) == self.shape[1]
            hint = " A transposed array would fit." if fits_transposed else ""
            raise ValueError(
                f"frame_times has {len(seconds)} entries, but recording has shape "
                f"{self.shape}, read as (n_frames, n_channels).{hint}"
            )
        return seconds

    @property
    def trial_dtype(self) -> np.dtype[Any]:
        """The dtype of extracted trials."""
        return np.dtype(np.float32 if self.frames.dtype == np.float32 else np.float64)

    def extract_trials(self, indices: Array) -> Array:
        """Return finite trials (n_trials, n_channels, n_times) of the given frames."""
        n_trials, n_times = indices.shape
        X = np.empty((n_trials, self.shape[1], n_times), dtype=self.trial_dtype)
        is_scaled = self.offset != 0 or np.any(self.gain != 1)
        batch_size = max(1, _BATCH_VALUES // X[0].size)
        for start in range(0, n_trials, batch_size):
            batch = slice(start, start + batch_size)
            trials = X[batch]
            frames = self._read_frames(indices[batch])
            trials[:] = frames.reshape(len(trials), n_times, -1).swapaxes(1, 2)
            if is_scaled:
                trials *= self.gain
                trials += self.offset
            if not math.isfinite(np.einsum("nct->", trials)):
                for trial, first_frame in zip(trials, indices[batch, 0]):
                    name = f"The trial that starts at frame {first_frame} of recording"
                    check_finite(trial, axes=("channel", "time"), name=name)
        return X

    def _read_frames(self, indices: Array) -> Array:
        """Return the frames at ``indices``, in row-major order of the indices."""
        if sparse.issparse(self.frames):
            return self.frames[indices.ravel()].toarray()
        if isinstance(self.frames, np.ndarray):
            return self.frames[indices]
        # h5py and zarr read contiguous slices much faster than lists of indices.
        return np.stack(
            [self.frames[row[0] : row[-1] + 1][row - row[0]] for row in indices]
        )


def check_channel_columns(X: Data, name: str) -> None:
    """Reject a data frame that has a column of text, times or row numbers."""
    if not is_data_frame(X):
        return
    check_numeric_columns(X, name)
    for column_name in filter(_TIME_COLUMN_PATTERN.fullmatch, get_column_names(X)):
        steps = np.diff(np.asarray(get_column(X, column_name), dtype=float))
        if len(steps) > 1 and (steps > 0).all():
            raise ValueError(
                f"Column {column_name!r} of {name} increases in every row, so it holds "
                "times or row numbers. Keep only the columns of channels."
            )


def get_frame_times(recording: Data) -> Array | None:
    """Return the timestamps of the rows. Dates count from the first row."""
    times = get_sample_times(recording)
    index: Any = getattr(recording, "index", None)
    if times is not None and is_instance_of(index, "pandas", "DatetimeIndex"):
        return check_timestamps(index - index.min(), "recording.index")
    return times


def get_gap_times(recording: Data) -> Array | None:
    """Return the start of each interval in a pynapple series' ``time_support``."""
    if is_instance_of(recording, "pynapple", "Tsd", "TsdFrame", "TsdTensor"):
        return np.asarray(recording.time_support.start)
    return None


def _move_time_first(recording: Data) -> Data:
    if is_instance_of(recording, "mne.io", "BaseRaw"):
        raise ValueError(
            "recording must be (n_frames, n_channels), but mne.io.Raw holds channels "
            "first. Pass raw.get_data(picks='data').T, with sfreq=raw.info['sfreq']."
        )
    if is_instance_of(recording, "xarray", "DataArray"):
        time_dimensions = filter(is_time_dimension, recording.dims)
        return recording.transpose(*time_dimensions, ...)
    return recording


def _check_frames(recording: Data) -> Any:
    """Return a 1-D or 2-D recording without reading or converting its values."""
    check_file_open(recording, "recording")
    if sparse.issparse(recording):
        return sparse.csr_array(recording)
    frames = recording if is_lazy_array(recording) else np.asarray(as_array(recording))
    if frames.dtype.kind not in "biuf":
        return check_data(recording, axes=FRAMES, name="recording")
    if frames.ndim not in (1, 2) or 0 in frames.shape:
        raise ValueError(
            f"recording has shape {frames.shape}; it must be (n_frames, n_channels), "
            "with neither axis empty."
        )
    return frames
