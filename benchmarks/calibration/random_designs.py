"""Randomly drawn designs, in which the activity is independent of the target.

A *family* fixes one property of the design, and draws all others. The held-out target
and drift processes were written after the default test was fixed.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.calibration.designs import simulate_autoregression


def draw_runs(rng, n, lengths, n_classes=2):
    """Return classes that follow each other in runs of the given lengths."""
    classes = np.arange(len(lengths)) + rng.integers(n_classes)
    return np.repeat(classes % n_classes, lengths)[:n]


def draw_choices(rng, probabilities):
    return (rng.random(len(probabilities)) < probabilities).astype(int)


def draw_balanced_order(rng, n, values):
    return rng.permuted(np.tile(values, (n, 1)), axis=1).ravel()[:n]


def draw_staircase(rng, n):
    """Return the intensities of a two-down, one-up staircase that starts too high."""
    levels = [4.0]
    for draw in rng.random(n - 1):
        levels.append(levels[-1] + (-0.2 if draw < expit(levels[-1]) ** 2 else 0.2))
    return np.array(levels)


def draw_bandit_choices(rng, n):
    """Return the choices of an agent that tracks rewards, which reverse in blocks."""
    is_right_better = draw_runs(rng, n, rng.integers(15, 45, n))
    value, choices = 0.0, []
    for better, draws in zip(is_right_better, rng.random((n, 2))):
        choices.append(int(draws[0] < expit(5 * value)))
        is_rewarded = draws[1] < (0.8 if choices[-1] == better else 0.2)
        value += 0.3 * ((is_rewarded == choices[-1]) - 0.5 - value)
    return np.array(choices)


def make_ramp(n):
    return np.linspace(0, 1, n)


# Integer targets are classes, and those named "angle" are in radians.
TARGETS = {
    "independent": lambda rng, n: rng.permutation(n) % rng.integers(2, 6),
    "unequal classes": lambda rng, n: (rng.permutation(n) % 6 == 0).astype(int),
    "balanced order": lambda rng, n: draw_balanced_order(rng, n, [0, 0, 1, 1]),
    "Markov": lambda rng, n: draw_runs(rng, n, rng.geometric(rng.uniform(0.1, 0.3), n)),
    "random blocks": lambda rng, n: draw_runs(
        rng, n, rng.integers(8, 31, n), rng.integers(2, 4)
    ),
    "equal blocks": lambda rng, n: draw_runs(rng, n, [rng.integers(5, 21)] * n),
    "biased blocks": lambda rng, n: draw_choices(
        rng, 0.2 + 0.6 * draw_runs(rng, n, rng.integers(20, 61, n))
    ),
    "learning": lambda rng, n: draw_choices(rng, 0.15 + 0.75 * make_ramp(n)),
    "disengagement": lambda rng, n: draw_choices(
        rng, 0.8 - 0.6 * (make_ramp(n) > rng.uniform(0.6, 0.85))
    ),
    "continuous": lambda rng, n: rng.normal(size=n),
    "continuous, balanced order": lambda rng, n: draw_balanced_order(
        rng, n, [0, 0.06, 0.25, 0.5, 1]
    ),
    "continuous, AR(1)": lambda rng, n: simulate_autoregression(
        rng, n, rng.uniform(0.5, 0.95)
    ),
    "continuous, trend": lambda rng, n: 3.4 * make_ramp(n) + rng.normal(size=n),
    "continuous, random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "angle, random walk": lambda rng, n: (
        rng.normal(0, rng.uniform(0.1, 0.6), n).cumsum() % (2 * np.pi)
    ),
}
HELD_OUT_TARGETS = {
    "bandit choices": draw_bandit_choices,
    "staircase": draw_staircase,
    "four to six blocks": lambda rng, n: draw_runs(
        rng, n, [n // rng.integers(4, 7) + 1] * 7
    ),
    "sudden learning": lambda rng, n: draw_choices(
        rng, 0.3 + 0.6 * expit(30 * (make_ramp(n) - rng.uniform(0.2, 0.6)))
    ),
    "skewed reaction times": lambda rng, n: np.exp(
        0.5 * simulate_autoregression(rng, n, 0.4) + make_ramp(n) ** 2
    ),
    "laps on a track": lambda rng, n: np.sin(rng.gamma(4, 0.08, n).cumsum()),
}

# Each returns offsets (n, n_channels) in standard deviations of the noise.
DRIFTS = {
    "none": lambda rng, t, loadings: 0 * t * loadings,
    "AR(1)": lambda rng, t, loadings: simulate_autoregression(
        rng, (t * loadings).shape, 0.95
    ),
    "random walk": lambda rng, t, loadings: (
        rng.normal(size=(t * loadings).shape).cumsum(axis=0) * np.sqrt(6 / len(t))
    ),
    "linear": lambda rng, t, loadings: 2 * t * loadings,
    "exponential": lambda rng, t, loadings: (
        2 * np.exp(-rng.uniform(3, 8) * t) * loadings
    ),
    "step": lambda rng, t, loadings: (t > rng.uniform(0.1, 0.9)) * loadings,
}
HELD_OUT_DRIFTS = {
    "slow oscillation": lambda rng, t, loadings: (
        np.sin(rng.uniform(5, 40) * t + rng.uniform(0, 7)) * loadings
    ),
    "switching states": lambda rng, t, loadings: (
        np.c_[draw_runs(rng, len(t), rng.geometric(0.05, len(t)))] * loadings
    ),
    "units that come and go": lambda rng, t, loadings: (
        (np.abs(t - rng.random(len(loadings))) < 0.2) * loadings * 1.5
    ),
}
# These change the distribution of the noise, and not only its mean.
NOISES = ("Gaussian", "drifting variance", "counts with a falling rate")
CONFOUNDS = ("discrete", "continuous", "several continuous")
GROUPS = ("overlapping trials", "time blocks")


@dataclass
class Recording:
    """Trials (n_trials, n_channels, n_times), their targets, and the design."""

    X: np.ndarray
    y: np.ndarray
    is_angle: bool
    metadata: dict[str, Any] = field(default_factory=dict)

    def select_trials(self, rows):
        metadata = {name: values[rows] for name, values in self.metadata.items()}
        return Recording(self.X[rows], self.y[rows], self.is_angle, metadata)


def pick_item(rng, items):
    return list(items)[rng.integers(len(items))]


def draw_recording(
    rng,
    *,
    effect=0.0,
    target=None,
    targets=TARGETS,
    drift=None,
    noise=None,
    n_trials=None,
    n_channels=None,
    n_times=1,
    n_sessions=None,
    shares_schedule=None,
    groups=None,
    confound=None,
    can_sort=True,
):
    """Draw every property that is None, and simulate the recording.

    At the last time point, the mean activity moves by ``effect`` standard deviations of
    the noise per standard deviation of the target. With ``shares_schedule``, all
    sessions have the same targets and the same drift.
    """
    target = target or pick_item(rng, targets)
    draw_targets = (TARGETS | HELD_OUT_TARGETS)[target]
    drift = drift or pick_item(rng, DRIFTS)
    noise = noise or pick_item(rng, NOISES + NOISES[:1] * 3)
    n_trials = n_trials or rng.integers(120, 260)
    n_channels = n_channels or rng.integers(4, 17)
    n_sessions = n_sessions or pick_item(rng, [1, 1, 1, 3])
    if shares_schedule is None:
        shares_schedule = rng.random() < 0.3
    trials_per_target = 3 if groups == "overlapping trials" else 1
    time = np.c_[make_ramp(n_trials * trials_per_target)]

    def draw_session():
        offsets = (DRIFTS | HELD_OUT_DRIFTS)[drift](
            rng, time, rng.normal(size=n_channels)
        )
        y = draw_targets(rng, n_trials).repeat(trials_per_target)
        return y, rng.uniform(0.5, 1.5) * offsets

    sessions = [draw_session() for _ in range(1 if shares_schedule else n_sessions)]
    y, means = map(np.concatenate, zip(*sessions * (n_sessions // len(sessions))))
    rows = np.arange(len(y))
    metadata = {"sessions": rows // len(time)} if n_sessions > 1 else {}
    if groups == "overlapping trials":
        metadata["groups"] = rows // trials_per_target
        means += rng.normal(size=means.shape)[metadata["groups"]]
    elif groups == "time blocks":
        metadata["groups"] = rows // (n_trials // 20)

    is_angle = target.startswith("angle")
    signal = np.cos(y) if is_angle else (y == y.max()) if y.dtype.kind == "i" else y
    signal = (signal - signal.mean()) / signal.std()
    if confound is not None:
        metadata["confounds"], drive = draw_confounds(rng, confound, signal)
        means += np.outer(drive, rng.normal(0.5, 0.3, n_channels))
    means = np.repeat(means[..., np.newaxis], n_times, axis=2)
    direction = rng.choice([-1, 1], n_channels) / np.sqrt(n_channels)
    means[..., -1] += effect * np.outer(signal, direction)
    gains = np.tile(7 ** (0.5 - time), (n_sessions, 1))[..., np.newaxis]
    if noise == "counts with a falling rate":
        X = rng.poisson(4 * gains * np.exp(means / 2)).astype(float)
    else:
        std = np.sqrt(gains) if noise == "drifting variance" else 1
        X = means + std * rng.normal(size=means.shape)

    recording = Recording(X, y, is_angle, metadata)
    if can_sort and rng.random() < 0.25:
        metadata["trial_times"] = rows
        return recording.select_trials(np.argsort(y, kind="stable"))
    return recording


def draw_confounds(rng, kind, signal):
    """Return confounds that go with the target, and their effect on the activity."""
    values = 0.7 * signal + rng.normal(size=len(signal))
    if kind == "discrete":
        values = np.digitize(values, [-1, 0, 1]) - 1.5
    if kind != "several continuous":
        return values, 1.5 * np.tanh(values)
    # The activity follows a product, which no column shows by itself.
    columns = rng.normal(size=(len(signal), 4))
    columns[:, 0] = np.sign(columns[:, 1]) * values
    return columns, np.clip(columns[:, 0] * columns[:, 1], -3, 3)
