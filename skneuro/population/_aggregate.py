"""The mean decoding curve of several recordings, its test and its latency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.containers import are_times_equal
from .._core.labels import encode_groups
from .._core.seeds import make_rng, resolve_seed
from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Array, Data, Seed
from .._inference.group import (
    compute_group_null_pvalues,
    compute_group_t_pvalues,
    compute_half_peak_latency,
    compute_t_interval,
    draw_bootstrap_counts,
    draw_latency_errors,
)
from .._inference.ttest import compute_split_errors, compute_standard_error
from .._plotting.axes import draw_reference, get_axes
from .._plotting.bands import draw_band
from .._plotting.labels import format_score_label, format_time_label
from .._results.base import BaseResult, describe_parameters
from ..timing._curve_result import DecodingCurve
from ..timing._summary import Curves, check_same_attributes, index_curves_by_name
from ._drawing import draw_interval_row

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class AggregateCurve(BaseResult):
    """The mean decoding curve of several recordings.

    Attributes
    ----------
    times : ndarray of shape (n_windows,)
        Time of each window.
    scores : ndarray of shape (n_recordings, n_windows)
        The curve of each recording.
    baselines : ndarray of shape (n_recordings, n_windows)
        The mean of each recording's null distribution, or else its chance level.
    recordings : list of str or None
        The keys of the dict of curves; None for a list.
    subjects : list of str or None
        The subject of each recording.
    pvalues, uncorrected_pvalues : ndarray of shape (n_windows,)
        One-sided p-values, with and without the family-wise correction over windows.
    significant : ndarray of bool of shape (n_windows,)
        Where ``pvalues`` is at most ``alpha``.
    latency : float
        When the mean curve rises through half of its peak above the baseline. NaN if no
        window is significant.
    latency_interval : tuple of float
        Its confidence interval, with a coverage of ``1 - alpha``, limited to ``times``.
    test : {"permutation", "corrected_t"}
        The test that was run.
    alpha : float
        Its level.
    event_time : float or None
        Time of the event, if all curves have the same.
    time_unit : str
        The unit of ``times``.
    scoring : str
        Name of the score.
    name : str
        Name of the first curve.
    """

    times: Array = field(repr=False)
    scores: Array = field(repr=False)
    baselines: Array = field(repr=False)
    recordings: list[str] | None = field(repr=False)
    subjects: list[str] | None = field(repr=False)
    pvalues: Array = field(repr=False)
    uncorrected_pvalues: Array = field(repr=False)
    significant: Array = field(repr=False)
    latency: float
    latency_interval: tuple[float, float]
    test: str
    alpha: float
    event_time: float | None = field(repr=False)
    time_unit: str
    scoring: str
    name: str

    @property
    def mean_scores(self) -> Array:
        """The mean over recordings, of shape (n_windows,)."""
        return self.scores.mean(axis=0)

    @property
    def sem(self) -> Array:
        """The standard error of that mean over recordings, of shape (n_windows,)."""
        return compute_standard_error(self.scores, ratio=0)

    @property
    def chance(self) -> float:
        """The mean of the baselines."""
        return float(self.baselines.mean())

    @property
    def reaches_first_window(self) -> bool:
        """Whether ``latency`` is only an upper bound, as the trials start too late."""
        return bool(self.latency == self.times[0])

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per window.

        Returns
        -------
        table : DataFrame
            ``time``, ``score``, ``sem``, ``chance``, ``pvalue``,
            ``uncorrected_pvalue`` and ``significant``.
        """
        import pandas as pd

        return pd.DataFrame(
            {
                "time": self.times,
                "score": self.mean_scores,
                "sem": self.sem,
                "chance": self.baselines.mean(axis=0),
                "pvalue": self.pvalues,
                "uncorrected_pvalue": self.uncorrected_pvalues,
                "significant": self.significant,
            }
        )

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: Any
    ) -> "Axes":
        """Draw the mean with its standard error, and markers at significant windows.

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
        draw_reference(ax, "chance", level=self.chance)
        draw_reference(ax, "event", time=self.event_time)
        label = kwargs.pop("label", self.name if name is None else name)
        draw_band(
            ax,
            self.times,
            self.mean_scores,
            error=self.sem,
            significant=self.significant,
            label=label,
            **kwargs,
        )
        ax.set_xlabel(format_time_label(self.time_unit))
        ax.set_ylabel(format_score_label(self.scoring))
        return ax

    def plot_latency(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: Any
    ) -> "Axes":
        """Draw the latency with its interval, in a new row of ``ax``.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure. Several latencies can share one.
        name : str, default=None
            The label of the row; by default the estimator's name.
        **kwargs : dict
            Passed to ``ax.plot``.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes drawn on.
        """
        ax = get_axes(ax)
        label = self.name if name is None else name
        draw_interval_row(ax, self.latency, self.latency_interval, label, **kwargs)
        ax.set_xlabel(format_time_label(self.time_unit, "Half-peak latency"))
        return ax


@validate_params(
    {
        "n_bootstrap": [Interval(Integral, 20, None, closed="left")],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def aggregate_curves(
    curves: Curves,
    *,
    subjects: Data = None,
    n_bootstrap: int = 1000,
    alpha: float = 0.05,
    random_state: Seed = None,
) -> AggregateCurve:
    """Average the curves of several recordings, test the mean and find its latency.

    The null hypothesis is that no recording carries information. The mean is compared
    with means of draws from each curve's own ``null_scores``. If a curve has none, each
    curve contributes its chance level and its corrected standard error to a t-test.

    Parameters
    ----------
    curves : list or dict of DecodingCurve
        One curve per recording, at least two, with the same times and scoring. The keys
        of a dict name the recordings.
    subjects : array-like of shape (n_recordings,) or dict, default=None
        The subject of each recording, in the order of ``curves`` or by its keys. The
        latency's interval resamples subjects, and then their recordings. Without
        ``subjects``, or with only one, it resamples the recordings.
    n_bootstrap : int, default=1000
        Number of bootstrap samples.
    alpha : float, default=0.05
        Level of the one-sided test. The interval has a coverage of ``1 - alpha``.
    random_state : int, RandomState instance or None, default=None
        Seeds the null distribution and the bootstrap.

    Returns
    -------
    group : AggregateCurve
        The mean curve, its test and its latency, with ``plot``, ``plot_latency`` and
        ``to_frame``.

    See Also
    --------
    compare_latencies : Test which of two groups leads.
    summarize_curves : The onset and the area of each recording.

    Examples
    --------
    >>> from skneuro import LinearDecoder, aggregate_curves, decoding_curve
    >>> from skneuro.datasets import make_recordings
    >>> data = make_recordings(latencies={"visual": 0.1}, random_state=0)
    >>> curves = [
    ...     decoding_curve(LinearDecoder(), X, y, times=data.times, cv=5,
    ...                    n_permutations=99, random_state=0)
    ...     for X, y in zip(data.X, data.y)
    ... ]
    >>> group = aggregate_curves(curves, subjects=data.subjects, random_state=0)
    >>> round(group.latency, 1)
    0.1
    """
    named_curves = index_curves_by_name(curves)
    _check_curves(named_curves)
    curve_list = list(named_curves.values())
    first = curve_list[0]
    subject_names = _check_subjects(subjects, list(named_curves))
    seed = resolve_seed(random_state)
    rng = make_rng(seed)

    scores = np.array([curve.mean_scores for curve in curve_list])
    baselines = np.array([_compute_baseline(curve) for curve in curve_list])
    excess = scores - baselines
    null_scores = [c.null_scores for c in curve_list if c.null_scores is not None]
    if len(null_scores) == len(curve_list):
        test = "permutation"
        # Curves with the same seed and targets were tested on the same surrogates.
        keys = [
            (curve.seed, np.asarray(curve.targets).tobytes()) for curve in curve_list
        ]
        uncorrected, pvalues = compute_group_null_pvalues(
            scores, null_scores, keys, rng
        )
    else:
        test = "corrected_t"
        uncorrected, pvalues = _run_t_test(named_curves, excess)
    significant = pvalues <= alpha

    latency = lower = upper = np.nan
    if significant.any():
        mean_excess = excess.mean(axis=0, keepdims=True)
        latency = float(compute_half_peak_latency(first.times, mean_excess)[0])
        units = encode_sampling_units(subject_names, len(curve_list))
        n_units = units.max() + 1
        counts = draw_bootstrap_counts(units, n_bootstrap, rng)
        errors = draw_latency_errors(first.times, excess, counts, n_units)
        interval = compute_t_interval(latency, errors.std(), n_units - 1, alpha)
        lower, upper = np.clip(interval, first.times[0], first.times[-1]).tolist()
    has_one_event = all(curve.event_time == first.event_time for curve in curve_list)
    return AggregateCurve(
        times=first.times,
        scores=scores,
        baselines=baselines,
        recordings=list(map(str, named_curves))
        if isinstance(curves, Mapping)
        else None,
        subjects=subject_names,
        pvalues=pvalues,
        uncorrected_pvalues=uncorrected,
        significant=significant,
        latency=latency,
        latency_interval=(lower, upper),
        test=test,
        alpha=alpha,
        event_time=first.event_time if has_one_event else None,
        time_unit=first.time_unit,
        scoring=first.scoring,
        name=first.name,
        parameters=describe_parameters(n_bootstrap=n_bootstrap, alpha=alpha),
        seed=seed,
    )


def encode_sampling_units(subjects: Sequence[str] | None, n_recordings: int) -> Array:
    """Return each recording's subject code, or its index if there is one subject."""
    if subjects is None or len(set(subjects)) == 1:
        return np.arange(n_recordings)
    return np.unique(subjects, return_inverse=True)[1]


