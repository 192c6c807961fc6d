"""The Karush-Kuhn-Tucker (KKT) conditions of `problem.DualProblem`.

The gradient is linear − Kβ. A variable's right derivative is the objective's gain per unit of
increase, and −∞ at its upper bound. Its left derivative is the objective's loss per unit of
decrease, and +∞ at its lower bound. Elsewhere both equal the gradient, apart from the L1 penalty.

Within one equality constraint, `max_up` is the largest right derivative and `min_low` the smallest
left derivative: LIBSVM's m(α) and M(α). β is optimal when max_up ≤ min_low in every constraint.
The KKT gap is the largest max_up − min_low. At the optimum all free variables of a constraint have
the same derivative, which is that constraint's Lagrange multiplier.
"""

import math
from typing import NamedTuple

import numpy as np

from stackcade.jit.decorators import jit_internal, jit_no_alloc, register_warmup
from stackcade.jit.intrinsics import optimize_for_size

# A float64 array with a column for each variable, and at least these four rows.
type DualState = np.ndarray
GRADIENT, BETA, LOWER, UPPER = range(4)


class ProblemStructure(NamedTuple):
    """A dual problem's L1 penalty on β, and its number of equality constraints (1 or 2).

    With two constraints, the variables whose lower bound is negative belong to the second.
    """

    l1_penalty: float = 0.0
    constraint_count: int = 1


def compute_kkt_gap(state: DualState, structure: ProblemStructure) -> float:
    return write_violations(state, structure, np.zeros(2), np.empty(state.shape[1]))[0]


def count_free_variables(state: DualState) -> int:
    beta = state[BETA]
    return int(np.sum((state[LOWER] < beta) & (beta < state[UPPER]) & (beta != 0)))


def compute_constraint_sums(
    beta: np.ndarray, lower: np.ndarray, structure: ProblemStructure
) -> np.ndarray:
    """Return Σβ over each equality constraint's variables, of shape (n_constraints,)."""
    if structure.constraint_count == 1:
        return beta.sum(keepdims=True)
    return np.array([beta @ (lower >= 0), beta @ (lower < 0)])


def compute_multipliers(state: DualState, structure: ProblemStructure) -> np.ndarray:
    """Return the Lagrange multipliers of one problem, of shape (n_constraints,)."""
    multipliers, offsets = np.empty((1, structure.constraint_count)), np.array([0, state.shape[1]])
    write_multipliers(state, offsets, structure, multipliers, np.empty((1, 2)))
    return multipliers[0]


def measure_violations(
    state: DualState, structure: ProblemStructure
) -> tuple[np.ndarray, float, float]:
    """Return each variable's KKT violation, the KKT gap, and the RMS of the positive violations.

    A violation is relative to the Lagrange multiplier of the variable's constraint.
    """
    state, violations = np.ascontiguousarray(state[: UPPER + 1]), np.empty(state.shape[1])
    multipliers = compute_multipliers(state, structure)
    kkt_gap, rms = write_violations(state, structure, multipliers, violations)
    return violations, kkt_gap, rms


def compute_directional_violations(
    state: DualState, structure: ProblemStructure
) -> tuple[np.ndarray, np.ndarray]:
    """Return the violations of each direction and constraint, and a mask of the free variables.

    Row 2c has the right derivatives minus the multiplier of constraint c, and row 2c + 1 has that
    multiplier minus the left derivatives. Both are −∞ for the other constraint's variables.
    """
    violations = np.full((2 * structure.constraint_count, state.shape[1]), -np.inf)
    state, is_free_mask = np.ascontiguousarray(state), np.empty(state.shape[1], bool)
    multipliers = compute_multipliers(state, structure)
    _write_directional_violations(state, structure, multipliers, violations, is_free_mask)
    return violations, is_free_mask


@register_warmup
def _warm_up_directional_violations() -> None:
    compute_directional_violations(np.zeros((4, 2)), ProblemStructure())


@jit_internal
def compute_right_derivative(gradient: float, beta: float, upper: float, penalty: float) -> float:
    derivative = gradient - (penalty if beta >= 0 else -penalty)
    return derivative if beta < upper else -np.inf


@jit_internal
def compute_left_derivative(gradient: float, beta: float, lower: float, penalty: float) -> float:
    derivative = gradient - (penalty if beta > 0 else -penalty)
    return derivative if beta > lower else np.inf


@jit_internal
def is_free(beta: float, lower: float, upper: float) -> bool:
    """Return whether `beta` is strictly between `lower` and `upper`, and nonzero.

    Zero counts as a bound, because the L1 penalty is not differentiable there.
    """
    return (lower < beta) & (beta < upper) & (beta != 0)


@jit_internal
def is_in_second_constraint(lower: float, structure: ProblemStructure) -> bool:
    return (structure.constraint_count == 2) & (lower < 0)


