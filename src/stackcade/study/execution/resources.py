"""Estimating the resources that a job of trials requests from a batch scheduler.

The estimates are loose upper bounds from array shapes and operation counts, not measurements. Each
retry doubles the memory and the time.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MAX_THREADS = 8  # One for each of the cascade's nodes.
PROCESS_MEMORY_MB = 500  # Python with the scientific stack loaded.
KERNEL_CACHE_MB = 2000
STARTUP_MINUTES = 10
OPERATIONS_PER_MINUTE = 60 * 2e9  # One slow core, since LIBSVM is single-threaded.


@dataclass(frozen=True)
class ResourceRequest:
    """Snakemake's `threads`, `mem_mb` and `runtime` (in minutes)."""

    threads: int
    mem_mb: int
    runtime: int


def estimate_job_resources(
    dataset: Mapping[str, Any],
    sample_size: int | None,
    parameters: Mapping[str, Any],
    seed_count: int,
    attempt: int = 1,
) -> ResourceRequest:
    """Return the request for `seed_count` trials on `dataset`, an entry of `datasets` in config.

    The thread count depends on the data only, not on the estimator's `parameters`, so that compared
    methods get the same cores. A `sample_size` of 0 or None means all rows.
    """
    # A user's table need not state its shape.
    total_row_count = dataset.get("rows", 50_000)
    column_count = dataset.get("columns", 100)
    row_count = sample_size or total_row_count
    thread_count = MAX_THREADS if row_count * column_count >= 50_000 else 1

    if hidden_unit_count := parameters.get("n_hidden"):
        # ELM: each module computes H and HᵀH. `LiteralELM` stores all of H, and copies it.
        operation_count = (
            parameters.get("n_modules", 1)
            * row_count
            * hidden_unit_count
            * (column_count + hidden_unit_count)
        )
        working_mb = 3 * 8 * (row_count + hidden_unit_count) * hidden_unit_count / 1e6
    elif batch_size := parameters.get("batch_size"):
        # Streaming: two passes, and a batch costs at most as much as a layer of `batch_size` units.
        operation_count = 2 * row_count * batch_size**2
        working_mb = PROCESS_MEMORY_MB
    else:
        # Kernel and neighbour methods compare pairs of rows; an exponential counts as 20.
        operation_count = row_count**2 * (column_count + 20)
        working_mb = min(4 * row_count**2 / 1e6, KERNEL_CACHE_MB * thread_count)

    data_mb = 8 * (total_row_count + 4 * row_count) * column_count / 1e6
    mem_mb = (thread_count + 2) * PROCESS_MEMORY_MB + data_mb + working_mb
    runtime = STARTUP_MINUTES + seed_count * operation_count / OPERATIONS_PER_MINUTE
    retry_factor = 2 ** (attempt - 1)
    return ResourceRequest(
        thread_count, retry_factor * math.ceil(mem_mb), retry_factor * math.ceil(runtime)
    )