def _check_curves(curves: dict[Any, DecodingCurve]) -> None:
    if len(curves) < 2:
        raise ValueError("curves must hold at least 2 recordings; got 1.")
    check_same_attributes(list(curves.values()), "scoring", "time_unit")
    first_name, first = next(iter(curves.items()))
    for name, curve in curves.items():
        if not are_times_equal(curve.times, first.times):
            raise ValueError(
                f"The curves differ in times: {_describe_times(name, curve)}, but "
                f"{_describe_times(first_name, first)}."
            )


def _describe_times(name: Any, curve: DecodingCurve) -> str:
    first, last = curve.times[[0, -1]]
    return f"curves[{name!r}] has {len(curve.times)} from {first:g} to {last:g}"


def _check_subjects(subjects: Data, recordings: list[Any]) -> list[str] | None:
    """Return the name of each recording's subject."""
    if subjects is None:
        return None
    # A pandas Series whose index holds the recordings' names is read like a dict.
    is_named = isinstance(subjects, Mapping) or (
        hasattr(subjects, "keys")
        and recordings != list(range(len(recordings)))
        and set(recordings) <= set(subjects.keys())
    )
    if is_named:
        if missing := [name for name in recordings if name not in subjects]:
            raise ValueError(f"subjects has no entry for the recordings {missing}.")
        subjects = [subjects[name] for name in recordings]
    if np.shape(subjects) != (len(recordings),):
        raise ValueError(
            f"subjects has shape {np.shape(subjects)}, but there are {len(recordings)} "
            "curves. It needs one entry per curve."
        )
    encode_groups(subjects, len(recordings), "subjects")  # Rejects missing values.
    return [str(subject) for subject in subjects]


def _compute_baseline(curve: DecodingCurve) -> Array:
    if curve.null_scores is None:
        return curve.chance_by_window
    return curve.null_scores.mean(axis=0)


def _run_t_test(curves: dict[Any, DecodingCurve], excess: Array) -> tuple[Array, Array]:
    standard_errors = []
    for name, curve in curves.items():
        if (errors := compute_split_errors(curve.scores, curve.folds)) is None:
            raise ValueError(
                f"curves[{name!r}] has one split, and so no standard error. Compute "
                "every curve with test='permutation'."
            )
        standard_errors.append(errors)
    dofs = np.array([len(curve.scores) - 1 for curve in curves.values()])
    return compute_group_t_pvalues(excess, np.array(standard_errors), dofs)
