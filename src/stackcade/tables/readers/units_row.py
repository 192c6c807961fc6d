"""Detect a row of units between a table's header and its data."""

import re

import numpy as np
import pandas as pd

from stackcade.tables.parsing.affixes import CURRENCY
from stackcade.tables.parsing.durations import get_unit_seconds
from stackcade.tables.parsing.text import convert_to_raw_text, drop_missing_values, is_number

SAMPLE_ROW_COUNT = 10
# The digits that a unit can have, as in `m3`, `s-1`, `1/min`, `10^9/L` and `g/100g`.
_UNIT_DIGITS = re.compile(r"(?<=[^\W\d])\^?-?[1-3](?!\d)|\b1/(?=\D)|10[\^*]\d+|(?:/|per )10+")
_UNIT = re.compile(
    rf"[\[(].+[\])]|[^\s/]+/[^\s/]+|.*[°%‰²³µμΩ].*|{CURRENCY}|[hkMGmcdn]?(?:m[23]?|g|l|L|Pa|Wh?|V|A"
    r"|N|J|Hz|B|bar|mol|cal)|(?i:deg.*|k|c|f|ft|in|lbs?|oz|mi|mph|kph|psi|rpm|bpm|pp[mb]|db|mmhg"
    r"|percent|count|(?:kilo|centi|milli)?(?:gram|metre|meter|litre|liter)s?|dollars?|euros?"
    r"|[ymd]{2,4}[-./][ymd]{2}[-./][ymd]{2,4}.*|hh:mm.*)"
)


def starts_with_units(body: pd.DataFrame) -> bool:
    """Return whether the first row of `body` has the units of its columns, and is not data.

    The row must have no numbers and no value that recurs in its column. Above the numeric columns,
    it must have a recognized unit or two distinct tokens: one token may be a missing-value marker.
    """
    if len(body) < 2 or any(map(_has_number, body.iloc[0])):
        return False
    tokens = drop_missing_values(body.iloc[0])
    if any(
        (convert_to_raw_text(body[name].iloc[1:]) == token).any() for name, token in tokens.items()
    ):
        return False
    sample = body.iloc[1 : 1 + SAMPLE_ROW_COUNT]
    numeric_column_tokens = set()
    for name, token in tokens.items():
        cells = sample[name].loc[drop_missing_values(sample[name]).index]
        if cells.empty or np.mean([*map(_has_number, cells)]) <= 0.5:
            continue
        if _UNIT.fullmatch(token) or get_unit_seconds(token):
            return True
        if any(map(is_number, cells)):
            numeric_column_tokens.add(token.lower())
    return len(numeric_column_tokens) > 1


def _has_number(cell: object) -> bool:
    return not isinstance(cell, str) or bool(re.search(r"\d", _UNIT_DIGITS.sub("", cell)))
