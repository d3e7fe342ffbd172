import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

from skneuro import LinearDecoder, decoding_curve
from skneuro._core.containers import get_axis_labels
from skneuro._core.epochs import get_trial_spans
from skneuro._core.validation import check_data

Y = np.random.default_rng(0).permutation(np.arange(40) % 2)
TRANSFORMS = {
    "samples": lambda epochs: epochs,
    "decimated": lambda epochs: epochs.decimate(2, verbose="error"),
    "TFR": lambda epochs: epochs.compute_tfr("morlet", [10, 20], n_cycles=2, decim=3),
    "spectrum": lambda epochs: epochs.compute_psd(fmin=10, fmax=20),
}


def make_mne_epochs(stride=150, amplitude=0, labels=Y):
    """Return 1 s trials at 100 Hz. In class 1, Cz has 20 Hz in the second half."""
    starts = 10 + stride * np.arange(40)
    data = np.random.default_rng(0).normal(size=(2, starts[-1] + 110))
    burst = amplitude * np.sin(2 * np.pi * 0.2 * np.arange(50))
    data[1, starts[labels == 1, np.newaxis] + np.arange(50, 100)] += burst
    raw = mne.io.RawArray(data, mne.create_info(["Fz", "Cz"], 100, "eeg"))
    events = np.column_stack([starts, 0 * labels, labels])
    return mne.Epochs(raw, events, tmin=0, tmax=0.99, baseline=None, preload=True)


def test_frequencies_of_a_tfr_are_channels():
    power = TRANSFORMS["TFR"](make_mne_epochs(amplitude=3))
    times, names = get_axis_labels(power)
    assert names == ["Fz 10 Hz", "Fz 20 Hz", "Cz 10 Hz", "Cz 20 Hz"]
    assert_array_equal(check_data(power)[:, 2], power.get_data()[:, 1, 0])
    assert_array_equal(check_data([power[:5], power[5:]]), check_data(power))
    curve = decoding_curve(LinearDecoder(), power, Y, window=11, random_state=0)
    assert_allclose(curve.times, times[[10, 21, 32]])
    assert curve.significant.tolist() == [False, True, True]


def test_spectrum_decodes_with_channels_matched_by_name():
    spectrum = TRANSFORMS["spectrum"](make_mne_epochs(amplitude=3))
    model = LinearDecoder().fit(spectrum[:30], Y[:30])
    assert model.score(spectrum[30:].reorder_channels(["Cz", "Fz"]), Y[30:]) == 1
    items = [spectrum[index] for index in range(len(spectrum))]
    assert cross_val_score(model, items, Y, cv=2).min() > 0.9
    assert decoding_curve(model, spectrum, Y, random_state=0).significant.all()


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        (lambda epochs: epochs.average(), TypeError, "EvokedArray, which holds no"),
        (lambda epochs: epochs.compute_psd().average(), TypeError, "no single trials"),
        (
            lambda epochs: epochs.compute_psd("welch", n_fft=20, average=False),
            ValueError,
            "tapers or segments",
        ),
    ],
)
def test_error_names_an_unsupported_mne_object(transform, error, message):
    with pytest.raises(error, match=message):
        check_data(transform(make_mne_epochs()))


@pytest.mark.parametrize("name", ["samples", "decimated", "TFR"])
@pytest.mark.parametrize(("stride", "expected"), [(150, 0), (100, 0), (60, 1), (30, 3)])
def test_spans_give_the_number_of_overlapping_trials(name, stride, expected):
    spans = get_trial_spans(TRANSFORMS[name](make_mne_epochs(stride)))
    assert np.sum(spans[1:, 0] < spans[0, 1]) == expected


def test_response_that_a_block_of_trials_shares_is_no_overlap():
    epochs = make_mne_epochs(amplitude=10, labels=np.sort(Y))
    starts, stops = get_trial_spans(TRANSFORMS["TFR"](epochs)).T
    assert (stops[:-1] < starts[1:]).all()


@pytest.mark.parametrize("name", TRANSFORMS)
def test_spans_give_the_recording_order(name):
    order = np.random.default_rng(0).permutation(40)
    spans = get_trial_spans(TRANSFORMS[name](make_mne_epochs())[order])
    assert_array_equal(spans[:, 0].argsort(), order.argsort())
