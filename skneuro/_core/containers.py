"""Values, channel names and times of the containers that hold recordings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .data_frames import check_numeric_columns, get_column_names, is_data_frame
from .optional import is_instance_of
from .sampling import SamplingInterval
from .typing import Array, Data
from .units import convert_to_seconds, is_index_coordinate

# Dimension names by which a DataArray identifies its trial axis.
_TRIAL_DIMENSIONS = ("trial", "trials", "epoch", "epochs")


def is_lazy_array(X: Data) -> bool:
    """Return whether ``X`` is stored on disk and read only where it is indexed.

    True for h5py datasets, zarr arrays and memory maps. All have ``shape``, ``dtype``
    and ``ndim``, and return an ndarray for slices with a positive step.
    """
    return (
        isinstance(X, np.memmap)
        or is_instance_of(X, "h5py", "Dataset")
        or is_instance_of(X, "zarr", "Array")
    )


def check_file_open(X: Data, name: str) -> None:
    """Raise a ValueError for an h5py dataset whose file is closed."""
    if is_instance_of(X, "h5py", "Dataset") and not X.id.valid:
        raise ValueError(
            f"{name} is stored in a file that is closed. Use it while the file is "
            "open, inside the with block."
        )


def is_epochs(X: Data) -> bool:
    """Return whether ``X`` is MNE's ``Epochs``, ``EpochsTFR`` or ``EpochsSpectrum``."""
    return is_instance_of(X, "mne.epochs", "BaseEpochs") or _has_frequencies(X)


def _has_frequencies(X: Data) -> bool:
    return is_instance_of(X, "mne.time_frequency.tfr", "EpochsTFR") or is_instance_of(
        X, "mne.time_frequency.spectrum", "EpochsSpectrum"
    )


def is_item_sequence(X: Data) -> bool:
    """Return whether ``X`` is a list, a tuple, or a 1-D array or Series of objects."""
    if isinstance(X, list | tuple):
        return True
    is_array = isinstance(X, np.ndarray) or is_instance_of(X, "pandas", "Series")
    return is_array and X.ndim == 1 and X.dtype == object


def as_array(X: Data) -> Data:
    """Convert tensors, ``mne.Epochs`` and sequences of trials to an ndarray.

    Masked values become NaN, and the time dimension of a 3-D ``DataArray`` becomes
    the last. Any other input is returned unchanged.
    """
    if type(X) is np.ndarray and X.dtype != object:
        return X
    if is_instance_of(X, "xarray", "DataArray"):
        return _order_dimensions(X).to_numpy()
    if is_instance_of(X, "torch", "Tensor"):
        # NumPy has no bfloat16.
        is_bfloat16 = str(X.dtype) == "torch.bfloat16"
        return (X.float() if is_bfloat16 else X).numpy(force=True)
    if is_epochs(X):
        return _get_epochs_data(X)
    if isinstance(X, np.ma.MaskedArray):
        if not np.ma.is_masked(X):
            return X.data
        dtype = float if X.dtype.kind in "biuf" else object
        return np.where(X.mask, np.nan, X.data.astype(dtype))
    if isinstance(X, np.ndarray) and _is_cell_column(X):
        return _stack_items(X[:, 0])
    if is_item_sequence(X) and len(X):
        return _stack_items(X)
    return X


def _is_cell_column(X: Array) -> bool:
    """Return whether ``X`` is an (n, 1) MATLAB cell array of arrays."""
    is_object_column = X.dtype == object and X.shape[1:] == (1,) and len(X) > 0
    return is_object_column and isinstance(X[0, 0], np.ndarray)


def _order_dimensions(X: Any) -> Any:
    """Return a DataArray with trials first and, in three dimensions, time last."""
    for dimension in X.dims[1:]:
        if dimension in _TRIAL_DIMENSIONS:
            # Transposing here would not help cross-validation, which indexes axis 0.
            raise ValueError(
                f"The DataArray has dimensions {X.dims}, but trials must be first. "
                f"Pass X.transpose({dimension!r}, ...)."
            )
    if X.ndim == 3 and is_time_dimension(X.dims[1]):
        return X.transpose(X.dims[0], X.dims[2], X.dims[1])
    return X


