"""Executors that run the shards' tasks, in this process or on Dask, and measure their costs."""

import asyncio
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakSet

import scipy.sparse as sp

from stackcade.parallel.scheduler import compute_tasks, get_active_client
from stackcade.parallel.thread_limits import resolve_thread_count
from stackcade.parallel.thread_pool import measure_cpu_time, raise_if_cancelled, use_thread_pool

# A `TaskResult` in this process, or a Dask future of one.
ResultFuture = Any

_POLL_SECONDS = 0.5
# The timeout for workers that a fit can do without, or that it needs before it has any progress.
_SHORT_TIMEOUT_SECONDS = 15
# The timeout for workers that a started fit can't do without. They may be in a batch queue.
_LONG_TIMEOUT_SECONDS = 1800
# Dask never resumes a paused worker that can free no memory.
_PAUSE_TIMEOUT_SECONDS, _POLLS_PER_PAUSE_CHECK = 120, 20
# By default, `adapt()` starts a thread for each 5 s of pending tasks, and assumes 0.5 s for each.
_PLACEHOLDERS_PER_THREAD = 10
_MEMORY_REMEDY = "Use more or larger workers, or CellSVC or CellSVR."

# (worker address, task key) of the shard tasks that are running on Dask workers in this process.
_running_tasks: set[tuple[str, Hashable]] = set()
# Returns whether the current Dask task is cancelled. None outside such a task.
_cancellation_check = ContextVar[Callable[[], bool] | None]("cancellation_check", default=None)


class WorkerLostError(RuntimeError):
    """A worker that held a shard has left the cluster.

    `is_retirement` is true if Dask removed the worker deliberately, and false if it failed or was
    killed.
    """

    def __init__(self, message: str, is_retirement: bool = False) -> None:
        super().__init__(message)
        self.is_retirement = is_retirement


@dataclass(frozen=True)
class TaskResult:
    """A task's return value, with the costs of the task and of its ancestors in the same round.

    `costs` maps each of those tasks' (function name, shard index) to (CPU seconds, bytes received).
    """

    value: Any
    shard_index: int
    round_id: object
    costs: dict[tuple[str, int], tuple[float, int]]

    def __sizeof__(self) -> int:
        """Return the size in bytes, from which Dask workers decide what to spill to disk."""
        return count_bytes(self.value)


def count_bytes(value: Any) -> int:
    """Return the total size of the arrays in `value`, which may be in nested tuples and lists."""
    if isinstance(value, tuple | list):
        return sum(map(count_bytes, value))
    if sp.issparse(value):
        return count_bytes((value.data, value.indices, value.indptr))
    return getattr(value, "nbytes", 0)


def _run_task(
    function: partial, shard_index: int, round_id: object, n_jobs: int | None, *inputs: Any
) -> TaskResult:
    """Call `function` on `inputs`, in which each `TaskResult` is replaced by its value."""
    arguments = [item.value if isinstance(item, TaskResult) else item for item in inputs]
    with use_thread_pool(n_jobs or resolve_thread_count()):
        value, cpu_seconds = measure_cpu_time(partial(function, *arguments))
    costs, received_bytes = dict[tuple[str, int], tuple[float, int]](), 0
    for item in inputs:
        if isinstance(item, TaskResult) and item.round_id == round_id:
            costs |= item.costs
            received_bytes += count_bytes(item.value) * (item.shard_index != shard_index)
    costs[function.func.__name__, shard_index] = cpu_seconds, received_bytes
    return TaskResult(value, shard_index, round_id, costs)


def _run_worker_task(
    function: partial,
    shard_index: int,
    round_id: object,
    n_jobs: int | None,
    worker_thread_count: int,
    *inputs: Any,
) -> TaskResult:
    """Call `_run_task` on a Dask worker, and make it cancellable.

    Dask sets OpenMP's limit to 1 regardless of `worker_thread_count`. So without `n_jobs`, the task
    uses all the worker's threads that no other shard task occupies.
    """
    from dask.distributed import get_worker

    from stackcade.parallel.worker_plugin import is_task_cancelled

    worker = get_worker()
    task = worker.address, worker.get_current_task()
    other_task_count = sum(address == worker.address for address, _ in _running_tasks.copy())
    n_jobs = n_jobs or max(resolve_thread_count(), worker_thread_count - other_task_count)
    _running_tasks.add(task)
    token = _cancellation_check.set(partial(is_task_cancelled, *task))
    try:
        return _run_task(function, shard_index, round_id, n_jobs, *inputs)
    finally:
        _cancellation_check.reset(token)
        _running_tasks.discard(task)


