"""Resolving `n_jobs` under the limits of callers, enclosing calls and other threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_limits

from stackcade.parallel import thread_limits
from stackcade.parallel.thread_limits import resolve_thread_count
from stackcade.parallel.thread_pool import get_active_pool, use_thread_pool


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(thread_limits, "count_available_cores", lambda: 4)
    monkeypatch.setattr(thread_limits, "_process_limit", None)
    with threadpool_limits(4, user_api="openmp"):
        yield


def test_n_jobs_follows_scikit_learn_convention():
    thread_counts = [resolve_thread_count(n_jobs) for n_jobs in (None, -1, -2, -9, 1, 3, 99)]
    assert thread_counts == [4, 4, 3, 1, 1, 3, 4]


def test_threadpool_limits_caps_default_thread_count():
    with threadpool_limits(1):
        assert resolve_thread_count() == 1


def test_blas_limit_does_not_affect_thread_count():
    with threadpool_limits(1, user_api="blas"):
        assert resolve_thread_count() == 4


def test_omp_num_threads_applies_without_openmp_runtime(monkeypatch):
    monkeypatch.setattr(thread_limits, "_find_openmp_libraries", list)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert resolve_thread_count() == 3


def test_nested_call_inherits_outer_thread_limit():
    with use_thread_pool(1), use_thread_pool():
        assert get_active_pool() is None
    with use_thread_pool(3, flops=0), use_thread_pool():
        assert get_active_pool().thread_count == 3


def test_concurrent_call_gets_only_unreserved_threads(monkeypatch):
    monkeypatch.setattr(thread_limits, "_process_limit", 4)
    with ThreadPoolExecutor(1) as executor:
        with use_thread_pool(3):
            assert executor.submit(resolve_thread_count).result() == 1
        assert executor.submit(resolve_thread_count).result() == 4
    assert threading.get_ident() not in thread_limits._reserved_thread_counts


def test_joblib_worker_respects_inner_max_num_threads():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(resolve_thread_count)()]) == [1]
