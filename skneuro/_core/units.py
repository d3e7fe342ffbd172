"""Conversion of times that carry a unit to seconds."""

import datetime
from typing import Any

import numpy as np

from .optional import is_instance_of
from .typing import Array, Data

_ONE_SECOND = np.timedelta64(1, "s")
_UNIX_EPOCH = np.datetime64(0, "s")
# The names of units are in lower case, and can be followed by the "s" of a plural.
_UNITS_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microsecond"), 1e6),
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e9),
    **dict.fromkeys(("min", "minute"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hour"), 1 / 3600),
}
_INDEX_UNITS = ("bin", "frame", "index", "sample")


def convert_to_seconds(times: Data, name: str, *, allow_dates: bool = False) -> Array:
    """Return times as floats in seconds, in the shape given. Missing ones are NaN.

    Converts quantities and neo objects, timedeltas, a DataArray with a ``units``
    attribute, and lists of these. A pynapple series gives its timestamps, and an
    ``IntervalSet`` its (start, end) rows. Plain numbers are taken as seconds, and
    float32 ones stay float32, so that the caller can allow for their rounding.
    With ``allow_dates``, datetimes give seconds since 1970.
    """
    if is_instance_of(times, "pynapple", "Ts", "Tsd", "TsdFrame", "TsdTensor"):
        return np.asarray(times.t)
    if is_instance_of(times, "pynapple", "IntervalSet"):
        return np.asarray(times.values)
    if is_instance_of(times, "quantities", "Quantity"):
        return _convert_quantity(times, name)
    if is_instance_of(times, "xarray", "DataArray") and times.dtype.kind in "iuf":
        return _convert_data_array(times, name)
    if is_instance_of(times, "torch", "Tensor"):
        times = times.numpy(force=True)
    if isinstance(times, list | tuple) and _contains_quantity(times):
        # np.asarray would discard the unit of each item.
        return np.array([convert_to_seconds(item, name) for item in times], dtype=float)

    values = _convert_to_numpy(times, name)
    if values.dtype.kind == "M" and allow_dates:
        values = values - _UNIX_EPOCH
    if values.dtype.kind == "m":
        values = np.asarray(values / _ONE_SECOND)
    if values.dtype.kind not in "iuf":
        hint = " Subtract the start of the recording." * (values.dtype.kind == "M")
        raise ValueError(
            f"{name} must hold times in seconds; got dtype {values.dtype}.{hint}"
        )
    if values.dtype != np.float32:
        values = values.astype(float, copy=False)
    if np.ma.is_masked(times):
        values = np.where(np.ma.getmaskarray(times), np.nan, values)
    return values


def _contains_quantity(items: list[Any] | tuple[Any, ...]) -> bool:
    item_per_type = {type(item): item for item in items}
    return any(
        is_instance_of(item, "quantities", "Quantity")
        or (isinstance(item, list | tuple) and _contains_quantity(item))
        for item in item_per_type.values()
    )


def _convert_quantity(times: Any, name: str) -> Array:
    try:
        seconds_per_unit = float(times.units.rescale("s"))
    except ValueError as error:
        raise ValueError(
            f"{name} must hold times, but its unit is {times.dimensionality}."
        ) from error
    if seconds_per_unit == 1 and times.dtype == np.float32:
        return times.magnitude
    magnitude = times.magnitude.astype(float)
    # 1e-3 has no exact binary representation; dividing by 1000 rounds correctly.
    units_per_second = round(1 / seconds_per_unit)
    if np.isclose(units_per_second * seconds_per_unit, 1, rtol=1e-14, atol=0):
        return np.asarray(magnitude / units_per_second)
    return np.asarray(magnitude * seconds_per_unit)


def _get_unit_attribute(times: Any) -> Any:
    return times.attrs.get("units", times.attrs.get("unit"))


def _normalize_unit(unit: Any) -> str:
    """Return the singular of a unit's name, in lower case."""
    name = (unit.decode() if isinstance(unit, bytes) else str(unit)).strip().casefold()
    return name if name in _UNITS_PER_SECOND else name.removesuffix("s")


def _convert_data_array(times: Any, name: str) -> Array:
    unit = _get_unit_attribute(times) or "s"
    if _normalize_unit(unit) not in _UNITS_PER_SECOND:
        raise ValueError(
            f"{name} has units={unit!r}, which is not a known unit of time. Set the "
            "attribute to one such as 's', 'ms' or 'min'."
        )
    return times.to_numpy().astype(float) / _UNITS_PER_SECOND[_normalize_unit(unit)]


def is_index_coordinate(coordinate: Any) -> bool:
    """Return whether a DataArray counts samples or frames, or holds text."""
    unit = _normalize_unit(_get_unit_attribute(coordinate))
    return unit in _INDEX_UNITS or coordinate.dtype.kind not in "iufmM"


def has_time_unit(times: Data) -> bool:
    """Return whether ``times`` states its unit, as plain numbers do not."""
    if isinstance(times, list | tuple):
        return bool(times) and has_time_unit(times[0])
    if is_instance_of(times, "xarray", "DataArray") and _get_unit_attribute(times):
        return True
    return (
        is_instance_of(times, "pynapple", "Ts", "Tsd", "TsGroup")
        or is_instance_of(times, "quantities", "Quantity")
        or np.asarray(times).dtype.kind == "m"
        or isinstance(times, datetime.timedelta)
    )


def _convert_to_numpy(times: Data, name: str) -> Array:
    """Return an array in which Python and pandas time objects have NumPy dtypes."""
    try:
        values = np.asarray(times)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length.") from error
    if values.dtype != object:
        return values
    import pandas as pd

    items = values.ravel()
    is_missing = pd.isna(items)
    first_item = next(iter(items[~is_missing]), None)
    if isinstance(first_item, datetime.timedelta | np.timedelta64):
        return pd.to_timedelta(items).to_numpy().reshape(values.shape)
    if isinstance(first_item, datetime.date | np.datetime64):
        dates = pd.to_datetime(items, utc=True).tz_localize(None)
        return dates.to_numpy().reshape(values.shape)
    items = np.where(is_missing, np.nan, items).tolist()
    if any(np.ndim(item) for item in items):
        raise ValueError(f"{name} must hold one time per entry, but holds sequences.")
    if _contains_quantity(items):
        return convert_to_seconds(items, name).reshape(values.shape)
    return np.array(items).reshape(values.shape)
