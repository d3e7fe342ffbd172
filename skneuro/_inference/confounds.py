"""Confounds: strata for a conditional null model, and regression out of the data."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from sklearn.linear_model import RidgeCV

from .._core.codes import average_within, combine_codes, split_by_code
from .._core.labels import encode_groups
from .._core.memory import check_memory_limit
from .._core.typing import Array, Data
from .._core.validation import check_finite

# Confounds are discrete if their distinct rows have this many trials on average.
_MIN_TRIALS_PER_VALUE = 4
# Continuous confounds are divided into strata of at most this size. Smaller strata
# match the confounds more closely, and leave fewer ways to permute.
_MAX_STRATUM_SIZE = 8
# The knots of the splines, which follow saturating responses to a confound.
_KNOT_QUANTILES = (0.2, 0.5, 0.8)


@dataclass(frozen=True)
class Confounds:
    """Validated confounds.

    Attributes
    ----------
    strata : ndarray of shape (n_trials,)
        Codes of trials whose confounds are equal, or predict similar targets.
    regressors : ndarray of shape (n_trials, n_regressors) or None
        Functions of the confounds. None if each stratum is one combination of values.
    """

    strata: Array
    regressors: Array | None = None

    def remove_from(self, X: Array, train: Array) -> Array:
        """Return ``X`` minus its regression on the confounds, fitted on ``train``.

        A regression on all trials would bias held-out scores below chance (Snoek et
        al. 2019). The mean of ``X`` is kept.
        """
        features = X.reshape(len(X), -1)
        if self.regressors is None:
            fitted = average_within(features, self.strata, train)
            fitted -= features[train].mean(axis=0, dtype=float)
        else:
            centered = self.regressors - self.regressors[train].mean(axis=0)
            inverse = np.linalg.pinv(centered[train], rtol=1e-8)
            fitted = centered @ (inverse @ features[train])
        return (features - fitted).reshape(X.shape).astype(X.dtype)


def make_confounds(confounds: Data, targets: Array, sessions: Array) -> Confounds:
    """Validate columns of numbers or categories, for expanded ``targets``."""
    n_trials = len(targets)
    numbers, categories = _read_columns(confounds, n_trials)
    value_codes = [np.unique(column, return_inverse=True)[1] for column in numbers]
    codes = combine_codes(np.zeros(n_trials, int), *value_codes, *categories)
    if _MIN_TRIALS_PER_VALUE * (codes.max() + 1) <= n_trials:
        return Confounds(codes)

    numbers = [(c - c.mean()) / c.std() for c in numbers if np.ptp(c)]
    n_levels = sum(column.max() + 1 for column in categories)
    check_memory_limit(
        32 * n_trials * (n_levels + len(numbers) * (len(numbers) + 4)),
        "The regression on confounds",
    )
    linear = numbers + [
        column == level for column in categories for level in range(column.max() + 1)
    ]
    splines = [
        np.maximum(column, knot)
        for column in numbers
        for knot in np.quantile(column, _KNOT_QUANTILES)
    ]
    if len(linear) == 1:
        strata = _partition_by_medians(np.column_stack(linear), sessions)
        return Confounds(strata, np.column_stack(linear + splines))
    # Few trials are neighbors in several dimensions. It suffices to match the targets
    # that the confounds predict: the propensity score (Rosenbaum and Rubin 1983).
    products = [a * b for a, b in combinations_with_replacement(numbers, 2)]
    quadratic = np.column_stack(linear + products).astype(float)
    model = RidgeCV(np.logspace(-1, 3, 5)).fit(quadratic, targets)
    propensities = model.predict(quadratic).reshape(n_trials, -1)
    strata = _partition_by_medians(propensities, sessions)
    return Confounds(strata, np.column_stack([quadratic, *splines]))


def _read_columns(confounds: Data, n_trials: int) -> tuple[list[Array], list[Array]]:
    """Return the numeric columns, and the codes of the others."""
    import pandas as pd

    table = pd.DataFrame(confounds).infer_objects()
    if len(table) != n_trials or not table.shape[1]:
        raise ValueError(
            f"confounds has shape {table.shape}, but X has {n_trials} trials. It must "
            "be (n_trials,) or (n_trials, n_columns)."
        )
    numbers = []
    categories = []
    for _, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            numbers.append(column.to_numpy(float, na_value=np.nan))
            check_finite(numbers[-1], axes=("trial",), name="confounds")
        else:
            categories.append(np.asarray(encode_groups(column, n_trials, "confounds")))
    return numbers, categories


def _partition_by_medians(values: Array, sessions: Array) -> Array:
    """Return each row's leaf in its session's k-d tree, which keeps equal rows."""
    strata = np.empty(len(values), int)
    pending = split_by_code(np.arange(len(values)), sessions)
    while pending:
        rows = pending.pop()
        column = values[rows, values[rows].std(axis=0).argmax()]
        if len(rows) <= _MAX_STRATUM_SIZE or not np.ptp(column):
            strata[rows] = rows[0]
            continue
        median = np.median(column)
        is_lower = column <= median if median < column.max() else column < median
        pending += [rows[is_lower], rows[~is_lower]]
    return np.unique(strata, return_inverse=True)[1]
