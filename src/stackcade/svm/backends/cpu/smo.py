"""Sequential minimal optimization (SMO), on variables whose entire kernel matrix is in memory.

Each iteration uses second-order working set selection (Fan, Chen and Lin, 2005): i is the variable
with the largest right derivative, and j is the one whose pair with i gains most. βᵢ then increases,
and βⱼ decreases by the same amount.

The selection runs in K's dtype, on *normalized derivatives*: (derivative − origin) / kkt_gap, where
the origin is the constraint's initial max_up. So float32 suffices at any scale. β stays float64.
"""

import math
from typing import Any

import numpy as np

from stackcade.jit import argmax, simd
from stackcade.jit.decorators import jit_inline, jit_internal
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.jit.simd import VECTOR_BYTES
from stackcade.svm.solver import kkt
from stackcade.svm.solver.kkt import BETA, GRADIENT, LOWER, UPPER, DualState, ProblemStructure
from stackcade.utils import arrays
from stackcade.utils.arrays import allocate_aligned_array

# The rows of the selection's scratch. Row `_UP_OFFSETS + constraint`, added to `_DERIVATIVES`,
# gives the right derivatives, or −_MASKED for a variable that cannot increase or is in the other
# constraint. `_DOWN_OFFSETS + constraint` likewise gives the left derivatives, or +_MASKED.
_DERIVATIVES, _DIAGONAL, _UP_OFFSETS, _DOWN_OFFSETS, _SCRATCH_ROW_COUNT = 0, 1, 2, 4, 6
_MASKED, _MAX_DERIVATIVE = 1e30, 1e15
# Replaces a smaller curvature, as of two equal rows or an indefinite kernel. It is LIBSVM's τ.
_MIN_CURVATURE = 1e-12
# One normalization serves until the gap has fallen to this fraction, which float32 resolves well.
_RESOLUTION = 1e-4
# `argmax` ignores the lowest bits, so it can miss the maximum by a small fraction of the gap.
_ARGMAX_MARGIN = 0.998
# The cost of one iteration, for each variable.
VARIABLE_FLOPS = 60


@jit_internal
def get_iteration_limit(size: int) -> int:
    """Return the limit of one call on a subproblem, which keeps a solver responsive to Ctrl-C."""
    return 20 * max(size, 256)


