"""Random initialization of the hidden weights: uniform, as in the paper, or data-driven."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite

from stackcade.elm.duplicates import compute_row_hashes
from stackcade.elm.layers import HiddenLayer, compute_preactivations, concatenate_layers
from stackcade.elm.robust_scaling import (
    ColumnClipping,
    compute_robust_column_statistics,
    subsample_rows,
)
from stackcade.inputs.partitions import Matrix
from stackcade.parallel.thread_pool import parallel_map

# The number of training rows that `DataDrivenInitializer` samples.
INITIALIZATION_SAMPLE_SIZE = 2048
# A node's mean η over the data is drawn from U(−3, 3), so that nodes are nonlinear in different
# regions. On validation rows of ten data sets, 3 scored above 0.3, 1 and 2, and as well as 4.
_BIAS_RANGE = 3.0
# The lower bound on a node's standard deviation, as a fraction of the difference in η between its
# two rows. It bounds the gain if the subsample is nearly constant along the node's direction.
# Values from 0.005 to 0.1 give almost the same scores.
_MIN_STD_FRACTION = 0.02
# Sample columns are clipped at this many scales, so that tails do not determine a node's gain.
_SAMPLE_CLIP_FACTOR = 8
# Weights with a higher density are faster to multiply as a dense array.
_MAX_SPARSE_DENSITY = 0.05
# Nodes are built in chunks that fit in cache, even for samples with many columns.
_ENTRIES_PER_CHUNK, _MIN_NODES_PER_CHUNK = 2**16, 60


@dataclass(frozen=True)
class UniformInitializer:
    """The paper's initialization: weights from U(−1, 1) times `gain`, and biases from U(0, 1)."""

    min_decoder_penalty: ClassVar[float] = 0.0

    rng: np.random.Generator
    n_features: int
    gain: float = 1.0

    def initialize_layer(
        self, node_count: int, feedback_count: int = 0
    ) -> tuple[HiddenLayer, np.ndarray]:
        """Return a hidden layer of `node_count` nodes on X, and its feedback weights.

        The feedback weights apply to earlier modules' outputs, and have shape (node_count,
        feedback_count).
        """
        W = self.rng.uniform(-1, 1, (self.n_features + feedback_count, node_count)).T
        bias = self.rng.uniform(0, 1, node_count)
        return HiddenLayer(W[:, : self.n_features] * self.gain, bias), W[:, self.n_features :]

    def build_layer_from_decoder(
        self, layer: HiddenLayer, B: np.ndarray, offsets: np.ndarray
    ) -> HiddenLayer:
        """Use an autoencoder's output weights B, shape (L, d), as a hidden layer.

        See section 2.3 of the ELM paper.
        """
        return HiddenLayer(B, layer.bias)


