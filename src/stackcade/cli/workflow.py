"""Run the Snakemake workflow in a subprocess."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import typer

from stackcade.study.execution.termination import (
    GRACE_PERIOD_SECONDS,
    LAUNCHER_PID_ENV_VAR,
    stop_snakemake,
)
from stackcade.study.project_directory import PROJECT_DIRECTORY


@dataclass(frozen=True)
class WorkflowLauncher:
    """The user's Snakemake options. `config_files` are loaded last, so they take precedence."""

    core_count: int | None
    use_slurm: bool
    config_files: Sequence[Path]
    extra_arguments: Sequence[str]

    def __post_init__(self) -> None:
        if self.use_slurm and not find_spec("snakemake_executor_plugin_slurm"):
            raise typer.BadParameter(
                "install stackcade with its `slurm` extra first.", param_hint="--slurm"
            )

    def run_workflow(
        self,
        working_directory: Path,
        base_config_files: Sequence[Path],
        *arguments: str,
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Run the workflow in `working_directory`. Raise `typer.Exit` if it fails.

        `stdout` and `stderr` are inherited if they are None. `env` has defaults for environment
        variables.
        """
        command = [sys.executable, "-P", "-m", "snakemake", *arguments, *self.extra_arguments]
        command += ["--snakefile", str(PROJECT_DIRECTORY / "Snakefile")]
        if files := [*base_config_files, *self.config_files]:
            command += ["--configfile", *(str(file.resolve()) for file in files)]
        if self.use_slurm:
            command += ["--profile", str(PROJECT_DIRECTORY / "profiles/slurm")]
        if self.core_count or not self.use_slurm:
            command += ["--cores", str(self.core_count or "all")]
        environment = {**(env or {}), **os.environ, LAUNCHER_PID_ENV_VAR: str(os.getpid())}
        with (
            _use_exit_signal_handlers(),
            subprocess.Popen(
                command, cwd=working_directory, env=environment, stdout=stdout, stderr=stderr
            ) as snakemake,
        ):
            try:
                snakemake.wait()
            except KeyboardInterrupt:
                # Snakemake also received the terminal's SIGINT. Allow it time to cancel its jobs.
                with suppress(subprocess.TimeoutExpired):
                    snakemake.wait(GRACE_PERIOD_SECONDS)
                raise
            finally:
                if snakemake.poll() is None:
                    stop_snakemake(snakemake.pid)
        if snakemake.returncode:
            raise typer.Exit(1)


@contextmanager
def _use_exit_signal_handlers() -> Iterator[None]:
    """Raise `SystemExit` on the first SIGTERM or SIGHUP, unless it is ignored, as under nohup."""

    def raise_system_exit(signal_number: int, _: object) -> None:
        for handled_signal in handled_signals:
            signal.signal(handled_signal, signal.SIG_IGN)
        raise SystemExit(128 + signal_number)

    exit_signals = [
        getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
    ]
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        handled_signal
        for handled_signal in exit_signals
        if is_main_thread and signal.getsignal(handled_signal) == signal.SIG_DFL
    ]
    try:
        for handled_signal in handled_signals:
            signal.signal(handled_signal, raise_system_exit)
        yield
    finally:
        for handled_signal in handled_signals:
            signal.signal(handled_signal, signal.SIG_DFL)


def extract_error_message(log_text: str) -> str:
    """Return the first error message in Snakemake's `log_text`, as one sentence.

    Snakemake prints a message on the line after its exception type. Its argument parser prints one
    line. For an invalid config, the cause is in the schema validator's message.
    """
    if schema_error := re.search(r"^ValidationError: (.+)", log_text, re.M):
        return f"Invalid config: {schema_error[1].rstrip('.')}."
    match = re.search(
        r"^\w*(?:Error|Exception)(?: in .*)?:\n(?!\w+Error in )(.+)|: error: (.+)", log_text, re.M
    )
    cause = (match[1] or match[2]) if match else "The workflow failed"
    return re.sub(r" See \S+\.log\.$", "", cause.strip()).rstrip(".") + "."


def extract_warning_messages(log_text: str) -> list[str]:
    """Return the distinct Python warnings in `log_text`, without their source locations."""
    return list(dict.fromkeys(re.findall(r"^\S.*:\d+: \w*Warning: (.+)", log_text, re.M)))
