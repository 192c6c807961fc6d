"""Infer how a numeric column is written, and parse it. Features and targets both use this."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from stackcade.tables.parsing.affixes import infer_affixes
from stackcade.tables.parsing.durations import (
    get_unit_seconds,
    infer_duration_format,
    parse_seconds,
)
from stackcade.tables.parsing.numbers import OPPOSITE_SEPARATOR, ParsedNumbers
from stackcade.tables.parsing.text import drop_missing_values
from stackcade.tables.schema import ColumnSpec
from stackcade.tables.sentinels import match_values

DURATION_NOTATIONS = ("duration", "stopwatch", "time")
MAX_SAMPLE_SIZE = 1000


def sample_distinct_text(cells: pd.Series) -> list[str]:
    """Return up to `MAX_SAMPLE_SIZE` distinct non-missing values, evenly spaced over `cells`.

    A column of bare numbers has no notation to infer, and gives an empty list.
    """
    if is_numeric_dtype(cells) or not cells.astype("str").str.contains(r"[^\d.,eE+-]").any():
        return []
    distinct = cells.drop_duplicates()
    return drop_missing_values(distinct.iloc[:: len(distinct) // MAX_SAMPLE_SIZE + 1]).tolist()


def infer_quantities(name: str, cells: pd.Series) -> tuple[ColumnSpec, ParsedNumbers]:
    """Return the numeric `ColumnSpec` that parses the most `cells`, and the parsed numbers."""
    amount = ColumnSpec(name, "number", notation="amount")
    if cells.dtype.kind == "m":
        candidates = [replace(amount, notation="duration", unit="seconds")]
    else:
        sample = sample_distinct_text(cells)
        unit, has_magnitudes = infer_affixes(sample)
        candidates = [
            replace(amount, unit=unit, notation="magnitude" if has_magnitudes else "amount")
        ]
        if duration_format := infer_duration_format(sample):
            candidates.append(replace(amount, notation=duration_format[0], unit=duration_format[1]))
    parsed = [(spec, parse_quantities(cells, spec)) for spec in candidates]
    return min(parsed, key=lambda pair: np.isnan(pair[1].resolve_values(".")).sum())


def parse_quantities(cells: pd.Series, spec: ColumnSpec) -> ParsedNumbers:
    """Return the values of `cells` in `spec.unit`, with NaN for those that do not parse."""
    unit_seconds = get_unit_seconds(spec.unit)
    if spec.notation in DURATION_NOTATIONS:
        values = parse_seconds(cells, spec.notation == "stopwatch") / unit_seconds
        return ParsedNumbers(dict.fromkeys(OPPOSITE_SEPARATOR, values))
    numbers = ParsedNumbers.from_column(cells, spec.unit, spec.notation)
    # A column in minutes may also have `2 hours`. The unit `m` is usually metres.
    if spec.notation != "plain" and unit_seconds and spec.unit.lower() != "m":
        is_unparsed = np.isnan(numbers.resolve_values("."))
        for values in numbers.values_by_separator.values():
            values[is_unparsed] = parse_seconds(cells[is_unparsed]) / unit_seconds
    return numbers


def mask_missing_values(cells: pd.Series, spec: ColumnSpec) -> pd.Series:
    """Return `cells` with null in place of the numbers in `spec.missing_values`."""
    if not spec.missing_values:
        return cells
    values = parse_quantities(cells, spec).resolve_values(spec.decimal)
    return cells.mask(match_values(values, spec.missing_values))
