import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

from skneuro.datasets import make_spike_trains


def test_default_simulation():
    data = make_spike_trains(random_state=0)
    assert data.X.shape == (1000, 500)
    assert (data.X.min(), data.X.max()) == (0, 30)
    n = np.arange(50)
    shapes = np.sign(24.5 - n), abs(n - 24.5) - 12.5, np.cos(4 * np.pi * n / 49)
    assert_allclose(data.templates, [h / np.linalg.norm(h) for h in shapes])
    events = data.events
    assert_array_equal(events.groupby(["signal", "template"]).size(), [2] * 3000)
    assert (events.onset.min(), events.onset.max()) == (0, 450)
    assert events.amplitude.between(8, 16).all()
    strongest = events.loc[events.groupby("signal").amplitude.idxmax()]
    assert_array_equal(data.y, strongest.template)


def test_rates_follow_from_the_events():
    data = make_spike_trains(5, 60, templates=[[1, 2, 3], [0, -1, 0]], random_state=0)
    eta = np.full((5, 60), -1.5)
    for signal, template, onset, amplitude in data.events.itertuples(index=False):
        eta[signal, onset : onset + 3] += amplitude * data.templates[template]
    assert_allclose(logit(data.rates), eta, atol=1e-4)


@pytest.mark.parametrize(
    ("likelihood", "variance"),
    [
        ("binomial", lambda rate: rate * (1 - rate)),
        ("poisson", lambda rate: rate),
        ("gaussian", lambda rate: 2.5**2),
    ],
)
def test_noise_has_the_stated_variance(likelihood, variance):
    data = make_spike_trains(100, likelihood=likelihood, random_state=0)
    z = (data.X - 30 * data.rates) / np.sqrt(30 * variance(data.rates))
    assert_allclose([z.mean(), z.std()], [0, 1], atol=0.03)


def test_seed_fixes_the_data():
    first, again, other = (make_spike_trains(3, random_state=s).X for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any()


def test_no_events():
    data = make_spike_trains(3, n_occurrences=0, baseline=0)
    assert data.events.empty
    assert_allclose(data.rates, 0.5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_times": 40}, "do not fit"),
        ({"templates": [[1, 0], [0, 0]]}, "Template 1 is zero"),
        ({"amplitude_range": (3, 1)}, "low <= high"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        make_spike_trains(3, **params)
