import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone

from benchmarks.calibration.calibrate_dictionary import (
    NEURON_MODELS,
    has_sequence_in_independent_neurons,
)
from benchmarks.calibration.harness import compute_max_rate
from benchmarks.recording_sequences import (
    compute_event_f1,
    correlate_with_place_fields,
    fit_sequences,
    measure_recovery,
    split_songbird,
)
from skneuro import (
    ConvolutionalDictionaryLearning,
    DictionaryDisplay,
    match_templates,
    template_error,
)
from skneuro.datasets import make_sequences, make_spike_trains
from skneuro.dictionary.bcomp import _solver
from skneuro.dictionary.bcomp._coding import find_events
from skneuro.dictionary.sequences import _search
from skneuro.dictionary.sequences._averaging import refine_sequence


def make_model(n_components="auto", **parameters):
    parameters = {"likelihood": "poisson", "random_state": 0, **parameters}
    return ConvolutionalDictionaryLearning(
        n_components, 20, multichannel=True, **parameters
    )


def make_data(n_times=4000, **parameters):
    defaults = {"n_sequences": 2, "n_members": 14, "duration": 12, "random_state": 0}
    defaults |= {"n_occurrences": 30, "participation": 0.9}
    return make_sequences(30, n_times, **defaults | parameters)


@pytest.fixture(scope="module")
def data():
    return make_data()


@pytest.fixture(scope="module")
def model(data):
    return make_model().fit(data.X)


def test_recovers_sequences_members_and_baselines(data, model):
    assert model.components_.shape == (2, 30, 20)
    assert (model.pvalues_ <= 0.01).all()
    assert compute_event_f1(model, data).min() >= 0.9
    order, _, _ = match_templates(data.templates, model.components_)
    assert_array_equal(model.components_[order].any(axis=2), data.templates.any(axis=2))
    assert_allclose(np.exp(model.baseline_).mean(), 0.005, rtol=0.2)


@pytest.mark.parametrize("solver", ["bcomp", "dcea"])
@pytest.mark.parametrize("likelihood", ["binomial", "poisson", "gaussian"])
def test_every_likelihood_and_solver(data, likelihood, solver):
    X = data.X.clip(0, 1) if likelihood == "binomial" else data.X
    if likelihood == "gaussian":
        X = np.random.default_rng(0).normal(scale=0.15, size=X.shape)
        for _, index, onset in data.events.to_numpy():
            X[0, :, onset : onset + data.templates.shape[2]] += data.templates[index]
    model = make_model(likelihood=likelihood, solver=solver, tol=0.1, batch_size=4)
    model.set_params(n_steps=40, device="cpu").fit(X)
    assert template_error(data.templates, model.components_).max() < 0.6
    assert compute_event_f1(model, type(data)(**data | {"X": X})).min() > 0.85
    constant_error = np.sum((X - X.mean(axis=2, keepdims=True)) ** 2)
    assert np.sum((X - model.reconstruct(X)) ** 2) < 0.98 * constant_error


def test_separates_a_sequence_from_its_reverse():
    data = make_data(n_sequences=1, duration=30)
    X = np.concatenate([data.X, data.X[..., ::-1]], axis=2)
    truth = np.concatenate([data.templates, data.templates[..., ::-1]])
    model = make_model().set_params(kernel_size=40).fit(X)
    assert model.n_components_ == 2
    assert template_error(truth, model.components_).max() < 0.6


def test_gaussian_sequences_have_signs_and_ignore_channel_units():
    rng = np.random.default_rng(0)
    template = np.zeros((10, 20))
    for channel in range(6):
        template[channel, 2 * channel :][:7] = np.hanning(7) * (
            1 if channel == 2 else -1
        )
    X = rng.normal(scale=0.3, size=(1, 10, 4000))
    for onset in range(50, 3900, 97):
        X[0, :, onset : onset + 20] += template
    X[0, 8] *= 1000
    X[0, 9] = 5
    model = make_model(likelihood="gaussian").fit(1e-6 * X)
    assert template_error(template[np.newaxis], model.components_) < 0.2
    assert_allclose(model.event_counts_, [40], atol=2)
    assert_allclose(model.noise_std_[[0, 8]], [0.3e-6, 0.3e-3], rtol=0.1)


