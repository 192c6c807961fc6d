"""Computing a Gram matrix at half the cost: its upper triangle, which is then transposed.

`microkernel` computes bit-identical k(s, t) and k(t, s), so a copied value equals a computed one.
"""

import mmap

import numpy as np

from stackcade.jit import simd
from stackcade.jit.decorators import jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.jit.simd import TRANSPOSE_BLOCK_SIZE
from stackcade.parallel.thread_pool import parallel_for, parallel_map, raise_if_cancelled
from stackcade.svm.backends.cpu.kernel_operator import SCALAR_FLOPS, CpuKernelOperator

# The matrix rows in one task, a multiple of the panel and chunk sizes. With sparse columns each
# band also traverses all the queries' entries, so more rows amortize that.
_BAND_ROWS, _SPARSE_BAND_ROWS = 192, 384
_TILE_COLUMNS = 64


def complete_gram_matrix(
    operator: CpuKernelOperator, row_indices: np.ndarray, K: np.ndarray, cached_indices: np.ndarray
) -> np.ndarray:
    """Overwrite K, of shape (n, n), with the Gram matrix of `row_indices[order]`. Return `order`.

    n must be a multiple of the lane count. On entry, `K[i]` holds the values between
    `row_indices[cached_indices[i]]` and all `row_indices`. Those rows come first in `order`, so
    that their values are not recomputed.
    """
    size, lane_count = len(row_indices), operator.lane_count
    band_size = _SPARSE_BAND_ROWS if operator.sparse_column_count else _BAND_ROWS
    cached_indices = cached_indices[: size - 1]  # `pack_queries` needs at least one row.
    cached_indices = cached_indices[: len(cached_indices) - len(cached_indices) % lane_count]
    order = np.append(cached_indices, np.delete(np.arange(size), cached_indices))
    row_indices, cached_count = row_indices[order], len(cached_indices)
    queries = operator.pack_queries(row_indices[cached_count:])

    def prefault_rows(start: int, stop: int) -> None:
        K[cached_count + start : cached_count + stop, :: mmap.PAGESIZE // K.itemsize] = 0

    # Every band writes to all rows, so the bands would wait for each page fault in turn.
    parallel_for(prefault_rows, size - cached_count, SCALAR_FLOPS * K.size)

    def complete_band(start: int) -> None:
        raise_if_cancelled()
        stop = min(start + band_size, cached_count if start < cached_count else size)
        if start < cached_count:
            _permute_columns(K[start:stop], order, np.empty(size, K.dtype))
        else:
            start_panel = (start - cached_count) // lane_count
            row_starts = np.arange(start, stop) * size + cached_count
            sources = row_indices[start:stop]
            operator.store_rows(sources, queries, start_panel, row_starts, K.ravel())
        _mirror_band(K, start, stop, max(stop, cached_count))

    band_starts = [*range(cached_count, size, band_size), *range(0, cached_count, band_size)]
    parallel_map(complete_band, band_starts)
    return order


@jit_no_alloc
def _permute_columns(K: np.ndarray, order: np.ndarray, scratch: np.ndarray) -> None:
    """Replace K with `K[:, order]` in place. `scratch` has the size of one row."""
    optimize_for_size()
    for row in K:
        for t in range(len(order)):
            scratch[t] = row[t]
        for t in range(len(order)):
            row[t] = scratch[np.uintp(order[t])]


@jit_no_alloc
def _mirror_band(K: np.ndarray, start: int, stop: int, start_column: int) -> None:
    """Copy the transpose of `K[start:stop, start_column:]` to `K[start_column:, start:stop]`."""
    optimize_for_size()
    n = len(K)
    for column in range(start_column, n, _TILE_COLUMNS):
        for row in range(start, stop, TRANSPOSE_BLOCK_SIZE):
            starts = simd.compute_transpose_row_offsets(row, n, n)
            simd.transpose_rows(
                K[0, column:], starts, min(_TILE_COLUMNS, n - column), K, column * n + row, n
            )
