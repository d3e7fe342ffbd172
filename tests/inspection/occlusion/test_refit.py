"""mode="refit" equals a cross-validation of each cell alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from skneuro import LinearDecoder, OcclusionDisplay, RegionTimeOccluder, decoding_curve

X = np.random.default_rng(0).normal(size=(60, 4, 7))
Y = np.random.default_rng(1).permutation(60) % 2
X[Y == 1, 1, 3:6] += 1.5
REGIONS = {"a": [0, 2], "b": [1], "c": [1, 3]}


@pytest.mark.parametrize("reduce", [None, "sum", "mean"])
@pytest.mark.parametrize("estimator", [LinearDecoder(), LogisticRegression()])
def test_scores_equal_cross_val_score(estimator, reduce):
    options = {"regions": REGIONS, "reduce": reduce, "cv": 3, "test": None}
    occluder = RegionTimeOccluder(estimator, 3, mode="refit", **options).fit(X, Y)

    def compute_scores(trials):
        if isinstance(estimator, LogisticRegression):
            trials = trials.reshape(60, -1)
        folds = decoding_curve(estimator, X, Y, cv=3, test=None).folds
        return cross_val_score(
            estimator, trials, Y, cv=folds, scoring="balanced_accuracy"
        )

    for row, channels in enumerate(REGIONS.values()):
        for column, (start, stop) in enumerate(occluder.windows_):
            cell = X[:, channels, start:stop]
            if reduce:
                cell = getattr(cell, reduce)(axis=2, keepdims=True)
            expected = compute_scores(cell)
            assert_allclose(occluder.occluded_scores_[:, row, column], expected)
            assert_allclose(occluder.importances_[row, column] + 0.5, expected.mean())
    assert_allclose(occluder.split_scores_, compute_scores(X))
    assert occluder.score(X, Y) > 0.85


def test_pvalues_follow_the_cells_of_unequal_regions():
    occluder = RegionTimeOccluder(
        LinearDecoder(), 3, regions=REGIONS, mode="refit", random_state=0
    ).fit(X, Y)
    assert np.argwhere(occluder.significant_).tolist() == [[1, 1], [2, 1]]
    label = OcclusionDisplay.from_estimator(occluder).colorbar_.ax.get_ylabel()
    assert label == "Balanced accuracy above chance"


def test_cell_that_encodes_a_confound_is_not_significant():
    rng = np.random.default_rng(0)
    confound = rng.integers(2, size=200)
    y = confound ^ (rng.random(200) < 0.2)
    trials = rng.normal(size=(200, 2)) + 2 * np.column_stack([confound, y])
    occluder = RegionTimeOccluder(LinearDecoder(), mode="refit", random_state=0)
    assert occluder.fit(trials, y).significant_.all()
    occluder.fit(trials, y, confounds=confound)
    assert occluder.significant_.ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reduce": "sum"}, "reduce='sum' requires mode='refit'"),
        ({"mode": "refit", "cv": "prefit"}, "cannot be 'prefit'"),
        ({"mode": "refit", "scoring": "neg_tempered_log_loss"}, "neg_log_loss"),
    ],
)
def test_rejects_options_of_another_mode(options, message):
    with pytest.raises(ValueError, match=message):
        RegionTimeOccluder(LinearDecoder().fit(X, Y), **options).fit(X, Y)
