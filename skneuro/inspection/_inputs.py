"""Validation of the data on which a fitted model is inspected."""

from sklearn.utils.validation import check_is_fitted

from .._core.typing import Array, Data, Estimator
from .._core.unwrapping import unwrap_estimator
from .._core.validation import check_data, match_fitted_labels


def match_fitted_channels(model: Estimator, X: Data, array: Array) -> Array:
    """Reorder axis 1 of ``array`` from the channels of ``X`` to those of ``model``."""
    check_is_fitted(model)
    steps, final_model = unwrap_estimator(model)
    # A meta-estimator, or else the first step, recorded the names in fit.
    if not hasattr(model, "_channel_names"):
        model = steps[0] if steps else final_model
    return match_fitted_labels(model, X, array)


def check_trials(X: Data, fitted_model: Estimator = None) -> Array:
    """Return validated 3-D trials, with channels in the order of ``fitted_model``."""
    trials = check_data(X)
    if trials.ndim != 3:
        raise ValueError(
            f"X has shape {trials.shape}, with no time axis. It must be "
            "(n_trials, n_channels, n_times)."
        )
    if fitted_model is None:
        return trials
    return match_fitted_channels(fitted_model, X, trials)