def raise_if_task_cancelled() -> None:
    """Raise CancelledError if the thread pool is stopped, or the current Dask task is cancelled."""
    raise_if_cancelled()
    if (is_cancelled := _cancellation_check.get()) and is_cancelled():
        raise CancelledError


def _disable_message_logs(dask_scheduler: Any) -> None:
    for connection in dask_scheduler.stream_comms.values():
        connection.recent_message_log = deque(maxlen=0)


class LocalExecutor:
    """Runs each task synchronously in this process. Its `len`, the worker count, is 1."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs

    def __len__(self) -> int:
        return 1

    def submit_graph(self, tasks: list) -> list[ResultFuture]:
        """Run the `tasks` of a Dask graph. Return their results as inputs for `submit_task`."""
        return compute_tasks(tasks)

    def submit_task(
        self, round_id: object, shard_index: int, function: partial, *inputs: ResultFuture
    ) -> ResultFuture:
        """Call `function` on the values of `inputs`, on the worker of shard `shard_index`."""
        return _run_task(function, shard_index, round_id, self._n_jobs, *inputs)

    def gather_results(self, futures: list[ResultFuture]) -> list[TaskResult]:
        """Wait for `futures`, and return their results."""
        return futures

    def check_workers(self) -> None:
        """Raise WorkerLostError if any of this executor's workers has left the cluster."""

    def count_available_workers(self) -> int:
        """Return the number of workers that a new executor would have."""
        return 1

    def close(self) -> None:
        """Cancel all tasks, and release their results."""


