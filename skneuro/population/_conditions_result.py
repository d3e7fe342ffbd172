"""The result of `score_cross_condition`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.typing import Array
from .._plotting.axes import get_axes
from .._plotting.heat_maps import draw_score_matrix
from .._plotting.labels import escape_label, format_test_label
from .._results.base import BaseResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class CrossConditionScores(BaseResult):
    """Scores of decoders that are trained in some conditions and tested in others.

    Attributes
    ----------
    conditions : ndarray of shape (n_conditions,)
        The sorted conditions.
    scores : ndarray of shape (n_conditions, n_conditions)
        Rows are training conditions, and columns test conditions. The diagonal is
        cross-validated within the condition.
    held_out_scores : ndarray of shape (n_conditions,)
        The score in each condition after training on all the others.
    generalization_score : float
        Their mean: the cross-condition generalization performance (CCGP).
    standard_error : float
        Its jackknife standard error over trials.
    chance : float
        The score of the best prediction that ignores the recording.
    pvalue : float or None
        The one-sided p-value for ``generalization_score``; None without a test.
    null : str or None
        The null model of the labels; None without a test.
    scoring : str
        Name of the score.
    name : str
        Name of the estimator.
    detrended : bool
        Whether slow drift was removed. Each condition keeps its mean.
    """

    conditions: Array
    scores: Array = field(repr=False)
    held_out_scores: Array = field(repr=False)
    generalization_score: float
    standard_error: float
    chance: float
    pvalue: float | None
    null: str | None
    scoring: str
    name: str
    detrended: bool = False

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per pair of conditions.

        Returns
        -------
        table : DataFrame
            ``train_condition``, ``test_condition``, ``score`` and ``chance``.
        """
        import pandas as pd

        n_conditions = len(self.conditions)
        return pd.DataFrame(
            {
                "train_condition": np.repeat(self.conditions, n_conditions),
                "test_condition": np.tile(self.conditions, n_conditions),
                "score": self.scores.ravel(),
                "chance": self.chance,
            }
        )

    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> "Axes":
        """Draw the matrix of scores, in colors that are centered on chance.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure.
        **kwargs : dict
            Passed to ``ax.pcolormesh``.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes drawn on.
        """
        ax = get_axes(ax)
        ticks = np.arange(len(self.conditions))
        labels = [escape_label(condition) for condition in self.conditions]
        draw_score_matrix(
            ax,
            ticks,
            ticks,
            self.scores,
            chance=self.chance,
            scoring=self.scoring,
            **kwargs,
        )
        ax.set_xticks(ticks, labels)
        ax.set_yticks(ticks, labels)
        ax.set(xlabel="Test condition", ylabel="Training condition", aspect="equal")
        if label := format_test_label(None, None, self.detrended):
            ax.set_title(label, fontsize="x-small")
        ax.set_ylim(len(ticks) - 0.5, -0.5)
        return ax
