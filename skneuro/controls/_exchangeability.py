"""Which samples a within-class shuffle may exchange, and which it moves together.

A *condition* is a combination of class, stratum and session. A *visit* is a run of
consecutive frames in one condition and group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft
from sklearn.preprocessing import StandardScaler

from .._core.codes import average_within, combine_codes, rank_within
from .._core.labels import encode_groups
from .._core.typing import Array, Data
from .._core.warning import warn_caller

UNITS = {"auto", "sample", "visit"}
# The fraction of correlation that may survive a shuffle without a warning: blocks of
# four samples, or of two visits. The limit for visits is higher because matching their
# histories makes blocks small on purpose. It changes no score and no p-value.
MAX_RESIDUAL = {"sample": 0.25, "visit": 0.5}

# The constants below change the shuffle and the gap between folds, hence the p-values.
# They are choices, not derived values: benchmarks/calibration/calibrate_controls.py
# measures the error rates that they give, and must be run after a change.

# Random-sign sums that replace a larger population in the autocorrelation. The relative
# error of such a trace estimate is at most sqrt(2 / 32) = 25% (Hutchinson 1990), and
# far lower when many neurons contribute.
_N_PROJECTIONS = 32
# Lags are searched up to n_frames / 40. The default gap, twice the autocorrelation
# length on each side of a test block, then removes at most 10% of the frames.
_MIN_FRAMES_PER_LAG = 40
# An autocorrelation of 0.02 explains 0.04% of the variance. Without this floor, longer
# recordings would resolve ever weaker dependence, and the length would keep growing.
_MIN_AUTOCORRELATION = 0.02
# Independent frames exceed three standard errors at lag 1 in 0.13% of recordings.
_N_STANDARD_ERRORS = 3
# A variance below this value, in standardized units, is rounding error.
_MIN_VARIANCE = 1e-12
# Long visits are split into segments. A segment spans at least four autocorrelation
# lengths, so a boundary alters the history of at most a quarter of its frames.
_MIN_SEGMENT_AUTOCORRELATION_LENGTHS = 4
# Splitting a condition into 50 segments leaves a residual correlation of 1 / 50 = 2%.
# More segments would add boundaries for little gain.
_MAX_SEGMENTS_PER_CONDITION = 50
# A visit's history is its condition at up to 16 evenly spaced lags. Histories are
# sorted lexicographically, so further lags would rarely change the order.
_N_HISTORY_LAGS = 16
# m visits form sqrt(m / 2) history partitions of sqrt(2 m) visits each. With more data,
# partitions become both larger (less residual correlation) and more homogeneous. The
# divisor makes 8 visits the fewest that are partitioned, into two sets of four.
_PARTITION_DIVISOR = 2


@dataclass(frozen=True)
class ExchangeabilityBlocks:
    """The constraints on a shuffle, as integer codes from 0 for each sample.

    Attributes
    ----------
    block_ids : ndarray of shape (n_samples,)
        Samples are exchanged only within a block.
    segment_group_ids : ndarray of shape (n_samples,) or None
        The samples of one segment group lie in different blocks, and move together.
        None if each sample moves alone.
    """

    block_ids: Array
    segment_group_ids: Array | None = None

    @property
    def unit(self) -> str:
        """The unit of permutation."""
        return "sample" if self.segment_group_ids is None else "visit"

    @property
    def collision_probabilities(self) -> Array:
        """For each sample, the probability that two neurons get the same target."""
        return 1 / np.bincount(self.block_ids)[self.block_ids]


def encode_conditions(codes: Array, strata: Data, sessions: Data = None) -> Array:
    """Return a code for each combination of class, stratum and session."""
    return combine_codes(
        codes,
        encode_groups(strata, len(codes), "strata"),
        encode_groups(sessions, len(codes), "sessions"),
    )


def estimate_autocorrelation_length(X: Any, conditions: Array) -> int:
    """Return the number of frames over which residual activity is autocorrelated.

    This is the last lag before the mean autocorrelation of the standardized neurons,
    minus their condition means, first falls below a threshold. It is 0 for 3-D trials.
    """
    n_frames = X.shape[0]
    max_lag = n_frames // _MIN_FRAMES_PER_LAG
    if X.ndim > 2 or max_lag == 0:
        return 0
    residuals = _compute_projected_residuals(X, conditions)
    gram = residuals.T @ residuals
    sum_squares = np.trace(gram)
    if sum_squares <= _MIN_VARIANCE * n_frames:
        return 0

    # Wiener-Khinchin theorem. Padding by max_lag makes the correlation non-circular.
    n_fft = fft.next_fast_len(n_frames + max_lag, real=True)
    power = (np.abs(fft.rfft(residuals.T, n_fft)) ** 2).sum(axis=0)
    autocorrelation = fft.irfft(power, n_fft)[1 : max_lag + 1] / sum_squares
    # For n independent frames of covariance C, its variance is tr(C^2) / (n tr(C)^2).
    standard_error = np.linalg.norm(gram) / sum_squares / np.sqrt(n_frames)
    threshold = max(_MIN_AUTOCORRELATION, _N_STANDARD_ERRORS * standard_error)
    return int(np.cumprod(autocorrelation > threshold).sum())


def _compute_projected_residuals(X: Any, conditions: Array) -> Array:
    """Return sums of standardized neurons, minus the mean of each condition."""
    n_neurons = X.shape[1]
    # The expected autocovariance of a sum with random signs is the sum of the neurons'
    # autocovariances. The projection also avoids a dense copy of a sparse X.
    if n_neurons > _N_PROJECTIONS:
        signs = np.random.default_rng(0).choice([-1, 1], (n_neurons, _N_PROJECTIONS))
    else:
        signs = np.eye(n_neurons)
    scale = StandardScaler(with_mean=False).fit(X).scale_
    projections = X @ (signs / scale[:, np.newaxis])
    return projections - average_within(projections, conditions)


def make_blocks(
    conditions: Array,
    groups: Array | None,
    *,
    unit: str,
    autocorrelation_length: int = 0,
    rows: Array | None = None,
    match_histories: bool = False,
) -> ExchangeabilityBlocks:
    """Return the constraints on the shuffle of the ascending ``rows``, by default all.

    With visits as the unit, the i-th frame of a visit is exchanged only with the i-th
    frames of other visits. The k-th visits to all conditions within a group form one
    segment group, so that an event that spans several conditions moves as a whole.
    ``unit="auto"`` moves samples if ``autocorrelation_length`` is 0. Otherwise it moves
    visits, and splits the long ones into segments.

    Events outlast a visit, so the preceding conditions drive many neurons at once. With
    ``match_histories``, ``unit="auto"`` preserves that by exchanging only visits with
    similar histories. This is for test data: it breaks up segment groups, which would
    give a fit more distinct patterns than the intact data have.
    """
    codes = conditions
    if rows is None:
        rows = np.arange(len(conditions))
    else:
        # Renumber the conditions that occur in rows from 0.
        codes = (np.cumsum(np.bincount(conditions[rows]) > 0) - 1)[conditions[rows]]
    if unit == "sample" or (unit == "auto" and not autocorrelation_length):
        return ExchangeabilityBlocks(codes)

    groups = np.zeros_like(rows) if groups is None else groups[rows]
    is_start = np.ones(len(rows), bool)
    is_start[1:] = (np.diff(codes) != 0) | (np.diff(groups) != 0) | (np.diff(rows) != 1)
    starts = np.flatnonzero(is_start)
    visit_ids = is_start.cumsum() - 1
    offsets = np.arange(len(rows)) - starts[visit_ids]
    visit_ranks = rank_within(combine_codes(codes[starts], groups[starts]))
    segment_group_ids = combine_codes(groups[starts], visit_ranks)[visit_ids]
    if unit == "visit":
        return ExchangeabilityBlocks(combine_codes(codes, offsets), segment_group_ids)

    segment_lengths = np.maximum(
        _MIN_SEGMENT_AUTOCORRELATION_LENGTHS * autocorrelation_length,
        np.bincount(codes) // _MAX_SEGMENTS_PER_CONDITION,
    )
    segment_indices, offsets = np.divmod(offsets, segment_lengths[codes])
    partition_ids = None
    if match_histories:
        lags = np.linspace(1, autocorrelation_length, _N_HISTORY_LAGS)
        lags = np.unique(lags.round().astype(int))
        histories = conditions[np.maximum(rows[starts] - lags[:, np.newaxis], 0)]
        # The length of the visit breaks ties between equal histories.
        sort_keys = [*histories, np.bincount(visit_ids)]
        visit_partition_ids = _partition_by_history(codes[starts], sort_keys)
        # Later segments of a visit all have their own condition as their history.
        is_first_segment = segment_indices == 0
        partition_ids = np.where(is_first_segment, visit_partition_ids[visit_ids], 0)
    return ExchangeabilityBlocks(
        combine_codes(codes, offsets, partition_ids),
        combine_codes(segment_group_ids, segment_indices),
    )


def _partition_by_history(codes: Array, sort_keys: Sequence[Array]) -> Array:
    """Sort the visits of each condition, and divide them into equal partitions."""
    n_visits = np.bincount(codes)[codes]
    n_partitions = np.maximum(np.sqrt(n_visits / _PARTITION_DIVISOR).astype(int), 1)
    return rank_within(codes, *sort_keys) * n_partitions // n_visits


def make_blocks_for_data(
    X: Any, conditions: Array, groups: Data, unit: str
) -> ExchangeabilityBlocks:
    """Return the constraints on the shuffle of all rows of ``X``."""
    length = estimate_autocorrelation_length(X, conditions) if unit == "auto" else 0
    groups = encode_groups(groups, len(conditions))
    return make_blocks(conditions, groups, unit=unit, autocorrelation_length=length)


def warn_if_blocks_are_small(
    blocks: ExchangeabilityBlocks, classes: Array, codes: Array
) -> None:
    """Warn if the shuffle would leave much of the correlation within a class."""
    # A block lies within one class, and its collision probabilities sum to 1.
    block_classes = np.empty(blocks.block_ids.max() + 1, int)
    block_classes[blocks.block_ids] = codes
    residuals = np.bincount(block_classes) / np.bincount(codes)
    if n_small := np.count_nonzero(residuals >= MAX_RESIDUAL[blocks.unit]):
        warn_caller(
            f"{n_small} of {len(classes)} classes are too small for the shuffle to "
            f"remove correlations: class {classes.tolist()[residuals.argmax()]!r} "
            f"keeps about {residuals.max():.0%} of them. Each class needs more "
            f"{blocks.unit}s in each stratum; merge classes or strata."
        )
