"""A small call of every cross-validated analysis, for the common tests.

Each function takes an estimator, trials of 8 time points, labels and keyword options,
and returns scores as an array.
"""

import numpy as np
from sklearn.pipeline import Pipeline

import skneuro

_OPTIONS = {"cv": 2, "random_state": 0}


class OpaquePipeline(Pipeline):
    """Forces an analysis to call the public methods of the wrapped estimator."""

    def predict(self, X):
        return super().predict(X)


def run_decoding_curve(estimator, X, y, **options):
    options = {"window": 4, "test": None, **_OPTIONS, **options}
    return skneuro.decoding_curve(estimator, X, y, **options).scores


def run_temporal_generalization(estimator, X, y, **options):
    options = {"window": 4, **_OPTIONS, **options}
    return skneuro.temporal_generalization(estimator, X, y, **options).scores


def run_occlusion(estimator, X, y, *, groups=None, sessions=None, **options):
    options = {"window": 4, **_OPTIONS, **options}
    occluder = skneuro.RegionTimeOccluder(estimator, **options)
    return occluder.fit(X, y, groups=groups, sessions=sessions).split_importances_


def run_time_sweep(estimator, X, y, **options):
    options = {"widths": [4], **_OPTIONS, **options}
    return skneuro.time_sweep(estimator, X, y, **options).split_importances


def run_shuffle_test(estimator, X, y, **options):
    options = {"n_repeats": 1, **_OPTIONS, **options}
    result = skneuro.shuffle_test(estimator, X, y, **options)
    return np.array([result.intact, result.train_shuffled, result.both_shuffled])


def run_neuron_counts(estimator, X, y, **options):
    options = {"neuron_counts": [3, 6], "n_resamples": 2, **_OPTIONS, **options}
    return skneuro.score_neuron_counts(estimator, X, y, **options).scores


def run_cross_condition(estimator, X, y, **options):
    conditions = np.arange(len(y)) // 4 % 2
    options = {"n_resamples": 2, "test": None, **_OPTIONS, **options}
    return skneuro.score_cross_condition(estimator, X, y, conditions, **options).scores


def run_pseudo_population(estimator, X, y, **options):
    options = {"window": 4, "n_resamples": 2, "test": None, **_OPTIONS, **options}
    return skneuro.decode_pseudo_population(estimator, [X, X], [y, y], **options).scores


ANALYSES = {
    "decoding_curve": run_decoding_curve,
    "temporal_generalization": run_temporal_generalization,
    "RegionTimeOccluder": run_occlusion,
    "time_sweep": run_time_sweep,
    "shuffle_test": run_shuffle_test,
    "score_neuron_counts": run_neuron_counts,
    "score_cross_condition": run_cross_condition,
    "decode_pseudo_population": run_pseudo_population,
}


def make_noisy_trials(n_trials=64):
    """Return counts of shape (n_trials, 6, 8), whose two classes overlap."""
    y = np.arange(n_trials) % 2
    rates = np.full((n_trials, 6, 8), 10.0)
    rates[y == 1, :2] += 2
    return np.random.default_rng(0).poisson(rates).astype(float), y
