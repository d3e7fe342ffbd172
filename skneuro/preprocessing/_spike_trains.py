"""Conversion of spike times in any layout to one sorted array per unit."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.containers import as_array, is_item_sequence
from .._core.data_frames import get_column, is_data_frame
from .._core.jit import compile_kernel
from .._core.labels import encode_groups
from .._core.optional import is_instance_of
from .._core.typing import Array, Data
from .._core.units import convert_to_seconds, has_time_unit
from .._core.validation import check_finite
from ._edges import get_rounding_error
from ._nwb import check_units_table, is_nwb_container, read_invalid_intervals

# A Poisson process is silent for this many mean intervals with probability 5e-5.
_MAX_SILENT_INTERVALS = 10
# A matrix with at least this many rows, and at most this many columns, has one row per
# spike and not one per unit.
_MIN_TABLE_ROWS = 20
_MAX_TABLE_COLUMNS = 4
# In seconds. pynapple shortens an interval by 1e-6 if the next one starts at its end.
_BOUNDARY_TOLERANCE = 2e-6
_TABLE_HINT = "Pass its column of times as spike_times, and that of units as units."


class ObservedIntervals(NamedTuple):
    """The sorted, disjoint intervals in which a unit was recorded."""

    starts: Array
    stops: Array
    is_estimated: bool = False

    def contains_intervals(self, starts: Array, stops: Array) -> Array:
        """Return whether each interval lies within one observed interval."""
        index = self.starts.searchsorted(starts + _BOUNDARY_TOLERANCE, side="right")
        previous_stops = np.append(-np.inf, self.stops)[index]
        return stops <= previous_stops + _BOUNDARY_TOLERANCE


class SpikeTrains(NamedTuple):
    """The units of one recording or trial.

    An entry of ``observed_intervals`` is None if the input does not specify it.
    ``valid_intervals`` is the time outside NWB's ``invalid_times``.
    """

    names: Array
    times: list[Array]
    observed_intervals: list[ObservedIntervals | None]
    valid_intervals: ObservedIntervals | None = None

    def count_spikes(self) -> int:
        """Return the number of spikes of all units."""
        return sum(map(len, self.times))

    def get_range(self) -> tuple[float, float]:
        """Return the times of the first and last spike; there must be one."""
        trains = [train for train in self.times if len(train)]
        return min(train[0] for train in trains), max(train[-1] for train in trains)

    def estimate_recorded_range(self) -> tuple[float, float]:
        """Return the range of the spikes, extended by a plausible silence."""
        first, last = self.get_range()
        if first == last:
            return -np.inf, np.inf
        silence = _MAX_SILENT_INTERVALS * (last - first) / (self.count_spikes() - 1)
        return first - silence, last + silence


def read_trials(spike_times: Data) -> list[SpikeTrains] | None:
    """Return the units of each trial of ``spike_times[trial][unit]``, else None."""
    if isinstance(spike_times, np.ndarray):
        n_trial_axes = 2 if spike_times.dtype == object else 3
        is_nested = sum(length > 1 for length in spike_times.shape) >= n_trial_axes
        is_nested |= spike_times.ndim == 1 and _contains_units(spike_times)
    else:
        is_nested = isinstance(spike_times, list | tuple) and _contains_units(
            spike_times
        )
    if not is_nested:
        return None
    trials = [
        read_units(trial, name=f"spike_times[{index}]")
        for index, trial in enumerate(spike_times)
    ]
    names = trials[0].names.tolist()
    for index, trial in enumerate(trials):
        trial_names = trial.names.tolist()
        if trial_names == names:
            continue
        if len(trial_names) != len(names) or set(trial_names) != set(names):
            raise ValueError(
                f"spike_times is read as [trial][unit], but trial {index} has "
                f"{len(trial_names)} units {trial_names[:5]}, and trial 0 has "
                f"{len(names)} units {names[:5]}."
            )
        order = [trial_names.index(name) for name in names]
        trials[index] = SpikeTrains(
            trials[0].names,
            [trial.times[unit] for unit in order],
            [trial.observed_intervals[unit] for unit in order],
        )
    return trials


def _contains_units(items: Iterable[Any]) -> bool:
    """Return whether the items are collections of spike trains, not spike trains."""
    for item in items:
        if isinstance(item, Mapping) or _is_neo_train_list(item):
            return True
        if np.isscalar(item):
            return False
        is_sequence = isinstance(item, list | tuple)
        if is_sequence or getattr(item, "dtype", None) == "O":
            first = next(iter(item), None)
            if isinstance(first, list | tuple) or _is_single_unit(first):
                return True
            if isinstance(first, np.ndarray) and first.ndim:
                return True
    return False


def _is_neo_train_list(item: Any) -> bool:
    return is_instance_of(item, "neo.core.spiketrainlist", "SpikeTrainList")


def _is_single_unit(item: Any) -> bool:
    return is_instance_of(item, "pynapple", "Ts") or is_instance_of(
        item, "neo", "SpikeTrain"
    )


def split_units(spike_times: Data, units: Data) -> SpikeTrains:
    """Return the units of one array of spike times and one of their units."""
    times = _check_spike_times(spike_times, "spike_times")
    if np.shape(units)[:1] != times.shape:
        raise ValueError(f"units has shape {np.shape(units)}, for {len(times)} spikes.")
    if not len(times):
        raise ValueError("spike_times holds no unit.")
    codes = np.asarray(encode_groups(units, len(times), "units"))
    stops = np.cumsum(np.bincount(codes))
    # NumPy sorts 8- and 16-bit integers by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(stops))), kind="stable")
    names = np.asarray(as_array(units))[order[stops - 1]]
    names = names[:, 0] if names.shape[1:] == (1,) else names
    trains = [_sort_times(train) for train in np.split(times[order], stops[:-1])]
    intervals = _get_observed_intervals(spike_times, trains)
    return SpikeTrains(names, trains, [intervals] * len(trains))


def has_spike_time_unit(spike_times: Data) -> bool:
    """Return whether spike times in any layout state their unit."""
    item = spike_times
    while (isinstance(item, dict) or is_item_sequence(item)) and len(item):
        item = next(iter(item.values() if isinstance(item, dict) else item))
    return is_nwb_container(item) or _is_neo_train_list(item) or has_time_unit(item)


def read_units(spike_times: Data, name: str = "spike_times") -> SpikeTrains:
    """Return the units of a sequence, a mapping, a table or a single spike train."""
    names, items, table_intervals = _unpack_units(spike_times, name)
    if not items:
        raise ValueError(f"{name} holds no unit.")
    if all(map(np.isscalar, items)) and name == "spike_times":
        raise ValueError(
            "spike_times is one array of times. Give units as well, or pass "
            "[spike_times] for a single unit."
        )
    trains = [_check_train(item, name, unit) for unit, item in zip(names, items)]
    if not isinstance(spike_times, Mapping) and name == "spike_times":
        _reject_spike_table(trains)

    intervals: list[ObservedIntervals | None]
    if table_intervals is not None:
        intervals = [_merge_intervals(rows) for rows in table_intervals]
    elif is_instance_of(spike_times, "pynapple", "TsGroup"):
        intervals = [_get_observed_intervals(spike_times, trains)] * len(trains)
    else:
        intervals = [
            _get_observed_intervals(item, [train]) for item, train in zip(items, trains)
        ]
    valid_intervals = _get_valid_intervals(spike_times)
    return SpikeTrains(np.fromiter(names, object), trains, intervals, valid_intervals)


def _unpack_units(spike_times: Data, name: str) -> tuple[list[Any], list[Any], Any]:
    """Return the name and spike times of each unit, and a table's obs_intervals."""
    if spike_times is None:
        raise ValueError(f"{name} is None, as nwb.units is in a file without units.")
    if is_nwb_container(spike_times):
        check_units_table(spike_times, name)
        has_intervals = "obs_intervals" in spike_times.colnames
        return (
            np.asarray(spike_times.id[:]).tolist(),
            list(spike_times["spike_times"][:]),
            spike_times["obs_intervals"][:] if has_intervals else None,
        )
    if is_data_frame(spike_times):
        column = get_column(spike_times, "spike_times")
        if column is None or column.dtype != object:
            raise ValueError(
                f"{name} is a DataFrame without a column 'spike_times' that holds one "
                f"array per unit. {_TABLE_HINT}"
            )
        index = getattr(spike_times, "index", np.arange(len(column)))
        return index.tolist(), list(column), get_column(spike_times, "obs_intervals")
    if is_instance_of(spike_times, "pynapple", "Tsd", "TsdFrame"):
        raise ValueError(
            f"{name} is a {type(spike_times).__name__}. If its values are the unit of "
            "each spike, pass them as units. Pass a single unit as a Ts."
        )
    if is_instance_of(spike_times, "pandas", "Series"):
        return spike_times.index.tolist(), list(spike_times), None
    if is_instance_of(spike_times, "pynapple", "TsGroup"):
        trains = [np.asarray(train.index) for train in spike_times.values()]
        return list(spike_times.keys()), trains, None
    if isinstance(spike_times, Mapping):
        return list(spike_times.keys()), list(spike_times.values()), None
    if isinstance(spike_times, np.ndarray) and spike_times.dtype == object:
        # MATLAB's cell arrays have two axes.
        spike_times = spike_times.ravel()
    items = [spike_times] if _is_single_unit(spike_times) else list(spike_times)
    if all(is_instance_of(item, "neo", "SpikeTrain") for item in items):
        names = [item.name for item in items]
        if None not in names and len(set(names)) == len(names):
            return names, items, None
    return list(range(len(items))), items, None


