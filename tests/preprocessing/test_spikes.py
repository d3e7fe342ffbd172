import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skneuro import bin_spikes

TRAINS = list(np.sort(np.random.default_rng(0).uniform(0, 100, (3, 2000))))
EVENTS = np.arange(10.0, 100, 10)
BINS = {"bin_size": 0.1, "tmin": 0, "tmax": 1}
TABLE = np.column_stack([np.concatenate(TRAINS), np.repeat([7, 3, 9], 2000)])


@pytest.mark.parametrize("seed", range(10))
def test_equals_integer_arithmetic_with_spikes_on_the_edges(seed):
    rng = np.random.default_rng(seed)
    origin, size = rng.choice([0, 10**7]), rng.choice([1, 10, 25])
    ticks = [origin + rng.integers(0, 5000, size=n) for n in (3000, 0, 1, 200)]
    events = origin + rng.integers(0, 5000, size=12)
    trains = [train / 1000 for train in ticks]
    counts = bin_spikes(
        trains, events / 1000, bin_size=size / 1000, tmin=-0.1, tmax=0.2
    )
    edges = np.arange(-100, 201, size)
    expected = [[np.histogram(t - e, edges - 0.5)[0] for t in ticks] for e in events]
    assert_array_equal(counts.X, expected)
    assert_allclose(counts.times, edges[1:] / 1000)

    frames = bin_spikes(trains, bin_size=size / 1000)
    bins = np.concatenate(ticks) // size
    assert_array_equal(frames.X.sum(axis=1), np.bincount(bins - bins.min()))


def test_layouts_give_equal_counts():
    rng = np.random.default_rng(0)
    times, units = rng.uniform(0, 9, 500), rng.choice(["b", "a", "c"], 500)
    by_name = {name: times[units == name] for name in "abc"}
    flat = bin_spikes(times[:, None], units=pd.Series(units), bin_size=0.5)
    assert flat.units.tolist() == ["a", "b", "c"]
    assert flat.X.shape == (18, 3)
    for layout in by_name, list(by_name.values()), pd.Series(by_name):
        assert_array_equal(bin_spikes(layout, bin_size=0.5).X, flat.X)
    assert_array_equal(by_name["a"], times[units == "a"])


def test_groups_join_overlapping_trials_but_not_touching_ones():
    counts = bin_spikes([[0.15]], [0.7, 0.1, 0.4, 0.9], bin_size=0.1, tmin=0, tmax=0.3)
    assert counts.groups.tolist() == [2, 0, 1, 2]


def test_a_partial_bin_is_left_out():
    assert bin_spikes([[0.1, 1.1]], bin_size=1, tmin=0, tmax=1.5).X.tolist() == [[1]]


def test_empty_result_gives_a_warning():
    with pytest.warns(UserWarning, match="No spike"):
        bin_spikes([[1.0, 2.0]], [5], bin_size=0.1, tmin=0, tmax=1)


def test_events_after_the_last_spike_give_a_warning():
    with pytest.warns(UserWarning, match=r"1 of 2 trials .* far outside"):
        bin_spikes(TRAINS, [50, 150], **BINS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda times: times.astype(np.float32),
        lambda times: (times + 98765.4321) - 98765.4321,
        lambda times: (times + 1.7e9) - 1.7e9,
    ],
    ids=["float32", "shifted", "Unix time"],
)
def test_rounded_times_on_edges_fall_in_the_later_bin(convert):
    train = convert(np.arange(10000, 11000) / 1000)
    frames = bin_spikes([train], bin_size=0.001)
    assert_array_equal(frames.X, np.ones((1000, 1)))
    assert frames.times[0] == pytest.approx(10.001)
    events = convert(np.array([10.123, 10.457, 10.7]))
    trials = bin_spikes([train], events, bin_size=np.float32(0.002), tmin=0, tmax=0.1)
    assert_array_equal(trials.X, np.full((3, 1, 50), 2))
    trials = bin_spikes([train], events, bin_edges=convert(np.array([0, 0.003, 0.1])))
    assert_array_equal(trials.X, [[[3, 97]]] * 3)


def test_custom_edges_equal_numpy_histogram():
    edges = np.array([-1, -0.1, 0, 0.05, 2])
    trials = bin_spikes(TRAINS, EVENTS, bin_edges=edges)
    expected = [[np.histogram(t - e, edges)[0] for t in TRAINS] for e in EVENTS]
    assert_array_equal(trials.X, expected)
    assert_array_equal(trials.times, edges[1:])
    frames = bin_spikes(TRAINS, bin_edges=10 + edges)
    assert_array_equal(frames.X.T, [np.histogram(t, 10 + edges)[0] for t in TRAINS])


def make_object_array(rows):
    array = np.empty((len(rows), len(rows[0])), dtype=object)
    for index in np.ndindex(array.shape):
        array[index] = rows[index[0]][index[1]][:, np.newaxis]
    return array


