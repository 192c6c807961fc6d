"""Exceptions for invalid user input, and formatting for their messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """Invalid user input. The message is one line, which the command line prints."""


class EmptyColumnError(InputError):
    """A column that had no missing values in training has no values in new data."""


def format_value_list(values: Iterable[object], limit: int = 8) -> str:
    """Return the first `limit` of `values`, quoted and truncated, and the count of the others."""
    quoted = [repr(str(value)[:60]) for value in values]
    suffix = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + suffix
