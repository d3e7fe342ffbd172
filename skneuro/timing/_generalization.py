"""Temporal generalization: train at one time, test at every other."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.scoring import get_scoring_name
from .._core.sklearn_private import validate_params
from .._core.typing import Array, Data, Estimator, Seed
from .._core.validation import as_trials, check_data
from .._evaluation.chance import compute_baseline_scores
from .._evaluation.generalization import compute_generalization_pvalues
from .._evaluation.options import ANALYSIS_CONSTRAINTS, AnalysisOptions
from .._evaluation.significance import run_significance_test
from .._evaluation.task import make_task
from .._plotting.axes import get_axes
from .._plotting.heat_maps import draw_score_matrix
from .._plotting.labels import format_test_label, format_time_label
from .._results.base import BaseResult, describe_parameters
from ._task import partition_time_axis

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_SCORES = 2**29  # 4 GiB of float64


@dataclass(frozen=True, eq=False)
class TemporalGeneralization(BaseResult):
    """Cross-validated scores for every pair of training and test time.

    Attributes
    ----------
    times : ndarray of shape (n_windows,)
        Time of each window's last sample.
    scores : ndarray of shape (n_splits, n_windows, n_windows)
        Each split's share of the pooled score, by training window and then test window.
    chance : float
        The chance level, as in :class:`DecodingCurve`.
    scoring : str
        Name of the score.
    time_unit : {"s", "samples"}
        The unit of ``times``.
    test, null : str or None
        The test of the diagonal, and its null model.
    pvalues : ndarray of shape (n_windows, n_windows) or None
        One-sided p-values under family-wise control; None without a test.
    significant : ndarray of bool of shape (n_windows, n_windows) or None
        Where ``pvalues`` is at most ``alpha``.
    detrended : bool
        Whether slow drift was removed.
    parameters, seed, version : dict, int, str
        The arguments, the ``random_state`` and the skneuro version of the analysis.
    """

    times: Array = field(repr=False)
    scores: Array = field(repr=False)
    chance: float
    scoring: str
    time_unit: str = field(repr=False)
    test: str | None = None
    null: str | None = None
    pvalues: Array | None = field(default=None, repr=False)
    significant: Array | None = field(default=None, repr=False)
    detrended: bool = False

    @property
    def mean_scores(self) -> Array:
        """The mean over splits, of shape (n_windows, n_windows)."""
        return self.scores.mean(axis=0)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per pair of windows.

        Returns
        -------
        table : DataFrame
            ``train_time``, ``test_time``, ``score`` and ``std`` over splits; with a
            test also ``pvalue`` and ``significant``.
        """
        import pandas as pd

        train_times, test_times = np.meshgrid(self.times, self.times, indexing="ij")
        columns = {
            "train_time": train_times,
            "test_time": test_times,
            "score": self.mean_scores,
            "std": self.scores.std(axis=0),
            "pvalue": self.pvalues,
            "significant": self.significant,
        }
        return pd.DataFrame({k: v.ravel() for k, v in columns.items() if v is not None})

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        event_time: float | None = None,
        **kwargs: Any,
    ) -> "Axes":
        """Draw the matrix around chance, and outline the significant entries.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.
        event_time : float, default=None
            A time to mark on both axes.
        **kwargs : dict
            Passed to ``ax.pcolormesh``.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes drawn on.
        """
        ax = get_axes(ax)
        draw_score_matrix(
            ax,
            self.times,
            self.times,
            self.mean_scores,
            chance=self.chance,
            scoring=self.scoring,
            significant=self.significant,
            **kwargs,
        )
        if label := format_test_label(self.test, self.null, self.detrended):
            note = ";\njackknife off the diagonal" if self.test else ""
            ax.set_title(label + note, fontsize="x-small")
        if event_time is not None:
            for draw in (ax.axhline, ax.axvline):
                draw(event_time, color="black", linestyle="--", linewidth=1)
        ax.set(
            xlabel=format_time_label(self.time_unit, "Test time"),
            ylabel=format_time_label(self.time_unit, "Training time"),
            aspect="equal",
        )
        return ax


