"""Look up a table's columns by name."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd

from stackcade.exceptions import InputError, format_value_list


def format_default_column_name(column_number: int) -> str:
    """Return the name of an unnamed column. `column_number` is 1-based."""
    return f"column {column_number}"


def normalize_column_name(name: object) -> str:
    """Return `name` NFKC-normalized and case-folded, without whitespace or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def resolve_column_names(available: Iterable[str], requested: Iterable[str]) -> list[str]:
    """Return the name in `available` that matches each name in `requested`, or raise `InputError`.

    An exact match takes precedence over a match of normalized names. A number such as "3" also
    matches the default name "column 3".
    """
    exact_names = dict.fromkeys(available)
    names_by_key = {normalize_column_name(name): name for name in exact_names}
    resolved, missing = [], []
    for name in requested:
        key = normalize_column_name(name)
        if key.isdecimal() and key not in names_by_key:
            key = normalize_column_name(format_default_column_name(int(key)))
        if name in exact_names or key in names_by_key:
            resolved.append(name if name in exact_names else names_by_key[key])
        else:
            missing.append(name)
    if not missing:
        return resolved
    unmatched_names = {key: name for key, name in names_by_key.items() if name not in resolved}
    close_matches = difflib.get_close_matches(
        normalize_column_name(missing[0]), unmatched_names, n=1, cutoff=0.7
    )
    hint = (
        f"Did you mean {unmatched_names[close_matches[0]]!r}?"
        if close_matches
        else f"Its columns are {format_value_list(exact_names)}."
    )
    raise InputError(f"The table has no column {format_value_list(missing)}. {hint}")


def select_columns(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the columns of `cells` that match `names`, in that order and with those names."""
    return cells[resolve_column_names(cells.columns, names)].set_axis(list(names), axis=1)
