"""Conversion of spike times to counts."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.utils import Bunch

from .._core.jit import compile_kernel
from .._core.memory import check_memory_limit
from .._core.sklearn_private import StrOptions, validate_params
from .._core.typing import Array, Data
from .._core.units import convert_to_seconds
from .._core.validation import check_timestamps
from .._core.warning import warn_caller
from ._edges import get_rounding_error
from ._spike_trains import (
    SpikeTrains,
    has_spike_time_unit,
    read_trials,
    read_units,
    split_units,
)
from ._times import (
    MIN_MISREAD_INTERVAL,
    check_common_unit,
    check_distinct_events,
    check_events,
    check_seconds,
    group_overlapping_intervals,
    resolve_trial_span,
)
from ._unobserved import handle_unobserved_bins

# In seconds. It covers the rounding error of times from which an origin of up to 1e6 s
# was subtracted, and is the resolution of pynapple.
_EDGE_TOLERANCE = 1e-9
# The spacing of float64 Unix times. Differences between them are multiples of it.
_UNIX_TIME_SPACING = 2.0**-22
# Read as seconds, 90 s of millisecond times exceed a day, and trials cover at most a
# few thousandths of them.
_MIN_MISREAD_SPAN = 86_400
_MAX_MISREAD_COVERAGE = 0.01
_MAX_BINS = 2**32


class _Bins(NamedTuple):
    """Bin edges relative to an event. ``size`` is 0 if the bins are unequal."""

    edges: Array
    size: float


@validate_params(
    {"unobserved": [StrOptions({"drop", "drop_units", "nan"})]},
    prefer_skip_nested_validation=True,
)
def bin_spikes(
    spike_times: Data,
    event_times: Data = None,
    *,
    bin_size: Data = None,
    tmin: Data = None,
    tmax: Data = None,
    bin_edges: Data = None,
    units: Data = None,
    unobserved: str = "drop",
) -> Bunch:
    """Count spikes in bins: trials around events, or frames of a whole recording.

    A bin includes its start and excludes its end. A spike within rounding error of an
    edge counts as on it. What is left before ``tmax`` after the last whole bin is not
    counted. Times are in seconds, unless they carry a unit, as timedeltas, quantities
    and neo objects do.

    Parameters
    ----------
    spike_times : sequence, mapping or table of array-like, or array-like
        In any order, and in one of these layouts:

        - One array per unit, in a sequence, a mapping, a Series, a pynapple
          ``TsGroup``, or an NWB ``Units`` table or its DataFrame.
        - A single pynapple ``Ts`` or ``neo.SpikeTrain``.
        - All spikes in one array of shape (n_spikes,), with ``units``.
        - ``spike_times[trial][unit]``, with times on each trial's own clock.
    event_times : array-like of shape (n_trials,), default=None
        One trial is cut around each, in the order given. A pynapple ``IntervalSet``
        gives the start of each interval. For ``spike_times[trial][unit]`` the default
        is time 0 of each trial; otherwise, without events the result is frames.
    bin_size : float, default=None
        The width of each bin. Give this or ``bin_edges``.
    tmin, tmax : float, default=None
        Start of the first bin and end of the last. For trials they count from the
        event, and are required unless ``event_times`` is an ``IntervalSet`` of equal
        intervals. Frames by default cover the observed time; if that is unknown, they
        cover all spikes, with edges at multiples of ``bin_size``.
    bin_edges : array-like of shape (n_bins + 1,), default=None
        Increasing edges, in place of ``bin_size``, ``tmin`` and ``tmax``.
    units : array-like of shape (n_spikes,), default=None
        The unit of each spike, when ``spike_times`` is one array.
    unobserved : {"drop", "drop_units", "nan"}, default="drop"
        What to do where a unit was not recorded, according to pynapple's
        ``time_support``, NWB's ``obs_intervals``, or neo's ``t_start`` and ``t_stop``.
        "drop" removes those trials or frames, and "drop_units" those units, with a
        warning. "nan" keeps all, and sets those bins to NaN. In NWB's
        ``invalid_times``, "drop_units" too removes the trials or frames.

    Returns
    -------
    counts : :class:`~sklearn.utils.Bunch`
        With these entries.

        X : ndarray of shape (n_trials, n_units, n_bins) or (n_bins, n_units)
            The counts, as int32; as float32 with ``unobserved="nan"``.
        times : ndarray of shape (n_bins,)
            The end of each bin, which is when its count is known.
        units : ndarray of shape (n_units,)
            The id or name that each unit carries, else its index.
        groups : ndarray of shape (n_trials,) or (n_bins,)
            Equal for trials that overlap in time. For frames, it numbers the unbroken
            segments between unobserved times.
        event_index : ndarray of shape (n_trials,)
            For trials only. Each trial's index into the given events.
        trial_times : ndarray of shape (n_trials,)
            For trials only. The time of each event, or with
            ``spike_times[trial][unit]`` the index of each trial.

    Examples
    --------
    >>> from skneuro import bin_spikes
    >>> spikes = {"a": [1.01, 1.02, 5.15], "b": [5.0]}
    >>> counts = bin_spikes(spikes, [1.0, 5.0], bin_size=0.1, tmin=0, tmax=0.2)
    >>> counts.X.tolist(), counts.times
    ([[[2, 0], [0, 0]], [[0, 1], [1, 0]]], array([0.1, 0.2]))
    >>> bin_spikes(spikes, bin_size=1.0).X.shape
    (5, 2)
    """
    trials = read_trials(spike_times) if units is None else None
    if trials is not None:
        recordings = trials
    elif units is None:
        recordings = [read_units(spike_times)]
    else:
        recordings = [split_units(spike_times, units)]
    returns_frames = trials is None and event_times is None
    events, durations = _resolve_events(event_times, recordings, trials is not None)
    tolerance = _compute_edge_tolerance(recordings[0], events)

    n_rows = len(events) * len(recordings[0].names)
    if bin_edges is not None:
        if bin_size is not None or tmin is not None or tmax is not None:
            raise ValueError("bin_edges cannot be given with bin_size, tmin or tmax.")
        bins = _check_bin_edges(bin_edges, n_rows)
    else:
        bin_size = _check_bin_size(bin_size)
        if returns_frames:
            tmin, tmax = _resolve_frame_span(
                recordings[0], bin_size, tmin, tmax, tolerance
            )
        tmin, tmax = resolve_trial_span(tmin, tmax, durations)
        bins = _make_equal_bins(tmin, tmax, bin_size, tolerance, n_rows)

    # Each recording has all events, or one if spike_times is [trial][unit].
    shape = (len(events), len(recordings[0].names), len(bins.edges) - 1)
    X = np.zeros(shape, dtype=np.int32)
    n_events = len(events) // len(recordings)
    origins = events - tolerance - 2 * np.spacing(np.abs(bins.edges[[0, -1]]).max())
    n_counted = 0
    for index, recording in enumerate(recordings):
        rows = slice(index * n_events, (index + 1) * n_events)
        arguments = (origins[rows], bins.edges, bins.size, X[rows])
        for unit, train in enumerate(recording.times):
            n_counted += _count_spikes(train, *arguments, unit)
    if bins.edges[1] - bins.edges[0] < MIN_MISREAD_INTERVAL:
        _check_time_scale(spike_times, recordings, 0 if returns_frames else n_counted)
    if trials is None and not returns_frames:
        check_distinct_events(events, bins.edges[-1] - bins.edges[0])
        _check_events_in_recording(recordings[0], events, bins)
    if not n_counted:
        warn_caller(
            "No spike falls in any bin. Check that spike_times, event_times and the "
            "bins are all in seconds, on one clock."
        )

    result = Bunch(X=X, times=bins.edges[1:], units=recordings[0].names)
    if not returns_frames:
        result.event_index = np.arange(len(events))
        result.trial_times = result.event_index if trials else events
        result.groups = result.event_index
    if not returns_frames and trials is None:
        duration = bins.edges[-1] - bins.edges[0] - 2 * tolerance
        result.groups = group_overlapping_intervals(events, events + duration)
    handle_unobserved_bins(result, recordings, events, bins.edges, unobserved)
    if returns_frames:
        result.X = result.X[0].T
    return result


def _resolve_events(
    event_times: Data, recordings: list[SpikeTrains], is_nested: bool
) -> tuple[Array, Array | None]:
    """Return the time of each trial's event, and the durations of an IntervalSet."""
    if event_times is None:
        return np.zeros(len(recordings)), None
    events, durations = check_events(event_times)
    if is_nested and len(events) != len(recordings):
        raise ValueError(
            f"spike_times is read as [trial][unit] and has {len(recordings)} trials, "
            f"but event_times has {len(events)} entries."
        )
    n_spikes = recordings[0].count_spikes()
    if not is_nested and n_spikes:
        first, last = recordings[0].get_range()
        unit_seconds = len(recordings[0].names) * (last - first)
        check_common_unit(
            events,
            (first, last),
            ("event_times", "spike_times"),
            is_data_sparse=n_spikes * MIN_MISREAD_INTERVAL < unit_seconds,
        )
    if durations is None:
        seconds = convert_to_seconds(event_times, "event_times").ravel()
        events = events - get_rounding_error(seconds)
    return events, durations


