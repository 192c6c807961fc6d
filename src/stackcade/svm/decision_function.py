"""Implementations of a model's decision function: Σᵢ βᵢ k(vᵢ, x) + intercept, for each output.

`SVMModel` selects one of them.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite
from sklearn.utils.extmath import safe_sparse_dot

from stackcade.inputs.partitions import Matrix
from stackcade.jit.simd import MIN_EXPONENT
from stackcade.svm.backends.cpu.feature_transform import FeatureTransform
from stackcade.svm.backends.cpu.kernel_operator import EMPTY_INDICES, CpuKernelOperator, sample_rows
from stackcade.svm.backends.cpu.packing import PackedSources, PackedWeights, pack_weight_matrix
from stackcade.svm.backends.cpu.spatial.truncated_operator import TruncatedKernelOperator
from stackcade.svm.kernels import KernelSpec, compute_inverse_lengths
from stackcade.svm.solver.precision_modes import PrecisionMode, get_highest_precision
from stackcade.utils.arrays import allocate_aligned_array, round_up

# A row whose kernel values or terms could exceed this is recomputed in float64.
_MAX_FLOAT32_MAGNITUDE = 1e30
# A sum is recomputed unless it is this many times the terms lost to underflow or truncation.
_UNDERFLOW_SAFETY_FACTOR = 1e3
# All rows are computed in float64 if the largest coefficient is outside this range.
_MIN_FLOAT32_COEF, _MAX_FLOAT32_COEF = 1e-15, 1e25
# Sparse primal weights are converted to a dense array of at most this many entries.
_MAX_DENSE_WEIGHT_ENTRIES = 2**22
# The limit on the sum of the truncated terms, relative to the largest coefficient or to 1.
_TRUNCATION_TOLERANCE = 1e-7
_SAMPLED_LEAF_COUNT = 8
# Measured costs of a term beside its columns: exact, truncated, and for each truncated weight.
_EXACT_TERM_FLOPS, _TRUNCATED_TERM_FLOPS, _WEIGHT_FLOPS = 45, 70, 12
# Truncation costs more than it saves unless this fraction of the kernel values is negligible.
_MIN_NEGLIGIBLE_FRACTION = 0.3

_PackedModel = tuple[PrecisionMode, PackedSources, PackedWeights]


class LinearDecisionFunction:
    """Computes w·x + intercept, from primal `weights` of shape (n_outputs, n_features).

    With `normalizes_rows`, x is first scaled to unit length.
    """

    def __init__(self, weights: Matrix, intercept: np.ndarray, normalizes_rows: bool) -> None:
        self._normalizes_rows = normalizes_rows
        is_small = sp.issparse(weights) and np.prod(weights.shape) <= _MAX_DENSE_WEIGHT_ENTRIES
        self._transposed_weights = (
            np.ascontiguousarray(weights.T.toarray()) if is_small else weights.T
        )
        self._intercept = intercept
        self._is_constant = sp.issparse(weights) and not weights.nnz

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return the decision values of X, of shape (n_outputs, n_rows)."""
        assert_all_finite(X, input_name="X")
        if self._is_constant:  # A LIBSVM file has no feature count for it, so accept any.
            return self._intercept[:, None].repeat(X.shape[0], axis=1)
        if self._normalizes_rows:
            X = X.astype(np.float64, copy=False)
        sums = safe_sparse_dot(X, self._transposed_weights, dense_output=True)
        if self._normalizes_rows:
            sums *= compute_inverse_lengths(X)[:, None]
        return np.add(sums.T, self._intercept[:, None], order="C")


