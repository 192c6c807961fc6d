"""Behaviour that all SVM estimators have in common."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import stackcade
from stackcade import SVC, CascadeKNNClassifier, CascadeSVC, CellSVC, CellSVR, NuSVC
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS

EXPECTED_WEIGHT_CHECK_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "scikit-learn's SVC also fails this check"
    for kind in ("dense", "sparse")
}


# `cell_size` is small, so that the checks' small data sets span several cells.
@pytest.mark.parametrize(
    "model",
    [
        *(getattr(stackcade, name)() for name in SKLEARN_ESTIMATORS),
        SVC(probability=True),
        SVC(kernel="precomputed"),
        SVC(kernel="chi2"),
        stackcade.OneVsRestSVC(),
        stackcade.MultiOutputSVR(),
        stackcade.QuantileSVR(),
        CascadeSVC(),
        CascadeKNNClassifier(),
        CellSVC(cell_size=30),
        CellSVR(cell_size=100),
    ],
    ids=repr,
)
def test_sklearn_estimator_checks_pass(model):
    expected_failures = dict(EXPECTED_WEIGHT_CHECK_FAILURES)
    if isinstance(model, NuSVC):
        expected_failures["check_class_weight_classifiers"] = (
            "scikit-learn's NuSVC also fails this check"
        )
    if model.kernel == "chi2":
        expected_failures["check_class_weight_classifiers"] = "it ignores the tag `positive_only`"
    if model.kernel == "precomputed":
        expected_failures["check_estimators_nan_inf"] = "the matrix's wrong shape is reported first"
    results = check_estimator(model, expected_failed_checks=expected_failures, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_predictions_are_invariant_to_large_feature_offset(any_svm, classification_data):
    X, y = classification_data
    expected = clone(any_svm).fit(X, y).predict(X)
    # Two solutions within `tol` may label a few rows differently, and a vote has many boundaries.
    assert np.mean(any_svm.fit(X + 1e6, y).predict(X + 1e6) == expected) >= 0.995


def test_polynomial_kernel_overflow_raises(any_svm, classification_data):
    with pytest.raises(ValueError, match="poly kernel overflows"):
        any_svm.set_params(kernel="poly", degree=30, gamma=100).fit(*classification_data)


@pytest.mark.parametrize("row_count", [40, 1500])
def test_degenerate_data_gives_finite_predictions(any_svm, classification_data, row_count):
    X, y = classification_data[0][:row_count], classification_data[1][:row_count] % 2
    cases = [
        (np.vstack([X, X]), np.append(y, 1 - y)),
        (np.column_stack([X, np.full(row_count, 7)]), y),
        (np.ones((row_count, 3)), y),
        (sp.csr_array((row_count, 3)), y),
    ]
    for rows, labels in cases:
        any_svm.fit(rows, labels)
        assert any_svm.kkt_gap_ <= 1.001 * any_svm.tol
        assert np.isfinite(getattr(any_svm, "decision_function", any_svm.predict)(rows)).all()


def test_balanced_class_weights_are_computed_from_all_rows(any_svm):
    X, y = make_classification(1000, 6, weights=[0.95], flip_y=0, random_state=0)
    weight = (len(y) / (2 * np.bincount(y)))[y]
    expected = clone(any_svm).fit(X, y, weight).predict(X)
    np.testing.assert_array_equal(
        any_svm.set_params(class_weight="balanced").fit(X, y).predict(X), expected
    )


def test_zero_weight_is_equivalent_to_removing_the_row(any_svm, classification_data):
    X, y = classification_data
    has_weight = np.arange(len(y)) % 3 > 0
    any_svm.set_params(gamma=0.05)  # "scale" counts all rows, as in scikit-learn.
    expected = clone(any_svm).fit(X[has_weight], y[has_weight]).predict(X)
    np.testing.assert_array_equal(any_svm.fit(X, y, has_weight).predict(X), expected)


@pytest.mark.parametrize("absent_class", [0, 1, 2])
def test_zero_weight_class_keeps_its_column_and_is_never_predicted(
    any_svm, classification_data, absent_class
):
    X, y = classification_data
    labels = any_svm.fit(X, y, y != absent_class).predict(X)
    assert any_svm.classes_.tolist() == [0, 1, 2]
    assert absent_class not in labels
    assert np.mean((labels == y)[y != absent_class]) > 0.8
    if hasattr(any_svm, "decision_function"):
        np.testing.assert_array_equal(any_svm.decision_function(X).argmax(axis=1), labels)


def test_prediction_is_independent_of_batch_and_sparse_format(any_svm, classification_data):
    X, y = classification_data
    labels = any_svm.fit(X, y).predict(X)
    assert [any_svm.predict(row[None])[0] for row in X[:60]] == labels[:60].tolist()
    np.testing.assert_array_equal(any_svm.predict(sp.csr_array(X[::-1])), labels[::-1])


def test_fit_handles_sorted_labels_singleton_class_and_few_rows(any_svm, classification_data):
    X, y = classification_data
    order = np.argsort(y)
    X, y = np.vstack([X[order], np.full(8, 9)]), np.append(y[order], 3)
    assert any_svm.fit(X, y).score(X, y) > 0.8
    X_small = np.array([[0.0], [5.0], [5.1]])
    any_svm.set_params(C=100).fit(X_small, [0, 1, 1])
    assert any_svm.predict(X_small[1:]).tolist() == [1, 1]


def test_predictions_are_independent_of_input_dtype_and_memory_order(any_svm, classification_data):
    X, y = np.round(10 * classification_data[0]), classification_data[1]
    expected = clone(any_svm).fit(X, y).predict(X)
    for X_converted in np.asfortranarray(X), X.astype(np.int16), X.astype(np.float32):
        X_converted.flags.writeable = False
        np.testing.assert_array_equal(any_svm.fit(X_converted, y).predict(X_converted), expected)


def test_model_does_not_alias_training_array(any_svm, classification_data):
    X = classification_data[0].copy()
    pickled = pickle.dumps(any_svm.fit(X, classification_data[1]))
    expected = pickle.loads(pickled).predict(X)
    X[:] = 0
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(any_svm)).predict(classification_data[0]), expected
    )


def test_feature_names_and_string_labels_are_preserved(any_svm, classification_data):
    X = pd.DataFrame(classification_data[0]).add_prefix("column")
    y = pd.Series(classification_data[1]).map({0: "oak", 1: "ash", 2: "fir"})
    assert any_svm.fit(X, y).score(X, y) > 0.8
    assert any_svm.classes_.tolist() == ["ash", "fir", "oak"]
    assert any_svm.feature_names_in_.tolist() == X.columns.tolist()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_high_dimensional_sparse_input_is_not_densified(any_svm, kernel):
    y = np.arange(600) % 2
    noise = sp.random_array((600, 10**6), density=1e-5, rng=0)
    X = sp.hstack([sp.csr_array(3 * np.eye(2)[y]), noise], format="csr")
    any_svm.set_params(kernel=kernel).fit(X, y).predict(X)  # Compile before tracing starts.
    tracemalloc.start()
    score = any_svm.fit(X, y).score(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.95
    assert peak_bytes < 100e6


def test_peak_memory_is_bounded_by_cache_size_and_data_size():
    X, y = make_classification(6000, 120, n_informative=30, random_state=0)
    model = SVC(cache_size=20).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * 2**20 + 3 * X.nbytes < len(X) ** 2 * 4 / 2


def test_huge_feature_values_give_correct_scores_or_raise(classification_data):
    model = SVC(decision_function_shape="ovo").fit(*classification_data)
    np.testing.assert_allclose(model.decision_function(np.full((1, 8), 1e30))[0], model.intercept_)
    with pytest.raises(ValueError, match="overflow"):
        model.predict(np.full((1, 8), 1e200))


@pytest.mark.end_to_end
def test_parallel_grid_search_matches_serial_grid_search(any_svm, classification_data):
    serial, parallel = (
        GridSearchCV(any_svm, {"C": [0.1, 1]}, cv=2, n_jobs=n_jobs, error_score="raise")
        .fit(*classification_data)
        .cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(serial, parallel)
