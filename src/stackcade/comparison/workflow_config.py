"""Build a comparison's workflow config, with default methods, metric and split count."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from stackcade.comparison.candidates import CANDIDATE_METHODS, DEFAULT_CONFIG
from stackcade.comparison.dataset_loader import UserTable
from stackcade.data.dataset import Dataset
from stackcade.exceptions import InputError
from stackcade.study.evaluation.task_types import TASKS
from stackcade.tables.targets import RARE_CLASS_ROW_THRESHOLD

# A target is imbalanced if its largest class has this many times the rows of its smallest.
IMBALANCE_RATIO = 3.5


def build_comparison_config(
    table: UserTable,
    method_names: Sequence[str],
    seed_count: int | None,
    metric: str | None,
    test_path: Path | None,
) -> dict[str, Any]:
    """Return the workflow config that compares methods on `table`.

    If `method_names` is empty, or `seed_count` or `metric` is None, a default is chosen from the
    table's size and class balance. Explicit values are never reduced for a large table.
    """
    dataset = table.dataset
    notes = list(table.notes)
    row_count = len(dataset.y) - dataset.plan.official_test_rows
    if metric is None:
        metric, metric_notes = _choose_default_metric(dataset, row_count)
        notes += metric_notes
    supported_methods = {
        name: method
        for name, method in CANDIDATE_METHODS.items()
        if method.is_task_supported(dataset.task)
    }
    if unsupported_names := [name for name in method_names if name not in supported_methods]:
        raise InputError(
            f"{table.task_note} {unsupported_names[0]} does not support {dataset.task}: choose "
            f"from {', '.join(supported_methods)}."
        )
    if not method_names:
        default_methods = [
            name
            for name, method in supported_methods.items()
            if not method.optional and row_count >= method.min_rows
        ]
        method_names = [
            name for name in default_methods if row_count <= supported_methods[name].max_rows
        ]
        if skipped_names := [name for name in default_methods if name not in method_names]:
            notes.append(
                f"Skipped as too slow for {row_count:,} rows: {', '.join(skipped_names)}. Use "
                "--methods to include them."
            )
    if seed_count is None:
        seed_count = min(
            count
            for row_threshold, count in DEFAULT_CONFIG["seeds"].items()
            if row_count > row_threshold
        )
        if seed_count < (default_seed_count := DEFAULT_CONFIG["seeds"][0]):
            notes.append(
                f"To save time on {row_count:,} rows, the number of splits is {seed_count}, not "
                f"{default_seed_count}. Use --seeds to override this."
            )
    experiment = {"datasets": ["table"], "methods": method_names, "seeds": seed_count}
    shape = {"rows": row_count, "columns": dataset.X.shape[1]}
    return {
        "name": "compare",
        "only": ["compare"],
        "datasets": {"table": {"table": dataset.origin.name, **shape}},
        "methods": {
            name: CANDIDATE_METHODS[name].build_estimator_spec(metric) for name in method_names
        },
        "experiments": {"compare": experiment | {"measures": ["scores"]}},
        "compare": {
            "file": dataset.origin.name,
            "test": test_path.name if test_path else "",
            "target": table.target,
            "task_note": table.task_note,
            "metric": metric,
            "split": _describe_split(table.dataset),
            "about": {
                name: [supported_methods[name].about, supported_methods[name].tuning]
                for name in method_names
            },
            "rows": row_count,
            "notes": notes,
            "warnings": table.warnings,
        },
    }


def _choose_default_metric(dataset: Dataset, row_count: int) -> tuple[str, list[str]]:
    """Return the default metric for the first `row_count` targets of `dataset`, and any note.

    The note explains the choice if the classes are imbalanced.
    """
    if dataset.task == "classification":
        counts = pd.Series(dataset.y[:row_count]).value_counts()
        # A label with only a few rows, such as a typing error, would dominate a balanced metric.
        counts = counts.iloc[: max(2, (counts >= RARE_CLASS_ROW_THRESHOLD).sum())]
        if counts.iloc[0] >= IMBALANCE_RATIO * counts.iloc[-1]:
            return "balanced_accuracy", [
                f"The classes are imbalanced: {counts.index[-1]!r} has "
                f"{counts.iloc[-1] / row_count:.1%} of the rows. Methods are therefore ranked by "
                "balanced accuracy and use class weights, which raise a rare class's predicted "
                "probability. --metric selects another metric, such as average_precision."
            ]
    return next(iter(TASKS[dataset.task].metrics)), []


def _describe_split(dataset: Dataset) -> str:
    if dataset.plan.chronological:
        return "by time"
    return "at random" if dataset.groups is None else "by group"
