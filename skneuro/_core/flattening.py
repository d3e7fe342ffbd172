"""Whether an estimator takes samples with all their axes, or flattened."""

from collections.abc import Sequence
from itertools import filterfalse

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from .optional import is_instance_of
from .routing import list_pipeline_steps
from .sklearn_private import BaseSearchCV
from .typing import Estimator
from .warning import warn_caller

# Meta-estimators that pass X to their ``estimator`` without validating it.
_TRANSPARENT_WRAPPERS = {
    "sklearn.calibration": ("CalibratedClassifierCV",),
    "sklearn.frozen": ("FrozenEstimator",),
    "sklearn.model_selection": (
        "FixedThresholdClassifier",
        "TunedThresholdClassifierCV",
    ),
    "sklearn.multiclass": ("OneVsRestClassifier",),
    "sklearn.multioutput": ("MultiOutputClassifier", "MultiOutputRegressor"),
}
_ENSEMBLES = (
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
)
# Packages whose estimators take trials, but mostly do not declare so in their tags.
_TRIAL_PACKAGES = ("mne.", "pyriemann.")


def should_flatten(
    estimator: Estimator, flatten: bool | str, sample_shape: Sequence[int] | None = None
) -> bool:
    """Resolve ``flatten="auto"``. Samples that have one axis count as flattened."""
    if sample_shape is not None and len(sample_shape) == 1:
        return True
    if flatten != "auto":
        return bool(flatten)
    if _accepts_3d_input(estimator):
        return False
    _warn_if_axes_are_needed(estimator)
    return True


def _accepts_3d_input(estimator: Estimator) -> bool:
    """Return whether every estimator that first receives ``X`` takes trials."""
    if isinstance(estimator, Pipeline):
        steps = filterfalse(_is_elementwise_function, list_pipeline_steps(estimator))
        return _accepts_3d_input(next(steps, None))
    if isinstance(estimator, FunctionTransformer):
        # A function has no tags. From trials, it can compute anything that it could
        # from flat samples.
        return not (estimator.validate or _is_elementwise_function(estimator))
    if is_instance_of(estimator, "sklearn.frozen", "FrozenEstimator"):
        fitted_shape = getattr(estimator, "input_shape_", None)
        if fitted_shape is not None:
            return len(fitted_shape) > 1
    recipients = _get_input_recipients(estimator)
    if recipients:
        return all(map(_accepts_3d_input, recipients))
    if not hasattr(estimator, "__sklearn_tags__"):
        return False
    if get_tags(estimator).input_tags.three_d_array:
        return True
    # LinearModel is the one estimator of mne.decoding that takes flat samples.
    if is_instance_of(estimator, "mne.decoding.base", "LinearModel"):
        return False
    return any(
        base.__module__.startswith(_TRIAL_PACKAGES) for base in type(estimator).__mro__
    )


def _is_elementwise_function(step: Estimator) -> bool:
    if not isinstance(step, FunctionTransformer) or step.validate:
        return False
    return step.func is None or isinstance(step.func, np.ufunc)


def _get_input_recipients(estimator: Estimator) -> list[Estimator]:
    """Return the estimators to which a meta-estimator passes ``X`` unchanged."""
    if isinstance(estimator, BaseSearchCV) or any(
        is_instance_of(estimator, module_name, *class_names)
        for module_name, class_names in _TRANSPARENT_WRAPPERS.items()
    ):
        return [estimator.estimator]
    if is_instance_of(estimator, "sklearn.compose", "TransformedTargetRegressor"):
        return [estimator.regressor]
    if isinstance(estimator, FeatureUnion):
        return [item for _, item in estimator.transformer_list if item != "drop"]
    is_ensemble = is_instance_of(estimator, "sklearn.ensemble", *_ENSEMBLES)
    # With passthrough, a stack appends the columns of X to its features.
    if is_ensemble and not getattr(estimator, "passthrough", False):
        return [item for _, item in estimator.estimators if item != "drop"]
    return []


def _warn_if_axes_are_needed(estimator: Estimator) -> None:
    """Warn if flat samples reach a nested model of the time or image axes."""
    if not isinstance(estimator, BaseEstimator):
        return
    components = list(estimator.get_params().values())
    # A function may restore the axes.
    if any(isinstance(item, FunctionTransformer) and item.func for item in components):
        return
    for item in components:
        if getattr(type(item), "_needs_unflattened_input", False):
            warn_caller(
                f"flatten='auto' flattens each sample, because a part of this "
                f"{type(estimator).__name__} accepts only 2-D input. Its "
                f"{type(item).__name__} then receives a single time point or image "
                "row. Replace that part (StandardScaler by ChannelScaler, for "
                "example), or pass flatten=True if this is intended."
            )
            return
