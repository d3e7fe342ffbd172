"""The plot of a fitted dictionary on one signal."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import check_scalar

from .._core.typing import Array, Data
from .._core.validation import check_data, check_times, get_axis_labels
from .._plotting.axes import draw_legend, get_axes
from .._plotting.labels import escape_label, format_time_label
from ._edges import convert_bins_to_times
from ._estimator import ConvolutionalDictionaryLearning
from .sequences._plotting import draw_raster, draw_templates, sort_channels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class DictionaryDisplay:
    """Templates, and the spikes, fitted rate and events of one signal.

    With several channels, the templates and the raster share a vertical axis, on which
    neurons are sorted by sequence and latency. The rate is then the mean over neurons.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    templates : ndarray of shape (n_components, [n_channels,] kernel_size)
        The templates.
    observed : ndarray of shape ([n_channels,] n_times)
        The signal's mean over trials.
    rate : ndarray of shape ([n_channels,] n_times)
        Its fitted rate.
    events : DataFrame
        Its events, with columns ``template``, ``onset`` and ``amplitude``.
    raster : ndarray of shape (n_trials, n_times), default=None
        The single trials of one channel. Without them, ``observed`` is drawn.
    times : ndarray of shape (n_times,), default=None
        The time of each bin in seconds; by default its index.
    rate_label : str, default="Spikes per bin"
        The label of the rate's axis.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    axes_ : ndarray of shape (4,)
        The axes of the templates, raster, rate and events.
    channel_order_ : ndarray of shape (n_channels,)
        The channel in each row of the raster, from the top; only with several channels.

    Examples
    --------
    >>> from skneuro import ConvolutionalDictionaryLearning, DictionaryDisplay
    >>> from skneuro.datasets import make_spike_trains
    >>> X = make_spike_trains(30, random_state=0).X
    >>> model = ConvolutionalDictionaryLearning(3, 50, n_trials=30, random_state=0)
    >>> DictionaryDisplay.from_estimator(model.fit(X), X, signal=1).axes_.shape
    (4,)
    """

    def __init__(
        self,
        *,
        templates: Array,
        observed: Array,
        rate: Array,
        events: "DataFrame",
        raster: Array | None = None,
        times: Array | None = None,
        rate_label: str = "Spikes per bin",
    ) -> None:
        self.templates = templates
        self.observed = observed
        self.rate = rate
        self.events = events
        self.raster = raster
        self.times = times
        self.rate_label = rate_label

    def plot(
        self,
        axes: "Sequence[Axes] | None" = None,
        *,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        axes : sequence of 4 matplotlib Axes, default=None
            For the templates, raster, rate and events; by default in a new figure.
        ax : matplotlib Axes, default=None
            A single Axes to replace by the four panels, instead of ``axes``.
        **kwargs : dict
            Passed to ``Axes.plot`` for the fitted rate.

        Returns
        -------
        display : DictionaryDisplay
            This display.
        """
        if axes is not None and ax is not None:
            raise ValueError("Pass either axes or ax, not both.")
        panels = self._make_panels(ax) if axes is None else axes
        self.axes_ = np.ravel(np.array(panels, dtype=object))
        if len(self.axes_) != 4:
            raise ValueError(f"axes must hold 4 Axes; got {len(self.axes_)}.")
        template_ax, raster_ax, rate_ax, event_ax = self.axes_
        self.figure_ = template_ax.figure
        times = np.arange(self.rate.shape[-1]) if self.times is None else self.times
        time_unit = "bins" if self.times is None else "s"
        lags = times[: self.templates.shape[-1]] - times[0]

        if self.templates.ndim == 3:
            self.channel_order_, assignments = sort_channels(self.templates)
            draw_templates(template_ax, self.templates[:, self.channel_order_], lags)
            sorted_data = self.observed[self.channel_order_]
            draw_raster(raster_ax, sorted_data, assignments, times)
        else:
            self._draw_template_curves(template_ax, lags)
            self._draw_trials(raster_ax, times)
        template_ax.set_xlabel(format_time_label(time_unit, "Lag"))
        self._draw_rates(rate_ax, times, kwargs)
        self._draw_events(event_ax, times)
        event_ax.set_xlabel(format_time_label(time_unit))
        for time_ax in (raster_ax, rate_ax, event_ax):
            time_ax.set_xlim(times[0], times[-1])
        return self

    def _make_panels(self, ax: "Axes | None") -> "list[Axes]":
        """Replace ``ax``, or the axes of a new figure, by the four panels."""
        is_multichannel = self.templates.ndim == 3
        if ax is None:
            ax = get_axes(None)
            ax.figure.set_size_inches(11, 7.2 if is_multichannel else 4.8)  # type: ignore[union-attr]
        raster_height = 3.5 if is_multichannel else 0.25 if self.raster is None else 1
        figure, subplot_spec = ax.figure, ax.get_subplotspec()
        if subplot_spec is None:
            raise ValueError("ax must be a subplot; pass four Axes as axes instead.")
        ax.remove()
        grid = subplot_spec.subgridspec(
            3, 2, width_ratios=[1, 3.5], height_ratios=[raster_height, 1.2, 0.8]
        )
        template_ax = figure.add_subplot(grid[0, 0] if is_multichannel else grid[:, 0])
        time_axes = [figure.add_subplot(grid[row, 1]) for row in range(3)]
        for time_ax in time_axes[:2]:
            time_ax.sharex(time_axes[2])
            time_ax.tick_params(labelbottom=False)
        if is_multichannel:
            time_axes[0].sharey(template_ax)
        return [template_ax, *time_axes]

    def _draw_template_curves(self, ax: "Axes", lags: Array) -> None:
        for index, template in enumerate(self.templates):
            ax.plot(lags, template, color=f"C{index}", label=f"Template {index}")
        ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        ax.set_ylabel("Template")
        draw_legend(ax)

    def _draw_trials(self, ax: "Axes", times: Array) -> None:
        if self.raster is None:
            strip = self.observed[np.newaxis]
            ax.pcolorfast((times[0], times[-1]), (0, 1), strip, cmap="Greys")
            ax.set(yticks=[], ylabel="Data")
            return
        trials, bins = np.nonzero(self.raster)
        ax.vlines(times[bins], trials - 0.4, trials + 0.4, "k", linewidth=0.6)
        ax.set(ylabel="Trial", ylim=(len(self.raster) - 0.5, -0.5))
        ax.locator_params(axis="y", integer=True)

    def _draw_rates(self, ax: "Axes", times: Array, style: dict[str, Any]) -> None:
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        observed = np.atleast_2d(self.observed).mean(axis=0)
        ax.plot(times, observed, color="0.7", linewidth=0.7, label="Observed")
        defaults: dict[str, Any] = {"color": "k", "linewidth": 1, "label": "Fitted"}
        style = defaults | normalize_kwargs(style, Line2D)
        ax.plot(times, np.atleast_2d(self.rate).mean(axis=0), **style)
        ax.set_ylabel(escape_label(self.rate_label))
        draw_legend(ax)

    def _draw_events(self, ax: "Axes", times: Array) -> None:
        for index in range(len(self.templates)):
            events = self.events[self.events["template"] == index]
            onsets = convert_bins_to_times(events["onset"], times)
            ax.vlines(onsets, 0, events["amplitude"], color=f"C{index}", linewidth=1)
            ax.plot(onsets, events["amplitude"], "o", color=f"C{index}", markersize=3)
        ax.set(ylabel="Amplitude", ylim=(0, None))

    @classmethod
    def from_estimator(
        cls,
        estimator: ConvolutionalDictionaryLearning,
        X: Data,
        *,
        signal: int = 0,
        raster: Data = None,
        times: Data = None,
        n_trials: int | None = None,
        onsets: Data = None,
        axes: "Sequence[Axes] | None" = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Find the events of one signal, and plot them with the rate that they give.

        Parameters
        ----------
        estimator : ConvolutionalDictionaryLearning
            A fitted estimator.
        X : array-like of shape (n_signals, n_times) or (n, n_channels, n_times)
            Counts.
        signal : int, default=0
            The signal to show; for 3-D ``X``, ``trial * n_channels + channel``, or the
            trial if the estimator is ``multichannel``.
        raster : array-like of shape (n_trials, n_times), default=None
            The single trials that this signal sums, if it has one channel.
        times : array-like of shape (n_times,), default=None
            The time of each bin in seconds; by default the times that ``X`` carries.
        n_trials : int, default=None
            Number of trials that ``X`` sums, if it is not the estimator's.
        onsets : array-like, DataFrame or dict, default=None
            Known onsets, as in the estimator's ``fit``.
        axes : sequence of 4 matplotlib Axes, default=None
            For the templates, raster, rate and events; by default in a new figure.
        ax : matplotlib Axes, default=None
            A single Axes to replace by the four panels, instead of ``axes``.
        **kwargs : dict
            Passed to ``Axes.plot`` for the fitted rate.

        Returns
        -------
        display : DictionaryDisplay
            The display, drawn.
        """
        if not isinstance(estimator, ConvolutionalDictionaryLearning):
            raise TypeError(
                "estimator must be a ConvolutionalDictionaryLearning, not "
                f"{type(estimator).__name__}. From a Pipeline, pass that step."
            )
        problem, input_shape = estimator._make_fitted_problem(X, n_trials, onsets)
        check_scalar(signal, "signal", Integral, min_val=0, max_val=len(problem.X) - 1)
        if times is None and len(input_shape) == 3:
            times = get_axis_labels(X)[0]
        if times is not None:
            times = check_times(times, problem.X.shape)
        if raster is not None:
            if problem.n_channels > 1:
                raise ValueError("raster applies to one channel; X is drawn instead.")
            raster = check_data(
                raster, axes=("trial", "time"), dtype="numeric", name="raster"
            )
            if raster.shape[1] != problem.n_times:
                raise ValueError(
                    f"raster has shape {raster.shape}, but must be "
                    f"(n_trials, {problem.n_times})."
                )
        problem = problem.select_signals(slice(signal, signal + 1))
        templates = estimator._get_active_templates()
        code = estimator._find_events(problem)
        eta = code.compute_eta(templates, problem.n_times)
        channels = slice(None) if problem.n_channels > 1 else 0
        return cls(
            templates=estimator.components_.reshape(templates.shape)[:, channels],
            observed=problem.compute_y()[0, channels],
            rate=problem.likelihood.compute_mean(eta)[0, channels],
            events=code.to_frame(templates).assign(signal=signal),
            raster=raster,
            times=times,
            rate_label="Spikes per bin" if problem.likelihood.is_count else "Signal",
        ).plot(axes, ax=ax, **kwargs)
