"""Bounding and measuring the error of a gradient.

The KKT gap is computed from the gradient, so it is only as accurate as the kernel values were.
"""

import math
from collections.abc import Callable

import numpy as np

from stackcade.jit.decorators import jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.svm.solver.interfaces import KernelMatrix
from stackcade.svm.solver.kkt import BETA, GRADIENT, DualState
from stackcade.svm.solver.precision_modes import PrecisionMode, get_unit_roundoff
from stackcade.svm.solver.problem import DualProblem

NOT_FINITE_MESSAGE = (
    "The dual coefficients or intercepts are not finite: they grew without bound. "
    "Lower C, or scale X."
)

# The gradient's error may be this fraction of `tol`, and so the gap's error twice as much.
ERROR_FRACTION = 0.125
# Where the scores Kβ are far below `tol`, this fraction of their spread replaces `tol` in that
# limit, which preserves their order.
_SPREAD_FRACTION, _MIN_SPREAD = 0.02, 1e-10
# The largest error on a sample is assumed to be this fraction of the largest of all.
_SAMPLE_ERROR_FRACTION = 0.5
# The residual of an equality constraint may be this fraction of Σ|β|.
_MAX_RELATIVE_RESIDUAL = 1e-7
# A sample has this many variables of each worst kind, and this many that are evenly spaced.
_LARGEST_COUNT, _SPACED_COUNT = 4, 16


def check_finite_state(state: DualState) -> None:
    """Raise ValueError if β or the gradient has overflowed."""
    if not np.isfinite(state[: BETA + 1]).all():
        raise ValueError(NOT_FINITE_MESSAGE)


def satisfies_constraints(problem: DualProblem, sums: np.ndarray, l1_norm: float) -> bool:
    """Return whether one problem's equality constraints hold. If not, its KKT gap means nothing.

    `sums` is Σβ for each constraint. `l1_norm` is Σ|β| of the initial and final points together.
    """
    residual = np.abs(sums - problem.constraint_values[0]).sum()
    return bool(residual <= _MAX_RELATIVE_RESIDUAL * l1_norm)


def bound_gradient_error(
    kernel_matrix: KernelMatrix,
    mode: PrecisionMode,
    problem: DualProblem,
    state: DualState,
    tol: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a bound on the rounding error of each problem's gradient in `mode`, and its limit."""
    operator = kernel_matrix.get_operator(mode)
    bounds, spreads = np.empty((2, len(problem)))
    _write_error_bounds(
        state,
        problem.linear,
        problem.offsets,
        operator.error_amplification[problem.row_indices],
        operator.is_translation_invariant,
        operator.term_count,
        bounds,
        spreads,
    )
    limits = ERROR_FRACTION * np.minimum(tol, _SPREAD_FRACTION * spreads)
    return get_unit_roundoff(mode) * bounds, limits


@jit_no_alloc
def _write_error_bounds(
    state: DualState,
    linear: np.ndarray,
    offsets: np.ndarray,
    amplification: np.ndarray,
    is_translation_invariant: bool,
    term_count: int,
    bounds: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """Fill in each problem's error bound, in units of the roundoff, and the spread of its Kβ.

    The bound assumes that no two terms' errors cancel. Under a translation-invariant kernel a term
    only affects rows near its own, which have a similar amplification. Under other kernels its
    error grows with the geometric mean of both rows' amplifications.
    """
    optimize_for_size()
    gradient, beta = state[GRADIENT], state[BETA]
    for problem_index in range(len(bounds)):
        start, stop = offsets[problem_index], offsets[problem_index + 1]
        total = sum_of_squares = max_amplification = 0.0
        for t in range(start, stop):
            factor = amplification[t] if is_translation_invariant else math.sqrt(amplification[t])
            term = abs(beta[t]) * factor
            total, sum_of_squares = total + term, sum_of_squares + term**2
            max_amplification = max(max_amplification, amplification[t])
        bound = total + math.sqrt(term_count * sum_of_squares)
        query_factor = 1.0 if is_translation_invariant else math.sqrt(max_amplification)
        bounds[problem_index] = bound * query_factor
        # The second extremes of a sample keep one outlier from setting the spread.
        highest = second_highest = -np.inf
        lowest = second_lowest = np.inf
        for t in range(start, stop, 1 + (stop - start) // _SPACED_COUNT):
            score = linear[t] - gradient[t]
            highest, second_highest = max(highest, score), max(second_highest, min(highest, score))
            lowest, second_lowest = min(lowest, score), min(second_lowest, max(lowest, score))
        is_tiny = stop - start < _SPACED_COUNT
        spread = highest - lowest if is_tiny else second_highest - second_lowest
        spreads[problem_index] = max(spread, _MIN_SPREAD)


def measure_gradient_error(
    kernel_matrix: KernelMatrix, problem: DualProblem, state: DualState, multiply: Callable
) -> float:
    """Estimate, from a sample, the largest difference of the gradient from that of `multiply`.

    `multiply` has the signature of `KernelOperator.multiply`.
    """
    if not state[BETA].any():
        return 0.0
    sample = select_verification_indices(kernel_matrix, problem, state)
    scores = multiply(*problem.sum_by_row(state[BETA]), problem.row_indices[sample])
    linear, gradient = problem.linear[sample], state[GRADIENT, sample]
    return estimate_error_from_sample(linear, gradient, scores, float(np.ptp(problem.linear)))


def select_verification_indices(
    kernel_matrix: KernelMatrix, problem: DualProblem, state: DualState
) -> np.ndarray:
    """Return the variables that amplify rounding most, and evenly spaced support vectors."""
    beta = state[BETA]
    support = beta.nonzero()[0] if beta.any() else np.arange(len(beta))
    operator = kernel_matrix.get_operator(kernel_matrix.precision_modes[0])
    amplification = operator.error_amplification[problem.row_indices]
    term_errors = np.abs(beta[support]) * amplification[support]
    spaced = support[np.arange(_SPACED_COUNT) * len(support) // _SPACED_COUNT]
    return np.concatenate(
        [_find_largest(amplification), support[_find_largest(term_errors)], spaced]
    )


def estimate_error_from_sample(
    linear: np.ndarray, gradient: np.ndarray, scores: np.ndarray, linear_range: float
) -> float:
    """Estimate a gradient's largest error, from a sample of it and the exact `scores` Kβ there."""
    errors = np.abs(linear - scores - gradient)
    # An outlier's score may be huge. It is then far from violating, and a relative limit suffices.
    is_outlier = np.abs(scores - np.sort(scores)[len(scores) // 2]) > 1e3 * (1 + linear_range)
    is_ignored = is_outlier & (errors < 1e-6 * np.abs(scores))
    return float(np.where(is_ignored, 0, errors).max() / _SAMPLE_ERROR_FRACTION)


def _find_largest(values: np.ndarray) -> np.ndarray:
    return np.argpartition(values, -min(_LARGEST_COUNT, len(values)))[-_LARGEST_COUNT:]
