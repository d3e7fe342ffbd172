"""Decoding from neurons that were recorded separately."""

from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .._core.meta import get_estimator_name
from .._core.seeds import draw_seeds, make_rng, resolve_seed
from .._core.sklearn_private import Interval, StrOptions, validate_params
from .._core.typing import Array, Data, Estimator, Seed
from .._evaluation.chance import compute_chance_scores
from .._evaluation.scores import BatchScores
from .._evaluation.significance import (
    TEST_CONSTRAINTS,
    TestedScores,
    count_min_surrogates,
    run_significance_test,
    summarize_permutations,
)
from .._evaluation.task import (
    TASK_CONSTRAINTS,
    WINDOW_CONSTRAINTS,
    DecodingTask,
    make_task,
)
from .._inference.nulls.base import NoValidTestError, NullModel
from .._inference.nulls.permutation import PermutationNull
from .._results.base import describe_parameters
from ..timing._curve_assembly import build_curve, check_event_time, collect_predictions
from ..timing._curve_result import DecodingCurve
from ..timing._task import Segment, convert_null_argument, partition_time_axis
from ._sampler import PseudoTrialSampler, make_sampler
from ._sources import check_sources
from ._variants import score_variants

# Pools give two pseudo-trials each if there are at least this many pseudo-trials. Pairs
# remove most of the variance that is due to the matching of trials, and larger pools
# would leave the null model few permutations.
_MIN_TRIALS_FOR_PAIRS = 40
# Surrogates of the source labels each need pseudo-populations of their own, and are
# averaged over at most this many. Fewer resamples than for the observed labels widen
# the null distribution slightly, which is conservative.
_MAX_SURROGATE_RESAMPLES = 4


@validate_params(
    {
        **WINDOW_CONSTRAINTS,
        **TASK_CONSTRAINTS,
        **TEST_CONSTRAINTS,
        "n_trials_per_class": [Interval(Integral, 2, None, closed="left"), None],
        "n_resamples": [Interval(Integral, 1, None, closed="left")],
        "cv": [Interval(Integral, 2, None, closed="left")],
        "direction": [StrOptions({"before", "after"})],
        "null": [StrOptions({"auto", "permutation", "shift"}), callable],
    },
    prefer_skip_nested_validation=False,
)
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
    direction: str = "before",
    groups: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
    cv: int = 5,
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
        class in any recording. Further trials take turns across resamples.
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
    direction : {"before", "after"}, default="before"
        The side of the event on which the onset is sought, as in `decoding_curve`.
    groups : list or dict of array-like of shape (n_trials,), default=None
        For each recording, trials that must stay in one fold.
    trial_times : list or dict of array-like of shape (n_trials,), default=None
        For each recording, when its trials occurred; by default in the order of rows.
    confounds : list or dict of array-like, default=None
        For each recording, variables that the null model preserves. They are not
        removed from the activity, so they raise the chance level.
    cv : int, default=5
        Number of folds.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer.
    test : {"auto", "permutation", "corrected_t", "t_fdr"} or None, default="auto"
        As in `decoding_curve`. With shifts, ``groups``, ``confounds`` or a callable
        ``null``, each surrogate needs its own pseudo-populations, which is slower. Each
        then gets at most 4 resamples, and ``"auto"`` draws ``5 / alpha - 1`` of them.
    null : {"auto", "permutation", "shift"} or callable, default="auto"
        ``"auto"`` shifts each recording's labels in time if they come in runs and the
        activity drifts, and otherwise permutes them. A callable ``null(y, rng)``
        returns surrogate labels for one recording.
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
    parameters = describe_parameters(**locals())
    seed = resolve_seed(random_state)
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
    sampler = make_sampler(sources, n_trials_per_class, cv)
    null_model = sources.resolve_null_model(convert_null_argument(null, test))
    pool_seed, null_seed, *resample_seeds = draw_seeds(seed, 2 + n_resamples)
    # Pools of independent trials are exchangeable. Permuting the labels of whole pools
    # relabels every recording, but leaves the pseudo-trials as they are, so that one
    # fit of a linear decoder serves all surrogates.
    can_permute_pools = (
        isinstance(null_model, PermutationNull) and groups is None and confounds is None
    )
    if can_permute_pools:
        sampler = sampler.refine_pools(_choose_n_pools(sampler), make_rng(pool_seed))
    pools = sampler.assign_pools(sampler.design.targets)
    single_task = make_task(
        estimator,
        sampler.draw_population(pools, resample_seeds[0]),
        sampler.pseudo_labels,
        windows=windows,
        reduce=reduce,
        groups=sampler.pseudo_pools,
        null="permutation",
        cv=sampler.folds,
        scoring=scoring,
        flatten=flatten,
        params=params,
        seed=seed,
    )
    task = _ResampledTask(
        **vars(single_task), sampler=sampler, pools=pools, resample_seeds=resample_seeds
    )
    options: dict[str, Any] = {
        "test": test,
        "n_permutations": n_permutations,
        "alpha": alpha,
        "seed": null_seed,
        "n_jobs": n_jobs,
        "verbose": verbose,
    }
    if can_permute_pools or test is None:
        tested = run_significance_test(task, **options)
    else:
        tested = _test_source_surrogates(task, null_model, **options)
    pseudo_trials = np.arange(len(sampler.pseudo_pools))
    return build_curve(
        [tested],
        axis,
        event_time=event_time,
        direction=direction,
        alpha=alpha,
        scoring=task.scoring,
        folds=task.folds,
        name=get_estimator_name(estimator),
        n_trials=np.full(len(windows), len(pseudo_trials)),
        parameters=parameters,
        seed=seed,
        **collect_predictions([Segment(task, pseudo_trials)], [tested]),
    )


