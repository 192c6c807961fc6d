"""`SVC`: agreement with scikit-learn, optimality, determinism and resource limits."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.preprocessing import scale

from stackcade import SVC


def to_dense(array):
    return array.toarray() if sp.issparse(array) else array


def compute_binary_kkt_gap(model, K, y, upper_bounds):
    """Compute a binary model's KKT gap from its definition, with the kernel matrix K."""
    y = np.where(y == model.classes_[1], 1, -1)
    beta = np.zeros(len(y))
    beta[model.support_] = to_dense(model.dual_coef_)[0]
    gradient = y - K @ beta
    return (
        gradient[beta < np.maximum(y * upper_bounds, 0)].max()
        - gradient[beta > np.minimum(y * upper_bounds, 0)].min()
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_attributes_and_scores_match_sklearn(kernel, n_classes, container):
    X, y = make_classification(
        150, 12, n_informative=6, n_redundant=0, n_classes=n_classes, random_state=1
    )
    X, weight = container(X), np.linspace(0.5, 2, len(y))
    params = {"kernel": kernel, "tol": 1e-9, "coef0": 1.0, "class_weight": {0: 2}}
    stackcade_model, sklearn_model = (cls(**params).fit(X, y, weight) for cls in (SVC, svm.SVC))

    for name in "support_", "n_support_", "classes_", "class_weight_", "shape_fit_":
        np.testing.assert_array_equal(getattr(stackcade_model, name), getattr(sklearn_model, name))
    for name in ["support_vectors_", "dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear"):
        assert sp.issparse(getattr(stackcade_model, name)) == sp.issparse(
            getattr(sklearn_model, name)
        )
        expected = to_dense(getattr(sklearn_model, name))
        np.testing.assert_allclose(to_dense(getattr(stackcade_model, name)), expected, atol=2e-3)
    for shape, break_ties in ("ovo", False), ("ovr", False), ("ovr", True):
        for model in stackcade_model, sklearn_model:
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        np.testing.assert_allclose(
            stackcade_model.decision_function(X), sklearn_model.decision_function(X), atol=1e-3
        )
        np.testing.assert_array_equal(stackcade_model.predict(X), sklearn_model.predict(X))


@settings(max_examples=30)
@given(
    kernel=st.sampled_from(["rbf", "linear", "poly", "sigmoid"]),
    row_count=st.integers(10, 1200),
    column_count=st.sampled_from([2, 10, 120]),
    C=st.sampled_from([0.01, 1, 10]),
    shrinking=st.booleans(),
    seed=st.integers(0, 99),
)
def test_kkt_gap_matches_reference_and_dual_objective_matches_libsvm(
    compute_dual_objective, kernel, row_count, column_count, C, shrinking, seed
):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(row_count, column_count)), rng.uniform(0.5, 2, row_count)
    y = X[:, 0] * X[:, 1] + X[:, 0] + rng.normal(size=row_count) / 3
    y = y > np.median(y)
    C /= 10 if kernel == "linear" else 1
    stackcade_model = SVC(kernel=kernel, C=C, shrinking=shrinking).fit(X, y, weight)
    K = pairwise_kernels(X, None, kernel, filter_params=True, gamma=stackcade_model.gamma_, coef0=0)

    assert stackcade_model.kkt_gap_ <= 1.001 * stackcade_model.tol
    assert max(compute_binary_kkt_gap(stackcade_model, K, y, C * weight), 0) == pytest.approx(
        stackcade_model.kkt_gap_, abs=2.5e-4
    )
    assert stackcade_model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)
    if kernel != "sigmoid":
        sklearn_model = svm.SVC(kernel=kernel, C=C).fit(X, y, weight)
        assert compute_dual_objective(stackcade_model, K) == pytest.approx(
            compute_dual_objective(sklearn_model, K), rel=1e-4
        )


@pytest.mark.parametrize("C", [1, 1000])
def test_many_small_classes_match_sklearn(C):
    X, y = make_classification(
        2600, 12, n_informative=10, n_classes=26, n_clusters_per_class=1, random_state=0
    )
    for rows in slice(600), slice(None):
        actual, expected = (cls(C=C).fit(X[rows], y[rows]).predict(X) for cls in (SVC, svm.SVC))
        assert np.mean(actual == expected) >= 0.998


