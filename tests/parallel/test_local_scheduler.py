"""Task graphs that run on the thread pool, without Dask."""

import operator
import threading
import weakref

import numpy as np
import pytest

from stackcade.parallel.scheduler import (
    compute_tasks,
    create_source_tasks,
    create_task,
    persist_tasks,
)
from stackcade.parallel.thread_pool import use_thread_pool


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("stackcade.parallel.thread_limits.count_available_cores", lambda: 2)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_shared_dependency_runs_once(n_jobs):
    calls = []
    two, three = create_source_tasks([2, 3])
    dependency = create_task(lambda value: calls.append(value) or 10 * value, two)
    with use_thread_pool(n_jobs):
        (persisted,) = persist_tasks([create_task(operator.add, dependency, three)])
        tasks = [create_task(operator.sub, persisted, dependency), create_task(pow, dependency, 2)]
        assert compute_tasks(tasks) == [3, 400]
    assert calls == [2]


def test_independent_tasks_run_concurrently():
    barrier = threading.Barrier(2, timeout=60)
    tasks = [create_task(lambda _: barrier.wait(), source) for source in create_source_tasks("ab")]
    with use_thread_pool(2):
        assert sorted(compute_tasks(tasks)) == [0, 1]


def test_result_is_freed_after_its_last_dependent_runs():
    references = []
    final_task = create_task(
        lambda array: references.append(weakref.ref(array)),
        create_task(np.zeros, *create_source_tasks([5])),
    )
    persist_tasks([final_task])
    assert references[0]() is None


def test_task_exception_propagates_to_caller():
    tasks = [create_task(operator.truediv, 1, source) for source in create_source_tasks([1, 0, 2])]
    with pytest.raises(ZeroDivisionError), use_thread_pool(2):
        compute_tasks(tasks)
