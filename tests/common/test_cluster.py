"""Analyses on a Dask cluster of two local workers with two threads each."""

import os
import threading
import time
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.svm import SVC
from sklearn.utils.parallel import Parallel, delayed

from skneuro import (
    ConvolutionalDictionaryLearning,
    LinearDecoder,
    RegionTimeOccluder,
    decoding_curve,
    shuffle_test,
)
from skneuro._core.parallel import run_tasks
from skneuro.datasets import make_spike_trains, make_widefield

DATA = make_widefield(60, tmin=-1, tmax=0, onset=-0.5, random_state=0)


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as local,
        Client(local) as client,
    ):
        yield client


def count_executed_tasks(cluster):
    return sum(
        cluster.run(lambda dask_worker: dask_worker.state.executed_count).values()
    )


def fit_dictionary_restarts(n_jobs):
    spikes = make_spike_trains(20, random_state=0).X
    options = {"n_trials": 30, "n_init": 2, "max_iter": 2, "random_state": 0}
    return (
        ConvolutionalDictionaryLearning(1, 50, n_jobs=n_jobs, **options)
        .fit(spikes)
        .components_
    )


def run_curve(estimator, n_jobs):
    result = decoding_curve(
        estimator, DATA.X, DATA.y, window=10, cv=3, n_jobs=n_jobs, random_state=0
    )
    return np.vstack([result.scores, result.pvalues])


def run_occlusion(estimator, n_jobs):
    options = {
        "regions": DATA.areas,
        "baseline": "permutation",
        "n_repeats": 2,
        "cv": 3,
    }
    occluder = RegionTimeOccluder(
        estimator, 15, n_jobs=n_jobs, random_state=0, **options
    )
    return occluder.fit(DATA.X, DATA.y).split_importances_


def run_shuffle_test(estimator, n_jobs):
    result = shuffle_test(
        estimator, DATA.X, DATA.y, cv=3, n_repeats=2, n_jobs=n_jobs, random_state=0
    )
    return [result.intact, result.train_shuffled, result.both_shuffled]


@pytest.mark.parametrize(
    "analysis",
    [
        partial(run_curve, LinearDecoder()),
        partial(run_curve, SVC()),
        partial(run_occlusion, SVC()),
        partial(run_shuffle_test, SVC()),
        fit_dictionary_restarts,
    ],
    ids=["linear curve", "curve", "occlusion", "shuffles", "restarts"],
)
def test_cluster_gives_the_serial_result(cluster, analysis):
    initial_task_count = count_executed_tasks(cluster)
    with parallel_config("dask"):
        result = analysis(n_jobs=-1)
    assert count_executed_tasks(cluster) > initial_task_count
    assert_allclose(result, analysis(n_jobs=1), atol=1e-9)


@pytest.mark.parametrize("analysis", [run_curve, run_occlusion, run_shuffle_test])
def test_data_is_sent_once_per_worker(cluster, analysis):
    # Each task contains the data, so there must be one task per worker process. The
    # occluder then sends the held-out trials with the models, in a second round.
    n_rounds = 2 if analysis is run_occlusion else 1
    initial_task_count = count_executed_tasks(cluster)
    with parallel_config("dask"):
        analysis(SVC(), n_jobs=-1)
    assert count_executed_tasks(cluster) - initial_task_count == 2 * n_rounds


@pytest.mark.parametrize("analysis", [run_curve, run_occlusion, run_shuffle_test])
def test_analysis_finishes_when_a_worker_is_killed(cluster, analysis, tmp_path):
    crash_flag_path = tmp_path / "crash_flag"
    crash_flag_path.touch()

    class CrashingSVC(SVC):
        def fit(self, X, y):
            if os.getpid() != client_pid:
                try:
                    crash_flag_path.unlink()
                    os._exit(1)
                except FileNotFoundError:
                    pass
            return super().fit(X, y)

    client_pid = os.getpid()
    cluster.wait_for_workers(2)
    with parallel_config("dask"):
        result = analysis(CrashingSVC(), n_jobs=-1)
    assert not crash_flag_path.exists()
    assert_allclose(result, analysis(SVC(), n_jobs=1), atol=1e-9)


def count_inner_workers():
    """Return the number of threads that run the tasks of a nested `run_tasks`."""

    def get_worker_id():
        time.sleep(0.01)
        return os.getpid(), threading.get_ident()

    worker_ids = run_tasks(get_worker_id, [()] * 8, n_jobs=2, verbose=0, label="")
    return len(set(worker_ids))


@pytest.mark.parametrize("backend", ["loky", "threading", "dask"])
def test_nested_jobs_run_serially(cluster, backend):
    with parallel_config(backend):
        counts = Parallel(n_jobs=2)(delayed(count_inner_workers)() for _ in range(2))
    assert counts == [1, 1]


def test_every_thread_of_a_worker_runs_tasks(cluster):
    def get_thread_id():
        time.sleep(0.05)
        return threading.get_ident(), os.getpid()

    cluster.wait_for_workers(2)
    with parallel_config("dask"):
        thread_ids = run_tasks(get_thread_id, [()] * 16, n_jobs=-1, verbose=0, label="")
    assert len(set(thread_ids)) == 4
