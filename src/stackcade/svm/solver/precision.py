"""Which precision modes a solve tries, and when it escalates to the next."""

from collections.abc import Iterator, Sequence

import numpy as np

from stackcade.svm.solver.interfaces import KernelMatrix
from stackcade.svm.solver.kkt import DualState
from stackcade.svm.solver.precision_modes import PrecisionMode, get_unit_roundoff
from stackcade.svm.solver.problem import DualProblem
from stackcade.svm.solver.verification import (
    ERROR_FRACTION,
    bound_gradient_error,
    measure_gradient_error,
)

# A KKT gap below this fraction of the linear term's range is lost in the gradient's rounding.
_MIN_RELATIVE_TOL = 1e-13
# Outside this range of `tol`, changes of the coefficients can overflow or underflow float32.
_MIN_FLOAT32_TOL, _MAX_FLOAT32_TOL = 1e-20, 1e15
# An error of up to this many times its limit is absorbed by solving to a smaller KKT gap, during
# which it may grow by the second factor.
_MAX_ABSORBED_ERROR, _ERROR_GROWTH = 3, 1.15
# A kernel value with this relative error may keep SMO from converging.
MAX_VALUE_ERROR = 0.01
# A prediction's error may be this many times the gradient's limit, and so is within `tol`.
_PREDICTION_ERROR_FACTOR = 8
# The rounding error of squared differences is about that of this many typical terms.
_DISTANCE_TERM_COUNT = 16
# The assumed size of a coefficient that has no bound: large, but within what float64 can resolve.
_MAX_ASSUMED_COEFFICIENT = 1e6


class PrecisionEscalation:
    """Iterates over `modes` until the caller reports a gradient that is accurate enough.

        for mode in escalation:
            solve in `mode`
            escalation.report_error(error, escalation.get_error_limit(limit))

    With `retry_highest`, the highest mode has a second attempt, in which a recomputed gradient
    removes the drift of its updates. Errors and limits are numbers, or arrays for a batch.
    """

    def __init__(
        self, modes: Sequence[PrecisionMode], tol: float, *, retry_highest: bool = True
    ) -> None:
        self._modes = [*modes, modes[-1]] if retry_highest else list(modes)
        self._tol, self._mode = tol, modes[0]
        self.unverified_error = np.zeros(1)  # The last reported error where it exceeded its limit.

    def __iter__(self) -> Iterator[PrecisionMode]:
        for mode in self._modes:
            self._mode = mode
            yield mode
            if not self.unverified_error.any():
                return

    def get_error_limit[Limit](self, limit: Limit) -> Limit | float:
        """Return `limit`, relaxed in the highest mode to what the KKT gap alone requires."""
        return ERROR_FRACTION * self._tol if self._mode == self._modes[-1] else limit

    def report_error(self, error: float | np.ndarray, limit: float | np.ndarray) -> None:
        self.unverified_error = np.atleast_1d(np.where(error <= limit, 0.0, error))


def compute_effective_tol(tol: float, linear: np.ndarray) -> float:
    """Return `tol`, raised if necessary to the smallest gap that this linear term can resolve."""
    return max(tol, _MIN_RELATIVE_TOL * float(np.ptp(linear) or 1))


def can_tighten_tolerance(error: float, limit: float, tol: float) -> bool:
    """Return whether a smaller KKT gap can absorb the excess of `error` over `limit`."""
    return ERROR_FRACTION * tol <= limit < error <= _MAX_ABSORBED_ERROR * limit


def compute_tightened_tol(error: float, limit: float, tol: float) -> float:
    """Return the KKT gap that absorbs the excess of `error`, by which both its ends may be off."""
    return tol - 2 * (_ERROR_GROWTH * error - limit)


def select_precision_modes(
    kernel_matrix: KernelMatrix, problem: DualProblem, tol: float, term_count: float = 1
) -> list[PrecisionMode]:
    """Return the modes to try, from the lowest. The highest is always among them.

    A mode is skipped if `term_count` typical variables at their bounds exceed its error limit.
    """
    *lower_modes, highest = kernel_matrix.precision_modes
    operator = kernel_matrix.get_operator(kernel_matrix.precision_modes[0])
    amplification = operator.error_amplification[problem.row_indices]
    max_coefficients = np.minimum(
        np.maximum(problem.upper, -problem.lower), _MAX_ASSUMED_COEFFICIENT
    )
    relative_sizes = max_coefficients / (ERROR_FRACTION * tol)

    def estimate_inverse_roundoff(term_count: float, amplification: np.ndarray) -> float:
        """Return the reciprocal of the largest unit roundoff that is accurate enough."""
        for_gradient = term_count * relative_sizes @ amplification / len(amplification)
        return max(for_gradient, amplification.max() / MAX_VALUE_ERROR)

    inverse_roundoff = estimate_inverse_roundoff(term_count, amplification)
    # Differences cost little more than dot products in float64, so those need a 20-bit margin.
    is_viable = {"float32": inverse_roundoff <= 2.0**24, "float64": inverse_roundoff <= 2.0**33}
    if "float32 differences" in lower_modes:
        # One inaccurate row suffices to prefer differences. The CPU backend's block solver uses
        # them in both float32 modes.
        is_viable["float32"] &= (relative_sizes * amplification).max() <= 2.0**24
        inverse_roundoff = estimate_inverse_roundoff(
            max(term_count, _DISTANCE_TERM_COUNT), amplification**0.5
        )
        is_viable["float32 differences"] = not is_viable["float32"] and inverse_roundoff <= 2.0**24
    if not _MIN_FLOAT32_TOL <= tol <= _MAX_FLOAT32_TOL:
        is_viable["float32"] = is_viable["float32 differences"] = False
    return [*(mode for mode in lower_modes if is_viable[mode]), highest]


def find_lowest_accurate_mode(
    kernel_matrix: KernelMatrix,
    problem: DualProblem,
    state: DualState,
    tol: float,
    *,
    can_measure: bool,
) -> PrecisionMode:
    """Return the lowest mode in which Kβ reproduces a verified gradient to within `tol`.

    With `can_measure`, for a batch of one, an error whose bound is too large is measured.
    """
    *lower_modes, highest = kernel_matrix.precision_modes
    for mode in lower_modes:
        operator = kernel_matrix.get_operator(mode)
        max_amplification = operator.error_amplification[problem.row_indices].max()
        if get_unit_roundoff(mode) * max_amplification > MAX_VALUE_ERROR:
            continue
        errors, limits = bound_gradient_error(kernel_matrix, mode, problem, state, tol)
        if can_measure and errors[0] > _PREDICTION_ERROR_FACTOR * limits[0]:
            errors[0] = measure_gradient_error(kernel_matrix, problem, state, operator.multiply)
        if (errors <= _PREDICTION_ERROR_FACTOR * limits).all():
            return mode
    return highest
