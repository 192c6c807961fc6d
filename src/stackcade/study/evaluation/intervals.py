"""Confidence intervals for means, ratios and accuracies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from stackcade.study.evaluation.metrics import compute_wilson_interval


@dataclass(frozen=True)
class ConfidenceInterval:
    """An estimate over `seeds` random seeds, with its confidence bounds.

    With one seed, both bounds equal the estimate.
    """

    value: float
    low: float
    high: float
    seeds: int


def compute_mean_interval(values: ArrayLike, confidence: float) -> ConfidenceInterval:
    """Return Student's t interval for the mean of `values`, which has one entry per seed."""
    sample = np.asarray(values, dtype=float)
    mean, seed_count = float(sample.mean()), len(sample)
    if seed_count == 1:
        return ConfidenceInterval(mean, mean, mean, seed_count)
    return _compute_t_interval(
        mean, sample.var(ddof=1) / seed_count, seed_count - 1, confidence, seed_count
    )


def compute_ratio_interval(ratios: ArrayLike, confidence: float) -> ConfidenceInterval:
    """Return the interval for the geometric mean of `ratios`, which has one entry per seed.

    The geometric mean makes the intervals for a/b and b/a reciprocal.
    """
    log_interval = compute_mean_interval(np.log(np.asarray(ratios, dtype=float)), confidence)
    value, low, high = np.exp([log_interval.value, log_interval.low, log_interval.high]).tolist()
    return ConfidenceInterval(value, low, high, log_interval.seeds)


def compute_proportion_interval(
    success_count: int, run_count: int, confidence: float
) -> ConfidenceInterval:
    """Return the Wilson score interval for the proportion `success_count` / `run_count`."""
    z_score = float(ndtri((1 + confidence) / 2))
    value, low, high = compute_wilson_interval(success_count / run_count, run_count, z_score)
    return ConfidenceInterval(value, float(low), float(high), run_count)


def compute_clustered_mean_interval(scores: np.ndarray, confidence: float) -> ConfidenceInterval:
    """Return the interval for the mean of `scores`, clustered by seed and by test row.

    `scores` has shape (seed count, row count). An entry is 1 or 0 for a correct or incorrect label,
    or the difference of two methods' scores. It is NaN where the seed did not test the row.

    More seeds cannot compensate for a small test set, because they reuse the same rows. The
    variance is therefore the sum of a component clustered by seed and one clustered by row. This
    counts their interaction twice, which is conservative and keeps the sum nonnegative. The degrees
    of freedom follow Satterthwaite's approximation.
    """
    is_tested = ~np.isnan(scores)
    mean = float(scores[is_tested].mean())
    residuals = np.where(is_tested, scores - mean, 0) / is_tested.sum()
    seed_sums = residuals.sum(axis=1)
    row_sums = residuals.sum(axis=0)[is_tested.any(axis=0)]
    clusters = [sums for sums in (seed_sums, row_sums) if len(sums) > 1]
    component_dofs = np.array([len(sums) - 1 for sums in clusters])
    component_variances = (
        np.array([sums @ sums for sums in clusters]) * (component_dofs + 1) / component_dofs
    )
    variance = component_variances.sum()
    if variance == 0:
        return ConfidenceInterval(mean, mean, mean, len(seed_sums))
    degrees_of_freedom = variance**2 / (component_variances**2 / component_dofs).sum()
    return _compute_t_interval(mean, variance, degrees_of_freedom, confidence, len(seed_sums))


def _compute_t_interval(
    mean: float, variance: float, degrees_of_freedom: float, confidence: float, seed_count: int
) -> ConfidenceInterval:
    half_width = float(stdtrit(degrees_of_freedom, (1 + confidence) / 2) * np.sqrt(variance))
    return ConfidenceInterval(mean, mean - half_width, mean + half_width, seed_count)
