"""SIMD intrinsics for the exponential function, and for the functions that are derived from it."""

import math
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from stackcade.jit.intrinsics import define_intrinsic, intrinsic
from stackcade.jit.simd import MIN_EXPONENT, build_constant_vector, emit_intrinsic_call


@cache
def _compute_exp2_coefficients(degree: int) -> list[float]:
    """Return a polynomial for 2ˣ on [−½, ½], from its highest power. It is exactly 1 at zero.

    It is the Taylor series of (2ˣ − 1) / x after Chebyshev economization.
    """
    series = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    quotient = series.convert([-0.5, 0.5], Chebyshev).truncate(degree).convert(kind=Polynomial)
    return [*quotient.coef[::-1].tolist(), 1.0]


def _emit_exp2(builder: Any, x: Any, max_exponent: float | None) -> Any:
    """Emit 2ˣ, with `x` clamped between MIN_EXPONENT and any `max_exponent`.

    x is split into the nearest integer and a fraction. The fraction's power is a polynomial, and
    the integer is added to its exponent bits. The error is at most two units in the last place.
    """
    llvm_type = x.type
    bit_width, mantissa_bits, degree = (
        (32, 23, 5) if llvm_type.element == ir.FloatType() else (64, 52, 11)
    )
    integer_type = ir.VectorType(ir.IntType(bit_width), llvm_type.count)
    for comparison, exponent in (">", MIN_EXPONENT[bit_width]), ("<", max_exponent):
        if exponent is not None:
            limit = build_constant_vector(llvm_type, exponent)
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), x, limit)
    rounding_constant = build_constant_vector(llvm_type, 1.5 * 2.0**mantissa_bits)
    rounded = builder.fadd(x, rounding_constant)
    fraction = builder.fsub(x, emit_intrinsic_call(builder, "roundeven", x))
    series, *terms = (
        build_constant_vector(llvm_type, coefficient)
        for coefficient in _compute_exp2_coefficients(degree)
    )
    for term in terms:
        series = emit_intrinsic_call(builder, "fmuladd", series, fraction, term)
    exponent = builder.shl(
        builder.bitcast(rounded, integer_type), build_constant_vector(integer_type, mantissa_bits)
    )
    return builder.bitcast(builder.add(builder.bitcast(series, integer_type), exponent), llvm_type)


def _emit_kernel_exp2(builder: Any, x: Any, max_exponent: float | None) -> Any:
    """Emit `_emit_exp2`. At or below MIN_EXPONENT float64 gives 0, so that ties are preserved."""
    power = _emit_exp2(builder, x, max_exponent)
    if x.type.element == ir.FloatType():
        return power
    is_above_clamp = builder.fcmp_ordered(">", x, build_constant_vector(x.type, MIN_EXPONENT[64]))
    return builder.select(is_above_clamp, power, build_constant_vector(x.type, 0.0))


@intrinsic
def compute_exp2(_: Any, a: Any) -> tuple:
    """Return 2 to the power of min(`a`, 0), lane by lane."""
    return define_intrinsic(a, (a,), partial(_emit_kernel_exp2, max_exponent=0.0))


@intrinsic
def compute_exp2_of_product(_: Any, a: Any, b: Any) -> tuple:
    """Return 2 to the power of a·b, lane by lane. No product may be positive."""
    return define_intrinsic(
        a, (a, b), lambda builder, x, y: _emit_kernel_exp2(builder, builder.fmul(x, y), None)
    )


@intrinsic
def compute_tanh(_: Any, a: Any) -> tuple:
    def emit_body(builder: Any, x: Any) -> Any:
        one = build_constant_vector(x.type, 1.0)
        rate = build_constant_vector(x.type, -2 / math.log(2))
        exponential = _emit_exp2(
            builder, builder.fmul(emit_intrinsic_call(builder, "fabs", x), rate), 0.0
        )
        magnitude = builder.fdiv(builder.fsub(one, exponential), builder.fadd(one, exponential))
        return emit_intrinsic_call(builder, "copysign", magnitude, x)

    return define_intrinsic(a, (a,), emit_body)


@intrinsic
def compute_sigmoid(_: Any, a: Any) -> tuple:
    def emit_body(builder: Any, x: Any) -> Any:
        one = build_constant_vector(x.type, 1.0)
        rate = build_constant_vector(x.type, -1 / math.log(2))
        exponential = _emit_exp2(builder, builder.fmul(x, rate), float(a.dtype.bitwidth))
        return builder.fdiv(one, builder.fadd(one, exponential))

    return define_intrinsic(a, (a,), emit_body)
