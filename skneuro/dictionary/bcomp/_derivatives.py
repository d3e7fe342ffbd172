"""Derivatives of the log-likelihood of one channel with respect to the templates."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._core.typing import Array
from .._problem import SparseCode, SparseCodingProblem

# Onsets whose log-odds against the fitted onset are outside this range are ignored or
# clipped, respectively.
_MIN_LOG_ODDS = -10.0
_MAX_LOG_ODDS = 50.0


def _extract_windows(
    problem: SparseCodingProblem, templates: Array, code: SparseCode, padding: int
) -> tuple[Array, Array]:
    """Return the residual r and the weight w under each event, with ``padding``."""
    likelihood = problem.likelihood
    eta = code.compute_eta(templates[:, np.newaxis], problem.n_times)
    mean = likelihood.compute_mean(eta)
    exposure = problem.is_observed * likelihood.exposure
    padded = np.zeros((2, len(eta), 1, problem.n_times + 2 * padding))
    inner = slice(padding, padding + problem.n_times)
    np.multiply(exposure, problem.compute_y() - mean, out=padded[0, ..., inner])
    np.multiply(exposure, likelihood.compute_variance(mean), out=padded[1, ..., inner])
    windows = sliding_window_view(padded, templates.shape[1] + 2 * padding, axis=3)
    residuals, weights = windows[:, code.signal, 0, code.onset]
    return residuals, weights


def _sum_expected_residuals(
    template: Array,
    amplitudes: Array,
    residuals: Array,
    weights: Array,
    is_valid: Array,
) -> Array:
    """Return sum_e x_e r(t_e + k), averaged over the posterior of each onset t_e.

    At its best onset an event is aligned with the noise, so a smooth template would
    acquire ripples that no amount of data removes. This E step prevents that. To second
    order, a shift that adds d to eta leaves the residual r - W d, and has the odds
    exp(d' r - d' W d / 2). ``is_valid`` is (n_events, n_shifts).
    """
    n_shifts = is_valid.shape[1]
    shifts = np.arange(n_shifts)[:, np.newaxis]
    shifted_lags = shifts + np.arange(len(template))
    differences = np.zeros((n_shifts, residuals.shape[1]))
    differences[shifts, shifted_lags] = template
    differences -= differences[n_shifts // 2].copy()

    x = amplitudes[:, np.newaxis]
    log_odds = x * (residuals @ differences.T) - x**2 * (weights @ differences.T**2) / 2
    odds = np.exp(log_odds.clip(_MIN_LOG_ODDS, _MAX_LOG_ODDS))
    odds *= is_valid & (log_odds > _MIN_LOG_ODDS)
    posterior = odds / odds.sum(axis=1, keepdims=True)
    sums = (posterior * x).T @ residuals - (posterior * x**2).T @ weights * differences
    return sums[shifts, shifted_lags].sum(axis=0)


def _add_overlaps(code: SparseCode, weights: Array, n_times: int, out: Array) -> None:
    """Add x_e x_f w(t_f + k) to out[c, d, t_f - t_e, k], for events f after e.

    Event e has template c and event f template d.
    """
    kernel_size = out.shape[3]
    positions = code.signal * (n_times + kernel_size) + code.onset
    for distance in range(1, len(positions)):
        delays = positions[distance:] - positions[:-distance]
        earlier = np.flatnonzero(delays < kernel_size)
        if not len(earlier):
            break
        later = earlier + distance
        indices = code.template[earlier], code.template[later], delays[earlier], 0
        entries = np.add.outer(
            np.ravel_multi_index(indices, out.shape), np.arange(kernel_size)
        )
        products = code.amplitude[earlier] * code.amplitude[later]
        values = products[:, np.newaxis] * weights[later]
        np.add.at(out.reshape(-1), entries.ravel(), values.ravel())


def compute_derivatives(
    problem: SparseCodingProblem,
    templates: Array,
    code: SparseCode,
    *,
    margin: int = 0,
    max_onset_error: int = 0,
) -> tuple[Array, Array, Array]:
    """Return the gradient and curvature at each lag, and the Hessian of overlaps.

    ``problem`` has one channel, and ``templates`` is (n_components, kernel_size). Over
    the events e of template c, with onsets t and amplitudes x:

        gradient[c, k]  = sum_e x_e r(t_e + k)
        curvature[c, k] = sum_e x_e^2 w(t_e + k)

    Both extend ``margin`` lags beyond each end of the templates. The Hessian is over
    the flattened templates, and lacks the curvature on its diagonal.
    """
    n_components, kernel_size = templates.shape
    n_onsets = problem.n_times - kernel_size + 1
    padding = max(margin, max_onset_error)

    def select_lags(extension: int) -> slice:
        return slice(padding - extension, padding + kernel_size + extension)

    gradient, curvature = np.zeros((2, n_components, kernel_size + 2 * padding))
    overlaps = np.zeros((n_components, n_components, kernel_size, kernel_size))
    shifts = np.arange(-max_onset_error, max_onset_error + 1)
    for rows in problem.list_batches():
        part = code.select_signals(rows)
        residuals, weights = _extract_windows(
            problem.select_signals(rows), templates, part, padding
        )
        _add_overlaps(part, weights[:, select_lags(0)], problem.n_times, overlaps)
        for c in np.unique(part.template):
            events = np.flatnonzero(part.template == c)
            amplitudes = part.amplitude[events]
            event_residuals, event_weights = residuals[events], weights[events]
            residual_sums = amplitudes @ event_residuals
            if max_onset_error:
                onsets = part.onset[events, np.newaxis] + shifts
                residual_sums[select_lags(0)] = _sum_expected_residuals(
                    templates[c],
                    amplitudes,
                    event_residuals[:, select_lags(max_onset_error)],
                    event_weights[:, select_lags(max_onset_error)],
                    (onsets >= 0) & (onsets < n_onsets),
                )
            gradient[c] += residual_sums
            curvature[c] += amplitudes**2 @ event_weights

    # At a delay s, lag k of the later event coincides with lag k + s of the earlier.
    earlier_lags, later_lags = np.tril_indices(kernel_size)
    blocks = np.zeros_like(overlaps)
    delays = earlier_lags - later_lags
    blocks[..., earlier_lags, later_lags] = overlaps[..., delays, later_lags]
    half = blocks.swapaxes(1, 2).reshape(templates.size, -1)
    lags = select_lags(margin)
    return gradient[:, lags], curvature[:, lags], half + half.T
