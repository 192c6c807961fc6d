"""Reproductions of the ELM paper's Tables 1 to 5, and tables of optimized time and memory."""

import math
from typing import Any

import numpy as np
import pandas as pd

from stackcade.report.document.table import Table, TableCell
from stackcade.report.formatting import format_range
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import (
    DATASET_METHOD_COLUMNS,
    KEY_COLUMN_HEADINGS,
    MISMATCH_SYMBOL,
    PUBLISHED_COMPARISON_CAPTION,
    ColumnFormats,
    PageElementIterator,
    add_published_columns,
    aggregate_over_seeds,
    aggregate_training_times,
    build_pivot_table,
    build_published_comparison_cell,
    build_record_table,
    format_number,
    format_percent,
    format_significant_digits,
    format_training_time,
    require_rows,
)
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialStatistics
from stackcade.study.claims.published_values import MIB_PER_PARAMETER


def iter_experiment_setup_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "elm")
    methods = statistics.results.config["methods"]
    shapes = trials.drop_duplicates("dataset").set_index("dataset")
    headings = ["Training rows", "Test rows", "Features", "Classes"]
    yield _build_settings_table(
        statistics, "table1", "The data sets: the paper's Table 1.", shapes, headings
    )
    names = pd.Index(trials["method"].unique(), name="method")
    params = pd.DataFrame([methods[name].get("params", {}) for name in names], names)
    headings = ["Neurons L", "Modules S", "Components L′"]
    yield _build_settings_table(
        statistics, "table2", "The methods: the paper's Table 2.", params, headings
    )


def _build_settings_table(
    statistics: TrialStatistics,
    name: str,
    caption: str,
    settings: pd.DataFrame,
    headings: list[str],
) -> Table:
    """Compare `settings` with the published table `name`, whose columns get `headings`."""

    def build_cell(value: Any, published_value: float) -> TableCell:
        text = format_number(value, ",.0f") if isinstance(value, int | float) else str(value)
        return TableCell(
            text, "" if math.isnan(published_value) else f"paper {published_value:,.0f}"
        )

    data = pd.DataFrame(index=settings.index)
    display_columns: dict[str, list] = {
        KEY_COLUMN_HEADINGS[settings.index.name]: list(map(get_display_name, settings.index))
    }
    for column, heading in zip(statistics.published.tables[name], headings, strict=True):
        published_values = [
            statistics.published.get_cell_value(name, key, column) for key in settings.index
        ]
        data[column] = settings.get(column, math.nan)
        data[f"published_{column}"] = published_values
        display_columns[heading] = list(
            map(build_cell, data[column], published_values, strict=True)
        )
    return Table(f"elm-{name}", caption, pd.DataFrame(display_columns), data.reset_index())


def iter_accuracy_tables(statistics: TrialStatistics) -> PageElementIterator:
    summary = aggregate_over_seeds(
        require_rows(statistics, TRIALS_TABLE, "elm"), DATASET_METHOD_COLUMNS, "accuracy"
    )
    caption = (
        "The ELM paper's Table 3: test accuracy, as mean ± standard deviation over "
        f"{format_range(summary['seeds'], str)} seeds. {PUBLISHED_COMPARISON_CAPTION}"
    )
    data = add_published_columns(statistics, summary, "table3")
    yield build_pivot_table(
        "elm-table3", caption, data, ["dataset"], "method", build_published_comparison_cell
    )


def iter_regularization_search_tables(statistics: TrialStatistics) -> PageElementIterator:
    rows = require_rows(statistics, "search", "elm-search")
    rows = rows.assign(log2_C=np.log2(rows["C"]))
    records = []
    for dataset, grid in rows.groupby("dataset", sort=False):
        chosen_rows = grid[grid["chosen"]]
        published_value = statistics.published.get_cell_value("table5", dataset, "log2_C")
        records.append(
            {
                "dataset": dataset,
                "published": published_value,
                "chosen": ", ".join(
                    format_number(exponent, "g") for exponent in chosen_rows["log2_C"]
                ),
                "at_published": grid.loc[grid["log2_C"] == published_value, "cv_accuracy"].mean(),
                "at_chosen": chosen_rows["cv_accuracy"].mean(),
            }
        )
    columns: ColumnFormats = {
        "published": ("log₂ C, paper", lambda exponent: format_number(exponent, "g")),
        "chosen": ("log₂ C, each of our seeds", str),
        "at_published": ("Validation accuracy, paper's C", format_percent),
        "at_chosen": ("Validation accuracy, our C", format_percent),
    }
    caption = "Table 5's C, beside a repeat of the paper's cross-validated search with R-ELM-100."
    yield build_record_table("elm-table5-search", caption, pd.DataFrame(records), columns)


