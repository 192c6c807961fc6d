"""Callable kernels, which are evaluated in blocks where that cannot change their values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

import stackcade
from stackcade import SVC
from stackcade.svm.backends import callable_kernel
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS

ROW_COUNT = 700


class RecordingKernel:
    """The RBF kernel with `gamma="auto"`. It records the shape of each result."""

    def __init__(self):
        self.shapes = []

    def __call__(self, A, B):
        self.shapes.append((K := rbf_kernel(A, B)).shape)
        return K


def compute_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.fixture
def data(classification_data):
    return classification_data[0][:ROW_COUNT], classification_data[1][:ROW_COUNT]


@pytest.mark.parametrize("cache_size", [0.5, 100])
@pytest.mark.parametrize(
    "name", [*SKLEARN_ESTIMATORS, "QuantileSVR", "OneVsRestSVC", "MultiOutputSVR"]
)
def test_blocks_give_the_model_of_the_built_in_kernel(data, name, cache_size, monkeypatch):
    monkeypatch.setattr(callable_kernel, "_VALUES_PER_CALL", 100 * ROW_COUNT)
    X, y = data[0], data[1] == 0 if name in ("SVC", "NuSVC") else data[1]
    kernel, model_class = RecordingKernel(), getattr(stackcade, name)
    model = model_class(kernel=kernel, cache_size=cache_size, tol=1e-5).fit(X, y)
    expected = model_class(gamma="auto", tol=1e-5).fit(X, y)
    np.testing.assert_allclose(compute_scores(model, X), compute_scores(expected, X), atol=1e-3)
    assert max(rows * columns for rows, columns in kernel.shapes) < 0.6 * ROW_COUNT**2


@pytest.mark.parametrize("convert", [sp.coo_array, pd.DataFrame, np.ndarray.tolist])
def test_blocks_are_taken_from_any_collection(data, convert):
    X, y = data
    parameters = {"probability": True, "random_state": 0}
    model = SVC(kernel=rbf_kernel, cache_size=0.5, **parameters).fit(convert(X), y)
    expected = SVC(gamma="auto", **parameters).fit(X, y).predict_proba(X)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(restored.predict_proba(convert(X)), expected, atol=0.02)


def test_prediction_requests_only_support_vectors(data):
    model = SVC(kernel=(kernel := RecordingKernel())).fit(*data)
    kernel.shapes.clear()
    model.predict(data[0][:9])
    assert kernel.shapes == [(9, len(model.support_))]
    assert len(model.support_) < ROW_COUNT


@pytest.mark.parametrize(
    "kind", ["ignores an argument", "takes statistics", "scales by first", "tests identity"]
)
def test_kernel_that_needs_all_rows_matches_sklearn(data, kind):
    X, y = data[0], data[1] == 0
    kernel = {
        "ignores an argument": lambda A, _: rbf_kernel(A, X),
        "takes statistics": lambda A, B: rbf_kernel(A, B, 0.1 / B.var()),
        "scales by first": lambda A, B: rbf_kernel(A, B) / np.abs(A).max(),
        "tests identity": lambda A, B: rbf_kernel(A, B) + (np.eye(len(A)) if A is B else 0),
    }[kind]
    expected = SKLEARN_ESTIMATORS["SVC"](kernel=kernel).fit(X, y).decision_function(X[:50])
    actual = SVC(kernel=kernel, cache_size=0.5).fit(X, y).decision_function(X[:50])
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_missing_kernel_value_raises(data):
    with pytest.raises(ValueError, match="callable kernel's result contains NaN"):
        SVC(kernel=lambda A, B: np.nan * rbf_kernel(A, B)).fit(*data)


@given(seed=st.integers(0, 99), slot_count=st.integers(0, 40))
def test_cached_products_match_the_matrix(seed, slot_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 2))
    matrix = callable_kernel.CallableKernelMatrix(np.inner, X, 8 * 30 * slot_count)
    for queries in [np.arange(30)] * 3 + [rng.integers(30, size=20)] * 3:
        sources = rng.integers(30, size=rng.integers(25))
        weights = rng.normal(size=len(sources))
        expected = X[queries] @ X[sources].T @ weights
        np.testing.assert_allclose(matrix.multiply(sources, weights, queries), expected, atol=1e-12)
