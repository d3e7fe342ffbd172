"""Testing whether correlations between neurons change a decoder's score."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import check_scoring

from .._core.labels import encode_classes
from .._core.meta import InputFormat, get_estimator_name, should_flatten
from .._core.routing import select_consumed_metadata
from .._core.scoring import get_scoring_name
from .._core.seeds import draw_seeds, make_rng, resolve_seed
from .._core.sklearn_private import (
    HasMethods,
    Interval,
    StrOptions,
    index_params,
    validate_params,
)
from .._core.targets import ClassTarget
from .._core.typing import Array, Data, Estimator, Fold, Seed
from .._core.validation import check_data, get_axis_labels
from .._core.warning import warn_caller
from .._evaluation.batch import FitBatch, Row
from .._evaluation.loop import ModelSpec, map_fitted_models
from .._evaluation.scores import HeldOutScorer
from .._inference.corrections import adjust_pvalues_holm
from .._inference.dependence import permute_within
from .._inference.design import combine_codes, make_design
from .._inference.ttest import compute_test_train_ratio, compute_ttest_pvalues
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
from ._shuffle_folds import make_shuffle_folds
from ._shuffle_result import ShuffleTestResult

# The target sets of the FitBatch. Fits to permuted labels converge slowest, so they are
# dispatched first. All sets from _FIRST_SHUFFLED_SET on are repeats of the shuffle.
_PERMUTED_SET = 0
_INTACT_SET = 1
_FIRST_SHUFFLED_SET = 2
# These are computed without the input validation of scikit-learn's metrics.
_ACCURACY_SCORINGS = ("accuracy", "balanced_accuracy")


@validate_params(
    {
        "estimator": [HasMethods(["fit"])],
        "neuron_sets": ["array-like", None],
        "unit": [StrOptions(UNITS)],
        "cv": ["cv_object"],
        "gap": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
        "n_repeats": [Interval(Integral, 1, None, closed="left")],
        "scoring": [str, callable, None],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "flatten": ["boolean", StrOptions({"auto"})],
        "params": [dict, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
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
    seed = resolve_seed(random_state)
    parameters = describe_parameters(
        estimator=estimator,
        X=X,
        groups=groups,
        strata=strata,
        sessions=sessions,
        trial_times=trial_times,
        neuron_sets=neuron_sets,
        unit=unit,
        cv=cv,
        gap=gap,
        n_repeats=n_repeats,
        scoring=scoring,
        alpha=alpha,
        flatten=flatten,
    )
    check_scoring(estimator, scoring)
    if is_regressor(estimator) and scoring in _ACCURACY_SCORINGS:
        raise ValueError(
            f"scoring={scoring!r} requires a classifier; got "
            f"{get_estimator_name(estimator)}. Use a regression score such as 'r2'."
        )
    columns = getattr(X, "columns", None)
    channel_names = get_axis_labels(X)[1]
    X = check_data(X, accept_sparse="csr")
    input_format = InputFormat(should_flatten(estimator, flatten, X.shape[1:]), columns)
    set_ids = encode_neuron_sets(neuron_sets, X.shape[1], channel_names)
    classes, codes = encode_classes(y, X.shape[0])
    design = make_design(
        ClassTarget(classes),
        codes,
        groups=groups,
        sessions=sessions,
        trial_times=trial_times,
    )
    stratum_ids = encode_conditions(np.zeros_like(codes), strata, design.sessions)

    # Autocorrelation and visits are defined on the samples in recording order.
    order = design.order
    ordered_conditions = combine_codes(codes, stratum_ids)[order]
    autocorrelation_length = estimate_autocorrelation_length(
        X if (np.diff(order) > 0).all() else X[order], ordered_conditions
    )
    n_gap_frames = 2 * autocorrelation_length if gap == "auto" else int(gap)
    folds = make_shuffle_folds(cv, design, n_gap_frames if X.ndim == 2 else None)
    make_split_blocks = partial(
        make_blocks,
        ordered_conditions,
        None if design.groups is None else design.groups[order],
        unit=unit,
        autocorrelation_length=autocorrelation_length,
    )
    ranks = np.argsort(order)
    train_blocks = [make_split_blocks(rows=ranks[train]) for train, _ in folds]
    test_blocks = [
        make_split_blocks(rows=ranks[test], match_histories=True) for _, test in folds
    ]
    residual = _check_residual(train_blocks, test_blocks)

    n_splits = len(folds)
    n_sets = _FIRST_SHUFFLED_SET + n_repeats
    seeds = draw_seeds(seed, n_splits * (1 + 2 * n_sets))
    target_sets = np.tile(codes, (n_sets, 1))
    source_rows = permute_within(order, stratum_ids[order], 1, make_rng(seed))[0]
    target_sets[_PERMUTED_SET, order] = codes[source_rows]
    batch = FitBatch(
        X=X,
        target_type=design.target_type,
        target_sets=target_sets,
        train_indices=[train for train, _ in folds],
        seeds=[seed] * n_splits,
    )
    metadata = {"groups": design.groups, "sessions": design.sessions}
    fit_params = select_consumed_metadata(estimator, **metadata) | (params or {})
    score_params = select_consumed_metadata(scoring, "score", **metadata)
    context = _ShuffleContext(
        scorer=HeldOutScorer(batch, [test for _, test in folds], scoring, score_params),
        input_format=input_format,
        set_ids=set_ids,
        stratum_ids=stratum_ids,
        train_blocks=train_blocks,
        test_blocks=test_blocks,
        shuffle_seeds=np.reshape(seeds[n_splits:], (n_sets, n_splits, 2)),
    )
    row_scores = map_fitted_models(
        ModelSpec(estimator, input_format, fit_params),
        batch,
        context.score_model,
        make_training_data=context.make_training_data,
        n_jobs=n_jobs,
        verbose=verbose,
        label="Shuffles",
    )
    on_intact, on_shuffled = np.transpose(row_scores).reshape(2, n_splits, n_sets)

    intact = on_intact[:, _INTACT_SET]
    repeats = {
        "train_shuffled": on_intact[:, _FIRST_SHUFFLED_SET:],
        "both_shuffled": on_shuffled[:, _FIRST_SHUFFLED_SET:],
    }
    means = {name: scores.mean(axis=1) for name, scores in repeats.items()}
    differences = np.column_stack([intact - scores for scores in means.values()])
    return ShuffleTestResult(
        intact=intact,
        train_shuffled=means["train_shuffled"],
        both_shuffled=means["both_shuffled"],
        label_shuffled=on_intact[:, _PERMUTED_SET],
        differences=dict(zip(means, differences.mean(axis=0).tolist())),
        pvalues=dict(zip(means, _compute_pvalues(differences, folds).tolist())),
        alpha=alpha,
        repeats=repeats,
        residual=residual,
        unit=train_blocks[0].unit,
        folds=folds,
        name=get_estimator_name(estimator),
        scoring=get_scoring_name(scoring),
        parameters=parameters,
        seed=seed,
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


def _compute_pvalues(differences: Array, folds: list[Fold]) -> Array:
    """Return corrected two-sided p-values of ``differences``, (n_splits, n_tests)."""
    if len(folds) < 2:
        return np.full(differences.shape[1], np.nan)
    ratio = compute_test_train_ratio(folds)
    return adjust_pvalues_holm(
        compute_ttest_pvalues(differences, ratio, two_sided=True)
    )


@dataclass(frozen=True)
class _ShuffleContext:
    """Shuffles and scores the data of each row of ``scorer.batch``.

    ``shuffle_seeds`` is (n_sets, n_splits, 2), for the training and the test data.
    """

    scorer: HeldOutScorer
    input_format: InputFormat
    set_ids: Array
    stratum_ids: Array
    train_blocks: list[ExchangeabilityBlocks]
    test_blocks: list[ExchangeabilityBlocks]
    shuffle_seeds: Array

    def make_training_data(self, row: Row) -> Any:
        """Return the training data of ``row``, shuffled if it is a repeat."""
        batch = self.scorer.batch
        X = batch.X[batch.train_indices[row.split]]
        if row.target_set < _FIRST_SHUFFLED_SET:
            return X
        seed = self.shuffle_seeds[row.target_set, row.split, 0]
        return shuffle_neurons(X, self.train_blocks[row.split], self.set_ids, seed)

    def score_model(self, model: Estimator, row: Row) -> tuple[float, float]:
        """Return the scores on intact and, for a repeat, on shuffled test data."""
        test = self.scorer.test_indices[row.split]
        seed = self.shuffle_seeds[row.target_set, row.split, 1]
        if row.target_set == _PERMUTED_SET:
            # Permuted labels correlate by chance with the strongest signal in X, so the
            # model would score far from chance on the observed pairs of X and y.
            test = permute_within(test, self.stratum_ids[test], 1, make_rng(seed))[0]
        X = self.scorer.batch.X[test]
        intact_score = self._compute_score(model, X, row.split)
        if row.target_set < _FIRST_SHUFFLED_SET:
            return intact_score, np.nan
        X = shuffle_neurons(X, self.test_blocks[row.split], self.set_ids, seed)
        return intact_score, self._compute_score(model, X, row.split)

    def _compute_score(self, model: Estimator, X: Any, split: int) -> float:
        """Score ``model`` against the observed labels of the split's test samples."""
        scorer = self.scorer
        target_type = scorer.batch.target_type
        X = self.input_format.format_input(X)
        if scorer.scoring in _ACCURACY_SCORINGS:
            outputs = target_type.convert_response(model.predict(X), "predict")
            observed_set = slice(_INTACT_SET, _INTACT_SET + 1)
            return scorer.score_outputs(outputs[np.newaxis], split, observed_set).item()
        test = scorer.test_indices[split]
        codes = scorer.batch.target_sets[_INTACT_SET, test]
        y = target_type.decode_targets(codes)
        params = index_params(scorer.batch.X, scorer.score_params or {}, test)
        score = float(check_scoring(model, scorer.scoring)(model, X, y, **params))
        if not np.isfinite(score):
            raise ValueError(
                f"scoring gave {score} on split {split}, whose test set has "
                f"{len(np.unique(codes))} of the {target_type.n_outputs} classes. "
                "Decrease cv, or change scoring."
            )
        return score
