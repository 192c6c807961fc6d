"""Centering and clipping the targets of a regression, which changes no dual coefficient.

The gradient is y − Kβ, so an offset or a fill value such as 1e20 in y would set its rounding error,
and with that the smallest KKT gap that the solver can reach.

The coefficients sum to zero, so an offset only moves the intercept. |Kβ| is at most
C·Σweight·max|k|, so the edges of the ε-tube are within that distance of known quantiles of y. A
row whose target is much further out has its coefficient at a bound, whatever its exact value.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from stackcade.inputs.partitions import Matrix, Partitions, Rows
from stackcade.svm.formulations import Formulation, Regression
from stackcade.svm.kernels import KernelSpec

_BIN_COUNT = 256
# Clipped targets stay this many times `tol` away, so that an inexact solution treats them alike.
_MIN_MARGIN_IN_TOL = 1e6


def transform_targets(
    partitions: Partitions,
    formulation: Formulation,
    kernel: KernelSpec,
    tol: float,
    kernel_matrix: object = None,
) -> tuple[Partitions, float]:
    """Return `partitions` with centered and clipped targets, and the offset of the intercept.

    The caller adds the offset to the fitted intercept. Only a regression's targets are changed.
    """
    if not isinstance(formulation, Regression):
        return partitions, 0.0
    summarize = partial(summarize_targets, kernel=kernel, kernel_matrix=kernel_matrix)
    transform = TargetTransform.from_summaries(partitions.sum_results(summarize), formulation, tol)
    return partitions.map_partitions(transform.transform_rows), transform.offset


@dataclass(frozen=True)
class TargetSummary:
    """A mergeable histogram of one partition's targets, whose bins have equal weight."""

    bin_edges: np.ndarray  # (_BIN_COUNT + 1,)
    total_weight: float
    max_kernel_value: float  # An upper bound on |k| among the partition's rows, minus `origin`.
    origin: np.ndarray  # Nonzero only for a linear kernel on dense rows, which may be translated.


def summarize_targets(
    rows: Rows, kernel: KernelSpec, kernel_matrix: object = None
) -> list[TargetSummary]:
    """Return the summary of `rows` in a list, which is empty if there are no rows."""
    if not len(rows):
        return []
    order = np.argsort(rows.y)
    cumulative_weights = np.cumsum(rows.weight[order])
    ranks = np.searchsorted(
        cumulative_weights, np.linspace(0, cumulative_weights[-1], _BIN_COUNT + 1)
    )
    ranks[-1] = len(rows) - 1
    bin_edges, total_weight = rows.y[order[ranks]].astype(float), float(cumulative_weights[-1])
    return [TargetSummary(bin_edges, total_weight, *_bound_kernel(rows.X, kernel, kernel_matrix))]


def _bound_kernel(X: Matrix, kernel: KernelSpec, kernel_matrix: object) -> tuple[float, np.ndarray]:
    """Return the `max_kernel_value` and `origin` of a `TargetSummary`."""
    origin = np.zeros(1)
    if isinstance(kernel_matrix, np.ndarray):
        return float(max(kernel_matrix.max(), -kernel_matrix.min())), origin
    if kernel.is_precomputed:  # A callable kernel that is evaluated in blocks has no known bound.
        return np.inf, origin
    if kernel.is_bounded:
        return 1.0, origin
    X = X.astype(float)
    if kernel.is_linear and not sp.issparse(X):
        X -= (origin := X[0].copy())
    squared_norm = row_norms(X, squared=True).max()
    if kernel.is_linear:
        return float(squared_norm), origin
    with np.errstate(over="ignore"):
        return float((kernel.gamma * squared_norm + abs(kernel.coef0)) ** kernel.degree), origin


@dataclass(frozen=True)
class TargetTransform:
    """Maps y to clip(y, lower, upper) − offset. `offset` must be added to the intercept."""

    lower: float
    upper: float
    offset: float

    @classmethod
    def from_summaries(
        cls, summaries: list[TargetSummary], formulation: Regression, tol: float
    ) -> Self:
        """Build the transform for the rows of all `summaries`."""
        edges = np.array([summary.bin_edges for summary in summaries])
        weights = np.repeat([summary.total_weight for summary in summaries], _BIN_COUNT)
        # Outer bin edges and a slightly smaller fraction can only widen the interval.
        fraction = formulation.tube_quantile * (1 - 1e-6)
        lower_quantile = _compute_quantile(edges[:, :-1], weights, fraction)
        upper_quantile = _compute_quantile(edges[:, 1:], weights, 1 - fraction)
        max_norm = max(
            summary.max_kernel_value**0.5 + math.dist(summary.origin, summaries[0].origin)
            for summary in summaries
        )
        max_score = formulation.C * float(weights.sum()) / _BIN_COUNT * max_norm * max_norm
        # Twice the sum would suffice. `fmax` ignores the NaN of an infinite C with a zero kernel.
        margin = np.fmax(4 * (max_score + formulation.fixed_epsilon), _MIN_MARGIN_IN_TOL * tol)
        return cls(
            np.nextafter(lower_quantile - margin, -np.inf),
            np.nextafter(upper_quantile + margin, np.inf),
            _compute_quantile(edges[:, 1:], weights, 0.5),
        )

    def transform_rows(self, rows: Rows) -> Rows:
        """Return `rows` with transformed targets."""
        return replace(rows, y=np.clip(rows.y.astype(float), self.lower, self.upper) - self.offset)


def _compute_quantile(values: np.ndarray, weights: np.ndarray, fraction: float) -> float:
    """Return the smallest of `values` at which the cumulative weight reaches `fraction`."""
    order = np.argsort(values, axis=None)
    cumulative_weights = np.cumsum(weights[order])
    rank = np.searchsorted(cumulative_weights, fraction * cumulative_weights[-1])
    return float(values.flat[order[rank]])
