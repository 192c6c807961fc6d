"""Interrupting, killing and resuming the workflow."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from stackcade.data.dataset import Dataset, DatasetProvenance
from stackcade.study.execution import planning
from stackcade.study.execution.runner import TrialRunner
from stackcade.study.execution.termination import _is_running

# An estimator whose sixth trial blocks while the file "blocked" exists.
BLOCKING_ESTIMATOR_SOURCE = """
import pathlib, time
from sklearn.dummy import DummyClassifier

class BlockingClassifier(DummyClassifier):
    def fit(self, X, y):
        outputs = list(pathlib.Path().glob("results/tiny/blocks/*/*/[!.]*.json"))
        while len(outputs) >= 5 and pathlib.Path("blocked").exists():
            time.sleep(0.01)
        return super().fit(X, y)
"""
SEED_COUNT = 8


@pytest.fixture
def blocked_workflow(workflow, monkeypatch):
    method = {"estimator": "blocking.BlockingClassifier", "params": {"strategy": "uniform"}}
    workflow.write_config(["blocking"], SEED_COUNT, block_size=1)
    with (workflow.directory / "tiny.yaml").open("a") as config:
        print("methods:", json.dumps({"blocking": method}), file=config)
    (workflow.directory / "blocking.py").write_text(BLOCKING_ESTIMATOR_SOURCE)
    (workflow.directory / "blocked").touch()
    monkeypatch.setenv("PYTHONPATH", str(workflow.directory), prepend=os.pathsep)
    return workflow


@contextmanager
def kill_on_exit(process):
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for_batches(workflow, process, count):
    while len(workflow.get_batch_mtimes()) < count:
        assert process.poll() is None, "the workflow exited early"
        time.sleep(0.002)


@pytest.mark.end_to_end
def test_killed_run_resumes_without_repeated_or_partial_batches(blocked_workflow):
    with kill_on_exit(blocked_workflow.start_process("--cores=1")) as process:
        wait_for_batches(blocked_workflow, process, 3)
    batch_mtimes = sorted(blocked_workflow.get_batch_mtimes().items(), key=lambda item: item[1])
    assert all(json.loads(path.read_text())["tables"] for path, _ in batch_mtimes)

    (blocked_workflow.directory / "blocked").unlink()
    blocked_workflow.run("--unlock").run("--cores=1")
    # Snakemake may not have recorded the last batch as complete.
    assert set(batch_mtimes[:-1]) <= blocked_workflow.get_batch_mtimes().items()
    assert sorted(seed for *_, seed in blocked_workflow.read_accuracies()) == list(
        range(SEED_COUNT)
    )


def test_interrupted_batch_leaves_no_output(tmp_path, monkeypatch):
    def write_partially(path, content, **_):
        with path.open("w") as file:
            file.write(str(content[:9]))
        raise KeyboardInterrupt

    Dataset(DatasetProvenance("wine", missing="no source")).write(tmp_path / "wine.npz")
    batch = planning.TrialBatch.__new__(planning.TrialBatch)  # Unused: the data set is missing.
    monkeypatch.setattr(Path, "write_bytes", write_partially)
    monkeypatch.setattr(Path, "write_text", write_partially)
    with pytest.raises(KeyboardInterrupt):
        TrialRunner({}).run_trial_batch(
            batch, tmp_path / "wine.npz", tmp_path / "0.json", tmp_path / "log", 1
        )
    assert {path.name for path in tmp_path.iterdir()} == {"wine.npz", "log"}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.end_to_end
def test_snakemake_exits_with_its_launcher(blocked_workflow, signal_number):
    command = [sys.executable, "-c", "from stackcade.cli import app; app()", "reproduce"]
    command += ["results/tiny/trials.csv", "--configfile", "tiny.yaml", "--cores", "1"]
    launcher = subprocess.Popen(command, cwd=blocked_workflow.directory, start_new_session=True)
    with kill_on_exit(launcher):
        wait_for_batches(blocked_workflow, launcher, 5)
        children = psutil.Process(launcher.pid).children(recursive=True)
        launcher.send_signal(signal_number)
        assert launcher.wait(60) == (
            128 + signal_number if signal_number == signal.SIGTERM else -signal_number
        )
        deadline = time.monotonic() + (60 if signal_number == signal.SIGKILL else 1)
        while any(map(_is_running, children)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert children
    assert not list(blocked_workflow.directory.glob(".snakemake/locks/*")), "locks remain"
