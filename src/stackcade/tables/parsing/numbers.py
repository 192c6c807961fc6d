"""Parse formatted numbers with a decimal point or a decimal comma."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from stackcade.tables.parsing.affixes import strip_affixes
from stackcade.tables.parsing.text import normalize_text

OPPOSITE_SEPARATOR = {".": ",", ",": "."}
FORMATTING_CHARACTER_PATTERN = "[ '’$€£¥%]"
# Accounting notation writes −5 as (5), and some exports write it as 5-.
ACCOUNTING_NEGATIVE_PATTERN = r"^\((.*)\)$|^(.*)-$"
# {0} is the thousands separator, {1} the decimal separator, and {2} an optional alternative for
# Indian digit grouping.
NUMBER_PATTERN_TEMPLATE = (
    r"[-+]?((\d+|[1-9]\d{{0,2}}([{0}]\d{{3}})+{2})([{1}]\d*)?|[{1}]\d+)([eE][-+]?\d+)?"
)
NUMBER_PATTERNS = {
    ".": NUMBER_PATTERN_TEMPLATE.format(",", ".", r"|[1-9]\d?(,\d\d)+,\d{3}"),
    ",": NUMBER_PATTERN_TEMPLATE.format(".", ",", ""),
}


@dataclass(frozen=True)
class ParsedNumbers:
    """A column's values under each decimal separator, with NaN where there is no finite value.

    Most cells don't depend on the choice: 12 has the same value under both separators, and 0,5 is
    valid under only one. A cell such as 1.234 is *ambiguous*: it is valid under both, with
    different values.
    """

    values_by_separator: dict[str, np.ndarray]

    @classmethod
    def from_column(cls, column: pd.Series, unit: str = "", notation: str = "plain") -> Self:
        """Parse `column`. A numeric cell keeps its value, and a text cell may end in `unit`.

        `notation` is "plain", "amount" or "magnitude", as in `ColumnSpec`.
        """
        if is_numeric_dtype(column) and not is_bool_dtype(column):
            values_by_separator = dict.fromkeys(
                OPPOSITE_SEPARATOR, column.to_numpy(float, na_value=np.nan)
            )
        else:
            text = normalize_text(column)
            values_by_separator = _parse_with_both_separators(
                text.str.removesuffix(unit) if unit else text, unit, notation
            )
        if column.dtype == object:
            is_numeric_cell = np.array(
                [isinstance(cell, Number) and not isinstance(cell, bool) for cell in column]
            )
            values = column.where(is_numeric_cell).to_numpy(float, na_value=np.nan)
            values_by_separator = {
                separator: np.where(is_numeric_cell, values, parsed)
                for separator, parsed in values_by_separator.items()
            }
        return cls(
            {
                separator: np.where(np.isfinite(parsed), parsed, np.nan)
                for separator, parsed in values_by_separator.items()
            }
        )

    def resolve_values(self, decimal: str) -> np.ndarray:
        """Return the value of each row, using the separator `decimal` for ambiguous cells."""
        preferred = self.values_by_separator[decimal]
        return np.where(
            np.isnan(preferred), self.values_by_separator[OPPOSITE_SEPARATOR[decimal]], preferred
        )

    @property
    def ambiguous_mask(self) -> np.ndarray:
        return np.abs(self.values_by_separator["."] - self.values_by_separator[","]) > 0

    @property
    def point_minus_comma_count(self) -> int:
        """The number of cells valid with a decimal point, minus the number valid with a comma."""
        return int(
            np.isnan(self.values_by_separator[","]).sum()
            - np.isnan(self.values_by_separator["."]).sum()
        )

    @property
    def detected_separator(self) -> str:
        """The decimal separator under which more cells are valid, or "" in a tie."""
        return {1: ".", -1: ",", 0: ""}[int(np.sign(self.point_minus_comma_count))]


def find_common_decimal_separator(columns: Iterable[ParsedNumbers]) -> str:
    """Return the separator detected in `columns`, or "" if none or both are detected."""
    separators = {column.detected_separator for column in columns} - {""}
    return separators.pop() if len(separators) == 1 else ""


def _parse_with_both_separators(text: pd.Series, unit: str, notation: str) -> dict[str, np.ndarray]:
    with suppress(pa.ArrowInvalid):  # Fast path: unformatted numbers need no regex parsing.
        values = _cast_to_floats(text)
        has_point = text.str.contains(".", regex=False).to_numpy(bool)
        is_grouped = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}").to_numpy(bool)
        grouped_values = np.round(1000 * np.where(is_grouped, values, np.nan))
        return {".": values, ",": np.where(has_point, grouped_values, values)}
    codes, distinct = text.factorize(use_na_sentinel=False)
    stripped, multipliers = pd.Series(distinct), np.ones(len(distinct))
    if notation != "plain":
        stripped, multipliers = strip_affixes(stripped, unit, notation == "magnitude")
    stripped = stripped.str.normalize("NFKC").str.replace(
        FORMATTING_CHARACTER_PATTERN, "", regex=True
    )
    stripped = stripped.str.replace("−", "-").str.replace(
        ACCOUNTING_NEGATIVE_PATTERN, r"-\1\2", regex=True
    )
    return {
        separator: (_parse_with_separator(separator, stripped) * multipliers)[codes]
        for separator in OPPOSITE_SEPARATOR
    }


def _parse_with_separator(separator: str, text: pd.Series) -> np.ndarray:
    matching_text = text.where(text.str.fullmatch(NUMBER_PATTERNS[separator]))
    return _cast_to_floats(
        matching_text.str.replace(OPPOSITE_SEPARATOR[separator], "").str.replace(separator, ".")
    )


def _cast_to_floats(text: pd.Series) -> np.ndarray:
    return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
