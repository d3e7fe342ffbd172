"""Validation of separately recorded populations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._core.containers import are_times_equal
from .._core.epochs import get_trial_spans
from .._core.labels import check_labels
from .._core.targets import encode_targets
from .._core.typing import Array, Data, Estimator
from .._core.validation import as_trials, check_data, get_axis_labels
from .._inference.confounds import Confounds
from .._inference.design import Design, make_design


@dataclass(frozen=True)
class Sources:
    """Recordings with different neurons and trials. Build it with `check_sources`.

    Attributes
    ----------
    names : list
        The key or index of each recording.
    arrays : list of ndarray of shape (n_trials, n_neurons, n_times)
        The recordings.
    designs : list of Design
        Their designs, which share one target type.
    times : array-like of shape (n_times,) or None
        The time of each sample, if it was given or the recordings carry it.
    """

    names: list[Any]
    arrays: list[Array]
    designs: list[Design]
    times: Data

    def concatenate_designs(self) -> Design:
        """Return the design of all trials, in which each recording is a session."""
        designs = self.designs
        sizes = [len(design.targets) for design in designs]
        sessions = np.repeat(np.arange(len(designs)), sizes)
        offsets = np.cumsum([0, *sizes])[sessions]
        groups = confounds = None
        if any(design.split_groups is not None for design in designs):
            groups = offsets + np.concatenate([d.group_starts for d in designs])
        if any(design.confounds is not None for design in designs):
            strata = np.concatenate([design.strata for design in designs])
            confounds = Confounds(strata)
        return Design(
            target_type=designs[0].target_type,
            targets=np.concatenate([design.targets for design in designs]),
            order=offsets + np.concatenate([design.order for design in designs]),
            groups=groups,
            sessions=sessions,
            confounds=confounds,
            has_trial_times=all(design.has_trial_times for design in designs),
        )

    def convert_null(self, null: Any) -> Any:
        """Return a ``null`` argument as it applies to the concatenated design."""
        if not callable(null):
            return null
        stops = np.cumsum([len(array) for array in self.arrays])
        return partial(_apply_per_recording, null, stops[:-1])


def _apply_per_recording(
    null: Any, boundaries: Array, y: Array, rng: np.random.Generator
) -> Array:
    return np.concatenate([null(labels, rng) for labels in np.split(y, boundaries)])


def check_sources(
    estimator: Estimator,
    recordings: Data,
    labels: Data,
    *,
    times: Data = None,
    groups: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
) -> Sources:
    """Validate the arguments that `decode_pseudo_population` documents."""
    if is_regressor(estimator):
        raise ValueError(
            "A pseudo-population matches trials by class, so estimator must be a "
            f"classifier; got the regressor {type(estimator).__name__}."
        )
    named = dict(
        recordings.items() if isinstance(recordings, Mapping) else enumerate(recordings)
    )
    if not named:
        raise ValueError("recordings is empty; at least one recording is required.")
    names = list(named)
    arrays = []
    label_arrays = []
    for name, y in zip(names, _align_argument(labels, names, "labels")):
        with _prefix_errors(name):
            X = named[name]
            is_single_unit = getattr(X, "ndim", None) == 1 and X.dtype != object
            arrays.append(as_trials(check_data(np.c_[X] if is_single_unit else X)))
            label_arrays.append(check_labels(y, len(arrays[-1])))
    times = _check_common_times(named, arrays, times)

    all_labels = np.concatenate(label_arrays)
    target_type, targets = encode_targets(estimator, all_labels, len(all_labels))
    boundaries = np.cumsum([len(array) for array in arrays])[:-1]
    metadata = {"groups": groups, "trial_times": trial_times, "confounds": confounds}
    metadata = {
        key: _align_argument(values, names, key)
        for key, values in metadata.items()
        if values is not None
    }
    designs = []
    for index, codes in enumerate(np.split(targets, boundaries)):
        with _prefix_errors(names[index]):
            arguments = {key: values[index] for key, values in metadata.items()}
            spans = get_trial_spans(named[names[index]])
            designs.append(make_design(target_type, codes, spans=spans, **arguments))
    return Sources(names, arrays, designs, times)


@contextmanager
def _prefix_errors(name: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In recording {name!r}: {error}") from error


def _align_argument(values: Data, names: list[Any], argument: str) -> list[Any]:
    """Return the items of a list or dict in the order of the recordings' ``names``."""
    if isinstance(values, Mapping):
        if missing := [name for name in names if name not in values]:
            raise ValueError(f"{argument} has no entry for the recordings {missing}.")
        return [values[name] for name in names]
    if len(values) != len(names):
        raise ValueError(
            f"{argument} has {len(values)} items, but there are {len(names)} "
            "recordings. It must hold one array per recording."
        )
    return list(values)


def _check_common_times(
    recordings: dict[Any, Data], arrays: list[Array], times: Data
) -> Data:
    """Check that the recordings have one time axis; return its labels, or None."""
    shape = arrays[0].shape
    reference_name = next(iter(recordings))
    carried_times = None
    for (name, X), array in zip(recordings.items(), arrays):
        if array.shape[2] != shape[2]:
            raise ValueError(
                f"Recording {name!r} has {array.shape[2]} time points, but recording "
                f"{reference_name!r} has {shape[2]}. Each must be (n_trials, "
                "n_neurons, n_times), also for a single unit."
            )
        if (own_times := get_axis_labels(X)[0]) is None:
            continue
        carried_times = own_times if carried_times is None else carried_times
        if not are_times_equal(own_times, carried_times):
            raise ValueError(
                f"The times of recording {name!r}, {own_times[0]:g} to "
                f"{own_times[-1]:g}, differ from those of the recordings before it."
            )
    times = carried_times if times is None else times
    if times is not None and shape[2] == 1 and np.size(times) == shape[1] > 1:
        raise ValueError(
            f"times has {shape[1]} entries, but a 2-D recording is (n_trials, "
            "n_neurons) at one time point. Pass a single unit as X[:, np.newaxis, :]."
        )
    return times
