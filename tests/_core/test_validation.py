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


@pytest.mark.parametrize("value", ["left", pd.Timestamp("2020-01-01")])
def test_error_names_a_non_numeric_column(value):
    with pytest.raises(ValueError, match="Column 'choice' of X"):
        check_data(pd.DataFrame(X[:, :, 0]).assign(choice=value))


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
