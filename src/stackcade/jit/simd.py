"""SIMD intrinsics for compiled functions, sized to keep a tile of accumulators in registers.

An offset counts elements from the start of an array's buffer. Offsets are not bounds-checked.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from stackcade.jit import intrinsics
from stackcade.jit.intrinsics import cgutils, define_intrinsic, intrinsic

# A vector spans several hardware registers. TILE_ROW_COUNT vectors fill three quarters of them:
# 32 registers of 64 bytes (AVX-512), 16 of 32 bytes (AVX2) or 32 of 16 bytes (NEON).
VECTOR_BYTES = 256 if intrinsics.has_cpu_feature("avx512f") else 64
TILE_ROW_COUNT = 6
# The number of rows that one call of `transpose_rows` transposes.
TRANSPOSE_BLOCK_SIZE = 8
# The lower clamp on the argument of exp2, by bit width. It keeps products of the result out of the
# subnormal range, where arithmetic is slow.
MIN_EXPONENT = {32: -64.0, 64: -900.0}

_INT32 = ir.IntType(32)


class SimdVectorType(types.Type):
    """The Numba type of a vector of VECTOR_BYTES bytes, with one float of `dtype` in each lane."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm_type = ir.VectorType(element, 8 * VECTOR_BYTES // dtype.bitwidth)
        super().__init__(f"Vector({dtype})")


