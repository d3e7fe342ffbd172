"""Operations on integer codes from 0, such as those of groups, sessions and strata."""

import numpy as np
from scipy import sparse

from .typing import Array


def combine_codes(codes: Array, *others: Array | None) -> Array:
    """Return one code from 0 for each combination of codes; None is skipped."""
    for other in others:
        if other is not None:
            codes = np.unique(codes * (other.max() + 1) + other, return_inverse=True)[1]
    return codes


def split_by_code(values: Array, codes: Array) -> list[Array]:
    """Return the ``values`` of each distinct code, in their original order."""
    order = np.argsort(codes, kind="stable")
    return np.split(values[order], np.flatnonzero(np.diff(codes[order])) + 1)


def rank_within(codes: Array, *sort_keys: Array) -> Array:
    """Return each item's rank among those of its code.

    Items are ranked by ``sort_keys``, with the lowest rank for ties, or else by index.
    """
    indices = np.arange(len(codes))
    order = np.lexsort([*reversed(sort_keys), codes])
    first_tied_indices = indices
    if sort_keys:
        sorted_table = np.array([codes, *sort_keys])[:, order]
        differs_from_previous = np.diff(sorted_table, prepend=-1).any(axis=0)
        first_tied_indices = np.maximum.accumulate(differs_from_previous * indices)
    ranks = np.empty_like(order)
    ranks[order] = first_tied_indices - np.searchsorted(codes[order], codes[order])
    return ranks


def permute_within(
    values: Array, strata: Array, n_draws: int, rng: np.random.Generator
) -> Array:
    """Return ``n_draws`` permutations of 1-D ``values`` within ``strata``."""
    permuted = np.empty((n_draws, len(values)), values.dtype)
    for members in split_by_code(np.arange(len(values)), strata):
        copies = np.tile(values[members], (n_draws, 1))
        permuted[:, members] = rng.permuted(copies, axis=1, out=copies)
    return permuted


def average_within(values: Array, codes: Array, rows: Array | None = None) -> Array:
    """Replace each row of 2-D ``values`` by the mean of the ``rows`` of its code.

    ``rows`` defaults to all. A code that none of them has gets the mean of all of them.
    """
    rows = np.arange(len(codes)) if rows is None else rows
    shape = (codes.max() + 1, len(codes))
    sums = sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape) @ values
    counts = np.bincount(codes[rows], minlength=len(sums))[:, np.newaxis]
    overall_mean = sums.sum(axis=0) / len(rows)
    return np.where(counts, sums / np.maximum(counts, 1), overall_mean)[codes]
