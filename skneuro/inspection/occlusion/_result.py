"""The storable result of `RegionTimeOccluder`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.typing import Array
from ..._results.base import BaseResult
from ._display import OcclusionDisplay

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class OcclusionMap(BaseResult):
    """The ``result_`` of a fitted :class:`RegionTimeOccluder`.

    Attributes
    ----------
    region_names : list of length n_regions
        The name of each row.
    windows : ndarray of shape (n_windows, 2)
        Start and stop of each window, in samples.
    times : ndarray of shape (n_times,) or None
        Seconds at each sample, if known.
    split_importances : ndarray of shape (n_splits, n_regions, n_windows)
        The importances in each split.
    occluded_scores : ndarray of shape (n_splits, n_regions, n_windows)
        The scores with each cell removed, kept alone, or refitted alone.
    split_scores : ndarray of shape (n_splits,)
        The intact score in each split.
    pvalues : ndarray of shape (n_regions, n_windows)
        One-sided p-values, corrected for the number of cells. NaN without a test.
    significant : ndarray of shape (n_regions, n_windows)
        Whether each p-value is at most ``alpha``.
    scoring : str
        The name of the score.
    mode : {"remove", "keep", "refit"}
        The mode of the occluder.
    test, null : str or None
        The names of the test and of its null model; None without a test.
    detrended : bool
        Whether slow drift was removed.
    """

    region_names: list[Any] = field(repr=False)
    windows: Array = field(repr=False)
    times: Array | None = field(repr=False)
    split_importances: Array = field(repr=False)
    occluded_scores: Array = field(repr=False)
    split_scores: Array = field(repr=False)
    pvalues: Array = field(repr=False)
    significant: Array = field(repr=False)
    scoring: str
    mode: str
    test: str | None
    null: str | None
    detrended: bool = False

    @property
    def score(self) -> float:
        """The mean held-out score of the intact model."""
        return float(self.split_scores.mean())

    @property
    def importances(self) -> Array:
        """The mean importance over splits, of shape (n_regions, n_windows)."""
        return self.split_importances.mean(axis=0)

    @property
    def importances_std(self) -> Array:
        """The standard deviation of the importances over splits."""
        return self.split_importances.std(axis=0)

    @property
    def relative_importances(self) -> Array:
        """The importances divided by ``abs(score)``; NaN if that is 0."""
        return self.importances / (abs(self.score) or np.nan)

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> "Axes":
        """Draw the heat map, with an outline around the significant cells.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        **kwargs : dict
            Passed to :meth:`OcclusionDisplay.plot`.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes.
        """
        return OcclusionDisplay.from_result(self, ax=ax, **kwargs).ax_

    def to_frame(self) -> "pd.DataFrame":
        """Return the map as a table with one row per cell.

        Returns
        -------
        frame : DataFrame
            See :meth:`OcclusionDisplay.to_frame`.
        """
        return OcclusionDisplay._wrap_result(self).to_frame()
