"""The outer loop of the block solver, for the RBF kernel on many low-dimensional rows.

Distant rows barely interact, so little is gained by optimizing a scattered working set jointly. A
*sweep* instead partitions the violating variables into spatial blocks, with new
boundaries each time, and solves each block (`worker`). Only nearby gradients change (`pruned_rbf`).

A block must be able to change its Σβ. So each equality constraint is relaxed by the method of
multipliers: the estimate of its multiplier is updated in proportion to its residual. The residual
that remains at the end is distributed over the free variables.

Sweeps use an *approximate* gradient, in float32 and heavily truncated. Their net change is applied
a few times to the *exact* gradient, whose truncation error is bounded, and only that one decides
convergence.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stackcade.jit.simd import VECTOR_BYTES
from stackcade.svm.backends.cpu.kernel_operator import CpuKernelOperator
from stackcade.svm.backends.cpu.spatial.augmented_lagrangian import (
    MAX_BLOCK_SIZE,
    AugmentedLagrangian,
)
from stackcade.svm.backends.cpu.spatial.leaves import Leaves
from stackcade.svm.backends.cpu.spatial.truncated_operator import TruncatedKernelOperator
from stackcade.svm.solver.interfaces import SolverProgress
from stackcade.svm.solver.kkt import BETA, DualState, write_violations
from stackcade.svm.solver.precision_modes import get_unit_roundoff
from stackcade.svm.solver.problem import DualProblem
from stackcade.svm.solver.step_rules import ShrinkingPolicy, compute_shrunk_tol, should_shrink
from stackcade.utils.arrays import allocate_aligned_array, round_up

_MIN_VARIABLES = 3000
# Until this many SMO iterations, working sets need fewer kernel values than sweeps do.
_SWITCH_ITERATIONS = 12_000
# A kernel matrix is effectively sparse if this fraction of a sample is below this value.
_MIN_NEGLIGIBLE_FRACTION, _NEGLIGIBLE = 0.7, 1e-6
# If it is not, rows whose values cost more than this have too many dimensions for spatial blocks.
_MAX_FLOPS_PER_VALUE = 70
# In units of the RMS violation: how close to violating a variable must be to stay in the active
# set, and the KKT gap to which blocks are solved.
_ACTIVE_MARGIN, _BLOCK_TOL = 3.0, 0.5
_SHRINKING = ShrinkingPolicy(max_active_fraction=0.7, gap_reduction=0.05)
# An approximate gradient is solved to this fraction of `tol`, and its updates omit the terms below
# this fraction of its active set's tolerance.
_APPROXIMATE_TOL_FRACTION, _APPROXIMATE_TERM_FRACTION = 0.9, 6e-3
# After this many sweeps with no new minimum of the RMS violation, the decomposition solver resumes.
_MAX_STALLED_SWEEPS = 50
# All the terms that the exact gradient omits add up to at most this fraction of `tol`.
_TRUNCATION_FRACTION = 1 / 64
# Summing adds about this many rounding errors to each term.
_SUMMATION_AMPLIFICATION = 4


def compute_switch_iteration(operator: CpuKernelOperator) -> float:
    """Return the SMO iteration count at which to switch to the block solver, or `inf` for never.

    `operator` is the kernel operator of the lowest precision mode. The decomposition solver
    finishes an easy problem in less than the block solver's setup time, unless most kernel values
    are negligible.
    """
    amplification = operator.error_amplification
    if not operator.is_low_dimensional_rbf or not (
        amplification.max() < 1e8 and amplification.mean() > 1.01
    ):
        return math.inf  # float32 is too inaccurate to choose the steps.
    if operator.estimate_fraction_below(_NEGLIGIBLE) > _MIN_NEGLIGIBLE_FRACTION:
        return 0
    return _SWITCH_ITERATIONS if operator.flops_per_value < _MAX_FLOPS_PER_VALUE else math.inf


def supports_problem(problem: DualProblem) -> bool:
    """Return whether `problem` is large enough for the block solver, with float32-safe bounds."""
    return (
        len(problem.row_indices) >= _MIN_VARIABLES and (problem.upper - problem.lower).max() < 1e6
    )


def compute_truncation_tolerance(problem: DualProblem, tol: float) -> float:
    """Return the limit on the sum of the kernel terms that an exact gradient entry may omit.

    The limit is proportional to `tol` or, if they are small, to the variables' bounds, because tiny
    coefficients give decision values far below `tol`.
    """
    return _TRUNCATION_FRACTION * min(tol, 0.05 * float(np.mean(problem.upper - problem.lower)))


@dataclass(frozen=True)
class _ActiveSet:
    """The variables being optimized, in spatial order, with their rows packed into leaves.

    A leaf is one SIMD vector of nearby rows. Variables fixed at zero pad the last leaf.
    """

    operator: TruncatedKernelOperator
    threshold: float | None  # An approximate gradient omits smaller terms. None for the exact one.
    state: DualState  # (4, n_padded)
    row_indices: np.ndarray  # (n_padded,) into the rows of `operator`
    queries: Leaves

    @property
    def is_exact(self) -> bool:
        return self.threshold is None

    @classmethod
    def from_state(
        cls,
        operator: TruncatedKernelOperator,
        threshold: float | None,
        state: DualState,
        row_indices: np.ndarray,
    ) -> _ActiveSet:
        size = len(row_indices)
        padded_size = round_up(size, VECTOR_BYTES // 4)  # Whole leaves, in either dtype.
        padded_state = allocate_aligned_array((4, padded_size), np.float64)
        padded_rows = np.full(padded_size, row_indices[-1])
        padded_state[:, :size], padded_state[:, size:], padded_rows[:size] = state, 0, row_indices
        queries = operator.pack_leaves(padded_rows)
        return cls(operator, threshold, padded_state, padded_rows, queries)


class BlockCoordinateSolver:
    """Solves one dual problem by block-coordinate ascent over spatial blocks of variables.

    Blocks are solved on kernel values from `approximate_operator`. Convergence is decided on the
    exact gradient, which uses `exact_operator` and omits terms that add up to at most
    `truncation_tolerance`.
    """

    def __init__(
        self,
        exact_operator: CpuKernelOperator,
        approximate_operator: CpuKernelOperator,
        problem: DualProblem,
        tol: float,
        truncation_tolerance: float,
        progress: SolverProgress,
    ) -> None:
        self._structure, self._tol, self._progress = problem.structure, tol, progress
        row_indices = problem.row_indices
        self._order = TruncatedKernelOperator(approximate_operator).compute_kd_order(row_indices)
        self._row_indices = row_indices[self._order]
        self._exact_operator = TruncatedKernelOperator(exact_operator)
        # A copy in k-d order keeps the rows of a block close together in memory too.
        ordered_operator = approximate_operator.take_rows(self._row_indices)
        self._approximate_operator = TruncatedKernelOperator(ordered_operator)
        self._truncation_tolerance, self._exact_update_count = truncation_tolerance, 0
        self._shrinking, self._has_stalled = True, False
        self.rounding_error = 0.0  # A bound on the error of float32 updates of a float64 gradient.

    def solve(self, state: DualState, shrinking: bool) -> bool:
        """Improve `state` in place, to a feasible β. Return whether the KKT gap is within `tol`."""
        variable_count = len(self._order)
        root_set = _ActiveSet.from_state(
            self._exact_operator, None, state.take(self._order, 1), self._row_indices
        )
        self._lagrangian = AugmentedLagrangian(self._approximate_operator, self._structure, state)
        self._shrinking = shrinking
        self._solve_active_set(root_set, self._tol)
        self._restore_feasibility(root_set)
        state[: BETA + 1, self._order] = root_set.state[: BETA + 1, :variable_count]
        return not self._has_stalled

    def _solve_active_set(self, active_set: _ActiveSet, tol: float) -> None:
        """Run sweeps until the KKT gap of `active_set` is within `tol`, shrinking recursively."""
        lagrangian, progress = self._lagrangian, self._progress
        violations = np.empty(len(active_set.row_indices))
        min_rms, max_rms, stalled_count = math.inf, 0.0, 0
        while not self._has_stalled:
            kkt_gap, rms = write_violations(
                active_set.state, self._structure, lagrangian.multipliers, violations
            )
            progress.callback(progress.iteration_count, kkt_gap)
            # A residual is acceptable at an intermediate tolerance, but not at the final one.
            if kkt_gap <= tol and (tol > self._tol or not lagrangian.constraint_residuals.any()):
                return
            stalled_count += 1
            # A new maximum resets the count too: with a large C, violations grow for many sweeps.
            if not min_rms <= rms <= max_rms:
                min_rms, max_rms, stalled_count = rms, max(max_rms, rms), 0
            is_kept = violations > -(_ACTIVE_MARGIN * rms if self._shrinking else np.inf)
            can_shrink = (
                should_shrink(_SHRINKING, int(np.count_nonzero(is_kept)), len(is_kept))
                and len(is_kept) > MAX_BLOCK_SIZE
            )
            if (
                stalled_count > _MAX_STALLED_SWEEPS
                or progress.iteration_count >= progress.max_iterations
            ):
                self._has_stalled = True
            elif kkt_gap <= tol:
                self._restore_feasibility(active_set)
                if lagrangian.constraint_residuals.any():  # A parent set has slack for the rest.
                    return
            elif active_set.threshold is None:  # Sweeps never run on the exact gradient.
                shrunk_tol = compute_shrunk_tol(
                    _SHRINKING, _APPROXIMATE_TOL_FRACTION * tol, kkt_gap
                )
                self._solve_shrunk_set(active_set, is_kept, shrunk_tol)
            elif can_shrink:
                shrunk_tol = compute_shrunk_tol(_SHRINKING, tol, kkt_gap)
                self._solve_shrunk_set(active_set, is_kept, shrunk_tol)
            else:
                candidates = np.flatnonzero(violations > 0)
                # If no block violates the multipliers by 0.4 of a tolerance, the gap is within it.
                block_tol = max(_BLOCK_TOL * rms, 0.4 * _APPROXIMATE_TOL_FRACTION * self._tol)
                progress.iteration_count += lagrangian.run_sweep(
                    active_set.state,
                    active_set.row_indices,
                    active_set.queries,
                    candidates,
                    block_tol,
                    active_set.threshold,
                )

    def _solve_shrunk_set(self, parent_set: _ActiveSet, is_kept: np.ndarray, tol: float) -> None:
        """Solve the variables in the mask `is_kept` to `tol`, on an approximate gradient.

        Then update the β and the gradient of `parent_set`.
        """
        indices = np.flatnonzero(is_kept[: len(self._row_indices)])
        # The approximate operator's rows are in the exact set's order, so the indices coincide.
        row_indices = indices if parent_set.is_exact else parent_set.row_indices[indices]
        state = parent_set.state.take(indices, axis=1)
        shrunk_set = _ActiveSet.from_state(
            self._approximate_operator, _APPROXIMATE_TERM_FRACTION * tol, state, row_indices
        )
        self._solve_active_set(shrunk_set, tol)
        self._set_beta(parent_set, indices, shrunk_set.state[BETA, : len(indices)])

    def _restore_feasibility(self, active_set: _ActiveSet) -> None:
        """Change β to cancel the equality constraints' residuals, within `active_set`'s bounds."""
        for indices, new_beta in self._lagrangian.iter_feasibility_corrections(active_set.state):
            self._set_beta(active_set, indices, new_beta)
        if active_set.is_exact:  # All variables together have enough slack, apart from rounding.
            self._lagrangian.constraint_residuals[:] = 0

    def _set_beta(self, active_set: _ActiveSet, indices: np.ndarray, new_beta: np.ndarray) -> None:
        """Set the β of the variables `indices`, and update the gradient of `active_set`."""
        weights = active_set.state[BETA, indices] - new_beta
        active_set.state[BETA, indices] = new_beta
        if not len(changed := np.flatnonzero(weights)):
            return
        indices, weights = indices[changed], weights[changed]
        operator, queries = active_set.operator, active_set.queries
        row_indices = active_set.row_indices[indices]
        if (threshold := active_set.threshold) is None:
            # Update u may omit 1 / (u (u + 1)) of the tolerance, and those fractions add up to 1.
            u = self._exact_update_count = self._exact_update_count + 1
            threshold = self._truncation_tolerance / (u * (u + 1) * len(changed))
            if self._try_float32_refinement(indices, weights):
                operator, queries = self._approximate_operator, self._approximate_queries
                row_indices = indices
        # `indices` is already in the leaf order of some active set, so it needs no sorting.
        sources = operator.pack_sources(row_indices, weights[None], threshold)
        operator.add_sums(sources, queries, active_set.state)

    def _try_float32_refinement(self, indices: np.ndarray, weights: np.ndarray) -> bool:
        """Return whether float32 suffices for this update of a float64 gradient.

        The rounding error is proportional to the change in β, which is small in the last updates.
        That is iterative refinement. The decision assumes independent errors, but `rounding_error`
        gets the worst case, so that the verification measures an error that could matter.
        """
        operator = self._approximate_operator.operator
        if operator.dtype == self._exact_operator.operator.dtype:
            return False
        amplification = _SUMMATION_AMPLIFICATION + np.sqrt(operator.error_amplification[indices])
        term_errors = get_unit_roundoff("float32") * np.abs(weights) * amplification
        if np.linalg.norm(term_errors) > self._truncation_tolerance:
            return False
        self.rounding_error += term_errors.sum()
        return True

    @cached_property
    def _approximate_queries(self) -> Leaves:
        return self._approximate_operator.pack_leaves(np.arange(len(self._row_indices)))
