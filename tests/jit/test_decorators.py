"""Cache invalidation and warm-ups, checked in fresh processes."""

import os
import platform
import subprocess
import sys

import pytest

CALLER = """
from stackcade import callee
from stackcade.jit.decorators import jit_cached

@jit_cached
def get_value():
    return callee.get_value()
"""
CALLEE = """
from stackcade.jit.decorators import jit_internal

@jit_internal
def get_value():
    return {}
"""
PROGRAM = """
import gc, sys, stackcade
stackcade.__path__.append(sys.argv[1])
from stackcade.caller import get_value
print(get_value(), len(get_value.stats.cache_hits), gc.isenabled())
"""


@pytest.mark.end_to_end
def test_cache_is_invalidated_when_a_callee_in_another_file_changes(tmp_path):
    def run(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-B", "-c", PROGRAM, tmp_path]
        return subprocess.check_output(command, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert run(1) == ["1", "0", "True"]
    assert run(1) == ["1", "1", "True"]
    assert run(2) == ["2", "0", "True"]


@pytest.mark.end_to_end
def test_no_estimator_compiles_or_imports_dask_after_warmup(project_directory):
    subprocess.run(
        [sys.executable, project_directory / "tests/every_estimator.py", "--warm-up"], check=True
    )


WIDTH_SCRIPT = """
from stackcade.jit.decorators import jit_cached
from stackcade.jit.simd import VECTOR_BYTES

def do_nothing():
    pass

print(VECTOR_BYTES, jit_cached(do_nothing).py_func.__qualname__)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86 CPU features")
@pytest.mark.parametrize(
    ("settings", "expected_width", "suffix"),
    [
        ({"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}, "64", "_64_checked"),
        ({"NUMBA_CPU_FEATURES": "+avx2,+avx512f"}, "256", "_256"),
    ],
)
def test_vector_width_and_cache_name_follow_numba_target(
    settings, expected_width, suffix, tmp_path
):
    (tmp_path / "width.py").write_text(WIDTH_SCRIPT)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")
    }
    command = [sys.executable, tmp_path / "width.py"]
    actual_width, name = subprocess.check_output(
        command, env=environment | settings, text=True
    ).split()
    assert actual_width == expected_width
    assert name.endswith(suffix)
