"""Validation of event times and durations, shared by the functions that cut trials."""

import math

import numpy as np

from .._core.containers import check_file_open
from .._core.optional import is_instance_of
from .._core.typing import Array, Data
from .._core.units import convert_to_seconds
from .._core.validation import check_timestamps
from ._nwb import is_nwb_container

# Milliseconds are 1000 times, and sample indices up to 30,000 times, larger than
# seconds. A ratio of 200 detects both if the events cover a fifth of the recording.
_UNIT_MISMATCH_RATIO = 200
# Read as seconds, the millisecond timestamps of a 2.5 kHz recording give this rate.
MAX_MISREAD_SFREQ = 2.5
# Read as seconds, millisecond times at 200 Hz or less are at least this far apart.
MIN_MISREAD_INTERVAL = 5.0
# Fewer events than this can lie within one trial's duration by design.
_MIN_CLUSTERED_EVENTS = 10


def check_seconds(value: Data, name: str) -> float:
    """Return one finite time or duration, in any unit, as seconds."""
    seconds = value
    if not isinstance(value, float | int):
        converted = convert_to_seconds(value, name)
        # The decimal representation of a float32 is the number that the user typed.
        seconds = float(str(converted.flat[0])) if converted.size == 1 else math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"{name} must be one finite time; got {value!r}.")
    return float(seconds)


def check_events(event_times: Data) -> tuple[Array, Array | None]:
    """Return event times in seconds, and the durations of an ``IntervalSet``."""
    if is_nwb_container(event_times):
        raise ValueError(
            f"event_times is the NWB {type(event_times).__name__} "
            f"{event_times.name!r}. Pass its times, such as nwb.trials['start_time']."
        )
    is_column = is_instance_of(event_times, "hdmf.container", "Data")
    check_file_open(event_times.data if is_column else event_times, "event_times")
    durations = None
    if is_instance_of(event_times, "pynapple", "IntervalSet"):
        durations = event_times.end - event_times.start
        event_times = event_times.start
    seconds = check_timestamps(event_times, "event_times")
    if not len(seconds):
        raise ValueError("event_times is empty.")
    return seconds, durations


def resolve_trial_span(
    tmin: Data, tmax: Data, durations: Array | None
) -> tuple[float, float]:
    """Return ``tmin`` and ``tmax`` in seconds; by default, those of the intervals."""
    if durations is not None:
        tmin = 0.0 if tmin is None else tmin
        # pynapple shortens an interval by 1e-6 s if the next one starts at its end.
        if tmax is None and np.ptp(durations) > 2e-6:
            raise ValueError(
                f"The intervals in event_times last from {durations.min():g} to "
                f"{durations.max():g} s, but trials need one length. Set tmax, which "
                "is measured from the start of each interval."
            )
        tmax = durations.max() if tmax is None else tmax
    if tmin is None or tmax is None:
        raise ValueError("Both tmin and tmax are required to cut trials.")
    start = check_seconds(tmin, "tmin")
    stop = check_seconds(tmax, "tmax")
    if stop < start:
        raise ValueError(f"tmax={tmax} is before tmin={tmin}.")
    return start, stop


def check_common_unit(
    event_times: Array,
    data_range: tuple[float, float],
    names: tuple[str, str],
    *,
    is_data_sparse: bool,
) -> None:
    """Reject event times whose magnitude does not match that of the data's times.

    ``names`` are those of the events and the data. Early events alone are legitimate,
    so they are rejected only with ``is_data_sparse``: that is, if the data has so few
    frames or spikes per second that its times are probably not seconds.
    """
    event_magnitudes = np.abs(event_times)
    max_event = event_magnitudes.max()
    # The floor of one second accepts the events around a short excerpt near time 0.
    max_data = max(abs(data_range[0]), abs(data_range[1]), 1.0)
    limit = _UNIT_MISMATCH_RATIO * max_data
    if max_event > limit and np.median(event_magnitudes) > limit / 2:
        suspect = names[0]
    elif is_data_sparse and 0 < _UNIT_MISMATCH_RATIO * max_event < max_data:
        suspect = names[1]
    else:
        return
    raise ValueError(
        f"The range of {names[0]} is {event_times.min():g} to {event_times.max():g}, "
        f"but that of {names[1]} is {data_range[0]:g} to {data_range[1]:g}. Both must "
        f"be in seconds on one clock; {suspect} may be in milliseconds or samples."
    )


def check_distinct_events(event_times: Array, trial_duration: float) -> None:
    """Reject events whose trials would be copies of each other, or nearly so."""
    n_distinct = len(set(event_times.tolist()))
    span = event_times.max() - event_times.min()
    is_clustered = len(event_times) >= _MIN_CLUSTERED_EVENTS and span < trial_duration
    if is_clustered or 2 * n_distinct <= len(event_times):
        raise ValueError(
            f"The {len(event_times)} entries of event_times hold {n_distinct} "
            f"distinct times within {span:g} s, so the trials would repeat the same "
            "data. Give one event per trial, on the clock of the whole recording. For "
            "times from the start of each trial, bin_spikes takes "
            "spike_times[trial][unit]."
        )


def group_overlapping_intervals(starts: Array, stops: Array) -> Array:
    """Return one integer per chain of overlapping intervals [start, stop)."""
    order = starts.argsort(kind="stable")
    latest_stops = np.maximum.accumulate(stops[order])
    groups = np.zeros(len(starts), dtype=int)
    groups[order[1:]] = (starts[order[1:]] >= latest_stops[:-1]).cumsum()
    return groups
