"""The score of a recurrent decoder's read-out at each time point."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer_names

from ..._core.sklearn_private import Scorer, StrOptions, validate_params
from ..._core.targets import encode_fitted_targets
from ..._core.typing import Array, Data, Estimator
from ..._core.unwrapping import apply_transformers, unwrap_with_method
from .._inputs import check_trials

SCORING_CONSTRAINTS = [StrOptions(set(get_scorer_names())), Scorer, None]
RECURRENT_HINT = "Use a recurrent decoder, such as RNNClassifier."


def resolve_temporal_scoring(scoring: Any, model: Estimator) -> Any:
    """Return ``scoring``, or the default for ``model``."""
    return scoring or ("balanced_accuracy" if is_classifier(model) else "r2")


@validate_params({"scoring": SCORING_CONSTRAINTS}, prefer_skip_nested_validation=True)
def temporal_score(
    estimator: Estimator, X: Data, y: Data, *, scoring: Any = None
) -> Array:
    """Score a fitted decoder's read-out at each time point.

    Parameters
    ----------
    estimator : estimator
        Fitted, with ``predict_over_time``; or a Pipeline or search that ends in one.
    X : array-like of shape (n_trials, n_channels, n_times)
        Trials that the estimator was not fitted on.
    y : array-like of shape (n_trials,) or (n_trials, n_outputs)
        Their labels or targets.
    scoring : str or scorer, default=None
        A name, or the result of :func:`~sklearn.metrics.make_scorer`. By default
        balanced accuracy for a classifier, whose chance level is 1 / n_classes whatever
        the sizes of the classes, and R² for a regressor.

    Returns
    -------
    scores : ndarray of shape (n_times,)
        One score per time point of ``predict_over_time``.

    Examples
    --------
    >>> import numpy as np
    >>> from skneuro import RNNClassifier, temporal_score
    >>> X = np.random.default_rng(0).normal(size=(200, 3, 10))
    >>> y = np.arange(200) % 2
    >>> X[y == 1, :, 5:] += 3
    >>> rnn = RNNClassifier(hidden_size=8, loss_at="every_step", random_state=0)
    >>> scores = temporal_score(rnn.fit(X[:100], y[:100]), X[100:], y[100:])
    >>> bool(scores[:5].mean() < 0.7 < scores[5:].mean())
    True
    """
    steps, model = unwrap_with_method("predict_over_time", estimator, RECURRENT_HINT)
    scoring = resolve_temporal_scoring(scoring, model)
    trials = check_trials(X, estimator)
    target_type, targets = encode_fitted_targets(model, y, len(trials))
    method = "predict"
    if target_type.is_categorical and scoring not in ("accuracy", "balanced_accuracy"):
        if not hasattr(model, "predict_proba_over_time"):
            raise ValueError(
                f"{type(model).__name__} has no predict_proba_over_time, so scoring "
                f"must be 'accuracy' or 'balanced_accuracy'; got {scoring!r}."
            )
        method = "predict_proba"

    response = getattr(model, f"{method}_over_time")(apply_transformers(steps, trials))
    n_trials, n_times = response.shape[:2]
    rows = response.swapaxes(0, 1).reshape(n_times * n_trials, *response.shape[2:])
    outputs = target_type.convert_response(rows, method).reshape(n_times, n_trials, -1)
    if outputs.shape[2] != target_type.n_outputs:
        raise ValueError(
            f"y has {target_type.n_outputs} outputs; the estimator has "
            f"{outputs.shape[2]}."
        )
    return target_type.score_outputs(scoring, targets[np.newaxis], outputs)
