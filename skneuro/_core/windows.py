"""Windows along the time axis."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .typing import Array


def make_windows(
    n_times: int, window: int, step: int | None, *, keep_short: bool = False
) -> Array:
    """Return the (start, stop) sample of each window, shape (n_windows, 2).

    Windows start at sample 0, ``step`` apart (by default ``window``). With
    ``keep_short``, one shorter window covers what the full ones leave at the end.
    """
    if window > n_times:
        raise ValueError(
            f"window={window} is longer than the trials, which have {n_times} time "
            "points. window counts samples, and X is (n_trials, n_channels, n_times)."
        )
    step = step or window
    starts = np.arange(0, n_times - window + 1, step)
    if keep_short and starts[-1] + max(window, step) < n_times:
        starts = np.append(starts, starts[-1] + step)
    return np.column_stack([starts, np.minimum(starts + window, n_times)])


def take_windows(X: Array, windows: Array) -> Array:
    """Copy equally long windows: (n_windows, n_trials, n_channels, window)."""
    views = sliding_window_view(X, windows[0, 1] - windows[0, 0], axis=2)
    return views.transpose(2, 0, 1, 3)[windows[:, 0]]
