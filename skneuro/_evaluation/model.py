"""Fitting and calling one clone of a user's estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.meta import InputFormat
from .._core.routing import call_with_metadata, fit_with_metadata
from .._core.seeds import clone_with_seed
from .._core.sklearn_private import index_params
from .._core.targets import ClassTarget, TargetType
from .._core.typing import Array, Estimator
from .._core.unwrapping import unwrap_estimator
from .batch import FitBatch, Row

# The logit of a class that a model has never seen.
_ABSENT_CLASS_LOGIT = -1e9


@dataclass(frozen=True)
class ModelSpec:
    """An estimator, and how to call it.

    ``fit_params`` go to ``fit``; those with one value per trial are indexed. With
    ``is_prefit``, the estimator is already fitted, and stands for every clone.
    """

    estimator: Estimator
    input_format: InputFormat
    fit_params: dict[str, Any] = field(default_factory=dict)
    is_prefit: bool = False

    def take_input(self, batch: FitBatch, trials: Array, selection: int = 0) -> Any:
        """Copy one feature selection of ``trials``, in the estimator's format."""
        return self.input_format.format_input(batch.take_selection(trials, selection))

    def fit_row(self, batch: FitBatch, row: Row, X_train: Any = None) -> Estimator:
        """Fit a clone for one row. ``X_train`` is its input, if that is at hand."""
        if self.is_prefit:
            return self.estimator
        train = batch.train_indices[row.split]
        if X_train is None:
            X_train = self.take_input(batch, train, row.selection)
        return fit_with_metadata(
            clone_with_seed(self.estimator, batch.seeds[row.split]),
            X_train,
            batch.target_type.decode_targets(batch.target_sets[row.target_set, train]),
            batch.take_metadata(train),
            self.fit_params and index_params(batch.X, self.fit_params, train),
        )


def find_output_method(model: Estimator, methods: Sequence[str]) -> str | None:
    """Return the first of ``methods`` that gives one value per class or output."""
    for method in methods:
        if method == "decision_function":
            final_model = unwrap_estimator(model)[1]
            is_pairwise = getattr(final_model, "decision_function_shape", None) == "ovo"
            if is_pairwise and len(final_model.classes_) > 2:
                continue
        if hasattr(model, method):
            return method
    return None


def compute_model_outputs(
    model: Estimator,
    method: str,
    X: Any,
    target_type: TargetType,
    metadata: Mapping[str, Array],
) -> Array:
    """Return the outputs, (n_samples, n_outputs), of a fitted model's ``method``."""
    response = call_with_metadata(model, method, X, metadata)
    outputs = target_type.convert_response(response, method)
    if outputs.shape[1] == target_type.n_outputs:
        return outputs
    if not isinstance(target_type, ClassTarget):
        raise ValueError(
            f"The estimator gives {outputs.shape[1]} outputs per trial, but y has "
            f"{target_type.n_outputs} columns."
        )
    # Among frames, a rarely visited position can be absent from a training set.
    logits = np.full((len(outputs), target_type.n_outputs), _ABSENT_CLASS_LOGIT)
    logits[:, np.isin(target_type.classes, model.classes_)] = outputs
    return logits
