"""Prediction with hundreds of classes."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from stackcade import SVC, from_sklearn
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")


def make_many_classes(class_count, column_count):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(class_count), 2)
    X = (
        rng.normal(size=(class_count, column_count))[y]
        + rng.normal(size=(len(y), column_count)) / 9
    )
    return X, y


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_memory_is_proportional_to_the_model(kernel):
    X, y = make_many_classes(500, 80)
    reference = SKLEARN_ESTIMATORS["SVC"](kernel=kernel).fit(X, y)
    max_bytes = 32e6 + 5 * reference.dual_coef_.nbytes

    def import_and_predict():
        labels = from_sklearn(reference).set_params(n_jobs=1).predict(X[:100])
        np.testing.assert_array_equal(labels, y[:100])

    with threadpool_limits(1):  # Each thread has its own chunk of decision values.
        assert measure_peak_bytes(import_and_predict) < max_bytes


@pytest.mark.parametrize(
    ("kernel", "offset", "is_sparse"),
    [
        ("rbf", 0, False),
        ("rbf", 0, True),
        ("poly", 0, False),
        ("linear", 3, False),
        ("linear", 1e7, False),
    ],
)
def test_decisions_of_many_classes_match_those_of_one_pair(kernel, offset, is_sparse):
    X, y = make_many_classes(260, 70)
    X = sp.csr_array(X * (X > 1.5)) if is_sparse else X + offset
    model = SVC(kernel=kernel, gamma=0.02, tol=1e-6, decision_function_shape="ovo")
    actual = model.fit(X, y).decision_function(X[-70:])[:, -1]
    expected = -model.fit(X[-4:], y[-4:]).decision_function(X[-70:])
    np.testing.assert_allclose(actual, expected, atol=1e-5)
