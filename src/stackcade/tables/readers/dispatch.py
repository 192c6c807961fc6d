"""Detect a file's compression, encoding and format, and call the matching reader."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import charset_normalizer

from stackcade.exceptions import InputError, format_value_list
from stackcade.tables.readers import limits
from stackcade.tables.readers.arff import ARFF_START_PATTERN, read_arff
from stackcade.tables.readers.delimited import read_delimited
from stackcade.tables.readers.excel import read_workbook
from stackcade.tables.readers.parquet import read_parquet
from stackcade.tables.readers.svmlight import SVMLIGHT_START_PATTERN, read_svmlight
from stackcade.tables.readers.types import FileLayout, RawTable
from stackcade.tables.schema import Schema

# The first encoding that decodes the file is used. charset_normalizer's own ranking mistakes
# numbers with a Unicode minus for Windows-1252, and short Western text for Baltic or Czech.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DECOMPRESSORS_BY_MAGIC: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
ZIP_MAGIC, XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A zip archive with one of these members is a workbook.
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}


def read_table(path: Path, layout: FileLayout | None = None) -> RawTable:
    """Read a CSV, TSV, Parquet, Excel, ARFF or svmlight file, which may be compressed.

    The format is detected from the content. Every failure raises a one-line `InputError`.
    """
    try:
        limits.check_byte_count(path.stat().st_size)
        with path.open("rb") as file:
            content = _decompress_content(_read_limited_bytes(file))
        table = _parse_content(content, layout or FileLayout())
        limits.check_table_shape(*table.cells.shape)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # Each format's library has its own exception types.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from error
    return table


def read_table_with_schema(
    path: Path, schema: Schema, separator: str | None = None, header: bool | None = None
) -> RawTable:
    """Read a file that has new rows of the table that `schema` describes.

    A file without a header must have the training file's columns in order, with or without the
    target.
    """
    names = [spec.name for spec in schema.readings]
    if header is None and not schema.header:
        header, separator = False, separator or schema.separator or None
    expected_names = () if header is False else names
    table = read_table(path, FileLayout(separator, header, expected_names, schema.separator))
    if table.has_header:
        return table
    feature_names = [spec.name for spec in schema.readings if spec.kind != "target"]
    for candidate_names in (names, feature_names):
        if len(candidate_names) == table.cells.shape[1]:
            return replace(table, cells=table.cells.set_axis(candidate_names, axis=1))
    raise InputError(
        f"{path} has no header, so it must have the training file's column count: {len(names)}, "
        f"or {len(feature_names)} without the target. It has {table.cells.shape[1]}; check "
        "--separator."
    )


def _read_limited_bytes(stream: IO[bytes]) -> bytes:
    """Read `stream` to its end, or raise `InputError` once it exceeds `limits.MAX_BYTES`."""
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        limits.check_byte_count(content.tell())
    return content.getvalue()


def _decompress_content(content: bytes) -> bytes:
    """Return `content` decompressed. A workbook, which is also a zip archive, is unchanged."""
    for magic, opener in DECOMPRESSORS_BY_MAGIC.items():
        if re.match(magic, content):
            return _read_limited_bytes(opener(io.BytesIO(content)))
    if not content.startswith(ZIP_MAGIC):
        return content
    archive = ZipFile(io.BytesIO(content))
    limits.check_byte_count(sum(member.file_size for member in archive.infolist()))
    if WORKBOOK_MEMBERS & set(archive.namelist()):
        return content
    # Skip directories, and the hidden files that macOS adds.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    if len(names) != 1:
        raise InputError(
            "the archive must contain exactly one file, but contains "
            f"{format_value_list(names) or 'none'}"
        )
    return archive.read(names[0])


def _parse_content(content: bytes, layout: FileLayout) -> RawTable:
    if content.startswith(b"PAR1"):
        return read_parquet(content)
    if content.startswith((ZIP_MAGIC, XLS_MAGIC)):
        return read_workbook(content, layout)
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10)
    decoded = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError("it contains NUL bytes, or is not text in UTF-8, UTF-16 or Windows-1252")
    text = str(decoded).replace("\r\n", "\n").replace("\r", "\n")
    if ARFF_START_PATTERN.search(text, endpos=2**18):
        table = read_arff(text)
    elif SVMLIGHT_START_PATTERN.match(text, endpos=2**18):
        table = read_svmlight(text)
    else:
        table = read_delimited(text, layout)
    if decoded.encoding == "cp1252":
        note = "The file is not Unicode, and was read as Windows-1252."
        return replace(table, notes=(note, *table.notes))
    return table
