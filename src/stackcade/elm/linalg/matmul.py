"""SIMD kernel for weights × row tile, which covers every product except the Gram matrix.

BLAS would need a converted copy of the tile, and would then repack it. Here the tile is split into
panels of one vector width of samples. Each panel is converted, clipped and packed in one pass, and
inputs that are constant within the panel are folded into the bias.

Float64 weights use BLAS: they need no conversion, and each specialization adds compile time.
"""

from functools import partial
from typing import Any

import numpy as np

from stackcade.elm.robust_scaling import ColumnClipping
from stackcade.jit import simd
from stackcade.jit.decorators import jit_inline, jit_internal, jit_no_alloc, register_warmup
from stackcade.jit.intrinsics import define_intrinsic, intrinsic, optimize_for_size
from stackcade.jit.simd import TILE_ROW_COUNT, TRANSPOSE_BLOCK_SIZE, VECTOR_BYTES
from stackcade.parallel.thread_pool import parallel_for
from stackcade.utils.arrays import CACHE_LINE_BYTES, as_readonly_array
from stackcade.utils.buffer_pool import allocate_pooled_array

# Inputs per panel, chosen so that a panel fits in the L2 cache.
_PANEL_DEPTH = 1024
# The number of inputs processed between prefetches of the next panel.
_PREFETCH_INTERVAL = 16
# Below this, the kernel's call overhead makes BLAS faster.
_MIN_MICROKERNEL_FLOPS = 3e5


def multiply_matrices(
    A: np.ndarray,
    B: np.ndarray,
    bias: np.ndarray | None = None,
    add_to: np.ndarray | None = None,
    clipping: ColumnClipping | None = None,
) -> np.ndarray:
    """Return A @ B + bias in A's dtype, for A (p, q), B (q, n) and bias (p,).

    If `add_to`, of shape (p, n), is passed, the result is accumulated into it in place. With
    `clipping`, B is Xᵀ and is clipped first.
    """
    lanes, width = VECTOR_BYTES // A.itemsize, B.shape[1]
    flops = 2 * A.size * width
    if A.dtype == np.float64 or width < lanes or flops < _MIN_MICROKERNEL_FLOPS:
        out = A @ (clipping.clip_rows(B.T).T if clipping else B.astype(A.dtype, copy=False))
        if bias is not None:
            out += bias[:, None]
        return out if add_to is None else np.add(add_to, out, out=add_to)
    if not B.flags.forc or not B.flags.aligned or B.dtype not in (A.dtype, np.float64):
        B = B.astype(A.dtype)
    out = allocate_pooled_array((len(A), width), A.dtype) if add_to is None else add_to
    bias = np.zeros(len(A), A.dtype) if bias is None else bias
    transposed = not B.flags.c_contiguous
    A = as_readonly_array(A)
    B = as_readonly_array(B.T if transposed else B)
    bias = as_readonly_array(bias)
    depth = min(A.shape[1], _PANEL_DEPTH)
    limits = clipping.readonly_arrays if clipping else (bias[:0], bias[:0])

    def multiply_row_range(start: int, stop: int) -> None:
        rows, panel = slice(start, stop), allocate_pooled_array((depth, lanes), A.dtype)
        scratch = np.empty(depth, np.intp), np.empty(len(A) + depth, A.dtype)
        accumulate = add_to is not None
        _multiply_panels(
            A[rows], B, bias[rows], *limits, transposed, accumulate, panel, *scratch, out[rows]
        )

    parallel_for(multiply_row_range, len(A), flops)
    return out


