"""The generic backend: one decomposition loop over any `KernelOperator` and `SubproblemSolver`.

The loop keeps only the dual state, and works in large steps, so the kernel values can be on another
device or on other machines. One iteration on the active set is:

    measure the KKT violations, and stop, or shrink to the variables that nearly violate
    select a working set, and divide it into subproblems, which are
        either many blocks of nearby rows, if the `SubproblemSolver` can group rows by proximity,
        or else one subproblem, of violators from the whole active set
    solve the subproblems independently, and compute K[active set, changed] · Δβ
    if several subproblems together overshot: shorten the step by a line search

An iteration with many blocks is a block Jacobi step, as in Hsieh, Si and Dhillon's parallel block
minimization (2016). The blocks have new boundaries each time, so Σβ can move between them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stackcade.parallel.thread_pool import raise_if_cancelled
from stackcade.svm.solver import gradient, kkt, verification
from stackcade.svm.solver.interfaces import (
    Backend,
    BlockKernelOperator,
    KernelMatrix,
    SolverProgress,
    Subproblems,
    SubproblemSolver,
    SubproblemStep,
)
from stackcade.svm.solver.kkt import BETA, GRADIENT, LOWER, UPPER, DualState, ProblemStructure
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.svm.solver.problem import DualProblem
from stackcade.svm.solver.step_rules import (
    ShrinkingPolicy,
    compute_shrunk_tol,
    compute_step_size,
    should_shrink,
)

# A subproblem is solved to `_INNER_TOL_FRACTION` of the KKT gap, as the other gradients change too.
_INNER_TOL_FRACTION = 0.1
# A subproblem's SMO iterations are limited too, which keeps the loop responsive to Ctrl-C.
_ITERATIONS_PER_VARIABLE = 20
# A block has a lower limit, so that one that converges slowly does not delay the others.
_BLOCK_ITERATIONS_PER_VARIABLE = 3
# In units of the RMS violation: how close to violating a variable must be to be put in a block, or
# to stay in the active set, and the KKT gap to which blocks are solved.
_BLOCK_MARGIN, _ACTIVE_MARGIN, _BLOCK_TOL = 1.0, 3.0, 0.5
# Blocks are used if over `_MIN_VIOLATOR_FRACTION` of a working set violates by half of `tol`.
_MIN_VIOLATOR_FRACTION = 1 / 2
_SHRINKING = ShrinkingPolicy(max_active_fraction=0.5, gap_reduction=0.015)
# An approximate gradient is solved to `_APPROXIMATE_TOL_FRACTION` of `tol`, and its updates omit
# the terms below `_APPROXIMATE_TERM_FRACTION` of its active set's tolerance.
_APPROXIMATE_TOL_FRACTION, _APPROXIMATE_TERM_FRACTION = 0.9, 0.015


# Takes a kernel block, its variables' state, their structure, a tolerance and an iteration limit.
# Improves β in place, and returns the iteration count.
type BlockSolver = Callable[[np.ndarray, DualState, ProblemStructure, float, int], int]


@dataclass(frozen=True)
class ExplicitSubproblemSolver:
    """Implements `SubproblemSolver` by computing the working set's kernel block in host memory."""

    get_operator: Callable[[PrecisionMode], BlockKernelOperator]
    solve_block: BlockSolver
    working_set_size: int
    has_locality: ClassVar[bool] = False

    @property
    def max_subproblem_size(self) -> int:
        return self.working_set_size

    def partition_rows(self, row_indices: np.ndarray, seed: int) -> list[np.ndarray]:
        return []

    def compute_truncation_tolerance(self, problem: DualProblem, tol: float) -> float:
        return 0.0

    def solve_subproblems(
        self, subproblems: Subproblems, query_indices: np.ndarray, min_term: float
    ) -> SubproblemStep:
        operator = self.get_operator(subproblems.mode)
        row_indices, state = subproblems.row_indices, subproblems.state.copy()
        iteration_count = self.solve_block(
            operator.compute_block(row_indices, row_indices),
            state,
            subproblems.structure,
            subproblems.tol,
            subproblems.max_iterations,
        )
        beta_deltas = state[BETA] - subproblems.state[BETA]
        changed = np.flatnonzero(beta_deltas)
        changed = changed[gradient.interleave_signs(beta_deltas[changed])]
        products = operator.multiply(row_indices[changed], beta_deltas[changed], query_indices)
        return SubproblemStep(state[BETA], products, iteration_count)


