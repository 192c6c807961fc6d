"""The outer iterations, as serial phases between which a thread team runs jobs of kernel values.

    phase        job that it requests
    INITIALIZE
    SELECT       compute the rows of the working set's block that are not cached
    GATHER       copy the block's other rows from the cache
    SOLVE
    UPDATE       update the gradient for the changed variables whose rows are not worth caching
    ALLOCATE     prefault the cache slots for the rows of the other changed variables
    FILL_CACHE   compute those of these rows that were not cached
    FILL_SECOND  with a `class_cache`: the same, for the columns of the second class
    READ_CACHE   update the gradient from these rows, and then return to SELECT

SELECT may instead shrink the active set, which INITIALIZE starts. Within its tolerance it goes to
UNSHRINK, whose jobs reconstruct the parent's gradient, and from there to SELECT or FINISHED.
An active set that is a single block skips SELECT: INITIALIZE requests its whole matrix for SOLVE.
Before SELECT the solver may be PAUSED, for `gram_precompute`.

`advance_to_next_job` runs the phases until one requests a job. `worker` runs the jobs, and SOLVE.
Nothing in this module depends on the kernel's dtype.
"""

from typing import Any

import numpy as np

from stackcade.jit.decorators import jit_inline, jit_internal
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.svm.backends.cpu import kernel_cache
from stackcade.svm.backends.cpu.decomposition import active_sets, cached_rows, layout, working_set
from stackcade.svm.backends.cpu.decomposition.active_sets import MAX_DEPTH
from stackcade.svm.backends.cpu.decomposition.layout import (
    ALLOCATE,
    COMPUTE_BLOCK,
    FILL_CACHE,
    FILL_SECOND,
    FINISHED,
    GATHER,
    INITIAL_BETA,
    INITIALIZE,
    ORIGINAL_INDEX,
    PAUSED,
    READ_CACHE,
    SELECT,
    SOLVE,
    UNSHRINK,
    UPDATE,
    UPDATE_FUSED,
    DecompositionWorkspace,
)
from stackcade.svm.solver import step_rules
from stackcade.svm.solver.kkt import BETA

_SHRINKING = step_rules.ShrinkingPolicy(max_active_fraction=0.75, gap_reduction=0.01)


@jit_internal
def advance_to_next_job(workspace: DecompositionWorkspace) -> None:
    """Run phases until a job is requested, or the phase is SOLVE, PAUSED or FINISHED."""
    optimize_for_size()
    control = workspace.controls[0]
    while not control.source_count and control.phase < SOLVE:
        active_set = workspace.active_sets[control.depth]
        control.start_panel, control.stop_panel = 0, active_set.variable_count // control.lane_count
        if control.phase == INITIALIZE:
            _initialize_active_set(workspace, control, active_set)
        elif (
            control.phase == SELECT and active_set.distinct_row_count >= active_set.pause_row_count
        ):
            control.phase = PAUSED
        elif control.phase == SELECT:
            _start_outer_iteration(workspace, control, active_set)
        elif control.phase == GATHER:
            cached_rows.request_cached_block(workspace, control, active_set)
        elif control.phase == UPDATE:
            _request_fused_update(workspace, control, active_set)
        elif control.phase == ALLOCATE:
            cached_rows.request_cache_slots(workspace, control, active_set)
        elif control.phase in (FILL_CACHE, FILL_SECOND):
            cached_rows.request_missing_rows(workspace, control, active_set)
        elif control.phase == READ_CACHE:
            cached_rows.request_cached_update(workspace, control, active_set)
        else:
            _reconstruct_gradient(workspace, control, active_set)


@jit_inline
def _initialize_active_set(
    workspace: DecompositionWorkspace, control: Any, active_set: Any
) -> None:
    """Configure a new `active_set`. If it is a single block, request its entire kernel matrix."""
    active_sets.configure_active_set(
        active_set, control.flops_per_value, control.itemsize, control.cache_bytes
    )
    _resume_working_set_selection(workspace.cache, control, active_set)
    control.working_set_size = 0
    if active_set.is_single_block:
        for t in range(active_set.variable_count):
            workspace.sources[t], workspace.row_starts[t] = t, t * control.block_stride
        control.job, control.phase = COMPUTE_BLOCK, SOLVE
        control.source_count = active_set.variable_count


@jit_inline
def _start_outer_iteration(
    workspace: DecompositionWorkspace, control: Any, active_set: Any
) -> None:
    """Select a working set. Then unshrink, shrink, or request the working set's kernel block."""
    state, selection = workspace.state, workspace.working_set
    active_count = active_set.variable_count
    iterations_per_variable = control.iteration_count / state.shape[1]
    size = active_sets.compute_working_set_size(active_set, iterations_per_variable)
    size, kkt_gap = working_set.select_working_set(
        selection, state, active_count, workspace.structure, control.working_set_size, size
    )
    control.working_set_size, control.kkt_gap = size, kkt_gap
    if (
        not kkt_gap > active_set.tol
        or control.iteration_count >= control.max_iterations
        or control.has_stalled
    ):
        control.phase = UNSHRINK
    elif (
        control.shrinking
        and control.depth + 1 < MAX_DEPTH
        and active_sets.is_shrinking_amortized(
            active_set, control.flops_per_value, control.itemsize, control.cache_bytes
        )
        and step_rules.should_shrink(
            _SHRINKING,
            working_set.mark_candidates(
                state,
                active_count,
                workspace.structure,
                selection.kkt_bounds,
                workspace.is_candidate,
            ),
            active_count,
        )
    ):
        _shrink_active_set(workspace, control, active_set)
    else:
        _request_kernel_block(workspace, control, active_set, selection.indices[:size])


