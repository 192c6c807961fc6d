"""A weighted sample of a stream's rows, of bounded size."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from stackcade.elm.incremental.decay import apply_exponential_decay
from stackcade.inputs.partitions import Matrix, Rows, stack_rows
from stackcade.inputs.validation import TrainingSet
from stackcade.stored import register_component


@register_component("row sample")
@dataclass(frozen=True)
class RowSample:
    """n rows of a stream, in the stream's order.

    Attributes
    ----------
    X, y : shapes (n, d), in float64, and (n,) or (n, m). A classifier's y holds class indices.
    weight : shape (n,). Each row's weight after forgetting, divided by its inclusion probability.
        So a weighted sum over the sample is an unbiased estimate of that over the stream.
    summed_weight : shape (n,). The weight that each row has in the model's normal equations.
    index : shape (n,). Each row's index in the stream.
    """

    X: Matrix
    y: np.ndarray
    weight: np.ndarray
    summed_weight: np.ndarray
    index: np.ndarray

    @classmethod
    def from_batch(
        cls, data: TrainingSet, start_index: int, factor: float, size: int, rng: np.random.Generator
    ) -> Self:
        """Sample up to `size` rows of a batch. `factor` is the forgetting factor.

        X and y may be views of the caller's arrays.
        """
        starts = start_index + np.cumsum(data.partition_sizes) - data.partition_sizes
        data = replace(
            data, partitions=data.partitions.map_partitions(_set_indices, starts.tolist())
        )
        data = apply_exponential_decay(data, factor)
        rows = data.sample_rows(size, rng)
        y = rows.y.reshape(len(rows), -1)
        y = y[:, 0] if y.shape[1] == 1 else y  # A single response may come in either shape.
        return cls(rows.X, y, rows.weight * (len(data) / len(rows)), rows.weight, rows.index)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> RowSample:
        return RowSample(*(array[rows] for array in vars(self).values()))

    def __add__(self, later: RowSample) -> RowSample:
        """Return a copy of this sample followed by `later`. X is sparse if `later.X` is sparse."""
        earlier = replace(self, X=convert_matrix(self.X, sp.issparse(later.X)))
        pairs = zip(vars(earlier).values(), vars(later).values(), strict=True)
        return RowSample(*(stack_rows(list(pair)) for pair in pairs))

    def create_empty(self) -> RowSample:
        """Return an empty `RowSample` that holds no reference to this sample's arrays."""
        return self[np.empty(0, int)]

    def scale_weights(self, factor: float) -> RowSample:
        return replace(self, weight=factor * self.weight, summed_weight=factor * self.summed_weight)

    def subsample_rows(self, size: int, rng: np.random.Generator) -> RowSample:
        """Keep up to `size` rows by priority sampling (Duffield, Lund and Thorup)."""
        if len(self) <= size:
            return self
        priorities = self.weight / (1 - rng.random(len(self)))
        threshold = np.partition(priorities, -size - 1)[-size - 1]
        kept = self[np.flatnonzero(priorities > threshold)]
        return replace(kept, weight=np.maximum(kept.weight, threshold))

    def to_rows(self) -> Rows:
        return Rows(self.X, self.y, self.weight, np.arange(len(self)))


def convert_matrix(X: Matrix, sparse: bool) -> Matrix:
    """Return X as a CSR array if `sparse`, and otherwise as a dense array."""
    if sparse:
        return sp.csr_array(X)
    return X.toarray() if sp.issparse(X) else X


def _set_indices(rows: Rows, start_index: int) -> Rows:
    return replace(rows, index=start_index + np.arange(len(rows)))