def _compute_edge_tolerance(recording: SpikeTrains, events: Array) -> float:
    """Return the distance below an edge within which a spike counts as on it."""
    first_spikes = max(recording.times, key=len)[:16]
    is_from_unix_time = not (first_spikes % _UNIX_TIME_SPACING).any()
    tolerance = _UNIX_TIME_SPACING if is_from_unix_time else _EDGE_TOLERANCE
    return tolerance + 2 * float(np.spacing(np.abs(events).max()))


def _check_bin_size(bin_size: Data) -> float:
    if bin_size is None:
        raise ValueError("Give bin_size or bin_edges.")
    seconds = check_seconds(bin_size, "bin_size")
    if seconds <= 0:
        raise ValueError(f"bin_size must be positive; got {bin_size!r}.")
    return seconds


def _check_bin_edges(bin_edges: Data, n_rows: int) -> _Bins:
    edges = check_timestamps(bin_edges, "bin_edges")
    if len(edges) < 2 or (np.diff(edges) <= 0).any():
        raise ValueError("bin_edges must hold two or more increasing times.")
    _check_result_size(n_rows, len(edges) - 1)
    errors = get_rounding_error(convert_to_seconds(bin_edges, "bin_edges").ravel())
    return _Bins(edges - errors, 0.0)


