"""The CPU implementations of `KernelMatrix`: computed from rows on demand, or precomputed."""

import threading
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Matrix
from stackcade.parallel.thread_pool import parallel_map
from stackcade.svm.backends.cpu.feature_transform import (
    FeatureTransform,
    build_formula,
    compress_if_mostly_zero,
    convert_to_squared_distances,
    get_precision_modes,
)
from stackcade.svm.backends.cpu.kernel_operator import (
    EMPTY_INDICES,
    CpuKernelOperator,
    wrap_dense_rows,
)
from stackcade.svm.backends.cpu.microkernel import (
    LOOKUP,
    POWER,
    KernelFormula,
)
from stackcade.svm.backends.cpu.symmetric_gram import complete_gram_matrix
from stackcade.svm.kernels import KernelSpec, ScalarFunction
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.utils.arrays import allocate_aligned_array, round_up

# Up to this many rows, float64 costs less than checking whether float32 is accurate enough.
_MAX_FLOAT64_ONLY_ROWS = 256
# `multiply_reference` converts this many entries of X at a time, which fit in the CPU cache.
_ENTRIES_PER_CHUNK = 2**18


class CpuKernelMatrix:
    """The base of the CPU's `KernelMatrix` classes, which caches an operator for each mode."""

    precision_modes: tuple[PrecisionMode, ...]  # From the lowest to the highest.

    def __init__(self) -> None:
        self._operators: dict[PrecisionMode, CpuKernelOperator] = {}
        self._lock = threading.RLock()

    @property
    def lowest_precision_operator(self) -> CpuKernelOperator:
        return self.get_operator(self.precision_modes[0])

    def get_operator(self, mode: PrecisionMode) -> CpuKernelOperator:
        """Return the operator for `mode`. The first call for a mode converts all the rows."""
        with self._lock:
            if mode not in self._operators:
                self._operators[mode] = self._create_operator(mode)
            return self._operators[mode]

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        """Return K[query_indices][:, source_indices] @ weights, in the highest precision mode."""
        raise NotImplementedError

    def _create_operator(self, mode: PrecisionMode) -> CpuKernelOperator:
        raise NotImplementedError


class ImplicitKernelMatrix(CpuKernelMatrix):
    """The matrix of `kernel` on the rows of X, whose values are computed on demand."""

    def __init__(self, kernel: KernelSpec, X: Matrix, *, sums_to_zero: bool = False) -> None:
        super().__init__()
        self.X = X = compress_if_mostly_zero(X)
        self.transform = FeatureTransform.from_rows(kernel, X, sums_to_zero=sums_to_zero)
        self.precision_modes = get_precision_modes(kernel, X)
        # Products with a linear kernel matrix are so cheap that float32 would gain nothing.
        if kernel.has_primal_weights or X.shape[0] <= _MAX_FLOAT64_ONLY_ROWS:
            self.precision_modes = self.precision_modes[self.precision_modes.index("float64") :]

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        def multiply_chunk(chunk: slice) -> np.ndarray:
            block = self._compute_reference_block(query_indices, source_indices[chunk])
            return block @ weights[chunk]

        size = 1 + _ENTRIES_PER_CHUNK * self.X.shape[0] // max(1, self.X.size)
        chunks = [slice(start, start + size) for start in range(0, len(source_indices), size)]
        return sum(parallel_map(multiply_chunk, chunks), np.zeros(len(query_indices)))

    @cached_property
    def _all_zero_offsets(self) -> np.ndarray:
        return np.zeros(self.X.shape[0])

    def _compute_reference_block(
        self, row_indices: np.ndarray, column_indices: np.ndarray
    ) -> np.ndarray:
        """Return K[row_indices][:, column_indices] in the highest mode, converting no other rows.

        `row_indices` should be the shorter, since sources cost more to pack than queries do.
        """
        X, kernel, row_count = self.X, self.transform.kernel, len(row_indices)
        if (
            kernel.is_translation_invariant
            and not sp.issparse(X)
            and X.dtype == float
            and X.flags.c_contiguous
        ):  # X needs no conversion, and is not copied.
            formula = build_formula(kernel, uses_original_rows=True)
            arrays = wrap_dense_rows(np.asarray(X), self._all_zero_offsets)
            operator = CpuKernelOperator(formula, arrays, 0, np.ones(0))
        else:
            subset = X[np.append(row_indices, column_indices)]
            operator = self.transform.create_operator(subset, self.precision_modes[-1])
            row_indices = np.arange(row_count)
            column_indices = row_count + np.arange(len(column_indices))
        return operator.compute_block(row_indices, column_indices)

    def _create_operator(self, mode: PrecisionMode) -> CpuKernelOperator:
        if mode == "float32 differences":
            return convert_to_squared_distances(self.get_operator("float32"))
        operator, kernel = self.transform.create_operator(self.X, mode), self.transform.kernel
        if (
            kernel.function is ScalarFunction.POWER
            and operator.error_amplification.max() > np.finfo(np.float32).max
        ):
            raise ValueError(
                f"The poly kernel overflows with degree={kernel.degree} and "
                f"gamma={kernel.gamma:.3g}. Scale X, or lower degree or gamma."
            )
        return operator


