"""Products with the RBF kernel matrix of low-dimensional rows, with a bounded truncation error."""

from dataclasses import dataclass

import numpy as np

from stackcade.parallel.thread_pool import (
    MIN_PARALLEL_FLOPS,
    get_active_pool,
    parallel_for,
    parallel_map,
    raise_if_cancelled,
)
from stackcade.svm.backends.cpu.kernel_operator import SCALAR_FLOPS, CpuKernelOperator
from stackcade.svm.backends.cpu.spatial import ordering, pruned_rbf
from stackcade.svm.backends.cpu.spatial.leaves import (
    BRANCH_SIZE,
    Leaves,
    WeightedLeaves,
    pack_leaves,
    set_cutoffs,
)
from stackcade.svm.backends.cpu.spatial.pruned_rbf import LeafWorkspace
from stackcade.utils.arrays import round_up

# A compiled call cannot be interrupted, so it is limited to about 0.1 s even if it omits no term.
_FLOPS_PER_CHUNK = 1e10


@dataclass(frozen=True)
class TruncatedKernelOperator:
    """Computes kernel sums without the terms that bounding boxes prove negligible.

    It is the Python interface to `pruned_rbf`, and requires `operator.is_low_dimensional_rbf`.
    """

    operator: CpuKernelOperator

    def compute_kd_order(self, row_indices: np.ndarray) -> np.ndarray:
        """Return the permutation that sorts `row_indices` by a k-d tree, for compact leaves."""
        operator = self.operator
        return ordering.compute_kd_order(operator.arrays.dense, row_indices, operator.lane_count)

    def allocate_leaves(self, leaf_count: int) -> Leaves:
        operator = self.operator
        return Leaves.allocate_empty(
            operator.formula.factor, leaf_count, operator.column_count, operator.dtype
        )

    def pack_leaves(self, row_indices: np.ndarray) -> Leaves:
        """Pack the rows `row_indices`, in order, into leaves of one SIMD vector each.

        The last row is repeated to fill its leaf.
        """
        lane_count = self.operator.lane_count
        padded = np.full(round_up(len(row_indices), lane_count), row_indices[-1])
        padded[: len(row_indices)] = row_indices
        leaves = self.allocate_leaves(len(padded) // lane_count)

        leaf_count, branch_size = len(leaves.panels), BRANCH_SIZE // lane_count

        def pack_branches(start: int, stop: int) -> None:
            rows, stop_leaf = padded[start * BRANCH_SIZE :], min(stop * branch_size, leaf_count)
            pack_leaves(self.operator.arrays, rows, leaves, start * branch_size, stop_leaf)

        parallel_for(pack_branches, len(leaves.branch_boxes), SCALAR_FLOPS * leaves.panels.size)
        return leaves

    def pack_sources(
        self, row_indices: np.ndarray, weights: np.ndarray, threshold: float
    ) -> WeightedLeaves:
        """Pack the rows `row_indices` as the sources of weighted kernel sums.

        `weights` has shape (n_weights, n_rows). The sums may omit terms below `threshold`.
        """
        sources = WeightedLeaves.from_leaves(self.pack_leaves(row_indices), len(weights))
        sources.weights[:, : len(row_indices)] = weights
        set_cutoffs(sources, 0, len(sources.cutoffs), threshold)
        return sources

    def add_sums(self, sources: WeightedLeaves, queries: Leaves, sums: np.ndarray) -> int:
        """Add the weighted kernel values between `sources` and `queries` to `sums`.

        `sums` has shape (n_sums, n_padded_queries). Return the number of (source row, query leaf)
        pairs that were evaluated.
        """
        leaf_count, pool = len(queries.panels), get_active_pool()
        thread_count = pool.thread_count if pool else 0
        flops = sources.cutoffs.size * sums.shape[1] * self.operator.flops_per_value
        chunk_count = max(
            flops / _FLOPS_PER_CHUNK, min(flops / MIN_PARALLEL_FLOPS / 4, 8 * thread_count)
        )
        chunk_size = -(-leaf_count // int(1 + chunk_count))

        def multiply_query_chunk(start: int) -> int:
            raise_if_cancelled()
            stop = min(start + chunk_size, leaf_count)
            return pruned_rbf.add_sums(
                sources, queries, start, stop, sums, LeafWorkspace.from_leaves(queries)
            )

        return sum(parallel_map(multiply_query_chunk, range(0, leaf_count, chunk_size)))

    def multiply_packed(
        self, sources: WeightedLeaves, sum_count: int, query_indices: np.ndarray
    ) -> np.ndarray:
        """Return the weighted kernel sums of the packed `sources` at the rows `query_indices`.

        The rows need no spatial order. The result has shape (sum_count, n_queries).
        """
        order = self.compute_kd_order(query_indices)
        ordered_sums = np.zeros((sum_count, round_up(len(query_indices), self.operator.lane_count)))
        self.add_sums(sources, self.pack_leaves(query_indices[order]), ordered_sums)
        sums = np.empty((sum_count, len(query_indices)))
        sums[:, order] = ordered_sums[:, : len(query_indices)]
        return sums

    def multiply(
        self,
        source_indices: np.ndarray,
        weights: np.ndarray,
        query_indices: np.ndarray,
        max_error: float,
    ) -> np.ndarray:
        """Return Σᵢ weights[i]·k(source i, q) for each query row q, as `KernelOperator` defines.

        Terms below `max_error / len(source_indices)` may be omitted.
        """
        order = self.compute_kd_order(source_indices)
        threshold = max_error / len(source_indices)
        sources = self.pack_sources(source_indices[order], weights[None, order], threshold)
        return self.multiply_packed(sources, 1, query_indices)[0]
