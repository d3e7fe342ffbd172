"""Testing whether correlations between neurons change a decoder's score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import check_scoring

from .._core.codes import combine_codes
from .._core.labels import encode_classes
from .._core.meta import get_estimator_name
from .._core.parallel import make_slices
from .._core.routing import select_prediction_metadata
from .._core.scoring import get_scoring_name
from .._core.seeds import make_rng
from .._core.sklearn_private import HasMethods, Interval, StrOptions, validate_params
from .._core.typing import Array, Data, Estimator, Seed
from .._core.validation import check_data, get_axis_labels
from .._core.warning import warn_caller
from .._evaluation.batch import FitBatch
from .._evaluation.loop import ModelIndex
from .._evaluation.model import ModelSpec
from .._evaluation.options import ANALYSIS_CONSTRAINTS, AnalysisOptions
from .._evaluation.pooling import PooledScorer
from .._evaluation.splitting import exclude_neighbors, make_blocked_splits
from .._evaluation.steps import DataStep
from .._evaluation.task import make_task
from .._inference.ttest import compute_paired_pvalues
from .._results.base import describe_parameters
from ._exchangeability import (
    MAX_RESIDUAL,
    UNITS,
    ExchangeabilityBlocks,
    encode_conditions,
    estimate_autocorrelation_length,
    make_blocks,
)
from ._shuffle import encode_neuron_sets, shuffle_neurons
from ._shuffle_result import ShuffleTestResult


@validate_params(
    {
        **ANALYSIS_CONSTRAINTS,
        "estimator": [HasMethods(["fit"])],
        "neuron_sets": ["array-like", None],
        "unit": [StrOptions(UNITS)],
        "gap": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
    },
    prefer_skip_nested_validation=False,
)
def shuffle_test(
    estimator: Estimator,
    X: Data,
    y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    neuron_sets: Data = None,
    unit: str = "auto",
    cv: Any = 5,
    gap: int | str = "auto",
    n_repeats: int = 5,
    scoring: Any = "balanced_accuracy",
    alpha: float = 0.05,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> ShuffleTestResult:
    """Test whether correlations between neurons change a decoder's score.

    The decoder is scored on the same folds with intact data, with its training data
    shuffled within classes (does a decoder that ignores noise correlations lose
    accuracy?), and with training and test data shuffled (do the correlations change
    the information?). Shuffles come after the split. Each split costs
    ``n_repeats + 2`` fits. See :ref:`real`.

    Parameters
    ----------
    estimator : estimator
        The decoder. It is cloned, and seeded where its ``random_state`` is None.
    X : array-like or sparse matrix of shape (n_samples, n_neurons[, n_times])
        Frames or trials, in recording order unless ``trial_times`` is given.
    y : array-like of shape (n_samples,)
        The class of each sample.
    groups : array-like of shape (n_samples,), default=None
        What a split must keep together, such as the trial of each frame.
    strata : array-like of shape (n_samples,), default=None
        Labels that the shuffle keeps besides the class. Whatever drives several
        neurons and is in neither ``y`` nor here, such as the running direction,
        counts as a correlation.
    sessions : array-like of shape (n_samples,), default=None
        The recording session. It is preserved like ``strata``, and passed to a
        splitter, an estimator or a scorer that takes it.
    trial_times : array-like of shape (n_samples,), default=None
        The time of each frame or trial, if the rows are not in recording order.
    neuron_sets : array-like of shape (n_neurons,) or dict, default=None
        A label for each neuron, or for each channel name. Neurons with the same label
        move together, so that only correlations between sets are tested.
    unit : {"auto", "sample", "visit"}, default="auto"
        Unit of permutation; see :func:`intra_class_shuffle`. In test data, ``"auto"``
        exchanges only visits that follow similar classes. With ``"sample"``, events
        that span several frames can give an effect in independent neurons.
    cv : int, splitter or iterable of splits, default=5
        An integer divides each session into test blocks of consecutive samples or
        ``groups``. Each class is divided separately for trials without groups, and
        where a block would lack half of the classes.
    gap : int or "auto", default="auto"
        Frames left out of training on each side of a test block, for an integer ``cv``
        without ``groups``. ``"auto"`` is twice the neurons' autocorrelation length.
    n_repeats : int, default=5
        Shuffles per split. They are averaged, and do not count as samples.
    scoring : str, callable or None, default="balanced_accuracy"
        A scikit-learn scorer; higher is better. None uses the estimator's ``score``.
    alpha : float, default=0.05
        The family-wise false-positive rate of the two differences.
    flatten : bool or "auto", default="auto"
        Whether the estimator gets trials as 2-D. ``"auto"`` reads its tags.
    params : dict, default=None
        Passed to the estimator's ``fit``. Values given per sample are split, and are
        not shuffled.
    n_jobs : int, default=None
        Number of parallel fits. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffles and the estimator.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    result : ShuffleTestResult
        The scores of each split, their differences and p-values.

    Warns
    -----
    UserWarning
        If classes are so small in the splits that a quarter of the correlation
        survives a shuffle of samples, or half survives a shuffle of visits.

    See Also
    --------
    IntraClassShuffler : A decoder trained on shuffled data.

    Examples
    --------
    Two neurons share their noise, and the signal lies across it.

    >>> import numpy as np
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from skneuro import shuffle_test
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=4000)
    >>> X = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], size=4000)
    >>> X += np.outer(y, [1, -1])
    >>> result = shuffle_test(LinearDiscriminantAnalysis(), X, y, random_state=0)
    >>> print(f"{result.intact.mean():.1f} {result.both_shuffled.mean():.1f}")
    1.0 0.8
    >>> result.significant
    {'train_shuffled': False, 'both_shuffled': True}
    """
    arguments = locals().copy()
    if is_regressor(estimator) and scoring in ("accuracy", "balanced_accuracy"):
        raise ValueError(
            f"scoring={scoring!r} requires a classifier; got "
            f"{get_estimator_name(estimator)}. Use a regression score such as 'r2'."
        )
    scoring = scoring or check_scoring(estimator)
    options = AnalysisOptions.from_arguments(
        arguments | {"null": "permutation", "scoring": scoring}
    )
    columns = getattr(X, "columns", None)
    channel_names = get_axis_labels(X)[1]
    X = check_data(X, accept_sparse="csr")
    set_ids = encode_neuron_sets(neuron_sets, X.shape[1], channel_names)
    codes = encode_classes(y, X.shape[0])[1]
    split_trials = partial(make_blocked_splits, are_frames=X.ndim == 2)
    task = make_task(
        estimator, X, y, options, columns=columns, split_trials=split_trials
    )
    design = task.design
    stratum_ids = encode_conditions(np.zeros_like(codes), strata, design.sessions)

    # Autocorrelation and visits are defined on the samples in recording order.
    order = design.order
    ordered_conditions = combine_codes(codes, stratum_ids)[order]
    autocorrelation_length = estimate_autocorrelation_length(
        X if (np.diff(order) > 0).all() else X[order], ordered_conditions
    )
    if X.ndim == 2 and design.groups is None and isinstance(cv, Integral | None):
        n_frames = 2 * autocorrelation_length if gap == "auto" else int(gap)
        task = task.replace_folds(exclude_neighbors(design, task.folds, n_frames))
    folds = task.folds
    make_split_blocks = partial(
        make_blocks,
        ordered_conditions,
        None if design.groups is None else design.groups[order],
        unit=unit,
        autocorrelation_length=autocorrelation_length,
    )
    ranks = design.ranks
    train_blocks = [make_split_blocks(rows=ranks[train]) for train, _ in folds]
    test_blocks = [
        make_split_blocks(rows=ranks[test], match_histories=True) for _, test in folds
    ]
    residual = _check_residual(train_blocks, test_blocks)

    shuffle = _WithinClassShuffle(
        train_blocks, test_blocks, set_ids, n_repeats, options.seed
    )
    # Draw 0 is the intact data, and target set 1 holds permuted labels. Fits to those
    # converge slowest, so they are dispatched first.
    training_sets, test_sets = (
        np.array([design.targets, task.permute_targets(stratum_ids, side)])
        for side in ("training labels", "test labels")
    )
    task = task.replace_batch(target_sets=training_sets).add_step(shuffle)
    scorer = task.make_scorer(test_sets)
    variants = [(0, 1), *((draw, 0) for draw in range(shuffle.n_draws))]
    summaries = task.workload.map_models(
        partial(_summarize_model, task.workload.spec, scorer, shuffle),
        [
            ModelIndex(split, *variant)
            for variant in variants
            for split in range(len(folds))
        ],
        n_jobs=n_jobs,
        verbose=verbose,
        label="Shuffles",
    )
    shares = [
        scorer.compute_shares(summaries[part], slice(target_set, target_set + 1))[
            ..., 0
        ]
        for part, (_, target_set) in zip(
            make_slices(len(summaries), len(folds)), variants
        )
    ]
    scorer.check_defined(np.hstack(shares))
    label_shuffled, intact = (values[:, 0] for values in shares[:2])
    repeats = dict(zip(("train_shuffled", "both_shuffled"), np.transpose(shares[2:])))
    means = {name: scores.mean(axis=1) for name, scores in repeats.items()}
    differences = np.column_stack([intact - scores for scores in means.values()])
    pvalues = np.full(len(means), np.nan)
    if len(folds) > 1:
        pvalues = compute_paired_pvalues(differences, folds)[1]
    return ShuffleTestResult(
        intact=intact,
        train_shuffled=means["train_shuffled"],
        both_shuffled=means["both_shuffled"],
        label_shuffled=label_shuffled,
        differences=dict(zip(means, differences.mean(axis=0).tolist())),
        pvalues=dict(zip(means, pvalues.tolist())),
        alpha=alpha,
        repeats=repeats,
        residual=residual,
        unit=train_blocks[0].unit,
        folds=folds,
        name=get_estimator_name(estimator),
        scoring=get_scoring_name(scoring),
        parameters=describe_parameters(**arguments),
        seed=options.seed,
    )


def _check_residual(
    train_blocks: list[ExchangeabilityBlocks], test_blocks: list[ExchangeabilityBlocks]
) -> float:
    """Return the larger residual correlation of the two sides, and warn if large."""
    train_residual, test_residual = (
        np.concatenate([blocks.collision_probabilities for blocks in side]).mean()
        for side in (train_blocks, test_blocks)
    )
    residual = float(max(train_residual, test_residual))
    unit = train_blocks[0].unit
    if residual >= MAX_RESIDUAL[unit]:
        warn_caller(
            "The classes are too small for the shuffle to remove correlations: about "
            f"{train_residual:.0%} survive in training data and {test_residual:.0%} in "
            f"test data, so differences are understated. Each class needs more {unit}s "
            "per stratum on each side of a split; decrease cv, or merge classes or "
            "strata."
        )
    return residual


@dataclass(frozen=True)
class _WithinClassShuffle(DataStep):
    """Shuffles the training data within classes, except in draw 0."""

    train_blocks: list[ExchangeabilityBlocks]
    test_blocks: list[ExchangeabilityBlocks]
    set_ids: Array
    n_repeats: int
    seed: int

    @property
    def n_draws(self) -> int:
        return 1 + self.n_repeats

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        (train,), (test,) = batch.train_indices, batch.test_indices
        for draw in draws:
            if not draw:
                yield batch
                continue
            seed = self._draw_seed("training", split, draw)
            X = shuffle_neurons(
                batch.X[train], self.train_blocks[split], self.set_ids, seed
            )
            yield batch.replace_split_data(X, batch.X[test])

    def shuffle_test_data(self, X: Any, split: int, draw: int) -> Any:
        """Return a shuffled copy of the split's test data."""
        seed = self._draw_seed("test", split, draw)
        return shuffle_neurons(X, self.test_blocks[split], self.set_ids, seed)

    def _draw_seed(self, side: str, split: int, draw: int) -> int:
        return int(make_rng(self.seed, side, split, draw).integers(2**31))


def _summarize_model(
    spec: ModelSpec,
    scorer: PooledScorer,
    shuffle: _WithinClassShuffle,
    model: Estimator,
    batch: FitBatch,
    index: ModelIndex,
) -> Array:
    """Return the summaries of intact and, for a repeat, of shuffled test data."""
    (test,) = batch.test_indices
    variants = [batch.X[test]]
    if index.draw:
        variants.append(shuffle.shuffle_test_data(variants[0], index.split, index.draw))
    metadata = select_prediction_metadata(model, **batch.take_metadata(test))
    position = (index.split, index.target_set)
    inputs = map(spec.input_format.format_input, variants)
    return np.array(
        [scorer.summarize_model(model, X, *position, metadata)[0] for X in inputs]
    )
