"""A scorer for how early a time-resolved classifier is right."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.targets import encode_labels
from .._core.typing import Data, Estimator
from .._core.unwrapping import apply_transformers, unwrap_with_method
from .._core.validation import as_trials, check_data
from .._evaluation.options import AnalysisOptions
from .._evaluation.prefit import compute_prediction_pvalues
from .._evaluation.task import make_task
from .._inference.nulls.base import check_n_permutations
from .._inference.nulls.selection import NULL_MODELS
from .._inference.onset import find_last_window_index, find_run_start
from ._curve_assembly import check_event_time
from ._task import partition_time_axis


@dataclass(frozen=True, eq=False)
class EarliestDecodingScorer:
    """Score a time-resolved classifier by how long before an event it is right.

    Pass it as ``scoring=``. On the held-out trials it tests the balanced accuracy of
    ``predict_over_time`` against surrogate labels, from the last prediction by the
    event backwards until one fails. The score is the lead time of the earliest that
    passed. If none did it is minus one sampling interval, below any lead time.

    Parameters
    ----------
    times : array-like of shape (n_times,), default=None
        Time of each sample that the final estimator sees; by default that of the
        Epochs, or else its index.
    event_time : float, default=0.0
        Time of the event.
    alpha : float, default=0.05
        Level of the one-sided test.
    n_permutations : int, default=1000
        Number of surrogates. Nothing is refitted.
    null : str, callable or array-like, default="auto"
        The null model, as in :func:`decoding_curve`. If the held-out trials have no
        valid test, the scorer raises :class:`NoValidTestError`.
    random_state : int, default=0
        Seeds the surrogates, the same way for every candidate of a search.

    Notes
    -----
    With metadata routing, the scorer also receives ``groups``, ``sessions`` and
    ``trial_times``, and uses them as :func:`decoding_curve` does.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from skneuro import EarliestDecodingScorer, LinearDecoder
    >>> from skneuro import SlidingWindowClassifier
    >>> from skneuro.datasets import make_widefield
    >>> data = make_widefield(onset=-2.0, random_state=0)
    >>> sliding = SlidingWindowClassifier(LinearDecoder(), window=15)
    >>> scorer = EarliestDecodingScorer(data.times, event_time=0)
    >>> cross_val_score(sliding, data.X, data.y, scoring=scorer, cv=3)
    array([1.5, 1.5, 1.5])
    """

    times: Data = None
    event_time: float = 0.0
    alpha: float = 0.05
    _: KW_ONLY
    n_permutations: int = 1000
    null: Any = "auto"
    random_state: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1; got {self.alpha}.")
        names = ["auto", *NULL_MODELS]
        if isinstance(self.null, str) and self.null not in names:
            raise ValueError(f"null must be one of {names}; got {self.null!r}.")
        check_n_permutations(self.n_permutations, self.alpha)

    def __call__(
        self,
        estimator: Estimator,
        X: Data,
        y: Data,
        groups: Data = None,
        sessions: Data = None,
        trial_times: Data = None,
    ) -> float:
        """Return the lead time on held-out trials.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier with ``predict_over_time``, or a Pipeline, search or
            meta-estimator around one.
        X : array-like of shape (n_trials, n_channels, n_times)
            Held-out trials.
        y : array-like of shape (n_trials,)
            Their labels.
        groups, sessions, trial_times : array-like of shape (n_trials,), default=None
            As in `decoding_curve`.

        Returns
        -------
        lead : float
            ``event_time`` minus the earliest time, in the units of ``times``.
        """
        hint = "Wrap it in SlidingWindowClassifier to make it time-resolved."
        steps, model = unwrap_with_method("predict_over_time", estimator, hint)
        trials = as_trials(check_data(apply_transformers(steps, X)))
        axis = partition_time_axis(X, trials.shape, self.times, 1, 1)[1]
        event_time = check_event_time(self.event_time, "before", axis)
        assert event_time is not None
        times = axis.times
        no_onset_score = -float(np.diff(times).min()) if len(times) > 1 else -1.0
        if hasattr(model, "windows_"):
            times = times[model.windows_[:, 1] - 1]
        last_index = find_last_window_index(times, event_time)

        # A fold of a few trials can consist of runs by chance. A model that was trained
        # on mixed labels cannot have learned those from drift.
        is_mixed = getattr(model, "_has_mixed_labels", False)
        arguments = vars(self) | {
            "X": X,
            "groups": groups,
            "sessions": sessions,
            "trial_times": trial_times,
            "cv": "prefit",
            "test": "permutation",
        }
        options = AnalysisOptions.from_arguments(arguments)
        task = make_task(model, trials, y, options, allows_runs=is_mixed)
        labels = model.predict_over_time(task.workload.prepare_split(0).X)
        labels = labels[:, : last_index + 1]
        codes = encode_labels(model.classes_, labels.ravel(), labels.size)
        pvalues = compute_prediction_pvalues(task, codes.reshape(labels.shape))
        first = find_run_start(pvalues <= self.alpha, last_index)
        if first is None:
            return no_onset_score
        return max(0.0, float(event_time - times[first]))

    def get_metadata_routing(self) -> MetadataRequest:
        """Request ``groups``, ``sessions`` and ``trial_times``.

        Returns
        -------
        routing : MetadataRequest
            The description that scikit-learn reads when it routes metadata.
        """
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("groups", "sessions", "trial_times"):
            request.score.add_request(param=name, alias=True)
        return request

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(event_time={self.event_time}, alpha={self.alpha})"
        )
