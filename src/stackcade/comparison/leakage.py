"""Detect target leakage and duplicate rows, which make test scores optimistic."""

import numpy as np
import pandas as pd

from stackcade.exceptions import format_value_list

LEAKAGE_SAMPLE_ROWS = 5_000
# A column leaks the target if sorting by it leaves at most this fraction of the label transitions
# between adjacent rows that a random order would have.
LEAKAGE_TRANSITION_FRACTION = 0.05
MAX_DUPLICATE_FRACTION = 0.05
DECILES = np.arange(1, 10) / 10


def build_leakage_warnings(values: pd.DataFrame, y: np.ndarray) -> list[str]:
    """Return warnings about columns that leak the target, and about duplicate rows.

    `values` has the parsed feature columns. `y` has class labels, or floats for regression.
    """
    warnings = []
    classes = np.searchsorted(np.quantile(y, DECILES), y) if y.dtype.kind == "f" else y
    if leaking_names := _find_leaking_columns(values, classes):
        warnings.append(
            "Possible target leakage: the target can be predicted almost exactly from one "
            f"column: {format_value_list(leaking_names)}. If that column is unavailable at "
            "prediction time, the scores are optimistic: exclude it with --drop."
        )
    row_hashes = pd.util.hash_pandas_object(values, index=False)
    duplicate_count = int(pd.DataFrame({"row": row_hashes.to_numpy(), "y": y}).duplicated().sum())
    if duplicate_count > MAX_DUPLICATE_FRACTION * len(y):
        warnings.append(
            f"{duplicate_count:,} of {len(y):,} rows are duplicates, so test rows also occur in "
            "training. Unless new data will contain the same rows, the scores are optimistic: "
            "remove the duplicates, or keep them together with --group."
        )
    return warnings


def _find_leaking_columns(values: pd.DataFrame, y: np.ndarray) -> list[str]:
    """Return the names of the columns whose sort order nearly separates the classes `y`."""
    # Shuffle the rows: if the table is sorted by its target, ties in a column would keep equal
    # labels adjacent.
    row_indices = np.random.RandomState(0).permutation(len(y))[:LEAKAGE_SAMPLE_ROWS]
    codes, classes = pd.factorize(y[row_indices])
    expected_transition_count = len(row_indices) * (
        1 - np.sum((np.bincount(codes) / len(row_indices)) ** 2)
    )
    # With so few transitions, a column could separate the classes by chance.
    if expected_transition_count < 3 * len(classes):
        return []
    leaking_names = []
    for name, column in values.iloc[row_indices].items():
        order = np.argsort(column.factorize(sort=True)[0], kind="stable")
        extra_transition_count = np.count_nonzero(np.diff(codes[order])) - (len(classes) - 1)
        if extra_transition_count <= LEAKAGE_TRANSITION_FRACTION * expected_transition_count:
            leaking_names.append(str(name))
    return leaking_names
