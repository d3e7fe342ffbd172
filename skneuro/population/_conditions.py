"""Training a decoder in some conditions, and testing it in others."""

from functools import partial
from typing import Any

import numpy as np

from .._core.labels import encode_groups
from .._core.meta import get_estimator_name
from .._core.scoring import get_scoring_name
from .._core.sklearn_private import StrOptions, validate_params
from .._core.typing import Array, Data, Estimator, Seed
from .._core.validation import as_array, as_trials, check_data
from .._evaluation.conditions import score_conditions, split_by_condition
from .._evaluation.options import ANALYSIS_CONSTRAINTS, AnalysisOptions
from .._evaluation.task import make_task
from .._results.base import describe_parameters
from ._conditions_result import CrossConditionScores


@validate_params(
    {
        **ANALYSIS_CONSTRAINTS,
        "test": [*ANALYSIS_CONSTRAINTS["test"], StrOptions({"geometric"})],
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
    cv: Any = 10,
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
    estimator : estimator
        Any classifier or regressor, Pipeline or search.
    X : array-like of shape (n_trials, n_channels[, n_times])
        The trials. Each model receives all time points.
    y : array-like of shape (n_trials,) or (n_trials, n_outputs)
        Class labels, each of which must occur in each condition, or continuous targets.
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
    cv : int, splitter or iterable of (train, test), default=10
        The folds within each condition, for the diagonal and the jackknife. They must
        test each trial once.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer. For a regressor the default stands for ``"r2"``.
    test : str or None, default="auto"
        ``"auto"`` tests whether the score exceeds chance. Unrelated codes in a small
        population can overlap enough for that. ``"geometric"`` also requires the score
        to exceed those with the channels permuted independently in each condition.
        ``"permutation"`` always adds the surrogate labels, and ``"corrected_t"`` and
        ``"t_fdr"`` never do. None skips the test.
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
    arguments = locals().copy()
    options = AnalysisOptions.from_arguments(arguments)
    X = as_trials(check_data(X))
    names, codes = _encode_conditions(conditions, len(X))
    task = make_task(
        estimator,
        X,
        y,
        options,
        windows=np.array([[0, X.shape[2]]]),
        conditions=codes,
        split_trials=partial(split_by_condition, codes),
    )
    return CrossConditionScores(
        conditions=names,
        **score_conditions(task, codes, names, n_resamples)._asdict(),
        null=None if test is None else task.null_model.name,
        scoring=get_scoring_name(task.options.scoring),
        name=get_estimator_name(estimator),
        detrended=task.is_detrended,
        parameters=describe_parameters(**arguments),
        seed=options.seed,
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
