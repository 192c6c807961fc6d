"""Regression on targets with a large offset, a fill value or an extreme scale."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from stackcade import SVR, CellSVR, NuSVR
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS

pytestmark = pytest.mark.filterwarnings("error")

REGRESSORS = [SVR(), NuSVR(), SVR(kernel="linear"), CellSVR(cell_size=150, random_state=0)]


def make_regression_data(row_count=400):
    X = np.random.default_rng(0).normal(size=(row_count, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1])


def fit_and_predict(model, X, y, shard_count=0):
    """Fit a copy of `model`, in memory or on `shard_count` shards, and predict X."""
    model = clone(model)
    model._n_shards = shard_count
    return model.fit(da.from_array(X, chunks=(150, -1)) if shard_count else X, y).predict(X)


@pytest.mark.parametrize("shard_count", [0, 2])
@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_predictions_are_equivariant_to_a_target_offset(model, shard_count):
    X, y = make_regression_data()
    offset = 2.0**46
    y = (y + offset) - offset  # Rounded as the shifted targets are, to multiples of 1/64.
    actual = fit_and_predict(model, X, y + offset, shard_count) - offset
    np.testing.assert_allclose(actual, fit_and_predict(model, X, y, shard_count), atol=1 / 32)


@pytest.mark.parametrize("shard_count", [0, 2])
@pytest.mark.parametrize("fill_value", [1e20, -1.7e308])
@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_fill_value_is_equivalent_to_moderate_outlier(model, fill_value, shard_count):
    X, y = make_regression_data()
    is_filled = np.arange(len(y)) < 30
    expected = fit_and_predict(model, X, np.where(is_filled, np.sign(fill_value) * 100, y))
    actual = fit_and_predict(model, X, np.where(is_filled, fill_value, y), shard_count)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("shard_count", [0, 2])
def test_fill_value_with_large_feature_offset_matches_sklearn(shard_count):
    X, y = make_regression_data()
    y[7] = 1e20
    expected = SKLEARN_ESTIMATORS["SVR"](kernel="linear").fit(X, y).predict(X)
    actual = fit_and_predict(SVR(kernel="linear"), X + 1e6, y, shard_count)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("kernel", ["poly", "precomputed"])
def test_fill_value_matches_sklearn(kernel):
    X, y = make_regression_data()
    X, y[7] = rbf_kernel(X) if kernel == "precomputed" else X, 9.97e36
    expected = SKLEARN_ESTIMATORS["SVR"](kernel=kernel).fit(X, y).predict(X)
    np.testing.assert_allclose(SVR(kernel=kernel).fit(X, y).predict(X), expected, atol=0.02)


@settings(max_examples=30, derandomize=True)
@given(
    seed=st.integers(0, 999),
    outlier_fraction=st.floats(0, 1),
    name=st.sampled_from(["SVR", "NuSVR"]),
)
def test_target_clipping_preserves_solution(seed, outlier_fraction, name):
    """The outliers are beyond the clipping margin, and may have most of the weight."""
    rng = np.random.default_rng(seed)
    X, y = make_regression_data(60)
    y += (rng.random(60) < outlier_fraction) * rng.choice([-1e5, 1e5, 1e6], 60)
    weights = rng.exponential(size=60) ** 2
    expected = SKLEARN_ESTIMATORS[name](tol=1e-5).fit(X, y, weights).predict(X)
    actual = {"SVR": SVR, "NuSVR": NuSVR}[name](tol=1e-5).fit(X, y, weights).predict(X)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-45, 1e39, 1e100])
@pytest.mark.parametrize(("row_count", "shard_count"), [(300, 0), (700, 0), (700, 2)])
def test_predictions_are_equivariant_to_scales_beyond_float32(scale, row_count, shard_count):
    X, y = make_regression_data(row_count)
    model = SVR(C=scale, epsilon=0.1 * scale, tol=1e-3 * scale)
    actual = fit_and_predict(model, X, scale * y, shard_count) / scale
    np.testing.assert_allclose(actual, fit_and_predict(SVR(), X, y), atol=0.01)
