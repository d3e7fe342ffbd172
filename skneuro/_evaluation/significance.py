"""Testing each feature selection of a `DecodingTask` against its null model."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from .._core.folds import InsufficientDataError
from .._core.memory import check_memory_limit
from .._core.parallel import run_tasks
from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, StrOptions
from .._core.typing import Array, Fold
from .._inference.corrections import adjust_pvalues_holm, compute_max_z_pvalues
from .._inference.nulls.base import NoValidTestError
from .._inference.nulls.permutation import PermutationNull
from .._inference.ttest import compute_test_train_ratio, compute_ttest_pvalues
from .chance import compute_chance_scores, estimate_chance
from .task import DecodingTask

TEST_CONSTRAINTS: dict[str, list[Any]] = {
    "test": [StrOptions({"auto", "permutation", "corrected_t", "t_fdr"}), None],
    "n_permutations": [Interval(Integral, 1, None, closed="left")],
    "alpha": [Interval(Real, 0, 1, closed="neither")],
}
# test="auto" refits on surrogate targets if that takes at most this long.
_MAX_PERMUTATION_SECONDS = 60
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
    scores : ndarray of shape (n_splits, n_selections)
        Held-out scores for the observed targets.
    predictions : list of ndarray
        As in `BatchScores`.
    chance : float
        The chance level.
    guess_score : float
        The score of the best model that ignores ``X``.
    test, null : str or None
        The names of the test and of the null model.
    null_scores : ndarray of shape (n_draws, n_selections) or None
        Mean scores for the surrogate targets; None for the t-tests.
    pvalues, adjusted_pvalues : ndarray of shape (n_selections,) or None
        One-sided p-values, before and after the correction over selections.
    """

    scores: Array
    predictions: list[Array]
    chance: float
    guess_score: float
    test: str | None = None
    null: str | None = None
    null_scores: Array | None = None
    pvalues: Array | None = None
    adjusted_pvalues: Array | None = None


