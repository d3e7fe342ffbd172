"""Pseudo-populations as a data step, and the task that decodes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from .._core.seeds import make_rng
from .._core.typing import Array, Estimator
from .._inference.drift import DriftModel
from .._inference.nulls.permutation import PermutationNull
from .batch import FitBatch
from .options import PER_TRIAL_OPTIONS, AnalysisOptions
from .sampler import PseudoTrialSampler, make_sampler
from .scores import score_workload
from .sources import Sources
from .steps import DataStep, apply_steps
from .task import (
    DecodingTask,
    choose_null_model,
    is_non_negative,
    make_cleaning_steps,
    make_task,
)

# Surrogates of the source labels each need pseudo-populations of their own, and are
# averaged over at most this many. Fewer resamples than for the observed labels widen
# the null distribution slightly, which is conservative.
_MAX_SURROGATE_RESAMPLES = 4


@dataclass(frozen=True)
class PseudoTrials(DataStep):
    """Replaces the data by a pseudo-population.

    Attributes
    ----------
    sampler : PseudoTrialSampler
        The recordings and their folds.
    source_steps : list of list of DataStep
        The steps of each recording, which run before its trials are drawn.
    pool_sets : list of ndarray
        The pools of the source trials for each labeling. Each gets ``n_resamples``
        consecutive draws.
    n_resamples, seed : int
        The number of draws for one labeling, and their seed.
    neurons : ndarray of shape (n_subsets, n_selected) or None
        The draws select these rows of ascending neurons in turn. None selects all.
    """

    sampler: PseudoTrialSampler
    source_steps: list[list[DataStep]]
    pool_sets: list[Array]
    n_resamples: int
    seed: int
    neurons: Array | None = None

    @property
    def uses_split(self) -> bool:
        return any(self.source_steps)

    @property
    def n_draws(self) -> int:
        return len(self.pool_sets) * self.n_resamples

    def apply(
        self, batch: FitBatch, split: int, draws: Sequence[int]
    ) -> Iterator[FitBatch]:
        for labeling, run in groupby(draws, lambda draw: draw // self.n_resamples):
            pools = self.pool_sets[labeling]
            arrays = self._clean_sources(batch, pools, split)
            for draw in run:
                rng = make_rng(self.seed, "resample", draw)
                rows = self.sampler.draw_source_rows(pools, rng)
                yield replace(batch, X=self._join_sources(arrays, rows, draw))

    def _clean_sources(self, batch: FitBatch, pools: Array, split: int) -> list[Array]:
        sampler = self.sampler
        if not self.uses_split:
            return sampler.arrays
        is_train = sampler.get_fold_ids(pools) != split
        stops = np.cumsum([len(X) for X in sampler.arrays])
        cleaned = []
        for X, steps, mask in zip(
            sampler.arrays, self.source_steps, np.split(is_train, stops)
        ):
            source = replace(
                batch, X=X, windows=None, train_indices=[mask.nonzero()[0]]
            )
            cleaned.append(apply_steps(steps, source, split, [0])[0].X)
        return cleaned

    def _join_sources(self, arrays: list[Array], rows: Array, draw: int) -> Array:
        if self.neurons is None:
            return np.concatenate(
                [X[trials] for X, trials in zip(arrays, rows)], axis=1
            )
        neurons = self.neurons[draw % len(self.neurons)]
        starts = np.cumsum([0, *(X.shape[1] for X in arrays)])
        bounds = np.searchsorted(neurons, starts)
        parts = [
            arrays[i][np.ix_(rows[i], neurons[bounds[i] : bounds[i + 1]] - starts[i])]
            for i in np.flatnonzero(np.diff(bounds))
        ]
        return np.concatenate(parts, axis=1)


class PseudoPopulationTask(DecodingTask):
    """A task whose first data step is `PseudoTrials`."""

    @property
    def shares_fits(self) -> bool:
        return self.null_design is self.design

    def select_neurons(self, neurons: Array) -> DecodingTask:
        """Return the task in which each resample has one row of ``neurons``."""
        return self._replace_step(neurons=neurons)

    def score_source_surrogates(self, surrogates: Array) -> Array:
        """Score pseudo-populations that are built from surrogate source labels."""
        step = self._get_step()
        pool_sets = list(map(step.sampler.assign_valid_pools, surrogates))
        is_valid = [pools is not None for pools in pool_sets]
        scores = np.full((len(surrogates), self.batch.shape[1]), np.nan)
        if not any(is_valid):
            return scores
        n_resamples = min(step.n_resamples, _MAX_SURROGATE_RESAMPLES)
        task = self._replace_step(
            pool_sets=[pools for pools in pool_sets if pools is not None],
            n_resamples=n_resamples,
        )
        options = self.options
        shares = score_workload(
            task.workload,
            self.make_scorer(),
            n_jobs=options.n_jobs,
            verbose=options.verbose,
        ).shares
        scores[is_valid] = shares.reshape(sum(is_valid), -1, scores.shape[1]).mean(
            axis=1
        )
        return scores

    def _get_step(self) -> PseudoTrials:
        step = self.workload.steps[0]
        assert isinstance(step, PseudoTrials)
        return step

    def _replace_step(self, **changes: Any) -> DecodingTask:
        steps = [replace(self._get_step(), **changes), *self.workload.steps[1:]]
        return replace(self, workload=replace(self.workload, steps=steps))


def make_pseudo_population_task(
    estimator: Estimator,
    sources: Sources,
    options: AnalysisOptions,
    *,
    windows: Array,
    n_trials_per_class: int | None,
    n_resamples: int,
) -> PseudoPopulationTask:
    """Do as `make_task` does, for the pooled neurons of ``sources``."""
    sampler = make_sampler(sources, n_trials_per_class, options.cv)
    options = replace(options, null=sources.convert_null(options.null))
    design, null_model = choose_null_model(sampler.design, options)
    # Pools of independent trials are exchangeable. Permuting the labels of whole pools
    # relabels every recording, but leaves the pseudo-trials as they are, so that one
    # fit of a linear decoder serves all surrogates.
    can_permute_pools = (
        isinstance(null_model, PermutationNull)
        and design.groups is None
        and design.confounds is None
        and sampler.splitter is None
    )
    if can_permute_pools:
        sampler = sampler.refine_pools()
    source_steps = [
        make_cleaning_steps(
            estimator,
            source,
            DriftModel(source, is_non_negative(X))
            if null_model.removes_drift
            else None,
        )
        for source, X in zip(sources.designs, sources.arrays)
    ]
    pools = sampler.assign_pools(design.targets)
    step = PseudoTrials(sampler, source_steps, [pools], n_resamples, options.seed)

    n_neurons = sum(X.shape[1] for X in sources.arrays)
    shape = (len(sampler.pseudo_pools), n_neurons, sources.arrays[0].shape[2])
    changes: Any = dict.fromkeys(PER_TRIAL_OPTIONS) | {"groups": sampler.pseudo_pools}
    task = make_task(
        estimator,
        np.broadcast_to(0.0, shape),
        sampler.pseudo_labels,
        replace(options, cv=sampler.folds, spans=None, **changes),
        windows=windows,
        null_model=PermutationNull(),
    )
    task = replace(
        task,
        workload=replace(task.workload, steps=[step, *task.workload.steps]),
        null_design=task.design if can_permute_pools else design,
        null_model=null_model,
    )
    return PseudoPopulationTask(**vars(task))
