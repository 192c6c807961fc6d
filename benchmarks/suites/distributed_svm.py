"""Exact SVMs on Dask workers against the fit in memory on one thread, for docs/clusters.md."""

import _thread
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import psutil
from distributed import Client
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, clone, is_classifier

from benchmarks.harness import cluster
from benchmarks.harness.datasets import CovertypeData, DataSource, EmbeddingData
from benchmarks.harness.results import summarize_metadata
from benchmarks.harness.suite import Row, RunContext, Suite
from benchmarks.harness.timing import time_call
from benchmarks.reporting.markdown import format_megabytes, format_table
from benchmarks.suites.estimator_cases import RECORD_DATA, RECORD_PARAMS, TUNED_PARAMS
from stackcade import SVC, SVR
from stackcade.svm.distributed import shard


@dataclass(frozen=True)
class Problem:
    title: str
    data: DataSource
    model: BaseEstimator


# Each is sized to take at least a minute on one thread.
SCALING_PROBLEMS = {
    "embeddings": Problem("Embeddings", EmbeddingData(80_000, 256, 5000), SVC()),
    "covertype": Problem(
        "Covertype", CovertypeData(576_012, 10), SVC(**TUNED_PARAMS["covertype10-all"])
    ),
    "elevation": Problem(
        "Elevation, `SVR`",
        CovertypeData(180_000, 10, is_regression=True),
        SVR(**TUNED_PARAMS["elevation"]),
    ),
}
# A fit's largest rounds are its first, so a loose tolerance suffices to measure its memory.
MEMORY_PROBLEM = Problem("", RECORD_DATA, SVC(**RECORD_PARAMS, tol=0.5))
FAULT_PROBLEM = Problem("", CovertypeData(40_000, 10), SVC(**TUNED_PARAMS["covertype10-binary"]))
WARM_UP_ROW_COUNT, TEST_ROW_COUNT = 10_000, 5000
# The target speedup by worker count. Two workers are measured, and the others are projected.
TARGET_SPEEDUPS, PROJECTED_COUNTS = {2: 1.7, 8: 5.0, 16: 9.0}, (8, 16)
MAX_CPU_RATIO, MAX_MEMORY_RATIO, MIN_AGREEMENT = 1.5, 0.4, 0.999
# Regression predictions agree if they differ by at most this many times `tol`.
MAX_DIFFERENCE_IN_TOL = 10
# The projection's assumptions about the network and the scheduler.
BYTES_PER_SECOND, SECONDS_PER_ROUND = 10e9 / 8, 0.06
SIMULATION_PROCESS_COUNT = 2