@jit_no_alloc
def _multiply_panels(
    A: np.ndarray,
    B: np.ndarray,
    bias: np.ndarray,
    centre: np.ndarray,
    clip_radius: np.ndarray,
    transposed: bool,
    accumulate: bool,
    panel: np.ndarray,
    varying: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write A @ B + bias to `out`, shape (p, n), one panel at a time; add it if `accumulate`.

    A has shape (p, q), and B (q, n), or (n, q) if `transposed`. `centre` and `clip_radius` have
    shape (q,), or are empty for no clipping. The work buffers are `panel` (depth, lanes), `varying`
    (depth,) for the indices of the panel's non-constant inputs, and `scratch` (p + depth,).
    """
    optimize_for_size()
    (output_count, input_count), width = A.shape, out.shape[1]
    lanes = simd.get_lane_count(out)
    constants, offsets = scratch[output_count:], scratch[:output_count]
    for completed_count in range(0, width, lanes):
        # The last panel overlaps the previous one.
        sample_start = min(completed_count, width - lanes)
        next_stop = sample_start + 2 * lanes if transposed and input_count <= _PANEL_DEPTH else 0
        next_rows = B[sample_start + lanes : next_stop]
        for input_start in range(0, input_count, _PANEL_DEPTH):
            depth = min(_PANEL_DEPTH, input_count - input_start)
            _pack_panel(B, transposed, input_start, depth, sample_start, panel)
            varying_count = 0
            for k in range(depth):
                if len(centre):
                    centre_vector = simd.broadcast_element(centre, input_start + k)
                    radius_vector = simd.broadcast_element(clip_radius, input_start + k)
                    values = simd.load_vector(panel, k * lanes)
                    clipped = _clip_vector(values, centre_vector, radius_vector)
                    simd.store_vector(panel, k * lanes, clipped)
                for lane in range(completed_count - sample_start if accumulate else 0):
                    panel[k, lane] = 0
                is_constant = simd.are_vectors_equal(
                    simd.load_vector(panel, k * lanes), simd.broadcast_element(panel, k * lanes)
                )
                varying[varying_count], constants[k] = k, panel[k, 0] if is_constant else 0
                varying_count += not is_constant
            _compute_bias_offsets(
                A, input_start, constants[: depth if varying_count < depth else 0], bias, offsets
            )
            _accumulate_panel_product(
                A,
                offsets,
                panel,
                varying[:varying_count],
                input_start,
                sample_start,
                accumulate or input_start > 0,
                out,
                next_rows,
            )


@intrinsic
def _clip_vector(_: Any, x: Any, centre: Any, clip_radius: Any) -> tuple:
    """Apply `ColumnClipping.clip_rows` to one SIMD vector."""

    def generate_code(builder: Any, x: Any, centre: Any, clip_radius: Any) -> Any:
        z = builder.fsub(x, centre)
        for comparison, limit in (">", builder.fneg(clip_radius)), ("<", clip_radius):
            z = builder.select(builder.fcmp_ordered(comparison, z, limit), z, limit)
        return builder.fadd(z, builder.fsub(x, x))

    return define_intrinsic(x, (x, centre, clip_radius), generate_code)


@jit_inline
def _pack_panel(
    B: np.ndarray,
    transposed: bool,
    input_start: int,
    depth: int,
    sample_start: int,
    panel: np.ndarray,
) -> None:
    """Copy a block of `B` into `panel`: `depth` inputs by one SIMD vector of samples.

    The block starts at input `input_start` and sample `sample_start`.
    """
    lanes, stride = simd.get_lane_count(panel), B.shape[1]
    if transposed:
        for lane in range(0, lanes, TRANSPOSE_BLOCK_SIZE):
            row_offsets = simd.compute_transpose_row_offsets(sample_start + lane, len(B), stride)
            simd.transpose_rows(B[0, input_start:], row_offsets, depth, panel, lane, lanes)
    else:
        for k in range(depth):
            index = (input_start + k) * stride + sample_start
            for lane in range(0, lanes, simd.get_lane_count(B)):
                simd.store_vector(panel, k * lanes + lane, simd.load_vector(B, index + lane))
            for lane in range(0, lanes, CACHE_LINE_BYTES // B.itemsize):
                simd.prefetch_cache_line(B, index + lanes + lane)


@partial(jit_internal, fastmath={"reassoc", "contract"})
def _compute_bias_offsets(
    A: np.ndarray, input_start: int, constants: np.ndarray, bias: np.ndarray, offsets: np.ndarray
) -> None:
    """Set `offsets` to `A` × `constants`, the inputs that are equal for all samples of a panel.

    `bias` is added only for the first panel, whose `input_start` is 0.
    """
    for row in range(len(A)):
        offsets[row] = 0 if input_start else bias[row]
    for row in range(len(A) if len(constants) else 0):
        weights, total = A[row, input_start:], offsets[row]
        for k in range(len(constants)):
            total += weights[k] * constants[k]
        offsets[row] = total


@jit_internal
def _accumulate_panel_product(
    A: np.ndarray,
    offsets: np.ndarray,
    panel: np.ndarray,
    varying: np.ndarray,
    input_start: int,
    sample_start: int,
    accumulate: bool,
    out: np.ndarray,
    next_rows: np.ndarray,
) -> None:
    """Write `A` × `panel` + `offsets` to `out`, or add it to `out` if `accumulate`.

    Only the inputs listed in `varying` are multiplied, since `offsets` covers the constant ones.
    `next_rows` is prefetched meanwhile.
    """
    (output_count, input_count), lanes = A.shape, simd.get_lane_count(out)
    prefetch_count = -(-output_count // TILE_ROW_COUNT) * -(-len(varying) // _PREFETCH_INTERVAL)
    prefetch_index = 0
    prefetch_stop = 0
    prefetch_size = next_rows.size // max(1, prefetch_count) + 1
    for row in range(0, output_count, TILE_ROW_COUNT):
        accumulators = simd.create_zero_tile(out)
        row_offsets = simd.compute_tile_row_offsets(row, output_count - 1, input_count)
        for start in range(0, len(varying), _PREFETCH_INTERVAL):
            prefetch_stop = min(prefetch_stop + prefetch_size, next_rows.size)
            while prefetch_index < prefetch_stop:
                simd.prefetch_cache_line(next_rows, prefetch_index)
                prefetch_index += CACHE_LINE_BYTES // next_rows.itemsize
            for i in range(start, min(start + _PREFETCH_INTERVAL, len(varying))):
                k = varying[np.uintp(i)]
                accumulators = simd.accumulate_tile_products(
                    accumulators,
                    A,
                    row_offsets,
                    input_start + k,
                    simd.load_vector(panel, k * lanes),
                )
        for tile_row, total in enumerate(accumulators):
            if row + tile_row < output_count:
                index = (row + tile_row) * out.shape[1] + sample_start
                total = simd.add(total, simd.broadcast_element(offsets, row + tile_row))
                if accumulate:
                    total = simd.add(total, simd.load_vector(out, index))
                    for lane in range(0, lanes, CACHE_LINE_BYTES // out.itemsize):
                        simd.prefetch_cache_line(out, index + lanes + lane)
                simd.store_vector(out, index, total)


@register_warmup
def _warm_up_matmul() -> None:
    for dtype in np.float32, np.float64:
        multiply_matrices(np.ones((64, 64), np.float32), np.ones((64, 64), dtype))