def test_few_events_give_no_false_members():
    data = make_sequences(n_times=3000, n_occurrences=12, random_state=0)
    model = fit_sequences(data.X, 40, "poisson", 0)
    assert model.n_components_ == 3
    order, _, _ = match_templates(data.templates, model.components_)
    is_false = model.components_[order].any(axis=2) & ~data.templates.any(axis=2)
    assert is_false.sum() <= 3
    assert compute_event_f1(model, data).mean() >= 0.9


def test_calcium_transients_of_single_neurons_are_no_events(data):
    noise = np.random.default_rng(0).normal(scale=0.05, size=data.X.shape)
    X = lfilter([1], [1, -0.5], data.X) + noise
    model = make_model(likelihood="gaussian").fit(X)
    assert compute_event_f1(model, type(data)(**data | {"X": X})).min() >= 0.9
    assert_allclose(model.event_counts_, 30, rtol=0.1)
    mean_residuals = np.mean(X - model.reconstruct(X), axis=2)
    assert abs(mean_residuals).max() < 1e-3


def test_smooth_noise_does_not_fill_the_first_pursuit_with_events(data, monkeypatch):
    event_counts = []

    def count_events(*args, **kwargs):
        code = find_events(*args, **kwargs)
        event_counts.append(len(code.onset))
        return code

    monkeypatch.setattr(_solver, "find_events", count_events)
    noise = np.random.default_rng(0).normal(scale=0.1, size=data.X.shape)
    make_model(2, likelihood="gaussian").fit(lfilter([1], [1, -0.85], data.X + noise))
    assert 0.5 < event_counts[0] / len(data.events) < 2


def test_threshold_keeps_distinct_templates_that_are_not_significant(data):
    model = make_model(4, threshold=2.0).fit(data.X)
    assert_array_equal(model.pvalues_ <= 0.05, [True, True, False, False])
    assert model.event_counts_.all()
    assert template_error(model.components_[:2], model.components_[2:]).min() > 0.8


def test_one_channel_equals_the_single_channel_model():
    X = make_spike_trains(20, 100, templates=np.hanning(20), random_state=0).X
    model = make_model(1, likelihood="binomial", n_trials=30)
    expected = clone(model).set_params(multichannel=False).fit(X)
    model.fit(X[:, np.newaxis])
    assert_array_equal(model.components_[:, 0], expected.components_)
    assert_array_equal(model.encode(X[:, np.newaxis]), expected.encode(X))


def test_methods_agree_on_trials():
    data = make_data(150, n_trials=30, n_occurrences=1)
    model = make_model().fit(data.X)
    assert compute_event_f1(model, data).min() >= 0.9
    times = np.arange(150) / 50 - 1
    codes, events = model.encode(data.X), model.events(data.X, times=times)
    assert_allclose(
        codes[events.trial, events.template, events.onset], events.amplitude
    )
    assert_allclose(
        events[["onset_time", "peak_time"]], events[["onset", "peak"]] / 50 - 1
    )
    assert_allclose(model.transform(data.X), codes.max(axis=2))
    assert_allclose(model.inverse_transform(codes), model.reconstruct(data.X))
    assert model.get_feature_names_out().tolist() == ["template0", "template1"]
    assert model.score(data.X) > make_model(1).fit(data.X).score(data.X)


def test_known_onsets_and_fixed_templates(data):
    model = make_model(2).fit(data.X, onsets=data.events[data.events.onset <= 3980])
    assert (model.pvalues_ <= 0.01).all()
    assert_array_equal(
        match_templates(data.templates, model.components_)[:2], [[0, 1], [0, 0]]
    )
    fixed = make_model(2, init=model.components_, max_iter=0).fit(data.X)
    assert_allclose(fixed.components_, model.components_)
    assert compute_event_f1(fixed, data).min() >= 0.9


def test_surplus_templates_are_not_significant_and_have_no_events(data):
    with pytest.warns(UserWarning, match="2 of 4 templates have no event"):
        model = make_model(4).fit(data.X)
    assert_array_equal(model.pvalues_ <= 0.05, [True, True, False, False])
    assert set(model.events(data.X).template) == {0, 1}


