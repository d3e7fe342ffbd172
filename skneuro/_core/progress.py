"""One progress bar, for the outermost loop of a long computation."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from joblib.parallel import get_active_backend

from .cancellation import check_cancelled
from .optional import is_instance_of

_is_inside_bar = ContextVar("is_inside_progress_bar", default=False)
_DELAY_SECONDS = 1.0


def is_dask_backend(backend: Any) -> bool:
    """Return whether a joblib backend dispatches to a Dask cluster."""
    return is_instance_of(getattr(backend, "client", None), "distributed", "Client")


def is_in_worker() -> bool:
    """Return whether this code runs in one of several parallel joblib tasks."""
    backend = get_active_backend()[0]
    if not is_dask_backend(backend):
        return bool(backend.nesting_level)
    # joblib's Dask backend does not count nesting levels.
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


def _is_interactive() -> bool:
    # Under pythonw the streams are None, and a redirected one may lack isatty.
    return "ipykernel" in sys.modules or all(
        hasattr(stream, "isatty") and stream.isatty()
        for stream in (sys.stdout, sys.stderr)
    )


@contextmanager
def open_progress_bar(
    total: int, label: str, verbose: int
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar by a given number of ``total`` steps.

    The bar appears after a second, in a terminal or notebook. It stays hidden in
    joblib workers, inside another such block and when ``verbose`` is 0. In a worker
    thread, each step checks for cancellation.
    """
    is_visible = (
        verbose
        and not _is_inside_bar.get()
        and _is_interactive()
        and not is_in_worker()
    )
    token = _is_inside_bar.set(True)
    try:
        if is_visible:
            from tqdm.auto import tqdm

            with tqdm(
                total=total, desc=label, delay=_DELAY_SECONDS, leave=False
            ) as bar:
                yield bar.update
        else:
            yield lambda n_steps: check_cancelled()
    finally:
        _is_inside_bar.reset(token)
