"""The work on one split: scoring its fitted model, intact and with each cell hidden."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._core.meta import InputFormat
from ..._core.sklearn_private import index_params
from ..._core.typing import Array, Estimator, Fold
from ..._inference.design import Design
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
    """Scores of one split, with any leading axes for cells.

    ``block_sums``, (..., 2, n_blocks), holds the fit terms and the covariance terms of
    `TrialScorer`, summed over each block of the split. Without a test, n_blocks is 0.
    """

    scores: Array
    block_sums: Array


@dataclass(frozen=True)
class SplitScorer:
    """Turns the predictions of one split's model into `Measurements`.

    ``block_indicator``, (n_test, n_blocks), is 1 where a trial belongs to a block.
    """

    predictor: CopyingPredictor
    trial_scorer: TrialScorer
    block_indicator: Array

    @property
    def is_tested(self) -> bool:
        """Whether the statistics of the significance test are measured."""
        return self.block_indicator.size > 0

    def measure_predictions(self, predictions: CellPredictions) -> Measurements:
        """Score a block of cells."""
        _, outputs, scores = predictions
        predictor = self.predictor
        is_tempered = predictor.scoring == TEMPERED_LOG_LOSS
        if outputs is not None and (is_tempered or self.is_tested):
            fit_terms = self.trial_scorer.compute_fit_terms(outputs)
        if is_tempered:
            scores = fit_terms.mean(axis=-1)
        elif scores is None:
            assert outputs is not None
            scores = predictor.target_type.score_outputs(
                predictor.scoring, predictor.targets, outputs
            )
        block_sums = np.empty((*scores.shape, 2, self.block_indicator.shape[1]))
        if outputs is not None and self.is_tested:
            covariance_terms = self.trial_scorer.compute_covariance_terms(outputs)
            block_sums[..., 0, :] = fit_terms @ self.block_indicator
            block_sums[..., 1, :] = covariance_terms @ self.block_indicator
        return Measurements(scores, block_sums)


@dataclass(frozen=True)
class FittedSplit:
    """A split's model, and its results on the held-out trials with no cell selected.

    ``reference`` is what cells are compared with: the intact trials for mode="remove",
    and trials with everything hidden for mode="keep". ``outputs`` are those of the
    intact trials, (n_test, n_outputs).
    """

    index: int
    scorer: SplitScorer
    session_means: Array | None
    intact_score: float
    reference: Measurements
    outputs: Array


@dataclass(frozen=True)
class OcclusionContext:
    """The data and the settings that all splits share.

    ``blocks`` gives each trial's block in the significance test; None skips the test.
    ``centered_targets`` and ``column_weights`` are as in `TrialScorer`, for all trials.
    """

    X: Array
    design: Design
    folds: list[Fold]
    baseline_seeds: list[int]
    input_format: InputFormat
    scoring: Any
    score_params: dict[str, Any]
    baseline: str
    n_repeats: int
    keeps_cell: bool
    blocks: Array | None
    centered_targets: Array
    column_weights: Array

    def prepare_split(self, model: Estimator, index: int) -> FittedSplit:
        """Score the fitted ``model`` of split ``index`` on its held-out trials."""
        test = self.folds[index][1]
        X_test = self._take_test_trials(index)
        target_type = self.design.target_type
        predictor = self._make_predictor(model, test)
        intact = predictor.predict_trials(X_test)
        assert intact.outputs is not None
        outputs = intact.outputs[0]
        if outputs.shape[1] != target_type.n_outputs:
            raise ValueError(
                f"The estimator gives {outputs.shape[1]} outputs per trial, but y has "
                f"{target_type.n_outputs} classes or columns."
            )
        trial_scorer = TrialScorer(
            target_type,
            predictor.targets,
            self.centered_targets[test],
            self.column_weights,
            compute_temperature(outputs) if target_type.is_categorical else 1.0,
        )
        block_indicator = np.empty((len(test), 0))
        if self.blocks is not None:
            test_blocks = self.blocks[test]
            block_indicator = np.equal.outer(test_blocks, np.unique(test_blocks))
        scorer = SplitScorer(predictor, trial_scorer, block_indicator.astype(float))

        session_means = None
        if self.baseline == "mean":
            sessions = self.design.session_codes
            session_means = compute_session_means(self.X, self.folds[index], sessions)
        reference = scorer.measure_predictions(intact)
        intact_score = float(reference.scores[0])
        if self.keeps_cell:
            repeats = [
                scorer.measure_predictions(predictor.predict_trials(patch))
                for patch in self._iter_patches(index, X_test, session_means)
            ]
            reference = Measurements(*(np.mean(part, axis=0) for part in zip(*repeats)))
        return FittedSplit(
            index, scorer, session_means, intact_score, reference, outputs
        )

    def measure_cells(
        self, split: FittedSplit, regions: Sequence[Array], windows: Array
    ) -> Measurements:
        """Return each cell's score, and its importance in terms of the block sums."""
        X_test = self._take_test_trials(split.index)
        scorer = split.scorer
        reference_sums = split.reference.block_sums[0]
        scores = np.zeros((len(regions), len(windows)))
        block_sums = np.zeros((*scores.shape, *reference_sums.shape), np.float32)
        n_patches = 0
        for patch in self._iter_patches(split.index, X_test, split.session_means):
            n_patches += 1
            # To keep one cell is to patch the baseline with the data.
            sources = (patch, X_test) if self.keeps_cell else (X_test, patch)
            for predictions in scorer.predictor.iter_cell_predictions(
                *sources, regions, windows, scorer.is_tested
            ):
                measurements = scorer.measure_predictions(predictions)
                scores[predictions.cells] += measurements.scores
                block_sums[predictions.cells] += (
                    measurements.block_sums - reference_sums
                )
        block_sums /= n_patches if self.keeps_cell else -n_patches
        return Measurements(scores / n_patches, block_sums)

    def _take_test_trials(self, index: int) -> Array:
        """Return the held-out trials, which must not be modified."""
        test = self.folds[index][1]
        if (np.diff(test) == 1).all():
            return self.X[test[0] : test[-1] + 1]
        return self.X[test]

    def _make_predictor(self, model: Estimator, test: Array) -> CopyingPredictor:
        target_type = self.design.target_type
        general = CopyingPredictor(
            model,
            self.input_format,
            target_type,
            self.design.targets[test],
            self._resolve_scoring(model),
            index_params(self.X, self.score_params, test),
        )
        return select_fastest_predictor(general, self.X.shape[1:])

    def _resolve_scoring(self, model: Estimator) -> Any:
        target_type = self.design.target_type
        is_graded_classifier = target_type.is_categorical and has_logits(model)
        if self.scoring is None and is_graded_classifier:
            return TEMPERED_LOG_LOSS
        if self.scoring == TEMPERED_LOG_LOSS and not is_graded_classifier:
            raise ValueError(
                f"scoring={TEMPERED_LOG_LOSS!r} requires a classifier with "
                f"decision_function or predict_proba; got {type(model).__name__}."
            )
        return target_type.resolve_scoring(self.scoring or "balanced_accuracy")

    def _iter_patches(
        self, index: int, X_test: Array, session_means: Array | None
    ) -> Iterator[Array]:
        """Yield the replacement of ``X_test``, once for each repeat."""
        sessions = self.design.session_codes[self.folds[index][1]]
        if self.baseline == "permutation":
            seed = self.baseline_seeds[index]
            yield from iter_permuted_trials(X_test, sessions, self.n_repeats, seed)
        elif session_means is not None:
            yield expand_session_means(session_means, sessions)
        else:
            yield np.broadcast_to(X_test.dtype.type(0), X_test.shape)
