"""Checks of NWB objects, and the intervals that their file marks as invalid."""

from typing import Any

import numpy as np

from .._core.containers import check_file_open
from .._core.optional import is_instance_of
from .._core.typing import Array, Data
from .._core.validation import check_timestamps


def is_nwb_container(value: Data) -> bool:
    """Return whether ``value`` is a group of an NWB file, such as a table or series."""
    return is_instance_of(value, "hdmf.container", "Container")


def read_invalid_intervals(container: Any) -> Array | None:
    """Return the rows (start, stop) of ``invalid_times`` in the container's file."""
    table = getattr(container.get_ancestor("NWBFile"), "invalid_times", None)
    if table is None or not len(table):
        return None
    return np.column_stack(
        [
            check_timestamps(table[column][:], f"invalid_times[{column!r}]")
            for column in ("start_time", "stop_time")
        ]
    )


def check_units_table(table: Any, name: str) -> None:
    """Raise a ValueError unless ``table`` is a readable table of spike times."""
    if "spike_times" not in getattr(table, "colnames", ()):
        raise ValueError(
            f"{name} is the NWB {type(table).__name__} {table.name!r}, which has no "
            "column 'spike_times'. Pass a Units table that has one, such as nwb.units."
        )
    check_file_open(table.id.data, name)


def check_series(series: Any) -> None:
    """Raise a ValueError unless ``series`` is a readable, time-first TimeSeries."""
    if not is_instance_of(series, "pynwb", "TimeSeries"):
        names = [
            child.name
            for child in series.all_children()
            if is_instance_of(child, "pynwb", "TimeSeries")
        ]
        raise ValueError(
            f"recording is the NWB {type(series).__name__} {series.name!r}, but a "
            f"TimeSeries is expected. Pass one of those that it holds: {names}."
        )
    check_file_open(series.data, "recording")
    shape = np.shape(series.data)
    for attribute in ("rois", "electrodes"):
        region = getattr(series, attribute, None)
        if (
            region is not None
            and len(shape) == 2
            and shape[0] == len(region) != shape[1]
        ):
            raise ValueError(
                f"recording.data has shape {shape} for {len(region)} {attribute}, so "
                "it is transposed: NWB stores time first. Pass recording.data[:].T, "
                "with frame_times=recording.get_timestamps()."
            )
