"""Greedy pursuit: the events of a signal, for given templates.

It minimizes the negative log-likelihood plus ``penalty`` for each event. Every move
changes only the bins near one onset, so time is linear in the length of the signal.
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import compile_kernel
from ..._core.typing import Array
from ._amplitudes import refit_amplitudes
from ._exchange import (
    CORRELATION,
    ENERGY,
    N_CANDIDATE_ROWS,
    N_SLOT_ROWS,
    N_SLOTS,
    insert_event,
    propose_events,
)
from ._state import (
    ETA,
    FALSE,
    KERNEL_OPTIONS,
    LOSS,
    NONE,
    RESIDUAL,
    SCRATCH,
    TRUE,
    WEIGHT,
    ZERO,
    SignalState,
    Y,
    correlate_templates,
    inlined_kernel,
    inner_kernel,
    list_events,
    step_amplitudes,
)

# The minimum gain in log-likelihood of a step, during the search and in the last refit.
_MOVE_TOLERANCE = 0.02
_FINAL_TOLERANCE = 1e-6
# A refit that starts from a larger increase of the loss has no precision left.
_MAX_LOSS_INCREASE = 1e9
_MAX_REARRANGEMENTS = 4
# The rows of the event and amplitude buffers: events to remove and to insert in a move,
# and the move as one step.
_OLD, _NEW, _MOVE = range(3)


class Workspace(NamedTuple):
    """The buffers of pursuit.

    Onsets are divided into blocks of ``kernel_size``. The leaves of ``gain_tree`` are
    the gains of ``block_events``, the best new event of each block, and every other
    node is the maximum of its two children.
    """

    events: Array
    amplitudes: Array
    signal_events: Array
    signal_amplitudes: Array
    candidate_table: Array
    slot_table: Array
    gain_tree: Array
    block_events: Array


def allocate_workspace(n_components: int, kernel_size: int, n_onsets: int) -> Workspace:
    """Return the buffers for signals with ``n_onsets`` possible onsets."""
    # A move lists the events of a window twice.
    capacity = 4 * kernel_size * n_components + 3 * N_SLOTS
    n_blocks = -(-n_onsets // kernel_size)
    return Workspace(
        np.empty((_MOVE + 1, capacity), dtype=np.int64),
        np.empty((_MOVE + 1, capacity)),
        np.empty(n_onsets * n_components, dtype=np.int64),
        np.empty(n_onsets * n_components),
        np.empty((N_CANDIDATE_ROWS, 2 * kernel_size * n_components)),
        np.empty((N_SLOT_ROWS, N_SLOTS), dtype=np.int64),
        np.zeros(2 * n_blocks),
        np.empty(n_blocks, dtype=np.int64),
    )


@inlined_kernel
def _try_replacement(
    state: SignalState,
    events: Array,
    amplitudes: Array,
    n_old: int,
    n_new: int,
    penalty: float,
) -> tuple[bool, int]:
    """Replace the _OLD events by the _NEW ones, if that lowers the objective.

    Return whether it did, and the change in the number of events.
    """
    move = events[_MOVE][: n_old + n_new]
    steps = amplitudes[_MOVE]
    for i in range(n_old):
        move[i] = events[_OLD, i]
        amplitudes[_OLD, i] = state.code[move[i]]
        steps[i] = -amplitudes[_OLD, i]
    for i in range(n_new):
        move[n_old + i] = events[_NEW, i]
        steps[n_old + i] = amplitudes[_NEW, i]
    change = step_amplitudes(state, move, steps, 0.0, 1.0, np.inf, FALSE)[0]
    if change < _MAX_LOSS_INCREASE:
        change += refit_amplitudes(state, move[n_old:], 0.0, 0.0, _MOVE_TOLERANCE)[0]
    n_added = -n_old
    for i in range(n_new):
        n_added += state.code[events[_NEW, i]] > 0
    is_accepted = change + penalty * n_added < -_MOVE_TOLERANCE
    if not is_accepted:
        for i in range(n_new):
            move[i] = events[_NEW, i]
            steps[i] = -state.code[move[i]]
        for i in range(n_old):
            move[n_new + i] = events[_OLD, i]
            steps[n_new + i] = amplitudes[_OLD, i]
        step_amplitudes(state, move, steps, 0.0, 1.0, np.inf, FALSE)
    return is_accepted, n_added


@inlined_kernel
def _propose_insertion(
    state: SignalState, events: Array, amplitudes: Array, event: int
) -> tuple[int, int]:
    """Propose to add ``event`` and refit its neighbors; return (n_old, n_new)."""
    n_components, _, kernel_size = state.templates.shape
    onset = event // n_components
    start = (onset - kernel_size + 1) * n_components
    stop = (onset + kernel_size) * n_components
    n_old = list_events(state.code, start, stop, events[_OLD])
    for i in range(n_old):
        events[_NEW, i] = events[_OLD, i]
        amplitudes[_NEW, i] = state.code[events[_OLD, i]]
    insert_event(events[_NEW], amplitudes[_NEW], n_old, event, 0.0)
    return n_old, n_old + 1


@inlined_kernel
def _propose_rearrangement(
    state: SignalState,
    workspace: Workspace,
    onset: int,
    penalty: float,
    can_add: bool,
    use_restarts: bool,
) -> tuple[int, int]:
    """Propose other events for those near ``onset``; return (n_old, n_new).

    n_old is 0 if there is no proposal.
    """
    n_components, _, radius = state.templates.shape
    old_events = workspace.events[_OLD]
    new_events = workspace.events[_NEW]
    while True:
        start = (onset - radius + 1) * n_components
        stop = (onset + radius) * n_components
        n_old = list_events(state.code, start, stop, old_events)
        if n_old < N_SLOTS or radius == 1:
            break
        radius = radius * 2 // 3
    n_new = 0
    is_different = False
    if 0 < n_old < N_SLOTS:
        pivot = NONE
        min_distance = radius
        for i in range(n_old if use_restarts else 0):
            distance = abs(old_events[i] // n_components - onset)
            if distance < min_distance:
                pivot = i
                min_distance = distance
        first_onset = max(onset - radius + 1, 0)
        stop_onset = min(onset + radius, len(state.code) // n_components)
        n_new = propose_events(
            state,
            workspace.candidate_table,
            workspace.slot_table,
            old_events[:n_old],
            first_onset,
            stop_onset - first_onset,
            pivot,
            min(n_old + 2, N_SLOTS) if can_add else n_old,
            penalty,
            new_events,
            workspace.amplitudes[_NEW],
        )
        is_different = n_new != n_old
        for i in range(n_new):
            is_different |= new_events[i] != old_events[i]
    return n_old if is_different else 0, n_new


@inlined_kernel
def _improve_neighborhood(
    state: SignalState,
    workspace: Workspace,
    event: int,
    is_new: bool,
    penalty: float,
    can_add: bool,
    use_restarts: bool,
) -> tuple[bool, int]:
    """Insert ``event`` if it ``is_new``, then rearrange the events that overlap it.

    Return whether the code changed, and the change in the number of events.
    """
    events, amplitudes = workspace.events, workspace.amplitudes
    onset = event // len(state.templates)
    is_changed = False
    total_added = 0
    for attempt in range(-1 if is_new else 0, _MAX_REARRANGEMENTS):
        if attempt < 0:
            n_old, n_new = _propose_insertion(state, events, amplitudes, event)
        else:
            n_old, n_new = _propose_rearrangement(
                state, workspace, onset, penalty, can_add, use_restarts
            )
            if n_old == 0:
                break
        is_accepted, n_added = _try_replacement(
            state, events, amplitudes, n_old, n_new, penalty
        )
        if not is_accepted:
            break
        is_changed = True
        total_added += n_added
    return is_changed, total_added


@inner_kernel
def _set_block_gain(gain_tree: Array, block: int, gain: float) -> None:
    node = len(gain_tree) // 2 + block
    gain_tree[node] = gain
    while node > 1:
        node //= 2
        gain_tree[node] = max(gain_tree[2 * node], gain_tree[2 * node + 1])


@inlined_kernel
def _score_blocks(
    state: SignalState, workspace: Workspace, first_block: int, stop_block: int
) -> None:
    """Find the best new event of each block in [first_block, stop_block).

    A Newton step from an amplitude of zero predicts the gain (h' r)^2 / (2 h' W h).
    """
    bins, code, templates, spans, _, ridge = state
    n_components, _, kernel_size = templates.shape
    for block in range(first_block, stop_block):
        start = block * kernel_size
        n_onsets = min(kernel_size, len(code) // n_components - start)
        correlations = workspace.candidate_table[CORRELATION][: n_components * n_onsets]
        energies = workspace.candidate_table[ENERGY][: n_components * n_onsets]
        correlate_templates(
            bins[RESIDUAL], templates, spans, start, FALSE, NONE, correlations
        )
        correlate_templates(bins[WEIGHT], templates, spans, start, TRUE, NONE, energies)
        twice_gain = 0.0
        for i in range(len(correlations)):
            signed_square = correlations[i] * abs(correlations[i])
            if signed_square > twice_gain * (energies[i] + ridge):
                c = i // n_onsets
                event = (start + i - c * n_onsets) * n_components + c
                if code[event] == 0:
                    workspace.block_events[block] = event
                    twice_gain = signed_square / (energies[i] + ridge)
        _set_block_gain(workspace.gain_tree, block, twice_gain / 2)


@inlined_kernel
def _run_sweep(
    state: SignalState,
    workspace: Workspace,
    n_present: int,
    max_events: int,
    penalty: float,
    use_restarts: bool,
) -> bool:
    """Rearrange around each present event, then add events greedily.

    ``max_events`` is NONE if only ``penalty`` limits them. Return whether the code
    changed.
    """
    gain_tree = workspace.gain_tree
    n_blocks = len(workspace.block_events)
    can_add = max_events == NONE
    is_changed = False
    n_events = n_visited = block = 0
    # A refit may have set amplitudes to zero.
    for i in range(n_present):
        n_events += state.code[workspace.signal_events[i]] > 0
    # The blocks whose gain is out of date.
    first_block, stop_block = 0, n_blocks
    while True:
        is_new = n_visited >= n_present
        if is_new:
            _score_blocks(state, workspace, first_block, stop_block)
            # A decrease of a low rate gains up to twice the Newton step's prediction.
            if not gain_tree[1] > penalty / 2 or 0 <= max_events <= n_events:
                break
            node = 1
            while node < n_blocks:
                node = 2 * node + (gain_tree[2 * node + 1] > gain_tree[2 * node])
            block = node - n_blocks
            event = workspace.block_events[block]
        else:
            event = workspace.signal_events[n_visited]
            n_visited += 1
        is_improved, n_added = _improve_neighborhood(
            state,
            workspace,
            event,
            is_new,
            penalty,
            can_add,
            use_restarts and not is_new,
        )
        is_changed |= is_improved
        n_events += n_added
        if is_new and is_improved:
            first_block, stop_block = max(block - 2, 0), min(block + 3, n_blocks)
        elif is_new:
            _set_block_gain(gain_tree, block, 0.0)
            stop_block = first_block
    return is_changed


@inlined_kernel
def _load_signal(
    state: SignalState, workspace: Workspace, y: Array, baseline: Array
) -> None:
    """Evaluate ``state.bins`` for the signal ``y``, its baseline and its code."""
    bins = state.bins
    for n in range(len(y)):
        for t in range(y.shape[1]):
            bins[Y, n, t] = y[n, t]
            bins[ETA, n, t] = baseline[n]
            bins[WEIGHT, n, t] = bins[LOSS, n, t] = bins[SCRATCH, n, t] = 0.0
    events = workspace.signal_events
    amplitudes = workspace.signal_amplitudes
    n_events = list_events(state.code, ZERO, len(state.code), events)
    for i in range(n_events):
        amplitudes[i] = state.code[events[i]]
        state.code[events[i]] = 0.0
    step_amplitudes(state, events[:n_events], amplitudes, 0.0, 1.0, np.inf, TRUE)


@compile_kernel(**KERNEL_OPTIONS)
def pursue_events(
    shared_state: SignalState,
    workspace: Workspace,
    y: Array,
    codes: Array,
    known_codes: Array,
    baselines: Array,
    min_baseline: float,
    max_baseline: float,
    penalty: float,
    max_events: int,
    n_sweeps: int,
    use_restarts: bool,
) -> float:
    """Improve ``codes`` and ``baselines`` in place; return the total objective.

    ``y`` is (n_signals, n_channels, n_times), and ``codes`` is (n_signals, n_onsets *
    n_components). ``shared_state`` has the exposure in its bins. Baselines are fixed if
    their bounds are equal. With ``n_sweeps=0``, only the events that are positive in
    ``known_codes`` are fitted; otherwise ``known_codes`` must be ``codes``.
    """
    bins, _, templates, spans, likelihood_index, ridge = shared_state
    events = workspace.signal_events
    objective = 0.0
    for j in range(len(y)):
        state = SignalState(bins, codes[j], templates, spans, likelihood_index, ridge)
        _load_signal(state, workspace, y[j], baselines[j])
        n_events = 0
        is_changed = True
        for sweep in range(n_sweeps + 1):
            n_events = list_events(known_codes[j], ZERO, codes.shape[1], events)
            is_last = sweep == n_sweeps or not is_changed
            if is_last or n_events > 0:
                is_free = min_baseline < max_baseline
                _, baseline_change = refit_amplitudes(
                    state,
                    events[:n_events],
                    min_baseline - baselines[j, 0] if is_free else 0.0,
                    max_baseline - baselines[j, 0] if is_free else 0.0,
                    _FINAL_TOLERANCE if is_last else _MOVE_TOLERANCE,
                )
                baselines[j, 0] += baseline_change
            if is_last:
                break
            is_changed = _run_sweep(
                state, workspace, n_events, max_events, penalty, use_restarts
            )
        for n in range(y.shape[1]):
            for t in range(y.shape[2]):
                objective += bins[LOSS, n, t]
        for i in range(n_events):
            amplitude = codes[j, events[i]]
            objective += penalty + ridge * amplitude * amplitude / 2
    return objective
