"""Validate the options of `stackcade compare`, and run its workflow."""

import difflib
import json
import re
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from stackcade.cli.output_directory import OutputDirectory
from stackcade.cli.progress import use_progress_display
from stackcade.cli.workflow import WorkflowLauncher, extract_error_message, extract_warning_messages
from stackcade.comparison.dataset_loader import UserTable, split_final_holdout
from stackcade.exceptions import InputError
from stackcade.study.evaluation.task_types import TASKS, get_task_for_metric

# Gradient boosting's OpenMP threads synchronize thousands of times per fit. If they spin-wait, one
# competing process slows the fit by a factor of tens.
DEFAULT_ENV_VARS = {"OMP_WAIT_POLICY": "PASSIVE"}


def resolve_task(task: str | None, metric: str | None) -> str | None:
    """Return the task that `metric` implies, or else `task`. Raise if they conflict."""
    if metric and task and task != get_task_for_metric(metric):
        raise InputError(
            f"--metric {metric} does not apply to {task}. Choose from "
            f"{', '.join(TASKS[task].metrics)}."
        )
    return get_task_for_metric(metric) if metric else task


def validate_extra_options(extra_arguments: Sequence[str], command_options: Sequence[str]) -> None:
    """Raise `InputError` if an extra option is unknown to both this command and Snakemake."""
    if not extra_arguments:
        return
    from snakemake.cli import get_argument_parser

    known_options = {
        *command_options,
        *re.findall(r"--[\w-]+", get_argument_parser().format_help()),
    }
    for name in (
        argument.partition("=")[0] for argument in extra_arguments if argument.startswith("--")
    ):
        if name not in known_options:
            matches = difflib.get_close_matches(name, command_options, 1, cutoff=0.7)
            matches = matches or difflib.get_close_matches(name, known_options, 1, cutoff=0.8)
            hint = f"Did you mean {matches[0]}?" if matches else "--help lists the options."
            raise InputError(f"Unknown option {name}. {hint}")


def run_comparison(
    table: UserTable,
    config: dict[str, Any],
    output_directory: OutputDirectory,
    launcher: WorkflowLauncher,
) -> str:
    """Run the workflow with `config`, publish its report, and return the ranking as text.

    Return "" if Snakemake produced no report, as in a dry run.
    """
    selection_dataset, final_dataset = split_final_holdout(table.dataset)
    with output_directory.open_work_directory(table.dataset.origin.digest) as work_directory:
        (work_directory / "resources/data").mkdir(parents=True, exist_ok=True)
        for dataset, name in ((selection_dataset, "data/table.npz"), (final_dataset, "final.npz")):
            if not (work_directory / "resources" / name).exists():
                dataset.write(work_directory / "resources" / name)
        (work_directory / "config.json").write_text(json.dumps(config, indent=2))
        report_directory = work_directory / "report"
        # Remove any earlier report, so that only this run's can be published.
        shutil.rmtree(report_directory, ignore_errors=True)
        log_text = _run_workflow_with_progress(
            launcher, work_directory, config["experiments"]["compare"]
        )
        if not report_directory.exists():
            typer.echo(log_text, nl=False)
            return ""
        for warning in extract_warning_messages(log_text):
            warnings.warn(warning, stacklevel=1)
        output_directory.publish_report(report_directory)
        return (report_directory / "ranking.txt").read_text(encoding="utf-8")


def _run_workflow_with_progress(
    launcher: WorkflowLauncher, work_directory: Path, experiment: dict[str, Any]
) -> str:
    """Run the workflow with a progress display, and return the text of Snakemake's log."""
    log_path = work_directory / "snakemake.log"
    try:
        with (
            log_path.open("wb") as output,
            use_progress_display(work_directory, experiment["methods"], experiment["seeds"]),
        ):
            launcher.run_workflow(
                work_directory,
                [work_directory / "config.json"],
                "compare",
                "--nolock",
                stdout=output,
                stderr=output,
                env=DEFAULT_ENV_VARS,
            )
    except typer.Exit:
        log_text = log_path.read_text(encoding="utf-8", errors="replace")
        raise InputError(f"{extract_error_message(log_text)} The full log is {log_path}.") from None
    return log_path.read_text(encoding="utf-8", errors="replace")
