"""The result of a shuffle test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.typing import Array, Fold
from .._plotting.axes import draw_legend, get_axes
from .._plotting.labels import escape_label, format_score_label
from .._results.base import BaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_CONDITIONS = {
    "intact": "Intact",
    "train_shuffled": "Training\nshuffled",
    "both_shuffled": "Both\nshuffled",
    "label_shuffled": "Labels\nshuffled",
}


@dataclass(frozen=True, eq=False, repr=False)
class ShuffleTestResult(BaseResult):
    """The scores of :func:`shuffle_test`, and their differences.

    Attributes
    ----------
    intact : ndarray of shape (n_splits,)
        Scores with no shuffle.
    train_shuffled : ndarray of shape (n_splits,)
        Scores on intact test data after training on shuffled data; means of repeats.
    both_shuffled : ndarray of shape (n_splits,)
        Scores of the same models on shuffled test data; means of repeats.
    label_shuffled : ndarray of shape (n_splits,)
        Chance: training and test labels are permuted within strata and sessions.
    differences : dict of float
        The mean of ``intact`` minus that of ``"train_shuffled"`` and of
        ``"both_shuffled"``. Positive where correlations help.
    pvalues : dict of float
        Two-sided p-values of ``differences``: Nadeau and Bengio's t-test over splits,
        with Holm's correction for the two. NaN if there is a single split.
    alpha : float
        The level for ``significant``.
    repeats : dict of ndarray of shape (n_splits, n_repeats)
        The score of every shuffle. Repeats use the same data, so are not independent.
    residual : float
        The fraction of correlation expected to survive the shuffle, in training or test
        data, whichever is larger. Differences are understated by about as much.
    unit : {"sample", "visit"}
        The unit of permutation.
    folds : list of (ndarray, ndarray)
        The training and test indices of each split.
    name : str
        Name of the estimator.
    scoring : str
        Name of the score.
    parameters : dict
        The arguments of the analysis.
    seed : int
        The ``random_state`` that reproduces the result.
    version : str
        The version of skneuro that computed the result.

    Examples
    --------
    >>> from sklearn.naive_bayes import BernoulliNB
    >>> from skneuro import shuffle_test
    >>> from skneuro.datasets import make_plus_maze
    >>> maze = make_plus_maze(random_state=0)
    >>> result = shuffle_test(BernoulliNB(), maze.X, maze.y, groups=maze.groups)
    >>> result.pvalues["train_shuffled"]  # naive Bayes ignores correlations
    1.0
    >>> result.to_frame().shape
    (5, 4)
    """

    intact: Array
    train_shuffled: Array
    both_shuffled: Array
    label_shuffled: Array
    differences: dict[str, float]
    pvalues: dict[str, float]
    alpha: float
    repeats: dict[str, Array]
    residual: float
    unit: str
    folds: list[Fold]
    name: str
    scoring: str

    @property
    def significant(self) -> dict[str, bool]:
        """Whether each of ``pvalues`` is at most ``alpha``."""
        return {name: bool(p <= self.alpha) for name, p in self.pvalues.items()}

    def __repr__(self) -> str:
        lines = [
            f"ShuffleTestResult: {self.scoring} of {self.name}, "
            f"{len(self.folds)} splits, shuffled by {self.unit}"
        ]
        for name in _CONDITIONS:
            line = f"  {name:<15}{getattr(self, name).mean():7.3f}"
            if name in self.pvalues:
                line += f"  intact - this = {self.differences[name]:+.3f}"
                line += f", p = {self.pvalues[name]:.2g}"
            lines.append(line)
        lines.append(
            f"  About {self.residual:.0%} of correlation survives the shuffle."
        )
        return "\n".join(lines)

    def to_frame(self) -> "DataFrame":
        """Return the scores as a table.

        Returns
        -------
        frame : DataFrame of shape (n_splits, 4)
            One row per split, and one column per condition.
        """
        import pandas as pd

        scores = {name: getattr(self, name) for name in _CONDITIONS}
        return pd.DataFrame(scores).rename_axis("split")

    def plot(
        self,
        *others: Any,
        ax: "Axes | None" = None,
        name: str | None = None,
        names: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> "Axes":
        """Plot the scores of this decoder, and of others beside it.

        Small dots are splits and large ones their mean. A star marks a significant
        difference from the same decoder's intact score.

        Parameters
        ----------
        *others : ShuffleTestResult
            Results of other decoders, with the same scoring. As in every ``plot``, the
            first positional argument may instead be ``ax``.
        ax : Axes, default=None
            The axes to draw on; by default, those of a new figure.
        name : str, default=None
            The legend entry of this result; by default, the estimator's class.
        names : sequence of str, default=None
            The legend entries of all results, in place of ``name``.
        **kwargs : dict
            Passed to ``ax.plot`` for the means.

        Returns
        -------
        ax : Axes
            The axes drawn on.
        """
        from matplotlib.axes import Axes

        if others and ax is None and isinstance(others[0], Axes | None):
            return self.plot(
                *others[1:], ax=others[0], name=name, names=names, **kwargs
            )
        results = (self, *others)
        for result in others:
            if not isinstance(result, ShuffleTestResult):
                raise TypeError(
                    f"plot compares results of shuffle_test; got {type(result)}."
                )
        if len(scorings := {result.scoring for result in results}) > 1:
            raise ValueError(
                f"The results have different scorings: {sorted(scorings)}."
            )
        if names is None:
            names = [name or self.name, *(result.name for result in others)]
        if len(names) != len(results):
            raise ValueError(
                f"names has {len(names)} entries, but there are {len(results)} results."
            )
        ax = get_axes(ax)
        ticks = np.arange(len(_CONDITIONS))
        offsets = np.linspace(-0.4, 0.4, len(results) + 2)[1:-1]
        for result, label, offset in zip(results, names, offsets):
            style = {"label": escape_label(label)} | kwargs
            result._draw_scores(ax, ticks + offset, style)
        ax.set_xticks(ticks, list(_CONDITIONS.values()))
        ax.set_ylabel(format_score_label(self.scoring))
        ax.margins(0.12)
        draw_legend(ax, title=f"* differs from intact, p ≤ {self.alpha:g}")
        return ax

    def _draw_scores(self, ax: "Axes", x: Array, style: dict[str, Any]) -> None:
        scores = np.array([getattr(self, name) for name in _CONDITIONS])
        (mean_markers,) = ax.plot(x, scores.mean(axis=1), "o", **style)
        color = mean_markers.get_color()
        ax.plot(x, scores, ".", color=color, alpha=0.4, markersize=4)
        for name, star_x, star_y in zip(_CONDITIONS, x, scores.max(axis=1)):
            if self.significant.get(name):
                ax.text(star_x, star_y, "*", color=color, size=14, ha="center")
