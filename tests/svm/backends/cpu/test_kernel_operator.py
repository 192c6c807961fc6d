"""`CpuKernelOperator` against each kernel's definition."""

from dataclasses import astuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from reference_kernels import compute_kernel_matrix
from sklearn.metrics.pairwise import pairwise_kernels

from stackcade.svm.backends.cpu.feature_transform import FeatureTransform
from stackcade.svm.backends.cpu.kernel_matrix import PrecomputedKernelMatrix
from stackcade.svm.backends.cpu.packing import pack_weight_matrix
from stackcade.svm.kernels import BUILT_IN_KERNELS, KernelSpec

TOLERANCES = {"float32": 1e-5, "float32 differences": 1e-5, "float64": 1e-13, "differences": 1e-13}


def make_rows(rng, row_count, column_count):
    """Return normal values, in columns whose density falls from 1 to 0."""
    shape = row_count, column_count
    return rng.normal(size=shape) * (rng.random(shape) < np.linspace(1, 0, column_count) ** 4)


def compute_reference_kernel(kernel, A, B):
    return compute_kernel_matrix(A, B, *astuple(kernel))


def select_kernel_name(name, mode):
    """Return `name`, or "rbf" if that kernel does not support `mode`."""
    is_supported = "differences" not in mode or (name, mode) == ("laplacian", "differences")
    return name if is_supported else "rbf"


def assert_operator_matches(operator, K, rng, tolerance):
    """Compare `compute_block` and `multiply` with K, on unsorted rows and repeated columns."""
    rows = rng.permutation(len(K))[: rng.integers(1, len(K) + 1)]
    columns = rng.integers(len(K), size=rng.integers(1, 150))
    expected = K[np.ix_(rows, columns)]
    block = operator.compute_block(rows, columns)
    assert block.dtype == operator.dtype
    np.testing.assert_allclose(block, expected, rtol=tolerance, atol=tolerance)

    weights = rng.normal(size=len(rows))
    np.testing.assert_allclose(
        operator.multiply(rows, weights, columns),
        weights @ expected,
        rtol=tolerance,
        atol=tolerance * np.abs(weights).sum(),
    )
    assert operator.multiply(rows[:0], weights[:0], columns).tolist() == [0] * len(columns)


@pytest.mark.parametrize("mode", TOLERANCES)
@settings(max_examples=60)
@given(
    name=st.sampled_from(BUILT_IN_KERNELS),
    row_count=st.integers(1, 150),
    column_count=st.integers(1, 200),
    degree=st.integers(0, 3),
    is_sparse=st.booleans(),
    seed=st.integers(0, 99),
)
def test_compute_block_and_multiply_match_reference_kernel(
    mode, name, row_count, column_count, degree, is_sparse, seed
):
    rng = np.random.default_rng(seed)
    column_count = 1 + column_count % 64 if mode == "float32 differences" else column_count
    X = make_rows(rng, row_count, column_count) / column_count**0.5
    kernel = KernelSpec(select_kernel_name(name, mode), 0.5, degree, 0.3)
    X = np.abs(X) if name == "chi2" else X
    K = compute_reference_kernel(kernel, X, X)
    X = sp.csr_array(X) if is_sparse else X
    operator = FeatureTransform.from_rows(kernel, X).create_operator(X, mode)
    assert_operator_matches(operator, K, rng, TOLERANCES[mode])


@pytest.mark.parametrize("mode", ["float32", "float64"])
@settings(max_examples=10)
@given(row_count=st.integers(1, 150), seed=st.integers(0, 99))
def test_compute_block_and_multiply_match_precomputed_matrix(mode, row_count, seed):
    rng = np.random.default_rng(seed)
    K = pairwise_kernels(rng.normal(size=(row_count, 3)), metric="rbf").astype(mode)
    assert_operator_matches(PrecomputedKernelMatrix(K).get_operator(mode), K, rng, TOLERANCES[mode])


@pytest.mark.parametrize("mode", TOLERANCES)
@settings(max_examples=80)
@given(
    name=st.sampled_from(BUILT_IN_KERNELS),
    shape=st.tuples(st.integers(1, 150), st.integers(1, 150), st.integers(1, 400)),
    degree=st.integers(0, 3),
    is_sparse=st.tuples(st.booleans(), st.booleans()),
    seed=st.integers(0, 99),
)
@example(name="rbf", shape=(70, 70, 4000), degree=1, is_sparse=(False, False), seed=0)
def test_multiply_packed_matches_reference_kernel_on_new_rows(
    mode, name, shape, degree, is_sparse, seed
):
    rng, tolerance = np.random.default_rng(seed), TOLERANCES[mode]
    source_count, query_count, column_count = shape
    column_count = 1 + column_count % 64 if mode == "float32 differences" else column_count
    A, B = make_rows(rng, source_count, column_count), make_rows(rng, query_count, column_count)
    kernel = KernelSpec(select_kernel_name(name, mode), 0.5 / column_count, degree, 0.3)
    A, B = (np.abs(A), np.abs(B)) if name == "chi2" else (A, B)
    expected = compute_reference_kernel(kernel, A, B)

    A, B = (sp.csr_array(X) if flag else X for X, flag in zip((A, B), is_sparse, strict=True))
    transform = FeatureTransform.from_rows(kernel, A)
    sources = transform.create_operator(A, mode).pack_sources(np.arange(source_count))
    query_operator = transform.create_operator(B, mode)

    def multiply(weights):
        packed = pack_weight_matrix(weights, query_operator.dtype)
        return query_operator.multiply_packed(
            sources, source_count, packed, weights.shape[0], np.arange(query_count)
        )

    identity = sp.eye_array(source_count, format="coo")
    np.testing.assert_allclose(multiply(identity), expected, rtol=tolerance, atol=tolerance)
    weights = sp.random_array((3, source_count), density=0.7, rng=rng)
    np.testing.assert_allclose(
        multiply(weights), weights @ expected, rtol=10 * tolerance, atol=10 * tolerance
    )


@pytest.mark.parametrize("name", BUILT_IN_KERNELS)
@pytest.mark.parametrize("dtype", [bool, np.float16, ">f8"])
def test_wide_dense_rows_with_few_nonzeros_are_evaluated_as_sparse(name, dtype):
    rng, kernel = np.random.default_rng(0), KernelSpec(name, 0.05, 2, 0.3)
    X = (rng.random((90, 1000)) < np.geomspace(0.2, 1e-4, 1000)).astype(dtype, order="F")
    operator = FeatureTransform.from_rows(kernel, X).create_operator(X, "float64")
    assert operator.column_count < 250
    K = compute_reference_kernel(kernel, X.astype(float), X.astype(float))
    assert_operator_matches(operator, K, rng, TOLERANCES["float64"])


def test_duplicate_sparse_entries_are_summed_without_modifying_input():
    X = sp.csr_array(([1.0, 2.0, 4.0], [0, 0, 1], [0, 2, 3]), (2, 2))
    transform = FeatureTransform.from_rows(KernelSpec("linear", 1.0, 1, 0.0), X)
    K = transform.create_operator(X, "float64").compute_padded_block(np.arange(2))
    assert K[:, :2].tolist() == [[9, 0], [0, 16]]
    assert X.nnz == 3
