"""SIMD argmax by packed integer keys.

An argmax vectorizes best as an integer maximum. Each float is therefore mapped to a key: an integer
with the same sort order, whose low 12 bits are replaced by the element's index. Values that agree
in all other bits (for float32, the leading 11 mantissa bits) tie, and the higher index wins.
"""

from typing import Any

from llvmlite import ir
from numba import types

from stackcade.jit import intrinsics, simd
from stackcade.jit.intrinsics import define_intrinsic, intrinsic

MAX_ARGMAX_LENGTH = 2**12


def _get_key_vector_type(vector_type: simd.SimdVectorType) -> ir.VectorType:
    return ir.VectorType(ir.IntType(vector_type.dtype.bitwidth), vector_type.llvm_type.count)


@intrinsic
def initialize_keys(_: Any, array: Any) -> tuple:
    """Return the initial keys of a SIMD argmax: the minimum integer in every lane.

    They are bit-cast to a vector of `array`'s dtype.
    """
    vector_type = simd.SimdVectorType(array.dtype)
    min_keys = simd.build_constant_vector(
        _get_key_vector_type(vector_type), -(2 ** (array.dtype.bitwidth - 1))
    )
    return define_intrinsic(
        vector_type, (array,), lambda builder, _: builder.bitcast(min_keys, vector_type.llvm_type)
    )


@intrinsic
def update_max_keys(_: Any, max_keys: Any, values: Any, start_index: Any) -> tuple:
    """Return the lane-wise maximum of `max_keys` and the keys of the vector `values`.

    A key is an integer that sorts like its value, with the element's index in its low bits.
    `start_index` is the index of the first lane of `values`, and must be a multiple of the lane
    count.
    """
    key_type, bit_width = _get_key_vector_type(max_keys), max_keys.dtype.bitwidth

    def emit_body(builder: Any, max_keys: Any, x: Any, start_index: Any) -> Any:
        start_vector = builder.insert_element(
            ir.Constant(key_type, None),
            builder.trunc(start_index, key_type.element),
            key_type.element(0),
        )
        broadcast_mask = simd.build_constant_vector(
            ir.VectorType(ir.IntType(32), key_type.count), 0
        )
        indices = builder.or_(
            builder.shuffle_vector(start_vector, start_vector, broadcast_mask),
            ir.Constant(key_type, [*range(key_type.count)]),
        )
        # Negative floats sort in reverse as integers, so flip all their bits except the sign.
        bits = builder.bitcast(x, key_type)
        flip_mask = builder.lshr(
            builder.ashr(bits, simd.build_constant_vector(key_type, bit_width - 1)),
            simd.build_constant_vector(key_type, 1),
        )
        keys = builder.and_(
            builder.xor(bits, flip_mask), simd.build_constant_vector(key_type, -MAX_ARGMAX_LENGTH)
        )
        keys, previous_keys = builder.or_(keys, indices), builder.bitcast(max_keys, key_type)
        larger_keys = builder.select(
            builder.icmp_signed(">", keys, previous_keys), keys, previous_keys
        )
        return builder.bitcast(larger_keys, x.type)

    return define_intrinsic(max_keys, (max_keys, values, types.intp), emit_body)


@intrinsic
def extract_max_index(_: Any, max_keys: Any) -> tuple:
    """Return the element index stored in the largest of `max_keys`."""
    key_type = _get_key_vector_type(max_keys)

    def emit_body(builder: Any, max_keys: Any) -> Any:
        name = f"llvm.vector.reduce.smax.v{key_type.count}i{key_type.element.width}"
        key = intrinsics.emit_function_call(
            builder, name, key_type.element, builder.bitcast(max_keys, key_type)
        )
        return builder.zext(
            builder.and_(key, key_type.element(MAX_ARGMAX_LENGTH - 1)), ir.IntType(64)
        )

    return define_intrinsic(types.intp, (max_keys,), emit_body)
