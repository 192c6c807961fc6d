"""The parallel map, reduction and loop: ordering, exceptions and CPU time."""

import signal
import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

from stackcade.parallel.thread_pool import (
    measure_cpu_time,
    parallel_for,
    parallel_map,
    parallel_reduce,
    raise_if_cancelled,
    use_thread_pool,
)


def test_nested_maps_keep_their_order_and_do_not_deadlock():
    def compute_row(i):
        return parallel_map(lambda j: 10 * i + j, range(10))

    with use_thread_pool(2):
        assert np.ravel(parallel_map(compute_row, range(10))).tolist() == list(range(100))


def test_parallel_reduce_adds_in_order_with_bounded_buffer():
    started_items = []

    def compute_term(i):
        started_items.append(i)
        if i == 0:
            time.sleep(0.1)  # Long enough for an unbounded map to start every item.
            assert len(started_items) <= 4
        return [i]

    with use_thread_pool(2):
        assert parallel_reduce(compute_term, list(range(50))) == list(range(50))
        assert parallel_reduce(compute_term, []) is None


@pytest.mark.parametrize("failing_index", [0, 1, 19])
def test_exception_in_any_thread_propagates_to_caller(failing_index):
    def compute_term(i):
        time.sleep(0.02 * (i == failing_index))
        return 1 / (i - failing_index)

    with pytest.raises(ZeroDivisionError), use_thread_pool(2):
        parallel_reduce(compute_term, list(range(20)))


def test_parallel_for_visits_every_index_once():
    visit_counts = np.zeros(101, int)

    def count_visits(start, stop):
        visit_counts[start:stop] += 1

    with use_thread_pool(2):
        parallel_for(count_visits, len(visit_counts), 1e12)
    assert (visit_counts == 1).all()


def test_exception_cancels_other_tasks():
    def fail_or_poll(should_fail):
        while not should_fail:
            raise_if_cancelled()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), use_thread_pool(2):
        parallel_map(fail_or_poll, [True, False])
    assert not any(
        thread.is_alive() for thread in threading.enumerate() if "stackcade" in thread.name
    )


def test_cpu_time_includes_pool_threads():
    def consume_cpu_time(_):
        start_time = time.thread_time()
        while time.thread_time() < start_time + 0.02:
            pass

    with use_thread_pool(2):
        _, seconds = measure_cpu_time(lambda: parallel_map(consume_cpu_time, [0, 1, 2]))
    assert seconds >= 0.06


def test_interrupt_cancels_tasks_when_the_handler_restarts_system_calls(monkeypatch):
    """Importing Polars installs such a handler."""
    monkeypatch.setattr("stackcade.parallel.thread_limits.count_available_cores", lambda: 2)
    signal.siginterrupt(signal.SIGINT, False)
    barrier, outcomes = threading.Barrier(2), []

    def run_task(_):
        barrier.wait(10)
        if threading.current_thread() is threading.main_thread():
            return
        time.sleep(0.05)  # Lets the main thread start waiting.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            for _ in range(1000):
                raise_if_cancelled()
                time.sleep(0.01)
        except CancelledError:
            outcomes.append("cancelled")

    with pytest.raises(KeyboardInterrupt), use_thread_pool(2):
        parallel_map(run_task, range(2))
    assert outcomes == ["cancelled"]