@register_model(SimdVectorType)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: SimdVectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def build_constant_vector(llvm_type: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(llvm_type, [value] * llvm_type.count)


def emit_intrinsic_call(builder: Any, name: str, *vectors: Any) -> Any:
    llvm_type = vectors[0].type
    name = f"llvm.{name}.v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return intrinsics.emit_function_call(builder, name, llvm_type, *vectors)


def _emit_shuffle(builder: Any, lane_indices: Any, first: Any, second: Any = None) -> Any:
    """Emit a shuffle that selects `lane_indices` from the concatenation of `first` and `second`."""
    mask = ir.Constant(ir.VectorType(_INT32, len(lane_indices)), list(lane_indices))
    return builder.shuffle_vector(first, second or first, mask)


def _emit_vector_pointer(builder: Any, data: Any, offset: Any, count: int) -> Any:
    llvm_type = ir.VectorType(data.type.pointee, count)
    return builder.bitcast(builder.gep(data, [offset]), llvm_type.as_pointer())


def _emit_load(builder: Any, data: Any, offset: Any, count: int) -> Any:
    return builder.load(_emit_vector_pointer(builder, data, offset, count), align=4)


def _emit_store(builder: Any, data: Any, offset: Any, x: Any) -> None:
    builder.store(
        _emit_precision_cast(builder, x, data),
        _emit_vector_pointer(builder, data, offset, x.type.count),
        align=4,
    )


def _emit_precision_cast(builder: Any, x: Any, data: Any) -> Any:
    """Emit a cast of the vector `x` to the element type of the pointer `data`."""
    llvm_type = ir.VectorType(data.type.pointee, x.type.count)
    return (builder.fpext if llvm_type.element == ir.DoubleType() else builder.fptrunc)(
        x, llvm_type
    )


def _emit_accumulate(builder: Any, data: Any, offset: Any, x: Any) -> None:
    total = builder.fadd(
        _emit_load(builder, data, offset, x.type.count), _emit_precision_cast(builder, x, data)
    )
    _emit_store(builder, data, offset, total)


def _emit_broadcast(builder: Any, data: Any, offset: Any, count: int, lane_count: int) -> Any:
    """Emit a load of `count` elements at `offset`, repeated to fill `lane_count` lanes."""
    return _emit_shuffle(
        builder, [*range(count)] * (lane_count // count), _emit_load(builder, data, offset, count)
    )


@intrinsic
def get_lane_count(_: Any, array: Any) -> tuple:
    """Return the lanes in a vector of `array`'s dtype. Unlike `itemsize`, this is a constant."""
    count = SimdVectorType(array.dtype).llvm_type.count
    return define_intrinsic(types.intp, (array,), lambda *_: cgutils.intp_t(count))


@intrinsic
def load_vector(_: Any, array: Any, offset: Any) -> tuple:
    vector_type = SimdVectorType(array.dtype)
    return define_intrinsic(
        vector_type, (array, types.intp), partial(_emit_load, count=vector_type.llvm_type.count)
    )


@intrinsic
def broadcast_element(_: Any, array: Any, offset: Any) -> tuple:
    """Return a vector with the element of `array` at `offset` in every lane."""
    vector_type = SimdVectorType(array.dtype)
    emit_body = partial(_emit_broadcast, count=1, lane_count=vector_type.llvm_type.count)
    return define_intrinsic(vector_type, (array, types.intp), emit_body)


@intrinsic
def broadcast_scalar(_: Any, array: Any, value: Any) -> tuple:
    """Return a vector of `array`'s dtype with `value` in every lane."""
    vector_type = SimdVectorType(array.dtype)

    def emit_body(builder: Any, data: Any, value: Any) -> Any:
        single_lane = ir.Constant(ir.VectorType(value.type, 1), None)
        single_lane = _emit_precision_cast(
            builder, builder.insert_element(single_lane, value, _INT32(0)), data
        )
        return _emit_shuffle(builder, [0] * vector_type.llvm_type.count, single_lane)

    return define_intrinsic(vector_type, (array, types.float64), emit_body)


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> tuple:
    return define_intrinsic(types.none, (array, types.intp, vector), _emit_store)


@intrinsic
def prefetch_cache_line(_: Any, array: Any, offset: Any) -> tuple:
    """Prefetch the cache line of `array` at `offset`, which may safely be out of bounds."""

    def emit_body(builder: Any, data: Any, offset: Any) -> None:
        line = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        intrinsics.emit_function_call(
            builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(_INT32, (0, 2, 1))
        )

    return define_intrinsic(types.none, (array, types.intp), emit_body)


@intrinsic
def accumulate_into_array(_: Any, array: Any, offset: Any, vector: Any) -> tuple:
    """Add `vector` to the elements of `array` that start at `offset`, in `array`'s dtype."""
    return define_intrinsic(types.none, (array, types.intp, vector), _emit_accumulate)


@intrinsic
def add(_: Any, a: Any, b: Any) -> tuple:
    return define_intrinsic(a, (a, b), ir.IRBuilder.fadd)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> tuple:
    return define_intrinsic(a, (a, b), ir.IRBuilder.fsub)


@intrinsic
def divide_vectors(_: Any, a: Any, b: Any) -> tuple:
    return define_intrinsic(a, (a, b), ir.IRBuilder.fdiv)


@intrinsic
def compute_maximum(_: Any, a: Any, b: Any) -> tuple:
    def emit_body(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, y), x, y)

    return define_intrinsic(a, (a, b), emit_body)


@intrinsic
def clip_vector(_: Any, a: Any, low: Any, high: Any) -> tuple:
    """Return min(max(a, low), high), lane by lane."""

    def emit_body(builder: Any, x: Any, low: Any, high: Any) -> Any:
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return define_intrinsic(a, (a, low, high), emit_body)


@intrinsic
def append_indices_within(
    _: Any, indices: Any, count: Any, first_index: Any, values: Any, limits: Any
) -> tuple:
    """Append `first_index + lane` to `indices[:count]` for each lane with `values <= limits`.

    Return the new count. `indices` is of uint32, and may be overwritten up to one vector beyond
    `count`. Each eight bits of the comparison's mask select their lanes from a lookup table.
    """

    def emit_body(builder: Any, data: Any, count: Any, first: Any, x: Any, limits: Any) -> Any:
        byte = ir.IntType(8)
        lanes = [sorted(range(8), key=lambda i: ~mask >> i & 1) for mask in range(256)]
        table = cgutils.global_constant(
            builder.module,
            builder.module.get_unique_name("lanes_by_mask"),
            cgutils.make_bytearray(bytes(lane for row in lanes for lane in row)),
        )
        table = builder.bitcast(table, ir.VectorType(byte, 8).as_pointer())
        index_type = ir.VectorType(_INT32, 8)
        firsts = builder.insert_element(index_type(None), builder.trunc(first, _INT32), _INT32(0))
        firsts = _emit_shuffle(builder, [0] * 8, firsts)
        is_within = builder.fcmp_ordered("<=", x, limits)
        for lane in range(0, x.type.count, 8):
            mask = builder.bitcast(_emit_shuffle(builder, range(lane, lane + 8), is_within), byte)
            mask = builder.zext(mask, count.type)
            selected = builder.zext(builder.load(builder.gep(table, [mask]), align=1), index_type)
            selected = builder.add(selected, builder.add(firsts, index_type([lane] * 8)))
            builder.store(selected, _emit_vector_pointer(builder, data, count, 8), align=4)
            count = builder.add(count, builder.ctpop(mask))
        return count

    argument_types = indices, types.intp, types.intp, values, limits
    return define_intrinsic(types.intp, argument_types, emit_body)


@intrinsic
def reduce_nonnegative_max(_: Any, a: Any) -> tuple:
    """Return the largest lane of `a`. All must be ≥ +0, because they are compared as integers."""

    def emit_body(builder: Any, x: Any) -> Any:
        bits = ir.VectorType(ir.IntType(a.dtype.bitwidth), x.type.count)
        name = f"llvm.vector.reduce.smax.v{bits.count}i{bits.element.width}"
        largest = intrinsics.emit_function_call(
            builder, name, bits.element, builder.bitcast(x, bits)
        )
        return builder.bitcast(largest, x.type.element)

    return define_intrinsic(a.dtype, (a,), emit_body)


@intrinsic
def reduce_sum(_: Any, a: Any) -> tuple:
    """Return the sum of the lanes of `a`, by pairwise addition."""

    def emit_body(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            x = builder.fadd(*(_emit_shuffle(builder, range(i, i + half), x) for i in (0, half)))
        return builder.extract_element(x, _INT32(0))

    return define_intrinsic(a.dtype, (a,), emit_body)


@intrinsic
def reduce_min_max(_: Any, a: Any) -> tuple:
    """Return the smallest and the largest lane of `a`."""

    def emit_body(builder: Any, x: Any) -> list:
        extrema = []
        for comparison in "<", ">":
            best = x
            while (half := best.type.count // 2) > 0:
                a, b = (
                    _emit_shuffle(builder, range(offset, offset + half), best)
                    for offset in (0, half)
                )
                best = builder.select(builder.fcmp_ordered(comparison, a, b), a, b)
            extrema.append(builder.extract_element(best, _INT32(0)))
        return extrema

    return define_intrinsic(types.UniTuple(a.dtype, 2), (a,), emit_body)


@intrinsic
def add_squared_difference(_: Any, total: Any, a: Any, b: Any) -> tuple:
    """Return total + (a − b)², lane by lane."""

    def emit_body(builder: Any, total: Any, x: Any, y: Any) -> Any:
        difference = builder.fsub(x, y)
        return emit_intrinsic_call(builder, "fmuladd", difference, difference, total)

    return define_intrinsic(total, (total, a, b), emit_body)


@intrinsic
def add_absolute_difference(_: Any, total: Any, a: Any, b: Any) -> tuple:
    """Return total + |a − b|, lane by lane."""

    def emit_body(builder: Any, total: Any, x: Any, y: Any) -> Any:
        return builder.fadd(total, emit_intrinsic_call(builder, "fabs", builder.fsub(x, y)))

    return define_intrinsic(total, (total, a, b), emit_body)


@intrinsic
def add_chi2_term(_: Any, total: Any, a: Any, b: Any) -> tuple:
    """Return total + (a − b)² / (a + b), lane by lane, for a, b ≥ 0. Two zeros add nothing."""

    def emit_body(builder: Any, total: Any, x: Any, y: Any) -> Any:
        difference, divisor = builder.fsub(x, y), builder.fadd(x, y)
        minimum = build_constant_vector(x.type, 2.0 ** MIN_EXPONENT[32])
        divisor = builder.select(builder.fcmp_ordered(">", divisor, minimum), divisor, minimum)
        ratio = builder.fdiv(difference, divisor)
        return emit_intrinsic_call(builder, "fmuladd", difference, ratio, total)

    return define_intrinsic(total, (total, a, b), emit_body)


@intrinsic
def divide_or_default(_: Any, a: Any, b: Any, default: Any) -> tuple:
    """Return a / b in the lanes where b is nonzero, and `default` in the others."""

    def emit_body(builder: Any, x: Any, y: Any, default: Any) -> Any:
        is_zero = builder.fcmp_ordered("==", y, build_constant_vector(y.type, 0.0))
        return builder.select(is_zero, default, builder.fdiv(x, y))

    return define_intrinsic(a, (a, b, default), emit_body)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> tuple:
    return define_intrinsic(a, (a, b), ir.IRBuilder.fmul)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> tuple:
    """Return a·b + c, lane by lane."""
    return define_intrinsic(
        a, (a, b, c), lambda builder, *terms: emit_intrinsic_call(builder, "fmuladd", *terms)
    )


@intrinsic
def create_ones_vector(_: Any, a: Any) -> tuple:
    return define_intrinsic(a, (a,), lambda _, x: build_constant_vector(x.type, 1.0))


@intrinsic
def are_vectors_equal(_: Any, a: Any, b: Any) -> tuple:
    def emit_body(builder: Any, x: Any, y: Any) -> Any:
        bits = ir.IntType(x.type.count)
        differences = builder.bitcast(builder.fcmp_unordered("!=", x, y), bits)
        return builder.icmp_unsigned("==", differences, bits(0))

    return define_intrinsic(types.boolean, (a, b), emit_body)


@intrinsic
def create_zero_tile(_: Any, array: Any) -> tuple:
    """Return a tuple of TILE_ROW_COUNT zero vectors of `array`'s dtype."""
    vector_type = SimdVectorType(array.dtype)
    zeros = [build_constant_vector(vector_type.llvm_type, 0.0)] * TILE_ROW_COUNT
    return define_intrinsic(types.UniTuple(vector_type, TILE_ROW_COUNT), (array,), lambda *_: zeros)


@intrinsic
def load_tile(_: Any, array: Any, offset: Any) -> tuple:
    """Load TILE_ROW_COUNT consecutive vectors from `array`, starting at `offset`."""
    vector_type = SimdVectorType(array.dtype)
    lane_count = vector_type.llvm_type.count

    def emit_body(builder: Any, data: Any, offset: Any) -> list:
        starts = [
            builder.add(offset, offset.type(row_index * lane_count))
            for row_index in range(TILE_ROW_COUNT)
        ]
        return [_emit_load(builder, data, start, lane_count) for start in starts]

    return define_intrinsic(
        types.UniTuple(vector_type, TILE_ROW_COUNT), (array, types.intp), emit_body
    )


def _define_row_offsets_intrinsic(row_count: int) -> tuple:
    def emit_body(builder: Any, first_row: Any, last_row: Any, stride: Any) -> list:
        rows = [builder.add(first_row, first_row.type(row_index)) for row_index in range(row_count)]
        rows = [
            builder.select(builder.icmp_signed("<", row, last_row), row, last_row) for row in rows
        ]
        return [builder.mul(row, stride) for row in rows]

    return define_intrinsic(types.UniTuple(types.intp, row_count), (types.intp,) * 3, emit_body)


@intrinsic
def compute_tile_row_offsets(_: Any, first_row: Any, last_row: Any, stride: Any) -> tuple:
    """Return the offsets of TILE_ROW_COUNT rows from `first_row`, clamped to `last_row`."""
    return _define_row_offsets_intrinsic(TILE_ROW_COUNT)


@intrinsic
def compute_transpose_row_offsets(_: Any, first_row: Any, last_row: Any, stride: Any) -> tuple:
    """Return the offsets of TRANSPOSE_BLOCK_SIZE rows from `first_row`, clamped to `last_row`."""
    return _define_row_offsets_intrinsic(TRANSPOSE_BLOCK_SIZE)


@intrinsic
def gather_row_offsets(_: Any, row_indices: Any, start: Any, stride: Any) -> tuple:
    """Return the offsets of the rows `row_indices[start : start + TRANSPOSE_BLOCK_SIZE]`."""

    def emit_body(builder: Any, data: Any, start: Any, stride: Any) -> list:
        pointers = [
            builder.gep(data, [builder.add(start, start.type(i))])
            for i in range(TRANSPOSE_BLOCK_SIZE)
        ]
        return [builder.mul(builder.load(pointer), stride) for pointer in pointers]

    return define_intrinsic(
        types.UniTuple(types.intp, TRANSPOSE_BLOCK_SIZE),
        (row_indices, types.intp, types.intp),
        emit_body,
    )


def _define_tile_product_intrinsic(
    segment_length: int, sums: Any, array: Any, row_offsets: Any, vector: Any
) -> tuple:
    def emit_body(
        builder: Any, sums: list, data: Any, row_offsets: list, offset: Any, x: Any
    ) -> list:
        rows = [builder.gep(data, [row_offset]) for row_offset in row_offsets]
        factors = [
            _emit_broadcast(builder, row, offset, segment_length, x.type.count) for row in rows
        ]
        return [
            emit_intrinsic_call(builder, "fmuladd", a, x, b)
            for a, b in zip(factors, sums, strict=True)
        ]

    return define_intrinsic(sums, (sums, array, row_offsets, types.intp, vector), emit_body)


@intrinsic
def accumulate_tile_products(
    _: Any, sums: Any, array: Any, row_offsets: Any, column: Any, vector: Any
) -> tuple:
    """Return `sums[i] + vector * array[row_offsets[i] + column]` for each row i of the tile."""
    return _define_tile_product_intrinsic(1, sums, array, row_offsets, vector)


@intrinsic
def accumulate_squared_differences(
    _: Any, sums: Any, array: Any, row_offsets: Any, column: Any, vector: Any
) -> tuple:
    """Return `sums[i] + (vector − array[row_offsets[i] + column])²` for each of `row_offsets`."""

    def emit_body(
        builder: Any, sums: list, data: Any, row_offsets: list, offset: Any, x: Any
    ) -> list:
        totals = []
        for total, row_offset in zip(sums, row_offsets, strict=True):
            row = builder.gep(data, [row_offset])
            difference = builder.fsub(x, _emit_broadcast(builder, row, offset, 1, x.type.count))
            totals.append(emit_intrinsic_call(builder, "fmuladd", difference, difference, total))
            # Without a scheduling barrier LLVM loads all the elements first, and spills a total.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], True)
        return totals

    return define_intrinsic(sums, (sums, array, row_offsets, types.intp, vector), emit_body)


@intrinsic
def accumulate_quarter_products(
    _: Any, sums: Any, array: Any, row_offsets: Any, column: Any, vector: Any
) -> tuple:
    """Return `sums[i] + vector * segment` for each row i of the tile.

    `segment` is the quarter vector of `array` at `row_offsets[i] + column`, repeated four times.
    """
    return _define_tile_product_intrinsic(
        vector.llvm_type.count // 4, sums, array, row_offsets, vector
    )


@intrinsic
def load_vector_quarters(_: Any, array: Any, offset: Any, stride: Any) -> tuple:
    """Load a vector whose quarter i comes from `array` at `offset + i * stride`."""
    vector_type = SimdVectorType(array.dtype)
    lane_count = vector_type.llvm_type.count

    def emit_body(builder: Any, data: Any, offset: Any, stride: Any) -> Any:
        rows = [builder.gep(data, [builder.mul(stride, stride.type(row))]) for row in range(4)]
        segments = [_emit_load(builder, row, offset, lane_count // 4) for row in rows]
        halves = [
            _emit_shuffle(builder, range(lane_count // 2), *segments[i : i + 2]) for i in (0, 2)
        ]
        return _emit_shuffle(builder, range(lane_count), *halves)

    return define_intrinsic(vector_type, (array, types.intp, types.intp), emit_body)


@intrinsic
def accumulate_quarter_sums(_: Any, array: Any, offset: Any, vector: Any) -> tuple:
    """Add the sum of quarter i of `vector` to the element of `array` at `offset + i`."""

    def emit_body(builder: Any, data: Any, offset: Any, x: Any) -> None:
        while (half := x.type.count // 8) > 0:
            lane_indices = [lane for lane in range(x.type.count) if lane // half % 2 == 0]
            x = builder.fadd(
                _emit_shuffle(builder, lane_indices, x),
                _emit_shuffle(builder, [lane + half for lane in lane_indices], x),
            )
        _emit_accumulate(builder, data, offset, x)

    return define_intrinsic(types.none, (array, types.intp, vector), emit_body)


def _emit_block_transpose(builder: Any, segments: list) -> list:
    """Emit the transpose of a square block, given as row vectors, by repeated interleaving."""
    half = TRANSPOSE_BLOCK_SIZE // 2
    interleave_masks = [
        [lane + i for lane in range(j, j + half) for i in (0, TRANSPOSE_BLOCK_SIZE)]
        for j in (0, half)
    ]
    for _ in range(half.bit_length()):
        segments = [
            _emit_shuffle(builder, mask, *segments[i::half])
            for i in range(half)
            for mask in interleave_masks
        ]
    return segments


@intrinsic
def transpose_rows(
    _: Any, source: Any, row_offsets: Any, count: Any, out: Any, offset: Any, stride: Any
) -> tuple:
    """Transpose `count` elements of TRANSPOSE_BLOCK_SIZE rows of `source` into `out`.

    Element k of the row at `row_offsets[i]` is written to `out` at `offset + k * stride + i`.
    """

    def emit_body(
        builder: Any, data: Any, row_offsets: list, count: Any, out: Any, offset: Any, stride: Any
    ) -> None:
        def emit_column_store(k: Any, column: Any) -> None:
            _emit_store(builder, out, builder.add(offset, builder.mul(k, stride)), column)

        zero, block_size = count.type(0), count.type(TRANSPOSE_BLOCK_SIZE)
        rows = [builder.gep(data, [row_offset]) for row_offset in row_offsets]
        blocked_count = builder.sub(count, builder.urem(count, block_size))
        with cgutils.for_range_slice(builder, zero, blocked_count, block_size) as (k, _):
            segments = [
                _emit_precision_cast(
                    builder, _emit_load(builder, row, k, TRANSPOSE_BLOCK_SIZE), out
                )
                for row in rows
            ]
            for i, column in enumerate(_emit_block_transpose(builder, segments)):
                emit_column_store(builder.add(k, k.type(i)), column)
        with cgutils.for_range_slice(builder, blocked_count, count, count.type(1)) as (k, _):
            column = ir.Constant(ir.VectorType(data.type.pointee, TRANSPOSE_BLOCK_SIZE), None)
            for i, row in enumerate(rows):
                column = builder.insert_element(
                    column, builder.load(builder.gep(row, [k])), _INT32(i)
                )
            emit_column_store(k, column)

    return define_intrinsic(
        types.none, (source, row_offsets, types.intp, out, types.intp, types.intp), emit_body
    )
