"""The assignment of rows to shards: by the cells of a k-d tree, or round-robin."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Matrix, Rows

_CELLS_PER_SHARD, _SAMPLE_ROWS_PER_CELL = 32, 32
# The client groups nearby rows by `_MAX_COMPONENT_COUNT` principal components.
_MAX_COMPONENT_COUNT = 12
# A shard consists of `RUNS_PER_SHARD` runs of adjacent cells. More runs balance the cost of a
# kernel sum better, as it varies with the density, but are less compact, so fewer terms are pruned.
RUNS_PER_SHARD = 16
# A shard's fraction of the sample may differ from the mean by a factor of `_MAX_IMBALANCE`.
_MAX_IMBALANCE = 1.5


def count_sample_rows(shard_count: int) -> int:
    """Return the size of the sample from which to build a `CellTree`."""
    return _SAMPLE_ROWS_PER_CELL * _CELLS_PER_SHARD * shard_count


@dataclass(frozen=True)
class CellTree:
    """A complete k-d tree, whose leaves are cells with about equal numbers of rows.

    The root is node 1. A row goes from node i to node 2i, or to 2i + 1 if its value in `columns[i]`
    exceeds `thresholds[i]`.
    """

    columns: np.ndarray  # (n_cells,)
    thresholds: np.ndarray  # (n_cells,)
    sample_sizes: np.ndarray  # (n_cells,)
    centre: np.ndarray  # (n_features,) the median of the sample
    components: np.ndarray  # (n_components, n_features) its principal axes

    @classmethod
    def from_sample(cls, X: Matrix) -> CellTree:
        """Split each node at the median of the column that has the largest variance."""
        X = _to_dense(X)
        cell_count = 1 << max(0, (len(X) // _SAMPLE_ROWS_PER_CELL).bit_length() - 1)
        columns, thresholds = np.zeros(cell_count, np.intp), np.zeros(cell_count)
        samples = [X[:0], X]
        for node in range(1, cell_count):
            if len(sample := samples[node]):
                columns[node] = sample.var(axis=0).argmax()
                values = sample[:, columns[node]]
                median = np.median(values)
                thresholds[node] = median if median < values.max() else values.mean()
            is_above = sample[:, columns[node]] > thresholds[node]
            samples += [sample[~is_above], sample[is_above]]
        sizes = np.array([len(sample) for sample in samples[cell_count:]])
        centre = np.median(X, axis=0)
        components = np.linalg.svd(X - centre, full_matrices=False).Vh[:_MAX_COMPONENT_COUNT]
        return cls(columns, thresholds, sizes, centre, components)

    def project_rows(self, X: Matrix) -> np.ndarray:
        """Return the principal components of the rows of `X`, in float32."""
        return (
            ((_to_dense(X) - self.centre) @ self.components.T).clip(-1e15, 1e15).astype(np.float32)
        )

    def find_cells(self, X: Matrix) -> np.ndarray:
        """Return the cell index of each row of `X`."""
        X, cell_count = _to_dense(X), len(self.columns)
        nodes, row_indices = np.ones(len(X), np.int32), np.arange(len(X))
        for _ in range(cell_count.bit_length() - 1):
            nodes = 2 * nodes + (X[row_indices, self.columns[nodes]] > self.thresholds[nodes])
        return nodes - cell_count

    def needs_more_cells(self, shard_count: int, row_count: int) -> bool:
        """Return whether a larger sample of `row_count` rows is needed for `shard_count` shards."""
        has_too_few_cells = len(self.columns) < RUNS_PER_SHARD * shard_count
        return has_too_few_cells and self.sample_sizes.sum() < row_count

    def distribute_cells(self, shard_count: int) -> np.ndarray | None:
        """Return each cell's shard index, or None if duplicate rows would unbalance the shards."""
        cell_indices, shard_sizes = np.arange(len(self.columns)), np.zeros(shard_count)
        shard_by_cell = np.empty_like(cell_indices)
        for run in np.array_split(cell_indices, RUNS_PER_SHARD * shard_count):
            shard_by_cell[run] = shard_index = shard_sizes.argmin()
            shard_sizes[shard_index] += self.sample_sizes[run].sum()
        return shard_by_cell if shard_sizes.max() < _MAX_IMBALANCE * shard_sizes.min() else None


def assign_shards(
    shard_count: int,
    tree: CellTree | None,
    shard_by_cell: np.ndarray | None,
    rows: Rows,
    row_offset: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of `rows`, which are one input partition, and the shard index of each.

    `row_offset` is the index of the first of `rows` in the whole data set.
    """
    row_indices = np.arange(len(rows))
    if tree is None or shard_by_cell is None:
        return row_indices, (row_offset + row_indices) % shard_count
    return row_indices, shard_by_cell[tree.find_cells(rows.X)]


def _to_dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sp.issparse(X) else X
