"""The hidden states of a recurrent decoder, projected and followed over time."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from ..._core.containers import get_axis_labels
from ..._core.hashing import find_training_trials
from ..._core.labels import check_targets, encode_classes
from ..._core.parallel import iter_batch_slices
from ..._core.scoring import get_scoring_name
from ..._core.sklearn_private import Interval, StrOptions, validate_params
from ..._core.typing import Array, Data, Estimator, Fold
from ..._core.unwrapping import apply_transformers, unwrap_with_method
from ..._core.validation import check_times
from ..._core.warning import warn_caller
from ..._evaluation.options import AnalysisOptions
from ..._evaluation.task import make_task
from ..._results.base import BaseResult, describe_parameters
from .._inputs import check_trials
from .._time_axis import draw_event_line, set_time_label
from ._drawing import draw_component, draw_score_strip, get_component_axes
from ._projections import fit_lda, fit_pca
from ._temporal_score import (
    RECURRENT_HINT,
    SCORING_CONSTRAINTS,
    resolve_temporal_scoring,
    temporal_score,
)

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_N_COMPONENTS = 3


@dataclass(frozen=True, eq=False)
class HiddenTrajectories(BaseResult):
    """The result of :func:`hidden_trajectories`.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        Time of each sample.
    classes : ndarray of shape (n_classes,)
        The labels of the trials shown; for a regressor, each group's mean target.
    means, stds : ndarray of shape (n_classes, n_components, n_times)
        Mean and standard deviation of each class's trajectories.
    trajectories : ndarray of shape (n_shown, n_components, n_times)
        The projected states of each trial shown. Discriminants have about unit
        variance over trials, at each time point.
    labels : ndarray of shape (n_shown,)
        The class of each.
    shown : ndarray of shape (n_shown,)
        Their indices into ``X``. The projection was fitted on other trials.
    scores : ndarray of shape (n_times,)
        The :func:`temporal_score` of the trials shown.
    scoring : str
        The name of the score.
    method : {"pca", "lda"}
        The projection.
    explained_variance_ratio : ndarray of shape (n_components,) or None
        For PCA, each component's share of the variance in the trials it was fitted on.
    in_seconds : bool
        Whether ``times`` are seconds, or else count samples.
    """

    times: Array
    classes: Array
    means: Array
    stds: Array
    trajectories: Array
    labels: Array
    shown: Array
    scores: Array
    scoring: str
    method: str
    explained_variance_ratio: Array | None
    in_seconds: bool

    def plot(self, ax: Any = None, **kwargs: Any) -> "HiddenStateDisplay":
        """Draw the trajectories under a color bar of the temporal score.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or sequence of them, default=None
            One axes for each component to draw. By default a new figure.
        **kwargs : dict
            Passed to :meth:`HiddenStateDisplay.plot`.

        Returns
        -------
        display : HiddenStateDisplay
            The artists.
        """
        return HiddenStateDisplay(self).plot(ax, **kwargs)

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with one row per class, component and time point.

        Returns
        -------
        frame : DataFrame
            Columns ``label``, ``component``, ``time``, ``mean``, ``std`` and ``score``.
        """
        import pandas as pd

        label, component, sample = np.indices(self.means.shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "label": self.classes[label],
                "component": component,
                "time": self.times[sample],
                "mean": self.means.ravel(),
                "std": self.stds.ravel(),
                "score": self.scores[sample],
            }
        )


