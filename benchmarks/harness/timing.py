"""The timer, and the rules for repeating a measurement. All times are in seconds."""

import gc
import time
from collections.abc import Callable

from numba.core import event

MAX_REPEAT_COUNT = 200


def time_call[T](
    action: Callable[[], T], clock: Callable[[], float] = time.perf_counter
) -> tuple[float, T]:
    """Call `action`, and return the elapsed time on `clock` and the result."""
    start_seconds = clock()
    result = action()
    return clock() - start_seconds, result


def measure_best_seconds(action: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the minimum wall time over `repeat_count` calls of `action`.

    Garbage collection is disabled, as in `timeit`.
    """
    gc.disable()
    try:
        return min(time_call(action)[0] for _ in range(repeat_count))
    finally:
        gc.enable()


def measure_cpu_seconds(action: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the minimum CPU time of this process over `repeat_count` calls of `action`."""
    return min(time_call(action, time.process_time)[0] for _ in range(repeat_count))


def measure_warm_seconds(action: Callable[[], object], budget_seconds: float) -> float:
    """Repeat `action` until `budget_seconds` are spent, and return the minimum wall time.

    A call during which Numba compiled or loaded code is discarded.
    """
    times: list[float] = []
    while not times or (sum(times) < budget_seconds and len(times) < MAX_REPEAT_COUNT):
        with event.install_recorder("numba:compiler_lock") as compilations:
            seconds = time_call(action)[0]
        if not compilations.buffer:
            times.append(seconds)
    return min(times)
