"""The fused microkernel, which computes kernel values one register tile at a time.

A tile is TILE_ROW_COUNT sources by one panel of queries (see `packing`). Its dot products stay in
vector registers, and its kernel values are consumed while they are in the L1 cache. BLAS cannot
fuse those steps, and with few columns its memory traffic costs more than the arithmetic.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stackcade.jit import exponential, simd
from stackcade.jit.decorators import jit_inline, jit_internal, jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size, prevent_inlining
from stackcade.jit.simd import TILE_ROW_COUNT
from stackcade.svm.backends.cpu import packing
from stackcade.svm.backends.cpu.packing import (
    SOURCES_PER_CHUNK,
    PackedQueries,
    PackedSources,
    PackedWeights,
    RowArrays,
)

# The values of `KernelFormula.metric`. Those from SQUARED_DISTANCE on are the distances.
DOT_PRODUCT, LOOKUP, SQUARED_DISTANCE, MANHATTAN_DISTANCE, CHI2_DISTANCE = range(5)
# The values of `KernelFormula.function`.
EXP2, POWER, TANH, TANIMOTO = range(4)

# A chunk of sources is processed this many columns at a time, which fit in the L2 cache.
_COLUMNS_PER_PASS = 1024
# All panels are evaluated on this many bytes of sources, which stay in the cache, before the next.
_BATCH_BYTES = 2**19
_TILE_ROWS = tuple(range(TILE_ROW_COUNT))


class KernelFormula(NamedTuple):
    """The kernel value of a source s and a query t, as `function` applied to `metric`.

    DOT_PRODUCT is s·t + offset(s) + offset(t). A distance replaces the dense columns' terms with
    factor·distance(s, t), which is slower but does not cancel. LOOKUP is `dense[s, t]`, and
    supports only one weighted sum.
    """

    metric: int
    function: int
    power: int  # The exponent of POWER.
    factor: float


@jit_no_alloc
def evaluate_panels(
    formula: KernelFormula,
    sources: PackedSources,
    source_count: int,
    queries: PackedQueries,
    start_panel: int,
    stop_panel: int,
    weights: PackedWeights,
    weight_count: int,
    sums: np.ndarray,
    row_starts: np.ndarray,
    K: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Evaluate the kernel between the sources and a range of query panels, and sum or store it.

    sums : (n_sums, n_queries) float64. Each of the first `weight_count` entries of `weights` adds
        its source's weighted kernel values to one row.
    row_starts : (source_count,), or empty to store nothing. The value of source i and query t is
        written to `K[row_starts[i] + t]`.
    buffer : one thread's scratch, from `CpuKernelOperator.allocate_buffer`.
    """
    optimize_for_size()
    lane_count = simd.get_lane_count(K)
    if formula.metric == LOOKUP:
        start, stop = start_panel * lane_count, stop_panel * lane_count
        stored, columns = queries.arrays.dense, queries.row_indices[start:stop]
        for source in range(len(row_starts)):
            row, out = stored[sources.row_indices[source]], K[row_starts[source] + start :]
            for t in range(len(columns)):
                out[t] = row[np.uintp(columns[t])]
        if weight_count:
            source_indices = sources.row_indices[:weight_count]
            _add_stored_rows(stored, source_indices, weights.values, columns, sums[0, start:stop])
        return
    padded_count = -(-source_count // TILE_ROW_COUNT) * TILE_ROW_COUNT
    has_sparse = len(sources.sparse_starts) > 0
    chunk_bytes = SOURCES_PER_CHUNK * queries.panels.shape[1] * K.itemsize
    batch_size = SOURCES_PER_CHUNK * (1 + _BATCH_BYTES // chunk_bytes)
    batch_size = max(source_count, 1) if has_sparse else batch_size
    for batch_start in range(0, source_count, batch_size):
        batch_stop = min(batch_start + batch_size, source_count)
        for panel_index in range(start_panel, stop_panel):
            query_start, panel = panel_index * lane_count, queries.panels[panel_index]
            query_indices = queries.row_indices[query_start:]
            if not queries.is_packed[panel_index]:
                packing.pack_panel(queries.arrays, query_indices, panel)
                queries.is_packed[panel_index] = True
            if has_sparse:
                # The two offsets are added first, so that k(s, t) and k(t, s) round identically.
                query_offsets = simd.load_vector(panel, panel.size - lane_count)
                for source in range(padded_count):
                    offset = simd.broadcast_element(sources.offsets, source)
                    simd.store_vector(buffer, source * lane_count, simd.add(query_offsets, offset))
                _add_sparse_terms(formula.metric, sources, queries.arrays, query_indices, buffer)

            for start in range(batch_start, batch_stop, SOURCES_PER_CHUNK):
                stop = min(start + SOURCES_PER_CHUNK, source_count)
                # Without sparse columns the buffer holds only one chunk.
                values = buffer[start * lane_count * has_sparse :][: (stop - start) * lane_count]
                if formula.metric == DOT_PRODUCT:
                    _add_products(sources, start, stop, panel, has_sparse, values)
                else:
                    _add_distances(formula, sources, start, stop, panel, has_sparse, values)
                if formula.function == TANIMOTO:
                    _apply_tanimoto(sources.offsets[start:stop], panel, values)
                else:
                    _apply_scalar_function(formula.function, formula.power, values)
                for source in range(start, min(stop, len(row_starts))):
                    simd.store_vector(
                        K,
                        row_starts[source] + query_start,
                        simd.load_vector(values, (source - start) * lane_count),
                    )
                if weight_count:
                    _add_weighted_sums(weights, weight_count, start, values, sums, query_start)


@jit_inline
def _add_sparse_terms(
    metric: int,
    sources: PackedSources,
    arrays: RowArrays,
    query_indices: np.ndarray,
    buffer: np.ndarray,
) -> None:
    """Add the terms of the sparse columns to `buffer`, which has a vector for each source.

    Only a column in which both rows are nonzero has a term. Under a distance, the offsets have
    counted the column as if the other row were zero, and the term corrects that.
    """
    lane_count = simd.get_lane_count(buffer)
    column_starts, row_starts = sources.sparse_starts, arrays.sparse_starts
    source_indices, source_values = sources.sparse_sources, sources.sparse_values
    for lane in range(lane_count):
        for entry in range(row_starts[query_indices[lane]], row_starts[query_indices[lane] + 1]):
            k, t = arrays.sparse_columns[entry], arrays.sparse_values[entry]
            start, stop = np.uintp(column_starts[k]), np.uintp(column_starts[k + 1])
            if metric <= SQUARED_DISTANCE:
                for i in range(start, stop):
                    buffer[np.uintp(source_indices[i] * lane_count + lane)] += source_values[i] * t
            elif t:
                for i in range(start, stop):
                    s = source_values[i]
                    buffer[np.uintp(source_indices[i] * lane_count + lane)] += (
                        abs(s) + abs(t) - abs(s - t)
                        if metric == MANHATTAN_DISTANCE
                        else 4.0 * s * t / (s + t)
                    )


@jit_internal
def _add_products(
    sources: PackedSources,
    start: int,
    stop: int,
    panel: np.ndarray,
    accumulate: bool,
    out: np.ndarray,
) -> None:
    """Write a vector of DOT_PRODUCT metrics to `out` for each of the sources `start:stop`.

    With `accumulate`, `out` already holds the offsets and the sparse columns' terms.
    """
    starts, columns, values = sources.starts, sources.columns, sources.values
    lane_count, column_count = simd.get_lane_count(out), len(panel) - 1
    for pass_start in range(0, max(column_count, 1), _COLUMNS_PER_PASS):
        for source in range(start, stop, TILE_ROW_COUNT):
            index = (source - start) * lane_count
            t = simd.load_vector(panel, column_count * lane_count)  # The queries' offsets.
            sums = simd.load_tile(out, index) if pass_start or accumulate else (t, t, t, t, t, t)
            if not (pass_start or accumulate):
                sums = simd.accumulate_tile_products(
                    sums, sources.offsets, _TILE_ROWS, source, simd.create_ones_vector(t)
                )
            tile = np.uintp(source) // np.uintp(TILE_ROW_COUNT)
            entry = starts[tile] + pass_start
            for k in range(entry, min(entry + _COLUMNS_PER_PASS, starts[tile + np.uintp(1)])):
                t = simd.load_vector(panel, columns[np.uintp(k)] * lane_count)
                sums = simd.accumulate_tile_products(
                    sums, values, _TILE_ROWS, k * TILE_ROW_COUNT, t
                )
            for total in sums:
                simd.store_vector(out, index, total)
                index += lane_count


@jit_inline
def _add_distances(
    formula: KernelFormula,
    sources: PackedSources,
    start: int,
    stop: int,
    panel: np.ndarray,
    accumulate: bool,
    out: np.ndarray,
) -> None:
    """Like `_add_products`, for a distance. The sources must be packed with `keep_zeros`."""
    lane_count, column_count = simd.get_lane_count(out), len(panel) - 1
    factor, values = formula.factor, sources.values
    for source in range(start, stop, TILE_ROW_COUNT // 2):
        base = sources.starts[source // TILE_ROW_COUNT] * TILE_ROW_COUNT + source % TILE_ROW_COUNT
        if formula.metric == SQUARED_DISTANCE:
            half_tile = _sum_column_terms(simd.add_squared_difference, values, base, panel)
        elif formula.metric == MANHATTAN_DISTANCE:
            half_tile = _sum_column_terms(simd.add_absolute_difference, values, base, panel)
        else:
            half_tile = _sum_column_terms(simd.add_chi2_term, values, base, panel)
        for tile_row, distances in enumerate(half_tile):
            index = (source + tile_row - start) * lane_count
            addend = simd.add(
                simd.load_vector(panel, column_count * lane_count),
                simd.broadcast_element(sources.offsets, source + tile_row),
            )
            addend = simd.load_vector(out, index) if accumulate else addend
            simd.store_vector(
                out, index, simd.multiply_add(distances, simd.broadcast_scalar(out, factor), addend)
            )


@jit_inline
def _sum_column_terms(
    add_term: Callable, source_values: np.ndarray, start: int, panel: np.ndarray
) -> tuple:
    """Return the distances from `panel` to the three sources packed at `source_values[start]`."""
    lane_count = simd.get_lane_count(panel)
    a = b = c = simd.broadcast_scalar(panel, 0.0)
    for k in range(len(panel) - 1):
        t, i = simd.load_vector(panel, k * lane_count), start + k * TILE_ROW_COUNT
        a = add_term(a, t, simd.broadcast_element(source_values, i))
        b = add_term(b, t, simd.broadcast_element(source_values, i + 1))
        c = add_term(c, t, simd.broadcast_element(source_values, i + 2))
    return a, b, c


@jit_internal
def _add_stored_rows(
    K: np.ndarray, rows: np.ndarray, weights: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Add Σᵢ weights[i]·K[rows[i], columns[t]] to each `out[t]`, in one pass along each four rows.

    Reading one panel of every row at a time would defeat the hardware prefetcher.
    """
    last, is_contiguous = len(rows) - 1, True
    for t in range(len(columns)):
        is_contiguous &= columns[t] == columns[0] + t

    for i in range(0, len(rows), 4):
        # A row past the last repeats it, with a weight of zero.
        p, q, r = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = K[rows[i]], K[rows[p]], K[rows[q]], K[rows[r]]
        zero = weights[i] - weights[i]
        wa, wb = weights[i], weights[p] if p > i else zero
        wc, wd = weights[q] if q > p else zero, weights[r] if r > q else zero
        if is_contiguous and len(columns):  # The same sum, in a loop that can be vectorized.
            a, b, c, d = a[columns[0] :], b[columns[0] :], c[columns[0] :], d[columns[0] :]
            for t in range(len(columns)):
                out[t] += (wa * a[t] + wb * b[t]) + (wc * c[t] + wd * d[t])
        else:
            for t in range(len(columns)):
                k = np.uintp(columns[t])
                out[t] += (wa * a[k] + wb * b[k]) + (wc * c[k] + wd * d[k])


@jit_internal
def _apply_scalar_function(function: int, power: int, out: np.ndarray) -> None:
    optimize_for_size()
    prevent_inlining()
    lane_count = simd.get_lane_count(out)
    if function == EXP2:
        for index in range(0, len(out), lane_count):
            simd.store_vector(out, index, exponential.compute_exp2(simd.load_vector(out, index)))
    elif function == TANH:
        for index in range(0, len(out), lane_count):
            simd.store_vector(out, index, exponential.compute_tanh(simd.load_vector(out, index)))
    elif power != 1:
        for index in range(0, len(out), lane_count):
            x = simd.load_vector(out, index)
            value = simd.create_ones_vector(x)
            for _ in range(power):
                value = simd.multiply(value, x)
            simd.store_vector(out, index, value)


@jit_inline
def _apply_tanimoto(source_offsets: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    """Replace each metric m = s·t + o in `out` by (o − m) / m, where o = −‖s‖² − ‖t‖²."""
    lane_count = simd.get_lane_count(out)
    query_offsets = simd.load_vector(panel, panel.size - lane_count)
    for source in range(len(source_offsets)):
        m = simd.load_vector(out, source * lane_count)
        offsets = simd.add(query_offsets, simd.broadcast_element(source_offsets, source))
        value = simd.divide_or_default(simd.subtract(offsets, m), m, simd.create_ones_vector(m))
        simd.store_vector(out, source * lane_count, value)


@jit_inline
def _add_weighted_sums(
    weights: PackedWeights,
    weight_count: int,
    source_start: int,
    values: np.ndarray,
    sums: np.ndarray,
    query_start: int,
) -> None:
    """Add the weighted `values` of the chunk at `source_start` to one panel of `sums`."""
    lane_count = simd.get_lane_count(values)
    chunk, starts = source_start // SOURCES_PER_CHUNK, weights.segment_starts
    for segment in range(weights.chunk_starts[chunk], weights.chunk_starts[chunk + 1]):
        total = simd.broadcast_scalar(values, 0.0)
        for entry in range(starts[segment], min(starts[segment + 1], weight_count)):
            index = (weights.sources[np.uintp(entry)] - source_start) * lane_count
            value = simd.load_vector(values, index)
            total = simd.multiply_add(simd.broadcast_element(weights.values, entry), value, total)
        simd.accumulate_into_array(
            sums, weights.segment_sums[segment] * sums.shape[1] + query_start, total
        )
