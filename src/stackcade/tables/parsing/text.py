"""Normalize cells as text, and recognize missing values and booleans."""

import re

import pandas as pd
from pandas.api.types import is_float_dtype

# These denote a missing value in any column.
MISSING_VALUE_TOKENS = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
# These denote a missing value in a numeric or date column, ignoring case. In a text column, "None"
# or "-" can be a category.
MISSING_NUMBER_PATTERN = (
    r"[-–—_.?*/]*|#.*[!?]|#?n/?a|<na>|\\n|na[nt]|n\.[ad]\.?|null|nil|none|missing|unknown"
    r"|[-+−]?(inf|infinity|∞)"
)
BOOLEAN_TOKEN_VALUES = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], 1.0)
BOOLEAN_TOKEN_VALUES |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], 0.0)

_NUMBER_PATTERN = re.compile(r"\s*[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


def is_number(cell: object) -> bool:
    """Return whether `cell` looks like a number. This is a fast heuristic for layout detection."""
    return (
        bool(_NUMBER_PATTERN.fullmatch(cell))
        if isinstance(cell, str)
        else type(cell) in (int, float)
    )


def convert_to_raw_text(column: pd.Series) -> pd.Series:
    """Return `column` as strings. The float 1.0 becomes "1", as a spreadsheet displays it."""
    text = column.astype("str")
    if column.dtype == object:
        return text.mask(column.map(type).isin([float]), text.str.removesuffix(".0"))
    return text.str.removesuffix(".0") if is_float_dtype(column) else text


def normalize_text(column: pd.Series) -> pd.Series:
    """Return `column` as stripped strings, with null for `MISSING_VALUE_TOKENS`."""
    text = convert_to_raw_text(column).str.strip()
    return text.mask(text.isin(MISSING_VALUE_TOKENS))


def drop_missing_values(column: pd.Series) -> pd.Series:
    """Return the normalized text of `column`, without the missing values of a numeric column."""
    text = normalize_text(column).dropna()
    return text[~text.str.fullmatch(f"(?:{MISSING_NUMBER_PATTERN})", case=False)]


def normalize_categories(column: pd.Series) -> pd.Series:
    """Return `column` as lower-case NFKC text, with "" for missing values."""
    codes, distinct = column.factorize(use_na_sentinel=False)
    normalized = normalize_text(pd.Series(distinct)).str.normalize("NFKC").str.lower().fillna("")
    return normalized.take(codes).set_axis(column.index)


def is_boolean_column(categories: pd.Series) -> bool:
    """Return whether non-missing `categories` are all boolean tokens, with both true and false."""
    booleans = categories[categories != ""].drop_duplicates().map(BOOLEAN_TOKEN_VALUES)
    return booleans.notna().all() and booleans.nunique() == 2
