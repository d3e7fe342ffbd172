"""Ridge regression for many windows and many target sets at once.

Z is a `DesignMatrix`, and G the smaller of Z'Z and Z Z'. Once G is factorized, another
target costs one row in a matrix product. The hat matrix H maps a target t to its
fitted values, and R = I - H to its residuals.

Targets are centered and multiplied by sqrt(weights). They have the shape (n_sets,
n_columns, n_samples), and the columns of one set share a penalty. Arrays that depend
on the data have the leading axes (n_windows, n_sets). Where there can be thousands of
sets and a short last axis, the sets are contiguous in memory, so that the inner loops
of NumPy are long.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ..._core.parallel import limit_blas_threads
from ..._core.typing import Array
from ._design import DesignMatrix

# The candidates of alpha="auto", in units of the mean eigenvalue of G: half decades,
# from least squares to the limit in which weights are proportional to covariances.
PENALTY_GRID = np.logspace(-5, 3, 17)
# Smaller eigenvalues, relative to the largest, are rounding errors of the Gram matrix.
_RANK_TOLERANCE = 1e-12
# With a smaller penalty, relative to tr(G), a Cholesky solution loses over 8 digits.
_MIN_CHOLESKY_PENALTY = 1e-8
# From this ratio on, the mean leverage is at most 0.1 and replaces the exact ones,
# which would cost twice as much as the Gram matrix.
_MIN_SAMPLES_PER_FEATURE = 10
# Keeps divisions by 1 - leverage finite when a fit interpolates its targets.
_MIN_RESIDUAL_FRACTION = 1e-12


class Moments(NamedTuple):
    """Products of scores s and targets t over samples: (..., n_columns, n_columns)."""

    cross: Array  # s t'
    scatter: Array  # s s'


def multiply_rows(first: Array, second: Array) -> Array:
    """Return ``first @ second.mT`` for stacks of matrices with few rows."""
    if first.shape[-2] == second.shape[-2] == 1:
        # einsum has less overhead per product than matmul.
        return np.einsum("...i,...i->...", first, second)[..., np.newaxis]
    return first @ second.mT


def invert_cholesky_factors(matrices: Array) -> None:
    """Overwrite each C-contiguous, positive definite matrix L L' with L^-1."""
    # SciPy's BLAS has its own thread pool, which competes with NumPy's for the cores.
    with limit_blas_threads():
        for matrix in matrices:
            # The transpose is Fortran-contiguous, so LAPACK works in place, on L'.
            factor, status = dpotrf(matrix.T, overwrite_a=True)
            if status:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            dtrtri(factor, overwrite_c=True)


def solve_ridge(
    design: DesignMatrix, targets: Array, alpha: float | str
) -> "RidgeSolution":
    """Fit each target set in each window; ``alpha`` is a penalty or "auto"."""
    gram = np.ascontiguousarray(design.compute_gram())
    if isinstance(alpha, str):
        return _SpectralSolution(design, gram, targets, alpha)
    if alpha > _MIN_CHOLESKY_PENALTY * np.einsum("wii->w", gram).max():
        return _CholeskySolution(design, gram, targets, alpha)
    return _SpectralSolution(design, gram, targets, alpha)


