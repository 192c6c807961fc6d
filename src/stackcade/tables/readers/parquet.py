"""Read Parquet files."""

import io

import pyarrow as pa

from stackcade.exceptions import format_value_list
from stackcade.tables.readers import limits
from stackcade.tables.readers.types import RawTable


def read_parquet(content: bytes) -> RawTable:
    """Read the Parquet file `content`. Nested and binary columns are skipped, with a note."""
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    limits.check_table_shape(file.metadata.num_rows, file.metadata.num_columns)
    fields = list(file.schema_arrow)
    unsupported_names = [
        field.name
        for field in fields
        if pa.types.is_nested(field.type) or "binary" in str(field.type)
    ]
    note = f"Nested and binary columns were skipped: {format_value_list(unsupported_names)}."
    notes = (note,) if unsupported_names else ()
    # Integer columns with nulls must not be converted to floats, which would round long keys.
    cells = file.read().drop_columns(unsupported_names).to_pandas(integer_object_nulls=True)
    index_names = [name for name in cells.index.names if name is not None and name not in cells]
    cells = cells.reset_index(index_names).reset_index(drop=True).rename(columns=str)
    text_names = tuple(field.name for field in fields if "string" in str(field.type))
    # A file with only string columns was written without type inference, so its types are ignored.
    return RawTable(
        cells, notes, declared_text_columns=text_names if len(text_names) < len(fields) else ()
    )
