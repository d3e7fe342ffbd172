"""Joining trials of separate recordings into pseudo-trials.

The trials of each class in each recording are divided into *pools*, and each pool
belongs to one test fold. A pseudo-trial takes one trial from the same pool of every
recording. Resamples draw again within the pools, so no source trial changes its fold.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .._core.codes import rank_within
from .._core.folds import InsufficientDataError, check_n_splits, convert_fold_ids
from .._core.memory import check_memory_limit
from .._core.typing import Array, Fold
from .._inference.design import Design
from .sources import Sources
from .splitting import FOLD_SEED, assign_splitter_folds

# Pools give two pseudo-trials each if there are at least this many pseudo-trials. Pairs
# remove most of the variance that is due to the matching of trials, and larger pools
# would leave the null model few permutations.
_MIN_TRIALS_FOR_PAIRS = 40
# Error messages name at most this many recordings.
_MAX_NAMED_RECORDINGS = 10


@dataclass(frozen=True)
class PseudoTrialSampler:
    """Draws pseudo-populations. Build it with `make_sampler`.

    Attributes
    ----------
    arrays : list of ndarray
        The source recordings.
    design : Design
        The design of all source trials, with recordings as sessions.
    n_trials_per_class : int
        The number of pseudo-trials of each class.
    n_splits : int
        The number of folds.
    n_pools : int
        The number of pools per class and recording.
    order : ndarray of shape (n_source_trials,)
        The order in which source trials fill the pools.
    splitter : splitter, list of splits or None
        A user's ``cv``. If given, it divides each recording into pools instead.
    """

    arrays: list[Array]
    design: Design
    n_trials_per_class: int
    n_splits: int
    n_pools: int
    order: Array
    splitter: Any = None

    @property
    def n_classes(self) -> int:
        return self.design.target_type.n_outputs

    @cached_property
    def pseudo_pools(self) -> Array:
        """The pool of each pseudo-trial, as ``class * n_pools + pool``, ascending."""
        pools = np.sort(np.arange(self.n_trials_per_class) % self.n_pools)
        return np.add.outer(self.n_pools * np.arange(self.n_classes), pools).ravel()

    @property
    def pseudo_labels(self) -> Array:
        """The class label of each pseudo-trial."""
        return self.design.target_type.decode_targets(self.pseudo_pools // self.n_pools)

    @property
    def folds(self) -> list[Fold]:
        """The training and test pseudo-trials of each split."""
        return convert_fold_ids(self.get_fold_ids(self.pseudo_pools))

    def assign_pools(self, targets: Array) -> Array:
        """Return each source trial's pool, numbered over recordings and classes."""
        design = self.design
        classes = design.session_codes * self.n_classes + targets
        if self.splitter is not None:
            relabeled = replace(design, targets=targets, sessions=None)
            pools = assign_splitter_folds(
                self.splitter, relabeled, design.session_codes
            )
            return classes * self.n_pools + pools
        starts = design.group_starts
        units = self.order[starts[self.order] == self.order]
        # A group stays in one pool. Groups that mix classes form their own stratum.
        is_mixed = np.bincount(starts, targets != targets[starts], len(starts)) > 0
        unit_classes = np.where(is_mixed, self.n_classes, targets)[units]
        strata = design.session_codes[units] * (self.n_classes + 1) + unit_classes
        ranks = rank_within(strata)
        # The first n_larger pools of a stratum hold size + 1 units, and the rest size.
        size, n_larger = np.divmod(np.bincount(strata)[strata], self.n_pools)
        pools = np.empty_like(targets)
        pools[units] = np.maximum(
            ranks // (size + 1), (ranks - n_larger) // np.maximum(size, 1)
        )
        return classes * self.n_pools + pools[starts]

    def count_pool_trials(self, pools: Array) -> Array:
        """Return the size of each pool: (n_recordings, n_classes * n_pools)."""
        n_pools = len(self.arrays) * self.n_classes * self.n_pools
        return np.bincount(pools, minlength=n_pools).reshape(len(self.arrays), -1)

    def assign_valid_pools(self, targets: Array) -> Array | None:
        """Return the pools of surrogate labels; None if a fold would lack a class."""
        pools = self.assign_pools(targets)
        return pools if self.count_pool_trials(pools).all() else None

    def get_fold_ids(self, pools: Array) -> Array:
        """Return the test fold of each of ``pools``."""
        return pools % self.n_pools % self.n_splits

    def draw_source_rows(self, pools: Array, rng: np.random.Generator) -> Array:
        """Return the row of each recording in each pseudo-trial: (n_recordings, n)."""
        shuffled_rows = np.argsort(pools + rng.random(len(pools))[self.design.ranks])
        sizes = self.count_pool_trials(pools)
        starts = sizes.cumsum().reshape(sizes.shape) - sizes
        # Unequal groups can leave a pool too few trials. They repeat within its fold.
        ranks = rank_within(self.pseudo_pools) % sizes[:, self.pseudo_pools]
        return shuffled_rows[starts[:, self.pseudo_pools] + ranks] - starts[:, :1]

    def refine_pools(self) -> "PseudoTrialSampler":
        """Return a sampler with pools of one or two trials, in random order."""
        n_pools = self.n_trials_per_class
        if len(self.pseudo_pools) >= _MIN_TRIALS_FOR_PAIRS:
            n_pools = max(n_pools // 2, self.n_splits)
        order = np.random.default_rng(FOLD_SEED).permutation(self.order)
        return replace(self, n_pools=n_pools, order=order)


def make_sampler(
    sources: Sources, n_trials_per_class: int | None, cv: Any
) -> PseudoTrialSampler:
    """Check the trial counts; return a sampler with folds that follow time order."""
    design = sources.concatenate_designs()
    splitter = None if cv is None or isinstance(cv, Integral) else cv
    if splitter is None:
        n_splits = 5 if cv is None else int(cv)
        check_n_splits(n_splits, None, None)
    else:
        first = sources.designs[0]
        n_splits = assign_splitter_folds(cv, first, first.session_codes).max() + 1
    n_classes = design.target_type.n_outputs
    counts = np.array(
        [np.bincount(d.targets, minlength=n_classes) for d in sources.designs]
    )
    if n_trials_per_class is None:
        _check_class_counts(sources, counts, n_splits, "cv")
        n_trials_per_class = int(counts.min())
    elif n_trials_per_class < n_splits:
        raise ValueError(
            f"n_trials_per_class={n_trials_per_class} is less than cv={n_splits}. Each "
            "fold needs a trial of each class."
        )
    else:
        _check_class_counts(sources, counts, n_trials_per_class, "n_trials_per_class")
    trial_bytes = sum(X[0].nbytes for X in sources.arrays)
    check_memory_limit(
        n_classes * n_trials_per_class * trial_bytes, "A pseudo-population"
    )
    sampler = PseudoTrialSampler(
        sources.arrays,
        design,
        n_trials_per_class,
        n_splits,
        n_splits,
        design.order,
        splitter,
    )
    pool_sizes = sampler.count_pool_trials(sampler.assign_pools(design.targets))
    if not (is_filled := pool_sizes.all(axis=1)).all():
        raise InsufficientDataError(
            f"Recording {sources.names[is_filled.argmin()]!r} has too few groups to "
            f"put every class in each of cv={n_splits} folds. Decrease cv."
        )
    return sampler


def _check_class_counts(
    sources: Sources, counts: Array, minimum: int, name: str
) -> None:
    indices = np.flatnonzero(counts.min(axis=1) < minimum)
    if not indices.size:
        return
    target_type = sources.designs[0].target_type
    rarest_classes = target_type.decode_targets(counts.argmin(axis=1)).tolist()
    details = [
        f"recording {sources.names[index]!r} has {counts[index].min()} of class "
        f"{rarest_classes[index]!r}"
        for index in indices[:_MAX_NAMED_RECORDINGS]
    ]
    raise InsufficientDataError(
        f"{name}={minimum} needs that many trials of each class, which {len(indices)} "
        f"of {len(counts)} recordings lack: {'; '.join(details)}. Omit these "
        f"recordings, or decrease {name}."
    )
