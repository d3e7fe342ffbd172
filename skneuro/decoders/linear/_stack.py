"""Stacked regression (Breiman 1996): a non-negative combination of ridge fits."""

import numpy as np

from ..._core.typing import Array
from ..ridge._design import DesignMatrix
from ..ridge._solver import Moments, multiply_rows, solve_ridge
from ..ridge._targets import TargetCoding

# The stacking weights lie between 0 and about 1. A Gaussian prior with this standard
# deviation, around equal weights, averages over fits that are equally good.
_WEIGHT_PRIOR_STD = 0.5
# If no fit predicts the targets, this leaves their mean as the score, to rank samples.
_MIN_WEIGHT = 1e-3
# Iterations of block principal pivoting that exchange all infeasible variables.
_N_FULL_EXCHANGES = 4
# Only rounding errors at a degenerate solution can make the pivoting take this long.
_MAX_EXCHANGES = 100


class RidgeStack:
    """One ridge fit per design, their combination, and the read-out of its scores.

    Penalties, weights and read-out are fitted separately for each window and target
    set, so a permutation of the labels repeats every choice.

    Attributes
    ----------
    solutions : list of RidgeSolution
    weights : ndarray of shape (n_windows, n_sets, n_designs)
    readout : Readout
    """

    def __init__(
        self, designs: list[DesignMatrix], coding: TargetCoding, alpha: float | str
    ) -> None:
        targets = coding.columns
        self.solutions = [solve_ridge(design, targets, alpha) for design in designs]
        first = self.solutions[0]
        if len(designs) == 1:
            self.weights = np.ones((*first.alpha.shape, 1))
            self.readout = coding.fit_readout(
                first.estimate_loo_moments, first.estimate_loo_scores
            )
            return
        loo_scores = np.stack(
            [solution.compute_loo_scores() for solution in self.solutions], axis=2
        )
        # Axes: window, target set, design, and the columns of all samples.
        loo_scores = loo_scores.reshape(*loo_scores.shape[:3], -1)
        self.weights = _fit_weights(loo_scores, targets.reshape(len(targets), -1))
        scores = self.weights[:, :, np.newaxis] @ loo_scores
        scores = scores.reshape(-1, *targets.shape)
        self.readout = coding.fit_readout(
            lambda: Moments(
                multiply_rows(scores, targets), multiply_rows(scores, scores)
            ),
            lambda: scores,
        )

    def compute_coefficients(self) -> list[Array]:
        """Return each design's weights: (n_windows, n_sets * n_outputs, n_features)."""
        coefficients = []
        for index, solution in enumerate(self.solutions):
            values = self.readout.apply_matrix(solution.compute_coefficients())
            values *= self.weights[:, :, index, np.newaxis, np.newaxis]
            coefficients.append(values.reshape(len(values), -1, values.shape[3]))
        return coefficients

    def get_offsets(self) -> Array:
        """Return the outputs at the training mean: (n_windows or 1, n_rows)."""
        return self.readout.offsets.reshape(len(self.readout.offsets), -1)

    def compute_outputs(self, feature_sets: list[Array]) -> Array:
        """Return outputs of shape (n_windows, n_sets * n_outputs, n_test)."""
        terms = [
            solution.compute_scores(features)
            for solution, features in zip(self.solutions, feature_sets)
        ]
        scores = terms[0]
        if len(terms) > 1:
            scores = np.einsum("mwsdn,wsm->wsdn", terms, self.weights)
        outputs = self.readout.apply_matrix(scores)
        outputs += self.readout.offsets[..., np.newaxis]
        return outputs.reshape(len(outputs), -1, outputs.shape[3])


def _fit_weights(loo_scores: Array, targets: Array) -> Array:
    """Regress ``targets`` (n_sets, length) on (n_windows, n_sets, n_fits, length)."""
    n_fits, length = loo_scores.shape[2:]
    gram = loo_scores @ loo_scores.mT
    products = np.vecdot(loo_scores, targets[:, np.newaxis])
    sum_squares = np.vecdot(targets, targets)[:, np.newaxis]
    diagonal = np.einsum("wsii->wsi", gram)
    squared_errors = sum_squares - 2 * products + diagonal
    # The lower bound keeps the system regular if several fits are exact.
    min_error = np.where(sum_squares, 1e-8 * sum_squares, 1)
    best_error = np.maximum(squared_errors.min(axis=2, keepdims=True), min_error)
    prior_precision = best_error / length / _WEIGHT_PRIOR_STD**2
    diagonal += prior_precision
    products += prior_precision / n_fits
    weights = solve_nonnegative(
        gram.reshape(-1, n_fits, n_fits), products.reshape(-1, n_fits)
    )
    weights = weights.reshape(products.shape)
    return np.where(weights.any(axis=2, keepdims=True), weights, _MIN_WEIGHT)


def solve_nonnegative(gram: Array, products: Array) -> Array:
    """Minimize w' gram w / 2 - products' w over w >= 0, for each of many problems.

    This is block principal pivoting (Judice and Pires 1994), vectorized over the
    positive definite matrices of ``gram``; ``scipy.optimize.nnls`` takes one problem.
    """
    n_problems, n_variables = products.shape
    solutions = np.zeros_like(products)
    pending = np.arange(n_problems)
    is_free = np.ones(products.shape, bool)
    identity = np.eye(n_variables)
    for iteration in range(_MAX_EXCHANGES):
        is_free_pair = is_free[:, :, np.newaxis] & is_free[:, np.newaxis]
        system = np.where(is_free_pair, gram, identity)
        weights = np.linalg.solve(system, (products * is_free)[..., np.newaxis])[..., 0]
        solutions[pending] = weights
        gradient = np.einsum("pij,pj->pi", gram, weights) - products
        is_infeasible = np.where(is_free, weights, gradient) < 0
        is_unsolved = is_infeasible.any(axis=1)
        if not is_unsolved.any():
            break
        if iteration >= _N_FULL_EXCHANGES:
            # Exchanging only the first variable cannot cycle (Murty's rule).
            is_infeasible &= is_infeasible.cumsum(axis=1) == 1
        is_free = (is_free ^ is_infeasible)[is_unsolved]
        pending = pending[is_unsolved]
        gram = gram[is_unsolved]
        products = products[is_unsolved]
    return np.maximum(solutions, 0)
