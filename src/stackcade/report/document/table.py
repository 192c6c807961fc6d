"""The table model of the report, and CSV output that is safe to open in a spreadsheet."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

# Spreadsheets evaluate a cell with one of these prefixes as a formula, unless it is a number.
SPREADSHEET_FORMULA_PATTERN = re.compile(r"(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")


@dataclass(frozen=True)
class TableCell:
    """Cell `text`, with an optional smaller `note` below it and a `link` to an anchor.

    `tone` is "good", "mixed", "bad" or "muted". It sets only the colour, so `text` must carry the
    meaning. A row whose first cell has the tone "heading" is a heading for the following rows. In
    HTML, a bar of relative length `bar` (0 to 1) follows the text.
    """

    text: str
    note: str = ""
    link: str = ""
    tone: str = ""
    bar: float | None = None

    def __str__(self) -> str:
        return f"{self.text} ({'; '.join(self.note.splitlines())})" if self.note else self.text


@dataclass(frozen=True)
class Table:
    """A table of strings or `TableCell`s in `display_frame`, and optionally the unrounded `data`.

    With `is_prose`, the text wraps, and the rows become cards on a narrow screen. With
    `is_collapsed`, the table expands on a click. `column_widths` are relative widths for the PDF.
    """

    name: str
    caption: str
    display_frame: pd.DataFrame
    data: pd.DataFrame | None = None
    is_prose: bool = False
    is_collapsed: bool = False
    column_widths: tuple[float, ...] = ()

    @property
    def rows(self) -> list[list[TableCell]]:
        return [
            [_convert_to_cell(value) for value in row]
            for row in self.display_frame.to_numpy(dtype=object)
        ]


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` to `path` without its index, escaping text that looks like a formula."""
    escaped = frame.map(_escape_spreadsheet_formula).rename(columns=_escape_spreadsheet_formula)
    escaped.to_csv(path, index=False, float_format="%.8g", lineterminator="\n")


def _convert_to_cell(value: object) -> TableCell:
    if isinstance(value, TableCell):
        return value
    return TableCell("–", tone="muted") if pd.isna(value) else TableCell(str(value))


def _escape_spreadsheet_formula(value: object) -> object:
    if not isinstance(value, str | TableCell):
        return value
    text = str(value)
    return f"'{text}" if SPREADSHEET_FORMULA_PATTERN.match(text) else text
