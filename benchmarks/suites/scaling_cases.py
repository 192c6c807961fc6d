"""The cases of the performance suite that measure one thread against two, and project 16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import stackcade
from benchmarks.harness.datasets import CovertypeData, DataSource, PublicData
from benchmarks.harness.estimators import CACHE_SIZE_MB
from benchmarks.harness.projection import project_seconds
from benchmarks.harness.suite import Row, RunContext
from benchmarks.harness.timing import time_call
from benchmarks.reporting.markdown import format_number, format_seconds, format_table
from benchmarks.suites.estimator_cases import RECORD_PARAMS, TUNED_PARAMS
from stackcade.jit.decorators import compile_all

_SVM_CACHE = {"cache_size": CACHE_SIZE_MB}
_MNIST_PARAMS = TUNED_PARAMS["mnist"] | _SVM_CACHE
# The estimator, its parameters, the data, and a function of the target. Each fit takes over 5 s.
_PROBLEMS: dict[str, tuple[str, dict[str, Any], DataSource, Callable | None]] = {
    "low-dimensional": ("SVC", RECORD_PARAMS, CovertypeData(190_000, 54), None),
    "wide": ("SVC", _MNIST_PARAMS, PublicData("mnist", 47_000), lambda digits: digits % 2),
    "multiclass": ("SVC", _MNIST_PARAMS, PublicData("mnist", 41_000), None),
    "regression": ("SVR", TUNED_PARAMS["elevation"], CovertypeData(70_000, 10, True), None),
    "search": ("SVCCV", {"random_state": 0}, CovertypeData(30_000, 10), None),
    "cells": ("CellSVC", {"C": 4, "gamma": 1, "random_state": 0}, CovertypeData(300_000, 10), None),
    "elm": ("ELMClassifier", {"n_hidden": 2000, "random_state": 0}, PublicData("mnist"), None),
}


def measure_scaling(problem: str, context: RunContext) -> list[Row]:
    """Return the measured seconds of a fit on 1 and 2 threads, and the projected speedups."""
    name, params, data, transform_target = _PROBLEMS[problem]
    X, y, _, _ = data.load()
    y = transform_target(y) if transform_target else y
    estimator = getattr(stackcade, name)
    compile_all()

    def fit_model(n_jobs: int) -> None:
        estimator(**params, n_jobs=n_jobs).fit(X, y)

    projected = project_seconds(partial(fit_model, 1))
    row = {"contender": name, "data": f"{data.name}, {X.shape[0]:,} × {X.shape[1]:,}"}
    row |= {f"fit_{count}": time_call(partial(fit_model, count))[0] for count in (1, 2)}
    return [row | {f"projected_{count}": projected[1] / projected[count] for count in (2, 16)}]


def format_scaling(rows: list[Row]) -> str:
    header = "Case", "Rows × columns", "Estimator", "One thread", "Two threads"
    lines = [
        (
            row["case"].partition("/")[2],
            row["data"].partition(", ")[2],
            row["contender"],
            format_seconds(row["fit_1"]),
            f"{row['fit_1'] / row['fit_2']:.2f}×",
            f"{row['projected_2']:.2f}×",
            f"{format_number(row['projected_16'])}×",
        )
        for row in rows
    ]
    return format_table((*header, "Two, projected", "16, projected"), lines)


SCALING_CASES = {f"scaling/{name}": partial(measure_scaling, name) for name in _PROBLEMS}
