"""The packed operands of `microkernel.evaluate_panels`, and the functions that pack them.

Kernel values are computed between *sources*, such as support vectors, and *queries*, the rows at
which they are evaluated. Sources are packed in *tiles* of TILE_ROW_COUNT rows. Queries are packed
in *panels*, with one row for each lane of a SIMD vector.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from stackcade.jit import simd
from stackcade.jit.decorators import jit_inline, jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.jit.simd import TILE_ROW_COUNT, TRANSPOSE_BLOCK_SIZE

# The terms of a chunk of sources are summed in the operator's dtype, then added to a float64 total.
SOURCES_PER_CHUNK = 8 * TILE_ROW_COUNT


class RowArrays(NamedTuple):
    """Rows after `FeatureTransform`: the dense columns, and the sparse columns in CSR format."""

    dense: np.ndarray  # (n_rows, n_columns)
    offsets: np.ndarray  # (n_rows,) see `KernelSpec.compute_offsets`
    sparse_starts: np.ndarray  # (n_rows + 1,), or empty if there are no sparse columns
    sparse_columns: np.ndarray
    sparse_values: np.ndarray


class PackedSources(NamedTuple):
    """Source rows, packed in tiles of TILE_ROW_COUNT rows.

    A tile has an entry for each dense column that is nonzero in any of its rows.
    The sparse columns are in CSC format, so that a query finds the sources that use its columns.
    """

    row_indices: np.ndarray  # (n_sources,) into the `RowArrays`
    starts: np.ndarray  # (n_tiles + 1,) each tile's first entry
    columns: np.ndarray  # (n_entries,)
    values: np.ndarray  # (n_entries · TILE_ROW_COUNT,)
    offsets: np.ndarray  # (n_tiles · TILE_ROW_COUNT,)
    sparse_starts: np.ndarray  # (n_sparse_columns + 1,), or empty
    sparse_sources: np.ndarray
    sparse_values: np.ndarray


class PackedQueries(NamedTuple):
    """Query rows, in panels of one row per SIMD lane. A panel is transposed on its first use."""

    arrays: RowArrays
    row_indices: np.ndarray  # (n_panels · n_lanes,) into `arrays`
    panels: np.ndarray  # (n_panels, n_columns + 1, n_lanes); the last vector holds the offsets
    is_packed: np.ndarray  # (n_panels,) whether the panel is up to date


class PackedWeights(NamedTuple):
    """A sparse matrix with a row for each weighted sum and a column for each source.

    Its entries are sorted into *segments*, one for each sum in each chunk of sources.
    """

    chunk_starts: np.ndarray  # (n_chunks + 1,) each chunk's first segment
    segment_starts: np.ndarray  # (n_segments + 1,) each segment's first entry
    segment_sums: np.ndarray  # (n_segments,) the index of each segment's sum
    sources: np.ndarray  # (n_entries,)
    values: np.ndarray  # (n_entries,)


def allocate_weight_vector(source_count: int, dtype: Any) -> PackedWeights:
    """Return the weights of one sum over all sources, with uninitialized `values`."""
    chunks = np.arange(-(-source_count // SOURCES_PER_CHUNK) + 1)
    values = np.empty(source_count, dtype)
    return PackedWeights(
        chunks, chunks * SOURCES_PER_CHUNK, 0 * chunks, np.arange(source_count), values
    )


def pack_weight_matrix(matrix: sp.coo_array, dtype: Any) -> PackedWeights:
    """Pack a `matrix` of shape (n_sums, n_sources)."""
    sum_count, source_count = matrix.shape
    sum_indices, sources = (axis.astype(np.intp) for axis in matrix.coords)
    keys = sources // SOURCES_PER_CHUNK * sum_count + sum_indices
    order = np.argsort(keys, kind="stable")
    keys, segment_starts = np.unique(keys[order], return_index=True)
    chunk_count = -(-source_count // SOURCES_PER_CHUNK)
    return PackedWeights(
        chunk_starts=np.searchsorted(keys // sum_count, np.arange(chunk_count + 1)),
        segment_starts=np.append(segment_starts, len(order)),
        segment_sums=keys % sum_count,
        sources=sources[order],
        values=matrix.data[order].astype(dtype),
    )


@jit_no_alloc
def pack_sources(
    arrays: RowArrays, rows: np.ndarray, keep_zeros: bool, sources: PackedSources
) -> None:
    """Pack the rows of `arrays` with the indices `rows`, repeating the last to fill its tile.

    With `keep_zeros`, each tile has an entry for every dense column.
    """
    optimize_for_size()
    X, columns, values = arrays.dense, sources.columns, sources.values
    entry_count, last = 0, len(rows) - 1
    for start in range(0, len(rows), TILE_ROW_COUNT):
        sources.starts[start // TILE_ROW_COUNT] = entry_count
        p, q, r, s, t, u = simd.compute_tile_row_offsets(start, last, 1)
        a, b, c, d, e, f = X[rows[p]], X[rows[q]], X[rows[r]], X[rows[s]], X[rows[t]], X[rows[u]]
        for k in range(X.shape[1] if len(columns) else 0):  # A precomputed matrix is not packed.
            column_values = a[k], b[k], c[k], d[k], e[k], f[k]
            columns[np.uintp(entry_count)] = k
            is_kept = keep_zeros
            for tile_row in range(TILE_ROW_COUNT):
                values[np.uintp(entry_count * TILE_ROW_COUNT + tile_row)] = column_values[tile_row]
                is_kept |= column_values[tile_row] != 0
            entry_count += is_kept
        sources.starts[start // TILE_ROW_COUNT + 1] = entry_count
        for source in range(start, start + TILE_ROW_COUNT):
            sources.row_indices[source] = rows[min(source, last)]
            sources.offsets[source] = arrays.offsets[sources.row_indices[source]]

    # CSR to CSC by counting sort: filling a column decrements its cursor from its end to its start.
    cursors = sources.sparse_starts
    if len(cursors):
        for k in range(len(cursors)):
            cursors[k] = 0
        for row in rows:
            for entry in range(arrays.sparse_starts[row], arrays.sparse_starts[row + 1]):
                cursors[arrays.sparse_columns[entry]] += 1
        for k in range(1, len(cursors)):
            cursors[k] += cursors[k - 1]
        for source in range(last, -1, -1):
            row = rows[source]
            for entry in range(arrays.sparse_starts[row], arrays.sparse_starts[row + 1]):
                k = arrays.sparse_columns[entry]
                cursors[k] -= 1
                sources.sparse_sources[cursors[k]] = source
                sources.sparse_values[cursors[k]] = arrays.sparse_values[entry]


@jit_no_alloc
def pack_linear_combination(
    arrays: RowArrays, rows: np.ndarray, weights: np.ndarray, sources: PackedSources
) -> None:
    """Pack the weighted sum of `rows` as one source, which replaces them under a linear kernel."""
    optimize_for_size()
    column_count, sparse_column_count = arrays.dense.shape[1], len(sources.sparse_starts) - 1
    sources.starts[0], sources.starts[1] = 0, column_count
    for tile_row in range(TILE_ROW_COUNT):
        sources.offsets[tile_row] = 0
        for k in range(column_count):
            sources.columns[k], sources.values[k * TILE_ROW_COUNT + tile_row] = k, 0
    for k in range(sparse_column_count + 1):
        sources.sparse_starts[k], sources.sparse_sources[k], sources.sparse_values[k] = k, 0, 0
    for i, row in enumerate(rows):
        for k in range(column_count):
            sources.values[k * TILE_ROW_COUNT] += weights[i] * arrays.dense[row, k]
        if sparse_column_count > 0:
            for entry in range(arrays.sparse_starts[row], arrays.sparse_starts[row + 1]):
                k = arrays.sparse_columns[entry]
                sources.sparse_values[k] += weights[i] * arrays.sparse_values[entry]


@jit_inline
def pack_panel(arrays: RowArrays, rows: np.ndarray, panel: np.ndarray) -> None:
    """Transpose the first n_lanes of `rows` into a `panel` of shape (n_columns + 1, n_lanes)."""
    column_count, lane_count = len(panel) - 1, panel.shape[1]
    for lane in range(0, lane_count, TRANSPOSE_BLOCK_SIZE):
        starts = simd.gather_row_offsets(rows, lane, column_count)
        simd.transpose_rows(arrays.dense, starts, column_count, panel, lane, lane_count)
    for lane in range(lane_count):
        panel[column_count, lane] = arrays.offsets[rows[lane]]
