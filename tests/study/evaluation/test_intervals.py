import numpy as np
import pytest
from scipy import stats

from stackcade.study.evaluation.intervals import (
    compute_clustered_mean_interval,
    compute_mean_interval,
    compute_proportion_interval,
    compute_ratio_interval,
)


def test_mean_interval_matches_student_t():
    values = [1.0, 2.0, 4.0, 9.0]
    interval = compute_mean_interval(values, 0.9)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


def test_intervals_of_a_ratio_and_its_inverse_are_reciprocal():
    ratios = np.array([0.5, 0.7, 2.0])
    assert compute_ratio_interval(ratios, 0.9).low == pytest.approx(
        1 / compute_ratio_interval(1 / ratios, 0.9).high
    )


def test_more_seeds_do_not_compensate_for_a_small_test_set():
    interval = compute_clustered_mean_interval(
        np.tile(np.arange(462) % 2, (100, 1)).astype(float), 0.9
    )
    assert interval.high - 0.5 == pytest.approx(1.645 * np.sqrt(0.25 / 462), rel=0.01)


def test_clustered_interval_has_nominal_coverage():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        probability = 0.6 + rng.uniform(-0.05, 0.05, (10, 1)) + rng.uniform(-0.3, 0.3, 200)
        scores = (rng.random(probability.shape) < probability).astype(float)
        scores[rng.random(probability.shape) < 0.2] = np.nan
        interval = compute_clustered_mean_interval(scores, 0.9)
        covered.append(interval.low < 0.6 < interval.high)
    assert 0.88 < np.mean(covered) < 0.99


@pytest.mark.parametrize("success_count", [0, 3, 10])
def test_proportion_interval_matches_wilson(success_count):
    interval = compute_proportion_interval(success_count, 10, 0.9)
    expected = stats.binomtest(success_count, 10).proportion_ci(0.9, "wilson")
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))
