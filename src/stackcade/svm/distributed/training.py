"""Training one SVM on a Dask collection: from its partitions to a fitted `SVMModel`."""

import traceback
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stackcade.inputs.partitions import Rows, stack_rows
from stackcade.inputs.validation import TrainingSet
from stackcade.parallel.thread_pool import get_active_pool
from stackcade.svm.distributed import shard
from stackcade.svm.distributed.kernel_matrix import ShardedKernelMatrix
from stackcade.svm.distributed.sharded_rows import ShardedRows
from stackcade.svm.formulations import TrainingBatch
from stackcade.svm.one_vs_one import (
    OneVsOneProblems,
    get_pair_indices_by_class,
    solve_single_output,
)
from stackcade.svm.solver.decomposition import DecompositionBackend
from stackcade.svm.solver.interfaces import Backend, FixedPrecisionSolver, SolverProgress
from stackcade.svm.solver.kkt import DualState
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.svm.solver.problem import DualProblem
from stackcade.svm.solver.solver import Solver
from stackcade.svm.training import (
    TrainingConfig,
    TrainingResult,
    extract_support_vectors,
    train_classifier,
)

# While one pair's working set occupies a single worker, other pairs use the other workers.
_MAX_CONCURRENT_PAIRS = 8


def train_distributed(
    data: TrainingSet, config: TrainingConfig, n_jobs: int | None, shard_count: int | None = None
) -> tuple[TrainingResult, dict[str, np.ndarray]]:
    """Return the training result, and `rounds_`: an array for each field of `CommunicationRound`.

    `shard_count` defaults to the number of workers.
    """
    import dask

    rows = ShardedRows(data, config, n_jobs, shard_count)
    try:
        # A task's arguments have a few numbers for each row of its shard, which is intended.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            result = _train_sharded_rows(rows, config)
    except KeyboardInterrupt as error:
        # An interrupted `client.submit` has a future that the executor never received. It is
        # released with the frame's locals, which a notebook's traceback would otherwise keep.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        rows.close()
    rows.log.log_totals(result.kkt_gap)
    return result, rows.log.to_columns()


def _train_sharded_rows(rows: ShardedRows, config: TrainingConfig) -> TrainingResult:
    solver = Solver(_ShardedBackend(ShardedKernelMatrix(rows)), config.options)
    metadata, sigmoids = rows.metadata, None
    order = np.arange(len(metadata))
    if config.n_classes:
        problems = OneVsOneProblems(metadata.y, order, metadata.weight, config.n_classes)
        (solutions, sigmoids), order = train_classifier(solver, problems, config), problems.order
    else:
        offsets = np.array([0, len(order)])
        batch = TrainingBatch(order, offsets, metadata.y.astype(float), metadata.weight)
        solutions = solve_single_output(solver, config.formulation, batch)
    is_fetched = solutions.coef.any(axis=0)
    is_fetched[0] = True  # This gives a model without support vectors its type of matrix.
    solutions = replace(solutions, coef=solutions.coef[:, is_fetched])
    support = _fetch_rows(rows, order[is_fetched])
    order = np.arange(len(support))
    return extract_support_vectors(support, order, config, solutions, rows.centre, sigmoids)


def _fetch_rows(rows: ShardedRows, row_indices: np.ndarray) -> Rows:
    chunks, order = rows.run_round(
        "collect", lambda round_: round_.submit_to_shards(partial(shard.take_rows), row_indices)
    )
    X = stack_rows(chunks)
    chunks.clear()  # Free the shards' copies of the rows.
    return replace(rows.metadata[row_indices], X=X[order])


@dataclass(frozen=True)
class _ShardedBackend:
    """Implements `Backend` with the generic loop, and labels the rounds of each problem."""

    kernel_matrix: ShardedKernelMatrix

    def create_solver(
        self, problem: DualProblem, state: DualState, mode: PrecisionMode, progress: SolverProgress
    ) -> FixedPrecisionSolver:
        rows, pair_index, report_progress = self.kernel_matrix.rows, 0, progress.callback
        if n_classes := rows.config.n_classes:
            first_class, second_class = rows.metadata.y[problem.row_indices[[0, -1]]]
            pair_index = int(get_pair_indices_by_class(n_classes)[second_class, first_class])

        def record_kkt_gap(iteration_count: int, kkt_gap: float) -> None:
            rows.log.record_gap(kkt_gap)
            report_progress(iteration_count, kkt_gap)

        rows.log.begin_problem(pair_index)
        progress.callback = record_kkt_gap
        shrinking = rows.config.options.shrinking
        backend = DecompositionBackend(self.kernel_matrix, self.kernel_matrix, shrinking)
        return backend.create_solver(problem, state, mode, progress)

    def split_for_threads(self, row_counts: np.ndarray) -> list[Backend]:
        thread_count = pool.thread_count if (pool := get_active_pool()) else 1
        return [self] * min(len(row_counts), thread_count, _MAX_CONCURRENT_PAIRS)
