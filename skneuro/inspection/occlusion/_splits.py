"""The work on one split: scoring its fitted model, intact and with each cell hidden."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.meta import InputFormat
from ..._core.routing import select_prediction_metadata
from ..._core.seeds import make_rng
from ..._core.typing import Array, Estimator
from ..._evaluation.batch import FitBatch
from ..._evaluation.loop import ModelIndex
from ..._evaluation.pooling import AdditiveScorer, PooledScorer
from ._baselines import (
    compute_session_means,
    expand_session_means,
    iter_permuted_trials,
)
from ._predictors import (
    CellPredictions,
    CopyingPredictor,
    has_logits,
    select_fastest_predictor,
)
from ._trial_scores import TEMPERED_LOG_LOSS, TrialScorer, compute_temperature


class Measurements(NamedTuple):
    """The results of one split, with leading axes for cells.

    ``summaries`` are those of `PooledScorer`, with a first axis for the repeats of the
    baseline. ``block_sums``, (..., 2, n_blocks), holds the fit terms and the covariance
    terms of `TrialScorer`, summed over each block of the split and averaged over
    repeats. Without a test, n_blocks is 0.
    """

    summaries: Array
    block_sums: Array


@dataclass(frozen=True)
class Occlusion:
    """What replaces hidden data, as `RegionTimeOccluder` documents it."""

    baseline: str
    n_repeats: int
    keeps_cell: bool
    seed: int


@dataclass(frozen=True)
class FittedSplit:
    """A split's model and its held-out trials, which must not be modified.

    ``block_indicator``, (n_test, n_blocks), is 1 where a trial belongs to a block.
    """

    occlusion: Occlusion
    predictor: CopyingPredictor
    trial_scorer: TrialScorer
    block_indicator: Array
    X: Array
    sessions: Array
    session_means: Array | None

    @property
    def is_tested(self) -> bool:
        """Whether the statistics of the significance test are measured."""
        return self.block_indicator.size > 0

    def measure_reference(self, intact: Measurements) -> Measurements:
        """Return what cells are compared with: intact trials, or all of them hidden."""
        if not self.occlusion.keeps_cell:
            return intact
        predict_trials = self.predictor.predict_trials
        summaries, block_sums = zip(
            *(self.measure_predictions(predict_trials(p)) for p in self._iter_patches())
        )
        return Measurements(np.concatenate(summaries), np.mean(block_sums, axis=0))

    def measure_cells(self, regions: Sequence[Array], windows: Array) -> Measurements:
        """Hide, or keep, each region in each window."""
        shape = (len(regions), len(windows))
        block_sums = np.zeros((*shape, 2, self.block_indicator.shape[1]))
        repeats = []
        for patch in self._iter_patches():
            # To keep one cell is to patch the baseline with the data.
            sources = (patch, self.X) if self.occlusion.keeps_cell else (self.X, patch)
            summaries = None
            for predictions in self.predictor.iter_cell_predictions(
                *sources, regions, windows, self.is_tested
            ):
                measurements = self.measure_predictions(predictions)
                if summaries is None:
                    summaries = np.empty((*shape, 1, *self._get_summary_shape()))
                summaries[predictions.cells] = measurements.summaries
                block_sums[predictions.cells] += measurements.block_sums
            repeats.append(summaries)
        return Measurements(np.array(repeats), block_sums / len(repeats))

    def measure_predictions(self, predictions: CellPredictions) -> Measurements:
        """Summarize a block of cells, with an axis of one target set."""
        _, outputs, summaries = predictions
        predictor = self.predictor
        scorer, split = predictor.scorer, predictor.split
        if outputs is not None and (predictor.is_tempered or self.is_tested):
            fit_terms = self.trial_scorer.compute_fit_terms(outputs)
        if summaries is not None:
            summaries = summaries[:, np.newaxis]
        elif isinstance(scorer, AdditiveScorer) and predictor.is_tempered:
            summaries = scorer.sum_terms(fit_terms[..., np.newaxis, :], split)
        else:
            assert outputs is not None
            summaries = scorer.summarize_outputs(outputs[..., np.newaxis, :, :], split)
        if outputs is None or not self.is_tested:
            return Measurements(summaries, np.empty((2, 0)))
        terms = (fit_terms, self.trial_scorer.compute_covariance_terms(outputs))
        block_sums = np.stack([values @ self.block_indicator for values in terms], -2)
        return Measurements(summaries, block_sums)

    def _get_summary_shape(self) -> tuple[int, ...]:
        scorer = self.predictor.scorer
        shape = (len(self.X), scorer.target_type.n_outputs)
        return () if scorer.has_scalar_summaries else shape

    def _iter_patches(self) -> Iterator[Array]:
        """Yield the replacement of ``X``, once for each repeat."""
        occlusion = self.occlusion
        if occlusion.baseline == "permutation":
            rng = make_rng(occlusion.seed, "baseline", self.predictor.split)
            yield from iter_permuted_trials(
                self.X, self.sessions, occlusion.n_repeats, rng
            )
        elif self.session_means is not None:
            yield expand_session_means(self.session_means, self.sessions)
        else:
            yield np.broadcast_to(self.X.dtype.type(0), self.X.shape)


class PreparedSplit(NamedTuple):
    """A fitted split, with its outputs and measurements while no cell is selected."""

    split: FittedSplit
    outputs: Array
    intact: Measurements
    reference: Measurements


@dataclass(frozen=True)
class OcclusionContext:
    """The settings that all splits share.

    ``tempered_scorer`` is preferred to ``scorer`` if it is given and the model has
    logits; ``scorer`` is None if only it will do. ``blocks`` gives each trial's block
    in the significance test; None skips the test. ``centered_targets`` and
    ``column_weights`` are as in `TrialScorer`, for all trials.
    """

    occlusion: Occlusion
    input_format: InputFormat
    scorer: PooledScorer | None
    tempered_scorer: PooledScorer | None
    sessions: Array
    blocks: Array | None
    centered_targets: Array
    column_weights: Array

    def prepare_split(
        self, model: Estimator, batch: FitBatch, index: ModelIndex
    ) -> PreparedSplit:
        """Score a fitted ``model`` on the held-out trials of its split's ``batch``."""
        (train,), (test,) = batch.train_indices, batch.test_indices
        is_consecutive = (np.diff(test) == 1).all()
        X_test = batch.X[test[0] : test[-1] + 1] if is_consecutive else batch.X[test]
        predictor = self._make_predictor(model, batch, index.split)
        predictions = predictor.predict_trials(X_test)
        assert predictions.outputs is not None
        outputs = predictions.outputs[0]
        target_type = predictor.target_type
        trial_scorer = TrialScorer(
            target_type,
            predictor.scorer.target_sets[0, test],
            self.centered_targets[test],
            self.column_weights,
            compute_temperature(outputs) if target_type.is_categorical else 1.0,
        )
        block_indicator = np.empty((len(test), 0))
        if self.blocks is not None:
            test_blocks = self.blocks[test]
            block_indicator = np.equal.outer(test_blocks, np.unique(test_blocks))
        session_means = None
        if self.occlusion.baseline == "mean":
            session_means = compute_session_means(batch.X, (train, test), self.sessions)
        split = FittedSplit(
            self.occlusion,
            predictor,
            trial_scorer,
            block_indicator.astype(float),
            X_test,
            self.sessions[test],
            session_means,
        )
        intact = split.measure_predictions(predictions)
        return PreparedSplit(split, outputs, intact, split.measure_reference(intact))

    def _make_predictor(
        self, model: Estimator, batch: FitBatch, split: int
    ) -> CopyingPredictor:
        is_tempered = self.tempered_scorer is not None and has_logits(model)
        scorer = self.tempered_scorer if is_tempered else self.scorer
        if scorer is None:
            raise ValueError(
                f"scoring={TEMPERED_LOG_LOSS!r} requires a classifier with "
                f"decision_function or predict_proba; got {type(model).__name__}."
            )
        metadata = batch.take_metadata(batch.test_indices[0])
        metadata = select_prediction_metadata(model, **metadata)
        general = CopyingPredictor(
            model, self.input_format, scorer, split, metadata, is_tempered
        )
        return select_fastest_predictor(general, batch.X.shape[1:])
