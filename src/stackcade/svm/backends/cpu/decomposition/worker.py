"""Running the state machine's jobs and SMO, on a thread team that stays in compiled code."""

from typing import Any, NamedTuple

import numpy as np

from stackcade.jit.decorators import jit_inline, jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.parallel import thread_team
from stackcade.svm.backends.cpu import kernel_cache, microkernel, packing, smo
from stackcade.svm.backends.cpu.decomposition import state_machine
from stackcade.svm.backends.cpu.decomposition.active_sets import READ_FLOPS
from stackcade.svm.backends.cpu.decomposition.layout import (
    COMPUTE_BLOCK,
    GATHER_BLOCK,
    PAGE_BYTES,
    PAUSED,
    PREFAULT,
    SOLVE,
    UPDATE,
    UPDATE_FROM_CACHE,
    UPDATE_FUSED,
    DecompositionWorkspace,
)
from stackcade.svm.backends.cpu.kernel_operator import SCALAR_FLOPS
from stackcade.svm.solver.kkt import GRADIENT

# A subproblem is solved to this fraction of the KKT gap, since the other gradients then change too.
_INNER_TOL_FRACTION = 0.2


class KernelOperands(NamedTuple):
    """The arrays whose type depends on the kernel's dtype, unlike `DecompositionWorkspace`."""

    formula: microkernel.KernelFormula
    queries: packing.PackedQueries
    sources: packing.PackedSources
    weights: packing.PackedWeights
    memory: np.ndarray  # Flat storage of kernel values: `block`, and then the cached rows.
    block: np.ndarray  # (capacity, block_stride) the working set's kernel block
    smo_scratch: tuple[np.ndarray, np.ndarray]


@jit_no_alloc
def run_worker(
    work_queue: np.ndarray,
    workspace: DecompositionWorkspace,
    operands: KernelOperands,
    buffer: np.ndarray,
    thread_count: int,
) -> None:
    """Process chunks of jobs, as one thread of a team, for one time slice.

    The thread that completes a job runs the serial phases, and publishes the next job.
    """
    optimize_for_size()
    thread_team.run_worker_loop(
        work_queue, _process_chunk, _start_next_job, (workspace, operands), buffer, thread_count
    )


@jit_inline
def _process_chunk(shared: tuple, buffer: np.ndarray, chunk_index: int, chunk_count: int) -> float:
    """Process one range of the current job's panels, and return its flops."""
    workspace, operands = shared
    control = workspace.controls[0]
    panel_count = control.stop_panel - control.start_panel
    start_panel = control.start_panel + panel_count * chunk_index // chunk_count
    stop_panel = control.start_panel + panel_count * (chunk_index + 1) // chunk_count
    _process_panels(workspace, operands, buffer, control, start_panel, stop_panel)
    return control.job_flops / chunk_count


@jit_inline
def _start_next_job(shared: tuple, buffer: np.ndarray, thread_count: int) -> int:
    """Run the serial steps up to the next job. Return its chunk count, or 0 to pause or finish."""
    workspace, operands = shared
    control = workspace.controls[0]
    _prepare_next_job(workspace, operands, control)
    if control.phase >= PAUSED:
        return 0
    panel_count = control.stop_panel - control.start_panel
    return thread_team.count_chunks(control.job_flops, panel_count, thread_count)


