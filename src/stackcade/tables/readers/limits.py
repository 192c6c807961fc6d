"""Size limits of a table. Each reader checks them before it allocates the table."""

from stackcade.exceptions import InputError

MAX_BYTES = 2**30
MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"its size exceeds the limit of {MAX_BYTES / 2**30:g} GiB")


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"it has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise InputError(f"it exceeds the limit of {MAX_CELLS:,} cells")


def check_table_shape(row_count: int, column_count: int) -> None:
    if not row_count:
        raise InputError("it has no rows of data")
    check_column_count(column_count)
    check_cell_count(row_count * column_count)
