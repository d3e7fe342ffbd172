import tracemalloc

import h5py
import mne
import neo
import numpy as np
import pandas as pd
import pynapple as nap
import pytest
import quantities as pq
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import Bunch

from skneuro import ChannelScaler, LinearDecoder, decoding_curve
from skneuro._core.containers import get_axis_labels, get_sample_times
from skneuro._core.labels import check_labels, check_targets, encode_groups
from skneuro._core.validation import check_data, check_ragged_trials
from tests.common.containers import make_data_array, make_epochs_array

X = np.random.default_rng(0).normal(size=(4, 3, 5))


def test_ragged_trials_are_padded_with_zeros():
    padded, lengths = check_ragged_trials([X[0, :, :2], X[1], X[2, :, :1].tolist()])
    assert lengths.tolist() == [2, 5, 1]
    assert_array_equal(padded, X[:3] * (np.arange(5) < lengths[:, None, None]))


def test_trials_of_equal_length_are_not_copied():
    trials, lengths = check_ragged_trials(X)
    assert np.shares_memory(trials, X)
    assert lengths.tolist() == [5] * 4


def test_ragged_signals_are_read_time_first():
    signals = [
        nap.TsdFrame(np.arange(length, dtype=float), X[0, :, :length].T)
        for length in (5, 4)
    ]
    padded, lengths = check_ragged_trials(signals)
    assert lengths.tolist() == [5, 4]
    assert_array_equal(padded[0], X[0])


@pytest.mark.parametrize(
    ("second_trial", "message"),
    [
        (X[1, :2], r"trial 1 has shape \(2, 5\)"),
        (X[1, :, :0], "Trial 1 .* time axis is empty"),
        (np.full((3, 2), np.nan), "NaN at trial 1, channel 0, time 0"),
    ],
)
def test_invalid_ragged_trials_are_rejected(second_trial, message):
    with pytest.raises(ValueError, match=message):
        check_ragged_trials([X[0], second_trial])


@pytest.mark.parametrize(
    ("second_run", "message"),
    [
        (make_epochs_array(X).shift_time(-1.0), "Item 1 has 5 time points from -1.05"),
        (make_epochs_array(X, sfreq=200), "one time axis"),
        (make_epochs_array(X[:, :, :4]), "Item 1 has 4 time points"),
        (make_epochs_array(X, [2, 1, 9]), r"1 missing \['0'\], 1 unexpected \['9'\]"),
        (make_epochs_array(X[:, :2], [2, 1]), r"1 missing \['0'\]"),
    ],
)
def test_epochs_with_other_times_or_channels_are_not_concatenated(second_run, message):
    with pytest.raises(ValueError, match=message):
        check_data([make_epochs_array(X), second_run])


def test_listed_trials_are_aligned_by_channel_name():
    frames = [pd.DataFrame(trial, index=list("abc")) for trial in X]
    frames[2] = frames[2].iloc[::-1]
    assert_array_equal(check_data(frames), X)
    assert get_axis_labels(frames) == (None, list("abc"))

    arrays = list(make_data_array(X))
    arrays[1] = arrays[1].isel(unit=[1, 2, 0])
    arrays[2] = arrays[2].transpose()
    assert_array_equal(check_data(arrays), X)


def test_data_array_with_trials_on_another_axis_is_rejected():
    with pytest.raises(ValueError, match=r"X.transpose\('trial', \.\.\.\)"):
        check_data(make_data_array(X).transpose("unit", "trial", "time"))


@pytest.mark.parametrize(
    "frames",
    [
        nap.TsdFrame(np.array([2, 2.5, 3]), np.ones((3, 2))),
        nap.TsdTensor(np.array([2, 2.5, 3]), np.ones((3, 2, 2))),
        neo.AnalogSignal(
            np.ones((3, 2)), "mV", t_start=2000 * pq.ms, sampling_rate=2 * pq.Hz
        ),
        pd.DataFrame(np.ones((3, 2)), index=pd.to_timedelta([2, 2.5, 3], unit="s")),
        xr.DataArray(np.ones((3, 2)), {"time": [2, 2.5, 3]}, dims=("time", "unit")),
    ],
    ids=lambda frames: type(frames).__name__,
)
def test_sample_times_are_in_seconds(frames):
    assert_allclose(get_sample_times(frames), [2, 2.5, 3])


def test_fill_value_of_a_sparse_data_frame_is_not_read_as_zero():
    frame = pd.DataFrame([[1.0, 2.0], [np.nan, 1.0]])
    with pytest.raises(ValueError, match="NaN at trial 1, channel 0"):
        check_data(frame.astype(pd.SparseDtype(float, np.nan)), accept_sparse="csr")
    filled = frame.fillna(3).astype(pd.SparseDtype(float, 1))
    assert check_data(filled, accept_sparse="csr").tolist() == [[1, 2], [3, 1]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Bunch(X=X), "pass its X attribute"),
        (iter(X), "Pass a list"),
        (make_data_array(X).to_dataset(name="rate"), r"variables: \['rate'\]"),
        (nap.TsGroup({0: nap.Ts(np.arange(3.0))}), "call bin_spikes"),
        (
            mne.io.RawArray(X[0], mne.create_info(3, 100, "eeg"), verbose=False),
            "Cut it into trials",
        ),
    ],
)
def test_error_names_the_missing_preprocessing_step(data, message):
    with pytest.raises(TypeError, match=message):
        check_data(data)


def test_matlab_cell_column_is_read_as_trials():
    cells = np.empty((4, 1), dtype=object)
    cells[:, 0] = list(X)
    assert_array_equal(check_data(cells), X)


