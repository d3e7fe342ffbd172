"""The decoding curve: a cross-validated score for each window, and its test."""

from typing import Any

from .._core.sklearn_private import validate_params
from .._core.typing import Data, Estimator, Seed
from .._evaluation.options import ANALYSIS_CONSTRAINTS, AnalysisOptions
from .._results.base import describe_parameters
from ._curve_assembly import check_event_time, compute_curve
from ._curve_result import DecodingCurve
from ._task import make_segments


@validate_params(ANALYSIS_CONSTRAINTS, prefer_skip_nested_validation=False)
def decoding_curve(
    estimator: Estimator,
    X: Data,
    y: Data,
    *,
    times: Data = None,
    window: int = 1,
    step: int | None = None,
    reduce: str | None = None,
    event_time: float | None = None,
    direction: str = "auto",
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
    cv: Any = 10,
    scoring: Any = "balanced_accuracy",
    test: str | None = "auto",
    null: Any = "auto",
    n_permutations: int = 1000,
    alpha: float = 0.05,
    flatten: bool | str = "auto",
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 1,
) -> DecodingCurve:
    """Cross-validate one model per time window, and test when it beats chance.

    Parameters
    ----------
    estimator : estimator
        Any classifier or regressor, Pipeline or search.
    X : array-like of shape (n_trials, n_channels, n_times), or mne.Epochs
        The trials. In a list of ``(n_channels, n_times)`` arrays they can differ in
        length: each window then uses the trials that reach it, and the curve ends where
        too few remain for ``cv``.
    y : array-like of shape (n_trials,) or (n_trials, n_outputs)
        Class labels, or a regressor's targets.
    times : array-like of shape (n_times,), default=None
        Time of each sample in seconds; by default that which ``X`` carries, or else its
        index. A window is labeled with the time of its last sample.
    window : int, default=1
        Samples in each window. Samples after the last full window are not used.
    step : int, default=None
        Samples between the starts of windows; by default ``window``.
    reduce : {"mean", "sum"}, default=None
        Reduces each window to one value per channel, such as a spike count.
    event_time : float, default=None
        Time of an event. Without it, ``earliest_time`` is the first window that is
        significant under family-wise control.
    direction : {"auto", "before", "after"}, default="auto"
        With "before", ``earliest_time`` starts the unbroken run of windows that reaches
        the event and beats chance. With "after", for a response to a stimulus, it is
        the first significant window from the event on. "auto" is "after" if there are
        later windows and that at the event is not significant, and else "before".
    groups : array-like of shape (n_trials,), default=None
        Trials that a split must keep together, such as those that overlap.
    sessions : array-like of shape (n_trials,), default=None
        Recording session of each trial. Folds and surrogates preserve each session's
        classes, so recognizing the session does not count as decoding.
    trial_times : array-like of shape (n_trials,), default=None
        When each trial was recorded, if the rows are not in recording order. By default
        the ``events`` of ``mne.Epochs``, which also show where trials overlap.
    confounds : array-like of shape (n_trials,) or (n_trials, n_columns), default=None
        Numbers or categories beyond which ``y`` is to be decoded. They are regressed
        out of ``X`` on each training set, and surrogates keep their relation to ``y``.
    cv : int, splitter or iterable of (train, test), default=10
        An integer gives folds that keep ``groups`` together. They are shuffled and
        stratified by class and session if trials are exchangeable, and contiguous in
        time if not. They do not depend on ``random_state``.
    scoring : str or callable, default="balanced_accuracy"
        A scikit-learn scorer, which receives the pooled held-out predictions. For a
        regressor the default stands for ``"r2"``.
    test : {"auto", "permutation", "corrected_t", "t_fdr"} or None, default="auto"
        ``"permutation"`` refits on surrogate targets from ``null``. ``"corrected_t"``
        is the t-test across splits with the Nadeau-Bengio correction. ``"auto"`` refits
        if that takes at most 10¹² operations, or if only refits are valid, and
        uses ``"corrected_t"`` otherwise. ``"t_fdr"`` is the uncorrected t-test with
        Benjamini-Hochberg, whose false-positive rate exceeds ``alpha``. None skips the
        test.
    null : str, callable or array-like, default="auto"
        The source of surrogate targets. ``"auto"`` chooses among ``"permutation"``, for
        exchangeable trials, ``"shift"``, for targets that depend on their order, and
        ``"swap"``, for groups of events and their controls. With ``"shift"``, slow
        drift is removed from ``X`` and from a continuous ``y``. A callable
        ``null(y, rng)`` returns one surrogate, and an array holds one in each row.
    n_permutations : int, default=1000
        Number of surrogates. If ``test="auto"`` must refit a slow estimator, it draws
        fewer, but at least ``5 / alpha - 1``.
    alpha : float, default=0.05
        Level of the one-sided test.
    flatten : bool or "auto", default="auto"
        Whether to hand windows to the estimator as 2-D arrays. ``"auto"`` does unless
        it has the ``three_d_array`` tag.
    params : dict, default=None
        Passed to the estimator's ``fit``. Values given per trial are split.
    n_jobs : int, default=None
        Number of parallel jobs.
    random_state : int, RandomState instance or None, default=None
        Seeds the surrogates, and the estimator if its own seed is None.
    verbose : int, default=1
        0 hides the progress bar.

    Returns
    -------
    curve : DecodingCurve
        The scores, their test and the earliest time, with ``plot`` and ``to_frame``.

    Raises
    ------
    NoValidTestError
        If no valid test exists, as for one run of trials per class.

    See Also
    --------
    compare_curves : Test whether one decoder beats another.
    temporal_generalization : Test each window's model at all other times.

    Examples
    --------
    >>> from skneuro import LinearDecoder, decoding_curve
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(onset=-2.0, random_state=0)
    >>> curve = decoding_curve(
    ...     LinearDecoder(), data.X, data.y, times=data.times, window=15, event_time=0,
    ...     random_state=0,
    ... )
    >>> curve.earliest_time
    -1.5
    """
    arguments = locals().copy()
    options = AnalysisOptions.from_arguments(arguments)
    segments, axis = make_segments(
        estimator, X, y, options, times=times, window=window, step=step
    )
    event_time = check_event_time(event_time, direction, axis)
    parameters = describe_parameters(**arguments)
    return compute_curve(segments, axis, event_time, direction, parameters)
