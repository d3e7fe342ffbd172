"""The likelihood of bins that were held out from coding."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._core.parallel import iter_batch_slices, run_tasks
from .._core.typing import Array
from ._base import Solver
from ._edges import encode_with_edges
from ._problem import SparseCodingProblem

_N_FOLDS = 5
# Holding out a bin at a template's edge makes the onset uncertain. A prediction that
# ignored this would have large errors in a few bins, which would dominate the score. So
# it is a mixture of the rates at these shifts, with these probabilities.
_SHIFT_PROBABILITIES = {-1: 0.01, 0: 0.98, 1: 0.01}


def _assign_folds(n_times: int) -> Array:
    """Assign each run of five bins to the five folds, in a fixed aperiodic order."""
    runs = np.tile(np.arange(_N_FOLDS), (-(-n_times // _N_FOLDS), 1))
    return np.random.default_rng(0).permuted(runs, axis=1).ravel()[:n_times]


def _sum_fold_log_likelihood(
    solver: Solver,
    templates: Array,
    folds: Array,
    problem: SparseCodingProblem,
    fold: int,
) -> float:
    """Return the log-likelihood of one fold, under a code fitted to the others."""
    training = replace(problem, is_observed=folds != fold)
    code = encode_with_edges(solver.encode_signals, training, templates)
    bins = np.flatnonzero(folds == fold)
    total = 0.0
    channel_bytes = 8 * len(problem.X) * problem.n_times
    for channels in iter_batch_slices(problem.n_channels, channel_bytes):
        part = problem.select_channels(channels)
        y = part.compute_y()[..., bins]
        channel_code = code.select_channels(channels)
        eta = channel_code.compute_eta(templates[:, channels], problem.n_times)
        terms = []
        for shift, probability in _SHIFT_PROBABILITIES.items():
            shifted_eta = eta.take(bins + shift, axis=2, mode="clip")
            log_likelihoods = part.likelihood.compute_log_likelihood(y, shifted_eta)
            terms.append(np.log(probability) + log_likelihoods)
        total += np.logaddexp.reduce(terms).sum()
    return total


def compute_held_out_score(
    problem: SparseCodingProblem, templates: Array, solver: Solver
) -> float:
    """Return the mean log-likelihood of a bin, under a code fitted without that bin."""
    folds = _assign_folds(problem.n_times)
    serial_solver = replace(solver, n_jobs=1, verbose=0)
    totals = run_tasks(
        partial(_sum_fold_log_likelihood, serial_solver, templates, folds),
        [
            (problem.select_signals(rows), fold)
            for rows in problem.list_batches(len(templates))
            for fold in np.unique(folds)
        ],
        n_jobs=solver.n_jobs,
        verbose=solver.verbose,
        label="Scoring",
        prefer="threads",
    )
    return float(sum(totals) / problem.X.size)
