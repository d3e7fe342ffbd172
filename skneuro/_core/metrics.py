"""scikit-learn's metrics, vectorized over many sets of outputs (see `protocols`).

Outputs are (..., n_samples, n_outputs). Targets are class indices (..., n_samples) or
values (..., n_samples, n_outputs). The leading axes broadcast.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from .typing import Array

Metric = Callable[[Array, Array], Array]
# scikit-learn's log loss clips probabilities at the machine epsilon.
_MIN_LOG_LIKELIHOOD = np.log(np.finfo(float).eps)


def compute_decision_values(logits: Array) -> Array:
    """Return logits as ``decision_function`` does: one value for two classes."""
    return logits[..., 1] - logits[..., 0] if logits.shape[-1] == 2 else logits


def compute_correct_mask(y: Array, logits: Array) -> Array:
    """Return for each sample whether its largest logit is that of its class."""
    if logits.shape[-1] == 2:  # argmax is slow along an axis of length 2
        return (logits[..., 1] > logits[..., 0]) == y
    return logits.argmax(axis=-1) == y


def count_classes(codes: Array, n_classes: int) -> Array:
    """Count the classes in each row of ``codes``: (n_rows, n_classes)."""
    flat_index = codes + n_classes * np.arange(len(codes))[:, np.newaxis]
    counts = np.bincount(flat_index.ravel(), minlength=len(codes) * n_classes)
    return counts.reshape(-1, n_classes)


def _encode_one_hot(y: Array, logits: Array) -> Array:
    return y[..., np.newaxis] == np.arange(logits.shape[-1])


def compute_log_likelihoods(y: Array, logits: Array, temperature: float = 1) -> Array:
    """Return log softmax(logits / temperature) of each sample's class."""
    # Reductions over a short last axis are slow, so the classes become the first axis.
    scaled = np.divide(np.moveaxis(logits, -1, 0), temperature, dtype=float, order="C")
    scaled -= scaled.max(axis=0)
    is_true_class = np.equal.outer(np.arange(len(scaled)), y).astype(float)
    log_likelihoods = np.einsum("k...,k...->...", scaled, is_true_class)
    log_likelihoods -= np.log(np.exp(scaled, out=scaled).sum(axis=0))
    return np.maximum(log_likelihoods, _MIN_LOG_LIKELIHOOD, out=log_likelihoods)


class TermWeights(NamedTuple):
    """Defines a score as ``offset + sum(coefficients * terms)``, for sets of targets.

    ``coefficients`` has the shape of the targets. ``fractions``, (n_sets, n_samples),
    sums to 1: it is the part of the score's denominator that each sample contributes.
    """

    coefficients: Array
    fractions: Array
    offset: float = 0


class AdditiveMetric(NamedTuple):
    """A score that is a weighted sum of one term for each sample and target column.

    The weights depend on the targets alone, (n_sets, n_samples[, n_outputs]).
    """

    compute_terms: Metric
    compute_weights: Callable[[Array], TermWeights]


def compute_uniform_weights(y: Array) -> TermWeights:
    """Return the weights of a plain mean of the terms."""
    coefficients = np.broadcast_to(1 / y[0].size, y.shape)
    return TermWeights(coefficients, np.broadcast_to(1 / y.shape[1], y.shape[:2]))


def _compute_balanced_weights(y: Array) -> TermWeights:
    # The mean recall of the classes that are present.
    counts = count_classes(y, int(y.max()) + 1)
    n_present = np.count_nonzero(counts, axis=1, keepdims=True)
    class_weights = 1 / (np.maximum(counts, 1) * n_present)
    weights = np.take_along_axis(class_weights, y, axis=1)
    return TermWeights(weights, weights)


