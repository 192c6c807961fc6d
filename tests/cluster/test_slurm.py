"""The workflow and the manual's examples, on a real SLURM cluster."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

# Opt-in, so that running the tests on a login node submits nothing.
pytestmark = [
    pytest.mark.end_to_end,
    pytest.mark.skipif(
        not os.environ.get("STACKCADE_TEST_SLURM"), reason="needs the SLURM that .ci/run starts"
    ),
]
PROFILE = Path(__file__).parents[2] / "profiles/slurm"


def query_jobs(workflow, states, fields):
    command = ["squeue", "--noheader", f"--states={states}", f"--format=%Z|{fields}"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.split("|")[1] for line in lines if line.split("|")[0] == str(workflow.directory)]


def test_profile_submits_only_trials_and_matches_local_accuracies(workflow, reference_workflow):
    methods = ["fdsn", "cascade-knn"]
    workflow.write_config(methods).run("--profile", PROFILE)
    assert (
        workflow.read_accuracies()
        == reference_workflow.write_config(methods).run("--cores=2").read_accuracies()
    )
    comments = query_jobs(workflow, "completed", "%k")
    assert len(comments) == len(methods)
    assert all(comment.startswith("rule_trials") for comment in comments)


def test_cascade_on_worker_jobs_matches_local_accuracies(workflow, reference_workflow):
    cluster = {"kind": "slurm", "interface": "lo", "worker_memory": "1.5GB", "wait_seconds": 300}
    methods = ["cascade-converged"]
    experiment = {"datasets": ["wine"], "methods": methods, "seeds": 2, "measures": ["work"]}
    workflow.write_config(methods, cluster=cluster, experiments={"tiny": experiment}).run(
        "--cores=2"
    )
    assert (
        workflow.read_accuracies()
        == reference_workflow.write_config(methods).run("--cores=2").read_accuracies()
    )

    assert query_jobs(workflow, "all", "%j") == ["stackcade-worker"] * 8
    assert pd.read_csv(workflow.directory / "results/tiny/work.csv.gz")["worker"].nunique() > 1
    deadline = time.monotonic() + 60
    while query_jobs(workflow, "pending,running", "%j"):
        assert time.monotonic() < deadline, "workers outlived the run"
        time.sleep(0.5)
    assert not list(workflow.directory.glob("logs/dask/.dask-jobqueue*")), (
        "credentials were left behind"
    )


def test_parquet_example_runs_on_worker_jobs(tmp_path):
    page = (PROFILE.parents[1] / "docs/clusters.md").read_text("utf-8")
    table_code, training_code, _, slurm_code = re.findall(
        r"^```py\w*\n(.*?)^```$", page, re.DOTALL | re.MULTILINE
    )
    program = table_code + training_code + slurm_code.replace('"ib0"', '"lo"')
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=300)
    expected, predicted = (pd.read_parquet(tmp_path / name) for name in ("table", "predictions"))
    assert len(predicted) == len(expected) / 5
    assert (
        expected.set_index("id")["y"][predicted["id"]] == predicted["y"].to_numpy()
    ).mean() > 0.8
