"""Containers, estimator contracts and global state, for every analysis."""

import sys
from functools import cache

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_info, threadpool_limits

from skneuro import (
    ChannelScaler,
    Flatten,
    LinearDecoder,
    RegionTimeOccluder,
    RNNClassifier,
    decoding_curve,
    temporal_generalization,
    time_sweep,
)
from tests.common.analyses import ANALYSES, OpaquePipeline, make_noisy_trials
from tests.common.containers import (
    LABELED_FRAME_FACTORIES,
    LABELED_TRIAL_FACTORIES,
    TRIAL_FACTORIES,
    make_epochs_array,
)

X, Y = make_noisy_trials()
parametrize_analyses = pytest.mark.parametrize("analysis", ANALYSES)
# Small, noisy data triggers the warnings about statistical power.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@cache
def get_reference_scores(analysis):
    return ANALYSES[analysis](LinearDecoder(), X.copy(), Y)


@parametrize_analyses
@pytest.mark.parametrize("container", TRIAL_FACTORIES)
def test_scores_are_invariant_to_container(analysis, container, tmp_path):
    X_converted = TRIAL_FACTORIES[container](X.copy(), tmp_path)
    actual = ANALYSES[analysis](LinearDecoder(), X_converted, Y)
    assert_allclose(actual, get_reference_scores(analysis), atol=1e-5)


@parametrize_analyses
def test_list_of_epochs_is_aligned_by_channel_name(analysis):
    epochs = make_epochs_array(X)
    runs = [epochs[:30], epochs[30:].reorder_channels(epochs.ch_names[::-1])]
    actual = ANALYSES[analysis](LinearDecoder(), runs, Y)
    assert_allclose(actual, get_reference_scores(analysis))


@parametrize_analyses
def test_nan_is_rejected_with_its_index(analysis):
    X_invalid = X.copy()
    X_invalid[7, 2, 5] = np.nan
    with pytest.raises(ValueError, match=r"NaN at \w+ \d+, \w+ 2, \w+ 5"):
        ANALYSES[analysis](LinearDecoder(), X_invalid, Y)


@pytest.mark.parametrize(
    "container", [name for name in LABELED_TRIAL_FACTORIES if "Tsd" not in name]
)
def test_times_of_the_container_label_the_results(container):
    X_labeled = LABELED_TRIAL_FACTORIES[container](X)
    for analysis in (decoding_curve, temporal_generalization):
        result = analysis(LinearDecoder(), X_labeled, Y, window=4, cv=2)
        assert_allclose(result.times, [-0.02, 0.02])
    sweep = time_sweep(LinearDecoder(), X_labeled, Y, widths=[4], cv=2)
    assert -0.05 <= sweep.times.min() < sweep.times.max() <= 0.02 + 1e-12


@pytest.mark.parametrize(
    "X_labeled",
    [
        *(factory(X) for factory in LABELED_TRIAL_FACTORIES.values()),
        *(factory(X[:, :, 0]) for factory in LABELED_FRAME_FACTORIES.values()),
    ],
    ids=[*LABELED_TRIAL_FACTORIES, *LABELED_FRAME_FACTORIES],
)
def test_channel_labels_name_the_regions(X_labeled):
    occluder = RegionTimeOccluder(LinearDecoder(), cv=2).fit(X_labeled, Y)
    assert [str(name) for name in occluder.region_names_] == list("543210")


class ChannelDroppingMixin:
    """Overrides ``fit``, so that the decoder ignores the first channel."""

    def fit(self, X, y):
        X = np.array(X)
        X[:, 0] = 1
        return super().fit(X, y)


class InvertingMixin:
    """Overrides the prediction methods, so that the two classes are swapped."""

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X):
        return self.make_parent_view().predict_proba(X)[:, ::-1]

    def decision_function(self, X):
        return -self.make_parent_view().decision_function(X)

    def make_parent_view(self):
        parent = object.__new__(type(self).__bases__[-1])
        parent.__dict__ = self.__dict__
        return parent


