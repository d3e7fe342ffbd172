"""The experimental design: targets, and the dependence between trials."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.labels import encode_groups
from .._core.targets import TargetType
from .._core.typing import Array, Data
from .._core.validation import check_timestamps
from .confounds import Confounds, make_confounds


@dataclass(frozen=True)
class Design:
    """Everything except the recording that decides which null model is valid.

    Attributes
    ----------
    target_type : TargetType
        The encoding of ``targets``.
    targets : ndarray of shape (n_trials,) or (n_trials, n_outputs)
        The encoded targets.
    order : ndarray of shape (n_trials,)
        Row indices in recording order, one session after another.
    groups, sessions : ndarray of shape (n_trials,) or None
        Integer codes from 0.
    confounds : Confounds or None
        Variables beyond which the targets are to be decoded.
    has_trial_times : bool
        Whether ``order`` was given, and not assumed from the order of the rows.
    """

    target_type: TargetType
    targets: Array
    order: Array
    groups: Array | None = None
    sessions: Array | None = None
    confounds: Confounds | None = None
    has_trial_times: bool = False

    @property
    def session_codes(self) -> Array:
        """The session of each trial; zeros if there is one session."""
        return np.zeros_like(self.order) if self.sessions is None else self.sessions

    @cached_property
    def strata(self) -> Array:
        """Codes that a surrogate preserves: the session and the confounds' stratum."""
        if self.confounds is None:
            return self.session_codes
        return combine_codes(self.session_codes, self.confounds.strata)

    @cached_property
    def group_starts(self) -> Array:
        """For each trial, the first row of its group within its session."""
        if self.groups is None:
            return np.arange(len(self.targets))
        codes = combine_codes(self.session_codes, self.groups)
        return np.unique(codes, return_index=True)[1][codes]

    @cached_property
    def is_in_mixed_group(self) -> Array:
        """For each trial, whether the targets vary within its group."""
        differs = find_differences(self.targets, self.targets[self.group_starts])
        return np.bincount(self.group_starts, differs)[self.group_starts] > 0

    @cached_property
    def representatives(self) -> Array:
        """For each trial, the row that represents its unit of permutation.

        A group with constant targets is one unit. Any other trial is its own unit.
        """
        rows = np.arange(len(self.targets))
        return np.where(self.is_in_mixed_group, rows, self.group_starts)


def combine_codes(codes: Array, *others: Array | None) -> Array:
    """Return one code from 0 for each combination of codes; None is skipped."""
    for other in others:
        if other is not None:
            codes = np.unique(codes * (other.max() + 1) + other, return_inverse=True)[1]
    return codes


def find_differences(first: Array, second: Array) -> Array:
    """Return for each row whether two arrays of encoded targets differ."""
    differs = first != second
    return differs if differs.ndim == 1 else differs.any(axis=1)


def make_design(
    target_type: TargetType,
    targets: Array,
    *,
    groups: Data = None,
    sessions: Data = None,
    trial_times: Data = None,
    confounds: Data = None,
) -> Design:
    """Validate a user's per-trial arguments, which `decoding_curve` documents."""
    n_trials = len(targets)
    sessions = encode_groups(sessions, n_trials, "sessions")
    times = np.arange(n_trials)
    if trial_times is not None:
        times = check_timestamps(trial_times, "trial_times", allow_dates=True)
        if len(times) != n_trials:
            raise ValueError(
                f"trial_times has {len(times)} entries, but X has {n_trials} trials."
            )
    return Design(
        target_type=target_type,
        targets=targets,
        # Each session can have its own clock.
        order=np.lexsort([times] if sessions is None else [times, sessions]),
        groups=encode_groups(groups, n_trials),
        sessions=sessions,
        confounds=None if confounds is None else make_confounds(confounds, n_trials),
        has_trial_times=trial_times is not None,
    )