class RidgeSolution(ABC):
    """The solutions x = b (G + alpha I)^-1, where b is t if Z is wide and else t Z.

    Attributes
    ----------
    alpha : ndarray of shape (n_windows, n_sets)
        The penalties.
    residual_dof : ndarray that broadcasts to (n_windows, n_sets)
        The residual degrees of freedom, tr(R), without that of the intercept.
    basis : ndarray of shape (n_windows, rank, rank)
    coordinates : ndarray of shape (n_windows, n_sets, n_columns, rank)
        The factors of ``x = coordinates @ basis``.
    """

    design: DesignMatrix
    targets: Array
    alpha: Array
    residual_dof: Array
    basis: Array
    coordinates: Array

    @abstractmethod
    def _compute_residual_moments(self) -> Moments:
        """Return the moments of the residuals."""

    @abstractmethod
    def _compute_inflation_factors(self) -> Array:
        """Return 1 / (1 - leverage): (n_windows, n_sets or 1, n_samples)."""

    def compute_coefficients(self) -> Array:
        """Return the feature weights: (n_windows, n_sets, n_columns, n_features)."""
        solutions = _merge_sets(self.coordinates) @ self.basis
        if self.design.is_wide:
            solutions = self.design.multiply_left(solutions)
        return self._split_sets(solutions)

    def compute_scores(self, features: Array) -> Array:
        """Map centered ``features`` (n_windows, n_test, n_features) to predictions.

        This is cheaper than `compute_coefficients` with fewer samples than targets.
        The result has the shape (n_windows, n_sets, n_columns, n_test).
        """
        if self.design.is_wide:
            features = self.design.multiply_transpose_left(features)
        projections = features @ self.basis.mT
        return self._split_sets((projections @ _merge_sets(self.coordinates).mT).mT)

    def compute_loo_scores(self) -> Array:
        """Return leave-one-out predictions, less the intercept of each fit.

        The prediction for sample i is t_i - r_i / (1 - h_i), with residual r_i and
        leverage h_i (Allen 1974). The intercept without sample i, -t_i / (n - 1) for
        equal weights, would correlate negatively with the target.
        """
        if self.design.dof >= _MIN_SAMPLES_PER_FEATURE * self.basis.shape[1]:
            return self.estimate_loo_scores()
        scores = self._compute_residuals()
        scores *= self._compute_inflation_factors()[:, :, np.newaxis]
        inflated_targets = self.targets * self._invert_leverages(np.zeros(1))
        return np.subtract(inflated_targets, scores, out=scores)

    def estimate_loo_scores(self) -> Array:
        """Return `compute_loo_scores` with each leverage at its mean: a t - b r."""
        a, b = self._get_mean_inflation_factors()
        scores = self._compute_residuals()
        scores *= b
        return np.subtract(a * self.targets, scores, out=scores)

    def estimate_loo_moments(self) -> Moments:
        """Return the moments of `estimate_loo_scores`, without forming the scores."""
        a, b = self._get_mean_inflation_factors()
        residual = self._compute_residual_moments()
        scaled_targets = a * self._target_scatter
        scaled_cross = b * residual.cross
        return Moments(
            cross=scaled_targets - scaled_cross,
            scatter=a * (scaled_targets - 2 * scaled_cross) + b**2 * residual.scatter,
        )

    def _get_mean_inflation_factors(self) -> tuple[float, Array]:
        """Return 1 / (1 - mean leverage) for the intercept alone, and for the fit."""
        n_samples = self.design.dof + 1
        residual_dof = np.maximum(self.residual_dof, _MIN_RESIDUAL_FRACTION)
        fit_factors = n_samples / residual_dof[..., np.newaxis, np.newaxis]
        return n_samples / self.design.dof, fit_factors

    def _compute_residuals(self) -> Array:
        """Return t R: (n_windows, n_sets, n_columns, n_samples)."""
        solutions = _merge_sets(self.coordinates) @ self.basis
        if self.design.is_wide:
            return self._split_sets(solutions) * self.alpha[..., np.newaxis, np.newaxis]
        fitted = self._split_sets(self.design.multiply_transpose_left(solutions))
        return np.subtract(self.targets, fitted, out=fitted)

    @cached_property
    def _target_scatter(self) -> Array:
        return multiply_rows(self.targets, self.targets)

    def _invert_leverages(self, feature_leverages: Array) -> Array:
        """Return 1 / (1 - h), where h also includes the leverage of the intercept."""
        weights = self.design.weights
        residual_fractions = 1 - weights / weights.sum() - feature_leverages
        return 1 / np.maximum(residual_fractions, _MIN_RESIDUAL_FRACTION)

    def _split_sets(self, rows: Array) -> Array:
        return rows.reshape(len(rows), *self.targets.shape[:2], -1)


