"""The options and the result of the file readers."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from stackcade.tables.column_lookup import select_columns


@dataclass(frozen=True)
class FileLayout:
    """Known properties of a worksheet or a delimited file. The reader detects those that are None.

    `expected_names` are column names that the header should have. They distinguish it from a title,
    so that header detection does not depend on the data rows. `likely_separator` is tried first.
    """

    separator: str | None = None
    header: bool | None = None
    expected_names: Sequence[str] = ()
    likely_separator: str = ""


@dataclass(frozen=True)
class RawTable:
    """A file's unparsed cells: raw text, or numbers and dates if the format has such types.

    `notes` describe what the reader skipped. `declared_text_columns` are the columns that the file
    declares as text. If `is_sparse`, the file omits columns that are all zero.
    """

    cells: pd.DataFrame
    notes: tuple[str, ...] = ()
    declared_text_columns: tuple[str, ...] = ()
    separator: str = ""
    has_header: bool = True
    is_sparse: bool = False

    def get_columns(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the columns that match `names`. Columns that a sparse file omits are zeros."""
        if self.is_sparse:
            omitted = [name for name in names if name.isdigit() and name not in self.cells]
            cells = self.cells.reindex(columns=[*self.cells, *omitted], fill_value=0.0)
            return select_columns(cells, names)
        return select_columns(self.cells, names)
