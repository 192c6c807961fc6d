"""The CPU implementation of `Backend`, which switches between its solvers."""

import copy
import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from stackcade.parallel.thread_pool import get_active_pool
from stackcade.svm.backends.cpu import dense_batch
from stackcade.svm.backends.cpu.class_cache import EMPTY_CLASS_CACHE, ClassCache
from stackcade.svm.backends.cpu.decomposition import driver
from stackcade.svm.backends.cpu.decomposition.driver import CacheBuffer
from stackcade.svm.backends.cpu.kernel_matrix import (
    CpuKernelMatrix,
    ImplicitKernelMatrix,
    StoredKernelMatrix,
)
from stackcade.svm.backends.cpu.kernel_operator import CpuKernelOperator
from stackcade.svm.backends.cpu.spatial import block_solver
from stackcade.svm.backends.cpu.spatial.truncated_operator import TruncatedKernelOperator
from stackcade.svm.solver import gradient
from stackcade.svm.solver.interfaces import Backend, BatchBackend, SolverOptions, SolverProgress
from stackcade.svm.solver.kkt import DualState, compute_kkt_gap, count_free_variables
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.svm.solver.problem import DualProblem

# The decomposition solver finishes a problem whose KKT gap is below this many times `tol`.
_MIN_GAP_RATIO_TO_SWITCH = 30
# Fewer free variables fit in one working set, so spatial blocks would gain nothing.
_MIN_FREE_VARIABLES_TO_SWITCH = 500
# A typical problem needs a fifth of the kernel matrix, and storing it computes half.
_MIN_PROBLEMS_TO_STORE = 3
# With this many classes, three pairs can use the kernel values within each class.
_MIN_CLASSES_TO_SHARE = 4


