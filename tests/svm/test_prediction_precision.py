"""Decision values are accurate to `tol` in the precision mode that a fit selects."""

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from stackcade import SVC, SVR, CascadeSVC, NuSVC, OneClassSVM


def make_noisy_data(seed, row_count=600):
    """Return rows, and a target that overlapping classes or a regression can use."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 2))
    return X, X[:, 0] + X[:, 0] * X[:, 1] + rng.normal(size=row_count) / 2


def assert_decisions_within_tol(model):
    X = make_noisy_data(99, 3000)[0]
    K = np.exp(-model.gamma_ * cdist(X, model.support_vectors_, "sqeuclidean"))
    actual = getattr(model, "decision_function", model.predict)(X)
    expected = K @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(actual, expected, rtol=0, atol=model.tol)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimator", [SVC, CascadeSVC, SVR, OneClassSVM])
def test_decisions_are_within_tol_under_large_sample_weights(estimator, seed):
    X, y = make_noisy_data(seed)
    weights = np.where(np.arange(len(y)) < 6, 1e6, 1)
    model = estimator(gamma=0.1).fit(X, y if estimator is SVR else y > 0, weights)
    assert_decisions_within_tol(model)


@pytest.mark.filterwarnings("ignore:The margin")
@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize("nu", [0.2, 0.4])
def test_decisions_are_within_tol_under_a_small_margin(nu, on_dask):
    X, y = make_noisy_data(0)
    assert_decisions_within_tol(NuSVC(nu=nu).fit(da.from_array(X) if on_dask else X, y > 0))


def test_a_well_conditioned_model_predicts_in_float32():
    X, y = make_noisy_data(0)
    assert SVC(C=10).fit(X, y > 0).model_.arithmetic == "float32"
