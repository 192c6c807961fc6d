"""The compiled part of one sweep: a Jacobi step for each batch of blocks, on a thread team.

    for each batch:
        SOLVE      solve each block by SMO, at the current multipliers     (a chunk for each block)
        UPDATE     gradient −= K[:, changed] · Δβ                          (chunks of leaves)
        BACKTRACK  if the blocks together overshot: shorten Δβ, and update the gradient again

A block's Σβ may change. For each constraint the block has one slack variable, which represents all
other blocks: its derivative is the multiplier, its kernel value with every row is zero, and its
curvature is the penalty parameter times the batch size.
"""

from typing import Any, NamedTuple

import numpy as np

from stackcade.jit import simd
from stackcade.jit.decorators import jit_inline, jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.parallel import thread_team
from stackcade.svm.backends.cpu import smo
from stackcade.svm.backends.cpu.packing import RowArrays
from stackcade.svm.backends.cpu.spatial import leaves, pruned_rbf
from stackcade.svm.backends.cpu.spatial.leaves import Leaves, WeightedLeaves
from stackcade.svm.backends.cpu.spatial.pruned_rbf import LeafWorkspace
from stackcade.svm.solver import kkt, step_rules
from stackcade.svm.solver.kkt import BETA, GRADIENT, LOWER, UPPER, DualState, ProblemStructure

# The jobs. 0 is the work queue's initial, empty one.
SOLVE, UPDATE, BACKTRACK = range(1, 4)

SWEEP_CONTROL = np.dtype(
    [
        # Constant during one sweep.
        ("batch_count", np.intp),
        ("batch_size", np.intp),  # The number of blocks that are solved concurrently.
        ("block_size", np.intp),
        ("block_tol", np.float64),  # The KKT gap to which blocks are solved.
        ("threshold", np.float64),  # Gradient updates omit smaller terms.
        ("penalty_parameter", np.float64),  # The augmented Lagrangian's ρ.
        ("flops_per_value", np.float64),
        # Progress.
        ("multipliers", np.float64, (2,)),
        ("batch_index", np.intp),
        ("job", np.intp),
        ("backtrack_count", np.intp),
        ("changed_count", np.intp),  # The sources of all gradient updates so far.
    ],
    align=True,
)
# The result of the block in one slot. The last three fields accumulate over the batches.
BLOCK_RESULT = np.dtype(
    [
        ("changed_count", np.intp),
        ("gain", np.float64),  # The objective's first-order increase.
        ("sum_changes", np.float64, (2,)),  # The change in each constraint's Σβ.
        ("iteration_count", np.intp),
        ("solved_count", np.intp),
        ("constraint_sensitivity", np.float64),  # The decrease in Σβ per unit of the multiplier.
    ],
    align=True,
)

_SENSITIVITY_SAMPLE_SIZE = 8
# So large that a slack variable never reaches its bound at zero.
_SLACK_BETA = 1e300


class SweepWorkspace(NamedTuple):
    """The arrays that all threads share during one sweep over the blocks.

    They hold the active set in spatial order, and a result slot for each block of a concurrently
    solved batch.
    """

    controls: np.ndarray  # (1,) SWEEP_CONTROL
    structure: ProblemStructure
    arrays: RowArrays
    state: DualState  # (4, n_variables)
    row_indices: np.ndarray  # (n_variables,)
    queries: Leaves
    block_indices: np.ndarray  # The variable indices of all blocks, concatenated.
    results: np.ndarray  # (batch_size,) BLOCK_RESULT
    sources: WeightedLeaves  # Each slot has `max_block_size` lanes, for its changed variables.
    changed_indices: np.ndarray  # (batch_size, max_block_size) their variable indices
    previous_state: np.ndarray  # (batch_size, 2, max_block_size) their previous GRADIENT and BETA


class ThreadWorkspace(NamedTuple):
    """One thread's scratch arrays."""

    row_indices: np.ndarray  # (max_block_size,)
    state: DualState  # (4, max_block_size)
    leaves: Leaves
    matrix: np.ndarray  # (max_block_size, stride) the block's kernel matrix
    flat_matrix: np.ndarray  # A view of `matrix`.
    smo_scratch: tuple[np.ndarray, np.ndarray]
    leaf_workspace: LeafWorkspace
    computed_count: np.ndarray  # (1,) the number of (source, leaf) pairs that it has evaluated


@jit_no_alloc
def run_worker(
    work_queue: np.ndarray, sweep: SweepWorkspace, local: ThreadWorkspace, thread_count: int
) -> None:
    """Process chunks of `sweep` from `work_queue` on this thread, until the time slice ends."""
    optimize_for_size()
    thread_team.run_worker_loop(
        work_queue, _process_chunk, _start_next_job, sweep, local, thread_count
    )


