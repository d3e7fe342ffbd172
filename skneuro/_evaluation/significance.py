"""Testing each feature selection of a `DecodingTask` against its null model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import false_discovery_control

from .._core.folds import InsufficientDataError
from .._core.memory import check_memory_limit
from .._core.typing import Array
from .._inference.corrections import adjust_pvalues_holm, compute_max_z_pvalues
from .._inference.nulls.base import NoValidTestError
from .._inference.nulls.permutation import PermutationNull
from .._inference.ttest import compute_test_train_ratio, compute_ttest_pvalues
from .chance import compute_baseline_scores, estimate_chance
from .scores import BatchScores, plan_workload
from .surrogates import iter_surrogates, score_surrogates
from .task import DecodingTask

# test="auto" refits on surrogates if that takes at most this many multiply-adds.
_MAX_OPERATIONS = 1e12
# If only refits are valid and they are slow, "auto" draws at least 5 / alpha - 1
# surrogates: 99 at alpha=0.05, which loses a few points of power against 1000.
_MIN_DRAWS_PER_ALPHA = 5
# For a t-test, 50 / alpha surrogates estimate the minimum attainable p-value to 15%.
_CHECKED_DRAWS_PER_ALPHA = 50
_MIN_CHECKED_ALPHA = 0.005
TTEST_CORRECTIONS: dict[str | None, Callable[[Array], Array]] = {
    "corrected_t": adjust_pvalues_holm,
    "t_fdr": false_discovery_control,
}


@dataclass(frozen=True)
class TestedScores:
    """The result of `run_significance_test`. Without a test, its fields are None.

    Attributes
    ----------
    parts : list of BatchScores
        The result of each task for the observed targets.
    chances : ndarray of shape (n_selections,)
        The chance level, which is constant within a task.
    baseline_score : float
        The score of the best model that ignores ``X``, in the first task.
    test, null : str or None
        The names of the test and of the null model.
    null_scores : ndarray of shape (n_draws, n_selections) or None
        Pooled scores of the surrogate targets; None for the t-tests.
    pvalues, uncorrected_pvalues : ndarray of shape (n_selections,) or None
        One-sided p-values, with and without the correction over selections.
    """

    parts: list[BatchScores]
    chances: Array
    baseline_score: float
    test: str | None = None
    null: str | None = None
    null_scores: Array | None = None
    pvalues: Array | None = None
    uncorrected_pvalues: Array | None = None

    @property
    def scores(self) -> Array:
        """Each split's share of the pooled scores, (n_splits, n_selections)."""
        return np.hstack([part.scores[0] for part in self.parts])

    @property
    def chance(self) -> float:
        """The mean of ``chances``."""
        return float(self.chances.mean() if np.ptp(self.chances) else self.chances[0])


def run_significance_test(*tasks: DecodingTask) -> TestedScores:
    """Cross-validate and test the selections of ``tasks``, as one family.

    The tasks share their options. From the first one that has too few trials for the
    test on, they are left out.
    """
    test, n_draws = resolve_test(tasks)
    results: list[TestedScores] = []
    for task in tasks:
        try:
            results.append(_run_test(task, test, n_draws))
        except InsufficientDataError:
            if not results:
                raise
            break
    joined = replace(
        results[0],
        parts=[result.parts[0] for result in results],
        chances=np.concatenate([result.chances for result in results]),
    )
    if test is None:
        return joined
    if test in TTEST_CORRECTIONS:
        uncorrected = np.concatenate([r.uncorrected_pvalues for r in results])
        pvalues = TTEST_CORRECTIONS[test](uncorrected)
        return replace(joined, pvalues=pvalues, uncorrected_pvalues=uncorrected)
    nulls = [r.null_scores for r in results if r.null_scores is not None]
    null_scores = np.hstack([null[: min(map(len, nulls))] for null in nulls])
    mean_scores = joined.scores.mean(axis=0)
    uncorrected, pvalues = compute_max_z_pvalues(mean_scores, null_scores)
    # Selections share a chance level, and none below it is significant.
    min_pvalues = np.where(mean_scores <= joined.chances, 0.5, 0)
    return replace(
        joined,
        null_scores=null_scores,
        pvalues=np.maximum(pvalues, min_pvalues),
        uncorrected_pvalues=np.maximum(uncorrected, min_pvalues),
    )


