"""Ridge regression of T on H (equation 7), from statistics that are additive over row tiles."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from operator import add

import numpy as np
import scipy.sparse as sp
from scipy.linalg import get_blas_funcs, lapack

from stackcade.elm.layers import RowTile
from stackcade.elm.linalg.gram import compute_gram_and_cross_products
from stackcade.inputs.partitions import Rows
from stackcade.parallel.thread_pool import parallel_reduce
from stackcade.stored import register_component

# With a penalty below this fraction of its trace, a Gram matrix may have no Cholesky factor.
_MIN_CHOLESKY_PENALTY_FRACTION = 1e-15
# Larger weights are importance weights. Treating them as repeat counts would make GCV overfit.
_MAX_FREQUENCY_WEIGHT = 10
# HHᵀ is computed in parallel over chunks of nodes. Each chunk costs one more N×N addition.
_ENTRIES_PER_CHUNK, _MAX_CHUNK_COUNT = 2**19, 4


@register_component("ridge sums")
@dataclass
class NormalEquations:
    """AᵀA and AᵀT for A = [H, 1], with rows weighted. Their size is independent of the row count.

    Attributes
    ----------
    gram : shape (L + 1, L + 1). Only its lower triangle is meaningful.
    cross : shape (L + 1, m).
    """

    gram: np.ndarray
    cross: np.ndarray

    @classmethod
    def from_tile(cls, H: np.ndarray, tile: RowTile, centre: np.ndarray) -> NormalEquations:
        """Compute the normal equations of H − `centre` for the rows of `tile`.

        `H` is passed transposed, shape (L, n). `centre` has shape (L,) and sets the dtype.
        """
        sqrt_weight = (
            np.ones(H.shape[1], centre.dtype) if tile.sqrt_weight is None else tile.sqrt_weight
        )
        if not sp.issparse(tile.T):
            return cls(*compute_gram_and_cross_products(H, centre, tile.T, sqrt_weight))
        gram, _ = compute_gram_and_cross_products(
            H, centre, np.empty((len(sqrt_weight), 0)), sqrt_weight
        )
        A = np.vstack([H - centre[:, None], np.ones_like(centre, shape=len(sqrt_weight))])
        A *= sqrt_weight**2
        return cls(gram, A @ tile.T)

    def __add__(self, other: NormalEquations) -> NormalEquations:
        total = NormalEquations(self.gram.astype(np.float64), self.cross.astype(np.float64))
        total += other
        return total

    def __iadd__(self, other: NormalEquations) -> NormalEquations:
        if self.gram.dtype != np.float64:
            return self + other
        self.gram += other.gram
        self.cross += other.cross
        return self

    def scale_weights(self, factor: float) -> NormalEquations:
        """Return the normal equations with every sample weight multiplied by `factor`."""
        return self if factor == 1 else NormalEquations(factor * self.gram, factor * self.cross)

    def undo_centring(self, centre: np.ndarray) -> NormalEquations:
        """Convert the normal equations of H − `centre` to the normal equations of H."""
        offset = np.append(centre, 0.0)
        half = self.gram[-1] + offset * self.gram[-1, -1] / 2
        gram = np.column_stack([offset, half]) @ np.vstack([half, offset])
        gram += self.gram
        return NormalEquations(gram, self.cross + np.outer(offset, self.cross[-1]))

    def estimate_float32_error(self) -> float:
        """Estimate the perturbation of a Gram matrix eigenvalue by float32 accumulation."""
        return float(np.finfo(np.float32).eps * np.linalg.norm(self.gram.diagonal()[:-1]))

    def has_eigenvalues_above(self, threshold: float) -> bool:
        """Return whether every eigenvalue of HᵀH exceeds `threshold`, by a Cholesky test."""
        return (
            threshold <= 0
            or not lapack.dpotrf(_add_to_diagonal(self.gram[:-1, :-1], -threshold), clean=0)[1]
        )

    def solve_ridge(
        self, C: float, nodes: slice = slice(-1), append_ones: bool = False
    ) -> RidgeSolution:
        """Solve for the output weights B of the hidden nodes `nodes`, with penalty 1/`C`.

        `append_ones` adds a column to B that fits a constant target of 1.
        """
        cross = self.cross[nodes]
        if append_ones:
            cross = np.column_stack([cross, self.gram[-1, nodes]])
        return _solve_regularized_system(self.gram[nodes, nodes], cross, C)


@dataclass
class DesignMatrix:
    """The weighted Hᵀ and T. If N < L, their dual system is smaller than the normal equations.

    Attributes
    ----------
    H, T : shapes (L, N) and (N, m). Each sample is multiplied by the square root of its weight.
    """

    H: np.ndarray
    T: np.ndarray

    @classmethod
    def from_tile(cls, H: np.ndarray, tile: RowTile) -> DesignMatrix:
        if tile.sqrt_weight is None:
            return cls(H, tile.T)
        return cls(H * tile.sqrt_weight, tile.T * tile.sqrt_weight[:, None])

    def __add__(self, other: DesignMatrix) -> DesignMatrix:
        return DesignMatrix(np.hstack([self.H, other.H]), np.vstack([self.T, other.T]))

    @cached_property
    def kernel_matrix(self) -> np.ndarray:
        """The N×N matrix HHᵀ, where H has one row per sample as in the paper."""
        chunk_count = 2 * round(self.H.size / _ENTRIES_PER_CHUNK / 2)
        chunks = np.array_split(self.H, min(max(chunk_count, 1), _MAX_CHUNK_COUNT))
        return parallel_reduce(lambda chunk: chunk.T @ chunk, chunks)

    def solve_ridge(self, C: float) -> RidgeSolution:
        """Solve for B in the dual form, Hᵀ(HHᵀ + I/C)⁻¹T."""
        dual = _solve_regularized_system(self.kernel_matrix, self.T, C)
        return replace(dual, B=self.H @ dual.B)


@dataclass(frozen=True)
class RidgeSolution:
    """B, shape (L, m), with the penalty and the upper Cholesky factor of the solved system.

    The factor is L×L from `NormalEquations` and N×N from a `DesignMatrix`. Its entries below the
    diagonal are undefined.
    """

    B: np.ndarray
    cholesky_factor: np.ndarray
    penalty: float

    def compute_leverage(self, H: np.ndarray) -> np.ndarray:
        """Return the leverage hᵀ(HᵀH + I/C)⁻¹h for each column h of `H`, shape (L, n).

        The solution must come from `NormalEquations`, whose Cholesky factor is L×L.
        """
        factor = self.cholesky_factor.astype(H.dtype, copy=False)
        whitened = get_blas_funcs("trsm", [factor])(1, factor, H.T, side=1)
        return np.einsum("ij,ij->i", whitened, whitened)

    def compute_hat_diagonal(self) -> np.ndarray:
        """Return each training row's leverage × weight, shape (N,).

        The solution must come from a `DesignMatrix`, whose Cholesky factor is N×N.
        """
        inverse = np.triu(lapack.dtrtri(self.cholesky_factor)[0])
        return 1 - self.penalty * np.einsum("ij,ij->i", inverse, inverse)


@register_component("row totals")
@dataclass(frozen=True)
class GcvStatistics:
    """Sums over the training rows that generalized cross-validation needs.

    Attributes
    ----------
    n_rows, weight, squared_weight : the row count, and the sums of the weights and their squares.
    n_not_counts : positive if some weight is not a frequency weight.
    energy : the weighted sum of squares of T.
    copied_weight : the portion of `weight` that belongs to duplicates of other rows.
    """

    n_rows: int
    weight: float
    squared_weight: float
    n_not_counts: int
    energy: float
    copied_weight: float = 0.0

    @classmethod
    def from_rows(cls, rows: Rows) -> GcvStatistics:
        w = rows.weight
        energy = w @ np.einsum("ij,ij->i", rows.y, rows.y)
        return cls(
            len(rows), w.sum(), w @ w, int(np.count_nonzero(~is_frequency_weight(w))), energy
        )

    def __add__(self, other: GcvStatistics) -> GcvStatistics:
        return GcvStatistics(*map(add, astuple(self), astuple(other), strict=True))

    def scale_weights(self, factor: float) -> GcvStatistics:
        """Return the statistics with every sample weight multiplied by `factor`."""
        return GcvStatistics(
            self.n_rows,
            factor * self.weight,
            factor**2 * self.squared_weight,
            self.n_not_counts + (factor != 1),
            factor * self.energy,
            factor * self.copied_weight,
        )

    @property
    def effective_sample_size(self) -> float:
        """The sum of frequency weights, or else Kish's effective size, excluding duplicates."""
        size = self.weight**2 / self.squared_weight if self.n_not_counts else self.weight
        return size * (1 - self.copied_weight / self.weight)


def is_frequency_weight(weight: np.ndarray) -> np.ndarray:
    """Return a mask of the weights that are small integers, and so can be repeat counts."""
    return (weight == np.rint(weight)) & (weight <= _MAX_FREQUENCY_WEIGHT)


def _add_to_diagonal(gram: np.ndarray, diagonal: float) -> np.ndarray:
    gram = gram.astype(np.float64, order="C")
    gram.flat[:: len(gram) + 1] += diagonal
    return gram.T  # Fortran order without a copy. The upper triangle now holds the values.


def _solve_regularized_system(gram: np.ndarray, rhs: np.ndarray, C: float) -> RidgeSolution:
    penalty = max(1 / C, _MIN_CHOLESKY_PENALTY_FRACTION * gram.trace())
    factor, solution, status = lapack.dposv(_add_to_diagonal(gram, penalty), rhs, overwrite_a=1)
    if status:
        raise ValueError(f"The ridge system is singular at C={C}; lower C or scale X.")
    return RidgeSolution(solution, factor, penalty)
