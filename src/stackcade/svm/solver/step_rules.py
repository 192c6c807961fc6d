"""Rules that several solvers share. Both Python and compiled code can call them."""

from typing import NamedTuple

from numba.extending import register_jitable

# A step that is this many times the optimal one along its direction is shortened. At 2 it would
# gain nothing.
_MAX_OVERSHOOT = 1.7


@register_jitable
def compute_step_size(gain: float, curvature: float) -> float:
    """Return the fraction to keep of a Jacobi step Δ, the sum of independently solved blocks.

    `gain` is the objective's first-order increase, and `curvature` is ΔᵀKΔ. The result is 1 or, if
    the full step overshoots, the step size of an exact line search.
    """
    if curvature > _MAX_OVERSHOOT * gain:
        return gain / curvature if gain > 0 else 0.0
    return 1.0


class ShrinkingPolicy(NamedTuple):
    """The thresholds for shrinking, which optimizes only the likely KKT violators."""

    max_active_fraction: float  # Shrink if a smaller fraction of the variables may violate.
    gap_reduction: float  # Unshrink when their KKT gap has fallen to this fraction.


@register_jitable
def should_shrink(policy: ShrinkingPolicy, candidate_count: int, variable_count: int) -> bool:
    return candidate_count < policy.max_active_fraction * variable_count


@register_jitable
def compute_shrunk_tol(policy: ShrinkingPolicy, tol: float, kkt_gap: float) -> float:
    """Return the KKT gap to which a shrunk active set is solved before unshrinking.

    `tol` and `kkt_gap` are the tolerance and the current gap of the set from which it was shrunk.
    """
    return max(tol, policy.gap_reduction * kkt_gap)
