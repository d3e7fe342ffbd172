"""Passing ``groups``, ``sessions`` and other metadata, with routing on or off."""

from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from .cancellation import check_cancelled
from .optional import is_instance_of
from .protocols import PREDICTION_METHODS, overrides_methods
from .sklearn_private import BaseSearchCV, routing_enabled
from .typing import Array, Data

_SPLIT_METADATA = ("groups", "sessions")


def make_fit_router(
    owner: Any, estimator: Any, forwarded_methods: Iterable[str] = ()
) -> MetadataRouter:
    """Return the routing of a meta-estimator whose ``fit`` fits ``estimator``.

    Each of ``forwarded_methods`` calls the estimator's method of the same name.
    """
    mapping = MethodMapping()
    for method in ("fit", *forwarded_methods):
        mapping.add(caller=method, callee=method)
    router = MetadataRouter(owner=owner).add_self_request(owner)
    return router.add(estimator=estimator, method_mapping=mapping)


def route_fit_params(owner: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Return the ``params`` that the estimator of `make_fit_router` receives."""
    if routing_enabled():
        return process_routing(owner, "fit", **params).estimator.fit
    return params


def select_consumed_metadata(
    consumer: Any, method: str = "fit", /, **metadata: Any
) -> dict[str, Any]:
    """Return the entries of ``metadata`` that ``method`` of ``consumer`` can use.

    ``consumer`` is an estimator, a splitter ("split") or a scorer ("score").
    Entries that are None are dropped. The keys are spelled as the method needs them,
    so that they reach a nested search or a step of a Pipeline.

    With routing on, requests decide. With routing off, and for objects that cannot
    make requests, the names in the signature decide.
    """
    metadata = {name: value for name, value in metadata.items() if value is not None}
    if not metadata:
        return {}
    if method == "fit" and not routing_enabled():
        return _select_fit_metadata(consumer, metadata)
    if _forwards_metadata(consumer, method):
        return select_prediction_metadata(consumer._get_estimator(), **metadata)
    consumed_names = set()
    if routing_enabled() or method in ("split", "score"):
        consumed_names = get_routing_for_object(consumer).consumes(method, metadata)
    if not (routing_enabled() and hasattr(consumer, "get_metadata_routing")):
        consumed_names |= metadata.keys() & _get_declared_names(consumer, method)
    return {name: value for name, value in metadata.items() if name in consumed_names}


def _forwards_metadata(consumer: Any, method: str) -> bool:
    """Return whether a wrapper's prediction method passes ``**metadata`` on."""
    return (
        method in PREDICTION_METHODS
        and hasattr(type(consumer), "_get_estimator")
        and _get_declared_names(consumer, method) == {"X", "metadata"}
    )


def call_with_metadata(
    model: Any, method: str, X: Any, metadata: Mapping[str, Array]
) -> Any:
    """Call a fitted model's ``method``, with the ``metadata`` that each part uses.

    A search never forwards metadata to a prediction, and a Pipeline without routing
    does not forward it to its transformers.
    """
    check_cancelled()
    if not metadata:
        return getattr(model, method)(X)
    for part, part_method in _list_calls(model, method):
        X = getattr(part, part_method)(
            X, **select_consumed_metadata(part, part_method, **metadata)
        )
    return X


def fit_transform_steps(
    steps: Iterable[Any], X: Any, y: Any, metadata: Mapping[str, Array]
) -> Any:
    """Fit and apply transformers in turn, with the ``metadata`` that each uses."""
    for step in steps:
        params = select_consumed_metadata(step, **metadata)
        # The default fit_transform gives metadata to fit alone.
        if select_consumed_metadata(step, "transform", **metadata) or not hasattr(
            step, "fit_transform"
        ):
            X = call_with_metadata(step.fit(X, y, **params), "transform", X, metadata)
        else:
            X = step.fit_transform(X, y, **params)
    return X


def fit_with_metadata(
    model: Any, X: Any, y: Any, metadata: Mapping[str, Array], params: dict[str, Any]
) -> Any:
    """Fit ``model``, with its fit ``params`` and the ``metadata`` that it uses."""
    check_cancelled()
    if metadata and not params and is_plain_pipeline(model):
        *transformers, final_step = list_pipeline_steps(model)
        if any(
            select_consumed_metadata(t, "transform", **metadata) for t in transformers
        ):
            X = fit_transform_steps(transformers, X, y, metadata)
            fit_with_metadata(final_step, X, y, metadata, {})
            return model
    return model.fit(X, y, **(select_consumed_metadata(model, **metadata) | params))


def check_prediction_metadata(model: Any, metadata: Mapping[str, Any]) -> None:
    """Reject names, other than groups and sessions, that ``model`` does not use."""
    used_names = select_prediction_metadata(model, **dict.fromkeys(metadata, True))
    if unknown_names := sorted(metadata.keys() - {*_SPLIT_METADATA, *used_names}):
        raise TypeError(
            f"The wrapped {type(model).__name__} does not take {unknown_names} in its "
            "predictions."
        )


def is_plain_pipeline(model: Any) -> bool:
    """Return whether ``model`` is a Pipeline that only applies its steps in turn."""
    return (
        isinstance(model, Pipeline)
        and not overrides_methods(model, ("fit", *PREDICTION_METHODS))
        and not any(hasattr(step, "fit_resample") for _, step in model.steps)
    )


def select_prediction_metadata(model: Any, /, **metadata: Any) -> dict[str, Any]:
    """Return the ``metadata`` that any part of ``model`` uses in ``predict``."""
    return {
        name: value
        for part, method in _list_calls(model, "predict")
        for name, value in select_consumed_metadata(part, method, **metadata).items()
    }


def list_pipeline_steps(pipeline: Pipeline) -> list[Any]:
    """Return the estimators of a Pipeline, without its placeholders."""
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def _list_calls(model: Any, method: str) -> list[tuple[Any, str]]:
    """Return the estimators and methods that ``method`` of ``model`` calls in turn."""
    if overrides_methods(model, (*PREDICTION_METHODS, "transform")):
        return [(model, method)]
    if isinstance(model, BaseSearchCV):
        return _list_calls(getattr(model, "best_estimator_", model.estimator), method)
    if not isinstance(model, Pipeline):
        return [(model, method)]
    *transformers, final_step = list_pipeline_steps(model)
    calls = []
    for step in transformers:
        # imbalanced-learn's samplers are applied only in fit.
        if not hasattr(step, "fit_resample"):
            calls += _list_calls(step, "transform")
    return calls + _list_calls(final_step, method)


def _get_declared_names(consumer: Any, method: str) -> set[str]:
    """Return the parameter names of a method or scorer that is not scikit-learn's."""
    function = consumer if method == "score" else getattr(consumer, method, None)
    # Every scikit-learn splitter declares groups, also those that ignore it.
    is_builtin = type(consumer).__module__.startswith("sklearn.")
    if is_builtin or isinstance(consumer, str) or not callable(function):
        return set()
    return set(signature(function).parameters)


def _select_fit_metadata(estimator: Any, metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the fit parameters that deliver ``metadata`` while routing is off."""
    if isinstance(estimator, Pipeline):
        return {
            f"{prefix}__{name}": value
            for prefix, step in estimator.steps
            if step not in (None, "passthrough")
            for name, value in _select_fit_metadata(step, metadata).items()
        }
    consumed = {
        name: value
        for name, value in metadata.items()
        if has_fit_parameter(estimator, name)
    }
    wrapped_estimator = _get_fit_params_recipient(estimator)
    if wrapped_estimator is not None:
        consumed = _select_fit_metadata(wrapped_estimator, metadata) | consumed
    if isinstance(estimator, BaseSearchCV):
        # A search gives groups to its splitter only, and nothing else to the splitter.
        consumed.pop("groups", None)
        if getattr(estimator.cv, "_unpacks_metadata", False):
            consumed |= _pack_split_metadata(metadata)
        else:
            groups = metadata.get("groups")
            consumed |= select_consumed_metadata(estimator.cv, "split", groups=groups)
    return consumed


def _get_fit_params_recipient(estimator: Any) -> Any:
    """Return the wrapped estimator that receives ``**fit_params``, or None."""
    if is_instance_of(estimator, "sklearn.compose", "TransformedTargetRegressor"):
        return estimator.regressor
    forwards_fit_params = (
        isinstance(estimator, BaseSearchCV)
        or is_instance_of(estimator, "sklearn.calibration", "CalibratedClassifierCV")
        or getattr(type(estimator), "_forwards_fit_params", False)
    )
    if not forwards_fit_params:
        return None
    has_default = hasattr(type(estimator), "_get_estimator")
    return estimator._get_estimator() if has_default else estimator.estimator


def _pack_split_metadata(metadata: dict[str, Any]) -> dict[str, Array]:
    """Return groups and sessions as the fields of one ``groups`` array."""
    names = [name for name in _SPLIT_METADATA if name in metadata]
    if not names:
        return {}
    columns = {name: np.asarray(metadata[name]) for name in names}
    fields = [(name, column.dtype) for name, column in columns.items()]
    packed = np.empty(len(columns[names[0]]), dtype=fields)
    for name, column in columns.items():
        packed[name] = column
    return {"groups": packed}


def unpack_split_metadata(groups: Data, sessions: Data) -> tuple[Data, Data]:
    """Return the groups and sessions of a call to a splitter that needs sessions.

    Without routing, a search gives its splitter only ``groups``. For a splitter that
    sets ``_unpacks_metadata``, `select_consumed_metadata` therefore passes a structured
    array with one field for each. Any other arguments are returned unchanged.
    """
    field_names = groups.dtype.names if isinstance(groups, np.ndarray) else None
    if field_names:
        fields = {name: groups[name] for name in field_names}
        return fields.get("groups"), fields.get("sessions", sessions)
    return groups, sessions