def test_time_coordinate_in_frames_gives_no_times():
    frames = ("time", np.arange(5), {"units": "frames"})
    assert get_axis_labels(make_data_array(X).assign_coords(time=frames))[0] is None


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (pd.Series(["a", 1]), "mixes strings, such as 'a', with other values"),
        (np.ma.masked_equal(["a", "b"], "b"), "missing .* at sample 1"),
    ],
)
def test_ambiguous_labels_are_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        check_labels(labels, 2)


def test_variable_width_strings_are_labels():
    assert check_labels(np.array(["a", "b"], dtype="T"), 2).tolist() == ["a", "b"]


def test_dataset_larger_than_memory_is_rejected_before_loading(tmp_path):
    with h5py.File(tmp_path / "X.h5", "w") as file:
        dataset = file.create_dataset("X", (10**5, 10**5, 10**3), "f4", chunks=True)
        with pytest.raises(ValueError, match=r"would need 40,000\.0 GB"):
            check_data(dataset)


PAIRS = [("b", 1), ("a", 10), ("a", 2), ("b", 1)]


@pytest.mark.parametrize(
    "groups",
    [
        PAIRS,
        pd.Series(PAIRS),
        pd.DataFrame(PAIRS),
        pd.MultiIndex.from_tuples(PAIRS),
        pd.Series(["late", 10, 2, "late"]),
        pd.to_datetime(["2020-03-01", "2020-02-01", "2020-01-01", "2020-03-01"]),
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_groups_are_encoded_in_sorted_order(groups):
    assert encode_groups(groups, 4).tolist() == [2, 1, 0, 2]


def test_missing_part_of_a_group_is_rejected():
    with pytest.raises(ValueError, match=r"sessions is missing .* at sample 1"):
        encode_groups([("a", 1), ("a", None)], 2, "sessions")


def test_timedelta_targets_are_in_seconds():
    reaction_times = pd.to_timedelta([250, 500], unit="ms")
    assert check_targets(reaction_times, 2).tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    ("unit", "expected"),
    [("secs", 1), ("Seconds", 1), (b"ms", 1e-3), ("msecs", 1e-3), ("µs", 1e-6)],
)
def test_time_coordinate_is_converted_from_its_unit(unit, expected):
    trials = make_data_array(X).assign_coords(time=("time", range(5), {"units": unit}))
    assert_allclose(get_axis_labels(trials)[0], expected * np.arange(5))


def test_unknown_unit_of_a_time_coordinate_is_rejected():
    trials = make_data_array(X).assign_coords(time=("time", range(5), {"units": "TR"}))
    with pytest.raises(ValueError, match="'time' has units='TR'"):
        get_axis_labels(trials)


def test_ragged_data_arrays_share_the_times_of_the_longest():
    trials = make_data_array(X)
    ragged = [trials[0, :, :2], trials[1], trials[2, :, :3]]
    assert_allclose(get_axis_labels(ragged)[0], get_axis_labels(trials)[0])
    with pytest.raises(ValueError, match="one time axis"):
        check_ragged_trials([*ragged, trials[3, :, 1:]])


SIGNAL_FACTORIES = {
    "neo": lambda times, values: neo.IrregularlySampledSignal(
        1000 * times * pq.ms, values, "mV"
    ),
    "pynapple": nap.TsdFrame,
    "pandas": lambda times, values: pd.DataFrame(values, pd.to_timedelta(times, "s")),
}


@pytest.mark.parametrize("make_signal", SIGNAL_FACTORIES.values(), ids=SIGNAL_FACTORIES)
def test_listed_signals_need_one_sampling_rate(make_signal):
    slow, fast = (
        [make_signal(i + np.arange(5) / sfreq, x.T) for i, x in enumerate(X)]
        for sfreq in (100, 250)
    )
    with pytest.raises(ValueError, match=r"at 250 Hz, but .* at 100 Hz"):
        ChannelScaler().fit(slow).transform(fast)
    with pytest.raises(ValueError, match="Item 0 is sampled at 100 Hz"):
        check_data(slow[:1] + fast)
    with pytest.raises(ValueError, match="one sampling rate"):
        check_ragged_trials([slow[0][:4], *fast])


@pytest.mark.parametrize("n_times", [3, 10, 60])
def test_jitter_and_missing_frames_are_no_change_of_rate(n_times):
    rng = np.random.default_rng(0)
    frames = np.tile(np.arange(n_times), (30, 1))
    frames[::5, 2:] += 1
    times = np.round((frames + rng.uniform(-0.1, 0.1, frames.shape)) / 30, 3)
    trials = [nap.TsdFrame(row, rng.normal(size=(n_times, 2))) for row in times]
    scaler = ChannelScaler().fit(trials)
    assert all(scaler.transform([trial]).shape == (1, 2, n_times) for trial in trials)


def test_one_long_trial_does_not_pad_the_others():
    rng = np.random.default_rng(0)
    trials = list(rng.normal(size=(100, 10, 20)))
    y = rng.permutation(np.arange(100) % 2)
    options = {"window": 10, "test": None, "random_state": 0}
    expected = decoding_curve(LinearDecoder(), trials, y, **options)
    trials[0] = np.hstack([trials[0], rng.normal(size=(10, 20_000))])
    tracemalloc.start()
    try:
        curve = decoding_curve(LinearDecoder(), trials, y, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(curve.scores, expected.scores)
    assert peak_bytes < 5 * sum(trial.nbytes for trial in trials)
