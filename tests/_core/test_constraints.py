import ast
import subprocess
import sys
from numbers import Integral, Real
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import KFold

import skneuro
from skneuro._core import constraints
from skneuro._core.sklearn_private import index_params

VALUES = [
    *(None, True, np.True_, -1, 0, 1, 2, np.int8(3), 2**32, 0.0, 0.5, 1.0, np.nan),
    *(np.inf, -np.inf, "auto", "other", [0], (), {}, np.zeros(2), sparse.eye(2), len),
    *(KFold(), np.random.RandomState(0), np.random.default_rng(0), iter([])),
]
NAMES = ["array-like", "sparse matrix", "boolean", "verbose", "random_state"]
CONSTRAINTS = [
    *(None, callable, Integral, dict, "cv_object", *NAMES),
    lambda module: module.StrOptions({"auto"}),
    lambda module: module.Options(Integral, {1, 2}),
    lambda module: module.HasMethods(["split"]),
    lambda module: module.Interval(Integral, 1, None, closed="left"),
    lambda module: module.Interval(Real, 0, 1, closed="right"),
    lambda module: module.Interval(Real, 1, np.inf, closed="both"),
    lambda module: module.Interval(Real, None, None, closed="neither"),
]


def list_accepted_indices(module, constraint):
    if getattr(constraint, "__name__", None) == "<lambda>":
        constraint = constraint(module)
    decorate = module.validate_params(
        {"value": [constraint]}, prefer_skip_nested_validation=True
    )
    indices = []
    for index, value in enumerate(VALUES):
        try:
            decorate(lambda value: None)(value)
        except module.InvalidParameterError:
            continue
        indices.append(index)
    return indices


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_constraints_accept_what_those_of_scikit_learn_do(constraint):
    reference = pytest.importorskip("sklearn.utils._param_validation")
    expected = list_accepted_indices(reference, constraint)
    assert list_accepted_indices(constraints, constraint) == expected


def test_error_names_the_parameter_its_constraints_and_its_value():
    message = (
        r"The 'flatten' parameter of CircularRegressor must be a bool or a str among "
        r"\{'auto'\}\. Got 'yes' instead"
    )
    with pytest.raises(ValueError, match=message):
        skneuro.CircularRegressor(flatten="yes").fit(np.eye(4), np.arange(4))


def test_validation_can_be_skipped():
    with config_context(skip_parameter_validation=True):
        assert skneuro.ChannelScaler(with_std=1).fit(np.eye(4)).n_features_in_ == 4


def test_only_parameters_with_one_row_per_sample_are_indexed():
    values = np.array([5, 6, 7])
    per_sample = {
        "array": values,
        "tuple": tuple(values),
        "series": pd.Series(values, index=[2, 1, 0]),
        "sparse": sparse.coo_array(values[:, np.newaxis]),
    }
    others = {"text": "abc", "short": [1, 2], "dict": dict.fromkeys("abc"), "no": None}
    result = index_params(np.eye(3), per_sample | others, np.array([2, 0]))
    result["sparse"] = result["sparse"].toarray()
    for name in per_sample:
        assert_array_equal(np.ravel(result[name]), [7, 5])
    assert {name: result[name] for name in others} == others


def test_package_imports_no_private_name_of_scikit_learn():
    names = [
        f"{getattr(node, 'module', None) or ''}.{alias.name}".lstrip(".")
        for path in Path(skneuro.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]
    names = [name for name in names if name.startswith("sklearn")]
    assert len(names) > 50
    assert [name for name in names if "._" in name] == []


# scikit-learn's own modules keep working, as they would after a move.
MOVED_HELPERS_SCRIPT = """
import builtins
import numpy as np
import pytest
from sklearn.base import BaseEstimator

import_module = builtins.__import__

def import_public_names(name, globals=None, locals=None, fromlist=(), level=0):
    is_private = "._" in name or any(item.startswith("_") for item in fromlist or ())
    importer = (globals or {}).get("__name__", "")
    if importer.startswith("skneuro") and name.startswith("sklearn") and is_private:
        raise ImportError(name)
    return import_module(name, globals, locals, fromlist, level)

builtins.__import__ = import_public_names
del BaseEstimator._validate_params

import skneuro

y = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 3, 2)) + 5 * y[:, None, None]
decoder = skneuro.LinearDecoder()
assert decoder.fit(X, y, sample_weight=1 + y).score(X, y) == 1
assert skneuro.decoding_curve(decoder, X, y, test=None).scores.min() == 1
with pytest.raises(ValueError, match="'with_std' parameter"):
    skneuro.ChannelScaler(with_std="no").fit(X)
"""


def test_fit_and_analysis_work_after_private_helpers_have_moved():
    command = [sys.executable, "-c", MOVED_HELPERS_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
