"""`DecompositionBackend` on a NumPy kernel matrix, which stands for a new device or storage."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from stackcade.svm.backends.cpu.backend import CpuBackend
from stackcade.svm.backends.cpu.dense_block import solve_dense_block
from stackcade.svm.backends.cpu.kernel_matrix import PrecomputedKernelMatrix
from stackcade.svm.formulations import (
    CClassification,
    EpsilonRegression,
    NuClassification,
    NuRegression,
    OneClass,
    Regression,
    TrainingBatch,
)
from stackcade.svm.solver.decomposition import DecompositionBackend, ExplicitSubproblemSolver
from stackcade.svm.solver.interfaces import SolverOptions
from stackcade.svm.solver.kkt import ProblemStructure
from stackcade.svm.solver.solver import Solver

ROW_COUNT, WORKING_SET_SIZE, TOL = 300, 32, 1e-4
FORMULATIONS = [
    CClassification(3.0),
    NuClassification(0.6),
    EpsilonRegression(3.0, 0.2),
    NuRegression(3.0, 0.4),
    OneClass(0.3),
]


class NumpyKernelMatrix:
    """A float64 `KernelMatrix` that is its own `KernelOperator`, and records its block sizes."""

    precision_modes = ("float64",)
    term_count, is_translation_invariant = 1, False

    def __init__(self, K):
        self.K, self.error_amplification, self.block_sizes = K, np.ones(len(K)), []

    def get_operator(self, mode):
        return self

    def compute_block(self, row_indices, column_indices):
        self.block_sizes.append(len(row_indices))
        return self.K[np.ix_(row_indices, column_indices)]

    def multiply(self, source_indices, weights, query_indices, max_error=0.0):
        return self.K[np.ix_(query_indices, source_indices)] @ weights

    multiply_reference = multiply


def build_problem(formulation):
    """Return an RBF kernel matrix, and a weighted problem on permuted rows with its initial β."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 4))
    targets = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=ROW_COUNT) / 2
    order = np.argsort(targets <= 0, kind="stable")  # The positive class must come first.
    y = targets[order] if isinstance(formulation, Regression) else np.sign(targets[order])
    batch = TrainingBatch(order, np.array([0, ROW_COUNT]), y, rng.uniform(0.5, 2, ROW_COUNT))
    return np.exp(-0.3 * cdist(X, X, "sqeuclidean")), *formulation.build_dual_problem(batch)


def create_decomposition_solver(kernel_matrix, options, working_set_size=WORKING_SET_SIZE):
    subproblem_solver = ExplicitSubproblemSolver(
        kernel_matrix.get_operator, solve_dense_block, working_set_size
    )
    return Solver(
        DecompositionBackend(kernel_matrix, subproblem_solver, options.shrinking), options
    )


def compute_objective(problem, beta, K):
    curvature = beta @ K[np.ix_(problem.row_indices, problem.row_indices)] @ beta
    return problem.linear @ beta - problem.structure.l1_penalty * np.abs(beta).sum() - curvature / 2


@pytest.mark.parametrize(
    ("working_set_size", "shrinking"),
    [(WORKING_SET_SIZE, True), (WORKING_SET_SIZE, False), (2 * ROW_COUNT, True)],
)
@pytest.mark.parametrize("formulation", FORMULATIONS, ids=repr)
def test_solution_is_optimal_and_matches_cpu_backend(
    compute_problem_kkt_gap, formulation, working_set_size, shrinking
):
    K, problem, initial_beta = build_problem(formulation)
    kernel_matrix, options = NumpyKernelMatrix(K), SolverOptions(TOL, 10.0, shrinking=shrinking)
    solver = create_decomposition_solver(kernel_matrix, options, working_set_size)
    solution = solver.solve(problem, initial_beta)
    cpu_solver = Solver(CpuBackend(PrecomputedKernelMatrix(K), options), options)
    expected = cpu_solver.solve(problem, initial_beta)

    kkt_gap = compute_problem_kkt_gap(problem, solution.beta, K)
    assert kkt_gap <= 1.001 * TOL
    assert solution.kkt_residuals.sum() == pytest.approx(kkt_gap, abs=1e-9)
    assert compute_objective(problem, solution.beta, K) == pytest.approx(
        compute_objective(problem, expected.beta, K), rel=1e-6
    )
    np.testing.assert_allclose(solution.multipliers, expected.multipliers, atol=10 * TOL)
    assert max(kernel_matrix.block_sizes) <= working_set_size


@pytest.mark.parametrize("max_iter", [0, 1, 70])
@pytest.mark.parametrize("formulation", FORMULATIONS, ids=repr)
def test_solver_stops_at_max_iter_with_feasible_solution(
    compute_problem_kkt_gap, formulation, max_iter
):
    K, problem, initial_beta = build_problem(formulation)
    options = SolverOptions(TOL, 10.0, max_iter=max_iter)
    solver = create_decomposition_solver(NumpyKernelMatrix(K), options)
    solution = solver.solve(problem, initial_beta)

    kkt_gap = compute_problem_kkt_gap(problem, solution.beta, K)
    assert solution.iteration_counts.tolist() == [max_iter]
    assert kkt_gap > TOL
    assert solution.kkt_residuals.sum() == pytest.approx(kkt_gap)


def test_block_above_the_size_limit_of_smo_is_rejected():
    block = np.broadcast_to(np.float32(1), (4097, 4097))
    with pytest.raises(ValueError, match="4097 variables; the limit is 4096"):
        solve_dense_block(block, np.zeros((4, 4097)), ProblemStructure(), TOL, 1)


def test_solver_converges_if_working_set_size_falls_during_the_solve(compute_problem_kkt_gap):
    K, problem, initial_beta = build_problem(FORMULATIONS[0])
    kernel_matrix, sizes = NumpyKernelMatrix(K), iter([10 * ROW_COUNT])

    class ResizingSolver(ExplicitSubproblemSolver):
        working_set_size = property(lambda _: next(sizes, WORKING_SET_SIZE), lambda *_: None)

    subproblem_solver = ResizingSolver(kernel_matrix.get_operator, solve_dense_block, 0)
    backend = DecompositionBackend(kernel_matrix, subproblem_solver)
    solution = Solver(backend, SolverOptions(TOL, 10.0)).solve(problem, initial_beta)
    assert compute_problem_kkt_gap(problem, solution.beta, K) <= 1.001 * TOL
