"""Input validation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .cancellation import check_cancelled
from .containers import (
    align_items,
    check_file_open,
    convert_value_unit,
    find_channel_order,
    get_sampling_interval,
    get_value_unit,
    is_epochs,
    is_item_sequence,
    is_lazy_array,
)
from .containers import as_array as as_array
from .containers import get_axis_labels as get_axis_labels
from .data_frames import check_numeric_columns, is_data_frame, is_lazy_frame
from .memory import check_memory_limit
from .optional import is_instance_of
from .typing import Array, Data, Estimator
from .units import convert_to_seconds

TRIALS = ("trial", "channel", "time")
FRAMES = ("frame", "neuron")
FLOATS = (np.float64, np.float32)
# Second axes along which labels are coordinates, and do not identify channels.
_COORDINATE_AXES = ("time", "frame", "height")


def check_data(
    X: Data,
    *,
    axes: Sequence[str] = TRIALS,
    dtype: Any = FLOATS,
    accept_sparse: Any = False,
    name: str = "X",
) -> Any:
    """Return ``X`` as a finite, non-empty array of 2 to ``len(axes)`` dimensions.

    ``axes`` names the axes in error messages. ``dtype`` and ``accept_sparse`` go to
    ``check_array``. The result may share memory with ``X``: never write to it.
    """
    check_cancelled()
    X = as_array(X)
    # check_array would return such an array unchanged, at a cost that dominates
    # small calls.
    is_converted = (
        type(X) is np.ndarray
        and isinstance(dtype, tuple)
        and X.dtype in dtype
        and X.ndim > 1
        and X.size > 0
    )
    if not is_converted:
        X = check_array(
            _prepare_container(X, name),
            dtype=dtype,
            accept_sparse=accept_sparse,
            allow_nd=True,
            ensure_all_finite=False,
            input_name=name,
        )
    if X.ndim > len(axes):
        raise ValueError(
            f"{name} has shape {X.shape}, but at most {len(axes)} axes are expected: "
            f"({', '.join(axes)})."
        )
    if 0 in X.shape:
        raise ValueError(
            f"{name} has shape {X.shape}: its {axes[X.shape.index(0)]} axis is empty."
        )
    check_finite(X, axes=axes, name=name)
    return X


def _prepare_container(X: Data, name: str) -> Data:
    """Convert or reject containers that ``check_array`` would misread."""
    if is_instance_of(X, "xarray", "Dataset"):
        raise TypeError(
            f"{name} is an xarray Dataset, but an array is expected. Select one of its "
            f"variables: {list(X.data_vars)}."
        )
    # SciPy's DOK format is a dict.
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError(
            f"{name} is a {type(X).__name__}, but an array is expected. For the result "
            "of make_epochs or bin_spikes, pass its X attribute; for spike times, call "
            "bin_spikes first."
        )
    if is_lazy_frame(X):
        raise TypeError(f"{name} is a lazy data frame. Pass {name}.collect().")
    if isinstance(X, Iterator):
        raise TypeError(f"{name} is an iterator, which is read only once. Pass a list.")
    if isinstance(X, np.ndarray) and X.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} has dtype {X.dtype}. Pass its "
            "magnitude, or its real and imaginary parts as separate channels."
        )
    if is_instance_of(X, "mne.io", "BaseRaw"):
        raise TypeError(
            f"{name} is a continuous mne Raw recording, but trials or frames are "
            "expected. Cut it into trials with mne.Epochs or make_epochs."
        )
    if type(X).__module__.startswith("mne."):
        raise TypeError(
            f"{name} is an mne {type(X).__name__}, which holds no single trials. Pass "
            "Epochs, EpochsTFR or EpochsSpectrum."
        )
    if is_lazy_array(X) and not isinstance(X, np.memmap):
        check_file_open(X, name)
        n_bytes = math.prod(X.shape) * X.dtype.itemsize
        check_memory_limit(n_bytes, f"Loading {name} of shape {X.shape}")
        return np.asarray(X)
    if is_data_frame(X):
        check_numeric_columns(X, name)
    if is_instance_of(X, "pandas", "DataFrame") and any(
        getattr(dtype, "fill_value", 0) != 0 for dtype in X.dtypes
    ):
        # Conversion to a SciPy matrix would replace these fill values by zeros.
        return X.to_numpy()
    if is_instance_of(X, "pynapple", "Tsd", "TsdFrame", "TsdTensor"):
        return np.asarray(X)
    return X


def check_trial_list(X: Data, *, dtype: Any = FLOATS, name: str = "X") -> list[Array]:
    """Return finite trials of one dtype, which may differ in length.

    ``X`` is a sequence of (n_channels, n_times) arrays. The trials may share memory
    with it.
    """
    items = [np.asarray(item) for item in align_items(list(X))]
    for index, item in enumerate(items):
        if item.ndim != 2 or len(item) != len(items[0]):
            raise ValueError(
                f"{name} is ragged: trial {index} has shape {item.shape} and trial 0 "
                f"has shape {items[0].shape}. Each trial must be (n_channels, "
                "n_times), and only n_times may differ."
            )
        if not item.shape[1]:
            raise ValueError(
                f"Trial {index} of {name} has shape {item.shape}: its time axis is "
                "empty."
            )
    # One array of all samples has the dtype that a 3-D array of the trials would have.
    samples = check_array(
        np.hstack(items), dtype=dtype, ensure_all_finite=False, input_name=name
    )
    stops = np.cumsum([item.shape[1] for item in items])
    trials = np.hsplit(samples, stops[:-1])
    for index, trial in enumerate(trials):
        check_finite(trial, axes=(f"trial {index}, channel", "time"), name=name)
    return trials


def check_ragged_trials(
    X: Data, *, dtype: Any = FLOATS, name: str = "X"
) -> tuple[Array, Array]:
    """Return trials as a 3-D array, zero-padded at the end, and each trial's length.

    ``X`` is any input of `check_trial_list` or `check_data`.
    """
    if not is_ragged(X):
        array = as_trials(check_data(X, dtype=dtype, name=name))
        return array, np.full(len(array), array.shape[2])
    trials = check_trial_list(X, dtype=dtype, name=name)
    lengths = np.array([trial.shape[1] for trial in trials])
    shape = (len(trials), len(trials[0]), int(lengths.max()))
    check_memory_limit(
        math.prod(shape) * trials[0].itemsize,
        f"Padding {name} to shape {shape}",
        f"Crop the longest trials; the first of them is trial {lengths.argmax()}.",
    )
    padded = np.zeros(shape, trials[0].dtype)
    for row, trial in zip(padded, trials):
        row[:, : trial.shape[1]] = trial
    return padded, lengths


def is_ragged(X: Data) -> bool:
    """Return whether ``X`` is a sequence of 2-D trials that differ in shape."""
    if not is_item_sequence(X) or not len(X):
        return False
    first_item = next(iter(X))
    if is_epochs(first_item) or np.ndim(first_item) != 2:
        return False
    return len({tuple(np.shape(item)) for item in X}) > 1


def check_finite(X: Any, *, axes: Sequence[str], name: str) -> None:
    """Raise a ValueError that gives the index of the first NaN or infinity."""
    values = X.tocsr().data if sparse.issparse(X) else X
    if values.dtype.kind != "f":
        return
    # A finite sum needs one pass and no temporary. einsum adds twice as fast as sum.
    if np.isfinite(np.einsum(values, range(values.ndim), [])):
        return
    is_invalid = ~np.isfinite(values)
    if not is_invalid.any():
        return
    flat_index = is_invalid.argmax()
    if sparse.issparse(X):
        index = tuple(axis[flat_index] for axis in X.tocsr().tocoo().coords)
    else:
        index = np.unravel_index(flat_index, X.shape)
    value_name = "NaN" if np.isnan(values.flat[flat_index]) else "infinity"
    location = ", ".join(f"{axis} {position}" for axis, position in zip(axes, index))
    raise ValueError(
        f"{name} contains {value_name} at {location} ({is_invalid.sum()} non-finite in "
        "all). Drop or impute these values first."
    )


def check_input(
    estimator: Estimator,
    X: Data,
    *,
    reset: bool,
    axes: Sequence[str] = TRIALS,
    free_axes: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Run `check_data` for an estimator, and compare ``X`` with the input of ``fit``.

    With ``reset`` it sets ``n_features_in_``, ``feature_names_in_`` and
    ``input_shape_``, and records what `record_labels` does. Without, it checks that
    the estimator is fitted and that every trailing axis not named in ``free_axes`` has
    its length from ``fit``, and applies `match_fitted_labels`.
    """
    has_channels = len(axes) > 1 and axes[1] not in (*_COORDINATE_AXES, *free_axes)
    if reset:
        array = check_data(X, axes=axes, **options)
        estimator.input_shape_ = array.shape[1:]
        record_labels(estimator, X, has_channels=has_channels)
        _check_features(estimator, X, array, reset=True)
        return array

    check_is_fitted(estimator)
    X = convert_value_unit(X, getattr(estimator, "_value_unit", None))
    array = check_data(X, axes=axes, **options)
    if array.ndim > 2 or len(estimator.input_shape_) > 1:
        _check_fitted_shape(estimator, array.shape, axes, free_axes)
    _check_features(estimator, X, array, reset=False)
    return match_fitted_labels(estimator, X, array)


