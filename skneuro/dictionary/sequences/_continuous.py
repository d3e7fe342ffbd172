"""The steps of a fit that only continuous recordings, such as calcium traces, need."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import correlate1d

from ..._core.typing import Array
from .._problem import Solution, SparseCodingProblem, estimate_noise_std
from ..bcomp._coding import find_events
from ._recording import normalize_skewed_scores

# Events are sparse, so they depend weakly on the baselines, and few iterations suffice.
_N_BASELINE_ITERATIONS = 3
# The candidates for the factor by which skewness raises the threshold.
_THRESHOLD_FACTORS = np.geomspace(1, 100, 200)


def extend_signs(templates: Array) -> Array:
    """Return sign constraints under which each member channel can use all lags.

    Continuous responses have tails below the noise. For counts, the logarithmic link
    would give single background spikes a large weight at these lags.
    """
    signs = np.sign(templates)
    return np.where(signs, signs, np.sign(templates.sum(axis=2, keepdims=True)))


def _compute_response_moments(
    problem: SparseCodingProblem, solution: Solution
) -> tuple[Array, Array]:
    """Return the variance and the skewness of each template's response to the residual.

    The variance is relative to that for white noise. Channels count as independent.
    """
    templates = solution.templates
    exposures = np.ravel(problem.likelihood.exposure)
    variances, third_moments = np.zeros((2, len(templates)))
    for channel in np.flatnonzero(templates.any(axis=(0, 2))):
        channels = slice(channel, channel + 1)
        code = solution.code.select_channels(channels)
        residual = problem.select_channels(channels).compute_y()
        residual -= code.compute_eta(templates[:, channels], problem.n_times)
        residual = (residual - residual.mean()) * exposures[channel]
        for index in np.flatnonzero(templates[:, channel].any(axis=1)):
            response = correlate1d(residual, templates[index, channel], mode="wrap")
            variances[index] += np.mean(response**2)
            third_moments[index] += np.mean(response**3)
    if not variances.all():
        return np.ones(len(templates)), np.zeros(len(templates))
    white_variances = np.square(templates).sum(axis=2) @ exposures
    return variances / white_variances, third_moments / variances**1.5


def adapt_to_smooth_noise(
    problem: SparseCodingProblem, templates: Array
) -> SparseCodingProblem:
    """Return the problem with a noise level and a penalty that need no events.

    Adjacent bins of smooth noise differ little. With a noise level from these
    differences and the penalty for white noise, pursuit would place events everywhere.
    """
    no_events = Solution(templates, find_events(problem, templates[:0]))
    problem = estimate_noise_std(problem, no_events)
    variances, _ = _compute_response_moments(problem, no_events)
    factor = max(float(np.median(variances)), 1.0)
    return replace(problem, penalty=problem.penalty * factor)


def compute_penalty_factor(problem: SparseCodingProblem, solution: Solution) -> float:
    """Return the factor on ``problem.penalty`` that keeps its rate of false events.

    The likelihood assumes white, normal noise. Real noise is autocorrelated and skewed:
    one channel's transient resembles a weak event.
    """
    variances, skewnesses = _compute_response_moments(problem, solution)
    threshold = np.sqrt(2 * problem.penalty)
    scores = normalize_skewed_scores(
        threshold * _THRESHOLD_FACTORS, skewnesses[:, np.newaxis]
    )
    skewness_factors = [np.interp(threshold, row, _THRESHOLD_FACTORS) for row in scores]
    return max(float(np.median(np.square(skewness_factors) * variances)), 1.0)


def refit_baselines(
    problem: SparseCodingProblem, solution: Solution, n_jobs: int | None
) -> Solution:
    """Alternate between each channel's baseline and the events.

    The baselines of the search include the tails that the templates now explain.
    """
    templates, code = solution.templates, solution.code
    means = problem.X.mean(axis=(0, 2), dtype=float) / problem.likelihood.n_trials
    n_bins = len(problem.X) * problem.n_times
    for _ in range(_N_BASELINE_ITERATIONS):
        amplitude_sums = np.bincount(code.template, code.amplitude, len(templates))
        event_means = amplitude_sums @ templates.sum(axis=2) / n_bins
        baseline = np.tile(means - event_means, (len(problem.X), 1))
        code = find_events(
            replace(problem, baseline=baseline),
            templates,
            replace(code, baseline=baseline),
            is_final=False,
            n_jobs=n_jobs,
        )
    return solution._replace(code=code)
