"""The steps of ``fit``: initial templates, their refinement, and their significance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.seeds import make_rng
from .._core.typing import Array
from .._inference.templates import compute_evidence_pvalue
from ._base import Solver
from ._problem import Solution, SparseCodingProblem, TemplatePrior, estimate_noise_std
from .bcomp._coding import find_events
from .bcomp._search import search_templates
from .bcomp._solver import BcompSolver
from .dcea._solver import DceaSolver
from .sequences._continuous import (
    adapt_to_smooth_noise,
    compute_penalty_factor,
    extend_signs,
    refit_baselines,
)
from .sequences._search import (
    SIGNIFICANCE_LEVEL,
    average_known_sequences,
    evaluate_given_sequences,
    search_sequences,
)

SOLVERS: dict[str, type[Solver]] = {"bcomp": BcompSolver, "dcea": DceaSolver}


class LearnedDictionary(NamedTuple):
    """A solution, with each template's p-value and whether it may have events.

    ``penalty_factor`` multiplies the automatic penalty of an event.
    """

    solution: Solution
    pvalues: Array
    is_active: Array
    penalty_factor: float = 1.0


def _compute_template_gains(problem: SparseCodingProblem, solution: Solution) -> Array:
    """Return, per template, the sum of the losses from removing each of its events."""
    templates, code = solution.templates, solution.code
    likelihood = problem.likelihood
    gains = np.zeros(len(templates))
    for rows in problem.list_batches():
        part = code.select_signals(rows)
        lags = np.arange(templates.shape[2])
        bins = part.signal[:, np.newaxis], 0, part.onset[:, np.newaxis] + lags
        y = problem.compute_y(rows)[bins]
        eta = part.compute_eta(templates, problem.n_times)[bins]
        contributions = part.amplitude[:, np.newaxis] * templates[part.template, 0]
        losses = likelihood.compute_loss(y, eta - contributions)
        losses -= likelihood.compute_loss(y, eta)
        gains += np.bincount(part.template, losses.sum(axis=1), len(templates))
    return likelihood.exposure * gains


def _compute_single_channel_pvalues(
    problem: SparseCodingProblem, solution: Solution
) -> Array:
    """Return the adjusted p-value of each template, against homogeneous noise."""
    n_components, _, kernel_size = solution.templates.shape
    gains = _compute_template_gains(estimate_noise_std(problem, solution), solution)
    event_counts = np.bincount(solution.code.template, minlength=n_components)
    n_onsets = np.full(
        n_components, len(problem.X) * (problem.n_times - kernel_size + 1)
    )
    if problem.known_events is not None:
        n_onsets = np.bincount(problem.known_events.template, minlength=n_components)
    pvalues = map(
        compute_evidence_pvalue, solution.templates[:, 0], gains, event_counts, n_onsets
    )
    return np.minimum(n_components * np.array(list(pvalues)), 1)


@dataclass(frozen=True)
class DictionaryLearner:
    """The settings of one fit.

    With ``requires_significance``, only significant templates may have events. With
    ``adapts_penalty``, the penalty of an event is that for their number.
    """

    solver: Solver
    prior: TemplatePrior
    kernel_size: int
    initial_templates: Array | None
    n_init: int
    requires_significance: bool
    adapts_penalty: bool
    is_penalty_automatic: bool
    advance_progress: Callable[[int], object]

    def learn_dictionary(
        self, problem: SparseCodingProblem, n_components: int
    ) -> LearnedDictionary:
        """Learn ``n_components`` templates."""
        if problem.known_events is not None:
            # Templates are learned from the events that lie within a signal.
            n_onsets = problem.n_times - self.kernel_size + 1
            known_events = problem.known_events.select_onsets(0, n_onsets)
            problem = replace(problem, known_events=known_events)
        problem = estimate_noise_std(problem)
        if problem.n_channels == 1:
            return self._learn_single_channel(problem, n_components)
        return self._learn_sequences(problem, n_components)

    def _select_active(self, pvalues: Array) -> Array:
        return (pvalues <= SIGNIFICANCE_LEVEL) | (not self.requires_significance)

    def _learn_single_channel(
        self, problem: SparseCodingProblem, n_components: int
    ) -> LearnedDictionary:
        solver = self.solver
        templates = self.initial_templates
        if templates is None:
            templates = search_templates(
                problem,
                (n_components, self.kernel_size),
                self.prior,
                n_init=self.n_init,
                random_state=solver.random_state,
                n_jobs=solver.n_jobs,
                verbose=solver.verbose,
            )
        solution = solver.refine_templates(
            problem,
            templates,
            self.prior,
            recenter=self.initial_templates is None and problem.known_events is None,
            advance_progress=self.advance_progress,
        )
        pvalues = _compute_single_channel_pvalues(problem, solution)
        is_active = self._select_active(pvalues)
        code = solution.code
        if not is_active[code.template].all():
            code = find_events(
                estimate_noise_std(problem, solution),
                solution.templates * is_active[:, np.newaxis, np.newaxis],
                code.select_events(is_active[code.template]),
                is_final=False,
                n_jobs=solver.n_jobs,
            )
        return LearnedDictionary(solution._replace(code=code), pvalues, is_active)

    def _learn_sequences(
        self, problem: SparseCodingProblem, n_components: int
    ) -> LearnedDictionary:
        positive = self.prior.positive
        rng = make_rng(self.solver.random_state)
        if self.initial_templates is not None:
            refine = self.solver.max_iter > 0 and problem.known_events is None
            sequences = evaluate_given_sequences(
                problem,
                self.initial_templates,
                refine=refine,
                positive=positive,
                rng=rng,
            )
        elif problem.known_events is not None:
            sequences = average_known_sequences(
                problem, n_components, self.kernel_size, positive=positive, rng=rng
            )
        else:
            sequences = search_sequences(
                problem,
                n_components,
                self.kernel_size,
                positive=positive,
                requires_significance=self.requires_significance,
                rng=rng,
            )
        fits_baseline = problem.baseline is None
        if fits_baseline:
            baseline = np.tile(sequences.baseline, (len(problem.X), 1))
            problem = replace(problem, baseline=baseline)

        templates = sequences.templates
        is_active = self._select_active(sequences.pvalues) & templates.any(axis=(1, 2))
        active = np.flatnonzero(is_active)
        if not len(active):
            code = find_events(problem, templates[:0])
            solution = Solution(templates, code)
            return LearnedDictionary(solution, sequences.pvalues, is_active)
        if self.adapts_penalty:
            penalty = problem.penalty + np.log(len(active) / n_components)
            problem = replace(problem, penalty=float(penalty))
        if problem.known_events is not None:
            known_events = problem.known_events.select_templates(active)
            problem = replace(problem, known_events=known_events)
        solution, penalty_factor = self._refine_sequences(
            problem, templates[active], fits_baseline
        )
        templates[active] = solution.templates
        code = replace(solution.code, template=active[solution.code.template])
        solution = solution._replace(templates=templates, code=code)
        return LearnedDictionary(solution, sequences.pvalues, is_active, penalty_factor)

    def _refine_sequences(
        self, problem: SparseCodingProblem, templates: Array, fits_baseline: bool
    ) -> tuple[Solution, float]:
        """Return the solver's solution, and the factor on the penalty of its events."""
        is_count = problem.likelihood.is_count
        signs = np.sign(templates) if is_count else extend_signs(templates)
        adapts_to_noise = self.is_penalty_automatic and not is_count
        solution = self.solver.refine_templates(
            adapt_to_smooth_noise(problem, templates) if adapts_to_noise else problem,
            templates,
            replace(self.prior, signs=signs),
            recenter=False,
            advance_progress=self.advance_progress,
        )
        if is_count:
            return solution, 1.0
        n_jobs = self.solver.n_jobs
        problem = estimate_noise_std(problem, solution)
        penalty_factor = 1.0
        if adapts_to_noise:
            penalty_factor = compute_penalty_factor(problem, solution)
            problem = replace(problem, penalty=problem.penalty * penalty_factor)
            code = find_events(problem, solution.templates, n_jobs=n_jobs)
            solution = solution._replace(code=code)
        if fits_baseline:
            solution = refit_baselines(problem, solution, n_jobs)
        return solution, penalty_factor
