"""Removing slow drift: the polynomial trend of each session, in recording order.

The trend of the training trials is fitted to them alone, so no test trial changes a
model. That of the other trials is fitted to the whole session, because a polynomial
cannot be extrapolated. Neither fit of the activity uses the targets.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from .._core.circular import compute_angles
from .._core.codes import split_by_code
from .._core.targets import CircularTarget
from .._core.typing import Array
from .design import Design

_MAX_DEGREE = 3
# A short session gets a lower degree, so that the fit removes little of its variance.
_MIN_TRIALS_PER_DEGREE = 10
# Limits the amplification of a channel while it is nearly silent.
_MAX_GAIN = 4


@dataclass(frozen=True)
class DriftModel:
    """The trends of a design, and what is kept when they are removed.

    Attributes
    ----------
    design : Design
        The order and the sessions of the trials.
    is_non_negative : bool
        Whether the activity is divided by its trend, so that counts and powers keep
        their zeros and their sign. Otherwise the trend is subtracted.
    keeps_session_means : bool
        Whether each session keeps its mean. Otherwise all get the overall mean.
    """

    design: Design
    is_non_negative: bool = False
    keeps_session_means: bool = False

    def remove_from(self, X: Array, train: Array) -> Array:
        """Return the activity, (n_trials, ...), without its trend."""
        values = X.reshape(len(X), -1)
        trend = _fit_trend(self.design, values, train)
        level = self._compute_level(values, train).astype(trend.dtype)
        if not self.is_non_negative:
            trend -= level
            return np.subtract(values, trend, out=trend).reshape(X.shape)
        gains = np.maximum(trend, np.where(level > 0, level / _MAX_GAIN, 1), out=trend)
        np.divide(np.where(level > 0, level, 1), gains, out=gains)
        return np.multiply(values, gains, out=gains).reshape(X.shape)

    def remove_from_targets(
        self, target_sets: Array, train: Array | None = None
    ) -> Array:
        """Return continuous targets, (n_sets, n_trials, n_outputs), without trends.

        Each set gets the mean and the variance of the observed targets, so that all
        scores are on the scale of those. Angles lose the trend of their cosine and
        sine. Class indices are returned as they are.
        """
        design = self.design
        target_type = design.target_type
        if target_type.is_categorical:
            return target_sets
        observed = target_type.expand_targets(design.targets)[:, np.newaxis]
        level = self._compute_level(observed[:, 0], design.order)[:, np.newaxis]
        columns = target_type.expand_targets(target_sets).swapaxes(0, 1)
        values = columns.reshape(len(columns), -1)

        def compute_residuals(rows: Array) -> Array:
            return (values - _fit_trend(design, values, rows)).reshape(columns.shape)

        residuals = compute_residuals(design.order if train is None else train)
        if isinstance(target_type, CircularTarget):
            angles = compute_angles(residuals + level, target_type.period)
            if design.targets.min() >= 0:
                angles %= target_type.period
            return angles.swapaxes(0, 1)
        scored = residuals if train is None else compute_residuals(design.order)
        std = scored.std(axis=0)
        residuals *= (observed - level).std(axis=0) / np.where(std > 0, std, np.inf)
        return np.ascontiguousarray((residuals + level).swapaxes(0, 1))

    def _compute_level(self, values: Array, train: Array) -> Array:
        """Return the mean that is kept, (n_trials or 1, n_columns)."""
        sessions = list(_iter_sessions(self.design, train))
        means = np.array(
            [
                values[rows[is_train] if is_train.any() else rows].mean(0, float)
                for rows, is_train in sessions
            ]
        )
        if self.keeps_session_means:
            return means[self.design.session_codes]
        # A channel that a session lacks is NaN there.
        weights = np.c_[[is_train.sum() for _, is_train in sessions]] * ~np.isnan(means)
        total = np.nansum(weights * means, axis=0, keepdims=True)
        return total / np.maximum(weights.sum(axis=0), 1)


def _iter_sessions(design: Design, train: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each session's rows in recording order, and which of them are in train."""
    is_train = np.zeros(len(design.order), bool)
    is_train[train] = True
    for rows in split_by_code(design.order, design.session_codes[design.order]):
        yield rows, is_train[rows]


def _fit_trend(design: Design, values: Array, train: Array) -> Array:
    """Return the trend of each column of ``values``, (n_trials, n_columns)."""
    trend = np.empty(values.shape, np.result_type(values, np.float32))
    for rows, is_train in _iter_sessions(design, train):
        degree = min(len(rows) // _MIN_TRIALS_PER_DEGREE, _MAX_DEGREE)
        basis = legvander(np.linspace(-1, 1, len(rows)), degree)
        # The hat matrices are Q Q', with an orthonormal basis Q of the fitted rows.
        whole = np.linalg.qr(basis)[0]
        training_rows = np.linalg.qr(basis[is_train])[0]
        training = np.zeros((len(rows), training_rows.shape[1]))
        training[is_train] = training_rows
        left = np.hstack([training, whole * ~is_train[:, np.newaxis]])
        right = np.hstack([training, whole])
        # A slice avoids a copy. The first row removes an offset that float32 rounds.
        index = np.s_[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else rows
        offset = values[rows[is_train.argmax()]]
        coefficients = right.T.astype(trend.dtype) @ (values[index] - offset)
        trend[index] = left.astype(trend.dtype) @ coefficients + offset
    return trend
