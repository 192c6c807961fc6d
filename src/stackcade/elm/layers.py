"""Hidden layers, applied to one tile of rows at a time.

Within a tile, η, H and T̂ are stored transposed, with one row per node, so that any range of nodes
is contiguous in memory.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite

from stackcade.elm.linalg.matmul import multiply_matrices
from stackcade.elm.linalg.sparse_matmul import add_sparse_product
from stackcade.elm.robust_scaling import ColumnClipping
from stackcade.inputs.partitions import Matrix, stack_rows
from stackcade.stored import register_component

# X is repacked for every product, so narrow modules are projected this many nodes at a time.
NODES_PER_PRODUCT = 512
# A tile's H has about this many entries, to fit in cache, but enough rows to amortize a call.
_ENTRIES_PER_TILE = 2**18
_MIN_TILE_ROWS = 1024
_TARGET_TILE_COUNT = 12
WIDE_TILE_ROWS = 4096


def compute_preactivations(
    W: Matrix, X: Matrix, bias: np.ndarray | None = None, clipping: ColumnClipping | None = None
) -> np.ndarray:
    """Return WXᵀ + bias in W's dtype, for W (L, d), X (n, d) and bias (L,).

    `clipping` is applied to X first. Either matrix may be sparse.
    """
    if not sp.issparse(X) and not sp.issparse(W):
        return multiply_matrices(W, X.T, bias, clipping=clipping)
    eta = np.empty((W.shape[0], X.shape[0]), W.dtype)
    eta[:] = 0 if bias is None else bias[:, None]
    if clipping:
        X = clipping.clip_rows(X)
        if sp.issparse(X) and clipping.zero_row_offset is not None:
            eta += (W @ clipping.zero_row_offset)[:, None]
    if sp.issparse(X) and sp.issparse(W):
        add_sparse_product(W, X, eta)
    else:
        eta += (X.astype(W.dtype, copy=False) @ W.T).T
    return eta


def clip_to_dtype_range(X: Matrix, dtype: np.dtype) -> Matrix:
    """Return a float64 copy of X clipped to the range of `dtype`. Raise on NaN or infinity."""
    assert_all_finite(X, input_name="X")
    X, limit = X.astype(np.float64), np.finfo(dtype).max
    values = X.data if sp.issparse(X) else X
    np.clip(values, -limit, limit, out=values)
    return X


@register_component("layer")
@dataclass(frozen=True)
class HiddenLayer:
    """The input weights of all nodes of a network.

    Attributes
    ----------
    W : shape (node_count, d). The paper's Wᵀ.
    bias : shape (node_count,). The paper's ν.
    clipping : the preprocessing of X, or None under uniform initialization.
    """

    W: Matrix
    bias: np.ndarray
    clipping: ColumnClipping | None = None

    def __getitem__(self, nodes: slice) -> HiddenLayer:
        return HiddenLayer(self.W[nodes], self.bias[nodes], self.clipping)

    @property
    def parameter_count(self) -> int:
        return self.W.size + self.bias.size + (2 * self.W.shape[1] if self.clipping else 0)

    def project_rows(self, X: Matrix) -> np.ndarray:
        """Return the pre-activations (XW + ν)ᵀ, shape (node_count, n), for X of shape (n, d).

        This is equation 12 of the ELM paper.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            eta = compute_preactivations(self.W, X, self.bias, self.clipping)
            # NaN and infinity propagate to every node of a dense layer, so checking one suffices.
            if sp.issparse(self.W):
                assert_all_finite(X, input_name="X")
            if np.isfinite(eta if sp.issparse(self.W) else eta[0]).all():
                return eta
            X = clip_to_dtype_range(X, self.W.dtype)
            if not self.clipping:
                raise ValueError(f"X has values too large for {self.W.dtype}; scale its columns.")
            return compute_preactivations(self.W, X, self.bias, self.clipping)


def concatenate_layers(layers: list[HiddenLayer]) -> HiddenLayer:
    """Stack the nodes of `layers` into one layer, with the first layer's clipping."""
    weights = [layer.W for layer in layers]
    if any(map(sp.issparse, weights)):
        weights = list(map(sp.csr_array, weights))
    bias = np.concatenate([layer.bias for layer in layers])
    return replace(layers[0], W=stack_rows(weights), bias=bias)


class RowTile:
    """A block of n rows (a few thousand), with the intermediate values of the latest module.

    Attributes
    ----------
    X, T : shapes (n, d) and (n, m). T is None during prediction.
    sqrt_weight : shape (n,). The square roots of the sample weights, or None if all are 1.
    module_index : the index of the latest evaluated module, or −1 before the first.
    H : shape (L, n). That module's Hᵀ.
    eta : shape (L, n). FDSN's accumulated ηᵀ.
    outputs : shape ((S − 1)m, n). DSN's T̂ᵀ of the preceding modules.
    """

    def __init__(self, X: Matrix, T: Matrix = None, weight: np.ndarray | None = None) -> None:
        self.X = X
        self.T = T
        self.sqrt_weight = None if weight is None or (weight == 1).all() else np.sqrt(weight)
        self.module_index = -1
        self.H = self.eta = self.outputs = self._cached_projection = np.empty((0, X.shape[0]))
        self._cached_start_node = 0

    def project_node_range(self, layer: HiddenLayer, start: int, stop: int) -> np.ndarray:
        """Return the pre-activations ηᵀ of the nodes `start:stop` of `layer` on this tile.

        Each range must be requested only once, and in ascending order.
        """
        if stop > self._cached_start_node + len(self._cached_projection):
            width = stop - start
            width *= max(1, NODES_PER_PRODUCT // width) if self.X.shape[1] > width else 1
            self._cached_projection = layer[start : start + width].project_rows(self.X)
            self._cached_start_node = start
        offset = self._cached_start_node
        return self._cached_projection[start - offset : stop - offset]


def compute_tile_slices(row_count: int, n_hidden: int) -> list[slice]:
    """Split `row_count` rows into equal tiles that fit in cache.

    Wide layers get larger tiles, which amortize the cost of adding each tile's L×L Gram matrix.
    """
    cache_row_count = _ENTRIES_PER_TILE // n_hidden
    # Each tile reacquires the GIL, so tiles are up to twice as large if there are enough rows.
    size = min(max(cache_row_count, -(-row_count // _TARGET_TILE_COUNT)), 2 * cache_row_count)
    size = max(size, _MIN_TILE_ROWS, min(WIDE_TILE_ROWS, 4 * n_hidden))
    count = -(-row_count // size)
    if count > 1 or (row_count * n_hidden > _ENTRIES_PER_TILE and 4 * row_count > _MIN_TILE_ROWS):
        count += count % 2  # An even count balances the load on two threads.
    return [
        slice(*bounds)
        for bounds in pairwise(row_count * i // max(count, 1) for i in range(count + 1))
    ]
