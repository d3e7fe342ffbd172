"""The importance of each region in each time window for a decoder."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.containers import get_axis_labels
from ..._core.fitting import wrap_fit
from ..._core.meta import BaseMetaEstimator
from ..._core.scoring import get_scoring_name
from ..._core.sklearn_private import StrOptions
from ..._core.typing import Array, Data, Estimator, Seed
from ..._core.validation import as_trials, check_times
from ..._core.windows import make_windows
from ..._evaluation.options import POSITIVE_INTEGER, AnalysisOptions
from ..._results.base import describe_parameters
from .._inputs import match_fitted_channels
from ._refit import compute_refit_scores
from ._regions import check_regions
from ._result import OcclusionMap
from ._splits import Occlusion
from ._sweep import (
    SWEEP_CONSTRAINTS,
    SweepScores,
    compute_sweep_scores,
    make_sweep_task,
)

if TYPE_CHECKING:
    import pandas as pd


class RegionTimeOccluder(BaseMetaEstimator):
    """Map how much a decoder's held-out score depends on each region at each time.

    ``fit`` cross-validates the estimator. On the held-out trials of each split it hides
    one region in one window, a *cell*, at a time, measures the drop in score, and tests
    it. It also fits the estimator on all trials, and predicts as that does.

    Parameters
    ----------
    estimator : estimator
        A classifier or regressor, Pipeline or search. Linear models and skneuro's
        recurrent decoders take faster paths than others, with the same scores.
    window : int, default=None
        Length of a window, in samples. By default the whole trial.
    step : int, default=None
        Samples between the starts of windows; by default ``window``. A last, shorter
        window covers what the full ones leave.
    regions : array-like of shape (n_channels,) or mapping, default=None
        One name per channel, where equal names are hidden together; or a mapping from
        names to channels, as indices, a slice, a boolean mask or channel names. Mapped
        regions may overlap and leave channels out. By default each channel is a
        region, with the name that ``X`` carries for it, or else its index.
    times : array-like of shape (n_times,), default=None
        Seconds, to label the result. By default those that ``X`` carries, or the index.
    baseline : {"mean", "zero", "permutation"}, default="mean"
        What replaces hidden data: the mean of the training trials at that channel and
        time; zero, which misleads unless the data are centered; or the same cell of
        other held-out trials. Means and permutations stay within ``sessions``.
    mode : {"remove", "keep", "refit"}, default="remove"
        "remove" hides the cell, and its importance is the intact score minus the score
        without it. "keep" hides all else, and its importance is the score with the cell
        alone minus the score with everything hidden. Both describe one decoder. "refit"
        fits a decoder on each cell alone, and its importance is that decoder's score
        minus the chance level: use it to ask where the information is.
    reduce : {"mean", "sum"}, default=None
        For ``mode="refit"``, reduces each channel of a cell to one value.
    cv : int, splitter, iterable of splits or "prefit", default=5
        As in :func:`decoding_curve`. With "prefit" the estimator is already fitted:
        pass trials that it has not seen, whose own mean is then the baseline. If a
        decoder of skneuro recognizes its training trials, that is an error.
    scoring : str or callable, default=None
        By default R² for a regressor, and for a classifier a tempered negative log
        loss, which resolves effects too small to change a prediction; see Notes. For a
        classifier that can only ``predict``, and with ``mode="refit"``, the default is
        "balanced_accuracy". Any value of ``scoring_`` is valid.
    test : {"auto", "permutation", "corrected_t", "t_fdr"} or None, default="auto"
        As in :func:`decoding_curve`. "remove" and "keep" need no further fits: the
        first two values flip the signs of blocks of held-out trials, and the t-tests
        compare those blocks.
    null : str, callable or array-like, default="auto"
        The null model, as in :func:`decoding_curve`. With "remove" and "keep" it
        decides which trials count as independent: single trials or groups for
        "permutation" and "swap", and otherwise long blocks of consecutive trials.
    n_permutations : int, default=1000
        Number of draws from the null distribution.
    alpha : float, default=0.05
        The probability that any cell without information is significant.
    n_repeats : int, default=5
        Permutations to average in each split, for ``baseline="permutation"``.
    flatten : bool or "auto", default="auto"
        Whether the estimator gets trials as 2-D rows. "auto" reads its tags.
    n_jobs : int, default=None
        Number of parallel jobs, for the fits and for the sweep.
    random_state : int, RandomState instance or None, default=None
        Seeds the test, the permutations of the baseline, and each ``random_state`` that
        the estimator leaves at None.
    verbose : int, default=1
        0 hides the progress bar.

    Attributes
    ----------
    importances_ : ndarray of shape (n_regions, n_windows)
        Mean over splits. It is negative where the model does better without a cell.
    pvalues_ : ndarray of shape (n_regions, n_windows)
        One-sided p-values, corrected for the number of cells. NaN without a test.
    significant_ : ndarray of shape (n_regions, n_windows)
        Whether ``pvalues_ <= alpha``.
    result_ : OcclusionMap
        The map without the fitted models, to plot or to pass to :func:`save_result`.
    importances_std_ : ndarray of shape (n_regions, n_windows)
        Standard deviation over splits.
    relative_importances_ : ndarray of shape (n_regions, n_windows)
        ``importances_ / abs(score_)``; NaN if ``score_`` is 0.
    split_importances_ : ndarray of shape (n_splits, n_regions, n_windows)
        The importances in each split.
    occluded_scores_ : ndarray of shape (n_splits, n_regions, n_windows)
        The scores with each cell removed, kept alone, or refitted alone.
    score_ : float
        The score of the intact model's pooled held-out outputs.
    split_scores_ : ndarray of shape (n_splits,)
        Each split's share of that score.
    scoring_ : str or callable
        The score that was used.
    temperatures_ : ndarray of shape (n_splits,)
        What the default score divided each split's logits by; 1 for any other score.
    region_names_ : ndarray of shape (n_regions,)
        In order of first appearance.
    windows_ : ndarray of shape (n_windows, 2)
        Start and stop of each window, in samples.
    window_times_ : ndarray of shape (n_windows,)
        Time of the last sample of each window.
    times_ : ndarray of shape (n_times,) or None
        Time of each sample, if known.
    estimator_ : estimator
        Fitted on all trials; with "prefit", the estimator itself.
    input_shape_ : tuple of int
        Shape of one trial in ``fit``.
    n_features_in_ : int
        Number of channels.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, when ``X`` is a DataFrame that has them.

    See Also
    --------
    OcclusionDisplay : The heat map.
    time_sweep : Hide all regions at once, to choose ``window``.

    Notes
    -----
    The default score is the negative log loss of ``softmax(logits / temperature)``.
    The logits are ``decision_function``, or without it ``log(predict_proba + 0.001)``.
    A split's temperature is 1 unless the intact model's held-out log odds have a root
    mean square above 3, and then brings them down to 3. Without it, the map of a
    confident model would depend only on the few trials with a small margin.
    ``scoring="neg_log_loss"`` gives the plain log loss.

    With "remove" and "keep", a cell is significant if its contribution to the held-out
    outputs covaries with ``y``, and also improves the tempered log loss or the squared
    error. The p-values therefore do not depend on ``scoring``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skneuro import RegionTimeOccluder
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 20))
    >>> y = np.arange(100) % 2
    >>> X[y == 1, 1, 10:15] += 2
    >>> occluder = RegionTimeOccluder(
    ...     LogisticRegression(), window=5, regions=["V1", "M2", "S1"], random_state=0
    ... ).fit(X, y)
    >>> occluder.importances_.shape
    (3, 4)
    >>> occluder.to_frame().query("significant")[["region", "start", "time"]]
      region  start  time
    6     M2   10.0  14.0
    """

    _parameter_constraints = {
        **{
            name: constraints
            for name, constraints in SWEEP_CONSTRAINTS.items()
            if name not in ("direction", "n_resamples", "params")
        },
        "window": [POSITIVE_INTEGER, None],
        "regions": "no_validation",
        "times": "no_validation",
        "mode": [StrOptions({"remove", "keep", "refit"})],
    }
    __metadata_request__fit = dict.fromkeys(
        ["groups", "sessions", "trial_times", "confounds"], True
    )

    def __init__(
        self,
        estimator: Estimator,
        window: int | None = None,
        step: int | None = None,
        *,
        regions: Any = None,
        times: Data = None,
        baseline: str = "mean",
        mode: str = "remove",
        reduce: str | None = None,
        cv: Any = 5,
        scoring: Any = None,
        test: str | None = "auto",
        null: Any = "auto",
        n_permutations: int = 1000,
        alpha: float = 0.05,
        n_repeats: int = 5,
        flatten: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 1,
    ) -> None:
        self.estimator = estimator
        self.window = window
        self.step = step
        self.regions = regions
        self.times = times
        self.baseline = baseline
        self.mode = mode
        self.reduce = reduce
        self.cv = cv
        self.scoring = scoring
        self.test = test
        self.null = null
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.n_repeats = n_repeats
        self.flatten = flatten
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @wrap_fit(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: Data,
        y: Data,
        groups: Data = None,
        sessions: Data = None,
        trial_times: Data = None,
        confounds: Data = None,
        **params: Any,
    ) -> Self:
        """Cross-validate the estimator, and measure the importance of every cell.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials, or ``mne.Epochs``. A 2-D array has one time point.
        y : array-like of shape (n_trials,) or (n_trials, n_outputs)
            Class labels, or continuous targets.
        groups : array-like of shape (n_trials,), default=None
            Trials that a split keeps together. They also reach a nested search.
        sessions : array-like of shape (n_trials,), default=None
            Recording session of each trial. Differences between sessions do not count
            as importance.
        trial_times : array-like of shape (n_trials,), default=None
            When each trial was recorded, if the rows are not in that order.
        confounds : array-like of shape (n_trials,) or (n_trials, n), default=None
            For ``mode="refit"``, variables beyond which ``y`` is to be decoded, as in
            :func:`decoding_curve`.
        **params : dict
            Passed to the estimator's ``fit``. Scores are not weighted.

        Returns
        -------
        self : RegionTimeOccluder
            The fitted occluder.

        Raises
        ------
        NoValidTestError
            If no valid test exists for the design, unless ``test`` is None.

        Warns
        -----
        UserWarning
            If the intact model's held-out outputs are not clearly related to ``y``.
        """
        self._check_mode(confounds)
        carried_times, channel_names = get_axis_labels(X)
        trials = as_trials(self._check_input(X, reset=True))
        region_names, regions = check_regions(self.regions, trials.shape, channel_names)
        if isinstance(self.cv, str):
            trials, regions = self._align_with_prefit(X, trials, regions)
        given_times = carried_times if self.times is None else self.times
        times = check_times(given_times, trials.shape)
        window = self.window or len(times)
        windows = make_windows(len(times), window, self.step, keep_short=True)

        input_format = self._get_input_format()
        arguments = self.get_params(deep=False) | {
            "X": X,
            "groups": groups,
            "sessions": sessions,
            "trial_times": trial_times,
            "confounds": confounds,
            "params": self._route_params(params),
        }
        options = AnalysisOptions.from_arguments(
            arguments | {"flatten": input_format.flatten}
        )
        data = (self.estimator, trials, y, options)
        if self.mode == "refit":
            scores = compute_refit_scores(*data, regions, windows, input_format.columns)
        else:
            keeps_cell = self.mode == "keep"
            scores = compute_sweep_scores(
                make_sweep_task(*data, columns=input_format.columns),
                Occlusion(self.baseline, self.n_repeats, keeps_cell, options.seed),
                self.scoring,
                regions,
                windows,
                fits_all_trials=True,
            )

        self.region_names_ = region_names
        self.windows_ = windows
        self.window_times_ = times[windows[:, 1] - 1]
        self.times_ = None if given_times is None else times
        self._set_scores(scores, options.seed, describe_parameters(**arguments))
        return self

    def _check_mode(self, confounds: Data) -> None:
        refit_arguments = {
            f"reduce={self.reduce!r}": self.reduce is not None,
            "confounds": confounds is not None,
        }
        for description, is_given in refit_arguments.items():
            if is_given and self.mode != "refit":
                raise ValueError(
                    f"{description} requires mode='refit'; got mode={self.mode!r}."
                )

    def _align_with_prefit(
        self, X: Data, trials: Array, regions: list[Array]
    ) -> tuple[Array, list[Array]]:
        """Put the channels in the order in which the prefit estimator expects them."""
        indices = np.arange(trials.shape[1])
        order = match_fitted_channels(self.estimator, X, indices[np.newaxis])[0]
        if (order == indices).all():
            return trials, regions
        self._channel_names: list[str] = [self._channel_names[i] for i in order]
        if hasattr(self, "feature_names_in_"):
            self.feature_names_in_: Array = self.feature_names_in_[order]
        new_indices = np.argsort(order)
        return trials[:, order], [new_indices[channels] for channels in regions]

    def _set_scores(
        self, scores: SweepScores, seed: int, parameters: dict[str, Any]
    ) -> None:
        result = self.result_ = OcclusionMap(
            region_names=[_convert_name(name) for name in self.region_names_],
            windows=self.windows_,
            times=self.times_,
            split_importances=scores.importances,
            occluded_scores=scores.occluded_scores,
            split_scores=scores.intact_scores,
            pvalues=scores.pvalues,
            significant=scores.pvalues <= self.alpha,
            scoring=get_scoring_name(scores.scoring),
            mode=self.mode,
            test=scores.test,
            null=scores.null,
            detrended=scores.detrended,
            parameters=parameters,
            seed=seed,
        )
        self.estimator_ = scores.estimator
        self.scoring_ = scores.scoring
        self.temperatures_ = scores.temperatures
        self.split_scores_ = result.split_scores
        self.score_ = result.score
        self.occluded_scores_ = result.occluded_scores
        self.split_importances_ = result.split_importances
        self.importances_ = result.importances
        self.importances_std_ = result.importances_std
        self.relative_importances_ = result.relative_importances
        self.pvalues_ = result.pvalues
        self.significant_ = result.significant

    def to_frame(self) -> "pd.DataFrame":
        """Return the map as a table with one row per cell.

        Returns
        -------
        frame : DataFrame
            See :meth:`OcclusionDisplay.to_frame`.
        """
        check_is_fitted(self)
        return self.result_.to_frame()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _convert_name(name: Any) -> Any:
    """Return a region's name as a string, a number or a tuple of these."""
    if isinstance(name, tuple):
        return tuple(map(_convert_name, name))
    value = name.item() if isinstance(name, np.generic) else name
    return value if isinstance(value, str | int | float) else str(name)