def _check_fitted_shape(
    estimator: Estimator,
    shape: tuple[int, ...],
    axes: Sequence[str],
    free_axes: Sequence[str],
) -> None:
    # An axis that one of the two shapes lacks has length 1.
    fitted_lengths = (*estimator.input_shape_, 1, 1)
    lengths = (*shape[1:], 1, 1)
    for axis, fitted_length, length in zip(axes[1:], fitted_lengths, lengths):
        if length != fitted_length and axis not in free_axes:
            is_swapped = estimator.input_shape_ == shape[:0:-1]
            hint = " Its last axes look swapped." if is_swapped else ""
            raise ValueError(
                f"X has shape {shape}, with {length} along the {axis} axis, but "
                f"{type(estimator).__name__} was fitted with {fitted_length}.{hint}"
            )


def _check_features(estimator: Estimator, X: Data, array: Any, *, reset: bool) -> None:
    """Set or check ``n_features_in_`` and ``feature_names_in_``."""
    has_columns = is_data_frame(X)
    if not has_columns and not hasattr(estimator, "feature_names_in_"):
        # Without names, these two cases are all that validate_data would do.
        if reset:
            estimator.n_features_in_ = array.shape[1]
        if array.shape[1] == getattr(estimator, "n_features_in_", None):
            return
    named_input = X if has_columns else array
    validate_data(estimator, named_input, reset=reset, skip_check_array=True)


