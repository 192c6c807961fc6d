"""Calibration of SVM probabilities for small classes and for small decision values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss, roc_auc_score

from stackcade import SVC, CellSVC, NuSVC, load_libsvm, save_libsvm, to_onnx
from stackcade.svm.calibration import fit_sigmoids
from stackcade.svm.coupling import couple_pairwise_probabilities


def make_small_classes(class_count, class_size, noise):
    """Return training rows and labels, then 600 test rows and labels."""
    rng, row_count = np.random.default_rng(0), class_count * class_size
    y = np.arange(row_count + 600) % class_count
    X = rng.normal(size=(class_count, 30))[y] + noise * rng.normal(size=(len(y), 30))
    return X[:row_count], y[:row_count], X[row_count:], y[row_count:]


def make_logistic_data(positive_count, negative_count):
    """Return two unit Gaussians, in the layout of `make_small_classes`. The best AUC is 0.86."""
    sizes = [positive_count, negative_count, 5 * positive_count, 5 * negative_count]
    y = np.repeat([1, 0, 1, 0], sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + np.outer(y, [1.5, 0, 0])
    row_count = positive_count + negative_count
    return X[:row_count], y[:row_count], X[row_count:], y[row_count:]


@settings(max_examples=25, derandomize=True)
@given(exponent=st.integers(-200, 200), offset=st.floats(-1e6, 1e6))
def test_probabilities_are_invariant_to_affine_changes_of_decision_values(exponent, offset):
    rng, class_sizes = np.random.default_rng(0), np.array([9, 20, 5])
    signs = np.where(np.arange(2)[:, None] >= np.repeat(range(3), class_sizes), 1, -1)
    decisions, queries = signs + rng.normal(size=signs.shape), rng.normal(size=(3, 10))
    expected = couple_pairwise_probabilities(queries, fit_sigmoids(decisions, class_sizes), 3)
    decisions, queries = (10.0**exponent * (values + offset) for values in (decisions, queries))
    actual = couple_pairwise_probabilities(queries, fit_sigmoids(decisions, class_sizes), 3)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("class_sizes", [(100, 300), (200, 200), (201, 202)])
@pytest.mark.parametrize(("C", "gamma"), [(1e-3, 1e-2), (1e-5, 1e-4), (1e-8, 0.1)])
def test_small_decision_values_give_informative_probabilities(C, gamma, class_sizes):
    X, y, X_test, y_test = make_logistic_data(*class_sizes)
    model = SVC(C=C, gamma=gamma, probability=True, random_state=0).fit(X, y)
    probabilities = model.predict_proba(X_test)[:, 1]
    assert roc_auc_score(y_test, probabilities) > 0.83
    assert log_loss(y_test, probabilities) < 0.85 * log_loss(y_test, np.full(len(y_test), y.mean()))


@pytest.mark.parametrize("model", [SVC(C=10), NuSVC(), CellSVC(C=10, cell_size=200)], ids=repr)
def test_many_small_classes_are_calibrated(model):
    X, y, X_test, y_test = make_small_classes(40, 8, noise=1.1)
    baseline = CalibratedClassifierCV(SVC(C=10), method="temperature", ensemble=False).fit(X, y)
    model.set_params(probability=True, random_state=0).fit(X, y)
    probabilities = model.predict_proba(X_test)
    accuracy = np.mean(probabilities.argmax(axis=1) == y_test)
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    if not isinstance(model, CellSVC):  # Cells are less accurate than the baseline's one SVM.
        assert log_loss(y_test, probabilities) < log_loss(y_test, baseline.predict_proba(X_test))


def test_uninformative_features_give_nearly_uniform_probabilities():
    X, y, X_test, y_test = make_small_classes(30, 5, noise=1000)
    probabilities = SVC(probability=True, random_state=0).fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, probabilities) < 1.03 * np.log(30)


@pytest.mark.parametrize("class_size", [1, 2, 3])
@pytest.mark.parametrize("class_count", [2, 6])
def test_probabilities_of_tiny_classes_agree_with_decision_values(class_count, class_size):
    X, y, X_test, y_test = make_small_classes(class_count, class_size, noise=0.3)
    probabilities = SVC(probability=True, random_state=0).fit(X, y).predict_proba(X_test)
    assert np.mean(probabilities.argmax(axis=1) == y_test) > 0.95
    assert log_loss(y_test, probabilities) < np.log(class_count)


def test_probabilities_ignore_class_weights():
    X, y, X_test, y_test = make_logistic_data(30, 570)
    model = SVC(C=0.1, class_weight="balanced", probability=True, random_state=0).fit(X, y)
    assert model.predict_proba(X_test)[:, 1].mean() == pytest.approx(y_test.mean(), abs=0.02)
    assert model.predict(X_test).mean() > 3 * y_test.mean()


@pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")
@pytest.mark.parametrize(
    ("data", "parameters"),
    [
        (make_small_classes(25, 8, noise=1.1), {"C": 10}),
        (make_logistic_data(100, 300), {"C": 1e-5, "gamma": 1e-4}),
    ],
    ids=["many classes", "small decision values"],
)
def test_exported_models_give_the_same_probabilities(data, parameters, tmp_path):
    X, y, X_test, _ = data
    model = SVC(probability=True, random_state=0, **parameters).fit(X, y)
    expected = model.predict_proba(X_test)

    save_libsvm(model, tmp_path / "model")
    actual = load_libsvm(tmp_path / "model").predict_proba(X_test)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    # LIBSVM's iterative coupling stops at a tolerance of 0.005.
    np.testing.assert_allclose(model.to_sklearn().predict_proba(X_test), expected, atol=6e-3)

    from onnx_tools import run_onnx  # Skips the rest if ONNX Runtime has no build for this Python.

    actual = run_onnx(to_onnx(model, X[:1], options={"zipmap": False}), X=X_test)[1]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
