"""Training one SVM in memory: from rows and a `TrainingConfig` to a fitted `SVMModel`."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Partitions, Rows
from stackcade.jit.decorators import register_warmup
from stackcade.svm.backends.callable_kernel import CallableKernelMatrix
from stackcade.svm.backends.cpu import symmetric_gram
from stackcade.svm.backends.cpu.backend import CpuBackend
from stackcade.svm.backends.cpu.kernel_matrix import ImplicitKernelMatrix, PrecomputedKernelMatrix
from stackcade.svm.calibration import fit_sigmoids
from stackcade.svm.coupling import CALIBRATION_FOLD_COUNT
from stackcade.svm.formulations import (
    CClassification,
    Formulation,
    NuClassification,
    TrainingBatch,
)
from stackcade.svm.kernels import KernelSpec
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import OneVsOneProblems, PairwiseSolutions, solve_single_output
from stackcade.svm.prediction_precision import select_prediction_precision
from stackcade.svm.solver.interfaces import Backend, SolverOptions
from stackcade.svm.solver.solver import Solver
from stackcade.svm.solver.verification import NOT_FINITE_MESSAGE
from stackcade.svm.targets import transform_targets

# The calibration folds only provide inputs to the sigmoids, so their `tol` is multiplied by this
# factor, up to this limit.
_FOLD_TOL_FACTOR, _MAX_FOLD_TOL = 20, 0.05


@dataclass(frozen=True)
class TrainingConfig:
    """Everything that determines a fit, apart from its rows.

    `n_classes` is 0 for a regression or one-class model. If `probability_seed` is set, sigmoids are
    fitted on folds drawn from it. If `kernel_matrix` is set, each row of X is a sparse indicator of
    its row in that matrix.
    """

    kernel: KernelSpec
    formulation: Formulation
    n_classes: int
    options: SolverOptions
    probability_seed: int | None = None
    kernel_matrix: np.ndarray | CallableKernelMatrix | None = field(default=None, repr=False)

    def replace_tol(self, tol: float) -> TrainingConfig:
        return replace(self, options=replace(self.options, tol=tol))


@dataclass(frozen=True)
class TrainingResult:
    """A fitted model and its support rows. The arrays are those of `PairwiseSolutions`."""

    model: SVMModel
    support: Rows
    kkt_residuals: np.ndarray
    iteration_counts: np.ndarray
    margins: np.ndarray

    @property
    def kkt_gap(self) -> float:
        """The largest KKT gap of any class pair."""
        return float(np.maximum(self.kkt_residuals.sum(axis=1), 0).max())


def train_model(
    rows: Rows, config: TrainingConfig, initial_coef: np.ndarray | None = None
) -> TrainingResult:
    """Train an SVM on `rows` in memory.

    A classifier can warm-start from a feasible `initial_coef` of shape (n_classes − 1, n_rows).
    """
    backend, row_indices, origin = build_backend(rows, config)
    solver = Solver(backend, config.options)
    if config.n_classes:
        problems = OneVsOneProblems(rows.y, row_indices, rows.weight, config.n_classes)
        solutions, sigmoids = train_classifier(solver, problems, config, initial_coef)
        order = problems.order
    else:
        solutions, sigmoids = train_single_output(solver, rows, row_indices, config), None
        order = np.arange(len(rows))

    return extract_support_vectors(rows, order, config, solutions, origin, sigmoids)


def build_backend(
    rows: Rows, config: TrainingConfig, output_count: int = 1
) -> tuple[Backend, np.ndarray, np.ndarray | None]:
    """Return the backend for `output_count` problems on all `rows`, and two properties of it.

    Those are the index of each of `rows` in its kernel matrix, and the point that it subtracts from
    the rows of a linear kernel, which is None for other kernels.
    """
    X, kernel, options = rows.X, config.kernel, config.options
    if isinstance(config.kernel_matrix, CallableKernelMatrix):
        return config.kernel_matrix.create_backend(), X.indices.astype(np.intp), None
    if config.kernel_matrix is not None:
        backend = CpuBackend(PrecomputedKernelMatrix(config.kernel_matrix), options)
        return backend, X.indices.astype(np.intp), None
    kernel_matrix = ImplicitKernelMatrix(kernel, X, sums_to_zero=config.formulation.sums_to_zero)
    origin = kernel_matrix.transform.get_origin(X.shape[1]) if kernel.is_linear else None
    if config.n_classes and rows.y.ndim == 1:  # One-vs-one, and not several outputs.
        backend = CpuBackend.from_classes(kernel_matrix, options, rows.y)
    else:
        backend = CpuBackend.from_shared_rows(kernel_matrix, options, output_count)
    return backend, np.arange(len(rows)), origin


def train_classifier(
    solver: Solver,
    problems: OneVsOneProblems,
    config: TrainingConfig,
    initial_coef: np.ndarray | None = None,
) -> tuple[PairwiseSolutions, np.ndarray | None]:
    """Return the solutions of all class pairs, and their sigmoids if `config` requests them."""
    if config.probability_seed is None:
        return problems.solve(solver, config.formulation, initial_coef), None
    training_decisions = np.zeros((config.n_classes - 1, len(problems.row_indices)))
    solutions = problems.solve(solver, config.formulation, initial_coef, training_decisions)
    fold_tol = min(_FOLD_TOL_FACTOR * config.options.tol, _MAX_FOLD_TOL)
    held_out_decisions = problems.compute_held_out_decisions(
        Solver(solver.backend, replace(config.options, tol=fold_tol)),
        config.formulation,
        training_decisions,
        CALIBRATION_FOLD_COUNT,
        np.random.default_rng(config.probability_seed),
    )
    return solutions, fit_sigmoids(held_out_decisions, problems.class_counts)


def train_single_output(
    solver: Solver, rows: Rows, row_indices: np.ndarray, config: TrainingConfig
) -> PairwiseSolutions:
    """Return the solution of a regression or one-class problem."""
    partitions, offset = transform_targets(
        Partitions([rows]),
        config.formulation,
        config.kernel,
        config.options.tol,
        config.kernel_matrix,
    )
    targets = partitions.items[0].y.astype(float)
    batch = TrainingBatch(row_indices, np.array([0, len(rows)]), targets, rows.weight)
    solutions = solve_single_output(solver, config.formulation, batch)
    solutions.intercept[:] += offset
    return solutions


def extract_support_vectors(
    rows: Rows,
    order: np.ndarray,
    config: TrainingConfig,
    solutions: PairwiseSolutions,
    origin: np.ndarray | None,
    sigmoids: np.ndarray | None = None,
) -> TrainingResult:
    """Build the result from the rows with a nonzero coefficient, and select its precision mode.

    The columns of `solutions.coef` correspond to `rows[order]`. For a linear kernel, `origin` is
    the point that the solver subtracted from each row, for which the intercepts are corrected.
    """
    check_finite_solutions(solutions)
    is_support = solutions.coef.any(axis=0)
    solutions = replace(solutions, coef=solutions.coef.compress(is_support, axis=1))
    result = build_training_result(rows[order[is_support]], config, solutions, sigmoids)
    return replace(result, model=finalize_model(result.model, origin, config.options.tol))


def check_finite_solutions(solutions: PairwiseSolutions) -> None:
    if not np.isfinite(solutions.coef).all() or not np.isfinite(solutions.intercept).all():
        raise ValueError(NOT_FINITE_MESSAGE)


def finalize_model(model: SVMModel, origin: np.ndarray | None, tol: float) -> SVMModel:
    """Correct the intercepts for the solver's `origin`, and select the mode of predictions."""
    if origin is not None and model.coef.size:
        model.intercept[:] -= model.compute_linear_scores(origin)
    return select_prediction_precision(model, tol)