def is_time_dimension(dimension: Any) -> bool:
    """Return whether the name of a DataArray's dimension stands for time."""
    return dimension == "t" or "time" in str(dimension).lower()


def _stack_items(X: Data) -> Data:
    items = list(X)
    if all(np.isscalar(item) for item in items):
        return X if is_instance_of(X, "pandas", "Series") else np.asarray(items)
    arrays = align_items(items)
    if is_epochs(items[0]):
        return np.concatenate(arrays)
    for index, array in enumerate(arrays):
        if np.shape(array) != np.shape(arrays[0]):
            raise ValueError(
                f"The input is ragged: item {index} has shape {np.shape(array)}, but "
                f"item 0 has shape {np.shape(arrays[0])}. All items need one shape."
            )
    return np.asarray(arrays)


def _get_epochs_data(epochs: Any) -> Array:
    for name, channel_type in zip(epochs.ch_names, epochs.get_channel_types()):
        if channel_type == "stim":
            raise ValueError(
                f"Channel {name!r} of the Epochs is a stimulus channel, which holds "
                "the labels. Drop it first, for example with epochs.pick('data')."
            )
    if not _has_frequencies(epochs):
        return epochs.get_data(copy=False, verbose=False)
    data = epochs.data
    if data.ndim > 3 + hasattr(epochs, "times"):
        raise ValueError(
            f"The {type(epochs).__name__} has shape {data.shape}, with an axis of "
            "tapers or segments. Compute its power, averaged over that axis."
        )
    # Each frequency of each channel is one channel.
    return data.reshape(len(data), -1, *data.shape[3:])


def _get_epochs_labels(epochs: Any) -> tuple[Array | None, list[str]]:
    names = list(epochs.ch_names)
    if _has_frequencies(epochs):
        names = [f"{name} {freq:g} Hz" for name in names for freq in epochs.freqs]
    return epochs.times.copy() if hasattr(epochs, "times") else None, names


def align_items(items: Sequence[Any]) -> list[Any]:
    """Return each item as an array, with the channel order and unit of the first.

    Raises a ValueError if the items carry different times or sampling rates.
    """
    _check_equal_times(items)
    _check_equal_rates(items)
    expected_names = _get_item_labels(items[0])[1]
    unit = get_value_unit(items[0])
    arrays = []
    for index, item in enumerate(items):
        if is_data_frame(item):
            check_numeric_columns(item, f"item {index}")
        array = as_array(convert_value_unit(item, unit))
        if _is_time_first(item):
            array = np.asarray(array).T
        names = None if expected_names is None else _get_item_labels(item)[1]
        if names is not None and expected_names is not None and names != expected_names:
            order = find_channel_order(names, expected_names, f"Item {index}", "item 0")
            array = np.take(np.asarray(array), order, axis=1 if is_epochs(item) else 0)
        arrays.append(array)
    return arrays


def _is_time_first(item: Any) -> bool:
    """Return whether one trial declares its shape as (n_times, n_channels)."""
    if type(item) is np.ndarray or getattr(item, "ndim", None) != 2:
        return False
    if is_instance_of(item, "xarray", "DataArray"):
        return is_time_dimension(item.dims[0])
    return get_sample_times(item) is not None


def get_value_unit(X: Data) -> str | None:
    """Return the physical unit of a quantities or neo array, or of a list of them."""
    first_item: Any = next(iter(X), None) if is_item_sequence(X) else X
    if is_instance_of(first_item, "quantities", "Quantity"):
        return first_item.dimensionality.string
    return None


