import asyncio
import logging
import os
import subprocess
import sys

import pytest

from stackcade.study.execution.slurm import query_job_states, select_status_command


@pytest.fixture
def mock_programs(tmp_path):
    """Write shell scripts, given by name, into `tmp_path`."""

    def write_scripts(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    return write_scripts


@pytest.fixture
def status_queries():
    return pytest.importorskip("snakemake_executor_plugin_slurm.job_status_query")


@pytest.mark.parametrize(
    ("exit_status", "expected"), [(0, "sacct"), (1, "squeue"), (None, "squeue")]
)
def test_sacct_is_selected_only_if_it_succeeds(
    exit_status, expected, mock_programs, tmp_path, monkeypatch
):
    if exit_status is not None:
        mock_programs(sacct=f"exit {exit_status}")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert select_status_command() == expected


@pytest.mark.parametrize(
    ("program", "sacct", "squeue", "expected"),
    [
        ("sacct", "echo '7|CANCELLED by 1000'", "exit 1", {"7": "CANCELLED"}),
        ("sacct", "echo '7|TIMEOUT'; echo '8|RUNNING'", "exit 1", {"7": "TIMEOUT", "8": "RUNNING"}),
        ("sacct", "echo '7|PREEMPTED'", "echo '7|PREEMPTED'", {"7": "CANCELLED"}),
        ("sacct", "echo '7|PREEMPTED'", "echo '8|RUNNING'", {"7": "CANCELLED"}),
        # A requeued job must not be submitted a second time.
        ("sacct", "echo '7|PREEMPTED'", "echo '7|PENDING'", {"7": "PREEMPTED"}),
        ("sacct", "echo '7|PREEMPTED'", "exit 1", {"7": "PREEMPTED"}),
        ("sacct", "exit 1", "exit 1", None),
        ("squeue", "exit 1", "echo '7|PREEMPTED'", {"7": "CANCELLED"}),
    ],
)
def test_only_jobs_that_have_ended_get_a_terminal_state(
    program, sacct, squeue, expected, status_queries, mock_programs, tmp_path, monkeypatch
):
    mock_programs(sacct=sacct, squeue=f'case "$*" in *"--name run-id") {squeue};; *) exit 1;; esac')
    monkeypatch.setenv("PATH", str(tmp_path))
    command = getattr(status_queries, f"query_job_status_{program}")("run-id")
    states, _ = asyncio.run(query_job_states(command, logging.getLogger(__name__)))
    assert states == expected


@pytest.mark.usefixtures("status_queries")
@pytest.mark.end_to_end
def test_profile_retries_cancelled_preempted_and_timed_out_jobs(
    mock_programs, project_directory, tmp_path
):
    (tmp_path / "Snakefile").write_text(
        "rule all:\n    input: 'a.out', 'b.out', 'c.out'\n"
        "rule job:\n    output: '{name}.out'\n    shell: 'false'\n"
    )
    # A job's first submission has ID 1, 2 or 3 and fails. Its second has ID 4, 5 or 6 and succeeds.
    mock_programs(
        sbatch="""
            case "$*" in *wildcards_a*) n=a id=1;; *wildcards_b*) n=b id=2;; *) n=c id=3;; esac
            if [ -e $n.submitted ]; then touch $n.out; echo $((id + 3)); else echo $id; fi
            touch $n.submitted""",
        sacct="""
            case "$*" in *JobIdRaw*) ;; *) exit;; esac
            echo '1|CANCELLED by 1000'; echo '2|PREEMPTED'; echo '3|TIMEOUT'
            for id in 4 5 6; do echo "$id|COMPLETED"; done""",
        squeue="true",
        scancel="true",
        scontrol="echo 'MinJobAge = 300 sec'; echo 'MaxArraySize = 1001'",
        sinfo="echo 'main*'",
    )
    command = [sys.executable, "-m", "snakemake", "--profile", project_directory / "profiles/slurm"]
    command += ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
    variables = {name: value for name, value in os.environ.items() if "SBATCH_" not in name}
    variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    subprocess.run(command, cwd=tmp_path, env=variables, check=True, timeout=120)
    assert {path.name for path in tmp_path.glob("*.out")} == {"a.out", "b.out", "c.out"}
