"""Scores of the pooled held-out outputs of all splits.

A score per fold depends on that fold's targets: its R² divides by the fold's variance,
and its balanced accuracy needs every class. Here each split is first reduced to a
*summary*, and the summaries of all splits give one score. A split's *share* of it is
scaled so that the shares vary like the scores of independent folds, and their mean is
the pooled score.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import check_scoring

from .._core.codes import split_by_code
from .._core.metrics import AdditiveMetric, TermWeights
from .._core.routing import select_consumed_metadata
from .._core.scoring import get_response_methods, get_scoring_name
from .._core.targets import TargetType
from .._core.typing import Array, Estimator
from .batch import ALL
from .model import compute_model_outputs, find_output_method


@dataclass(frozen=True, eq=False)
class PooledScorer(ABC):
    """Scores the test trials of all splits. Build it with `make_pooled_scorer`.

    Attributes
    ----------
    target_type : TargetType
        The encoding of ``target_sets``.
    target_sets : ndarray of shape (n_sets, n_trials[, n_outputs])
        The targets that are scored.
    test_indices : sequence of ndarray
        The test trials of each split.
    scoring : str or callable
        The resolved ``scoring`` argument.
    metadata : dict of ndarray
        The groups and sessions that ``scoring`` takes.
    pool_ids : ndarray of shape (n_splits,) or None
        Splits with one id give one score. By default all do.
    """

    target_type: TargetType
    target_sets: Array
    test_indices: Sequence[Array]
    scoring: Any
    metadata: dict[str, Array] = field(default_factory=dict)
    pool_ids: Array | None = None

    # Whether a summary is one number, so that those of a whole batch can be kept.
    has_scalar_summaries: ClassVar[bool] = True
    # Whether the score follows from outputs, so that a batched fit can give it.
    uses_outputs: ClassVar[bool] = True

    @abstractmethod
    def summarize_outputs(self, outputs: Array, split: int, sets: slice = ALL) -> Array:
        """Map outputs (..., n_sets, n_test, n_outputs) to (..., n_sets, *summary)."""

    @abstractmethod
    def _compute_pool_shares(
        self, summaries: list[Array], splits: Array, sets: slice
    ) -> Array:
        """Return the shares, (len(splits), ..., n_sets), of one pool."""

    @cached_property
    def pools(self) -> list[Array]:
        """The splits of each pool."""
        splits = np.arange(len(self.test_indices))
        return (
            [splits] if self.pool_ids is None else split_by_code(splits, self.pool_ids)
        )

    def get_pooled_trials(self, splits: Array) -> Array:
        """Return the test trials of ``splits``, one split after another."""
        return np.concatenate([self.test_indices[split] for split in splits])

    def compute_shares(self, summaries: Sequence[Array], sets: slice = ALL) -> Array:
        """Map the summaries of all splits to their shares: (n_splits, ..., n_sets)."""
        shares = [
            self._compute_pool_shares([summaries[i] for i in splits], splits, sets)
            for splits in self.pools
        ]
        return np.concatenate(shares)[np.argsort(np.concatenate(self.pools))]

    def find_method(self, model: Estimator) -> str:
        """Return the method of a fitted model from which the score follows."""
        methods = get_response_methods(self.scoring)
        if (method := find_output_method(model, methods)) is None:
            raise AttributeError(
                f"scoring={get_scoring_name(self.scoring)!r} needs the method "
                f"{' or '.join(methods)}, which {type(model).__name__} lacks."
            )
        return method

    def summarize_model(
        self,
        model: Estimator,
        X: Any,
        split: int,
        target_set: int,
        metadata: Mapping[str, Array],
    ) -> tuple[Array, Array | None]:
        """Return summaries (n_copies, *summary), and any outputs of ``predict``.

        ``X`` is the model's input for the split's test trials, or for several variants
        of them, one after another. ``metadata`` has the same rows.
        """
        method = self.find_method(model)
        outputs = compute_model_outputs(model, method, X, self.target_type, metadata)
        copies = outputs.reshape(-1, 1, len(self.test_indices[split]), outputs.shape[1])
        sets = slice(target_set, target_set + 1)
        summaries = self.summarize_outputs(copies, split, sets)[:, 0]
        return summaries, outputs if method == "predict" else None

    def check_defined(self, shares: Array) -> None:
        """Raise a ValueError if ``shares``, (n_splits, ...), has a missing score."""
        if not np.isfinite(shares).all():
            raise ValueError(
                f"scoring={get_scoring_name(self.scoring)!r} is undefined on the "
                "held-out trials: they are too few, lack a class, or have a constant "
                "target or prediction. Change cv, or use another scoring."
            )

    def _score_outputs(self, outputs: Array, trials: Array, sets: slice) -> Array:
        scoring = self.scoring
        if self.metadata:
            params = {name: codes[trials] for name, codes in self.metadata.items()}
            scoring = partial(scoring, **params)
        targets = self.target_sets[sets].take(trials, axis=1)
        return self.target_type.score_outputs(scoring, targets, outputs)


@dataclass(frozen=True, eq=False)
class AdditiveScorer(PooledScorer):
    """A summary is the split's part of a weighted sum over all test trials."""

    metric: AdditiveMetric = field(kw_only=True)

    @cached_property
    def _weights(self) -> dict[int, TermWeights]:
        """For each split: its coefficients, and its fraction of the pool's weight."""
        weights = {}
        for splits in self.pools:
            targets = self.target_sets.take(self.get_pooled_trials(splits), axis=1)
            coefficients, fractions, offset = self.metric.compute_weights(targets)
            stops = np.cumsum([len(self.test_indices[split]) for split in splits])
            for split, start, stop in zip(splits, [0, *stops], stops):
                fraction = fractions[:, start:stop].sum(axis=1)
                weights[split] = TermWeights(
                    coefficients[:, start:stop], fraction, offset
                )
        return weights

    def summarize_outputs(self, outputs: Array, split: int, sets: slice = ALL) -> Array:
        targets = self.target_sets[sets].take(self.test_indices[split], axis=1)
        # NumPy's loops are fastest if all arrays have the same contiguous axis.
        order: Any = "F" if 0 < outputs.strides[-3] < outputs.strides[-2] else "C"
        terms = self.metric.compute_terms(np.asarray(targets, order=order), outputs)
        return self.sum_terms(terms, split, sets, order)

    def sum_terms(
        self, terms: Array, split: int, sets: slice = ALL, order: Any = "C"
    ) -> Array:
        """Return the summaries of the metric's terms, (..., n_sets, n_test[, k])."""
        coefficients = np.asarray(self._weights[split].coefficients[sets], order=order)
        axes = "si" if coefficients.ndim == 2 else "sik"
        return np.einsum(f"...{axes},{axes}->...s", terms, coefficients)

    def _compute_pool_shares(
        self, summaries: list[Array], splits: Array, sets: slice
    ) -> Array:
        # The linearization of a ratio estimator. For folds of equal weight, a share is
        # the fold's own score.
        total = sum(summaries)
        weights = [self._weights[split] for split in splits]
        return np.array(
            [
                offset + total + len(splits) * (summary - fractions[sets] * total)
                for summary, (_, fractions, offset) in zip(summaries, weights)
            ]
        )


