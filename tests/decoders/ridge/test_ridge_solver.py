import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from skneuro.decoders.ridge._design import DenseDesignMatrix
from skneuro.decoders.ridge._solver import solve_ridge


@pytest.mark.parametrize("alpha", ["auto", 4.0])
@pytest.mark.parametrize("n_features", [6, 50], ids=["tall", "wide"])
def test_loo_scores_match_refits_without_each_sample(n_features, alpha):
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.2, 2, 20)
    X = rng.normal(size=(20, n_features))
    X -= np.average(X, axis=0, weights=weights)
    y = X[:, 0] + rng.normal(size=20)
    y -= np.average(y, weights=weights)
    root_weights = np.sqrt(weights)
    design = DenseDesignMatrix((X.T * root_weights).T[np.newaxis].copy(), weights)
    solution = solve_ridge(design, (y * root_weights).reshape(1, 1, -1), alpha)

    expected = []
    for index in range(20):
        train = np.arange(20) != index
        model = Ridge(solution.alpha.item()).fit(X[train], y[train], weights[train])
        training_mean = np.average(y[train], weights=weights[train])
        expected.append(model.predict(X[[index]])[0] - training_mean)
    assert_allclose(solution.compute_loo_scores()[0, 0, 0] / root_weights, expected)
