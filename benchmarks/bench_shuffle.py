"""The within-class shuffle and the shuffle test."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.harness import Case
from skneuro import (
    IntraClassShuffler,
    intra_class_shuffle,
    shuffle_test,
)
from skneuro._core.folds import assign_folds, convert_fold_ids
from skneuro.datasets import make_plus_maze


def iter_cases() -> Iterator[Case]:
    yield from _iter_shuffle_cases()
    yield from _iter_shuffle_test_cases()


def _make_frames(n_frames, n_neurons, n_classes, density=0.02):
    X = sparse.random_array((n_frames, n_neurons), density=density, rng=0).tocsr()
    return X, np.arange(n_frames) // 5 % n_classes


def _shuffle_with_numpy(X, y):
    """Permute each column of each class with one call of ``Generator.permuted``."""
    rng = np.random.default_rng()
    shuffled = np.empty_like(X)
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        values = X[rows]
        shuffled[rows] = rng.permuted(values, axis=0, out=values)
    return shuffled


def _shuffle_trials_with_numpy(X, y):
    """Move whole time courses, by permuted trial indices."""
    n_trials, n_neurons, _ = X.shape
    sources = _shuffle_with_numpy(np.indices((n_trials, n_neurons))[0], y)
    return X[sources, np.arange(n_neurons)]


def _shuffle_through_dense_copy(X, y):
    return sparse.csr_array(_shuffle_with_numpy(X.toarray(), y))


def _shuffle_stored_values(X, y):
    rng = np.random.default_rng()
    X = X.tocsc()
    class_rows = [np.flatnonzero(y == label) for label in np.unique(y)]
    for start, stop in zip(X.indptr[:-1], X.indptr[1:]):
        rows = X.indices[start:stop]
        labels = y[rows]
        for label, members in enumerate(class_rows):
            is_member = labels == label
            rows[is_member] = rng.choice(
                members, np.count_nonzero(is_member), replace=False
            )
    return X.tocsr()


def _iter_shuffle_cases():
    # The last column is the target, which is 1 where input validation dominates.
    for *shape, n_classes, density, target in [
        (20_000, 400, 20, 0.02, 2),
        (5000, 2000, 40, 1.0, 2),
        (5000, 2, 2, 0.02, 1),
        (20, 2000, 2, 0.02, 1),
    ]:
        X, y = _make_frames(*shape, n_classes, density)
        dense = X.toarray()
        size = f"{shape[0]} x {shape[1]}, {n_classes} classes, {density:.0%} dense"
        yield Case(
            "intra_class_shuffle, dense",
            size,
            partial(intra_class_shuffle, dense, y),
            {"Generator.permuted": partial(_shuffle_with_numpy, dense, y)},
            target=target,
        )
        if density == 1:
            continue
        yield Case(
            "intra_class_shuffle, sparse",
            size,
            partial(intra_class_shuffle, X, y),
            {
                "loop over stored values": partial(_shuffle_stored_values, X, y),
                "Generator.permuted on a dense copy": partial(
                    _shuffle_through_dense_copy, X, y
                ),
            },
            target=target,
        )
    trials = np.random.default_rng(0).normal(size=(300, 1000, 40))
    labels = np.arange(300) % 2
    yield Case(
        "intra_class_shuffle, trials",
        "300 x 1000 x 40",
        partial(intra_class_shuffle, trials, labels),
        {
            "Generator.permuted on indices": partial(
                _shuffle_trials_with_numpy, trials, labels
            )
        },
        target=1,
    )
    for n_frames, n_neurons in (200, 50), (20_000, 400):
        X, y = _make_frames(n_frames, n_neurons, 10)
        X = X.toarray()
        yield Case(
            "IntraClassShuffler.fit and predict",
            f"{n_frames} x {n_neurons}, BernoulliNB",
            lambda X=X, y=y: IntraClassShuffler(BernoulliNB()).fit(X, y).predict(X),
            {
                "Generator.permuted": lambda X=X, y=y: (
                    BernoulliNB().fit(_shuffle_with_numpy(X, y), y).predict(X)
                )
            },
            target=1,
        )


def _fit_and_score(estimator, X, y, test_sets):
    model = clone(estimator).fit(X, y)
    return [
        balanced_accuracy_score(y_test, model.predict(X_test))
        for X_test, y_test in test_sets
    ]


def _iter_fit_inputs(X, y, groups, n_repeats, shuffle):
    """Yield the training data and test sets of each of a shuffle test's fits."""
    rng = np.random.default_rng(0)
    for train, test in convert_fold_ids(
        assign_folds(5, np.arange(len(y)), groups=groups)
    ):
        intact = X[test], y[test]
        yield X[train], rng.permutation(y[train]), [intact]
        yield X[train], y[train], [intact]
        for _ in range(n_repeats):
            shuffled = shuffle(X[test], y[test]), y[test]
            yield shuffle(X[train], y[train]), y[train], [intact, shuffled]


def _run_manual_test(estimator, maze, n_repeats, n_jobs):
    fit_inputs = _iter_fit_inputs(
        maze.X, maze.y, maze.groups, n_repeats, _shuffle_with_numpy
    )
    return Parallel(n_jobs)(
        delayed(_fit_and_score)(estimator, *inputs) for inputs in fit_inputs
    )


def _iter_shuffle_test_cases():
    maze = make_plus_maze(60, n_place_cells=40, random_state=0)
    size = f"{maze.X.shape[0]} x {maze.X.shape[1]}, 20 classes"
    test = partial(shuffle_test, X=maze.X, y=maze.y, groups=maze.groups, verbose=0)

    svms = OneVsOneClassifier(LinearSVC(C=0.01, random_state=0))
    shuffle_visits = partial(intra_class_shuffle, unit="visit", random_state=0)
    fit_inputs = list(_iter_fit_inputs(maze.X, maze.y, maze.groups, 2, shuffle_visits))

    def run_estimator_only():
        for X, y, test_sets in fit_inputs:
            model = clone(svms).fit(X, y)
            for X_test, _ in test_sets:
                model.predict(X_test)

    yield Case(
        "shuffle_test, fraction of time in the estimator",
        f"{size}, one-vs-one SVMs",
        partial(test, svms, n_repeats=2),
        {"its fits and predictions alone": run_estimator_only},
        target=0.9,
    )
    yield Case(
        "shuffle_test, two cores",
        f"{size}, one-vs-one SVMs",
        partial(test, svms, n_repeats=2, n_jobs=2),
        {"one core": partial(test, svms, n_repeats=2)},
        target=1.7,
    )
    yield Case(
        "shuffle_test",
        f"{size}, BernoulliNB",
        partial(test, BernoulliNB()),
        {
            f"loop, n_jobs={n}": partial(_run_manual_test, BernoulliNB(), maze, 5, n)
            for n in (1, 2)
        },
        target=1,
    )
