"""A simulated recording of hippocampal cells in a plus maze."""

import math
from numbers import Integral, Real

import numpy as np
from sklearn.utils import Bunch

from .._core.seeds import make_rng
from .._core.sklearn_private import Interval, StrOptions, validate_params
from .._core.typing import Array, Seed

_ARMS = np.array(["east", "north", "west", "south"])
_DIRECTIONS = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])
_BINS_PER_ARM = 5
# Lengths are in arms, and rates in events per frame.
_FRAMES_PER_ARM = 25
_FIELD_WIDTH = 0.15
_PEAK_RATE = 0.3
_BACKGROUND_RATE = 0.02
# Background events are larger than tuned ones, so that their correlation matters.
_BACKGROUND_AMPLITUDE = 3.0
# The standard deviation of the logarithm of event amplitudes.
_LOG_AMPLITUDE_STD = 0.3
# Trial lengths, in arms at the mean speed: a route of two arms, plus or minus 20%.
_TRIAL_LENGTH_RANGE = (1.6, 2.4)
_CHOICE_ONSET = -0.5
# 1 GiB of float64.
_MAX_VALUES = 2**27


@validate_params(
    {
        "n_trials": [Interval(Integral, 3, None, closed="left")],
        "n_place_cells": [Interval(Integral, 1, None, closed="left")],
        "n_choice_cells": [Interval(Integral, 0, None, closed="left")],
        "n_strategy_cells": [Interval(Integral, 0, None, closed="left")],
        "event_duration": [Interval(Integral, 1, None, closed="left")],
        "noise_correlation": [Interval(Real, 0, 1, closed="both")],
        "correlation_kind": [StrOptions({"helpful", "harmful"})],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_plus_maze(
    n_trials: int = 120,
    *,
    n_place_cells: int = 80,
    n_choice_cells: int = 4,
    n_strategy_cells: int = 4,
    event_duration: int = 10,
    noise_correlation: float = 0.0,
    correlation_kind: str = "helpful",
    random_state: Seed = None,
) -> Bunch:
    """Simulate calcium events of place, choice and strategy cells in a plus maze.

    Each trial runs, in about 50 frames, from the end of the north or south arm to the
    end of the east or west arm. Trials fill three sessions, and the strategy
    switches half-way through the second. Start arm, end arm and strategy are
    independent.

    Place cells have one field. Choice cells prefer an end arm, and fire in the last
    half of the start arm. Strategy cells prefer a strategy, and fire around the center.
    Choice and strategy each drive several cells, so many such cells are correlated
    within a bin unless the shuffle has those labels as ``strata``.

    Parameters
    ----------
    n_trials : int, default=120
        Number of trials, over all three sessions.
    n_place_cells : int, default=80
        Number of place cells. Their fields tile the four arms.
    n_choice_cells : int, default=4
        Number of choice cells.
    n_strategy_cells : int, default=4
        Number of strategy cells.
    event_duration : int, default=10
        Frames for which an event is_active, unless its trial ends first.
    noise_correlation : float, default=0.0
        The correlation between the background activity of place cells that share it,
        from 0 to 1. It leaves each cell's own statistics unchanged. At 0, cells are
        independent given the animal's behavior.
    correlation_kind : {"helpful", "harmful"}, default="helpful"
        ``"helpful"`` shares background events among all place cells, so that a decoder
        can subtract them. ``"harmful"`` shares them among cells with fields in one
        bin, so that they look like a visit to it.
    random_state : int, RandomState instance or None, default=None
        Seeds the simulation.

    Returns
    -------
    data : Bunch
        X : ndarray of shape (n_frames, n_neurons)
            The summed amplitude of the events under way.
        y : ndarray of shape (n_frames,)
            One of 20 bins: five per arm from the center out, for the east, north,
            west and south arms, as ``TrackBinner("plus")`` numbers them.
        groups, sessions : ndarray of shape (n_frames,)
            The trial and the session of each frame.
        position : ndarray of shape (n_frames, 2)
            Coordinates. The center is at the origin, and arms have length 1.
        progress : ndarray of shape (n_frames,)
            Position along the route: -1 at the start, 0 at the turn, 1 at the end.
        events : Bunch
            ``start``, ``end``, ``neuron`` and ``amplitude`` of every event, from which
            :func:`~skneuro.bin_events` rebuilds ``X``.
        start_arm, end_arm, strategy, day : ndarray of shape (n_trials,)
            Each trial's route, strategy and session. ``strategy`` is 0 before the
            switch, then 1.
        switch_trial : int
            The first trial with the new strategy.
        cell_type : ndarray of shape (n_neurons,)
            ``"place"``, ``"choice"`` or ``"strategy"``.
        field_centers : ndarray of shape (n_place_cells, 2)
            Coordinates of the place fields.
        choice_onset : float
            The ``progress`` before which no cell encodes the end arm.

    Examples
    --------
    >>> from skneuro.datasets import make_plus_maze
    >>> maze = make_plus_maze(noise_correlation=0.5, random_state=0)
    >>> maze.X.shape[1], len(set(maze.y)), len(maze.end_arm)
    (88, 20, 120)
    """
    counts = [n_place_cells, n_choice_cells, n_strategy_cells]
    if (size := 2 * _FRAMES_PER_ARM * int(n_trials) * int(sum(counts))) > _MAX_VALUES:
        raise ValueError(
            f"X would hold about {size:,} values, over the limit of {_MAX_VALUES:,}. "
            "Simulate fewer trials or cells."
        )
    rng = make_rng(random_state)
    trials = np.arange(n_trials)
    start_arm = 1 + 2 * rng.permutation(trials % 2)
    end_arm = 2 * rng.permutation(trials % 2)
    strategy = (trials >= n_trials // 2).astype(int)
    sessions = 3 * trials // n_trials

    # Each trial has its own constant speed.
    min_length, max_length = (round(n * _FRAMES_PER_ARM) for n in _TRIAL_LENGTH_RANGE)
    lengths = rng.integers(min_length, max_length + 1, n_trials)
    groups = np.repeat(trials, lengths)
    trial_end = lengths.cumsum()[groups]
    # The quarter-frame offset keeps every frame off the center and the ends of a route.
    frames_remaining = trial_end - np.arange(len(groups)) - 0.25
    progress = 1 - 2 * frames_remaining / lengths[groups]
    arm = np.where(progress < 0, start_arm[groups], end_arm[groups])

    # A place cell fires on routes through its arm, around the progress of its field.
    field_arm = np.arange(n_place_cells) % 4
    n_fields_per_arm = math.ceil(n_place_cells / 4)
    field_radius = (np.arange(n_place_cells) // 4 + 0.5) / n_fields_per_arm
    is_start_field = field_arm % 2 == 1
    is_on_route = np.where(
        is_start_field, start_arm[groups, None] == field_arm, arm[:, None] == field_arm
    )
    field_progress = np.where(is_start_field, -field_radius, field_radius)
    field_distance = progress[:, None] - field_progress
    place_tuning = is_on_route * _compute_gaussian_tuning(field_distance, _FIELD_WIDTH)

    is_preferred_arm = end_arm[groups, None] == 2 * (np.arange(n_choice_cells) % 2)
    is_before_turn = (progress >= _CHOICE_ONSET) & (progress < 0)
    choice_tuning = is_preferred_arm * is_before_turn[:, None]

    is_preferred_strategy = strategy[groups, None] == np.arange(n_strategy_cells) % 2
    center_tuning = _compute_gaussian_tuning(progress[:, None], 2 * _FIELD_WIDTH)
    strategy_tuning = is_preferred_strategy * center_tuning

    rates = _PEAK_RATE * np.hstack([place_tuning, choice_tuning, strategy_tuning])
    if correlation_kind == "harmful":
        ensembles = _compute_bin_index(field_arm, field_radius)
    else:
        ensembles = np.zeros(n_place_cells, int)
    start, neuron, amplitude = _draw_events(rng, rates, ensembles, noise_correlation)
    end = np.minimum(start + event_duration, trial_end[start])
    X = np.zeros(rates.shape)
    for lag in range((end - start).max(initial=0)):
        is_active = start + lag < end
        np.add.at(X, (start[is_active] + lag, neuron[is_active]), amplitude[is_active])

    return Bunch(
        X=X,
        y=_compute_bin_index(arm, np.abs(progress)),
        groups=groups,
        sessions=sessions[groups],
        position=_DIRECTIONS[arm] * np.abs(progress)[:, None],
        progress=progress,
        events=Bunch(start=start, end=end, neuron=neuron, amplitude=amplitude),
        start_arm=_ARMS[start_arm],
        end_arm=_ARMS[end_arm],
        strategy=strategy,
        day=sessions,
        switch_trial=n_trials // 2,
        cell_type=np.repeat(["place", "choice", "strategy"], counts),
        field_centers=_DIRECTIONS[field_arm] * field_radius[:, None],
        choice_onset=_CHOICE_ONSET,
    )


def _compute_gaussian_tuning(distance: Array, width: float) -> Array:
    return np.exp(-0.5 * (distance / width) ** 2)


def _compute_bin_index(arm: Array, radius: Array) -> Array:
    return _BINS_PER_ARM * arm + (_BINS_PER_ARM * radius).astype(int)


def _draw_events(
    rng: np.random.Generator, rates: Array, ensembles: Array, shared_fraction: float
) -> tuple[Array, Array, Array]:
    """Return the frame, neuron and amplitude of tuned and background events.

    ``ensembles`` labels the first cells. ``shared_fraction`` of their background comes
    from one Poisson train per ensemble, so each cell's total rate is unchanged.
    """
    own_rates = np.full(rates.shape, _BACKGROUND_RATE)
    own_rates[:, : len(ensembles)] *= 1 - shared_fraction
    events = [
        _draw_poisson_events(rng, rates, 1.0),
        _draw_poisson_events(rng, own_rates, _BACKGROUND_AMPLITUDE),
    ]
    common_rates = np.full((len(rates), 1), _BACKGROUND_RATE * shared_fraction)
    for ensemble in np.unique(ensembles):
        start, _, amplitude = _draw_poisson_events(
            rng, common_rates, _BACKGROUND_AMPLITUDE
        )
        for cell in np.flatnonzero(ensembles == ensemble):
            events.append((start, np.full_like(start, cell), amplitude))
    start, neuron, amplitude = map(np.concatenate, zip(*events))
    order = np.argsort(start, kind="stable")
    return start[order], neuron[order], amplitude[order]


def _draw_poisson_events(
    rng: np.random.Generator, rates: Array, amplitude: float
) -> tuple[Array, Array, Array]:
    counts = rng.poisson(rates)
    start, neuron = (np.repeat(i, counts[counts > 0]) for i in np.nonzero(counts))
    return start, neuron, amplitude * rng.lognormal(0, _LOG_AMPLITUDE_STD, len(start))