def _check_spike_times(times: Data, name: str) -> Array:
    """Return finite float64 seconds. Float32 times are raised by their error."""
    seconds = np.atleast_1d(convert_to_seconds(times, name).squeeze())
    if seconds.ndim != 1 and seconds.size:
        raise ValueError(f"{name} must be one-dimensional; got shape {seconds.shape}.")
    seconds = seconds.ravel()
    check_finite(seconds, axes=("index",), name=name)
    if seconds.dtype == np.float32:
        return seconds + get_rounding_error(seconds)
    return seconds


def _check_train(times: Data, name: str, unit: Any) -> Array:
    """Return one unit's times as `_check_spike_times` does, and sorted."""
    # There can be 100,000 short trains, which the general checks would dominate.
    is_converted = type(times) is np.ndarray and times.dtype == float
    if is_converted and times.ndim == 1 and _is_sorted_and_finite(times):
        return times
    return _sort_times(_check_spike_times(times, f"{name}[{unit!r}]"))


def _sort_times(times: Array) -> Array:
    return times if _is_sorted_and_finite(times) else np.sort(times)


@compile_kernel()
def _is_sorted_and_finite(times: Array) -> bool:
    previous = -np.finfo(np.float64).max
    for time in times:
        if not previous <= time < np.inf:
            return False
        previous = time
    return True


