"""The result of `decoding_curve`."""

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import confusion_matrix

from .._core.typing import Array, Fold
from .._inference.ttest import compute_split_errors
from .._plotting.axes import draw_reference, get_axes
from .._plotting.bands import draw_band
from .._plotting.labels import format_score_label, format_test_label, format_time_label
from .._results.base import BaseResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class DecodingCurve(BaseResult):
    """Cross-validated scores over time, with their test.

    Attributes
    ----------
    times : ndarray of shape (n_windows,)
        Time of each window's last sample.
    time_unit : {"s", "samples"}
        The unit of ``times``.
    scores : ndarray of shape (n_splits, n_windows)
        Each split's share of the score of the pooled held-out predictions. Their mean
        is that score, and for folds of equal composition each is the fold's own score.
    n_trials : ndarray of shape (n_windows,)
        The number of trials that reach each window.
    chance : float
        The score of the best guess that ignores the recording, or the mean of
        ``null_scores`` where that differs. No window below it is significant.
    chance_by_window : ndarray of shape (n_windows,)
        ``chance``, which varies over windows only for trials of unequal length.
    test, null : str or None
        The test that was run, and its null model.
    null_scores : ndarray of shape (n_draws, n_windows) or None
        The curves of the surrogate targets; None unless ``test`` is "permutation".
    detrended : bool
        Whether slow drift was removed from the activity and from a continuous target.
    pvalues : ndarray of shape (n_windows,) or None
        One-sided p-values, corrected over all windows: by the largest statistic for
        ``"permutation"``, by Holm for ``"corrected_t"``, and by Benjamini-Hochberg for
        ``"t_fdr"``. None without a test.
    uncorrected_pvalues : ndarray of shape (n_windows,) or None
        The p-value of each window alone.
    alpha : float
        The level of the test.
    significant : ndarray of bool of shape (n_windows,) or None
        Where ``pvalues`` is at most ``alpha``.
    earliest_time : float
        An upper bound on the onset; NaN if nothing decodes or nothing was tested. It is
        the first significant window or, with ``direction="before"``, the start of the
        run that reaches the event. That run is tested backwards until the first
        failure, which needs no correction, so it can precede the significant windows.
    onset_interval : (float, float)
        A confidence interval for the onset at the level ``1 - alpha``. The lower end is
        ``-inf`` if the onset can precede the first window. NaN without an onset.
    event_time : float or None
        Time of the event.
    direction : {"before", "after"}
        The side of the event on which the onset was sought.
    predictions : ndarray of shape (n_rows, n_windows[, n_outputs]) or None
        Held-out predictions. With k-fold splits, row i belongs to trial i.
    has_prediction : ndarray of bool of shape (n_rows, n_windows) or None
        False where a trial ends before the window; that prediction has no meaning.
    trial_indices : ndarray of shape (n_rows,) or None
        The trial of each row. A trial has one row for each split that tests it.
    targets : ndarray of shape (n_rows[, n_outputs]) or None
        The true value of each row, without its trend if ``detrended``.
    is_categorical : bool
        Whether the targets are classes.
    scoring : str
        Name of the score.
    name : str
        Name of the estimator.
    folds : list of (ndarray, ndarray)
        Training and test indices of each split, in the first window.
    parameters, seed, version : dict, int, str
        The arguments, the ``random_state`` and the skneuro version of the analysis.
    """

    _: KW_ONLY
    times: Array = field(repr=False)
    time_unit: str = field(repr=False)
    scores: Array = field(repr=False)
    n_trials: Array = field(repr=False)
    chance: float
    chance_by_window: Array = field(repr=False)
    test: str | None
    null: str | None
    null_scores: Array | None = field(repr=False)
    detrended: bool = False
    pvalues: Array | None = field(repr=False)
    uncorrected_pvalues: Array | None = field(repr=False)
    alpha: float
    significant: Array | None = field(default=None, repr=False)
    earliest_time: float = np.nan
    onset_interval: tuple[float, float] = (np.nan, np.nan)
    event_time: float | None
    direction: str
    predictions: Array | None = field(default=None, repr=False)
    has_prediction: Array | None = field(default=None, repr=False)
    trial_indices: Array | None = field(default=None, repr=False)
    targets: Array | None = field(default=None, repr=False)
    is_categorical: bool = field(default=True, repr=False)
    scoring: str
    name: str
    folds: list[Fold] = field(repr=False)

    @property
    def mean_scores(self) -> Array:
        """The curve: the pooled scores, of shape (n_windows,)."""
        return self.scores.mean(axis=0)

    @property
    def area(self) -> float:
        """The signed area between the curve and chance, by the trapezoid rule."""
        return float(np.trapezoid(self.mean_scores - self.chance_by_window, self.times))

    @property
    def reaches_first_window(self) -> bool:
        """Whether the first window is significant, so that the onset can be earlier."""
        return bool(self.earliest_time == self.times[0])

    def get_confusion_matrix(
        self, time: float, *, normalize: str | None = None
    ) -> Array:
        """Return the confusion matrix of the held-out predictions at one time.

        Parameters
        ----------
        time : float
            A time in the units of ``times``. The nearest window is used.
        normalize : {"true", "pred", "all"}, default=None
            As in :func:`sklearn.metrics.confusion_matrix`; None gives counts.

        Returns
        -------
        matrix : ndarray of shape (n_classes, n_classes)
            Rows are true classes and columns predicted ones, in sorted order.
        """
        if self.predictions is None or not self.is_categorical:
            raise ValueError("A confusion matrix requires held-out class predictions.")
        assert self.has_prediction is not None
        assert self.targets is not None
        distances = np.abs(self.times - time)
        if not distances.min() <= np.diff(self.times).max(initial=0) + 1e-9:
            raise ValueError(
                f"time={time} is outside the curve, which spans {self.times[0]:g} to "
                f"{self.times[-1]:g}."
            )
        window = distances.argmin()
        rows = self.has_prediction[:, window]
        return confusion_matrix(
            self.targets[rows],
            self.predictions[rows, window],
            labels=np.union1d(self.targets, self.predictions[rows, window]),
            normalize=normalize,
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per window.

        Returns
        -------
        table : DataFrame
            ``time``, ``score``, ``std`` over splits and ``chance``; with a test also
            ``pvalue``, ``uncorrected_pvalue`` and ``significant``; and ``n_trials`` if
            it varies.
        """
        import pandas as pd

        columns = {
            "time": self.times,
            "score": self.mean_scores,
            "std": self.scores.std(axis=0),
            "chance": self.chance_by_window,
            "pvalue": self.pvalues,
            "uncorrected_pvalue": self.uncorrected_pvalues,
            "significant": self.significant,
            "n_trials": self.n_trials if np.ptp(self.n_trials) else None,
        }
        return pd.DataFrame({k: v for k, v in columns.items() if v is not None})

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: Any
    ) -> "Axes":
        """Draw the curve with its standard error, and mark the significant windows.

        The standard error has the Nadeau-Bengio correction. A triangle marks the
        earliest time, and the legend's title names the test and the null model.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure. Several curves can share one.
        name : str, default=None
            The legend's entry; by default the estimator's name.
        **kwargs : dict
            Passed to ``ax.plot``.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes drawn on.
        """
        ax = get_axes(ax)
        label = self.name if name is None else name
        has_onset = not np.isnan(self.earliest_time)
        if has_onset:
            bound = " or before" if self.reaches_first_window else ""
            label += f", from {self.earliest_time:.3g}{bound}"
        if np.ptp(self.chance_by_window):
            ax.plot(self.times, self.chance_by_window, ":", color="0.4", label="chance")
        else:
            draw_reference(ax, "chance", level=self.chance)
        draw_reference(ax, "event", time=self.event_time)
        line = draw_band(
            ax,
            self.times,
            self.mean_scores,
            error=compute_split_errors(self.scores, self.folds),
            significant=self.significant,
            label=label,
            note=format_test_label(self.test, self.null, self.detrended),
            **kwargs,
        )
        if has_onset:
            ax.plot(
                self.earliest_time,
                np.interp(self.earliest_time, self.times, self.mean_scores),
                marker="v",
                markersize=8,
                markeredgecolor="black",
                color=line.get_color(),
            )
        ax.set_xlabel(format_time_label(self.time_unit, "Time at the window's end"))
        ax.set_ylabel(format_score_label(self.scoring))
        return ax
