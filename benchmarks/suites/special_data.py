"""Data sets that are prepared as files. benchmarks/README.md has each file's recipe."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.model_selection import RepeatedKFold

from benchmarks.harness.datasets import EXTRA_DATA_ENV_VAR, DataSource, DataSplit, split_at
from benchmarks.harness.suite import MissingRequirementError


@dataclass(frozen=True)
class PreparedData:
    """The first `size` rows of `name`.npz for training and the rest for testing, without scaling.

    The file's rows must be in random order. `X` is converted to `dtype`.
    """

    name: str
    size: int
    dtype: type = np.float32

    def load(self) -> DataSplit:
        directory = os.environ.get(EXTRA_DATA_ENV_VAR)
        if not directory or not (path := Path(directory, f"{self.name}.npz")).is_file():
            raise MissingRequirementError(
                f"it needs {self.name}.npz, with arrays X and y, in the directory named by "
                f"{EXTRA_DATA_ENV_VAR}. benchmarks/README.md describes how to make it."
            )
        with np.load(path) as arrays:
            return split_at(arrays["X"].astype(self.dtype), arrays["y"], self.size)


def generate_splits(source: DataSource, repeat_count: int) -> Iterator[DataSplit]:
    """Yield `repeat_count` 5-fold cross-validations of all rows, or the source's split if 0."""
    X, y, X_test, y_test = data = source.load()
    if not repeat_count:
        yield data
        return
    X, y = np.vstack([X, X_test]), np.append(y, y_test)
    for train, test in RepeatedKFold(n_splits=5, n_repeats=repeat_count, random_state=0).split(X):
        yield X[train], y[train], X[test], y[test]
