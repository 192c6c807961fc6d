"""The five drop-in replacements for `sklearn.svm`, compared with scikit-learn's estimators."""

import doctest
import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler

import stackcade.svm
from stackcade.svm import SVC, SVR, CascadeSVC, NuSVC, patch_sklearn
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS

parametrize_drop_in_estimators = pytest.mark.parametrize("name", SKLEARN_ESTIMATORS)


def create_estimator_pair(name, **params):
    """Return the stackcade estimator and the scikit-learn estimator of this class name."""
    return getattr(stackcade.svm, name)(**params), SKLEARN_ESTIMATORS[name](**params)


def make_targets(name, X, y):
    return np.sin(X[:, 0]) + y / 2 if name.endswith("R") else y


def compute_scores(model, X):
    if hasattr(model, "decision_function_shape"):
        model.set_params(decision_function_shape="ovo")
    return getattr(model, "decision_function", model.predict)(X)


def to_dense(array):
    return array.toarray() if sp.issparse(array) else array


@parametrize_drop_in_estimators
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("row_count", "container"), [(150, sp.csr_matrix), (900, np.asarray)])
def test_scores_and_attributes_match_sklearn(
    classification_data, name, kernel, row_count, container
):
    X, y = (
        classification_data[0][:row_count] / 2 + 0.5,
        make_targets(name, *classification_data)[:row_count],
    )
    params = {"nu": 0.7} if name == "NuSVC" else {}
    stackcade_model, sklearn_model = create_estimator_pair(name, kernel=kernel, tol=1e-6, **params)
    for model in stackcade_model, sklearn_model:
        model.fit(container(X), y, np.linspace(0.5, 2, row_count))
    expected = compute_scores(sklearn_model, container(X))
    np.testing.assert_allclose(
        compute_scores(stackcade_model, container(X)), expected, atol=2e-3 * max(1, expected.std())
    )
    assert stackcade_model.predict(container(X)).dtype == sklearn_model.predict(container(X)).dtype
    assert len(np.setxor1d(stackcade_model.support_, sklearn_model.support_)) <= 2
    for attribute in [
        "support_",
        "n_support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "n_iter_",
    ]:
        actual, expected = getattr(stackcade_model, attribute), getattr(sklearn_model, attribute)
        assert (type(actual), np.ndim(actual)) == (type(expected), np.ndim(expected)), attribute
        assert np.asarray(to_dense(actual)).dtype.kind == np.asarray(to_dense(expected)).dtype.kind


@parametrize_drop_in_estimators
def test_parameters_and_defaults_match_sklearn(name):
    actual, expected = (model.get_params() for model in create_estimator_pair(name))
    ignored = {"cache_size": expected["cache_size"], "n_jobs": None}
    if "probability" in expected:
        ignored["probability"] = expected["probability"]
    assert actual | ignored == expected | ignored


@parametrize_drop_in_estimators
@pytest.mark.parametrize("row_count", [100, 900])
def test_precomputed_and_callable_kernels_match_built_in_kernel(
    classification_data, name, row_count
):
    X = classification_data[0][:row_count]
    y = make_targets(name, *classification_data)[:row_count]
    X_test = classification_data[0][-50:]
    weight = np.arange(row_count) % 7
    estimator_class = getattr(stackcade.svm, name)
    expected = compute_scores(estimator_class(gamma=0.1, tol=1e-6).fit(X, y, weight), X_test)
    for dtype, order in (np.float64, "C"), (np.float32, "F"):
        K = rbf_kernel(X, gamma=0.1).astype(dtype, order)
        model = estimator_class(kernel="precomputed", tol=1e-6).fit(K, y, weight)
        np.testing.assert_allclose(
            compute_scores(model, rbf_kernel(X_test, X, 0.1)), expected, atol=1e-3
        )
    model = estimator_class(kernel=lambda A, B: rbf_kernel(A, B, 0.1), tol=1e-6).fit(X, y, weight)
    np.testing.assert_allclose(compute_scores(model, X_test), expected, atol=1e-3)


def test_precomputed_matrix_is_not_copied_and_can_be_cross_validated(classification_data):
    K, y = rbf_kernel(classification_data[0], gamma=0.1), classification_data[1] == 0
    model = SVC(kernel="precomputed").fit(K, y)
    tracemalloc.start()
    model.fit(K, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < K.nbytes * 0.75
    assert cross_val_score(model, K, y, cv=2).min() > 0.8


def test_callable_kernel_accepts_strings():
    def count_common_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    model = SVC(kernel=count_common_letters).fit(
        ["aab", "abb", "xxy", "xyz"], ["ab", "ab", "xy", "xy"]
    )
    assert model.predict(["ba", "zy"]).tolist() == ["ab", "xy"]


def test_infeasible_nu_error_reports_maximum_feasible_nu():
    with pytest.raises(ValueError, match=r"infeasible.*0\.2,"):
        NuSVC(nu=0.5).fit(np.arange(10)[:, None], np.arange(10) < 1)


def test_balanced_class_weight_with_sample_weight_matches_sklearn(classification_data):
    X, y = classification_data
    weight = np.where(y == 0, 5.0, 1.0) * (np.arange(len(y)) % 3 > 0)
    stackcade_model, sklearn_model = (
        model.fit(X, y, weight) for model in create_estimator_pair("SVC", class_weight="balanced")
    )
    np.testing.assert_allclose(stackcade_model.class_weight_, sklearn_model.class_weight_)
    assert stackcade_model.gamma_ == pytest.approx(1 / (X.shape[1] * X.var()))
    assert np.mean(stackcade_model.predict(X) == sklearn_model.predict(X)) > 0.998


def test_regressor_works_in_sklearn_meta_estimators(classification_data):
    X = classification_data[0][:400]
    Y = np.column_stack([1e6 * X[:, 0], X[:, 1] ** 2])
    model = MultiOutputRegressor(
        TransformedTargetRegressor(SVR(C=10), transformer=StandardScaler())
    )
    assert model.fit(X, Y).score(X, Y) > 0.9


def test_patch_sklearn_is_reverted_and_does_not_affect_libsvm_solver(classification_data):
    with patch_sklearn():
        assert all(
            getattr(sklearn.svm, name) is getattr(stackcade, name) for name in SKLEARN_ESTIMATORS
        )
        cascade = CascadeSVC(solver="libsvm", n_nodes=2, max_passes=1).fit(*classification_data)
    assert type(cascade.model_.estimator) is sklearn.svm.SVC is SKLEARN_ESTIMATORS["SVC"]


@pytest.mark.parametrize(
    "name", [*SKLEARN_ESTIMATORS, "CascadeSVC", "CascadeKNNClassifier", "CellSVC", "CellSVR"]
)
def test_docstring_describes_every_parameter_and_has_passing_example(name):
    estimator = getattr(stackcade.svm, name)
    for parameter, default in estimator().get_params().items():
        header = rf"^{parameter} : .*, default={re.escape(repr(default))}$"
        assert re.search(header, estimator.__doc__, re.MULTILINE), parameter
    test = doctest.DocTestParser().get_doctest(estimator.__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > failed == 0
