"""The search for sequences, with a test of each on held-out segments."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._core.memory import check_memory_limit
from ..._core.typing import Array
from ..._inference.templates import compute_coactivation_pvalue
from .._problem import SparseCodingProblem
from ._averaging import average_events, detect_events, refine_sequence
from ._correlograms import Correlograms
from ._recording import MaskedRecording

SIGNIFICANCE_LEVEL = 0.05
# Trials are split into segments of at least this many template lengths, and one of
# every _SEGMENTS_PER_GROUP consecutive segments is held out.
_SEGMENT_LENGTHS = 3
_SEGMENTS_PER_GROUP = 4
# A recording with fewer segments is short. Its segments are halved, and a failed
# candidate is followed by a new split, since one side may have lacked the sequence.
_MIN_SEGMENTS = 48
_N_DRAWS = 999
# The search ends at this many candidates that are not significant. The first false
# positive must then be among that many tests of true null hypotheses, so multiplying
# p-values by this number controls the family-wise error rate.
_MAX_FAILURES = 5
# A seed that gives no template, or no events, does not count as a failure. The search
# ends at this many of them.
_MAX_EMPTY_CANDIDATES = 10

# A template and its adjusted p-value.
_Candidate = tuple[Array, float]


class Sequences(NamedTuple):
    """Initial templates, their adjusted p-values, and each channel's baseline."""

    templates: Array
    pvalues: Array
    baseline: Array


def _has_several_channels(template: Array) -> bool:
    return bool(template.any(axis=1).sum() > 1)