def run_significance_test(
    task: DecodingTask,
    *,
    test: str | None,
    n_permutations: int,
    alpha: float,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> TestedScores:
    """Cross-validate ``task`` and test it; see `decoding_curve` for the parameters."""
    test, n_draws = resolve_test([task], test, n_permutations, alpha)
    rng = make_rng(seed)
    if test == "permutation":
        return _run_permutation_test(task, n_draws, alpha, rng, n_jobs, verbose)
    if test is not None:
        # The surrogates are drawn only to refuse a design that cannot reach alpha.
        level = max(alpha, _MIN_CHECKED_ALPHA)
        n_draws = round(_CHECKED_DRAWS_PER_ALPHA / level)
        task.null_model.draw_targets(task.design, n_draws, rng, alpha=level)
    (scores,), predictions = task.compute_scores(n_jobs=n_jobs, verbose=verbose)
    chance_scores = compute_chance_scores(task)
    chance = float(chance_scores.mean())
    result = TestedScores(scores, predictions, chance, guess_score=chance)
    if test is None:
        return result
    differences = scores - chance_scores[:, np.newaxis]
    ratio = compute_test_train_ratio(task.folds) if test == "corrected_t" else 0
    pvalues = compute_ttest_pvalues(differences, ratio)
    # A t-test assumes exchangeable trials, whichever null model chose the folds.
    is_exchangeable = task.null_model.is_exchangeable
    return replace(
        result,
        test=test,
        null=task.null_model.name if is_exchangeable else PermutationNull.name,
        pvalues=pvalues,
        adjusted_pvalues=TTEST_CORRECTIONS[test](pvalues),
    )


def summarize_permutations(
    scores: Array,
    predictions: list[Array],
    null_scores: Array,
    *,
    guess_score: float,
    null: str,
) -> TestedScores:
    """Test ``scores`` (n_splits, n_selections) against mean surrogate scores."""
    chance = estimate_chance(guess_score, null_scores)
    pvalues, adjusted = _compare_with_null(scores, null_scores, chance)
    return TestedScores(
        scores=scores,
        predictions=predictions,
        chance=chance,
        guess_score=guess_score,
        test="permutation",
        null=null,
        null_scores=null_scores,
        pvalues=pvalues,
        adjusted_pvalues=adjusted,
    )


def _compare_with_null(
    scores: Array, null_scores: Array, chance: Array | float
) -> tuple[Array, Array]:
    mean_scores = scores.mean(axis=0)
    pvalues, adjusted = compute_max_z_pvalues(mean_scores, null_scores)
    # Selections share a chance level, and none below it is significant.
    min_pvalues = np.where(mean_scores <= chance, 0.5, 0)
    return np.maximum(pvalues, min_pvalues), np.maximum(adjusted, min_pvalues)


def concatenate_tested_scores(results: Sequence[TestedScores]) -> TestedScores:
    """Join the selections of several tasks, and correct the p-values over all of them.

    Surrogates of different tasks are independent, which makes the correction
    conservative for scores that are positively correlated. Predictions are dropped.
    """
    first = results[0]
    if len(results) == 1:
        return first
    scores = np.hstack([result.scores for result in results])
    chances = np.concatenate([np.full(r.scores.shape[1], r.chance) for r in results])
    joined = replace(first, scores=scores, predictions=[], chance=float(chances.mean()))
    if first.test in TTEST_CORRECTIONS:
        pvalues = np.concatenate([r.pvalues for r in results if r.pvalues is not None])
        adjusted = TTEST_CORRECTIONS[first.test](pvalues)
        return replace(joined, pvalues=pvalues, adjusted_pvalues=adjusted)
    if first.test is None:
        return joined
    nulls = [r.null_scores for r in results if r.null_scores is not None]
    null_scores = np.hstack([null[: min(map(len, nulls))] for null in nulls])
    pvalues, adjusted = _compare_with_null(scores, null_scores, chances)
    return replace(
        joined, null_scores=null_scores, pvalues=pvalues, adjusted_pvalues=adjusted
    )


def count_min_surrogates(alpha: float) -> int:
    """Return the number of surrogates that ``test="auto"`` draws if refits are slow."""
    return math.ceil(_MIN_DRAWS_PER_ALPHA / alpha) - 1


def resolve_test(
    tasks: Sequence[DecodingTask], test: str | None, n_permutations: int, alpha: float
) -> tuple[str | None, int]:
    """Return the test that is valid and affordable, and its number of surrogates."""
    task = tasks[0]
    if test is not None:
        n_bytes = 8 * n_permutations * int(np.prod(task.batch.shape[:2]))
        check_memory_limit(n_bytes, f"n_permutations={n_permutations}")
    allows_ttest = task.null_model.allows_ttest and task.design.confounds is None
    if test == "auto":
        seconds = sum(each.estimate_seconds(n_permutations) for each in tasks)
        if seconds > _MAX_PERMUTATION_SECONDS:
            if allows_ttest and len(task.folds) > 1:
                return "corrected_t", 0
            n_affordable = int(n_permutations * _MAX_PERMUTATION_SECONDS / seconds)
            n_required = count_min_surrogates(alpha)
            n_permutations = min(n_permutations, max(n_affordable, n_required))
        test = "permutation"
    if test == "permutation" and 1 / (n_permutations + 1) > alpha:
        raise ValueError(
            f"n_permutations={n_permutations} cannot give a p-value below "
            f"alpha={alpha}. Use at least {math.ceil(1 / alpha) - 1}."
        )
    if test in TTEST_CORRECTIONS and len(task.folds) < 2:
        raise ValueError("A t-test needs at least 2 splits. Use test='permutation'.")
    if test in TTEST_CORRECTIONS and not allows_ttest:
        cause = f"the null model is {task.null_model.name!r}"
        raise NoValidTestError(
            f"test={test!r} requires exchangeable trials and no confounds, but "
            f"{cause if task.design.confounds is None else 'confounds is given'}. Use "
            "test='auto', which refits on surrogate targets."
        )
    return test, n_permutations


def _run_permutation_test(
    task: DecodingTask,
    n_draws: int,
    alpha: float,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> TestedScores:
    design = task.design
    shared_folds = task.folds if task.split_targets is None else []
    surrogates = task.null_model.draw_targets(
        design, n_draws, rng, folds=shared_folds, alpha=alpha
    )
    if shared_folds:
        target_sets = np.concatenate([design.targets[np.newaxis], surrogates])
        scores, predictions = task.compute_scores(
            target_sets, n_jobs=n_jobs, verbose=verbose
        )
        null_scores = _average_defined_splits(scores[1:])
    else:
        scores, predictions = task.compute_scores(n_jobs=n_jobs, verbose=verbose)
        null_scores = np.concatenate(
            run_tasks(
                partial(_score_on_own_folds, task),
                list(_iter_surrogate_folds(task, surrogates)),
                n_jobs=n_jobs,
                verbose=verbose,
                label="Permutations",
            )
        )
    return summarize_permutations(
        scores[0],
        predictions,
        null_scores,
        guess_score=float(compute_chance_scores(task).mean()),
        null=task.null_model.name,
    )


def _average_defined_splits(scores: Array) -> Array:
    """Average (n_draws, n_splits, n_selections) over the splits that have a score.

    An AUC is undefined if a surrogate leaves one class in a test fold.
    """
    has_score = np.all(np.any(np.isfinite(scores), axis=1), axis=1)
    return np.nanmean(scores[has_score], axis=1)


def _iter_surrogate_folds(
    task: DecodingTask, surrogates: Array
) -> Iterator[tuple[Array, list[Fold]]]:
    assert task.split_targets is not None
    for targets in surrogates:
        # Like the observed targets, a surrogate must allow the split.
        with suppress(InsufficientDataError):
            yield targets, task.split_targets(targets)


def _score_on_own_folds(task: DecodingTask, targets: Array, folds: list[Fold]) -> Array:
    result = task.replace_folds(folds).compute_scores(
        targets[np.newaxis], n_jobs=1, verbose=0
    )
    return result.scores.mean(axis=1)