def _compute_r2_weights(y: Array) -> TermWeights:
    # R² = 1 - mean over columns of sum(error^2) / sum(deviation^2). It is undefined
    # for a constant column.
    squared_deviations = (y - y.mean(axis=1, keepdims=True)) ** 2
    totals = y.shape[2] * squared_deviations.sum(axis=1, keepdims=True)
    coefficients = 1 / np.where(np.ptp(y, axis=1, keepdims=True), totals, np.nan)
    fractions = np.vecdot(squared_deviations, coefficients)
    return TermWeights(np.broadcast_to(coefficients, y.shape), fractions, offset=1)


def _compute_neg_squared_errors(y: Array, predictions: Array) -> Array:
    errors = predictions - y
    errors *= errors
    return np.negative(errors, out=errors)


def _compute_auc(values: Array, is_positive: Array, is_negative: Array) -> Array:
    """Return the Mann-Whitney AUC along the last axis, without the other samples."""
    # AUC = (rank sum of positives - n_pos (n_pos + 1) / 2) / (n_pos n_neg). Samples of
    # neither kind rank last, so they do not change the ranks of the others.
    ranks = rankdata(np.where(is_positive | is_negative, values, np.inf), axis=-1)
    n_positive = is_positive.sum(axis=-1)
    n_pairs = n_positive * is_negative.sum(axis=-1)
    rank_sum = (ranks * is_positive).sum(axis=-1)
    with np.errstate(invalid="ignore"):
        return (rank_sum - n_positive * (n_positive + 1) / 2) / n_pairs


def _compute_binary_auc(y: Array, logits: Array) -> Array:
    if logits.shape[-1] != 2:
        raise ValueError(
            f"scoring='roc_auc' requires 2 classes; got {logits.shape[-1]}. Use "
            "scoring='roc_auc_ovr' or 'roc_auc_ovo'."
        )
    return _compute_auc(compute_decision_values(logits), y == 1, y == 0)


def _compute_one_vs_rest_auc(y: Array, logits: Array, *, weighted: bool) -> Array:
    proba = softmax(logits.astype(float), axis=-1).mT
    is_member = _encode_one_hot(y, logits).mT
    class_aucs = _compute_auc(proba, is_member, ~is_member)
    if weighted:
        return (class_aucs * is_member.mean(axis=-1)).sum(axis=-1)
    return class_aucs.mean(axis=-1)


def _compute_one_vs_one_auc(y: Array, logits: Array, *, weighted: bool) -> Array:
    # Hand and Till (2001): the mean over pairs of classes, in both directions.
    proba = softmax(logits.astype(float), axis=-1)
    weighted_sum = total_weight = np.zeros(())
    for first, second in combinations(range(logits.shape[-1]), 2):
        is_first = y == first
        is_second = y == second
        pair_auc = _compute_auc(proba[..., first], is_first, is_second)
        pair_auc += _compute_auc(proba[..., second], is_second, is_first)
        weight = (is_first | is_second).mean(axis=-1) if weighted else 1
        weighted_sum = weighted_sum + weight * pair_auc / 2
        total_weight = total_weight + weight
    return weighted_sum / total_weight


ADDITIVE_CLASSIFICATION_METRICS = {
    "accuracy": AdditiveMetric(compute_correct_mask, compute_uniform_weights),
    "balanced_accuracy": AdditiveMetric(
        compute_correct_mask, _compute_balanced_weights
    ),
    "neg_log_loss": AdditiveMetric(compute_log_likelihoods, compute_uniform_weights),
}
ADDITIVE_REGRESSION_METRICS = {
    "neg_mean_squared_error": AdditiveMetric(
        _compute_neg_squared_errors, compute_uniform_weights
    ),
    "r2": AdditiveMetric(_compute_neg_squared_errors, _compute_r2_weights),
}
RANKING_METRICS: dict[str, Metric] = {
    "roc_auc": _compute_binary_auc,
    "roc_auc_ovo": partial(_compute_one_vs_one_auc, weighted=False),
    "roc_auc_ovo_weighted": partial(_compute_one_vs_one_auc, weighted=True),
    "roc_auc_ovr": partial(_compute_one_vs_rest_auc, weighted=False),
    "roc_auc_ovr_weighted": partial(_compute_one_vs_rest_auc, weighted=True),
}
