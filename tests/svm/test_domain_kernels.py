"""The Laplacian, χ², cosine and Tanimoto kernels, in every kind of SVM estimator."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from reference_kernels import compute_kernel_matrix
from sklearn.base import clone

import stackcade
from stackcade import SVC, SVCCV, SVR, SVRCV, CascadeKNNClassifier, CascadeSVC, CellSVC
from stackcade.svm.kernels import BUILT_IN_KERNELS, LIBSVM_KERNELS
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS

DOMAIN_KERNELS = [name for name in BUILT_IN_KERNELS if name not in LIBSVM_KERNELS]
for_each_kernel = pytest.mark.parametrize("kernel", DOMAIN_KERNELS)


@pytest.fixture(scope="module")
def counts():
    """Counts in common and rare columns, with some zero rows, and three classes."""
    rng = np.random.default_rng(0)
    y = np.arange(900) % 3
    rates = np.geomspace(2, 0.003, 80) * rng.lognormal(0, 0.4, (3, 80))
    X = rng.poisson(rates[y]).astype(float)
    X[::150] = 0
    return X, y


def compute_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@for_each_kernel
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", SKLEARN_ESTIMATORS)
def test_model_matches_sklearn_with_precomputed_matrix(counts, name, convert, kernel):
    X, y = counts[0], counts[1] == 0
    model = getattr(stackcade, name)(kernel=kernel, tol=1e-4).fit(convert(X[:600]), y[:600])
    K = compute_kernel_matrix(X, X[:600], kernel, model.gamma_)
    expected = SKLEARN_ESTIMATORS[name](kernel="precomputed", tol=1e-5).fit(K[:600], y[:600])
    np.testing.assert_allclose(
        compute_scores(model, convert(X)), compute_scores(expected, K), atol=5e-3, rtol=5e-3
    )


@for_each_kernel
@pytest.mark.parametrize("C, tol", [(10, 1e-3), (1e3, 1e-7)])
def test_kkt_gap_holds_with_an_outlier(counts, compute_reference_kkt_gap, kernel, C, tol):
    X, y = counts[0].copy(), counts[1] == 0
    X[5, 3] = 1e20
    model = SVC(kernel=kernel, gamma=0.05, C=C, tol=tol).fit(X, y)
    assert compute_reference_kkt_gap(model, X, y) <= 1.25 * tol
    K = compute_kernel_matrix(X, model.support_vectors_, kernel, 0.05)
    expected = K @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=tol)


@for_each_kernel
@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_default_gamma_makes_model_invariant_to_scale(counts, kernel, factor):
    X, y = counts
    expected = SVC(kernel=kernel).fit(X, y == 0).decision_function(X)
    actual = SVC(kernel=kernel).fit(factor * X, y == 0).decision_function(factor * X)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_laplacian_kernel_is_invariant_to_large_offset(counts):
    X, y = counts[0], counts[1] == 0
    expected = SVC(kernel="laplacian").fit(X, y).decision_function(X)
    actual = SVC(kernel="laplacian").fit(X - 1e9, y).decision_function(X - 1e9)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "tanimoto"])
def test_dense_fingerprints_give_the_same_model_in_memory_and_sharded(kernel):
    rng = np.random.default_rng(0)
    X = (rng.random((500, 1024)) < np.geomspace(0.9, 1e-6, 1024)).astype(float)
    y = X @ rng.normal(size=1024) > X.mean(axis=0) @ rng.normal(size=1024)
    expected = SVC(kernel=kernel, gamma=0.02).fit(sp.csr_array(X), y).decision_function(X)
    model = SVC(kernel=kernel, gamma=0.02)
    model._n_shards = 2
    for rows in X, da.from_array(X, (250, -1)):
        np.testing.assert_allclose(model.fit(rows, y).decision_function(X), expected, atol=0.01)


@for_each_kernel
def test_sharded_fit_and_cascade_match_fit_in_memory(counts, kernel):
    X, y = counts
    expected = SVC(kernel=kernel).fit(X, y).predict(X)
    sharded = SVC(kernel=kernel)
    sharded._n_shards = 2
    sharded.fit(da.from_array(X, (300, -1)), y)
    cascade = CascadeSVC(kernel=kernel, n_nodes=2, max_passes=None, random_state=0).fit(X, y)
    assert np.mean(sharded.predict(X) == expected) >= 0.995
    assert np.mean(cascade.predict(X) == expected) >= 0.995


@for_each_kernel
@pytest.mark.parametrize(
    "model", [CellSVC(cell_size=300), CascadeKNNClassifier(n_nodes=2)], ids=repr
)
def test_approximate_classifiers_are_nearly_as_accurate(counts, model, kernel):
    X, y = counts
    expected = SVC(kernel=kernel).fit(X[:600], y[:600]).score(X[600:], y[600:])
    model = clone(model).set_params(kernel=kernel, random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) >= expected - 0.07


@pytest.mark.parametrize("kernel", [name for name in BUILT_IN_KERNELS if name != "rbf"])
@pytest.mark.parametrize("search_class, model_class", [(SVCCV, SVC), (SVRCV, SVR)])
def test_search_is_as_good_as_the_defaults(counts, search_class, model_class, kernel):
    X, y = counts[0], counts[1] == 0
    search = search_class(kernel=kernel, cv=2, random_state=0).fit(X[:240], y[:240])
    expected = model_class(kernel=kernel).fit(X[:240], y[:240]).score(X[240:], y[240:])
    assert search.best_estimator_.kernel == kernel
    assert ("gamma" in search.best_params_) == (kernel not in ("linear", "cosine", "tanimoto"))
    assert search.score(X[240:], y[240:]) >= expected - 0.05


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model_class", [SVC, SVCCV, CellSVC, CascadeSVC])
def test_chi2_kernel_rejects_negative_input(counts, model_class, convert):
    X, y = counts[0][:60], counts[1][:60]
    model, negative = model_class(kernel="chi2").fit(convert(X), y), X.copy()
    negative[7, 70] = -2
    for call in model.predict, lambda X: clone(model).fit(X, y):
        with pytest.raises(ValueError, match=r"kernel='chi2' needs non-negative X.* is -2"):
            call(convert(negative))


@for_each_kernel
def test_libsvm_and_sklearn_exports_reject_kernel_by_name(counts, kernel, tmp_path):
    X, y = counts[0][:60], counts[1][:60]
    model = SVC(kernel=kernel).fit(X, y)
    for call in (
        model.to_sklearn,
        lambda: stackcade.save_libsvm(model, tmp_path / "model"),
        lambda: CascadeSVC(kernel=kernel, solver="libsvm").fit(X, y),
    ):
        with pytest.raises(ValueError, match=f"does not support kernel='{kernel}'"):
            call()
