"""The ``scoring`` argument: its name, and what it needs from an estimator."""

from typing import Any

from sklearn.metrics import get_scorer

# Scores that depend on ``predict`` alone.
PREDICTION_SCORINGS = ("accuracy", "balanced_accuracy", "r2", "neg_mean_squared_error")


def get_response_methods(scoring: Any) -> tuple[str, ...]:
    """Return the methods from whose output a score follows, in order of preference.

    There are none for a callable that is not from ``make_scorer``: it needs the model.
    """
    if scoring in PREDICTION_SCORINGS:
        return ("predict",)
    scorer = get_scorer(scoring) if isinstance(scoring, str) else scoring
    methods = getattr(scorer, "_response_method", ())
    return (methods,) if isinstance(methods, str) else tuple(methods)


def get_scoring_name(scoring: Any) -> str:
    """Return a score's name as scikit-learn spells it, for results and plots."""
    if hasattr(scoring, "_score_func"):
        name = getattr(scoring._score_func, "__name__", "score")
        return name if scoring._sign > 0 else f"neg_{name}"
    return scoring if isinstance(scoring, str) else "score"
