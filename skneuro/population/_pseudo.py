"""Decoding from neurons that were recorded separately."""

from numbers import Integral
from typing import Any

import numpy as np

from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Data, Estimator, Seed
from .._evaluation.options import ANALYSIS_CONSTRAINTS, AnalysisOptions
from .._evaluation.pseudo_trials import make_pseudo_population_task
from .._evaluation.sources import check_sources
from .._results.base import describe_parameters
from ..timing._curve_assembly import check_event_time, compute_curve
from ..timing._curve_result import DecodingCurve
from ..timing._task import Segment, partition_time_axis

POOLING_CONSTRAINTS = {
    **ANALYSIS_CONSTRAINTS,
    "n_trials_per_class": [Interval(Integral, 2, None, closed="left"), None],
}


@validate_params(POOLING_CONSTRAINTS, prefer_skip_nested_validation=False)
def decode_pseudo_population(
    estimator: Estimator,
    recordings: Data,
    labels: Data,
    *,
    n_trials_per_class: int | None = None,
    n_resamples: int = 20,
    times: Data = None,
    window: int = 1,
    step: int | None = None,
    reduce: str | None = None,
    event_time: float | None = None,
    direction: str = "auto",
    groups: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
    cv: Any = 5,
    scoring: Any = "balanced_accuracy",
    test: str | None = "auto",
    null: Any = "auto",
    n_permutations: int = 1000,
    alpha: float = 0.05,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> DecodingCurve:
    """Compute a decoding curve for neurons that were recorded separately.

    A pseudo-trial joins one trial of the same class from each recording. Each source
    trial is assigned to a fold before any resampling, so it is never in both the
    training and the test set. Scores are averaged over resamples before they are
    tested. The null model changes the labels within each recording, in the same way for
    all resamples.

    Parameters
    ----------
    estimator : classifier
        Any classifier, Pipeline or search.
    recordings : list or dict of array-like of shape (n_trials, n_neurons, n_times)
        Recordings with one time axis, and any numbers of trials and neurons. A single
        unit has ``n_neurons=1``. A 2-D array is one time point.
    labels : list or dict of array-like of shape (n_trials,)
        The class labels of each recording.
    n_trials_per_class : int, default=None
        Number of pseudo-trials of each class; by default the smallest count of any
        class in any recording. Resamples draw from all trials.
    n_resamples : int, default=20
        Number of pseudo-populations that are drawn and cross-validated.
    times : array-like of shape (n_times,), default=None
        Time of each sample; by default that which the recordings carry, or its index.
    window : int, default=1
        Samples in each window.
    step : int, default=None
        Samples between the starts of windows; by default ``window``.
    reduce : {"mean", "sum"} or None, default=None
        Reduces each window to one value per neuron.
    event_time : float, default=None
        Time of the event, as in `decoding_curve`.
    direction : {"auto", "before", "after"}, default="auto"
        The side of the event on which the onset is sought, as in `decoding_curve`.
    groups : list or dict of array-like of shape (n_trials,), default=None
        For each recording, trials that must stay in one fold.
    trial_times : list or dict of array-like of shape (n_trials,), default=None
        For each recording, when its trials occurred; by default in the order of rows.
    confounds : list or dict of array-like, default=None
        For each recording, variables beyond which to decode, as in `decoding_curve`.
    cv : int, splitter or iterable of (train, test), default=5
        Number of folds, or a k-fold splitter that divides each recording.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer.
    test : {"auto", "permutation", "corrected_t", "t_fdr"} or None, default="auto"
        As in `decoding_curve`. With shifts, ``groups``, ``confounds`` or a callable
        ``null``, each surrogate needs its own pseudo-populations, which is slower. Each
        then gets at most 4 resamples, and ``"auto"`` draws ``5 / alpha - 1`` of them.
    null : str, callable or array-like, default="auto"
        As in `decoding_curve`, with each recording as a session. A callable
        ``null(y, rng)`` returns surrogate labels for one recording, and each row of an
        array holds those of all recordings, one after another.
    n_permutations : int, default=1000
        Number of surrogates.
    alpha : float, default=0.05
        Level of the one-sided test.
    flatten : bool or "auto", default="auto"
        Whether to pass windows to the estimator as 2-D arrays.
    params : dict, default=None
        Passed to the estimator's ``fit``.
    n_jobs : int, default=None
        Number of parallel jobs.
    random_state : int, RandomState instance or None, default=None
        Seeds the resamples, the surrogates, and the estimator if its own seed is None.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    curve : DecodingCurve
        Its ``scores`` hold one row per fold, averaged over resamples. Its ``folds``
        index pseudo-trials, and its ``predictions`` are those of the first resample.

    See Also
    --------
    score_neuron_counts : The score as a function of the number of neurons.

    Examples
    --------
    >>> from skneuro import LinearDecoder, decode_pseudo_population
    >>> from skneuro.datasets import make_recordings
    >>> data = make_recordings(n_neurons=2, latencies={"V1": 0.14}, random_state=0)
    >>> curve = decode_pseudo_population(
    ...     LinearDecoder(), data.X, data.y, times=data.times, window=5, reduce="sum",
    ...     n_resamples=5, n_permutations=99, random_state=0,
    ... )
    >>> curve.times[curve.mean_scores > 0.75].tolist()
    [0.2, 0.3, 0.4]
    """
    arguments = locals().copy()
    sources = check_sources(
        estimator,
        recordings,
        labels,
        times=times,
        groups=groups,
        trial_times=trial_times,
        confounds=confounds,
    )
    shape = sources.arrays[0].shape
    windows, axis = partition_time_axis(None, shape, sources.times, window, step)
    event_time = check_event_time(event_time, direction, axis)
    task = make_pseudo_population_task(
        estimator,
        sources,
        AnalysisOptions.from_arguments(arguments),
        windows=windows,
        n_trials_per_class=n_trials_per_class,
        n_resamples=n_resamples,
    )
    segment = Segment(task, np.arange(len(task.design.targets)))
    parameters = describe_parameters(**arguments)
    return compute_curve([segment], axis, event_time, direction, parameters)
