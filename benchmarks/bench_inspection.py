"""Occlusion against Captum and scikit-learn loops, and hidden-state analyses.

Occluders run with their significance test, which the peers of "remove" do not have.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from captum.attr import Occlusion
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.harness import Case
from skneuro import (
    LinearDecoder,
    RegionTimeOccluder,
    RNNClassifier,
    hidden_trajectories,
    temporal_score,
    time_sweep,
)
from skneuro._core.windows import make_windows

WIDEFIELD_SHAPE = (108, 32, 150)
N_TIMED_PERMUTATIONS = 40


def _make_trials(shape, n_classes=2):
    rng = np.random.default_rng(0)
    y = rng.permutation(shape[0]) % n_classes
    patterns = rng.normal(size=(n_classes, shape[1], 1))
    return rng.normal(size=shape) + 0.3 * patterns[y], y


def _format_shape(shape, window, step):
    return f"{' x '.join(map(str, shape))}, window {window}, step {step or window}"


def _score_cells(model, X, y, mean, regions, windows, scoring):
    scorer, scores = get_scorer(scoring), []
    for region in regions:
        for start, stop in windows:
            hidden = X.copy()
            hidden[:, region, start:stop] = mean[region, start:stop]
            scores.append(scorer(model, hidden.reshape(len(X), -1), y))
    return scores


def _fit_and_score_cells(estimator, X, y, train, test, *cells):
    model = clone(estimator).fit(X[train].reshape(len(train), -1), y[train])
    return _score_cells(model, X[test], y[test], X[train].mean(axis=0), *cells)


def _run_cross_validated_loop(estimator, X, y, regions, windows, scoring, n_jobs):
    folds = check_cv(5, y, classifier=is_classifier(estimator)).split(X, y)
    return Parallel(n_jobs)(
        delayed(_fit_and_score_cells)(estimator, X, y, *fold, regions, windows, scoring)
        for fold in folds
    )


def _run_prefit_loop(model, X, y, regions, windows, scoring, n_jobs):
    mean = X.mean(axis=0)
    return Parallel(n_jobs)(
        delayed(_score_cells)(model, X, y, mean, part, windows, scoring)
        for part in np.array_split(regions, n_jobs)
    )


def _make_loop_baselines(loop, *arguments, cores=(1, 2)):
    return {f"loop, {n} core(s)": partial(loop, *arguments, n) for n in cores}


def _iter_linear_cases() -> Iterator[Case]:
    X, y = _make_trials(WIDEFIELD_SHAPE)
    windows = make_windows(150, 15, 5)
    estimators = {
        "LinearDecoder": (LinearDecoder(), "neg_log_loss"),
        "RidgeClassifier": (RidgeClassifier(), "accuracy"),
        "scaled LogisticRegression": (
            make_pipeline(StandardScaler(), LogisticRegression()),
            "neg_log_loss",
        ),
        "Ridge": (Ridge(), "r2"),
    }
    for name, (estimator, scoring) in estimators.items():
        occluder = RegionTimeOccluder(estimator, 15, 5, scoring=scoring, verbose=0)
        yield Case(
            f"RegionTimeOccluder.fit, {name}, 5 folds",
            _format_shape(WIDEFIELD_SHAPE, 15, 5),
            partial(occluder.fit, X, y),
            _make_loop_baselines(
                _run_cross_validated_loop, estimator, X, y, range(32), windows, scoring
            ),
            target=30,
        )


def _iter_prefit_linear_cases() -> Iterator[Case]:
    """Occlusion without fits. On large shapes the loop is timed on some regions."""
    for shape, n_classes, window, step, n_timed_regions, target in [
        (WIDEFIELD_SHAPE, 2, 15, 5, 32, 30),
        ((5000, 32, 150), 2, 15, 5, 2, 30),
        ((100, 2000, 40), 2, 5, None, 20, 30),
        ((100, 32, 3000), 2, 30, None, 2, 30),
        ((400, 32, 150), 40, 15, 5, 8, 2),
        ((20, 2, 10), 2, 2, None, 2, 2),
    ]:
        X, y = _make_trials(shape, n_classes)
        model = LinearDecoder().fit(X.reshape(len(X), -1), y)
        options = {"cv": "prefit", "scoring": "neg_log_loss", "flatten": True}
        occluder = RegionTimeOccluder(model, window, step, verbose=0, **options)
        windows = make_windows(shape[2], window, step)
        yield Case(
            f"RegionTimeOccluder.fit, prefit LinearDecoder, {n_classes} classes",
            _format_shape(shape, window, step),
            partial(occluder.fit, X, y),
            _make_loop_baselines(
                _run_prefit_loop,
                model,
                X,
                y,
                range(n_timed_regions),
                windows,
                "neg_log_loss",
            ),
            target=target,
            baseline_scale=shape[1] / n_timed_regions,
        )


def _compute_log_likelihood(model, X, y):
    margins = model.decision_function(X.reshape(len(X), -1)) * (2 * y - 1)
    return -np.logaddexp(0, -margins).mean()


def _iter_general_cases() -> Iterator[Case]:
    """Nearly all the time is in the estimator, so the target is parity."""
    X, y = _make_trials(WIDEFIELD_SHAPE)
    windows = make_windows(150, 30, None)
    arguments = SVC(), X, y, range(32), windows, _compute_log_likelihood
    for n_jobs, peer_cores, target in (1, 1, 1.0), (2, 1, 1.7), (2, 2, 1.0):
        occluder = RegionTimeOccluder(SVC(), 30, n_jobs=n_jobs, verbose=0)
        yield Case(
            f"RegionTimeOccluder.fit, SVC, {n_jobs} core(s) against {peer_cores}",
            _format_shape(WIDEFIELD_SHAPE, 30, None),
            partial(occluder.fit, X, y),
            _make_loop_baselines(
                _run_cross_validated_loop, *arguments, cores=[peer_cores]
            ),
            target=target,
        )


def _run_permutation_loop(X, y, cells, reduce, n_jobs):
    """Test each cell with scikit-learn's permutation test of a standardized ridge."""
    model = make_pipeline(StandardScaler(), RidgeClassifier())
    for channels, window in cells:
        features = X[:, channels, slice(*window)]
        features = features.sum(axis=2) if reduce else features.reshape(len(X), -1)
        permutation_test_score(
            model,
            features,
            y,
            scoring="balanced_accuracy",
            n_permutations=N_TIMED_PERMUTATIONS,
            n_jobs=n_jobs,
        )


