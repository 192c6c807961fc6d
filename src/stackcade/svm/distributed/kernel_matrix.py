"""The solver's interfaces over sharded rows. Each call is one communication round, or a few."""

import threading
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from stackcade.svm.backends.cpu.feature_transform import get_precision_modes
from stackcade.svm.backends.cpu.spatial import block_solver
from stackcade.svm.backends.cpu.spatial.ordering import compute_random_projection_order
from stackcade.svm.distributed import shard
from stackcade.svm.distributed.sharded_rows import Round, ShardedRows
from stackcade.svm.solver.interfaces import Subproblems, SubproblemStep
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.svm.solver.problem import DualProblem
from stackcade.utils.arrays import round_up

# A larger working set needs fewer rounds, but one worker solves it while the others wait. So its
# kernel block costs `_WORKING_SET_FLOPS`, about the latency of a round, within the limits of
# `_BASE_WORKING_SET_SIZES`. With large shards it grows to `_WORKING_SET_FRACTION` of a shard.
_WORKING_SET_FLOPS, _BASE_WORKING_SET_SIZES, _WORKING_SET_FRACTION = 8e9, (2048, 8192), 1 / 16
# The broadcast limit reduces it, but to no less than `_MIN_WORKING_SET_SIZE`.
_MIN_WORKING_SET_SIZE = 16
# An active set of up to `_MAX_SUBPROBLEM_FACTOR` working sets is solved whole, to avoid zigzagging.
_MAX_SUBPROBLEM_FACTOR = 2
# The cost of solving a block grows faster than its size, but more blocks need more iterations.
_MAX_BLOCK_SIZE = 2900
# The limit on the rows that a round sends to every worker is the larger of
# `_BROADCAST_LIMIT_FRACTION` of a shard and `_BROADCAST_LIMIT_BYTES`.
_BROADCAST_LIMIT_FRACTION, _BROADCAST_LIMIT_BYTES = 0.5, 32e6
# Up to `_MAX_BROADCAST_QUERIES`, it is cheaper to send the queries to the sources.
_MAX_BROADCAST_QUERIES = 64