class _SequenceFinder:
    """A recording, its division into training and held-out segments, and the test."""

    def __init__(
        self,
        problem: SparseCodingProblem,
        kernel_size: int,
        positive: bool,
        rng: np.random.Generator,
    ) -> None:
        n_trials, n_channels, n_times = problem.X.shape
        # Per bin: a value, a mask and a spectrum. Per pair: a score and temporaries.
        n_bins = n_trials * (n_times + kernel_size)
        check_memory_limit(
            9 * n_channels * n_bins + 24 * n_channels**2,
            f"The search for sequences in X of shape {problem.X.shape}",
            "Use wider bins, fewer channels or a shorter recording.",
        )
        self.recording = recording = MaskedRecording(problem, kernel_size)
        self.positive = positive
        self.rng = rng

        n_per_trial = max(n_times // (_SEGMENT_LENGTHS * kernel_size), 1)
        self.is_short = n_trials * n_per_trial < _MIN_SEGMENTS
        if self.is_short:
            n_per_trial = max(2 * n_times // (_SEGMENT_LENGTHS * kernel_size), 1)
        self.segment_length = n_times // n_per_trial
        offsets = self.segment_length * np.arange(n_per_trial)
        self.starts = np.add.outer(recording.trial_starts, offsets).ravel()
        self.is_recorded = recording.is_observed[0].copy()
        self.split_segments()

    def split_segments(self) -> None:
        """Draw the segments that are held out."""
        # A random choice within each group cannot alias with a periodic recording.
        n_groups = max(round(len(self.starts) / _SEGMENTS_PER_GROUP), 1)
        groups = np.array_split(self.starts, n_groups)
        self.test_starts = np.array([self.rng.choice(group) for group in groups])
        self.training_starts = np.setdiff1d(self.starts, self.test_starts)
        self.is_training = self.is_recorded.copy()
        test_positions = np.add.outer(self.test_starts, np.arange(self.segment_length))
        self.is_training[test_positions] = False

    def compute_correlograms(self) -> Correlograms:
        """Return the correlograms of the training segments."""
        return Correlograms(self.recording, self.training_starts, self.segment_length)

    def learn_candidate(self, seed: Array) -> Array:
        """Return the template that the training segments give from a seed."""
        recording = self.recording
        # Correlograms do not tell a joint increase from a joint decrease.
        if not (self.positive or recording.likelihood.is_count):
            seed = max(
                [seed, -seed],
                key=lambda weights: len(
                    detect_events(recording, weights, self.is_training)
                ),
            )
        return refine_sequence(
            recording,
            seed,
            self.is_training,
            positive=self.positive,
            recenter=True,
            is_candidate=True,
        )

    def compute_pvalue(self, template: Array) -> float:
        """Test on held-out segments whether channels are coactive at their lags."""
        if not _has_several_channels(template):
            return 1.0
        channels = np.flatnonzero(template.any(axis=1))
        length = self.segment_length
        segments = self.recording.extract_segments(channels, self.test_starts, length)
        weights = self.recording.make_filter(template)[channels].astype(np.float32)
        # Zero padding makes this the linear correlation, with partial events included.
        n_fft = fft.next_fast_len(length + template.shape[1] - 1, real=True)
        filters = fft.rfft(weights, n_fft).conj()
        spectra = fft.rfft(segments.swapaxes(0, 1), n_fft) * filters
        responses = fft.irfft(spectra, n_fft)
        return compute_coactivation_pvalue(responses, _N_DRAWS, self.rng)

    def remove_sequence(
        self, template: Array, *, recenter: bool, is_candidate: bool = False
    ) -> tuple[Array, Array]:
        """Re-estimate a template on all segments, and mask its events.

        Return the template and the masked channels, which are none without events.
        """
        recording = self.recording
        refined = refine_sequence(
            recording,
            recording.make_filter(template),
            self.is_recorded,
            positive=self.positive,
            recenter=recenter,
            is_candidate=is_candidate,
        )
        if not _has_several_channels(refined):
            refined = template
        weights = recording.make_filter(refined)
        onsets = detect_events(recording, weights, self.is_recorded)
        return refined, recording.mask_events(refined, onsets)

    def collect_sequences(
        self, templates: list[Array], pvalues: list[float]
    ) -> Sequences:
        """Normalize the templates, and take the baselines from the unmasked bins."""
        recording = self.recording
        shape = (len(templates), len(recording.values), recording.kernel_size)
        stacked = np.reshape(templates, shape)
        norms = np.linalg.norm(stacked, axis=(1, 2), keepdims=True)
        n_bins = int(self.is_recorded.sum())
        return Sequences(
            stacked / np.where(norms > 0, norms, 1),
            np.minimum(pvalues, 1.0),
            recording.likelihood.apply_link(recording.means, n_bins),
        )


def search_sequences(
    problem: SparseCodingProblem,
    n_components: int,
    kernel_size: int,
    *,
    positive: bool,
    requires_significance: bool,
    rng: np.random.Generator,
) -> Sequences:
    """Return ``n_components`` templates, with the significant ones first.

    Each candidate is grown from correlograms of the training segments, refined on them,
    and tested on the others. If it is significant, its events are masked, so that the
    next candidate describes something else. Missing candidates are templates of zeros.
    """
    finder = _SequenceFinder(problem, kernel_size, positive, rng)
    if not len(finder.training_starts):
        raise ValueError(
            f"X of shape {problem.X.shape} is too short to hold out data for the test "
            f"of sequences: one trial needs at least {_SEGMENT_LENGTHS} * "
            f"kernel_size = {_SEGMENT_LENGTHS * kernel_size} bins."
        )
    accepted, rejected = _test_candidates(finder, n_components)
    rejected.sort(key=lambda candidate: (candidate[1], -np.count_nonzero(candidate[0])))
    rejected = rejected[: n_components - len(accepted)]
    if not requires_significance:
        rejected = _remove_remaining_sequences(
            finder, rejected, n_components - len(accepted)
        )
    missing = [(np.zeros((problem.n_channels, kernel_size)), 1.0)] * n_components
    templates, pvalues = zip(*(accepted + rejected + missing)[:n_components])
    return finder.collect_sequences(list(templates), list(pvalues))


def _test_candidates(
    finder: _SequenceFinder, n_components: int
) -> tuple[list[_Candidate], list[_Candidate]]:
    """Return the significant candidates, whose events are masked, and the others."""
    correlograms = finder.compute_correlograms()
    is_allowed_seed = np.ones(len(correlograms.powers), dtype=bool)
    accepted: list[_Candidate] = []
    rejected: list[_Candidate] = []
    n_empty = 0
    while (
        len(accepted) < n_components
        and len(rejected) < _MAX_FAILURES
        and n_empty < _MAX_EMPTY_CANDIDATES
    ):
        channel = correlograms.choose_seed_channel(is_allowed_seed)
        if channel is None:
            break
        seed = correlograms.grow_seed(channel)
        template = finder.learn_candidate(seed)
        pvalue = _MAX_FAILURES * finder.compute_pvalue(template)
        is_significant = pvalue <= SIGNIFICANCE_LEVEL
        if is_significant:
            template, masked_channels = finder.remove_sequence(template, recenter=True)
            # If no event is masked, the next candidate would be the same one.
            if len(masked_channels):
                correlograms.update_channels(masked_channels)
                accepted.append((template, pvalue))
                continue
        if is_significant or not _has_several_channels(template):
            n_empty += 1
            is_allowed_seed[channel] = False
        else:
            rejected.append((template, pvalue))
        if finder.is_short:
            finder.split_segments()
            correlograms = finder.compute_correlograms()
        else:
            is_allowed_seed &= ~(seed.any(axis=1) | template.any(axis=1))
    return accepted, rejected


def _remove_remaining_sequences(
    finder: _SequenceFinder, rejected: list[_Candidate], n_templates: int
) -> list[_Candidate]:
    """Return up to ``n_templates`` distinct templates that are not significant.

    The rejected candidates come first. Further ones are not tested, and have p = 1.
    """
    remove_candidate = partial(finder.remove_sequence, recenter=True, is_candidate=True)
    candidates = [
        (remove_candidate(template)[0], pvalue) for template, pvalue in rejected
    ]
    if len(candidates) == n_templates:
        return candidates
    correlograms = finder.compute_correlograms()
    is_allowed_seed = np.ones(len(correlograms.powers), dtype=bool)
    while len(candidates) < n_templates:
        channel = correlograms.choose_seed_channel(is_allowed_seed)
        if channel is None:
            break
        is_allowed_seed[channel] = False
        template = finder.learn_candidate(correlograms.grow_seed(channel))
        if template.any():
            template, masked_channels = remove_candidate(template)
            correlograms.update_channels(masked_channels)
            candidates.append((template, 1.0))
    return candidates


def evaluate_given_sequences(
    problem: SparseCodingProblem,
    templates: Array,
    *,
    refine: bool,
    positive: bool,
    rng: np.random.Generator,
) -> Sequences:
    """Test the user's templates, and with ``refine`` re-estimate them."""
    finder = _SequenceFinder(problem, templates.shape[2], positive, rng)
    pvalues = [len(templates) * finder.compute_pvalue(h) for h in templates]
    refined = [finder.remove_sequence(h, recenter=False)[0] for h in templates]
    return finder.collect_sequences(refined if refine else list(templates), pvalues)


def average_known_sequences(
    problem: SparseCodingProblem,
    n_components: int,
    kernel_size: int,
    *,
    positive: bool,
    rng: np.random.Generator,
) -> Sequences:
    """Return the templates at the known onsets of ``problem``."""
    events = problem.known_events
    assert events is not None
    finder = _SequenceFinder(problem, kernel_size, positive, rng)
    recording = finder.recording
    positions = recording.trial_starts[events.signal] + events.onset
    onsets = [positions[events.template == c] for c in range(n_components)]

    def average_templates(is_used: Array) -> list[Array]:
        return [
            average_events(recording, t, is_used, positive=positive, recenter=False)[0]
            for t in onsets
        ]

    training_templates = average_templates(finder.is_training)
    pvalues = [n_components * finder.compute_pvalue(h) for h in training_templates]
    templates = average_templates(finder.is_recorded)
    for template, template_onsets in zip(templates, onsets):
        recording.mask_events(template, template_onsets)
    return finder.collect_sequences(templates, pvalues)
