"""The CPU implementation of `KernelOperator`. `packing` defines sources, queries and panels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stackcade.inputs.partitions import Matrix
from stackcade.jit.simd import TILE_ROW_COUNT, VECTOR_BYTES
from stackcade.parallel.thread_pool import parallel_for, raise_if_cancelled
from stackcade.svm.backends.cpu import microkernel, packing
from stackcade.svm.backends.cpu.microkernel import (
    CHI2_DISTANCE,
    DOT_PRODUCT,
    LOOKUP,
    SQUARED_DISTANCE,
    KernelFormula,
)
from stackcade.svm.backends.cpu.packing import (
    SOURCES_PER_CHUNK,
    PackedQueries,
    PackedSources,
    PackedWeights,
    RowArrays,
    allocate_weight_vector,
)
from stackcade.utils.arrays import allocate_aligned_array, round_up

# Costs in vectorized flops: one kernel value apart from its dot product, and one scalar operation.
_VALUE_FLOPS, SCALAR_FLOPS = 20, 200
# The cost of one column of a squared or Manhattan distance, and of a χ² distance.
_DISTANCE_FLOPS, _CHI2_FLOPS = 4.0, 12.0
_LOOKUP_FLOPS = 50.0
# A compiled call cannot be interrupted, so it is limited to about 0.1 s.
_FLOPS_PER_CALL = 1e10
_SAMPLE_ROWS, _SAMPLE_BLOCK_SIZE = 256, 64

EMPTY_INDICES = np.empty(0, np.intp)
_EMPTY_SUMS = np.empty((0, 0))


def sample_rows(X: Matrix) -> Matrix:
    """Return up to `_SAMPLE_ROWS` evenly spaced rows of X."""
    return X[:: 1 + X.shape[0] // _SAMPLE_ROWS]


@dataclass(frozen=True)
class CpuKernelOperator:
    """Transformed rows in one precision mode, and the operations on their kernel matrix."""

    formula: KernelFormula
    arrays: RowArrays
    sparse_column_count: int
    error_amplification: np.ndarray  # (n_rows,) see `KernelSpec.estimate_error_amplification`
    is_linear: bool = False  # Whether one weighted sum of the sources can replace them.
    is_low_dimensional_rbf: bool = False  # Whether `TruncatedKernelOperator` supports these rows.
    is_translation_invariant: bool = False
    stored_term_count: int = 0  # For LOOKUP: the `term_count` of the operator that stored K.

    @property
    def dtype(self) -> np.dtype:
        return self.arrays.dense.dtype

    @property
    def lane_count(self) -> int:
        """The number of lanes in a SIMD vector, and so of queries in a panel."""
        return VECTOR_BYTES // self.dtype.itemsize

    @property
    def column_count(self) -> int:
        """The number of dense columns that a kernel value is computed from."""
        return 0 if self.formula.metric == LOOKUP else self.arrays.dense.shape[1]

    @property
    def term_count(self) -> int:
        """See `KernelOperator`."""
        return self.column_count + self.stored_term_count

    @cached_property
    def flops_per_value(self) -> float:
        """The estimated cost of one kernel value."""
        if self.formula.metric == LOOKUP:
            return _LOOKUP_FLOPS
        column_flops = _CHI2_FLOPS if self.formula.metric == CHI2_DISTANCE else _DISTANCE_FLOPS
        flops = _VALUE_FLOPS + column_flops * self.column_count
        if self.formula.metric == DOT_PRODUCT:
            # A dot product skips a column that is zero in all the sources of a tile.
            zero_fractions = (sample_rows(self.arrays.dense) == 0).mean(axis=0)
            flops = _VALUE_FLOPS + 2 * float(np.sum(1 - zero_fractions**TILE_ROW_COUNT))
        if self.sparse_column_count:
            densities = np.bincount(self.arrays.sparse_columns) / len(self.error_amplification)
            flops += SCALAR_FLOPS * (1 + float(densities @ densities))
        return float(flops)

    @cached_property
    def is_slower_than_float64(self) -> bool:
        """Whether this mode is float32 differences, on many zeros that dot products would skip."""
        if self.formula.metric != SQUARED_DISTANCE or self.dtype == np.float64:
            return False
        with_dot_products = replace(self, formula=self.formula._replace(metric=DOT_PRODUCT))
        return self.flops_per_value > 2 * with_dot_products.flops_per_value

    def take_rows(self, row_indices: np.ndarray) -> CpuKernelOperator:
        """Return an operator on a copy of these rows. There must be no sparse columns."""
        dense = np.empty((len(row_indices), self.column_count), self.dtype)

        def copy_rows(start: int, stop: int) -> None:
            indices = row_indices[start:stop]
            self.arrays.dense.take(indices, axis=0, out=dense[start:stop], mode="clip")

        parallel_for(copy_rows, len(row_indices), SCALAR_FLOPS * dense.size)
        arrays = wrap_dense_rows(dense, self.arrays.offsets[row_indices])
        amplification = self.error_amplification[row_indices]
        return replace(self, arrays=arrays, error_amplification=amplification)

    def allocate_sources(self, row_count: int, max_repeats: int = 1) -> PackedSources:
        """Allocate the arrays to pack one linear combination, or any `row_count` rows.

        Each row may occur `max_repeats` times among them, apart from the padding of one panel.
        """
        tile_count, sparse_start_count, sparse_value_count = -(-row_count // TILE_ROW_COUNT), 0, 0
        entry_count = tile_count * self.column_count
        if self.sparse_column_count:
            sparse_start_count = self.sparse_column_count + 1
            max_counts = self._max_sparse_value_counts[:row_count]
            sparse_value_count = max(
                sparse_start_count, max_repeats * max_counts[-1] + self.lane_count * max_counts[0]
            )
        return PackedSources(
            row_indices=np.empty(TILE_ROW_COUNT * tile_count, np.intp),
            starts=np.empty(tile_count + 1, np.intp),
            columns=np.empty(entry_count, np.int32),
            values=np.empty(TILE_ROW_COUNT * entry_count, self.dtype),
            offsets=np.empty(TILE_ROW_COUNT * tile_count, self.dtype),
            sparse_starts=np.empty(sparse_start_count, np.intp),
            sparse_sources=np.empty(sparse_value_count, np.intp),
            sparse_values=np.empty(sparse_value_count, self.dtype),
        )

    def allocate_buffer(self, source_count: int) -> np.ndarray:
        """Allocate one thread's scratch for `microkernel.evaluate_panels`."""
        padded_count = round_up(source_count, TILE_ROW_COUNT)
        vector_count = padded_count if self.sparse_column_count else SOURCES_PER_CHUNK
        return allocate_aligned_array((vector_count * self.lane_count,), self.dtype)

    def pack_sources(self, row_indices: np.ndarray, max_repeats: int = 1) -> PackedSources:
        """Pack these rows as sources. See `allocate_sources` for `max_repeats`."""
        sources = self.allocate_sources(len(row_indices), max_repeats)
        keep_zeros = self.formula.metric >= SQUARED_DISTANCE
        packing.pack_sources(self.arrays, row_indices, keep_zeros, sources)
        return sources

    def allocate_queries(self, row_indices: np.ndarray, spare_count: int = 0) -> PackedQueries:
        """Return these rows as queries that are not packed yet, and `spare_count` more entries.

        Both ranges are padded to full panels, by repeating the last row.
        """
        lane_count = self.lane_count
        padded_count = round_up(len(row_indices), lane_count) + round_up(spare_count, lane_count)
        padded = np.full(padded_count, row_indices[-1])
        padded[: len(row_indices)] = row_indices
        shape = padded_count // lane_count, self.column_count + 1, lane_count
        panels = allocate_aligned_array(shape, self.dtype)
        return PackedQueries(self.arrays, padded, panels, np.zeros(len(panels), bool))

    def pack_queries(self, row_indices: np.ndarray) -> PackedQueries:
        """Return these rows as queries with every panel packed, so that threads can share one."""
        queries = self.allocate_queries(row_indices)
        outputs = self._build_store_outputs(EMPTY_INDICES)
        self._run_microkernel(self.pack_sources(row_indices[:1]), 1, queries, *outputs)
        return queries

    def store_rows(
        self,
        row_indices: np.ndarray,
        queries: PackedQueries,
        start_panel: int,
        row_starts: np.ndarray,
        K: np.ndarray,
    ) -> None:
        """Write k(row_indices[i], query t) to `K[row_starts[i] + t]`, on the calling thread.

        K is flat. Only the queries from `start_panel` on are evaluated.
        """
        source_count = len(row_indices)
        microkernel.evaluate_panels(
            self.formula,
            self.pack_sources(row_indices, max_repeats=2),
            source_count,
            queries,
            start_panel,
            len(queries.panels),
            *self._build_store_outputs(row_starts, K),
            self.allocate_buffer(source_count),
        )

    def compute_padded_block(
        self, row_indices: np.ndarray, column_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the result of `compute_block`, with each row padded to a multiple of `lane_count`.

        `column_indices` defaults to `row_indices`.
        """
        column_indices = row_indices if column_indices is None else column_indices
        shape = len(row_indices), round_up(len(column_indices), self.lane_count)
        K = allocate_aligned_array(shape, self.dtype)
        outputs = self._build_store_outputs(np.arange(0, K.size, K.shape[1]), K.ravel())
        sources, queries = self.pack_sources(row_indices), self.allocate_queries(column_indices)
        self._run_microkernel(sources, len(row_indices), queries, *outputs)
        return K

    def compute_block(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """See `KernelOperator`."""
        return self.compute_padded_block(row_indices, column_indices)[:, : len(column_indices)]

    def estimate_fraction_below(self, threshold: float) -> float:
        """Estimate the fraction of all kernel values that are below `threshold`, from a sample."""
        sample = np.arange(_SAMPLE_BLOCK_SIZE) * len(self.error_amplification) // _SAMPLE_BLOCK_SIZE
        return float(np.mean(self.compute_block(sample, sample) < threshold))

    def multiply_packed(
        self,
        sources: PackedSources,
        source_count: int,
        weights: PackedWeights,
        sum_count: int,
        query_indices: np.ndarray,
    ) -> np.ndarray:
        """Return weights @ K[sources, queries], of shape (sum_count, len(query_indices))."""
        sums = np.zeros((sum_count, round_up(len(query_indices), self.lane_count)))
        outputs = weights, len(weights.values), sums, EMPTY_INDICES, np.empty(0, self.dtype)
        self._run_microkernel(sources, source_count, self.allocate_queries(query_indices), *outputs)
        return sums[:, : len(query_indices)]

    def multiply(
        self,
        source_indices: np.ndarray,
        weights: np.ndarray,
        query_indices: np.ndarray,
        max_error: float = 0.0,
        *,
        queries: CpuKernelOperator | None = None,
    ) -> np.ndarray:
        """See `KernelOperator`. No term is omitted, whatever `max_error` allows.

        `query_indices` may refer to the rows of `queries`, with the same transform and mode.
        """
        if not len(source_indices):
            return np.zeros(len(query_indices))
        if self.is_linear:
            sources = self.allocate_sources(1)
            packing.pack_linear_combination(self.arrays, source_indices, weights, sources)
            weights = np.ones(1)
        else:
            sources = self.pack_sources(source_indices)
        packed = allocate_weight_vector(len(weights), self.dtype)
        packed.values[:] = weights
        return (queries or self).multiply_packed(sources, len(weights), packed, 1, query_indices)[0]

    @cached_property
    def _max_sparse_value_counts(self) -> np.ndarray:
        """Entry i is the largest total number of sparse values in any i + 1 distinct rows."""
        return np.cumsum(np.sort(np.diff(self.arrays.sparse_starts))[::-1])

    def _build_store_outputs(self, row_starts: np.ndarray, K: np.ndarray | None = None) -> tuple:
        """Return the `outputs` of `_run_microkernel` that store values in K, and sum nothing."""
        K = np.empty(0, self.dtype) if K is None else K
        return allocate_weight_vector(1, self.dtype), 0, _EMPTY_SUMS, row_starts, K

    def _run_microkernel(
        self, sources: PackedSources, source_count: int, queries: PackedQueries, *outputs: Any
    ) -> None:
        """Call `microkernel.evaluate_panels` on all panels of `queries`, in parallel.

        `outputs` are its arguments `weights`, `weight_count`, `sums`, `row_starts` and `K`.
        """
        is_scalar = self.sparse_column_count or self.formula.metric == LOOKUP
        value_flops = (SCALAR_FLOPS if is_scalar else _VALUE_FLOPS) * source_count
        panel_flops = self.lane_count * (value_flops + 2 * TILE_ROW_COUNT * int(sources.starts[-1]))
        panels_per_call = 1 + int(_FLOPS_PER_CALL / panel_flops)

        def evaluate_range(start_panel: int, stop_panel: int) -> None:
            buffer = self.allocate_buffer(source_count)
            for start in range(start_panel, stop_panel, panels_per_call):
                raise_if_cancelled()
                stop = min(start + panels_per_call, stop_panel)
                microkernel.evaluate_panels(
                    self.formula, sources, source_count, queries, start, stop, *outputs, buffer
                )

        parallel_for(evaluate_range, len(queries.panels), panel_flops * len(queries.panels))


def wrap_dense_rows(dense: np.ndarray, offsets: np.ndarray) -> RowArrays:
    """Return the `RowArrays` of a read-only view of `dense`, with no sparse columns."""
    dense = dense.view()
    # A caller's matrix may be read-only, and Numba would compile a writable one separately.
    dense.setflags(write=False)
    return RowArrays(dense, offsets, EMPTY_INDICES, EMPTY_INDICES, np.empty(0, dense.dtype))
