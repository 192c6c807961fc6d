"""Kernel values from the caller's Python function, in blocks of bounded size.

The function is called from one thread at a time, since it may not be thread-safe.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite, check_array, indexable

from stackcade.parallel.thread_pool import raise_if_cancelled
from stackcade.svm.backends.cpu.dense_block import solve_dense_block
from stackcade.svm.solver.decomposition import DecompositionBackend, ExplicitSubproblemSolver
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.utils.sklearn_compat import safe_indexing

KERNEL_MATRIX_VALIDATION_OPTIONS: dict[str, Any] = {
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
}
# One call returns at most this many values, or one row.
_VALUES_PER_CALL = 2**22
# Each variable that changes costs a whole kernel row, so a small working set wastes fewer.
_WORKING_SET_SIZE = 512
_PROBE_ROW_COUNT, _PROBE_COLUMN_COUNT, _PROBE_TOLERANCE = 3, 8, 1e-6


def count_rows(X: Any) -> int:
    """Return the number of samples in a matrix, or in a sequence of arbitrary objects."""
    if not hasattr(X, "__len__") and not hasattr(X, "shape"):
        X = np.asarray(X)
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_samples(X: Any, indices: np.ndarray) -> Any:
    """Return the samples at `indices`, in the same kind of collection as X."""
    return safe_indexing(indexable(X)[0], indices)


def iter_row_chunks(row_count: int, column_count: int) -> Iterator[np.ndarray]:
    """Yield consecutive row indices of a matrix of this shape, as many as one call may compute."""
    step = max(1, _VALUES_PER_CALL // max(1, column_count))
    for start in range(0, row_count, step):
        raise_if_cancelled()
        yield np.arange(start, min(start + step, row_count))


def evaluate_kernel(function: Callable, first: Any, second: Any) -> np.ndarray:
    """Return `function(first, second)` as a finite array, with a row for each sample of `first`."""
    K = function(first, second)
    K = check_array(K.toarray() if sp.issparse(K) else K, **KERNEL_MATRIX_VALIDATION_OPTIONS)
    expected_shape = count_rows(first), count_rows(second)
    if K.shape != expected_shape:
        raise ValueError(
            f"The callable kernel returned a matrix of shape {K.shape}; expected {expected_shape}."
        )
    assert_all_finite(K, input_name="the callable kernel's result")
    return K


def is_pairwise(function: Callable, X: Any) -> bool:
    """Return whether `function` is symmetric, and has the same values on subsets as on all of X.

    scikit-learn always passes the whole training set, so it also accepts a function that ignores an
    argument, takes statistics of one, or treats `function(X, X)` specially.
    """
    try:
        row_count = count_rows(X)
        probe_indices = np.unique(np.arange(_PROBE_ROW_COUNT) * row_count // _PROBE_ROW_COUNT)
        probes = take_samples(X, probe_indices)
        expected = evaluate_kernel(function, probes, X)
        # The largest values are the most sensitive to a change of the kernel's parameters.
        columns = np.argsort(-np.abs(expected[-1]))[: min(_PROBE_COLUMN_COUNT, row_count // 2)]
        subsets = take_samples(X, probe_indices[1:]), take_samples(X, columns)
        errors = (
            evaluate_kernel(function, *subsets) - expected[1:, columns],
            evaluate_kernel(function, probes, probes) - expected[:, probe_indices],
            evaluate_kernel(function, X, probes) - expected.T,
        )
    except Exception:  # The call on all of X then either succeeds, or reports the error.
        return False
    return all(np.abs(error).max() <= _PROBE_TOLERANCE * np.abs(expected).max() for error in errors)


def compute_symmetric_matrix(function: Callable, X: Any) -> np.ndarray:
    """Return the kernel matrix of X under a pairwise `function`, from its upper triangle."""
    row_count = count_rows(X)
    K = np.empty((row_count, row_count))
    for chunk in iter_row_chunks(row_count, row_count):
        start, stop = chunk[0], chunk[-1] + 1
        later_samples = take_samples(X, np.arange(start, row_count))
        band = evaluate_kernel(function, take_samples(X, chunk), later_samples)
        K[start:stop, start:], K[stop:, start:stop] = band, band[:, stop - start :].T
    return K


def iter_support_blocks(
    function: Callable, X: Any, training_samples: Any, support: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the kernel matrix of each chunk of X against `training_samples`.

    Only the columns at the indices `support` are computed. The others are zero.
    """
    row_count, column_count = count_rows(X), count_rows(training_samples)
    if not row_count:
        raise ValueError("X has no rows.")
    support_vectors = take_samples(training_samples, support)
    for chunk in iter_row_chunks(row_count, column_count):
        K = np.zeros((len(chunk), column_count))
        if len(support):
            samples = X if len(chunk) == row_count else take_samples(X, chunk)
            K[:, support] = evaluate_kernel(function, samples, support_vectors)
        yield K


