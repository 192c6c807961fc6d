"""Allocating the decomposition solver's workspace for one problem, and running it from Python."""

import math

import numpy as np

from stackcade.parallel import thread_team
from stackcade.svm.backends.cpu import smo
from stackcade.svm.backends.cpu.class_cache import ClassCache
from stackcade.svm.backends.cpu.decomposition import gram_precompute, layout, worker
from stackcade.svm.backends.cpu.decomposition.active_sets import (
    ACTIVE_SET,
    MAX_CACHED_WORKING_SET,
    MAX_DEPTH,
    MAX_WORKING_SET,
    MIN_CACHED_FLOPS,
    SMALL_MATRIX_BYTES,
)
from stackcade.svm.backends.cpu.decomposition.layout import ORIGINAL_INDEX
from stackcade.svm.backends.cpu.decomposition.working_set import WorkingSet
from stackcade.svm.backends.cpu.kernel_cache import RowCache
from stackcade.svm.backends.cpu.kernel_operator import CpuKernelOperator
from stackcade.svm.backends.cpu.microkernel import LOOKUP
from stackcade.svm.backends.cpu.packing import allocate_weight_vector
from stackcade.svm.solver.interfaces import SolverProgress
from stackcade.svm.solver.kkt import DualState
from stackcade.svm.solver.problem import DualProblem
from stackcade.utils.arrays import allocate_aligned_array, round_up

# A solve uses one thread for every this many flops in a row of the kernel matrix.
_ROW_FLOPS_PER_THREAD = 25_000


class CacheBuffer:
    """The memory of one of `solver_count` solvers, among which `total_bytes` are divided.

    Successive solves reuse it, because newly allocated memory is slow. The solver's choices depend
    on `total_bytes` alone, so that its result does not depend on `solver_count`.
    """

    def __init__(self, total_bytes: float, solver_count: int) -> None:
        self.total_bytes, self.solver_count = total_bytes, solver_count
        self._bytes = np.empty(0, np.uint8)

    def get_array(self, size: int, dtype: np.dtype) -> np.ndarray:
        """Return `size` uninitialized elements, which are valid until the next call."""
        if len(self._bytes) < (byte_count := size * dtype.itemsize):
            self._bytes = allocate_aligned_array((byte_count,), np.uint8)
        return self._bytes[:byte_count].view(dtype)


def count_max_concurrent_solvers(
    operator: CpuKernelOperator, variable_count: int, cache_bytes: float
) -> float:
    """Return how many solvers can each cache one working set's float64 rows in `cache_bytes`."""
    if not is_expensive(operator):
        return math.inf
    padded_count = round_up(variable_count, operator.lane_count)
    return max(1, cache_bytes / (8 * MAX_CACHED_WORKING_SET * padded_count))


def is_expensive(operator: CpuKernelOperator) -> bool:
    """Return whether the kernel values of `operator` cost more to compute than to read from RAM."""
    return not operator.is_linear and operator.flops_per_value >= MIN_CACHED_FLOPS


def run_decomposition(
    operator: CpuKernelOperator,
    problem: DualProblem,
    state: DualState,
    tol: float,
    shrinking: bool,
    cache: CacheBuffer,
    class_cache: ClassCache,
    progress: SolverProgress,
    max_iterations: float,
) -> float:
    """Improve `state` in place, until `tol` or `max_iterations` is reached. Return the KKT gap."""
    workspace, operands = _allocate_workspace(operator, problem, cache, class_cache)
    control, root_set = workspace.controls[0], workspace.active_sets[0]
    variable_count, padded = len(problem.row_indices), workspace.state
    control["iteration_count"] = progress.iteration_count
    control["max_iterations"], control["shrinking"] = max_iterations, shrinking
    root_set["variable_count"], root_set["tol"] = padded.shape[1], tol
    padded[:ORIGINAL_INDEX, :variable_count] = state
    padded[:ORIGINAL_INDEX, variable_count:] = 0  # Zero bounds keep the padding variables fixed.
    padded[ORIGINAL_INDEX] = np.arange(padded.shape[1])

    def run_thread(thread_count: int) -> None:
        buffer = operator.allocate_buffer(len(workspace.sources))
        worker.run_worker(work_queue, workspace, operands, buffer, thread_count)

    work_queue = thread_team.create_work_queue()
    max_thread_count = int(variable_count * operator.flops_per_value / _ROW_FLOPS_PER_THREAD)
    while control["phase"] != layout.FINISHED:
        thread_team.run_parallel_region(work_queue, run_thread, max_thread_count)
        if control["phase"] == layout.PAUSED:
            gram_precompute.precompute_if_cheaper(operator, workspace, operands.memory)
            control["phase"], work_queue = layout.SELECT, thread_team.create_work_queue()
        progress.iteration_count = int(control["iteration_count"])
        progress.callback(progress.iteration_count, control["kkt_gap"])

    # Undo the permutation that shrinking has applied.
    inverse_order = np.empty(padded.shape[1], np.intp)
    inverse_order[padded[ORIGINAL_INDEX].astype(np.intp)] = np.arange(len(inverse_order))
    state[:] = padded[:ORIGINAL_INDEX].take(inverse_order[:variable_count], axis=1)
    return float(control["kkt_gap"])


