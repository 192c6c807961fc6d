"""Read Excel and OpenDocument workbooks."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stackcade.exceptions import InputError
from stackcade.tables.readers import limits
from stackcade.tables.readers.header_detection import extract_table
from stackcade.tables.readers.types import FileLayout, RawTable


def read_workbook(content: bytes, layout: FileLayout) -> RawTable:
    """Read the largest visible worksheet of the workbook `content`. Cells keep their types."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [
        workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if not sheets:
        raise InputError("it has no visible sheet")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    limits.check_column_count(sheet.width)
    limits.check_cell_count(sheet.height * sheet.width)
    rows = ((f"row {row_number}", cells) for row_number, cells in enumerate(sheet.to_python(), 1))
    table = extract_table(rows, layout, _build_object_frame)
    notes = table.notes
    if len(workbook.sheet_names) > 1:
        notes = (f"The largest visible worksheet was read: {sheet.name!r}.", *notes)
    return replace(table, cells=table.cells.mask(table.cells == "").infer_objects(), notes=notes)


def _build_object_frame(cells: list[Any], column_count: int) -> pd.DataFrame:
    trimmed = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    return pd.DataFrame(np.array(trimmed, dtype=object).reshape(-1, column_count), dtype=object)
