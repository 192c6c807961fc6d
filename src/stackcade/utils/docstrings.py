"""Docstring templates, which let estimators share their parameter and attribute descriptions.

A package keeps one table of numpydoc entries, and decorates each estimator with it:

    _ENTRIES = parse_docstring_entries('''
    C : float
        Regularization parameter.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    ''')

    def expand_docstring_entries[Estimator: type](cls: Estimator) -> Estimator:
        return expand_docstring(cls, _ENTRIES)

In the estimator's docstring, under a "Parameters" or "Attributes" heading:

| Line           | Is replaced by                                                      |
|----------------|---------------------------------------------------------------------|
| `@ C classes_` | The entries with these keys                                         |
| `@ *`          | The entry of each constructor parameter, in the signature's order   |

An entry omits its parameter's default, which is read from the signature. Other lines are kept, so
a docstring may also have entries that are specific to its class.
"""

import inspect
import re
from collections.abc import Mapping

_ALL_PARAMETERS = "*"


def parse_docstring_entries(text: str) -> dict[str, str]:
    """Split unindented numpydoc `text` into entries, keyed by the first name in each header."""
    entries = re.findall(r"^\S.*(?:\n .*)*", text, re.MULTILINE)
    return {_get_entry_name(entry): entry for entry in entries}


def expand_docstring[Estimator: type](cls: Estimator, entries: Mapping[str, str]) -> Estimator:
    """Replace each `@` line of the docstring of `cls` with `entries`, and return `cls`.

    Raise KeyError for a key, or with `@ *` a parameter, that has no entry.
    """
    if cls.__doc__ is None:  # `python -OO` strips docstrings.
        return cls
    parameters = inspect.signature(cls).parameters

    def format_entry(key: str) -> str:
        header, newline, description = entries[key].partition("\n")
        parameter = parameters.get(_get_entry_name(header))
        if parameter is not None and parameter.default is not parameter.empty:
            header += f", default={parameter.default!r}"
        return header + newline + description

    def expand_line(line: re.Match[str]) -> str:
        keys = parameters if line[1] == _ALL_PARAMETERS else line[1].split()
        return "\n".join(map(format_entry, keys))

    cls.__doc__ = re.sub(r"^@ (.*)", expand_line, inspect.cleandoc(cls.__doc__), flags=re.MULTILINE)
    return cls


def _get_entry_name(entry: str) -> str:
    return re.split("[ ,]", entry, maxsplit=1)[0]
