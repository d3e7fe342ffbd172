import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, cross_validate

from skneuro import WithinSessionKFold, decoding_curve
from skneuro._core.folds import run_splitter

X = np.zeros((60, 2))
Y = np.arange(60) % 2
SESSIONS = np.repeat(["Tue", "Mon", "Wed"], 20)


def compute_fold_ids(cv, *args, **kwargs):
    folds = np.full(len(args[0]), -1)
    for fold, (train, test) in enumerate(cv.split(*args, **kwargs)):
        assert_array_equal(np.sort(np.r_[train, test]), np.arange(len(folds)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert folds.min() == 0
    return folds


@pytest.mark.parametrize("seed", range(8))
def test_folds_share_each_class_of_each_session(seed):
    rng = np.random.default_rng(seed)
    n, n_splits, shuffle = rng.integers(80, 200), rng.integers(2, 7), seed % 2 == 1
    y, sessions = rng.choice(3, n, p=[0.6, 0.2, 0.2]), rng.integers(4, size=n)
    cv = WithinSessionKFold(
        n_splits, shuffle=shuffle, random_state=seed if shuffle else None
    )
    folds = compute_fold_ids(cv, y, y, sessions=sessions)
    counts = np.zeros((4, 3, n_splits))
    np.add.at(counts, (sessions, y, folds), 1)
    for axes in (), (1,), (0, 1):
        assert np.ptp(counts.sum(axis=axes), axis=-1).max() <= 1
    assert (np.diff(folds[(sessions == 0) & (y == 0)]) < 0).any() == shuffle
    assert_array_equal(folds, compute_fold_ids(cv, y, y, sessions=sessions))


def test_groups_stay_whole_beside_sessions():
    groups = np.arange(60) // 4
    folds = compute_fold_ids(
        WithinSessionKFold(), X, Y, groups=groups, sessions=SESSIONS
    )
    assert (np.ptp(folds.reshape(15, 4), axis=1) == 0).all()
    assert_array_equal(np.sort(folds[::4].reshape(3, 5)), [range(5)] * 3)


def test_sessions_arrive_with_and_without_routing():
    cv = WithinSessionKFold()
    expected = [test for _, test in cv.split(X, Y, sessions=SESSIONS)]
    options = {"cv": cv, "return_indices": True}
    unrouted = cross_validate(
        DummyClassifier(),
        X,
        Y,
        groups=SESSIONS,
        cv=WithinSessionKFold(groups_as_sessions=True),
        return_indices=True,
    )
    with config_context(enable_metadata_routing=True):
        params = {"sessions": SESSIONS}
        routed = cross_validate(DummyClassifier(), X, Y, params=params, **options)
        assert (
            GridSearchCV(DummyClassifier(), {}, cv=cv).fit(X, Y, **params).n_splits_
            == 5
        )
    assert_array_equal(unrouted["indices"]["test"], expected)
    assert_array_equal(routed["indices"]["test"], expected)
    analysis_folds = run_splitter(cv, Y, classifier=True, sessions=SESSIONS)
    assert_array_equal([test for _, test in analysis_folds], expected)


@pytest.mark.parametrize("routing", [False, True])
def test_nested_search_receives_groups_and_sessions(routing):
    groups = np.arange(60) // 2
    splits = []

    class RecordingKFold(WithinSessionKFold):
        def split(self, X, y=None, groups=None, sessions=None):
            for train, test in super().split(X, y, groups, sessions):
                splits.append((X[train, 0], X[test, 0]))
                yield train, test

    search = GridSearchCV(DummyClassifier(), {}, cv=RecordingKFold(2))
    trials = groups.reshape(60, 1, 1)
    with config_context(enable_metadata_routing=routing):
        decoding_curve(
            search, trials, Y, groups=groups, sessions=SESSIONS, cv=2, test=None
        )
    assert len(splits) == 4
    for train_groups, test_groups in splits:
        assert not np.isin(test_groups, train_groups).any()
        assert set(test_groups // 10) == {0, 1, 2}


@pytest.mark.parametrize(
    ("y", "metadata", "message"),
    [
        (Y, {}, "requires sessions"),
        (Y, {"groups": np.arange(60) // 10}, "groups_as_sessions=True"),
        (Y, {"sessions": SESSIONS[1:]}, "sessions has shape"),
        (Y, {"sessions": ["Sun"] * 2 + ["Mon"] * 58}, "Session 'Sun' has 2 samples"),
        (np.arange(60) < 3, {"sessions": SESSIONS}, "Class True has 3 samples"),
        (Y, {"sessions": SESSIONS, "groups": np.arange(60) % 20}, "spans two sessions"),
        (Y, {"sessions": SESSIONS, "groups": np.arange(60) // 10}, "has 2 groups"),
    ],
)
def test_split_rejects_invalid_metadata(y, metadata, message):
    with pytest.raises(ValueError, match=message):
        next(WithinSessionKFold().split(X, y, **metadata))


def test_constructor_rejects_invalid_parameters():
    with pytest.raises(ValueError, match="2 or more"):
        WithinSessionKFold(1)
    with pytest.raises(ValueError, match="no effect"):
        WithinSessionKFold(random_state=0)
