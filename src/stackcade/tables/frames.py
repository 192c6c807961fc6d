"""Convert the tabular inputs of `TableEncoder` to pandas."""

from typing import Any

import pandas as pd

from stackcade.exceptions import InputError, format_value_list


def convert_to_frame(X: Any) -> pd.DataFrame:
    """Return `X` as a pandas DataFrame whose column names are unique strings."""
    # A pandas DataFrame has this attribute if one of its columns has that name.
    table = X.to_pandas() if hasattr(type(X), "to_pandas") else X
    try:
        frame = pd.DataFrame(table).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise InputError(
            "X must be a pandas or Polars DataFrame, an Arrow table, a list of dictionaries, a "
            f"dictionary of columns or a 2-D array. Got {type(X).__name__}: {error}"
        ) from error
    if frame.columns.has_duplicates:
        duplicates = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"X has duplicate column names: {format_value_list(duplicates)}.")
    return frame
