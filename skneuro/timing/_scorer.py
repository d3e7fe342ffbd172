"""A scorer for how early a time-resolved classifier is right."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.labels import encode_classes
from .._core.metrics import count_classes
from .._core.parallel import iter_batch_slices
from .._core.seeds import make_rng
from .._core.targets import ClassTarget
from .._core.typing import Array, Data, Estimator
from .._core.unwrapping import apply_transformers, unwrap_with_method
from .._core.validation import as_trials, check_data
from .._core.warning import warn_caller
from .._inference.corrections import compute_max_z_pvalues
from .._inference.dependence import classify_label_order
from .._inference.design import Design, make_design
from .._inference.nulls.base import NoValidTestError, NullModel
from .._inference.nulls.selection import (
    NULL_MODELS,
    resolve_null_model,
    select_null_model,
)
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
    null : {"auto", "permutation", "shift", "swap"}, default="auto"
        The null model, as in :func:`decoding_curve`. If the held-out trials have too
        few runs of labels for a valid test, the scorer warns and reports no onset.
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
    null: str = "auto"
    random_state: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1; got {self.alpha}.")
        if self.null not in (names := ["auto", *NULL_MODELS]):
            raise ValueError(f"null must be one of {names}; got {self.null!r}.")
        if 1 / (self.n_permutations + 1) > self.alpha:
            raise ValueError(
                f"n_permutations={self.n_permutations} cannot reach alpha={self.alpha}."
            )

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

        classes, codes = encode_classes(y, len(trials))
        design = make_design(
            ClassTarget(classes),
            codes,
            groups=groups,
            sessions=sessions,
            trial_times=trial_times,
        )
        try:
            surrogates = self._draw_surrogates(design, trials, model)
        except NoValidTestError as error:
            warn_caller(f"The held-out trials are scored as having no onset. {error}")
            return no_onset_score
        predictions = model.predict_over_time(trials)[:, : last_index + 1]
        scores = _sum_recalls(np.vstack([codes, surrogates]), classes, predictions)
        pvalues = compute_max_z_pvalues(scores[0], scores[1:])[0]
        first = find_run_start(pvalues <= self.alpha, last_index)
        if first is None:
            return no_onset_score
        return max(0.0, float(event_time - times[first]))

    def _draw_surrogates(self, design: Design, X: Array, model: Estimator) -> Array:
        if self.null == "auto":
            null_model = _select_held_out_null(design, X, model)
        else:
            null_model = NULL_MODELS[self.null]()
        rng = make_rng(self.random_state)
        return null_model.draw_targets(
            design, self.n_permutations, rng, alpha=self.alpha
        )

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


def _select_held_out_null(design: Design, X: Array, model: Estimator) -> NullModel:
    """Choose the null model of one test fold, by the order of the training labels.

    A stratified fold takes consecutive trials of each class, so it can consist of two
    runs whether the recording's labels are mixed, in runs, or sorted.
    """
    label_order = getattr(model, "_label_order", None)
    label_order = label_order or classify_label_order(design.targets[design.order])
    if label_order == "mixed":
        # The model cannot have learned runs from the drift, so no design is refused.
        return resolve_null_model(None, design, X)
    # A test fold is too short to reveal drift, so runs are assumed to have it.
    return select_null_model(design, X if label_order == "sorted" else None)


def _sum_recalls(code_sets: Array, classes: Array, predictions: Array) -> Array:
    """Return the sum of the classes' recalls, (n_sets, n_windows)."""
    counts = count_classes(code_sets, len(classes))
    total = np.zeros((len(code_sets), predictions.shape[1]))
    for k, label in enumerate(classes):
        predicted = (predictions == label).astype(np.float32)  # counts stay exact
        for batch in iter_batch_slices(len(code_sets), 8 * len(predictions)):
            total[batch] += (
                (code_sets[batch] == k) @ predicted / counts[batch, k, np.newaxis]
            )
    return total
