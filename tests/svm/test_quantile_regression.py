"""`QuantileSVR`, against an independent solver and the properties of a quantile."""

import dask.array as da
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel

from stackcade import QuantileSVR

for_each_quantile = pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])


def make_heteroscedastic_rows(row_count):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (row_count, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * rng.exponential(0.3, row_count)


@for_each_quantile
def test_dual_objective_matches_independent_solver(quantile):
    X, y = make_heteroscedastic_rows(80)
    K, weight = rbf_kernel(X, gamma=1), np.linspace(0.5, 2, 80)
    model = QuantileSVR(quantile=quantile, C=3, gamma=1).fit(X, y, weight)
    beta = np.zeros(80)
    beta[model.support_] = model.dual_coef_[0]

    def compute_loss(beta):
        return beta @ K @ beta / 2 - y @ beta

    expected = minimize(
        compute_loss,
        np.zeros(80),
        jac=lambda beta: K @ beta - y,
        bounds=np.outer(3 * weight, [quantile - 1, quantile]),
        constraints={"type": "eq", "fun": np.sum},
        options={"ftol": 1e-10, "maxiter": 1000},
    )
    assert compute_loss(beta) == pytest.approx(expected.fun, rel=1e-4)


@for_each_quantile
@pytest.mark.parametrize("row_count, gamma", [(1000, 1), (3500, 20)])
def test_training_rows_are_split_at_the_quantile(quantile, row_count, gamma):
    X, y = make_heteroscedastic_rows(row_count)
    residuals = y - QuantileSVR(quantile=quantile, gamma=gamma).fit(X, y).predict(X)
    assert np.mean(residuals < -2e-3) <= quantile <= np.mean(residuals <= 2e-3)


def test_coverage_follows_the_spread():
    X, y = make_heteroscedastic_rows(9000)
    is_covered = y[1500:] <= QuantileSVR(quantile=0.9).fit(X[:1500], y[:1500]).predict(X[1500:])
    assert is_covered.mean() == pytest.approx(0.9, abs=0.025)
    assert is_covered[X[1500:, 1] > 2].mean() == pytest.approx(0.9, abs=0.04)


@for_each_quantile
def test_offset_and_fill_value_do_not_change_the_fit(quantile):
    X, y = make_heteroscedastic_rows(300)
    y[0] = 100
    expected = QuantileSVR(quantile=quantile).fit(X, y).predict(X)
    y[0] = 1e20
    actual = QuantileSVR(quantile=quantile).fit(X, y + 1e9).predict(X) - 1e9
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_sharded_fit_and_sklearn_export_predict_the_same():
    X, y = make_heteroscedastic_rows(601)
    expected = QuantileSVR(quantile=0.9).fit(X, y).predict(X)
    sharded = QuantileSVR(quantile=0.9)
    sharded._n_shards = 2
    exported = sharded.fit(da.from_array(X, (200, 2)), y).to_sklearn()
    np.testing.assert_allclose(exported.predict(X), expected, atol=0.01)


@pytest.mark.parametrize("quantile", [0, 1, 90])
def test_quantile_outside_unit_interval_raises(quantile):
    with pytest.raises(ValueError, match="'quantile' parameter"):
        QuantileSVR(quantile=quantile).fit([[0], [1]], [0, 1])