def _reject_spike_table(trains: list[Array]) -> None:
    """Reject a matrix whose rows are spikes, table columns, or binned counts."""
    n_columns = len(trains[0])
    if any(len(train) != n_columns for train in trains):
        return
    shape = (len(trains), n_columns)
    if len(trains) >= _MIN_TABLE_ROWS and 0 < n_columns <= _MAX_TABLE_COLUMNS:
        raise ValueError(
            f"spike_times has shape {shape}, which is a table with one row per spike. "
            f"{_TABLE_HINT} If each row is a unit, pass dict(enumerate(spike_times))."
        )
    if n_columns < _MIN_TABLE_ROWS:
        return
    for row, train in enumerate(trains):
        is_integer = not (train[:_MIN_TABLE_ROWS] % 1).any()
        if is_integer and len(np.unique(train)) < n_columns / 2:
            raise ValueError(
                f"Row {row} of spike_times, of shape {shape}, holds repeated integers: "
                "units or counts, not times. Pass one array of times per unit, or "
                "pass the units as units."
            )


def _get_observed_intervals(item: Any, trains: list[Array]) -> ObservedIntervals | None:
    """Return the intervals in which a neo or pynapple object was recorded."""
    if type(item) is np.ndarray:
        return None
    if is_instance_of(item, "neo", "SpikeTrain"):
        limits = convert_to_seconds([item.t_start, item.t_stop], "t_start and t_stop")
        return ObservedIntervals(limits[:1], limits[1:])
    if not is_instance_of(item, "pynapple", "Ts", "Tsd", "TsGroup"):
        return None
    intervals = np.asarray(item.time_support.values)
    outer_spikes = [train[index] for train in trains if len(train) for index in (0, -1)]
    if not set(outer_spikes).issuperset(intervals.flat):
        return _merge_intervals(intervals)
    if not len(intervals):
        return None
    # By default, pynapple sets time_support to the range of the spikes. The recording
    # extends beyond that by an unknown time.
    spikes = SpikeTrains(np.empty(0), trains, [])
    limits = np.array(spikes.estimate_recorded_range())
    return ObservedIntervals(limits[:1], limits[1:], is_estimated=True)


def _get_valid_intervals(spike_times: Data) -> ObservedIntervals | None:
    rows = (
        read_invalid_intervals(spike_times) if is_nwb_container(spike_times) else None
    )
    if rows is None:
        return None
    starts, stops, _ = _merge_intervals(rows)
    return ObservedIntervals(np.append(-np.inf, stops), np.append(starts, np.inf))


def _merge_intervals(intervals: Data) -> ObservedIntervals:
    """Return disjoint intervals that cover the same time as (start, stop) rows."""
    rows = np.asarray(list(intervals), dtype=float).reshape(-1, 2)
    starts, stops = np.sort(rows, axis=0).T
    is_continued = starts[1:] <= stops[:-1] + _BOUNDARY_TOLERANCE
    continued_indices = np.flatnonzero(is_continued)
    return ObservedIntervals(
        np.delete(starts, continued_indices + 1), np.delete(stops, continued_indices)
    )
