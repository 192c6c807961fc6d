"""Read delimited text such as CSV, with separator detection and recovery from stray quotes."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stackcade.exceptions import InputError
from stackcade.tables.parsing.text import is_number
from stackcade.tables.readers import limits
from stackcade.tables.readers.header_detection import (
    HEADER_SEARCH_ROWS,
    LocatedRow,
    count_expected_names,
    extract_table,
)
from stackcade.tables.readers.types import FileLayout, RawTable

# A tie goes to the first. The comma is last, because names and values often contain commas.
SEPARATORS = "\t;|,"
SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# The separator is detected from about this many characters.
SEPARATOR_SAMPLE_CHARACTERS = 2**18


def read_delimited(text: str, layout: FileLayout) -> RawTable:
    """Parse `text` as a delimited table. The separator is detected unless `layout` specifies it."""
    csv.field_size_limit(limits.MAX_BYTES)
    lines = text.removesuffix("\n").split("\n")
    separator = layout.separator
    if declaration := re.fullmatch(r'"?sep=(.)"?\1*', lines[0]):  # Excel's separator declaration.
        separator, lines[0] = separator or declaration[1], ""
    if separator is None:
        line_count = text.count("\n", 0, SEPARATOR_SAMPLE_CHARACTERS)
        sample = lines[: np.clip(line_count, 5, HEADER_SEARCH_ROWS)]
        candidates = dict.fromkeys(layout.likely_separator + SEPARATORS)
        separator = max(
            candidates, key=lambda candidate: _score_separator(sample, candidate, layout)
        )
    separator = SEPARATOR_NAMES.get(separator.lower(), separator)
    if len(separator) != 1:
        raise InputError(f"--separator must be one character, `tab` or `space`, got {separator!r}")
    if separator == " ":
        lines = [line.strip() for line in lines]
    else:
        limits.check_cell_count(text.count(separator))
    return replace(
        extract_table(_iter_rows(lines, separator), layout, build_text_frame), separator=separator
    )


def build_text_frame(cells: list[str], column_count: int) -> pd.DataFrame:
    """Return a frame of stripped strings from `cells`, which are in row-major order."""
    trimmed = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
    columns = {
        index: trimmed.take(np.arange(index, len(cells), column_count))
        for index in range(column_count)
    }
    return pd.DataFrame({index: pd.array(column, "str") for index, column in columns.items()})


def _score_separator(
    sample: Sequence[str], separator: str, layout: FileLayout
) -> tuple[int, int, float]:
    """Return a sort key for `separator` on the lines of `sample`. Higher is better.

    The key has the number of expected column names found, the number of rows of equal width, and
    the fraction of numeric cells in the last row.
    """
    rows = []
    with suppress(InputError):  # The sample may end within a quoted cell.
        for _, cells in _iter_rows(sample, separator):
            if any(cells):
                rows.append(cells)
    if not rows:
        return 0, 0, 0
    name_count, header = max(
        ((count_expected_names(row, layout), row) for row in rows), key=lambda pair: pair[0]
    )
    row_counts_by_width = Counter(len(cells) for cells in rows if len(cells) > 1 or name_count)
    consistent_row_count = (
        row_counts_by_width[len(header)]
        if name_count
        else max(row_counts_by_width.values(), default=0)
    )
    return (
        name_count,
        consistent_row_count,
        float(np.mean(list(map(is_number, islice(rows[-1], 100))))),
    )


def _iter_rows(lines: Sequence[str], separator: str) -> Iterator[LocatedRow]:
    """Yield the location and the cells of each row. A quoted cell may span several lines."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    column_count = 0  # The width of the most recent single-line row.
    while (start := reader.line_num) < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        end = reader.line_num
        if end == start + 1:
            cells = _split_line(lines[start], separator) if cells is None else cells
            column_count = len(cells)
            yield f"line {end}", cells
        elif cells is None:
            raise InputError(
                f"line {start + 1} has an unclosed quote, which extends to line {end}; remove it"
            )
        elif _has_separate_rows(lines[start:end], separator, max(column_count, len(cells))):
            raise InputError(
                f"a quote opens on line {start + 1} and closes on line {end}, which merges those "
                "rows into one cell; remove both quotes"
            )
        else:
            multiline_reader = csv.reader(["\n".join(lines[start:end])], reader.dialect)
            yield f"the row on lines {start + 1} to {end}", next(multiline_reader)


def _split_line(line: str, separator: str) -> list[str]:
    """Split `line` into cells. A quote that does not enclose an entire cell is literal text."""
    escaped = re.escape(separator)
    field_pattern = rf'(?:^|{escaped}) *(?:"((?:[^"]|"")*+)" *(?={escaped}|$)|([^{escaped}]*))'
    return [
        quoted.replace('""', '"') or unquoted
        for quoted, unquoted in re.findall(field_pattern, f" {line}")
    ]


def _has_separate_rows(lines: Sequence[str], separator: str, column_count: int) -> bool:
    """Return whether `lines` are rows joined by stray quotes, rather than one multi-line row."""
    rows = [_split_line(line, separator) for line in lines if line.strip()]
    first, last = rows[0], rows[-1]
    if np.mean([len(cells) == column_count for cells in rows]) < 0.8:
        return False
    has_aligned_numbers = any(
        is_number(first_cell) and is_number(last_cell)
        for first_cell, last_cell in zip(first, last, strict=False)
    )
    return has_aligned_numbers or (column_count - 1) * len(rows) >= 4
