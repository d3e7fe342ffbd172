import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skneuro import ConvolutionalDictionaryLearning, DictionaryDisplay

ONSETS = [-4, 40, 86]
N_TIMES = 100
KERNEL_SIZE = 20


def make_model_and_signals(n_channels, solver="bcomp", onsets=ONSETS):
    """Return a model with a known template, a noisy signal and its true rate."""
    template = np.array(
        [np.roll(np.pad(np.hanning(14), 3), n - 1) for n in range(n_channels)]
    )
    rates = np.zeros((1, n_channels, N_TIMES + 2 * KERNEL_SIZE))
    for onset in np.add(onsets, KERNEL_SIZE):
        rates[0, :, onset : onset + KERNEL_SIZE] += template
    rates = rates[..., KERNEL_SIZE:-KERNEL_SIZE]
    X = np.random.default_rng(0).normal(rates, 0.03)
    model = ConvolutionalDictionaryLearning(
        multichannel=True,
        likelihood="gaussian",
        solver=solver,
        partial_events=True,
        init=template[np.newaxis],
        max_iter=0,
        baseline=0,
        device="cpu",
    )
    return model.fit(X[..., 20:80]), X, rates


@pytest.mark.parametrize("solver", ["bcomp", "dcea"])
@pytest.mark.parametrize("n_channels", [1, 3])
def test_partial_events_are_found_and_reconstructed(n_channels, solver):
    model, X, rates = make_model_and_signals(n_channels, solver)
    events = model.events(X, times=np.arange(N_TIMES) / 10)
    assert_array_equal(events.onset, ONSETS)
    assert_allclose(events.onset_time, np.divide(ONSETS, 10))
    assert_allclose(model.reconstruct(X), rates, atol=0.1)
    score = model.score(X)
    assert score > model.set_params(partial_events=False).score(X)


def test_methods_agree_on_partial_events():
    model, X, _ = make_model_and_signals(3)
    codes, events = model.encode(X), model.events(X)
    assert codes.shape == (1, 1, N_TIMES + 1)
    assert_allclose(codes[0, 0, events.onset + KERNEL_SIZE // 2], events.amplitude)
    assert_allclose(model.inverse_transform(codes), model.reconstruct(X))
    assert_allclose(model.encode(X, onsets=events), codes, atol=1e-3)
    model.set_params(pooling=None)
    assert_allclose(model.transform(X[..., 3:63]), model.encode(X[..., 3:63])[0])
    assert model.get_feature_names_out()[0] == "template0_onset-10"
    display = DictionaryDisplay.from_estimator(model, X)
    assert_array_equal(display.axes_[3].lines[0].get_xdata(), ONSETS)


def test_event_with_less_than_half_inside_is_omitted():
    model, X, _ = make_model_and_signals(3, onsets=[-13, 40])
    assert_array_equal(model.events(X).onset, [40])
