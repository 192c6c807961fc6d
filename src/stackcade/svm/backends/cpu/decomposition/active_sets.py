"""The heuristics for an active set: its working set size, its use of the cache, and shrinking.

The first active set has all the variables. Shrinking moves those that may still violate to the
front, where they form the next one. So the active sets are a stack, each a prefix of its parent.
No quantity that depends on the thread count may enter these choices, or the model would too.
"""

from typing import Any

import numpy as np

from stackcade.jit.decorators import jit_inline

ACTIVE_SET = np.dtype(
    [
        ("variable_count", np.intp),  # A multiple of the lane count.
        ("tol", np.float64),  # The KKT gap at which the solver returns to the parent set.
        ("outer_iteration_count", np.intp),
        ("row_read_count", np.intp),  # Kernel rows that gradient updates have read from the cache.
        ("distinct_row_count", np.intp),  # The rows that have reached `min_use_count`.
        ("uses_cache", bool),
        ("min_use_count", np.intp),  # A row is cached when this many updates have needed it.
        ("is_precomputed", bool),  # Whether `gram_precompute` has put all rows in the cache.
        ("pause_row_count", np.float64),  # The `distinct_row_count` at which to consider that.
        ("is_single_block", bool),  # Whether it is small enough to be one working set.
    ],
    align=True,
)
MAX_DEPTH = 24
# Reading a kernel value from memory takes as long as this many flops.
READ_FLOPS = 30
# A cheaper kernel is cached only if its matrix is so small that most reads hit the CPU's cache.
MIN_CACHED_FLOPS, SMALL_MATRIX_BYTES = 120, 2**26
# As in the ski rental problem, a row is cached once its values have cost as much as storing them.
# That cost is half as much for a small matrix, whose memory has been used before.
_STORE_FLOPS = 200
# A working set starts with this fraction of the active set, within bounds. With a cache, updates
# are cheap beside the working set's block, so the bounds are lower.
_WORKING_SET_FRACTION = 1 / 32
_MIN_WORKING_SET, MAX_WORKING_SET = 192, 1024
_MIN_CACHED_WORKING_SET, MAX_CACHED_WORKING_SET = 96, 384
# Hard problems zigzag between small working sets. So the lower bound grows by its initial value
# after every this many SMO iterations per variable.
_ITERATIONS_PER_GROWTH = 4
# Up to this cost, an active set's entire matrix is cheaper than the outer iterations that avoid it.
_MAX_DIRECT_SOLVE_FLOPS = 1e8


@jit_inline
def compute_working_set_size(active_set: Any, iterations_per_variable: float) -> int:
    min_size, max_size = _MIN_WORKING_SET, MAX_WORKING_SET
    if active_set.uses_cache:
        min_size, max_size = _MIN_CACHED_WORKING_SET, MAX_CACHED_WORKING_SET
    grown_size = min_size * (1 + iterations_per_variable // _ITERATIONS_PER_GROWTH)
    size = int(max(active_set.variable_count * _WORKING_SET_FRACTION, grown_size))
    return min(size, max_size, active_set.variable_count)


@jit_inline
def configure_active_set(
    active_set: Any, flops_per_value: float, itemsize: int, cache_bytes: float
) -> None:
    """Choose the strategy of a new `active_set` from its size, and reset its counters."""
    size = active_set.variable_count
    active_set.is_single_block = size <= _MIN_WORKING_SET or (
        size <= MAX_WORKING_SET and size**2 * flops_per_value <= _MAX_DIRECT_SOLVE_FLOPS
    )
    is_small = size**2 * itemsize <= SMALL_MATRIX_BYTES
    active_set.min_use_count = 1 + int(_STORE_FLOPS / (1 + is_small) / flops_per_value)
    is_expensive = flops_per_value >= MIN_CACHED_FLOPS or is_small
    working_set_fits = MAX_CACHED_WORKING_SET * size * itemsize <= cache_bytes
    active_set.uses_cache = is_expensive and working_set_fits and not active_set.is_single_block
    active_set.outer_iteration_count = active_set.row_read_count = active_set.distinct_row_count = 0


@jit_inline
def is_shrinking_amortized(
    active_set: Any, flops_per_value: float, itemsize: int, cache_bytes: float
) -> bool:
    """Return whether `active_set` has run long enough to justify the cost of shrinking.

    A new active set starts with an empty cache. So shrinking waits until reading the cached rows
    has cost as much as recomputing them would, unless they are about to outgrow the cache.
    """
    row_count = active_set.distinct_row_count
    is_amortized = active_set.row_read_count * READ_FLOPS >= row_count * flops_per_value
    is_half_full = 2 * row_count * active_set.variable_count * itemsize > cache_bytes
    return not active_set.uses_cache or is_amortized or is_half_full