class DaskExecutor(LocalExecutor):
    """Pins each shard's tasks to one of the workers that `client` has at construction.

    The workers need `required_bytes` of memory, in equal parts. `expected_worker_count` is the
    number of workers to wait for, up to `_SHORT_TIMEOUT_SECONDS`, or 0 at the start of a fit.
    """

    def __init__(
        self, n_jobs: int | None, client: Any, required_bytes: float, expected_worker_count: int
    ) -> None:
        from stackcade.parallel.worker_plugin import CancellationPlugin

        super().__init__(n_jobs)
        self._client, self._required_bytes = client, required_bytes
        self._futures: WeakSet = WeakSet()
        self._placeholders: list[ResultFuture] = []
        with suppress(OSError):  # A worker that is shutting down can't acknowledge the plugin.
            client.register_plugin(CancellationPlugin())
        try:
            self._thread_counts = self._wait_for_workers(expected_worker_count)
        except BaseException:
            self.close()
            raise
        self._addresses = sorted(self._thread_counts)
        # Each connection logs its last 1,000 messages for debugging. A task's message has its
        # arguments, so the logs would retain up to a gigabyte for each worker.
        client.scheduler_comm.recent_message_log = deque(maxlen=0)
        client.run_on_scheduler(_disable_message_logs)

    def __len__(self) -> int:
        return len(self._addresses)

    def submit_graph(self, tasks: list) -> list[ResultFuture]:
        self._futures.update(futures := self._client.compute(tasks))
        return futures

    def submit_task(
        self, round_id: object, shard_index: int, function: partial, *inputs: ResultFuture
    ) -> ResultFuture:
        address = self._addresses[shard_index % len(self._addresses)]
        thread_count = self._thread_counts[address]
        future = self._client.submit(
            partial(_run_worker_task, function, shard_index, round_id, self._n_jobs, thread_count),
            *inputs,
            key=f"{function.func.__name__}-{uuid.uuid4().hex}",
            workers=[address],
        )
        self._futures.add(future)
        return future

    def gather_results(self, futures: list[ResultFuture]) -> list[TaskResult]:
        """See `LocalExecutor`. Dask would block forever on a lost worker, so this polls them."""
        # `close` ends the coroutine, by releasing the futures.
        coroutine = self._client.gather(futures, asynchronous=True)
        transfer = asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)
        poll_count, pause_times = 0, dict[str, float]()
        while not wait([transfer], _POLL_SECONDS).done:
            raise_if_cancelled()
            self.check_workers()
            if (poll_count := poll_count + 1) % _POLLS_PER_PAUSE_CHECK == 0:
                pause_times = self._check_paused_workers(pause_times)
        return transfer.result()

    def count_available_workers(self) -> int:
        if self._client.nthreads().keys() == self._thread_counts.keys():
            return len(self)
        return len(select_workers(self._fetch_workers(), self._required_bytes))

    def close(self) -> None:
        # Unlike `cancel`, `release` keeps the caller's other computations on the same data.
        for future in list(self._futures):
            future.release()

    def check_workers(self) -> None:
        if not (lost := sorted(set(self._addresses) - set(self._client.nthreads()))):
            return
        if failed := [address for address in lost if not self._was_worker_retired(address)]:
            raise WorkerLostError(f"The worker at {failed[0]} was lost.")
        raise WorkerLostError(f"The worker at {lost[0]} was retired.", is_retirement=True)

    def _fetch_workers(self) -> dict[str, dict]:
        return self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]

    def _wait_for_workers(self, expected_count: int) -> dict[str, int]:
        """Return the thread count by address of the workers to use, or raise after a timeout."""
        start_time = time.monotonic()
        while True:
            workers, seconds = self._fetch_workers(), time.monotonic() - start_time
            if addresses := select_workers(workers, self._required_bytes):
                if len(workers) >= expected_count or seconds > _SHORT_TIMEOUT_SECONDS:
                    return {address: workers[address]["nthreads"] for address in addresses}
            elif not workers and seconds > _LONG_TIMEOUT_SECONDS:
                raise WorkerLostError(f"The cluster has no workers after {seconds:.0f} s.")
            elif seconds > (
                _SHORT_TIMEOUT_SECONDS if workers and not expected_count else _LONG_TIMEOUT_SECONDS
            ):
                limit = min(map(_get_memory_limit, workers.values()))
                raise MemoryError(
                    f"Each of {len(workers)} workers needs about "
                    f"{self._required_bytes / len(workers) / 1e6:,.0f} MB for its shard, but the "
                    f"smallest memory_limit is {limit / 1e6:,.0f} MB, after waiting "
                    f"{seconds:.0f} s for more workers. {_MEMORY_REMEDY}"
                )
            else:
                self._request_workers(list(workers.values()))
            raise_if_cancelled()
            time.sleep(_POLL_SECONDS)

    def _request_workers(self, workers: list[dict]) -> None:
        """Make an adaptive cluster start enough workers and keep them, by tasks that never run."""
        limit = min(map(_get_memory_limit, workers), default=math.inf)
        thread_count = max((worker["nthreads"] for worker in workers), default=1)
        worker_count = max(1, math.ceil(self._required_bytes / limit))
        task_count = _PLACEHOLDERS_PER_THREAD * thread_count * worker_count
        if indices := range(len(self._placeholders), task_count):
            options = {"key": "placeholder", "pure": False, "resources": {"nonexistent": 1}}
            self._placeholders += self._client.map(int, indices, **options)
            self._futures.update(self._placeholders)

    def _check_paused_workers(self, pause_times: dict[str, float]) -> dict[str, float]:
        """Return `pause_times` updated: the time since which each worker is paused and idle."""
        now, workers = time.monotonic(), self._fetch_workers()
        pause_times = {
            address: pause_times.get(address, now)
            for address, worker in workers.items()
            if address in self._thread_counts
            and worker["status"] == "paused"
            and not worker["metrics"].get("task_counts", {}).get("executing")
        }
        for address, pause_time in pause_times.items():
            if now - pause_time > _PAUSE_TIMEOUT_SECONDS:
                raise MemoryError(
                    f"The worker at {address} has been paused near its memory_limit for "
                    f"{now - pause_time:.0f} s. {_MEMORY_REMEDY} A lower cache_size may suffice."
                )
        return pause_times

    def _was_worker_retired(self, address: str) -> bool:
        """Return whether the scheduler's event log shows a deliberate removal of this worker."""
        # Scaling down logs an expected removal. The end of a `lifetime` logs one of these actions.
        actions = "retired", "could-not-retire"
        events = (event for _, event in self._client.get_events(address) if isinstance(event, dict))
        return any(event.get("expected") or event.get("action") in actions for event in events)


def _get_memory_limit(worker: dict) -> float:
    return worker["memory_limit"] or math.inf


def select_workers(workers: dict[str, dict], required_bytes: float) -> list[str]:
    """Return the addresses of the most `workers` that can hold equal parts of `required_bytes`."""
    addresses = sorted(workers, key=lambda address: -_get_memory_limit(workers[address]))
    while addresses and len(addresses) * _get_memory_limit(workers[addresses[-1]]) < required_bytes:
        addresses.pop()
    return addresses


def create_executor(
    n_jobs: int | None, required_bytes: float = 0, expected_worker_count: int = 0
) -> LocalExecutor:
    """Return a `DaskExecutor` if a Dask client is active, and otherwise a `LocalExecutor`."""
    if client := get_active_client():
        return DaskExecutor(n_jobs, client, required_bytes, expected_worker_count)
    return LocalExecutor(n_jobs)
