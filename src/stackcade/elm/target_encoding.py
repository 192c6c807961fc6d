"""Encoding of labels or responses as the target matrix T, and decoding of the output T̂."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from stackcade.inputs.partitions import Partitions, Rows
from stackcade.stored import register_component


@register_component("class coding")
@dataclass(frozen=True)
class LabelEncoding:
    """One-hot encoding of class indices, as in section 4.1 of the ELM paper."""

    classes: np.ndarray
    parameter_count = 0

    def extend_target_range(self, rows: Partitions) -> LabelEncoding:
        """Return `self`, since all classes are declared in advance."""
        return self

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def encode_targets(self, rows: Rows) -> Rows:
        T = np.zeros((len(rows), self.n_outputs), np.float32)
        T[np.arange(len(rows)), rows.y] = 1
        return replace(rows, y=T)

    def decode_outputs(self, T_hat: np.ndarray) -> np.ndarray:
        return self.classes[T_hat.argmax(axis=1)]

    def compute_decision_scores(self, T_hat: np.ndarray) -> np.ndarray:
        return T_hat[:, 1] - T_hat[:, 0] if self.n_outputs == 2 else T_hat


@register_component("response coding")
@dataclass(frozen=True)
class TargetScaling:
    """Standardization of responses as (y − `mean`) / `unit`, each of shape (m,).

    Standardization is needed because the network has no intercept, and a stacked network feeds its
    outputs T̂ into later modules. `flat` is whether y is one-dimensional.

    `extent`, shape (2, m), holds the minimum and maximum responses, or is None if responses are not
    standardized. A row far from the training data saturates every node, so large output weights no
    longer cancel. Predictions are therefore clipped to the range extended by its width on each
    side.
    """

    mean: np.ndarray
    unit: np.ndarray
    flat: bool
    extent: np.ndarray | None = None

    @classmethod
    def from_partitions(cls, rows: Partitions, standardize: bool) -> TargetScaling:
        """Fit the scaling in one pass, since each pass rereads a Dask collection's files."""
        partition_statistics = [
            statistics
            for statistics in rows.gather_results(_compute_target_statistics)
            if statistics
        ]
        shapes, weights, means, variances, ranges = zip(*partition_statistics, strict=True)
        if not standardize:
            return cls(np.zeros_like(means[0]), np.ones_like(means[0]), not shapes[0])
        fractions = np.divide(weights, sum(weights))
        mean = fractions @ means
        unit = np.sqrt(fractions @ (variances + (means - mean) ** 2))
        if not np.isfinite(unit).all():
            raise ValueError("y has values so large that their variance overflows. Rescale y.")
        extent = reduce(_merge_ranges, ranges).astype(float)
        # Rounding can give a constant response a nonzero variance.
        is_varying = (extent[0] < extent[1]) & (unit > 0)
        return cls(mean, np.where(is_varying, unit, 1), not shapes[0], extent)

    def extend_target_range(self, rows: Partitions) -> TargetScaling:
        """Return a scaling whose `extent` also covers the responses of `rows`."""
        if self.extent is None:
            return self
        return replace(
            self,
            extent=reduce(_merge_ranges, rows.gather_results(_compute_target_range), self.extent),
        )

    @property
    def n_outputs(self) -> int:
        return len(self.mean)

    @property
    def parameter_count(self) -> int:
        return 0 if self.extent is None else self.mean.size + self.unit.size + self.extent.size

    def encode_targets(self, rows: Rows) -> Rows:
        if len(rows) and rows.y.size != len(rows) * self.n_outputs:
            raise ValueError(f"y has shape {rows.y.shape}; expected {self.n_outputs} column(s).")
        return replace(rows, y=(rows.y.reshape(-1, self.n_outputs) - self.mean) / self.unit)

    def decode_outputs(self, T_hat: np.ndarray) -> np.ndarray:
        values = T_hat * self.unit + self.mean
        if self.extent is not None:
            low, high = self.extent
            values = values.clip(2 * low - high, 2 * high - low)
        return values[:, 0] if self.flat else values


TargetEncoding = LabelEncoding | TargetScaling


def fit_target_encoding(
    estimator: BaseEstimator, classes: np.ndarray, rows: Partitions
) -> TargetEncoding:
    """Return the encoding of `estimator`'s targets. Only `init="data"` standardizes responses."""
    if is_classifier(estimator):
        return LabelEncoding(classes)
    return TargetScaling.from_partitions(rows, standardize=estimator.init == "data")


def _compute_target_range(rows: Rows) -> np.ndarray | None:
    return np.array([rows.y.min(axis=0), rows.y.max(axis=0)]).reshape(2, -1) if len(rows) else None


def _merge_ranges(extent: np.ndarray, other: np.ndarray | None) -> np.ndarray:
    if other is None:
        return extent
    return np.array([np.minimum(extent[0], other[0]), np.maximum(extent[1], other[1])])


def _compute_target_statistics(rows: Rows) -> tuple | None:
    """Return the shape of one row of y, and the total weight, mean, variance and range of y."""
    if not len(rows):
        return None
    values, weight = rows.y.reshape(len(rows), -1), rows.weight.sum()
    mean = rows.weight @ values / weight
    variance = rows.weight @ (values - mean) ** 2 / weight
    return rows.y.shape[1:], weight, mean, variance, _compute_target_range(rows)
