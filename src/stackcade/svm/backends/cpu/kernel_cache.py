"""A cache of kernel matrix rows, for data on which they cost more to compute than to read."""

from typing import NamedTuple

import numpy as np

from stackcade.jit import simd
from stackcade.jit.decorators import jit_inline, jit_internal
from stackcade.jit.intrinsics import optimize_for_size


class RowCache(NamedTuple):
    """The map between kernel matrix rows and cache slots. The caller stores the slots' values.

    A precomputed cache holds the entire matrix, with its rows and columns permuted by `order`.
    """

    slot_by_row: np.ndarray  # (n_rows,) negative for a row that has no slot
    row_by_slot: np.ndarray  # (n_rows,) negative for an empty slot
    last_used: np.ndarray  # (n_rows,) each slot's timestamp, or 0 if it may be evicted
    counters: np.ndarray  # (3,) the slot count, the next slot to consider evicting, the timestamp
    use_counts: np.ndarray  # (n_rows,) the gradient updates that have needed each row
    order: np.ndarray  # (n_rows,)
    inverse_order: np.ndarray  # (n_rows,)
    sums: np.ndarray  # (n_rows,) scratch for the gradient, permuted by `order`

    @classmethod
    def from_row_count(cls, row_count: int) -> RowCache:
        """Allocate a cache, which `reset_cache` must initialize."""
        slots, rows, last_used, use_counts, order, inverse = np.empty((6, row_count), np.intp)
        counters, sums = np.zeros(3, np.intp), np.empty(row_count)
        return cls(slots, rows, last_used, counters, use_counts, order, inverse, sums)


@jit_internal
def reset_cache(cache: RowCache, row_count: int, slot_count: int) -> None:
    optimize_for_size()
    for row in range(row_count):
        cache.slot_by_row[row] = cache.row_by_slot[row] = -1
        cache.last_used[row] = cache.use_counts[row] = 0
    cache.counters[0], cache.counters[1], cache.counters[2] = min(row_count, slot_count), 0, 0


@jit_inline
def allocate_slots(cache: RowCache, requested: np.ndarray, missing: np.ndarray) -> int:
    """Assign a slot to each `requested` row, and write the rows that had none to `missing`.

    Return their number. Eviction is by the CLOCK algorithm, and spares the rows of this request.
    """
    slot_by_row, row_by_slot, last_used, counters = cache[:4]
    slot_count, slot, timestamp = counters[0], counters[1], counters[2] + 1
    missing_count = 0
    for row in requested:
        if slot_by_row[row] >= 0:
            last_used[slot_by_row[row]] = timestamp
        else:
            missing[missing_count] = row
            missing_count += 1
    for row in missing[:missing_count]:
        while last_used[slot]:
            last_used[slot] *= last_used[slot] == timestamp
            slot = (slot + 1) % slot_count
        if row_by_slot[slot] >= 0:
            slot_by_row[row_by_slot[slot]] = -1
        slot_by_row[row], row_by_slot[slot], last_used[slot] = slot, row, timestamp
        slot = (slot + 1) % slot_count
    counters[1], counters[2] = slot, timestamp
    return missing_count


@jit_internal
def fill_symmetric_row(
    K: np.ndarray, row_start: int, columns: np.ndarray, block: np.ndarray, i: int
) -> None:
    """Set `block[i, j]` and `block[j, i]` to `K[row_start + columns[j]]`, for each j ≥ i.

    K is flat. If `row_start` is negative, row i of `block` already has its values. The row is
    padded with zeros to a multiple of the lane count.
    """
    optimize_for_size()
    row, size = block[i], len(columns)
    for j in range(i, size if row_start >= 0 else i):
        row[np.uintp(j)] = K[np.uintp(row_start + columns[np.uintp(j)])]
    for j in range(i + 1, size):
        block[np.uintp(j), np.uintp(i)] = row[np.uintp(j)]
    for j in range(size, size + -size % simd.get_lane_count(block)):
        row[j] = 0


@jit_internal
def add_weighted_rows(
    K: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add Σᵢ weights[i]·K[starts[i] + t] to each `out[t]`, unrolled by four rows. K is flat."""
    unrolled_count = len(starts) - len(starts) % 4
    for i in range(0, unrolled_count, 4):
        a, b, c, d = K[starts[i] :], K[starts[i + 1] :], K[starts[i + 2] :], K[starts[i + 3] :]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for t in range(len(out)):
            out[t] += (wa * a[t] + wb * b[t]) + (wc * c[t] + wd * d[t])
    for i in range(unrolled_count, len(starts)):
        a, wa = K[starts[i] :], weights[i]
        for t in range(len(out)):
            out[t] += wa * a[t]