@validate_params(
    {
        "method": [StrOptions({"pca", "lda"})],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "cv": ["cv_object"],
        "scoring": SCORING_CONSTRAINTS,
        "n_bins": [Interval(Integral, 2, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)
def hidden_trajectories(
    estimator: Estimator,
    X: Data,
    y: Data,
    *,
    method: str = "pca",
    n_components: int | None = None,
    times: Data = None,
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    cv: Any = 2,
    scoring: Any = None,
    n_bins: int = 3,
) -> HiddenTrajectories:
    """Project a recurrent decoder's hidden states, and follow each class over time.

    The projection is fitted on one part of the trials and the others are shown, because
    LDA overfits: it separates the classes of its own training trials even in noise. The
    network does so too, so trials that it was trained on are never shown.

    Parameters
    ----------
    estimator : estimator
        Fitted, with ``hidden_states``; or a Pipeline or search that ends in one.
    X : array-like of shape (n_trials, n_channels, n_times)
        Trials, or ``mne.Epochs``. Pass trials that the estimator was not fitted on.
    y : array-like of shape (n_trials,) or (n_trials, n_outputs)
        Their labels or targets.
    method : {"pca", "lda"}, default="pca"
        Principal components, the same at all times; or shrinkage LDA at each time
        point, with signs aligned over time.
    n_components : int, default=None
        By default three, or as many as there are: LDA has one fewer than the classes.
    times : array-like of shape (n_times,), default=None
        Seconds, to label the result. By default those that ``X`` carries, or the index.
    groups, sessions, trial_times : array-like of shape (n_trials,), default=None
        The design, from which the split is chosen as in :func:`decoding_curve`.
    cv : int, splitter or iterable of splits, default=2
        Its first split is used: the projection is fitted on the training part, and the
        test part is shown. To show every held-out trial, pass all trials, and the
        estimator's own split as ``[(train, test)]``.
    scoring : str or scorer, default=None
        For the :func:`temporal_score`.
    n_bins : int, default=3
        For a regressor, the classes are this many quantile ranges of its first target.

    Returns
    -------
    result : HiddenTrajectories
        The trajectories, and the temporal score of the same trials.

    Warns
    -----
    UserWarning
        If the network was trained on trials of the test part. They are left out; if too
        few remain, a copy of the network is trained on the training part and shown.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import RNNClassifier, hidden_trajectories
    >>> X = np.random.default_rng(0).normal(size=(200, 3, 10))
    >>> y = np.arange(200) % 2
    >>> X[y == 1, :, 5:] += 3
    >>> rnn = RNNClassifier(hidden_size=8, random_state=0).fit(X[:100], y[:100])
    >>> result = hidden_trajectories(rnn, X[100:], y[100:], method="lda")
    >>> result.trajectories.shape, result.means.shape
    ((50, 1, 10), (2, 1, 10))
    """
    options = AnalysisOptions.from_arguments(locals() | {"scoring": None})
    steps, model = unwrap_with_method("hidden_states", estimator, RECURRENT_HINT)
    given_times = get_axis_labels(X)[0] if times is None else times
    X = check_trials(X, estimator)
    times = check_times(given_times, X.shape)
    if is_classifier(model):
        classes, codes = encode_classes(y, len(X))
        y = classes[codes]
    else:
        y = check_targets(y, len(X))
        classes, codes = _bin_by_quantile(y.reshape(len(y), -1)[:, 0], n_bins)
    train, test = map(np.sort, make_task(estimator, X, y, options).folds[0])
    X = np.asarray(apply_transformers(steps, X))
    model, shown = _drop_training_trials(model, X, y, codes, (train, test))

    _, n_units, n_times = model.hidden_states(X[:1]).shape
    if n_times != len(times):
        raise ValueError(
            f"The Pipeline turns {len(times)} time points into {n_times}. Pass its "
            "last step, with the transformed trials and their times."
        )
    max_components = n_units if method == "pca" else min(n_units, len(classes) - 1)
    n_components = n_components or min(_DEFAULT_N_COMPONENTS, max_components)
    if n_components > max_components:
        raise ValueError(
            f"n_components={n_components}, but {method.upper()} of {n_units} units and "
            f"{len(classes)} classes has at most {max_components}."
        )

    def iter_states(trials: Array) -> Iterator[tuple[Array, Array]]:
        for batch in iter_batch_slices(len(trials), 8 * n_units * n_times):
            yield model.hidden_states(X[trials[batch]]), codes[trials[batch]]

    if method == "pca":
        projection = fit_pca(iter_states(train), n_components)
    else:
        class_counts = np.bincount(codes[train])
        projection = fit_lda(iter_states(train), class_counts, n_components)
    trajectories = np.concatenate(
        [projection.project_states(states) for states, _ in iter_states(shown)]
    )
    shown_codes = np.unique(codes[shown])
    by_class = [trajectories[codes[shown] == code] for code in shown_codes]
    return HiddenTrajectories(
        times=times,
        classes=classes[shown_codes],
        means=np.array([values.mean(axis=0) for values in by_class]),
        stds=np.array([values.std(axis=0) for values in by_class]),
        trajectories=trajectories,
        labels=classes[codes[shown]],
        shown=shown,
        scores=temporal_score(model, X[shown], y[shown], scoring=scoring),
        scoring=get_scoring_name(resolve_temporal_scoring(scoring, model)),
        method=method,
        explained_variance_ratio=projection.explained_variance_ratio,
        in_seconds=given_times is not None,
        parameters=describe_parameters(
            estimator=estimator,
            X=X,
            n_components=n_components,
            groups=groups,
            cv=cv,
            n_bins=n_bins,
        ),
    )


def _bin_by_quantile(target: Array, n_bins: int) -> tuple[Array, Array]:
    """Return the mean target in each quantile range, and each trial's range."""
    edges = np.quantile(target, np.arange(1, n_bins) / n_bins)
    _, codes = encode_classes(np.searchsorted(edges, target), len(target))
    return np.bincount(codes, target) / np.bincount(codes), codes


def _drop_training_trials(
    model: Estimator, X: Array, y: Array, codes: Array, fold: Fold
) -> tuple[Estimator, Array]:
    """Return a network, and the test trials of ``fold`` that it was not trained on."""
    train, test = fold
    is_training_trial = find_training_trials(model, X)[test]
    if not is_training_trial.any():
        return model, test
    message = (
        f"The network was trained on {is_training_trial.sum()} of the {len(test)} "
        "trials to show, and would separate their classes even in noise."
    )
    new_trials = test[~is_training_trial]
    class_counts = np.bincount(codes[new_trials], minlength=codes.max() + 1)
    # A standard deviation needs two trials of each class.
    if class_counts[codes[test]].min() >= 2:
        warn_caller(f"{message} They are left out.")
        return model, new_trials
    warn_caller(
        f"{message} The result shows a copy that is trained on the other {len(train)} "
        "trials. To show the network itself, pass trials that it was not trained on."
    )
    return clone(model).fit(X[train], y[train]), test


class HiddenStateDisplay:
    """Each class's hidden state over time, under a color bar of the temporal score.

    Lines are class means, and bands one standard deviation over trials. Create it with
    :meth:`from_estimator`, or with :meth:`HiddenTrajectories.plot`.

    Parameters
    ----------
    trajectories : HiddenTrajectories
        The result of :func:`hidden_trajectories`.

    Attributes
    ----------
    lines_ : list of list of matplotlib.lines.Line2D
        For each component drawn, the line of each class.
    score_mesh_ : matplotlib.collections.QuadMesh
        The temporal score.
    colorbar_ : matplotlib.colorbar.Colorbar
        Its color scale.
    axes_ : list of matplotlib.axes.Axes
        One per component drawn.
    score_ax_ : matplotlib.axes.Axes
        The strip above the first.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import HiddenStateDisplay, RNNClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 3, 10))
    >>> y = np.arange(200) % 2
    >>> X[y == 1, :, 5:] += 3
    >>> rnn = RNNClassifier(hidden_size=8, random_state=0).fit(X[:100], y[:100])
    >>> display = HiddenStateDisplay.from_estimator(rnn, X[100:], y[100:])
    >>> len(display.axes_)
    3
    """

    def __init__(self, trajectories: HiddenTrajectories) -> None:
        self.trajectories = trajectories

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: Data,
        *,
        ax: Any = None,
        event_time: float | str | None = "auto",
        score_range: tuple[float, float] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Compute and plot the trajectories of a fitted recurrent decoder.

        Parameters
        ----------
        estimator : estimator
            Fitted, with ``hidden_states``; or a Pipeline or search that ends in one.
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials that the estimator was not fitted on.
        y : array-like of shape (n_trials,) or (n_trials, n_outputs)
            Their labels or targets.
        ax : matplotlib.axes.Axes or sequence of them, default=None
            As in :meth:`plot`.
        event_time : float, "auto" or None, default="auto"
            As in :meth:`plot`.
        score_range : (float, float), default=None
            As in :meth:`plot`.
        **kwargs : dict
            Passed to :func:`hidden_trajectories`, such as ``method`` and ``times``.

        Returns
        -------
        display : HiddenStateDisplay
            The values and the artists.
        """
        display = cls(hidden_trajectories(estimator, X, y, **kwargs))
        return display.plot(ax, event_time=event_time, score_range=score_range)

    def plot(
        self,
        ax: Any = None,
        *,
        event_time: float | str | None = "auto",
        score_range: tuple[float, float] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the trajectories and the temporal score.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or sequence of them, default=None
            The first components are drawn, one in each. By default a new figure holds
            all.
        event_time : float, "auto" or None, default="auto"
            Where to draw the event. "auto" is 0, when the trial's times reach it.
        score_range : (float, float), default=None
            Ends of the color scale. By default 1 / n_classes to 1 for accuracy, and
            the range of the values for other scores.
        **kwargs : dict
            Passed to :meth:`~matplotlib.axes.Axes.plot` for each line.

        Returns
        -------
        display : HiddenStateDisplay
            This object, with its artists.
        """
        result = self.trajectories
        axes = get_component_axes(ax, result.means.shape[1])
        self.lines_ = [
            draw_component(axis, result, component, **kwargs)
            for component, axis in enumerate(axes)
        ]
        self.score_mesh_, self.colorbar_ = draw_score_strip(
            axes[0], result, score_range
        )
        for axis in axes:
            draw_event_line(
                axis, event_time, result.times if result.in_seconds else None
            )
        set_time_label(axes[-1], result.in_seconds)
        self.score_ax_ = self.score_mesh_.axes
        self.axes_ = axes
        self.figure_ = axes[0].figure
        return self
