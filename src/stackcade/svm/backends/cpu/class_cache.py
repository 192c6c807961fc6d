"""A cache of the kernel values within each class, which all one-vs-one problems share.

Half of a kernel row in the problem of two classes is between rows of the same class. The other
pairs of that class need the same values, and mostly for the same support vectors.

A cached value equals a computed one. So the contents may depend on the order in which threads run.
Nothing is evicted.
"""

from typing import NamedTuple

import numpy as np

from stackcade.jit import atomics
from stackcade.jit.decorators import jit_internal


class ClassCache(NamedTuple):
    """For some rows, their kernel values with all the rows of their class, in ascending order."""

    labels: np.ndarray  # (n_rows,) class indices
    starts: np.ndarray  # (n_rows,) each row's offset in `memory`, or −1
    used_bytes: np.ndarray  # (1,)
    memory: np.ndarray  # Of bytes, so that the type does not depend on the kernel's dtype.

    @classmethod
    def from_labels(cls, labels: np.ndarray, byte_count: int) -> ClassCache:
        starts, used_bytes = np.full(len(labels), -1, np.int64), np.zeros(1, np.int64)
        return cls(labels.astype(np.intp), starts, used_bytes, np.empty(byte_count, np.uint8))


EMPTY_CLASS_CACHE = ClassCache.from_labels(np.empty(0), 0)


@jit_internal
def load_values(cache: ClassCache, row: int, out: np.ndarray) -> bool:
    """Copy the cached values of `row` to the bytes `out`. Return whether they were cached."""
    start = atomics.load_element(cache.starts, row)
    if start >= 0:
        _copy_bytes(cache.memory[start:], out)
    return start >= 0


@jit_internal
def store_values(cache: ClassCache, row: int, values: np.ndarray) -> None:
    """Cache the bytes `values` of `row`, unless it is cached already or the cache is full."""
    if atomics.load_element(cache.starts, row) < 0:
        stop = atomics.add_to_element(cache.used_bytes, 0, len(values))
        if stop <= len(cache.memory):
            _copy_bytes(values, cache.memory[stop - len(values) : stop])
            atomics.compare_and_swap(cache.starts, row, -1, stop - len(values))


@jit_internal
def _copy_bytes(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = source[i]
