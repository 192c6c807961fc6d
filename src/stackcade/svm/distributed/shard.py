"""One worker's rows, and the tasks that it runs on them.

A shard caches its kernel matrix, which it can rebuild from its rows, and scratch memory. Tasks keep
no other state, so a worker may spill any result or rerun any task.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Matrix, Rows, stack_rows
from stackcade.inputs.validation import hash_to_unit_interval
from stackcade.svm.backends.cpu.backend import CpuBackend
from stackcade.svm.backends.cpu.decomposition.driver import CacheBuffer
from stackcade.svm.backends.cpu.feature_transform import FeatureTransform
from stackcade.svm.backends.cpu.kernel_matrix import ImplicitKernelMatrix
from stackcade.svm.backends.cpu.spatial import block_solver
from stackcade.svm.backends.cpu.spatial.truncated_operator import TruncatedKernelOperator
from stackcade.svm.distributed.executors import raise_if_task_cancelled
from stackcade.svm.distributed.partitioning import RUNS_PER_SHARD, CellTree
from stackcade.svm.solver.gradient import interleave_signs
from stackcade.svm.solver.interfaces import SolverProgress, Subproblems
from stackcade.svm.solver.kkt import BETA
from stackcade.svm.solver.precision import compute_effective_tol
from stackcade.svm.solver.precision_modes import PrecisionMode, get_highest_precision
from stackcade.svm.solver.problem import DualProblem
from stackcade.svm.training import TrainingConfig
from stackcade.utils.arrays import round_up

# A kernel sum checks for cancellation between chunks of sources, which take about a second each.
_FLOPS_PER_CHUNK, _MIN_SOURCES_PER_CHUNK = 1e11, 256
# A truncated sum is faster if it may omit at least `_MIN_OMITTED_FRACTION` of the terms.
_MIN_OMITTED_FRACTION = 0.5
# If the median kernel value exceeds `_MAX_LOCAL_MEDIAN`, concurrent blocks overshoot too much.
_MAX_LOCAL_MEDIAN = 1e-3
_REFERENCE_CHUNK_ROWS, _CHECKSUM_CHUNK_VALUES = 2**13, 2**16
# The cached operators usually hold a float32 and a float64 copy of X, whatever its dtype.
OPERATOR_BYTES_PER_VALUE = 4 + 8


@dataclass(frozen=True)
class Shard:
    """The training rows of one worker, sorted by cell if there is a `CellTree`.

    `centre` is the origin that all shards subtract from their rows, if the kernel needs one.
    """

    rows: Rows
    config: TrainingConfig
    centre: np.ndarray | None

    @property
    def nbytes(self) -> int:
        """The size with the operators, in advance, because Dask measures a result only once."""
        return self.rows.nbytes + OPERATOR_BYTES_PER_VALUE * self.rows.X.size

    def __getstate__(self) -> dict:
        """Omit the cached properties, so that spilling a shard to disk doesn't write them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def kernel_matrix(self) -> ImplicitKernelMatrix:
        kernel = self.config.kernel
        kernel_matrix = ImplicitKernelMatrix(kernel, self.rows.X)
        if self.centre is not None:
            kernel_matrix.transform = FeatureTransform(kernel, self.centre)
        return kernel_matrix

    @cached_property
    def idle_caches(self) -> list[CacheBuffer]:
        """The kernel caches of finished subproblems. Reusing one avoids its page faults."""
        return []


class WeightedRows(NamedTuple):
    """The sources of a kernel sum, and for a subproblem's changes, its solution."""

    X: Matrix
    weights: np.ndarray
    beta: np.ndarray = np.empty(0)
    iteration_count: int = 0


def create_shard(
    config: TrainingConfig, centre: np.ndarray | None, tree: CellTree | None, *chunks: Rows
) -> Shard:
    rows = Rows.concatenate_rows(*filter(len, chunks))
    order = slice(None) if tree is None else np.argsort(tree.find_cells(rows.X), kind="stable")
    return Shard(rows[order], config, centre)


def get_row_metadata(tree: CellTree | None, shard: Shard) -> tuple[Rows, int]:
    """Return the rows with their principal components, or nothing, as X, and their checksum."""
    rows = shard.rows
    X = tree.project_rows(rows.X) if tree else np.empty((len(rows), 0))
    return replace(rows, X=X), compute_checksum(rows)


