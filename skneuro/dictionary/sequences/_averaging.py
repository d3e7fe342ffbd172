"""Alternation between detecting a sequence's events and averaging the data at them."""

import numpy as np
from scipy import ndimage
from scipy.special import ndtr, ndtri
from scipy.stats import false_discovery_control

from ..._core.typing import Array
from ._recording import MaskedRecording, normalize_skewed_scores

# The minimum normal deviate of an event is that which noise exceeds in this many bins
# of the recording, within these bounds. Pursuit applies the final threshold later.
_N_NOISE_BINS = 12
_EVENT_SCORE_BOUNDS = (2.0, 3.0)
_MIN_EVENTS = 3
_MAX_ALTERNATIONS = 8
# The expected fraction of a template's channels that do not belong to its sequence.
_FALSE_DISCOVERY_RATE = 0.01
# Fewer events than this give little evidence for each channel, so the rate is higher.
# A candidate only detects events and is tested on other data. Noise channels cost it
# less power than missing members do, so it admits nearly all that stand out.
_FEW_EVENTS = 20
_FEW_EVENTS_FALSE_DISCOVERY_RATE = 0.05
_CANDIDATE_FALSE_DISCOVERY_RATE = 0.9
# A channel's weights extend from each significant peak to where the normal deviate
# falls below this value.
_MIN_LAG_SCORE = 2.0