class ProblemRunner:
    """Measures fits of `problem`, whose results are saved under `name`."""

    def __init__(self, context: RunContext, name: str, problem: Problem) -> None:
        self._context, self._name, self._model = context, name, problem.model
        self._X, self._y, X_test, _ = problem.data.load()
        self._X_test = X_test[:TEST_ROW_COUNT]

    def measure_two_workers(self) -> list[Row]:
        """Time a fit in memory on one thread, and then one on two workers."""
        baseline = clone(self._model).set_params(n_jobs=1)
        baseline.fit(self._X[:WARM_UP_ROW_COUNT], self._y[:WARM_UP_ROW_COUNT])
        baseline_seconds, _ = time_call(lambda: baseline.fit(self._X, self._y))
        with cluster.start_local_cluster(2):
            self._fit_table("warm-up")
            seconds, model = time_call(partial(self._fit_table, "all"))
        row = {"seconds": seconds, "baseline_seconds": baseline_seconds}
        row["shape"] = "{:,} × {:,}".format(*self._X.shape)
        return [row | _sum_costs(model) | self._compare_model(model, baseline)]

    def simulate_clusters(self) -> list[Row]:
        """Return a row of costs for each of `PROJECTED_COUNTS`."""
        simulate = delayed(partial(_simulate_cluster, self._model, self._X, self._y))
        cores = cycle(sorted(os.sched_getaffinity(0)))
        tasks = map(simulate, PROJECTED_COUNTS, cores, strict=False)
        return Parallel(SIMULATION_PROCESS_COUNT)(tasks)

    def measure_memory(self, worker_count: int) -> list[Row]:
        """Sample each process's resident memory above its idle level."""
        with cluster.start_local_cluster(worker_count) as client:
            self._fit_table("warm-up")
            processes = [psutil.Process(), *_get_worker_processes(client)]
            idle_bytes, growth = _get_resident_bytes(processes), np.zeros(len(processes))

            def sample_memory() -> bool:
                if are_running := all(process.is_running() for process in processes):
                    np.maximum(growth, _get_resident_bytes(processes) - idle_bytes, out=growth)
                return are_running

            with cluster.poll_in_background(sample_memory, 0.02):
                self._fit_table("all")
        row = {"table_bytes": self._X.nbytes, "client_bytes": growth[0]}
        return [row | {"worker_bytes": growth[1:].max()}]

    def measure_faults(self) -> list[Row]:
        """Interrupt one fit as Ctrl-C does, and kill one of two workers during the next."""
        baseline = clone(self._model).fit(self._X, self._y)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        with cluster.start_local_cluster(2) as client:
            self._fit_table("warm-up")
            try:
                with _trigger_in_round(client, 1, _thread.interrupt_main):
                    self._fit_table("all")
            except KeyboardInterrupt:
                task_count = _wait_until_empty(client)
            else:
                raise RuntimeError("The fit ended before it could be interrupted.")
            with _trigger_in_round(client, 3, _get_worker_processes(client)[0].kill):
                model = self._fit_table("all")
        partitioning_count = int(np.sum(model.rounds_["kind"] == "partition"))
        row = {"remaining_task_count": task_count, "partitioning_count": partitioning_count}
        return [row | self._compare_model(model, baseline)]

    def _fit_table(self, table_name: str) -> Any:
        """Fit on the Parquet table "all", or on "warm-up", which loads the workers' libraries."""
        return clone(self._model).fit(*cluster.read_table(self._directory / table_name))

    def _compare_model(self, model: Any, baseline: Any) -> Row:
        expected = baseline.predict(self._X_test)
        predictions = model.predict(pd.DataFrame(self._X_test).add_prefix("x"))
        max_difference = 0 if is_classifier(model) else MAX_DIFFERENCE_IN_TOL * model.tol
        agreement = np.mean(np.abs(predictions * 1.0 - expected) <= max_difference)
        return {"agreement": agreement, "gap": model.kkt_gap_, "tol": model.tol}

    @cached_property
    def _directory(self) -> Path:
        X, y, directory = self._X, self._y, self._context.directory / self._name
        cluster.write_table(directory / "all", X, y)
        cluster.write_table(directory / "warm-up", X[:WARM_UP_ROW_COUNT], y[:WARM_UP_ROW_COUNT])
        return directory


def _simulate_cluster(model: Any, X: np.ndarray, y: np.ndarray, shard_count: int, core: int) -> Row:
    """Run the tasks of `shard_count` shards in turn on one thread, and return their costs.

    The fit in memory shares `core` with them, so that a change of its speed affects both equally.
    """
    baseline, sharded = (clone(model).set_params(n_jobs=1) for _ in range(2))
    sharded._n_shards = shard_count

    def measure_cpu_seconds(model: Any, convert_rows: Callable) -> float:
        os.sched_setaffinity(0, [core])  # This affects only the calling thread.
        model.fit(convert_rows(X[:WARM_UP_ROW_COUNT]), y[:WARM_UP_ROW_COUNT])
        return time_call(lambda: model.fit(convert_rows(X), y), time.thread_time)[0]

    converters = np.asarray, partial(da.from_array, chunks=(50_000, -1), name=False)
    with ThreadPoolExecutor(2) as threads:
        baseline_seconds, _ = threads.map(measure_cpu_seconds, (baseline, sharded), converters)
    return _sum_costs(sharded) | {"workers": shard_count, "baseline_seconds": baseline_seconds}


