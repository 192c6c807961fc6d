"""Scheduling sweeps, and updating the multipliers that drive the constraint residuals to zero."""

from collections.abc import Iterator

import numpy as np

from stackcade.parallel import thread_team
from stackcade.svm.backends.cpu import smo
from stackcade.svm.backends.cpu.spatial import ordering, worker
from stackcade.svm.backends.cpu.spatial.leaves import BRANCH_SIZE, Leaves, WeightedLeaves
from stackcade.svm.backends.cpu.spatial.pruned_rbf import LeafWorkspace
from stackcade.svm.backends.cpu.spatial.truncated_operator import TruncatedKernelOperator
from stackcade.svm.solver.kkt import (
    BETA,
    GRADIENT,
    LOWER,
    UPPER,
    DualState,
    ProblemStructure,
    compute_multipliers,
)
from stackcade.utils.arrays import allocate_aligned_array

# A block is packed as one branch. Its float32 kernel matrix has about the size of the L2 cache.
MAX_BLOCK_SIZE = BRANCH_SIZE
# A sweep has at least this many batches, so that each block sees most of the others' changes.
_MIN_BATCH_COUNT = 6
# The penalty parameter ρ times the constraint sensitivity of all blocks. 3 to 30 work equally well.
_PENALTY_SCALE = 10.0
# A residual is distributed over at most this many free variables.
_MAX_CORRECTED_VARIABLES = 512


