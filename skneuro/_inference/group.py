"""Inference over recordings: the test of their mean, and the hierarchical bootstrap."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import stdtrit

from .._core.typing import Array
from .corrections import adjust_pvalues_holm, compute_max_z_pvalues
from .ttest import compute_t_pvalues

# At p = 0.05, this many draws give a Monte Carlo standard error of 0.003.
_N_GROUP_DRAWS = 4999


def compute_group_null_pvalues(
    scores: Array,
    null_scores: Sequence[Array],
    draw_keys: Sequence[Hashable],
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Test the mean of ``scores`` (n_recordings, n_windows) against each one's null.

    A draw of the group's null averages one random draw of each recording (Stelzer, Chen
    and Turner 2013). Recordings with equal ``draw_keys`` contribute the same row of
    their ``null_scores``, which preserves their dependence if they share trials.
    Returns uncorrected and family-wise p-values.
    """
    group_null = np.zeros((_N_GROUP_DRAWS, scores.shape[1]))
    rows_by_key: dict[Hashable, Array] = {}
    for observed, null, key in zip(scores, null_scores, draw_keys):
        # The observed scores are exchangeable with the draws. Including them makes the
        # test exact for any number of draws.
        draws = np.vstack([observed, null])
        rows = rng.permutation(np.arange(1, _N_GROUP_DRAWS + 1)) % len(draws)
        group_null += draws[rows_by_key.setdefault((key, len(draws)), rows)]
    return compute_max_z_pvalues(scores.mean(axis=0), group_null / len(scores))


def compute_group_t_pvalues(
    excess: Array, standard_errors: Array, dofs: Array
) -> tuple[Array, Array]:
    """Test the sum over recordings of ``excess``, (n_recordings, n_windows), against 0.

    Each recording has its own standard errors, with ``dofs`` degrees of freedom.
    Returns one-sided p-values, uncorrected and after Holm's correction.
    """
    variances = standard_errors**2
    dof = compute_satterthwaite_dof(variances, dofs[:, np.newaxis])
    total_error = np.sqrt(variances.sum(axis=0))
    pvalues = compute_t_pvalues(excess.sum(axis=0), total_error, dof)
    return pvalues, adjust_pvalues_holm(pvalues)


def compute_satterthwaite_dof(variances: Array, dofs: Array) -> Array:
    """Return the degrees of freedom of a sum, along axis 0, of variance estimates."""
    # dof = (sum v_i)^2 / sum(v_i^2 / dof_i) (Satterthwaite 1946), at least min(dof_i).
    with np.errstate(invalid="ignore"):
        dof = variances.sum(axis=0) ** 2 / (variances**2 / dofs).sum(axis=0)
    return np.fmax(dof, dofs.min())


def compute_t_interval(
    estimate: float, standard_error: float, dof: float, alpha: float
) -> tuple[float, float]:
    """Return Student's two-sided interval, with a coverage of ``1 - alpha``."""
    half_width = float(stdtrit(dof, 1 - alpha / 2) * standard_error)
    return estimate - half_width, estimate + half_width


def draw_bootstrap_counts(
    subjects: Array, n_bootstrap: int, rng: np.random.Generator, strata: Array | int = 0
) -> Array:
    """Resample subjects, and then the recordings of each drawn subject.

    ``subjects`` and ``strata`` hold integer codes from 0 for each recording. Within a
    subject, recordings are resampled within ``strata``. Returns how often each
    recording is drawn: (n_bootstrap, n_recordings).
    """
    n_subjects = subjects.max() + 1
    uniform = np.full(n_subjects, 1 / n_subjects)
    subject_counts = rng.multinomial(n_subjects, uniform, n_bootstrap)
    pools = strata * n_subjects + subjects
    counts = np.empty((n_bootstrap, len(subjects)))
    for pool in np.unique(pools):
        members = np.flatnonzero(pools == pool)
        n_draws = subject_counts[:, subjects[members[0]]] * len(members)
        uniform = np.full(len(members), 1 / len(members))
        counts[:, members] = rng.multinomial(n_draws, uniform)
    return counts


def draw_latency_errors(
    times: Array, excess: Array, counts: Array, n_subjects: int
) -> Array:
    """Return the deviation of each bootstrap sample's latency from their mean.

    ``counts`` is from `draw_bootstrap_counts`. An empty sample gives NaN.
    """
    latencies = compute_half_peak_latency(times, counts @ excess)
    latencies[~counts.any(axis=1)] = np.nan
    # A bootstrap of n units underestimates the variance by the factor (n - 1) / n.
    return (latencies - np.nanmean(latencies)) * np.sqrt(n_subjects / (n_subjects - 1))


def compute_half_peak_latency(times: Array, excess: Array) -> Array:
    """Return the time at which each row of ``excess`` rises through half its maximum.

    The time is interpolated linearly. It is ``times[0]`` for a row that starts above
    that level, and the time of the maximum for a row without a positive value.
    """
    rows = np.arange(len(excess))
    peak_index = excess.argmax(axis=1)
    height = excess - excess[rows, peak_index, np.newaxis] / 2
    # Noise can cross the level several times before the peak. The minimum of the
    # cumulative height is the crossing that best separates low from high windows.
    cumulative = np.cumsum(height, axis=1) - height
    cumulative[np.arange(len(times)) > peak_index[:, np.newaxis]] = np.inf
    after = cumulative.argmin(axis=1)
    before = np.maximum(after - 1, 0)
    rise = height[rows, after] - height[rows, before]
    fraction = np.clip(height[rows, after] / np.where(rise > 0, rise, np.inf), 0, 1)
    return times[after] - fraction * (times[after] - times[before])