def compute_checksum(rows: Rows) -> int:
    """Return the sum of the hashes of each value with its row and column index, modulo 2⁶⁴.

    Labels and weights are included. The sum over all shards does not depend on the sharding.
    """
    checksum, chunk_size = 0, 1 + _CHECKSUM_CHUNK_VALUES * len(rows) // max(1, rows.X.size)
    for start in range(0, len(rows), chunk_size):
        chunk = rows[start : start + chunk_size]
        X, row_keys = chunk.X, chunk.index * (rows.X.shape[1] + 2)
        if sp.issparse(X):
            features = np.repeat(row_keys + 2, np.diff(X.indptr)) + X.indices, X.data
        else:
            features = row_keys[:, None] + 2 + np.arange(X.shape[1]), X
        for keys, values in (row_keys, chunk.y), (row_keys + 1, chunk.weight), features:
            key_hashes = hash_to_unit_interval(keys, 0).view(np.uint64)
            hashes = hash_to_unit_interval(key_hashes ^ values.astype(float).view(np.uint64), 0)
            checksum += int(hashes.view(np.uint64).sum())
    return checksum % 2**64


def get_operator_properties(
    mode: PrecisionMode, row_indices: np.ndarray, shard: Shard
) -> tuple[np.ndarray, int, float, bool]:
    """Return `error_amplification`, `term_count`, `flops_per_value`, and the kernel's locality."""
    operator = shard.kernel_matrix.get_operator(mode)
    has_locality = (
        block_solver.compute_switch_iteration(operator) < np.inf
        and operator.estimate_fraction_below(_MAX_LOCAL_MEDIAN) > 1 / 2
    )
    amplification = operator.error_amplification[row_indices]
    return amplification, operator.term_count, operator.flops_per_value, has_locality


def take_rows(row_indices: np.ndarray, shard: Shard) -> Matrix:
    return shard.rows.X[row_indices]


def take_sources(row_indices: np.ndarray, weights: np.ndarray, shard: Shard) -> WeightedRows:
    operator = shard.kernel_matrix.lowest_precision_operator
    if operator.is_low_dimensional_rbf:
        order = _compute_spatial_order(TruncatedKernelOperator(operator), row_indices)
        row_indices, weights = row_indices[order], weights[order]
    return WeightedRows(shard.rows.X[row_indices], weights)


def solve_subproblems(subproblems: Subproblems, shard: Shard, *chunks: Matrix) -> WeightedRows:
    """Solve `subproblems` with the CPU backend, and return the changes of β.

    Their `row_indices` refer to the concatenation of `chunks`.
    """
    X_all, results, config = stack_rows(list(chunks)), [], shard.config
    try:
        cache = shard.idle_caches.pop()
    except IndexError:
        cache = CacheBuffer(config.options.cache_size * 2**20, 1)
    for stop, size in zip(np.cumsum(subproblems.sizes), subproblems.sizes, strict=True):
        X = X_all[subproblems.row_indices[stop - size : stop]]
        state = subproblems.state[:, stop - size : stop].copy()
        problem, old_beta = DualProblem.from_state(state, subproblems.structure), state[BETA].copy()
        # The changes sum to zero, so a linear kernel can use any origin.
        kernel_matrix = ImplicitKernelMatrix(config.kernel, X, sums_to_zero=True)
        mode = get_highest_precision(subproblems.mode, kernel_matrix.precision_modes[0])
        progress = SolverProgress(subproblems.max_iterations, lambda *_: raise_if_task_cancelled())
        backend = CpuBackend(kernel_matrix, config.options)
        backend.cache = cache
        solver = backend.create_solver(problem, state, mode, progress)
        solver.improve_state(compute_effective_tol(subproblems.tol, problem.linear))
        changed = np.flatnonzero(beta_deltas := state[BETA] - old_beta)
        if (operator := kernel_matrix.lowest_precision_operator).is_low_dimensional_rbf:
            changed = changed[TruncatedKernelOperator(operator).compute_kd_order(changed)]
        results.append((X[changed], beta_deltas[changed], state[BETA], progress.iteration_count))
    shard.idle_caches.append(cache)
    X_chunks, weights, betas, iteration_counts = zip(*results, strict=True)
    return WeightedRows(
        stack_rows(list(X_chunks)),
        np.concatenate(weights),
        np.concatenate(betas),
        sum(iteration_counts),
    )


