"""`make_task`, the entry of every analysis: design, null model, folds and steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._core.codes import combine_codes, permute_within
from .._core.hashing import find_training_trials
from .._core.meta import InputFormat, should_flatten
from .._core.routing import call_with_metadata, select_prediction_metadata
from .._core.scoring import PREDICTION_SCORINGS
from .._core.seeds import make_rng
from .._core.targets import encode_fitted_targets, encode_targets
from .._core.typing import Array, Data, Estimator, Fold
from .._core.unwrapping import unwrap_estimator
from .._inference.design import Design, make_design
from .._inference.drift import DriftModel
from .._inference.nulls.base import NullModel, check_n_permutations
from .._inference.nulls.selection import select_null_model
from .batch import FitBatch
from .loop import Workload
from .model import ModelSpec
from .options import AnalysisOptions
from .pooling import PooledScorer, make_pooled_scorer
from .scores import BatchScores, score_workload
from .splitting import Splits, make_splits
from .steps import (
    ConfoundRegression,
    DataStep,
    DriftRemoval,
    NeuronSubsets,
    Segmentation,
)


@dataclass(frozen=True)
class DecodingTask:
    """An estimator, data, folds, a null model and a score. Build it with `make_task`.

    Attributes
    ----------
    workload : Workload
        The models of the observed targets, with their data steps.
    design : Design
        The design of the trials that are scored.
    null_design : Design
        The design from which ``null_model`` draws.
    null_model : NullModel
        The source of surrogate targets.
    drift_model : DriftModel or None
        The trends that the data steps remove.
    options : AnalysisOptions
        The user's arguments, with ``scoring`` resolved.
    split_targets : callable or None
        As in `Splits`.
    pool_ids : ndarray or None
        As in `PooledScorer`.
    """

    workload: Workload
    design: Design
    null_design: Design
    null_model: NullModel
    drift_model: DriftModel | None
    options: AnalysisOptions
    split_targets: Callable[[Array], list[Fold]] | None = None
    pool_ids: Array | None = None

    @property
    def batch(self) -> FitBatch:
        """The rows of the observed targets, before the data steps."""
        return self.workload.batch

    @property
    def folds(self) -> list[Fold]:
        """The training and test trials of each split."""
        return list(zip(self.batch.train_indices, self.batch.test_indices))

    @property
    def is_detrended(self) -> bool:
        """Whether drift is removed before decoding."""
        return self.null_model.removes_drift

    @property
    def shares_fits(self) -> bool:
        """Whether surrogates have the folds and the data of the observed targets."""
        return self.split_targets is None

    def replace_batch(self, **changes: Any) -> "DecodingTask":
        """Return the same task with other attributes of its `FitBatch`."""
        batch = replace(self.batch, **changes)
        return replace(self, workload=replace(self.workload, batch=batch))

    def replace_folds(
        self, folds: Sequence[Fold], pool_ids: Array | None = None
    ) -> "DecodingTask":
        """Return the same task with other folds."""
        train_indices, test_indices = zip(*folds)
        return replace(self, pool_ids=pool_ids).replace_batch(
            train_indices=train_indices,
            test_indices=test_indices,
            seeds=[self.options.seed] * len(folds),
        )

    def add_step(self, step: DataStep) -> "DecodingTask":
        """Return the same task with a further data step."""
        steps = (*self.workload.steps, step)
        return replace(self, workload=replace(self.workload, steps=steps))

    def select_neurons(self, neurons: Array) -> "DecodingTask":
        """Return the task whose draws have the rows of ascending ``neurons``."""
        is_subset = neurons.shape[1] < self.batch.X.shape[1]
        return self.add_step(NeuronSubsets(neurons)) if is_subset else self

    def make_scorer(self, target_sets: Array | None = None) -> PooledScorer:
        """Return the scorer for ``target_sets``; by default the observed targets."""
        target_sets = self.batch.target_sets if target_sets is None else target_sets
        if self.drift_model is not None:
            target_sets = self.drift_model.remove_from_targets(target_sets)
        return make_pooled_scorer(
            self.design.target_type,
            target_sets,
            self.batch.test_indices,
            self.options.scoring,
            self.design.metadata,
            self.pool_ids,
        )

    def compute_scores(
        self, target_sets: Array | None = None, *, generalize: bool = False
    ) -> BatchScores:
        """Cross-validate each feature selection on each of ``target_sets``.

        The first of them must be the observed targets, which are the default.
        """
        task = (
            self if target_sets is None else self.replace_batch(target_sets=target_sets)
        )
        scorer = task.make_scorer()
        result = score_workload(
            task.workload,
            scorer,
            generalize=generalize,
            n_jobs=self.options.n_jobs,
            verbose=self.options.verbose,
        )
        scorer.check_defined(result.shares[:, 0])
        return result

    def permute_targets(self, strata: Array, purpose: str) -> Array:
        """Return the targets, permuted once within ``strata``, as a control."""
        order = self.design.order
        rng = make_rng(self.options.seed, purpose)
        sources = permute_within(order, strata[order], 1, rng)[0]
        return self.design.targets[sources[self.design.ranks]]


def make_task(
    estimator: Estimator,
    X: Any,
    y: Data,
    options: AnalysisOptions,
    *,
    windows: Array | None = None,
    channels: Sequence[Array] | None = None,
    conditions: Array | None = None,
    columns: Any = None,
    null_model: NullModel | None = None,
    allows_runs: bool = False,
    split_trials: Callable[[Any, Design, NullModel], Splits] = make_splits,
) -> DecodingTask:
    """Validate a user's arguments, and choose the null model, folds and data steps.

    ``X`` is validated. ``windows`` and ``channels`` are as in `FitBatch`, and
    ``columns`` as in `InputFormat`. ``conditions`` are codes that surrogates preserve,
    and whose means are kept. ``null_model`` is that of a related task, if there is one.
    With ``allows_runs``, one run per class is known to be a coincidence.
    ``split_trials`` is one of this package's functions that give `Splits`. With
    ``options.cv="prefit"``, the estimator is fitted, and all trials are test trials.

    Raises `NoValidTestError` if ``options.test`` asks for a test and none is valid.
    """
    is_prefit = isinstance(options.cv, str)
    encode = encode_fitted_targets if is_prefit else encode_targets
    target_type, targets = encode(estimator, y, X.shape[0])
    design = make_design(
        target_type,
        targets,
        groups=options.groups,
        sessions=options.sessions,
        trial_times=options.trial_times,
        confounds=options.confounds,
        spans=options.spans,
    )
    options = replace(options, scoring=target_type.resolve_scoring(options.scoring))
    check_scoring(estimator, options.scoring)
    null_design = design
    if null_model is None:
        null_options = replace(options, test=None) if allows_runs else options
        null_design, null_model = choose_null_model(design, null_options, conditions)

    if is_prefit:
        splits = Splits([(design.order, design.order)])
    else:
        cv = 5 if options.cv is None else options.cv  # scikit-learn's default
        splits = split_trials(cv, design, null_model)
    train_indices, test_indices = zip(*splits.folds)
    batch = FitBatch(
        X=X,
        target_type=target_type,
        target_sets=targets[np.newaxis],
        train_indices=train_indices,
        test_indices=test_indices,
        seeds=[options.seed] * len(splits.folds),
        windows=windows,
        channels=channels,
        reduce=options.reduce,
        needs_probabilities=options.scoring not in PREDICTION_SCORINGS,
        metadata=design.metadata,
    )
    shape = X.shape[1:] if windows is None else batch.get_feature_shape()
    input_format = InputFormat(
        should_flatten(estimator, options.flatten, shape), columns
    )
    spec = ModelSpec(estimator, input_format, options.params or {}, is_prefit)
    if is_prefit:
        _check_new_trials(spec, batch)

    drift_model = None
    if null_model.removes_drift:
        keeps_means = is_prefit or conditions is not None
        drift_model = DriftModel(null_design, is_non_negative(X), keeps_means)
    steps = make_cleaning_steps(estimator, design, drift_model)
    if select_prediction_metadata(estimator, groups=design.order):
        steps.append(Segmentation(design))
    workload = Workload(spec, batch, steps)
    return DecodingTask(
        workload, design, null_design, null_model, drift_model, options, splits[1]
    )


def choose_null_model(
    design: Design, options: AnalysisOptions, conditions: Array | None = None
) -> tuple[Design, NullModel]:
    """Return the design from which surrogates are drawn, and their null model."""
    is_tested = options.test is not None
    if options.test in ("auto", "permutation") and not np.ndim(options.null):
        check_n_permutations(options.n_permutations, options.alpha)
    if conditions is None:
        return design, select_null_model(options.null, design, is_tested=is_tested)
    sessions = combine_codes(design.session_codes, conditions)
    order = design.order[np.argsort(sessions[design.order], kind="stable")]
    by_condition = replace(design, sessions=sessions, order=order, n_overlapping=None)
    # Drift is shared by conditions that alternate in time, so their labels must be
    # shifted together. Conditions that follow each other are separate sessions.
    if np.count_nonzero(np.diff(sessions[design.order])) == sessions.max():
        design = by_condition
    null_model = select_null_model(options.null, design, is_tested=is_tested)
    return by_condition if null_model.is_exchangeable else design, null_model


def is_non_negative(X: Any) -> bool:
    """Return whether ``X`` has no negative value, as counts and powers do."""
    return bool(np.fmin.reduce(X.data if sparse.issparse(X) else X, axis=None) >= 0)


def make_cleaning_steps(
    estimator: Estimator, design: Design, drift_model: DriftModel | None
) -> list[DataStep]:
    """Return the steps that remove confounds and drift.

    Confounds go first: the trend of one would otherwise return with its regression.
    """
    steps: list[DataStep] = []
    if design.confounds is not None:
        final_step = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        minimum = 0 if get_tags(final_step).input_tags.positive_only else -np.inf
        steps.append(ConfoundRegression(design.confounds, minimum))
        if drift_model is not None and minimum < 0:
            drift_model = replace(drift_model, is_non_negative=False)
    if drift_model is not None:
        steps.append(DriftRemoval(drift_model))
    return steps


def _check_new_trials(spec: ModelSpec, batch: FitBatch) -> None:
    """Raise a ValueError if a prefit decoder recognizes its training trials."""
    transformers, model = unwrap_estimator(spec.estimator)
    if not hasattr(model, "_training_hashes"):
        return
    X = spec.input_format.format_input(batch.X)
    for transformer in transformers:
        X = call_with_metadata(transformer, "transform", X.copy(), batch.metadata)
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if n_seen := find_training_trials(model, X).sum():
        raise ValueError(
            f"The fitted {type(model).__name__} was trained on {n_seen} of these "
            f"{X.shape[0]} trials, and would decode them even in noise. Pass trials "
            "that it has not seen, or cross-validate it with an integer cv."
        )
