"""Display a workflow's progress. It is read from files, so jobs can run on any machine."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

POLL_INTERVAL_SECONDS = 0.2
# A study's trials are timed, so its display must take a negligible share of the processor.
STUDY_POLL_INTERVAL_SECONDS = 1.0
JOB_COUNT_PATTERN = re.compile(r"^(\d+) of (\d+) steps \(", re.M)
JOB_DESCRIPTION_PATTERN = re.compile(r"^(?:Job \d+: ([^(:\n]+)|(?:local)?rule (\w+):)", re.M)


class ProgressState(NamedTuple):
    """`description` follows the bar. Without a terminal, each new `status_line` is printed."""

    description: str
    status_line: str
    completed_count: int
    total_count: int | None


def use_progress_display(
    work_directory: Path, methods: Sequence[str], split_count: int
) -> AbstractContextManager[None]:
    """Show a comparison's progress, in trials."""
    start_time = time.time()

    def read_state() -> ProgressState:
        stage, completed_count = read_progress(work_directory, methods, split_count, start_time)
        return ProgressState(stage, stage, completed_count, len(methods) * split_count + 1)

    return _use_polling_display(read_state, POLL_INTERVAL_SECONDS)


def use_study_progress_display(log_path: Path) -> AbstractContextManager[None]:
    """Show a study's progress, in jobs, from Snakemake's log at `log_path`."""
    return _use_polling_display(
        lambda: parse_study_progress(log_path.read_text(encoding="utf-8", errors="replace")),
        STUDY_POLL_INTERVAL_SECONDS,
    )


@contextmanager
def _use_polling_display(
    read_state: Callable[[], ProgressState], interval_seconds: float
) -> Iterator[None]:
    """Show a progress bar on standard error or, if that is not a terminal, status lines."""
    console = Console(stderr=True)
    stop_event = threading.Event()
    description_column = TextColumn("{task.description}", markup=False)
    bar = Progress(
        *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), description_column),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )
    task_id = bar.add_task("Starting", total=None)

    def poll_progress() -> None:
        status_line = "Starting"
        while not stop_event.wait(interval_seconds):
            # Snakemake deletes a job's files when it starts the job.
            with suppress(FileNotFoundError):
                state = read_state()
                if bar.disable and state.status_line != status_line:
                    console.out(status_line := state.status_line)
                bar.update(
                    task_id,
                    description=state.description,
                    completed=state.completed_count,
                    total=state.total_count,
                    refresh=True,
                )

    polling_thread = threading.Thread(target=poll_progress)
    with bar:
        polling_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            polling_thread.join()


def parse_study_progress(log_text: str) -> ProgressState:
    """Return the progress in Snakemake's `log_text`. The status line changes every 10% of jobs."""
    recent_text = log_text[-20_000:]  # The log of the full study has megabytes.
    descriptions = JOB_DESCRIPTION_PATTERN.findall(recent_text)
    description = "".join(descriptions[-1]).strip() if descriptions else "Starting"
    if not (job_counts := JOB_COUNT_PATTERN.findall(recent_text)):
        return ProgressState(description, "Starting", 0, None)
    completed_count, total_count = map(int, job_counts[-1])
    status_line = f"{10 * (10 * completed_count // total_count)}% of {total_count} jobs done"
    return ProgressState(description, status_line, completed_count, total_count)


def read_progress(
    work_directory: Path, methods: Sequence[str], split_count: int, start_time: float
) -> tuple[str, int]:
    """Return the name of the current stage and the number of completed trials.

    `start_time` is the Unix time at which this run started. Older logs are from an earlier run.
    """
    completed_count = 0
    latest_time = start_time
    stage = "Starting"
    for method in methods:
        fitted_count = 0
        result_directory = work_directory / "results/compare/blocks/table" / method
        # The log of a batch of trials has one line for each trial that has started.
        for log_path in (work_directory / "logs/compare/table" / method).glob("*.log"):
            started_count = log_path.read_bytes().count(b"\n")
            modified_time = log_path.stat().st_mtime
            if (result_directory / f"{log_path.stem}.json").exists():
                fitted_count += started_count
            elif modified_time > start_time:
                fitted_count += max(0, started_count - 1)
            if modified_time > latest_time:
                latest_time, stage = modified_time, f"Fitting {method}"
        completed_count += min(fitted_count, split_count)
    trials_path = work_directory / "results/compare/trials.csv"
    if trials_path.exists() and trials_path.stat().st_mtime > latest_time:
        stage = "Testing and refitting the best model"
    return stage, completed_count
