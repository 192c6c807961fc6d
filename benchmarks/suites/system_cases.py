"""The system cases of the performance suite: whole processes and arithmetic rates.

Each function returns a dict from the description of a quantity, with its unit, to its value.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import stackcade
from benchmarks.harness.datasets import EmbeddingData, GeneratedData
from benchmarks.harness.results import measure_gemm_flops
from benchmarks.harness.timing import measure_best_seconds

ESTIMATOR_NAMES = [name for name in stackcade.__all__ if name[0].isupper()]
EXECUTABLE = str(Path(sys.executable).with_name("stackcade"))
_FIT_SCRIPT = """
import numpy as np, {0}
X = np.random.default_rng(0).normal(size=(1000, 10))
for name in {1}:
    getattr({0}, name)().fit(X, X[:, :3].argmax(axis=1)).predict(X)
"""
_COMPILE_SCRIPT = """
from stackcade import *
from stackcade.jit.decorators import compile_all
compile_all()
"""


def _time_command(
    *command: str, repeat_count: int = 1, cwd: str | None = None, **env: str
) -> float:
    options = {"cwd": cwd, "env": os.environ | env, "check": True, "capture_output": True}
    return measure_best_seconds(lambda: subprocess.run(command, **options), repeat_count)


def _time_script(script: str, repeat_count: int = 3, **env: str) -> float:
    return _time_command(sys.executable, "-c", script, repeat_count=repeat_count, **env)


def _time_cold_and_warm(script: str, repeat_count: int = 1) -> np.ndarray:
    """Time `script` with an empty Numba cache, and then with the cache that it has filled."""
    times = []
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory() as directory:
            times.append([_time_script(script, 1, NUMBA_CACHE_DIR=directory) for _ in range(2)])
    return np.min(times, axis=0)


def measure_startup() -> dict[str, float]:
    """Time imports, compilation and first fits, each in a new process."""
    cold_fits, warm_fits = _time_cold_and_warm(_FIT_SCRIPT.format("stackcade", ESTIMATOR_NAMES))
    first_fits = {
        f"New process: fit {module}.{name}, s": _time_script(_FIT_SCRIPT.format(module, [name]))
        for module, name in [
            ("stackcade", "SVC"),
            ("stackcade", "FDSNClassifier"),
            ("sklearn.svm", "SVC"),
        ]
    }
    cold_svc_fit, _ = _time_cold_and_warm(_FIT_SCRIPT.format("stackcade", ["SVC"]))
    compilation, cache_load = _time_cold_and_warm(_COMPILE_SCRIPT, repeat_count=2)
    return {
        "`import stackcade`, s": _time_script("import stackcade"),
        "`from stackcade import SVC`, s": _time_script("from stackcade import SVC", 2),
        "`from sklearn.svm import SVC`, s": _time_script("from sklearn.svm import SVC", 2),
        "Every loop in every precision, empty Numba cache, s": compilation,
        "Every loop in every precision, full Numba cache, s": cache_load,
        "Fit `SVC`, empty Numba cache, s": cold_svc_fit,
        "Fit every estimator, empty Numba cache, s": cold_fits,
        "Fit every estimator, full Numba cache, s": warm_fits,
        **first_fits,
    }


def measure_commands(train_size: int = 10_000, test_size: int = 1_000_000) -> dict[str, float]:
    """Time `stackcade compare` on `train_size` rows, and `stackcade predict` on `test_size`."""
    X, y, X_test, _ = GeneratedData(train_size, 10, class_count=3, test_row_count=test_size).load()
    with tempfile.TemporaryDirectory() as cwd:
        pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y).to_csv(f"{cwd}/a.csv", index=False)
        pd.DataFrame(X_test.round(4)).add_prefix("x").to_csv(f"{cwd}/b.csv", index=False)
        compare = _time_command(EXECUTABLE, "compare", "a.csv", "--target=y", "--out=out", cwd=cwd)
        predict = _time_command(EXECUTABLE, "predict", "out/model.skops", "b.csv", cwd=cwd)
    return {
        "`stackcade --help`, s": _time_command(EXECUTABLE, "--help", repeat_count=3),
        f"`stackcade compare` on {train_size:,} rows of 10 columns, s": compare,
        f"`stackcade predict` with its winner on {test_size:,} rows of CSV, s": predict,
    }


def measure_workflow() -> dict[str, float]:
    """Time the Snakemake workflow with a single trial of a millisecond, to measure its overhead."""
    trial = {"datasets": ["iris"], "methods": ["knn"], "seeds": 1}
    config = {"name": "overhead", "only": ["overhead"], "experiments": {"overhead": trial}}
    run = (EXECUTABLE, "reproduce", "--configfile", "one.json")
    with tempfile.TemporaryDirectory() as cwd:
        Path(cwd, "one.json").write_text(json.dumps(config))
        return {
            "Workflow: plan the full study, s": _time_command(*run[:2], "--dry-run", cwd=cwd),
            "Workflow: one trivial trial, from fetching to report, s": _time_command(*run, cwd=cwd),
            "Workflow: nothing to be done, s": _time_command(*run, cwd=cwd),
        }


def measure_arithmetic(size: int = 3000) -> dict[str, float]:
    """Return the FLOP rates of SVC and of R-ELM training, relative to a matrix product.

    Only the necessary operations are counted, so any overhead lowers a rate.
    """
    gemm_rate = measure_gemm_flops()

    X, y, X_test, _ = GeneratedData(size, 2000, test_row_count=3 * size).load()
    svc = stackcade.SVC().fit(X, y)
    flop_count = 2 * X_test.size * len(svc.support_)
    svc_rate = flop_count / measure_best_seconds(lambda: svc.decision_function(X_test), 3)

    fit_shares = {}
    for data in GeneratedData(8 * size // 3, 1024), EmbeddingData(10 * size // 3):
        X, y, _, _ = data.load()
        seconds = measure_best_seconds(partial(stackcade.SVC().fit, X, y), 5)
        description = f"Half the kernel matrix over `SVC.fit`, {len(X):,} × {X.shape[1]:,}, %"
        fit_shares[description] = 100 * len(X) * X.size / gemm_rate / seconds

    X, y, _, _ = GeneratedData(10 * size, 784, class_count=10).load()
    L = 2 * size // 3
    flop_count = 2 * X.size * L + len(X) * L**2 + L**3 / 3  # XW, half of HᵀH, and Cholesky.
    seconds = measure_best_seconds(lambda: stackcade.ELMClassifier(L, C=1.0).fit(X, y), 2)
    elm_rate = flop_count / seconds
    return {
        "GEMM in float32, GFLOP/s": gemm_rate / 1e9,
        **fit_shares,
        "Share of it in `SVC.decision_function`, 2,000 columns, %": 100 * svc_rate / gemm_rate,
        f"Share of it in R-ELM's fit, {len(X):,} × 784, L = {L}, %": 100 * elm_rate / gemm_rate,
    }


SYSTEM_CASES = {
    "system/start-up": measure_startup,
    "system/command-line": measure_commands,
    "system/workflow": measure_workflow,
    "system/arithmetic": measure_arithmetic,
}
