"""Converting X for the microkernel: centring, scaling, and separating the sparse columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Matrix
from stackcade.jit import simd
from stackcade.jit.decorators import jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.parallel.thread_pool import parallel_for
from stackcade.svm.backends.cpu.kernel_operator import (
    EMPTY_INDICES,
    SCALAR_FLOPS,
    CpuKernelOperator,
    sample_rows,
    wrap_dense_rows,
)
from stackcade.svm.backends.cpu.microkernel import (
    CHI2_DISTANCE,
    DOT_PRODUCT,
    EXP2,
    MANHATTAN_DISTANCE,
    POWER,
    SQUARED_DISTANCE,
    TANH,
    TANIMOTO,
    KernelFormula,
)
from stackcade.svm.kernels import (
    KernelSpec,
    Metric,
    ScalarFunction,
    check_finite_norms,
    invert_squared_lengths,
)
from stackcade.svm.solver.precision_modes import PRECISION_MODES, PrecisionMode
from stackcade.utils.arrays import (
    as_readonly_array,
    get_readonly_sparse_arrays,
    sum_duplicate_entries,
)

# A column of sparse input is cheaper to evaluate as a dense one if it has at least this density.
_MIN_DENSE_FRACTION = 1 / 16
# Dense input is treated as sparse if this many columns, and this fraction of all, are below that.
_MIN_SPARSE_COLUMNS, _MIN_SPARSE_COLUMN_FRACTION = 512, 0.75
# Sparse columns are always evaluated by dot products, which cancel if the values are large. So up
# to this many columns with a scaled value above this limit are stored densely too.
_MAX_LARGE_VALUE_COLUMNS, _LARGE_VALUE = 256, 1e3
# Up to this many columns, `spatial` can evaluate the RBF kernel, from squared differences.
_MAX_LOW_DIMENSIONAL_COLUMNS = 64
_ENTRIES_PER_CHUNK = 2**16

# The microkernel's metric and function for each kernel definition.
_FORMULA_CODES = {
    (Metric.DOT_PRODUCT, ScalarFunction.IDENTITY): (DOT_PRODUCT, POWER),
    (Metric.DOT_PRODUCT, ScalarFunction.POWER): (DOT_PRODUCT, POWER),
    (Metric.DOT_PRODUCT, ScalarFunction.TANH): (DOT_PRODUCT, TANH),
    (Metric.COSINE_SIMILARITY, ScalarFunction.IDENTITY): (DOT_PRODUCT, POWER),
    (Metric.TANIMOTO_SIMILARITY, ScalarFunction.IDENTITY): (DOT_PRODUCT, TANIMOTO),
    (Metric.SQUARED_DISTANCE, ScalarFunction.EXPONENTIAL): (DOT_PRODUCT, EXP2),
    (Metric.MANHATTAN_DISTANCE, ScalarFunction.EXPONENTIAL): (MANHATTAN_DISTANCE, EXP2),
    (Metric.CHI2_DISTANCE, ScalarFunction.EXPONENTIAL): (CHI2_DISTANCE, EXP2),
}


def build_formula(kernel: KernelSpec, *, uses_original_rows: bool) -> KernelFormula:
    """Return the formula of `kernel` on transformed rows, or for a distance, on the original."""
    if (codes := _FORMULA_CODES.get((kernel.metric, kernel.function))) is None:
        raise NotImplementedError(f"The CPU backend has no formula for kernel={kernel.name!r}.")
    (metric, function), factor = codes, -1 / kernel.norm_order
    if uses_original_rows:
        metric, factor = max(metric, SQUARED_DISTANCE), factor * kernel.scale**kernel.norm_order
    return KernelFormula(metric, function, kernel.power, factor)


def get_precision_modes(kernel: KernelSpec, X: Matrix) -> tuple[PrecisionMode, ...]:
    """Return the modes in which `kernel` can be evaluated on X, from the lowest to the highest."""
    if is_low_dimensional_rbf(kernel, X):
        return PRECISION_MODES
    if kernel.is_translation_invariant:
        return "float32", "float64", "differences"
    return "float32", "float64"


def convert_to_squared_distances(operator: CpuKernelOperator) -> CpuKernelOperator:
    """Return an operator that evaluates the same low-dimensional rows by squared differences.

    Its error grows with a row's norm, whereas that of dot products grows with the squared norm.
    """
    return replace(
        operator,
        formula=operator.formula._replace(metric=SQUARED_DISTANCE),
        arrays=operator.arrays._replace(offsets=np.zeros_like(operator.arrays.offsets)),
        error_amplification=np.sqrt(operator.error_amplification),
    )


@dataclass(frozen=True)
class FeatureTransform:
    """The map x ↦ kernel.scale·(x − centre), and the split into dense and sparse columns.

    `centre` has an entry for each dense column. For sparse input, `columns` holds the sorted
    indices of the columns in use, and `is_dense` marks those that are stored densely. Both are None
    for dense input unless it is wide and mostly zero, and for low-dimensional RBF input.
    """

    kernel: KernelSpec
    centre: np.ndarray
    columns: np.ndarray | None = None
    is_dense: np.ndarray | None = None

    @classmethod
    def from_rows(
        cls, kernel: KernelSpec, X: Matrix, *, sums_to_zero: bool = False
    ) -> FeatureTransform:
        """Fit the transform to X, centring the rows where the kernel allows, which saves precision.

        A linear kernel allows it if the coefficients' sum is zero: only the intercept then changes.
        """
        can_centre = kernel.is_translation_invariant or (kernel.is_linear and sums_to_zero)
        X = compress_if_mostly_zero(X)
        sample, columns, is_dense = sample_rows(X), None, None
        if sp.issparse(X) and is_low_dimensional_rbf(kernel, X):
            sample = sample.toarray()
        elif sp.issparse(X):
            columns, is_dense = _classify_columns(X, kernel.scale)
            uncentred = cls(kernel, np.zeros(is_dense.sum()), columns, is_dense)
            sample = uncentred._split_columns(sample)[0]
        # The median is robust to outliers, and it maps a value that most rows have to zero, which
        # the microkernel skips.
        median = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        return cls(kernel, median if can_centre else np.zeros_like(median), columns, is_dense)

    def get_origin(self, n_features: int) -> np.ndarray:
        """Return the point that is mapped to zero, of shape (n_features,)."""
        origin = np.zeros(n_features)
        origin[slice(None) if self.columns is None else self.columns[self.is_dense]] = self.centre
        return origin

    def create_operator(self, X: Matrix, mode: PrecisionMode) -> CpuKernelOperator:
        """Return the operator on the rows of X. Raise ValueError for invalid values."""
        if mode == "float32 differences":
            return convert_to_squared_distances(self.create_operator(X, "float32"))
        kernel, keep_original = self.kernel, mode == "differences"
        kernel.check_domain(X)
        formula = build_formula(kernel, uses_original_rows=keep_original)
        dtype = np.float32 if mode == "float32" else np.float64
        with np.errstate(over="ignore", invalid="ignore"):
            dense_input, (starts, columns, values), sparse_norms = (
                (X, (EMPTY_INDICES, EMPTY_INDICES, np.empty(0)), np.zeros(X.shape[0]))
                if self.columns is None
                else self._split_columns(X)
            )
            dense, norms = self._transform_dense_columns(dense_input, dtype, keep_original)
            norms += sparse_norms
            check_finite_norms(norms, X)
            if kernel.normalizes_rows:
                factors = invert_squared_lengths(norms)
                dense *= factors[:, None]
                values *= np.repeat(factors, np.diff(starts)) if len(values) else 1
                norms = np.ones(len(norms))
            # A distance covers the dense columns itself, so its offsets are for the others alone.
            offsets = kernel.compute_offsets(
                norms if formula.metric == DOT_PRODUCT else sparse_norms
            )
            arrays = wrap_dense_rows(dense, offsets.astype(dtype))
            if self._sparse_column_count:
                arrays = arrays._replace(
                    sparse_starts=starts,
                    sparse_columns=columns,
                    sparse_values=values.astype(dtype, copy=False),
                )
        return CpuKernelOperator(
            formula,
            arrays,
            self._sparse_column_count,
            kernel.estimate_error_amplification(sparse_norms if keep_original else norms),
            kernel.has_primal_weights,
            is_low_dimensional_rbf(kernel, X),
            kernel.is_translation_invariant,
        )

    def _transform_dense_columns(
        self, X: Matrix, dtype: type, keep_original: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the transformed rows in `dtype`, and their norms as `KernelSpec` defines them.

        With `keep_original`, the rows are returned untransformed, but the norms are the same. X is
        converted in chunks, so that no float64 copy of it is made.
        """
        dense, norms = np.empty(X.shape, dtype), np.empty(X.shape[0])
        chunk_size, scale = 1 + _ENTRIES_PER_CHUNK // max(1, X.shape[1]), self.kernel.scale

        def convert_chunks(start_chunk: int, stop_chunk: int) -> None:
            for start in range(start_chunk * chunk_size, stop_chunk * chunk_size, chunk_size):
                rows = slice(start, start + chunk_size)
                original = X[rows].toarray() if sp.issparse(X) else X[rows]
                _transform_rows(
                    as_readonly_array(original, np.float64),
                    as_readonly_array(self.centre),
                    scale,
                    self.kernel.norm_order,
                    dense[rows],
                    norms[rows],
                )
                if keep_original:
                    dense[rows] = original

        parallel_for(convert_chunks, -(-len(dense) // chunk_size), SCALAR_FLOPS * dense.size)
        return dense, norms

    def _split_columns(self, X: Matrix) -> tuple[np.ndarray, tuple, np.ndarray]:
        """Return the dense columns, the scaled sparse columns as CSR arrays, and the norms.

        The norms are over the sparse columns and over those that are not in `columns`.
        """
        X = sum_duplicate_entries(X) if sp.issparse(X) else _convert_to_csr(X)
        dense, norms = np.zeros((X.shape[0], len(self.centre))), np.zeros(X.shape[0])
        starts = np.zeros(X.shape[0] + 1, np.intp)
        columns, values = np.empty(X.nnz, np.intp), np.empty(X.nnz)
        _scatter_entries(
            get_readonly_sparse_arrays(X, np.float64),
            self.columns,
            self._output_indices,
            self.kernel.scale,
            self.kernel.norm_order,
            dense,
            (starts, columns, values),
            norms,
        )
        return dense, (starts, columns[: starts[-1]], values[: starts[-1]]), norms

    @cached_property
    def _output_indices(self) -> np.ndarray:
        """For each of `columns`: 0, 1, ... if it is dense, and −1, −2, ... if it is sparse."""
        assert self.is_dense is not None
        return np.where(self.is_dense, np.cumsum(self.is_dense) - 1, -np.cumsum(~self.is_dense))

    @property
    def _sparse_column_count(self) -> int:
        return 0 if self.columns is None else len(self.columns) - len(self.centre)


def is_low_dimensional_rbf(kernel: KernelSpec, X: Matrix) -> bool:
    """Return whether the `spatial` package can evaluate `kernel` on X."""
    return kernel.has_cutoff and X.shape[1] <= _MAX_LOW_DIMENSIONAL_COLUMNS


def compress_if_mostly_zero(X: Matrix) -> Matrix:
    """Return X as CSR if it is dense but cheaper to evaluate as sparse, as fingerprints are."""
    if sp.issparse(X) or X.shape[1] < _MIN_SPARSE_COLUMNS:
        return X
    sparse_count = np.count_nonzero((sample_rows(X) != 0).mean(axis=0) < _MIN_DENSE_FRACTION)
    min_count = max(_MIN_SPARSE_COLUMNS, _MIN_SPARSE_COLUMN_FRACTION * X.shape[1])
    return _convert_to_csr(X) if sparse_count >= min_count else X


def _convert_to_csr(X: np.ndarray) -> sp.csr_array:
    """Return X in float64. Unlike SciPy's conversion, this takes any dtype, and is vectorized."""
    rows, columns = np.divmod(np.flatnonzero(X != 0), X.shape[1])
    row_starts = np.searchsorted(rows, np.arange(len(X) + 1))
    return sp.csr_array((X[rows, columns].astype(np.float64), columns, row_starts), X.shape)


def _classify_columns(X: Matrix, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the columns in use, and a mask of those to store densely.

    If at least half are in use, all are listed, so that finding a column needs no search.
    """
    columns, counts = np.unique(X.indices, return_counts=True)
    if X.shape[1] <= 2 * len(columns):
        columns, counts = np.arange(X.shape[1]), np.bincount(X.indices, minlength=X.shape[1])
    is_dense = counts >= _MIN_DENSE_FRACTION * X.shape[0]
    large = EMPTY_INDICES if not scale else np.flatnonzero(np.abs(X.data) > _LARGE_VALUE / scale)
    # The column of each large entry, in decreasing order of magnitude.
    large_columns = X.indices[large[np.argsort(-np.abs(X.data[large]), kind="stable")]]
    first_occurrences = np.sort(np.unique(large_columns, return_index=True)[1])
    selected = large_columns[first_occurrences[:_MAX_LARGE_VALUE_COLUMNS]]
    is_dense[np.searchsorted(columns, selected)] = True
    return columns.astype(np.intp), is_dense


@jit_no_alloc
def _transform_rows(
    X: np.ndarray,
    centre: np.ndarray,
    scale: float,
    norm_order: int,
    out: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Write scale·(X − centre) to `out`, and the norms of its rows before rounding to `norms`."""
    optimize_for_size()
    lane_count, column_count = simd.get_lane_count(X), X.shape[1]
    vector_stop = column_count - column_count % lane_count
    scales = simd.broadcast_scalar(X, scale)
    for i in range(len(X)):
        zero = totals = simd.broadcast_scalar(X, 0.0)
        for k in range(0, vector_stop, lane_count):
            x = simd.subtract(
                simd.load_vector(X, i * column_count + k), simd.load_vector(centre, k)
            )
            x = simd.multiply(x, scales)
            simd.store_vector(out, i * column_count + k, x)
            if norm_order == 2:
                totals = simd.multiply_add(x, x, totals)
            else:
                totals = simd.add_absolute_difference(totals, x, zero)
        norm = simd.reduce_sum(totals)
        for k in range(vector_stop, column_count):
            out[i, k] = value = (X[i, k] - centre[k]) * scale
            norm += value * value if norm_order == 2 else abs(value)
        norms[i] = norm


@jit_no_alloc
def _scatter_entries(
    csr_input: tuple,
    columns: np.ndarray,
    output_indices: np.ndarray,
    scale: float,
    norm_order: int,
    dense: np.ndarray,
    csr_output: tuple,
    norms: np.ndarray,
) -> None:
    """Copy each entry of `csr_input` to `dense` or `csr_output`, as `_split_columns` describes.

    The time is proportional to the number of entries, and not to the number of columns.
    """
    optimize_for_size()
    starts, indices, values = csr_input
    output_starts, output_columns, output_values = csr_output
    count, unused_count = 0, columns[-1] + 1 - len(columns) if len(columns) else 0
    for row in range(len(dense)):
        for entry in range(starts[row], starts[row + 1]):
            # A column's index in `columns` is below its index in X by at most `unused_count`.
            index = max(0, min(indices[entry] - unused_count, len(columns) - 1))
            length = min(unused_count + 1, len(columns) - index)
            while length > 1:  # Branchless binary search.
                index += length // 2 * (columns[index + length // 2] <= indices[entry])
                length -= length // 2
            is_listed = length > 0 and columns[index] == indices[entry]
            if is_listed and output_indices[index] >= 0:
                dense[row, output_indices[index]] = values[entry]
                continue
            scaled_value = scale * values[entry]
            norms[row] += scaled_value**2 if norm_order == 2 else abs(scaled_value)
            if is_listed:
                output_columns[count] = -1 - output_indices[index]
                output_values[count] = scaled_value
                count += 1
        output_starts[row + 1] = count
