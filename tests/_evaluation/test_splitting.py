import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneGroupOut

from skneuro._core.folds import assign_folds, convert_fold_ids
from skneuro._core.targets import ClassTarget, ContinuousTarget
from skneuro._evaluation.splitting import exclude_neighbors, make_splits
from skneuro._inference.design import make_design
from skneuro._inference.nulls.permutation import PermutationNull


def make_folds(cv, y, classifier, **metadata):
    design = make_design(ClassTarget(np.unique(y)), y, **metadata)
    if not classifier:
        design = make_design(ContinuousTarget(1), np.c_[y], **metadata)
    return make_splits(cv, design, PermutationNull()).folds


def make_contiguous_folds(*args, **kwargs):
    return convert_fold_ids(assign_folds(*args, **kwargs))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("classifier", [True, False])
def test_groups_stay_whole_and_every_sample_is_tested_once(seed, classifier):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(3, size=90), rng.integers(12, size=90)
    folds = make_folds(4, y, classifier=classifier, groups=groups)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(90))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in folds)


def test_frames_split_into_blocks_with_a_gap():
    design = make_design(ContinuousTarget(1), np.c_[:20])
    folds = make_contiguous_folds(4, design.order)
    train, test = exclude_neighbors(design, folds, 2)[1]
    assert test.tolist() == [5, 6, 7, 8, 9]
    assert train.tolist() == [0, 1, 2, *range(12, 20)]


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (KFold(2), np.arange(12) % 3, "one group on both sides"),
        (4, np.arange(12) % 3, "more than the 3 groups"),
        (LeaveOneGroupOut(), np.arange(12) % 2, "Class 0 is absent"),
        (iter([]), None, "no splits"),
    ],
)
def test_unusable_folds_are_refused(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        make_folds(cv, np.arange(12) % 2, classifier=True, groups=groups)


def test_sample_on_both_sides_is_rejected():
    with pytest.raises(ValueError, match="2 samples, such as sample 6"):
        make_folds([(range(8), range(6, 12))], np.arange(12) % 2, classifier=True)


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_stratified_by_class_and_session(seed):
    rng = np.random.default_rng(seed)
    sessions = np.repeat([0, 1], 100)
    y = (rng.random(200) < 0.3 + 0.4 * sessions).astype(int)
    folds = make_folds(10, y, classifier=True, sessions=sessions)
    counts = [np.bincount(2 * y[test] + sessions[test]) for _, test in folds]
    assert np.ptp(counts, axis=0).max() <= 1


def test_contiguous_folds_follow_recording_order_in_each_session():
    order = np.arange(16)[::-1]
    sessions = np.arange(16) // 8
    folds = make_contiguous_folds(2, order, groups=np.arange(16) // 2, strata=sessions)
    assert folds[0][1].tolist() == [4, 5, 6, 7, 12, 13, 14, 15]
    folds = make_contiguous_folds(2, np.arange(8), n_blocks_per_fold=2)
    assert folds[0][1].tolist() == [0, 1, 4, 5]
