import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skneuro import LinearDecoder, bin_spikes, make_epochs, make_lagged_frames
from skneuro._core.data_frames import take_rows
from skneuro._core.validation import check_data

X = np.random.default_rng(0).normal(size=(40, 3))
Y = (X[:, 0] > 0).astype(int)
COLUMNS = dict(zip("abc", X.T))
SPAN = {"sfreq": 10, "tmin": 0, "tmax": 0.2}


@pytest.fixture(params=["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def make_frame(request):
    module_name, constructor = request.param.split(".")
    return getattr(pytest.importorskip(module_name), constructor)


def test_values_and_names_equal_those_of_the_columns(make_frame):
    frame = make_frame(COLUMNS)
    model = LinearDecoder().fit(take_rows(frame, np.arange(30)), Y[:30])
    expected = LinearDecoder().fit(X[:30], Y[:30]).predict_proba(X)
    assert_allclose(model.predict_proba(frame), expected)
    assert model.feature_names_in_.tolist() == list("abc")
    trials = make_epochs(frame, [1.0], **SPAN)
    assert_array_equal(trials.X[0].T, X[10:13])
    assert trials.channel_names == list("abc")


def test_columns_of_mixed_dtypes_are_converted(make_frame):
    frame = make_frame({"a": [True, False], "b": [3, 4], "c": [0.5, 1.5]})
    assert check_data(frame).tolist() == [[1, 3, 0.5], [0, 4, 1.5]]
    with pytest.raises(ValueError, match="NaN at trial 1, channel 1"):
        check_data(make_frame({"a": [1, 2], "b": [3, None]}))


@pytest.mark.parametrize(
    "value", ["left", datetime.datetime(2020, 1, 1), datetime.timedelta(1)]
)
def test_error_names_a_non_numeric_column(make_frame, value):
    frame = make_frame(COLUMNS | {"other": [value] * 40})
    with pytest.raises(ValueError, match="Column 'other' of X"):
        check_data(frame)
    with pytest.raises(ValueError, match="Column 'other' of item 0"):
        check_data([frame, frame])
    with pytest.raises(ValueError, match="Column 'other' of recording"):
        make_epochs(frame, [1.0], **SPAN)


@pytest.mark.parametrize("name", ["time", "Time (s)", "frame_time", "Unnamed: 0", ""])
def test_column_of_times_is_not_a_channel_of_a_recording(make_frame, name):
    frame = make_frame(COLUMNS | {name: np.arange(40) / 10})
    with pytest.raises(ValueError, match="increases in every row"):
        make_epochs(frame, [1.0], **SPAN)
    with pytest.raises(ValueError, match="increases in every row"):
        make_lagged_frames(frame, 1)
    assert make_lagged_frames(make_frame({name: X[:, 0]}), 1).X.shape == (39, 1, 2)


def test_table_of_units_gives_spike_trains(make_frame):
    columns = {"spike_times": [[0.5], [1.2, 1.4]], "obs_intervals": [[[0.0, 2.0]]] * 2}
    assert bin_spikes(make_frame(columns), bin_size=1).X.tolist() == [[1, 0], [0, 2]]
    with pytest.raises(ValueError, match="Pass its column of times"):
        bin_spikes(make_frame({"time": [0.5, 1.2], "unit": [0, 1]}), bin_size=1)


def test_repeated_column_names_are_accepted_in_a_recording():
    trials = make_epochs(pd.DataFrame(X, columns=["V1", "V1", "M2"]), [1.0], **SPAN)
    assert trials.channel_names == ["V1", "V1", "M2"]


def test_lazy_frame_is_rejected():
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        check_data(pytest.importorskip("polars").LazyFrame(COLUMNS))
