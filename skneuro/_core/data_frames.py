"""Data frames of pandas, polars, pyarrow and other libraries, read through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_polars_lazyframe

from .optional import is_instance_of
from .typing import Array, Data


def is_data_frame(X: Data) -> bool:
    """Return whether ``X`` is a data frame that is held in memory."""
    # The first test is much faster, and excludes arrays.
    return hasattr(type(X), "columns") and is_into_dataframe(X)


def is_lazy_frame(X: Data) -> bool:
    """Return whether ``X`` is a query whose ``collect`` method gives a data frame."""
    return is_polars_lazyframe(X)


def get_column_names(X: Any) -> list[str]:
    """Return the column names of a data frame, as strings."""
    is_pandas = is_instance_of(X, "pandas", "DataFrame")
    return [str(name) for name in (X if is_pandas else nw.from_native(X)).columns]


def _wrap_data_frame(X: Any) -> Any:
    if is_instance_of(X, "pandas", "DataFrame"):
        # pandas allows repeated column names, which narwhals rejects.
        X = X.set_axis(range(X.shape[1]), axis=1)
    return nw.from_native(X, eager_only=True)


def get_column(X: Any, name: str) -> Array | None:
    """Return the values of a column, or None if the data frame has none of the name."""
    names = get_column_names(X)
    if name not in names:
        return None
    return _wrap_data_frame(X)[:, names.index(name)].to_numpy()


def check_numeric_columns(X: Any, name: str) -> None:
    """Raise a ValueError that names the first column that does not hold numbers."""
    frame = _wrap_data_frame(X)
    for index, dtype in enumerate(frame.schema.dtypes()):
        # Unknown includes the sparse dtypes of pandas.
        if dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown):
            continue
        if dtype.is_temporal() or not _is_convertible(frame[:, index].to_numpy()):
            raise ValueError(
                f"Column {get_column_names(X)[index]!r} of {name} has dtype {dtype} "
                "and does not hold numbers. Keep only the columns of channels."
            )


def _is_convertible(values: Array) -> bool:
    try:
        values.astype(float)
    except (TypeError, ValueError):
        return False
    return True


def take_rows(values: Data, indices: Array) -> Data:
    """Return rows by position, in the container of ``values``; a list for a tuple."""
    if isinstance(values, list | tuple | range):
        return [values[index] for index in np.arange(len(values))[indices]]
    if hasattr(values, "iloc"):
        return values.iloc[indices]
    if is_instance_of(values, "pyarrow", "Array", "ChunkedArray", "Table"):
        return values.take(indices)
    return values[indices]
