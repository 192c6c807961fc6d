"""A team of threads that processes a sequence of short jobs within one compiled, GIL-free call.

Waking a thread and passing the GIL take as long as a typical job. So the threads stay in compiled
code, acquire the chunks of a job from a lock-free work queue, and spin-wait between jobs. The
thread that completes a job's last chunk publishes the next job. There is no barrier, so no thread
waits for one that has not joined.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from stackcade.jit import atomics, intrinsics
from stackcade.jit.decorators import jit_inline, jit_internal
from stackcade.jit.intrinsics import cgutils, intrinsic
from stackcade.parallel.thread_pool import (
    exclude_cpu_time,
    get_active_pool,
    parallel_map,
    raise_if_cancelled,
)

# A work queue is an int64 array of these counters. Chunks are numbered consecutively across jobs,
# so that a delayed thread's compare-and-swap can't acquire a chunk twice (the ABA problem).
_FIRST_CHUNK, _NEXT_CHUNK, _END_CHUNK, _STOP_REQUESTED = range(4)
# Waiting threads poll the counters above. So the others are on another cache line.
_COMPLETED_COUNT, _REMAINING_FLOPS, _IDLE_NANOSECONDS = range(16, 19)
# After about 20 ms the team returns to Python, where it detects Ctrl-C and idle threads.
_FLOPS_PER_TIME_SLICE = 4 * 10**9
# The bounds on a chunk's cost, and the chunks for each thread that balance the load.
_MIN_CHUNK_FLOPS, _MAX_CHUNK_FLOPS, _CHUNKS_PER_THREAD = 1e6, 1e9, 8
_IS_POSIX = os.name == "posix"
_INT, _LONG = ir.IntType(32), ir.IntType(64)


def create_work_queue() -> np.ndarray:
    """Create a work queue with one empty chunk. Completing it publishes the first job."""
    work_queue = np.zeros(_IDLE_NANOSECONDS + 1, np.int64)
    work_queue[_END_CHUNK] = 1
    return work_queue


def run_parallel_region(
    work_queue: np.ndarray, worker: Callable[[int], None], max_thread_count: int
) -> None:
    """Call `worker(thread_count)` in this thread and in idle pool threads, for one time slice.

    The slice ends when its flop budget is spent, a stop is requested, or any `worker` call exits.
    """
    raise_if_cancelled()
    pool = get_active_pool()
    thread_count = max(1, min(max_thread_count, 1 + pool.idle_thread_count if pool else 1))
    work_queue[_REMAINING_FLOPS] = _FLOPS_PER_TIME_SLICE * thread_count
    work_queue[_IDLE_NANOSECONDS] = work_queue[_STOP_REQUESTED] = 0

    def run_worker(_: int) -> None:
        try:
            if not work_queue[_STOP_REQUESTED]:
                worker(thread_count)
        finally:
            work_queue[_STOP_REQUESTED] = True

    parallel_map(run_worker, range(thread_count))
    exclude_cpu_time(work_queue[_IDLE_NANOSECONDS] / 1e9)


@intrinsic
def _yield_thread(_: Any) -> tuple:
    """Yield the core to any runnable thread, on POSIX systems."""

    def emit_code(builder: Any) -> None:
        if _IS_POSIX:
            intrinsics.emit_function_call(builder, "sched_yield", _INT)

    return intrinsics.define_intrinsic(types.none, (), emit_code)


@intrinsic
def _read_thread_nanoseconds(_: Any) -> tuple:
    """Return the calling thread's CPU time, or 0 on systems other than POSIX."""

    def emit_code(builder: Any) -> Any:
        if not _IS_POSIX:
            return _LONG(0)
        timespec = cgutils.alloca_once(builder, ir.ArrayType(_LONG, 2))
        intrinsics.emit_function_call(
            builder, "clock_gettime", _INT, _INT(time.CLOCK_THREAD_CPUTIME_ID), timespec
        )
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec))
        return builder.add(builder.mul(seconds, _LONG(10**9)), nanoseconds)

    return intrinsics.define_intrinsic(types.int64, (), emit_code)


@jit_inline
def run_worker_loop(
    work_queue: np.ndarray,
    process_chunk: Callable,
    prepare_next_job: Callable,
    shared: Any,
    local: Any,
    thread_count: int,
) -> None:
    """Process chunks from `work_queue` on this thread, until a stop is requested.

    `process_chunk(shared, local, chunk_index, chunk_count)` returns the flops that it spent. The
    thread that completes a job calls `prepare_next_job(shared, local, thread_count)`, which returns
    the next job's chunk count, or 0 to stop. Both must be `jit_inline` functions.
    """
    while True:
        chunk_index, chunk_count = acquire_chunk(work_queue)
        if not chunk_count:
            return
        flops = process_chunk(shared, local, chunk_index, chunk_count)
        if complete_chunk(work_queue, flops):
            chunk_count = prepare_next_job(shared, local, thread_count)
            if not chunk_count:
                request_stop(work_queue)
                return
            publish_job(work_queue, chunk_count)


@jit_internal
def count_chunks(flops: float, item_count: int, thread_count: int) -> int:
    """Return how many chunks to split a job into, given its `item_count` and total `flops`."""
    balanced = min(flops / _MIN_CHUNK_FLOPS, _CHUNKS_PER_THREAD * thread_count * (thread_count > 1))
    return max(1, min(item_count, int(max(balanced, flops / _MAX_CHUNK_FLOPS))))


@jit_internal
def acquire_chunk(work_queue: np.ndarray) -> tuple[int, int]:
    """Wait for a chunk of `work_queue`, and return its index and the job's chunk count.

    Return (0, 0) if a stop was requested.
    """
    chunk_index = chunk_count = idle_start_time = 0
    while not chunk_count and not atomics.load_element(work_queue, _STOP_REQUESTED):
        ticket = atomics.load_element(work_queue, _NEXT_CHUNK)
        if ticket >= atomics.load_element(work_queue, _END_CHUNK):
            idle_start_time = idle_start_time or _read_thread_nanoseconds()
            _yield_thread()
        elif atomics.compare_and_swap(work_queue, _NEXT_CHUNK, ticket, ticket + 1):
            chunk_index = ticket - work_queue[_FIRST_CHUNK]
            chunk_count = work_queue[_END_CHUNK] - work_queue[_FIRST_CHUNK]
    if idle_start_time:
        atomics.add_to_element(
            work_queue, _IDLE_NANOSECONDS, _read_thread_nanoseconds() - idle_start_time
        )
    return chunk_index, chunk_count


@jit_internal
def complete_chunk(work_queue: np.ndarray, flops: float) -> bool:
    """Record a completed chunk of `work_queue` that cost `flops`.

    Return whether it was the last chunk of its job. If so, the caller must call `publish_job` or
    `request_stop`.
    """
    if atomics.add_to_element(work_queue, _REMAINING_FLOPS, -int(flops)) < 0:
        request_stop(work_queue)
    return atomics.add_to_element(work_queue, _COMPLETED_COUNT, 1) == atomics.load_element(
        work_queue, _END_CHUNK
    )


@jit_internal
def publish_job(work_queue: np.ndarray, chunk_count: int) -> None:
    """Make the chunks of the next job available. The previous job must be complete."""
    work_queue[_FIRST_CHUNK] = work_queue[_END_CHUNK]
    atomics.add_to_element(work_queue, _END_CHUNK, chunk_count)


@jit_internal
def request_stop(work_queue: np.ndarray) -> None:
    """End the time slice: each thread returns when it next tries to acquire a chunk."""
    atomics.add_to_element(work_queue, _STOP_REQUESTED, 1)
