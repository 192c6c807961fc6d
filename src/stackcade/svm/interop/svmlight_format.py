"""LIBSVM's svmlight text format: each row has leading numbers, then `index:value` pairs.

In a data file the one leading number is the label. In a model file they are a support vector's
coefficients. A matrix's column index equals the index in the file, so column 0 is usually empty.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TextIO

import numpy as np
import scipy.sparse as sp

MAX_FILE_BYTES = 2**34
MAX_LINE_LENGTH = 2**26
MAX_INTEGER = 2**31 - 1  # LIBSVM's indices and class labels have the C type `int`.

NUMBER_PATTERN = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_INDEX_VALUE_PATTERN = rf"\+?+[0-9]++:[ \t]*+{NUMBER_PATTERN}"
_IGNORED_TEXT_PATTERN = re.compile(r"#.*|[ \t]qid:[ \t]*+[0-9]++(?=\s)")
_CHARACTERS_PER_CHUNK = 2**20
_NUMBERS_PER_CHUNK = 2**18


class LibsvmFormatError(ValueError):
    """A malformed file. The message is a clause that follows "Cannot read <path>: "."""


@dataclass(frozen=True)
class SvmlightRows:
    """The parsed rows of a data file, or the support vectors of a model file."""

    leading_values: np.ndarray  # (n_rows, leading_count)
    X: sp.csr_array  # (n_rows, highest index + 1)
    has_final_newline: bool  # If False, the last line may be truncated.


@contextmanager
def open_libsvm_file(path: str | Path) -> Iterator[TextIO]:
    """Open `path` as text. Re-raise a `LibsvmFormatError` as a `ValueError` that names `path`."""
    try:
        _check_file_size(Path(path).stat().st_size)
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            yield file
    except LibsvmFormatError as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None


def read_data_file(path: str | Path) -> tuple[sp.csr_array, np.ndarray]:
    """Return X and y of the data file at `path`."""
    with open_libsvm_file(path) as file:
        rows = read_svmlight_rows(file, leading_count=1)
        if not len(rows.leading_values):
            raise LibsvmFormatError("it has no rows")
    return rows.X, rows.leading_values[:, 0]


def read_line(file: TextIO, line_number: int, prefix: str = "") -> str:
    """Return `prefix` plus the rest of the current line. `line_number` is for error messages."""
    line = prefix + file.readline(MAX_LINE_LENGTH + 1)
    if "\0" in line:
        raise LibsvmFormatError("it is not plain text. Decompress it, or save it as UTF-8")
    if len(line) > MAX_LINE_LENGTH:
        raise LibsvmFormatError(
            f"line {line_number:,} is longer than the limit of {MAX_LINE_LENGTH:,} bytes"
        )
    return line


def read_svmlight_rows(
    file: TextIO, leading_count: int, line_number: int = 1, max_rows: float = np.inf
) -> SvmlightRows:
    """Parse the rest of `file` in chunks, skipping blank lines, comments and `qid:` fields.

    Each row has `leading_count` numbers before its pairs. `line_number` is that of the next line.
    """
    row_pattern = (
        rf"{NUMBER_PATTERN}(?:[ \t]++{NUMBER_PATTERN}){{{leading_count - 1}}}+"
        rf"(?:[ \t]++{_INDEX_VALUE_PATTERN})*+"
    )
    valid_lines_pattern = re.compile(rf"(?:[ \t]*+(?:{row_pattern}[ \t]*+)?+\n)*+")
    chunks = [_parse_lines("", leading_count, line_number)]
    character_count = row_count = 0
    has_final_newline = True
    while text := file.read(_CHARACTERS_PER_CHUNK):
        complete_lines, newline, partial_line = text.rpartition("\n")
        last_line = read_line(file, line_number + text.count("\n"), partial_line)
        text = complete_lines + newline + last_line
        character_count += len(text)
        _check_file_size(character_count)
        has_final_newline = text.endswith("\n")
        text = text.removesuffix("\n") + "\n"
        if "#" in text or "qid:" in text:
            text = _IGNORED_TEXT_PATTERN.sub("", text)
        valid_end = valid_lines_pattern.match(text).end()  # type: ignore[union-attr]
        if valid_end < len(text):
            invalid_line = text[valid_end : text.index("\n", valid_end)]
            line_number += text.count("\n", 0, valid_end)
            raise _build_syntax_error(invalid_line, line_number, leading_count)
        chunks.append(_parse_lines(text, leading_count, line_number))
        row_count += len(chunks[-1][0])
        if row_count > max_rows:
            raise LibsvmFormatError(f"it has more than the {max_rows:,} rows that it declares")
        line_number += text.count("\n")
    leading_values, pair_counts, indices, values = map(np.concatenate, zip(*chunks, strict=True))
    shape = len(leading_values), int(indices.max(initial=0)) + 1
    X = sp.csr_array((values, indices, np.append(0, np.cumsum(pair_counts))), shape)
    return SvmlightRows(leading_values, X, has_final_newline)


def write_svmlight_rows(file: TextIO, leading_values: np.ndarray, X: sp.csr_array) -> None:
    """Write each row's `leading_values` and stored entries of X, at full precision.

    `leading_values` has shape (n_rows, leading_count). The indices of X must be sorted.
    """
    chunk_size = 1 + _NUMBERS_PER_CHUNK // (leading_values.shape[1] + X.nnz // max(1, X.shape[0]))
    for first_row in range(0, len(leading_values), chunk_size):
        rows = slice(first_row, first_row + chunk_size)
        chunk = X[rows]
        prefixes = format_numbers(leading_values[rows]).tolist()
        pairs = (format_numbers(chunk.indices) + ":" + format_numbers(chunk.data)).tolist()
        for prefix, (start, stop) in zip(prefixes, pairwise(chunk.indptr.tolist()), strict=True):
            file.write(" ".join(prefix + pairs[start:stop]) + " \n")


def format_numbers(numbers: np.ndarray) -> np.ndarray:
    """Return the shortest round-trip string of each number, formatting each unique value once."""
    unique, inverse = np.unique(numbers + 0, return_inverse=True)  # Adding 0 turns −0 into 0.
    tokens = [repr(number).removesuffix(".0") for number in unique.tolist()]
    return np.array(tokens, object)[inverse.reshape(numbers.shape)]


def quote_token(token: str) -> str:
    """Return `token` quoted, escaped and truncated, for an error message."""
    return ascii(token[:40]) + "..." * (len(token) > 40)


def _check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise LibsvmFormatError(f"it is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GiB")


def _parse_lines(text: str, leading_count: int, line_number: int) -> tuple[np.ndarray, ...]:
    """Parse syntactically valid lines, of which the first has the number `line_number`.

    Return each row's leading values and pair count, and the indices and values of all pairs.
    """
    colon_counts = np.array([line.count(":") if line.strip() else -1 for line in text.split("\n")])
    line_offsets = np.flatnonzero(colon_counts >= 0)
    pair_counts = colon_counts[line_offsets]
    numbers = np.fromstring(text.replace(":", " ") if len(line_offsets) else "", sep=" ")
    number_counts = leading_count + 2 * pair_counts
    row_starts = np.cumsum(number_counts) - number_counts
    leading_positions = row_starts[:, None] + np.arange(leading_count)
    indices, values = np.delete(numbers, leading_positions.ravel()).reshape(-1, 2).T
    pair_rows = np.repeat(np.arange(len(line_offsets)), pair_counts)

    def raise_if_invalid_rows(invalid_rows: np.ndarray, description: str) -> None:
        if len(invalid_rows):
            raise LibsvmFormatError(
                f"line {line_number + line_offsets[invalid_rows[0]]:,} has {description}"
            )

    raise_if_invalid_rows(
        pair_rows[indices > MAX_INTEGER], f"an index above the limit of {MAX_INTEGER:,}"
    )
    number_rows = np.repeat(np.arange(len(line_offsets)), number_counts)
    raise_if_invalid_rows(number_rows[np.isinf(numbers)], "a number that overflows")
    is_out_of_order = (np.diff(indices) <= 0) & (np.diff(pair_rows) == 0)
    raise_if_invalid_rows(
        pair_rows[1:][is_out_of_order], "indices that are not strictly increasing"
    )
    return numbers[leading_positions], pair_counts, indices.astype(np.int32), values.copy()


def _build_syntax_error(line: str, line_number: int, leading_count: int) -> LibsvmFormatError:
    """Return an error that names the first invalid token of `line`."""
    if "\0" in line or "\ufffd" in line:
        return LibsvmFormatError(
            f"line {line_number:,} is not plain text. Decompress it, or save it as UTF-8"
        )
    normalized_line = line.lstrip(" \t").replace("\t", " ") + " "
    unparsed = re.sub(
        rf"^(?:{NUMBER_PATTERN} ++){{{leading_count}}}(?:{_INDEX_VALUE_PATTERN} ++)*+",
        "",
        normalized_line,
    )
    expected = "index:value, with a finite number,"
    if unparsed == normalized_line:
        unparsed, expected = re.sub(rf"^(?:{NUMBER_PATTERN} ++)*+", "", normalized_line), "a number"
    if not unparsed:
        return LibsvmFormatError(
            f"line {line_number:,} has fewer than {leading_count:,} coefficients"
        )
    token = quote_token(unparsed.partition(" ")[0])
    return LibsvmFormatError(f"line {line_number:,} has {token} where {expected} is expected")
