import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skneuro import make_epochs

# Channel 0 holds the frame's own index, so a trial shows where it was cut.
RAMP = np.arange(6000.0)[:, np.newaxis] * [1, -1]
SPAN = {"tmin": -1, "tmax": 0.5}


def test_trials_equal_mne_epochs():
    mne = pytest.importorskip("mne")
    recording = np.random.default_rng(0).normal(size=(2000, 3))
    raw = mne.io.RawArray(recording.T, mne.create_info(3, 50.0, "eeg"), verbose=False)
    frames = np.array([100, 130, 900])
    events = np.column_stack([frames, [0] * 3, [1] * 3])
    expected = mne.Epochs(raw, events, baseline=None, verbose=False, **SPAN)
    epochs = make_epochs(recording, frames / 50 + 0.004, sfreq=50, **SPAN)
    assert_array_equal(epochs.X, expected.get_data(verbose=False))
    assert_allclose(epochs.times, expected.times)


def test_events_keep_their_order_without_controls():
    epochs = make_epochs(RAMP, [50, 10, 50.5], sfreq=30, labels=list("abc"), **SPAN)
    assert epochs.y.tolist() == ["a", "b", "c"]
    assert epochs.trial_times.tolist() == [50, 10, 50.5]
    assert epochs.groups.tolist() == [1, 0, 1]


def test_trials_past_the_ends_or_across_a_gap_are_dropped_with_their_labels():
    frame_times = 100 + np.arange(6000) / 30
    frame_times[3000:] += 60
    events = [100.5, 101, 199.9, 230, 260.5, 300, 359.9, 999]
    with pytest.warns(UserWarning, match="6 of 8 trials") as caught:
        epochs = make_epochs(
            RAMP, events, frame_times=frame_times.round(3), labels=range(8), **SPAN
        )
    assert caught[0].filename == __file__
    assert epochs.y.tolist() == [1, 5]
    assert_array_equal(epochs.X[:, 0, 0], [0, 4170])
    assert_allclose(epochs.times, np.arange(-30, 16) / 30, atol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, sparse.coo_array, np.ndarray.tolist, np.asfortranarray, np.int16],
)
def test_containers_give_equal_trials(convert):
    expected = make_epochs(RAMP, [5, 9], sfreq=30, **SPAN).X
    events = pd.Series(pd.to_timedelta([5, 9], unit="s"), index=[7, 3])
    assert_array_equal(make_epochs(convert(RAMP), events, sfreq=30, **SPAN).X, expected)


