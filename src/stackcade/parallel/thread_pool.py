"""A thread pool that nested calls share, and the parallel map, reduction and loop that use it."""

import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import Any

from stackcade.parallel.blas_limits import limit_thread_local_blas, use_single_threaded_blas
from stackcade.parallel.thread_limits import reserve_threads, resolve_thread_count

# Less work than this does not amortize the cost of starting or waking threads.
MIN_PARALLEL_FLOPS = 4e7
# Waits time out this often, since Ctrl-C does not interrupt them once Polars has been imported.
_SIGNAL_POLL_SECONDS = 0.1


class ThreadPool(ThreadPoolExecutor):
    """A pool that counts its idle threads, so that nested parallel calls use only those.

    The thread that creates the pool is its owner, and counts towards `thread_count` while it works.
    Tasks run in a copy of the submitter's context variables.
    """

    def __init__(self, thread_count: int) -> None:
        super().__init__(
            thread_count, thread_name_prefix="stackcade", initializer=limit_thread_local_blas
        )
        self.thread_count = thread_count
        self.is_stopped = self._is_owner_busy = False
        self._owner_id = threading.get_ident()
        self._pending_futures: set[Future] = set()

    def submit(self, function: Callable, /, *args: Any, **kwargs: Any) -> Future:
        future = super().submit(
            copy_context().run, _call_and_record_cpu_time, function, *args, **kwargs
        )
        self._pending_futures.add(future)
        future.add_done_callback(self._pending_futures.discard)
        return future

    @contextmanager
    def set_caller_busy(self, is_busy: bool) -> Iterator[None]:
        """Within this context, count the pool's owner thread as busy if `is_busy`, or else idle.

        This has no effect in a pool task, whose thread is busy until the task ends.
        """
        if self.is_in_task:
            yield
            return
        was_busy, self._is_owner_busy = self._is_owner_busy, is_busy
        try:
            yield
        finally:
            self._is_owner_busy = was_busy

    @property
    def idle_thread_count(self) -> int:
        is_owner_busy = self._is_owner_busy or not self.is_in_task
        return max(0, self.thread_count - len(self._pending_futures) - is_owner_busy)

    @property
    def is_in_task(self) -> bool:
        """Whether the caller runs in a pool task, rather than in the thread that owns the pool."""
        return threading.get_ident() != self._owner_id


_pool: ContextVar[ThreadPool | None] = ContextVar("pool", default=None)
_cpu_seconds: ContextVar[list[float] | None] = ContextVar("cpu_seconds", default=None)

if hasattr(os, "register_at_fork"):  # A pool's threads do not survive a fork.
    os.register_at_fork(after_in_child=lambda: _pool.set(None))


def _call_and_record_cpu_time(function: Callable, *args: Any, **kwargs: Any) -> Any:
    start_time = time.thread_time()
    result = function(*args, **kwargs)
    if (durations := _cpu_seconds.get()) is not None:
        durations.append(time.thread_time() - start_time)
    return result


def exclude_cpu_time(seconds: float) -> None:
    """Subtract `seconds` of spin-waiting from the result of the enclosing `measure_cpu_time`."""
    if (durations := _cpu_seconds.get()) is not None:
        durations.append(-seconds)


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    """Return `function()`, and its CPU seconds in this thread and in the pool's tasks."""
    durations: list[float] = []
    context = copy_context()
    context.run(_cpu_seconds.set, durations)
    return context.run(_call_and_record_cpu_time, function), sum(durations)


@contextmanager
def use_thread_pool(n_jobs: int | None = None, flops: float = float("inf")) -> Iterator[None]:
    """Activate a pool of `n_jobs` threads, and limit BLAS to one thread, within this context.

    No pool is started if one is already active, or if the estimated `flops` are too few. On an
    exception or Ctrl-C, each task ends at its next `raise_if_cancelled` before the context exits.
    """
    thread_count = resolve_thread_count(n_jobs)
    starts_pool = thread_count > 1 and flops >= MIN_PARALLEL_FLOPS and not _pool.get()
    busy_count = thread_count if starts_pool else 1
    with reserve_threads(thread_count, busy_count), use_single_threaded_blas():
        if not starts_pool:
            yield
            return
        pool = ThreadPool(thread_count)
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)
            pool.is_stopped = True
            pool.shutdown(cancel_futures=True)


