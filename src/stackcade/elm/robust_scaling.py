"""Outlier-resistant estimates of each column's centre, scale and clip radius."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from stackcade.inputs.partitions import Matrix
from stackcade.jit.decorators import jit_no_alloc, register_warmup
from stackcade.stored import register_component
from stackcade.utils.arrays import as_readonly_array

# Medians use `SUBSAMPLE_SIZE` rows. A column's median distance uses all rows if fewer than
# `_MIN_NONZERO_DISTANCES` subsampled values differ from its median.
SUBSAMPLE_SIZE, _MIN_NONZERO_DISTANCES = 256, 16
# The start of a column's tail and its minimum clip radius, in units of its median distance from the
# centre (0.67 standard deviations for a normal distribution).
_TAIL_START_FACTOR, _MIN_CLIP_RADIUS_FACTOR = 8, 16
# The radius extends along a tail while consecutive distances are within `_MAX_TAIL_STEP_RATIO`, for
# at most `_MAX_TAIL_STEPS` steps.
_MAX_TAIL_STEP_RATIO, _MAX_TAIL_STEPS = 4, 3
# Values beyond the radius are not outliers if they vary and their count exceeds both limits.
_MAX_OUTLIER_FRACTION, _MAX_OUTLIER_COUNT = 0.1, 4


@register_component("column clipping")
@dataclass(frozen=True)
class ColumnClipping:
    """Maps X to clip(X − centre, −reach, reach), where `centre` and `reach` have shape (d,).

    `reach` is the clip radius. Clipping bounds the influence of sentinel values and misplaced
    decimal points on the fit. Centring avoids cancellation in XW + ν when a column has a large
    offset.
    """

    centre: np.ndarray
    reach: np.ndarray

    def convert_dtype(self, dtype: type) -> ColumnClipping:
        return ColumnClipping(self.centre.astype(dtype), self.reach.astype(dtype))

    @cached_property
    def zero_row_offset(self) -> np.ndarray | None:
        """An all-zero row after centring and clipping, shape (d,), or None if it stays zero."""
        return np.clip(-self.centre, -self.reach, self.reach) if self.centre.any() else None

    def clip_rows(self, X: Matrix) -> Matrix:
        """Centre and clip X, shape (n, d). Values that are not finite in its dtype become NaN.

        A sparse X stays sparse: the caller must add `zero_row_offset`.
        """
        if not sp.issparse(X):
            X = X.astype(self.centre.dtype, order="C")
            _clip_in_place(X, *self.readonly_arrays)
            return X
        values, columns = X.data.astype(self.centre.dtype), X.indices
        _clip_in_place(
            values[None],
            as_readonly_array(self.centre[columns]),
            as_readonly_array(self.reach[columns]),
        )
        if self.zero_row_offset is not None:
            values -= self.zero_row_offset[columns]
        return sp.csr_array((values, columns, X.indptr), X.shape)

    @cached_property
    def readonly_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the clip radius as contiguous read-only arrays, for compiled code."""
        return as_readonly_array(self.centre), as_readonly_array(self.reach)


@jit_no_alloc
def _clip_in_place(X: np.ndarray, centre: np.ndarray, clip_radius: np.ndarray) -> None:
    for i in range(len(X)):
        for j in range(len(centre)):
            x = X[i, j]  # x − x is zero, or NaN if x is not finite.
            X[i, j] = min(max(x - centre[j], -clip_radius[j]), clip_radius[j]) + (x - x)


def compute_robust_column_statistics(X: Matrix) -> np.ndarray:
    """Return the centre, scale and clip radius of each column of X, shape (3, d).

    X must be finite float64. The centre is the median, and the radius ends at the first wide gap in
    the sorted distances from the centre. The scale is the mean of the nonzero distances, each
    capped at the radius: unlike a standard deviation, it does not amplify a rare category or a
    border pixel. A constant column has a scale and a radius of zero.
    """
    if not sp.issparse(X):
        return _compute_dense_column_statistics(X)
    columns, distances = X.indices[X.data != 0], np.abs(X.data[X.data != 0])
    counts, median_distance = _compute_column_medians(columns, distances, X.shape[1])
    statistics = np.zeros((3, X.shape[1]))
    # A wide matrix leaves most columns empty.
    nonempty_columns = np.flatnonzero(counts)
    columns = (np.cumsum(counts > 0) - 1)[columns]
    statistics[1:, nonempty_columns] = _compute_scale_and_clip_radius(
        columns, distances, median_distance[nonempty_columns], counts[nonempty_columns], 0
    )
    if len(dense_columns := np.flatnonzero(2 * counts >= X.shape[0])):
        statistics[:, dense_columns] = _compute_dense_column_statistics(
            X[:, dense_columns].toarray()
        )
    return statistics


