"""Locate the header and the data in a worksheet or a delimited file.

Titles, empty rows and margins, a units row and a totals row are removed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from stackcade.exceptions import InputError, format_value_list
from stackcade.tables.column_lookup import format_default_column_name, normalize_column_name
from stackcade.tables.parsing.text import convert_to_raw_text, is_number
from stackcade.tables.readers import limits
from stackcade.tables.readers.types import FileLayout, RawTable
from stackcade.tables.readers.units_row import starts_with_units

# A row's location for error messages, such as "line 7", and its cells. An empty cell is "".
LocatedRow = tuple[str, list[Any]]

# The header must be within this many rows of the first non-empty one.
HEADER_SEARCH_ROWS = 100
# Rows are converted to frames in chunks of this many cells, to bound the number of live Python
# objects.
CELLS_PER_CHUNK = 1_000_000
TOTALS_LABEL_PATTERN = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def extract_table(
    rows: Iterator[LocatedRow],
    layout: FileLayout,
    build_frame: Callable[[list[Any], int], pd.DataFrame],
) -> RawTable:
    """Return the table in `rows`, with a note for each kind of row that was skipped.

    `build_frame(cells, column_count)` converts cells in row-major order to a frame.
    """
    head = []
    for row in islice(
        dropwhile(lambda row: not _drop_empty_cells(row[1]), rows), HEADER_SEARCH_ROWS
    ):
        limits.check_column_count(len(_drop_empty_cells(row[1])))
        head.append(row)
    if not head:
        raise InputError("it is empty")
    non_empty_indices = [index for index, (_, cells) in enumerate(head) if _drop_empty_cells(cells)]
    non_empty_rows = [head[index][1] for index in non_empty_indices]
    first_index = non_empty_indices[_find_first_table_row(non_empty_rows, layout)]
    title = [cell for _, cells in head[:first_index] for cell in _drop_empty_cells(cells)]
    notes = [f"Text above the table was skipped: {format_value_list(title, 3)}."] if title else []

    first_row = head[first_index][1]
    has_header = layout.header is not False
    if has_header:
        header = [str(name).strip() for name in _convert_cells_to_text(first_row)]
    else:
        header = [""] * len(first_row)
    data_rows = head[first_index + has_header :]
    if (
        layout.header is None
        and not count_expected_names(first_row, layout)
        and _is_data_row(first_row, data_rows)
    ):
        raise InputError(
            f"its first row, {format_value_list(_convert_cells_to_text(first_row), 3)}, looks like "
            "data rather than column names. Specify --no-header or --header"
        )
    # A row may omit trailing unnamed columns, which occur if only the header ends in a separator.
    min_column_count = max(
        number for number, cell in enumerate(first_row, 1) if _drop_empty_cells([cell])
    )
    frames = []
    row_count = 0
    chunks = _iter_cell_chunks(chain(data_rows, rows), len(header), min_column_count)
    for chunk, chunk_row_count in chunks:
        frames.append(build_frame(chunk, len(header)))
        row_count += chunk_row_count
    body = pd.concat(frames, ignore_index=True)

    has_value = body != ""
    names = pd.Index(
        [name or format_default_column_name(number) for number, name in enumerate(header, 1)]
    )
    # Without a header, columns are identified by position, so empty ones are kept.
    is_kept = has_value.any().to_numpy() | np.array(
        [bool(name) or not has_header for name in header]
    )
    if names.has_duplicates:
        duplicates = format_value_list(names[names.duplicated()].unique())
        raise InputError(
            f"the header repeats {duplicates}; give each column a unique name, or pass --no-header "
            "if the first row is data"
        )
    body = body.set_axis(names, axis=1).loc[has_value.any(axis=1), is_kept]
    if row_count > len(body):
        notes.append(f"Empty rows were skipped: {row_count - len(body):,}.")
    if has_header and starts_with_units(body):
        units = format_value_list(_drop_empty_cells(body.iloc[0]), 3)
        notes.append(f"The row under the header was skipped as units: {units}.")
        body = body[1:]
    if _has_totals_row(body):
        totals = format_value_list(_drop_empty_cells(body.iloc[-1]), 3)
        notes.append(f"The last row was skipped as totals: {totals}.")
        body = body[:-1]
    return RawTable(body.reset_index(drop=True), tuple(notes), has_header=has_header)


def count_expected_names(cells: Sequence[Any], layout: FileLayout) -> int:
    """Return how many of `layout.expected_names` occur in the row `cells`."""
    if not layout.expected_names:
        return 0
    return len(
        set(map(normalize_column_name, layout.expected_names))
        & set(map(normalize_column_name, _convert_cells_to_text(cells)))
    )


def _convert_cells_to_text(cells: Sequence[Any]) -> list[str]:
    return [
        cell if isinstance(cell, str) else convert_to_raw_text(pd.Series([cell]))[0]
        for cell in cells
    ]


def _drop_empty_cells(cells: Iterable[Any]) -> list[Any]:
    return [cell for cell in cells if not isinstance(cell, str) or cell.strip()]


def _find_first_table_row(head: list[list[Any]], layout: FileLayout) -> int:
    """Return the index in `head` of the header or, if there is none, of the first data row."""
    name_counts = [count_expected_names(cells, layout) for cells in head]
    if max(name_counts):
        return int(np.argmax(name_counts))
    modal_length = pd.Series(map(len, head)).mode().max()
    if layout.header is False:
        # A data row may be nearly empty, so only a line without a separator is treated as a title.
        return next(
            index for index, cells in enumerate(head) if len(cells) > 1 or modal_length == 1
        )
    # A title has one or two values. The header has about as many as the densest row, although a
    # first column of row names may be unnamed.
    value_counts = np.array([len(_drop_empty_cells(cells)) for cells in head])
    has_unnamed_index = np.array([len(cells) == 2 and cells[0] == "" for cells in head])
    is_dense = (value_counts > value_counts.max() / 2) | has_unnamed_index
    is_candidate = is_dense & np.array([len(cells) >= modal_length - 1 for cells in head])
    index = int(np.argmax(is_candidate if is_candidate.any() else is_dense))
    # Skip rows of column groups or export metadata, which have fewer values than the header below
    # them.
    while (
        index + 2 < len(head)
        and value_counts[index] < value_counts[index + 1]
        and _is_header_of_numeric_columns(head[index + 1 :])
    ):
        index += 1
    return index


def _find_numeric_columns(rows: Sequence[Sequence[Any]]) -> list[int]:
    """Return the indices of the columns that are mostly numeric in the first 10 non-empty rows."""
    columns = zip_longest(*[cells for cells in rows if _drop_empty_cells(cells)][:10], fillvalue="")
    return [index for index, cells in enumerate(columns) if np.mean([*map(is_number, cells)]) > 0.5]


def _is_header_of_numeric_columns(rows: Sequence[Sequence[Any]]) -> bool:
    """Return whether `rows[0]` has distinct non-numeric names above two or more numeric columns."""
    names = _drop_empty_cells(rows[0])
    are_valid_names = len(set(names)) == len(names) and not any(map(is_number, names))
    return are_valid_names and len(_find_numeric_columns(rows[1:])) > 1


def _is_data_row(first_row: Sequence[Any], later_rows: Sequence[LocatedRow]) -> bool:
    """Return whether `first_row` has numbers in the numeric columns of `later_rows`.

    Numbers that increase in nearly equal steps, such as years or wavelengths, count as column names
    instead.
    """
    column_indices = [
        index
        for index in _find_numeric_columns([cells for _, cells in later_rows])
        if index < len(first_row)
    ]
    first_cells = _drop_empty_cells(first_row[index] for index in column_indices)
    if not first_cells or np.mean(list(map(is_number, first_cells))) < 0.8:
        return False
    numbers = pd.to_numeric(
        pd.Series(_convert_cells_to_text(first_cells)).str.replace(",", "."), errors="coerce"
    )
    steps = numbers.diff().dropna()
    return not (len(steps) and (steps > 0).all() and steps.max() < 1.5 * steps.min())


def _iter_cell_chunks(
    rows: Iterable[LocatedRow], column_count: int, min_column_count: int
) -> Iterator[tuple[list[Any], int]]:
    """Yield chunks of cells in row-major order, each with a row count that includes blank lines.

    Rows are padded or truncated to `column_count`. Raise `InputError` if a non-empty row has fewer
    than `min_column_count` cells, or a value beyond `column_count`.
    """
    chunk: list[Any] = []
    row_count = 0
    for location, cells in rows:
        row_count += 1
        if len(cells) != column_count:
            if _drop_empty_cells(cells[column_count:]) or (
                len(cells) < min_column_count and _drop_empty_cells(cells)
            ):
                raise InputError(
                    f"the first row has {column_count} fields, but {location}, which starts "
                    f"{format_value_list(cells[:3])}, has {len(cells)}; fix or remove that row"
                )
            if not _drop_empty_cells(cells):
                continue
            cells = (cells + [""] * column_count)[:column_count]
        chunk += cells
        if len(chunk) >= CELLS_PER_CHUNK:
            yield chunk, row_count
            chunk, row_count = [], 0
    yield chunk, row_count


def _has_totals_row(body: pd.DataFrame) -> bool:
    """Return whether the last row of `body` is a totals row.

    It must have numbers after a label like "Total" that no other row has.
    """
    if len(body) < 3:
        return False
    label, *totals = _drop_empty_cells(body.iloc[-1])
    is_totals_row = (
        isinstance(label, str)
        and TOTALS_LABEL_PATTERN.fullmatch(label)
        and all(map(is_number, totals))
    )
    return bool(is_totals_row) and not (body[:-1] == label).any(axis=None)
