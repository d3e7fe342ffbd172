"""Validation of counts, baselines, templates and known onsets."""

from collections.abc import Mapping

import numpy as np

from .._core.containers import is_item_sequence
from .._core.memory import check_memory_limit
from .._core.parallel import iter_batch_slices
from .._core.typing import Array, Data
from .._core.validation import TRIALS, as_array, check_data, check_finite
from ._problem import SparseCode
from .likelihoods import Likelihood

SIGNALS = ("signal", "time")
# Counts that were stored in single precision may be this far from an integer.
_INTEGER_TOLERANCE = 1e-4


def get_axis_names(X: Data) -> tuple[str, ...]:
    """Return the names of the axes of signals or of trials, for error messages."""
    if is_item_sequence(X) or not hasattr(X, "ndim"):
        X = as_array(X)
    ndim = getattr(X, "ndim", 3)
    return SIGNALS if ndim <= 2 else TRIALS


def _find_invalid_counts(
    values: Array, max_count: float
) -> tuple[Array, str, str] | None:
    """Return a mask of invalid values, with their fault and a hint, or None."""
    if values.min() < 0:
        hint = "Pass raw spike counts, or set likelihood='gaussian'."
        return values < 0, "Negative values in data cannot be counts", hint
    if values.dtype.kind == "f":
        is_fractional = abs(values - values.round()) > _INTEGER_TOLERANCE
        if is_fractional.any():
            hint = (
                "Pass the sum over trials, not the mean or a rate, and set n_trials; "
                "or set likelihood='gaussian'."
            )
            return is_fractional, "Fractional values cannot be counts", hint
    if values.max() > max_count + 0.5:
        hint = (
            "Set n_trials to the number of trials summed, or likelihood='poisson' if "
            "one trial can have several spikes in a bin."
        )
        fault = f"Counts cannot exceed n_trials={max_count}"
        return values > max_count + 0.5, fault, hint
    return None


def check_counts(X: Array, likelihood: Likelihood) -> None:
    """Check that the likelihood could have produced ``X``."""
    if not likelihood.is_count:
        return
    for rows in iter_batch_slices(len(X), 8 * X[0].size):
        # One trial of a long recording can exceed the batch size.
        for columns in iter_batch_slices(X.shape[1], 8 * X[rows, 0].size):
            invalid = _find_invalid_counts(X[rows, columns], likelihood.max_count)
            if invalid is None:
                continue
            is_invalid, fault, hint = invalid
            index = np.array(np.unravel_index(is_invalid.argmax(), is_invalid.shape))
            index[:2] += rows.start, columns.start
            location = ", ".join(f"{a} {i}" for a, i in zip(get_axis_names(X), index))
            value = float(X[tuple(index)])
            raise ValueError(f"{fault}: X is {value:g} at {location}. {hint}")


def check_baseline(baseline: Data, shape: tuple[int, ...]) -> Array:
    """Return ``baseline`` broadcast to ``shape``, the leading axes of ``X``."""
    values = np.asarray(as_array(baseline), dtype=float)
    check_finite(values.ravel(), axes=("index",), name="baseline")
    try:
        return np.broadcast_to(values, shape).copy()
    except ValueError:
        raise ValueError(
            f"baseline has shape {values.shape}, which does not broadcast to that of "
            f"the signals, {shape}. Pass one value, or one for each signal or channel."
        ) from None


def check_templates(templates: Data, name: str, *, allow_zero: bool = False) -> Array:
    """Return templates (n_templates, n_channels, kernel_size) of unit norm."""
    templates = np.atleast_2d(as_array(templates))
    axes = (
        ("template", "lag") if templates.ndim == 2 else ("template", "channel", "lag")
    )
    templates = check_data(templates, axes=axes, dtype=np.float64, name=name)
    templates = templates.reshape(len(templates), -1, templates.shape[-1])
    norms = np.linalg.norm(templates, axis=(1, 2), keepdims=True)
    if not (allow_zero or norms.all()):
        raise ValueError(f"Template {norms.argmin()} of {name} is zero everywhere.")
    return np.ascontiguousarray(templates / np.where(norms > 0, norms, 1))


def _check_indices(values: Data, name: str, valid: range) -> Array:
    """Return a column of ``onsets`` as indices into ``valid``."""
    values = np.atleast_1d(np.asarray(as_array(values), dtype=float))
    if values.ndim != 1:
        raise ValueError(
            f"onsets must be one-dimensional, or a table; got shape {values.shape}."
        )
    is_valid = abs(values - values.round()) < 1e-6
    is_valid &= (values >= valid.start) & (values < valid.stop)
    if not is_valid.all():
        index = is_valid.argmin()
        hint = " Onsets count bins, and the template must fit." * (name == "onset")
        raise ValueError(
            f"Each {name} in onsets must be an integer from {valid[0]} to {valid[-1]}, "
            f"but entry {index} is {values[index]:g}.{hint}"
        )
    return values.round().astype(np.intp) - valid.start


def check_onsets(
    onsets: Data, signal_shape: tuple[int, ...], onset_range: range, n_components: int
) -> SparseCode:
    """Return the events that ``onsets`` permit, in signals of ``signal_shape``.

    An onset applies to all values of each column that the table lacks.
    """
    is_table = isinstance(onsets, Mapping) or hasattr(onsets, "columns")
    table = onsets if is_table else {"onset": onsets}
    if "onset" not in table:
        raise ValueError("A table of onsets needs a column named 'onset'.")
    n_rows = len(np.atleast_1d(as_array(table["onset"])))
    if not n_rows:
        raise ValueError("onsets is empty. Pass None to search for events.")
    n_signals = int(np.prod(signal_shape))
    is_by_signal = len(signal_shape) == 1 or "signal" in table
    sizes = {"signal": n_signals} if is_by_signal else dict(zip(TRIALS, signal_shape))
    sizes |= {"onset": len(onset_range), "template": n_components}
    n_events = n_rows * np.prod([n for name, n in sizes.items() if name not in table])
    # An event has three indices and an amplitude, and sorting copies one of them.
    check_memory_limit(40.0 * n_events, f"The {n_events:,.0f} events of onsets")

    # Each row holds the flat indices into (signal, onset, template) of one onset.
    flat_indices = np.zeros((n_rows, 1), dtype=np.intp)
    for name, size in sizes.items():
        if name in table:
            valid = onset_range if name == "onset" else range(size)
            values = _check_indices(table[name], name, valid)
            if len(values) != n_rows:
                raise ValueError(f"Columns 'onset' and {name!r} differ in length.")
            flat_indices = flat_indices * size + values[:, np.newaxis]
        else:
            expanded = flat_indices[..., np.newaxis] * size + np.arange(size)
            flat_indices = expanded.reshape(n_rows, -1)
    shape = (n_signals, len(onset_range), n_components)
    signal, onset, template = np.unravel_index(np.unique(flat_indices), shape)
    baseline = np.zeros((n_signals, 1))
    code = SparseCode(signal, template, onset, np.ones(len(onset)), baseline)
    return code.shift_onsets(onset_range.start)
