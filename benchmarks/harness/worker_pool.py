"""Measures a case's estimators one at a time, in warm worker processes that can be killed."""

import multiprocessing
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import joblib
import numpy as np

from benchmarks.harness.estimators import ESTIMATORS, STACKCADE_ESTIMATORS, SVC_PEERS, EstimatorCase
from benchmarks.harness.suite import Row, RunContext
from benchmarks.harness.worker import serve_requests

DEFAULT_LIMIT_SECONDS = 120
# A peer that is slower than another still gets this long, so that its prediction is timed too.
GRACE_SECONDS = 3

# The fork server imports the libraries once, which makes a killed worker cheap to replace.
_PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
_PROCESS_CONTEXT.set_forkserver_preload([serve_requests.__module__])


def compute_fit_timeout(
    case: EstimatorCase, name: str, earlier_rows: dict[str, Row], limit_seconds: float
) -> float | None:
    """Return the timeout, in seconds, for fitting the estimator `name` on `case`.

    `earlier_rows` holds the results of the estimators that have already run.
    """
    if name in case.unlimited_estimators:
        return None
    is_reference = case.compare_predictions and any(
        ESTIMATORS[other].reference == name for other in earlier_rows
    )
    if name in STACKCADE_ESTIMATORS or is_reference or case.group in ("elm", "defaults"):
        return max(limit_seconds, DEFAULT_LIMIT_SECONDS)
    fit_times = {other: row["fit"] for other, row in earlier_rows.items() if "fit" in row}
    # A lower bound near stackcade's time would be uninformative, so a peer gets twice that.
    stackcade_times = [fit_times[other] for other in fit_times if name in ESTIMATORS[other].peers]
    timeout = max([limit_seconds, *(2 * seconds for seconds in stackcade_times)])
    peer_times = [fit_times[peer] for peer in SVC_PEERS if peer in fit_times and name in SVC_PEERS]
    return min(timeout, max(GRACE_SECONDS, min(peer_times))) if peer_times else timeout


class WorkerPool:
    """Keeps one worker process for each library, until the end of the run."""

    def __init__(self, context: RunContext) -> None:
        self._limit_seconds = context.limit_seconds
        self._data_path = context.directory / "data"
        self._workers: dict[str, tuple[Any, Connection]] = {}
        context.exit_stack.callback(self.close)

    def measure_case(self, case: EstimatorCase) -> list[Row]:
        """Return a row of measurements for each estimator of `case`.

        stackcade's estimators run first, because their times determine the others' timeouts.
        """
        X, _, _, y_test = data = case.data.load()
        joblib.dump(data, self._data_path)
        rows: dict[str, Row] = {}
        for name in sorted(case.estimators, key=lambda key: ESTIMATORS[key].library != "stackcade"):
            needs_new_process = case.measure_memory and name in STACKCADE_ESTIMATORS
            if needs_new_process:
                self._kill_worker("stackcade")
            timeout = compute_fit_timeout(case, name, rows, self._limit_seconds)
            rows[name] = self._measure_estimator(case, name, timeout)
            if needs_new_process:
                self._kill_worker("stackcade")
        predictions = {
            name: row.pop("predictions") for name, row in rows.items() if "predictions" in row
        }
        for name, actual in predictions.items():
            expected = predictions.get(ESTIMATORS[name].reference)
            if case.compare_predictions and expected is not None:
                if case.svm_class.endswith("R"):
                    rows[name]["difference"] = float(np.abs(actual - expected).max())
                else:
                    rows[name]["agreement"] = float(np.mean(actual == expected))
        description = {
            "data": f"{case.data.name}, {X.shape[0]:,} × {X.shape[1]:,}",
            "test_rows": len(y_test),
            "params": str(case.params),
        }
        return [description | {"contender": name} | row for name, row in rows.items()]

    def close(self) -> None:
        for library in list(self._workers):
            self._kill_worker(library)

    def _measure_estimator(self, case: EstimatorCase, name: str, fit_timeout: float | None) -> Row:
        """Measure the estimator `name` in its worker process, and return its row.

        If a step times out, the row's "stopped" column has the name of that step.
        """
        library = ESTIMATORS[name].library
        connection = self._connect_to_worker(library)
        connection.send((case, name, self._data_path))
        row: Row = {}
        timeouts = {"fit": fit_timeout, "predict": max(self._limit_seconds, DEFAULT_LIMIT_SECONDS)}
        with suppress(EOFError, ConnectionResetError):
            for step in ("setup", "fit", "predict", "checks", "end"):
                timeout = timeouts.get(step)
                # Repeats start only within `repeat_seconds`, so one call has exceeded `timeout`.
                if not connection.poll(timeout and timeout + case.repeat_seconds):
                    self._kill_worker(library)
                    return row | {step: timeout, "stopped": step}
                if (measurements := connection.recv()) is None:
                    return row
                row |= measurements
        self._kill_worker(library)
        return row | {"error": "the worker process terminated unexpectedly"}

    def _connect_to_worker(self, library: str) -> Connection:
        if library not in self._workers:
            parent_connection, child_connection = _PROCESS_CONTEXT.Pipe()
            process = _PROCESS_CONTEXT.Process(target=serve_requests, args=(child_connection,))
            process.start()
            child_connection.close()
            self._workers[library] = process, parent_connection
        return self._workers[library][1]

    def _kill_worker(self, library: str) -> None:
        if library in self._workers:
            process, connection = self._workers.pop(library)
            process.kill()
            process.join()
            connection.close()
