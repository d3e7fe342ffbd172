"""The experimental design: targets, and the dependence between trials."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.codes import combine_codes, split_by_code
from .._core.labels import encode_groups
from .._core.targets import TargetType
from .._core.typing import Array, Data
from .._core.validation import check_timestamps
from .confounds import Confounds, make_confounds

# A chain of overlapping trials is cut into groups of at most this fraction of all.
_MAX_CHAIN_FRACTION = 1 / 40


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
    n_overlapping : ndarray of shape (n_trials,) or None
        For each position in ``order``, how many later trials share its samples. None if
        no trials are known to overlap.
    """

    target_type: TargetType
    targets: Array
    order: Array
    groups: Array | None = None
    sessions: Array | None = None
    confounds: Confounds | None = None
    has_trial_times: bool = False
    n_overlapping: Array | None = None

    @property
    def session_codes(self) -> Array:
        """The session of each trial; zeros if there is one session."""
        return np.zeros_like(self.order) if self.sessions is None else self.sessions

    @property
    def metadata(self) -> dict[str, Array]:
        """The ``groups`` and ``sessions`` that were given, for estimators."""
        metadata = {"groups": self.groups, "sessions": self.sessions}
        return {name: codes for name, codes in metadata.items() if codes is not None}

    @cached_property
    def ranks(self) -> Array:
        """The position of each trial in ``order``."""
        return np.argsort(self.order)

    @cached_property
    def strata(self) -> Array:
        """Codes that a permutation preserves: session and stratum of the confounds."""
        if self.confounds is None:
            return self.session_codes
        return combine_codes(self.session_codes, self.confounds.strata)

    @cached_property
    def split_groups(self) -> Array | None:
        """What default folds keep together: groups, or else overlapping trials."""
        if self.groups is not None or self.n_overlapping is None:
            return self.groups
        chains = np.append(0, np.cumsum(self.n_overlapping[:-1] == 0))
        offsets = np.arange(len(chains)) - np.searchsorted(chains, chains)
        max_size = max(_MAX_CHAIN_FRACTION * len(chains), 4 * self.n_overlapping.max())
        return combine_codes(chains, offsets // int(max_size))[self.ranks]

    @cached_property
    def group_starts(self) -> Array:
        """For each trial, the first trial of its group within its session."""
        if self.split_groups is None:
            return np.arange(len(self.targets))
        codes = combine_codes(self.session_codes, self.split_groups)
        return self.order[np.unique(codes[self.order], return_index=True)[1]][codes]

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

    @cached_property
    def sequence_representatives(self) -> Array:
        """For each trial, the row that represents it in the sequence of targets.

        If most changes of the target are at the boundaries of groups, the groups carry
        the targets. Otherwise they are arbitrary blocks, and each trial counts.
        """
        targets = self.targets[self.order]
        is_change = find_differences(targets[1:], targets[:-1])
        is_boundary = np.diff(self.group_starts[self.order]) != 0
        if 2 * np.sum(is_change & is_boundary) > np.sum(is_change):
            return self.representatives
        return np.arange(len(targets))

    @cached_property
    def sequences(self) -> list[Array]:
        """For each session, its `sequence_representatives` in recording order."""
        rows = self.sort_units(self.sequence_representatives)
        return split_by_code(rows, self.session_codes[rows])

    def sort_units(self, codes: Array) -> Array:
        """Return the distinct ``codes`` of the trials in recording order."""
        sequence = codes[self.order]
        return sequence[np.sort(np.unique(sequence, return_index=True)[1])]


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
    spans: Array | None = None,
) -> Design:
    """Validate a user's per-trial arguments, which `decoding_curve` documents.

    ``spans`` is the result of `get_trial_spans`. It stands in for ``trial_times``.
    """
    n_trials = len(targets)
    sessions = encode_groups(sessions, n_trials, "sessions")
    times = np.arange(n_trials) if spans is None else spans[:, 0]
    if trial_times is not None:
        times = check_timestamps(trial_times, "trial_times", allow_dates=True)
        if len(times) != n_trials:
            raise ValueError(
                f"trial_times has {len(times)} entries, but X has {n_trials} trials."
            )
    session_codes = np.zeros(n_trials, int) if sessions is None else sessions
    # Each session can have its own clock.
    order = np.lexsort([times, session_codes])
    if confounds is not None:
        columns = target_type.expand_targets(targets)
        confounds = make_confounds(confounds, columns, session_codes)
    return Design(
        target_type=target_type,
        targets=targets,
        order=order,
        groups=encode_groups(groups, n_trials),
        sessions=sessions,
        confounds=confounds,
        has_trial_times=trial_times is not None or spans is not None,
        n_overlapping=_count_overlaps(spans, order, session_codes),
    )


def _count_overlaps(spans: Array | None, order: Array, sessions: Array) -> Array | None:
    if spans is None:
        return None
    # A new clock starts with each session, and wherever the spans restart.
    is_restart = (np.diff(sessions[order]) != 0) | (np.diff(spans[order, 0]) < 0)
    counts = [
        np.searchsorted(part[:, 0], part[:, 1]) - np.arange(1, len(part) + 1)
        for part in np.split(spans[order], np.flatnonzero(is_restart) + 1)
    ]
    n_overlapping = np.maximum(np.concatenate(counts), 0)
    return n_overlapping if n_overlapping.any() else None
