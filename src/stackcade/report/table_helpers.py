"""Row selection, aggregation, number formatting and table builders for the study's report."""

import math
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import pandas as pd

from stackcade.report.document.elements import PageElement
from stackcade.report.document.table import Table, TableCell
from stackcade.report.style import (
    get_display_name,
)
from stackcade.study.claims.estimates import TrialStatistics
from stackcade.study.evaluation.intervals import ConfidenceInterval, compute_ratio_interval

PageElementIterator = Iterator[PageElement]
ColumnFormats = dict[str, tuple[str, Callable]]
KEY_COLUMN_HEADINGS = {"dataset": "Data set", "size": "Sample size", "method": "Method"}
DATASET_METHOD_COLUMNS = ["dataset", "method"]
MISMATCH_SYMBOL = "✗"
PUBLISHED_COMPARISON_CAPTION = (
    f"The published value and the difference are below ours. {MISMATCH_SYMBOL} marks a value "
    "that is not reproduced."
)


class MissingTrialsError(LookupError):
    """Raised when the run lacks the trials for an element. The report omits it and continues."""


def require_rows(
    statistics: TrialStatistics, table: str, *experiments: str, **filters: object
) -> pd.DataFrame:
    """Return the rows from `TrialStatistics.select_rows`, or raise `MissingTrialsError`.

    Method names lose the prefixes "literal-" and "libsvm-" and the suffix "-deep".
    """
    rows = statistics.select_rows(table, *experiments, **filters)
    if rows.empty:
        raise MissingTrialsError
    return rows.assign(
        method=rows["method"].str.replace("^(literal|libsvm)-|-deep$", "", regex=True)
    )


def aggregate_over_seeds(rows: pd.DataFrame, by: list[str], column: str) -> pd.DataFrame:
    """Return the mean, standard deviation and seed count of `column` per group of `by`.

    The groups keep the order of `rows`, which is that of the config.
    """
    groups = rows.groupby(by, sort=False)[column]
    return groups.agg(mean="mean", deviation="std", seeds="count").reset_index()


def aggregate_training_times(
    statistics: TrialStatistics, trials: pd.DataFrame, by: list[str]
) -> pd.DataFrame:
    """Return the geometric mean of `fit_seconds` and its confidence interval per group of `by`."""
    confidence, groups = statistics.rules.confidence, trials.groupby(by, sort=False)["fit_seconds"]
    intervals = groups.agg(lambda seconds: compute_ratio_interval(seconds, confidence))
    attribute_by_column = {"fit_seconds": "value", "fit_low": "low", "fit_high": "high"}
    return pd.DataFrame(
        {
            column: intervals.map(attrgetter(attribute))
            for column, attribute in attribute_by_column.items()
        }
    )


def format_training_time(row: Any) -> str:
    """Format a `row` of `aggregate_training_times` as seconds with a confidence interval."""
    return format_seconds_interval(
        ConfidenceInterval(row.fit_seconds, row.fit_low, row.fit_high, 0)
    )


def format_seconds_interval(interval: ConfidenceInterval) -> str:
    value, *bounds = format_interval(interval, format_significant_digits).split(" ", 1)
    return " ".join([value, "s", *bounds])


def add_published_columns(
    statistics: TrialStatistics, summary: pd.DataFrame, table: str, row_column: str = "dataset"
) -> pd.DataFrame:
    """Return `summary` with the published values, the differences and `within_tolerance`.

    `table` names the published table, which is indexed by `summary[row_column]` and the method.
    """
    published = statistics.published
    keys = list(zip(summary[row_column], summary["method"], strict=True))
    values = [published.get_cell_value(table, *key) for key in keys]
    deviations = [published.get_cell_deviation(table, *key) for key in keys]
    bounds = map(statistics.rules.compute_accuracy_bounds, values, deviations, strict=True)
    return summary.assign(
        published=values,
        published_deviation=deviations,
        difference=summary["mean"] - values,
        within_tolerance=[
            low < mean < high for mean, (low, high) in zip(summary["mean"], bounds, strict=True)
        ],
    )


