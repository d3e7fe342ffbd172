"""Scores of single held-out trials: the default score, and the statistics of the test.

All functions take outputs of shape (..., n_trials, n_outputs); see `protocols`.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.metrics import compute_log_likelihoods
from ..._core.targets import TargetType
from ..._core.typing import Array

TEMPERED_LOG_LOSS = "neg_tempered_log_loss"
# The log odds of 95% confidence, beyond which the log loss is nearly flat.
_MAX_LOG_ODDS = 3.0


def compute_temperature(logits: Array) -> float:
    """Return the divisor of ``logits`` that limits their log odds to `_MAX_LOG_ODDS`.

    The log loss of a confident model depends only on the few trials with a small
    margin. The temperature does not depend on the labels.
    """
    # Twice the variance over classes is the mean square of the pairwise log odds.
    rms_log_odds = np.sqrt(2 * logits.var(axis=1, ddof=1).mean())
    return max(1.0, float(rms_log_odds) / _MAX_LOG_ODDS)


def compute_column_weights(target_type: TargetType, targets: Array) -> Array:
    """Return weights of the expanded targets' columns that equalize the outputs."""
    variances = target_type.expand_targets(targets).var(axis=0)
    if target_type.is_categorical:
        return np.ones_like(variances)
    # An angle expands to two columns, which share one weight.
    variances = variances.reshape(-1, target_type.n_outputs)
    totals = variances.sum(axis=0)
    return np.tile(1 / np.where(totals > 0, totals, 1), len(variances))


@dataclass(frozen=True)
class TrialScorer:
    """Scores each held-out trial of one split.

    Attributes
    ----------
    target_type : TargetType
        The encoding of ``targets``.
    targets : ndarray of shape (n_trials,) or (n_trials, n_outputs)
        The encoded targets.
    centered_targets : ndarray of shape (n_trials, n_columns)
        The expanded targets minus the mean, or the trend, of their session.
    column_weights : ndarray of shape (n_columns,)
        The result of `compute_column_weights`.
    temperature : float
        The divisor of a classifier's logits.
    """

    target_type: TargetType
    targets: Array
    centered_targets: Array
    column_weights: Array
    temperature: float

    def compute_fit_terms(self, outputs: Array) -> Array:
        """Return each trial's tempered log likelihood, or negative squared error."""
        if self.target_type.is_categorical:
            return compute_log_likelihoods(self.targets, outputs, self.temperature)
        expand_targets = self.target_type.expand_targets
        errors = expand_targets(outputs) - expand_targets(self.targets)
        return np.einsum("...k,...k,k->...", errors, errors, -self.column_weights)

    def compute_covariance_terms(self, outputs: Array) -> Array:
        """Return each trial's term of the covariance between outputs and targets."""
        if not self.target_type.is_categorical:
            outputs = self.target_type.expand_targets(outputs)
        weights = self.centered_targets * self.column_weights / self.temperature
        return np.einsum("...ik,ik->...i", outputs, weights)