def get_active_pool() -> ThreadPool | None:
    return _pool.get()


def raise_if_cancelled() -> None:
    """Raise CancelledError if the call that owns the active pool has failed or been interrupted."""
    if (pool := _pool.get()) and pool.is_stopped:
        raise CancelledError


class _OrderedMap:
    """Calls `consume(function(item))` for each of `items`, with the `consume` calls in order.

    The calling thread processes items itself, and submits work to pool threads whenever they are
    idle.
    """

    def __init__(
        self, pool: ThreadPool, function: Callable, items: list, consume: Callable
    ) -> None:
        self._pool, self._function, self._consume = pool, function, consume
        self._pending_items = deque(enumerate(items))
        self._buffered_results: dict[int, Any] = {}
        self._consumed_count = 0
        self._condition = threading.Condition()
        self._worker_futures: list[Future] = []

    def run(self, max_buffered: float) -> None:
        """Process all items.

        No item starts while more than `max_buffered` results are waiting for `consume`.
        """
        with self._pool.set_caller_busy(True):
            self._process_items(max_buffered)
        with self._pool.set_caller_busy(False):
            for future in self._worker_futures:
                # Waiting for a task that has not started could deadlock the pool.
                if not future.cancel():
                    while not wait([future], _SIGNAL_POLL_SECONDS).done:
                        pass
                    future.result()

    def _process_items(self, max_buffered: float) -> None:
        try:
            while True:
                with self._condition:
                    while self._pending_items and len(self._buffered_results) > max_buffered:
                        self._condition.wait(_SIGNAL_POLL_SECONDS)
                    if not self._pending_items:
                        return
                    index, item = self._pending_items.popleft()
                    for _ in range(min(len(self._pending_items), self._pool.idle_thread_count)):
                        self._worker_futures.append(
                            self._pool.submit(self._process_items, max_buffered)
                        )
                self._store_result(index, self._function(item))
        finally:
            with self._condition:
                self._pending_items.clear()
                self._condition.notify_all()

    def _store_result(self, index: int, result: Any) -> None:
        with self._condition:
            self._buffered_results[index] = result
            while self._consumed_count in self._buffered_results:
                self._consume(self._buffered_results.pop(self._consumed_count))
                self._consumed_count += 1
            self._condition.notify_all()


def _map_in_order(function: Callable, items: list, consume: Callable, *, is_bounded: bool) -> None:
    """Call `consume(function(item))` for `items` in order, on the active pool if there is one.

    With `is_bounded`, only about one result per thread is buffered.
    """
    if (pool := _pool.get()) and len(items) > 1:
        max_buffered = pool.thread_count if is_bounded else len(items)
        _OrderedMap(pool, function, items, consume).run(max_buffered)
    else:
        for item in items:
            consume(function(item))


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, using the active pool if any."""
    results: list[Result] = []
    _map_in_order(function, list(items), results.append, is_bounded=False)
    return results


def parallel_reduce[Item](function: Callable[[Item], Any], items: list[Item]) -> Any:
    """Return the sum of `function(item)`, or None if `items` is empty.

    Terms are added in order, in place into the first, and only a few are in memory at a time.
    """
    total = None

    def add_term(term: Any) -> None:
        nonlocal total
        total = term if total is None else operator.iadd(total, term)

    _map_in_order(function, items, add_term, is_bounded=True)
    return total


def parallel_for(function: Callable[[int, int], None], length: int, flops: float) -> None:
    """Call `function(start, stop)` on chunks of `range(length)`, one for each available thread.

    `flops` is the total cost. The chunk boundaries vary between calls, so the result must not
    depend on them.
    """
    pool = _pool.get()
    chunk_count = 1
    if pool:
        chunk_count = min(1 + pool.idle_thread_count, length, int(4 * flops / MIN_PARALLEL_FLOPS))
    if chunk_count < 2:
        function(0, length)
    else:
        offsets = (length * index // chunk_count for index in range(chunk_count + 1))
        parallel_map(lambda bounds: function(*bounds), pairwise(offsets))
