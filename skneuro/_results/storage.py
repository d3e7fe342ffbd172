"""Saving results to one file of arrays and JSON, and loading them.

The file is a NumPy ``.npz`` archive. Its entry ``header`` holds UTF-8 JSON with the
keys ``format``, ``format_version`` and ``result``. Strings, finite numbers, booleans,
None and lists are plain JSON. Any other value is a JSON object with a ``type``.
"""

import datetime
import json
import math
import os
import shutil
import zlib
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from .. import __version__
from .._core.optional import is_instance_of
from .._core.typing import Array
from .base import BaseResult

_FORMAT_NAME = "skneuro result"
# Increase this when the encoding changes, or when a field is renamed or removed.
FORMAT_VERSION = 2
# What zipfile, zlib, NumPy and json raise for truncated or corrupt content.
_CORRUPTION_ERRORS = (
    AttributeError,
    BadZipFile,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)


def save_result(
    result: Any, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Save the result of any analysis to one file, without pickle.

    The file also records the parameters, the seed and the version of skneuro. It is
    written atomically: after a failure, ``path`` is as it was before.

    Parameters
    ----------
    result : result object
        For example a `DecodingCurve`. Of a fitted `RegionTimeOccluder`, the ``result_``
        is saved.
    path : str or path-like
        The file to write, in NumPy's ``.npz`` format. No suffix is appended.
    overwrite : bool, default=False
        Whether to replace an existing file, which keeps its permissions. Without it,
        only one of several concurrent calls for one path succeeds.

    See Also
    --------
    load_result : Read the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from skneuro import LinearDecoder, decoding_curve, load_result, save_result
    >>> from skneuro.datasets import make_recordings
    >>> data = make_recordings(random_state=0)
    >>> curve = decoding_curve(LinearDecoder(), data.X[0], data.y[0], test=None)
    >>> with TemporaryDirectory() as directory:
    ...     save_result(curve, Path(directory) / "curve.npz")
    ...     loaded = load_result(Path(directory) / "curve.npz")
    >>> loaded.area == curve.area
    True
    """
    result = getattr(result, "result_", result)
    if not isinstance(result, BaseResult):
        raise TypeError(
            "result must be the result of a skneuro analysis, such as a DecodingCurve, "
            f"or a fitted RegionTimeOccluder; got {type(result).__name__}."
        )
    # Resolving follows a symbolic link, which the rename would otherwise replace.
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory {path.parent} does not exist.")

    arrays: dict[str, Any] = {}
    header = {
        "format": _FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "result": _encode_value(result, arrays, type(result).__name__),
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    # A rename is atomic within one file system.
    with TemporaryDirectory(prefix=".skneuro-", dir=path.parent) as directory:
        temporary_path = Path(directory) / path.name
        with temporary_path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            _copy_permissions(path, temporary_path)
            temporary_path.replace(path)
        else:
            _rename_exclusively(temporary_path, path)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Give ``destination`` the group and the mode of ``source``, if that exists."""
    with suppress(FileNotFoundError):
        group = source.stat().st_gid
        if group != destination.stat().st_gid:
            # Only a member of the group may assign it.
            with suppress(PermissionError):
                os.chown(destination, -1, group)
        shutil.copymode(source, destination)


def _rename_exclusively(source: Path, destination: Path) -> None:
    """Rename ``source``, or raise FileExistsError if ``destination`` exists."""
    # Exclusive creation is atomic, also on file systems that have no hard links.
    try:
        destination.touch(exist_ok=False)
    except FileExistsError:
        raise FileExistsError(
            f"{destination} exists. Pass overwrite=True to replace it."
        ) from None
    try:
        source.replace(destination)
    finally:
        if source.exists():
            destination.unlink()


def load_result(path: str | os.PathLike[str]) -> Any:
    """Load a result that `save_result` wrote. No code in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    result : result object
        An object of the class that was saved, with the same attributes.

    See Also
    --------
    save_result : Write the file.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = NpzFile(file, allow_pickle=False)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != _FORMAT_NAME:
                raise ValueError(f"its format is {header['format']!r}")
            if header["format_version"] < 1:
                raise ValueError(f"its format version is {header['format_version']}")
            if header["format_version"] <= FORMAT_VERSION:
                if header["result"]["type"] != "result":
                    raise ValueError("its header holds no result")
                _migrate_result(header["result"], header["format_version"])
                return _decode_value(header["result"], arrays)
        except _CORRUPTION_ERRORS as error:
            raise ValueError(
                f"Cannot load {path}: the file is truncated or corrupt, or was not "
                f"written by save_result ({error})."
            ) from error
    raise ValueError(
        f"{path} has format version {header['format_version']}, but skneuro "
        f"{__version__} reads versions up to {FORMAT_VERSION}. Upgrade skneuro."
    )


def _migrate_result(encoded: dict[str, Any], format_version: int) -> None:
    """Update an encoded result of an earlier format version in place."""
    fields = encoded["fields"]
    if format_version < 2 and "adjusted_pvalues" in fields:
        # In version 1, the pvalues of these results were uncorrected.
        fields["uncorrected_pvalues"] = fields["pvalues"]
        fields["pvalues"] = fields.pop("adjusted_pvalues")


def _find_result_class(name: str) -> type[BaseResult] | None:
    """Return the public result class of that name, or None."""
    candidate = getattr(import_module("skneuro"), name, None)
    is_result = isinstance(candidate, type) and issubclass(candidate, BaseResult)
    return candidate if is_result else None


def _encode_value(value: Any, arrays: dict[str, Array], location: str) -> Any:
    """Return ``value`` as JSON data, and move its arrays into ``arrays``."""

    def encode_items(items: Any) -> list[Any]:
        return [_encode_value(item, arrays, location) for item in items]

    if isinstance(value, np.ndarray) and value.dtype == object:
        return {
            "type": "objects",
            "shape": value.shape,
            "items": encode_items(value.flat),
        }
    if isinstance(value, np.ndarray | np.generic):
        key = f"array_{len(arrays)}"
        arrays[key] = np.asarray(value)
        return {
            "type": "array" if isinstance(value, np.ndarray) else "scalar",
            "key": key,
        }
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "text": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return encode_items(value)
    if isinstance(value, tuple):
        return {"type": "tuple", "items": encode_items(value)}
    if isinstance(value, dict):
        return {"type": "dict", "items": [encode_items(pair) for pair in value.items()]}
    if is_instance_of(value, "pandas", "Timestamp"):
        return {"type": "timestamp", "text": value.isoformat()}
    if type(value) in (datetime.date, datetime.datetime, datetime.time):
        return {"type": type(value).__name__, "text": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        items = [value.days, value.seconds, value.microseconds]
        return {"type": "timedelta", "items": items}
    if isinstance(value, PurePath):
        return {"type": "path", "text": value.as_posix()}
    if isinstance(value, bytes):
        return {"type": "bytes", "text": value.hex()}
    class_name = type(value).__name__
    if type(value) is not _find_result_class(class_name):
        raise TypeError(
            f"Cannot save {location}: it holds an object of type {class_name}, which "
            "is not an array, a string, a number, a date, a path or a result class of "
            "skneuro."
        )
    encoded_fields = {
        name: _encode_value(getattr(value, name), arrays, f"{location}.{name}")
        for name in (field.name for field in fields(value) if field.init)
    }
    return {"type": "result", "class": class_name, "fields": encoded_fields}


def _decode_value(encoded: Any, arrays: NpzFile) -> Any:
    """Invert `_encode_value`."""
    if isinstance(encoded, list):
        return [_decode_value(item, arrays) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    items = _decode_value(encoded.get("items"), arrays)
    match encoded["type"]:
        case "objects":
            return np.fromiter(items, object).reshape(encoded["shape"])
        case "array":
            return arrays[encoded["key"]]
        case "scalar":
            return arrays[encoded["key"]][()]
        case "float":
            return float(encoded["text"])
        case "tuple":
            return tuple(items)
        case "dict":
            return dict(items)
        case "timestamp":
            return import_module("pandas").Timestamp(encoded["text"])
        case "date" | "datetime" | "time":
            return getattr(datetime, encoded["type"]).fromisoformat(encoded["text"])
        case "timedelta":
            return datetime.timedelta(*items)
        case "path":
            return Path(encoded["text"])
        case "bytes":
            return bytes.fromhex(encoded["text"])
        case "result":
            return _decode_result(encoded, arrays)
    raise ValueError(f"{encoded['type']!r} is not a type of value")


def _decode_result(encoded: dict[str, Any], arrays: NpzFile) -> BaseResult:
    result_class = _find_result_class(encoded["class"])
    if result_class is None:
        raise ValueError(f"{encoded['class']!r} is not a result class of skneuro")
    values = {
        name: _decode_value(value, arrays) for name, value in encoded["fields"].items()
    }
    return result_class(**values)
