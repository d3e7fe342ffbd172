"""Extraction of trials from a continuous recording."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._core.labels import check_per_sample_values
from .._core.memory import check_memory_limit
from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, StrOptions, validate_params
from .._core.typing import Array, Data, Seed
from .._core.warning import warn_caller
from ._controls import draw_controls, merge_groups
from ._frame_clock import FrameClock, RegularClock, TrialFrames, exclude_intervals
from ._recording import Recording
from ._times import (
    MAX_MISREAD_SFREQ,
    MIN_MISREAD_INTERVAL,
    check_common_unit,
    check_distinct_events,
    check_events,
    check_seconds,
    group_overlapping_intervals,
    resolve_trial_span,
)

# Acquisition may stop shortly before the task, which leaves few events outside it.
_MAX_OUTSIDE_FRACTION = 0.1


@validate_params(
    {
        "sfreq": [Interval(Real, 0, None, closed="neither"), None],
        "n_controls": [
            Interval(Integral, 0, None, closed="left"),
            StrOptions({"match"}),
        ],
        "max_filled_frames": [Interval(Integral, 0, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)
def make_epochs(
    recording: Data,
    event_times: Data,
    *,
    tmin: Data = None,
    tmax: Data = None,
    sfreq: float | None = None,
    frame_times: Data = None,
    labels: Data = None,
    n_controls: int | str = 0,
    control_label: Any = None,
    lockout: Data = None,
    max_filled_frames: int = 3,
    random_state: Seed = None,
) -> Bunch:
    """Cut trials around events, and control trials from the time between them.

    Each trial is aligned to the frame nearest to its event. A trial that would extend
    outside the recording, or across a gap in it, is dropped with a warning. Times are
    in seconds, unless they carry a unit, as timedeltas and quantities do.

    Parameters
    ----------
    recording : {array-like, sparse matrix} of shape (n_frames, n_channels)
        The continuous recording, time first. A pynapple ``TsdFrame``, a neo signal, an
        NWB ``TimeSeries``, a ``DataArray`` and a DataFrame with a time index bring
        their own timestamps. NWB's ``conversion`` and ``offset`` are applied. Of a
        memory map, an h5py dataset or a zarr array, only the trials are read.
    event_times : array-like of shape (n_events,)
        In any order. A pynapple ``IntervalSet`` gives the start of each interval.
    tmin, tmax : float, default=None
        First and last time of a trial, from the event. Both are included. They are
        required, unless ``event_times`` is an ``IntervalSet`` of equal intervals.
    sfreq : float, default=None
        Frames per second, with the first frame at time 0. A recording without
        timestamps needs this or ``frame_times``.
    frame_times : array-like of shape (n_frames,), default=None
        Time of each frame, on the clock of ``event_times``.
    labels : array-like of shape (n_events,), default=None
        Class or target of each event, none of them missing. By default 1.
    n_controls : int or "match", default=0
        Number of control trials. "match" gives one for each event trial. Events less
        than two trial lengths apart form a cluster, whose timing is copied to nearby
        free time on a random side, so that slow drift does not predict the class.
    control_label : int or str, default=None
        Label of control trials. By default 0, or "control" when labels are strings.
    lockout : float, default=None
        An event that follows another sooner than this is dropped, and controls lie at
        least this far from every event, dropped or not. By default all events are
        kept, and no control shares a frame with an event's trial.
    max_filled_frames : int, default=3
        Up to this many consecutive frames that are missing from the timestamps are
        filled with the nearest frame, with a warning. A longer run is a gap, as is
        any time outside a pynapple ``time_support`` or in NWB's ``invalid_times``.
    random_state : int, RandomState instance or None, default=None
        Seeds the controls.

    Returns
    -------
    epochs : :class:`~sklearn.utils.Bunch`
        With controls, the trials are in recording order. Without, they are in the
        order of ``event_times``.

        X : ndarray of shape (n_trials, n_channels, n_times)
            The trials: float32 for a float32 recording, else float64.
        y : ndarray of shape (n_trials,)
            Their labels.
        times : ndarray of shape (n_times,)
            Seconds from the event.
        groups : ndarray of shape (n_trials,)
            Equal for trials that share frames, and for a cluster of events and its
            controls. Pass it to every analysis.
        trial_times : ndarray of shape (n_trials,)
            The time of each trial in the recording. ``event_times`` is the same array.
        event_index : ndarray of shape (n_trials,)
            Each trial's index into the given events; -1 for a control.
        filled : ndarray of bool of shape (n_trials, n_times)
            True where a missing frame was filled.
        channel_names : list of str or None
            The names that ``recording`` carries.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import make_epochs
    >>> recording = np.random.default_rng(0).normal(size=(3000, 4))
    >>> epochs = make_epochs(
    ...     recording, [20.0, 21.0, 70.0], tmin=-2, tmax=0, sfreq=30,
    ...     n_controls="match", random_state=0,
    ... )
    >>> epochs.X.shape, epochs.groups
    ((6, 4, 61), array([0, 0, 0, 0, 1, 1]))
    """
    all_event_times, durations = check_events(event_times)
    tmin, tmax = resolve_trial_span(tmin, tmax, durations)
    y = np.ones(len(all_event_times), dtype=int)
    if labels is not None:
        y = _check_event_labels(labels, len(all_event_times))
    source = Recording(recording)
    clock = source.make_clock(sfreq, frame_times, max_filled_frames)
    _check_orientation(source.shape, clock, all_event_times)
    check_common_unit(
        all_event_times,
        (clock.start_time, clock.stop_time),
        ("event_times", "the frame times"),
        is_data_sparse=sfreq is None and clock.sfreq <= MAX_MISREAD_SFREQ,
    )
    if sfreq is None:
        _check_frame_period(clock, tmax - tmin)
    lags = _make_lags(tmin, tmax, clock)
    check_distinct_events(all_event_times, tmax - tmin)
    if source.invalid_intervals is not None:
        exclude_intervals(clock, source.invalid_intervals)
        if not len(clock.segments):
            raise ValueError("All of recording lies in its file's invalid_times.")
    _check_result_size(source, len(y), n_controls, len(lags))

    frames = clock.select_frames(all_event_times, lags)
    _report_incomplete_trials(frames.is_complete, clock, source)
    event_index = np.flatnonzero(frames.is_complete)
    if lockout is not None:
        lockout = check_seconds(lockout, "lockout")
        event_index = _apply_lockout(all_event_times, event_index, lockout)
    trial_times = all_event_times[event_index]
    y = y[event_index]

    n_controls = len(y) if n_controls == "match" else int(n_controls)
    if n_controls:
        y = np.append(y, np.full(n_controls, _resolve_control_label(y, control_label)))
        controls = draw_controls(
            clock,
            trial_times,
            all_event_times,
            lags,
            n_controls=n_controls,
            lockout=lockout,
            rng=make_rng(random_state),
        )
        trial_times = np.append(trial_times, clock.get_times(controls.frames))
        order = np.argsort(trial_times, kind="stable")
        trial_times = trial_times[order]
        event_index = np.append(event_index, np.full(n_controls, -1))[order]
        y = y[order]
    if n_controls or lockout:
        frames = clock.select_frames(trial_times, lags)
    groups = group_overlapping_intervals(
        frames.indices[:, 0], frames.indices[:, -1] + 1
    )
    if n_controls:
        groups = merge_groups(groups, controls.cluster_ids[order])

    _report_filled_frames(frames)
    return Bunch(
        X=source.extract_trials(frames.indices),
        y=y,
        times=lags / clock.sfreq,
        groups=groups,
        trial_times=trial_times,
        event_times=trial_times,
        event_index=event_index,
        filled=frames.is_filled,
        channel_names=source.channel_names,
    )


def _check_event_labels(labels: Data, n_events: int) -> Array:
    if not hasattr(labels, "__len__") or len(labels) != n_events:
        raise ValueError(f"labels has shape {np.shape(labels)}, for {n_events} events.")
    return check_per_sample_values(labels, n_events, "labels")


def _check_orientation(
    shape: tuple[int, int], clock: FrameClock, event_times: Array
) -> None:
    """Reject a recording that contains the events only if it is transposed."""
    if shape[1] <= shape[0] or not isinstance(clock, RegularClock):
        return
    transposed_stop_time = clock.start_time + shape[1] / clock.sfreq
    is_outside = (clock.stop_time < event_times) & (event_times <= transposed_stop_time)
    if is_outside.mean() > _MAX_OUTSIDE_FRACTION:
        raise ValueError(
            f"{is_outside.sum()} of {len(event_times)} events follow the end of "
            f"recording, whose shape {shape} is read as (n_frames, n_channels). It "
            "may need to be transposed; if not, remove these events."
        )


def _check_frame_period(clock: FrameClock, trial_duration: float) -> None:
    """Reject timestamps that are in milliseconds or samples, as the events may be."""
    period = 1 / clock.sfreq
    if trial_duration > 0 and period > max(trial_duration, MIN_MISREAD_INTERVAL):
        raise ValueError(
            f"The frames are {period:g} s apart, but a trial lasts {trial_duration:g} "
            "s. The frame times and event_times may be in milliseconds or samples; "
            "convert them to seconds."
        )


def _make_lags(tmin: float, tmax: float, clock: FrameClock) -> Array:
    """Return the offset of each sample of a trial from its event, in frames."""
    duration = clock.stop_time - clock.start_time
    if tmax - tmin > duration + 1 / clock.sfreq:
        raise ValueError(
            f"Trials from tmin={tmin:g} to tmax={tmax:g} are longer than the recording "
            f"of {duration:g} s. Check that all times are in seconds, and that "
            "recording is not transposed."
        )
    return np.arange(round(tmin * clock.sfreq), round(tmax * clock.sfreq) + 1)


def _check_result_size(
    source: Recording, n_events: int, n_controls: int | str, n_times: int
) -> None:
    n_trials = n_events + (n_events if n_controls == "match" else int(n_controls))
    shape = (n_trials, source.shape[1], n_times)
    # Each sample also has a frame index and temporaries, of 32 bytes in all.
    sample_bytes = source.shape[1] * source.trial_dtype.itemsize + 32
    check_memory_limit(
        n_trials * n_times * sample_bytes,
        f"Trials of shape {shape}",
        "Check that all times are in seconds, or pass fewer events at a time.",
    )


def _report_incomplete_trials(
    is_complete: Array, clock: FrameClock, source: Recording
) -> None:
    if is_complete.all():
        return
    gaps = "" if source.invalid_intervals is None else ", such as invalid_times"
    message = (
        f"{np.sum(~is_complete)} of {len(is_complete)} trials (first: event "
        f"{is_complete.argmin()}) extend outside the recording or across a gap in "
        f"it{gaps}. The recording of shape {source.shape}, read as (n_frames, "
        f"n_channels), spans {clock.start_time:g} to {clock.stop_time:g} s."
    )
    if not is_complete.any():
        raise ValueError(f"{message} Check that all times are in seconds.")
    warn_caller(f"{message} These trials are dropped; event_index lists the others.")


def _report_filled_frames(frames: TrialFrames) -> None:
    if frames.is_filled.any():
        warn_caller(
            f"{frames.is_filled.sum()} missing frames in "
            f"{frames.is_filled.any(axis=1).sum()} of {len(frames.is_filled)} trials "
            "are filled with the nearest frame. The result's 'filled' marks them."
        )


def _apply_lockout(event_times: Array, event_index: Array, lockout: float) -> Array:
    """Return the part of ``event_index`` at least ``lockout`` after any other event."""
    if lockout < 0:
        raise ValueError(f"lockout must not be negative; got {lockout:g}.")
    order = np.argsort(event_times, kind="stable")
    rounding_error = 4 * np.spacing(np.abs(event_times).max())
    is_isolated = np.ones(len(event_times), dtype=bool)
    is_isolated[order[1:]] = np.diff(event_times[order]) >= lockout - rounding_error
    if not is_isolated[event_index].any():
        raise ValueError(f"lockout={lockout:g} leaves no event with a complete trial.")
    return event_index[is_isolated[event_index]]


def _resolve_control_label(y: Array, label: Any) -> Any:
    if y.ndim != 1:
        raise ValueError(
            f"With n_controls, labels must be one-dimensional; got shape {y.shape}."
        )
    is_text = isinstance(y[0], str)
    if label is None:
        label = "control" if is_text else 0
    if isinstance(label, str) != is_text or label in y.tolist():
        raise ValueError(
            f"Controls cannot be labeled {label!r}: set control_label to a value of "
            "the same type as labels that no event has."
        )
    return label
