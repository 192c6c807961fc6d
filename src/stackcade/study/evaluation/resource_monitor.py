"""Measuring wall time, CPU time and memory, in this process and on a cluster's workers."""

import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import psutil
from distributed import Client

_SAMPLING_INTERVAL_SECONDS = 0.01


@dataclass(frozen=True)
class ResourceUsage:
    """A call's cost. `peak_bytes` is the peak increase in RSS, summed over processes."""

    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure_resource_usage(
    action: Callable[[], object], client: Client | None = None
) -> ResourceUsage:
    """Call `action` and return its usage, including that of `client`'s workers during the call."""
    if client:
        client.run(_reset_process_counters)
    _reset_process_counters()
    start = time.perf_counter()
    action()
    wall_seconds = time.perf_counter() - start
    # Keyed by process, because a worker may run in this process.
    usage_by_process = dict(
        [_read_process_usage(), *(client.run(_read_process_usage).values() if client else ())]
    )
    cpu_seconds, peaks = zip(*usage_by_process.values(), strict=True)
    return ResourceUsage(wall_seconds, sum(cpu_seconds), sum(peaks))


class _ResourceMonitor:
    """Samples this process's RSS in a thread, because the system's peak RSS cannot be reset."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self.reset_counters()
        threading.Thread(target=self._run_sampling_loop, daemon=True).start()

    def reset_counters(self) -> None:
        self._baseline_rss_bytes = self._peak_rss_bytes = self._process.memory_info().rss
        self._start_cpu_seconds = time.process_time()

    def read_usage(self) -> tuple[float, int]:
        """Return the CPU seconds and the peak RSS increase in bytes since the last reset."""
        self._sample_memory()
        return (
            time.process_time() - self._start_cpu_seconds,
            self._peak_rss_bytes - self._baseline_rss_bytes,
        )

    def _sample_memory(self) -> None:
        rss_bytes = self._process.memory_info().rss
        self._peak_rss_bytes = max(self._peak_rss_bytes, rss_bytes)

    def _run_sampling_loop(self) -> None:
        while True:
            time.sleep(_SAMPLING_INTERVAL_SECONDS)
            self._sample_memory()


_get_resource_monitor = cache(_ResourceMonitor)


def _reset_process_counters() -> None:
    _get_resource_monitor().reset_counters()


def _read_process_usage() -> tuple[str, tuple[float, int]]:
    return f"{socket.gethostname()}:{os.getpid()}", _get_resource_monitor().read_usage()
