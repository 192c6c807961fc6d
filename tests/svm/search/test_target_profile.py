"""The scale of y, and the difference between rare large targets and outliers."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from stackcade.svm.search.targets import profile_regression_targets

X = np.random.default_rng(0).normal(size=(2000, 3))
IS_RARE = X[:, 0] > 2.5
NOISE = np.random.default_rng(1).normal(size=len(X))


@settings(max_examples=20)
@given(st.integers(-150, 150), st.floats(-1e12, 1e12), st.sampled_from([1e6, -1e20, 1e37]))
def test_unit_ignores_offset_and_fill_value_and_follows_scale(exponent, offset, fill_value):
    y = np.where(IS_RARE, 100, NOISE)
    expected = y[1:].std()
    y[0] = fill_value
    profile = profile_regression_targets(X, (y + offset) * 10.0**exponent)
    assert profile.unit == pytest.approx(expected * 10.0**exponent, rel=1e-3, abs=0)
    assert np.flatnonzero(profile.is_outlier).tolist() == [0]


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_large_targets_count_only_where_x_predicts_them(convert):
    y = np.where(IS_RARE, 1000, NOISE)
    assert profile_regression_targets(convert(X), y).unit == pytest.approx(y.std())
    assert profile_regression_targets(convert(X[::-1]), y).unit == pytest.approx(
        NOISE[~IS_RARE].std()
    )


def test_large_targets_count_when_they_come_in_runs_of_two_rows():
    indices = np.arange(len(NOISE))
    y = np.where(indices % 100 < 2, 1000, 0) + NOISE
    assert profile_regression_targets(indices[:, None] * 1.0, y).unit == pytest.approx(y.std())


@pytest.mark.parametrize("y", [1e3 * IS_RARE[::-1], np.exp(2 * X[:, 0]), NOISE, np.zeros(len(X))])
def test_ordinary_targets_have_no_outliers(y):
    assert not profile_regression_targets(X, y).is_outlier.any()
