"""The papers' published tables and our notes on them, loaded from config/published/."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
import yaml

# Table 5 counts 8 bytes for a parameter, and its "Megabytes" are MiB.
MIB_PER_PARAMETER = 8 / 2**20


@dataclass(frozen=True)
class PaperNote:
    """An ambiguity or erratum in a paper (`point`), and how this study resolves it (`choice`)."""

    paper: str
    where: str
    point: str
    choice: str
    inferred: bool = False


@dataclass(frozen=True)
class PublishedValues:
    """The published `tables` as text, keyed by file stem, and the `notes` on the papers."""

    tables: dict[str, pd.DataFrame]
    notes: list[PaperNote]

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        notes = yaml.safe_load((directory / "notes.yaml").read_text(encoding="utf-8"))
        tables = {}
        for path in directory.glob("*.csv"):
            tables[path.stem] = pd.read_csv(path, dtype=str, index_col=0, keep_default_na=False)
        return cls(tables, [PaperNote(**note) for note in notes])

    @property
    def datasets(self) -> list[str]:
        return list(self.tables["table1"].index)

    @property
    def elm_methods(self) -> list[str]:
        return list(self.tables["table2"].index)

    @property
    def sample_sizes(self) -> list[int]:
        return [int(size) for size in self.tables["chart1"].index]

    def get_cell_text(self, table: str, row: str | int, column: str) -> str:
        """Return a cell as published, or an empty string if the paper has no such cell."""
        return self.tables.get(table, pd.DataFrame()).get(column, {}).get(str(row), "")

    def get_cell_value(self, table: str, row: str | int, column: str) -> float:
        """Return a cell's mean, or NaN if it is absent. Chart percentages become fractions."""
        mean = float(self.get_cell_text(table, row, column).partition("±")[0] or math.nan)
        return mean / 100 if table.startswith("chart") else mean

    def get_cell_deviation(self, table: str, row: str | int, column: str) -> float:
        """Return the standard deviation after the "±" in a cell, or 0 if it has none."""
        return float(self.get_cell_text(table, row, column).partition("±")[2] or 0)