@jit_inline
def _process_chunk(
    sweep: SweepWorkspace, local: ThreadWorkspace, chunk_index: int, chunk_count: int
) -> float:
    """Solve one block, or update the gradient at a range of leaves, as the current job requires.

    Return the estimated flop count.
    """
    control, leaf_count = sweep.controls[0], len(sweep.queries.panels)
    if control.job == SOLVE:
        return _solve_block(sweep, local, control, chunk_index)
    if not control.job:  # The queue's initial chunk is empty.
        return 0.0
    start = leaf_count * chunk_index // chunk_count
    stop = leaf_count * (chunk_index + 1) // chunk_count
    computed_count = pruned_rbf.add_sums(
        sweep.sources, sweep.queries, start, stop, sweep.state, local.leaf_workspace
    )
    local.computed_count[0] += computed_count
    return computed_count * sweep.queries.panels.shape[2] * control.flops_per_value


@jit_inline
def _start_next_job(sweep: SweepWorkspace, local: ThreadWorkspace, thread_count: int) -> int:
    """Advance `sweep` to its next job. Return that job's chunk count, or 0 if none remains."""
    control = sweep.controls[0]
    changed_count = _advance_job(sweep, control)
    if control.batch_index == control.batch_count:
        return 0
    control.changed_count += changed_count
    if control.job == SOLVE:
        return control.batch_size
    flops = changed_count * len(sweep.row_indices) * control.flops_per_value
    return thread_team.count_chunks(flops, len(sweep.queries.panels), thread_count)


@jit_inline
def _advance_job(sweep: SweepWorkspace, control: Any) -> int:
    """Set `control.job` to the next of SOLVE, UPDATE and BACKTRACK.

    Return the number of changed variables that the new job applies to the gradient, which is 0 for
    SOLVE. After UPDATE, this also runs the line search and updates the multipliers.
    """
    changed_count, gain, sum_change, second_sum_change = 0, 0.0, 0.0, 0.0
    for result in sweep.results:
        changed_count, gain = changed_count + result.changed_count, gain + result.gain
        sum_change += result.sum_changes[0]
        second_sum_change += result.sum_changes[1]
    if control.job == SOLVE and changed_count:
        control.job = UPDATE
        return changed_count
    if control.job == UPDATE:
        rho = control.penalty_parameter
        curvature = _compute_curvature(sweep) + rho * (sum_change**2 + second_sum_change**2)
        step_size = (
            step_rules.compute_step_size(gain, curvature)
            if gain > 0 and control.batch_size > 1
            else 1.0
        )
        control.multipliers[0] += step_size * rho * sum_change
        control.multipliers[1] += step_size * rho * second_sum_change
        if step_size < 1:
            _backtrack_step(sweep, step_size)
            control.job, control.backtrack_count = BACKTRACK, control.backtrack_count + 1
            return changed_count
    control.job, control.batch_index = SOLVE, control.batch_index + (control.job != 0)
    return 0


@jit_inline
def _compute_curvature(sweep: SweepWorkspace) -> float:
    """Return ΔβᵀKΔβ for the combined step Δβ of the current batch of blocks.

    It is computed from the change in the gradient, which is −KΔβ.
    """
    total = 0.0
    for slot in range(len(sweep.results)):
        previous = sweep.previous_state[slot]
        for i in range(sweep.results[slot].changed_count):
            t = sweep.changed_indices[slot, i]
            change = sweep.state[BETA, t] - previous[BETA, i]
            total += change * (previous[GRADIENT, i] - sweep.state[GRADIENT, t])
    return total


@jit_inline
def _backtrack_step(sweep: SweepWorkspace, step_size: float) -> None:
    """Scale the step Δβ of the current batch of blocks by `step_size`.

    The weights of `sweep.sources` become the removed part of Δβ, so that the next gradient update
    undoes that part. They only decrease in magnitude, so the cutoff distances remain valid.
    """
    beta, weights = sweep.state[BETA], sweep.sources.weights
    max_block_size = sweep.changed_indices.shape[1]
    for slot in range(len(sweep.results)):
        for i in range(sweep.results[slot].changed_count):
            t, source = sweep.changed_indices[slot, i], slot * max_block_size + i
            previous_beta = sweep.previous_state[slot, BETA, i]
            new_beta = previous_beta + step_size * (beta[t] - previous_beta)
            weights[0, source] = beta[t] - new_beta
            beta[t] = new_beta


@jit_inline
def _solve_block(sweep: SweepWorkspace, local: ThreadWorkspace, control: Any, slot: int) -> float:
    """Solve block number `slot` of the current batch by SMO, and store its β in `sweep.state`.

    Return the estimated flop count.
    """
    # The blocks of a batch are evenly spaced in the order of their tree, and so far apart.
    start = (slot * control.batch_count + control.batch_index) * control.block_size
    indices = sweep.block_indices[start : start + control.block_size]
    state, structure = local.state, sweep.structure
    size, result, iteration_count = len(indices), sweep.results[slot], 0
    for i in range(size):
        for row in range(4):
            state[row, i] = sweep.state[row, indices[i]]
    kkt_gap = 0.0
    for constraint in range(structure.constraint_count):
        slack = size + constraint
        state[GRADIENT, slack] = control.multipliers[constraint] + structure.l1_penalty
        state[BETA, slack] = -_SLACK_BETA if constraint else _SLACK_BETA
        state[LOWER, slack], state[UPPER, slack] = (-np.inf, 0.0) if constraint else (0.0, np.inf)
    total_size = size + structure.constraint_count
    for constraint in range(structure.constraint_count):
        max_up, min_low = kkt.compute_kkt_bounds(state, 0, total_size, structure, constraint)
        kkt_gap = max(kkt_gap, max_up - min_low)
    if kkt_gap > control.block_tol:
        _compute_block_matrix(sweep, local, indices, control.penalty_parameter * control.batch_size)
        iteration_count = smo.solve_subproblem(
            local.matrix,
            state,
            total_size,
            structure,
            control.block_tol,
            smo.get_iteration_limit(size),
            False,
            local.smo_scratch,
        )
        result.iteration_count += iteration_count
        result.solved_count += 1
        result.constraint_sensitivity += _estimate_constraint_sensitivity(local.matrix, state, size)
    _commit_block_solution(sweep, local, control, slot, indices)
    return size * (size * control.flops_per_value + smo.VARIABLE_FLOPS * iteration_count)


