"""Running the test of a decoding curve, and building its result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.codes import rank_within
from .._core.meta import get_estimator_name
from .._core.scoring import get_scoring_name
from .._core.typing import Array
from .._core.units import convert_to_seconds
from .._core.warning import warn_caller
from .._evaluation.significance import TestedScores, run_significance_test
from .._inference.onset import (
    count_windows_until,
    estimate_onset_interval,
    find_last_window_index,
    find_run_start,
)
from .._inference.ttest import compute_test_train_ratio
from ._curve_result import DecodingCurve
from ._task import Segment, TimeAxis

# An event more than this many trial lengths after the trials is a mistake of units.
_MAX_EVENT_DISTANCE = 10


def check_event_time(event_time: Any, direction: str, axis: TimeAxis) -> float | None:
    """Return ``event_time`` as a number for which there are windows to test."""
    if event_time is None:
        return None
    event_time = float(convert_to_seconds(event_time, "event_time"))
    start, stop = axis.span
    if not np.isfinite(event_time):
        raise ValueError(f"event_time must be finite; got {event_time}.")
    if direction == "after":
        is_too_late = count_windows_until(-axis.times[::-1], -event_time) == 0
    else:
        if direction == "before":
            find_last_window_index(axis.times, event_time)
        is_too_late = start < stop < event_time - _MAX_EVENT_DISTANCE * (stop - start)
    if is_too_late:
        raise ValueError(
            f"event_time={event_time:g} is after the trials, which span {start:g} to "
            f"{stop:g}. event_time is in the units of times."
        )
    return event_time


def compute_curve(
    segments: Sequence[Segment],
    axis: TimeAxis,
    event_time: float | None,
    direction: str,
    parameters: dict[str, Any],
) -> DecodingCurve:
    """Score and test consecutive ``segments``, and return their curve."""
    task, trials = segments[0]
    tested = run_significance_test(*(segment.task for segment in segments))
    segments = segments[: len(tested.parts)]
    alpha = task.options.alpha
    curve = DecodingCurve(
        times=axis.times[: len(tested.chances)],
        time_unit=axis.unit,
        scores=tested.scores,
        n_trials=np.repeat(
            [len(segment.trials) for segment in segments],
            [segment.task.batch.shape[1] for segment in segments],
        ),
        chance=tested.chance,
        chance_by_window=tested.chances,
        test=tested.test,
        null=tested.null,
        detrended=task.is_detrended,
        null_scores=tested.null_scores,
        pvalues=tested.pvalues,
        uncorrected_pvalues=tested.uncorrected_pvalues,
        alpha=alpha,
        significant=None if tested.pvalues is None else tested.pvalues <= alpha,
        event_time=event_time,
        direction=direction,
        is_categorical=task.design.target_type.is_categorical,
        scoring=get_scoring_name(task.options.scoring),
        name=get_estimator_name(task.workload.spec.estimator),
        folds=[(trials[train], trials[test]) for train, test in task.folds],
        parameters=parameters,
        seed=task.options.seed,
        **_collect_predictions(segments, tested),
    )
    return curve if tested.test is None else _add_onset(curve)


def _add_onset(curve: DecodingCurve) -> DecodingCurve:
    assert curve.uncorrected_pvalues is not None
    assert curve.significant is not None
    times, event_time = curve.times, curve.event_time
    significant = curve.significant.copy()
    passes = curve.uncorrected_pvalues <= curve.alpha
    n_before = 0 if event_time is None else count_windows_until(times, event_time)
    if curve.direction == "auto":
        # A corrected test opens the run, so that the two sides share one level.
        is_before = n_before == len(times) or significant[:n_before][-1:].any()
        curve = replace(curve, direction="before" if is_before else "after")
    # The windows in which the onset is sought.
    start, stop = 0, len(times)
    if event_time is not None and curve.direction == "before":
        stop = n_before
        first = find_run_start(
            significant if curve.test == "t_fdr" else passes, stop - 1
        )
        if first is not None:
            significant[first:stop] = True
        elif significant[stop:].any():
            warn_caller(
                f"earliest_time is NaN, because the window at event_time="
                f"{event_time:g} is not significant, but later windows are. For the "
                "onset of a response to the event, use direction='after'."
            )
    else:
        if event_time is not None:
            start = stop - count_windows_until(-times[::-1], -event_time)
        candidates = start + np.flatnonzero(significant[start:])
        first = int(candidates[0]) if candidates.size else None
    if first is None:
        return curve
    earliest_time = float(times[first])
    # The onset model rises once, so it is fitted to one run of significant windows and
    # the gap before it.
    start = int(np.flatnonzero(significant[:first]).max(initial=-1)) + 1
    stop = min(stop, first + int(np.append(significant[first:], False).argmin()))
    interval = (-np.inf, earliest_time)
    if len(curve.folds) > 1:
        effects = (curve.scores - curve.chance_by_window)[:, start:stop]
        factor = 1 / len(curve.folds) + compute_test_train_ratio(curve.folds)
        lower, upper = estimate_onset_interval(
            times[start:stop], effects, factor, curve.alpha
        )
        interval = (min(lower, earliest_time), min(upper, earliest_time))
    return replace(curve, earliest_time=earliest_time, onset_interval=interval)


def _collect_predictions(
    segments: Sequence[Segment], tested: TestedScores
) -> dict[str, Any]:
    """Return the fields of `DecodingCurve` that hold the held-out predictions."""
    task, first_trials = segments[0]
    # A trial that several splits test has one row for each repetition.
    trials = [s.trials[np.concatenate(s.task.batch.test_indices)] for s in segments]
    n_splits = len(task.folds)
    keys = [n_splits * rows + rank_within(rows) for rows in trials]
    unique_keys = np.unique(np.concatenate(keys))
    targets = task.make_scorer().target_sets[0]
    shape = (len(unique_keys), len(tested.chances))
    predictions = np.zeros((*shape, *targets.shape[1:]), targets.dtype)
    has_prediction = np.zeros(shape, bool)
    start = 0
    for segment_keys, part in zip(keys, tested.parts):
        values = np.concatenate(part.predictions, axis=1)
        rows = np.searchsorted(unique_keys, segment_keys)
        predictions[rows, start : start + len(values)] = values.swapaxes(0, 1)
        has_prediction[rows, start : start + len(values)] = True
        start += len(values)
    trial_indices = unique_keys // n_splits
    targets = targets[np.searchsorted(first_trials, trial_indices)]
    decode_targets = task.design.target_type.decode_targets
    return {
        "predictions": _convert_objects(decode_targets(predictions)),
        "has_prediction": has_prediction,
        "trial_indices": trial_indices,
        "targets": _convert_objects(decode_targets(targets)),
    }


def _convert_objects(labels: Array) -> Array:
    # Results hold no Python objects, and pandas gives strings as objects.
    return labels.astype(str) if labels.dtype == object else labels
