"""A Dask worker plugin that lets a running task detect its own cancellation.

Dask can't interrupt a task's thread, so a task whose futures were released, by Ctrl-C or because
its client exited, would otherwise run to completion. Importing this module imports `distributed`.
"""

from collections.abc import Hashable
from typing import Any

from dask.distributed import Worker, WorkerPlugin

# (worker address, task key) of each cancelled task that is running. Workers may share a process.
_cancelled_tasks: set[tuple[str, Hashable]] = set()


class CancellationPlugin(WorkerPlugin):
    """Records the tasks that the scheduler releases while they execute."""

    name = "stackcade-cancellation"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        self._address = worker.address

    def transition(self, key: Hashable, start: str, finish: str, **kwargs: Any) -> None:
        if finish != "released":  # The task has ended, or is needed again.
            _cancelled_tasks.discard((self._address, key))
        elif start == "executing":
            _cancelled_tasks.add((self._address, key))


def is_task_cancelled(worker_address: str, key: Hashable) -> bool:
    """Return whether the Dask task `key` on the worker at `worker_address` is cancelled.

    The worker must be in this process, and have a `CancellationPlugin`.
    """
    return (worker_address, key) in _cancelled_tasks