def _resolve_frame_span(
    recording: SpikeTrains, bin_size: float, tmin: Data, tmax: Data, tolerance: float
) -> tuple[float, float]:
    """Return limits that cover the observed time if it is known, else all spikes."""
    tmin = None if tmin is None else check_seconds(tmin, "tmin")
    tmax = None if tmax is None else check_seconds(tmax, "tmax")
    if tmin is not None and tmax is not None:
        return tmin, tmax
    known_intervals = [
        intervals
        for intervals in recording.observed_intervals
        if intervals and not intervals.is_estimated and len(intervals.starts)
    ]
    if known_intervals:
        start = min(intervals.starts[0] for intervals in known_intervals)
        stop = max(intervals.stops[-1] for intervals in known_intervals)
        return start if tmin is None else tmin, stop if tmax is None else tmax
    if not recording.count_spikes():
        raise ValueError("There is no spike to set the span: give tmin and tmax.")
    first, last = recording.get_range()
    tolerance += float(np.spacing(max(abs(first), abs(last))))
    if tmin is None:
        tmin = math.floor((first + tolerance / 2) / bin_size) * bin_size
    if tmax is None:
        n_bins = math.floor((last + 2 * tolerance - tmin) / bin_size) + 1
        tmax = tmin + n_bins * bin_size
    return tmin, tmax


