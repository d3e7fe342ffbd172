"""The chance level: the score that is attainable without the recording."""

import warnings

import numpy as np

from .._core.codes import average_within, combine_codes
from .._core.metrics import count_classes
from .._core.typing import Array
from .pooling import AdditiveScorer, PooledScorer
from .task import DecodingTask

# The score of the best baseline is reported as the chance level if the mean of the null
# distribution is within this many of its standard deviations. The difference is then
# immaterial, and the baseline is free of sampling error: 0.5 for two balanced classes.
_MAX_NULL_DEVIATION = 0.5
# Random predictions that are averaged for the chance level of scores such as F1, and of
# those that are undefined for a constant, such as a correlation.
_N_RANDOM_PREDICTIONS = 20
# Scores whose baseline does not depend on the distribution of the targets.
_NORMALIZED_SCORINGS = ("balanced_accuracy", "r2", "roc_auc")


def compute_baseline_scores(task: DecodingTask) -> Array:
    """Return each split's share of the score of the best model that ignores ``X``.

    The models predict from the mean target, overall and within each session. The means
    are those of the test trials: the majority class of a training set is the minority
    of its test set, which would bias the level downwards.
    """
    scorer = task.make_scorer()
    target_type = scorer.target_type
    sizes = [len(test) for test in scorer.test_indices]
    trials = np.concatenate(scorer.test_indices)
    pool_ids = np.zeros(len(sizes), int) if task.pool_ids is None else task.pool_ids
    strata = [np.repeat(pool_ids, sizes)]
    drift_model = task.drift_model
    if task.design.sessions is not None and (
        drift_model is None or drift_model.keeps_session_means
    ):
        strata.append(combine_codes(strata[0], task.design.sessions[trials]))
    targets = scorer.target_sets[0, trials]
    columns = target_type.expand_targets(targets)
    candidates = [
        outputs[np.newaxis]
        for codes in strata
        for outputs in target_type.make_baseline_outputs(
            scorer.scoring, average_within(columns, codes)
        )
    ]
    if not isinstance(scorer, AdditiveScorer) and "roc_auc" not in str(scorer.scoring):
        perfect = columns if target_type.is_categorical else targets
        rng = np.random.default_rng(0)
        orders = [rng.permutation(len(trials)) for _ in range(_N_RANDOM_PREDICTIONS)]
        candidates.append(perfect[orders])
    shares = np.array(
        [_share_outputs(scorer, c[:, np.newaxis]).mean(axis=(1, 2)) for c in candidates]
    )
    best = shares[np.argmax(np.nan_to_num(shares.mean(axis=1), nan=-np.inf))]
    # The accuracy of a constant follows each fold's class counts; a decoder's does not,
    # so that variation would only add noise to the differences.
    return np.full_like(best, best.mean()) if scorer.scoring == "accuracy" else best


def compute_baseline_offsets(task: DecodingTask, surrogates: Array) -> Array:
    """Return how much better a constant predicts each surrogate than the targets.

    Unlike a permutation, a shifted sequence has class frequencies of its own.
    """
    if task.null_model.is_exchangeable or task.options.scoring in _NORMALIZED_SCORINGS:
        return np.zeros(len(surrogates))
    scorer = task.make_scorer(np.concatenate([task.batch.target_sets, surrogates]))
    target_type = scorer.target_type
    targets = scorer.target_sets[:, np.concatenate(scorer.test_indices)]
    if target_type.is_categorical:
        means = count_classes(targets, target_type.n_outputs) / targets.shape[1]
    else:
        means = target_type.expand_targets(targets).mean(axis=1)
    outputs = target_type.make_baseline_outputs(scorer.scoring, means[:, np.newaxis])[0]
    shape = (*targets.shape[:2], outputs.shape[2])
    scores = _share_outputs(scorer, np.broadcast_to(outputs, shape)).mean(axis=0)
    return np.nan_to_num(scores[1:] - scores[0])


def _share_outputs(scorer: PooledScorer, outputs: Array) -> Array:
    """Score outputs (..., n_sets, n_rows, n_outputs) of all test trials, in turn."""
    stops = np.cumsum([len(test) for test in scorer.test_indices])
    parts = np.split(outputs, stops[:-1], axis=-2)
    # A scorer may warn about a constant prediction.
    with warnings.catch_warnings(action="ignore"):
        summaries = [scorer.summarize_outputs(p, i) for i, p in enumerate(parts)]
        return scorer.compute_shares(summaries)


def estimate_chance(baseline_score: float, null_scores: Array) -> float:
    """Return a chance level that agrees with null scores (n_draws, n_windows)."""
    null_mean = float(null_scores.mean())
    tolerance = _MAX_NULL_DEVIATION * np.median(null_scores.std(axis=0))
    return baseline_score if abs(null_mean - baseline_score) <= tolerance else null_mean
