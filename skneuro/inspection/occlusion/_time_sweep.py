"""Occlusion over time alone, for choosing a window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.containers import get_axis_labels
from ..._core.scoring import get_scoring_name
from ..._core.sklearn_private import validate_params
from ..._core.typing import Array, Data, Estimator, Seed
from ..._core.validation import check_times
from ..._core.windows import make_windows
from ..._evaluation.options import POSITIVE_INTEGER, AnalysisOptions
from ..._plotting.axes import draw_legend, get_axes
from ..._plotting.bands import draw_band
from ..._plotting.labels import format_score_label
from ..._results.base import BaseResult, describe_parameters
from .._inputs import check_trials
from .._time_axis import draw_event_line, set_time_label
from ._splits import Occlusion
from ._sweep import SWEEP_CONSTRAINTS, compute_sweep_scores, make_sweep_task

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class TimeSweep(BaseResult):
    """The result of :func:`time_sweep`.

    Attributes
    ----------
    widths : ndarray of shape (n_widths,)
        The lengths of window, in samples.
    times : ndarray of shape (n_times,)
        Time of each sample.
    score_sums : ndarray of shape (n_widths, n_times)
        Sum of the scores of the windows that leave each time point visible. It is high
        where the point matters, and is comparable only between points that equally
        many windows hide.
    importances : ndarray of shape (n_widths, n_times)
        Mean drop in score of the windows that hide each time point; NaN if none does.
        It is comparable between all points and widths.
    split_importances : ndarray of shape (n_splits, n_widths, n_times)
        The same in each split.
    score : float
        Mean held-out score of the intact model.
    scoring : str
        The name of the score.
    in_seconds : bool
        Whether ``times`` are seconds, or else count samples.
    detrended : bool
        Whether slow drift was removed.
    """

    widths: Array
    times: Array
    score_sums: Array
    importances: Array
    split_importances: Array
    score: float
    scoring: str
    in_seconds: bool
    detrended: bool = False

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: str = "importance",
        event_time: float | str | None = "auto",
        **kwargs: Any,
    ) -> "Axes":
        """Draw one curve per width.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default a new figure.
        kind : {"importance", "score_sum"}, default="importance"
            Importances, with their standard deviation over splits; or score sums, each
            scaled to run from 0 to 1, since their level follows the number of windows.
        event_time : float, "auto" or None, default="auto"
            Where to draw the event. "auto" is 0, when the trial's times reach it.
        **kwargs : dict
            Passed to :meth:`~matplotlib.axes.Axes.plot`.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes.
        """
        if kind not in ("importance", "score_sum"):
            raise ValueError(f"kind must be 'importance' or 'score_sum'; got {kind!r}.")
        ax = get_axes(ax)
        stds = self.split_importances.std(axis=0)
        for index, width in enumerate(self.widths):
            if kind == "importance":
                values, error = self.importances[index], stds[index]
            else:
                sums = self.score_sums[index]
                values, error = (sums - sums.min()) / (np.ptp(sums) or 1), None
            style = {"label": width} | kwargs
            draw_band(ax, self.times, values, error=error, significant=None, **style)
        ax.axhline(0, color="gray", linewidth=0.8)
        draw_event_line(ax, event_time, self.times if self.in_seconds else None)
        drop_label = format_score_label(self.scoring, "drop in ")
        ax.set_ylabel(drop_label if kind == "importance" else "Score sum, scaled")
        set_time_label(ax, self.in_seconds)
        draw_legend(ax, title="Window (samples)" + ", drift removed" * self.detrended)
        return ax

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with one row per width and time point.

        Returns
        -------
        frame : DataFrame
            Columns ``width``, ``time``, ``score_sum``, ``importance`` and ``std``.
        """
        import pandas as pd

        return pd.DataFrame(
            {
                "width": self.widths.repeat(len(self.times)),
                "time": np.tile(self.times, len(self.widths)),
                "score_sum": self.score_sums.ravel(),
                "importance": self.importances.ravel(),
                "std": self.split_importances.std(axis=0).ravel(),
            }
        )