class _SpectralSolution(RidgeSolution):
    """Solves by an eigendecomposition, after which each penalty costs O(rank).

    With Z Z' = U diag(eigenvalues) U' and c = t U, the residual is the part of t in the
    null space, plus c diag(alpha / (eigenvalues + alpha)) U'.
    """

    def __init__(
        self, design: DesignMatrix, gram: Array, targets: Array, alpha: float | str
    ) -> None:
        self.design = design
        self.targets = targets
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        is_nonzero = eigenvalues > _RANK_TOLERANCE * eigenvalues[:, -1:]
        self._eigenvalues = eigenvalues * is_nonzero
        rank = is_nonzero.sum(axis=1, keepdims=True)
        self._null_space_dim = np.maximum(design.dof - rank, 0)
        self._set_basis(eigenvectors.mT, is_nonzero)
        # For a tall design, computing U pays with more target columns than samples.
        n_sets, n_columns, n_samples = targets.shape
        self._uses_sample_vectors = design.is_wide or n_sets * n_columns > n_samples
        self._projections = self._project_targets()

        if alpha == "auto":
            eigenvalue_sum = self._eigenvalues.sum(axis=1, keepdims=True)
            mean_eigenvalue = np.where(rank, eigenvalue_sum / np.maximum(rank, 1), 1)
            penalties = mean_eigenvalue * PENALTY_GRID
        else:
            penalties = np.full((len(gram), 1), float(alpha))
        # These tables have the axes (n_windows, n_penalties, rank).
        self._inverses = is_nonzero[:, np.newaxis] / (
            self._eigenvalues[:, np.newaxis] + penalties[..., np.newaxis]
        )
        residual_factors = self._inverses * penalties[..., np.newaxis]
        residual_dof = self._null_space_dim + np.einsum("war->wa", residual_factors)

        best = self._select_penalties(residual_factors, residual_dof)
        window_offsets = penalties.shape[1] * np.arange(len(gram))[:, np.newaxis]
        self._table_indices = best + window_offsets
        self.alpha = self._take_selected(penalties)
        self.residual_dof = self._take_selected(residual_dof)
        self.coordinates = np.empty_like(self._projections)
        np.add(
            self._eigenvalues[:, np.newaxis, np.newaxis],
            self.alpha[..., np.newaxis, np.newaxis],
            out=self.coordinates,
        )
        np.divide(self._projections, self.coordinates, out=self.coordinates)

    def _set_basis(self, eigenvectors: Array, is_nonzero: Array) -> None:
        """Set ``basis`` and, for a tall design, the matrix that maps Z' to U'."""
        if self.design.is_wide:
            self.basis = eigenvectors * is_nonzero[..., np.newaxis]
            return
        # The eigenvectors V of Z'Z give U = Z V / sqrt(eigenvalues).
        singular_values = np.sqrt(self._eigenvalues)[..., np.newaxis]
        self.basis = eigenvectors * singular_values
        self._whitening = eigenvectors / np.where(
            singular_values, singular_values, np.inf
        )

    @cached_property
    def _sample_vectors(self) -> Array:
        """U', of shape (n_windows, rank, n_samples)."""
        if self.design.is_wide:
            return self.basis
        return self.design.multiply_transpose_left(self._whitening)

    def _project_targets(self) -> Array:
        """Return c = t U, with the cheaper order of the products."""
        rows = _merge_sets(self.targets)
        n_rows, n_samples = rows.shape
        if self._uses_sample_vectors:
            # One product for all windows is faster than one for each.
            projections = self._sample_vectors.reshape(-1, n_samples) @ rows.T
            return self._split_sets(projections.reshape(len(self.basis), -1, n_rows).mT)
        return self._split_sets(self.design.multiply_left(rows) @ self._whitening.mT)

    def _select_penalties(self, residual_factors: Array, residual_dof: Array) -> Array:
        """Return the index of the penalty that minimizes log GCV + 2 standard errors.

        GCV = |t R|^2 / tr(R)^2 (Golub, Heath and Wahba 1979). For white noise t, its
        logarithm has the variance 2 tr(R^4) / tr(R^2)^2. Without that term, a small
        penalty can win by chance if there are about as many features as samples.
        """
        tiny = np.finfo(float).tiny
        squared_factors = residual_factors**2
        trace_r2 = self._null_space_dim + np.einsum("war->wa", squared_factors)
        trace_r4 = self._null_space_dim + np.vecdot(squared_factors, squared_factors)
        standard_error = np.sqrt(2 * trace_r4) / (trace_r2 + tiny)
        multiplier = np.exp(2 * standard_error)
        multiplier /= np.maximum(residual_dof, _MIN_RESIDUAL_FRACTION) ** 2

        # |t R|^2 = sum(c^2 factors^2) + |t|^2 - sum(c^2). The last two terms belong to
        # the null space. Without one they cancel, and are omitted for precision.
        n_windows, n_sets, _, rank = self._projections.shape
        has_null_space = (self._null_space_dim > 0)[..., np.newaxis]
        table = np.empty((*multiplier.shape, rank + 1))
        table[..., :rank] = squared_factors - has_null_space
        table[..., rank:] = has_null_space
        table *= multiplier[..., np.newaxis]
        # With |t|^2 as a last row after c^2, one product gives all criteria.
        squares = np.empty((n_windows, rank + 1, n_sets))
        projections = self._projections
        np.einsum("wsdr,wsdr->wrs", projections, projections, out=squares[:, :rank])
        squares[:, rank] = np.einsum("sdd->s", self._target_scatter)
        return (squares.mT @ table.mT).argmin(axis=2)

    def _take_selected(self, table: Array) -> Array:
        """Map (n_windows, n_penalties, ...) to (n_windows, n_sets, ...)."""
        rows = table.reshape(-1, *table.shape[2:])
        return rows.take(self._table_indices, axis=0)

    def _compute_residuals(self) -> Array:
        if not self._uses_sample_vectors:
            return super()._compute_residuals()
        scaled_vectors = self._eigenvalues[..., np.newaxis] * self._sample_vectors
        fitted = self._split_sets(_merge_sets(self.coordinates) @ scaled_vectors)
        return np.subtract(self.targets, fitted, out=fitted)

    def _compute_residual_moments(self) -> Moments:
        projections, coordinates = self._projections, self.coordinates
        null_scatter = self._target_scatter - multiply_rows(projections, projections)
        null_scatter *= (self._null_space_dim > 0)[..., np.newaxis, np.newaxis]
        alpha = self.alpha[..., np.newaxis, np.newaxis]
        return Moments(
            cross=null_scatter + alpha * multiply_rows(coordinates, projections),
            scatter=null_scatter + alpha**2 * multiply_rows(coordinates, coordinates),
        )

    def _compute_inflation_factors(self) -> Array:
        fit_factors = self._inverses * self._eigenvalues[:, np.newaxis]
        leverages = fit_factors @ self._sample_vectors**2
        return self._take_selected(self._invert_leverages(leverages))


