"""Sufficient statistics for incremental R-ELM and FDSN, whose size is independent of the rows.

Each module stores HᵀH and HᵀT over all rows so far. Each batch is processed in two steps:

1. Evaluate the current modules on the batch, and add each module's H to its normal equations.
2. Solve every module's normal equations for its new B.

For R-ELM and FDSN's first module, this equals one fit on all rows. A later module's old sums
describe features that have since changed slightly, which costs little accuracy if the rows are in
random order. Solving each module before evaluating the next scored worse on validation rows, and so
did discounting old sums: the stack then overfits the latest batch.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Self

import numpy as np
import scipy.sparse as sp

from stackcade.elm.calibration import HeldOutScores
from stackcade.elm.incremental.decay import apply_exponential_decay
from stackcade.elm.layers import HiddenLayer, RowTile, compute_tile_slices
from stackcade.elm.linalg.matmul import multiply_matrices
from stackcade.elm.linalg.ridge import GcvStatistics, NormalEquations
from stackcade.elm.networks import ELMNetwork
from stackcade.elm.robust_scaling import ColumnClipping, compute_robust_column_statistics
from stackcade.elm.target_encoding import TargetEncoding, TargetScaling
from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import TrainingSet
from stackcade.parallel.thread_pool import parallel_map, parallel_reduce
from stackcade.stored import register_component
from stackcade.utils.buffer_pool import use_buffer_pool

# The time constant, in rows, of the exponential moving average of T.
_MOVING_AVERAGE_ROWS = 500
# Rows count as sorted if their index in the stream explains this fraction of T's variance. Shuffled
# rows give about 0.002.
_MIN_SORTED_VARIANCE_FRACTION = 0.1
# A column that begins to vary changes η by about this much per unit of its scale.
_NEW_COLUMN_GAIN = 0.3


@register_component("stream order")
@dataclass(frozen=True)
class TargetDrift:
    """The statistic that detects a stream sorted by its targets T.

    `recent_mean`, shape (m,), is the moving average of T. `squared_distance` accumulates its
    squared distance from the overall mean.
    """

    recent_mean: np.ndarray
    squared_distance: float


@register_component("stream")
@dataclass(frozen=True)
class IncrementalState:
    """The immutable sufficient statistics of all batches so far, and the network fitted to them.

    Attributes
    ----------
    coding : the target encoding, which the first batch determines.
    network : all modules, with their latest B.
    sums : each module's normal equations, in float64.
    totals : the count and weight sums of the rows.
    order : the statistic that detects rows sorted by their target.
    """

    coding: TargetEncoding
    network: ELMNetwork
    sums: list[NormalEquations]
    totals: GcvStatistics
    order: TargetDrift

    @classmethod
    def from_fitted_network(
        cls,
        encoding: TargetEncoding,
        network: ELMNetwork,
        gcv_statistics: GcvStatistics,
        data: TrainingSet,
    ) -> Self:
        """Create the state of a `network` that was fitted on `data`."""
        rows = data.partitions.map_partitions(encoding.encode_targets)
        sums = rows.sum_results(partial(_compute_batch_statistics, network, 0)).normal_equations
        return cls(
            encoding, network, sums, gcv_statistics, TargetDrift(_compute_target_mean(sums[0]), 0.0)
        )

    def accumulate_batch(
        self, data: TrainingSet, forgetting_factor: float, score_count: int
    ) -> tuple[IncrementalState, HeldOutScores | None]:
        """Return the state with `data` added, and the scores T̂ of about `score_count` rows.

        The scores are computed before the update, so they are out of sample. They are None if
        `score_count` is 0.
        """
        rows = apply_exponential_decay(data, forgetting_factor).partitions.map_partitions(
            self.coding.encode_targets
        )
        stride = score_count and -(-len(data) // score_count)
        batch = rows.sum_results(partial(_compute_batch_statistics, self.network, stride))
        decay = forgetting_factor ** len(data)
        gcv_statistics = rows.sum_results(GcvStatistics.from_rows)
        sums = [
            new + old.scale_weights(decay)
            for new, old in zip(batch.normal_equations, self.sums, strict=True)
        ]

        recent_mean = _compute_target_mean(batch.normal_equations[0])
        recent_mean += np.exp(-len(data) / _MOVING_AVERAGE_ROWS) * (
            self.order.recent_mean - recent_mean
        )
        distance = gcv_statistics.weight * np.sum(
            (recent_mean - _compute_target_mean(sums[0])) ** 2
        )
        drift = TargetDrift(recent_mean, decay * self.order.squared_distance + distance)
        gcv_statistics += self.totals.scale_weights(decay)
        encoding = self.coding.extend_target_range(data.partitions)
        return IncrementalState(encoding, self.network, sums, gcv_statistics, drift), batch.scores

    def solve_output_weights(self, C: float) -> IncrementalState:
        """Return the state with each module's B solved from its normal equations."""
        network = replace(self.network, B=[])
        for B in parallel_map(lambda sums: sums.solve_ridge(C).B, self.sums):
            network.add_module(B)
        return replace(self, network=network)

    @property
    def is_sorted(self) -> bool:
        """Whether the rows so far are ordered by their target."""
        mean = _compute_target_mean(self.sums[0])
        variance = self.totals.energy - self.totals.weight * mean @ mean
        return self.order.squared_distance > _MIN_SORTED_VARIANCE_FRACTION * variance

    def extract_first_module(self) -> IncrementalState:
        """Return the state of the first module alone, as an R-ELM with the same hidden layer.

        Its responses are recentred on their mean over all rows, as `fit` would centre them.
        """
        encoding, sums, gcv_statistics = self.coding, self.sums[0], self.totals
        if isinstance(encoding, TargetScaling) and encoding.extent is not None:
            mean = _compute_target_mean(sums)
            encoding = replace(encoding, mean=encoding.mean + mean * encoding.unit)
            sums = NormalEquations(sums.gram, sums.cross - np.outer(sums.gram[-1], mean))
            gcv_statistics = replace(
                gcv_statistics, energy=gcv_statistics.energy - gcv_statistics.weight * mean @ mean
            )
        network = replace(self.network, links=[], B=self.network.B[:1])
        return IncrementalState(encoding, network, [sums], gcv_statistics, self.order)