class AugmentedLagrangian:
    """The state of the method of multipliers, which relaxes the equality constraints.

    It also holds the estimates from which the next sweep gets its penalty parameter and batch size.

    `multipliers` and `constraint_residuals` have shape (2,), whatever the number of constraints. A
    residual is the constraint's Σβ minus its initial value.
    """

    def __init__(
        self, operator: TruncatedKernelOperator, structure: ProblemStructure, state: DualState
    ) -> None:
        self._operator, self._structure = operator, structure
        self._controls = np.zeros(1, worker.SWEEP_CONTROL)
        self.multipliers, self.constraint_residuals = self._controls["multipliers"][0], np.zeros(2)
        self.multipliers[: structure.constraint_count] = compute_multipliers(state, structure)
        self._constraint_sensitivity = _PENALTY_SCALE
        self._max_concurrent_blocks = 2
        self._sweep_count = 0
        self._free_workspaces: list[worker.ThreadWorkspace] = []

    def run_sweep(
        self,
        state: DualState,
        row_indices: np.ndarray,
        queries: Leaves,
        candidates: np.ndarray,
        block_tol: float,
        threshold: float,
    ) -> int:
        """Partition the variables `candidates` into blocks, and solve each once to `block_tol`.

        `state`, `row_indices` and the packed rows `queries` describe the active set. Updates of its
        gradient omit kernel terms below `threshold`. Return the SMO iteration count.
        """
        control, operator = self._controls[0], self._operator.operator
        block_count = -(-len(candidates) // (MAX_BLOCK_SIZE - self._structure.constraint_count))
        batch_size = min(
            block_count,
            self._max_concurrent_blocks,
            2 * max(1, block_count // (2 * _MIN_BATCH_COUNT)),
        )
        batch_count = -(-block_count // batch_size)
        block_size = -(-len(candidates) // (batch_count * batch_size))
        order = ordering.compute_random_projection_order(
            operator.arrays.dense, row_indices[candidates], block_size, self._sweep_count
        )
        # Within a block, the k-d order of the active set gives the smallest bounding boxes.
        for start in range(0, len(order), block_size):
            order[start : start + block_size].sort()

        control["batch_count"], control["batch_size"] = batch_count, batch_size
        control["block_size"], control["block_tol"] = block_size, block_tol
        control["threshold"], control["flops_per_value"] = threshold, operator.flops_per_value
        control["penalty_parameter"] = _PENALTY_SCALE / self._constraint_sensitivity
        control["batch_index"] = control["job"] = 0
        control["backtrack_count"] = control["changed_count"] = 0
        initial_sums = self._compute_constraint_sums(state)
        results = np.zeros(batch_size, worker.BLOCK_RESULT)
        slots = self._operator.allocate_leaves(batch_size * MAX_BLOCK_SIZE // operator.lane_count)
        sweep = worker.SweepWorkspace(
            controls=self._controls,
            structure=self._structure,
            arrays=operator.arrays,
            state=state,
            row_indices=row_indices,
            queries=queries,
            block_indices=candidates[order],
            results=results,
            sources=WeightedLeaves.from_leaves(slots),
            changed_indices=np.empty((batch_size, MAX_BLOCK_SIZE), np.intp),
            previous_state=np.empty((batch_size, 2, MAX_BLOCK_SIZE)),
        )
        computed_count = self._run_workers(sweep, max(block_count, len(queries.branch_boxes)))

        self.constraint_residuals += self._compute_constraint_sums(state) - initial_sums
        self.multipliers += control["penalty_parameter"] * self.constraint_residuals
        if solved_count := results["solved_count"].sum():
            self._constraint_sensitivity = max(
                1.0, results["constraint_sensitivity"].sum() * block_count / solved_count
            )
        # The fewer pairs are within the cutoff distance, the more blocks are independent.
        pair_count = control["changed_count"] * len(queries.panels)
        computed_fraction = (1 + computed_count) / (1 + pair_count)
        often_overshot = 3 * control["backtrack_count"] > batch_count
        self._max_concurrent_blocks = (
            1 if often_overshot else 2 * max(2, int(1 + 0.5 / computed_fraction))
        )
        self._sweep_count += 1
        return int(results["iteration_count"].sum())

    def iter_feasibility_corrections(
        self, state: DualState
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each violated equality constraint, yield variable indices and new β that satisfy it.

        The correction is distributed over many free variables if they have enough slack (distance
        to their bounds). Any part of a residual that exceeds the total slack in `state` remains in
        `constraint_residuals`.
        """
        beta, lower, upper = state[BETA], state[LOWER], state[UPPER]
        for constraint in np.flatnonzero(self.constraint_residuals).tolist():
            residual = self.constraint_residuals[constraint]
            magnitude, sign = abs(residual), np.sign(residual)
            is_member = self._is_in_constraint(state, constraint)
            slack = np.abs((lower if sign > 0 else upper) - beta) * is_member
            free = np.flatnonzero((slack > 0) & (lower < beta) & (beta < upper) & (beta != 0))
            indices = free[:: 1 + len(free) // _MAX_CORRECTED_VARIABLES]
            steps = np.minimum(slack[indices], np.abs(beta[indices]))
            if steps.sum() > magnitude:
                steps *= magnitude / steps.sum()
            else:  # Use the slack greedily, from the variables that lose the least objective.
                beta_signs = np.where(beta, np.sign(beta), -sign)
                derivatives = state[GRADIENT] - self._structure.l1_penalty * beta_signs
                indices = np.flatnonzero(slack)
                indices = indices[np.argsort(sign * derivatives[indices], kind="stable")]
                max_steps = slack[indices]
                steps = np.clip(magnitude - np.cumsum(max_steps) + max_steps, 0, max_steps)
            self.constraint_residuals[constraint] = sign * max(magnitude - slack.sum(), 0)
            yield indices, np.clip(beta[indices] - sign * steps, lower[indices], upper[indices])

    def _run_workers(self, sweep: worker.SweepWorkspace, max_thread_count: int) -> int:
        """Run all batches of `sweep` on up to `max_thread_count` threads.

        Return the number of (source row, query leaf) pairs whose kernel values were evaluated.
        """
        work_queue, control = thread_team.create_work_queue(), self._controls[0]
        for workspace in self._free_workspaces:
            workspace.computed_count[0] = 0

        def run_thread(thread_count: int) -> None:
            try:
                workspace = self._free_workspaces.pop()
            except IndexError:
                workspace = self._allocate_thread_workspace()
            worker.run_worker(work_queue, sweep, workspace, thread_count)
            self._free_workspaces.append(workspace)

        while control["batch_index"] < control["batch_count"]:
            thread_team.run_parallel_region(work_queue, run_thread, max_thread_count)
        return sum(int(workspace.computed_count[0]) for workspace in self._free_workspaces)

    def _allocate_thread_workspace(self) -> worker.ThreadWorkspace:
        operator, size = self._operator.operator, MAX_BLOCK_SIZE
        # Padding keeps the matrix's rows from mapping to the same CPU cache sets.
        matrix = allocate_aligned_array((size, size + 16), operator.dtype)
        leaves = self._operator.allocate_leaves(size // operator.lane_count)
        return worker.ThreadWorkspace(
            row_indices=np.empty(size, np.intp),
            state=np.empty((4, size)),
            leaves=leaves,
            matrix=matrix,
            flat_matrix=matrix.ravel(),
            smo_scratch=smo.allocate_scratch(size, operator.dtype),
            leaf_workspace=LeafWorkspace.from_leaves(leaves),
            computed_count=np.zeros(1, np.intp),
        )

    def _is_in_constraint(self, state: DualState, constraint: int) -> np.ndarray:
        return ((state[LOWER] < 0) & (self._structure.constraint_count == 2)) == bool(constraint)

    def _compute_constraint_sums(self, state: DualState) -> np.ndarray:
        beta = state[BETA]
        if self._structure.constraint_count == 1:
            return np.array([beta.sum(), 0])
        return np.array([np.maximum(beta, 0).sum(), np.minimum(beta, 0).sum()])
