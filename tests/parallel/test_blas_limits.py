"""BLAS runs on one thread inside a pool, and the host's limit is restored afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import OpenBLASController, ThreadpoolController, threadpool_limits

from stackcade.parallel import blas_limits
from stackcade.parallel.thread_pool import get_active_pool, use_thread_pool

ORIGINAL_ATTRIBUTES = dict(vars(OpenBLASController))
PROCESS_WIDE_LIBRARIES = ThreadpoolController().select(internal_api="openblas").lib_controllers
PROCESS_WIDE_LIBRARIES = [
    library for library in PROCESS_WIDE_LIBRARIES if library.threading_layer == "pthreads"
]
pytestmark = pytest.mark.skipif(not PROCESS_WIDE_LIBRARIES, reason="no process-wide BLAS limit")


def get_real_limits():
    """Return the limits that the libraries really have, bypassing the redirected accessor."""
    return {ORIGINAL_ATTRIBUTES["get_num_threads"](library) for library in PROCESS_WIDE_LIBRARIES}


@pytest.fixture(autouse=True)
def blas_limit_of_three():
    with threadpool_limits(3, user_api="blas"):
        OpenBLASController.clear_controlling_thread()
        yield
        OpenBLASController.clear_controlling_thread(force=True)


def test_pool_lowers_limit_then_restores_it_and_the_accessors():
    with use_thread_pool(2):
        assert get_real_limits() == {1}
    assert get_real_limits() == {3}
    assert dict(vars(OpenBLASController)) == ORIGINAL_ATTRIBUTES


def test_pool_lowers_limit_while_another_thread_controls_openblas():
    def get_limits_in_pool():
        with use_thread_pool(2):
            return get_real_limits()

    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_limits_in_pool).result() == {1}


@pytest.mark.parametrize("order", ["pool host pool host", "host pool host pool"])
def test_limit_is_restored_after_overlapping_scope_in_another_thread(order):
    pool_scope, host_scope = ExitStack(), ExitStack()

    def enter_host_scope():
        host_scope.enter_context(threadpool_limits(1, "blas"))

    with ThreadPoolExecutor(1) as executor:
        steps = {
            "pool": [lambda: pool_scope.enter_context(use_thread_pool(2)), pool_scope.close],
            "host": [
                lambda: executor.submit(enter_host_scope).result(),
                lambda: executor.submit(host_scope.close).result(),
            ],
        }
        observed_limits = []
        for name in order.split():
            steps[name].pop(0)()
            observed_limits.append(get_real_limits())
    assert observed_limits == [{1}, {1}, {1}, {3}]


class ThreadLocalController(threading.local):
    """A mock of a library controller with a thread-local limit, such as MKL's."""

    num_threads = 8

    def set_num_threads(self, limit):
        self.num_threads = limit


def test_thread_local_limit_is_lowered_in_caller_and_pool_threads(monkeypatch):
    mkl = ThreadLocalController()
    monkeypatch.setattr(
        blas_limits, "_find_libraries", lambda per_thread: [mkl] if per_thread else []
    )
    monkeypatch.setattr("stackcade.parallel.thread_limits.count_available_cores", lambda: 2)
    with use_thread_pool(2):
        assert mkl.num_threads == get_active_pool().submit(lambda: mkl.num_threads).result() == 1
    assert mkl.num_threads == 8