@parametrize_analyses
@pytest.mark.parametrize("mixin", [ChannelDroppingMixin, InvertingMixin])
@pytest.mark.parametrize(
    "decoder",
    # Calibration on so few trials would flatten the outputs that are compared.
    [
        LinearDecoder(),
        RNNClassifier(hidden_size=8, max_epochs=5, learning_rate=0.03, calibrate=False),
    ],
    ids=["linear", "rnn"],
)
def test_overriding_subclass_is_called(analysis, mixin, decoder):
    run_analysis = ANALYSES[analysis]
    subclass = type("Subclass", (mixin, type(decoder)), {"__module__": __name__})
    overriding_decoder = subclass(**decoder.get_params())

    actual = run_analysis(overriding_decoder, X, Y)
    expected = run_analysis(OpaquePipeline([("decoder", overriding_decoder)]), X, Y)
    assert_allclose(actual, expected, atol=1e-5)
    assert not np.allclose(actual, run_analysis(decoder, X, Y), atol=1e-3)


@parametrize_analyses
def test_stacking_classifier_is_accepted(analysis):
    stack = StackingClassifier([("linear", LinearDecoder()), ("svm", SVC())], cv=2)
    actual = ANALYSES[analysis](stack, X, Y, scoring="accuracy")
    expected = ANALYSES[analysis](
        make_pipeline(Flatten(), stack), X, Y, scoring="accuracy"
    )
    assert_allclose(actual, expected)


@pytest.mark.parametrize("flatten", [False, True])
def test_frozen_estimator_is_scored_without_refitting(flatten):
    X_test, y_test = X[32:], Y[32:]
    X_window = X[:, :, 4:].reshape(64, -1) if flatten else X[:, :, 4:]
    decoder = LinearDecoder().fit(X_window[:32], Y[:32])
    curve = decoding_curve(
        FrozenEstimator(decoder), X_test, y_test, window=4, cv=2, test=None
    )
    assert curve.mean_scores[1] == pytest.approx(decoder.score(X_window[32:], y_test))


def test_frozen_pipeline_is_occluded_like_the_pipeline():
    pipeline = make_pipeline(ChannelScaler(), LinearDecoder()).fit(X[:32], Y[:32])
    actual, expected = (
        RegionTimeOccluder(model, window=4, cv="prefit").fit(X[32:], Y[32:])
        for model in (FrozenEstimator(pipeline), pipeline)
    )
    assert_allclose(actual.importances_, expected.importances_)


@parametrize_analyses
def test_scores_are_invariant_to_pandas_output(analysis):
    pipeline = make_pipeline(ChannelScaler(), Flatten(), LinearDecoder())
    with config_context(transform_output="pandas"):
        actual = ANALYSES[analysis](pipeline, X, Y)
    assert_allclose(actual, ANALYSES[analysis](pipeline, X, Y), atol=1e-9)


@parametrize_analyses
@pytest.mark.parametrize("estimator", [LinearDecoder(), SVC()], ids=["linear", "svm"])
@pytest.mark.parametrize(
    "config", [{"backend": "loky"}, {"require": "sharedmem"}], ids=["loky", "threads"]
)
def test_parallel_run_gives_serial_scores_and_restores_thread_limits(
    analysis, estimator, config
):
    expected = ANALYSES[analysis](estimator, X, Y)
    # Under OMP_NUM_THREADS=1, a leaked limit of one thread would be invisible.
    with threadpool_limits(2), parallel_config(**config):
        actual = ANALYSES[analysis](estimator, X, Y, n_jobs=2)
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}
    assert_allclose(actual, expected, atol=1e-9)


@parametrize_analyses
def test_analysis_runs_without_standard_streams(analysis, monkeypatch):
    expected = get_reference_scores(analysis)
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert_allclose(ANALYSES[analysis](LinearDecoder(), X, Y), expected)