def record_labels(estimator: Estimator, X: Data, *, has_channels: bool = True) -> None:
    """Store the channel names, sampling interval and unit that ``X`` carries."""
    interval = get_sampling_interval(X)
    estimator._channel_names = get_axis_labels(X)[1] if has_channels else None
    estimator._sampling_interval = interval and interval.seconds
    estimator._value_unit = get_value_unit(X)


def match_fitted_labels(estimator: Estimator, X: Data, array: Any) -> Any:
    """Return ``array``, the values of ``X``, with channels in their order in ``fit``.

    Raises a ValueError if ``X`` has other channels or another sampling interval.
    """
    names = get_axis_labels(X)[1]
    reference = f"the data that {type(estimator).__name__} was fitted with"
    interval = get_sampling_interval(X)
    fitted_interval = getattr(estimator, "_sampling_interval", None)
    if interval and fitted_interval and interval.differs_from(fitted_interval):
        raise ValueError(
            f"X is sampled at {1 / interval.seconds:g} Hz, but {reference} was "
            f"sampled at {1 / fitted_interval:g} Hz."
        )
    fitted_names = getattr(estimator, "_channel_names", None)
    if names is None or fitted_names is None or names == fitted_names:
        return array
    return array[:, find_channel_order(names, fitted_names, "X", reference)]


def as_trials(X: Array) -> Array:
    """View a 2-D array as trials of one time point."""
    return X[:, :, np.newaxis] if X.ndim == 2 else X


def check_axis_length(
    length: int, shape: tuple[int, ...], axis: int, name: str
) -> None:
    """Check that ``name`` has one entry per index along ``axis`` of the trials."""
    if length == shape[axis]:
        return
    message = (
        f"{name} has {length} entries, but X of shape {shape} has {shape[axis]} along "
        f"its {TRIALS[axis]} axis. X must be (n_trials, n_channels, n_times)."
    )
    if length in shape:
        message += (
            f" A transposed array would fit: X.swapaxes({shape.index(length)}, {axis})."
        )
    raise ValueError(message)


def check_timestamps(times: Data, name: str, *, allow_dates: bool = False) -> Array:
    """Return times in any unit as a finite 1-D float64 array in seconds."""
    seconds = convert_to_seconds(times, name, allow_dates=allow_dates)
    seconds = np.atleast_1d(seconds.astype(float).squeeze())
    if seconds.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {seconds.shape}.")
    check_finite(seconds, axes=("index",), name=name)
    return seconds


def check_times(times: Any, shape: tuple[int, ...]) -> Array:
    """Return increasing labels for the time axis of trials; by default, the index."""
    if times is None:
        return np.arange(shape[2], dtype=float)
    times = check_timestamps(times, "times")
    check_axis_length(len(times), shape, 2, "times")
    non_increasing_indices = np.flatnonzero(np.diff(times) <= 0) + 1
    if non_increasing_indices.size:
        raise ValueError(
            f"times must increase, but does not at index {non_increasing_indices[0]}."
        )
    return times
