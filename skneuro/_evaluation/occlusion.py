"""The significance of each cell of an occlusion map, from the outputs of one model.

A cell is significant if two tests on the held-out trials agree:

1. The cell's contribution to the outputs covaries with the targets. This test is
   family-wise. Its statistic has mean 0 for a cell without information, even if the
   decoder uses the cell to cancel noise in other cells.
2. The cell improves the fit of the outputs, so that its importance is positive.

Trials can be dependent, so both tests use sums over independent blocks of trials.
"""

import numpy as np

from .._core.codes import average_within
from .._core.seeds import make_rng
from .._core.typing import Array
from .._inference.drift import DriftModel
from .._inference.nulls.base import NoValidTestError
from .._inference.nulls.selection import find_independent_blocks
from .._inference.sign_flip import check_sign_flips, compute_sign_flip_pvalues
from .._inference.ttest import compute_ttest_pvalues
from .significance import TTEST_CORRECTIONS, check_ttest
from .task import DecodingTask

# More blocks add time and memory but no power: t(99) is within 3% of the normal
# distribution at p = 0.001.
_MAX_BLOCKS = 100
# In cross-validation, trial i trains the model that scores trial j and vice versa.
# Without information in a cell, both give the same term, which doubles the variance.
_CROSS_VALIDATION_VARIANCE_FACTOR = 2.0
# Under drift, a test trial shares its drift and its label with adjacent training
# trials, which biases every block alike. Contiguous folds of 8 trials have this number
# of such boundaries per test trial; five shuffled folds have 1.6.
_MAX_BOUNDARIES_PER_TRIAL = 0.25


def find_test_blocks(task: DecodingTask) -> Array:
    """Return the block of each held-out trial, or raise `NoValidTestError`."""
    if task.options.test in TTEST_CORRECTIONS:
        check_ttest(task)
    if not task.null_model.is_exchangeable and not task.null_model.allows_ttest:
        _check_contiguous_folds(task)
    held_out = np.unique(np.concatenate(task.batch.test_indices))
    all_blocks = find_independent_blocks(task.design, task.null_model)
    codes = np.unique(all_blocks[held_out], return_inverse=True)[1]
    n_blocks = codes.max() + 1
    check_sign_flips(n_blocks, task.options.alpha)
    blocks = np.zeros_like(all_blocks)
    # Unions of independent blocks are independent.
    blocks[held_out] = codes * min(n_blocks, _MAX_BLOCKS) // n_blocks
    return blocks


def center_targets(task: DecodingTask) -> Array:
    """Return the expanded targets minus the mean, or the trend, of their session."""
    design = task.design
    columns = design.target_type.expand_targets(task.make_scorer().target_sets[0])
    if task.is_detrended:
        columns = DriftModel(design).remove_from(columns, design.order)
    return columns - average_within(columns, design.session_codes)


def compute_cell_pvalues(task: DecodingTask, block_sums: Array) -> Array:
    """Map ``block_sums``, (..., 2, n_blocks), to family-wise p-values."""
    options = task.options
    by_cell = block_sums.reshape(-1, *block_sums.shape[-2:])
    fit_sums, covariance_sums = by_cell.transpose(1, 2, 0)
    factor = 1 if task.workload.spec.is_prefit else _CROSS_VALIDATION_VARIANCE_FACTOR
    if options.test in TTEST_CORRECTIONS:
        ratio = (factor - 1) / len(covariance_sums)
        uncorrected = compute_ttest_pvalues(covariance_sums.astype(float), ratio)
        covariance_pvalues = TTEST_CORRECTIONS[options.test](uncorrected)
    else:
        rng = make_rng(options.seed, "null")
        covariance_pvalues = compute_sign_flip_pvalues(
            covariance_sums, options.n_permutations, rng, variance_factor=factor
        )
    fit_pvalues = compute_ttest_pvalues(fit_sums.astype(float), ratio=0)
    return np.maximum(covariance_pvalues, fit_pvalues).reshape(block_sums.shape[:-2])


def _check_contiguous_folds(task: DecodingTask) -> None:
    design, folds = task.design, task.folds
    n_boundaries = 0
    for train, test in folds:
        # 1 marks test trials and -1 training trials; a prefit model has only 1.
        roles = np.zeros(len(design.order), dtype=int)
        roles[train] = -1
        roles[test] = 1
        roles = roles[design.order]
        n_boundaries += int(np.sum(roles[1:] * roles[:-1] < 0))
    if n_boundaries > _MAX_BOUNDARIES_PER_TRIAL * sum(len(test) for _, test in folds):
        raise NoValidTestError(
            "y is autocorrelated, but the splits interleave training and "
            "test trials in time. Use an integer cv, with fewer splits if necessary."
        )
