import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skneuro import ChannelScaler, Flatten, LinearDecoder
from skneuro._evaluation.options import AnalysisOptions
from skneuro._evaluation.task import make_task
from tests.common.pooled import compute_pooled_score


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
@pytest.mark.parametrize(
    "steps",
    [
        [LinearDecoder()],
        [ChannelScaler(), LinearDecoder()],
        [Flatten(), PCA(0.7), LinearDecoder()],
        [Flatten(), SelectKBest(k=1), LinearDecoder()],
        [Flatten(), PCA(2), SelectKBest(k=1), LogisticRegression()],
    ],
)
def test_every_row_equals_its_own_fit(steps, scoring, seed):
    estimator = steps[0] if len(steps) == 1 else make_pipeline(*steps)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45, 6, 9))
    target_sets = np.array([rng.permutation(45) % 3 for _ in range(2)])
    starts = rng.integers(5, size=5)
    windows = np.column_stack([starts, starts + rng.integers(1, 3, size=5)])
    channels = [rng.choice(6, rng.integers(2, 4), replace=False) for _ in windows]
    options = AnalysisOptions(cv=2, scoring=scoring, null="permutation")
    task = make_task(
        estimator, X, target_sets[0], options, windows=windows, channels=channels
    )
    scores = task.compute_scores(target_sets).scores.mean(axis=1)
    for target_set, selection in np.ndindex(scores.shape):
        features = X[:, channels[selection], slice(*windows[selection])]
        y = target_sets[target_set]
        expected = compute_pooled_score(estimator, features, y, task.folds, scoring)
        assert_allclose(scores[target_set, selection], expected)