@pytest.mark.parametrize("solver", ["bcomp", "dcea"])
@pytest.mark.parametrize("background", [0, 0.02])
def test_methods_work_without_a_sequence(solver, background):
    X = make_data(1000, n_sequences=0, background=background).X
    model = make_model(solver=solver).fit(X)
    assert model.components_.shape == (0, 30, 20)
    assert model.events(X).empty
    assert model.transform(X).shape == (1, 0)
    assert_allclose(model.reconstruct(X)[..., 0], X.mean(axis=2), atol=1e-3)
    assert np.isfinite(model.score(X))
    DictionaryDisplay.from_estimator(model, X).figure_.draw_without_rendering()


def test_result_is_invariant_to_dtype_and_n_jobs(data, model):
    X = np.asfortranarray(data.X, dtype=np.float32)
    assert_allclose(make_model(n_jobs=2).fit(X).components_, model.components_)


@pytest.mark.parametrize("n_times", [600, 4000])
@pytest.mark.parametrize("neuron_model", NEURON_MODELS)
def test_independent_neurons_have_no_sequence(neuron_model, n_times):
    outcomes = [
        has_sequence_in_independent_neurons(neuron_model, n_times, seed)
        for seed in range(12)
    ]
    assert np.mean(outcomes) <= compute_max_rate(12)


def test_display_sorts_neurons_by_sequence_and_latency():
    data = make_data(n_sequences=1, jitter=0)
    display = DictionaryDisplay.from_estimator(make_model().fit(data.X), data.X)
    latencies = data.templates[0, display.channel_order_].argmax(axis=1)
    assert_array_equal(latencies[:14], data.latencies[0])
    raster = np.concatenate([line.get_xydata() for line in display.axes_[1].lines])
    bins, rows = raster.astype(int).T
    assert data.X[0, display.channel_order_[rows], bins].sum() == data.X.sum()


@pytest.mark.parametrize(
    ("parameters", "shape", "message"),
    [
        ({}, (5, 500), r"X\[np.newaxis\]"),
        ({}, (1, 5, 50), "too short"),
        ({"multichannel": False}, (1, 5, 500), "requires multichannel=True"),
        ({"init": np.ones((1, 5, 20))}, (1, 5, 500), "cannot be combined"),
        ({}, (1, 10**6, 60), "GB of memory"),
    ],
)
def test_fit_rejects_invalid_input(parameters, shape, message):
    with pytest.raises(ValueError, match=message):
        make_model().set_params(**parameters).fit(np.broadcast_to(np.uint8(0), shape))


def test_events_rejects_other_channels(data, model):
    with pytest.raises(ValueError, match="29 channels"):
        model.events(data.X[:, 1:])


@pytest.mark.gpu
def test_gpu_gives_the_sequences_of_the_cpu(data):
    model = make_model(solver="dcea", tol=0.01, device="cpu")
    expected = clone(model).fit(data.X).components_
    assert_allclose(
        model.set_params(device="cuda").fit(data.X).components_, expected, atol=0.01
    )


def test_sequence_is_found_once_if_its_refinement_keeps_one_neuron(data, monkeypatch):
    def refine_to_one_neuron(*args, is_candidate, **kwargs):
        template = refine_sequence(*args, is_candidate=is_candidate, **kwargs)
        if not is_candidate:
            template[np.flatnonzero(template.any(axis=1))[1:]] = 0
        return template

    monkeypatch.setattr(_search, "refine_sequence", refine_to_one_neuron)
    model = make_model().fit(data.X)
    assert model.n_components_ == 2
    assert model.components_.any(axis=2).sum(axis=1).min() >= 10


@pytest.mark.slow
@pytest.mark.parametrize("background", [0.005, 0.02])
def test_recovery_in_nine_of_ten_seeds(background):
    scores, _ = measure_recovery(40, range(10, 20), background=background)
    assert np.sum(scores >= 0.9) >= 9


@pytest.mark.slow
def test_songbird_has_several_sequences(recording):
    train, _ = split_songbird(recording("songbird_hvc"))
    counts = [fit_sequences(train, 20, "gaussian", s).n_components_ for s in range(10)]
    assert min(counts) >= 2


@pytest.mark.slow
def test_ca1_sequences_follow_place_fields(recording):
    ca1 = recording("ca1_calcium_linear_track")
    model = fit_sequences(ca1["X"].T[np.newaxis], 60, "binomial", 0)
    assert model.event_counts_.min() > 0
    for correlation, n_neurons in correlate_with_place_fields(model, ca1):
        assert correlation > 0.5
        assert n_neurons > 50
