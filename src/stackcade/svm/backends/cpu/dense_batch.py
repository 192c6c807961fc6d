"""Solving many problems in one compiled call, when Python's overhead would cost more than SMO."""

import math

import numpy as np

from stackcade.jit import simd
from stackcade.jit.decorators import jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.svm.backends.cpu import smo
from stackcade.svm.backends.cpu.kernel_operator import CpuKernelOperator
from stackcade.svm.solver.kkt import BETA, GRADIENT, DualState, ProblemStructure
from stackcade.svm.solver.problem import DualProblem
from stackcade.utils.arrays import allocate_aligned_array, round_up

# A problem that needs more iterations resumes in the decomposition solver, which has shrinking and
# can be interrupted.
MAX_ITERATIONS = 50_000
_MAX_ROWS, _MAX_FLOPS = 1024, 1e8
# A batch of one saves few calls, and the decomposition solver computes only part of its matrix.
MAX_SINGLE_PROBLEM_ROWS = 512


def compute_max_rows(operator: CpuKernelOperator) -> int:
    """Return the largest number of rows whose entire kernel matrix is cheap to compute."""
    row_count = len(operator.error_amplification)
    entries_per_row = operator.column_count + len(operator.arrays.sparse_columns) / row_count
    return int(min(_MAX_ROWS, math.sqrt(_MAX_FLOPS / (20 + 2 * entries_per_row))))


def solve_dense_batch(
    operator: CpuKernelOperator,
    problem: DualProblem,
    state: DualState,
    tol: float,
    max_iterations: int,
) -> np.ndarray:
    """See `BatchBackend.solve_batch`. Return each problem's iteration count."""
    # Find the distinct rows without sorting: of the variable indices that are scattered to a row,
    # exactly one remains.
    index_by_row = np.empty(len(operator.error_amplification), np.intp)
    variable_indices = np.arange(len(problem.row_indices))
    index_by_row[problem.row_indices] = variable_indices
    distinct_rows = problem.row_indices[index_by_row[problem.row_indices] == variable_indices]
    index_by_row[distinct_rows] = variable_indices[: len(distinct_rows)]
    K = operator.compute_padded_block(distinct_rows)

    max_size = int(np.diff(problem.offsets).max())
    iteration_counts = np.empty(len(problem), np.intp)
    block = allocate_aligned_array((max_size, round_up(max_size, operator.lane_count)), K.dtype)
    scratch = block, np.empty((4, max_size)), smo.allocate_scratch(max_size, K.dtype)
    _solve_problems(
        K,
        index_by_row[problem.row_indices],
        state,
        problem.offsets,
        problem.structure,
        tol,
        min(max_iterations, MAX_ITERATIONS),
        scratch,
        iteration_counts,
    )
    return iteration_counts


@jit_no_alloc
def _solve_problems(
    K: np.ndarray,
    kernel_indices: np.ndarray,
    state: DualState,
    offsets: np.ndarray,
    structure: ProblemStructure,
    tol: float,
    max_iterations: int,
    scratch: tuple,
    iteration_counts: np.ndarray,
) -> None:
    """Run SMO on each problem of a batch, updating `state` and filling in `iteration_counts`.

    `kernel_indices`, of shape (n_variables,), holds each variable's row and column in K.
    """
    optimize_for_size()
    block, local_state, smo_scratch = scratch
    lane_count = simd.get_lane_count(K)
    for problem_index in range(len(iteration_counts)):
        start, size = offsets[problem_index], offsets[problem_index + 1] - offsets[problem_index]
        indices = kernel_indices[start:]
        for row in range(4):
            for t in range(size):
                local_state[row, t] = state[row, start + t]
        for s in range(size):
            block_row, kernel_row = block[s], K[indices[s]]
            for t in range(size):
                block_row[t] = kernel_row[np.uintp(indices[t])]
            for t in range(size, -(-size // lane_count) * lane_count):
                block_row[t] = 0
            if local_state[BETA, s]:
                smo.subtract_row(local_state[GRADIENT, :size], local_state[BETA, s], block_row)
        iteration_counts[problem_index] = smo.solve_subproblem(
            block, local_state, size, structure, tol, max_iterations, True, smo_scratch
        )
        for row in GRADIENT, BETA:
            for t in range(size):
                state[row, start + t] = local_state[row, t]