def _iter_refit_cases() -> Iterator[Case]:
    """The loop is timed on one cell and a part of the 1000 permutations."""
    X, y = _make_trials(WIDEFIELD_SHAPE)
    regions = np.arange(32) // 4
    windows = make_windows(150, 30, None)
    cells = [(regions == 0, windows[0])]
    for reduce in None, "sum":
        occluder = RegionTimeOccluder(
            LinearDecoder(), 30, regions=regions, mode="refit", reduce=reduce, verbose=0
        )
        yield Case(
            f"RegionTimeOccluder.fit, mode refit, reduce {reduce}, 1000 permutations",
            _format_shape(WIDEFIELD_SHAPE, 30, None) + ", 8 regions",
            partial(occluder.fit, X, y),
            _make_loop_baselines(_run_permutation_loop, X, y, cells, reduce),
            target=30,
            baseline_scale=8 * len(windows) * 1001 / (N_TIMED_PERMUTATIONS + 1),
        )


def _iter_time_sweep_cases() -> Iterator[Case]:
    widths = [5, 15, 30]
    for shape in WIDEFIELD_SHAPE, (1000, 32, 150):
        X, y = _make_trials(shape)
        windows = np.concatenate([make_windows(150, width, 5) for width in widths])
        model, scoring = LinearDecoder(), "neg_log_loss"
        options = {"widths": widths, "step": 5, "scoring": scoring, "verbose": 0}
        yield Case(
            "time_sweep, LinearDecoder, 5 folds",
            _format_shape(shape, widths, 5),
            partial(time_sweep, model, X, y, **options),
            _make_loop_baselines(
                _run_cross_validated_loop, model, X, y, [slice(None)], windows, scoring
            ),
        )


