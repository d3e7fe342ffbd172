import datetime
import json
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import skneuro
from skneuro import aggregate_curves, load_result, save_result
from skneuro._results.base import BaseResult
from tests._results.sample_results import FIXTURE_DIRECTORY, make_results

RESULT_NAMES = [
    name
    for name in skneuro.__all__
    if name[0].isupper() and issubclass(getattr(skneuro, name), BaseResult)
]


@pytest.fixture(scope="module")
def results():
    return make_results()


@pytest.fixture
def curve(results):
    return results["DecodingCurve"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.npz"


def assert_identical(actual, expected):
    assert type(actual) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_identical(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert_identical(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    else:
        assert_array_equal(actual, expected, strict=True)


def rewrite_header(path, edit):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    edit(header)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)


@pytest.mark.parametrize("name", RESULT_NAMES)
def test_every_result_round_trips(name, results, path):
    save_result(results[name], path)
    loaded = load_result(path)
    assert_identical(loaded, results[name])
    assert_frame_equal(loaded.to_frame(), results[name].to_frame())


@pytest.mark.parametrize("name", RESULT_NAMES)
def test_version_1_file_loads_and_plots(name):
    result = load_result(FIXTURE_DIRECTORY / "version_1" / f"{name}.npz")
    assert type(result) is getattr(skneuro, name)
    assert len(result.to_frame()) > 0
    assert result.plot() is not None


def test_loaded_curve_aggregates_and_records_its_origin(curve, path):
    save_result(curve, path)
    loaded = load_result(str(path))
    assert loaded.parameters["estimator"] == "LinearDecoder()"
    assert (loaded.seed, loaded.version) == (0, skneuro.__version__)
    assert_identical(
        aggregate_curves([loaded, curve], random_state=0),
        aggregate_curves([curve, curve], random_state=0),
    )


def test_fitted_occluder_saves_its_map(path):
    y = np.arange(20) % 2
    X = np.random.default_rng(0).normal(5 * y, size=(2, 2, 20)).T
    occluder = skneuro.RegionTimeOccluder(skneuro.LinearDecoder(), window=1, cv=2)
    save_result(occluder.fit(X, y), path)
    assert_identical(load_result(path), occluder.result_)


def test_values_keep_their_types(curve, path):
    parameters = {
        1: [np.float32(0.1), np.str_("µ"), np.True_, None, 2**70],
        ("a", 2): (float("nan"), -np.inf, "nan", {"type": "array"}),
        "objects": np.array([["a", None], [1, 2.5]], dtype=object),
        "dates": np.array(["2020-01-02"], dtype="datetime64[D]"),
    }
    save_result(replace(curve, parameters=parameters), path)
    assert_identical(load_result(path).parameters, parameters)


def test_file_holds_only_arrays_and_standard_json(curve, tmp_path):
    save_result(replace(curve, earliest_time=np.nan), tmp_path / "curve")
    arrays = dict(np.load(tmp_path / "curve", allow_pickle=False))
    header = json.loads(arrays["header"].tobytes(), parse_constant=pytest.fail)
    assert header["format_version"] == 2


def test_existing_file_is_replaced_only_on_request(curve, path):
    save_result(curve, path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save_result(replace(curve, name="new"), path)
    assert load_result(path).name == curve.name
    save_result(replace(curve, name="new"), path, overwrite=True)
    assert load_result(path).name == "new"


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_failed_write_leaves_the_old_file(error, curve, path, monkeypatch):
    def write_partially(file, **arrays):
        file.write(b"PK")
        raise error

    save_result(curve, path)
    content = path.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", write_partially)
    with pytest.raises(error):
        save_result(curve, path, overwrite=True)
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_unsupported_objects_are_rejected(curve, path):
    with pytest.raises(TypeError, match="result must be the result"):
        save_result(skneuro.LinearDecoder(), path)
    with pytest.raises(TypeError, match=r"DecodingCurve\.name.*type set"):
        save_result(replace(curve, name={1}), path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        save_result(curve, path / "curve.npz")
    assert not path.exists()


def test_truncated_and_foreign_files_give_a_clear_error(curve, path):
    save_result(curve, path)
    content = path.read_bytes()
    for length in range(0, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated or corrupt"):
            load_result(path)
    np.savez(path, X=np.zeros(3))
    with pytest.raises(ValueError, match="not written by save_result"):
        load_result(path)


def test_corrupt_byte_is_detected_or_harmless(curve, path):
    save_result(curve, path)
    content = path.read_bytes()
    messages = []
    for index in range(0, len(content), 61):
        corrupt = bytearray(content)
        corrupt[index] ^= 0xFF
        path.write_bytes(corrupt)
        try:
            loaded = load_result(path)
        except ValueError as error:
            messages.append(str(error))
        else:
            assert_identical(loaded, curve)
    assert messages
    assert all("truncated or corrupt" in message for message in messages)


def test_later_format_version_asks_for_an_upgrade(curve, path):
    save_result(curve, path)
    rewrite_header(path, lambda header: header.update(format_version=99))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade skneuro"):
        load_result(path)


def test_only_result_classes_are_constructed(curve, path):
    save_result(curve, path)
    rewrite_header(path, lambda header: header["result"].update({"class": "Flatten"}))
    with pytest.raises(ValueError, match="'Flatten' is not a result class"):
        load_result(path)


@pytest.mark.parametrize("name", ["DecodingCurve", "AggregateCurve", "CurveComparison"])
def test_version_1_pvalues_load_under_their_new_names(name):
    path = FIXTURE_DIRECTORY / "version_1" / f"{name}.npz"
    arrays = np.load(path)
    fields = json.loads(arrays["header"].tobytes())["result"]["fields"]
    result = load_result(path)
    assert (result.pvalues > result.uncorrected_pvalues).any()
    assert_array_equal(result.pvalues, arrays[fields["adjusted_pvalues"]["key"]])
    assert_array_equal(result.uncorrected_pvalues, arrays[fields["pvalues"]["key"]])


@pytest.mark.parametrize(
    "name",
    [
        datetime.date(2024, 1, 2),
        datetime.datetime(2024, 1, 2, 3, 4, 5, 6, datetime.UTC),
        datetime.time(9, 30),
        datetime.timedelta(-1, 2, 3),
        pd.Timestamp("2024-01-02 03:04:05.000000001"),
        ("mouse", datetime.date(2024, 1, 2)),
        Path("mouse/day 1.nwb"),
        b"day\xff",
    ],
    ids=lambda name: type(name).__name__,
)
def test_names_of_recordings_round_trip(name, curve, path):
    save_result(skneuro.summarize_curves({name: curve}), path)
    (loaded,) = load_result(path).recordings
    assert (loaded, type(loaded)) == (name, type(name))


def test_one_of_several_concurrent_writers_succeeds(curve, path, monkeypatch):
    barrier = threading.Barrier(4, timeout=60)
    # No writer renames its file before all have written theirs.
    monkeypatch.setattr(os, "fsync", lambda descriptor: barrier.wait())
    with ThreadPoolExecutor(4) as executor:
        futures = {
            name: executor.submit(save_result, replace(curve, name=name), path)
            for name in "abcd"
        }
    assert futures.pop(load_result(path).name).exception() is None
    assert {type(future.exception()) for future in futures.values()} == {
        FileExistsError
    }
    assert list(path.parent.iterdir()) == [path]


def test_failed_rename_leaves_no_file(curve, path, monkeypatch):
    def refuse_rename(source, destination):
        raise PermissionError

    monkeypatch.setattr(Path, "replace", refuse_rename)
    with pytest.raises(PermissionError):
        save_result(curve, path)
    assert list(path.parent.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_keeps_the_mode(mode, curve, path):
    save_result(curve, path, overwrite=True)
    path.chmod(mode)
    save_result(curve, path, overwrite=True)
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.parametrize(
    "edit",
    [
        lambda header: header.update(result=None),
        lambda header: header.update(format_version=0),
        lambda header: header.update(format_version="2"),
        lambda header: header["result"].update(type="tuple", items=[]),
        lambda header: header["result"].update(fields=[]),
        lambda header: header["result"]["fields"].pop("scores"),
        lambda header: header["result"]["fields"]["scores"].update(type="other"),
    ],
)
def test_edited_header_is_rejected(edit, curve, path):
    save_result(curve, path)
    rewrite_header(path, edit)
    with pytest.raises(ValueError, match="truncated or corrupt"):
        load_result(path)
