"""Running tasks on threads, processes or a cluster."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs, parallel_config
from joblib.parallel import LokyBackend, ThreadingBackend, get_active_backend
from sklearn import config_context, get_config
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from .cancellation import check_cancelled, set_cancellation_event
from .progress import is_dask_backend, is_in_worker, open_progress_bar

T = TypeVar("T")

# With several tasks per worker, no worker is idle for long at the end of a run.
_TASKS_PER_WORKER = 4


def count_workers(n_jobs: int | None) -> int:
    """Return the number of tasks that `run_tasks` runs concurrently.

    It is 1 inside a worker. On one machine it is at most the number of cores, because
    further workers only add start-up time, memory and contention.
    """
    if n_jobs == 1 or is_in_worker():
        return 1
    n_workers = effective_n_jobs(n_jobs)
    if n_workers > 1 and _is_local_backend():
        return min(n_workers, cpu_count())
    return n_workers


def count_min_tasks(n_jobs: int | None) -> int:
    """Return the number of tasks into which work should be divided, at least."""
    return _TASKS_PER_WORKER * count_workers(n_jobs)


def resolve_blas_jobs(n_jobs: int | None, max_threads: int) -> int | None:
    """Return the ``n_jobs`` of tasks that consist of small BLAS and LAPACK calls.

    With ``n_jobs=None`` those calls would use BLAS's threads, which gain little on
    small matrices. The tasks get these threads instead, up to ``max_threads``.
    """
    if n_jobs is not None or max_threads == 1 or count_workers(None) > 1:
        return n_jobs
    if not _is_local_backend():
        return None
    libraries = _get_blas_controller().lib_controllers
    return min(max_threads, min((blas.num_threads for blas in libraries), default=1))


def _is_local_backend() -> bool:
    return isinstance(get_active_backend()[0], LokyBackend | ThreadingBackend)


def run_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    verbose: int,
    label: str,
    prefer: str | None = None,
) -> list[T]:
    """Return ``[function(*task) for task in tasks]``, under one progress bar.

    Bind the data that all tasks share into ``function`` with ``functools.partial``,
    and keep the tasks small. Pass ``prefer="threads"`` for work that releases the GIL.
    """
    task_list = list(tasks)
    n_workers = count_workers(n_jobs) if len(task_list) > 1 else 1
    # Processes are joblib's default. As an explicit preference, they would conflict
    # with parallel_config(require="sharedmem").
    backend = get_active_backend(prefer="threads" if prefer == "threads" else None)[0]
    result_iterator: Generator[T, None, None]
    if n_workers == 1:
        result_iterator = (function(*task) for task in task_list)
    elif isinstance(backend, ThreadingBackend):
        result_iterator = _iter_thread_results(function, task_list, n_workers)
    else:
        result_iterator = _iter_process_results(function, task_list, n_workers, backend)

    results = []
    progress_bar = open_progress_bar(len(task_list), label, verbose)
    with progress_bar as advance, closing(result_iterator):
        for result in result_iterator:
            results.append(result)
            advance(1)
    return results


def _iter_thread_results(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_threads: int
) -> Generator[T, None, None]:
    """Run tasks in threads, and yield their results in order.

    joblib's thread pool is not used: it polls for results every 10 ms, which exceeds
    the duration of many tasks, and scikit-learn's wrapper for it resets the
    process-wide warning filters in each task.
    """
    config = get_config()
    cancellation = threading.Event()

    def run_task(task: tuple[Any, ...]) -> T:
        # Both settings are thread-local. The nesting level marks a worker.
        nested_backend = ThreadingBackend(nesting_level=1)
        with config_context(**config), parallel_config(backend=nested_backend):
            return function(*task)

    executor = ThreadPoolExecutor(
        n_threads, initializer=set_cancellation_event, initargs=(cancellation,)
    )
    with limit_blas_threads():
        try:
            yield from executor.map(run_task, tasks)
        finally:
            # After an error or Ctrl-C, the running tasks end at their next check.
            cancellation.set()
            executor.shutdown(wait=False, cancel_futures=True)


def _iter_process_results(
    function: Callable[..., T],
    tasks: list[tuple[Any, ...]],
    n_workers: int,
    backend: Any,
) -> Generator[T, None, None]:
    """Run tasks in local or remote processes, and yield their results in order."""
    chunks, n_threads = _partition_tasks(tasks, backend, n_workers)
    run_chunk = delayed(partial(_run_chunk, function, n_threads))
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs=n_workers, return_as=return_as)
    for chunk_results in parallel(run_chunk(chunk) for chunk in chunks):
        yield from chunk_results


class _Chunk:
    """Tasks, in a wrapper that joblib's Dask backend does not scatter."""

    def __init__(self, tasks: Sequence[tuple[Any, ...]]) -> None:
        self.tasks = tasks


def _partition_tasks(
    tasks: list[tuple[Any, ...]], backend: Any, n_workers: int
) -> tuple[list[_Chunk], int]:
    """Return the chunks to dispatch, and the number of threads that run each one.

    Local workers share the data, and get one task at a time. A cluster gets one chunk
    per worker process, with the data inside it. The data is then serialized once per
    process, and the scheduler can resend it if a worker dies, which it cannot do for
    arguments that joblib scatters.
    """
    n_chunks = n_workers
    n_threads = 1
    if isinstance(backend, LokyBackend):
        n_chunks = len(tasks)
    elif is_dask_backend(backend):
        thread_counts = backend.client.nthreads().values()
        n_chunks = max(1, len(thread_counts))
        n_threads = min(thread_counts, default=1)
    slices = gen_even_slices(len(tasks), min(n_chunks, len(tasks)))
    return [_Chunk(tasks[task_slice]) for task_slice in slices], n_threads


def _run_chunk(function: Callable[..., T], n_threads: int, chunk: _Chunk) -> list[T]:
    if n_threads == 1:
        return [function(*task) for task in chunk.tasks]
    return list(_iter_thread_results(function, chunk.tasks, n_threads))


def make_slices(length: int, max_size: int) -> list[slice]:
    """Return the slices of ``sklearn.utils.gen_batches``, without its validation.

    That validation dominates small calls, and holds the GIL.
    """
    starts = range(0, length, max_size)
    return [slice(start, min(start + max_size, length)) for start in starts]


def iter_batch_slices(
    n_items: int, item_bytes: float, max_mib: float = 64
) -> Iterator[slice]:
    """Yield slices of ``n_items`` that fit in ``max_mib`` and ``working_memory``."""
    max_bytes = min(max_mib, get_config()["working_memory"]) * 2**20
    batch_size = max(1, int(max_bytes // max(item_bytes, 1)))
    for batch in make_slices(n_items, batch_size):
        check_cancelled()
        yield batch


_blas_lock = threading.Lock()
_blas_limits = ExitStack()
_n_active_limits = 0


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, for many small matrix products.

    The limit is process-wide, so the last concurrent caller to exit restores it.
    """
    global _n_active_limits
    with _blas_lock:
        if not _n_active_limits:
            _blas_limits.enter_context(_get_blas_controller().limit(limits=1))
        _n_active_limits += 1
    try:
        yield
    finally:
        with _blas_lock:
            _n_active_limits -= 1
            if not _n_active_limits:
                _blas_limits.close()
