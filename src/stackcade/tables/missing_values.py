"""The options `--missing-value` and `--real-value`, and the messages that recommend them."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from stackcade.exceptions import InputError, format_value_list
from stackcade.tables.column_lookup import resolve_column_names
from stackcade.tables.parsing.numbers import ParsedNumbers
from stackcade.tables.sentinels import find_sentinels, format_number

NumbersByColumn = dict[str, tuple[float, ...]]


def parse_number_options(
    entries: Sequence[str | float], column_names: Sequence[str], option: str
) -> NumbersByColumn:
    """Parse the `entries` of the command-line `option` into the numbers for each column.

    An entry is `COLUMN=NUMBER`, or `NUMBER` for all of `column_names`.
    """
    numbers: NumbersByColumn = dict.fromkeys(column_names, ())
    for entry in entries:
        column, _, text = str(entry).rpartition("=")
        [number] = ParsedNumbers.from_column(pd.Series([text])).resolve_values(".").tolist()
        if np.isnan(number):
            raise InputError(f"{option} must be NUMBER or COLUMN=NUMBER, got {entry!r}.")
        for name in resolve_column_names(column_names, [column]) if column else column_names:
            numbers[name] += (number,)
    return numbers


def check_target_sentinels(y: pd.Series, target: str, real_values: Collection[float]) -> None:
    """Raise `InputError` if the targets `y` include a suspected missing-value code, such as −999.

    Numbers in `real_values` are accepted.
    """
    sentinels = find_sentinels(ParsedNumbers.from_column(y).resolve_values("."), real_values)
    if not sentinels:
        return
    numbers = [format_number(value) for value in sentinels]
    missing_options, real_options = (
        " ".join(f"{option} {shlex.quote(f'{target}={number}')}" for number in numbers)
        for option in ("--missing-value", "--real-value")
    )
    raise InputError(
        f"The target {target!r} is {' or '.join(numbers)} in {sum(sentinels.values()):,} of "
        f"{len(y):,} rows, which looks like a code for a missing value. Use {missing_options} to "
        f"drop those rows, or {real_options} to fit them. Without a column name, either option "
        "applies to all columns."
    )


def describe_feature_sentinels(values: pd.DataFrame, real_values: NumbersByColumn) -> list[str]:
    """Return a note for each suspected missing-value code in the numeric columns of `values`.

    Numbers in `real_values` are accepted.
    """
    column_names = defaultdict(list)
    for name, column in values.select_dtypes("float").items():
        for sentinel in find_sentinels(column.to_numpy(), real_values[name]):
            column_names[format_number(sentinel)].append(name)
    return [
        f"{number} looks like a code for a missing value, but is read as a number in "
        f"{format_value_list(names)}. --missing-value {number} marks it as missing, and "
        f"--real-value {number} as real."
        for number, names in column_names.items()
    ]