def allocate_scratch(size: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Allocate the scratch arrays of `solve_subproblem` for up to `size` variables."""
    shape = _SCRATCH_ROW_COUNT, arrays.round_up(size, VECTOR_BYTES)
    return allocate_aligned_array(shape, dtype), np.empty(size)


@jit_internal
def solve_subproblem(
    K: np.ndarray,
    state: DualState,
    size: int,
    structure: ProblemStructure,
    tol: float,
    max_iterations: int,
    update_gradient: bool,
    scratch: tuple[np.ndarray, np.ndarray],
) -> int:
    """Run SMO until the KKT gap of the first `size` variables of `state` is within `tol`.

    Return the iteration count, which is at most `max_iterations`. K has shape (size, size) or
    larger, and its rows must be finite up to the next multiple of the SIMD lane count. Without
    `update_gradient` only β changes, and a call also ends when the gap has fallen to `_RESOLUTION`
    of its initial value.
    """
    optimize_for_size()
    gradient, beta, previous_beta = state[GRADIENT], state[BETA], scratch[1]
    count, has_changed = 0, True
    while has_changed and count < max_iterations:
        for t in range(size):
            previous_beta[t] = beta[t]
        kkt_gap, origin = _initialize_scratch(K, state, size, structure, scratch[0])
        if not kkt_gap > tol:
            break
        inner_tol = max(_ARGMAX_MARGIN * tol / kkt_gap, _RESOLUTION)
        count += _run_iterations(
            K,
            state,
            size,
            structure,
            origin,
            kkt_gap,
            inner_tol,
            max_iterations - count,
            scratch[0],
        )
        has_changed = False
        for s in range(size * update_gradient):
            if beta[s] != previous_beta[s]:
                subtract_row(gradient[:size], beta[s] - previous_beta[s], K[s])
                has_changed = True
    return count


@jit_internal
def subtract_row(gradient: np.ndarray, change: float, row: np.ndarray) -> None:
    """Subtract `change` × the kernel `row` from `gradient`, after that row's β rose by `change`."""
    for t in range(len(gradient)):
        gradient[t] -= change * row[t]


@jit_inline
def _initialize_scratch(
    K: np.ndarray, state: DualState, size: int, structure: ProblemStructure, scratch: np.ndarray
) -> tuple[float, float]:
    """Fill `scratch` with the normalized derivatives, their offsets and the diagonal of `K`.

    Return the KKT gap and the first constraint's origin: its largest right derivative, relative to
    which derivatives are stored.
    """
    kkt_gap = origin = second_origin = 0.0
    for constraint in range(structure.constraint_count):
        max_up, min_low = kkt.compute_kkt_bounds(state, 0, size, structure, constraint)
        kkt_gap = max(kkt_gap, max_up - min_low)
        second_origin = kkt.compute_midpoint(max_up, max_up)
        origin = origin if constraint else second_origin
    lane_count = simd.get_lane_count(K)
    for t in range(-(-size // lane_count) * lane_count):
        scratch[_DERIVATIVES, t] = scratch[_DIAGONAL, t] = 0
        scratch[_UP_OFFSETS, t] = scratch[_UP_OFFSETS + 1, t] = -_MASKED
        scratch[_DOWN_OFFSETS, t] = scratch[_DOWN_OFFSETS + 1, t] = _MASKED
    for t in range(size):
        is_second = kkt.is_in_second_constraint(state[LOWER, t], structure)
        variable_origin = second_origin if is_second else origin
        # The L1 penalty gives two derivatives. The one nearer the origin is stored, to be precise.
        derivative = state[GRADIENT, t] - variable_origin
        derivative -= math.copysign(structure.l1_penalty, derivative)
        scratch[_DERIVATIVES, t] = max(-_MAX_DERIVATIVE, min(derivative / kkt_gap, _MAX_DERIVATIVE))
        scratch[_DIAGONAL, t] = K[t, t]
        _update_direction_offsets(state, t, structure, origin, kkt_gap, scratch)
    return kkt_gap, origin


@jit_internal
def _update_direction_offsets(
    state: DualState,
    t: int,
    structure: ProblemStructure,
    origin: float,
    kkt_gap: float,
    scratch: np.ndarray,
) -> None:
    """Set the offsets in `scratch` that give variable `t` its right and left derivatives.

    An offset masks a direction in which β is at its bound, and applies the L1 penalty. `origin`,
    the value subtracted from the stored derivatives, matters only with an L1 penalty, and such a
    problem has one constraint.
    """
    beta, lower, upper = state[BETA, t], state[LOWER, t], state[UPPER, t]
    constraint = np.intp(kkt.is_in_second_constraint(lower, structure))
    penalty = structure.l1_penalty / kkt_gap
    subtracted_penalty = math.copysign(penalty, state[GRADIENT, t] - origin)
    scratch[_UP_OFFSETS + constraint, t] = max(
        kkt.compute_right_derivative(subtracted_penalty, beta, upper, penalty), -_MASKED
    )
    scratch[_DOWN_OFFSETS + constraint, t] = min(
        kkt.compute_left_derivative(subtracted_penalty, beta, lower, penalty), _MASKED
    )


@jit_inline
def _run_iterations(
    K: np.ndarray,
    state: DualState,
    size: int,
    structure: ProblemStructure,
    origin: float,
    kkt_gap: float,
    inner_tol: float,
    max_iterations: int,
    scratch: np.ndarray,
) -> int:
    """Run SMO until the KKT gap, divided by the initial `kkt_gap`, is within `inner_tol`.

    Each equality constraint has a candidate pair of variables (s, t), and the pair with the larger
    gain is updated as (i, j). Return the iteration count.
    """
    beta, lower, upper = state[BETA], state[LOWER], state[UPPER]
    i = j = iteration_count = 0
    step = max_up = other_max_up = best_derivative = best_curvature = 0.0
    while iteration_count < max_iterations:
        best_gain = -1.0
        for constraint in range(structure.constraint_count):
            if structure.constraint_count == 2:
                max_up, other_max_up = other_max_up, max_up
            s = _update_and_select_first_index(
                K[i], K[j], step / kkt_gap, max_up, size, constraint, scratch
            )
            step = 0.0
            max_up = np.float64(scratch[_DERIVATIVES, s] + scratch[_UP_OFFSETS + constraint, s])
            t, normalized_gap = _select_second_index(
                K[s], max_up, scratch[_DIAGONAL, s], size, constraint, scratch
            )
            left_derivative = scratch[_DERIVATIVES, t] + scratch[_DOWN_OFFSETS + constraint, t]
            derivative = kkt_gap * (max_up - left_derivative)
            curvature = np.float64(scratch[_DIAGONAL, s]) + scratch[_DIAGONAL, t] - 2.0 * K[s, t]
            curvature = max(curvature, _MIN_CURVATURE)
            max_up = max_up if max_up > -_MAX_DERIVATIVE else 0.0
            if normalized_gap > inner_tol and (
                not constraint or derivative**2 >= best_gain * curvature
            ):
                i, j, best_derivative, best_curvature = s, t, derivative, curvature
                best_gain = derivative**2 / curvature
        if not best_gain >= 0:
            break
        # A step also ends at zero, where the L1 penalty has a kink.
        bound_i, bound_j = 0.0 if beta[i] < 0 else upper[i], 0.0 if beta[j] > 0 else lower[j]
        max_step_i, max_step_j = bound_i - beta[i], beta[j] - bound_j
        step = min(best_derivative / best_curvature, max_step_i, max_step_j)
        beta[i] = bound_i if step == max_step_i else beta[i] + step
        beta[j] = bound_j if step == max_step_j else beta[j] - step
        _update_direction_offsets(state, i, structure, origin, kkt_gap, scratch)
        _update_direction_offsets(state, j, structure, origin, kkt_gap, scratch)
        iteration_count += 1
    return iteration_count


@jit_internal
def _update_and_select_first_index(
    row_i: np.ndarray,
    row_j: np.ndarray,
    step: float,
    previous_max_up: float,
    size: int,
    constraint: int,
    scratch: np.ndarray,
) -> int:
    """Update the derivatives in `scratch` for the previous `step`, and select the next i.

    `row_i` and `row_j` are the kernel rows of the previous pair. Return the index of the variable
    in `constraint` with the largest right derivative.
    """
    derivatives, up_offsets = scratch[_DERIVATIVES], scratch[_UP_OFFSETS + constraint]
    steps, keys = simd.broadcast_scalar(derivatives, step), argmax.initialize_keys(derivatives)
    # Relative to the previous maximum, the bits that `argmax` ignores are a tiny part of the gap.
    shift = simd.broadcast_scalar(derivatives, -previous_max_up)
    for t in range(0, size, simd.get_lane_count(derivatives)):
        difference = simd.subtract(simd.load_vector(row_j, t), simd.load_vector(row_i, t))
        derivative = simd.multiply_add(steps, difference, simd.load_vector(derivatives, t))
        simd.store_vector(derivatives, t, derivative)
        keys = argmax.update_max_keys(
            keys, simd.add(simd.add(derivative, shift), simd.load_vector(up_offsets, t)), t
        )
    return min(argmax.extract_max_index(keys), size - 1)  # If all tie, the index is in the padding.


@jit_internal
def _select_second_index(
    row_i: np.ndarray,
    max_up: float,
    diagonal_i: float,
    size: int,
    constraint: int,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """Return the variable j that gains most when paired with i, and the normalized KKT gap.

    Both are restricted to `constraint`. `row_i`, `max_up` and `diagonal_i` are i's kernel row,
    right derivative and Kᵢᵢ. The gain is derivative² / curvature, along the direction that
    increases βᵢ and decreases βⱼ.
    """
    derivatives, down_offsets = scratch[_DERIVATIVES], scratch[_DOWN_OFFSETS + constraint]
    diagonal = scratch[_DIAGONAL]
    max_up_vector = simd.broadcast_scalar(row_i, max_up)
    diagonal_i_vector = simd.broadcast_scalar(row_i, diagonal_i)
    min_curvature = simd.broadcast_scalar(row_i, _MIN_CURVATURE)
    max_derivative = zero = simd.broadcast_scalar(row_i, 0.0)
    keys = argmax.initialize_keys(derivatives)
    for t in range(0, size, simd.get_lane_count(derivatives)):
        # This sum is rounded as `max_up` was, so that rounding cannot select j = i.
        left = simd.add(simd.load_vector(derivatives, t), simd.load_vector(down_offsets, t))
        derivative = simd.compute_maximum(simd.subtract(max_up_vector, left), zero)
        curvature = simd.add(diagonal_i_vector, simd.load_vector(diagonal, t))
        curvature = simd.multiply_add(
            simd.broadcast_scalar(row_i, -2.0), simd.load_vector(row_i, t), curvature
        )
        gain = simd.divide_vectors(
            simd.multiply(derivative, derivative), simd.compute_maximum(curvature, min_curvature)
        )
        keys = argmax.update_max_keys(keys, gain, t)
        max_derivative = simd.compute_maximum(max_derivative, derivative)
    j = min(argmax.extract_max_index(keys), size - 1)
    return j, simd.reduce_nonnegative_max(max_derivative)
