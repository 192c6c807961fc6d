"""The kernel cache and the class cache change no result, whatever their size and the threads."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.base import clone

from stackcade import SVC, SVR, NuSVC
from stackcade.svm.backends.cpu.class_cache import ClassCache


def make_classes(class_counts, column_count):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(range(len(class_counts)), class_counts))
    centers = rng.normal(size=(len(class_counts), column_count)) * 3 / column_count**0.5
    return centers[y] + rng.normal(size=(len(y), column_count)), y


@pytest.mark.parametrize("model", [SVC(C=3), SVC(probability=True, random_state=0), NuSVC(nu=0.01)])
def test_class_cache_of_any_size_gives_identical_models(model, monkeypatch):
    # The classes end inside a panel and at its boundary, and one is smaller than a panel.
    X, y = make_classes([5, 640, 333, 401], 200)
    expected = clone(model).set_params(n_jobs=3).fit(X, y)
    create_cache = ClassCache.from_labels
    for byte_count in 0, 100_000:
        monkeypatch.setattr(
            ClassCache, "from_labels", lambda labels, _, n=byte_count: create_cache(labels, n)
        )
        actual = clone(model).set_params(n_jobs=1).fit(X, y)
        np.testing.assert_array_equal(actual.dual_coef_, expected.dual_coef_)
        np.testing.assert_array_equal(actual.intercept_, expected.intercept_)


@pytest.mark.parametrize("cache_size", [0.1, 4, 200])
@pytest.mark.parametrize("column_count", [3, 30, 200])
def test_fit_is_optimal_with_any_cache_size(column_count, cache_size, compute_reference_kkt_gap):
    X, y = make_classes([700, 800], column_count)
    model = SVR(C=3, gamma=1 / column_count, cache_size=cache_size).fit(X, y)
    assert compute_reference_kkt_gap(model, X, y) <= 1.25 * model.tol


def test_shared_class_values_give_the_decisions_of_scikit_learn():
    X, y = make_classes([5, 640, 333, 401], 200)
    actual, expected = (
        estimator(C=3, decision_function_shape="ovo").fit(X, y).decision_function(X[:99])
        for estimator in (SVC, svm.SVC)
    )
    np.testing.assert_allclose(actual, expected, atol=3e-3)
