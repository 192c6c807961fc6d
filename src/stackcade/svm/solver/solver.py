"""The solver's entry point: from a `DualProblem` to a verified `DualSolution`, on any backend."""

import copy
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from stackcade.parallel.thread_pool import parallel_map, raise_if_cancelled
from stackcade.svm.solver import kkt, precision, verification
from stackcade.svm.solver.interfaces import (
    Backend,
    BatchBackend,
    FixedPrecisionSolver,
    SolverOptions,
    SolverProgress,
)
from stackcade.svm.solver.kkt import BETA, DualState
from stackcade.svm.solver.precision import PrecisionEscalation
from stackcade.svm.solver.precision_modes import (
    PRECISION_MODES,
    PrecisionMode,
    get_highest_precision,
    get_unit_roundoff,
)
from stackcade.svm.solver.problem import DualProblem, DualSolution
from stackcade.utils.progress import allocate_progress, create_gap_reporter

_REPORT_INTERVAL_SECONDS = 1


def exceeds_tol(kkt_gap: float, tol: float) -> bool:
    """Return whether `kkt_gap` > `tol`, allowing for the rounding of a sum of two residuals."""
    return kkt_gap > 1.001 * tol


class Solver:
    """Solves problems on the kernel matrix of one fit.

    Several problems may be passed as one batch if they have at most `max_batch_rows` rows in all.
    """

    def __init__(self, backend: Backend, options: SolverOptions) -> None:
        self.backend, self.options = backend, options
        self._kernel_matrix = backend.kernel_matrix
        self.max_batch_rows = backend.max_batch_rows if isinstance(backend, BatchBackend) else 0
        self._log = _ProgressLog(options)

    def run_concurrently(
        self,
        row_counts: np.ndarray,
        solve_task: Callable[[int, Solver], None],
        progress_share: float = 1.0,
    ) -> None:
        """Call `solve_task(index, solver)` for each of `row_counts`, from the largest.

        As many tasks run at once as the backend allows. Each must use the solver that it is given.
        The tasks divide `progress_share` of the current progress scope by their row counts.
        """
        pending = iter(np.argsort(-row_counts, kind="stable").tolist())
        share_per_row = progress_share / max(int(row_counts.sum()), 1)

        def run_tasks(backend: Backend) -> None:
            solver = copy.copy(self)
            solver.backend = backend
            for index in pending:
                with allocate_progress(share_per_row * int(row_counts[index])):
                    solve_task(index, solver)

        parallel_map(run_tasks, self.backend.split_for_threads(row_counts))

    def solve(
        self, problem: DualProblem, initial_beta: np.ndarray, log_prefix: str = ""
    ) -> DualSolution:
        """Solve each problem of a batch, from a feasible `initial_beta` of shape (n_variables,)."""
        raise_if_cancelled()
        backend = self.backend
        if not isinstance(backend, BatchBackend) or not backend.should_batch(problem):
            return self._solve_single(problem, initial_beta, log_prefix, 0)
        solution, is_solved = self._solve_batch(backend, problem, initial_beta)
        for index in (unsolved_indices := np.flatnonzero(~is_solved).tolist()):
            variables = problem.get_slice(index)
            iteration_count = int(solution.iteration_counts[index])
            with allocate_progress(1 / len(unsolved_indices)):
                single = self._solve_single(
                    problem[index], solution.beta[variables].copy(), log_prefix, iteration_count
                )
            solution.beta[variables], solution.gradient[variables] = single.beta, single.gradient
            solution.multipliers[index] = single.multipliers[0]
            solution.kkt_residuals[index] = single.kkt_residuals[0]
            solution.iteration_counts[index] = single.iteration_counts[0]
            highest = get_highest_precision(solution.precision, single.precision)
            solution = replace(solution, precision=highest)
        return solution

    def _solve_single(
        self, problem: DualProblem, initial_beta: np.ndarray, log_prefix: str, iteration_count: int
    ) -> DualSolution:
        """Solve one problem, escalating the precision until its gradient is verified.

        An error that no mode removes is added to the KKT residuals.
        """
        tol = precision.compute_effective_tol(self.options.tol, problem.linear)
        state = problem.create_state(initial_beta)
        max_iterations = self.options.get_iteration_limit(len(initial_beta))
        report_gap = create_gap_reporter(tol)

        def report_progress(iteration_count: int, kkt_gap: float) -> None:
            self._log.report_progress(log_prefix, iteration_count, kkt_gap)
            report_gap(kkt_gap)

        progress = SolverProgress(max_iterations, report_progress, iteration_count)
        modes = precision.select_precision_modes(self._kernel_matrix, problem, tol)
        escalation = PrecisionEscalation(modes, tol)
        for mode in escalation:
            solver = self.backend.create_solver(problem, state, mode, progress)
            solver.recompute_gradient(tol)
            solver.improve_state(tol)
            verify = partial(self._verify_gradient, solver, problem, state, mode, escalation, tol)
            error, limit = verify()
            if precision.can_tighten_tolerance(error, limit, tol):
                # A smaller gap costs far less than a gradient in the next mode.
                kkt_gap = solver.improve_state(precision.compute_tightened_tol(error, limit, tol))
                limit += (tol - kkt_gap) / 2
                error = max(error, verify()[0])
            escalation.report_error(error, limit)

        if solver.needs_prediction_check:
            mode = precision.find_lowest_accurate_mode(
                self._kernel_matrix, problem, state, tol, can_measure=True
            )
        solution = DualSolution.from_state(
            problem, state, np.array([progress.iteration_count]), mode
        )
        solution.kkt_residuals[:] += escalation.unverified_error
        sums = kkt.compute_constraint_sums(state[BETA], problem.lower, problem.structure)
        l1_norm = np.abs(state[BETA]).sum() + np.abs(initial_beta).sum()
        if not verification.satisfies_constraints(problem, sums, l1_norm):
            solution.kkt_residuals[:] = np.inf
        return solution

    def _verify_gradient(
        self,
        solver: FixedPrecisionSolver,
        problem: DualProblem,
        state: DualState,
        mode: PrecisionMode,
        escalation: PrecisionEscalation,
        tol: float,
    ) -> tuple[float, float]:
        """Return the gradient's error and its limit. A bound above the limit is measured."""
        kernel_matrix = self._kernel_matrix
        verification.check_finite_state(state)
        errors, limits = verification.bound_gradient_error(kernel_matrix, mode, problem, state, tol)
        error, limit = errors[0] + solver.truncation_error, escalation.get_error_limit(limits[0])
        if error > limit:
            error = verification.measure_gradient_error(
                kernel_matrix, problem, state, kernel_matrix.multiply_reference
            )
        return error, limit

    def _solve_batch(
        self, backend: BatchBackend, problem: DualProblem, initial_beta: np.ndarray
    ) -> tuple[DualSolution, np.ndarray]:
        """Solve small problems together. Return a mask of those that ended within error bounds."""
        kernel_matrix = self._kernel_matrix
        tol = precision.compute_effective_tol(self.options.tol, problem.linear)
        mean_size = len(initial_beta) / len(problem)
        modes = precision.select_precision_modes(kernel_matrix, problem, tol, mean_size)
        escalation = PrecisionEscalation(modes, tol, retry_highest=False)
        for mode in escalation:
            state = problem.create_state(initial_beta)
            iteration_counts, has_ended = backend.solve_batch(problem, state, mode, tol)
            errors, limits = verification.bound_gradient_error(
                kernel_matrix, mode, problem, state, tol
            )
            escalation.report_error(errors, escalation.get_error_limit(limits))
        if get_unit_roundoff(mode) < get_unit_roundoff(kernel_matrix.precision_modes[0]):
            lowest = precision.find_lowest_accurate_mode(
                kernel_matrix, problem, state, tol, can_measure=False
            )
            mode = min(mode, lowest, key=PRECISION_MODES.index)
        is_solved = has_ended & (escalation.unverified_error == 0)
        return DualSolution.from_state(problem, state, iteration_counts, mode), is_solved


class _ProgressLog:
    """Writes a line to standard error at intervals, if `verbose` is set. Threads share one."""

    def __init__(self, options: SolverOptions) -> None:
        self._options = options
        self._start_time = self._last_report_time = time.monotonic()

    def report_progress(self, prefix: str, iteration_count: int, kkt_gap: float) -> None:
        now = time.monotonic()
        if self._options.verbose and now > self._last_report_time + _REPORT_INTERVAL_SECONDS:
            self._last_report_time = now
            print(
                f"{now - self._start_time:.0f} s: {prefix}{iteration_count:,} iterations, "
                f"KKT gap {kkt_gap:.2g} in the active set (tol {self._options.tol:g})",
                file=sys.stderr,
            )
