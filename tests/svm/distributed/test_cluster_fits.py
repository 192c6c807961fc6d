"""Distributed fits on a Dask cluster: results, errors, lost workers and cancellation."""

import _thread
import itertools
import logging
import threading
import time
from contextlib import contextmanager
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event, LocalCluster
from distributed.core import Status
from sklearn.base import clone

from stackcade import SVC, SVR, OneClassSVM
from stackcade.parallel import thread_limits, worker_plugin
from stackcade.parallel.thread_pool import get_active_pool
from stackcade.svm.distributed import executors, shard, sharded_rows
from stackcade.svm.distributed.rounds import RoundLog

pytestmark = pytest.mark.usefixtures("small_working_set")


def wait_until_cluster_is_empty(client):
    def is_busy():
        workers = client.cluster.workers.values()
        return client.cluster.scheduler.tasks or any(
            worker.state.tasks or worker.data for worker in workers
        )

    deadline = time.monotonic() + 30
    while is_busy():
        assert time.monotonic() < deadline, "tasks or data remained on the cluster"
        time.sleep(0.05)


@pytest.mark.parametrize("model", [SVC(), SVR(tol=0.1), OneClassSVM(nu=0.1)], ids=repr)
def test_fit_of_filtered_frame_on_cluster_matches_local_sharded_fit(
    model, classification_data, cluster, fit_sharded
):
    X, y = classification_data
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, row=range(1500))
    columns = frame.columns[:8]
    dask_frame = dd.from_pandas(frame, npartitions=4).query("row > 1200")
    frame = frame.query("row > 1200")
    with Client(cluster) as client:
        fitted = clone(model).fit(dask_frame[list(columns)], dask_frame["y"])
        wait_until_cluster_is_empty(client)
    expected = fit_sharded(model, 2, frame[columns].to_numpy(), frame["y"].to_numpy())
    np.testing.assert_array_equal(fitted.support_, expected.support_)
    np.testing.assert_allclose(fitted.dual_coef_, expected.dual_coef_, atol=1e-6)
    assert fitted.feature_names_in_.tolist() == columns.tolist()


def test_worker_exception_propagates_to_caller(classification_data, cluster):
    X, y = classification_data
    with Client(cluster) as client:
        with pytest.raises(ValueError, match="overflows"):
            SVC(kernel="poly", degree=60, gamma=9).fit(da.from_array(X), y)
        wait_until_cluster_is_empty(client)


