"""A pool that reuses the memory of large temporary arrays.

The allocator returns a large freed block to the operating system, so the next allocation incurs a
page fault for each page. This applies from 32 MiB, and on a Dask worker from 128 KiB.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from stackcade.utils.arrays import allocate_aligned_array

_ALLOCATION_UNIT_BYTES = 2**16
# Released buffers by size, in allocation units. None outside `use_buffer_pool`.
_free_buffers: ContextVar[dict[int, list] | None] = ContextVar("free_buffers", default=None)


@contextmanager
def use_buffer_pool() -> Iterator[None]:
    """Within the block, reuse the memory of released arrays from `allocate_pooled_array`."""
    pool: dict[int, list] = defaultdict(list)
    token = _free_buffers.set(pool)
    try:
        yield
    finally:
        _free_buffers.reset(token)
        for buffers in list(pool.values()):
            buffers.clear()


def allocate_pooled_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an uninitialized, aligned array, from the active pool if the array is large."""
    element_count, pool = math.prod(shape), _free_buffers.get()
    unit_count = -(-element_count * np.dtype(dtype).itemsize // _ALLOCATION_UNIT_BYTES)
    if pool is None or unit_count < 2:
        return allocate_aligned_array(shape, dtype)
    try:
        buffer = pool[unit_count].pop()
    except IndexError:
        buffer = allocate_aligned_array((unit_count * _ALLOCATION_UNIT_BYTES,), np.uint8)
    # The base of `owner` is not an ndarray, so every view references `owner` and keeps it alive.
    owner = np.frombuffer(buffer.data, dtype, element_count)
    weakref.finalize(owner, pool[unit_count].append, buffer)
    return owner.reshape(shape)
