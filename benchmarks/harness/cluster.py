"""Local Dask clusters, the Parquet files that their workers read, and monitors of their state."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

DEFAULT_TIMEOUT_SECONDS = 600
PARTITION_BYTES = 10 * 10**6
# By default, these two timers wake every process 150 times a second.
LOW_OVERHEAD_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def write_partition(directory: Path, index: int, X: np.ndarray, y: np.ndarray) -> Path:
    """Write uncompressed Parquet with the columns x0, x1, ... and y, and return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    path, table = directory / f"{index}.parquet", pd.DataFrame(X).add_prefix("x").assign(y=y)
    table.to_parquet(path, compression=None, use_dictionary=False, write_statistics=False)
    return path


def write_table(directory: Path, X: np.ndarray, y: np.ndarray) -> None:
    """Write `X` and `y` as an even number of Parquet files of at most `PARTITION_BYTES` each."""
    partition_count = 2 * (1 + X.nbytes // (2 * PARTITION_BYTES))
    for index, row_indices in enumerate(np.array_split(np.arange(len(y)), partition_count)):
        write_partition(directory, index, X[row_indices], y[row_indices])


def read_table(paths: Path | list[Path]) -> tuple[Any, Any]:
    """Read the Parquet files `paths`, and return X and y as Dask collections."""
    table = dd.read_parquet(paths)
    return table.drop(columns="y"), table["y"]


@contextmanager
def start_local_cluster(worker_count: int, memory_limit_bytes: int = 0) -> Iterator[Client]:
    """Start a Dask cluster of `worker_count` single-threaded processes on the loopback interface.

    A `memory_limit_bytes` of 0 means no limit.
    """
    with (
        dask.config.set(LOW_OVERHEAD_CONFIG),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=memory_limit_bytes,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def enforce_timeout(seconds: float) -> Iterator[None]:
    """Raise `RuntimeError` in the main thread if the block takes longer than `seconds`."""

    def raise_timeout(*_: object) -> None:
        # A `TimeoutError` could be mistaken for one of Dask's, and be caught.
        raise RuntimeError(f"The case took longer than --limit={seconds:g} seconds.")

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


@contextmanager
def poll_in_background(poll: Callable[[], bool], interval_seconds: float) -> Iterator[None]:
    """Call `poll` periodically in a thread, until it returns False or the block ends."""
    has_ended = threading.Event()

    def run_loop() -> None:
        while not has_ended.wait(interval_seconds) and poll():
            pass

    (thread := threading.Thread(target=run_loop)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