@jit_inline
def _process_panels(
    workspace: DecompositionWorkspace,
    operands: KernelOperands,
    buffer: np.ndarray,
    control: Any,
    start_panel: int,
    stop_panel: int,
) -> None:
    """Run the current job on the queries of the panels `start_panel:stop_panel`."""
    source_count, start = control.source_count, start_panel * control.lane_count
    if control.job == PREFAULT:
        for page in range(start_panel, stop_panel):
            operands.memory[control.cache_start + page * PAGE_BYTES // control.itemsize] = 0
    elif control.job == GATHER_BLOCK:
        columns = workspace.sources[: control.working_set_size]
        for i in range(start_panel, stop_panel):
            row_start = workspace.row_starts[i]
            kernel_cache.fill_symmetric_row(operands.memory, row_start, columns, operands.block, i)
    elif control.job == UPDATE_FROM_CACHE:
        stop, gradient = stop_panel * control.lane_count, workspace.state[GRADIENT]
        # A precomputed cache has permuted columns, so the gradient is gathered and then scattered.
        is_precomputed = workspace.active_sets[control.depth].is_precomputed
        order = workspace.cache.order[start : stop if is_precomputed else start]
        sums = workspace.cache.sums[start:stop] if is_precomputed else gradient[start:stop]
        for i in range(len(order)):
            sums[i] = gradient[order[i]]
        kernel_cache.add_weighted_rows(
            operands.memory[start:], workspace.row_starts[:source_count], workspace.weights, sums
        )
        for i in range(len(order)):
            gradient[order[i]] = sums[i]
    else:
        # The only weighted sum is added to row 0 of the state, which is the gradient.
        stored_count = source_count * (control.job == COMPUTE_BLOCK)
        microkernel.evaluate_panels(
            operands.formula,
            operands.sources,
            source_count,
            operands.queries,
            start_panel,
            stop_panel,
            operands.weights,
            source_count - stored_count,
            workspace.state,
            workspace.row_starts[:stored_count],
            operands.memory,
            buffer,
        )


@jit_inline
def _prepare_next_job(
    workspace: DecompositionWorkspace, operands: KernelOperands, control: Any
) -> None:
    """Run the phases up to the next job, which may be empty, and pack its sources."""
    control.job_flops = control.source_count = control.start_panel = control.stop_panel = 0
    if control.phase == SOLVE:
        _run_smo(workspace, operands, control, workspace.active_sets[control.depth])
    state_machine.advance_to_next_job(workspace)
    source_count, arrays = control.source_count, operands.queries.arrays
    if not source_count:
        control.stop_panel = control.start_panel
        return
    if control.job == PREFAULT:
        control.job_flops += READ_FLOPS * PAGE_BYTES * (control.stop_panel - control.start_panel)
        return
    if control.job == GATHER_BLOCK:
        control.job_flops += SCALAR_FLOPS * source_count * control.working_set_size
        return
    rows = workspace.sources[:source_count]  # Variable indices become row indices, in place.
    for i in range(source_count):
        rows[i], operands.weights.values[i] = workspace.row_indices[rows[i]], workspace.weights[i]
    if control.job == UPDATE_FUSED and control.is_linear:
        packing.pack_linear_combination(arrays, rows, workspace.weights, operands.sources)
        control.source_count, operands.weights.values[0] = 1, 1
    elif control.job != UPDATE_FROM_CACHE:
        keep_zeros = operands.formula.metric >= microkernel.SQUARED_DISTANCE
        packing.pack_sources(arrays, rows, keep_zeros, operands.sources)
    panel_count = control.stop_panel - control.start_panel
    value_count = control.source_count * panel_count * control.lane_count
    control.job_flops += value_count * (
        READ_FLOPS if control.job == UPDATE_FROM_CACHE else control.flops_per_value
    )


@jit_inline
def _run_smo(
    workspace: DecompositionWorkspace, operands: KernelOperands, control: Any, active_set: Any
) -> None:
    """Run a limited number of SMO iterations on the working set, and enter the UPDATE phase.

    An active set that is a single block stays in SOLVE if that limit interrupted it.
    """
    is_single_block = active_set.is_single_block
    size = active_set.variable_count if is_single_block else control.working_set_size
    max_iterations = min(
        smo.get_iteration_limit(size), control.max_iterations - control.iteration_count
    )
    inner_tol = (
        active_set.tol
        if is_single_block
        else max(active_set.tol / 2, _INNER_TOL_FRACTION * control.kkt_gap)
    )
    state = workspace.state if is_single_block else workspace.working_set.state
    iteration_count = smo.solve_subproblem(
        operands.block,
        state,
        size,
        workspace.structure,
        inner_tol,
        max_iterations,
        is_single_block,
        operands.smo_scratch,
    )
    control.iteration_count += iteration_count
    control.job_flops += smo.VARIABLE_FLOPS * size * iteration_count
    if (
        not is_single_block
        or iteration_count < max_iterations
        or control.iteration_count >= control.max_iterations
    ):
        control.phase = UPDATE
