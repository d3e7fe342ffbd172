"""Estimators combined with those of scikit-learn, imbalanced-learn and MNE."""

import mne
import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import Pipeline as SamplingPipeline
from imblearn.under_sampling import RandomUnderSampler
from mne.decoding import (
    CSP,
    SlidingEstimator,
    UnsupervisedSpatialFilter,
    cross_val_multiscore,
)
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from skneuro import (
    ChannelScaler,
    Flatten,
    LinearDecoder,
    RNNClassifier,
    decoding_curve,
)
from tests.common.estimators import (
    CLASSIFIERS,
    COUNT_ESTIMATORS,
    PREDICTORS,
    TRIAL_ESTIMATORS,
    fit_estimator,
    make_estimator,
    make_metadata,
    make_trials,
)

X, Y = make_trials(64)
GROUPS = np.arange(64) // 8


class SpyKFold(GroupKFold):
    """Records the number of groups in each call."""

    group_counts = []

    def split(self, X, y=None, groups=None):
        self.group_counts.append(len(set(groups)))
        return super().split(X, y, groups)


@pytest.fixture
def group_counts():
    SpyKFold.group_counts.clear()
    return SpyKFold.group_counts


@pytest.mark.parametrize("name", [*TRIAL_ESTIMATORS, "MeanImage"])
def test_nested_search_by_group_over_a_pipeline(name, group_counts):
    estimator = make_estimator(name)
    data = X
    input_steps = []
    if name == "MeanImage":
        input_steps = [("movie", FunctionTransformer(lambda X: X[:, np.newaxis]))]
    elif name == "ConvolutionalDictionaryLearning":
        # It ignores a signal's level, so here the classes differ by one event.
        estimator.set_params(n_events=1)
        data = X + 200 * np.multiply.outer(Y, np.eye(6, 8))
    output_steps = [] if name in PREDICTORS else [("decoder", LinearDecoder())]
    # Counts cannot be standardized.
    scaler = FunctionTransformer() if name in COUNT_ESTIMATORS else ChannelScaler()
    steps = [("scale", scaler), *input_steps, ("step", estimator), *output_steps]
    pipeline = Pipeline(steps)
    search = GridSearchCV(
        pipeline,
        {"scale": [scaler, "passthrough"]},
        cv=SpyKFold(2),
        error_score="raise",
    )
    params = {"groups": GROUPS, **make_metadata(estimator, 64)}
    with config_context(enable_metadata_routing=True):
        result = cross_validate(search, data, Y, cv=GroupKFold(2), params=params)
    assert group_counts == [4, 4]
    assert result["test_score"].min() > (0.9 if is_classifier(pipeline) else 0.5)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_after_a_sampler(name):
    estimator = make_estimator(name)
    steps = [
        ("flatten", Flatten()),
        ("sample", RandomUnderSampler(random_state=0)),
        ("restore", FunctionTransformer(lambda flat: flat.reshape(-1, 6, 8))),
        ("step", estimator),
    ]
    params = {
        f"step__{key}": value for key, value in make_metadata(estimator, 40).items()
    }
    assert (
        SamplingPipeline(steps).fit(X[:40], Y[:40], **params).score(X[40:], Y[40:]) == 1
    )


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_calibrated_classifier(name):
    estimator = make_estimator(name)
    calibrated = CalibratedClassifierCV(estimator, cv=2)
    proba = calibrated.fit(
        X[:40], Y[:40], **make_metadata(estimator, 40)
    ).predict_proba(X[40:])
    assert proba[np.arange(24), Y[40:]].mean() > 0.8


@pytest.mark.parametrize(
    "decoder", [LinearDecoder(), RNNClassifier(max_epochs=3, random_state=0)]
)
def test_decoding_curve_equals_mne_sliding_estimator(decoder):
    noisy = X[:, :, :3] + np.random.default_rng(0).normal(scale=40, size=(64, 6, 3))
    curve = decoding_curve(decoder, noisy, Y, cv=2, scoring="accuracy", test=None)
    sliding = SlidingEstimator(decoder, scoring="accuracy", verbose=False)
    assert_allclose(
        curve.scores,
        cross_val_multiscore(sliding, noisy, Y, cv=curve.folds, verbose=False),
    )


def test_mne_pipeline_receives_trials():
    X_noise = np.random.default_rng(2).normal(size=(64, 6, 40))
    X_noise[Y == 1, 0] *= 2
    pipeline = make_pipeline(
        UnsupervisedSpatialFilter(PCA(4)), CSP(2), LinearDiscriminantAnalysis()
    )
    with mne.use_log_level("ERROR"):
        curve = decoding_curve(pipeline, X_noise, Y, window=40, cv=2, test=None)
        expected = cross_val_score(pipeline, X_noise, Y, cv=curve.folds)
    assert_allclose(curve.scores[:, 0], expected)
    assert expected.mean() > 0.9


def test_stimulus_channel_is_rejected():
    info = mne.create_info(list("abcdef"), 100, ["eeg"] * 5 + ["stim"])
    with pytest.raises(ValueError, match=r"'f' .* holds the labels"):
        LinearDecoder().fit(mne.EpochsArray(X, info, verbose=False), Y)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_sparse_data_frame_is_accepted_or_named_in_the_error(name):
    frame = pd.DataFrame(X[:, :, 0], columns=list("abcdef"))
    sparse_frame = frame.astype(pd.SparseDtype(float, 0))
    if get_tags(make_estimator(name)).input_tags.sparse:
        assert fit_estimator(name, sparse_frame, Y).score(sparse_frame, Y) == 1
    else:
        with pytest.raises(TypeError, match="Sparse data"):
            fit_estimator(name, sparse_frame, Y)
