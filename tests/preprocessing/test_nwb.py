from datetime import UTC, datetime

import numpy as np
import pynwb
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pynwb.testing.mock.ecephys import mock_ElectricalSeries
from pynwb.testing.mock.ophys import mock_RoiResponseSeries

from skneuro import bin_spikes, make_epochs, make_lagged_frames

TRAINS = list(np.sort(np.random.default_rng(0).uniform(0, 100, (2, 2000))))
EVENTS = np.arange(5.0, 100, 10)
BINS = {"bin_size": 0.5, "tmin": 0, "tmax": 1}
# They overlap, are not sorted, and affect the trials at 25, 35 and 65 s.
INVALID_INTERVALS = [(65.6, 65.7), (20.0, 30.0), (28.0, 40.0)]
VALID_EVENTS = [0, 1, 4, 5, 7, 8, 9]


def make_file(invalid_intervals=INVALID_INTERVALS, stops=None):
    nwb = pynwb.NWBFile("test", "test", datetime(2020, 1, 1, tzinfo=UTC))
    for unit, train in enumerate(TRAINS):
        columns = {} if stops is None else {"obs_intervals": [[0.0, stops[unit]]]}
        nwb.add_unit(spike_times=train, **columns)
    for start, stop in invalid_intervals:
        nwb.add_invalid_time_interval(start, stop)
    nwb.add_trial(5.0, 6.0)
    return nwb


def add_ramp(nwb, has_timestamps=False):
    """Add a series at 10 Hz whose value is the time."""
    times = np.arange(1000) / 10
    clock = {"timestamps": times} if has_timestamps else {"rate": 10.0}
    series = pynwb.TimeSeries(name="ramp", data=times, unit="s", **clock)
    nwb.create_processing_module("signals", "signals").add(series)
    return series


@pytest.mark.parametrize("unobserved", ["drop", "drop_units"])
def test_spike_trials_in_invalid_times_are_dropped(unobserved):
    with pytest.warns(UserWarning, match="invalid_times drops 3 of 10 trials"):
        trials = bin_spikes(make_file().units, EVENTS, unobserved=unobserved, **BINS)
    assert trials.event_index.tolist() == VALID_EVENTS
    assert_array_equal(trials.X, bin_spikes(TRAINS, EVENTS[VALID_EVENTS], **BINS).X)


def test_invalid_bins_can_be_nan():
    trials = bin_spikes(make_file().units, EVENTS, unobserved="nan", **BINS)
    expected = bin_spikes(TRAINS, EVENTS, **BINS).X.astype(float)
    expected[2:4] = expected[6, :, 1] = np.nan
    assert_array_equal(trials.X, expected)


@pytest.mark.filterwarnings("ignore:.*drops")
def test_invalid_times_combine_with_observation_intervals():
    units = make_file(stops=[100.0, 80.0]).units
    assert bin_spikes(units, EVENTS, **BINS).event_index.tolist() == VALID_EVENTS[:-2]
    trials = bin_spikes(units, EVENTS, unobserved="drop_units", **BINS)
    assert (trials.event_index.tolist(), trials.units.tolist()) == (VALID_EVENTS, [0])


def test_lags_do_not_cross_invalid_times():
    with pytest.warns(UserWarning, match="drops 21 of 100 frames"):
        frames = bin_spikes(make_file().units, bin_size=1)
    assert_array_equal(frames.groups, np.repeat([0, 1, 2], [20, 25, 34]))
    expected_times = np.r_[3:21, 43:66, 69:101]
    for lagged in (
        make_lagged_frames(frames, 2),
        make_lagged_frames(frames, 2, groups=np.zeros(79)),
        make_lagged_frames(frames.X, 2, groups=frames.groups),
    ):
        assert_array_equal(frames.times[lagged.frame_index], expected_times)


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_epochs_and_controls_avoid_invalid_times(has_timestamps):
    series = add_ramp(make_file(), has_timestamps)
    with pytest.warns(UserWarning, match="3 of 10 trials .* invalid_times"):
        trials = make_epochs(
            series, EVENTS, tmin=0, tmax=1, n_controls=30, random_state=0
        )
    assert trials.event_index[trials.y == 1].tolist() == VALID_EVENTS
    assert_allclose(trials.X[:, 0], trials.trial_times[:, np.newaxis] + trials.times)
    for start, stop in INVALID_INTERVALS:
        assert not ((start <= trials.X) & (stop > trials.X)).any()


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_invalid_times_can_extend_beyond_the_series(has_timestamps):
    series = add_ramp(make_file([(-5.0, 10.0), (90.0, 1e30)]), has_timestamps)
    with pytest.warns(UserWarning, match="2 of 10 trials"):
        trials = make_epochs(series, EVENTS, tmin=0, tmax=1)
    assert trials.event_index.tolist() == list(range(1, 9))
    with pytest.raises(ValueError, match="All of recording"):
        make_epochs(add_ramp(make_file([(0.0, 100.0)])), EVENTS, tmin=0, tmax=1)


@pytest.mark.parametrize(
    ("make_series", "attribute"),
    [(mock_RoiResponseSeries, "rois"), (mock_ElectricalSeries, "electrodes")],
)
def test_transposed_series_is_rejected(make_series, attribute):
    series = make_series(data=np.ones((10, 5)), rate=1.0)
    assert make_epochs(series, [1], tmin=0, tmax=1).X.shape == (1, 5, 2)
    series.fields["data"] = series.data.T
    with pytest.raises(ValueError, match=f"for 5 {attribute}, so it is transposed"):
        make_epochs(series, [1], tmin=0, tmax=1)


def test_error_says_that_the_file_is_closed(tmp_path):
    nwb = make_file()
    add_ramp(nwb)
    with pynwb.NWBHDF5IO(tmp_path / "session.nwb", "w") as io:
        io.write(nwb)
    with pynwb.NWBHDF5IO(tmp_path / "session.nwb") as io:
        nwb = io.read()
        with pytest.warns(UserWarning, match="drops 3 of 10 trials"):
            bin_spikes(nwb.units, EVENTS, **BINS)
        assert len(bin_spikes(TRAINS, nwb.trials["start_time"], **BINS).X) == 1
    series = nwb.processing["signals"]["ramp"]
    with pytest.raises(ValueError, match=r"spike_times is .* closed"):
        bin_spikes(nwb.units, EVENTS, **BINS)
    with pytest.raises(ValueError, match=r"event_times is .* closed"):
        bin_spikes(TRAINS, nwb.trials["start_time"], **BINS)
    for recording in (series, series.data):
        with pytest.raises(ValueError, match=r"recording is .* closed"):
            make_epochs(recording, EVENTS, sfreq=10, tmin=0, tmax=1)


def test_error_names_the_object_to_pass():
    nwb = make_file()
    add_ramp(nwb)
    with pytest.raises(ValueError, match="spike_times is None"):
        bin_spikes(None, EVENTS, **BINS)
    for container in (nwb, nwb.trials):
        with pytest.raises(ValueError, match=r"such as nwb\.units"):
            bin_spikes(container, EVENTS, **BINS)
    with pytest.raises(ValueError, match="event_times is the NWB TimeIntervals"):
        bin_spikes(nwb.units, nwb.trials, **BINS)
    for container in (nwb, nwb.processing["signals"]):
        with pytest.raises(ValueError, match=r"that it holds: \['ramp'\]"):
            make_epochs(container, EVENTS, tmin=0, tmax=1)
