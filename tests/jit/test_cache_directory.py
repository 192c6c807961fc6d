"""The choice of the cache directory in restricted environments."""

import os
import shutil
import subprocess
import sys

import pytest

import stackcade


def test_svm_imports_without_a_writable_cache_directory(tmp_path):
    package = tmp_path / "stackcade"
    shutil.copytree(stackcade.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    # A regular file at a cache directory's path blocks writes even for root, unlike permissions.
    cache_paths = [path.with_name("__pycache__") for path in package.rglob("__init__.py")]
    for path in [*cache_paths, tmp_path / "home"]:
        path.touch()
    code = "import stackcade; stackcade.SVC; print(stackcade.__path__[0])"
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env={"HOME": str(tmp_path / "home")}, text=True
    )
    assert output.strip() == str(package)


JOB_SCRIPT = """
from stackcade.jit.decorators import jit_cached

@jit_cached
def increment(x):
    return x + 1

print(increment(1), len(increment.stats.cache_hits))
"""


@pytest.mark.end_to_end
def test_slurm_jobs_with_separate_tmpdirs_compile_once_per_processor_type(tmp_path):
    (script := tmp_path / "job.py").write_text(JOB_SCRIPT)

    def run_job(job_id, **variables):
        (job_directory := tmp_path / job_id).mkdir()
        variables |= {"SLURM_JOB_ID": job_id, "TMPDIR": str(job_directory), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, script], env=os.environ | variables).split()

    assert run_job("1") == [b"2", b"0"]
    assert run_job("2", NUMBA_CPU_NAME="generic") == [b"2", b"0"]
    assert run_job("3") == [b"2", b"1"]
    assert len(list(tmp_path.glob("__pycache__/*.nbc"))) == 2