class CallableKernelMatrix:
    """Implements `KernelMatrix`, and its one `KernelOperator`, for a pairwise `function` on X.

    It caches the most recently used kernel rows in `cache_bytes`. The rows cover the queries of the
    last product, which stay the same throughout a problem.
    """

    precision_modes: tuple[PrecisionMode, ...] = ("float64",)
    term_count, is_translation_invariant = 0, False

    def __init__(self, function: Callable, X: Any, cache_bytes: float) -> None:
        self._function, self._X, row_count = function, indexable(X)[0], count_rows(X)
        self.error_amplification = np.ones(row_count)
        self._memory = np.empty(max(row_count, int(cache_bytes / 8)))
        self._query_indices, self._queries = np.empty(0, np.intp), None
        self._slot_by_row: OrderedDict[int, int] = OrderedDict()

    def __len__(self) -> int:
        return len(self.error_amplification)

    def create_backend(self) -> DecompositionBackend:
        subproblem_solver = ExplicitSubproblemSolver(
            self.get_operator, solve_dense_block, _WORKING_SET_SIZE
        )
        return DecompositionBackend(self, subproblem_solver)

    def get_operator(self, mode: PrecisionMode) -> CallableKernelMatrix:
        return self

    def compute_block(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """See `KernelOperator`."""
        return self._compute_rows(row_indices, take_samples(self._X, column_indices))

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        """See `KernelMatrix`. It bypasses the cache."""
        return self.compute_block(query_indices, source_indices) @ weights

    def multiply(
        self,
        source_indices: np.ndarray,
        weights: np.ndarray,
        query_indices: np.ndarray,
        max_error: float = 0.0,
    ) -> np.ndarray:
        """See `KernelOperator`. No term is omitted, whatever `max_error` allows."""
        distinct_queries, query_columns = np.unique(query_indices, return_inverse=True)
        if not np.array_equal(distinct_queries, self._query_indices):
            self._query_indices = distinct_queries
            self._queries = take_samples(self._X, distinct_queries)
            self._slot_by_row.clear()
        slot_count = len(self._memory) // len(distinct_queries)
        cache = self._memory[: slot_count * len(distinct_queries)].reshape(slot_count, -1)

        sources, inverse = np.unique(source_indices, return_inverse=True)
        source_weights = np.bincount(inverse, weights, len(sources))
        slots = np.array([self._touch_row(row) for row in sources.tolist()], np.intp)
        is_cached = slots >= 0
        csr_arrays = source_weights[is_cached], slots[is_cached], [0, is_cached.sum()]
        sums = (sp.csr_array(csr_arrays, (1, slot_count)) @ cache)[0]

        missing, missing_weights = sources[~is_cached], source_weights[~is_cached]
        for chunk in iter_row_chunks(len(missing), len(distinct_queries)):
            kernel_rows = self._compute_rows(missing[chunk], self._queries)
            sums += missing_weights[chunk] @ kernel_rows
            for row, values in zip(missing[chunk].tolist(), kernel_rows, strict=True):
                cache[self._allocate_slot(row, slot_count)] = values
        return sums[query_columns]

    def _compute_rows(self, row_indices: np.ndarray, columns: Any) -> np.ndarray:
        K = evaluate_kernel(self._function, take_samples(self._X, row_indices), columns)
        return K.astype(np.float64, copy=False)

    def _touch_row(self, row: int) -> int:
        """Mark `row` as the most recently used and return its slot, or −1 if it is not cached."""
        if row not in self._slot_by_row:
            return -1
        self._slot_by_row.move_to_end(row)
        return self._slot_by_row[row]

    def _allocate_slot(self, row: int, slot_count: int) -> int:
        """Assign an unused slot to `row`, or else that of the least recently used row."""
        slot = len(self._slot_by_row)
        if slot == slot_count:
            _, slot = self._slot_by_row.popitem(last=False)
        self._slot_by_row[row] = slot
        return slot
