"""The decoding score as a function of the number of neurons."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.meta import get_estimator_name
from .._core.scoring import get_scoring_name
from .._core.seeds import make_rng
from .._core.sklearn_private import validate_params
from .._core.typing import Array, Data, Estimator, Seed
from .._core.validation import as_trials, check_data
from .._evaluation.options import AnalysisOptions
from .._evaluation.pseudo_trials import make_pseudo_population_task
from .._evaluation.significance import run_significance_test
from .._evaluation.sources import check_sources
from .._evaluation.task import DecodingTask, make_task
from .._plotting.axes import draw_reference, get_axes
from .._plotting.bands import draw_band
from .._plotting.labels import format_score_label, format_test_label
from .._results.base import BaseResult, describe_parameters
from ._pseudo import POOLING_CONSTRAINTS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class NeuronCountCurve(BaseResult):
    """Cross-validated scores of random subsets of neurons.

    Attributes
    ----------
    neuron_counts : ndarray of shape (n_counts,)
        The sizes of the subsets.
    scores : ndarray of shape (n_resamples, n_counts)
        The score of each subset, averaged over splits. The subsets share trials and
        neurons, so the rows are not independent samples.
    neurons : ndarray of shape (n_resamples, max(neuron_counts))
        The subset of size ``n`` in resample ``i`` is ``neurons[i, :n]``. The neurons of
        several recordings are numbered consecutively.
    chance_by_count : ndarray of shape (n_counts,)
        The chance level of each count, as in :class:`DecodingCurve`.
    scoring : str
        Name of the score.
    name : str
        Name of the estimator.
    test, null : str or None
        The test that was run, and its null model.
    detrended : bool
        Whether slow drift was removed.
    pvalues : ndarray of shape (n_counts,) or None
        One-sided p-values of ``mean_scores``, corrected for the number of counts.
    significant : ndarray of bool of shape (n_counts,) or None
        Where ``pvalues`` is at most ``alpha``.
    """

    neuron_counts: Array
    scores: Array = field(repr=False)
    neurons: Array = field(repr=False)
    chance_by_count: Array = field(repr=False)
    scoring: str
    name: str
    test: str | None = None
    null: str | None = None
    detrended: bool = False
    pvalues: Array | None = field(default=None, repr=False)
    significant: Array | None = field(default=None, repr=False)

    @property
    def mean_scores(self) -> Array:
        """The mean over resamples, of shape (n_counts,)."""
        return self.scores.mean(axis=0)

    @property
    def chance(self) -> float:
        """The mean of ``chance_by_count``."""
        return float(self.chance_by_count.mean())

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per count.

        Returns
        -------
        table : DataFrame
            ``neuron_count``, ``score``, ``std`` over resamples and ``chance``; with a
            test also ``pvalue`` and ``significant``.
        """
        import pandas as pd

        columns = {
            "neuron_count": self.neuron_counts,
            "score": self.mean_scores,
            "std": self.scores.std(axis=0),
            "chance": self.chance_by_count,
            "pvalue": self.pvalues,
            "significant": self.significant,
        }
        return pd.DataFrame({k: v for k, v in columns.items() if v is not None})

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: Any
    ) -> "Axes":
        """Draw the mean and the standard deviation over subsets, on a logarithmic axis.

        A dotted line shows the chance level.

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
        from matplotlib.ticker import NullFormatter, StrMethodFormatter

        ax = get_axes(ax)
        order = np.argsort(self.neuron_counts)
        has_constant_chance = not np.ptp(self.chance_by_count)
        if has_constant_chance:
            draw_reference(ax, "chance", level=self.chance)
        label = kwargs.pop("label", self.name if name is None else name)
        line = draw_band(
            ax,
            self.neuron_counts[order],
            self.mean_scores[order],
            error=self.scores.std(axis=0)[order],
            significant=None if self.significant is None else self.significant[order],
            label=label,
            note=format_test_label(self.test, self.null, self.detrended),
            **({"marker": "."} | kwargs),
        )
        if not has_constant_chance:
            ax.plot(
                line.get_xdata(),
                self.chance_by_count[order],
                ":",
                color=line.get_color(),
            )
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.set(xlabel="Number of neurons", ylabel=format_score_label(self.scoring))
        return ax


@validate_params(
    {**POOLING_CONSTRAINTS, "neuron_counts": ["array-like"]},
    prefer_skip_nested_validation=False,
)
def score_neuron_counts(
    estimator: Estimator,
    X: Data,
    y: Data,
    *,
    neuron_counts: Data,
    n_resamples: int = 20,
    n_trials_per_class: int | None = None,
    reduce: str | None = None,
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
    cv: Any = 5,
    scoring: Any = "balanced_accuracy",
    test: str | None = "auto",
    null: Any = "auto",
    n_permutations: int = 99,
    alpha: float = 0.05,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> NeuronCountCurve:
    """Cross-validate random subsets of neurons, to compare populations at equal size.

    Parameters
    ----------
    estimator : estimator
        Any classifier or regressor, Pipeline or search. Several recordings require a
        classifier.
    X : array-like of shape (n_trials, n_neurons[, n_times]), or list or dict of those
        One recording, or several whose neurons are pooled as in
        `decode_pseudo_population`. Each model receives all time points.
    y : array-like of shape (n_trials,), or list or dict of those
        Class labels or a regressor's targets; for several recordings, those of each.
    neuron_counts : array-like of int
        The sizes of the subsets, which are drawn without replacement.
    n_resamples : int, default=20
        Number of subsets of each size. Each resample of several recordings also draws
        new pseudo-trials.
    n_trials_per_class : int, default=None
        For several recordings, the number of pseudo-trials of each class; by default
        the most that all allow. Use one value for populations that are to be compared.
    reduce : {"mean", "sum"} or None, default=None
        Reduces the time axis to one value per neuron.
    groups : array-like of shape (n_trials,), default=None
        Trials that a split must keep together; for several recordings, a list or dict.
    sessions : array-like of shape (n_trials,), default=None
        For one array, the recording session of each trial.
    trial_times : array-like of shape (n_trials,), default=None
        When the trials occurred; for several recordings, a list or dict.
    confounds : array-like, default=None
        As in `decoding_curve`; for several recordings, a list or dict.
    cv : int, splitter or iterable of (train, test), default=5
        As in `decoding_curve` and `decode_pseudo_population`.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer. For a regressor the default stands for ``"r2"``.
    test : {"auto", "permutation", "corrected_t", "t_fdr"} or None, default="auto"
        The test of the mean score of each count, as in `decoding_curve`.
    null : str, callable or array-like, default="auto"
        The null model, which also gives the chance level.
    n_permutations : int, default=99
        Number of surrogates.
    alpha : float, default=0.05
        Family-wise level of the one-sided test.
    flatten : bool or "auto", default="auto"
        Whether to pass trials to the estimator as 2-D arrays.
    params : dict, default=None
        Passed to the estimator's ``fit``.
    n_jobs : int, default=None
        Number of parallel jobs.
    random_state : int, RandomState instance or None, default=None
        Seeds the subsets, and the estimator if its own seed is None.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    curve : NeuronCountCurve
        ``neuron_counts``, ``scores`` and ``mean_scores``, with ``plot`` and
        ``to_frame``.

    Examples
    --------
    >>> from skneuro import LinearDecoder, score_neuron_counts
    >>> from skneuro.datasets import make_recordings
    >>> data = make_recordings(random_state=0)
    >>> curve = score_neuron_counts(
    ...     LinearDecoder(), data.X, data.y, neuron_counts=[1, 64], reduce="sum",
    ...     random_state=0,
    ... )
    >>> (curve.mean_scores > 0.9).tolist()
    [False, True]
    """
    arguments = locals().copy()
    options = AnalysisOptions.from_arguments(arguments)
    task: DecodingTask
    if _is_list_of_recordings(X, y):
        if sessions is not None:
            raise ValueError("Each of several recordings is a session. Omit sessions.")
        sources = check_sources(
            estimator, X, y, groups=groups, trial_times=trial_times, confounds=confounds
        )
        task = make_pseudo_population_task(
            estimator,
            sources,
            options,
            windows=np.array([[0, sources.arrays[0].shape[2]]]),
            n_trials_per_class=n_trials_per_class,
            n_resamples=n_resamples,
        )
    else:
        if n_trials_per_class is not None:
            raise ValueError(
                "n_trials_per_class applies to a list of recordings. Pass [X] and [y]."
            )
        X = as_trials(check_data(X))
        task = make_task(estimator, X, y, options, windows=np.array([[0, X.shape[2]]]))

    n_neurons = task.batch.X.shape[1]
    counts = _check_neuron_counts(neuron_counts, n_neurons)
    rng = make_rng(options.seed, "neurons")
    # The prefixes of each row are nested random subsets.
    neurons = np.array(
        [rng.permutation(n_neurons)[: counts.max()] for _ in range(n_resamples)]
    )
    tested = run_significance_test(
        *(task.select_neurons(np.sort(neurons[:, :count])) for count in counts)
    )
    scores = [part.shares[:, 0].mean(axis=(1, 2)) for part in tested.parts]
    return NeuronCountCurve(
        neuron_counts=counts,
        scores=np.column_stack([np.resize(values, n_resamples) for values in scores]),
        neurons=neurons,
        chance_by_count=tested.chances,
        scoring=get_scoring_name(task.options.scoring),
        name=get_estimator_name(estimator),
        test=tested.test,
        null=tested.null,
        detrended=task.is_detrended,
        pvalues=tested.pvalues,
        significant=None if tested.pvalues is None else tested.pvalues <= alpha,
        parameters=describe_parameters(**arguments),
        seed=options.seed,
    )


def _is_list_of_recordings(X: Data, y: Data) -> bool:
    """Distinguish a list of recordings from a list of trials by the items of ``y``."""
    if not isinstance(X, list | tuple):
        return isinstance(X, Mapping)
    first_targets: Any = next(iter(y), 0)
    return bool(X) and np.ndim(first_targets) > 0 and len(first_targets) == len(X[0])


def _check_neuron_counts(neuron_counts: Data, n_neurons: int) -> Array:
    counts = np.asarray(neuron_counts)
    is_valid = counts.ndim == 1 and counts.size and counts.dtype.kind in "iuf"
    if not is_valid or (counts < 1).any() or (counts != np.round(counts)).any():
        raise ValueError(
            f"neuron_counts must be a list of positive integers; got {neuron_counts!r}."
        )
    if counts.max() > n_neurons:
        raise ValueError(
            f"neuron_counts has {counts.max():g}, but X has only {n_neurons} neurons."
        )
    return counts.astype(int)
