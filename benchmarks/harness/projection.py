"""Projecting a fit's time on more threads than the machine has, from its work and its span.

The fit runs on one thread, but divides its work as it would for `max(THREAD_COUNTS)` threads. Each
chunk is timed, and then scheduled on each thread count. All other time is serial. The projection
ignores memory bandwidth, the cost of synchronization, and the GIL within concurrent tasks.
"""

import heapq
import time
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from stackcade.parallel import thread_pool, thread_team
from stackcade.parallel.thread_team import (
    _COMPLETED_COUNT,
    _END_CHUNK,
    _REMAINING_FLOPS,
    _STOP_REQUESTED,
)
from stackcade.svm.solver.solver import Solver

THREAD_COUNTS = np.array([1, 2, 16])


def project_seconds(action: Callable[[], object]) -> dict[int, float]:
    """Call `action`, which must use `n_jobs=1`. Return its seconds on each of THREAD_COUNTS."""
    clock, context, thread_count = _SimulatedClock(), copy_context(), int(THREAD_COUNTS[-1])
    pool = SimpleNamespace(
        thread_count=thread_count,
        idle_thread_count=thread_count - 1,
        is_stopped=False,
        is_in_task=False,
        map=lambda function, items: clock.run_tasks(partial(function, item) for item in items),
    )
    context.run(thread_pool._pool.set, pool)

    def map_in_order(function: Callable, items: list, consume: Callable, **_: bool) -> None:
        for result in clock.run_tasks(partial(function, item) for item in items):
            consume(result)

    def run_concurrently(solver: Solver, row_counts: np.ndarray, solve: Callable, *_: Any) -> None:
        # One of the backends has one thread's share of the kernel cache.
        solver = Solver(solver.backend.split_for_threads(row_counts)[0], solver.options)
        clock.run_tasks(partial(solve, index, solver) for index in np.argsort(-row_counts))

    with (
        patch.object(thread_pool, "_map_in_order", map_in_order),
        patch.object(thread_team, "run_parallel_region", clock.run_team_job),
        patch.object(Solver, "run_concurrently", run_concurrently),
    ):
        start = clock.get_times()
        context.run(action)
        return dict(zip(THREAD_COUNTS.tolist(), (clock.get_times() - start).tolist(), strict=True))


def compute_makespan(durations: Iterable[float], thread_count: int) -> float:
    """Return the time of tasks with these `durations`, if each goes to the first idle thread."""
    end_times = [0.0] * thread_count
    for duration in durations:
        heapq.heapreplace(end_times, end_times[0] + duration)
    return max(end_times)


class _SimulatedClock:
    """A clock for each of THREAD_COUNTS, which parallel sections advance by their makespan."""

    def __init__(self) -> None:
        self._offsets = np.zeros(len(THREAD_COUNTS))

    def get_times(self) -> np.ndarray:
        return time.thread_time() + self._offsets

    def run_tasks(self, tasks: Iterable[Callable[[], Any]]) -> list:
        """Run concurrent `tasks`, whose own parallel sections can use the idle threads."""
        start, results, durations = self.get_times(), [], [0 * self._offsets]
        for task in tasks:
            task_start = self.get_times()
            results.append(task())
            durations.append(self.get_times() - task_start)
        columns = np.transpose(durations)
        makespans = [
            max(columns[0].sum() / count, _compute_nested_makespan(columns[0], column, count))
            for column, count in zip(columns, THREAD_COUNTS, strict=True)
        ]
        self._set_times(start + makespans)
        return results

    def run_team_job(self, work_queue: np.ndarray, worker: Callable, max_thread_count: int) -> None:
        """Replace `run_parallel_region`: run one job, with a call of `worker` for each chunk."""
        start, thread_counts = self.get_times(), np.clip(max_thread_count, 1, THREAD_COUNTS)

        def time_worker(is_stopped: bool) -> float:
            work_queue[_REMAINING_FLOPS], work_queue[_STOP_REQUESTED] = -1, is_stopped
            start_time = time.thread_time()
            worker(int(thread_counts[-1]))
            return time.thread_time() - start_time

        call_overhead = min(time_worker(True) for _ in range(2))
        chunk_count = work_queue[_END_CHUNK] - work_queue[_COMPLETED_COUNT]
        *durations, last = (max(0, time_worker(False) - call_overhead) for _ in range(chunk_count))
        # The last call also ran the serial steps that lead to the next job.
        durations.append(min(last, np.mean(durations or [last])))
        makespans = [compute_makespan(durations, count) for count in thread_counts]
        self._set_times(start + makespans + last - durations[-1])

    def _set_times(self, times: np.ndarray) -> None:
        self._offsets = times - time.thread_time()


def _compute_nested_makespan(work: np.ndarray, elapsed: np.ndarray, thread_count: int) -> float:
    """Return the makespan of tasks with this `work`, which alone would take `elapsed` seconds.

    Tasks start on one thread each. What remains when the first thread is idle runs in parallel.
    """
    threads = [(0.0, 1.0)] * thread_count  # Each one's end time, and its last task's speedup.
    for task_work, task_elapsed in zip(work, elapsed, strict=True):
        heapq.heapreplace(
            threads, (threads[0][0] + task_work, task_work / (task_elapsed or 1) or 1)
        )
    idle_time = threads[0][0]
    return idle_time + max((end_time - idle_time) / speedup for end_time, speedup in threads)
