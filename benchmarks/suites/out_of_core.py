"""`CellSVC` and R-ELM on Parquet files as large as the workers' memory, for docs/clusters.md."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from distributed import get_task_stream

from benchmarks.harness import cluster
from benchmarks.harness.suite import Row, RunContext, Suite
from benchmarks.harness.timing import time_call
from benchmarks.reporting.markdown import format_megabytes, format_table
from stackcade import CellSVC, ELMClassifier

MODELS = {
    "CellSVC": partial(CellSVC, cache_size=100, random_state=0),
    "R-ELM": partial(ELMClassifier, n_hidden=500, C=1.0, random_state=0),
}
WORKER_COUNT, WORKER_BYTES = 2, 1500 * 10**6
COLUMN_COUNT, FACTOR_COUNT, PARTITION_BYTES = 100, 8, 25 * 10**6
PARTITION_ROW_COUNT = PARTITION_BYTES // (8 * COLUMN_COUNT)
PARTITION_COUNT = WORKER_COUNT * WORKER_BYTES // PARTITION_BYTES
# The sizes of the fit in memory and of the test set, relative to the training set.
IN_MEMORY_FRACTION, TEST_FRACTION = 1 / 4, 1 / 60
WARM_UP_ROW_COUNT = 6000
# The target for the time per row, over that in memory.
MAX_SLOWDOWN = 2.5


def generate_partition(index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y of partition `index`, whose columns mix a few latent factors with noise.

    Three of the factors determine the class.
    """
    mixing = np.random.default_rng(0).normal(size=(FACTOR_COUNT, COLUMN_COUNT)) / FACTOR_COUNT**0.5
    rng = np.random.default_rng([1, index])
    Z = rng.normal(size=(PARTITION_ROW_COUNT, FACTOR_COUNT))
    y = Z[:, 0] * Z[:, 1] + Z[:, 2] + rng.normal(size=PARTITION_ROW_COUNT) / 10 > 0
    return Z @ mixing + rng.uniform(-0.2, 0.2, (PARTITION_ROW_COUNT, COLUMN_COUNT)), y


def write_partitions(context: RunContext) -> tuple[list[Path], list[Path]]:
    """Write the Parquet files, and return the paths of the training set and of the test set."""
    paths = [
        cluster.write_partition(context.directory, index, *generate_partition(index))
        for index in range(PARTITION_COUNT + 1 + int(TEST_FRACTION * (PARTITION_COUNT - 1)))
    ]
    return paths[:PARTITION_COUNT], paths[PARTITION_COUNT:]


def measure_model(name: str, context: RunContext) -> list[Row]:
    """Time `MODELS[name]` in memory on a fraction of the rows, and on Dask workers on all rows."""
    with cluster.enforce_timeout(context.limit_seconds):
        build_model, (train_paths, test_paths) = MODELS[name], context.get_shared(write_partitions)
        indices = range(1 + int(IN_MEMORY_FRACTION * (PARTITION_COUNT - 1)))
        X, y = map(np.concatenate, zip(*map(generate_partition, indices), strict=True))
        build_model().fit(X[:WARM_UP_ROW_COUNT], y[:WARM_UP_ROW_COUNT])
        in_memory_seconds = time_call(lambda: build_model().fit(X, y))[0]

        with cluster.start_local_cluster(WORKER_COUNT, WORKER_BYTES) as client:
            frames = cluster.read_table(train_paths[:1])
            build_model().fit(*(frame.head(WARM_UP_ROW_COUNT, compute=False) for frame in frames))
            addresses, start_timestamp = set(client.nthreads()), time.time()
            with get_task_stream(client) as stream:
                seconds, model = time_call(
                    lambda: build_model().fit(*cluster.read_table(train_paths))
                )
            accuracy = model.score(*cluster.read_table(test_paths))
            killed_worker_count = len(addresses - set(client.nthreads()))
    task_starts = (span["start"] for task in stream.data for span in task["startstops"])
    row = {
        "model": name,
        "rows": PARTITION_COUNT * PARTITION_ROW_COUNT,
        "table_bytes": sum(path.stat().st_size for path in train_paths),
        "model_bytes": 8 * model.n_parameters_,
        "seconds": seconds,
        "first_task_seconds": min(task_starts) - start_timestamp,
        "in_memory_rows": len(y),
        "in_memory_seconds": in_memory_seconds,
        "killed_worker_count": killed_worker_count,
        "accuracy": accuracy,
    }
    return [row]


def render_blocks(rows: list[Row]) -> dict[str, str]:
    lines = []
    for row in rows:
        slowdown = row["seconds"] / row["rows"] / (row["in_memory_seconds"] / row["in_memory_rows"])
        killed_count, delay = row["killed_worker_count"], row["first_task_seconds"]
        verdict = (
            "yes" if not killed_count and delay <= 5 and slowdown <= MAX_SLOWDOWN else "**no**"
        )
        fit = f"{row['seconds']:.0f} s", format_megabytes(row["model_bytes"])
        checks = str(killed_count), f"{delay:.1f} s", f"{slowdown:.2f}×", verdict
        lines.append([row["model"], *fit, f"{row['accuracy']:.1%}", *checks])
    header = "Estimator", "Fit", "Model", "`score`", "Killed", "First task", "Time per row", "Met"
    introduction = (
        f"{WORKER_COUNT} workers of {format_megabytes(WORKER_BYTES)} fit {row['rows']:,} "
        f"generated rows of {COLUMN_COUNT} columns, in {format_megabytes(row['table_bytes'])} of "
        "Parquet. The targets are no worker killed, the first task within 5 s, and for each row at "
        f"most {MAX_SLOWDOWN}× the time of a fit in memory on all cores, "
        f"here on {row['in_memory_rows']:,} rows."
    )
    return {"streaming": f"{introduction}\n\n{format_table(header, lines)}"}


def build_suite() -> Suite:
    return Suite(
        "out-of-core",
        {f"out-of-core/{name}": partial(measure_model, name) for name in MODELS},
        "clusters.md",
        render_blocks,
        limit_seconds=cluster.DEFAULT_TIMEOUT_SECONDS,
        long_cases=["*"],
    )
