"""A test for serial dependence between the targets of consecutive trials."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import dct
from scipy.special import betainc

from .._core.typing import Array
from .design import Design

# Smaller singular values, relative to the largest, are rounding error.
_RANK_TOLERANCE = 1e-9
# Mixed labels change class at least this often, relative to independent labels. The
# margin covers the runs that a stratified split leaves in its training set.
_MIN_CHANGE_RATIO = 0.75


def compute_serial_pvalue(design: Design) -> float:
    """Return the p-value for positive autocorrelation of the targets within sessions.

    The cosine spectrum of exchangeable targets is flat, so the fraction of the power in
    its m lowest frequencies has a beta distribution. That fraction is tested for m = 1,
    2, 4, ... up to half of the spectrum, which covers everything from a trend to a
    correlation of neighbors. Simes' (1986) method combines the tests.
    """
    max_cutoff = (max(map(len, design.sequences)) - 1) // 2
    if not max_cutoff:
        return 1.0
    cutoffs = 2 ** np.arange((max_cutoff - 1).bit_length() + 1)
    # The last entry is the whole spectrum. Each coefficient has an expected power of 1.
    powers = np.zeros(len(cutoffs) + 1)
    expected_powers = np.zeros_like(powers)
    for rows in design.sequences:
        dof = len(rows) - 1
        stops = np.append(np.minimum(cutoffs, dof // 2), dof)
        for column in _iter_whitened_columns(design, design.targets[rows]):
            cumulative_power = np.cumsum(dct(column, norm="ortho") ** 2)
            powers += dof * cumulative_power[stops]
            expected_powers += stops * cumulative_power[-1]
    if not expected_powers[0] > _RANK_TOLERANCE:
        return 1.0
    low_dofs = expected_powers[:-1]
    high_fractions = np.maximum(1 - powers[:-1] / powers[-1], 0)
    pvalues = betainc((powers[-1] - low_dofs) / 2, low_dofs / 2, high_fractions)
    return float(
        np.min(np.sort(pvalues) * len(pvalues) / (1 + np.arange(len(pvalues))))
    )


def has_mixed_labels(codes: Array) -> bool:
    """Return whether class indices change about as often as independent ones."""
    frequencies = np.bincount(codes) / len(codes)
    n_expected_changes = len(codes) * (1 - frequencies @ frequencies)
    n_changes = np.count_nonzero(np.diff(codes))
    return bool(n_changes >= _MIN_CHANGE_RATIO * n_expected_changes)


def _iter_whitened_columns(design: Design, targets: Array) -> Iterator[Array]:
    """Yield centered columns whose scatter matrix is a projection."""
    if design.target_type.is_categorical:
        for code, count in zip(*np.unique(targets, return_counts=True)):
            yield ((targets == code) - count / len(targets)) / np.sqrt(count)
        return
    columns = design.target_type.expand_targets(targets)
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    standardized = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    vectors, values, _ = np.linalg.svd(standardized, full_matrices=False)
    yield from vectors.T[values > _RANK_TOLERANCE * values.max(initial=0)]