def resolve_test(tasks: Sequence[DecodingTask]) -> tuple[str | None, int]:
    """Return the test that is valid and affordable, and its number of surrogates."""
    task = tasks[0]
    test, n_draws = task.options.test, task.options.n_permutations
    if test is None:
        return None, 0
    n_bytes = 8 * n_draws * math.prod(task.batch.shape[:2])
    check_memory_limit(n_bytes, f"n_permutations={n_draws}")
    has_splits = len(task.folds) > 1
    if test == "auto":
        n_required = math.ceil(_MIN_DRAWS_PER_ALPHA / task.options.alpha) - 1
        n_draws = n_draws if task.shares_fits else min(n_draws, n_required)
        n_operations = sum(_count_operations(each, n_draws) for each in tasks)
        if n_operations > _MAX_OPERATIONS and allows_ttest(task) and has_splits:
            return "corrected_t", 0
        n_affordable = int(n_draws * _MAX_OPERATIONS / n_operations)
        return "permutation", min(n_draws, max(n_affordable, n_required))
    if test in TTEST_CORRECTIONS:
        if not has_splits:
            raise ValueError(
                "A t-test needs at least 2 splits. Use test='permutation'."
            )
        check_ttest(task)
    return test, n_draws


def allows_ttest(task: DecodingTask) -> bool:
    """Return whether the trials are independent enough for a t-test."""
    return task.null_model.allows_ttest and task.null_design.confounds is None


def check_ttest(task: DecodingTask) -> None:
    """Raise `NoValidTestError` unless the design allows a t-test."""
    if not allows_ttest(task):
        cause = f"the null model is {task.null_model.name!r}"
        if task.null_design.confounds is not None:
            cause = "confounds is given"
        raise NoValidTestError(
            f"test={task.options.test!r} requires exchangeable trials and no "
            f"confounds, but {cause}. Use test='auto', which refits on surrogates."
        )


def _count_operations(task: DecodingTask, n_draws: int) -> float:
    """Return the size of a permutation test, or inf if the estimator is cloned."""
    n_sets = n_draws * len(task.null_model.list_components(task.null_design))
    n_shared_sets = n_sets if task.shares_fits else 1
    targets = task.design.targets
    target_sets = np.broadcast_to(targets, (n_shared_sets, *targets.shape))
    workload = task.replace_batch(target_sets=target_sets).workload
    plan = plan_workload(workload, task.make_scorer())
    return math.inf if plan is None else plan.n_operations * n_sets / n_shared_sets


def _run_test(task: DecodingTask, test: str | None, n_draws: int) -> TestedScores:
    """Return the scores of one task, with its null scores or uncorrected p-values."""
    null_scores = pvalues = None
    null_name = None if test is None else task.null_model.name
    if test == "permutation":
        observed, null_scores = score_surrogates(task, n_draws)
    else:
        if test is not None:
            _check_attainable_level(task)
        observed = task.compute_scores()
    baseline_scores = compute_baseline_scores(task)
    chance = baseline_score = round(float(baseline_scores.mean()), 12)
    if null_scores is not None:
        chance = estimate_chance(baseline_score, null_scores)
    elif test is not None:
        ratio = compute_test_train_ratio(task.folds) if test == "corrected_t" else 0
        differences = observed.scores[0] - baseline_scores[:, np.newaxis]
        pvalues = compute_ttest_pvalues(differences, ratio)
        # A t-test assumes exchangeable trials, whichever null model chose the folds.
        if not task.null_model.is_exchangeable:
            null_name = PermutationNull.name
    chances = np.full(task.batch.shape[1], chance)
    return TestedScores(
        [observed], chances, baseline_score, test, null_name, null_scores, None, pvalues
    )


def _check_attainable_level(task: DecodingTask) -> None:
    """Draw surrogates only to refuse a design that has too few arrangements."""
    level = max(task.options.alpha, _MIN_CHECKED_ALPHA)
    next(iter_surrogates(task, round(_CHECKED_DRAWS_PER_ALPHA / level), alpha=level))
