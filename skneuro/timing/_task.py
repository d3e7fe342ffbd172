"""The `DecodingTask` of an analysis that fits one model per time window."""

from typing import NamedTuple

import numpy as np

from .._core.folds import InsufficientDataError
from .._core.typing import Array, Data, Estimator
from .._core.validation import (
    as_array,
    as_trials,
    check_data,
    check_times,
    check_trial_list,
    get_axis_labels,
    is_ragged,
)
from .._core.windows import make_windows
from .._evaluation.options import AnalysisOptions, select_values
from .._evaluation.task import DecodingTask, make_task


class TimeAxis(NamedTuple):
    """The time of each window's last sample, its unit, and the span of the trials."""

    times: Array
    unit: str
    span: tuple[float, float]


class Segment(NamedTuple):
    """The task of consecutive windows, and the trials that reach them."""

    task: DecodingTask
    trials: Array


def partition_time_axis(
    X: Data, shape: tuple[int, ...], times: Data, window: int, step: int | None
) -> tuple[Array, TimeAxis]:
    """Return the windows of the user's trials ``X``, and their times."""
    times = get_axis_labels(X)[0] if times is None else times
    unit = "samples" if times is None else "s"
    times = check_times(times, shape)
    windows = make_windows(shape[2], window, step)
    return windows, TimeAxis(times[windows[:, 1] - 1], unit, (times[0], times[-1]))


def make_segments(
    estimator: Estimator,
    X: Data,
    y: Data,
    options: AnalysisOptions,
    *,
    times: Data,
    window: int,
    step: int | None,
) -> tuple[list[Segment], TimeAxis]:
    """Validate trials of any length, and return a task for each set of trials.

    A window uses the trials that reach its end, with their own folds and surrogates.
    The segments end where too few trials remain.
    """
    if not is_ragged(X):
        array = as_trials(check_data(X))
        windows, axis = partition_time_axis(X, array.shape, times, window, step)
        task = make_task(estimator, array, y, options, windows=windows)
        return [Segment(task, np.arange(len(array)))], axis

    items = check_trial_list(X)
    lengths = np.array([item.shape[1] for item in items])
    n_trials = len(items)
    shape = (n_trials, len(items[0]), int(lengths.max()))
    windows, axis = partition_time_axis(X, shape, times, window, step)
    n_reaching = n_trials - np.searchsorted(np.sort(lengths), windows[:, 1])
    segments: list[Segment] = []
    for part in np.split(windows, np.flatnonzero(np.diff(n_reaching)) + 1):
        trials = np.flatnonzero(lengths >= part[-1, 1])
        targets = select_values(y, trials, n_trials, "y")
        if segments and len(np.unique(as_array(targets))) < 2:
            break
        samples = slice(part[0, 0], part[-1, 1])
        try:
            task = make_task(
                estimator,
                np.stack([items[trial][:, samples] for trial in trials]),
                targets,
                options.select_trials(trials, n_trials),
                windows=part - part[0, 0],
                # One null model, chosen from the first segment, serves the whole curve.
                null_model=segments[0].task.null_model if segments else None,
            )
        except InsufficientDataError:
            if not segments:
                raise
            break
        if segments and not _is_comparable(task, segments[0].task):
            break
        segments.append(Segment(task, trials))
    return segments, axis


def _is_comparable(task: DecodingTask, first: DecodingTask) -> bool:
    """Return whether ``task`` has the classes and the number of splits of ``first``."""
    return (
        task.design.target_type.n_outputs == first.design.target_type.n_outputs
        and len(task.folds) == len(first.folds)
    )