@jit_inline
def _request_kernel_block(
    workspace: DecompositionWorkspace, control: Any, active_set: Any, indices: np.ndarray
) -> None:
    """Request the rows of the working set's block that cannot be copied from the cache."""
    control.job, control.phase = COMPUTE_BLOCK, GATHER if active_set.uses_cache else SOLVE
    start = workspace.state.shape[1]  # The working set's first index among the queries.
    for i, t in enumerate(indices):
        for row in range(ORIGINAL_INDEX):
            workspace.working_set.state[row, i] = workspace.state[row, t]
        workspace.row_indices[start + i] = workspace.row_indices[t]
        workspace.is_packed[(start + i) // control.lane_count] = False
        if cached_rows.find_cached_row(workspace.cache, control, active_set, t) < 0:
            workspace.sources[control.source_count] = t
            workspace.row_starts[control.source_count] = i * control.block_stride - start
            control.source_count += 1
    control.start_panel = start // control.lane_count
    control.stop_panel = (start + len(indices) - 1) // control.lane_count + 1


@jit_inline
def _request_fused_update(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Apply SMO's changes of β whose rows are not worth caching, and list the others as `pending`.

    The two kinds of update round differently. So the choice depends on how often a row was used,
    and not on whether it is in the cache, whose size depends on the thread count.

    A single block has no separate working set: SMO has updated its β and gradient in place.
    """
    control.job, control.pending_count = UPDATE_FUSED, 0
    control.phase = UNSHRINK if active_set.is_single_block else ALLOCATE
    beta, cache = workspace.state[BETA], workspace.cache
    for i in range(control.working_set_size):
        t, new_beta = workspace.working_set.indices[i], workspace.working_set.state[BETA, i]
        if active_set.uses_cache and new_beta != beta[t]:
            cache.use_counts[t] += 1
            active_set.distinct_row_count += cache.use_counts[t] == active_set.min_use_count
            if cache.use_counts[t] >= active_set.min_use_count:
                workspace.pending[control.pending_count] = t
                workspace.pending_beta[control.pending_count] = new_beta
                control.pending_count += 1
                continue
        layout.set_beta(control, workspace.sources, workspace.weights, beta, t, new_beta)
    active_set.outer_iteration_count += 1
    active_set.row_read_count += control.pending_count
    has_changes = control.source_count + control.pending_count > 0
    control.has_stalled |= not has_changes and not active_set.is_single_block


@jit_inline
def _shrink_active_set(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Swap the candidate variables to the front, and push their panels as the next active set."""
    state, row_indices = workspace.state, workspace.row_indices
    is_candidate, lane_count = workspace.is_candidate, control.lane_count
    front, back = 0, active_set.variable_count - 1
    while front <= back:
        if is_candidate[front]:
            front += 1
        elif not is_candidate[back]:
            back -= 1
        else:
            for row in range(INITIAL_BETA + control.depth):
                values = state[row]
                values[front], values[back] = values[back], values[front]
            row_indices[front], row_indices[back] = row_indices[back], row_indices[front]
            workspace.is_packed[front // lane_count] = False
            workspace.is_packed[back // lane_count] = False
            front, back = front + 1, back - 1
    control.class_stops[1] = 0
    shrunk_set = workspace.active_sets[control.depth + 1]
    shrunk_set.variable_count = -(-front // lane_count) * lane_count
    shrunk_set.tol = step_rules.compute_shrunk_tol(_SHRINKING, active_set.tol, control.kkt_gap)
    for t in range(shrunk_set.variable_count):
        state[INITIAL_BETA + control.depth, t] = state[BETA, t]
    control.depth, control.phase, control.has_changed = control.depth + 1, INITIALIZE, False


@jit_inline
def _reconstruct_gradient(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Request the gradient update of the shrunk variables, for one batch of the changes in β.

    When no change remains, return to the parent active set, or finish if there is none.
    """
    if not control.depth:
        control.phase = FINISHED
        return
    parent_set = workspace.active_sets[control.depth - 1]
    applied_beta = workspace.state[INITIAL_BETA + control.depth - 1]
    for t in range(active_set.variable_count):
        if control.source_count < len(workspace.sources):
            new_beta = workspace.state[BETA, t]
            layout.set_beta(
                control, workspace.sources, workspace.weights, applied_beta, t, new_beta
            )
    control.job, control.start_panel = UPDATE_FUSED, control.stop_panel
    control.stop_panel = parent_set.variable_count // control.lane_count
    if control.source_count:
        control.has_changed = True
    else:
        control.has_stalled |= not control.has_changed
        control.depth -= 1
        _resume_working_set_selection(workspace.cache, control, parent_set)


@jit_internal
def _resume_working_set_selection(
    cache: kernel_cache.RowCache, control: Any, active_set: Any
) -> None:
    """Enter the SELECT phase of `active_set` with an empty cache, and schedule its first pause."""
    size = active_set.variable_count
    active_set.is_precomputed, active_set.pause_row_count = False, np.inf
    if active_set.uses_cache:
        slot_count = (control.cache_stop - control.cache_start) // size
        kernel_cache.reset_cache(cache, size, slot_count)
        # No pause follows unshrinking: little work remains, and `distinct_row_count` is stale.
        # `min_use_count` must be 1, so that precomputing changes no update's kind.
        can_pause = active_set.min_use_count == 1 and not active_set.outer_iteration_count
        if can_pause and slot_count >= size >= control.min_pause_size:
            active_set.pause_row_count = control.first_pause_fraction * size
    control.phase = SELECT
