"""Training of a network's output weights, with one pass over the rows per module."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from stackcade.elm.initializers import WeightInitializer
from stackcade.elm.layers import (
    NODES_PER_PRODUCT,
    RowTile,
    clip_to_dtype_range,
    compute_tile_slices,
    concatenate_layers,
)
from stackcade.elm.linalg.gcv import select_C_by_gcv
from stackcade.elm.linalg.ridge import DesignMatrix, GcvStatistics, NormalEquations, RidgeSolution
from stackcade.elm.networks import ELMNetwork
from stackcade.elm.robust_scaling import ColumnClipping
from stackcade.inputs.partitions import Matrix, Partitions, Rows
from stackcade.parallel.thread_pool import parallel_reduce
from stackcade.utils.buffer_pool import use_buffer_pool

# Float32 sums are accepted if their error is below this fraction of the smallest regularized
# eigenvalue.
_MAX_FLOAT32_ERROR_FRACTION = 0.02
# For early stopping, a module must reduce the best error by this fraction to be an improvement.
_MIN_RELATIVE_IMPROVEMENT = 1e-3


@dataclass
class NetworkTrainer:
    """Fits the output weights of a network, module by module.

    Parameters
    ----------
    rows : partitions of `Rows` whose `y` is T.
    gcv_statistics : the count and weight sums of those rows.
    C : the inverse ridge penalty. If None, GCV selects it on the first module.
    centring_rows : a few rows of X, shape (n, d). The mean of their H centres each module's float32
        sums. None if the network is in float64.
    use_float64 : whether tiles are summed in float64. It is set when float32 is too inaccurate.
    """

    rows: Partitions
    gcv_statistics: GcvStatistics
    C: float | None
    centring_rows: Matrix
    use_float64: bool
    _first_module_solution: RidgeSolution = field(init=False)

    def fit_modules(self, network: ELMNetwork, n_hidden: int) -> Iterator[int]:
        """Fit and append each module in turn, and yield its index."""
        tiles = self.rows.map_partitions(partial(split_into_tiles, n_hidden))
        centring_tile = self._create_centring_tile()
        for k in range(len(network.links) + 1):
            system: NormalEquations | DesignMatrix
            if self.gcv_statistics.n_rows < n_hidden:
                system = _sum_over_partitions(
                    tiles, network, partial(_compute_tile_design_matrix, network, k)
                )
            else:
                system = self._accumulate_normal_equations(
                    tiles, network, k, centring_tile, n_hidden
                )
            solution = system.solve_ridge(self._resolve_C(system))  # Equation 7
            network.add_module(solution.B)
            if k == 0:
                self._first_module_solution = solution
            yield k

    def compute_leverage(self, H: np.ndarray, index: np.ndarray) -> np.ndarray:
        """Return the first module's hᵀ(HᵀH + I/C)⁻¹h for the training rows at `index`.

        `H`, of shape (L, n), is that module's Hᵀ for those rows.
        """
        if self.gcv_statistics.n_rows >= len(H):
            return self._first_module_solution.compute_leverage(H)
        all_indices, weight = np.hstack(
            self.rows.gather_results(lambda rows: [rows.index, rows.weight])
        )
        leverage = self._first_module_solution.compute_hat_diagonal() / weight
        return leverage[np.searchsorted(all_indices, index)]

    def fit_autoencoder_weights(
        self,
        network: ELMNetwork,
        widths: list[int],
        initializer: WeightInitializer,
        is_sparse: bool,
    ) -> None:
        """Replace each module's weights with the transposed ridge solution from its H to X."""
        layer, dtype = network.layer, network.layer.bias.dtype
        if self.C is None:
            next(self.fit_modules(ELMNetwork(layer[: widths[0]], network.activation), widths[0]))
        assert self.C is not None
        rows = self.rows.map_partitions(partial(_build_autoencoder_targets, dtype, layer.clipping))
        centring_tile = self._create_centring_tile()
        node_offsets = list(accumulate(widths, initial=0))
        modules_per_pass = max(1, NODES_PER_PRODUCT // 2 // widths[-1])
        layers = []
        for k in range(0, len(widths), modules_per_pass):
            bounds = node_offsets[k : k + modules_per_pass + 1]
            encoders, width = layer[bounds[0] : bounds[-1]], bounds[-1] - bounds[0]
            tiles = rows.map_partitions(partial(split_into_tiles, width))
            sums = self._accumulate_normal_equations(
                tiles, ELMNetwork(encoders, network.activation), 0, centring_tile, width
            )
            for start, stop in pairwise(bounds):
                nodes = slice(start - bounds[0], stop - bounds[0])
                min_penalty = initializer.min_decoder_penalty * sums.gram[nodes, nodes].trace()
                B = sums.solve_ridge(1 / max(1 / self.C, min_penalty), nodes, append_ones=True).B
                layers.append(
                    initializer.build_layer_from_decoder(encoders[nodes], B[:, :-1], B[:, -1])
                )
        network.layer = concatenate_layers(layers)
        network.cast_weights(dtype.type, is_sparse)

    def _create_centring_tile(self) -> RowTile | None:
        return None if self.centring_rows is None else RowTile(self.centring_rows)

    def _accumulate_normal_equations(
        self, tiles: Partitions, network: ELMNetwork, k: int, centring_tile: RowTile | None, L: int
    ) -> NormalEquations:
        """Sum module k's normal equations. Repeat in float64 if float32 is too inaccurate."""
        if self.use_float64 or centring_tile is None:
            return _sum_over_partitions(
                tiles, network, partial(_compute_tile_normal_equations, network, k, np.zeros(L))
            )
        # Centring removes the contribution of the mean, which dominates the Gram matrix.
        centre = network.compute_hidden_output(centring_tile, k).mean(axis=1)
        centred = _sum_over_partitions(
            tiles, network, partial(_compute_tile_normal_equations, network, k, centre)
        )
        sums, requested_C = centred.undo_centring(centre), self.C
        min_eigenvalue = centred.estimate_float32_error() / _MAX_FLOAT32_ERROR_FRACTION
        if sums.has_eigenvalues_above(min_eigenvalue - 1 / self._resolve_C(sums)):
            return sums
        self.use_float64, self.C = True, requested_C
        return self._accumulate_normal_equations(tiles, network, k, centring_tile, L)

    def _resolve_C(self, system: NormalEquations | DesignMatrix) -> float:
        if self.C is None:
            self.C = select_C_by_gcv(system, self.gcv_statistics)
        return self.C


def train_with_early_stopping(
    modules: Iterator[int],
    network: ELMNetwork,
    held_out: Partitions,
    n_hidden: int,
    n_iter_no_change: int,
) -> np.ndarray:
    """Consume `modules`, and truncate `network` at the lowest squared error on `held_out`.

    Training stops after `n_iter_no_change` modules without improvement. Returns the error of each
    module that was trained.
    """
    tiles = held_out.map_partitions(partial(split_into_tiles, n_hidden))
    errors: list[float] = []
    best_index = 0
    for k in modules:
        errors.append(
            _sum_over_partitions(tiles, network, partial(_compute_squared_error, network, k))
        )
        if errors[k] < errors[best_index] * (1 - _MIN_RELATIVE_IMPROVEMENT):
            best_index = k
        elif k - best_index >= n_iter_no_change:
            break
    network.truncate_modules(best_index + 1)
    return np.array(errors)


def split_into_tiles(n_hidden: int, rows: Rows) -> list[RowTile]:
    slices = compute_tile_slices(len(rows), n_hidden)
    blocks = [rows] if len(slices) == 1 else [rows[block] for block in slices]
    return [RowTile(block.X, block.y, block.weight) for block in blocks]


def _sum_over_partitions(
    tiles: Partitions, network: ELMNetwork, evaluate: Callable[[RowTile], Any]
) -> Any:
    """Sum `evaluate(tile)` over all tiles. Only a stacked network stores state in them."""
    sum_results = tiles.update_and_sum_results if network.links else tiles.sum_results
    return sum_results(partial(_sum_over_tiles, network, evaluate))


def _sum_over_tiles(
    network: ELMNetwork, evaluate: Callable[[RowTile], Any], tiles: list[RowTile]
) -> Any:
    def evaluate_and_release(tile: RowTile) -> Any:
        result = evaluate(tile)
        network.release_tile_buffers(tile)
        return result

    with use_buffer_pool():
        return parallel_reduce(evaluate_and_release, tiles)


def _compute_tile_normal_equations(
    network: ELMNetwork, k: int, centre: np.ndarray, tile: RowTile
) -> NormalEquations:
    return NormalEquations.from_tile(network.compute_hidden_output(tile, k), tile, centre)


def _compute_tile_design_matrix(network: ELMNetwork, k: int, tile: RowTile) -> DesignMatrix:
    return DesignMatrix.from_tile(network.compute_hidden_output(tile, k), tile)


def _compute_squared_error(network: ELMNetwork, k: int, tile: RowTile) -> float:
    weighted = DesignMatrix.from_tile(network.compute_output(tile, k), tile)
    return float(((weighted.H.T - weighted.T) ** 2).sum())


def _build_autoencoder_targets(
    dtype: np.dtype, clipping: ColumnClipping | None, rows: Rows
) -> Rows:
    """Return `rows` with the clipped X as targets. X is read many times, so it is cast once."""
    with np.errstate(over="ignore", invalid="ignore"):
        X = rows.X.astype(dtype, copy=False)
        if not np.isfinite(X.sum()):
            X = clip_to_dtype_range(rows.X, dtype).astype(dtype)
    return replace(rows, X=X, y=clipping.clip_rows(X) if clipping else X)