class KernelDecisionFunction:
    """Computes all terms in precision `mode`, from `coef` of shape (n_outputs, n_vectors).

    Rows that could overflow or underflow in float32 are recomputed in float64. No row's result
    depends on the other rows.
    """

    def __init__(
        self,
        kernel: KernelSpec,
        vectors: Matrix,
        coef: sp.coo_array,
        intercept: np.ndarray,
        mode: PrecisionMode,
    ) -> None:
        self._vectors, self._coef, self._intercept = vectors, coef, intercept
        self.transform = FeatureTransform.from_rows(kernel, vectors)
        max_coef = np.abs(coef.data).max(initial=0.0)
        fits_float32 = _MIN_FLOAT32_COEF <= max_coef <= _MAX_FLOAT32_COEF
        self.precision = mode if fits_float32 else get_highest_precision(mode, "float64")
        self._max_float32_amplification = _MAX_FLOAT32_MAGNITUDE / max(1.0, max_coef)
        self._underflow_threshold = (
            _UNDERFLOW_SAFETY_FACTOR * 2 ** MIN_EXPONENT[32] * np.abs(coef.data).sum()
        )
        self._checked_outputs = (
            _select_checked_outputs(intercept, self._underflow_threshold)
            if kernel.decays_with_distance
            else EMPTY_INDICES
        )

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return the decision values of X, of shape (n_outputs, n_rows)."""
        sums, amplification = self._compute_sums(X, self._packed_model)
        if self._packed_model[0].startswith("float32"):
            recompute_mask = amplification > self._max_float32_amplification
            if len(self._checked_outputs):
                checked_sums = np.abs(sums[self._checked_outputs])
                recompute_mask |= (checked_sums < self._underflow_threshold).any(axis=0)
            if recompute_mask.any():
                float64_sums, _ = self._compute_sums(X[recompute_mask], self._packed_float64_model)
                sums[:, recompute_mask] = float64_sums
        return np.add(sums, self._intercept[:, None], order="C")

    def _compute_sums(self, X: Matrix, packed_model: _PackedModel) -> tuple[np.ndarray, np.ndarray]:
        """Return the decision values without intercepts, and each row's error amplification."""
        mode, sources, weights = packed_model
        output_count, vector_count = self._coef.shape
        operator = _convert_query_rows(self.transform, X, mode)
        sums = operator.multiply_packed(
            sources, vector_count, weights, output_count, np.arange(X.shape[0])
        )
        return sums, operator.error_amplification

    def _pack_model(self, mode: PrecisionMode) -> _PackedModel:
        """Pack the vectors and coefficients for `mode`, or for float64 if that is faster."""
        operator = self.transform.create_operator(self._vectors, mode)
        if operator.is_slower_than_float64:
            return self._pack_model("float64")
        sources = operator.pack_sources(np.arange(self._coef.shape[1]))
        return mode, sources, pack_weight_matrix(self._coef, operator.dtype)

    @cached_property
    def _packed_model(self) -> _PackedModel:
        return self._pack_model(self.precision)

    @cached_property
    def _packed_float64_model(self) -> _PackedModel:
        return self._pack_model("float64")


