"""Truncated RBF sums against exact ones, and the row orderings that they use."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from stackcade import SVC, OneClassSVM
from stackcade.svm.backends.cpu.kernel_matrix import ImplicitKernelMatrix
from stackcade.svm.backends.cpu.spatial import ordering, pruned_rbf
from stackcade.svm.backends.cpu.spatial.truncated_operator import TruncatedKernelOperator
from stackcade.svm.decision_function import TruncatedDecisionFunction
from stackcade.svm.kernels import KernelSpec

ROUNDING_ERRORS = [("float32", 3e-5), ("differences", 1e-13)]


def make_mixed_rows(rng, row_count, column_count):
    """Return continuous columns, integer-valued columns and a constant one."""
    X = rng.normal(size=(row_count, column_count))
    X[:, 1::2], X[:, 2:3] = X[:, 1::2].round(), 7
    return X


def create_truncated_operator(X, gamma, mode):
    kernel_matrix = ImplicitKernelMatrix(KernelSpec("rbf", gamma, 0, 0), X)
    return TruncatedKernelOperator(kernel_matrix.get_operator(mode))


@pytest.mark.parametrize(("mode", "rounding_error"), ROUNDING_ERRORS)
@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 700), st.integers(1, 12)),
    gamma=st.sampled_from([0.01, 1, 30]),
    max_error=st.sampled_from([1e-12, 1e-3]),
    seed=st.integers(0, 99),
)
def test_truncation_error_is_within_max_error(mode, rounding_error, shape, gamma, max_error, seed):
    rng = np.random.default_rng(seed)
    X = make_mixed_rows(rng, *shape)
    sources, queries = (rng.integers(len(X), size=rng.integers(1, 700)) for _ in range(2))
    weights = rng.random(len(sources)) ** 8
    expected = weights @ np.exp(-gamma * cdist(X[sources], X[queries], "sqeuclidean"))
    actual = create_truncated_operator(X, gamma, mode).multiply(
        sources, weights, queries, max_error
    )
    np.testing.assert_allclose(
        actual, expected, rtol=rounding_error, atol=max_error + rounding_error
    )


def test_sums_include_every_batch_of_source_leaves():
    X = np.random.default_rng(0).random((300_000, 2))
    sources, queries = np.arange(len(X)), np.arange(40)
    expected = np.exp(-300 * cdist(X[queries], X, "sqeuclidean")).sum(axis=1)
    operator = create_truncated_operator(X, 300, "differences")
    actual = operator.multiply(sources, np.ones(len(X)), queries, 1e-6)
    np.testing.assert_allclose(actual, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("mode", "rounding_error"), ROUNDING_ERRORS)
def test_sums_with_shared_columns_are_independent_of_leaf_chunking(mode, rounding_error):
    rng = np.random.default_rng(0)
    X = np.zeros((4000, 64))
    X[:, :2], X[np.arange(len(X)), rng.integers(61, 64, len(X))] = rng.random((len(X), 2)), 1
    truncated = create_truncated_operator(X, 1, mode)
    query_indices = truncated.compute_kd_order(np.arange(len(X)))
    # The first sources' leaves mostly have one category each, and the other leaves mix them.
    source_indices = np.append(query_indices[::8], np.arange(200))
    sources = truncated.pack_sources(source_indices, np.ones((1, len(source_indices))), 1e-20)
    queries = truncated.pack_leaves(query_indices)
    leaf_count, scratch = len(queries.panels), pruned_rbf.LeafWorkspace.from_leaves(queries)
    sums, chunked_sums = np.zeros((2, 1, leaf_count * truncated.operator.lane_count))

    pruned_rbf.add_sums(sources, queries, 0, leaf_count, sums, scratch)
    for start in range(0, leaf_count, 5):
        stop = min(start + 5, leaf_count)
        pruned_rbf.add_sums(sources, queries, start, stop, chunked_sums, scratch)
    expected = np.exp(-cdist(X[source_indices], X[query_indices], "sqeuclidean")).sum(axis=0)
    np.testing.assert_allclose(sums[0, : len(X)], expected, rtol=rounding_error)
    np.testing.assert_array_equal(chunked_sums, sums)


def test_most_terms_are_pruned_when_gamma_is_large():
    X = np.random.default_rng(0).random((8000, 2))
    operator = create_truncated_operator(X, 3000, "float32")
    row_indices = operator.compute_kd_order(np.arange(len(X)))
    sources = operator.pack_sources(row_indices, np.ones((1, len(X))), 1e-8)
    queries = operator.pack_leaves(row_indices)
    computed_count = operator.add_sums(sources, queries, np.zeros((1, len(X))))
    assert 0 < computed_count < 0.1 * len(X) * len(queries.panels)


@settings(max_examples=25)
@given(
    row_count=st.integers(1, 20_000),
    leaf_size=st.sampled_from([1, 64, 500]),
    seed=st.integers(0, 99),
)
def test_orderings_are_permutations(row_count, leaf_size, seed):
    rng = np.random.default_rng(seed)
    X = make_mixed_rows(rng, 50, 4).astype(np.float32)
    X.flags.writeable = False
    row_indices = rng.integers(50, size=row_count)
    for order in (
        ordering.compute_kd_order(X, row_indices, leaf_size),
        ordering.compute_random_projection_order(X, row_indices, leaf_size, seed),
    ):
        np.testing.assert_array_equal(np.sort(order), np.arange(row_count))


@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_truncated_predictions_match_reference_for_single_rows_and_batches(n_classes):
    rng = np.random.default_rng(0)
    X, X_test = rng.random((3000, 3)), rng.uniform(-0.5, 1.5, (900, 3))
    estimator = (
        SVC(gamma=300, decision_function_shape="ovo")
        if n_classes > 1
        else OneClassSVM(gamma=300, nu=0.8)
    )
    model = estimator.fit(X, rng.integers(n_classes, size=len(X))).model_
    assert isinstance(model._decision_function, TruncatedDecisionFunction)
    sums = model.output_coef @ np.exp(-300 * cdist(model.vectors, X_test, "sqeuclidean"))
    np.testing.assert_allclose(
        model.compute_pairwise_decisions(X_test), sums.T + model.intercept, atol=1e-5
    )
    single_row_labels = [estimator.predict(row[None])[0] for row in X_test[:80]]
    assert single_row_labels == estimator.predict(X_test)[:80].tolist()
    if n_classes == 1:  # The scores keep their relative accuracy far from all support vectors.
        np.testing.assert_allclose(estimator.score_samples(X_test), sums[0], rtol=1e-2, atol=1e-14)
