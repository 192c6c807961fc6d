"""Computing a dual state's gradient from its β."""

from collections.abc import Callable

import numpy as np

from stackcade.svm.solver.kkt import BETA, GRADIENT, DualState
from stackcade.svm.solver.problem import DualProblem


def interleave_signs(weights: np.ndarray, *, stable: bool = False) -> np.ndarray:
    """Return a permutation that alternates the signs of `weights`.

    Partial sums in that order stay small, and so do their rounding errors.
    """
    ranks = np.where(weights > 0, np.cumsum(weights > 0), np.cumsum(weights < 0))
    return np.argsort(ranks, stable=stable)


def recompute_gradient(
    multiply: Callable, problem: DualProblem, state: DualState, max_error: float = 0.0
) -> None:
    """Set the gradient of `state` to `problem.linear` − Kβ.

    Each entry may omit kernel terms that add up to at most `max_error`. `multiply` has the
    signature of `KernelOperator.multiply`.

    If Σβ = 0 is the only constraint, β is also scaled down to its optimal multiple, because an
    initial point that concatenates several solutions, as in a cascade, overshoots.
    """
    beta = state[BETA]
    if not beta.any():
        state[GRADIENT] = problem.linear
        return
    row_indices, weights = problem.sum_by_row(beta)
    # An operator that truncates reorders the rows itself.
    order = slice(None) if max_error else interleave_signs(weights)
    scores = np.zeros(len(beta))
    if len(weights):
        scores = multiply(row_indices[order], weights[order], problem.row_indices, max_error)
    gain = problem.linear @ beta - problem.structure.l1_penalty * np.abs(weights).sum()
    sums_to_zero = abs(beta.sum()) < 1e-9 * np.abs(beta).sum()
    is_scalable = problem.structure.constraint_count == 1 and sums_to_zero
    if is_scalable and (curvature := beta @ scores) > 1.01 * gain > 0:
        beta *= gain / curvature
        scores *= gain / curvature
    state[GRADIENT] = problem.linear - scores