@validate_params(
    {
        **SWEEP_CONSTRAINTS,
        "widths": [POSITIVE_INTEGER, "array-like"],
    },
    prefer_skip_nested_validation=False,
)
def time_sweep(
    estimator: Estimator,
    X: Data,
    y: Data,
    *,
    widths: Any,
    step: int | None = None,
    times: Data = None,
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    baseline: str = "mean",
    cv: Any = 5,
    scoring: Any = None,
    null: Any = "auto",
    n_repeats: int = 5,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> TimeSweep:
    """Hide all channels in each window, for several lengths of window.

    The shortest window whose removal still lowers the score suits
    :class:`RegionTimeOccluder`. One set of fits serves all lengths.

    Parameters
    ----------
    estimator : estimator
        A classifier or regressor, Pipeline or search.
    X : array-like of shape (n_trials, n_channels, n_times)
        Trials, or ``mne.Epochs``.
    y : array-like of shape (n_trials,) or (n_trials, n_outputs)
        Class labels, or continuous targets.
    widths : int or array-like of shape (n_widths,)
        The lengths of window to compare, in samples.
    step : int, default=None
        Samples between the starts of windows; by default each window's length.
    times : array-like of shape (n_times,), default=None
        Seconds, to label the result. By default those that ``X`` carries, or the index.
    groups : array-like of shape (n_trials,), default=None
        Trials that a split keeps together.
    sessions : array-like of shape (n_trials,), default=None
        Recording session of each trial. The baseline comes from the same session.
    trial_times : array-like of shape (n_trials,), default=None
        When each trial was recorded, if the rows are not in that order.
    baseline : {"mean", "zero", "permutation"}, default="mean"
        What replaces hidden data, as in :class:`RegionTimeOccluder`.
    cv : int, splitter, iterable of splits or "prefit", default=5
        With "prefit" the estimator is already fitted, on other trials.
    scoring : str or callable, default=None
        By default that of :class:`RegionTimeOccluder`.
    null : str, callable or array-like, default="auto"
        As in :func:`decoding_curve`. It decides the folds and the removal of drift.
    n_repeats : int, default=5
        Permutations to average in each split, for ``baseline="permutation"``.
    flatten : bool or "auto", default="auto"
        Whether the estimator gets trials as 2-D rows. "auto" reads its tags.
    params : dict, default=None
        Passed to the estimator's ``fit``.
    n_jobs : int, default=None
        Number of parallel jobs.
    random_state : int, RandomState instance or None, default=None
        Seeds the permutations, and each ``random_state`` that the estimator leaves at
        None.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    sweep : TimeSweep
        The score sum and the importance of each time point, for each width.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skneuro import time_sweep
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 20))
    >>> y = np.arange(100) % 2
    >>> X[y == 1, :, 10:15] += 1
    >>> sweep = time_sweep(LogisticRegression(), X, y, widths=[5, 10])
    >>> sweep.score_sums.shape
    (2, 20)
    >>> sweep.times[sweep.importances[0] > 0.1]
    array([10., 11., 12., 13., 14.])
    """
    arguments = locals().copy()
    given_times = get_axis_labels(X)[0] if times is None else times
    trials = check_trials(X, estimator if isinstance(cv, str) else None)
    times = check_times(given_times, trials.shape)
    widths = np.array(widths, ndmin=1)
    if widths.ndim != 1 or widths.dtype.kind not in "iu" or min(widths, default=0) < 1:
        raise ValueError(
            f"widths counts samples, so it must hold positive integers; got {widths}."
        )
    windows_by_width = [
        make_windows(len(times), width, step, keep_short=True)
        for width in widths.tolist()
    ]
    options = AnalysisOptions.from_arguments(arguments)
    scores = compute_sweep_scores(
        make_sweep_task(estimator, trials, y, options),
        Occlusion(baseline, n_repeats, keeps_cell=False, seed=options.seed),
        scoring,
        [np.arange(trials.shape[1])],
        np.concatenate(windows_by_width),
        fits_all_trials=False,
    )

    split_points = np.cumsum([len(windows) for windows in windows_by_width])
    scores_by_width = np.split(scores.occluded_scores[:, 0].mean(axis=0), split_points)
    drops_by_width = np.split(scores.importances[:, 0], split_points, axis=1)
    score_sums = np.empty((len(widths), len(times)))
    importances = np.empty((len(scores.intact_scores), *score_sums.shape))
    for index, windows in enumerate(windows_by_width):
        window_scores = scores_by_width[index]
        hidden_sums = _sum_over_windows(window_scores, windows, len(times))
        score_sums[index] = window_scores.sum() - hidden_sums
        drop_sums = _sum_over_windows(drops_by_width[index], windows, len(times))
        window_counts = _sum_over_windows(np.ones(len(windows)), windows, len(times))
        with np.errstate(invalid="ignore"):
            importances[:, index] = drop_sums / window_counts
    return TimeSweep(
        widths=widths,
        times=times,
        score_sums=score_sums,
        importances=importances.mean(axis=0),
        split_importances=importances,
        score=float(scores.intact_scores.mean()),
        scoring=get_scoring_name(scores.scoring),
        in_seconds=given_times is not None,
        detrended=scores.detrended,
        parameters=describe_parameters(**arguments),
        seed=options.seed,
    )


def _sum_over_windows(values: Array, windows: Array, n_times: int) -> Array:
    """Sum ``values``, (..., n_windows), over the windows that contain each sample."""
    sums = np.zeros((*values.shape[:-1], n_times))
    for index, (start, stop) in enumerate(windows):
        sums[..., start:stop] += values[..., index, np.newaxis]
    return sums