@pytest.mark.parametrize("cache_size", [0.01, 8, 1000])
def test_model_is_independent_of_thread_count_and_cache_size(cache_size):
    X, y = make_classification(3000, 150, n_informative=20, n_classes=3, random_state=0)
    serial, parallel = (SVC(cache_size=cache_size, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(serial.dual_coef_, parallel.dual_coef_)
    np.testing.assert_allclose(serial.intercept_, SVC().fit(X, y).intercept_, atol=1e-3)


def test_concurrent_pairs_stay_within_cache_size():
    y = np.arange(9000) % 3
    X = np.random.default_rng(0).normal(size=(len(y), 100)) + 5 * np.eye(3, 100)[y]
    peak_mib = []
    SVC().fit(X, y)  # Compile before tracing starts.
    for cache_size in 1e-6, 9:
        tracemalloc.start()
        SVC(cache_size=cache_size, n_jobs=2).fit(X, y)
        peak_mib.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    assert peak_mib[1] - peak_mib[0] < 10


@pytest.mark.parametrize("params", [{"cache_size": np.int32(3000)}, {"max_iter": 10**20}])
def test_huge_cache_size_and_max_iter_do_not_overflow(params):
    X, y = make_classification(1500, 100, random_state=0)
    np.testing.assert_array_equal(SVC(**params).fit(X, y).dual_coef_, SVC().fit(X, y).dual_coef_)


def make_word_frequencies(rng, row_count):
    return (rng.random((row_count, 600)) < 2 / np.arange(2, 602)) * rng.random((row_count, 600))


def make_standardized_word_frequencies(rng, row_count):
    return scale(make_word_frequencies(rng, row_count)[:, :80])


def make_low_dimensional_features(rng, row_count):
    return rng.normal(size=(row_count, 3))


@pytest.mark.parametrize(
    ("make_features", "container", "params"),
    [
        (make_low_dimensional_features, np.asarray, {"C": 300}),
        (make_low_dimensional_features, np.asfortranarray, {"kernel": "linear"}),
        (make_standardized_word_frequencies, np.asarray, {"C": 3}),
        (make_word_frequencies, sp.csr_array, {"C": 30}),
        (make_word_frequencies, sp.csr_array, {"C": 30, "cache_size": 6}),
        (make_word_frequencies, sp.csr_array, {"kernel": "linear"}),
    ],
)
def test_multithreaded_binary_fit_is_deterministic_and_optimal(make_features, container, params):
    rng = np.random.default_rng(0)
    X = make_features(rng, 3001)
    y = X[:, 0] + X[:, 1] - X[:, 2] + rng.normal(size=len(X)) / 3 > 0.3
    serial, parallel = (SVC(n_jobs=n_jobs, **params).fit(container(X), y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(to_dense(serial.dual_coef_), to_dense(parallel.dual_coef_))
    K = pairwise_kernels(X, None, parallel.kernel, filter_params=True, gamma=parallel.gamma_)
    assert compute_binary_kkt_gap(parallel, K, y, parallel.C) <= 1.25 * parallel.tol


def test_large_c_with_small_gamma_reaches_libsvm_dual_objective(
    classification_data, compute_dual_objective
):
    X, y = classification_data[0][:600], classification_data[1][:600] == 0
    stackcade_model, sklearn_model = (cls(C=1e5, gamma=1e-3).fit(X, y) for cls in (SVC, svm.SVC))
    K = rbf_kernel(X, gamma=1e-3)
    assert compute_dual_objective(stackcade_model, K) >= compute_dual_objective(
        sklearn_model, K
    ) * (1 - 1e-7)
    assert compute_binary_kkt_gap(stackcade_model, K, y, 1e5) <= 1.01e-3


def test_kkt_gap_is_accurate_with_distant_cluster(classification_data):
    X, y = classification_data[0].copy(), classification_data[1] == 0
    X[:40] += 150
    model = SVC(gamma=0.1, C=1).fit(X, y)
    assert compute_binary_kkt_gap(model, rbf_kernel(X, gamma=0.1), y, 1) <= 1.5e-3


def test_unscaled_features_match_sklearn(classification_data):
    X, y = classification_data[0] * np.geomspace(1, 3000, 8) + 5000, classification_data[1]
    assert np.mean(SVC().fit(X, y).predict(X) == svm.SVC().fit(X, y).predict(X)) >= 0.999


def test_ill_conditioned_polynomial_kernel_terminates_with_warning():
    rng = np.random.default_rng(0)
    X, y = rng.normal(100, 1, size=(60, 1)), rng.integers(2, size=60)
    with pytest.warns(ConvergenceWarning, match="KKT gap"):
        model = SVC(kernel="poly", degree=4, C=100).fit(X, y)
    assert model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X)).all()


def test_unbounded_problem_raises(classification_data):
    with pytest.raises(ValueError, match="without bound"):
        SVC(kernel="sigmoid", C=np.inf).fit(*classification_data)


@pytest.mark.parametrize("row_count", [100, 1500])
def test_max_iter_stops_solver_with_warning(classification_data, row_count):
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=5).fit(
            classification_data[0][:row_count], classification_data[1][:row_count]
        )
    assert model.n_iter_.tolist() == [5, 5, 5]
    assert model.kkt_gap_ > model.tol


def test_tol_near_roundoff_is_met_and_smaller_tol_terminates(classification_data):
    assert SVC(tol=1e-12).fit(*classification_data).kkt_gap_ <= 1e-12
    with pytest.warns(ConvergenceWarning):
        assert SVC(tol=1e-20, C=100).fit(*classification_data).kkt_gap_ < 1e-10


def test_integer_weight_is_equivalent_to_repeating_the_row(classification_data):
    X, y = classification_data
    weight = 1 + np.arange(len(y)) % 2
    weighted = SVC(gamma=0.1, tol=1e-7).fit(X, y, weight)
    repeated = SVC(gamma=0.1, tol=1e-7).fit(X.repeat(weight, 0), y.repeat(weight))
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-5
    )


def test_hard_margin_fits_separable_data():
    X = np.random.default_rng(0).normal(size=(700, 2))
    y = X[:, 0] > 0
    X[y, 0] += 0.5
    assert SVC(C=np.inf).fit(X, y).score(X, y) == 1


def test_sklearn_default_parameters_work_in_calibrated_classifier_cv(classification_data):
    X, y = classification_data
    model = CalibratedClassifierCV(SVC(**svm.SVC().get_params()), ensemble=False).fit(X, y)
    assert np.mean(model.predict_proba(X).argmax(axis=1) == y) > 0.8