@dataclass(frozen=True)
class DecompositionBackend:
    """Implements `Backend`. It solves one problem at a time.

    `shrinking` changes the queries of the products, which would invalidate an operator's cache.
    """

    kernel_matrix: KernelMatrix
    subproblem_solver: SubproblemSolver
    shrinking: bool = False

    def create_solver(
        self, problem: DualProblem, state: DualState, mode: PrecisionMode, progress: SolverProgress
    ) -> _DecompositionSolver:
        return _DecompositionSolver(self, problem, state, mode, progress)

    def split_for_threads(self, row_counts: np.ndarray) -> list[Backend]:
        return [self]


@dataclass(frozen=True)
class _ActiveSet:
    """The variables being optimized."""

    state: DualState
    row_indices: np.ndarray
    # Updates of an approximate gradient omit smaller terms. None if the gradient is exact.
    min_term: float | None = None


class _DecompositionSolver:
    """Implements `FixedPrecisionSolver`.

    If the kernel has locality, most iterations use an *approximate* gradient, which is heavily
    truncated. Their net change is applied a few times to the *exact* gradient, whose truncation
    error is bounded, and only that one decides convergence.
    """

    def __init__(
        self,
        backend: DecompositionBackend,
        problem: DualProblem,
        state: DualState,
        mode: PrecisionMode,
        progress: SolverProgress,
    ) -> None:
        self._problem, self._state, self._mode, self._progress = problem, state, mode, progress
        self._subproblem_solver, self._shrinking = backend.subproblem_solver, backend.shrinking
        self._operator = backend.kernel_matrix.get_operator(mode)
        self._exact_update_count = self._partition_count = 0
        self.truncation_error = 0.0
        self._rng = np.random.default_rng(0)
        # Truncated sums use differences, whereas a prediction may use dot products.
        self.needs_prediction_check = self._subproblem_solver.has_locality

    def recompute_gradient(self, tol: float) -> None:
        max_error = self._allocate_truncation_error(tol) if self._state[BETA].any() else 0.0
        gradient.recompute_gradient(self._operator.multiply, self._problem, self._state, max_error)

    def improve_state(self, tol: float) -> float:
        self._tol = tol
        return self._solve_active_set(_ActiveSet(self._state, self._problem.row_indices), tol)

    def _solve_active_set(self, active_set: _ActiveSet, tol: float) -> float:
        """Iterate to `tol`, or until no progress is possible. Return the KKT gap."""
        state, progress, structure = active_set.state, self._progress, self._problem.structure
        variable_count = state.shape[1]
        # With locality, updates of the exact gradient are expensive, so the iterations run on a
        # shrunk set, whose gradient is approximate. With `shrinking=False`, that set is a copy of
        # all the variables: it exists only to hold the approximate gradient.
        #
        # Each term that the approximate gradient omits is small, but their sum has no bound. That
        # can cost passes, but not accuracy: each pass restarts from the exact gradient, which alone
        # decides convergence. The omitted terms are proportional to the pass's changes of β, and
        # `min_term` to its tolerance, so in practice the error falls with the KKT gap.
        must_shrink = self._subproblem_solver.has_locality and active_set.min_term is None
        changed, used_blocks, kkt_gap = np.empty(0, np.intp), False, math.inf
        while True:
            raise_if_cancelled()
            verification.check_finite_state(state)
            gap_before_blocks = kkt_gap if used_blocks else math.inf
            violations, kkt_gap, rms = kkt.measure_violations(state, structure)
            progress.callback(progress.iteration_count, kkt_gap)
            if kkt_gap <= tol or progress.iteration_count >= progress.max_iterations:
                return kkt_gap

            size = self._subproblem_solver.working_set_size  # It varies with the worker count.
            active_indices = np.flatnonzero(
                violations >= -(_ACTIVE_MARGIN * rms if self._shrinking else np.inf)
            )
            # Blocks leave large errors at their boundaries, which one joint subproblem removes
            # cheaply. So the two kinds of iteration alternate.
            should_use_blocks = (
                not used_blocks
                and np.count_nonzero(violations > tol / 2) > _MIN_VIOLATOR_FRACTION * size
            )
            used_blocks = False
            if variable_count <= self._subproblem_solver.max_subproblem_size:
                changed = self._solve_working_set(active_set, np.arange(variable_count), tol)
            elif must_shrink or should_shrink(_SHRINKING, len(active_indices), variable_count):
                min_tol = tol * (_APPROXIMATE_TOL_FRACTION if must_shrink else 1)
                shrunk_tol = compute_shrunk_tol(_SHRINKING, min_tol, kkt_gap)
                changed = self._solve_shrunk_set(active_set, active_indices, shrunk_tol)
            elif should_use_blocks and self._solve_blocks(active_set, violations, rms, tol):
                changed, used_blocks = np.empty(0, np.intp), True
                continue
            else:
                working_set = _select_working_set(state, structure, changed, size, self._rng)
                # Errors at the blocks' boundaries inflate the gap, so use the gap before them.
                inner_tol = max(tol / 2, _INNER_TOL_FRACTION * min(kkt_gap, gap_before_blocks))
                changed = self._solve_working_set(active_set, working_set, inner_tol)
            if not len(changed):  # The steps are lost in the rounding of β.
                return kkt_gap

    def _solve_shrunk_set(
        self, parent_set: _ActiveSet, indices: np.ndarray, tol: float
    ) -> np.ndarray:
        """Solve the variables `indices` to `tol`, update `parent_set`, and return those changed."""
        state, row_indices = parent_set.state, parent_set.row_indices
        has_locality = self._subproblem_solver.has_locality
        shrunk_set = _ActiveSet(
            state.take(indices, axis=1),
            row_indices[indices],
            _APPROXIMATE_TERM_FRACTION * tol if has_locality else 0.0,
        )
        self._solve_active_set(shrunk_set, tol)
        beta_deltas = shrunk_set.state[BETA] - state[BETA, indices]
        changed, beta_deltas = indices[beta_deltas != 0], beta_deltas[beta_deltas != 0]
        state[BETA, indices], is_stale = shrunk_set.state[BETA], np.ones(len(row_indices), bool)
        if not has_locality:  # The shrunk set's gradient is exact.
            state[GRADIENT, indices], is_stale[indices] = shrunk_set.state[GRADIENT], False
        if len(changed):
            max_error = self._allocate_min_term(parent_set, len(changed)) * len(changed)
            state[GRADIENT, is_stale] -= self._operator.multiply(
                row_indices[changed], beta_deltas, row_indices[is_stale], max_error
            )
        return changed

    def _solve_blocks(
        self, active_set: _ActiveSet, violations: np.ndarray, rms: float, tol: float
    ) -> bool:
        """Run a block Jacobi step on the near violators. Return whether β has changed."""
        self._partition_count += 1
        candidates = np.flatnonzero(violations > -_BLOCK_MARGIN * rms)
        blocks = self._subproblem_solver.partition_rows(
            active_set.row_indices[candidates], self._partition_count
        )
        if not blocks:
            return False
        indices, sizes = candidates[np.concatenate(blocks)], list(map(len, blocks))
        block_tol = max(tol / 2, _BLOCK_TOL * rms)
        max_iterations = _BLOCK_ITERATIONS_PER_VARIABLE * max(sizes)
        return len(self._take_step(active_set, indices, sizes, block_tol, max_iterations)) > 0

    def _solve_working_set(
        self, active_set: _ActiveSet, indices: np.ndarray, tol: float
    ) -> np.ndarray:
        """Solve the variables `indices` jointly to `tol`, and return those that have changed."""
        max_iterations = _ITERATIONS_PER_VARIABLE * len(indices)
        return self._take_step(active_set, indices, [len(indices)], tol, max_iterations)

    def _take_step(
        self,
        active_set: _ActiveSet,
        indices: np.ndarray,
        sizes: list[int],
        tol: float,
        max_iterations: int,
    ) -> np.ndarray:
        """Solve consecutive runs of `indices`, of these `sizes`, and update `active_set`.

        Return the indices of the variables that have changed.
        """
        state, progress, structure = active_set.state, self._progress, self._problem.structure
        remaining_count = progress.max_iterations - progress.iteration_count
        subproblems = Subproblems(
            row_indices=active_set.row_indices[indices],
            state=state.take(indices, axis=1),
            sizes=sizes,
            structure=structure,
            mode=self._mode,
            tol=tol,
            max_iterations=min(max_iterations, remaining_count // len(sizes)),
        )
        new_beta, products, iteration_count = self._subproblem_solver.solve_subproblems(
            subproblems, active_set.row_indices, self._allocate_min_term(active_set, len(indices))
        )
        progress.iteration_count += iteration_count
        old_state, step_size = subproblems.state, 1.0
        beta_deltas = new_beta - old_state[BETA]
        if len(sizes) > 1:
            l1_increase = (np.abs(new_beta) - np.abs(old_state[BETA])).sum()
            gain = beta_deltas @ old_state[GRADIENT] - structure.l1_penalty * l1_increase
            step_size = compute_step_size(gain, beta_deltas @ products[indices])
        if step_size < 1:
            new_beta = old_state[BETA] + step_size * beta_deltas
            new_beta = np.clip(new_beta, old_state[LOWER], old_state[UPPER])
        state[BETA, indices] = new_beta
        state[GRADIENT] -= step_size * products
        return indices[new_beta != old_state[BETA]]

    def _allocate_min_term(self, active_set: _ActiveSet, term_count: int) -> float:
        """Return the size below which an update of `active_set` may omit each of its terms.

        For the exact gradient, this consumes part of the truncation tolerance.
        """
        if active_set.min_term is None:
            return self._allocate_truncation_error(self._tol) / term_count
        return active_set.min_term

    def _allocate_truncation_error(self, tol: float) -> float:
        """Return the sum of the terms that the next update of the exact gradient may omit.

        The nth update gets 1 / (n (n + 1)) of the tolerance, and those fractions add up to 1.
        """
        update_count = self._exact_update_count = self._exact_update_count + 1
        tolerance = self._subproblem_solver.compute_truncation_tolerance(self._problem, tol)
        self.truncation_error += (max_error := tolerance / (update_count * (update_count + 1)))
        return max_error


def _select_working_set(
    state: DualState,
    structure: ProblemStructure,
    changed: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the sorted indices of up to `size` of the variables.

    Up to half are free variables that the last iteration `changed`, which prevents zigzagging. The
    rest are the variables that violate most, in both directions of each constraint. But while most
    violators are at a bound, the worst are outliers, on which a subproblem makes little progress.
    Violators are then sampled, in proportion to their violations.
    """
    size = min(size, state.shape[1])
    violations, is_free = kkt.compute_directional_violations(state, structure)
    is_selected = np.zeros(state.shape[1], bool)
    is_selected[rng.permutation(changed[is_free[changed]])[: size // 2]] = True
    for index, keys in enumerate(violations):
        count = (size - np.count_nonzero(is_selected)) // (len(violations) - index)
        keys[is_selected] = -np.inf
        candidates = np.flatnonzero(keys > 0)
        if len(candidates) > count:
            if 2 * np.count_nonzero(is_free[candidates]) < len(candidates):
                keys[keys.argmax()] = np.inf  # The maximal violating pair guarantees progress.
                keys[candidates] /= rng.standard_exponential(len(candidates))
        else:
            candidates = np.arange(len(keys))
        is_selected[candidates[np.argpartition(keys[candidates], -count)[-count:]]] = True
    return np.flatnonzero(is_selected)