class _CholeskySolution(RidgeSolution):
    """Solves for one penalty, several times faster. ``gram`` is overwritten.

    With G + alpha I = L L', the basis is L^-1.
    """

    def __init__(
        self, design: DesignMatrix, gram: Array, targets: Array, alpha: float
    ) -> None:
        self.design = design
        self.targets = targets
        self._penalty = alpha
        self.alpha = np.full((len(gram), len(targets)), float(alpha))
        np.einsum("wii->wi", gram)[:] += alpha
        invert_cholesky_factors(gram)
        self.basis = gram

        rows = _merge_sets(targets)
        if not design.is_wide:
            rows = design.multiply_left(rows)
        self.coordinates = self._split_sets(rows @ self.basis.mT)
        # tr(H) = rank - alpha tr((G + alpha I)^-1).
        inverse_trace = np.einsum("wij,wij->w", self.basis, self.basis)
        model_dof = gram.shape[1] - alpha * inverse_trace
        self.residual_dof = design.dof - model_dof[:, np.newaxis]

    def _compute_residual_moments(self) -> Moments:
        residuals = self._compute_residuals()
        return Moments(
            cross=multiply_rows(residuals, self.targets),
            scatter=multiply_rows(residuals, residuals),
        )

    def _compute_inflation_factors(self) -> Array:
        if self.design.is_wide:
            inverse_diagonal = np.einsum("wrn,wrn->wn", self.basis, self.basis)
            leverages = 1 - self._penalty * inverse_diagonal
        else:
            whitened = self.design.multiply_transpose_left(self.basis)
            leverages = np.einsum("wrn,wrn->wn", whitened, whitened)
        return self._invert_leverages(leverages)[:, np.newaxis]


def _merge_sets(array: Array) -> Array:
    """Map (..., n_sets, n_columns, length) to (..., n_sets * n_columns, length)."""
    return array.reshape(*array.shape[:-3], -1, array.shape[-1])
