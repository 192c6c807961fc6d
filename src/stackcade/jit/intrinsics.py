"""Helpers for defining Numba intrinsics in LLVM IR.

This is the only module that imports `numba.core`, which is not a stable API.
"""

import os
from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils, codegen  # noqa: F401
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.errors import TypingError

# Callers omit an intrinsic's first parameter (the typing context), which type checkers can't infer.
intrinsic: Callable[[Callable], Any] = numba.extending.intrinsic

# A child forked while another thread compiles or reads the cache would deadlock on this lock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


def has_cpu_feature(feature: str) -> bool:
    """Return whether Numba's target CPU, which can differ from the host's, has `feature`."""
    configured_features = vars(numba.config)["CPU_FEATURES"]
    features = (
        codegen.get_host_cpu_features() if configured_features is None else configured_features
    )
    return f"+{feature}" in features.split(",")


def define_intrinsic(return_type: Any, argument_types: tuple, emit_body: Callable) -> tuple:
    """Return the signature and code generator of an intrinsic with body `emit_body`.

    `emit_body` is called as `emit_body(builder, *values)`, and receives each array as a data
    pointer and each tuple as a list.
    """
    if any(
        isinstance(numba_type, types.Array) and numba_type.layout != "C"
        for numba_type in argument_types
    ):
        raise TypingError("An array argument of an intrinsic must be C-contiguous.")

    def generate_code(context: Any, builder: Any, _: Any, values: tuple) -> Any:
        def unwrap_argument(numba_type: Any, value: Any) -> Any:
            if isinstance(numba_type, types.Array):
                return context.make_array(numba_type)(context, builder, value).data
            is_tuple = isinstance(numba_type, types.UniTuple)
            return cgutils.unpack_tuple(builder, value) if is_tuple else value

        result = emit_body(builder, *map(unwrap_argument, argument_types, values, strict=True))
        if isinstance(return_type, types.UniTuple):
            return context.make_tuple(builder, return_type, result)
        return context.get_dummy_value() if return_type is types.none else result

    return return_type(*argument_types), generate_code


def emit_function_call(builder: Any, name: str, return_type: ir.Type, *values: Any) -> Any:
    """Emit a call to the LLVM intrinsic or C library function `name`, and return its result."""
    signature = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


@intrinsic
def optimize_for_size(_: Any) -> tuple:
    """Mark the caller `optsize`, which skips vectorization and unrolling to compile faster."""
    return define_intrinsic(
        types.none, (), lambda builder: builder.function.attributes.add("optsize")
    )


@intrinsic
def prevent_inlining(_: Any) -> tuple:
    """Mark the caller `noinline`, so that its loops have all the registers to themselves."""
    return define_intrinsic(
        types.none, (), lambda builder: builder.function.attributes.add("noinline")
    )
