"""Estimates of a fit's memory use, which are checked before anything large is allocated."""

import psutil
import scipy.sparse as sp

from stackcade.elm.layers import NODES_PER_PRODUCT, WIDE_TILE_ROWS
from stackcade.elm.networks import NetworkShape
from stackcade.inputs.partitions import Matrix

_TOTAL_MEMORY_BYTES = psutil.virtual_memory().total


def count_weights_per_node(d: int, sample: Matrix) -> int:
    """Estimate one node's size in float64 entries, for a layer initialized from `sample`."""
    if not sp.issparse(sample):
        return d
    # A difference of two rows has twice a row's entries, each with an index.
    return min(d, 4 * sample.nnz // sample.shape[0] + 1)


def check_fit_memory(
    shape: NetworkShape, node_count: int, weights_per_node: int, N: int, is_dask_backed: bool
) -> None:
    """Raise `MemoryError` if a fit on N rows would exceed the machine's physical memory."""
    L, S, m = shape.n_hidden, shape.n_modules, shape.n_outputs
    # There are at most three copies of the weights and the ridge system, and four of a tile's H.
    entry_count = (
        3 * node_count * weights_per_node + 3 * L * min(L, N) + 4 * L * min(WIDE_TILE_ROWS, N)
    )
    if S > 1 and not is_dask_backed:
        # A stack stores η, H and the cached projection of every row, usually in float32.
        cached_count = 0 if node_count == L else min(node_count, NODES_PER_PRODUCT) + S * m
        entry_count += N * (2 * L + cached_count) // 2
    check_memory_limit(entry_count, f"n_hidden={L} with {S} module(s) and {N} rows")


def check_memory_limit(entry_count: int, description: str) -> None:
    """Raise `MemoryError` if `entry_count` float64 values exceed the machine's physical memory."""
    if 8 * entry_count > _TOTAL_MEMORY_BYTES:
        raise MemoryError(
            f"{description} needs about {8 * entry_count / 2**30:.0f} GiB, but this machine has "
            f"{_TOTAL_MEMORY_BYTES / 2**30:.0f} GiB. Lower n_hidden."
        )