class CpuBackend(BatchBackend):
    """Solves on the threads of the active pool, with kernel caches of `options.cache_size`."""

    def __init__(self, kernel_matrix: CpuKernelMatrix, options: SolverOptions) -> None:
        self.kernel_matrix, self.options = kernel_matrix, options
        self.cache = CacheBuffer(options.cache_size * 2**20, 1)
        self.class_cache = EMPTY_CLASS_CACHE
        self.max_batch_rows = dense_batch.compute_max_rows(kernel_matrix.lowest_precision_operator)

    @classmethod
    def from_shared_rows(
        cls, kernel_matrix: ImplicitKernelMatrix, options: SolverOptions, problem_count: int
    ) -> CpuBackend:
        """Return a backend for `problem_count` problems that each cover all the rows.

        The whole kernel matrix is computed once if that is cheaper, and fits in the cache.
        """
        operator = kernel_matrix.lowest_precision_operator
        if (
            problem_count < _MIN_PROBLEMS_TO_STORE
            or operator.is_low_dimensional_rbf
            or not driver.is_expensive(operator)
        ):
            return cls(kernel_matrix, options)
        stored = StoredKernelMatrix(kernel_matrix, options.cache_size * 2**20)
        return cls(
            stored, replace(options, cache_size=options.cache_size - stored.byte_count / 2**20)
        )

    @classmethod
    def from_classes(
        cls, kernel_matrix: ImplicitKernelMatrix, options: SolverOptions, labels: np.ndarray
    ) -> CpuBackend:
        """Return a backend for the one-vs-one problems of rows with these class indices.

        Each problem must have all the rows of one class and then of another, in ascending order.
        Up to half of the cache holds the values within classes, if they are worth sharing.
        """
        operator, class_counts = kernel_matrix.lowest_precision_operator, np.bincount(labels)
        if (
            np.count_nonzero(class_counts) < _MIN_CLASSES_TO_SHARE
            or operator.sparse_column_count
            or not driver.is_expensive(operator)
        ):
            return cls(kernel_matrix, options)
        byte_count = int(class_counts @ class_counts) * operator.dtype.itemsize
        size = min(byte_count / 2**20, options.cache_size / 2)
        backend = cls(kernel_matrix, replace(options, cache_size=options.cache_size - size))
        backend.class_cache = ClassCache.from_labels(labels, int(size * 2**20))
        return backend

    def create_solver(
        self,
        problem: DualProblem,
        state: DualState,
        mode: PrecisionMode,
        progress: SolverProgress,
        max_truncation_error: float = math.inf,
    ) -> CpuSolver:
        """See `Backend`. `max_truncation_error` limits the terms that each improvement omits."""
        switch_iteration = math.inf
        # The block solver cannot stop at an exact iteration count.
        if self.options.max_iter < 0 and block_solver.supports_problem(problem):
            switch_iteration = self._switch_iteration
        operator = self.kernel_matrix.get_operator(mode)
        return CpuSolver(
            self, operator, problem, state, progress, switch_iteration, max_truncation_error
        )

    @cached_property
    def _switch_iteration(self) -> float:
        return block_solver.compute_switch_iteration(self.kernel_matrix.lowest_precision_operator)

    def should_batch(self, problem: DualProblem) -> bool:
        max_rows = min(self.max_batch_rows, dense_batch.MAX_SINGLE_PROBLEM_ROWS)
        return len(problem) > 1 or len(problem.row_indices) <= max_rows

    def solve_batch(
        self, problem: DualProblem, state: DualState, mode: PrecisionMode, tol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        operator = self.kernel_matrix.get_operator(mode)
        max_iterations = self.options.get_iteration_limit(0)
        counts = dense_batch.solve_dense_batch(operator, problem, state, tol, max_iterations)
        return counts, counts < dense_batch.MAX_ITERATIONS

    def split_for_threads(self, row_counts: np.ndarray) -> list[Backend]:
        """Return as many backends as the threads and the cache allow, which share the cache."""
        pool, cache_bytes = get_active_pool(), self.cache.total_bytes
        thread_count = pool.thread_count if pool else 1
        max_solver_count = driver.count_max_concurrent_solvers(
            self.kernel_matrix.lowest_precision_operator, row_counts.max(initial=1), cache_bytes
        )
        solver_count = int(min(len(row_counts), thread_count, max_solver_count))
        # Within a task, such as one cell's fit, every other thread may be running a fit too.
        fit_count = thread_count if pool and pool.is_in_task else 1
        backends: list[Backend] = []
        for _ in range(solver_count):
            backend = copy.copy(self)
            backend.cache = CacheBuffer(cache_bytes, solver_count * fit_count)
            backends.append(backend)
        return backends


@dataclass
class CpuSolver:
    """Implements `FixedPrecisionSolver` with the decomposition solver and the block solver.

    From `switch_iteration` on, the block solver takes over if the problem is still far from solved
    and has many free variables. If it stalls, the decomposition solver finishes.
    """

    backend: CpuBackend
    operator: CpuKernelOperator
    problem: DualProblem
    state: DualState
    progress: SolverProgress
    switch_iteration: float
    max_truncation_error: float
    truncation_error: float = 0.0
    _uses_block_solver: bool = field(init=False)

    def __post_init__(self) -> None:
        self._uses_block_solver = self.progress.iteration_count >= self.switch_iteration

    @property
    def needs_prediction_check(self) -> bool:
        """The block solver uses differences, whereas a prediction may use dot products.

        A prediction also needs fewer digits than a gradient for which float64 was chosen.
        """
        is_float64 = self.operator.dtype == np.float64
        return self._uses_block_solver or (self.operator.is_low_dimensional_rbf and is_float64)

    def recompute_gradient(self, tol: float) -> None:
        if self._uses_block_solver:
            self.truncation_error = block_solver.compute_truncation_tolerance(self.problem, tol)
            multiply = TruncatedKernelOperator(self.operator).multiply
            gradient.recompute_gradient(multiply, self.problem, self.state, self.truncation_error)
        else:
            gradient.recompute_gradient(self.operator.multiply, self.problem, self.state)

    def improve_state(self, tol: float) -> float:
        # Only the first call may switch solvers. A later one has little left to do.
        switch_iteration, self.switch_iteration = self.switch_iteration, math.inf
        while not self._uses_block_solver:
            kkt_gap = self._run_decomposition(tol, switch_iteration)
            if kkt_gap <= tol or switch_iteration >= self.progress.max_iterations:
                return kkt_gap
            if kkt_gap >= _MIN_GAP_RATIO_TO_SWITCH * tol:
                free_count = count_free_variables(self.state)
                self._uses_block_solver = free_count >= _MIN_FREE_VARIABLES_TO_SWITCH
                switch_iteration *= 2
            else:
                switch_iteration = math.inf
        if self._run_block_solver(tol):
            return compute_kkt_gap(self.state, self.problem.structure)
        return self._run_decomposition(tol, math.inf)

    def _run_block_solver(self, tol: float) -> bool:
        """Return whether it reached `tol`."""
        truncation_tolerance = min(
            block_solver.compute_truncation_tolerance(self.problem, tol), self.max_truncation_error
        )
        self.truncation_error += truncation_tolerance
        solver = block_solver.BlockCoordinateSolver(
            self.operator,
            self.backend.kernel_matrix.lowest_precision_operator,
            self.problem,
            tol,
            truncation_tolerance,
            self.progress,
        )
        has_converged = solver.solve(self.state, self.backend.options.shrinking)
        self.truncation_error += solver.rounding_error
        return has_converged

    def _run_decomposition(self, tol: float, max_iterations: float) -> float:
        """Return the KKT gap, at `tol` or when the iteration count reaches `max_iterations`."""
        operator = self.operator
        if operator.is_slower_than_float64:
            operator = self.backend.kernel_matrix.get_operator("float64")
        is_lowest = operator is self.backend.kernel_matrix.lowest_precision_operator
        return driver.run_decomposition(
            operator,
            self.problem,
            self.state,
            tol,
            self.backend.options.shrinking,
            self.backend.cache,
            self.backend.class_cache if is_lowest else EMPTY_CLASS_CACHE,
            self.progress,
            min(max_iterations, self.progress.max_iterations),
        )
