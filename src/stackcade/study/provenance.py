"""Source digests, and the versions of the code, libraries and processor behind a result."""

import hashlib
import platform
import re
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import stackcade
from stackcade.public_names import MODULE_BY_NAME
from stackcade.study.evaluation.estimator_factory import iter_spec_strings

_PACKAGE_DIRECTORY = Path(stackcade.__file__).parent
_RECORDED_LIBRARIES = ("stackcade", "numpy", "scipy", "scikit-learn", "numba", "dask", "snakemake")
# The code that every trial runs, besides its estimator. `study/evaluation/intervals.py` is omitted:
# only the report uses it, and a change to the verdicts' rules must not refit anything.
TRIAL_SOURCE_PATHS = (
    "calibration.py",
    "data/dataset.py",
    "data/splits.py",
    "exceptions.py",
    "inputs",
    "jit",
    "parallel",
    "stored.py",
    "study/evaluation/critical_path.py",
    "study/evaluation/diagnostics.py",
    "study/evaluation/estimator_factory.py",
    "study/evaluation/evaluator.py",
    "study/evaluation/metrics.py",
    "study/evaluation/resource_monitor.py",
    "study/evaluation/task_types.py",
    "study/evaluation/tuned_estimator.py",
    "study/results.py",
    "study/searches.py",
    "tables",
    "utils",
)


@cache
def compute_source_digest(*relative_paths: str) -> str:
    """Return a digest of the files and directories at `relative_paths` in this package.

    Snakemake does not watch the package's source, so each rule has such a digest in its `params`.
    """
    digest = hashlib.sha256()
    for relative_path in relative_paths:
        root = _PACKAGE_DIRECTORY / relative_path
        if not root.exists():
            raise FileNotFoundError(f"Cannot compute a source digest: {root} does not exist.")
        for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def compute_method_digest(estimator_spec: Any) -> str:
    """Return a digest of the code that all trials run and the code that `estimator_spec` names."""
    paths = {path for text in iter_spec_strings(estimator_spec) if (path := _get_source_path(text))}
    return compute_source_digest(*TRIAL_SOURCE_PATHS, *sorted(paths))


def _get_source_path(import_path: str) -> str | None:
    """Return the path of the code behind `import_path`, or None if it is not in this package.

    The path is that of the top-level subpackage or module. Within `study`, it is that of the
    defining module alone.
    """
    match import_path.split("."):
        case ["stackcade", name] if name in MODULE_BY_NAME:
            modules = MODULE_BY_NAME[name].split(".")
        case ["stackcade", *modules, _] if modules:
            pass
        case _:
            return None
    path = "/".join(modules) if modules[0] == "study" else modules[0]
    return path if (_PACKAGE_DIRECTORY / path).is_dir() else f"{path}.py"


@cache
def get_code_revision() -> str:
    """Return the Git revision of the checkout, or else the installed version."""
    checkout = _PACKAGE_DIRECTORY.parents[1]
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
        process = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
        if process.returncode == 0:
            return process.stdout.strip()
    return f"release {version('stackcade')}"


@cache
def get_library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: version(name) for name in _RECORDED_LIBRARIES
    }


@cache
def get_processor_name() -> str:
    """Return the CPU model name. On Linux, `platform` reports only the architecture."""
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return match[1] if match else platform.processor() or platform.machine()
