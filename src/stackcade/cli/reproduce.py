"""Run the study's workflow with a progress display, a log file and a closing summary."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import typer
import yaml

from stackcade.cli.progress import JOB_COUNT_PATTERN, use_study_progress_display
from stackcade.cli.workflow import WorkflowLauncher, extract_error_message, extract_warning_messages
from stackcade.study.project_directory import PROJECT_DIRECTORY

LOG_PATH = Path("logs/snakemake.log")
REDRAW_DIRECTORY = Path("reports/redraw")


def run_study(launcher: WorkflowLauncher, base_config_files: Sequence[Path]) -> None:
    """Run the workflow in the current directory. Raise `typer.Exit` if it fails.

    Snakemake's standard error goes to `LOG_PATH`. Its standard output, which has the result of
    options such as --dry-run, is inherited.
    """
    LOG_PATH.parent.mkdir(exist_ok=True)
    try:
        with LOG_PATH.open("wb") as log_file, use_study_progress_display(LOG_PATH):
            launcher.run_workflow(Path.cwd(), base_config_files, stderr=log_file)
    except typer.Exit:
        message = extract_error_message(_read_log())
        typer.echo(f"Error: {message} The full log is {LOG_PATH}.", err=True)
        raise
    log_text = _read_log()
    if JOB_COUNT_PATTERN.search(log_text) or "Nothing to be done" in log_text:
        run_name = _read_run_name(
            [PROJECT_DIRECTORY / "config/config.yaml", *base_config_files, *launcher.config_files],
            launcher.extra_arguments,
        )
        typer.echo("\n".join(build_summary_lines(log_text, run_name)))
    else:  # An option such as --unlock ran no job, and its messages are its result.
        typer.echo(log_text, nl=False, err=True)


def build_summary_lines(log_text: str, run_name: str) -> list[str]:
    """Return the warnings in `log_text`, the missing data sets, and the paths of the outputs."""
    lines = re.findall(r"^Note on data set .+", log_text, re.M)
    lines += [f"Warning: {message}" for message in extract_warning_messages(log_text)]
    results_directory, report_directory = Path("results", run_name), Path("reports", run_name)
    if is_redrawn := f"Drawing the report: {REDRAW_DIRECTORY.as_posix()}/" in log_text:
        results_directory = report_directory = REDRAW_DIRECTORY  # It has a copy of its results.
    trials_path, page_path = results_directory / "trials.csv", report_directory / "index.html"
    lines.append(f"Log:     {LOG_PATH}")
    if not trials_path.exists():
        return lines
    lines.append(f"Trials:  {trials_path}")
    if is_redrawn or (
        page_path.exists() and page_path.stat().st_mtime >= trials_path.stat().st_mtime
    ):
        lines.append(f"Report:  {page_path} and {report_directory / 'article.pdf'}")
    provenance = json.loads((results_directory / "provenance.json").read_text(encoding="utf-8"))
    missing_messages = dict.fromkeys(provenance["missing"].values())
    return lines + [f"Missing: {message}" for message in missing_messages]


def _read_log() -> str:
    return LOG_PATH.read_text(encoding="utf-8", errors="replace")


def _read_run_name(config_files: Sequence[Path], extra_arguments: Sequence[str]) -> str:
    """Return the config's `name`: the last one in `config_files`, unless --config overrides it."""
    configs = [yaml.safe_load(path.read_text(encoding="utf-8")) for path in config_files]
    names = [config["name"] for config in configs if "name" in config]
    names += re.findall(r"^name=(.+)", "\n".join(extra_arguments), re.M)
    return names[-1]