def convert_value_unit(X: Data, unit: str | None) -> Data:
    """Return ``X`` rescaled to ``unit``, if it carries another unit."""
    if unit is None or get_value_unit(X) in (None, unit):
        return X
    if is_item_sequence(X):
        return [convert_value_unit(item, unit) for item in X]
    return X.rescale(unit)


def find_channel_order(
    names: Sequence[str], expected_names: Sequence[str], source: str, reference: str
) -> list[int]:
    """Return the index in ``names`` of each expected name, or raise a ValueError."""
    index_of_name = {name: index for index, name in enumerate(names)}
    missing = [name for name in expected_names if name not in index_of_name]
    unexpected = sorted(set(names) - set(expected_names))
    if missing or unexpected:
        raise ValueError(
            f"{source} has other channels than {reference}: {len(missing)} missing "
            f"{missing[:5]}, {len(unexpected)} unexpected {unexpected[:5]}."
        )
    if not len(index_of_name) == len(names) == len(expected_names):
        raise ValueError(
            f"{source} cannot be aligned with {reference}: channel names are repeated."
        )
    return [index_of_name[name] for name in expected_names]


def are_times_equal(first: Array, second: Array) -> bool:
    """Return whether two time axes agree to within a hundredth of a sample."""
    if len(first) != len(second):
        return False
    tolerance = 0.01 * np.abs(np.diff(first)).min() if len(first) > 1 else 1e-9
    return bool(np.abs(first - second).max(initial=0) <= tolerance)


def _check_equal_times(items: Sequence[Any]) -> None:
    """Check that the times of each item are those of the first.

    Single trials may end at different times; the caller checks their shapes.
    """
    expected_times = _get_item_labels(items[0])[0]
    if expected_times is None:
        return
    for index, item in enumerate(items):
        times = _get_item_labels(item)[0]
        if times is None:
            continue
        n_times = None if is_epochs(item) else min(len(times), len(expected_times))
        if not are_times_equal(times[:n_times], expected_times[:n_times]):
            raise ValueError(
                f"Item {index} has {_describe_times(times)}, but item 0 has "
                f"{_describe_times(expected_times)}. All items need one time axis."
            )


def get_sampling_interval(X: Data) -> SamplingInterval | None:
    """Return the time between the samples of a trial, if ``X`` carries it."""
    if type(X) is np.ndarray and X.dtype != object:
        return None
    times = get_axis_labels(X)[0]
    if times is not None and len(times) > 1:
        return SamplingInterval(float(times[-1] - times[0]) / (len(times) - 1))
    intervals = _list_item_intervals(list(X)) if is_item_sequence(X) else {}
    return _get_median_interval(intervals) if intervals else None


def _list_item_intervals(items: Sequence[Any]) -> dict[int, SamplingInterval]:
    """Return the sampling interval of each trial that has timestamps, by its index."""
    intervals: dict[int, SamplingInterval] = {}
    if not items or get_sample_times(items[0]) is None:
        return intervals
    for index, item in enumerate(items):
        times = get_sample_times(item)
        if times is not None and len(times) > 1 and (np.diff(times) > 0).all():
            intervals[index] = SamplingInterval.from_timestamps(times)
    return intervals