def iter_reference_timing_tables(statistics: TrialStatistics) -> PageElementIterator:
    """Yield the paper's Table 4: training times of `LiteralELM`, relative to FDSN's."""
    data = aggregate_training_times(
        statistics, require_rows(statistics, TRIALS_TABLE, "elm-literal"), DATASET_METHOD_COLUMNS
    ).reset_index()
    data["published"] = [
        statistics.published.get_cell_value("table4", *key)
        for key in data[DATASET_METHOD_COLUMNS].to_numpy()
    ]
    fdsn = data[data["method"] == "fdsn"].set_index("dataset")
    data["ratio"] = data["fit_seconds"] / data["dataset"].map(fdsn["fit_seconds"])
    data["published_ratio"] = data["published"] / data["dataset"].map(fdsn["published"])

    def build_cell(row: Any) -> TableCell:
        ratio, seconds, published_ratio = (
            format_significant_digits(value, 2)
            for value in (row.ratio, row.fit_seconds, row.published_ratio)
        )
        return TableCell(
            f"{ratio}× ({seconds})", f"{published_ratio}× ({format_number(row.published)})"
        )

    caption = (
        "The ELM paper's Table 4: training time of our reference implementations, as a multiple of "
        "FDSN's, with the seconds in parentheses. The published values are below ours. The "
        "machines differ, so only the ratios are comparable."
    )
    yield build_pivot_table("elm-table4", caption, data, ["dataset"], "method", build_cell)


def iter_optimized_timing_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "elm")
    cpu_seconds = trials.groupby(DATASET_METHOD_COLUMNS)["fit_cpu_seconds"].mean()
    data = (
        aggregate_training_times(statistics, trials, DATASET_METHOD_COLUMNS)
        .join(cpu_seconds)
        .reset_index()
    )

    def build_cell(row: Any) -> TableCell:
        return TableCell(
            format_training_time(row), f"CPU {format_significant_digits(row.fit_cpu_seconds)} s"
        )

    caption = (
        "Training times of stackcade's own estimators, with intervals. They decide no verdict."
    )
    yield build_pivot_table("elm-optimized-times", caption, data, ["dataset"], "method", build_cell)


def iter_model_size_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "elm")
    summary = aggregate_over_seeds(
        trials.assign(mib=trials["n_parameters"] * MIB_PER_PARAMETER), DATASET_METHOD_COLUMNS, "mib"
    )
    data = add_published_columns(statistics, summary, "table5").drop(columns="published_deviation")
    bounds = map(statistics.rules.compute_model_size_bounds, data["published"])
    data["within_tolerance"] = [
        low < mean < high for mean, (low, high) in zip(data["mean"], bounds, strict=True)
    ]

    def build_cell(row: Any) -> TableCell:
        text, note = f"{row.mean:.3f} MiB", f"paper {format_number(row.published)} MiB"
        return (
            TableCell(text, note)
            if row.within_tolerance
            else TableCell(f"{MISMATCH_SYMBOL} {text}", note, tone="mixed")
        )

    caption = (
        "The ELM paper's Table 5: the size of the arrays that prediction needs, with the published "
        f"value below ours. {MISMATCH_SYMBOL} marks a value that is not reproduced."
    )
    yield build_pivot_table("elm-table5", caption, data, ["dataset"], "method", build_cell)


def iter_training_memory_tables(statistics: TrialStatistics) -> PageElementIterator:
    rows = require_rows(statistics, "memory", "elm-memory")
    data = aggregate_over_seeds(
        rows.assign(mib=rows["traced_bytes"] / 2**20), DATASET_METHOD_COLUMNS, "mib"
    )
    caption = (
        "Peak memory allocated in training by the reference implementations, without the data."
    )
    yield build_pivot_table(
        "elm-memory", caption, data, ["dataset"], "method", lambda row: f"{row.mean:,.2f} MiB"
    )