@pytest.mark.parametrize(
    "convert",
    [
        list,
        make_object_array,
        lambda rows: [[train.tolist() for train in row] for row in rows],
        lambda rows: [
            dict(sorted(enumerate(row), key=lambda item: item[0] * (-1) ** index))
            for index, row in enumerate(rows)
        ],
    ],
    ids=["arrays", "cell array", "lists", "mappings"],
)
def test_nested_trials_equal_trials_cut_from_the_recording(convert):
    rows = [[t[np.abs(t - event) < 2] - event for t in TRAINS] for event in EVENTS]
    nested = bin_spikes(convert(rows), **BINS)
    assert_array_equal(nested.X, bin_spikes(TRAINS, EVENTS, **BINS).X)
    assert len(set(nested.groups)) == len(EVENTS)
    delays = np.linspace(0, 0.5, len(EVENTS))
    realigned = bin_spikes(convert(rows), delays, **BINS)
    assert_array_equal(realigned.X, bin_spikes(TRAINS, EVENTS + delays, **BINS).X)


def make_observed_units(kind, stop):
    """Return units 11 and 42 of TRAINS, of which 42 was observed until ``stop``."""
    trains = [TRAINS[0], TRAINS[1][TRAINS[1] < stop]]
    items = list(zip([11, 42], trains, [100.0, stop]))
    if kind == "neo":
        neo = pytest.importorskip("neo")
        return [
            neo.SpikeTrain(1000 * train, units="ms", t_stop=1000 * end, name=str(unit))
            for unit, train, end in items
        ]
    if kind == "pynapple":
        nap = pytest.importorskip("pynapple")
        return {
            unit: nap.Ts(train, time_support=nap.IntervalSet(0, end))
            for unit, train, end in items
        }
    table = pytest.importorskip("pynwb.misc").Units(name="units")
    for unit, train, end in items:
        # Adjacent intervals are one period of observation.
        intervals = [[0, 10.25], [10.25, end]]
        table.add_unit(id=unit, spike_times=train, obs_intervals=intervals)
    return table if kind == "NWB" else table.to_dataframe()


@pytest.mark.parametrize("kind", ["neo", "pynapple", "NWB", "NWB DataFrame"])
def test_unobserved_time_is_not_counted_as_silence(kind):
    units = make_observed_units(kind, stop=50.5)
    expected = bin_spikes(TRAINS[:2], EVENTS, **BINS).X
    with pytest.warns(UserWarning, match="42.* drops 5 of 9 trials"):
        trials = bin_spikes(units, EVENTS, **BINS)
    assert_array_equal(trials.X, expected[:4])
    assert_array_equal(trials.trial_times, EVENTS[trials.event_index])
    assert list(map(int, trials.units)) == [11, 42]
    with pytest.warns(UserWarning, match="drops 1 of 2 units"):
        trials = bin_spikes(units, EVENTS, unobserved="drop_units", **BINS)
    assert_array_equal(trials.X, expected[:, :1])

    trials = bin_spikes(units, EVENTS, unobserved="nan", **BINS)
    expected = expected.astype(float)
    expected[:, 1][EVENTS[:, np.newaxis] + trials.times > 50.51] = np.nan
    assert_array_equal(trials.X, expected)
    with pytest.warns(UserWarning, match="drops 50 of 100 frames"):
        frames = bin_spikes(units, bin_size=1)
    assert_array_equal(frames.X, bin_spikes(TRAINS[:2], bin_size=1).X[:50])
    with pytest.raises(ValueError, match="drops 1 of 1 trials"):
        bin_spikes(units, [70], **BINS)


def test_frames_of_a_restricted_group_equal_pynapple_counts():
    nap = pytest.importorskip("pynapple")
    group = nap.TsGroup(dict(enumerate(map(nap.Ts, TRAINS))))
    group = group.restrict(nap.IntervalSet([10.25, 60.25], [30.25, 70.25]))
    with pytest.warns(UserWarning, match="drops 60 of 120 frames"):
        frames = bin_spikes(group, bin_size=0.5)
    expected = group.count(0.5)
    assert_array_equal(frames.X, expected.values)
    assert_allclose(frames.times, expected.t + 0.25)
    assert_array_equal(frames.groups, np.repeat([0, 1], [40, 20]))
    frames = bin_spikes(group, bin_size=0.5, unobserved="nan")
    assert_array_equal(frames.groups, np.repeat([0, 1, 2], [40, 60, 20]))
    assert not bin_spikes(TRAINS, bin_size=0.5).groups.any()


@pytest.mark.filterwarnings("error")
def test_default_time_support_does_not_drop_the_outer_trials():
    nap = pytest.importorskip("pynapple")
    train = nap.Ts(np.array([5.1, 5.3, 9.1, 9.2]))
    for units in (train, {0: train}, nap.TsGroup({0: train})):
        trials = bin_spikes(units, nap.IntervalSet([5, 9], [5.5, 9.5]), bin_size=0.25)
        assert trials.X.tolist() == [[[1, 1]], [[2, 0]]]


