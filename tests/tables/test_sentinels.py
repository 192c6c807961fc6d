import numpy as np
import pytest

from stackcade.tables.sentinels import find_sentinels, format_number, match_values

generator = np.random.default_rng(0)
NORMAL = generator.normal(size=500)
COUNTS = generator.poisson(8, 500).astype(float)


@pytest.mark.parametrize("count", [1, 5, 90])
@pytest.mark.parametrize("sentinel", [-200, -999, -999.9, -9999, 9999, 99999, -32768, 1e20])
def test_sentinels_are_found_at_any_frequency(sentinel, count):
    for data in (5 + NORMAL, 3 * NORMAL, COUNTS, COUNTS % 5):
        assert find_sentinels(np.r_[data, [sentinel] * count]) == {sentinel: count}


def test_only_negative_value_of_a_wide_positive_range_is_a_sentinel():
    assert find_sentinels(np.r_[np.exp(10 + NORMAL), [-200] * 5]) == {-200: 5}


def test_several_sentinels_are_found_unless_declared_real():
    values = np.r_[NORMAL, [-999, -998, 9999] * 4]
    assert find_sentinels(values) == {-999: 4, -998: 4, 9999: 4}
    assert find_sentinels(values, real_values=[-998, 9999]) == {-999: 4}


@pytest.mark.parametrize(
    "values",
    [
        np.where(COUNTS > 8, 0, 5000 + NORMAL),
        np.where(COUNTS > 2, 0, np.exp(8 + NORMAL)),
        np.exp(6 + NORMAL).clip(max=999),
        (150 * NORMAL).clip(-200, 200),
        np.where(COUNTS > 10, 3600, 100 * np.exp(NORMAL / 4)),
        COUNTS - COUNTS.min() - 1,
        np.resize([-10, 0, 10, 20], 500),
        np.resize([99, 199, 499, 999], 500),
        np.resize([0, 1, 10, 1000], 500),
        np.r_[NORMAL, 12345.6],
    ],
    ids=[
        *["zero-inflated", "rare-claims", "capped", "clipped", "timeout", "shifted-counts"],
        *["grid", "price-points", "prizes", "outlier"],
    ],
)
def test_ordinary_distributions_have_no_sentinel(values):
    assert find_sentinels(values.astype(float)) == {}


@pytest.mark.parametrize("sentinel", [1e20, -999.9, 9.96921e36])
def test_single_precision_sentinel_matches_its_printed_value(sentinel):
    values = np.r_[NORMAL, sentinel].astype(np.float32).astype(float)
    [detected] = find_sentinels(values)
    assert float(format_number(detected)) == sentinel
    assert np.flatnonzero(match_values(values, [sentinel])).tolist() == [500]