def subsample_rows(X: Matrix) -> Matrix:
    """Return at most `SUBSAMPLE_SIZE` evenly spaced rows of X."""
    return X[:: -(-X.shape[0] // SUBSAMPLE_SIZE)]


def _compute_dense_column_statistics(X: np.ndarray) -> np.ndarray:
    subsample = np.array(subsample_rows(X).T, order="C")
    subsample.sort()
    centre = subsample[:, subsample.shape[1] // 2].copy()
    subsample = np.abs(subsample - centre[:, None], out=subsample)
    subsample.sort()
    nonzero_counts = np.count_nonzero(subsample, axis=1)
    median_distance = subsample[np.arange(len(subsample)), -1 - nonzero_counts // 2]
    is_near_constant = (nonzero_counts < _MIN_NONZERO_DISTANCES) & (len(X) > SUBSAMPLE_SIZE)

    counts, bulk_sum = np.zeros((2, X.shape[1]))
    columns, distances = np.empty(X.size, np.intp), np.empty(X.size)
    limit = np.where(is_near_constant, 0, _TAIL_START_FACTOR * median_distance)
    tail_count = _collect_tail_distances(
        as_readonly_array(X), centre, limit, counts, bulk_sum, columns, distances
    )
    columns, distances = columns[:tail_count], distances[:tail_count]
    if is_near_constant.any():
        median_distance[is_near_constant] = _compute_column_medians(
            columns, distances, len(median_distance)
        )[1][is_near_constant]
    return np.array(
        [
            centre,
            *_compute_scale_and_clip_radius(columns, distances, median_distance, counts, bulk_sum),
        ]
    )


@jit_no_alloc
def _collect_tail_distances(
    X: np.ndarray,
    centre: np.ndarray,
    limit: np.ndarray,
    counts: np.ndarray,
    bulk_sum: np.ndarray,
    columns: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Collect the distances |X − `centre`| that exceed `limit`, and return their count.

    They are written to `distances`, and their column indices to `columns`. For each column, this
    also adds the number of nonzero distances to `counts`, and the distances up to `limit` to
    `bulk_sum`. Both have shape (d,), like `centre` and `limit`.
    """
    tail_count = 0
    for i in range(len(X)):
        row_tail_count = 0
        for j in range(len(centre)):
            distance = abs(X[i, j] - centre[j])
            counts[j] += distance > 0
            bulk_sum[j] += 0 if distance > limit[j] else distance
            row_tail_count += distance > limit[j]
        if row_tail_count:  # A separate loop, so that the one above is vectorized.
            for j in range(len(centre)):
                distance = abs(X[i, j] - centre[j])
                if distance > limit[j]:
                    columns[tail_count], distances[tail_count] = j, distance
                    tail_count += 1
    return tail_count


def _compute_scale_and_clip_radius(
    columns: np.ndarray,
    distances: np.ndarray,
    median_distance: np.ndarray,
    counts: np.ndarray,
    bulk_sum: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the clip radius of each of d columns.

    `distances` holds distances from the column centres, and must include all those in the columns'
    tails. `columns` holds the column of each distance. Per column, `median_distance` is the median
    nonzero distance, `counts` the number of nonzero distances, and `bulk_sum` the sum of those that
    are not in `distances`. All three have shape (d,).
    """
    d, clip_radius = len(median_distance), _compute_clip_radius(columns, distances, median_distance)
    if (is_outside := distances > clip_radius[columns]).any():
        outer_columns, outer_distances = columns[is_outside], distances[is_outside]
        outer_median = _compute_column_medians(outer_columns, outer_distances, d)[1]
        # A single repeated value may be a sentinel, however frequent. Clipping it merges no values.
        varying_counts = np.bincount(
            outer_columns, abs(outer_distances / outer_median[outer_columns] - 1) > 1e-5, d
        )
        is_valid_tail = varying_counts > np.maximum(
            _MAX_OUTLIER_FRACTION * counts, _MAX_OUTLIER_COUNT
        )
        if is_valid_tail.any():
            clip_radius = _compute_clip_radius(
                columns, distances, np.where(is_valid_tail, outer_median, median_distance)
            )
    total = bulk_sum + np.bincount(columns, np.minimum(distances, clip_radius[columns]), d)
    return total / np.maximum(counts, 1), clip_radius


def _compute_column_medians(
    columns: np.ndarray, values: np.ndarray, d: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the count and the lower median of each column's positive `values`.

    The medians have six significant digits, and are zero for empty columns.
    """
    # Positive floats sort as their bits do, so one sort orders by column and then by value.
    keys = np.sort(columns.astype(np.uint64) << 32 | values.view(np.uint64) >> 32)
    counts, medians = np.bincount(columns, minlength=d), np.zeros(d)
    median_indices = np.cumsum(counts) - 1 - counts // 2
    medians[counts > 0] = (keys[median_indices[counts > 0]] << 32).view(np.float64)
    return counts, medians


def _compute_clip_radius(
    columns: np.ndarray, distances: np.ndarray, median_distance: np.ndarray
) -> np.ndarray:
    """Return each column's clip radius, which ends at the first wide gap in its `distances`.

    A heavy tail without a gap is therefore not clipped.
    """
    clip_radius = _MIN_CLIP_RADIUS_FACTOR * median_distance
    is_tail = distances > _TAIL_START_FACTOR * median_distance[columns]
    columns, distances = columns[is_tail], distances[is_tail]
    for _ in range(_MAX_TAIL_STEPS if len(columns) else 0):
        is_inside = distances <= clip_radius[columns]
        np.maximum.at(clip_radius, columns[is_inside], _MAX_TAIL_STEP_RATIO * distances[is_inside])
    return clip_radius


@register_warmup
def _warm_up_clipping() -> None:
    for dtype in np.float32, np.float64:
        ColumnClipping(*np.ones((2, 1), dtype)).clip_rows(np.ones((1, 1)))
    _compute_dense_column_statistics(np.eye(2))
