"""Statistics of y that the search needs: its scale, strata, outliers and class imbalance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from stackcade.inputs.nearest_neighbors import BruteForceIndex
from stackcade.inputs.partitions import Matrix

# The bulk's scale is the standard deviation after clipping this fraction of y at each end.
_WINSORIZED_FRACTION = 0.05
# A target is extreme beyond this many of those standard deviations from the median.
_EXTREME_DEVIATION = 20
# Few neighbours reveal fine structure, and many reveal a weak dependence in many columns.
_NEIGHBOR_COUNTS = (3, 10, 40)
_MAX_QUERY_COUNT = 256
# The p-values below which X predicts extreme targets. A fill value repeats, so targets with fewer
# than `_MIN_DISTINCT_COUNT` values need more evidence.
_MAX_P_VALUE, _MAX_REPEATED_P_VALUE, _MIN_DISTINCT_COUNT = 5e-3, 1e-6, 3
# Beyond this ratio to the bulk's scale, a target absorbs the others in a float64 sum.
_MAX_DEVIATION = 1e14
# A normal distribution has 3. Above this, a few rows hold most of the variance.
_MAX_LIGHT_TAIL_KURTOSIS = 10
# The default validation rows allow for a score's variance to be inflated by this factor.
_TOLERATED_INFLATION = 2
_MAX_RARITY = 20


@dataclass(frozen=True)
class TargetProfile:
    """Statistics of y that configure a search. The arrays have shape (n_samples,).

    `unit` is the scale of the decision values. `strata` are the codes by which folds and samples
    are stratified. Rows in `is_outlier` are fitted, but not scored. `rarity` multiplies
    the rows that a score needs: it is 1 for balanced classes and light-tailed targets.
    `magnitude` is the size of the targets with most of the variance, which C must reach.
    """

    unit: float
    strata: np.ndarray
    is_outlier: np.ndarray
    rarity: float
    magnitude: float


def profile_class_labels(codes: np.ndarray, class_weights: np.ndarray | None) -> TargetProfile:
    """Describe class codes, for a score that gives each row its class's `class_weights` entry.

    None means that every class counts equally. The variance inflation is Kish's design effect.
    """
    if class_weights is None:
        class_weights = 1 / np.maximum(np.bincount(codes), 1)
    weights = class_weights[codes] / class_weights.max()
    inflation = float(np.mean(weights**2) / np.mean(weights) ** 2)
    return TargetProfile(1.0, codes, np.zeros(len(codes), bool), _compute_rarity(inflation), 1.0)


def profile_regression_targets(X: Matrix, y: np.ndarray) -> TargetProfile:
    """Describe numeric targets. `unit` is their standard deviation without the outliers."""
    y = y.astype(np.float64)
    is_outlier = find_outliers(X, y)
    unit, strata = compute_standard_deviation(y[~is_outlier]), np.zeros(len(y), int)
    unit = unit or float(abs(y[0])) or 1.0
    z_scores = (y[~is_outlier] - np.median(y)) / unit
    if (kurtosis := float(np.mean(z_scores**4))) <= _MAX_LIGHT_TAIL_KURTOSIS:
        return TargetProfile(unit, strata, is_outlier, 1.0, unit)
    strata[~is_outlier] = np.abs(z_scores) > 3
    return TargetProfile(
        unit, strata, is_outlier, _compute_rarity(kurtosis / 3), unit * kurtosis**0.5
    )


def compute_standard_deviation(y: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Return the weighted standard deviation, without squaring numbers of y's own size."""
    if not (extent := np.ptp(y)):
        return 0.0
    return float(extent * np.sqrt(np.cov((y - y.min()) / extent, aweights=weight, ddof=0)))


def find_outliers(X: Matrix, y: np.ndarray) -> np.ndarray:
    """Mark the extreme targets that X does not predict, such as fill values.

    The largest order of magnitude is marked repeatedly, until its rows' nearest neighbours have
    large targets too. No target is marked if the others are all equal.
    """
    deviations, is_outlier = np.abs(y - np.median(y)), np.zeros(len(y), bool)
    low = np.quantile(y, _WINSORIZED_FRACTION, method="higher")
    high = np.quantile(y, 1 - _WINSORIZED_FRACTION, method="lower")
    scale = compute_standard_deviation(np.clip(y, low, high))
    if not scale and np.ptp(y):  # Nearly all targets are equal, so the others are the bulk.
        scale = float(np.quantile(deviations[deviations > 0], 0.5, method="lower"))
    while (max_deviation := deviations.max()) > _EXTREME_DEVIATION * scale:
        threshold = max(max_deviation / 10, _EXTREME_DEVIATION * scale)
        is_extreme = deviations > threshold
        is_varied = len(np.unique(y[is_extreme])) >= _MIN_DISTINCT_COUNT
        p_value = _compute_neighbor_p_value(X, is_extreme, deviations > threshold / 5)
        is_predictable = p_value < (_MAX_P_VALUE if is_varied else _MAX_REPEATED_P_VALUE)
        if is_predictable and max_deviation < _MAX_DEVIATION * scale:
            break
        is_outlier |= is_extreme
        deviations[is_extreme] = 0
    return is_outlier


def _compute_rarity(variance_inflation: float) -> float:
    return min(max(variance_inflation / _TOLERATED_INFLATION, 1), _MAX_RARITY)


def _compute_neighbor_p_value(X: Matrix, is_extreme: np.ndarray, is_large: np.ndarray) -> float:
    """Return the binomial probability that so many of the extreme rows' neighbours are large.

    It is the smallest over `_NEIGHBOR_COUNTS`, with Bonferroni's correction.
    """
    queries = np.flatnonzero(is_extreme)
    queries = queries[:: 1 + len(queries) // _MAX_QUERY_COUNT]
    neighbors = BruteForceIndex(X).find_nearest_neighbors(
        X[queries], min(_NEIGHBOR_COUNTS[-1] + 1, len(is_large))
    )[0]
    is_other = neighbors != queries[:, None]
    hits = [is_large[neighbors[:, : k + 1][is_other[:, : k + 1]]] for k in _NEIGHBOR_COUNTS]
    return len(hits) * min(float(bdtrc(hit.sum() - 1, len(hit), is_large.mean())) for hit in hits)
