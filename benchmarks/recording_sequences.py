"""Sequences in simulations, in songbird HVC and in CA1.

Prints the figures of the validation page; name sections to run only those:

    SKNEURO_DATA=path/to/recordings python -m benchmarks.recording_sequences [songbird]
"""

import os
import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.stats import sem, spearmanr

from skneuro import ConvolutionalDictionaryLearning, match_templates
from skneuro.datasets import make_sequences

MAX_ONSET_ERROR = 3
N_SONGBIRD_TRAINING_FRAMES = 499
# Like seqNMF, these keep every template and weak events, also at the ends of the data.
UNTESTED_PARAMETERS = {"threshold": 1.0, "partial_events": True}
# The kernel size and the parameters of make_sequences.
SIMULATIONS = [
    (40, {"background": 0.005}),
    (40, {"background": 0.02}),
    (40, {"background": 0.04}),
    (40, {"background": 0.06}),
    (40, {"n_channels": 30, "n_members": 10}),
    (40, {"n_channels": 20}),
    (40, {"n_channels": 200, "n_sequences": 6, "background": 0.01}),
    (40, {"n_times": 4000, "n_occurrences": 12}),
    (40, {"n_times": 2000, "n_occurrences": 8}),
    (40, {"n_times": 200, "n_trials": 40, "n_occurrences": 1}),
    (100, {"duration": 80, "jitter": 2.0}),
]


def fit_sequences(X, kernel_size, likelihood, seed, **parameters):
    model = ConvolutionalDictionaryLearning(
        "auto", kernel_size, multichannel=True, likelihood=likelihood, random_state=seed
    )
    return model.set_params(**parameters).fit(X)


def compute_event_f1(model, data):
    """Return the F1 of each true sequence's events; a missing sequence has 0."""
    n_missing = max(len(data.templates) - model.n_components_, 0)
    templates = np.pad(model.components_, [(0, n_missing), (0, 0), (0, 0)])
    order, shifts, _ = match_templates(data.templates, templates)
    events = model.events(data.X)
    scores = []
    for index, expected in data.events.groupby("template"):
        detected = events[events.template == order[index]]
        is_unmatched = np.ones(len(detected), dtype=bool)
        onsets = detected.onset.to_numpy() + shifts[index]
        for trial, onset in zip(expected.trial, expected.onset):
            is_match = is_unmatched & (detected.trial.to_numpy() == trial)
            is_match &= abs(onsets - onset) <= MAX_ONSET_ERROR
            is_unmatched[np.flatnonzero(is_match)[:1]] = False
        scores.append(2 * np.sum(~is_unmatched) / (len(detected) + len(expected)))
    return np.array(scores)


def measure_recovery(kernel_size, seeds, **parameters):
    """Return, for each seed, the lowest F1 and the number of templates."""
    results = []
    for seed in seeds:
        data = make_sequences(random_state=seed, **parameters)
        model = fit_sequences(data.X, kernel_size, "poisson", seed)
        results.append((compute_event_f1(model, data).min(), model.n_components_))
    return np.transpose(results)


def compute_explained_power(X, reconstruction):
    """Return seqNMF's measure of explained variance, which does not center ``X``."""
    return 1 - np.sum((X - reconstruction) ** 2) / np.sum(X**2)


def split_songbird(recording):
    return np.split(recording["X"][np.newaxis], [N_SONGBIRD_TRAINING_FRAMES], axis=2)


def correlate_with_place_fields(model, recording):
    """Return, per running direction, the best template's Spearman r and neuron count.

    r relates a neuron's latency to how far along the run it fires. The best template
    has the most neurons with at least five events in that direction.
    """
    position = recording["position"].astype(float)
    velocity = np.gradient(uniform_filter1d(position, 9))
    results = []
    for direction in 1, -1:
        is_running = direction * velocity > 0.15
        events = recording["X"][is_running]
        counts = events.sum(axis=0)
        centers = direction * position[is_running] @ events / np.maximum(counts, 1)
        is_member = model.components_.any(axis=2) & (counts >= 5)
        best = is_member.sum(axis=1).argmax()
        latencies = model.components_[best, is_member[best]].argmax(axis=1)
        results.append(
            (spearmanr(latencies, centers[is_member[best]])[0], len(latencies))
        )
    return results


def load_recording(name):
    return np.load(Path(os.environ["SKNEURO_DATA"]) / f"{name}.npz")


def report_simulations():
    for kernel_size, parameters in SIMULATIONS:
        scores, n_templates = measure_recovery(kernel_size, range(10, 20), **parameters)
        print(parameters, np.sort(scores).round(2), n_templates.astype(int), flush=True)


def measure_songbird_power(train, test, seed, **parameters):
    """Return the numbers of templates and of test events, and the explained power."""
    model = fit_sequences(train, 20, "gaussian", seed, **parameters)
    power = compute_explained_power(test, model.reconstruct(test))
    return model.n_components_, len(model.events(test)), power


def measure_seqnmf_power(train, test, seed, n_components):
    """Like `measure_songbird_power`; events are activations over 1% of the largest."""
    from benchmarks.bench_dictionary import import_seqnmf

    seqnmf = import_seqnmf()
    np.random.seed(seed)  # noqa: NPY002 (seqnmf draws from the global generator)
    options = {"K": n_components, "L": 20, "max_iter": 60}
    W = seqnmf(train[0], Lambda=0.005, **options)[0]
    _, H, _, _, power = seqnmf(
        test[0], Lambda=0, W_init=W, W_fixed=True, shift=False, **options
    )
    return W.any(axis=(0, 2)).sum(), np.sum(H / H.max() > 0.01), power


def report_songbird():
    train, test = split_songbird(load_recording("songbird_hvc"))
    for measure_power, parameters in [
        (measure_songbird_power, {}),
        (measure_songbird_power, {"partial_events": True}),
        (measure_songbird_power, UNTESTED_PARAMETERS | {"n_components": 3}),
        (measure_songbird_power, UNTESTED_PARAMETERS | {"n_components": 10}),
        (measure_seqnmf_power, {"n_components": 3}),
        (measure_seqnmf_power, {"n_components": 10}),
    ]:
        results = [measure_power(train, test, s, **parameters) for s in range(10)]
        n_templates, n_events, powers = np.transpose(results)
        print(
            f"{measure_power.__name__} {parameters}: {np.sort(n_templates)} templates, "
            f"{n_events.min():.0f} to {n_events.max():.0f} events, "
            f"{powers.mean():.3f} (standard error {sem(powers):.3f})"
        )


def report_ca1():
    recording = load_recording("ca1_calcium_linear_track")
    model = fit_sequences(recording["X"].T[np.newaxis], 60, "binomial", 0)
    print(model.event_counts_, correlate_with_place_fields(model, recording))


def main():
    sections = {
        "simulations": report_simulations,
        "songbird": report_songbird,
        "ca1": report_ca1,
    }
    for name in sys.argv[1:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
