"""Design matrices of ridge regressions: centered features times sqrt(weights)."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.typing import Array


class DesignMatrix(ABC):
    """A stack of matrices Z, of shape (n_windows, n_samples, n_features).

    ``weights`` holds the sample weights, whose square roots the rows of Z include.
    """

    def __init__(self, n_features: int, weights: Array) -> None:
        self.weights = weights
        self.is_wide = n_features > len(weights)
        # Centering removes one degree of freedom.
        self.dof = max(int(np.count_nonzero(weights)) - 1, 1)

    @abstractmethod
    def compute_gram(self) -> Array:
        """Return Z Z' if the design is wide, and otherwise Z'Z."""

    @abstractmethod
    def multiply_left(self, rows: Array) -> Array:
        """Return ``rows @ Z``."""

    @abstractmethod
    def multiply_transpose_left(self, rows: Array) -> Array:
        """Return ``rows @ Z'``."""


class DenseDesignMatrix(DesignMatrix):
    """A design that holds Z as an array."""

    def __init__(self, Z: Array, weights: Array) -> None:
        super().__init__(Z.shape[2], weights)
        self.Z = Z

    def compute_gram(self) -> Array:
        gram = self.Z @ self.Z.mT if self.is_wide else self.Z.mT @ self.Z
        return gram.astype(float, copy=False)

    def multiply_left(self, rows: Array) -> Array:
        return rows @ self.Z

    def multiply_transpose_left(self, rows: Array) -> Array:
        return rows @ self.Z.mT


class SparseDesignMatrix(DesignMatrix):
    """One window of sparse ``features`` with weighted ``means``; Z is never formed.

    Z = S - r m', where r = sqrt(weights), S = diag(r) features and m = means.
    """

    def __init__(self, features: Any, means: Array, weights: Array) -> None:
        super().__init__(len(means), weights)
        self._root_weights = np.sqrt(weights)
        self._uncentered = sparse.diags_array(self._root_weights) @ features
        self._means = means

    def compute_gram(self) -> Array:
        if self.is_wide:
            S, u, v = self._uncentered, self._root_weights, self._means
        else:
            S, u, v = self._uncentered.T, self._means, self._root_weights
        # (S - u v')(S - u v')' = S S' - a u' - u a', with a = S v - u v'v / 2.
        correction = np.outer(S @ v - u * (v @ v) / 2, u)
        gram = (S @ S.T).toarray() - correction - correction.T
        return gram[np.newaxis]

    def multiply_left(self, rows: Array) -> Array:
        rows = rows.reshape(-1, rows.shape[-1])
        correction = np.outer(rows @ self._root_weights, self._means)
        return (rows @ self._uncentered - correction)[np.newaxis]

    def multiply_transpose_left(self, rows: Array) -> Array:
        rows = rows.reshape(-1, rows.shape[-1])
        correction = np.outer(rows @ self._means, self._root_weights)
        return (rows @ self._uncentered.T - correction)[np.newaxis]
