"""Infer the type and the format of each column of a training file."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from stackcade.exceptions import InputError, format_value_list
from stackcade.tables.parsing.dates import DATE_ORDERS, ParsedDates
from stackcade.tables.parsing.numbers import ParsedNumbers, find_common_decimal_separator
from stackcade.tables.parsing.quantities import infer_quantities
from stackcade.tables.parsing.text import (
    drop_missing_values,
    is_boolean_column,
    normalize_categories,
    normalize_text,
)
from stackcade.tables.readers.types import RawTable
from stackcade.tables.schema import ColumnSpec, Schema, parse_column_type

# A column is numeric, or dates, if at least this fraction of its non-missing cells parse.
MIN_PARSED_FRACTION = 0.9
# It also is if it has more than the high threshold of distinct parsed values, and at most the low
# threshold of distinct other tokens, such as "not measured".
HIGH_CARDINALITY_THRESHOLD = 10
LOW_CARDINALITY_THRESHOLD = 3
# A column is parsed as dates only if one of its first this many distinct values is a date.
TYPE_INFERENCE_SAMPLE_SIZE = 200

IDENTIFIER_NAME_PATTERN = re.compile(
    r"(\b|_)(?i:id|key|index|idx|no|nr)\.?$|[a-z]I[dD]$|^(?i:id[_ ]|unnamed: 0)"
)
POSTAL_CODE_NAME_PATTERN = re.compile(r"(\b|_)(zip|post|postal)([_ ]?code)?$", re.IGNORECASE)


def infer_schema(
    raw_table: RawTable,
    types: Mapping[str, str] | None = None,
    decimal: str | None = None,
    drop_reasons: Mapping[str, str] | None = None,
    target: str | None = None,
) -> Schema:
    """Return the schema of `raw_table`.

    `types` maps column names to `COLUMN_TYPES`, and `decimal` is the decimal separator. Both
    override inference. `drop_reasons` maps the names of the columns to drop to the reason for each.
    """
    types, drop_reasons = types or {}, drop_reasons or {}
    specs = {}
    numbers_by_name = {}
    for name, cells in raw_table.cells.items():
        if name in drop_reasons:
            specs[name] = ColumnSpec(name, "dropped", drop_reasons[name])
        elif name == target:
            specs[name] = ColumnSpec(name, "target")
        else:
            is_declared_text = name in raw_table.declared_text_columns
            specs[name], parsed_numbers = _infer_column_spec(
                name, cells, types.get(name, ""), is_declared_text
            )
            if parsed_numbers is not None:
                numbers_by_name[name] = parsed_numbers
    common_separator = find_common_decimal_separator(numbers_by_name.values())
    for name, numbers in numbers_by_name.items():
        decimal_separator = decimal or numbers.detected_separator or common_separator
        decimal_separator = decimal_separator or choose_fallback_decimal_separator(
            name, raw_table.cells[name], numbers, raw_table.separator
        )
        specs[name] = replace(specs[name], decimal=decimal_separator)
        is_known_number = name in types or specs[name].unit
        if not is_known_number and (
            reason := _get_identifier_reason(name, numbers.resolve_values(decimal_separator))
        ):
            specs[name] = ColumnSpec(name, "dropped", f"an identifier: {reason}")
    return Schema(tuple(specs.values()), raw_table.separator, raw_table.has_header)


def choose_fallback_decimal_separator(
    name: str, cells: pd.Series, numbers: ParsedNumbers, field_separator: str
) -> str:
    """Return the decimal separator to assume for column `name`, if no cell in its file shows it.

    Raise `InputError` if a cell is ambiguous and a decimal point is not a safe assumption.
    """
    is_ambiguous = numbers.ambiguous_mask
    if not is_ambiguous.any():
        return "," if field_separator == ";" else "."
    # Integers mixed with 1.001 and 2.999, but no value like 1.5, suggest that the point separates
    # thousands.
    is_integer = numbers.values_by_separator["."] == numbers.values_by_separator[","]
    has_thousands_points = (
        is_integer.any()
        and len(np.unique(numbers.values_by_separator["."][is_ambiguous]))
        > LOW_CARDINALITY_THRESHOLD
    )
    cell = normalize_text(cells[is_ambiguous]).iloc[0]
    if "," in cell or field_separator == ";" or has_thousands_points:
        raise build_ambiguous_decimal_error(name, cell)
    return "."


def build_ambiguous_decimal_error(name: str, cell: str, reason: str = "") -> InputError:
    return InputError(
        f"In column {name!r}, the {'comma' if ',' in cell else 'point'} in {cell!r} could be a "
        f"decimal or a thousands separator{reason}. Specify the decimal separator with --decimal "
        ". or --decimal ,"
    )


def build_ambiguous_date_error(name: str, cell: str) -> InputError:
    return InputError(
        f"In column {name!r}, the order of day and month in {cell!r} is ambiguous. Specify it "
        f"with --type '{name}=date-dmy' or --type '{name}=date-mdy'."
    )


def is_row_counter(values: np.ndarray) -> bool:
    """Return whether `values` look like row numbers: integers with far fewer repeats than chance.

    n uniform draws from a range of R integers give about R(1 − exp(−n/R)) distinct values.
    """
    row_count = len(values)
    span = np.ptp(values) + 1
    expected_repeat_count = row_count + span * np.expm1(-row_count / span)
    repeat_count = row_count - len(np.unique(values))
    return bool(
        (values % 1 == 0).all()
        and expected_repeat_count > 6
        and repeat_count < min(expected_repeat_count / 3, row_count / 5)
    )


def _get_identifier_reason(name: str, values: np.ndarray) -> str:
    """Return the reason that the numeric column `name` is an identifier, or "" if it is not."""
    values = values[~np.isnan(values)]
    if (values % 1 != 0).any():
        return ""
    if IDENTIFIER_NAME_PATTERN.search(name) and len(np.unique(values)) > max(
        HIGH_CARDINALITY_THRESHOLD, len(values) / 3
    ):
        return "integers in a column with an ID name"
    return "integers that count the rows" if is_row_counter(values) else ""


def _infer_column_spec(
    name: str, cells: pd.Series, column_type: str, is_declared_text: bool
) -> tuple[ColumnSpec, ParsedNumbers | None]:
    """Return the spec of one column and, if it is numeric, its parsed numbers.

    The caller chooses the decimal separator, which can depend on other columns. `column_type` is
    one of `COLUMN_TYPES`, or "" to infer it.
    """
    kind, order = parse_column_type(column_type)
    distinct = pd.Series(cells.unique())
    if not is_numeric_dtype(cells):
        distinct = normalize_text(distinct).drop_duplicates()
    if len(distinct) == 1:
        return ColumnSpec(name, "dropped", "constant" if distinct.count() else "empty"), None
    if not kind and isinstance(cells.dtype, pd.CategoricalDtype):
        return _infer_text_spec(name, cells), None
    if kind == "category":
        return ColumnSpec(name, "category"), None
    if kind != "date" and not is_datetime64_any_dtype(cells):
        numeric_spec, numbers = infer_quantities(name, cells)
        values = numbers.resolve_values(".")
        note = _describe_unparsed_values(cells, values, has_explicit_type=bool(kind))
        if note is not None:
            is_code = (
                (is_declared_text or POSTAL_CODE_NAME_PATTERN.search(name))
                and not np.any(values % 1 > 0)
                and not numeric_spec.unit
                and numeric_spec.notation == "amount"
            )
            if (
                not kind
                and is_code
                and (text_spec := _infer_text_spec(name, cells)).kind == "category"
            ):
                return text_spec, None
            return replace(numeric_spec, note=note), numbers
    if kind != "number" and (
        date_spec := _infer_date_spec(name, cells, distinct, bool(kind), order)
    ):
        return date_spec, None
    if kind:
        raise InputError(
            f"Column {name!r} has no {kind} values: it contains "
            f"{format_value_list(distinct.dropna(), 3)}."
        )
    return _infer_text_spec(name, cells), None


def _describe_unparsed_values(
    cells: pd.Series, values: np.ndarray, has_explicit_type: bool
) -> str | None:
    """Return a note that lists the `cells` that did not parse, or "" if those are all missing.

    `values` are the parsed cells. Return None if the column should not be parsed as this type.
    """
    is_unparsed = pd.isna(values)
    if is_unparsed.all():
        return None
    if not is_unparsed.any():
        return ""
    tokens = drop_missing_values(cells[is_unparsed])
    parsed_count = len(values) - is_unparsed.sum()
    is_mostly_parsed = parsed_count >= MIN_PARSED_FRACTION * (parsed_count + len(tokens))
    if not (has_explicit_type or is_mostly_parsed):
        has_few_tokens = (
            tokens.nunique() <= LOW_CARDINALITY_THRESHOLD
            and len(pd.unique(values[~is_unparsed])) > HIGH_CARDINALITY_THRESHOLD
        )
        if not has_few_tokens:
            return None
    if not has_explicit_type and len(tokens) and is_boolean_column(normalize_categories(cells)):
        return None
    return f"counting {format_value_list(tokens.unique(), 3)}" if len(tokens) else ""


def _infer_date_spec(
    name: str, cells: pd.Series, distinct: pd.Series, has_explicit_type: bool, order: str
) -> ColumnSpec | None:
    """Return a date spec, or None if `cells` are not dates. An empty `order` is inferred."""
    if (
        not has_explicit_type
        and np.isnan(
            ParsedDates.from_column(distinct[:TYPE_INFERENCE_SAMPLE_SIZE]).components
        ).all()
    ):
        return None
    dates = ParsedDates.from_column(cells)
    timestamps = {
        candidate: dates.resolve_timestamps(candidate, dates.infer_pivot_year(candidate))
        for candidate in ([order] if order else ["", *DATE_ORDERS])
    }
    # Ties go to the first candidate: no order if none is needed, and "ymd" only as a last resort.
    order = min(timestamps, key=lambda candidate: np.isnat(timestamps[candidate]).sum())
    note = _describe_unparsed_values(cells, timestamps[order], has_explicit_type)
    if note is None:
        return None
    if order == "dmy" and "mdy" in timestamps:
        day_first, month_first = timestamps["dmy"], timestamps["mdy"]
        is_different = ~np.isnat(day_first) & (day_first != month_first)
        if np.isnat(day_first).sum() == np.isnat(month_first).sum() and is_different.any():
            raise build_ambiguous_date_error(name, normalize_text(cells[is_different]).iloc[0])
    return ColumnSpec(name, "date", note, date_order=order, last_year=dates.infer_pivot_year(order))


def _infer_text_spec(name: str, cells: pd.Series) -> ColumnSpec:
    """Return the spec of a text column: a category, or "dropped" if constant or mostly distinct."""
    distinct_count = normalize_categories(cells).nunique()
    if distinct_count > max(HIGH_CARDINALITY_THRESHOLD, len(cells) / 2):
        return ColumnSpec(name, "dropped", f"an identifier or free text: {distinct_count:,} values")
    return (
        ColumnSpec(name, "category")
        if distinct_count > 1
        else ColumnSpec(name, "dropped", "constant")
    )
