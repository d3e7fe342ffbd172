"""Treatment of the bins in which a unit was not recorded, or the data is invalid."""

import numpy as np
from sklearn.utils import Bunch

from .._core.typing import Array
from .._core.warning import warn_caller
from ._spike_trains import ObservedIntervals, SpikeTrains

# For each axis of the counts: its name, and the entries of the result that follow it.
_AXES = (
    ("trials", ("event_index", "groups", "trial_times")),
    ("units", ("units",)),
    ("frames", ("times", "groups")),
)


def handle_unobserved_bins(
    result: Bunch,
    recordings: list[SpikeTrains],
    events: Array,
    edges: Array,
    unobserved: str,
) -> None:
    """Remove the unobserved trials, frames or units from ``result``, or set NaN.

    ``result.X`` is (n_events, n_units, n_bins). Frames have one event and no
    ``event_index``; they get their unbroken segments as ``groups``.
    """
    sample_axis = 0 if "event_index" in result else 2
    is_observed = _find_observed_bins(recordings, events, edges, result.X.shape)
    is_valid = np.ones((1, 1, 1), dtype=bool)
    if (intervals := recordings[0].valid_intervals) is not None:
        is_valid = _find_contained_bins(intervals, events, edges)[:, np.newaxis]
    if sample_axis == 2:
        is_usable = is_valid if unobserved == "drop_units" else is_valid & is_observed
        result.groups = _number_segments(is_usable[0], len(result.times))

    if unobserved == "nan":
        result.X = np.where(is_valid & is_observed, result.X.astype(np.float32), np.nan)
        return
    if not is_valid.all():
        is_kept = _reduce_other_axes(is_valid, sample_axis)
        is_observed = np.broadcast_to(is_observed, result.X.shape)
        is_observed = is_observed.compress(is_kept, sample_axis)
        _drop_entries(
            result, sample_axis, is_kept, "The NWB file's table invalid_times"
        )
    if not is_observed.all():
        is_complete = _reduce_other_axes(is_observed, 1)
        cause = (
            f"{np.sum(~is_complete)} of {len(is_complete)} units (first: "
            f"{result.units.tolist()[is_complete.argmin()]!r}) were not observed "
            f"throughout, so unobserved={unobserved!r}"
        )
        axis = 1 if unobserved == "drop_units" else sample_axis
        _drop_entries(result, axis, _reduce_other_axes(is_observed, axis), cause)
    if sample_axis == 2:
        result.groups = np.append(0, np.cumsum(np.diff(result.groups) != 0))


def _find_observed_bins(
    recordings: list[SpikeTrains], events: Array, edges: Array, shape: tuple[int, ...]
) -> Array:
    """Return whether each (trial, unit, bin) was recorded; one value if all were."""
    is_observed = np.ones((1, 1, 1), dtype=bool)
    n_events = len(events) // len(recordings)
    for index, recording in enumerate(recordings):
        rows = slice(index * n_events, (index + 1) * n_events)
        previous_intervals = None
        for unit, intervals in enumerate(recording.observed_intervals):
            if intervals is None:
                continue
            if intervals is not previous_intervals:
                previous_intervals = intervals
                mask = _find_contained_bins(intervals, events[rows], edges)
                is_complete = mask.all()
            if not is_complete:
                if is_observed.shape != shape:
                    is_observed = np.ones(shape, dtype=bool)
                is_observed[rows, unit] = mask
    return is_observed


def _find_contained_bins(
    intervals: ObservedIntervals, events: Array, edges: Array
) -> Array:
    """Return whether each (trial, bin) lies in ``intervals``; one column if all do."""
    origins = events[:, np.newaxis]
    mask = intervals.contains_intervals(origins + edges[0], origins + edges[-1])
    if mask.all():
        return mask
    return intervals.contains_intervals(origins + edges[:-1], origins + edges[1:])


def _number_segments(is_usable: Array, n_frames: int) -> Array:
    """Number the runs of equal columns in ``is_usable``, (n_units, n_frames)."""
    segments = np.zeros(n_frames, dtype=int)
    if is_usable.shape[1] > 1:
        segments[1:] = np.diff(is_usable).any(axis=0).cumsum()
    return segments


def _reduce_other_axes(mask: Array, axis: int) -> Array:
    return np.asarray(mask.all(axis=tuple({0, 1, 2} - {axis})))


def _drop_entries(result: Bunch, axis: int, is_kept: Array, cause: str) -> None:
    noun, keys = _AXES[axis]
    message = f"{cause} drops {np.sum(~is_kept)} of {len(is_kept)} {noun}."
    if not is_kept.any():
        raise ValueError(
            f"{message} Check that all times are on one clock, or change unobserved."
        )
    warn_caller(f"{message} The result's {keys[0]!r} lists the others.")
    result.X = result.X.compress(is_kept, axis=axis)
    for key in keys:
        result[key] = result[key][is_kept]
