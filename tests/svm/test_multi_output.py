"""`OneVsRestSVC` and `MultiOutputSVR`, against one estimator for each output."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor

from stackcade import SVC, SVR, MultiOutputSVR, OneVsRestSVC, save_libsvm


def make_outputs(row_count, column_count, output_count):
    """Return float32 rows, and noisy linear functions of them with unit variance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count)).astype(np.float32)
    weights = rng.normal(size=(column_count, output_count)) / column_count**0.5
    return X, X @ weights + 0.2 * rng.normal(size=(row_count, output_count))


CASES = {
    "stored matrix": (100, {}),
    "stored float64 matrix": (100, {"tol": 1e-8}),
    "matrix beyond the cache": (100, {"cache_size": 1}),
    "low-dimensional": (4, {}),
    "linear": (10, {"kernel": "linear", "C": 0.1}),
    "cosine": (100, {"kernel": "cosine"}),
    "laplacian": (100, {"kernel": "laplacian"}),
}


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("column_count, parameters", CASES.values(), ids=CASES)
def test_outputs_match_separate_estimators(column_count, parameters, convert):
    X, Y = make_outputs(700, column_count, 4)
    X, labels = convert(X + 3), Y > 0.5
    atol = 10 * parameters.get("tol", 1e-3)
    classifier = OneVsRestSVC(**parameters).fit(X, labels)
    expected = OneVsRestClassifier(SVC(**parameters)).fit(X, labels).decision_function(X)
    np.testing.assert_allclose(classifier.decision_function(X), expected, atol=atol)
    np.testing.assert_array_equal(classifier.predict(X), classifier.decision_function(X) > 0)
    expected = MultiOutputRegressor(SVR(**parameters)).fit(X, Y).predict(X)
    np.testing.assert_allclose(
        MultiOutputSVR(**parameters).fit(X, Y).predict(X), expected, atol=atol
    )


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("class_count", [2, 30])
def test_classes_match_separate_estimators(class_count, class_weight):
    X, Y = make_outputs(600, 70, class_count)
    y = np.char.add("class ", Y.argmax(axis=1).astype(str))
    model = OneVsRestSVC(class_weight=class_weight).fit(X, y)
    expected = OneVsRestClassifier(SVC(class_weight=class_weight)).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=0.01)
    assert np.mean(model.predict(X) == expected.predict(X)) >= 0.995
    assert model.dual_coef_.shape == (len(expected.estimators_), len(model.support_))


def test_balanced_weights_count_rows_of_zero_weight():
    X, Y = make_outputs(100, 5, 2)
    weight, parameters = (Y[:, 0] < 0) | (Y[:, 0] > 1), {"class_weight": "balanced", "tol": 1e-6}
    expected = SVC(**parameters).fit(X, Y[:, 0] > 0, weight).decision_function(X)
    for y in Y[:, 0] > 0, Y > 0:
        actual = OneVsRestSVC(**parameters).fit(X, y, weight).decision_function(X)
        np.testing.assert_allclose(actual.reshape(100, -1)[:, 0], expected, atol=1e-4)


def test_many_low_dimensional_vectors_predict_each_output():
    rng = np.random.default_rng(0)
    X, Y = rng.random((3200, 2)), rng.normal(size=(3200, 3))
    model = MultiOutputSVR(gamma=2000).fit(X, Y)
    K = np.exp(-2000 * ((X[:200, None] - model.support_vectors_) ** 2).sum(axis=2))
    expected = K @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(model.predict(X[:200]), expected, atol=1e-3)


def test_sparse_labels_give_sparse_predictions():
    X, Y = make_outputs(200, 5, 3)
    predictions = OneVsRestSVC().fit(X, sp.coo_array(Y > 0)).predict(X)
    np.testing.assert_array_equal(predictions.toarray(), OneVsRestSVC().fit(X, Y > 0).predict(X))


def test_probabilities_match_those_of_each_label():
    X, Y = make_outputs(600, 70, 3)
    parameters = {"probability": True, "random_state": 0}
    expected = OneVsRestClassifier(SVC(**parameters)).fit(X, Y > 0).predict_proba(X)
    actual = OneVsRestSVC(**parameters).fit(X, Y > 0).predict_proba(X)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("class_count", [2, 6])
def test_class_probabilities_are_calibrated(class_count):
    X, Y = make_outputs(1600, 6, class_count)
    y, parameters = Y.argmax(axis=1), {"probability": True, "random_state": 0}
    actual = OneVsRestSVC(**parameters).fit(X[:600], y[:600]).predict_proba(X[600:])
    expected = SVC(**parameters).fit(X[:600], y[:600]).predict_proba(X[600:])
    np.testing.assert_allclose(actual.sum(axis=1), 1)
    assert log_loss(y[600:], actual) <= 1.2 * log_loss(y[600:], expected)


def test_constant_labels_are_predicted_as_constants():
    X, Y = make_outputs(100, 5, 1)
    labels = np.column_stack([Y > 0, np.zeros(100), np.ones(100)])
    model = OneVsRestSVC(probability=True).fit(X, labels)
    np.testing.assert_array_equal(model.decision_function(X)[:, 1:], 2 * labels[:, 1:] - 1)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1:], labels[:, 1:], atol=0.02)


def test_class_without_weight_is_never_predicted():
    X, Y = make_outputs(300, 5, 4)
    y, parameters = Y.argmax(axis=1), {"kernel": "linear", "tol": 1e-6}
    model = OneVsRestSVC(**parameters).fit(X, y, sample_weight=y != 1)
    expected = OneVsRestSVC(**parameters).fit(X[y != 1], y[y != 1])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(model.predict(9 * X), expected.predict(9 * X))


def test_weights_act_as_repeated_rows():
    X, Y = make_outputs(100, 5, 3)
    weight, parameters = np.arange(100) % 3, {"gamma": 0.2, "tol": 1e-6}
    expected = MultiOutputSVR(**parameters).fit(X.repeat(weight, 0), Y.repeat(weight, 0))
    actual = MultiOutputSVR(**parameters).fit(X, Y, weight)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X), atol=1e-4)


def test_model_stores_each_row_once_and_is_independent_of_threads():
    X, Y = make_outputs(500, 400, 20)
    model = OneVsRestSVC(n_jobs=1).fit(X, Y > 1)
    stored = pickle.dumps(model)
    assert len(stored) < 1.3 * X.nbytes
    expected = OneVsRestSVC(n_jobs=3).fit(X, Y > 1).decision_function(X)
    np.testing.assert_array_equal(pickle.loads(stored).decision_function(X), expected)


def test_invalid_input_raises(tmp_path):
    X, Y = make_outputs(40, 3, 2)
    for error, message, call in [
        (ValueError, "must hold 0 and 1; got -1", lambda: OneVsRestSVC().fit(X, np.sign(Y))),
        (ValueError, "None or 'balanced'", lambda: OneVsRestSVC(class_weight={1: 2}).fit(X, Y > 0)),
        (ValueError, "y contains NaN", lambda: MultiOutputSVR().fit(X, Y * [1, np.nan])),
        (ValueError, "inconsistent numbers", lambda: MultiOutputSVR().fit(X, Y[1:])),
        (TypeError, "needs X in memory", lambda: MultiOutputSVR().fit(da.from_array(X), Y)),
        (TypeError, "no equivalent", lambda: MultiOutputSVR().fit(X, Y).to_sklearn()),
        (TypeError, "no equivalent", lambda: save_libsvm(OneVsRestSVC().fit(X, Y > 0), tmp_path)),
    ]:
        with pytest.raises(error, match=message):
            call()
