"""Sequentially consistent atomic operations on the elements of an int64 array."""

from typing import Any

from numba import types

from stackcade.jit.intrinsics import define_intrinsic, intrinsic

_MEMORY_ORDER = "seq_cst"


@intrinsic
def load_element(_: Any, array: Any, index: Any) -> tuple:
    def emit_code(builder: Any, data: Any, index: Any) -> Any:
        return builder.load_atomic(builder.gep(data, [index]), _MEMORY_ORDER, 8)

    return define_intrinsic(types.int64, (array, types.intp), emit_code)


@intrinsic
def add_to_element(_: Any, array: Any, index: Any, amount: Any) -> tuple:
    """Add `amount` to `array[index]`, and return the new value."""

    def emit_code(builder: Any, data: Any, index: Any, amount: Any) -> Any:
        previous = builder.atomic_rmw("add", builder.gep(data, [index]), amount, _MEMORY_ORDER)
        return builder.add(previous, amount)

    return define_intrinsic(types.int64, (array, types.intp, types.int64), emit_code)


@intrinsic
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> tuple:
    """Set `array[index]` to `value` if it equals `expected`. Return whether it did."""

    def emit_code(builder: Any, data: Any, index: Any, expected: Any, value: Any) -> Any:
        outcome = builder.cmpxchg(builder.gep(data, [index]), expected, value, _MEMORY_ORDER)
        return builder.extract_value(outcome, 1)

    return define_intrinsic(types.boolean, (array, types.intp, types.int64, types.int64), emit_code)