@validate_params(ANALYSIS_CONSTRAINTS, prefer_skip_nested_validation=False)
def temporal_generalization(
    estimator: Estimator,
    X: Data,
    y: Data,
    *,
    times: Data = None,
    window: int = 1,
    step: int | None = None,
    reduce: str | None = None,
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
    cv: Any = 10,
    scoring: Any = "balanced_accuracy",
    test: str | None = None,
    null: Any = "auto",
    n_permutations: int = 1000,
    alpha: float = 0.05,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> TemporalGeneralization:
    """Cross-validate one model per window, and test each on every window.

    A stable neural code fills a square of the matrix. A code that changes over time is
    confined to the diagonal, which is the decoding curve.

    Parameters
    ----------
    estimator : estimator
        Any classifier or regressor, Pipeline or search.
    X : array-like of shape (n_trials, n_channels, n_times), or mne.Epochs
        The trials.
    y : array-like of shape (n_trials,) or (n_trials, n_outputs)
        Class labels, or a regressor's targets.
    times : array-like of shape (n_times,), default=None
        Time of each sample in seconds; by default that of ``X``, or else its index.
    window : int, default=1
        Samples in each window.
    step : int, default=None
        Samples between the starts of windows; by default ``window``.
    reduce : {"mean", "sum"}, default=None
        Reduces each window to one value per channel.
    groups, sessions, trial_times, confounds : array-like, default=None
        The design, as in :func:`decoding_curve`.
    cv : int, splitter or iterable of (train, test), default=10
        As in :func:`decoding_curve`.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer. For a regressor the default stands for ``"r2"``.
    test : {"auto", "permutation", "corrected_t", "t_fdr"} or None, default=None
        The test of the diagonal, as in :func:`decoding_curve`. Each pair of significant
        windows is then tested by a jackknife, which repeats the cross-validation of
        those windows ten times. None skips both.
    null : str, callable or array-like, default="auto"
        The null model of the diagonal, as in :func:`decoding_curve`.
    n_permutations : int, default=1000
        Number of surrogates.
    alpha : float, default=0.05
        Family-wise level of the one-sided tests.
    flatten : bool or "auto", default="auto"
        Whether to hand windows to the estimator as 2-D arrays. ``"auto"`` does unless
        it has the ``three_d_array`` tag.
    params : dict, default=None
        Passed to the estimator's ``fit``. Values given per trial are split.
    n_jobs : int, default=None
        Number of parallel jobs.
    random_state : int, RandomState instance or None, default=None
        Seeds the surrogates, and the estimator if its own seed is None.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    matrix : TemporalGeneralization
        The scores, at most 4 GiB of them, with ``plot`` and ``to_frame``.

    Examples
    --------
    >>> from skneuro import LinearDecoder, temporal_generalization
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(random_state=0)
    >>> matrix = temporal_generalization(
    ...     LinearDecoder(), data.X, data.y, times=data.times, window=5
    ... )
    >>> matrix.scores.shape
    (10, 30, 30)
    """
    arguments = locals().copy()
    options = AnalysisOptions.from_arguments(arguments)
    trials = as_trials(check_data(X))
    windows, axis = partition_time_axis(X, trials.shape, times, window, step)
    task = make_task(estimator, trials, y, options, windows=windows)
    if (n_scores := len(task.folds) * len(axis.times) ** 2) > _MAX_SCORES:
        raise ValueError(
            f"{len(axis.times)} windows and {len(task.folds)} splits need "
            f"{n_scores / 2**27:.1f} GiB of scores; the limit is 4 GiB. Increase step."
        )
    diagonal = None if test is None else run_significance_test(task)
    result = TemporalGeneralization(
        times=axis.times,
        scores=task.compute_scores(generalize=True).shares[0, 0],
        chance=float(compute_baseline_scores(task).mean()),
        scoring=get_scoring_name(task.options.scoring),
        time_unit=axis.unit,
        detrended=task.is_detrended,
        parameters=describe_parameters(**arguments),
        seed=options.seed,
    )
    if diagonal is None:
        return result
    pvalues = compute_generalization_pvalues(task, result.mean_scores, diagonal)
    return replace(
        result,
        chance=diagonal.chance,
        test=diagonal.test,
        null=diagonal.null,
        pvalues=pvalues,
        significant=pvalues <= alpha,
    )
