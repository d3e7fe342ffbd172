"""The heat map of an occlusion map."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._core.typing import Array, Data, Estimator
from ..._plotting.axes import get_axes
from ..._plotting.heat_maps import outline_mask
from ..._plotting.labels import escape_label, format_score_label, format_test_label
from .._time_axis import compute_sample_edges, draw_event_line, set_time_label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_TICKS = 32


class OcclusionDisplay:
    """Heat map of importances, with regions down and time across.

    Create it with :meth:`from_estimator` or :meth:`from_result`. Significant cells are
    outlined. A column ends at the last sample of its window; of windows that overlap,
    each shows the part after the one before.

    Parameters
    ----------
    importances : ndarray of shape (n_regions, n_windows)
        Importance of each cell.
    region_names : array-like of shape (n_regions,)
        Name of each row.
    windows : ndarray of shape (n_windows, 2)
        Start and stop of each window, in samples.
    times : ndarray of shape (n_times,), default=None
        Seconds at each sample. Without them the axis counts samples.
    importances_std : ndarray of shape (n_regions, n_windows), default=None
        Spread over splits, for the table.
    relative_importances : ndarray of shape (n_regions, n_windows), default=None
        Importances as a fraction of the intact score.
    pvalues : ndarray of shape (n_regions, n_windows), default=None
        P-values, for the table.
    significant : ndarray of shape (n_regions, n_windows), default=None
        The cells to outline.
    scoring : str, default=None
        Name of the score, for the color bar.
    mode : {"remove", "keep", "refit"}, default="remove"
        The mode of the occluder, for the color bar.
    detrended : bool, default=False
        Whether slow drift was removed, which the plot then notes.

    Attributes
    ----------
    mesh_ : matplotlib.collections.QuadMesh
        The heat map.
    event_line_ : matplotlib.lines.Line2D or None
        The event.
    colorbar_ : matplotlib.colorbar.Colorbar or None
        The color scale.
    ax_ : matplotlib.axes.Axes
        The axes of the map.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from skneuro import LinearDecoder, OcclusionDisplay, RegionTimeOccluder
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(random_state=0)
    >>> occluder = RegionTimeOccluder(
    ...     LinearDecoder(), window=15, regions=data.areas, times=data.times
    ... ).fit(data.X, data.y)
    >>> display = OcclusionDisplay.from_estimator(occluder)
    >>> display.ax_.get_xlabel()
    'Time (s)'
    """

    def __init__(
        self,
        importances: Array,
        *,
        region_names: Data,
        windows: Array,
        times: Array | None = None,
        importances_std: Array | None = None,
        relative_importances: Array | None = None,
        pvalues: Array | None = None,
        significant: Array | None = None,
        scoring: Any = None,
        mode: str = "remove",
        detrended: bool = False,
    ) -> None:
        self.importances = importances
        self.region_names = region_names
        self.windows = windows
        self.times = times
        self.importances_std = importances_std
        self.relative_importances = relative_importances
        self.pvalues = pvalues
        self.significant = significant
        self.scoring = scoring
        self.detrended = detrended
        self.mode = mode

    @classmethod
    def _wrap_result(cls, result: Any) -> Self:
        return cls(
            result.importances,
            region_names=result.region_names,
            windows=result.windows,
            times=result.times,
            importances_std=result.importances_std,
            relative_importances=result.relative_importances,
            pvalues=result.pvalues,
            significant=result.significant,
            scoring=result.scoring,
            mode=result.mode,
            detrended=result.detrended,
        )

    @classmethod
    def from_result(
        cls, result: Any, *, ax: "Axes | None" = None, **kwargs: Any
    ) -> Self:
        """Plot a map, such as one from :func:`load_result`.

        Parameters
        ----------
        result : OcclusionMap
            The ``result_`` of a fitted occluder.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : OcclusionDisplay
            The values and the artists.
        """
        return cls._wrap_result(result).plot(ax, **kwargs)

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, *, ax: "Axes | None" = None, **kwargs: Any
    ) -> Self:
        """Plot the map of a fitted occluder.

        Parameters
        ----------
        estimator : RegionTimeOccluder
            Fitted; or a fitted Pipeline or search that ends in one.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : OcclusionDisplay
            The values and the artists.
        """
        while not hasattr(estimator, "result_"):
            check_is_fitted(estimator)
            if hasattr(estimator, "steps"):
                estimator = estimator.steps[-1][1]
            elif hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            else:
                raise TypeError(
                    f"{type(estimator).__name__} has no occlusion map. Wrap it in "
                    "RegionTimeOccluder and fit that."
                )
        return cls.from_result(estimator.result_, ax=ax, **kwargs)

    def _get_sample_times(self) -> Array:
        if self.times is None:
            return np.arange(np.max(self.windows), dtype=float)
        return np.asarray(self.times)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        event_time: float | str | None = "auto",
        relative: bool = False,
        vmax: float | None = None,
        colorbar: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Draw the heat map, on a color scale centered on zero.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        event_time : float, "auto" or None, default="auto"
            Where to draw the event. "auto" is 0, when the trial's times reach it.
        relative : bool, default=False
            Whether to show importances as a fraction of the intact score.
        vmax : float, default=None
            The scale runs from ``-vmax``, unless ``vmin`` is given, to ``vmax``. By
            default it includes every cell.
        colorbar : bool, default=True
            Whether to draw the color scale.
        **kwargs : dict
            Passed to :meth:`~matplotlib.axes.Axes.pcolormesh`, such as ``cmap``,
            ``vmin`` or ``norm``.

        Returns
        -------
        display : OcclusionDisplay
            This object, with its artists.
        """
        from matplotlib.font_manager import FontProperties

        values = self.relative_importances if relative else self.importances
        if values is None or not np.isfinite(values).any():
            raise ValueError(
                "There is no finite importance to draw. Relative importances need an "
                "intact score other than 0."
            )
        style: dict[str, Any] = {"cmap": "RdBu_r", "vmax": vmax}
        if kwargs.get("norm") is None:
            half_range = vmax or np.nanmax(np.abs(values)) or 1
            style |= {"vmin": -half_range, "vmax": half_range}
            if kwargs.get("vmin") is not None and kwargs["vmin"] >= 0:
                # A diverging color map would draw zero in saturated blue.
                style["cmap"] = "Reds"

        ax = get_axes(ax)
        row_edges = np.arange(len(values) + 1) - 0.5
        self.mesh_ = ax.pcolormesh(
            self._compute_column_edges(), row_edges, values, **(style | kwargs)
        )
        if self.significant is not None:
            outline_mask(ax, self.mesh_, np.asarray(self.significant))
        ticks = range(0, len(values), math.ceil(len(values) / _MAX_TICKS))
        names = list(self.region_names)
        points_per_tick = 72 * ax.bbox.height / ax.figure.dpi / len(ticks)
        font_size = min(FontProperties(size="small").get_size(), points_per_tick)
        labels = [escape_label(names[row]) for row in ticks]
        ax.set_yticks(ticks, labels, fontsize=font_size)
        ax.set(ylim=(row_edges[-1], row_edges[0]), ylabel="Region")
        set_time_label(ax, self.times is not None)
        if label := format_test_label(None, None, self.detrended):
            ax.set_title(label, loc="right", fontsize="x-small")
        self.event_line_ = draw_event_line(ax, event_time, self.times)
        self.colorbar_ = None
        if colorbar:
            prefix = "relative " if relative else ""
            if self.mode == "refit":
                label = format_score_label(self.scoring, prefix) + " above chance"
            else:
                prefix += "drop in " if self.mode == "remove" else "gain in "
                label = format_score_label(self.scoring, prefix)
            self.colorbar_ = ax.figure.colorbar(self.mesh_, ax=ax, label=label)
            if vmax is None and not kwargs.keys() & {"vmin", "norm"} and np.any(values):
                # The symmetric scale can exceed the possible range of the importances.
                limits = np.nanmin(values, initial=0), np.nanmax(values, initial=0)
                self.colorbar_.ax.set_ylim(limits)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _compute_column_edges(self) -> Array:
        starts, stops = np.transpose(self.windows)
        # The first column is one step wide, like the others.
        step = starts[1] if len(starts) > 1 else stops[0]
        edge_indices = [max(stops[0] - step, 0), *stops]
        return compute_sample_edges(self._get_sample_times())[edge_indices]

    def to_frame(self) -> "pd.DataFrame":
        """Return the map as a table with one row per cell.

        Returns
        -------
        frame : DataFrame
            Columns ``region``, ``start`` and ``time`` (the window's first and last
            sample), ``importance``, ``std`` (over splits), ``relative``, ``pvalue`` and
            ``significant``.
        """
        import pandas as pd

        starts, stops = np.tile(np.transpose(self.windows), len(self.importances))
        names = np.fromiter(self.region_names, dtype=object)
        values = {
            "importance": self.importances,
            "std": self.importances_std,
            "relative": self.relative_importances,
            "pvalue": self.pvalues,
            "significant": self.significant,
        }
        columns = {
            "region": names.repeat(len(self.windows)),
            "start": self._get_sample_times()[starts],
            "time": self._get_sample_times()[stops - 1],
        } | {
            name: np.ravel(cells) for name, cells in values.items() if cells is not None
        }
        return pd.DataFrame(columns).infer_objects()
