"""Training a decoder in some conditions, and testing it in others."""

from dataclasses import replace
from itertools import permutations
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._core.folds import InsufficientDataError, make_folds
from .._core.labels import encode_groups
from .._core.meta import get_estimator_name
from .._core.scoring import get_scoring_name
from .._core.seeds import draw_seeds, make_rng, resolve_seed
from .._core.sklearn_private import Interval, StrOptions, validate_params
from .._core.typing import Array, Data, Estimator, Fold, Seed
from .._core.validation import as_array, as_trials, check_data
from .._evaluation.chance import compute_chance_scores
from .._evaluation.task import (
    TASK_CONSTRAINTS,
    WINDOW_CONSTRAINTS,
    DecodingTask,
    make_task,
)
from .._inference.dependence import split_by_code
from .._inference.design import Design, combine_codes
from .._inference.ttest import compute_jackknife_error, compute_jackknife_pvalues
from .._results.base import describe_parameters
from ._conditions_nulls import (
    choose_label_null,
    compute_geometric_pvalue,
    compute_label_pvalue,
    hold_out_conditions,
)
from ._conditions_result import CrossConditionScores


@validate_params(
    {
        **WINDOW_CONSTRAINTS,
        **TASK_CONSTRAINTS,
        "n_resamples": [Interval(Integral, 1, None, closed="left")],
        "cv": [Interval(Integral, 2, None, closed="left")],
        "test": [StrOptions({"auto", "geometric"}), None],
        "n_permutations": [Interval(Integral, 1, None, closed="left")],
    },
    prefer_skip_nested_validation=False,
)
def score_cross_condition(
    estimator: Estimator,
    X: Data,
    y: Data,
    conditions: Data,
    *,
    n_resamples: int = 10,
    reduce: str | None = None,
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    cv: int = 10,
    scoring: Any = "balanced_accuracy",
    test: str | None = "auto",
    null: Any = "auto",
    n_permutations: int = 1000,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> CrossConditionScores:
    """Test whether a decoder generalizes to conditions that it was not trained in.

    Within each condition, the classes are subsampled to equal size, so that a decoder
    cannot gain from recognizing the condition.

    Permuted labels alone would give false positives if each condition has a code of its
    own. The test is therefore a t-test whose standard error is the jackknife's, over
    training and test trials alike. If trials are not exchangeable, or with
    ``sessions``, the score must also exceed those for surrogate labels.

    Parameters
    ----------
    estimator : classifier
        Any classifier, Pipeline or search.
    X : array-like of shape (n_trials, n_channels[, n_times])
        The trials. Each model receives all time points.
    y : array-like of shape (n_trials,)
        Class labels. Each class must occur in each condition.
    conditions : array-like of shape (n_trials,) or (n_trials, n_variables)
        The condition of each trial. With several variables, each combination of their
        values is a condition.
    n_resamples : int, default=10
        Number of balanced subsamples over which scores are averaged. One is used if
        the classes are already balanced.
    reduce : {"mean", "sum"} or None, default=None
        Reduces the time axis to one value per channel.
    groups : array-like of shape (n_trials,), default=None
        Dependent trials, such as the frames of one lap. A group must lie within one
        condition.
    sessions : array-like of shape (n_trials,), default=None
        The recording session of each trial.
    trial_times : array-like of shape (n_trials,), default=None
        When the trials occurred; by default in the order of the rows.
    cv : int, default=10
        Number of folds within each condition, for the diagonal and the jackknife.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer.
    test : {"auto", "geometric"} or None, default="auto"
        ``"auto"`` tests whether the score exceeds chance. Unrelated codes in a small
        population can overlap enough for that. ``"geometric"`` also requires the score
        to exceed those with the channels permuted independently in each condition.
        None skips the test.
    null : str, callable or array-like, default="auto"
        The null model of the labels, as in `decoding_curve`.
    n_permutations : int, default=1000
        Number of surrogate labels, and of permutations of the channels.
    flatten : bool or "auto", default="auto"
        Whether to pass trials to the estimator as 2-D arrays.
    params : dict, default=None
        Passed to the estimator's ``fit``.
    n_jobs : int, default=None
        Number of parallel jobs.
    random_state : int, RandomState instance or None, default=None
        Seeds the subsamples, the test, and the estimator if its own seed is None.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    result : CrossConditionScores
        The matrix ``scores``, the ``generalization_score`` and its ``pvalue``, with
        ``plot`` and ``to_frame``.

    References
    ----------
    Bernardi et al. 2020, The geometry of abstraction in the hippocampus and prefrontal
    cortex, Cell 183:954.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import LinearDecoder, score_cross_condition
    >>> rng = np.random.default_rng(0)
    >>> y, context = rng.integers(2, size=(2, 200))
    >>> X = rng.normal(size=(200, 10))
    >>> X[:, 0] += 2 * y
    >>> result = score_cross_condition(LinearDecoder(), X, y, context, random_state=0)
    >>> result.scores.shape, result.pvalue < 0.01
    ((2, 2), True)
    """
    parameters = describe_parameters(**locals())
    if is_regressor(estimator):
        raise ValueError(
            "score_cross_condition balances classes, so estimator must be a "
            f"classifier; got the regressor {type(estimator).__name__}."
        )
    seed = resolve_seed(random_state)
    subsample_seed, label_seed, channel_seed = draw_seeds(seed, 3)
    X = as_trials(check_data(X))
    names, codes = _encode_conditions(conditions, len(X))
    # The folds of this task are placeholders until the design has been checked.
    task = make_task(
        estimator,
        X,
        y,
        windows=np.array([[0, X.shape[2]]]),
        reduce=reduce,
        groups=groups,
        sessions=sessions,
        trial_times=trial_times,
        null="permutation",
        cv=2,
        scoring=scoring,
        flatten=flatten,
        params=params,
        seed=seed,
    )
    fold_ids = _assign_folds(task.design, names, codes, cv)
    subsamples = _draw_balanced_subsamples(
        task.design.targets,
        combine_codes(codes, fold_ids),
        n_resamples,
        make_rng(subsample_seed),
    )
    run_options: dict[str, Any] = {"n_jobs": n_jobs, "verbose": verbose}
    matrix, held_out_scores, replicates = _score_subsamples(
        task, subsamples, codes, fold_ids, **run_options
    )
    score = held_out_scores.mean()
    balanced_task = task.replace_folds(hold_out_conditions(codes, subsamples[0]))
    chance = _compute_balanced_chance(balanced_task, subsamples[0])

    pvalues = []
    null_name = None
    if test is not None:
        pvalues.append(compute_jackknife_pvalues(score - chance, replicates))
        label_task = choose_label_null(task, codes, null)
        null_name = label_task.null_model.name
        if null_name != "permutation" or sessions is not None:
            pvalues.append(
                compute_label_pvalue(
                    label_task, n_permutations, label_seed, **run_options
                )
            )
    if test == "geometric":
        seeds = draw_seeds(channel_seed, n_permutations)
        pvalues.append(
            compute_geometric_pvalue(balanced_task, codes, seeds, **run_options)
        )
    return CrossConditionScores(
        conditions=names,
        scores=matrix,
        held_out_scores=held_out_scores,
        generalization_score=float(score),
        standard_error=float(compute_jackknife_error(replicates)),
        chance=chance,
        pvalue=float(max(pvalues)) if pvalues else None,
        null=null_name,
        scoring=get_scoring_name(task.scoring),
        name=get_estimator_name(estimator),
        parameters=parameters,
        seed=seed,
    )


def _encode_conditions(conditions: Data, n_trials: int) -> tuple[Array, Array]:
    """Return the name of each condition, and each trial's index into them."""
    if conditions is None:
        raise ValueError("conditions must give the condition of each trial; got None.")
    codes = encode_groups(conditions, n_trials, "conditions")
    assert codes is not None
    first_rows = np.unique(codes, return_index=True)[1]
    values = np.asarray(as_array(conditions), dtype=object)[first_rows].tolist()
    if len(values) < 2:
        raise ValueError(f"conditions needs at least 2 values; got only {values[0]!r}.")
    if isinstance(values[0], list | tuple):
        values = [", ".join(map(str, row)) for row in values]
    names = np.array(values)
    return names.astype(str) if names.dtype == object else names, codes


def _assign_folds(
    design: Design, names: Array, conditions: Array, n_splits: int
) -> Array:
    """Return fold ids that cut each class of each condition into consecutive runs."""
    if (conditions != conditions[design.group_starts]).any():
        raise ValueError(
            "A group has trials in several conditions, so test data would leak into "
            "training. Each value of groups must lie within one condition."
        )
    n_classes = design.target_type.n_outputs
    fold_ids = np.empty_like(conditions)
    for name, rows in zip(
        names.tolist(), split_by_code(design.order, conditions[design.order])
    ):
        targets = design.targets[rows]
        counts = np.bincount(targets, minlength=n_classes)
        if counts.min() < n_splits:
            classes = design.target_type.decode_targets(np.arange(n_classes)).tolist()
            label = classes[counts.argmin()]
            raise InsufficientDataError(
                f"Condition {name!r} has {counts.min()} trials of class {label!r}, "
                f"fewer than cv={n_splits}. Decrease cv, or omit the condition."
            )
        if design.groups is None:
            for members in split_by_code(rows, targets):
                fold_ids[members] = np.sort(np.arange(len(members)) % n_splits)
            continue
        folds = make_folds(
            n_splits, targets, classifier=True, groups=design.groups[rows]
        )
        if sum(len(set(targets[test])) for _, test in folds) < n_splits * n_classes:
            raise InsufficientDataError(
                f"Condition {name!r} has too few groups to put every class in each of "
                f"cv={n_splits} folds. Decrease cv."
            )
        for fold_id, (_, test) in enumerate(folds):
            fold_ids[rows[test]] = fold_id
    return fold_ids


def _draw_balanced_subsamples(
    targets: Array, strata: Array, n_resamples: int, rng: np.random.Generator
) -> Array:
    """Return masks (n_resamples, n_trials) with equal classes within each stratum."""
    masks = np.zeros((n_resamples, len(targets)), bool)
    resamples = np.arange(n_resamples)[:, np.newaxis]
    for rows in split_by_code(np.arange(len(targets)), strata):
        class_rows = split_by_code(rows, targets[rows])
        size = min(map(len, class_rows))
        # Resamples take turns, so that all trials of a class are used equally often.
        positions = size * resamples + np.arange(size)
        for members in class_rows:
            masks[resamples, rng.permutation(members)[positions % len(members)]] = True
    return masks[:1] if masks.all() else masks


def _score_subsamples(
    task: DecodingTask,
    subsamples: Array,
    conditions: Array,
    fold_ids: Array,
    *,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Array, Array, Array]:
    """Return the matrix, held-out scores, and jackknife replicates of their mean."""
    n_conditions = conditions.max() + 1
    fold_masks = fold_ids == np.arange(fold_ids.max() + 1)[:, np.newaxis]
    folds: list[Fold] = []
    for is_used in subsamples:
        masks = [is_used & (conditions == code) for code in range(n_conditions)]
        pairs = [*permutations(masks, 2)]
        pairs += [(mask & ~fold, mask & fold) for mask in masks for fold in fold_masks]
        folds += [
            (np.flatnonzero(train), np.flatnonzero(test)) for train, test in pairs
        ]
        for is_kept in [is_used, *(is_used & ~fold_masks)]:
            folds += hold_out_conditions(conditions, is_kept)
    scores = (
        task.replace_folds(folds).compute_scores(n_jobs=n_jobs, verbose=verbose).scores
    )
    means = scores.reshape(len(subsamples), -1).mean(axis=0)

    section_sizes = [n_conditions * (n_conditions - 1), n_conditions * len(fold_masks)]
    across, within, held_out = np.split(means, np.cumsum(section_sizes))
    matrix = np.diag(within.reshape(n_conditions, -1).mean(axis=1))
    matrix[~np.eye(n_conditions, dtype=bool)] = across
    held_out = held_out.reshape(-1, n_conditions)
    return matrix, held_out[0], held_out[1:].mean(axis=1)


def _compute_balanced_chance(task: DecodingTask, is_used: Array) -> float:
    """Return the chance level for the class frequencies of a balanced subsample."""
    design = task.design
    targets = design.targets[is_used]
    groups = None if design.groups is None else design.groups[is_used]
    sessions = None if design.sessions is None else design.sessions[is_used]
    positions = np.cumsum(is_used) - 1
    subtask = replace(
        task,
        design=Design(
            design.target_type, targets, np.arange(len(targets)), groups, sessions
        ),
        batch=replace(
            task.batch, X=task.batch.X[is_used], target_sets=targets[np.newaxis]
        ),
        folds=[(positions[train], positions[test]) for train, test in task.folds],
    )
    return float(compute_chance_scores(subtask).mean())