def _choose_n_pools(sampler: PseudoTrialSampler) -> int:
    if len(sampler.pseudo_pools) < _MIN_TRIALS_FOR_PAIRS:
        return sampler.n_trials_per_class
    return max(sampler.n_trials_per_class // 2, sampler.n_splits)


@dataclass(frozen=True)
class _ResampledTask(DecodingTask):
    """A task whose scores are means over resampled pseudo-populations."""

    sampler: PseudoTrialSampler = field(kw_only=True)
    pools: Array = field(kw_only=True)
    resample_seeds: list[int] = field(kw_only=True)

    def estimate_seconds(self, n_sets: int) -> float:
        return len(self.resample_seeds) * super().estimate_seconds(n_sets)

    def compute_scores(
        self,
        target_sets: Array | None = None,
        *,
        generalize: bool = False,
        n_jobs: int | None,
        verbose: int,
    ) -> BatchScores:
        assert not generalize
        scores, predictions = score_variants(
            self,
            self._draw_resample,
            len(self.resample_seeds),
            target_sets,
            n_jobs=n_jobs,
            verbose=verbose,
            label="Resamples",
        )
        return BatchScores(scores.mean(axis=0), predictions)

    def _draw_resample(self, index: int) -> Array:
        return self.sampler.draw_population(self.pools, self.resample_seeds[index])


def _test_source_surrogates(
    task: _ResampledTask,
    null_model: NullModel,
    *,
    test: str,
    n_permutations: int,
    alpha: float,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> TestedScores:
    """Test against pseudo-populations that are built from surrogate source labels."""
    if test not in ("auto", "permutation"):
        raise NoValidTestError(
            f"test={test!r} requires independent trials, but the null model is "
            f"{null_model.name!r}, or groups or confounds are given. Use test='auto'."
        )
    if test == "auto":
        n_permutations = min(n_permutations, count_min_surrogates(alpha))
    sampler = task.sampler
    surrogate_pools = sampler.draw_surrogate_pools(
        null_model, n_permutations, make_rng(seed), alpha
    )
    n_resamples = min(len(task.resample_seeds), _MAX_SURROGATE_RESAMPLES)
    seeds = draw_seeds(seed, len(surrogate_pools) * n_resamples)
    (scores,), predictions = task.compute_scores(n_jobs=n_jobs, verbose=verbose)
    null_scores = score_variants(
        task,
        partial(_draw_surrogate_resample, sampler, surrogate_pools, seeds),
        len(seeds),
        n_jobs=n_jobs,
        verbose=verbose,
        label="Surrogates",
    ).scores
    null_scores = null_scores.reshape(len(surrogate_pools), -1, scores.shape[1])
    return summarize_permutations(
        scores,
        predictions,
        null_scores.mean(axis=1),
        guess_score=float(compute_chance_scores(task).mean()),
        null=null_model.name,
    )


def _draw_surrogate_resample(
    sampler: PseudoTrialSampler,
    surrogate_pools: list[Array],
    seeds: list[int],
    index: int,
) -> Array:
    n_resamples = len(seeds) // len(surrogate_pools)
    return sampler.draw_population(surrogate_pools[index // n_resamples], seeds[index])
