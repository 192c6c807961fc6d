"""Sparse weights × sparse row tile. Unlike the library routines, this releases the GIL."""

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Matrix
from stackcade.jit.decorators import jit_no_alloc, register_warmup
from stackcade.utils.arrays import get_readonly_sparse_arrays

# A column of X whose density exceeds the inverse of this is faster to add as a dense vector.
_DENSE_COLUMN_INVERSE_DENSITY = 12


def add_sparse_product(W: Matrix, X: Matrix, out: np.ndarray) -> None:
    """Add WXᵀ to `out`, shape (L, n), for CSR matrices W (L, d) and X (n, d)."""
    columns = X.tocsc()
    dense_columns = np.flatnonzero(
        _DENSE_COLUMN_INVERSE_DENSITY * np.diff(columns.indptr) > X.shape[0]
    )
    slots = np.full(X.shape[1], -1)
    slots[dense_columns] = range(len(dense_columns))
    dense = columns[:, dense_columns].T.toarray("C").astype(W.dtype)
    _accumulate_sparse_rows(
        get_readonly_sparse_arrays(W, W.dtype),
        get_readonly_sparse_arrays(columns, W.dtype),
        slots,
        dense,
        out,
    )


@jit_no_alloc
def _accumulate_sparse_rows(
    W: tuple, X: tuple, slots: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """Add WXᵀ to `out`, from the CSR arrays of W and the CSC arrays of X.

    Column k of X is read from `dense[slots[k]]` unless `slots[k]` is −1.
    """
    (node_starts, columns, weights), (column_starts, rows, values) = W, X
    for node in range(len(out)):
        eta = out[node]
        for entry in range(node_starts[node], node_starts[node + 1]):
            k, weight = columns[entry], weights[entry]
            if slots[k] >= 0:
                column = dense[slots[k]]
                for row in range(len(eta)):
                    eta[row] += weight * column[row]
            else:
                for index in range(np.uintp(column_starts[k]), np.uintp(column_starts[k + 1])):
                    eta[np.uintp(rows[index])] += weight * values[index]


@register_warmup
def _warm_up_sparse_matmul() -> None:
    for dtype in np.float32, np.float64:
        matrix = sp.csr_array([[1]], dtype=dtype)
        add_sparse_product(matrix, matrix, matrix.toarray())