def build_training_result(
    support: Rows,
    config: TrainingConfig,
    solutions: PairwiseSolutions,
    sigmoids: np.ndarray | None = None,
) -> TrainingResult:
    """Build the result from the `support` vectors, which a classifier must have sorted by class."""
    support = replace(support, X=support.X.astype(np.float64, copy=False))
    n_support = np.array([len(support)])
    if config.n_classes:
        n_support = np.bincount(support.y, minlength=config.n_classes)
    model = SVMModel(
        kernel=config.kernel,
        vectors=support.X,
        n_support=n_support,
        coef=solutions.coef,
        intercept=solutions.intercept,
        arithmetic=solutions.precision,
        sigmoids=sigmoids,
    )
    return TrainingResult(
        model, support, solutions.kkt_residuals, solutions.iteration_counts, solutions.margins
    )


@register_warmup
def _warm_up_solver() -> None:
    """Trigger the compilation of every solver path, in float32 and in float64."""
    rbf_kernel = KernelSpec("rbf", 1.0, 1, 0.0)

    # Batched and decomposed problems, linear kernel sums, and sparse rows.
    X = np.random.default_rng(0).normal(size=(600, 2))
    rows = Rows(X, np.arange(len(X)) % 3, np.ones(len(X)), np.arange(len(X)))
    for kernel_name, n_classes, tol in product(("rbf", "linear"), (2, 3), (0.1, 1e-9)):
        kernel = KernelSpec(kernel_name, 1.0, 1, 0.0)
        options = SolverOptions(tol, cache_size=10.0, max_iter=500)
        config = TrainingConfig(kernel, NuClassification(0.5), n_classes, options)
        result = train_model(replace(rows, X=sp.csr_array(X), y=rows.y % n_classes), config)
        result.model.predict_class_indices(X[:1])

    # Only a large fit precomputes its Gram matrix by symmetry, so call that directly.
    for mode in "float32", "float64":
        operator = ImplicitKernelMatrix(rbf_kernel, X).get_operator(mode)
        indices = np.arange(2 * operator.lane_count)
        block = operator.compute_padded_block(indices)
        symmetric_gram.complete_gram_matrix(
            operator, indices, block, indices[: operator.lane_count]
        )

    # This grid has enough rows for the block-coordinate solver, in float32 too.
    X = np.mgrid[:192.0:3, :192.0:3].reshape(2, -1).T
    rows = Rows(X, np.arange(len(X)) % 2, np.ones(len(X)), np.arange(len(X)))
    for tol in 0.9, 1e-9:
        options = SolverOptions(tol, cache_size=10.0)
        train_model(rows, TrainingConfig(rbf_kernel, CClassification(0.01), 2, options))