def detect_events(
    recording: MaskedRecording,
    weights: Array,
    is_used: Array,
    *,
    is_selective: bool = False,
) -> Array:
    """Return the onsets at which the filter ``weights`` matches the recording.

    Only positions at which ``is_used`` is True contribute. ``is_selective`` also omits
    the weakest events, among which those of similar sequences are most frequent.
    """
    n_positions = len(is_used)
    n_onsets = n_positions - recording.kernel_size + 1
    response = np.zeros(n_onsets, dtype=np.float32)
    second_moment = third_moment = 0.0
    for channel in np.flatnonzero(weights.any(axis=1)):
        first_lag, last_lag = np.flatnonzero(weights[channel])[[0, -1]]
        taps = weights[channel, first_lag : last_lag + 1].astype(np.float32)
        channel_response = np.correlate(recording.values[channel] * is_used, taps)
        channel_response = channel_response[first_lag : first_lag + n_onsets]
        response += channel_response
        # The cumulants of independent channels add.
        squares = channel_response * channel_response
        second_moment += float(squares.sum())
        third_moment += float(np.einsum("t,t", squares, channel_response))
    if second_moment == 0:
        return np.empty(0, dtype=np.intp)
    n_used = np.count_nonzero(is_used)
    std = np.sqrt(second_moment / n_used)
    skewness = np.asarray(third_moment / n_used / std**3)

    min_score = np.clip(-ndtri(min(_N_NOISE_BINS / n_used, 0.5)), *_EVENT_SCORE_BOUNDS)
    maxima = ndimage.maximum_filter1d(response, recording.kernel_size // 4 * 2 + 1)
    is_peak = (response == maxima) & (response > min_score * std)
    is_peak[1:] &= response[1:] != response[:-1]
    onsets = np.flatnonzero(is_peak)
    scores = normalize_skewed_scores(response[onsets] / std, skewness)
    onsets = onsets[scores > min_score]
    # A sequence that shares channels with this one matches in part. Keep the events
    # down to the first that is nearer to zero than to the mean of the stronger ones.
    heights = response[onsets]
    order = np.argsort(-heights, kind="stable")
    running_means = np.cumsum(heights[order]) / np.arange(1, len(order) + 1)
    if is_selective:
        # Compare with the mean of only the upper half of the stronger ones.
        running_means = running_means[np.arange(len(order)) // 2]
    is_weak = heights[order] < running_means / 2
    is_weak[: 2 * _MIN_EVENTS] = False
    return np.sort(onsets[order[: is_weak.argmax() if is_weak.any() else None]])


def _sum_windows(
    recording: MaskedRecording, onsets: Array, is_used: Array, margin: int
) -> tuple[Array, Array]:
    """Return the sum of the values after ``onsets``, and the number of terms."""
    length = recording.kernel_size + 2 * margin
    sums, counts = np.zeros((2, len(recording.values), length), dtype=np.float32)
    for onset in onsets:
        window = slice(onset - margin, onset - margin + length)
        sums += recording.values[:, window] * is_used[window]
        counts += recording.is_observed[:, window] & is_used[window]
    return sums.astype(float), counts.astype(float)


def _score_lags(
    recording: MaskedRecording, sums: Array, counts: Array, positive: bool
) -> tuple[Array, Array]:
    """Return normal deviates of smoothed ``sums``, at each channel's best width."""
    scores = np.empty((len(recording.widths), *sums.shape))
    for index, width in enumerate(recording.widths):
        smoothed_sums = width * ndimage.uniform_filter1d(sums, width, mode="constant")
        n_terms = np.maximum(ndimage.uniform_filter1d(counts, width), 1)
        stds = np.sqrt(n_terms * recording.variances[index, :, np.newaxis])
        scores[index] = normalize_skewed_scores(
            smoothed_sums / np.where(stds > 0, stds, np.inf),
            recording.skewnesses[index, :, np.newaxis] / np.sqrt(n_terms),
        )
    if positive:
        scores = scores.clip(0)
    best = abs(scores).max(axis=2).argmax(axis=0)
    return scores[best, np.arange(len(sums))], recording.widths[best]


def _get_false_discovery_rate(n_events: int, is_candidate: bool) -> float:
    if n_events >= _FEW_EVENTS:
        return _FALSE_DISCOVERY_RATE
    if is_candidate:
        return _CANDIDATE_FALSE_DISCOVERY_RATE
    return _FEW_EVENTS_FALSE_DISCOVERY_RATE


def _select_support(scores: Array, n_tests: float, max_rate: float) -> Array:
    """Return the sign of each entry that belongs to the sequence, and 0 elsewhere."""
    pvalues = np.minimum(2 * n_tests * ndtr(-abs(scores)), 1)
    channel_pvalues = pvalues.min(axis=1)
    rates = false_discovery_control(channel_pvalues)
    is_peak = pvalues <= max_rate
    is_peak &= (rates <= max_rate)[:, np.newaxis]
    along_time = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    is_selected = ndimage.binary_propagation(
        is_peak, along_time, abs(scores) > _MIN_LAG_SCORE
    )
    return np.sign(scores) * is_selected


def _choose_window(recording: MaskedRecording, evidence: Array, onsets: Array) -> int:
    """Return the first lag of the window that best covers ``evidence``."""
    kernel_size = recording.kernel_size
    totals = np.convolve(evidence, np.ones(kernel_size), "valid")
    shifts = np.arange(len(totals)) - len(totals) // 2
    # Pursuit finds only events whose window lies within a trial.
    positions = np.add.outer(shifts, onsets) - recording.padding
    is_inside = positions % recording.trial_stride <= recording.n_times - kernel_size
    totals = totals * is_inside.mean(axis=1).clip(0, 0.8)
    ties = np.flatnonzero(totals >= 0.999 * totals.max())
    return int(ties[len(ties) // 2])


def average_events(
    recording: MaskedRecording,
    onsets: Array,
    is_used: Array,
    *,
    positive: bool,
    recenter: bool,
    is_candidate: bool = False,
) -> tuple[Array, Array]:
    """Return the template (n_channels, kernel_size) of events, and their onsets.

    It is on the scale of eta, and zero wherever the average does not exceed the noise.
    ``recenter`` shifts the onsets so that the template covers the sequence.
    """
    kernel_size = recording.kernel_size
    margin = kernel_size // 2 if recenter else 0
    sums, counts = _sum_windows(recording, onsets, is_used, margin)
    scores, widths = _score_lags(recording, sums, counts, positive)
    max_rate = _get_false_discovery_rate(len(onsets), is_candidate)
    signs = _select_support(scores, np.sum(kernel_size / recording.widths), max_rate)

    likelihood = recording.likelihood
    averages = sums / np.maximum(counts, 1) * recording.scales[:, np.newaxis]
    baselines = likelihood.apply_link(recording.means, len(is_used))
    template = np.zeros_like(averages)
    for channel in np.flatnonzero(signs.any(axis=1)):
        # A quarter of the width removes noise without widening the peak much.
        average = ndimage.gaussian_filter1d(averages[channel], widths[channel] / 4)
        eta = likelihood.apply_link(recording.means[channel] + average, len(onsets))
        magnitudes = signs[channel] * (eta - baselines[channel])
        template[channel] = signs[channel] * magnitudes.clip(0)
    start = 0
    if recenter:
        start = _choose_window(recording, np.sum((scores * signs) ** 2, axis=0), onsets)
    return template[:, start : start + kernel_size], onsets + start - margin


def refine_sequence(
    recording: MaskedRecording,
    weights: Array,
    is_used: Array,
    *,
    positive: bool,
    recenter: bool,
    is_candidate: bool = False,
) -> Array:
    """Alternate from the filter ``weights``, and return the template.

    The template is zero if too few events are found.
    """
    template = np.zeros_like(weights)
    onsets = np.empty(0, dtype=np.intp)
    for _ in range(_MAX_ALTERNATIONS):
        new_onsets = detect_events(recording, weights, is_used, is_selective=True)
        if len(new_onsets) < _MIN_EVENTS:
            break
        # Converged if 90% of the events recur; jitter keeps a few of them changing.
        n_repeated = np.isin(new_onsets, onsets).sum()
        has_converged = n_repeated >= 0.9 * max(len(onsets), len(new_onsets))
        template, onsets = average_events(
            recording,
            new_onsets,
            is_used,
            positive=positive,
            recenter=recenter,
            is_candidate=is_candidate,
        )
        if has_converged:
            break
        weights = recording.make_filter(template)
    return template
