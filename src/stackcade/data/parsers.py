"""Parsers for the papers' data sets. All sources of a data set parse to identical arrays."""

import gzip
import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# Features, labels, and the number of trailing rows that form the official test set.
ParsedDataset = tuple[np.ndarray, np.ndarray, int]


def parse_dataset(name: str, files: Sequence[bytes]) -> ParsedDataset:
    """Parse the contents of the `files` of data set `name`, each of which may be gzipped."""
    contents = [gzip.decompress(file) if file[:2] == b"\x1f\x8b" else file for file in files]
    X, y, test_row_count = _PARSERS[name](*contents)
    return np.ascontiguousarray(X), y.astype("<i8"), test_row_count


def _parse_numeric_table(text: bytes, dtype: str = "<f8") -> np.ndarray:
    """Parse comma- or space-separated numbers, skipping a header line if there is one."""
    lines = io.BytesIO(text.replace(b",", b" "))
    return np.loadtxt(lines, dtype, skiprows=int(text[:1].isalpha()), ndmin=2)


def _load_sklearn_dataset(name: str) -> ParsedDataset:
    from sklearn import datasets  # The Snakefile imports this module, and must start quickly.

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return X, y, 0


def _parse_covertype(text: bytes) -> ParsedDataset:
    table = _parse_numeric_table(text, "<i2")
    return table[:, :-1], table[:, -1], 0


def _parse_satimage(train: bytes, test: bytes) -> ParsedDataset:
    subsets = [_parse_numeric_table(train), _parse_numeric_table(test)]
    table = np.vstack(subsets)
    return table[:, :-1], table[:, -1], len(subsets[1])


def _parse_usps(train: bytes, test: bytes) -> ParsedDataset:
    subsets = [_parse_numeric_table(train), _parse_numeric_table(test)]
    table = np.vstack(subsets)
    return table[:, 1:], table[:, 0], len(subsets[1])


def _parse_segment(text: bytes) -> ParsedDataset:
    table = _parse_numeric_table(text)
    table = table[np.lexsort(table.T)]  # Sources differ in the order of their rows.
    return table[:, :-1], table[:, -1], 0


def _parse_vowel(text: bytes) -> ParsedDataset:
    """Return the Vowel data set's features, classes and test row count.

    Its columns are a test flag (test rows come last), speaker, sex, ten features and the class.
    """
    table = _parse_numeric_table(text)
    return table[:, 3:-1], table[:, -1], int(table[:, 0].sum())


def _parse_mnist(*files: bytes) -> ParsedDataset:
    """Parse MNIST from its four upstream IDX files, or from a single pickle.

    The pickle comes from a wheel on the package index, and stores pixel values divided by 256.
    """
    if len(files) == 1:
        subsets = _ArrayUnpickler(io.BytesIO(files[0]), encoding="latin1").load()
        images = [(X * 256).astype(np.uint8) for X, _ in subsets]
        labels = [y for _, y in subsets]
    else:
        images = [np.frombuffer(file, np.uint8, offset=16).reshape(-1, 784) for file in files[::2]]
        labels = [np.frombuffer(file, np.uint8, offset=8) for file in files[1::2]]
    return np.vstack(images), np.concatenate(labels), len(labels[-1])


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler restricted to NumPy arrays, so that a pickle cannot execute code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("numpy.core.multiarray", "_reconstruct"):
            return super().find_class("numpy._core.multiarray", name)
        if module == "numpy" and name in ("ndarray", "dtype"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"{module}.{name} is not part of an array")


_PARSERS: dict[str, Callable[..., ParsedDataset]] = {
    "iris": lambda: _load_sklearn_dataset("iris"),
    "wine": lambda: _load_sklearn_dataset("wine"),
    "vowel": _parse_vowel,
    "segment": _parse_segment,
    "satimage": _parse_satimage,
    "usps": _parse_usps,
    "mnist": _parse_mnist,
    "covertype": _parse_covertype,
}
