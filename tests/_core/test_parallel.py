import signal
import threading
import time
import warnings

import pytest
from joblib import cpu_count, parallel_config
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info, threadpool_limits

from skneuro import LinearDecoder, decoding_curve
from skneuro._core.parallel import (
    iter_batch_slices,
    limit_blas_threads,
    resolve_blas_jobs,
    run_tasks,
)
from skneuro._core.progress import open_progress_bar
from tests.common.estimators import make_trials

pytestmark = pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")


def get_blas_thread_counts():
    pools = threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def run_in_threads(function, n_tasks, n_jobs):
    return run_tasks(
        function, [()] * n_tasks, n_jobs=n_jobs, verbose=0, label="", prefer="threads"
    )


def get_thread_id():
    time.sleep(0.02)
    return threading.get_ident()


def test_local_workers_do_not_outnumber_cores():
    n_jobs = 8 * cpu_count()
    assert len(set(run_in_threads(get_thread_id, n_jobs, n_jobs))) == cpu_count()


def test_default_jobs_replace_the_threads_of_blas():
    with threadpool_limits(2):
        assert resolve_blas_jobs(None, max_threads=8) == 2
        assert resolve_blas_jobs(None, max_threads=1) is None
        assert resolve_blas_jobs(1, max_threads=8) == 1
    with threadpool_limits(1):
        assert resolve_blas_jobs(None, max_threads=8) == 1
        with parallel_config(n_jobs=2):
            assert resolve_blas_jobs(None, max_threads=8) is None


def test_n_jobs_of_parallel_config_applies_to_threads():
    with parallel_config(n_jobs=2):
        assert len(set(run_in_threads(get_thread_id, 8, None))) == 2


def test_threads_inherit_the_scikit_learn_configuration():
    with config_context(working_memory=3):
        assert run_in_threads(lambda: get_config()["working_memory"], 2, 2) == [3, 3]


def test_threads_do_not_modify_warning_filters():
    expected = list(warnings.filters)
    filters = run_in_threads(lambda: time.sleep(0.001) or list(warnings.filters), 40, 2)
    assert [*filters, warnings.filters] == [expected] * 41


def test_pending_tasks_are_cancelled_after_an_exception():
    calls = []

    def fail_first_task(index):
        calls.append(index)
        if index == 0:
            raise ValueError("first task")
        time.sleep(0.02)

    tasks = [(index,) for index in range(500)]
    with pytest.raises(ValueError, match="first task"):
        run_tasks(
            fail_first_task, tasks, n_jobs=2, verbose=0, label="", prefer="threads"
        )
    time.sleep(0.1)
    n_calls = len(calls)
    time.sleep(0.1)
    assert len(calls) == n_calls < len(tasks)


def test_worker_threads_use_one_blas_thread():
    with threadpool_limits(2):
        assert run_in_threads(get_blas_thread_counts, 2, 2) == [{1}, {1}]
        assert get_blas_thread_counts() == {2}


@pytest.mark.parametrize("exception", [ValueError, KeyboardInterrupt])
def test_blas_limit_is_restored_after_an_exception(exception):
    def raise_exception():
        raise exception

    with threadpool_limits(2):
        with pytest.raises(exception):
            run_in_threads(raise_exception, 4, 2)
        assert get_blas_thread_counts() == {2}


def test_blas_limit_lasts_until_the_last_overlapping_caller_exits():
    first = limit_blas_threads()
    second = limit_blas_threads()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


X, Y = make_trials()


def advance_progress_bar():
    with open_progress_bar(1, "", verbose=1) as advance:
        advance(1)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    "run_step",
    [
        lambda: list(iter_batch_slices(2, 8)),
        lambda: run_in_threads(lambda: None, 1, 2),
        advance_progress_bar,
        lambda: LinearDecoder().fit(X, Y),
        lambda: decoding_curve(LinearDecoder(), X, Y, window=8, cv=2, test=None),
    ],
    ids=["batches", "nested tasks", "progress", "fit", "analysis"],
)
def test_ctrl_c_ends_the_running_tasks(run_step):
    threads = []
    completed_threads = []
    is_interrupted = threading.Event()
    barrier = threading.Barrier(
        2, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    )

    def run_task():
        threads.append(threading.current_thread())
        barrier.wait(60)
        is_interrupted.wait(60)
        run_step()
        completed_threads.append(threading.current_thread())

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_in_threads(run_task, 2, 2)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        is_interrupted.set()
    for thread in threads:
        thread.join()
    assert (len(threads), completed_threads) == (2, [])
    assert len(run_in_threads(run_step, 2, 2)) == 2