class ShardedKernelMatrix:
    """Implements `KernelMatrix` and `SubproblemSolver` on `rows`."""

    def __init__(self, rows: ShardedRows) -> None:
        self.rows, self._lock = rows, threading.Lock()
        self._operators: dict[PrecisionMode, ShardedKernelOperator] = {}
        # For each `solve_subproblems` in progress, the shard whose worker has its first subproblem.
        self._busy_shard_indices: list[int] = []
        kernel = rows.config.kernel
        modes = get_precision_modes(kernel, np.empty((0, rows.data.n_features)))
        self.precision_modes = (
            modes[modes.index("float64") :] if kernel.has_primal_weights else modes
        )
        operator = self.get_operator(self.precision_modes[0])
        self.has_locality = operator.has_locality
        size = np.sqrt(_WORKING_SET_FLOPS / operator.flops_per_value)
        self._base_working_set_size = int(size.clip(*_BASE_WORKING_SET_SIZES))

    def get_operator(self, mode: PrecisionMode) -> ShardedKernelOperator:
        def submit_tasks(round_: Round) -> tuple[list, np.ndarray]:
            get_properties = partial(shard.get_operator_properties, mode)
            return round_.submit_to_shards(get_properties, np.arange(len(self.rows.data)))

        with self._lock:
            if mode not in self._operators:
                results, order = self.rows.run_round("start", submit_tasks)
                amplifications, term_counts, flops, locality_flags = zip(*results, strict=True)
                self._operators[mode] = ShardedKernelOperator(
                    self.rows,
                    mode,
                    np.concatenate(amplifications)[order],
                    max(term_counts),
                    self.rows.config.kernel.is_translation_invariant,
                    flops_per_value=max(flops),
                    has_locality=2 * sum(locality_flags) >= len(results),
                )
            return self._operators[mode]

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        mode = self.precision_modes[-1]
        return _multiply_at_sources(self.rows, mode, source_indices, weights, query_indices)

    @property
    def working_set_size(self) -> int:
        shard_size = len(self.rows.data) / self.rows.shard_count
        size = max(self._base_working_set_size, int(_WORKING_SET_FRACTION * shard_size))
        return self._apply_broadcast_limit(size)

    @property
    def max_subproblem_size(self) -> int:
        return self._apply_broadcast_limit(_MAX_SUBPROBLEM_FACTOR * self.working_set_size)

    def _apply_broadcast_limit(self, size: int) -> int:
        return min(size, max(_MIN_WORKING_SET_SIZE, _count_broadcast_rows(self.rows)))

    def compute_truncation_tolerance(self, problem: DualProblem, tol: float) -> float:
        return block_solver.compute_truncation_tolerance(problem, tol) if self.has_locality else 0.0

    def partition_rows(self, row_indices: np.ndarray, seed: int) -> list[np.ndarray]:
        """See `SubproblemSolver`. Each block is a leaf of a random projection tree.

        Each shard gets as many blocks. If they have too many rows to broadcast, some are omitted.
        """
        rows = self.rows
        # Concurrent subproblems can't share an exact iteration limit.
        if not self.has_locality or rows.tree is None or rows.config.options.max_iter >= 0:
            return []
        row_count, max_rows = len(row_indices), _count_broadcast_rows(rows)
        max_size = max(1, min(_MAX_BLOCK_SIZE, max_rows // rows.shard_count))
        block_count = round_up(-(-row_count // max_size), rows.shard_count)
        size, components = -(-row_count // block_count), rows.metadata.X[row_indices]
        components.setflags(write=False)  # Numba would compile for a writable array separately.
        order = compute_random_projection_order(components, np.arange(row_count), size, seed)
        blocks = np.split(order, range(size, row_count, size))
        max_count = rows.shard_count * max(1, max_rows // (size * rows.shard_count))
        selected = np.random.default_rng(seed).permutation(len(blocks))[:max_count]
        return [blocks[index] for index in selected]

    def solve_subproblems(
        self, subproblems: Subproblems, query_indices: np.ndarray, min_term: float
    ) -> SubproblemStep:
        """See `SubproblemSolver`. The round has three stages, between which rows move directly.

        The shards extract the subproblems' rows, the workers solve the subproblems, and the shards
        compute the products with the rows that have changed.
        """
        offsets = np.cumsum([0, *(sizes := subproblems.sizes)])
        # Concurrent problems use the least busy workers. A race here affects only the balance.
        first_shard_index = min(range(self.rows.shard_count), key=self._busy_shard_indices.count)
        self._busy_shard_indices.append(first_shard_index)

        def submit_tasks(round_: Round) -> tuple[list, tuple]:
            take_rows = partial(shard.take_rows)
            chunks, chunk_indices = round_.submit_to_shards(take_rows, subproblems.row_indices)
            shard_count, updates, solutions = len(round_.shards), [], []
            bounds = np.unique(np.arange(shard_count + 1) * len(sizes) // shard_count)
            for index, (start, stop) in enumerate(pairwise(bounds)):
                variables = slice(offsets[start], offsets[stop])
                local_subproblems = replace(
                    subproblems,
                    row_indices=chunk_indices[variables],
                    state=subproblems.state[:, variables],
                    sizes=sizes[start:stop],
                )
                shard_index = (first_shard_index + index) % shard_count
                solve = partial(shard.solve_subproblems, local_subproblems)
                update = round_.submit_task(shard_index, solve, round_.shards[shard_index], *chunks)
                updates.append(update)
                get_solution = partial(shard.get_solution)
                solutions.append(round_.submit_task(shard_index, get_solution, update))
            round_.sent_bytes += subproblems.state.nbytes + chunk_indices.nbytes
            multiply = partial(shard.multiply_at_shard, subproblems.mode, min_term)
            products, order = round_.submit_to_shards(multiply, query_indices, inputs=updates)
            return products + solutions, (len(products), order)

        kind = "local" if len(sizes) > 1 else "joint"
        try:
            results, (product_count, order) = self.rows.run_round(kind, submit_tasks)
        finally:
            self._busy_shard_indices.remove(first_shard_index)
        betas, iteration_counts = zip(*results[product_count:], strict=True)
        self.rows.log.record_iterations(iteration_count := sum(iteration_counts))
        products = np.concatenate(results[:product_count])[order]
        return SubproblemStep(np.concatenate(betas), products, iteration_count)


@dataclass(frozen=True)
class ShardedKernelOperator:
    """Implements `KernelOperator` on `rows`. For `has_locality`, see `SubproblemSolver`."""

    rows: ShardedRows
    mode: PrecisionMode
    error_amplification: np.ndarray
    term_count: int
    is_translation_invariant: bool
    flops_per_value: float
    has_locality: bool

    def multiply(
        self,
        source_indices: np.ndarray,
        weights: np.ndarray,
        query_indices: np.ndarray,
        max_error: float = 0.0,
    ) -> np.ndarray:
        """See `KernelOperator`. Each shard computes the sums at its own queries."""
        if len(query_indices) <= _MAX_BROADCAST_QUERIES and len(source_indices):
            return _multiply_at_sources(
                self.rows, self.mode, source_indices, weights, query_indices
            )

        def submit_tasks(chunk: slice, round_: Round) -> tuple[list, np.ndarray]:
            take_sources = partial(shard.take_sources)
            sources, _ = round_.submit_to_shards(
                take_sources, source_indices[chunk], weights[chunk]
            )
            multiply = partial(shard.multiply_at_shard, self.mode, max_error / len(weights))
            return round_.submit_to_shards(multiply, query_indices, inputs=sources)

        sums, chunk_size = np.zeros(len(query_indices)), _count_broadcast_rows(self.rows)
        for start in range(0, len(source_indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            results, order = self.rows.run_round("update", partial(submit_tasks, chunk))
            sums += np.concatenate(results)[order]
        return sums


def _multiply_at_sources(
    rows: ShardedRows,
    mode: PrecisionMode,
    source_indices: np.ndarray,
    weights: np.ndarray,
    query_indices: np.ndarray,
) -> np.ndarray:
    """Return the product at a few queries, as the sum of each shard's terms."""

    def submit_tasks(round_: Round) -> tuple[list, np.ndarray]:
        queries, order = round_.submit_to_shards(partial(shard.take_rows), query_indices)
        multiply = partial(shard.multiply_at_rows, mode)
        return round_.submit_to_shards(multiply, source_indices, weights, inputs=queries)[0], order

    results, order = rows.run_round("check", submit_tasks)
    return sum(results, np.zeros(len(order)))[order]


def _count_broadcast_rows(rows: ShardedRows) -> int:
    """Return the largest number of rows that one round may send to every worker."""
    min_fraction = _BROADCAST_LIMIT_BYTES / rows.data.nbytes
    fraction = max(_BROADCAST_LIMIT_FRACTION / rows.shard_count, min_fraction)
    return 1 + int(len(rows.data) * fraction)
