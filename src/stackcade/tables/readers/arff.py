"""Read Weka's ARFF format, dense or sparse, with its declared types."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from stackcade.exceptions import InputError
from stackcade.tables.readers import limits
from stackcade.tables.readers.delimited import build_text_frame
from stackcade.tables.readers.header_detection import CELLS_PER_CHUNK
from stackcade.tables.readers.types import RawTable

ARFF_START_PATTERN = re.compile(r"^[ \t]*@relation\s", re.IGNORECASE | re.MULTILINE)
QUOTED_STRING_PATTERN = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
BEFORE_COMMENT_PATTERN = re.compile(rf"(?:{QUOTED_STRING_PATTERN}|[^%])*+")
ATTRIBUTE_PATTERN = re.compile(
    rf"@attribute\s+({QUOTED_STRING_PATTERN}|[^\s{{]+)\s*(.+)", re.IGNORECASE
)
COMMA_SEPARATED_FIELD_PATTERN = re.compile(rf"(?:^|,)\s*((?:{QUOTED_STRING_PATTERN}|[^,])*+)")
SPACE_SEPARATED_FIELD_PATTERN = re.compile(rf"{QUOTED_STRING_PATTERN}|[^\s,]+")
ROW_WEIGHT_PATTERN = re.compile(r",\s*\{[^{}]*\}$")
# Java's `SimpleDateFormat` fields, and their `strptime` equivalents.
JAVA_TO_STRPTIME_CODES = {
    "yyyy": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
}
JAVA_TO_STRPTIME_CODES |= {
    "d": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%f",
    "yy": "%y",
    "'": "",
}


@dataclass(frozen=True)
class _ArffAttribute:
    """An @attribute declaration. `sparse_default` is the value that a sparse row omits."""

    name: str
    kind: str
    sparse_default: str = "0"
    date_pattern: str = ""


def read_arff(text: str) -> RawTable:
    """Parse the ARFF document `text`. Instance weights are ignored, with a note."""
    stripped = (_strip_comment(line) for line in text.split("\n"))
    lines = ((line_number, line) for line_number, line in enumerate(stripped, 1) if line)
    attributes = []
    for line_number, line in lines:
        if line.lower() == "@data":
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_parse_attribute(line, line_number))
    data_lines = list(lines)
    limits.check_table_shape(len(data_lines), len(attributes))

    rows_per_chunk = max(1, CELLS_PER_CHUNK // len(attributes))
    frames = []
    for start in range(0, len(data_lines), rows_per_chunk):
        rows = (
            _parse_data_row(line, line_number, attributes)
            for line_number, line in data_lines[start : start + rows_per_chunk]
        )
        frames.append(build_text_frame([cell for row in rows for cell in row], len(attributes)))
    cells = pd.concat(frames, ignore_index=True)
    columns = {
        attribute.name: _convert_to_declared_type(cells[index], attribute)
        for index, attribute in enumerate(attributes)
    }
    if len(columns) < len(attributes):
        raise InputError("two of its attributes have the same name")
    has_weights = any(ROW_WEIGHT_PATTERN.search(line) for _, line in data_lines)
    return RawTable(
        pd.DataFrame(columns),
        notes=("ARFF instance weights were ignored.",) if has_weights else (),
        declared_text_columns=tuple(
            attribute.name for attribute in attributes if attribute.kind == "string"
        ),
    )


def _strip_comment(line: str) -> str:
    match = BEFORE_COMMENT_PATTERN.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _unquote_value(value: str) -> str:
    value = value.strip()
    if value[:1] in ("'", '"') and re.fullmatch(QUOTED_STRING_PATTERN, value):
        return re.sub(
            r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), value[1:-1]
        )
    return value


def _parse_attribute(line: str, line_number: int) -> _ArffAttribute:
    if not (match := ATTRIBUTE_PATTERN.fullmatch(line)):
        raise InputError(f"line {line_number} must be an @attribute declaration or @data")
    name, kind = _unquote_value(match[1]), match[2]
    if kind.startswith("{"):
        return _ArffAttribute(
            name,
            "nominal",
            _unquote_value(COMMA_SEPARATED_FIELD_PATTERN.findall(kind.strip("{}"))[0]),
        )
    if re.match(r"(?i)numeric|real|integer", kind):
        return _ArffAttribute(name, "numeric")
    if kind.lower().startswith("date"):
        return _ArffAttribute(name, "date", "?", _unquote_value(kind[len("date") :]))
    if kind.lower() == "string":
        return _ArffAttribute(name, "string", "")
    raise InputError(f"line {line_number} declares the unsupported type {kind!r}")


def _parse_data_row(line: str, line_number: int, attributes: list[_ArffAttribute]) -> list[str]:
    """Return the text of each attribute in a dense or sparse data row."""
    line = ROW_WEIGHT_PATTERN.sub("", line) if line.endswith("}") else line
    if line.startswith("{"):
        values = [attribute.sparse_default for attribute in attributes]
        for pair in filter(None, COMMA_SEPARATED_FIELD_PATTERN.findall(line[1:-1])):
            entry = re.fullmatch(r"(\d+)\s+(.+)", pair)
            if not entry or int(entry[1]) >= len(values):
                raise InputError(
                    f"line {line_number} has the invalid sparse entry {pair!r}; expected an "
                    "attribute index and a value"
                )
            values[int(entry[1])] = _unquote_value(entry[2])
        return values
    has_quotes = "'" in line or '"' in line
    values = COMMA_SEPARATED_FIELD_PATTERN.findall(line) if has_quotes else line.split(",")
    if len(values) != len(attributes):
        values = SPACE_SEPARATED_FIELD_PATTERN.findall(line)
    if len(values) != len(attributes):
        raise InputError(
            f"line {line_number} has {len(values)} values for {len(attributes)} attributes"
        )
    return list(map(_unquote_value, values)) if has_quotes else values


def _convert_to_declared_type(text: pd.Series, attribute: _ArffAttribute) -> pd.Series:
    """Return `text` as the type of `attribute`, or as text if the conversion fails."""
    text = text.mask(text == "?")
    if attribute.kind == "nominal":
        return text.astype("category")
    with suppress(ValueError):
        if attribute.kind == "numeric":
            return text.astype(float)
        if attribute.date_pattern:
            field_pattern = "|".join(JAVA_TO_STRPTIME_CODES)
            date_format = re.sub(
                field_pattern,
                lambda field: JAVA_TO_STRPTIME_CODES[field[0]],
                attribute.date_pattern,
            )
            return pd.to_datetime(text, format=date_format)
    return text
