"""The compiler check of `make install`."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def run_install(project_directory, tmp_path):
    """Run `make install` for an empty environment, with a mock in place of pip."""
    venv.create(tmp_path, symlinks=True)
    (tmp_path / "bin/pip").touch()

    def run(compiler, **variables):
        return subprocess.run(
            ["make", "install", f"VENV={tmp_path}", "INSTALL=echo mock-pip"],
            cwd=project_directory,
            env={"PATH": os.environ["PATH"], "CC": compiler} | variables,
            capture_output=True,
            text=True,
        )

    return run


def test_missing_compiler_stops_installation_and_names_the_remedy(run_install):
    result = run_install("missing-cc -pthread")
    assert result.returncode != 0
    assert "missing-cc was not found" in result.stderr
    assert "apt install gcc" in result.stderr
    assert "mock-pip" not in result.stdout


@pytest.mark.skipif(
    not Path(sysconfig.get_path("include"), "Python.h").exists(), reason="needs Python's headers"
)
def test_installation_proceeds_with_a_compiler(run_install):
    assert "mock-pip" in run_install(sys.executable).stdout


def test_no_compiler_is_needed_once_immutables_is_installed(run_install, tmp_path):
    (tmp_path / "immutables.py").touch()
    assert "mock-pip" in run_install("missing-cc", PYTHONPATH=str(tmp_path)).stdout