class ManyOutputDecisionFunction:
    """Replaces `KernelDecisionFunction` if the outputs of one padded panel would be too large.

    It stores the kernel matrix of the query rows in float64, and multiplies it by `coef`.
    """

    def __init__(
        self,
        kernel: KernelSpec,
        vectors: Matrix,
        coef: sp.coo_array,
        intercept: np.ndarray,
        mode: PrecisionMode,
    ) -> None:
        self._coef, self._intercept = coef.tocsr(), intercept
        self._mode = get_highest_precision(mode, "float64")
        self._transform = FeatureTransform.from_rows(kernel, vectors)
        operator = self._transform.create_operator(vectors, self._mode)
        self._packed_vectors = operator.pack_queries(np.arange(vectors.shape[0]))

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return the decision values of X, of shape (n_outputs, n_rows)."""
        operator = _convert_query_rows(self._transform, X, self._mode)
        K = allocate_aligned_array((X.shape[0], len(self._packed_vectors.row_indices)), np.float64)
        row_indices = np.arange(len(K))
        operator.store_rows(
            row_indices, self._packed_vectors, 0, row_indices * K.shape[1], K.ravel()
        )
        decisions = self._coef @ K[:, : self._coef.shape[1]].T
        decisions += self._intercept[:, None]
        return decisions


class TruncatedDecisionFunction:
    """Approximates `exact` for many low-dimensional RBF vectors, by omitting negligible terms.

    The omitted terms sum to at most `_TRUNCATION_TOLERANCE` times the largest coefficient. Which
    terms are omitted depends on the other query rows, and so does the rounding.

    `coef` has shape (n_weights, n_vectors), and the vectors form consecutive groups of
    `group_sizes`. `output_indices[g, w]` is the output to which row w of `coef` adds in group g.
    `is_faster` is whether this function is estimated to be faster than `exact`.
    """

    @staticmethod
    def may_be_faster(exact: KernelDecisionFunction, vectors: Matrix) -> bool:
        """Estimate from a sample, without a k-d sort, whether enough terms are negligible."""
        operator = exact.transform.create_operator(sample_rows(vectors), exact.precision)
        threshold = _TRUNCATION_TOLERANCE / vectors.shape[0]
        return operator.estimate_fraction_below(threshold) > _MIN_NEGLIGIBLE_FRACTION

    def __init__(
        self,
        exact: KernelDecisionFunction,
        vectors: Matrix,
        coef: np.ndarray,
        group_sizes: np.ndarray,
        output_indices: np.ndarray,
        intercept: np.ndarray,
    ) -> None:
        self._exact, self._intercept = exact, intercept
        operator = exact.transform.create_operator(vectors, exact.precision)
        truncated_operator = TruncatedKernelOperator(operator)
        max_error = _TRUNCATION_TOLERANCE * min(1.0, np.abs(coef).max())
        leaf_size = operator.lane_count
        # Each group is padded to a multiple of `leaf_size` with its last vector, at zero weight.
        padded_groups, is_unpadded = [], []
        for group in np.split(np.arange(coef.shape[1]), np.cumsum(group_sizes)[:-1]):
            slots = np.arange(round_up(len(group), leaf_size))
            sorted_group = group[truncated_operator.compute_kd_order(group)]
            padded_groups.append(sorted_group[np.minimum(slots, len(group) - 1)])
            is_unpadded.append(slots < len(group))
        order = np.concatenate(padded_groups)
        weights = coef[:, order] * np.concatenate(is_unpadded)
        sources = truncated_operator.pack_sources(order, weights, max_error / coef.shape[1])
        self._sources = sources._replace(
            group_starts=np.append(0, np.cumsum(-(-group_sizes // leaf_size))),
            sum_indices=np.array(output_indices, np.intp),
        )
        self._underflow_threshold = _UNDERFLOW_SAFETY_FACTOR * max_error
        self._checked_outputs = _select_checked_outputs(intercept, self._underflow_threshold)

        # Count the terms that remain per query row, with a sample of the vectors as queries.
        leaves = order.reshape(-1, leaf_size)
        sample = leaves[:: 1 + len(leaves) // _SAMPLED_LEAF_COUNT].ravel()
        sums = np.zeros((len(intercept), len(sample)))
        queries = truncated_operator.pack_leaves(sample)
        term_count = (
            truncated_operator.add_sums(self._sources, queries, sums) * leaf_size / len(sample)
        )
        # Only the columns that vary in a leaf cost time for each term. Zero weights do too.
        column_count = np.bitwise_count(queries.varying_columns.view(np.uint64)).mean()
        term_flops = 4 * column_count + _TRUNCATED_TERM_FLOPS + _WEIGHT_FLOPS * len(coef)
        exact_flops = operator.flops_per_value + _EXACT_TERM_FLOPS
        self.is_faster = term_count * term_flops < coef.shape[1] * exact_flops

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return the decision values of X, of shape (n_outputs, n_rows)."""
        operator = self._exact.transform.create_operator(X, self._exact.precision)
        sums = TruncatedKernelOperator(operator).multiply_packed(
            self._sources, len(self._intercept), np.arange(X.shape[0])
        )
        checked_sums = np.abs(sums[self._checked_outputs])
        recompute_mask = (checked_sums < self._underflow_threshold).any(axis=0)
        sums += self._intercept[:, None]
        if recompute_mask.any():
            sums[:, recompute_mask] = self._exact(X[recompute_mask])
        return sums


def _convert_query_rows(
    transform: FeatureTransform, X: Matrix, mode: PrecisionMode
) -> CpuKernelOperator:
    """Return the kernel operator of X. Raise ValueError if its kernel values would overflow."""
    operator = transform.create_operator(X, mode)
    if operator.error_amplification.max() == np.inf:
        raise ValueError(f"The {transform.kernel.name} kernel overflows on X. Scale X.")
    return operator


def _select_checked_outputs(intercept: np.ndarray, threshold: float) -> np.ndarray:
    """Return the indices of the outputs in which a sum below `threshold` must be recomputed.

    A row far from all support vectors has such a sum. It still ranks the rows if there is only one
    output, and it determines the label if the intercept is similarly small.
    """
    has_small_intercept = np.abs(intercept) < _UNDERFLOW_SAFETY_FACTOR * threshold
    return np.flatnonzero((len(intercept) == 1) | has_small_intercept)