def _make_equal_bins(
    tmin: float, tmax: float, bin_size: float, tolerance: float, n_rows: int
) -> _Bins:
    # (0.3 - 0.1) / 0.1 is just under 2.
    tolerance += 4 * float(np.spacing(max(abs(tmin), abs(tmax))))
    n_bins = math.floor((tmax - tmin + tolerance) / bin_size)
    if n_bins < 1:
        raise ValueError(
            f"No bin of bin_size={bin_size} fits between tmin={tmin} and tmax={tmax}."
        )
    _check_result_size(n_rows, n_bins)
    edges = tmin + bin_size * np.arange(n_bins + 1.0)
    edges[np.abs(edges) <= 4 * np.spacing(abs(tmin))] = 0
    return _Bins(edges, bin_size)


def _check_result_size(n_rows: int, n_bins: int) -> None:
    hint = "Check that all times are in seconds, or use larger bins."
    description = f"{n_bins:,} bins for each of {n_rows:,} spike trains"
    if n_rows * n_bins > _MAX_BINS:
        raise ValueError(f"{description} exceed the limit of 2**32 values. {hint}")
    # 4 bytes per count, and 24 per edge with its temporaries.
    check_memory_limit((4 * n_rows + 24) * n_bins, description, hint)


@compile_kernel()
def _count_spikes(
    train: Array, origins: Array, edges: Array, bin_size: float, X: Array, unit: int
) -> int:
    """Add one unit's sorted spikes to ``X``, and return how many were added."""
    n_counted = 0
    for trial, origin in enumerate(origins):
        start = origin + edges[0]
        for spike in range(np.searchsorted(train, start), len(train)):
            if bin_size:
                position = (train[spike] - start) / bin_size
            else:
                position = np.searchsorted(edges[1:], train[spike] - origin, "right")
            if position >= X.shape[2]:
                break
            X[trial, unit, int(position)] += 1
            n_counted += 1
    return n_counted


def _check_time_scale(
    spike_times: Data, recordings: list[SpikeTrains], n_in_trials: int
) -> None:
    """Reject spike times in milliseconds or samples, as the events may be too.

    Such spikes seem to be far apart, to lie outside the trials, and to last for days.
    Sparse events in seconds show some of these signs, but rarely all.
    """
    n_spikes = sum(recording.count_spikes() for recording in recordings)
    if n_in_trials >= _MAX_MISREAD_COVERAGE * n_spikes:
        return
    span = sum(np.ptp(item.get_range()) for item in recordings if item.count_spikes())
    if span < _MIN_MISREAD_SPAN or has_spike_time_unit(spike_times):
        return
    intervals = np.concatenate([np.diff(t) for item in recordings for t in item.times])
    if len(intervals) and (median := np.median(intervals)) > MIN_MISREAD_INTERVAL:
        raise ValueError(
            f"Read as seconds, spike_times span {span / 3600:,.0f} hours, with a "
            f"median of {median:g} s between the spikes of a unit. They may be in "
            "milliseconds or samples; convert them and event_times to seconds. If they "
            "are seconds, pass them with that unit, for example as timedeltas."
        )


def _check_events_in_recording(
    recording: SpikeTrains, events: Array, bins: _Bins
) -> None:
    """Warn of trials far outside the spikes, if the observed time is unknown."""
    if any(recording.observed_intervals) or not recording.count_spikes():
        return
    start, stop = recording.estimate_recorded_range()
    is_outside = (events + bins.edges[-1] < start) | (events + bins.edges[0] > stop)
    first, last = recording.get_range()
    if bins.edges[-1] - bins.edges[0] > 2 * (stop - start) and len(events) > 1:
        is_outside[:] = True
    if is_outside.any():
        warn_caller(
            f"{is_outside.sum()} of {len(events)} trials (first: event "
            f"{is_outside.argmax()}) extend far outside spike_times, which range from "
            f"{first:g} to {last:g} s. Check that all times are in seconds, and remove "
            "events that lie outside the recording: their counts are zero."
        )
