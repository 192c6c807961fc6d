"""Sentinel values and epoch timestamps, for which distances from dot products lose all digits."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import clone

import stackcade.svm
from stackcade import CellSVC, CellSVR
from stackcade.inputs.nearest_neighbors import BruteForceIndex
from stackcade.svm.cascade.neighbours import KnnModel

CONTAINERS = [np.asarray, sp.csr_array]
EXTREME_VALUE_KINDS = ["1e12", "-3.4e38", "milliseconds", "nanoseconds"]


def insert_extreme_values(X, kind, rng):
    """Return X with a sentinel in 3% of its rows, or three distant timestamps as last column."""
    X = X.copy()
    if kind.endswith("seconds"):
        X[:, -1] = (1.7e12 + 3e10 * rng.integers(3, size=len(X))) * (1e6 if "nano" in kind else 1)
    else:
        rows = np.flatnonzero(rng.random(len(X)) < 0.03)
        X[rows, rng.integers(X.shape[1], size=len(rows))] = float(kind)
    return X


def make_sine_boundary_data(row_count, rng):
    """Return two classes in 20 features, which is too many for a k-d tree. Two are informative."""
    X = rng.normal(size=(row_count, 20)) * np.repeat([1, 0.02], [2, 18])
    return X, (np.sin(2 * X[:, 0]) > X[:, 1]).astype(int)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", EXTREME_VALUE_KINDS)
def test_nearest_neighbors_match_exact_distances(kind, container):
    rng = np.random.default_rng(0)
    X, y = make_sine_boundary_data(600, rng)
    X = insert_extreme_values(X, kind, rng)
    exact_distances = cdist(X[400:], X[:400], "sqeuclidean")
    rows, queries = container(X[:400]), container(X[400:])
    indices, distances = BruteForceIndex(rows).find_nearest_neighbors(queries, 3)
    np.testing.assert_allclose(distances, np.sort(exact_distances)[:, :3], rtol=1e-6)
    np.testing.assert_allclose(
        np.take_along_axis(exact_distances, indices, 1), distances, rtol=1e-6
    )
    labels = KnnModel(rows, y[:400], np.ones(400)).predict_labels(queries, 3, 2)
    has_close_neighbors = distances[:, -1] < 1e6
    np.testing.assert_array_equal(
        labels[has_close_neighbors],
        (y[exact_distances.argsort()[:, :3]].sum(1) > 1)[has_close_neighbors],
    )


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", EXTREME_VALUE_KINDS)
def test_extreme_values_preserve_cell_accuracy_and_sizes(kind, container):
    rng = np.random.default_rng(0)
    clean, y = make_sine_boundary_data(4000, rng)
    X = insert_extreme_values(clean, kind, rng)
    test_indices = 3000 + np.flatnonzero(np.abs(X[3000:, :-1]).max(axis=1) < 1e6)
    model = CellSVC(C=10, gamma=1, cell_size=100, random_state=0)
    expected = model.fit(clean[:3000], y[:3000]).score(clean[test_indices], y[test_indices])
    model.fit(container(X[:3000]), y[:3000])
    assert model.score(container(X[test_indices]), y[test_indices]) > expected - 0.02
    assert np.bincount(model.cells_.regions.find_nearest_cells(X[:3000])).max() < 300


@pytest.mark.parametrize("code", [1e12, -3.4e38])
def test_outlier_selected_as_centre_does_not_reduce_accuracy(code):
    X, y = make_sine_boundary_data(1500, np.random.default_rng(0))
    X_corrupted = X[:1000].copy()
    X_corrupted[::3, 5] = code
    model = CellSVC(C=10, gamma=1, cell_size=100, random_state=0).fit(X_corrupted, y[:1000])
    assert (model.cells_.regions.centres[:, 5] == code).any()
    clean = clone(model).fit(np.delete(X[:1000], np.s_[::3], 0), np.delete(y[:1000], np.s_[::3]))
    assert model.score(X[1000:], y[1000:]) > clean.score(X[1000:], y[1000:]) - 0.02


@pytest.mark.parametrize("estimator", [CellSVC, CellSVR])
def test_cells_accept_sparse_float32_with_outliers(estimator):
    X, y = make_sine_boundary_data(900, np.random.default_rng(0))
    X = X.astype(np.float32)
    X[::97, 0] = -9999
    model, sparse = estimator(gamma=1, cell_size=300, random_state=0), sp.csc_matrix(X)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(sparse, y).predict(sparse), expected, atol=0.01)


SVM_NAMES = [
    name for name in stackcade.svm.__all__ if hasattr(getattr(stackcade.svm, name), "predict")
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", SVM_NAMES)
def test_prediction_is_independent_of_batch(name, seed):
    rng, model = np.random.default_rng(seed), getattr(stackcade.svm, name)()
    options = {"gamma": 1, "cell_size": 60, "n_nodes": 3, "vote_threshold": 0.9, "random_state": 0}
    if name.endswith("CV"):
        options = {"random_state": 0}
    model.set_params(**{key: options[key] for key in options.keys() & model.get_params().keys()})
    X, y = make_sine_boundary_data(300, rng)
    X, container = (
        insert_extreme_values(X, EXTREME_VALUE_KINDS[seed], rng),
        CONTAINERS[seed % 3 == 1],
    )
    model.fit(container(X[:240]), y[:240])
    batch = X[240:]
    batch[::6, 0], batch[1::6, 3] = rng.choice([-9999, 1e12, -3.4e38], (2, 10))
    batch, order = container(batch), rng.permutation(60)[:25]
    for method_name in "predict", "decision_function":
        if predict := getattr(model, method_name, None):
            batch_results = predict(batch)
            single_results = np.concatenate([predict(batch[[row]]) for row in range(60)])
            np.testing.assert_allclose(single_results, batch_results, atol=1e-5)
            np.testing.assert_allclose(predict(batch[order]), batch_results[order], atol=1e-5)