class StoredKernelMatrix(CpuKernelMatrix):
    """Computes all values of an `implicit` matrix once, for many problems on the same rows.

    A mode is stored if it fits in `max_bytes` beside the lower ones. `byte_count` is their total.
    """

    def __init__(self, implicit: ImplicitKernelMatrix, max_bytes: float) -> None:
        super().__init__()
        self._implicit, self.precision_modes = implicit, implicit.precision_modes
        self._size = round_up(implicit.X.shape[0], implicit.lowest_precision_operator.lane_count)
        self._stored_modes, self.byte_count = set(), 0
        for mode in self.precision_modes:
            mode_bytes = self._size**2 * (4 if mode.startswith("float32") else 8)
            if self.byte_count + mode_bytes <= max_bytes:
                self._stored_modes.add(mode)
                self.byte_count += mode_bytes

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        return self._implicit.multiply_reference(source_indices, weights, query_indices)

    def _create_operator(self, mode: PrecisionMode) -> CpuKernelOperator:
        operator = self._implicit.get_operator(mode)
        if mode not in self._stored_modes:
            return operator
        K = allocate_aligned_array((self._size, self._size), operator.dtype)
        padded_indices = np.minimum(np.arange(self._size), self._implicit.X.shape[0] - 1)
        complete_gram_matrix(operator, padded_indices, K, EMPTY_INDICES)
        return replace(
            _build_lookup_operator(K, operator.error_amplification),
            is_translation_invariant=operator.is_translation_invariant,
            stored_term_count=operator.term_count,
        )


class PrecomputedKernelMatrix(CpuKernelMatrix):
    """The caller's square matrix K, which is not copied if it is contiguous in the mode's dtype."""

    def __init__(self, K: np.ndarray) -> None:
        super().__init__()
        self.K = K.T if K.flags.f_contiguous else K  # A kernel matrix is symmetric.
        self.precision_modes = ("float32", "float64") if K.dtype == np.float32 else ("float64",)

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        return weights @ self.K[np.ix_(source_indices, query_indices)]

    def _create_operator(self, mode: PrecisionMode) -> CpuKernelOperator:
        K = np.ascontiguousarray(self.K, mode)
        return _build_lookup_operator(K, np.abs(K.diagonal(), dtype=float))


def _build_lookup_operator(K: np.ndarray, error_amplification: np.ndarray) -> CpuKernelOperator:
    arrays = wrap_dense_rows(K, np.zeros(len(K), K.dtype))
    return CpuKernelOperator(KernelFormula(LOOKUP, POWER, 1, 0.0), arrays, 0, error_amplification)
