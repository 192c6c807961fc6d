"""Evaluation of a fitted network on in-memory rows, in parallel over tiles."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from stackcade.elm.layers import RowTile, compute_tile_slices
from stackcade.elm.networks import ELMNetwork
from stackcade.inputs.partitions import Matrix
from stackcade.parallel.thread_pool import parallel_map, use_thread_pool

# Prediction accumulates no L×L matrix, so wider layers do not benefit from larger tiles.
_MAX_TILING_NODE_COUNT = 256
_ACTIVATION_FLOPS = 40
# Below this, BLAS is single-threaded, and setting thread limits would cost as much as the work.
_MIN_THREADED_FLOPS = 1e6


def compute_module_outputs(
    network: ELMNetwork, modules: range, n_jobs: int | None, X: Matrix
) -> np.ndarray:
    """Return T̂ of each of `modules`, shape (len(modules), n_samples, m)."""
    result = np.empty((len(modules), X.shape[0], network.B[0].shape[1]))
    return _evaluate_tiles(result, network, network.compute_output, modules, n_jobs, X)


def compute_final_output(
    network: ELMNetwork, postprocess: Callable, n_jobs: int | None, X: Matrix
) -> np.ndarray:
    """Return `postprocess` applied to the last module's T̂, shape (n_samples, m)."""
    S = len(network.B)
    return postprocess(compute_module_outputs(network, range(S - 1, S), n_jobs, X)[0])


def compute_final_hidden_output(network: ELMNetwork, n_jobs: int | None, X: Matrix) -> np.ndarray:
    """Return H of the last module, of shape (n_samples, L)."""
    S, L = len(network.B), len(network.B[0])
    result = np.empty((1, X.shape[0], L), np.float32 if X.dtype == np.float32 else np.float64)
    return _evaluate_tiles(
        result, network, network.compute_hidden_output, range(S - 1, S), n_jobs, X
    )[0]


def _evaluate_tiles(
    result: np.ndarray,
    network: ELMNetwork,
    evaluate: Callable[[RowTile, int], np.ndarray],
    modules: range,
    n_jobs: int | None,
    X: Matrix,
) -> np.ndarray:
    """Fill `result`, shape (len(modules), n_samples, ·), with `evaluate(tile, k)` transposed."""

    def evaluate_tile(rows: slice) -> None:
        tile = RowTile(X if len(slices) == 1 else X[rows])
        for k in range(modules.start):
            network.compute_hidden_output(tile, k)
        for output_index, k in enumerate(modules):
            result[output_index, rows] = evaluate(tile, k).T

    L = len(network.B[0])
    slices = compute_tile_slices(X.shape[0], min(L, _MAX_TILING_NODE_COUNT))
    flops = X.shape[0] * (2 * network.parameter_count + _ACTIVATION_FLOPS * L * modules.stop)
    with use_thread_pool(n_jobs, flops) if flops > _MIN_THREADED_FLOPS else nullcontext():
        parallel_map(evaluate_tile, slices)
    return result
