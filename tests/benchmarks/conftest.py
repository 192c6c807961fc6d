"""Runs the benchmarks on a copy of the docs, with a results table in a temporary directory."""

import shutil
import sys
from pathlib import Path

import pytest

# The benchmarks are part of the checkout, and not of the installed package.
sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.__main__ import main
from benchmarks.harness import results


@pytest.fixture
def docs_directory(tmp_path, project_directory):
    ignore_figures = shutil.ignore_patterns("*.svg")
    return shutil.copytree(project_directory / "docs", tmp_path / "docs", ignore=ignore_figures)


@pytest.fixture
def results_path(tmp_path):
    return tmp_path / "results.jsonl"


@pytest.fixture
def run_benchmarks(docs_directory, results_path, monkeypatch):
    """Return a function that runs the command on one suite, and returns its exit status."""
    monkeypatch.setattr(results, "measure_gemm_flops", lambda: 1e11)
    paths = [f"--results={results_path}", f"--docs={docs_directory}"]
    return lambda suite, *arguments: main([*paths, *(arguments or [suite.name])], [suite])
