"""Terminating Snakemake and its child processes when the command that launched it exits."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# Passes the PID of the `stackcade` command to the Snakemake process that it launches.
LAUNCHER_PID_ENV_VAR = "STACKCADE_LAUNCHER"
# Time to cancel SLURM jobs, within the 30 s that schedulers allow between SIGTERM and SIGKILL.
GRACE_PERIOD_SECONDS = 20


def stop_snakemake(pid: int) -> None:
    """Interrupt the Snakemake process `pid`, wait for it, and kill any remaining processes.

    This sends SIGINT, as Ctrl-C does, because after SIGTERM Snakemake finishes its running jobs.
    """
    with suppress(psutil.NoSuchProcess):
        snakemake = psutil.Process(pid)
        processes = snakemake.children(recursive=True)
        snakemake.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        _signal_processes(processes, psutil.Process.terminate)
        deadline = time.monotonic() + GRACE_PERIOD_SECONDS
        while _is_running(snakemake) and time.monotonic() < deadline:
            time.sleep(0.05)
        if _is_running(snakemake):
            processes += [*snakemake.children(recursive=True), snakemake]
        _signal_processes(processes, psutil.Process.kill)


def start_launcher_watchdog() -> None:
    """Start a thread in Snakemake's process that stops Snakemake if its launcher is killed."""
    if (pid := os.environ.pop(LAUNCHER_PID_ENV_VAR, None)) is None:
        return

    def watch_launcher() -> None:
        with suppress(psutil.NoSuchProcess):
            launcher = psutil.Process(int(pid))
            while _is_running(launcher):
                time.sleep(1)
        stop_snakemake(os.getpid())

    threading.Thread(target=watch_launcher, name="stackcade-launcher", daemon=True).start()


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _signal_processes(
    processes: list[psutil.Process], send_signal: Callable[[psutil.Process], None]
) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            send_signal(process)
