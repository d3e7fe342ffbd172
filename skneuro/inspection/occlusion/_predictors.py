"""Predictions of one fitted model while each cell is replaced in turn.

A cell is one region in one window. Trials are 3-D. *Graded* outputs are the finest that
a model has: its logits if it has any, and otherwise its predictions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..._core.meta import InputFormat
from ..._core.parallel import iter_batch_slices
from ..._core.protocols import (
    SupportsElementwiseTransform,
    SupportsPatchedPredict,
    supports_fast_path,
)
from ..._core.targets import TargetType
from ..._core.typing import Array, Estimator
from ..._core.unwrapping import apply_transformers, unwrap_estimator
from ..._evaluation.model import compute_model_outputs, find_output_method
from ..._evaluation.pooling import PooledScorer
from ._affine import compute_affine_weights, compute_output_changes

_LOGIT_METHODS = ("decision_function", "predict_proba")
# Forests and nearest neighbors give probabilities of 0, whose logarithm is infinite.
_PROBABILITY_OFFSET = 1e-3
# Batches of outputs fit in the processor's cache. Batches of copied trials are larger,
# to amortize the input validation of the estimator.
_OUTPUTS_MIB = 2
_COPIES_MIB = 8


class CellPredictions(NamedTuple):
    """The predictions for a block of cells.

    Attributes
    ----------
    cells : tuple
        The index of the block in an array of shape (n_regions, n_windows).
    outputs : ndarray of shape (..., n_trials, n_outputs) or None
        The graded outputs. They may be None if they were not requested.
    summaries : ndarray or None
        Those of `PooledScorer`, without the axis of the target sets. They are None if
        they follow from ``outputs``.
    """

    cells: tuple[Any, ...]
    outputs: Array | None
    summaries: Array | None = None


@dataclass(frozen=True)
class CopyingPredictor:
    """The general path: copy the trials, replace one cell, and call the estimator.

    ``metadata`` is what the estimator takes for the test trials of ``split``.
    """

    estimator: Estimator
    input_format: InputFormat
    scorer: PooledScorer
    split: int
    metadata: dict[str, Array]
    is_tempered: bool

    releases_gil: ClassVar[bool] = False

    @property
    def target_type(self) -> TargetType:
        """The encoding of the outputs."""
        return self.scorer.target_type

    @property
    def can_stack_copies(self) -> bool:
        """Whether one call of the estimator can predict several cells."""
        return self.scorer.uses_outputs and not self.metadata

    def predict_trials(self, X: Array) -> CellPredictions:
        """Return the predictions for ``X`` as it is, as a block of one cell."""
        return self._predict_copies((), X[np.newaxis].copy(), needs_outputs=True)

    def iter_cell_predictions(
        self,
        X: Array,
        patch: Array,
        regions: Sequence[Array],
        windows: Array,
        needs_outputs: bool,
    ) -> Iterator[CellPredictions]:
        """Yield predictions for ``X`` with each cell in turn taken from ``patch``."""
        n_cells = len(regions) * len(windows)
        max_mib = _COPIES_MIB if self.can_stack_copies else 0
        for batch in iter_batch_slices(n_cells, X.nbytes, max_mib):
            index = np.divmod(np.arange(batch.start, batch.stop), len(windows))
            copies = np.repeat(X[np.newaxis], batch.stop - batch.start, axis=0)
            for copy, region, window in zip(copies, *index):
                cell = np.s_[:, regions[region], slice(*windows[window])]
                copy[cell] = patch[cell]
            yield self._predict_copies(index, copies, needs_outputs)

    @cached_property
    def _graded_method(self) -> str:
        methods = _LOGIT_METHODS if self.target_type.is_categorical else ()
        return find_output_method(self.estimator, methods) or "predict"

    @cached_property
    def _is_scored_by_graded_outputs(self) -> bool:
        if self.is_tempered:
            return True
        if not self.scorer.uses_outputs or self._graded_method == "predict_proba":
            return False
        if self.scorer.scoring == "neg_log_loss" and has_logits(self.estimator):
            return not hasattr(self.estimator, "predict_proba")
        return self.scorer.find_method(self.estimator) == self._graded_method

    def _predict_copies(
        self, index: tuple[Any, ...], copies: Array, needs_outputs: bool
    ) -> CellPredictions:
        """Predict ``copies``, (n_cells, n_trials, ...), which may be overwritten."""
        if self._is_scored_by_graded_outputs:
            return CellPredictions(index, self._compute_graded_outputs(copies))
        outputs = self._compute_graded_outputs(copies.copy()) if needs_outputs else None
        summaries, _ = self.scorer.summarize_model(
            self.estimator, self._stack_copies(copies), self.split, 0, self.metadata
        )
        return CellPredictions(index, outputs, summaries)

    def _stack_copies(self, copies: Array) -> Any:
        return self.input_format.format_input(copies.reshape(-1, *copies.shape[2:]))

    def _compute_graded_outputs(self, copies: Array) -> Array:
        """Return outputs (n_cells, n_trials, n_outputs) from one call of the model."""
        method = self._graded_method
        X = self._stack_copies(copies)
        outputs = compute_model_outputs(
            self.estimator, method, X, self.target_type, self.metadata
        )
        if method == "predict_proba":
            outputs = np.logaddexp(outputs, np.log(_PROBABILITY_OFFSET))
        return outputs.reshape(*copies.shape[:2], -1)


@dataclass(frozen=True)
class AffinePredictor(CopyingPredictor):
    """The path for an affine model: add each cell's contribution to the outputs."""

    weights: Array
    releases_gil = True

    def predict_trials(self, X: Array) -> CellPredictions:
        return CellPredictions((), self._compute_outputs(X)[np.newaxis])

    def iter_cell_predictions(
        self,
        X: Array,
        patch: Array,
        regions: Sequence[Array],
        windows: Array,
        needs_outputs: bool,
    ) -> Iterator[CellPredictions]:
        unpatched_outputs = self._compute_outputs(X)
        weights = self.weights.reshape(-1, *X.shape[1:])
        cell_bytes = 8 * unpatched_outputs.size
        # A batch holds up to 32 windows first, because adjacent windows share sums.
        region_bytes = cell_bytes * min(len(windows), 32)
        for rows in iter_batch_slices(len(regions), region_bytes, _OUTPUTS_MIB):
            window_bytes = cell_bytes * len(regions[rows])
            for columns in iter_batch_slices(len(windows), window_bytes, _OUTPUTS_MIB):
                outputs = compute_output_changes(
                    weights, X, patch, regions[rows], windows[columns]
                )
                outputs += np.asfortranarray(unpatched_outputs)
                yield CellPredictions((rows, columns), outputs)

    def _compute_outputs(self, X: Array) -> Array:
        # The known affine steps copy read-only input where they would write to it.
        read_only = np.broadcast_to(X, (1, *X.shape))
        return self._compute_graded_outputs(read_only)[0]