class DataDrivenInitializer:
    """Initializes each hidden node along the difference of two training rows.

    Each node's pre-activation η is standardized. Nodes are then neither constant nor saturated.
    Columns are scaled first, so the result does not depend on their units.

    Parameters
    ----------
    sample : shape (n, d), float64. Training rows.
    preactivation_std : the standard deviation of each node's η over the bulk of the data.
    """

    # A fraction of the trace of HᵀH. With less, an autoencoder overfits outlying rows.
    min_decoder_penalty = 0.01

    def __init__(self, rng: np.random.Generator, sample: Matrix, preactivation_std: float) -> None:
        self.rng, self.preactivation_std = rng, preactivation_std
        if not np.isfinite(sample.sum()):
            assert_all_finite(sample, input_name="X")
        # Sort and deduplicate, so that a weight of 2 gives the same layer as a repeated row.
        sample = sample[np.unique(compute_row_hashes(sample), return_index=True)[1]]
        centre, scale, clip_radius = compute_robust_column_statistics(sample)
        self.clipping = ColumnClipping(centre, clip_radius)
        self.column_scale = np.where(scale > 0, scale, 1)
        sample_clipping = ColumnClipping(
            centre, np.minimum(_SAMPLE_CLIP_FACTOR * scale, clip_radius)
        )
        self.sample_rows = sample_clipping.clip_rows(sample)
        self.subsampled_rows = subsample_rows(self.sample_rows)
        self.zero_row_offset = sample_clipping.zero_row_offset if sp.issparse(sample) else None

    def initialize_layer(
        self, node_count: int, feedback_count: int = 0
    ) -> tuple[HiddenLayer, np.ndarray]:
        """Return a hidden layer of `node_count` nodes on X, and its feedback weights.

        The feedback weights apply to earlier modules' outputs, and have shape (node_count,
        feedback_count).
        """
        row_count = self.sample_rows.shape[0]
        first = self.rng.integers(row_count, size=node_count)
        second = (first + self.rng.integers(1, max(2, row_count), size=node_count)) % row_count
        layer = self._build_layer(
            lambda nodes: self.sample_rows[first[nodes]] - self.sample_rows[second[nodes]],
            node_count,
        )
        return layer, self.rng.uniform(-1, 1, (node_count, feedback_count))

    def build_layer_from_decoder(
        self, layer: HiddenLayer, B: np.ndarray, offsets: np.ndarray
    ) -> HiddenLayer:
        """Align nodes with an autoencoder's output weights B, shape (L, d), for centred X.

        `offsets`, shape (L,), is the ridge solution for a target of ones.
        """
        return self._build_layer(
            lambda nodes: B[nodes] - np.outer(offsets[nodes], self._column_mean), len(B)
        )

    @cached_property
    def _column_mean(self) -> np.ndarray:
        return np.asarray(self.sample_rows.mean(axis=0))

    def _build_layer(
        self, get_directions: Callable[[slice], Matrix], node_count: int
    ) -> HiddenLayer:
        """Build a hidden layer of `node_count` nodes, in parallel over slices of the nodes.

        `get_directions(node_slice)` returns the weight directions of one slice.
        """
        chunk_size = max(
            _MIN_NODES_PER_CHUNK,
            _ENTRIES_PER_CHUNK * self.sample_rows.shape[0] // max(self.sample_rows.size, 1),
        )
        node_slices = [
            slice(start, start + chunk_size) for start in range(0, node_count, chunk_size)
        ]
        layer = concatenate_layers(
            parallel_map(
                lambda nodes: self._build_standardized_layer(get_directions(nodes)), node_slices
            )
        )
        W = layer.W
        if sp.issparse(W) and W.nnz > _MAX_SPARSE_DENSITY * W.shape[0] * W.shape[1]:
            W = W.toarray()
        bias = self.rng.uniform(-_BIAS_RANGE, _BIAS_RANGE, node_count) + layer.bias
        return HiddenLayer(W, bias, self.clipping)

    def _build_standardized_layer(self, directions: Matrix) -> HiddenLayer:
        """Build one node along each row of `directions`, shape (L, d).

        Each node's pre-activation has mean 0 and standard deviation `preactivation_std`.
        """
        W = _multiply_elementwise(
            _multiply_elementwise(directions, 1 / self.column_scale), 1 / self.column_scale
        )
        eta = compute_preactivations(
            W,
            self.subsampled_rows,
            None if self.zero_row_offset is None else W @ self.zero_row_offset,
        )
        pair_difference = np.asarray(_multiply_elementwise(directions, W).sum(axis=1)).ravel()
        eta_std = np.maximum(eta.std(axis=1), pair_difference * _MIN_STD_FRACTION)
        gain = self.preactivation_std / np.where(eta_std > 0, eta_std, 1)
        return HiddenLayer(_multiply_elementwise(W, gain[:, None]), -gain * eta.mean(axis=1))


WeightInitializer = UniformInitializer | DataDrivenInitializer


def _multiply_elementwise(matrix: Matrix, factors: Matrix) -> Matrix:
    return sp.csr_array(matrix.multiply(factors)) if sp.issparse(matrix) else matrix * factors