def _sum_costs(model: Any) -> Row:
    columns = "bytes_moved", "cpu_seconds", "critical_bytes", "critical_seconds"
    sums = {column: float(model.rounds_[column].sum()) for column in columns}
    return sums | {"rounds": len(model.rounds_["kind"])}


def _get_worker_processes(client: Client) -> list[psutil.Process]:
    return [psutil.Process(nanny.pid) for nanny in client.cluster.workers.values()]


def _get_resident_bytes(processes: list[psutil.Process]) -> np.ndarray:
    return np.array([process.memory_info().rss for process in processes])


def _wait_until_empty(client: Client, timeout_seconds: float = 20) -> int:
    """Wait up to `timeout_seconds` until the cluster of `client` holds no tasks or results.

    Return how many remain.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        counts = client.run(
            lambda dask_worker: len(dask_worker.state.tasks) + len(dask_worker.data)
        )
        remaining_count = sum(counts.values()) + len(client.cluster.scheduler.tasks)
        if not remaining_count or time.monotonic() > deadline:
            return remaining_count
        time.sleep(0.05)


def _trigger_in_round(
    client: Client, round_number: int, action: Callable[[], object]
) -> AbstractContextManager:
    """Call `action` once the scheduler has seen the kernel products of `round_number` rounds."""
    scheduler, seen_keys = client.cluster.scheduler, set()
    prefix = shard.multiply_at_shard.__name__

    def poll_scheduler() -> bool:
        seen_keys.update(key for key in map(str, list(scheduler.tasks)) if key.startswith(prefix))
        if is_due := len(seen_keys) >= round_number * len(scheduler.workers):
            action()
        return not is_due

    return cluster.poll_in_background(poll_scheduler, 0.01)


def project_seconds(row: Row) -> float:
    """Return the projected fit time of the result `row` on a cluster with one machine per shard.

    It adds the critical path's CPU time and transfer time, and a scheduling overhead per round.
    """
    transfer_seconds = row["critical_bytes"] / BYTES_PER_SECOND
    return row["critical_seconds"] + transfer_seconds + row["rounds"] * SECONDS_PER_ROUND


def render_blocks(rows: list[Row]) -> dict[str, str]:
    results = {row["case"].partition("/")[2]: row for row in rows}
    for row in rows:
        if "workers" in row:
            results[f"{row['case'].split('/')[1]}/{row['workers']}"] = row
    metadata = summarize_metadata(rows)
    machine = f"On {metadata['Processor']}, at {metadata['GEMM in float32']} in float32:"
    return {
        "scaling": f"{machine}\n\n{format_scaling(results)}",
        "targets": format_targets(results),
    }


def compute_speedup(results: dict[str, Row], name: str, worker_count: int) -> float:
    """Return the measured speedup over the baseline or, with no measurement, the projected one."""
    row = results[f"{name}/{worker_count}"]
    seconds = project_seconds(row) if worker_count in PROJECTED_COUNTS else row["seconds"]
    return row["baseline_seconds"] / seconds


def compute_cpu_ratio(results: dict[str, Row], name: str, worker_count: int) -> float:
    row = results[f"{name}/{worker_count}"]
    return row["cpu_seconds"] / row["baseline_seconds"]


def format_scaling(results: dict[str, Row]) -> str:
    lines = []
    for name, problem in SCALING_PROBLEMS.items():
        title = f"{problem.title}, {results[f'{name}/2']['shape']}"
        for count in TARGET_SPEEDUPS:
            row, is_projected = results[f"{name}/{count}"], count in PROJECTED_COUNTS
            speedup = f"{compute_speedup(results, name, count):.1f}×"
            lines.append(
                [
                    "" if is_projected else title,
                    str(count),
                    f"{row['baseline_seconds']:.0f} s",
                    "" if is_projected else f"{row['seconds']:.0f} s",
                    f"{project_seconds(row):.0f} s",
                    f"{speedup}, projected" if is_projected else speedup,
                    f"{compute_cpu_ratio(results, name, count):.1f}×",
                    str(row["rounds"]),
                    format_megabytes(row["bytes_moved"]),
                ]
            )
    times = "In memory", "Measured time", "Projected time", "Speedup", "Total CPU time"
    return format_table(("Problem", "Workers", *times, "Rounds", "Transferred"), lines)


def format_targets(results: dict[str, Row]) -> str:
    """Tabulate the scaling, accuracy, memory and fault tolerance against their targets."""
    lines = []

    def add_line(description: str, threshold: str, measured: str, is_met: bool) -> None:
        lines.append((description, threshold, measured, "yes" if is_met else "**no**"))

    for count, target in TARGET_SPEEDUPS.items():
        mean = geometric_mean(compute_speedup(results, name, count) for name in SCALING_PROBLEMS)
        method = "projected" if count in PROJECTED_COUNTS else "measured"
        add_line(
            f"Speedup on {count} workers, {method}", f"{target:g}×", f"{mean:.2f}×", mean >= target
        )
    count = max(PROJECTED_COUNTS)
    mean = geometric_mean(compute_cpu_ratio(results, name, count) for name in SCALING_PROBLEMS)
    description = f"Total CPU time on {count} workers"
    add_line(description, f"{MAX_CPU_RATIO:g}×", f"{mean:.2f}×", mean <= MAX_CPU_RATIO)
    fits, faults = [results[f"{name}/2"] for name in SCALING_PROBLEMS], results["faults/2"]
    for description, rows, is_valid in [
        ("Predictions as in memory, and `kkt_gap_`, at worst", fits, True),
        ("The same with one of two workers killed", [faults], faults["partitioning_count"] > 1),
    ]:
        agreement, gap = min(row["agreement"] for row in rows), max(row["gap"] for row in rows)
        tol = min(row["tol"] for row in rows)
        is_met = is_valid and agreement >= MIN_AGREEMENT and gap <= tol
        add_line(
            description, f"{MIN_AGREEMENT:.1%}, {tol:g}", f"{agreement:.2%}, {gap:.2g}", is_met
        )
    task_count = faults["remaining_task_count"]
    add_line(
        "Tasks and results left on the cluster after Ctrl-C", "0", str(task_count), not task_count
    )
    one, four = results["memory/1"], results["memory/4"]
    ratio = four["worker_bytes"] / one["worker_bytes"]
    add_line(
        f"A worker's peak memory on 4 workers over that on 1, for "
        f"{format_megabytes(one['table_bytes'])} of rows",
        f"{MAX_MEMORY_RATIO:g}×",
        f"{ratio:.2f}×: {format_megabytes(four['worker_bytes'])}, and "
        f"{format_megabytes(four['client_bytes'])} on the client",
        ratio <= MAX_MEMORY_RATIO,
    )
    return format_table(("What", "Target", "Result", "Met"), lines)


def build_suite() -> Suite:
    cases = {}

    def add_case(name: str, key: str, problem: Problem, method: Callable, *arguments: int) -> None:
        def measure_case(context: RunContext) -> list[Row]:
            with cluster.enforce_timeout(context.limit_seconds):
                return method(context.get_shared(ProblemRunner, name, problem), *arguments)

        cases[f"distributed-svm/{name}/{key}"] = measure_case

    for name, problem in SCALING_PROBLEMS.items():
        add_case(name, "2", problem, ProblemRunner.measure_two_workers)
        add_case(name, "simulation", problem, ProblemRunner.simulate_clusters)
    add_case("faults", "2", FAULT_PROBLEM, ProblemRunner.measure_faults)
    for count in 1, 4:
        add_case("memory", str(count), MEMORY_PROBLEM, ProblemRunner.measure_memory, count)
    return Suite(
        "distributed-svm",
        cases,
        "clusters.md",
        render_blocks,
        limit_seconds=cluster.DEFAULT_TIMEOUT_SECONDS,
        long_cases=["*"],
    )
