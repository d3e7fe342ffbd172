"""The arguments that mean the same in every analysis, and their constraints."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._core.epochs import get_trial_spans
from .._core.meta import PREDICTOR_CONSTRAINTS
from .._core.seeds import resolve_seed
from .._core.sklearn_private import Interval, StrOptions, index_params
from .._core.typing import Array, Data
from .._inference.nulls.selection import NULL_MODELS
from .batch import REDUCTIONS

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
# Each analysis has some of these parameters.
ANALYSIS_CONSTRAINTS: dict[str, list[Any]] = {
    "estimator": PREDICTOR_CONSTRAINTS,
    "window": [POSITIVE_INTEGER],
    "step": [POSITIVE_INTEGER, None],
    "reduce": [StrOptions(set(REDUCTIONS)), None],
    "direction": [StrOptions({"auto", "before", "after"})],
    "n_resamples": [POSITIVE_INTEGER],
    "n_repeats": [POSITIVE_INTEGER],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
    "test": [StrOptions({"auto", "permutation", "corrected_t", "t_fdr"}), None],
    "null": [StrOptions({"auto", *NULL_MODELS}), callable, "array-like"],
    "n_permutations": [POSITIVE_INTEGER],
    "alpha": [Interval(Real, 0, 1, closed="neither")],
    "flatten": ["boolean", StrOptions({"auto"})],
    "params": [dict, None],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}
PER_TRIAL_OPTIONS = ("groups", "sessions", "trial_times", "confounds")


def select_constraints(*names: str) -> dict[str, list[Any]]:
    """Return the named entries of `ANALYSIS_CONSTRAINTS`, for an estimator."""
    return {name: ANALYSIS_CONSTRAINTS[name] for name in names}


@dataclass(frozen=True, eq=False)
class AnalysisOptions:
    """A user's arguments, which `decoding_curve` documents.

    ``seed`` is the resolved ``random_state``, and ``spans`` the result of
    `get_trial_spans` for the user's ``X``.
    """

    seed: int = 0
    reduce: str | None = None
    groups: Data = None
    sessions: Data = None
    trial_times: Data = None
    confounds: Data = None
    spans: Array | None = None
    cv: Any = 5
    scoring: Any = None
    test: str | None = None
    null: Any = "auto"
    n_permutations: int = 1000
    alpha: float = 0.05
    flatten: bool | str = "auto"
    params: dict[str, Any] | None = None
    n_jobs: int | None = None
    verbose: int = 0

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> "AnalysisOptions":
        """Collect the options among the ``arguments`` of an analysis."""
        values = {f.name: arguments[f.name] for f in fields(cls) if f.name in arguments}
        cv = values.get("cv")
        if not (cv is None or isinstance(cv, Integral | str) or hasattr(cv, "split")):
            # A generator can be read only once.
            values["cv"] = list(cv)
        return cls(
            seed=resolve_seed(arguments.get("random_state", 0)),
            spans=get_trial_spans(arguments.get("X")),
            **values,
        )

    def select_trials(self, trials: Array, n_trials: int) -> "AnalysisOptions":
        """Return the options of a subset of the ``n_trials`` trials."""
        rows = np.arange(n_trials)
        changes = {
            name: select_values(getattr(self, name), trials, n_trials, name)
            for name in (*PER_TRIAL_OPTIONS, "spans")
        }
        changes["params"] = index_params(rows, self.params or {}, trials)
        if isinstance(self.cv, list):
            changes["cv"] = [
                tuple(np.flatnonzero(np.isin(trials, rows[side])) for side in fold)
                for fold in self.cv
            ]
        if np.ndim(self.null):
            changes["null"] = np.asarray(self.null)[:, trials]
        return replace(self, **changes)


def select_values(values: Data, trials: Array, n_trials: int, name: str) -> Data:
    """Index an argument that has one value per trial; None stays None."""
    if values is not None and len(values) != n_trials:
        raise ValueError(
            f"{name} has {len(values)} entries, but X has {n_trials} trials."
        )
    return index_params(np.arange(n_trials), {name: values}, trials)[name]
