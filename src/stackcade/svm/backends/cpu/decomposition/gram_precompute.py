"""Precomputing an active set's Gram matrix by symmetry, when most of its rows would be requested.

That changes no kernel value and no choice of the solver. So it may depend on the solver's fraction
of the cache, although that depends on the thread count.
"""

import numpy as np

from stackcade.svm.backends.cpu import symmetric_gram
from stackcade.svm.backends.cpu.decomposition.active_sets import READ_FLOPS
from stackcade.svm.backends.cpu.decomposition.layout import DecompositionWorkspace
from stackcade.svm.backends.cpu.kernel_operator import CpuKernelOperator
from stackcade.svm.solver import kkt

# A matrix that costs less than this does not justify pausing the solver.
_MIN_FLOPS = 1e9
# The solver pauses whenever it has requested this further fraction of the rows. Before the first
# pause, nearly all variables violate in any problem.
_FRACTION_BETWEEN_PAUSES = 0.2
# About this fraction of the violating variables whose rows are not cached will be requested.
_REQUESTED_FRACTION = 0.65
# Computing a few rows on demand takes this many times their flops, without and with sparse columns.
_ON_DEMAND_COST, _SPARSE_ON_DEMAND_COST = 1.2, 3.0
# The cost in flops of writing a value to newly allocated memory. Transposing it costs one read.
_WRITE_FLOPS = 110


def get_pause_thresholds(operator: CpuKernelOperator) -> tuple[float, float]:
    """Return the `min_pause_size` and `first_pause_fraction` of `layout.CONTROL`."""
    min_size = (_MIN_FLOPS / operator.flops_per_value) ** 0.5
    return min_size, 0 if operator.sparse_column_count else _FRACTION_BETWEEN_PAUSES


def precompute_if_cheaper(
    operator: CpuKernelOperator, workspace: DecompositionWorkspace, memory: np.ndarray
) -> None:
    """Cache all rows of the paused active set if that is likely cheaper, or set its next pause."""
    control, cache = workspace.controls[0], workspace.cache
    active_set = workspace.active_sets[control["depth"]]
    size, cached_count = int(active_set["variable_count"]), int(active_set["distinct_row_count"])
    violations, _, _ = kkt.measure_violations(workspace.state[:, :size], workspace.structure)
    is_violating = violations[cache.slot_by_row[:size] < 0] > 0  # Of the uncached variables.

    flops = operator.flops_per_value
    overhead = _SPARSE_ON_DEMAND_COST if operator.sparse_column_count else _ON_DEMAND_COST
    on_demand_flops = flops * overhead + _WRITE_FLOPS
    precompute_flops = flops * (1 - cached_count / size) / 2 + _WRITE_FLOPS + READ_FLOPS
    requested_count = _REQUESTED_FRACTION * is_violating.sum()
    if requested_count * on_demand_flops <= len(is_violating) * precompute_flops:
        active_set["pause_row_count"] = cached_count + _FRACTION_BETWEEN_PAUSES * size
        return

    K = memory[control["cache_start"] :][: size * size].reshape(size, size)
    order = symmetric_gram.complete_gram_matrix(
        operator, workspace.row_indices[:size], K, cache.row_by_slot[:cached_count]
    )
    cache.order[:size], cache.inverse_order[order] = order, np.arange(size)
    active_set["is_precomputed"], active_set["pause_row_count"] = True, np.inf
