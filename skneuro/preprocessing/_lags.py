"""Conversion of frames to trials that hold each frame's neighbors in time."""

import math
from numbers import Integral

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from sklearn.utils import Bunch

from .._core.labels import encode_groups
from .._core.memory import check_memory_limit
from .._core.sklearn_private import Interval, validate_params
from .._core.typing import Data
from .._core.validation import FRAMES, check_data
from ._frame_clock import TimestampClock
from ._recording import check_channel_columns, get_frame_times, get_gap_times


@validate_params(
    {
        "n_before": [Interval(Integral, 0, None, closed="left")],
        "n_after": [Interval(Integral, 0, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)
def make_lagged_frames(
    X: Data, n_before: int, n_after: int = 0, *, groups: Data = None
) -> Bunch:
    """Make one trial for each frame, from that frame and its neighbors in time.

    A decoder can then read continuous behavior, such as position, from recent
    activity. A frame is usable if all its neighbors exist and belong to its group.

    Neighboring trials share frames, so a shuffled split would put test data in the
    training set. Split by ``groups``, or into contiguous blocks.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_frames, n_neurons)
        Frames in recording order. If they carry timestamps, as a pynapple
        ``TsdFrame`` does, no trial extends across a missing frame. Nor does one with
        the whole result of :func:`bin_spikes`, which can stand for its frames.
    n_before : int
        Number of earlier frames in each trial.
    n_after : int, default=0
        Number of later frames in each trial. With 0, decoding is causal.
    groups : array-like of shape (n_frames,), default=None
        The traversal, trial or session of each frame. No trial extends across a
        change in ``groups``.

    Returns
    -------
    lagged : :class:`~sklearn.utils.Bunch`
        With these entries.

        X : ndarray of shape (n_usable, n_neurons, n_before + 1 + n_after)
            The trials, oldest frame first: float32 for float32 input, else float64.
        frame_index : ndarray of shape (n_usable,)
            The frame of each trial. Select the targets with ``y[frame_index]``.
        lags : ndarray of shape (n_before + 1 + n_after,)
            From ``-n_before`` to ``n_after``. Pass them to analyses as ``times``.
        groups : ndarray of shape (n_usable,) or None
            The group of each trial, as an index into the sorted ``groups``.

    Examples
    --------
    >>> from skneuro import make_lagged_frames
    >>> frames = [[0], [1], [2], [3], [4]]
    >>> lagged = make_lagged_frames(frames, 1, groups=["a", "a", "a", "b", "b"])
    >>> lagged.X[:, 0].tolist(), lagged.frame_index.tolist()
    ([[0.0, 1.0], [1.0, 2.0], [3.0, 4.0]], [1, 2, 4])
    """
    segments = None
    if isinstance(X, Bunch) and "X" in X:
        X, segments = X.X, X.get("groups")
    check_channel_columns(X, "X")
    frames = check_data(X, axes=FRAMES, accept_sparse="csr")
    n_frames = frames.shape[0]
    n_lags = n_before + 1 + n_after
    group_codes = encode_groups(groups, n_frames)

    is_boundary = np.zeros(n_frames - 1, dtype=bool)
    for codes in (group_codes, encode_groups(segments, n_frames)):
        if codes is not None:
            is_boundary |= np.diff(codes) != 0
    frame_times = get_frame_times(X)
    if frame_times is not None and n_frames > 1:
        clock = TimestampClock(frame_times, 0, get_gap_times(X))
        is_boundary[clock.segments[:-1, 1]] = True
    segment_ids = np.append(0, np.cumsum(is_boundary))
    max_length = np.bincount(segment_ids).max()
    if n_lags > max_length:
        raise ValueError(
            f"n_before={n_before} and n_after={n_after} require {n_lags} consecutive "
            f"frames of one group, but the longest run has {max_length}. X of shape "
            f"{frames.shape} is read as (n_frames, n_neurons)."
        )
    n_windows = n_frames - n_lags + 1
    starts = np.flatnonzero(segment_ids[:n_windows] == segment_ids[-n_windows:])
    frame_index = starts + n_before

    shape = (len(starts), frames.shape[1], n_lags)
    check_memory_limit(
        2 * frames.dtype.itemsize * math.prod(shape),
        f"Lagged frames of shape {shape}",
        "Lower n_before or n_after, or pass float32 frames.",
    )
    if sparse.issparse(frames):
        frames = frames.toarray()
    return Bunch(
        X=np.ascontiguousarray(sliding_window_view(frames, n_lags, axis=0)[starts]),
        frame_index=frame_index,
        lags=np.arange(-n_before, n_after + 1),
        groups=None if group_codes is None else group_codes[frame_index],
    )