def format_number(value: float, format_spec: str = ".3f") -> str:
    """Format `value` with a typographic minus sign, or return a dash for NaN."""
    return "–" if math.isnan(value) else format(value, format_spec).replace("-", "−")


def format_percent(fraction: float) -> str:
    return format_number(fraction, ".1%")


def format_percentage_points(difference: float) -> str:
    """Format a `difference` of two fractions as signed percentage points, without the unit."""
    return format_number(100 * difference, "+z.1f")


def format_significant_digits(value: float, digits: int = 3) -> str:
    """Format `value` in fixed-point notation with at least `digits` significant digits."""
    decimals = max(0, digits - 1 - math.floor(math.log10(value))) if value > 0 else 0
    return format_number(value, f",.{decimals}f")


def format_accuracy_summary(row: Any) -> str:
    """Format a `row` of `aggregate_over_seeds` that holds fractions as "mean% ± deviation"."""
    return _format_mean_and_deviation(row.mean, row.deviation)


def _format_mean_and_deviation(mean: float, deviation: float) -> str:
    return format_percent(mean) + (f" ± {100 * deviation:.1f}" if deviation > 0 else "")


def format_interval(interval: ConfidenceInterval, formatter: Callable[[float], str]) -> str:
    """Format `interval` as "value (low to high)", or only the value if it has no width."""
    bounds_text = f" ({formatter(interval.low)} to {formatter(interval.high)})"
    return formatter(interval.value) + (bounds_text if interval.high - interval.low > 1e-9 else "")


def build_published_comparison_cell(row: Any) -> TableCell:
    """Build the cell for a `row` of `add_published_columns`.

    Its text is our value, and its note has the published value and the difference.
    """
    if math.isnan(row.published):
        return TableCell(format_accuracy_summary(row))
    published_text = _format_mean_and_deviation(row.published, row.published_deviation)
    note = f"paper {published_text}\n{format_percentage_points(row.difference)} points"
    if row.within_tolerance:
        return TableCell(format_accuracy_summary(row), note)
    return TableCell(f"{MISMATCH_SYMBOL} {format_accuracy_summary(row)}", note, tone="mixed")


def build_pivot_table(
    name: str,
    caption: str,
    data: pd.DataFrame,
    row_keys: list[str],
    column_key: str,
    build_cell: Callable,
) -> Table:
    """Pivot `data` into a table with a row per `row_keys` and a column per value of `column_key`.

    `build_cell` converts each row of `data`, as a named tuple, to a string or a `TableCell`.
    """
    cells = data.assign(cell=[build_cell(row) for row in data.itertuples()])
    columns = list(cells[column_key].unique())
    records = [
        {
            KEY_COLUMN_HEADINGS[column]: get_display_name(key)
            for column, key in zip(row_keys, keys, strict=True)
        }
        | dict(
            zip(
                map(get_display_name, columns),
                group.set_index(column_key)["cell"].reindex(columns),
                strict=True,
            )
        )
        for keys, group in cells.groupby(row_keys, sort=False)
    ]
    return Table(name, caption, pd.DataFrame(records), data)


def build_record_table(
    name: str, caption: str, data: pd.DataFrame, columns: ColumnFormats
) -> Table:
    """Build a table with one row per row of `data`: its key columns, then `columns`.

    `columns` maps each column name to its heading and its formatting function.
    """
    key_columns = {
        key: (heading, get_display_name)
        for key, heading in KEY_COLUMN_HEADINGS.items()
        if key in data
    }
    display_columns = {
        heading: data[column].map(formatter, na_action="ignore")
        for column, (heading, formatter) in {**key_columns, **columns}.items()
    }
    return Table(name, caption, pd.DataFrame(display_columns), data)
