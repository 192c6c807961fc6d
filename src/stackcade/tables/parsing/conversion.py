"""Parse raw cells according to a schema.

A parsed value depends only on its cell and the schema. Other rows can only cause an error: if they
show that the file's number or date format differs from the training file's, an ambiguous cell
raises `InputError`.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from stackcade.tables.parsing.dates import ParsedDates
from stackcade.tables.parsing.numbers import ParsedNumbers, find_common_decimal_separator
from stackcade.tables.parsing.quantities import parse_quantities
from stackcade.tables.parsing.text import BOOLEAN_TOKEN_VALUES, normalize_categories, normalize_text
from stackcade.tables.schema import ColumnSpec
from stackcade.tables.schema_inference import (
    build_ambiguous_date_error,
    build_ambiguous_decimal_error,
)
from stackcade.tables.sentinels import match_values


def parse_columns(
    cells: pd.DataFrame, specs: Sequence[ColumnSpec], validated_names: Collection[str] = ()
) -> pd.DataFrame:
    """Return the columns of `specs` as floats, UTC timestamps or normalized category text.

    A date column also yields its local times, under `ColumnSpec.local_time_key`. The columns in
    `validated_names` are checked for a decimal separator or date order that contradicts their spec.
    """
    numbers = {
        spec: parse_quantities(cells[spec.name], spec) for spec in specs if spec.kind == "number"
    }
    _check_decimal_separators(
        cells, {spec: column for spec, column in numbers.items() if spec.name in validated_names}
    )
    common_separator = find_common_decimal_separator(
        column for spec, column in numbers.items() if not spec.decimal
    )
    values = {}
    for spec in specs:
        column = cells[spec.name]
        if spec.kind == "category":
            values[spec.name] = normalize_categories(column).array
        elif spec.kind == "date":
            dates = ParsedDates.from_column(column)
            values[spec.name] = _parse_timestamps(column, dates, spec, spec.name in validated_names)
            values[spec.local_time_key] = dates.convert_to_local(values[spec.name])
        elif spec.decimal:
            parsed = _fill_boolean_values(column, numbers[spec].resolve_values(spec.decimal))
            is_missing = match_values(parsed, spec.missing_values)
            values[spec.name] = np.where(is_missing, np.nan, parsed)
        else:
            values[spec.name] = _resolve_legacy_numbers(column, numbers[spec], common_separator)
    return pd.DataFrame(values, index=cells.index)


def _fill_boolean_values(cells: pd.Series, values: np.ndarray) -> np.ndarray:
    """Replace NaN in `values`, in place, with 1 or 0 where the cell is a boolean token.

    A flag that was 1 or 0 in training may be "true" or "false" in new data.
    """
    is_unparsed = np.isnan(values)
    if is_unparsed.any():
        values[is_unparsed] = (
            normalize_categories(cells[is_unparsed]).map(BOOLEAN_TOKEN_VALUES).to_numpy(float)
        )
    return values


def _resolve_legacy_numbers(
    cells: pd.Series, numbers: ParsedNumbers, common_separator: str
) -> np.ndarray:
    """Return the values of `cells` for a model in file format 1, which has no decimal separator.

    The separator is detected from the column's `numbers`, or else is the file's `common_separator`.
    """
    separator = numbers.detected_separator or common_separator
    values = numbers.values_by_separator
    if not separator and len(comma_cells := cells[np.abs(values["."]) > np.abs(values[","])]):
        raise build_ambiguous_decimal_error(str(cells.name), normalize_text(comma_cells).iloc[0])
    return values[separator or "."]


def _check_decimal_separators(
    cells: pd.DataFrame, numbers: dict[ColumnSpec, ParsedNumbers]
) -> None:
    """Raise `InputError` if a column's cells contradict the decimal separator of its spec.

    Only columns with an ambiguous cell, such as 1.234, are checked. If a column's own cells favour
    neither separator, the total over the file's columns decides.
    """
    for separator, sign in ((".", 1), (",", -1)):
        columns = {
            spec.name: column for spec, column in numbers.items() if spec.decimal == separator
        }
        file_total = sum(column.point_minus_comma_count for column in columns.values())
        for name, column in columns.items():
            if (
                sign * (column.point_minus_comma_count or file_total) < 0
                and column.ambiguous_mask.any()
            ):
                cell = normalize_text(cells[name][column.ambiguous_mask]).iloc[0]
                raise build_ambiguous_decimal_error(
                    name, cell, ", because this file's format differs from the training file's"
                )


def _parse_timestamps(
    cells: pd.Series, dates: ParsedDates, spec: ColumnSpec, validate_order: bool
) -> np.ndarray:
    """Return the UTC timestamps of `dates`.

    If `validate_order`, raise `InputError` if more cells would parse in another date order.
    """
    timestamps = dates.resolve_timestamps(spec.date_order, spec.last_year)
    if validate_order and np.isnat(timestamps).any():
        for order in {"dmy", "mdy"} - {spec.date_order}:
            other_timestamps = dates.resolve_timestamps(order, spec.last_year)
            if np.isnat(other_timestamps).sum() < np.isnat(timestamps).sum():
                needs_other_order = np.isnat(timestamps) & ~np.isnat(other_timestamps)
                raise build_ambiguous_date_error(
                    spec.name, normalize_text(cells[needs_other_order]).iloc[0]
                )
    return timestamps
