"""The compiled kernels, against NumPy in float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from stackcade.elm.activations import ACTIVATIONS
from stackcade.elm.layers import compute_preactivations
from stackcade.elm.linalg.gram import compute_gram_and_cross_products
from stackcade.elm.linalg.matmul import multiply_matrices

TOLERANCE = {np.float32: 1e-6, np.float64: 1e-14}
for_each_dtype = pytest.mark.parametrize("dtype", TOLERANCE)
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda B: np.repeat(B, 2, axis=1)[:, ::2],
}


@for_each_dtype
@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 300), st.integers(1, 300)),
    input_dtype=st.sampled_from([np.float32, np.float64, np.int8]),
    layout=st.sampled_from(list(LAYOUTS)),
    accumulate=st.booleans(),
)
@example(shape=(7, 2100, 131), input_dtype=np.float64, layout="columns", accumulate=False)
@example(shape=(7, 2100, 131), input_dtype=np.float32, layout="rows", accumulate=True)
def test_dense_product_matches_numpy(dtype, shape, input_dtype, layout, accumulate):
    rng, (output_count, input_count, width) = np.random.default_rng(0), shape
    A, bias = rng.random((output_count, input_count), dtype), rng.random(output_count, dtype)
    B = rng.uniform(-3, 3, (input_count, width))
    B[::3, : width * 3 // 4] = rng.integers(-1, 2, (len(B[::3]), 1))  # Constant in some panels.
    B = LAYOUTS[layout](B.astype(input_dtype))
    initial = rng.random((output_count, width), dtype)
    expected = A.astype(np.float64) @ B + (initial if accumulate else bias[:, None])
    result = (
        multiply_matrices(A, B, add_to=initial) if accumulate else multiply_matrices(A, B, bias)
    )
    assert result.dtype == dtype
    assert_allclose(
        initial if accumulate else result, expected, atol=TOLERANCE[dtype] * (1 + input_count)
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [5, slice(None)])
def test_non_finite_input_propagates_to_every_output(value, rows):
    B = np.zeros((64, 128))
    B[9, rows] = value
    assert not np.isfinite(multiply_matrices(np.zeros((64, 64), np.float32), B)[:, rows]).any()


@for_each_dtype
@settings(max_examples=20)
@given(shape=st.tuples(st.integers(1, 40), st.integers(1, 90), st.integers(1, 90)))
def test_sparse_products_match_dense_products(dtype, shape):
    rng, (node_count, row_count, column_count) = np.random.default_rng(0), shape
    densities = np.linspace(1, 0, column_count) ** 6
    W, X = (rng.random((n, column_count)) for n in (node_count, row_count))
    W = (W * (densities > W)).astype(dtype)
    X = X * (densities > X)
    bias = rng.random(node_count, dtype)
    expected = W @ X.T + bias[:, None]
    for operands in (sp.csr_array(W), X), (W, sp.csr_array(X)), map(sp.csr_array, (W, X)):
        assert_allclose(compute_preactivations(*operands, bias), expected, 10 * TOLERANCE[dtype])


@for_each_dtype
@settings(max_examples=30)
@given(
    node_count=st.integers(1, 260), row_count=st.integers(1, 2500), target_count=st.integers(0, 19)
)
def test_gram_and_cross_products_match_numpy(dtype, node_count, row_count, target_count):
    rng = np.random.default_rng(0)
    shapes = (node_count, row_count), node_count, (row_count, target_count), row_count
    H, centre, T, sqrt_weight = (rng.random(shape, np.float32) for shape in shapes)
    A = np.vstack([H - centre[:, None].astype(np.float64), np.ones(row_count)])
    weighted, atol = A * sqrt_weight * sqrt_weight, TOLERANCE[dtype] * row_count
    gram, cross = compute_gram_and_cross_products(H, centre.astype(dtype), T, sqrt_weight)
    assert_allclose(np.tril(gram), np.tril(weighted @ A.T), 0, atol)
    assert_allclose(cross, weighted @ T, 0, atol)


@for_each_dtype
@pytest.mark.parametrize("size", [0, 1, 64, 1001])
def test_sigmoid_matches_scipy_including_infinite_inputs(dtype, size):
    eta = np.append(np.linspace(-40, 40, size), [-np.inf, -1e30, 1e30, np.inf]).astype(dtype)[None]
    values = ACTIVATIONS["sigmoid"](eta, np.empty_like(eta))
    assert_allclose(values, expit(eta.astype(np.float64)), 0, TOLERANCE[dtype] / 5)
