"""Selection of C by generalized cross-validation (GCV)."""

from functools import partial

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from stackcade.elm.linalg.ridge import DesignMatrix, GcvStatistics, NormalEquations
from stackcade.parallel.thread_pool import parallel_reduce

# The smallest penalty 1/C that GCV tries, as a fraction of the trace of HᵀH. Below it, B is so
# large that the rounding error of a float32 H would affect the scores.
MIN_RELATIVE_PENALTY = 2.0**-36
# Counting each degree of freedom 1.4 times stops GCV from interpolating small data sets.
_GCV_INFLATION = 1.4
# The lower bound on the squared error, as a fraction of T's sum of squares. Without it, rounding
# error would determine C on an exact fit.
_MIN_RELATIVE_RESIDUAL = 1e-8
# Workspace elements per matrix row, enough for LAPACK's blocked algorithms.
_LAPACK_WORKSPACE_PER_ROW = 64
# Columns of T that are solved together. Each is copied once per penalty.
_TARGETS_PER_CHUNK = 12


def select_C_by_gcv(system: NormalEquations | DesignMatrix, gcv_statistics: GcvStatistics) -> float:
    """Return the C, a power of two, with the lowest generalized cross-validation error.

    `system` is the ridge regression system to solve. The system is reduced to tridiagonal form
    once. Each penalty then needs a linear-time solve.
    """
    if isinstance(system, NormalEquations):
        diagonal, off_diagonal, rhs = _reduce_to_tridiagonal(
            system.gram[:-1, :-1], system.cross[:-1]
        )
    else:
        diagonal, off_diagonal, rhs = _reduce_to_tridiagonal(system.kernel_matrix, system.T)
    eigenvalues = eigvalsh_tridiagonal(
        diagonal, off_diagonal, check_finite=False, lapack_driver="sterf"
    )
    log2_trace = np.ceil(np.log2(max(eigenvalues.sum(), np.finfo(np.float32).tiny)))
    penalty = 2.0 ** np.arange(log2_trace + 4, log2_trace + np.log2(MIN_RELATIVE_PENALTY), -1)
    penalty = penalty[penalty > -2 * eigenvalues[0]]  # Rounding can make an eigenvalue negative.

    rhs_chunks = [
        rhs[:, i : i + _TARGETS_PER_CHUNK] for i in range(0, rhs.shape[1], _TARGETS_PER_CHUNK)
    ]
    rhs_products, squared_norms = parallel_reduce(
        partial(_solve_tridiagonal_systems, diagonal + penalty[:, None], off_diagonal), rhs_chunks
    )
    if isinstance(system, NormalEquations):
        residual = gcv_statistics.energy - rhs_products - penalty * squared_norms
    else:
        residual = penalty**2 * squared_norms
    residual = np.maximum(residual, _MIN_RELATIVE_RESIDUAL * gcv_statistics.energy)
    model_dof = (eigenvalues / (eigenvalues + penalty[:, None])).sum(axis=1)
    residual_dof = gcv_statistics.effective_sample_size - _GCV_INFLATION * model_dof
    error = np.where(residual_dof > 0, residual / np.maximum(residual_dof, 1e-9) ** 2, np.inf)
    return float(1 / penalty[error.argmin()])


def _solve_tridiagonal_systems(
    diagonals: np.ndarray, off_diagonal: np.ndarray, rhs: np.ndarray
) -> np.ndarray:
    """Solve p tridiagonal systems, and return rhs·x and x·x for each, shape (2, p).

    `diagonals` has shape (p, n). All systems share `off_diagonal` (n − 1,) and `rhs` (n, m), and
    are solved as one block-diagonal matrix.
    """
    off_diagonals = np.tile(np.append(off_diagonal, 0), len(diagonals))[:-1]
    x = lapack.dptsv(diagonals.ravel(), off_diagonals, np.tile(rhs.T, len(diagonals)).T)[2]
    x = x.T.reshape(-1, *diagonals.shape)
    return np.array([np.einsum("mpi,im->p", x, rhs), np.einsum("mpi,mpi->p", x, x)])


def _reduce_to_tridiagonal(lower: np.ndarray, rhs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the diagonal and off-diagonal of QᵀAQ, and Qᵀ·`rhs`, from A's `lower` triangle."""
    rotated_rhs = rhs.astype(np.float64)
    lwork = _LAPACK_WORKSPACE_PER_ROW * max(rotated_rhs.shape)
    reflectors, diagonal, off_diagonal, scales, _ = lapack.dsytrd(lower, lower=1, lwork=lwork)
    if len(scales):
        rotated_rhs[1:] = lapack.dormqr(
            "L", "T", reflectors[1:, :-1], scales, rotated_rhs[1:], lwork
        )[0]
    return diagonal, off_diagonal, rotated_rhs