def _allocate_workspace(
    operator: CpuKernelOperator, problem: DualProblem, cache: CacheBuffer, class_cache: ClassCache
) -> tuple[layout.DecompositionWorkspace, worker.KernelOperands]:
    size = round_up(len(problem.row_indices), operator.lane_count)
    capacity = min(size, MAX_WORKING_SET)
    # Padding keeps the block's rows from mapping to the same CPU cache sets.
    stride = capacity + operator.lane_count // 4
    is_never_cached = operator.is_linear or operator.formula.metric == LOOKUP
    cache_bytes = 0 if is_never_cached else cache.total_bytes
    if not is_expensive(operator):
        cache_bytes = min(cache_bytes, SMALL_MATRIX_BYTES)
    total_value_count = cache_bytes / operator.dtype.itemsize
    min_value_count = min(total_value_count, MAX_CACHED_WORKING_SET * size)
    value_count = max(total_value_count / cache.solver_count, min_value_count)
    memory = cache.get_array(capacity * stride + int(min(value_count, size**2)), operator.dtype)

    controls = np.zeros(1, layout.CONTROL)
    control = controls[0]
    control["lane_count"], control["itemsize"] = operator.lane_count, memory.itemsize
    control["flops_per_value"], control["is_linear"] = operator.flops_per_value, operator.is_linear
    pause_thresholds = gram_precompute.get_pause_thresholds(operator)
    control["min_pause_size"], control["first_pause_fraction"] = pause_thresholds
    if len(class_cache.memory):  # It saves as much as symmetry would.
        labels, control["min_pause_size"] = class_cache.labels[problem.row_indices], math.inf
        control["class_stops"] = np.count_nonzero(labels == labels[0]), len(labels)
    control["block_stride"], control["cache_bytes"] = stride, cache_bytes
    control["cache_start"], control["cache_stop"] = capacity * stride, len(memory)
    queries = operator.allocate_queries(problem.row_indices, capacity)
    workspace = layout.DecompositionWorkspace(
        controls=controls,
        active_sets=np.zeros(MAX_DEPTH, ACTIVE_SET),
        structure=problem.structure,
        state=allocate_aligned_array((layout.STATE_ROW_COUNT, size), np.float64),
        is_candidate=np.empty(size, bool),
        working_set=WorkingSet.allocate_empty(capacity, size),
        cache=RowCache.from_row_count(size if cache_bytes else 0),
        row_indices=queries.row_indices,
        is_packed=queries.is_packed,
        pending=np.empty(capacity, np.intp),
        pending_beta=np.empty(capacity),
        missing=np.empty(capacity, np.intp),
        class_cache=class_cache,
        memory_bytes=memory.view(np.uint8),
        sources=np.empty(capacity, np.intp),
        weights=np.empty(capacity),
        row_starts=np.empty(capacity, np.intp),
    )
    return workspace, worker.KernelOperands(
        formula=operator.formula,
        queries=queries,
        sources=operator.allocate_sources(capacity, max_repeats=problem.structure.constraint_count),
        weights=allocate_weight_vector(capacity, operator.dtype),
        memory=memory,
        block=memory[: capacity * stride].reshape(capacity, stride),
        smo_scratch=smo.allocate_scratch(capacity, operator.dtype),
    )
