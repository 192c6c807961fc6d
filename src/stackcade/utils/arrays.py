"""Aligned allocation, and uniform array types for compiled functions."""

import math
from typing import Any

import numpy as np

CACHE_LINE_BYTES = 64


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def allocate_aligned_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an uninitialized array that starts on a cache line boundary.

    A vector load that straddles two cache lines takes twice as long.
    """
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE_BYTES)


def as_readonly_array(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return `array` as a read-only, C-contiguous array, copying only if necessary.

    Numba compiles a separate specialization for each layout and for read-only arrays. Converting
    every input to one type avoids that.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def get_readonly_sparse_arrays(matrix: Any, dtype: Any) -> tuple:
    """Return `indptr`, `indices` and `data` of a CSR or CSC matrix, by `as_readonly_array`."""
    return (
        as_readonly_array(matrix.indptr, np.intp),
        as_readonly_array(matrix.indices, np.intp),
        as_readonly_array(matrix.data, dtype),
    )


def sum_duplicate_entries(matrix: Any) -> Any:
    """Return a CSR `matrix` with sorted, unique indices. It is copied only if it lacks them."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