@contextmanager
def open_client(worker_count, threads_per_worker=1, **options):
    options |= {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    options |= {
        "processes": False,
        "threads_per_worker": threads_per_worker,
        "silence_logs": logging.CRITICAL,
    }
    with LocalCluster(n_workers=worker_count, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def fit_with_callback(classification_data, monkeypatch):
    """Return a function that fits on the active client, and returns the table of its rounds.

    It calls `on_round` after each round of the given `kind`.
    """
    X, y = classification_data[0][:200], classification_data[1][:200]
    end_round = RoundLog.end_round
    monkeypatch.setattr(executors, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(sharded_rows, "_MAX_STALLED_RESTARTS", 2)

    def fit_model(kind, on_round, class_count=2):
        def record_and_call(log, *arguments):
            if (record := end_round(log, *arguments)).kind == kind:
                on_round()
            return record

        monkeypatch.setattr(RoundLog, "end_round", record_and_call)
        labels = np.minimum(y, class_count - 1)
        model = SVC(tol=0.01).fit(da.from_array(X, chunks=(100, -1)), labels)
        assert model.kkt_gap_ <= model.tol
        expected = clone(model).fit(X, labels)
        np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=0.02)
        assert (model.predict(X) == expected.predict(X)).mean() >= 0.99
        return pd.DataFrame(model.rounds_)

    return fit_model


def count_restarts(rounds):
    return (rounds["kind"] == "partition").sum() - 1


@pytest.fixture
def concurrent_pairs(monkeypatch):
    """Give the client three threads on any machine, so that it solves three pairs at a time."""
    monkeypatch.setattr(thread_limits, "count_available_cores", lambda: 3)
    monkeypatch.setattr(thread_limits, "_process_limit", 3)


@pytest.mark.usefixtures("concurrent_pairs")
def test_fit_keeps_its_progress_after_worker_loss(fit_with_callback, monkeypatch):
    monkeypatch.setattr(executors, "_SHORT_TIMEOUT_SECONDS", 0.2)
    with open_client(2) as client:
        cluster, round_numbers = client.cluster, itertools.count(1)

        def close_worker():
            if next(round_numbers) == 2:
                cluster.sync(cluster.workers[0].close)

        uninterrupted = fit_with_callback(None, None, class_count=3)
        rounds = fit_with_callback("joint", close_worker, class_count=3)
    assert count_restarts(rounds) == 1
    assert rounds["n_steps"].sum() < 1.2 * uninterrupted["n_steps"].sum()


@pytest.mark.usefixtures("concurrent_pairs")
def test_fit_uses_workers_that_join(fit_with_callback):
    with open_client(1) as client:

        def add_worker():
            client.cluster.scale(2)
            client.wait_for_workers(2)

        rounds = fit_with_callback("joint", add_worker, class_count=3)
        assert count_restarts(rounds) == 1
        assert all(worker.state.executed_count for worker in client.cluster.workers.values())
        wait_until_cluster_is_empty(client)


def replace_worker(client, is_retirement):
    cluster = client.cluster
    name, worker = next(iter(cluster.workers.items()))
    if is_retirement:
        client.retire_workers([worker.address])
    cluster.sync(worker.close)
    del cluster.workers[name], cluster.worker_spec[name]
    cluster.scale(len(cluster.workers) + 1)
    cluster.sync(cluster._correct_state)


def test_fit_continues_while_cluster_scales_down(fit_with_callback):
    with open_client(4) as client:

        def retire_worker():
            client.retire_workers(sorted(client.nthreads())[1:2])

        assert count_restarts(fit_with_callback("partition", retire_worker)) == 3


def test_restarts_are_unlimited_while_fit_progresses(fit_with_callback):
    retirement_flags = [True, False, False]
    with open_client(2) as client:

        def replace_next_worker():
            if retirement_flags:
                replace_worker(client, retirement_flags.pop())

        assert count_restarts(fit_with_callback("joint", replace_next_worker)) == 3


@pytest.mark.parametrize(
    ("is_retirement", "expected"), [(True, r"was retired.*adapt\(\)"), (False, "was lost.*memory")]
)
def test_restarts_without_progress_raise_an_error_that_names_the_cause(
    is_retirement, expected, fit_with_callback
):
    with open_client(1) as client, pytest.raises(executors.WorkerLostError, match=expected):
        fit_with_callback("partition", lambda: replace_worker(client, is_retirement))


def test_executor_makes_empty_adaptive_cluster_start_enough_workers(monkeypatch):
    monkeypatch.setattr(executors, "_POLL_SECONDS", 0.05)
    with open_client(0, memory_limit="4GB") as client:
        client.cluster.adapt(minimum=0, maximum=4, interval="50ms", wait_count=100)
        executor = executors.create_executor(n_jobs=1, required_bytes=7e9)
        assert len(executor) == 2
        executor.close()
        wait_until_cluster_is_empty(client)


def test_workers_that_are_too_small_for_a_shard_are_not_selected():
    workers = {name: {"memory_limit": limit} for name, limit in {"a": 1, "b": 8, "c": 6}.items()}
    selections = [executors.select_workers(workers, size) for size in (3, 12, 13)]
    assert selections == [["b", "c", "a"], ["b", "c"], []]


def test_fit_raises_after_timeout_if_all_workers_are_lost(fit_with_callback, monkeypatch):
    monkeypatch.setattr(executors, "_LONG_TIMEOUT_SECONDS", 0.1)
    with open_client(1) as client, pytest.raises(executors.WorkerLostError, match="no workers"):
        fit_with_callback("partition", lambda: client.sync(client.cluster.workers[0].close))


def test_fit_raises_after_timeout_if_a_worker_stays_paused(fit_with_callback, monkeypatch):
    monkeypatch.setattr(executors, "_PAUSE_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(executors, "_POLLS_PER_PAUSE_CHECK", 1)

    def pause_worker(dask_worker):
        dask_worker.status = Status.paused

    with open_client(1, memory_limit=0) as client, pytest.raises(MemoryError, match="paused"):
        fit_with_callback("partition", lambda: client.run(pause_worker))


def test_resharding_raises_if_row_order_has_changed(classification_data, monkeypatch):
    X, y = classification_data[0][:200], classification_data[1][:200]
    end_round, is_reversed = RoundLog.end_round, threading.Event()
    monkeypatch.setattr(executors, "_POLL_SECONDS", 0.05)
    # Tasks are pickled, so they share the flag through a module.
    monkeypatch.setattr(shard, "is_reversed", is_reversed, raising=False)
    blocks = da.from_array(X).map_blocks(lambda X: X[::-1] if shard.is_reversed.is_set() else X)
    with open_client(1) as client:

        def add_worker(log, kind, *arguments):
            if kind == "partition":
                is_reversed.set()
                client.cluster.scale(2)
                client.wait_for_workers(2)
            return end_round(log, kind, *arguments)

        monkeypatch.setattr(RoundLog, "end_round", add_worker)
        with pytest.raises(ValueError, match="different row order"):
            SVC().fit(blocks, y)


def test_task_uses_only_worker_threads_that_other_tasks_leave_free(monkeypatch):
    monkeypatch.setattr(thread_limits, "count_available_cores", lambda: 4)
    monkeypatch.setattr(thread_limits, "_process_limit", 1)  # As Dask's OMP_NUM_THREADS=1 does.
    with open_client(1, threads_per_worker=3):
        executor, has_started, may_finish = executors.create_executor(None), Event(), Event()

        def get_pool_size():
            return get_active_pool().thread_count

        def block_thread():
            has_started.set()
            may_finish.wait(20)

        blocking_task = executor.submit_task(0, 0, partial(block_thread))
        assert has_started.wait(20)
        assert executor.submit_task(0, 0, partial(get_pool_size)).result().value == 2
        may_finish.set()
        blocking_task.result()
        assert executor.submit_task(0, 0, partial(get_pool_size)).result().value == 3


@pytest.mark.usefixtures("concurrent_pairs")
def test_keyboard_interrupt_cancels_running_tasks(classification_data, cluster, monkeypatch):
    interrupt_lock, was_cancelled = threading.Lock(), threading.Event()

    def run_until_cancelled(*_):
        if interrupt_lock.acquire(blocking=False):
            _thread.interrupt_main()
        try:
            for _ in range(3000):
                executors.raise_if_task_cancelled()
                time.sleep(0.01)
        except BaseException:
            was_cancelled.set()
            raise

    monkeypatch.setattr(shard, "CpuBackend", run_until_cancelled)
    with Client(cluster) as client:
        with pytest.raises(KeyboardInterrupt) as _retained_traceback:  # As in a notebook.
            SVC().fit(da.from_array(classification_data[0]), classification_data[1])
        assert was_cancelled.wait(20)
        wait_until_cluster_is_empty(client)
    assert not worker_plugin._cancelled_tasks


def test_keyboard_interrupt_during_submit_leaves_no_task(classification_data, cluster, monkeypatch):
    X, y = classification_data
    with Client(cluster) as client:
        original_submit = client.submit

        def submit_and_interrupt(*args, **kwargs):
            future = original_submit(*args, **kwargs)
            if future.key.startswith("get_row_metadata"):
                future.result()
                raise KeyboardInterrupt
            return future

        monkeypatch.setattr(client, "submit", submit_and_interrupt)
        with pytest.raises(KeyboardInterrupt) as _retained_traceback:
            SVC().fit(da.from_array(X), y)
        wait_until_cluster_is_empty(client)


def test_shards_that_exceed_worker_memory_raise_memory_error(classification_data, monkeypatch):
    monkeypatch.setattr(sharded_rows, "_ROWS_MEMORY_FACTOR", 1e9)
    monkeypatch.setattr(executors, "_SHORT_TIMEOUT_SECONDS", 0)
    with open_client(2, memory_limit="4GB"), pytest.raises(MemoryError, match="Each of 2 workers"):
        SVC().fit(da.from_array(classification_data[0]), classification_data[1])


def test_fit_leaves_no_task_arguments_in_dask_message_logs(classification_data, cluster):
    X, y = classification_data
    with Client(cluster) as client:
        SVC().fit(da.from_array(X, (100, -1)), y)
        connections = [client.scheduler_comm, *cluster.scheduler.stream_comms.values()]
        assert [len(connection.recent_message_log) for connection in connections] == [0, 0, 0]
