"""Formats tables and quantities as Markdown."""

import math
from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table without the columns whose cells are all empty, or "" if it has no rows."""
    rows = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    columns = [
        (title, "---", *cells) for title, *cells in zip(header, *rows, strict=True) if any(cells)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def format_number(value: float) -> str:
    """Format a positive `value` with at least three significant digits and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def format_seconds(seconds: float) -> str:
    return f"{format_number(seconds)} s" if seconds >= 1 else f"{format_number(1000 * seconds)} ms"


def format_megabytes(byte_count: float) -> str:
    return f"{byte_count / 1e6:,.{0 if byte_count >= 1e6 else 1}f} MB"


def format_shape(shape: Sequence[int]) -> str:
    return f"{shape[0]:,} × {shape[1]:,}"
