"""Epochs that share samples, and trials that a prefit decoder was trained on."""

import mne
import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import skneuro
from skneuro import LinearDecoder, RegionTimeOccluder, decoding_curve
from skneuro._core.hashing import find_training_trials


def make_epochs(onsets, **options):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(3, onsets.max() + 100))
    raw = mne.io.RawArray(signal, mne.create_info(3, 100.0, "eeg"), verbose=False)
    events = np.column_stack([onsets, 0 * onsets, 1 + rng.permutation(len(onsets)) % 2])
    options |= {"tmin": 0, "tmax": 0.39, "preload": True, "verbose": "error"}
    return mne.Epochs(raw, events, baseline=(0, 0.1), **options)


CROPS = (np.arange(0, 6000, 100)[:, np.newaxis] + [0, 10, 25]).ravel()
CHAIN = np.arange(400) * 15


@pytest.mark.parametrize("cv", [5, KFold(5)])
@pytest.mark.parametrize("decim", [1, 4])
@pytest.mark.parametrize("onsets", [CROPS, CHAIN], ids=["crops", "chain"])
def test_no_training_epoch_overlaps_a_test_epoch(onsets, decim, cv):
    epochs = make_epochs(onsets, decim=decim)
    if decim > 1:
        epochs = make_epochs(4 * (onsets // 4), decim=decim)
    if cv == 5:
        epochs = epochs[np.random.default_rng(0).permutation(len(epochs))]
    starts, _, y = epochs.events.T
    curve = decoding_curve(LinearDecoder(), epochs, y, window=10, cv=cv, test=None)
    for train, test in curve.folds:
        distances = np.abs(starts[:, np.newaxis] - starts[test]).min(axis=1)
        assert set(train) == set(np.flatnonzero(distances >= 40))
        assert len(train) > 0.65 * len(y)


def test_splitter_that_leaves_no_separate_epochs_is_refused():
    epochs = make_epochs(np.arange(100))
    cv = KFold(2, shuffle=True, random_state=0)
    with pytest.raises(ValueError, match="The epochs overlap"):
        decoding_curve(LinearDecoder(), epochs, epochs.events[:, 2], cv=cv)


@pytest.mark.parametrize("kind", ["placeholders", "adjacent", "runs", "sessions"])
def test_epochs_without_shared_samples_are_all_trained_on(kind):
    epochs = make_epochs(np.arange(60) * 40)
    y, options = epochs.events[:, 2], {}
    if kind == "placeholders":
        response = 10 * np.sin(np.arange(40) / 8)
        epochs = mne.EpochsArray(
            epochs.get_data() + response, epochs.info, verbose=False
        )
    elif kind != "adjacent":
        epochs, y = [epochs, epochs], np.tile(y, 2)
        options = {"sessions": np.arange(120) // 60} if kind == "sessions" else {}
    curve = decoding_curve(LinearDecoder(), epochs, y, window=40, test=None, **options)
    assert all(len(train) + len(test) == len(y) for train, test in curve.folds)


@pytest.mark.parametrize(
    "decoder",
    [
        LinearDecoder(),
        make_pipeline(skneuro.ChannelScaler(), skneuro.KernelDecoder()),
        skneuro.PoissonDecoder(),
        skneuro.LinearRegressor(),
        skneuro.RNNClassifier(max_epochs=1),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The intact model is at chance")
def test_prefit_decoder_refuses_its_training_trials(decoder):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(3, size=(120, 4, 5)), np.arange(120) % 2
    occluder = RegionTimeOccluder(decoder.fit(X[:60], y[:60]), cv="prefit")
    with pytest.raises(ValueError, match="trained on 30 of these 90 trials"):
        occluder.fit(X[30:], y[30:])
    assert occluder.fit(X[60:], y[60:]).importances_.shape == (4, 1)


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_patterns_that_recur_in_sparse_frames_are_not_training_trials(rate, convert):
    X = 1.0 * (np.random.default_rng(0).random((4000, 80)) < rate)
    model = LinearDecoder().fit(convert(X[:2000]), np.arange(2000) % 2)
    assert not find_training_trials(model, X[2000:]).any()
    # At the lowest rate, almost every frame is a pattern that recurs.
    assert find_training_trials(model, X[:2000].astype(np.float32)).any() == (
        rate > 0.002
    )
