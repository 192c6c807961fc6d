"""SIMD kernel for the Gram matrix of a row tile, which dominates the fit time.

Rows are centred and weighted directly into a cache-resident buffer, and multiplied without further
packing. For a narrow layer, BLAS would spend more time packing than multiplying.
"""

import numpy as np

from stackcade.jit import simd
from stackcade.jit.decorators import jit_internal, jit_no_alloc, register_warmup
from stackcade.jit.simd import TILE_ROW_COUNT, TRANSPOSE_BLOCK_SIZE
from stackcade.utils.arrays import CACHE_LINE_BYTES, as_readonly_array, round_up
from stackcade.utils.buffer_pool import allocate_pooled_array

# A buffer row has about `_CACHE_LINES_PER_CHUNK` cache lines, so that `TILE_ROW_COUNT` rows fit in
# the L1 cache and `_BAND_ROW_COUNT` rows in the L2 cache.
_CACHE_LINES_PER_CHUNK, _BAND_ROW_COUNT = 64, 120


def compute_gram_and_cross_products(
    H: np.ndarray, centre: np.ndarray, T: np.ndarray, sqrt_weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return AᵀA (lower triangle only) and AᵀT, for A = [H − centre, 1] with weighted rows.

    `H` is passed transposed, shape (L, n). `centre` has shape (L,) and sets the dtype of the
    arithmetic. `T` has shape (n, m), and `sqrt_weight` (n,). The results have shapes (L + 1, L + 1)
    and (L + 1, m).
    """
    dtype, (L, row_count), m = centre.dtype, H.shape, T.shape[1]
    line_count = -(-row_count * dtype.itemsize // CACHE_LINE_BYTES)
    chunk_count = max(1, -(-line_count // _CACHE_LINES_PER_CHUNK))
    # An odd number of cache lines per row avoids cache set conflicts between rows.
    chunk_size = (-(-line_count // chunk_count) | 1) * CACHE_LINE_BYTES // dtype.itemsize
    height, width = round_up(L + 1 + m, TILE_ROW_COUNT), round_up(L + 1, 4)
    buffer = allocate_pooled_array((max(height, width), chunk_size), dtype)
    buffer[L + 1 + m :] = 0
    sums = allocate_pooled_array((height, width), dtype)
    sums.fill(0)
    operands = (as_readonly_array(array, dtype) for array in (centre, T, sqrt_weight))
    _accumulate_gram_chunks(as_readonly_array(H), *operands, buffer, sums)
    return sums[: L + 1, : L + 1], sums[L + 1 : L + 1 + m, : L + 1].T


@jit_no_alloc
def _accumulate_gram_chunks(
    H: np.ndarray,
    centre: np.ndarray,
    T: np.ndarray,
    sqrt_weight: np.ndarray,
    A: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Pack each chunk of samples into the buffer `A` as [H − centre, 1, T]ᵀ; add AAᵀ to `sums`."""
    L, m, chunk_size = len(H), T.shape[1], A.shape[1]
    for start in range(0, len(T), chunk_size):
        weight = sqrt_weight[start : start + chunk_size]
        for n in range(0, len(weight), TRANSPOSE_BLOCK_SIZE):
            row_offsets = simd.compute_transpose_row_offsets(start + n, len(T) - 1, m)
            simd.transpose_rows(T, row_offsets, m, A, (L + 1) * chunk_size + n, chunk_size)
        for i in range(L):
            source, target, offset = H[i, start:], A[i], centre[i]
            for n in range(len(weight)):
                target[n] = (source[n] - offset) * weight[n]
        for n in range(len(weight)):
            A[L, n] = weight[n]
        for i in range(L + 1, L + 1 + m):
            for n in range(len(weight)):
                A[i, n] *= weight[n]
        for i in range(L + 1 + m):
            for n in range(len(weight), chunk_size):
                A[i, np.uintp(n)] = 0
        _accumulate_lower_triangle(A, sums)


@jit_internal
def _accumulate_lower_triangle(A: np.ndarray, sums: np.ndarray) -> None:
    """Add the lower triangle of AAᵀ to `sums`, in register tiles of `TILE_ROW_COUNT` × 4."""
    (height, width), stride = sums.shape, A.shape[1]
    prefetch_size = (
        TILE_ROW_COUNT * stride // (_BAND_ROW_COUNT // 4) if width > 2 * _BAND_ROW_COUNT else 0
    )
    for band in range(0, width, _BAND_ROW_COUNT):
        for i in range(band, height, TILE_ROW_COUNT):
            row_offsets = simd.compute_tile_row_offsets(i, height, stride)
            for j in range(band, min(band + _BAND_ROW_COUNT, i + TILE_ROW_COUNT, width), 4):
                # In a wide layer, the next `TILE_ROW_COUNT` rows are not cached, so each register
                # tile prefetches `prefetch_size` of their elements.
                prefetch_start = (i + TILE_ROW_COUNT) * stride + (j - band) // 4 * prefetch_size
                for index in range(
                    prefetch_start, prefetch_start + prefetch_size, CACHE_LINE_BYTES // A.itemsize
                ):
                    simd.prefetch_cache_line(A, index)
                accumulators = simd.create_zero_tile(A)
                for n in range(0, stride, simd.get_lane_count(A) // 4):
                    quarters = simd.load_vector_quarters(A, j * stride + n, stride)
                    accumulators = simd.accumulate_quarter_products(
                        accumulators, A, row_offsets, n, quarters
                    )
                for tile_row, accumulator in enumerate(accumulators):
                    simd.accumulate_quarter_sums(sums, (i + tile_row) * width + j, accumulator)
                    simd.prefetch_cache_line(sums, (i + TILE_ROW_COUNT + tile_row) * width + j)


@register_warmup
def _warm_up_gram_kernel() -> None:
    for layer_dtype, sum_dtype in (
        (np.float32, np.float32),
        (np.float32, np.float64),
        (np.float64,) * 2,
    ):
        compute_gram_and_cross_products(
            np.ones((1, 1), layer_dtype), np.ones(1, sum_dtype), np.ones((1, 1)), np.ones(1)
        )
