"""Exact brute-force nearest-neighbour search under the Euclidean distance.

Distances are computed from dot products, and recomputed from differences where cancellation could
change their order.
"""

from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from stackcade.inputs.partitions import Matrix
from stackcade.parallel.thread_pool import parallel_map, raise_if_cancelled

# A bound on the error of a squared distance from dot products, relative to the squared norms.
RELATIVE_DISTANCE_ERROR = 1e-12
_DISTANCES_PER_CHUNK, _ENTRIES_PER_CHUNK, _MEDIAN_SAMPLE_ROWS = 2**17, 2**20, 256


class BruteForceIndex:
    """An index of reference `rows`. The references and the queries may each be dense or sparse."""

    def __init__(self, rows: Matrix) -> None:
        self._rows, self._median = rows, None
        if not sp.issparse(rows):
            sample = rows[:: 1 + len(rows) // _MEDIAN_SAMPLE_ROWS]
            self._median = np.median(sample.astype(float), axis=0)

    def centre_rows(self, X: Matrix) -> Matrix:
        """Return `X` in float64, minus the reference rows' median if those are dense.

        Centring reduces cancellation in the distances.
        """
        X = self._match_reference_format(X)
        return X if self._median is None else X - self._median

    def find_nearest_neighbors(self, X: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and squared distances of the `k` nearest references to each query.

        Both have shape (n_samples, k), in ascending order of distance.
        """
        chunk_size = max(16, _DISTANCES_PER_CHUNK // self._rows.shape[0])
        chunk_size = min(chunk_size, 1 + _ENTRIES_PER_CHUNK // self._entries_per_row)
        search_chunk = partial(self._search_chunk, X, k, chunk_size)
        results = parallel_map(search_chunk, range(0, X.shape[0], chunk_size))
        indices, distances = map(np.concatenate, zip(*results, strict=True))
        return indices, distances

    def _match_reference_format(self, X: Matrix) -> Matrix:
        if self._median is None:
            return sp.csr_array(X, dtype=np.float64)
        return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)

    @property
    def _entries_per_row(self) -> int:
        return 1 + self._rows.size // self._rows.shape[0]

    @cached_property
    def _distance_terms(self) -> tuple[Matrix, np.ndarray]:
        """−2Rᵀ and the squared row norms of the centred references R."""
        rows = self.centre_rows(self._rows)
        return -2 * (rows.T.tocsr() if sp.issparse(rows) else rows.T), _compute_squared_norms(rows)

    def _search_chunk(
        self, X: Matrix, k: int, chunk_size: int, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        raise_if_cancelled()
        X = X[start : start + chunk_size]
        centred = self.centre_rows(X)
        scaled_references, reference_norms = self._distance_terms
        norms = _compute_squared_norms(centred)[:, None]
        partial_sums = safe_sparse_dot(centred, scaled_references, dense_output=True)
        partial_sums += reference_norms
        # One extra neighbour shows whether the k-th is within the rounding error of the next.
        indices, distances = _pop_smallest_entries(partial_sums, min(k + 1, len(reference_norms)))
        distances += norms
        error = RELATIVE_DISTANCE_ERROR * (norms + distances)
        if len(ambiguous := np.flatnonzero((np.diff(distances) < error[:, 1:]).any(axis=1))):
            limit = distances[:, k - 1, None] + error[:, k - 1, None] - norms
            candidates = partial_sums[ambiguous] <= limit[ambiguous]
            np.put_along_axis(candidates, indices[ambiguous], True, axis=1)
            queries = self._match_reference_format(X)[ambiguous]
            exact = self._compute_exact_distances(queries, candidates)
            indices[ambiguous], distances[ambiguous] = _pop_smallest_entries(
                exact, indices.shape[1]
            )
        return indices[:, :k], distances[:, :k]

    def _compute_exact_distances(self, X: Matrix, candidates: np.ndarray) -> np.ndarray:
        """Return the squared distances from the rows of `X` to the reference rows.

        They are computed from coordinate differences where the mask `candidates` is true, and are ∞
        elsewhere.
        """
        distances = np.full(candidates.shape, np.inf)
        query_indices, reference_indices = candidates.nonzero()
        chunk_size = 1 + _ENTRIES_PER_CHUNK // self._entries_per_row
        for start in range(0, len(query_indices), chunk_size):
            i = query_indices[start : start + chunk_size]
            j = reference_indices[start : start + chunk_size]
            differences = X[i] - self._match_reference_format(self._rows[j])
            distances[i, j] = _compute_squared_norms(differences)
        return distances


def _compute_squared_norms(X: Matrix) -> np.ndarray:
    return row_norms(X, squared=True) if sp.issparse(X) else np.vecdot(X, X)


def _pop_smallest_entries(values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and values of each row's `k` smallest entries, and set those to ∞."""
    rows = np.arange(len(values))
    columns, smallest = np.empty((len(rows), k), np.intp), np.empty((len(rows), k))
    for rank in range(k):
        columns[:, rank] = column = values.argmin(axis=1)
        smallest[:, rank] = values[rows, column]
        values[rows, column] = np.inf
    return columns, smallest