def make_missing_frames(seed, jitter, n_missing):
    """Return the index and timestamp of each frame of a 30 Hz camera that remains."""
    rng = np.random.default_rng(seed)
    frames = np.delete(np.arange(9000), rng.choice(9000, n_missing, replace=False))
    return frames, 50 + (frames + rng.uniform(-jitter, jitter, len(frames))) / 30


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("jitter", "n_missing"), [(0, 30), (0.1, 30), (0.1, 200)])
def test_missing_frames_are_filled_and_marked(seed, jitter, n_missing):
    frames, frame_times = make_missing_frames(seed, jitter, n_missing)
    event_frames = np.arange(100, 8800, 250)
    with pytest.warns(UserWarning, match="missing frames in .* of 35 trials"):
        epochs = make_epochs(
            frames, 50 + event_frames / 30, frame_times=frame_times, tmin=-3, tmax=5
        )
    expected = event_frames[:, np.newaxis] + np.arange(-90, 151)
    is_present = np.isin(expected, frames)
    assert_array_equal(epochs.filled, ~is_present)
    assert_array_equal(epochs.X[:, 0][is_present], expected[is_present])
    is_isolated = ~is_present & np.isin(expected - 1, frames)
    assert_array_equal(epochs.X[:, 0][is_isolated], expected[is_isolated] - 1)
    assert_allclose(epochs.times, np.arange(-90, 151) / 30, atol=2e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_jitter_is_neither_a_gap_nor_a_missing_frame(seed):
    frames, frame_times = make_missing_frames(seed, 0.35, 0)
    events = np.arange(55.0, 340, 8)
    epochs = make_epochs(frames, events, frame_times=frame_times, tmin=-3, tmax=5)
    expected = np.round((events[:, np.newaxis] - 50) * 30) + np.arange(-90, 151)
    assert_array_equal(epochs.X[:, 0], expected)


def test_longer_runs_of_missing_frames_are_gaps():
    frames = np.delete(np.arange(600), [100, 101, 102, 300, 301, 302, 303])
    options = {"frame_times": frames / 30, "tmin": -0.5, "tmax": 0.5}
    with pytest.warns(UserWarning, match="1 of 3 trials|3 missing frames"):
        epochs = make_epochs(frames, [101 / 30, 10, 15], **options)
    assert epochs.event_index.tolist() == [0, 2]
    assert epochs.X[0, 0, 13:18].tolist() == [99, 99, 99, 103, 103]
    with pytest.warns(UserWarning, match="2 of 3 trials"):
        make_epochs(frames, [101 / 30, 10, 15], max_filled_frames=0, **options)


@pytest.mark.filterwarnings("ignore:.*missing frames")
def test_trials_stay_aligned_when_the_frame_rate_changes():
    frame_times = np.append(np.arange(3000) / 30, 100 + np.arange(1000) / 25)
    events = np.array([[20], [120]])
    epochs = make_epochs(frame_times, events, frame_times=frame_times, tmin=-3, tmax=5)
    assert_allclose(epochs.X[:, 0], events + epochs.times, atol=1.5 / 30)


def make_timed_recording(kind, values):
    """Return a container of 30 Hz frames whose first is at 12 s."""
    times = 12 + np.arange(len(values)) / 30
    if kind == "pynapple":
        return pytest.importorskip("pynapple").TsdFrame(times, values)
    if kind == "pandas":
        return pd.DataFrame(values, index=pd.to_timedelta(times, unit="s"))
    if kind == "xarray":
        time = ("time", 1000 * times, {"units": "ms"})
        return pytest.importorskip("xarray").DataArray(
            values.T, dims=("cell", "time"), coords={"time": time}
        )
    if kind == "neo":
        pq = pytest.importorskip("quantities")
        return pytest.importorskip("neo").AnalogSignal(
            values, units="mV", sampling_rate=30 * pq.Hz, t_start=12000 * pq.ms
        )
    clock = {"rate": 30.0, "starting_time": 12.0}
    if kind == "NWB timestamps":
        clock = {"timestamps": times}
    return pytest.importorskip("pynwb").TimeSeries(
        name="dff", data=4 * values + 8, unit="1", conversion=0.25, offset=-2.0, **clock
    )


@pytest.mark.parametrize(
    "kind", ["pynapple", "pandas", "xarray", "neo", "NWB rate", "NWB timestamps"]
)
def test_timestamps_of_the_recording_are_used(kind):
    recording = make_timed_recording(kind, RAMP)
    expected = make_epochs(RAMP, [8, 30], sfreq=30, **SPAN).X
    for options in ({}, {"sfreq": 30}, {"frame_times": 12 + np.arange(6000) / 30}):
        epochs = make_epochs(recording, [20, 42], **options, **SPAN)
        assert_array_equal(epochs.X, expected)
    with pytest.raises(ValueError, match="give 30 frames per second"):
        make_epochs(recording, [20], sfreq=60, **SPAN)
    with pytest.raises(ValueError, match=r"differs from the timestamps .* 12 s"):
        make_epochs(recording, [20], frame_times=np.arange(6000) / 30, **SPAN)


def test_times_with_units_are_converted():
    pq = pytest.importorskip("quantities")
    epochs = make_epochs(
        pd.DataFrame(RAMP, columns=["M1", "V1"]),
        [5000, 9000] * pq.ms,
        frame_times=np.arange(6000) / 1800 * pq.min,
        tmin=-1000 * pq.ms,
        tmax=timedelta(milliseconds=500),
    )
    assert_array_equal(epochs.X, make_epochs(RAMP, [5, 9], sfreq=30, **SPAN).X)
    assert epochs.channel_names == ["M1", "V1"]


def test_interval_set_gives_the_trials_and_time_support_the_gaps():
    nap = pytest.importorskip("pynapple")
    support = nap.IntervalSet([0, 20.05], [20, 200])
    recording = nap.TsdFrame(np.arange(6000) / 30, RAMP).restrict(support)
    with pytest.warns(UserWarning, match="1 of 2 trials"):
        epochs = make_epochs(recording, nap.IntervalSet([5, 19.5], [6, 20.5]))
    assert_array_equal(epochs.X[:, 0], [np.arange(150, 181)])
    with pytest.raises(ValueError, match="last from 1 to 2 s"):
        make_epochs(recording, nap.IntervalSet([5, 9], [6, 11]))


def test_stored_recording_is_read_only_inside_trials(store_array):
    values = np.random.default_rng(0).integers(99, size=(40000, 50), dtype=np.int16)
    recording = store_array(values)
    expected = make_epochs(values, [50, 5], sfreq=30, **SPAN).X
    tracemalloc.start()
    epochs = make_epochs(recording, [50, 5], sfreq=30, **SPAN)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(epochs.X, expected)
    assert peak_bytes < values.nbytes / 3


def test_nan_matters_only_inside_a_trial():
    recording = RAMP.copy()
    recording[300, 1] = np.nan
    assert make_epochs(recording, [5], sfreq=30, **SPAN).X.shape == (1, 2, 46)
    with pytest.raises(ValueError, match=r"frame 270 .* NaN at channel 1, time 30"):
        make_epochs(recording, [10], sfreq=30, **SPAN)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sfreq": None}, "exactly one"),
        ({"recording": RAMP.T}, "transposed"),
        ({"sfreq": None, "frame_times": [0, 1]}, "transposed array would fit"),
        ({"sfreq": None, "frame_times": np.zeros(6000)}, "must increase"),
        ({"event_times": [5000, 9000]}, "in seconds"),
        ({"event_times": [100, 90000, 190000]}, "event_times may be in milliseconds"),
        ({"tmin": -1000, "tmax": 500}, "longer than the recording"),
        ({"event_times": [5, 5]}, "hold 1 distinct times"),
        (
            {
                "sfreq": None,
                "frame_times": np.arange(6000) / 30 * 1000,
                "event_times": [50_000, 90_000],
            },
            "frame times and event_times may be in milliseconds",
        ),
        ({"tmin": None}, "tmin and tmax are required"),
        ({"tmin": np.nan}, "tmin must be one finite time"),
        ({"sfreq": 0}, "'sfreq' parameter"),
        ({"n_controls": "all"}, "'n_controls' parameter"),
        ({"lockout": -1}, "must not be negative"),
        ({"labels": ["left", np.nan]}, "labels is missing"),
        ({"labels": pd.Series(["left", None])}, "labels is missing"),
        ({"labels": [np.nan, 1.0]}, "labels contains NaN"),
        ({"n_controls": 10**12}, "GB of memory"),
        (
            {"sfreq": None, "frame_times": np.arange(6000) / 30 * 1000},
            "frame times may be in milliseconds",
        ),
        ({"recording": np.ones((200, 6000))}, "may need to be transposed"),
        ({"event_times": [5, np.nan]}, "NaN at index 1"),
        ({"event_times": []}, "empty"),
        ({"event_times": [True, False]}, "times in seconds"),
        ({"tmax": -2}, "before tmin"),
        ({"labels": [1]}, "for 2 events"),
        ({"labels": [0, 1], "n_controls": 1}, "control_label"),
        ({"n_controls": 1, "lockout": 500}, "too few"),
    ],
)
def test_invalid_input_is_rejected(changes, message):
    arguments = {"recording": RAMP, "event_times": [5, 9], "sfreq": 30, **SPAN}
    with pytest.raises(ValueError, match=message):
        make_epochs(**arguments | changes)


def test_trials_equal_pynapple_tensor():
    nap = pytest.importorskip("pynapple")
    values = np.random.default_rng(0).normal(size=(900, 5))
    traces = nap.TsdFrame(t=40 + np.arange(900) / 30, d=values)
    events = nap.Tsd(t=np.array([45.0, 50.0, 61.5]), d=np.array([7.0, 8.0, 9.0]))
    epochs = make_epochs(traces, events, frame_times=traces.t, **SPAN)
    trials = nap.IntervalSet(events.t - 1.001, events.t + 0.501)
    assert_array_equal(epochs.X, nap.build_tensor(traces, trials).swapaxes(0, 1))
