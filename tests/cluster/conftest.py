"""Fixtures that run the workflow in a subprocess."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml

PROJECT = Path(__file__).parents[2]


@dataclass(frozen=True)
class WorkflowRunner:
    """Runs the workflow in `directory` on Iris and Wine, which need no download."""

    directory: Path

    def write_config(self, methods, seeds=2, datasets=("wine",), **settings):
        experiment = {"datasets": list(datasets), "methods": methods, "seeds": seeds}
        config = {"name": "tiny", "only": ["tiny"], "experiments": {"tiny": experiment}}
        config["sources"] = []
        self.directory.mkdir(exist_ok=True)
        (self.directory / "tiny.yaml").write_text(yaml.safe_dump(config | settings))
        return self

    def start_process(self, *options):
        snakemake = [sys.executable, "-m", "snakemake", "results/tiny/trials.csv", *options]
        files = ["--snakefile", PROJECT / "Snakefile", "--configfile", "tiny.yaml"]
        return subprocess.Popen([*snakemake, *files], cwd=self.directory, start_new_session=True)

    def run(self, *options):
        assert self.start_process(*options).wait() == 0
        return self

    def read_accuracies(self):
        trials = pd.read_csv(self.directory / "results/tiny/trials.csv")
        return trials.set_index(["dataset", "method", "seed"])["accuracy"].to_dict()

    def get_batch_mtimes(self):
        """Return the modification time of each batch's output file, by path."""
        paths = self.directory.glob("results/tiny/blocks/*/*/[!.]*.json")
        return {path: path.stat().st_mtime_ns for path in paths}


@pytest.fixture
def workflow(tmp_path):
    return WorkflowRunner(tmp_path / "study")


@pytest.fixture
def reference_workflow(tmp_path):
    return WorkflowRunner(tmp_path / "reference")