def _convert_to_torch(rnn, X):
    """Return the same network as torch's own layers, and its standardized input."""
    inputs = (X - rnn.mean_[:, None]) / rnn.scale_[:, None]
    inputs = np.ascontiguousarray(inputs.swapaxes(1, 2), dtype=np.float32)
    return *rnn.net_.module_.to_torch(), torch.from_numpy(inputs)


def _run_captum(rnn, X, y, n_threads, cells_per_call):
    recurrent, readout, x = _convert_to_torch(rnn, X)
    original_n_threads = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        return Occlusion(lambda x: readout(recurrent(x)[0][:, -1])).attribute(
            x,
            sliding_window_shapes=(15, 1),
            strides=(5, 1),
            baselines=x.mean(dim=0, keepdim=True),
            target=torch.from_numpy(y),
            perturbations_per_eval=cells_per_call,
        )
    finally:
        torch.set_num_threads(original_n_threads)


def _iter_recurrent_cases() -> Iterator[Case]:
    X, y = _make_trials(WIDEFIELD_SHAPE)
    rnn = RNNClassifier(max_epochs=10, random_state=0, verbose=0).fit(X, y)
    for cores in 1, 2:
        occluder = RegionTimeOccluder(rnn, 15, 5, cv="prefit", n_jobs=cores, verbose=0)
        yield Case(
            f"RegionTimeOccluder.fit, prefit RNNClassifier, {cores} core(s)",
            _format_shape(WIDEFIELD_SHAPE, 15, 5),
            partial(occluder.fit, X, y),
            {
                f"Captum, {n} cell(s) per call": partial(
                    _run_captum, rnn, X, y, cores, n
                )
                for n in (1, 4)
            },
            target=4,
        )


def _compute_torch_states(rnn, X):
    recurrent, readout, x = _convert_to_torch(rnn, X)
    with torch.no_grad():
        states = recurrent(x)[0]
        return states.numpy(), readout(states).argmax(dim=2).numpy()


def _compute_reference_accuracy(rnn, X, y):
    return (_compute_torch_states(rnn, X)[1] == y[:, None]).mean(axis=0)


def _compute_reference_trajectories(rnn, X, y, method):
    half = len(X) // 2
    states, predictions = _compute_torch_states(rnn, X)
    scores = (predictions[:half] == y[:half, None]).mean(axis=0)
    shown, fitted = states[:half], states[half:]
    if method == "pca":
        pca = PCA(3).fit(fitted.reshape(-1, states.shape[2]))
        return scores, pca.transform(shown.reshape(-1, states.shape[2]))
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.1)
    steps = range(states.shape[1])
    return scores, [
        lda.fit(fitted[:, t], y[half:]).transform(shown[:, t]) for t in steps
    ]


def _iter_hidden_state_cases() -> Iterator[Case]:
    for shape in WIDEFIELD_SHAPE, (2000, 32, 300):
        X, y = _make_trials(shape)
        # hidden_trajectories would train a copy if it were given the training trials.
        rnn = RNNClassifier(max_epochs=1, random_state=0, verbose=0).fit(X + 1, y)
        label = " x ".join(map(str, shape))
        yield Case(
            "temporal_score",
            label,
            partial(temporal_score, rnn, X, y),
            {"torch": partial(_compute_reference_accuracy, rnn, X, y)},
            target=1,
        )
        for method in "pca", "lda":
            yield Case(
                f"hidden_trajectories, {method.upper()}",
                label,
                partial(hidden_trajectories, rnn, X, y, method=method),
                {
                    "torch and scikit-learn": partial(
                        _compute_reference_trajectories, rnn, X, y, method
                    )
                },
                target=1,
            )


def iter_cases() -> Iterator[Case]:
    yield from _iter_recurrent_cases()
    yield from _iter_linear_cases()
    yield from _iter_prefit_linear_cases()
    yield from _iter_general_cases()
    yield from _iter_refit_cases()
    yield from _iter_time_sweep_cases()
    yield from _iter_hidden_state_cases()
