"""Resolving `n_jobs` to a thread count.

The default is OpenMP's thread limit, as in scikit-learn. joblib, Dask and Snakemake set it for
their workers through OMP_NUM_THREADS, and `threadpool_limits` sets it for the calling thread.
BLAS's limit is not used, because other libraries temporarily lower it for the whole process.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import joblib
import sklearn  # noqa: F401  Loads the OpenMP runtime before threadpoolctl scans the libraries.
from threadpoolctl import ThreadpoolController

from stackcade.parallel.blas_limits import acquire_openblas_control

_process_limit: int | None = None
# The thread limit of the enclosing `reserve_threads` scope, which nested calls inherit.
_outer_limit: ContextVar[int | None] = ContextVar("outer_limit", default=None)
# The number of busy threads of each outermost scope, by the ID of the thread that opened it.
_reserved_thread_counts: dict[int, int] = {}


@cache
def count_available_cores() -> int:
    """Return the number of cores that CPU affinity and container quotas allow this process."""
    return joblib.cpu_count()


def set_process_thread_limit(thread_count: int) -> None:
    """Permanently limit BLAS, OpenMP and stackcade's thread pools to `thread_count` threads.

    Call this only in processes that this package starts.
    """
    global _process_limit
    _process_limit = thread_count
    with acquire_openblas_control():
        ThreadpoolController().limit(limits=thread_count)


def resolve_thread_count(n_jobs: int | None = None) -> int:
    """Return the thread count for `n_jobs`. It is at most the number of available cores.

    None or -1 means all threads that the current thread limit allows and no concurrent call has
    reserved. -2 means one fewer, and so on.
    """
    if n_jobs == 0:
        raise ValueError(
            "n_jobs=0 is invalid. Pass a nonzero integer, or None for all available cores."
        )
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, count_available_cores())
    free_count = _outer_limit.get() or (
        _get_thread_limit() - sum(_reserved_thread_counts.copy().values())
    )
    return max(1, free_count + 1 + (n_jobs or -1))


@contextmanager
def reserve_threads(thread_limit: int, busy_count: int) -> Iterator[None]:
    """Within this context, limit nested parallel calls to `thread_limit` threads.

    `busy_count` threads are reserved, so `resolve_thread_count` gives that many fewer to calls in
    other threads.
    """
    thread_id, is_outermost = threading.get_ident(), _outer_limit.get() is None
    token = _outer_limit.set(thread_limit)
    try:
        if is_outermost:
            _reserved_thread_counts[thread_id] = busy_count
        yield
    finally:
        _outer_limit.reset(token)
        if is_outermost:
            _reserved_thread_counts.pop(thread_id, None)


def _get_thread_limit() -> int:
    limits = (
        [_process_limit]
        if _process_limit
        else [library.num_threads for library in _find_openmp_libraries()]
    )
    # Where scikit-learn was built without OpenMP, nothing else reads the variable.
    if not limits and (value := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        limits = [int(value)]
    return min([count_available_cores(), *limits])


@cache
def _find_openmp_libraries() -> list:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reserved_thread_counts.clear)
