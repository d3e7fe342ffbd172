"""Error rates of the tests of templates, of sequences and of fitted rates."""

import warnings
from functools import cache, partial

import numpy as np
from scipy.signal import lfilter

from benchmarks.calibration.harness import ALPHA, Case
from skneuro import ConvolutionalDictionaryLearning, time_rescaling_test
from skneuro.datasets import make_sequences, make_spike_trains

N_TEST_TRIALS = 20
# Each noise model gives the estimator's parameters and a function that draws X.
HOMOGENEOUS_NOISE = {
    "binomial, 30 trials": ({"n_trials": 30}, lambda rng, n: rng.binomial(30, 0.05, n)),
    "binomial, single trials": ({}, lambda rng, n: rng.binomial(1, 0.02, n)),
    "Poisson": ({"likelihood": "poisson"}, lambda rng, n: rng.poisson(0.5, n)),
    "Gaussian": ({"likelihood": "gaussian"}, lambda rng, n: rng.normal(size=n)),
}
NEURON_MODELS = ("Poisson", "bursty", "drifting", "smooth traces")


def fit_quietly(X, seed, *args, **parameters):
    model = ConvolutionalDictionaryLearning(
        *args, random_state=seed, verbose=0, **parameters
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(no event|did not converge)")
        return model.fit(X)


def has_events_in_noise(noise_name, seed):
    parameters, draw_noise = HOMOGENEOUS_NOISE[noise_name]
    X = draw_noise(np.random.default_rng(seed), (40, 500))
    return fit_quietly(X, seed, 1, 20, **parameters).event_counts_.any()


def has_events_of_weak_template(seed):
    # Each event is four to five standard deviations above the noise.
    data = make_spike_trains(
        40, templates=np.hanning(20), amplitude_range=(1.7, 2.1), random_state=seed
    )
    return fit_quietly(data.X, seed, 1, 20, n_trials=30).event_counts_.any()


def make_autoregressive_noise(rng, shape, time_constant):
    decay = np.exp(-1 / time_constant)
    innovations = rng.normal(size=shape) * np.sqrt(1 - decay**2)
    innovations[..., 0] /= np.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], innovations)


def make_independent_neurons(neuron_model, seed, shape=(1, 30, 4000)):
    """Return independent neurons whose rates differ by a factor of up to ten."""
    rng = np.random.default_rng(seed)
    if neuron_model == "smooth traces":
        return make_autoregressive_noise(rng, shape, 30)
    rates = 0.005 * 10 ** rng.random((shape[1], 1)) * np.ones(shape)
    if neuron_model == "bursty":
        # Bursts of five spikes on average decay over four bins.
        decay = np.exp(-1 / 4)
        rates = lfilter([5 * (1 - decay)], [1, -decay], rng.poisson(rates / 3))
    elif neuron_model == "drifting":
        trends = rng.normal(size=(shape[1], 1)) * np.linspace(-1, 1, shape[2])
        rates *= np.exp(trends + make_autoregressive_noise(rng, shape, 500))
    return rng.poisson(rates)


def has_significant_sequence(X, seed):
    likelihood = "gaussian" if X.dtype.kind == "f" else "poisson"
    # The test precedes the solver's iterations, so they are not needed.
    model = fit_quietly(
        X, seed, "auto", 20, multichannel=True, likelihood=likelihood, max_iter=0
    )
    return (model.pvalues_ <= ALPHA).any()


def has_sequence_in_independent_neurons(neuron_model, n_times, seed):
    X = make_independent_neurons(neuron_model, seed, (1, 30, n_times))
    return has_significant_sequence(X, seed)


def has_sequence_among_neurons(neuron_model, n_spikes, seed):
    X = make_independent_neurons(neuron_model, seed)
    sequence = make_sequences(
        *X.shape[1:],
        n_sequences=1,
        n_members=12,
        duration=14,
        n_spikes=n_spikes,
        background=0,
        random_state=seed,
    )
    return has_significant_sequence(X + sequence.X, seed)


@cache
def fit_rate_model():
    """Return true rates with a mean near 0.06, and a model with their templates."""
    data = make_spike_trains(
        1, 1000, amplitude_range=(6, 10), baseline=-3, random_state=0
    )
    model = ConvolutionalDictionaryLearning(
        3, 50, n_trials=data.n_trials, init=data.templates, max_iter=0
    )
    return data.rates, model.fit(data.X)


def is_rate_rejected(rate_model, n_training_trials, passes_count, seed):
    """Estimate rates from training trials, and test them on other trials."""
    rng = np.random.default_rng(seed)
    true_rates, model = fit_rate_model()
    if rate_model == "constant":
        true_rates = np.full_like(true_rates, 0.05)
    counts = rng.binomial(n_training_trials, true_rates)
    if rate_model == "dictionary":
        rates = model.reconstruct(counts, n_trials=n_training_trials)
    else:
        rates = counts.mean() / n_training_trials
    spikes = rng.random((N_TEST_TRIALS, true_rates.size)) < true_rates
    options = {"n_training_trials": n_training_trials} if passes_count else {}
    return (
        time_rescaling_test(spikes, rates, random_state=seed, **options).pvalue <= ALPHA
    )


def iter_cases():
    analysis = "Dictionary events"
    for name in HOMOGENEOUS_NOISE:
        yield Case(
            analysis, f"noise: {name}", partial(has_events_in_noise, name), n_runs=100
        )
    yield Case(analysis, "weak template", has_events_of_weak_template, "power", 50, 0.9)

    analysis = "Sequences"
    for name in NEURON_MODELS:
        for n_times in 4000, 600:
            run = partial(has_sequence_in_independent_neurons, name, n_times)
            yield Case(analysis, f"independent: {name}, {n_times} bins", run)
    for name, n_spikes in (
        ("Poisson", 1.2),
        ("drifting", 1.2),
        ("bursty", 1.2),
        ("bursty", 3),
    ):
        run = partial(has_sequence_among_neurons, name, n_spikes)
        design = f"one sequence, {n_spikes} spikes per neuron: {name}"
        yield Case(analysis, design, run, "power", n_runs=100)

    analysis = "time_rescaling_test"
    for rate_model in "constant", "dictionary":
        for n_trials in 6, 30:
            # A time course from few trials requires n_training_trials.
            is_optional = rate_model == "constant" or n_trials >= 30
            for passes_count in (False, True) if is_optional else (True,):
                design = f"{rate_model} rate from {n_trials} trials"
                design += ", with n_training_trials" * passes_count
                run = partial(is_rate_rejected, rate_model, n_trials, passes_count)
                yield Case(analysis, design, run)
    run = partial(is_rate_rejected, "omitted events", 30, False)
    yield Case(analysis, "rate that omits the events", run, "power", minimum=0.8)
