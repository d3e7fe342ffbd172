"""Axis labels and legend entries."""

from typing import Any

from .._core.scoring import get_scoring_name

_SCORE_LABELS = {
    "mean_cosine_score": "mean cosine of the error",
    "neg_log_loss": "log likelihood",
    "neg_tempered_log_loss": "log likelihood",
    "r2": "R²",
    "roc_auc": "ROC AUC",
}
_TEST_LABELS = {
    "corrected_t": "corrected t-test",
    "permutation": "permutation test",
    "t_fdr": "t-test with FDR",
}


def escape_label(text: object) -> str:
    """Escape a user's text so that Matplotlib draws it as typed.

    Dollar signs would start mathtext, and a legend drops labels that begin with an
    underscore; a zero-width space prevents that.
    """
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def format_score_label(scoring: Any, prefix: str = "") -> str:
    """Return the capitalized axis label of a score, after ``prefix``."""
    name = get_scoring_name(scoring)
    spelled = name.replace("neg_", "negative_").replace("_", " ")
    label = prefix + _SCORE_LABELS.get(name, spelled)
    return escape_label(label[:1].upper() + label[1:])


def format_time_label(time_unit: str, label: str = "Time") -> str:
    """Return the label of a time axis; ``time_unit`` is "s" or "samples"."""
    return f"{label} ({time_unit})"


def format_test_label(
    test: str | None, null: str | None, detrended: bool
) -> str | None:
    """Describe a test, its null model and the removal of drift; None if neither."""
    parts = [] if test is None else [_TEST_LABELS[test], f"{null} null"]
    return ", ".join(parts + ["drift removed"] * detrended) or None
