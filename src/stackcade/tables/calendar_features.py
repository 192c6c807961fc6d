"""Periodic features of dates and times of day, and a test of which ones the target depends on.

Irrelevant features dilute a kernel's distances, so a group of features is used only if an F-test
finds that it explains the target beyond a smooth trend and the table's other features.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from scipy.special import fdtrc
from sklearn.preprocessing import SplineTransformer

SIGNIFICANCE_LEVEL = 1e-3
# The level of tests in which a missed effect costs more than a spurious one.
SECONDARY_LEVEL = 0.02
# A significant effect must also explain this fraction of the target's variance.
MIN_EXPLAINED_VARIANCE = 1e-3
# Over fewer periods, a periodic effect cannot be distinguished from a trend.
MIN_PERIOD_COUNT = 1.5
# Times of day that span less than this fraction of a day are usually durations.
MIN_DAY_FRACTION = 0.25
MIN_ROWS_PER_LEVEL = 5
MAX_TREND_SEGMENTS = 20
MAX_CLASS_COUNT = 10
# Limits on the cost of the test.
MAX_ROW_COUNT = 50_000
MAX_COVARIATE_COUNT = 200
MAX_INTERACTION_COUNT = 30


@dataclass(frozen=True)
class FeatureGroup:
    """A group of periodic calendar features, with a period of `period_days` days.

    `time_unit` is NumPy's datetime code for one step of the period, such as an hour of the day.
    Rows in the same step are averaged for the significance test, because their errors are
    correlated.
    """

    period_days: float
    time_unit: str
    suffixes: tuple[str, ...]


# The keys are stored in models. A sine and cosine pair precedes the indicators of its period.
FEATURE_GROUPS = {
    "time of day": FeatureGroup(1, "h", ("day_sin", "day_cos")),
    "hour": FeatureGroup(1, "h", tuple(f"hour_{hour}" for hour in range(24))),
    "weekday": FeatureGroup(7, "D", tuple(f"weekday_{day}" for day in range(1, 8))),
    "season": FeatureGroup(365.2425, "M", ("year_sin", "year_cos")),
    "month": FeatureGroup(365.2425, "M", tuple(f"month_{month}" for month in range(1, 13))),
}
_GROUPS_WITHOUT_TARGET = ("time of day", "weekday", "season")


def convert_to_days(times: np.ndarray) -> np.ndarray:
    """Return `times` as days since 1970, with NaN for NaT."""
    return (times - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def compute_calendar_features(name: str, times: np.ndarray) -> np.ndarray:
    """Return the features of group `name`, with shape (len(times), n_features). NaT gives zeros."""
    group = FEATURE_GROUPS[name]
    if len(group.suffixes) == 2:
        angles = 2 * np.pi * convert_to_days(times) / group.period_days
        return np.nan_to_num(np.c_[np.sin(angles), np.cos(angles)])
    # ISO weekdays start on Monday, and 1970 started on a Thursday.
    intervals = times.astype(f"M8[{group.time_unit}]").astype(np.int64) + 3 * (name == "weekday")
    levels = np.where(np.isnat(times), -1, intervals % len(group.suffixes))
    return (levels[:, None] == np.arange(len(group.suffixes))).astype(float)


def compute_responses(y: ArrayLike, row_indices: np.ndarray, X: np.ndarray) -> list[np.ndarray]:
    """Return the matrices that `select_feature_groups` tests for calendar effects.

    The targets are `y[row_indices]`, and `X` has the other features of those rows. The first matrix
    has the standardized target's residuals after a linear fit on `X`. The second has the products
    of the residuals with the features, whose mean depends on the calendar if a feature's effect
    does.
    """
    targets = pd.DataFrame(y.toarray() if issparse(y) else np.asarray(y)).iloc[row_indices]  # type: ignore[union-attr]
    T = np.hstack([_encode_target(column) for _, column in targets.infer_objects().items()])
    T = (T - T.mean(axis=0)) / np.where(T.std(axis=0) > 0, T.std(axis=0), 1)
    X = X[:, : min(MAX_COVARIATE_COUNT, len(X) // 5)].astype(float).clip(-5, 5)
    X -= X.mean(axis=0)
    residuals = _compute_residuals(X, T)
    factors = X[:, : MAX_INTERACTION_COUNT // T.shape[1]].clip(-2, 2)
    return [residuals, (residuals[:, :, None] * factors[:, None, :]).reshape(len(T), -1)]


def select_feature_groups(
    times: np.ndarray, has_dates: bool, responses: Sequence[np.ndarray]
) -> tuple[str, ...]:
    """Return the keys of `FEATURE_GROUPS` to use for `times`.

    `has_dates` is False for times of day. `responses` is from `compute_responses`, or empty if
    there is no target: then each period that `times` covers gets its smallest group.
    """
    is_valid = ~np.isnat(times)
    times = times[is_valid]
    selected: list[str] = []
    span_days = np.ptp(convert_to_days(times)) if len(times) else 0
    for name, group in FEATURE_GROUPS.items():
        if span_days < group.period_days * (MIN_PERIOD_COUNT if has_dates else MIN_DAY_FRACTION):
            continue
        if np.ptp(compute_calendar_features(name, times), axis=0).max() < 1e-6:
            continue
        if not responses:
            is_selected = name in _GROUPS_WITHOUT_TARGET
        else:
            valid_responses = [matrix[is_valid] for matrix in responses]
            is_selected = _test_group(name, selected, times, has_dates, valid_responses)
        if is_selected:
            selected.append(name)
    return tuple(selected)


def has_trend(times: np.ndarray, groups: Sequence[str], responses: Sequence[np.ndarray]) -> bool:
    """Return whether `responses` change over `times`, beyond the periodic effects of `groups`."""
    is_valid = ~np.isnat(times)
    times = times[is_valid]
    periodic = [compute_calendar_features(name, times) for name in groups]
    reduced = np.hstack([np.ones((len(times), 1)), *periodic])
    for segment_count, degree in ((1, 1), (len(times) // 20, 3)):
        spline = _compute_spline_basis(convert_to_days(times), segment_count, degree)
        for matrix in responses:
            p_values = _compute_p_values(reduced, np.hstack([reduced, spline]), matrix[is_valid])
            if np.any(p_values < SECONDARY_LEVEL):
                return True
    return False


def _encode_target(target: pd.Series) -> np.ndarray:
    """Return `target` as a matrix: winsorized numbers, or indicators of the commonest classes."""
    counts = target.value_counts()
    if target.dtype.kind in "fiu" and len(counts) > MAX_CLASS_COUNT:
        numbers = target.astype(float).clip(*target.quantile([0.01, 0.99], "nearest"))
        return numbers.fillna(numbers.median()).to_numpy()[:, None]
    classes = counts.index[: 1 if len(counts) == 2 else MAX_CLASS_COUNT]
    return (classes.get_indexer(target)[:, None] == np.arange(max(1, len(classes)))).astype(float)


def _test_group(
    name: str,
    selected: Sequence[str],
    times: np.ndarray,
    has_dates: bool,
    responses: Sequence[np.ndarray],
) -> bool:
    """Return whether group `name` explains `responses` beyond a trend and the `selected` groups."""
    group, days = FEATURE_GROUPS[name], convert_to_days(times)
    intervals = times.astype(f"M8[{group.time_unit}]") if has_dates else np.arange(len(times))
    _, interval_indices, counts = np.unique(intervals, return_inverse=True, return_counts=True)
    # Gives each interval's mean times the square root of its row count: weighted least squares.
    weights = counts[interval_indices] ** -0.5
    aggregation = csr_array((weights, (interval_indices, np.arange(len(times)))))

    # A segment spans at least one period, so that the spline cannot absorb a periodic effect.
    segment_count = min(np.ptp(days) // group.period_days, len(counts) // 10)
    baseline = [_compute_spline_basis(days, segment_count, degree=3 if has_dates else 1)]
    baseline += [
        compute_calendar_features(other, times)
        for other in selected
        if FEATURE_GROUPS[other].period_days == group.period_days
    ]
    features = compute_calendar_features(name, times)
    features = features[:, np.count_nonzero(features, axis=0) >= MIN_ROWS_PER_LEVEL]
    reduced = aggregation @ np.hstack(baseline)
    full = np.hstack([reduced, aggregation @ features])
    min_explained = MIN_EXPLAINED_VARIANCE * len(times)
    return any(
        _is_significant(reduced, full, aggregation @ matrix, min_explained, group.time_unit == "M")
        for matrix in responses
        if matrix.size
    )


def _is_significant(
    reduced: np.ndarray, full: np.ndarray, T: np.ndarray, min_explained: float, is_annual: bool
) -> bool:
    """Return whether design `full` fits some column of `T` significantly better than `reduced`.

    The rows are consecutive intervals, and are decorrelated by a Cochrane-Orcutt transformation.
    Data from only a few years underestimates the autocorrelation, so that a random walk or a step
    appears to be seasonal. If `is_annual`, the effect must therefore also be significant in first
    differences.
    """
    residuals = _compute_residuals(full, T)
    is_significant = (_compute_residuals(reduced, T) ** 2 - residuals**2).sum(0) > min_explained
    autocorrelation = max(0, np.vdot(residuals[1:], residuals[:-1]) / ((residuals**2).sum() or 1))
    tests = [(autocorrelation, SIGNIFICANCE_LEVEL)] + [(1, SECONDARY_LEVEL)] * is_annual
    for coefficient, level in tests:
        transformed = (matrix[1:] - coefficient * matrix[:-1] for matrix in (reduced, full, T))
        is_significant &= _compute_p_values(*transformed) < level
    return bool(is_significant.any())


def _compute_p_values(reduced: np.ndarray, full: np.ndarray, T: np.ndarray) -> np.ndarray:
    """Return the p-value of an F-test of design `full` against `reduced`, per column of `T`.

    The designs are nested, and the p-values are Bonferroni-corrected.
    """
    reduced_rank, full_rank = (
        np.linalg.matrix_rank(design.T @ design, rtol=1e-10, hermitian=True)
        for design in (reduced, full)
    )
    added_degrees, residual_degrees = full_rank - reduced_rank, len(T) - full_rank
    if added_degrees < 1 or residual_degrees < 1:
        return np.ones(T.shape[1])
    reduced_error, full_error = (
        (_compute_residuals(design, T) ** 2).sum(axis=0) for design in (reduced, full)
    )
    # The added term keeps rounding errors of an exact fit from being significant.
    ratios = (reduced_error - full_error).clip(0) / (full_error + 1e-9 * len(T))
    p_values = fdtrc(added_degrees, residual_degrees, ratios * residual_degrees / added_degrees)
    return p_values * T.shape[1]


def _compute_spline_basis(days: np.ndarray, segment_count: float, degree: int) -> np.ndarray:
    knot_count = int(np.clip(segment_count, 1, MAX_TREND_SEGMENTS)) + 1
    spline = SplineTransformer(knot_count, degree=degree).set_output(transform="default")
    return spline.fit_transform(days[:, None])


def _compute_residuals(design: np.ndarray, T: np.ndarray) -> np.ndarray:
    inverse = np.linalg.pinv(design.T @ design, rtol=1e-10, hermitian=True)
    return T - design @ (inverse @ (design.T @ T))
