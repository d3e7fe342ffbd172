"""Cooperative cancellation of the tasks in worker threads."""

import threading
from contextvars import ContextVar

_event: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class _TaskCancelled(BaseException):
    """Ends a task whose result is not needed. ``except Exception`` lets it pass."""


def set_cancellation_event(event: threading.Event) -> None:
    """Make `check_cancelled` end this thread's tasks once ``event`` is set."""
    _event.set(event)


def check_cancelled() -> None:
    """End the task of a worker thread if its `run_tasks` has failed or was interrupted.

    Python delivers Ctrl-C to the main thread alone, so a loop that can last a second
    must call this. `iter_batch_slices`, progress bars and the input checks do.
    """
    event = _event.get()
    if event is not None and event.is_set():
        raise _TaskCancelled