@jit_inline
def _compute_block_matrix(
    sweep: SweepWorkspace, local: ThreadWorkspace, indices: np.ndarray, slack_curvature: float
) -> None:
    """Write the kernel matrix of the variables `indices` to `local.matrix`.

    Each constraint's slack variable adds a row and a column of zeros, with `slack_curvature` on the
    diagonal.
    """
    size, K, lane_count = len(indices), local.matrix, simd.get_lane_count(local.matrix)
    leaf_count = -(-(size + sweep.structure.constraint_count) // lane_count)
    for i in range(leaf_count * lane_count):
        local.row_indices[i] = sweep.row_indices[indices[min(i, size - 1)]]
    leaves.pack_leaves(sweep.arrays, local.row_indices, local.leaves, 0, leaf_count)
    pruned_rbf.compute_gram_matrix(
        local.leaves, leaf_count, local.flat_matrix, K.shape[1], local.leaf_workspace
    )
    for slack in range(size, size + sweep.structure.constraint_count):
        for t in range(size + sweep.structure.constraint_count):
            K[slack, t] = K[t, slack] = 0
        K[slack, slack] = slack_curvature


@jit_inline
def _estimate_constraint_sensitivity(K: np.ndarray, state: DualState, size: int) -> float:
    """Estimate how much a block's Σβ decreases per unit increase of the multiplier.

    That is 1ᵀK⁻¹1 over the free variables. It is approximated by Σᵢ 1 / (K1)ᵢ, from a sample of
    those terms.
    """
    free_count, count, total = 0, 0, 0.0
    for s in range(size):
        if kkt.is_free(state[BETA, s], state[LOWER, s], state[UPPER, s]):
            free_count += 1
            if count < _SENSITIVITY_SAMPLE_SIZE and s * _SENSITIVITY_SAMPLE_SIZE >= count * size:
                row_sum = 0.0
                for t in range(size):
                    is_free = kkt.is_free(state[BETA, t], state[LOWER, t], state[UPPER, t])
                    row_sum += K[s, t] * is_free
                count, total = count + 1, total + 1 / row_sum
    return free_count * total / max(count, 1)


@jit_inline
def _commit_block_solution(
    sweep: SweepWorkspace, local: ThreadWorkspace, control: Any, slot: int, indices: np.ndarray
) -> None:
    """Copy the solved β of the variables `indices` from `local.state` to `sweep.state`.

    The changed variables are packed into slot `slot` of `sweep.sources`, for the next gradient
    update.
    """
    state, beta, sources = local.state, sweep.state[BETA], sweep.sources
    result, lane_count = sweep.results[slot], sources.cutoffs.shape[1]
    leaf_count = sweep.changed_indices.shape[1] // lane_count
    start, count = slot * leaf_count, 0
    result.gain = result.sum_changes[0] = result.sum_changes[1] = 0.0
    for i, t in enumerate(indices):
        old, new = beta[t], state[BETA, i]
        if new != old:
            constraint = np.intp(kkt.is_in_second_constraint(state[LOWER, i], sweep.structure))
            result.sum_changes[constraint] += new - old
            result.gain += (new - old) * (state[GRADIENT, i] - control.multipliers[constraint])
            result.gain -= sweep.structure.l1_penalty * (abs(new) - abs(old))
            sweep.previous_state[slot, GRADIENT, count] = state[GRADIENT, i]
            sweep.previous_state[slot, BETA, count] = old
            sources.weights[0, start * lane_count + count] = old - new
            sweep.changed_indices[slot, count] = t
            local.row_indices[count] = sweep.row_indices[t]
            beta[t] = new
            count += 1
    result.changed_count, stop = count, start + -(-count // lane_count)
    for i in range(count, (stop - start) * lane_count):  # Pad the last leaf, with zero weights.
        local.row_indices[i] = local.row_indices[count - 1]
        sources.weights[0, start * lane_count + i] = 0
    leaves.pack_leaves(sweep.arrays, local.row_indices, sources.leaves, start, stop)
    leaves.set_cutoffs(sources, start, stop, control.threshold)
    for leaf in range(stop, start + leaf_count):
        sources.max_cutoffs[leaf] = -1
