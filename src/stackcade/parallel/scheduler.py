"""Building and running task graphs: on the active Dask client, or else on the thread pool.

A task is a Dask `Delayed` or a `LocalTask`. Dask is imported only if the caller passes a Dask
collection or has a client.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import deepcopy
from typing import Any
from weakref import WeakSet

from stackcade.optional_dependencies import require_extra
from stackcade.parallel.local_scheduler import LocalTask, run_tasks
from stackcade.parallel.thread_pool import get_active_pool

_submitted_futures: ContextVar[WeakSet | None] = ContextVar("submitted_futures", default=None)


def is_dask_collection(data: object) -> bool:
    """Return whether `data` is a Dask collection.

    Raise if it is, but the `dask` extra is not installed.
    """
    if is_collection := hasattr(data, "__dask_graph__"):
        with require_extra("dask", "A Dask collection"):
            import dask.array  # noqa: F401
    return is_collection


def get_worker_address() -> str | None:
    """Return the address of the Dask worker that runs the current task, or None outside one."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker().address
    return None


def get_active_client() -> Any:
    """Return the default Dask client, or None if there is none.

    Inside a Dask task, return None, because waiting for other tasks there could deadlock.
    """
    if (distributed := sys.modules.get("distributed")) and not get_worker_address():
        with suppress(ValueError):
            return distributed.default_client()
    return None


def get_worker_memory_limit() -> float:
    """Return the smallest memory limit of the active client's workers, in bytes, or infinity."""
    client = get_active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else []
    limits = (worker["memory_limit"] for worker in workers if worker["memory_limit"])
    return min(limits, default=float("inf"))


def create_task(function: Any, *args: Any, nout: int | None = None) -> Any:
    """Return a task that calls `function(*args)`.

    It is a `LocalTask` if any argument is a `LocalTask`, and otherwise a Dask task. A Dask task has
    a unique key, so repeated fits never share or cancel each other's tasks. `nout` is the length of
    its result, as in `dask.delayed`.
    """
    if _has_local_task(args):
        return LocalTask(function, *args)
    from dask import delayed

    return delayed(function, pure=False, nout=nout)(*args)


def _has_local_task(tasks: Sequence[Any]) -> bool:
    return any(isinstance(task, LocalTask) for task in tasks)


def _get_scheduler_options() -> dict[str, Any]:
    if client := get_active_client():
        return {"scheduler": client}
    if pool := get_active_pool():
        # Waiting for the pool from one of its own threads could deadlock.
        return {"scheduler": "sync"} if pool.is_in_task else {"scheduler": "threads", "pool": pool}
    return {"scheduler": "sync"}


def compute_tasks(tasks: Sequence[Any]) -> list[Any]:
    """Run `tasks`, and return their results in this process."""
    if _has_local_task(tasks):
        return run_tasks(tasks)
    import dask

    return list(dask.compute(*tasks, **_get_scheduler_options()))


def compute_tasks_incrementally(tasks: Sequence[Any]) -> list[Any]:
    """Like `compute_tasks`, but fetch one result at a time, to bound the size of a message."""
    if not (client := get_active_client()) or _has_local_task(tasks):
        return compute_tasks(tasks)
    from dask.distributed import as_completed

    futures, results = client.compute(list(tasks)), {}
    try:
        for future in as_completed(futures):
            results[future.key] = future.result()
            future.release()
        return [results[future.key] for future in futures]
    finally:
        for future in futures:
            future.release()


def persist_tasks(tasks: Sequence[Any]) -> list[Any]:
    """Run `tasks`, and return tasks that refer to their results, which stay on the workers."""
    if _has_local_task(tasks):
        run_tasks(tasks)
        return list(tasks)
    import dask

    return list(dask.persist(*tasks, **_get_scheduler_options()))


class _OpaqueValue:
    """Hides a value from Dask, which would search containers and dataclasses for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def get_value(self) -> Any:
        return self.value


def submit_values(values: Sequence[Any]) -> list[Any]:
    """Upload `values` to the workers, round-robin, and return a Dask task for each.

    They are sent as tasks instead of by `scatter`, so that the scheduler can restore them after a
    worker fails. Dask's warning about a large graph is therefore suppressed.
    """
    import dask

    client = get_active_client()
    if client is None:
        return [create_task(_OpaqueValue.get_value, _OpaqueValue(value)) for value in values]
    workers = sorted(client.nthreads()) if len(values) > 1 else []
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        futures = [
            client.submit(
                _OpaqueValue.get_value,
                _OpaqueValue(value),
                pure=False,
                workers=[workers[index % len(workers)]] if workers else None,
                allow_other_workers=bool(workers),
            )
            for index, value in enumerate(values)
        ]
    if (tracked_futures := _submitted_futures.get()) is not None:
        tracked_futures.update(futures)
    if workers:
        from dask.distributed import wait

        # If a cluster is ever without workers, Dask never reschedules a task that names a departed
        # worker, even with `allow_other_workers`. So remove the restrictions after the upload.
        wait(futures)
        restrictions = {future.key: None for future in futures}
        client.sync(client.scheduler.set_restrictions, worker=restrictions)
    return [dask.delayed(future) for future in futures]


@contextmanager
def release_futures_on_exit() -> Iterator[None]:
    """Release the futures that `submit_values` creates within this context, on exit.

    Reference cycles in Dask, or a traceback that a notebook keeps, would otherwise keep the futures
    alive.
    """
    token = _submitted_futures.set(futures := WeakSet[Any]())
    try:
        yield
    finally:
        _submitted_futures.reset(token)
        for future in list(futures):
            future.release()


def create_source_tasks(values: Sequence[Any]) -> list[Any]:
    """Return a task for each of `values`, for a graph that involves no Dask collection.

    They are Dask tasks if a client is active, and otherwise `LocalTask`s.
    """
    if get_active_client():
        return submit_values(values)
    return [LocalTask(_OpaqueValue(value).get_value) for value in values]


def broadcast_value(value: Any) -> Any:
    """Return a Dask task for a `value` that many tasks use, such as a model."""
    (task,) = submit_values([value])
    # Deserialized arrays are unaligned, which slows BLAS down. A copy aligns them.
    return create_task(deepcopy, task) if get_active_client() else task
