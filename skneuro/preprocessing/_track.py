"""Conversion of positions to bins of a track, and distances between those bins."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import make_scorer
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.fitting import wrap_fit
from .._core.sklearn_private import Interval, StrOptions
from .._core.typing import Array, Data
from .._core.validation import FLOATS, as_array, check_input
from ._edges import get_decimal_range, get_rounding_error, remove_outliers
from ._track_geometry import (
    fit_circle,
    fit_line,
    fit_plus,
    make_arm_directions,
    rotate_left,
)

_AXES = ("frame", "coordinate")
# A position within this fraction of a bin from an edge counts as on it.
_EDGE_TOLERANCE = 1e-9


class TrackBinner(TransformerMixin, BaseEstimator):
    """Turn positions on a track into bins, to use as the classes of a decoder.

    Parameters
    ----------
    track : {"linear", "circular", "plus"}, default="linear"
        The shape of the track.

        - ``"linear"`` takes distances along the track, or coordinates, which it
          projects on their main axis.
        - ``"circular"`` takes distances or angles that wrap around, or (x, y).
        - ``"plus"`` takes (x, y). Bins run from the center outwards along the east
          (+x), north (+y), west and south arms in turn.
    n_bins : int, default=20
        Number of bins in all; a multiple of four for a plus.
    limits : (float, float), default=None
        For positions given as one number, the ends of the track or of one turn, such
        as ``(0, 360)``. By default, the range in ``fit``. Positions past the ends of
        a linear track or an arm go to its last bin.
    center : (float, float), default=None
        The center of a circle or a plus in (x, y). By default it is estimated.
    angle : float, default=0.0
        The direction of the east arm, or of the start of a circle's first bin, in
        degrees from +x towards +y.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,)
        The point from which positions are measured.
    directions_ : ndarray of shape (n_arms, n_features)
        The unit vector of each arm: four for a plus, otherwise one.
    lengths_ : ndarray of shape (n_arms,)
        The length of each arm or of the track, in the units of the positions.
    input_shape_ : tuple of int
        The shape of one position in ``fit``.
    n_features_in_ : int
        Number of coordinates.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if the positions had string columns.

    Examples
    --------
    >>> from sklearn.model_selection import GroupKFold, cross_val_score
    >>> from sklearn.naive_bayes import BernoulliNB
    >>> from skneuro import TrackBinner
    >>> from skneuro.datasets import make_plus_maze
    >>> maze = make_plus_maze(random_state=0)
    >>> binner = TrackBinner("plus")
    >>> y = binner.fit_transform(maze.position)
    >>> binner.distance([0, 0, 4], [1, 5, 9])
    array([1, 1, 9])
    >>> errors = -cross_val_score(
    ...     BernoulliNB(), maze.X, y, groups=maze.groups, cv=GroupKFold(),
    ...     scoring=binner.make_scorer(),
    ... )
    >>> bool(errors.mean() < 1)
    True
    """

    _parameter_constraints = {
        "track": [StrOptions({"linear", "circular", "plus"})],
        "n_bins": [Interval(Integral, 1, 2**31, closed="left")],
        "limits": ["array-like", None],
        "center": ["array-like", None],
        "angle": [Interval(Real, None, None, closed="neither")],
    }

    def __init__(
        self,
        track: str = "linear",
        n_bins: int = 20,
        *,
        limits: Data = None,
        center: Data = None,
        angle: float = 0.0,
    ) -> None:
        self.track = track
        self.n_bins = n_bins
        self.limits = limits
        self.center = center
        self.angle = angle

    @wrap_fit(prefer_skip_nested_validation=True)
    def fit(self, X: Data, y: None = None) -> Self:
        """Find where the track lies.

        Isolated positions far from all others, as tracking errors are, are ignored
        with a warning.

        Parameters
        ----------
        X : array-like of shape (n_frames,) or (n_frames, n_coordinates)
            Positions that cover the track.
        y : None
            Ignored.

        Returns
        -------
        self : TrackBinner
            The fitted binner.
        """
        X = self._check_positions(X, reset=True)
        limits, center = self._check_layout(X.shape[1])
        if limits is None and not np.ptp(X, axis=0).any():
            raise ValueError(
                f"The position is the same in all frames (n_samples={len(X)}), so it "
                "does not show where the track lies."
            )
        if limits is None:
            X = remove_outliers(X, "They do not affect the limits of the track.")
        if X.shape[1] > 1:
            X = X.astype(float, copy=False)
        if X.shape[1] == 1:
            low, high = get_decimal_range(X) if limits is None else limits
            geometry = np.array([low]), np.ones((1, 1)), np.array([high - low])
        elif self.track == "linear":
            geometry = fit_line(X)
        elif self.track == "circular":
            geometry = fit_circle(X, center, make_arm_directions(self.angle))
        else:
            geometry = fit_plus(X, center, make_arm_directions(self.angle))
        self.center_, self.directions_, self.lengths_ = geometry
        return self

    def transform(self, X: Data) -> Array:
        """Return the bin of each position.

        Parameters
        ----------
        X : array-like of shape (n_frames,) or (n_frames, n_coordinates)
            Positions.

        Returns
        -------
        bins : ndarray of int of shape (n_frames,)
            From 0 to ``n_bins - 1``.
        """
        X = self._check_positions(X, reset=False)
        offsets = X - self.center_
        n_bins_per_arm = self.n_bins // len(self.lengths_)
        arm = 0
        if X.shape[1] == 1:
            fraction = (offsets + get_rounding_error(X))[:, 0] / self.lengths_[0]
        elif self.track == "circular":
            along = offsets @ self.directions_[0]
            across = offsets @ rotate_left(self.directions_[0])
            fraction = np.arctan2(across, along) / (2 * np.pi)
        else:
            projections = np.einsum("ac,nc->an", self.directions_, offsets)
            arm = projections.argmax(axis=0) if self.track == "plus" else 0
            fraction = projections.max(axis=0) / self.lengths_[arm]
        bins = np.floor(fraction * n_bins_per_arm + _EDGE_TOLERANCE)
        if self.track == "circular":
            # Without limits, the largest position in fit belongs to the last bin.
            is_end = (np.abs(fraction - 1) < 1e-6) & (self.limits is None)
            bins = np.where(is_end, n_bins_per_arm - 1, bins % n_bins_per_arm)
        return arm * n_bins_per_arm + bins.clip(0, n_bins_per_arm - 1).astype(int)

    def inverse_transform(self, X: Data) -> Array:
        """Return the center of each bin.

        Parameters
        ----------
        X : array-like of int of shape (n_frames,)
            Bins.

        Returns
        -------
        positions : ndarray of shape (n_frames,) or (n_frames, n_coordinates)
            One-dimensional if positions are one number each.
        """
        check_is_fitted(self)
        n_bins_per_arm = self.n_bins // len(self.lengths_)
        arm, bins = np.divmod(_check_bins(X, self.n_bins).ravel(), n_bins_per_arm)
        fraction = (bins[:, np.newaxis] + 0.5) / n_bins_per_arm
        if self.track == "circular" and self.n_features_in_ == 2:
            angles = 2 * np.pi * fraction
            start = self.directions_[0]
            directions = np.cos(angles) * start + np.sin(angles) * rotate_left(start)
            return self.center_ + directions * self.lengths_ / (2 * np.pi)
        arm_ends = self.directions_ * self.lengths_[:, np.newaxis]
        positions = self.center_ + fraction * arm_ends[arm]
        return positions[:, 0] if self.n_features_in_ == 1 else positions

    def distance(self, y_true: Data, y_pred: Data) -> Array:
        """Return the distance along the track between bins. It needs no ``fit``.

        Parameters
        ----------
        y_true, y_pred : array-like of int of shape (n_frames,)
            Bins, from 0.

        Returns
        -------
        distance : ndarray of int of shape (n_frames,)
            In bins: the shorter way round a circle, or through the center of a plus.
        """
        self._validate_params()
        self._check_bin_count()
        return _compute_distances(y_true, y_pred, self.track, self.n_bins)

    def make_scorer(self) -> Any:
        """Return a scorer of the distance along the track. It needs no ``fit``.

        Returns
        -------
        scorer : callable
            For ``scoring=``: the mean `distance`, negated so that higher is better.
        """
        self._validate_params()
        self._check_bin_count()
        return make_scorer(
            mean_distance,
            greater_is_better=False,
            track=self.track,
            n_bins=self.n_bins,
        )

    def _check_positions(self, X: Data, *, reset: bool) -> Array:
        if not hasattr(X, "columns"):
            X = as_array(X)
        if not reset:
            check_is_fitted(self)
        if len(getattr(X, "shape", ())) == 1 and (reset or self.n_features_in_ == 1):
            X = np.asarray(X)[:, np.newaxis]
        return check_input(self, X, reset=reset, axes=_AXES, dtype=FLOATS)

    def _check_bin_count(self) -> None:
        if self.track == "plus" and self.n_bins % 4:
            raise ValueError(f"n_bins={self.n_bins} does not divide among four arms.")

    def _check_layout(self, n_coordinates: int) -> tuple[Array | None, Array | None]:
        self._check_bin_count()
        allowed = {"plus": [2], "circular": [1, 2]}.get(self.track, [n_coordinates])
        if n_coordinates not in allowed:
            raise ValueError(
                f"A {self.track} track takes {' or '.join(map(str, allowed))} "
                f"coordinates per frame, as columns; got {n_coordinates}."
            )
        limits = _check_pair(self.limits, "limits")
        center = _check_pair(self.center, "center")
        if limits is not None and (n_coordinates > 1 or limits[0] >= limits[1]):
            raise ValueError(
                f"limits must increase, and requires one coordinate per position; got "
                f"limits={self.limits!r} and {n_coordinates} coordinates."
            )
        has_center = n_coordinates == 2 and self.track != "linear"
        if not has_center and (center is not None or self.angle):
            raise ValueError(
                "center and angle need (x, y) on a circle or a plus; got "
                f"track={self.track!r} and {n_coordinates} coordinates."
            )
        return limits, center

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


def _check_pair(values: Data, name: str) -> Array | None:
    if values is None:
        return None
    pair = np.array(values, dtype=float)
    if pair.shape != (2,) or not np.isfinite(pair).all():
        raise ValueError(f"{name} must be two finite numbers; got {values!r}.")
    return pair


def _check_bins(values: Data, n_bins: int) -> Array:
    bins = np.asarray(as_array(values), dtype=float)
    invalid_bins = bins[(bins < 0) | (bins >= n_bins) | (bins != bins.round())]
    if invalid_bins.size:
        raise ValueError(
            f"Bins must be whole numbers from 0 to {n_bins - 1}, as transform gives "
            f"them; got {invalid_bins[0]:g}."
        )
    return bins.astype(int)


def _compute_distances(y_true: Data, y_pred: Data, track: str, n_bins: int) -> Array:
    true_bins = _check_bins(y_true, n_bins).ravel()
    predicted_bins = _check_bins(y_pred, n_bins).ravel()
    if len(true_bins) != len(predicted_bins):
        raise ValueError(
            f"y_true has {len(true_bins)} bins, but y_pred has {len(predicted_bins)}."
        )
    difference = np.abs(true_bins - predicted_bins)
    if track == "circular":
        return np.minimum(difference, n_bins - difference)
    if track == "plus":
        true_arms, true_offsets = divmod(true_bins, n_bins // 4)
        predicted_arms, predicted_offsets = divmod(predicted_bins, n_bins // 4)
        through_center = true_offsets + predicted_offsets + 1
        return np.where(true_arms == predicted_arms, difference, through_center)
    return difference


def mean_distance(
    y_true: Data, y_pred: Data, *, track: str, n_bins: int, sample_weight: Data = None
) -> float:
    """Return the mean distance along a track, in bins. Results show this name."""
    distances = _compute_distances(y_true, y_pred, track, n_bins)
    return float(np.average(distances, weights=sample_weight))
