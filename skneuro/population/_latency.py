"""The difference between the latencies of two groups of recordings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.seeds import make_rng, resolve_seed
from .._core.sklearn_private import StrOptions, validate_params
from .._core.typing import Array, Seed
from .._inference.group import (
    compute_satterthwaite_dof,
    compute_t_interval,
    draw_bootstrap_counts,
    draw_latency_errors,
)
from .._inference.ttest import compute_t_pvalues
from .._plotting.axes import draw_reference, get_axes
from .._plotting.labels import format_time_label
from .._results.base import BaseResult, describe_parameters
from ..timing._summary import check_same_attributes
from ._aggregate import AggregateCurve, encode_sampling_units
from ._drawing import draw_interval_row

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class LatencyComparison(BaseResult):
    """The difference between two half-peak latencies.

    Attributes
    ----------
    difference : float
        The first latency minus the second: negative if the first group leads.
    interval : tuple of float
        Its confidence interval, with a coverage of ``1 - alpha``.
    pvalue : float
        The two-sided p-value for equal latencies.
    latencies : tuple of float
        The two latencies.
    paired : bool
        Whether subjects or recordings of both groups were resampled together.
    alpha : float
        The smaller ``alpha`` of the two groups.
    time_unit : str
        The unit of the latencies.
    """

    difference: float
    interval: tuple[float, float]
    pvalue: float
    latencies: tuple[float, float]
    paired: bool
    alpha: float
    time_unit: str

    def to_frame(self) -> "pd.DataFrame":
        """Return one row.

        Returns
        -------
        table : DataFrame
            ``first_latency``, ``second_latency``, ``difference``, the interval's
            ``lower`` and ``upper`` limits, ``pvalue`` and ``paired``.
        """
        import pandas as pd

        row = {
            "first_latency": self.latencies[0],
            "second_latency": self.latencies[1],
            "difference": self.difference,
            "lower": self.interval[0],
            "upper": self.interval[1],
            "pvalue": self.pvalue,
            "paired": self.paired,
        }
        return pd.DataFrame([row])

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: Any
    ) -> "Axes":
        """Draw the difference with its interval, in a new row of ``ax``.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default a new figure. Several comparisons can share one.
        name : str, default=None
            The label of the row.
        **kwargs : dict
            Passed to ``ax.plot``.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes drawn on.
        """
        ax = get_axes(ax)
        draw_reference(ax, "no difference", time=0)
        label = "first \N{MINUS SIGN} second" if name is None else name
        draw_interval_row(ax, self.difference, self.interval, label, **kwargs)
        ax.set_xlabel(format_time_label(self.time_unit, "Difference in latency"))
        return ax


@validate_params(
    {
        "first": [AggregateCurve],
        "second": [AggregateCurve],
        "paired": ["boolean", StrOptions({"auto"})],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def compare_latencies(
    first: AggregateCurve,
    second: AggregateCurve,
    *,
    paired: bool | str = "auto",
    random_state: Seed = None,
) -> LatencyComparison:
    """Test which of two groups of curves, such as two brain regions, rises first.

    The standard error of the difference comes from a bootstrap over subjects and then
    recordings. The test is a t-test whose degrees of freedom count the subjects.

    Parameters
    ----------
    first, second : AggregateCurve
        Results of `aggregate_curves`, each with a latency.
    paired : bool or "auto", default="auto"
        ``"auto"`` resamples a subject or a recording in both groups together if its
        name occurs in both; the groups may overlap in part. True also pairs lists of
        curves by index, and raises an error if nothing can be paired. False treats the
        groups as independent.
    random_state : int, RandomState instance or None, default=None
        Seeds the bootstrap. By default the seed of ``first`` is used.

    Returns
    -------
    comparison : LatencyComparison
        ``difference``, ``interval`` and ``pvalue``, with ``plot`` and ``to_frame``.

    Examples
    --------
    >>> from skneuro import LinearDecoder, aggregate_curves, decoding_curve
    >>> from skneuro import compare_latencies
    >>> from skneuro.datasets import make_recordings
    >>> data = make_recordings(random_state=0)
    >>> visual, frontal = (
    ...     aggregate_curves(
    ...         [decoding_curve(LinearDecoder(), X[:, regions == region], y, cv=5,
    ...                         times=data.times, test=None)
    ...          for X, y, regions in zip(data.X, data.y, data.regions)],
    ...         subjects=data.subjects, random_state=0)
    ...     for region in ("visual", "frontal")
    ... )
    >>> comparison = compare_latencies(visual, frontal)
    >>> round(comparison.difference, 1), comparison.pvalue < 0.05
    (-0.1, True)
    """
    groups = (first, second)
    _check_groups(first, second)
    seed = resolve_seed(first.seed if random_state is None else random_state)
    rng = make_rng(seed)
    n_bootstrap = max(group.parameters["n_bootstrap"] for group in groups)
    alpha = min(first.alpha, second.alpha)
    units = [encode_sampling_units(g.subjects, len(g.scores)) for g in groups]
    n_units = np.array([codes.max() + 1 for codes in units])

    keys = (
        _make_pairing_keys(first, second, by_index=paired != "auto") if paired else None
    )
    if keys is not None:
        counts = _draw_paired_counts(keys, n_bootstrap, rng)
    elif paired and paired != "auto":
        raise ValueError(
            "paired=True, but first and second have no subject or recording in common. "
            "Pass the same subjects, or dicts with the same keys, to aggregate_curves."
        )
    else:
        counts = [draw_bootstrap_counts(codes, n_bootstrap, rng) for codes in units]
    errors = np.array(
        [
            draw_latency_errors(group.times, group.scores - group.baselines, draws, n)
            for group, draws, n in zip(groups, counts, n_units)
        ]
    )
    standard_error = float(np.nanstd(errors[0] - errors[1]))
    if keys is None:
        dof = float(compute_satterthwaite_dof(errors.var(axis=1), n_units - 1))
    else:
        dof = n_units.min() - 1
    difference = first.latency - second.latency
    return LatencyComparison(
        difference=difference,
        interval=compute_t_interval(difference, standard_error, dof, alpha),
        pvalue=2 * float(compute_t_pvalues(abs(difference), standard_error, dof)),
        latencies=(first.latency, second.latency),
        paired=keys is not None,
        alpha=alpha,
        time_unit=first.time_unit,
        parameters=describe_parameters(paired=paired, n_bootstrap=n_bootstrap),
        seed=seed,
    )


def _check_groups(first: AggregateCurve, second: AggregateCurve) -> None:
    check_same_attributes([first, second], "time_unit")
    for name, group in {"first": first, "second": second}.items():
        if np.isnan(group.latency):
            raise ValueError(
                f"{name} has no latency: none of its windows is significant."
            )
    if first.reaches_first_window and second.reaches_first_window:
        raise ValueError(
            "first and second are both above half of their peaks in their first "
            "windows, so neither latency is known. Start the trials earlier."
        )


# The independent unit that a recording belongs to, and the recording's name.
_Key = tuple[str, str]


def _make_pairing_keys(
    first: AggregateCurve, second: AggregateCurve, *, by_index: bool
) -> list[list[_Key]] | None:
    """Return a key per recording of each group, or None if they share no unit."""
    groups = (first, second)
    subject_sets = [set(group.subjects or ()) for group in groups]
    has_subjects = [len(subjects) > 1 for subjects in subject_sets]
    if has_subjects[0] != has_subjects[1]:
        return None
    # Equal sequences of several subjects show that two lists hold the same recordings.
    is_aligned = first.subjects == second.subjects and (by_index or has_subjects[0])
    is_aligned = is_aligned and len(first.scores) == len(second.scores)
    has_names = all(group.recordings is not None for group in groups)
    keys = []
    for position, group in enumerate(groups):
        prefix = "" if is_aligned else f"{position}:"
        names = [f"{prefix}{index}" for index in range(len(group.scores))]
        names = (has_names and group.recordings) or names
        units = (has_subjects[position] and group.subjects) or names
        keys.append(list(zip(units, names)))
    first_units, second_units = (
        {unit for unit, _ in group_keys} for group_keys in keys
    )
    return keys if first_units & second_units else None


def _draw_paired_counts(
    keys: list[list[_Key]], n_bootstrap: int, rng: np.random.Generator
) -> list[Array]:
    """Resample the union of the groups' recordings; return the counts of each group."""
    union = sorted({*keys[0], *keys[1]})
    columns = [[union.index(key) for key in group_keys] for group_keys in keys]
    units = np.unique([unit for unit, _ in union], return_inverse=True)[1]
    # Strata 1, 2 and 3 hold the recordings of the first group, the second, and both.
    strata = np.zeros(len(union), int)
    strata[columns[0]] += 1
    strata[columns[1]] += 2
    counts = draw_bootstrap_counts(units, n_bootstrap, rng, strata)
    return [counts[:, group_columns] for group_columns in columns]