def get_solution(updated_rows: WeightedRows) -> tuple[np.ndarray, int]:
    return updated_rows.beta, updated_rows.iteration_count


def multiply_at_shard(
    mode: PrecisionMode,
    min_term: float,
    query_indices: np.ndarray,
    shard: Shard,
    *sources: WeightedRows,
) -> np.ndarray:
    """Return the kernel sums of all `sources` at the rows `query_indices` of `shard`.

    Terms below `min_term` may be omitted.
    """
    weights, sums = np.concatenate([rows.weights for rows in sources]), np.zeros(len(query_indices))
    if not len(weights) or not len(sums):
        return sums
    operator = shard.kernel_matrix.get_operator(mode)
    is_truncated = (
        operator.is_low_dimensional_rbf
        and operator.estimate_fraction_below(min_term / np.abs(weights).mean())
        > _MIN_OMITTED_FRACTION
    )
    if operator.is_slower_than_float64 and not is_truncated:
        operator = shard.kernel_matrix.get_operator(mode := "float64")
    X = stack_rows([rows.X for rows in sources])
    source_operator = shard.kernel_matrix.transform.create_operator(X, mode)
    chunk_size = int(_FLOPS_PER_CHUNK / (len(sums) * operator.flops_per_value))
    chunk_size = (
        len(weights) if operator.is_linear else round_up(1 + chunk_size, _MIN_SOURCES_PER_CHUNK)
    )
    offsets = range(chunk_size, len(weights), chunk_size)
    if not is_truncated:
        for chunk in np.split(interleave_signs(weights, stable=True), offsets):
            raise_if_task_cancelled()
            sums += source_operator.multiply(chunk, weights[chunk], query_indices, queries=operator)
        return sums
    truncated = TruncatedKernelOperator(source_operator)
    order = _compute_spatial_order(TruncatedKernelOperator(operator), query_indices)
    queries = TruncatedKernelOperator(operator).pack_leaves(query_indices[order])
    padded_sums = np.zeros((1, round_up(len(sums), operator.lane_count)))
    for chunk in np.split(np.arange(len(weights)), offsets):
        raise_if_task_cancelled()
        packed = truncated.pack_sources(chunk, weights[None, chunk], min_term)
        truncated.add_sums(packed, queries, padded_sums)
    sums[order] = padded_sums[0, : len(sums)]
    return sums


def multiply_at_rows(
    mode: PrecisionMode, row_indices: np.ndarray, weights: np.ndarray, shard: Shard, *chunks: Matrix
) -> np.ndarray:
    """Return the kernel sums of the rows `row_indices` of `shard` at the few rows of `chunks`.

    The shard is converted to `mode` a part at a time, so a high precision needs little memory.
    """
    X, transform = stack_rows(list(chunks)), shard.kernel_matrix.transform
    queries, sums = transform.create_operator(X, mode), np.zeros(X.shape[0])
    for start in range(0, len(row_indices), _REFERENCE_CHUNK_ROWS):
        chunk = slice(start, start + _REFERENCE_CHUNK_ROWS)
        sources = transform.create_operator(shard.rows.X[row_indices[chunk]], mode)
        source_indices = np.arange(len(weights[chunk]))
        sums += sources.multiply(
            source_indices, weights[chunk], np.arange(len(sums)), queries=queries
        )
    return sums


def _compute_spatial_order(operator: TruncatedKernelOperator, indices: np.ndarray) -> np.ndarray:
    """Return a permutation of the shard's rows `indices` in which consecutive rows are close.

    One k-d tree over the whole shard would cut across its runs of cells, so each part has its own.
    """
    order, size = np.argsort(indices), round_up(1 + len(indices) // RUNS_PER_SHARD, 256)
    parts = np.split(order, range(size, len(order), size))
    return np.concatenate([part[operator.compute_kd_order(indices[part])] for part in parts])
