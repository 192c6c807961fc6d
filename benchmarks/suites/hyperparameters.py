"""Selects C, γ and ε by cross-validation, for each tuned problem that tuned.yaml doesn't have."""

from functools import partial
from pathlib import Path

import yaml

import stackcade
from benchmarks.harness.suite import Row, RunContext, Suite
from benchmarks.suites.estimator_cases import TUNED_PARAMS, TUNED_PROBLEMS
from stackcade.utils.atomic_write import write_file_atomically

HEADER = "# Written by `python -m benchmarks hyperparameters`.\n"


def select_hyperparameters(problem: str, context: RunContext) -> list[Row]:
    """Run a hyperparameter search on the training rows of `problem`.

    Return a result row for each selected parameter, rounded to 3 digits.
    """
    data, estimator = TUNED_PROBLEMS[problem]
    search = getattr(stackcade, f"{estimator}CV")(random_state=0).fit(*data.load()[:2])
    shared_columns = {"problem": problem, "cv_score": search.best_score_}
    return [
        shared_columns | {"parameter": parameter, "value": float(f"{value:.3g}")}
        for parameter, value in search.best_params_.items()
    ]


def write_hyperparameters(rows: list[Row], path: Path) -> None:
    params = dict(TUNED_PARAMS)
    for row in rows:
        params.setdefault(row["problem"], {})[row["parameter"]] = row["value"]
    text = yaml.safe_dump(params, default_flow_style=None, sort_keys=False)
    write_file_atomically(path, HEADER + text)


def build_suite() -> Suite:
    cases = {
        f"hyperparameters/{problem}": partial(select_hyperparameters, problem)
        for problem in TUNED_PROBLEMS
        if problem not in TUNED_PARAMS
    }
    return Suite(
        "hyperparameters", cases, files={"../benchmarks/tuned.yaml": write_hyperparameters}
    )
