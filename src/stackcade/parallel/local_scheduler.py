"""A task-graph scheduler for data in memory, which uses the thread pool instead of Dask."""

from collections.abc import Callable, Sequence
from typing import Any

from stackcade.parallel.thread_pool import get_active_pool, raise_if_cancelled


class LocalTask:
    """A deferred call. An argument that is a `LocalTask` is replaced by that task's result."""

    def __init__(self, function: Callable, *arguments: Any) -> None:
        self._call: tuple = (function, *arguments)
        self.result: Any = None

    @property
    def is_done(self) -> bool:
        return not self._call

    @property
    def pending_dependencies(self) -> list[LocalTask]:
        return [item for item in self._call if isinstance(item, LocalTask) and not item.is_done]

    def execute_call(self) -> None:
        raise_if_cancelled()
        function, *arguments = (
            item.result if isinstance(item, LocalTask) else item for item in self._call
        )
        # Dropping the call frees each dependency's result that no other task needs.
        self.result, self._call = function(*arguments), ()


def run_tasks(tasks: Sequence[LocalTask]) -> list[Any]:
    """Run `tasks` and their dependencies, with ready tasks in parallel. Return their results."""
    pool = get_active_pool()
    while ready := _find_ready_tasks(tasks):
        # Waiting for the pool from one of its own threads could deadlock.
        if pool and not pool.is_in_task and len(ready) > 1:
            list(pool.map(LocalTask.execute_call, ready))
        else:
            for task in ready:
                task.execute_call()
    return [task.result for task in tasks]


def _find_ready_tasks(tasks: Sequence[LocalTask]) -> list[LocalTask]:
    """Return the unfinished tasks, among `tasks` and their dependencies, that can run now.

    Each is listed once.
    """
    ready: list[LocalTask] = []
    for task in tasks:
        if not task.is_done:
            ready += _find_ready_tasks(task.pending_dependencies) or [task]
    return list(dict.fromkeys(ready))
