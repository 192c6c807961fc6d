"""Training one SVM for each output, on one kernel matrix, and merging them into one `SVMModel`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Rows
from stackcade.svm.model import MAX_TRUNCATION_COEF_ROWS, SVMModel
from stackcade.svm.one_vs_one import OneVsOneProblems, PairwiseSolutions
from stackcade.svm.solver.precision_modes import PrecisionMode, get_highest_precision
from stackcade.svm.solver.solver import Solver
from stackcade.svm.training import (
    TrainingConfig,
    TrainingResult,
    build_backend,
    check_finite_solutions,
    finalize_model,
    train_classifier,
    train_single_output,
)

# The decision value of an exclusive class that no training row has, which must lose to all others.
_ABSENT_CLASS_DECISION = -1e9


@dataclass(frozen=True)
class _OutputSolution:
    """The solution of one output. `coef` has shape (1, n_rows), and `sigmoid` (2, 1)."""

    coef: sp.csr_array
    intercept: float
    kkt_residuals: np.ndarray
    iteration_count: int
    precision: PrecisionMode
    sigmoid: np.ndarray | None

    @classmethod
    def from_solutions(
        cls, solutions: PairwiseSolutions, sigmoid: np.ndarray | None = None
    ) -> _OutputSolution:
        check_finite_solutions(solutions)
        return cls(
            sp.csr_array(solutions.coef),
            solutions.intercept[0],
            solutions.kkt_residuals[0],
            solutions.iteration_counts[0],
            solutions.precision,
            sigmoid,
        )


def train_labels(
    rows: Rows, config: TrainingConfig, frequencies: np.ndarray | None, *, are_exclusive: bool
) -> TrainingResult:
    """Train a binary classifier for each column of `rows.y`, which is a sparse indicator matrix.

    A positive decision value predicts the label, with probability 1 / (1 + exp(A·decision + B)).
    If the labels' `frequencies` are given, each is balanced against the rest. A constant label has
    the decision value ±1, unless the labels `are_exclusive` classes.
    """
    indicators, binary_config = sp.csc_array(rows.y), replace(config, n_classes=2)

    def solve_label(label: int, solver: Solver, row_indices: np.ndarray) -> _OutputSolution:
        y = (indicators[:, [label]].toarray()[:, 0] != 0).astype(np.intp)
        class_counts = np.bincount(y, minlength=2)
        weight = rows.weight
        if frequencies is not None:
            weight = weight / (2 * np.where(y, frequencies[label], 1 - frequencies[label]))
        problems = OneVsOneProblems(y, row_indices, weight, 2)
        solutions, sigmoid = train_classifier(solver, problems, binary_config)
        # A pair's decision value is positive for its first class, which lacks the label.
        solutions.coef[:, problems.order] = -solutions.coef
        solutions.intercept *= -1
        if are_exclusive and not class_counts[1]:
            solutions.intercept[:] = _ABSENT_CLASS_DECISION
        if sigmoid is not None:
            sigmoid *= [[class_counts.all()], [-1]]
        return _OutputSolution.from_solutions(solutions, sigmoid)

    return _train_outputs(rows, config, solve_label)


def train_targets(rows: Rows, config: TrainingConfig) -> TrainingResult:
    """Train a regression for each column of `rows.y`."""

    def solve_target(target: int, solver: Solver, row_indices: np.ndarray) -> _OutputSolution:
        target_rows = replace(rows, y=rows.y[:, target])
        return _OutputSolution.from_solutions(
            train_single_output(solver, target_rows, row_indices, config)
        )

    return _train_outputs(rows, config, solve_target)


def _train_outputs(
    rows: Rows,
    config: TrainingConfig,
    solve_output: Callable[[int, Solver, np.ndarray], _OutputSolution],
) -> TrainingResult:
    """Call `solve_output(output_index, solver, row_indices)` for each output, and merge them."""
    output_count = rows.y.shape[1]
    backend, row_indices, origin = build_backend(rows, config, output_count)
    outputs_by_index: dict[int, _OutputSolution] = {}

    def solve_task(output_index: int, solver: Solver) -> None:
        outputs_by_index[output_index] = solve_output(output_index, solver, row_indices)

    Solver(backend, config.options).run_concurrently(np.full(output_count, len(rows)), solve_task)
    outputs = [outputs_by_index[index] for index in range(output_count)]

    coef = sp.vstack([output.coef for output in outputs], format="csr")
    support_indices = np.unique(coef.indices)
    support, coef = rows[support_indices], coef[:, support_indices]
    is_dense_smaller = coef.data.nbytes + coef.indices.nbytes >= 8 * output_count * len(support)
    sigmoids = [output.sigmoid for output in outputs if output.sigmoid is not None]
    model = SVMModel(
        kernel=config.kernel,
        vectors=support.X if support.X.dtype == np.float32 else support.X.astype(np.float64),
        n_support=np.array([len(support)]),
        coef=coef.toarray()
        if is_dense_smaller or output_count <= MAX_TRUNCATION_COEF_ROWS
        else coef,
        intercept=np.array([output.intercept for output in outputs]),
        arithmetic=get_highest_precision(*(output.precision for output in outputs)),
        sigmoids=np.hstack(sigmoids) if sigmoids else None,
    )
    return TrainingResult(
        finalize_model(model, origin, config.options.tol),
        support,
        kkt_residuals=np.array([output.kkt_residuals for output in outputs]),
        iteration_counts=np.array([output.iteration_count for output in outputs]),
        margins=np.ones(output_count),
    )
