"""Read the sparse svmlight format, which LIBSVM uses."""

import io
import re

import numpy as np
import pandas as pd

from stackcade.tables.readers import limits
from stackcade.tables.readers.types import RawTable

_NUMBER_PATTERN = r"[-+]?[.\d][-+.\deE]*+"
# Matches any comments and all-zero rows, then a row with at least one feature and an optional label
# and query ID.
SVMLIGHT_START_PATTERN = re.compile(
    rf"(?:[ \t]*+(?:#.*|{_NUMBER_PATTERN}[ \t]*+)?\n)*+[ \t]*+"
    r"(?:[^\s:,;]++[ \t]++)?(?:qid:\d+[ \t]++)?"
    rf"(?:\d+:[ \t]*+{_NUMBER_PATTERN}(?:[ \t]++|$))+(?:#.*)?$",
    re.MULTILINE,
)


def read_svmlight(text: str) -> RawTable:
    """Parse `text` as a dense table, with a column for each feature index that occurs.

    The last column, `label`, has the raw text of the labels.
    """
    from sklearn.datasets import load_svmlight_file

    # scikit-learn requires a numeric label on each row and discards its text, so the labels are
    # extracted here and replaced with 0.
    rows = re.findall(r"(?m)^[ \t]*+(?=[^\s#])([^\s:#]++(?!:))?(.*)", text)
    relabelled_text = "\n".join(f"0 {features}" for _, features in rows)
    relabelled_text = re.sub(r":[ \t]++", ":", relabelled_text)  # LIBSVM accepts padded values.
    X, _ = load_svmlight_file(io.BytesIO(relabelled_text.encode()), zero_based=True)
    feature_indices, column_indices = np.unique(X.indices, return_inverse=True)
    limits.check_table_shape(len(rows), len(feature_indices) + 1)
    shape = (len(rows), len(feature_indices))
    dense = type(X)((X.data, column_indices, X.indptr), shape=shape).toarray()
    cells = pd.DataFrame(dense, columns=feature_indices.astype(str))
    return RawTable(cells.assign(label=[label for label, _ in rows]), is_sparse=True)