class PatchingPredictor(CopyingPredictor):
    """The path for a decoder that reuses its computation on the rest of the trial."""

    releases_gil = True

    def iter_cell_predictions(
        self,
        X: Array,
        patch: Array,
        regions: Sequence[Array],
        windows: Array,
        needs_outputs: bool,
    ) -> Iterator[CellPredictions]:
        steps, model = unwrap_estimator(self.estimator)
        X = np.ascontiguousarray(apply_transformers(steps, X))
        patch = np.ascontiguousarray(apply_transformers(steps, patch))
        n_trials, n_channels, _ = X.shape
        cell_bytes = 8 * n_trials * self.target_type.n_outputs
        for rows in iter_batch_slices(
            len(regions), cell_bytes + n_channels, _COPIES_MIB
        ):
            masks = np.zeros((len(regions[rows]), n_channels), dtype=bool)
            for mask, channels in zip(masks, regions[rows]):
                mask[channels] = True
            window_bytes = cell_bytes * len(masks)
            for columns in iter_batch_slices(len(windows), window_bytes, _COPIES_MIB):
                outputs = model._compute_occluded_outputs(
                    X, patch, masks, windows[columns]
                )
                yield CellPredictions((rows, columns), outputs)


def has_logits(estimator: Estimator) -> bool:
    """Return whether a fitted classifier gives more than its predicted class."""
    return find_output_method(estimator, _LOGIT_METHODS) is not None


def select_fastest_predictor(
    general: CopyingPredictor, trial_shape: tuple[int, ...]
) -> CopyingPredictor:
    """Return the fastest predictor that gives the results of ``general``."""
    if not general.can_stack_copies:
        return general
    weights = compute_affine_weights(general.estimator)
    if weights is not None:
        return AffinePredictor(**vars(general), weights=weights)
    steps, model = unwrap_estimator(general.estimator)
    if (
        supports_fast_path(model, SupportsPatchedPredict)
        and all(supports_fast_path(s, SupportsElementwiseTransform) for s in steps)
        # The shapes differ if the decoder was fitted on flattened trials.
        and model.input_shape_ == trial_shape
    ):
        return PatchingPredictor(**vars(general))
    return general