def _get_median_interval(intervals: dict[int, SamplingInterval]) -> SamplingInterval:
    return sorted(intervals.values())[(len(intervals) - 1) // 2]


def _check_equal_rates(items: Sequence[Any]) -> None:
    intervals = _list_item_intervals(items)
    if not intervals:
        return
    median = _get_median_interval(intervals).seconds
    for index, interval in intervals.items():
        if interval.differs_from(median):
            raise ValueError(
                f"Item {index} is sampled at {1 / interval.seconds:g} Hz, but others "
                f"are sampled at {1 / median:g} Hz. All items need one sampling rate."
            )


def _describe_times(times: Array) -> str:
    """Return the length and range of a time axis, for an error message."""
    return f"{len(times)} time points from {times[0]:g} to {times[-1]:g} s"


def _get_item_labels(item: Any) -> tuple[Array | None, list[str] | None]:
    """Return the times and channel names of one item of a sequence of trials."""
    if is_epochs(item):
        return get_axis_labels(item)
    if is_instance_of(item, "xarray", "DataArray") and item.ndim in (1, 2):
        return get_axis_labels(item.expand_dims("_item"))
    if _is_time_first(item):
        # Its timestamps are on the clock of the recording, not relative to an event.
        return None, get_axis_labels(item)[1]
    # A numeric index may be a position or a time, and need not identify channels.
    is_pandas = is_instance_of(item, "pandas", "Series", "DataFrame")
    if is_pandas and item.index.dtype.kind == "O":
        return None, [str(label) for label in item.index]
    return None, None


def get_axis_labels(X: Data) -> tuple[Array | None, list[str] | None]:
    """Return the times within a trial, in seconds, and the channel names of ``X``.

    Either is None if ``X`` does not carry it. Names come from ``mne.Epochs``, from the
    columns of a DataFrame or ``TsdFrame``, and from the second coordinate of a
    ``DataArray``. Times come from ``mne.Epochs`` and from the third coordinate of a
    ``DataArray``. pynapple's timestamps label the first axis: see `get_sample_times`.
    """
    if type(X) is np.ndarray and X.dtype != object:
        return None, None
    if is_item_sequence(X):
        times, names = _get_item_labels(next(iter(X), None))
        if times is not None and not is_epochs(next(iter(X))):
            times = _get_item_labels(max(X, key=np.size))[0]
        return times, names
    if is_epochs(X):
        return _get_epochs_labels(X)
    if is_instance_of(X, "xarray", "DataArray"):
        return _get_data_array_labels(_order_dimensions(X))
    if is_data_frame(X):
        return None, get_column_names(X)
    if is_instance_of(X, "pynapple", "TsdFrame"):
        return None, [str(label) for label in X.columns]
    if is_instance_of(X, "neo", "AnalogSignal", "IrregularlySampledSignal"):
        names = X.array_annotations.get("channel_names")
        return None, None if names is None else [str(name) for name in names]
    return None, None


def _get_data_array_labels(X: Any) -> tuple[Array | None, list[str] | None]:
    times = None
    names = None
    if X.ndim > 1 and X.dims[1] in X.coords and not is_time_dimension(X.dims[1]):
        names = [str(label) for label in X[X.dims[1]].to_numpy().tolist()]
    # Dates are not times within a trial.
    if X.ndim == 3 and _has_time_coordinate(X, 2) and X[X.dims[2]].dtype.kind != "M":
        times = convert_to_seconds(X[X.dims[2]], f"The coordinate {X.dims[2]!r}")
    return times, names


def _has_time_coordinate(X: Any, axis: int) -> bool:
    dimension = X.dims[axis]
    has_coordinate = is_time_dimension(dimension) and dimension in X.coords
    return has_coordinate and not is_index_coordinate(X[dimension])


def get_sample_times(X: Data) -> Array | None:
    """Return the time of each row of ``X`` in seconds, if ``X`` carries it.

    These are the timestamps of pynapple and neo signals, a DataFrame's datetime or
    timedelta index, and a first coordinate of a ``DataArray`` that is named "time".
    """
    if is_instance_of(X, "pynapple", "Tsd", "TsdFrame", "TsdTensor"):
        return convert_to_seconds(X, "X")
    if is_instance_of(X, "neo", "AnalogSignal", "IrregularlySampledSignal"):
        return convert_to_seconds(X.times, "X.times")
    if (
        is_instance_of(X, "pandas", "DataFrame", "Series")
        and X.index.dtype.kind in "mM"
    ):
        return convert_to_seconds(X.index, "X.index", allow_dates=True)
    if (
        is_instance_of(X, "xarray", "DataArray")
        and X.ndim
        and _has_time_coordinate(X, 0)
    ):
        return convert_to_seconds(X[X.dims[0]], "X.time", allow_dates=True)
    return None