class _OutputScorer(PooledScorer):
    """A summary is the split's outputs, for a score such as the AUC."""

    has_scalar_summaries = False

    def summarize_outputs(self, outputs: Array, split: int, sets: slice = ALL) -> Array:
        return outputs

    def _compute_pool_shares(
        self, summaries: list[Array], splits: Array, sets: slice
    ) -> Array:
        outputs = np.concatenate(summaries, axis=-2)
        trials = self.get_pooled_trials(splits)
        pooled = self._score_outputs(outputs, trials, sets)
        shares = np.repeat(pooled[np.newaxis], len(splits), axis=0)
        # Only the observed targets need shares, which are jackknife pseudo-values.
        if len(splits) == 1 or sets.start:
            return shares
        split_ids = np.repeat(splits, [summary.shape[-2] for summary in summaries])
        with warnings.catch_warnings(action="ignore"):
            replicates = np.array(
                [
                    self._score_outputs(
                        outputs[..., :1, rows, :], trials[rows], slice(1)
                    )
                    for rows in (split_ids != splits[:, np.newaxis])
                ]
            )
        replicates = np.where(np.isfinite(replicates), replicates, pooled[..., :1])
        shares[..., :1] += (len(splits) - 1) * (replicates.mean(axis=0) - replicates)
        return shares


class _ModelScorer(PooledScorer):
    """A callable that needs each model cannot be pooled. A summary is its score."""

    uses_outputs = False

    def summarize_outputs(self, outputs: Array, split: int, sets: slice = ALL) -> Array:
        return self._score_outputs(outputs, self.test_indices[split], sets)

    def summarize_model(
        self,
        model: Estimator,
        X: Any,
        split: int,
        target_set: int,
        metadata: Mapping[str, Array],
    ) -> tuple[Array, Array | None]:
        test = self.test_indices[split]
        y = self.target_type.decode_targets(self.target_sets[target_set, test])
        params = {name: codes[test] for name, codes in self.metadata.items()}
        return np.array(
            [check_scoring(model, self.scoring)(model, X, y, **params)]
        ), None

    def _compute_pool_shares(
        self, summaries: list[Array], splits: Array, sets: slice
    ) -> Array:
        return np.array(summaries, dtype=float)


def make_pooled_scorer(
    target_type: TargetType,
    target_sets: Array,
    test_indices: Sequence[Array],
    scoring: Any,
    metadata: Mapping[str, Array],
    pool_ids: Array | None = None,
) -> PooledScorer:
    """Return the scorer for a resolved ``scoring``, with the metadata that it takes."""
    consumed = select_consumed_metadata(scoring, "score", **metadata)
    arguments = (target_type, target_sets, test_indices, scoring, consumed, pool_ids)
    if not consumed and (metric := target_type.get_additive_metric(scoring)):
        return AdditiveScorer(*arguments, metric=metric)
    scorer_class = _OutputScorer if get_response_methods(scoring) else _ModelScorer
    return scorer_class(*arguments)