def _compute_target_mean(sums: NormalEquations) -> np.ndarray:
    return sums.cross[-1] / sums.gram[-1, -1]


@dataclass(frozen=True)
class _BatchStatistics:
    """Each module's normal equations for some rows, and the scores of a subsample of them."""

    normal_equations: list[NormalEquations]
    scores: HeldOutScores | None

    def __add__(self, other: _BatchStatistics) -> _BatchStatistics:
        sums = list(map(add, self.normal_equations, other.normal_equations, strict=True))
        return _BatchStatistics(sums, self.scores and other.scores and self.scores + other.scores)


def _compute_batch_statistics(
    network: ELMNetwork, stride: int, rows: Rows
) -> _BatchStatistics | None:
    """Evaluate all modules on `rows`. If `stride` is positive, keep every `stride`-th score."""
    S, L = len(network.B), len(network.B[0])

    def sum_tile(tile_slice: slice) -> _BatchStatistics:
        tile = RowTile(rows.X[tile_slice], rows.y[tile_slice], rows.weight[tile_slice])
        scores = None
        sums = []
        for k in range(S):
            H = network.compute_hidden_output(tile, k)
            sums.append(NormalEquations.from_tile(H, tile, np.zeros(L)))
        if stride:
            T_hat = multiply_matrices(network.B[-1].T, H).T.astype(np.float64)
            scores = HeldOutScores(T_hat, tile.T.argmax(axis=1), rows.weight[tile_slice])[::stride]
        return _BatchStatistics(sums, scores)

    with use_buffer_pool():
        return parallel_reduce(sum_tile, compute_tile_slices(len(rows), L))


def initialize_new_column_weights(layer: HiddenLayer, X: Matrix, seed: int) -> HiddenLayer:
    """Return `layer` with weights for the previously constant columns that vary in X (n, d).

    Earlier rows equal the centre in those columns, so their H and the normal equations remain
    valid.
    """
    if layer.clipping is None or sp.issparse(layer.W) or layer.clipping.reach.all():
        return layer
    centre, clip_radius = layer.clipping.centre, layer.clipping.reach.copy()
    constant_columns = np.flatnonzero(clip_radius == 0)
    values = X[:, constant_columns].toarray() if sp.issparse(X) else X[:, constant_columns]
    with np.errstate(over="ignore", invalid="ignore"):
        distances = np.nan_to_num(
            values.astype(centre.dtype) - centre[constant_columns], posinf=0, neginf=0
        )
    if not (is_varying := distances.any(axis=0)).any():
        return layer
    new_columns = constant_columns[is_varying]
    # Padding with a majority of zero rows makes the median zero, so the scale is measured from
    # zero.
    distances = sp.csr_array(distances[:, is_varying], dtype=np.float64)
    distances.resize((2 * X.shape[0] + 1, len(new_columns)))
    _, scale, clip_radius[new_columns] = compute_robust_column_statistics(distances)
    W = layer.W.copy(order="K")
    rng = np.random.default_rng([seed, *new_columns])
    W[:, new_columns] = rng.standard_normal((len(W), len(new_columns))) * _NEW_COLUMN_GAIN / scale
    return HiddenLayer(W, layer.bias, ColumnClipping(centre, clip_radius))