def test_series_keeps_its_index_and_quantities_are_converted():
    pq = pytest.importorskip("quantities")
    trials = bin_spikes(
        pd.Series([1000 * train * pq.ms for train in TRAINS], index=[7, 3, 9]),
        EVENTS / 60 * pq.min,
        bin_size=100 * pq.ms,
        tmin=pd.Timedelta(0),
        tmax=1000 * pq.ms,
    )
    assert_array_equal(trials.X, bin_spikes(TRAINS, EVENTS, **BINS).X)
    assert trials.units.tolist() == [7, 3, 9]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spike_times": np.array([1.0, 2.0])}, "Give units"),
        ({"spike_times": []}, "no unit"),
        ({"spike_times": [[]]}, "no spike"),
        ({"spike_times": {"a": [1, np.nan]}}, r"\['a'\] contains NaN at index 1"),
        ({"spike_times": [1, 2], "units": [0]}, "for 2 spikes"),
        ({"spike_times": [[0, 1e9]]}, "limit"),
        ({"event_times": [1]}, "tmin and tmax"),
        ({"tmin": 0, "tmax": 0.05}, "No bin"),
        ({"bin_size": None}, "bin_size or bin_edges"),
        ({"bin_size": 0}, "must be positive"),
        ({"bin_edges": [0, 1]}, "cannot be given with bin_size"),
        ({"bin_size": None, "bin_edges": [1, 0]}, "increasing"),
        ({"event_times": np.zeros(60), **BINS}, "hold 1 distinct times"),
        ({"event_times": np.linspace(1, 1.5, 60), **BINS}, "within 0.5 s"),
        ({"spike_times": TABLE}, "one row per spike"),
        ({"spike_times": TABLE[:, :1]}, "one row per spike"),
        ({"spike_times": list(map(tuple, TABLE))}, "one row per spike"),
        ({"spike_times": TABLE.T}, "Row 1 .* repeated integers"),
        ({"spike_times": pd.DataFrame(TABLE)}, "DataFrame without a column"),
        ({"spike_times": [[[1], [2]], [[1]]], **BINS}, "trial 1 has 1 units"),
        (
            {"spike_times": [1000 * TRAINS[0]], "event_times": EVENTS, **BINS},
            "spike_times may be in milliseconds",
        ),
        (
            {"spike_times": TRAINS, "event_times": 1000 * EVENTS, **BINS},
            "event_times may be in milliseconds",
        ),
    ],
)
def test_invalid_input_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        bin_spikes(**{"spike_times": [[1, 2]], "bin_size": 0.1} | changes)


def test_trials_equal_pynapple_tensor():
    nap = pytest.importorskip("pynapple")
    rng = np.random.default_rng(0)
    units = nap.TsGroup(
        {key: nap.Ts(np.sort(rng.uniform(0, 60, 900))) for key in (3, 8, 11)}
    )
    events = nap.Ts(np.array([5.0, 20.0, 41.5]))
    counts = bin_spikes(units, events, bin_size=0.25, tmin=-1, tmax=2)
    trials = nap.IntervalSet(events.t - 1, events.t + 2)
    expected = nap.build_tensor(units, trials, bin_size=0.25).swapaxes(0, 1)
    assert_array_equal(counts.X, expected)
    assert counts.units.tolist() == [3, 8, 11]


def test_every_spike_of_a_real_recording_is_counted(recording):
    data = recording("nelpy_linear_track")
    counts = bin_spikes(data["spike_times"], units=data["spike_unit"], bin_size=0.1)
    totals = np.unique(data["spike_unit"], return_counts=True)[1]
    assert_array_equal(counts.X.sum(axis=0), totals)


@pytest.mark.parametrize("scale", [1000, 30_000])
def test_spikes_and_events_in_the_same_wrong_unit_are_rejected(scale):
    trains = [np.rint(scale * train).astype(np.uint64) for train in TRAINS]
    nested = [[scale * train[train < 3] for train in TRAINS]] * 40
    for arguments, bins in [
        ((trains, scale * EVENTS), BINS),
        ((nested,), BINS),
        ((trains,), {"bin_size": 4}),
    ]:
        with pytest.raises(ValueError, match="milliseconds or samples"):
            bin_spikes(*arguments, **bins)


@pytest.mark.filterwarnings("error")
def test_sparse_or_long_recordings_in_seconds_are_accepted():
    rng = np.random.default_rng(0)
    sparse_trains = list(rng.uniform(0, 7200, (50, 100)))
    assert bin_spikes(sparse_trains, np.arange(60, 7000, 200), **BINS).X.sum() > 0
    assert bin_spikes(sparse_trains, bin_size=1).X.sum() == 5000

    two_days = [np.r_[train, train + 2e5] for train in TRAINS]
    assert bin_spikes(two_days, bin_size=1).X.sum() == 12000

    durations = [pd.to_timedelta(1000 * train, unit="s") for train in TRAINS]
    assert bin_spikes(durations, bin_size=1).X.sum() == 6000
