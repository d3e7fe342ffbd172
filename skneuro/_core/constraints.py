"""Validation of parameters against constraints, in scikit-learn's notation.

A parameter is valid if it satisfies one constraint of its list. A constraint is a
`Constraint`, a type, None, ``callable``, or a name such as "boolean".
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import getfullargspec
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

from .typing import Estimator


class InvalidParameterError(ValueError, TypeError):
    """A parameter has an invalid type or value."""


class Constraint:
    """A predicate on a parameter's value, and the values that it describes."""

    def __init__(self, description: str, predicate: Callable[[Any], bool]) -> None:
        self.description = description
        self.is_satisfied_by = predicate


class Interval(Constraint):
    """Integral or Real numbers between two bounds, of which None is infinite."""

    def __init__(self, number_type: type, low: Any, high: Any, *, closed: str) -> None:
        low = -math.inf if low is None else low
        high = math.inf if high is None else high
        has_low = closed in ("left", "both")
        has_high = closed in ("right", "both")
        noun = "an int" if number_type is Integral else "a float"
        bounds = f"{'[' if has_low else '('}{low}, {high}{']' if has_high else ')'}"

        def contains_value(value: Any) -> bool:
            if not isinstance(value, number_type):
                return False
            is_included_bound = (has_low and value == low) or (
                has_high and value == high
            )
            return is_included_bound or low < value < high

        super().__init__(f"{noun} in the range {bounds}", contains_value)


class Options(Constraint):
    """A finite set of values of one type."""

    def __init__(self, value_type: type, options: Iterable[Any]) -> None:
        values = sorted(options)
        super().__init__(
            f"a {value_type.__name__} among {{{', '.join(map(repr, values))}}}",
            lambda value: isinstance(value, value_type) and value in values,
        )


class StrOptions(Options):
    """A finite set of strings."""

    def __init__(self, options: Iterable[str]) -> None:
        super().__init__(str, options)


class HasMethods(Constraint):
    """Objects that have all of the named methods."""

    def __init__(self, methods: str | list[str]) -> None:
        names = [methods] if isinstance(methods, str) else methods
        super().__init__(
            f"an object implementing {' and '.join(map(repr, names))}",
            lambda value: all(callable(getattr(value, name, None)) for name in names),
        )


def is_array_like(value: Any) -> bool:
    """Return whether ``value`` is a dense array or a sequence, and not a scalar."""
    has_items = any(hasattr(value, name) for name in ("__len__", "shape", "__array__"))
    return has_items and not np.isscalar(value) and not sparse.issparse(value)


_ALIASES: dict[Any, list[Any]] = {
    None: [Constraint("None", lambda value: value is None)],
    callable: [Constraint("a callable", callable)],
    "array-like": [Constraint("an array-like", is_array_like)],
    "sparse matrix": [Constraint("a sparse matrix", sparse.issparse)],
    "boolean": [Constraint("a bool", lambda value: isinstance(value, bool | np.bool_))],
    "verbose": [Interval(Integral, 0, None, closed="left"), "boolean"],
    "random_state": [
        Interval(Integral, 0, 2**32 - 1, closed="both"),
        np.random.RandomState,
        None,
    ],
    "cv_object": [
        Interval(Integral, 2, None, closed="left"),
        HasMethods(["split", "get_n_splits"]),
        Constraint(
            "an iterable",
            lambda value: isinstance(value, Iterable) and not isinstance(value, str),
        ),
        None,
    ],
}


def _expand_constraints(constraints: Iterable[Any]) -> list[Constraint]:
    expanded = []
    for item in constraints:
        if isinstance(item, Constraint):
            expanded.append(item)
        elif isinstance(item, type):
            expanded.append(_make_type_constraint(item))
        else:
            expanded += _expand_constraints(_ALIASES[item])
    return expanded


def _make_type_constraint(value_type: type) -> Constraint:
    name = "int" if value_type is Integral else value_type.__name__
    return Constraint(
        f"an instance of {name!r}", lambda value: isinstance(value, value_type)
    )


def _check_values(
    constraints: Mapping[str, Any], values: Mapping[str, Any], owner_name: str
) -> None:
    if get_config()["skip_parameter_validation"]:
        return
    for name, value in values.items():
        if constraints.get(name, "no_validation") == "no_validation":
            continue
        alternatives = _expand_constraints(constraints[name])
        if not any(item.is_satisfied_by(value) for item in alternatives):
            *others, last = (item.description for item in alternatives)
            expected = f"{', '.join(others)} or {last}" if others else last
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner_name} must be {expected}. Got "
                f"{value!r} instead."
            )


def check_parameters(estimator: Estimator) -> None:
    """Check an estimator's parameters against its ``_parameter_constraints``."""
    parameters = estimator.get_params(deep=False)
    _check_values(
        estimator._parameter_constraints, parameters, type(estimator).__name__
    )


def validate_params(
    constraints: Mapping[str, Any], *, prefer_skip_nested_validation: bool
) -> Callable[..., Any]:
    """Return a decorator that checks a function's arguments against ``constraints``."""

    def decorate_function(function: Callable[..., Any]) -> Callable[..., Any]:
        positional_names = getfullargspec(function).args

        @wraps(function)
        def call_with_validation(*args: Any, **kwargs: Any) -> Any:
            arguments = dict(zip(positional_names, args)) | kwargs
            _check_values(constraints, arguments, function.__qualname__)
            with skip_nested_validation(prefer_skip_nested_validation):
                return function(*args, **kwargs)

        return call_with_validation

    return decorate_function


def skip_nested_validation(is_skipped: bool) -> Any:
    """Return a context in which, if ``is_skipped``, parameters are not checked."""
    return config_context(skip_parameter_validation=is_skipped or None)