@jit_internal
def compute_kkt_bounds(
    state: DualState, start: int, stop: int, structure: ProblemStructure, constraint: int
) -> tuple[float, float]:
    """Return the largest right derivative (max_up) and the smallest left derivative (min_low).

    Only the variables `start:stop` that belong to `constraint` are considered.
    """
    optimize_for_size()
    max_up, min_low, penalty = -np.inf, np.inf, structure.l1_penalty
    for t in range(start, stop):
        gradient, beta, lower = state[GRADIENT, t], state[BETA, t], state[LOWER, t]
        if is_in_second_constraint(lower, structure) == constraint:
            max_up = max(max_up, compute_right_derivative(gradient, beta, state[UPPER, t], penalty))
            min_low = min(min_low, compute_left_derivative(gradient, beta, lower, penalty))
    return max_up, min_low


@jit_internal
def compute_midpoint(max_up: float, min_low: float) -> float:
    """Return the mean of `max_up` and `min_low`, ignoring an infinite one, or 0 if both are."""
    if max_up == -np.inf:
        return min_low if min_low < np.inf else 0.0
    return (max_up + min_low) / 2 if min_low < np.inf else max_up


@jit_no_alloc
def write_multipliers(
    state: DualState,
    offsets: np.ndarray,
    structure: ProblemStructure,
    multipliers: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Write each problem's Lagrange `multipliers` and KKT `residuals`, as in `DualSolution`.

    Problem p has the variables `offsets[p]:offsets[p + 1]` of `state`. A multiplier is the mean
    derivative of its constraint's free variables or, if none is free, the midpoint of max_up and
    min_low.
    """
    optimize_for_size()
    gradient, beta, lower, upper = state[0], state[1], state[2], state[3]
    penalty = structure.l1_penalty
    for problem_index in range(len(multipliers)):
        start, stop = offsets[problem_index], offsets[problem_index + 1]
        for constraint in range(structure.constraint_count):
            max_up, min_low = compute_kkt_bounds(state, start, stop, structure, constraint)
            total, free_count = 0.0, 0
            for t in range(start, stop):
                is_member = is_in_second_constraint(lower[t], structure) == constraint
                if is_member and is_free(beta[t], lower[t], upper[t]):
                    total += compute_right_derivative(gradient[t], beta[t], upper[t], penalty)
                    free_count += 1
            multiplier = total / free_count if free_count else compute_midpoint(max_up, min_low)
            multipliers[problem_index, constraint] = multiplier
            largest_gap = residuals[problem_index, 0] + residuals[problem_index, 1]
            if not constraint or max_up - min_low > largest_gap:
                residuals[problem_index, 0] = max_up - multiplier
                residuals[problem_index, 1] = multiplier - min_low


@jit_no_alloc
def write_violations(
    state: DualState, structure: ProblemStructure, multipliers: np.ndarray, violations: np.ndarray
) -> tuple[float, float]:
    """Write each variable's KKT violation, relative to `multipliers`, to `violations`.

    A negative value means that the variable satisfies its condition. Return the KKT gap, and the
    root mean square of the positive violations.
    """
    optimize_for_size()
    gradient, beta, lower, upper = state[0], state[1], state[2], state[3]
    kkt_gap, sum_of_squares, violator_count = -np.inf, 0.0, 0
    for t in range(len(violations)):
        multiplier = multipliers[np.intp(is_in_second_constraint(lower[t], structure))]
        right = compute_right_derivative(gradient[t], beta[t], upper[t], structure.l1_penalty)
        left = compute_left_derivative(gradient[t], beta[t], lower[t], structure.l1_penalty)
        violations[t] = violation = max(right - multiplier, multiplier - left)
        sum_of_squares += max(violation, 0.0) ** 2
        violator_count += violation > 0
    for constraint in range(structure.constraint_count):
        max_up, min_low = compute_kkt_bounds(state, 0, len(violations), structure, constraint)
        kkt_gap = max(kkt_gap, max_up - min_low)
    return kkt_gap, math.sqrt(sum_of_squares / max(violator_count, 1))


@jit_no_alloc
def _write_directional_violations(
    state: DualState,
    structure: ProblemStructure,
    multipliers: np.ndarray,
    violations: np.ndarray,
    is_free_mask: np.ndarray,
) -> None:
    optimize_for_size()
    gradient, beta, lower, upper = state[0], state[1], state[2], state[3]
    for t in range(len(beta)):
        constraint = np.intp(is_in_second_constraint(lower[t], structure))
        right = compute_right_derivative(gradient[t], beta[t], upper[t], structure.l1_penalty)
        left = compute_left_derivative(gradient[t], beta[t], lower[t], structure.l1_penalty)
        violations[2 * constraint, t] = right - multipliers[constraint]
        violations[2 * constraint + 1, t] = multipliers[constraint] - left
        is_free_mask[t] = is_free(beta[t], lower[t], upper[t])
