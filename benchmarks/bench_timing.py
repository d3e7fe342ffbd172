"""Analyses over time. Linear decoders use the default ``n_jobs``, others 2."""

from functools import partial

import numpy as np
from mne.decoding import GeneralizingEstimator, SlidingEstimator, cross_val_multiscore
from scipy import stats
from sklearn.svm import SVC

from benchmarks.harness import Case
from benchmarks.peers import format_shape, make_job_baselines, make_ridge, make_trials
from skneuro import (
    EarliestDecodingScorer,
    LinearDecoder,
    SlidingWindowClassifier,
    compare_curves,
    decoding_curve,
    temporal_generalization,
)

# MNE's time is linear in the number of time points, so it is scaled up from this many.
_MAX_MNE_TIMES = 30


def make_mne_baselines(meta_estimator_class, estimator, X, y):
    meta_estimator = meta_estimator_class(
        estimator, scoring="balanced_accuracy", verbose=False
    )
    run = partial(
        cross_val_multiscore, meta_estimator, X, y, cv=10, n_jobs=2, verbose=False
    )
    return {f"MNE {meta_estimator_class.__name__}, 2 jobs": run}


def make_curve_case(name, shape, n_classes=2, *, target=2, is_scaled=True, **options):
    """Compare a linear curve with MNE's, which has no test."""
    X, y = make_trials(*shape, n_classes=n_classes)
    X_peer = X[..., :_MAX_MNE_TIMES] if is_scaled else X
    return Case(
        name,
        format_shape(*shape, n_classes=n_classes),
        partial(decoding_curve, LinearDecoder(), X, y, random_state=0, **options),
        make_mne_baselines(SlidingEstimator, make_ridge(), X_peer, y),
        target,
        baseline_scale=shape[2] / X_peer.shape[2],
    )


def iter_curve_cases():
    tested = "decoding_curve, linear, 1000 permutations (peer: no test)"
    untested = "decoding_curve, linear, test=None"
    yield make_curve_case(tested, (130, 24, 120), target=6, is_scaled=False)
    yield make_curve_case(
        untested, (130, 24, 120), target=20, is_scaled=False, test=None
    )
    yield make_curve_case(tested, (400, 200, 100), target=1)
    yield make_curve_case(tested, (130, 24, 10), n_classes=4, target=1)
    for shape, n_classes in [
        ((1300, 24, 120), 2),
        ((130, 240, 120), 2),
        ((130, 24, 1200), 2),
        ((20, 2, 10), 2),
        ((5000, 32, 10), 40),
        ((100, 2000, 10), 2),
    ]:
        yield make_curve_case(untested, shape, n_classes, test=None)

    X, y = make_trials(108, 32, 50)
    yield Case(
        "decoding_curve, SVC",
        format_shape(*X.shape),
        partial(decoding_curve, SVC(), X, y, n_jobs=2, random_state=0),
        make_mne_baselines(SlidingEstimator, SVC(), X, y),
    )


def iter_generalization_cases():
    for shape, estimator, n_jobs, peer, target in [
        ((108, 32, 50), LinearDecoder(), None, make_ridge(), 50),
        ((20, 2, 10), LinearDecoder(), None, make_ridge(), 2),
        ((108, 32, 20), SVC(), 2, SVC(), 2),
    ]:
        X, y = make_trials(*shape)
        yield Case(
            f"temporal_generalization, {type(estimator).__name__}",
            format_shape(*shape),
            partial(temporal_generalization, estimator, X, y, n_jobs=n_jobs),
            make_mne_baselines(GeneralizingEstimator, peer, X, y),
            target,
        )


def fit_mne_sliding_estimator(X, y, n_jobs):
    return SlidingEstimator(make_ridge(), n_jobs=n_jobs, verbose=False).fit(X, y)


def compute_fisher_pvalues(sliding_estimator, X, y):
    tables = (
        stats.contingency.crosstab(y, predictions, levels=[[0, 1]] * 2).count
        for predictions in sliding_estimator.predict(X).T
    )
    return [stats.fisher_exact(table, "greater").pvalue for table in tables]


def iter_sliding_cases():
    for shape in [(20, 2, 10), (1000, 32, 100)]:
        X, y = make_trials(*shape)
        classifier = SlidingWindowClassifier(LinearDecoder()).fit(X, y)
        peer = fit_mne_sliding_estimator(X, y, 1)
        yield Case(
            "SlidingWindowClassifier.fit",
            format_shape(*shape),
            partial(classifier.fit, X, y),
            make_job_baselines(
                "MNE SlidingEstimator", partial(fit_mne_sliding_estimator, X, y)
            ),
        )
        yield Case(
            "SlidingWindowClassifier.predict_over_time",
            format_shape(*shape),
            partial(classifier.predict_over_time, X),
            {"MNE SlidingEstimator": partial(peer.predict, X)},
        )
        scorer = EarliestDecodingScorer(np.arange(X.shape[2]), X.shape[2])
        yield Case(
            "EarliestDecodingScorer",
            format_shape(*shape),
            partial(scorer, classifier, X, y),
            {
                "MNE and Fisher's exact test": partial(
                    compute_fisher_pvalues, peer, X, y
                )
            },
        )


def compute_corrected_pvalues(first, second):
    # Nadeau and Bengio's correction for 10 folds: sqrt(1 + 10 / 9).
    t = stats.ttest_rel(first.scores, second.scores).statistic / 1.45
    return stats.false_discovery_control(np.nan_to_num(2 * stats.t.sf(abs(t), 9)))


def iter_comparison_cases():
    X, y = make_trials(200, 32, 100)
    curves = [
        decoding_curve(LinearDecoder(alpha), X, y, test=None) for alpha in (1, 1e4)
    ]
    yield Case(
        "compare_curves",
        "10 x 100",
        partial(compare_curves, *curves),
        {"scipy.stats": partial(compute_corrected_pvalues, *curves)},
    )


def iter_cases():
    yield from iter_curve_cases()
    yield from iter_generalization_cases()
    yield from iter_sliding_cases()
    yield from iter_comparison_cases()
