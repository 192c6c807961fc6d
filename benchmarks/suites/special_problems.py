"""The measurements that the `kernels` and `outputs` suites share."""

import gc
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import psutil
from sklearn.base import clone

from benchmarks.harness.datasets import DataSplit
from benchmarks.harness.suite import Row
from benchmarks.harness.timing import measure_warm_seconds
from stackcade.jit.decorators import compile_all
from stackcade.study.evaluation.resource_monitor import measure_resource_usage

REPEAT_COUNT = 2
WARM_UP_ROW_COUNT = 300


def measure_interleaved_seconds(*actions: Callable[[], object]) -> list[float]:
    """Call `actions` in turn `REPEAT_COUNT` times, and return the minimum wall time of each."""
    times = [[measure_warm_seconds(action, 0) for action in actions] for _ in range(REPEAT_COUNT)]
    return np.min(times, axis=0).tolist()


def measure_fit(classifier: Any, data: DataSplit) -> tuple[Row, np.ndarray]:
    """Return the time and memory of one fit after a warm-up, and the predicted test labels.

    "peak_bytes" is the process's peak RSS during the fit, and "rise_bytes" is its increase.
    """
    X, y, X_test, y_test = data
    X_warm_up = X[:WARM_UP_ROW_COUNT]
    clone(classifier).fit(X_warm_up, np.arange(len(X_warm_up)) % 3)
    compile_all()
    gc.collect()
    resident_bytes = psutil.Process().memory_info().rss
    usage = measure_resource_usage(lambda: classifier.fit(X, y))
    labels = classifier.predict(X_test)
    row = {
        "fit": usage.wall_seconds,
        "rise_bytes": usage.peak_bytes,
        "peak_bytes": resident_bytes + usage.peak_bytes,
        "accuracy": np.mean(labels == y_test),
    }
    return row, labels


def run_in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` from a new process, whose heap no earlier case has grown."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def describe_training_rows(X: np.ndarray) -> Row:
    return {"row_count": X.shape[0], "column_count": X.shape[1], "input_bytes": X.nbytes}
