"""A paired test between two decoders on one recording."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.containers import are_times_equal
from .._core.typing import Array, Fold
from .._inference.ttest import (
    compute_paired_pvalues,
    compute_split_errors,
)
from .._plotting.axes import draw_reference, get_axes
from .._plotting.bands import draw_band
from .._plotting.labels import format_score_label, format_time_label
from .._results.base import BaseResult, describe_parameters
from ._curve_result import DecodingCurve

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class CurveComparison(BaseResult):
    """Difference of two curves (``first - second``), with two-sided tests.

    Attributes
    ----------
    times : ndarray of shape (n_windows,)
        Time of each window's last sample.
    time_unit : {"s", "samples"}
        The unit of ``times``.
    differences : ndarray of shape (n_splits, n_windows)
        Differences between the held-out scores.
    pvalues : ndarray of shape (n_windows,)
        P-values with Holm's correction over windows.
    uncorrected_pvalues : ndarray of shape (n_windows,)
        P-values of each window alone.
    significant : ndarray of bool of shape (n_windows,)
        Where ``pvalues`` is at most ``alpha``.
    area : float
        The signed area between the curves.
    area_pvalue : float
        One p-value for the curves as a whole: that of the area.
    scoring : str
        Name of the score.
    name : str
        Names of the two estimators.
    folds : list of (ndarray, ndarray)
        Training and test indices of each split.
    """

    times: Array = field(repr=False)
    time_unit: str = field(repr=False)
    differences: Array = field(repr=False)
    pvalues: Array = field(repr=False)
    uncorrected_pvalues: Array = field(repr=False)
    significant: Array = field(repr=False)
    area: float
    area_pvalue: float
    scoring: str
    name: str
    folds: list[Fold] = field(repr=False)

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per window.

        Returns
        -------
        table : DataFrame
            ``time``, ``difference``, ``pvalue``, ``uncorrected_pvalue`` and
            ``significant``.
        """
        import pandas as pd

        return pd.DataFrame(
            {
                "time": self.times,
                "difference": self.differences.mean(axis=0),
                "pvalue": self.pvalues,
                "uncorrected_pvalue": self.uncorrected_pvalues,
                "significant": self.significant,
            }
        )

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: Any
    ) -> "Axes":
        """Draw the difference with its standard error, and mark significant windows.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.
        name : str, default=None
            The legend's entry; by default the estimators' names.
        **kwargs : dict
            Passed to ``ax.plot``.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes drawn on.
        """
        ax = get_axes(ax)
        label = f"{self.name if name is None else name}, p = {self.area_pvalue:.2g}"
        draw_reference(ax, "no difference", level=0)
        draw_band(
            ax,
            self.times,
            self.differences.mean(axis=0),
            error=compute_split_errors(self.differences, self.folds),
            significant=self.significant,
            label=label,
            **kwargs,
        )
        ax.set_xlabel(format_time_label(self.time_unit, "Time at the window's end"))
        ax.set_ylabel(f"{format_score_label(self.scoring)}, difference")
        return ax


def compare_curves(
    first: DecodingCurve, second: DecodingCurve, *, alpha: float = 0.05
) -> CurveComparison:
    """Test whether two decoders differ, from their curves on the same folds.

    The test is the paired t-test across splits with the Nadeau-Bengio correction.

    Parameters
    ----------
    first, second : DecodingCurve
        Curves of the same trials, with the same windows, folds and score.
    alpha : float, default=0.05
        Family-wise level for the significant windows.

    Returns
    -------
    comparison : CurveComparison
        ``first - second``, with ``plot`` and ``to_frame``.

    See Also
    --------
    summarize_curves : Compare over several recordings.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skneuro import LinearDecoder, compare_curves, decoding_curve
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(random_state=0)
    >>> linear, bayes = (
    ...     decoding_curve(m, data.X, data.y, times=data.times, window=15, test=None)
    ...     for m in (LinearDecoder(), GaussianNB())
    ... )
    >>> comparison = compare_curves(linear, bayes)
    >>> comparison.area > 0 and comparison.area_pvalue < 0.05
    True
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha}.")
    if first.scoring != second.scoring:
        raise ValueError(
            f"first.scoring={first.scoring!r} differs from "
            f"second.scoring={second.scoring!r}."
        )
    if not are_times_equal(first.times, second.times):
        raise ValueError(
            "The curves' times differ. Use the same times, window and step."
        )
    if len(first.folds) != len(second.folds) or not all(
        np.array_equal(a, b)
        for folds in zip(first.folds, second.folds)
        for a, b in zip(*folds)
    ):
        raise ValueError(
            "The curves' folds differ. Pass cv=first.folds for the second."
        )
    if len(first.folds) < 2:
        raise ValueError("A paired test needs at least 2 splits.")
    differences = first.scores - second.scores
    uncorrected, pvalues = compute_paired_pvalues(differences, first.folds)
    areas = np.trapezoid(differences, first.times)
    overall = areas if len(first.times) > 1 else differences[:, 0]
    return CurveComparison(
        times=first.times,
        time_unit=first.time_unit,
        parameters=describe_parameters(alpha=alpha),
        differences=differences,
        pvalues=pvalues,
        uncorrected_pvalues=uncorrected,
        significant=pvalues <= alpha,
        area=float(areas.mean()),
        area_pvalue=float(compute_paired_pvalues(overall, first.folds)[0]),
        scoring=first.scoring,
        name=f"{first.name} \N{MINUS SIGN} {second.name}",
        folds=first.folds,
    )
