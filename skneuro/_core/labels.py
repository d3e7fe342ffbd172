"""Validation of per-sample values: targets, weights, groups and sessions."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .containers import is_item_sequence
from .optional import is_instance_of
from .typing import Array, Data
from .units import convert_to_seconds
from .validation import as_array, check_finite


def check_per_sample_values(values: Data, n_samples: int, name: str) -> Array:
    """Return an array with one row per sample and no missing value."""
    if values is None:
        raise ValueError(
            f"This requires {name} to be passed, but the target {name} is None."
        )
    if isinstance(values, list | tuple) and any(isinstance(v, str) for v in values):
        # NumPy would convert a NaN among strings to the label "nan".
        _check_no_missing_values(np.asarray(values, dtype=object), name)
    try:
        array = np.asarray(as_array(values))
    except ValueError as error:
        raise ValueError(f"{name} is not a valid array. {error}") from error
    if array.dtype.kind == "T":
        # scikit-learn does not support NumPy's variable-width strings.
        array = array.astype(object)
    if array.shape[:1] != (n_samples,):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {n_samples} samples along its "
            "first axis: inconsistent numbers of samples."
        )
    _check_no_missing_values(array, name)
    return array


def _check_no_missing_values(values: Array, name: str) -> None:
    if values.dtype.kind not in "OMm":
        check_finite(values, axes=("sample", "column"), name=name)
        return
    import pandas as pd

    missing_indices = np.argwhere(pd.isna(values))
    if missing_indices.size:
        raise ValueError(
            f"{name} is missing (NaN or None) at sample {missing_indices[0, 0]}."
        )


def check_labels(y: Data, n_samples: int) -> Array:
    """Return class labels as a 1-D array, with their values unchanged."""
    labels = check_per_sample_values(y, n_samples, "y")
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    if labels.dtype == object:
        is_string = np.array([isinstance(label, str) for label in labels])
        if not is_string.any():
            labels = np.array(labels.tolist())
        elif not is_string.all():
            raise ValueError(
                f"y mixes strings, such as {labels[is_string][0]!r}, with other "
                f"values, such as {labels[~is_string][0]!r}. Convert them to one type."
            )
    if labels.dtype.kind not in "biu":
        check_classification_targets(labels)
    return labels


def encode_classes(y: Data, n_samples: int) -> tuple[Array, Array]:
    """Return the sorted classes, at least two, and each sample's index into them."""
    classes, codes = np.unique(check_labels(y, n_samples), return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has one class only ({classes.tolist()[0]!r}); at least two are needed."
        )
    return classes, codes


def check_targets(y: Data, n_samples: int) -> Array:
    """Return continuous targets, of shape (n_samples,) or (n_samples, n_outputs)."""
    targets = check_per_sample_values(y, n_samples, "y")
    if targets.ndim > 2 or targets.dtype.kind == "c":
        raise ValueError(
            "y must be real, with shape (n_samples,) or (n_samples, n_outputs); got "
            f"{targets.dtype} of shape {targets.shape}."
        )
    if targets.dtype.kind in "mM":
        # The raw integers would depend on the resolution of the dtype.
        return convert_to_seconds(targets, "y")
    return targets.astype(float, copy=False)


def check_weights(sample_weight: Data, X: Any) -> Array:
    """Return non-negative sample weights that are not all zero; by default, ones."""
    n_samples = X.shape[0]
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(
            n_samples, 1 if sample_weight is None else sample_weight
        )
    weights = check_per_sample_values(sample_weight, n_samples, "sample_weight")
    weights = weights.astype(float, copy=False)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D; got shape {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, the first at {np.argmax(weights < 0)}."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights


def sum_class_weights(classes: Array, codes: Array, weights: Array) -> Array:
    """Return the total weight of each class, which must not be zero."""
    totals = np.bincount(codes, weights)
    if not totals.all():
        label = classes.tolist()[totals.argmin()]
        raise ValueError(f"All of class {label!r} has weight 0. Check sample_weight.")
    return totals


def encode_groups(groups: Data, n_samples: int, name: str = "groups") -> Array | None:
    """Return groups or sessions of any type as integers from 0; None stays None.

    Tuples or several columns, such as (animal, session), give one code per combination.
    """
    if groups is None:
        return None
    if is_item_sequence(groups) or is_instance_of(groups, "pandas", "Index"):
        items = list(groups)
        if all(isinstance(item, tuple) for item in items):
            groups = np.array(items, dtype=object)
    values = check_per_sample_values(groups, n_samples, name)
    if values.ndim > 2:
        raise ValueError(f"{name} must have one row per sample; got {values.shape}.")
    columns = [_encode_column(column) for column in values.reshape(n_samples, -1).T]
    if len(columns) == 1:
        return columns[0]
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]


def _encode_column(values: Array) -> Array:
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    import pandas as pd

    # Unlike np.unique, this sorts a mixture of numbers and strings.
    return pd.factorize(values, sort=True)[0]
