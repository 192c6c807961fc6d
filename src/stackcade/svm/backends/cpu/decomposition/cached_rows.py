"""The phases of `state_machine` that fill and read the kernel cache and the class cache."""

import math
from typing import Any

import numpy as np

from stackcade.jit.decorators import jit_inline, jit_internal
from stackcade.svm.backends.cpu import class_cache, kernel_cache
from stackcade.svm.backends.cpu.decomposition import layout
from stackcade.svm.backends.cpu.decomposition.layout import (
    COMPUTE_BLOCK,
    FILL_CACHE,
    FILL_SECOND,
    GATHER_BLOCK,
    PAGE_BYTES,
    PREFAULT,
    READ_CACHE,
    SELECT,
    SOLVE,
    UPDATE_FROM_CACHE,
    DecompositionWorkspace,
)
from stackcade.svm.solver.kkt import BETA

# The prefaulted memory, as a multiple of that in use, so that one job spans several huge pages.
_PREFAULT_GROWTH = 1.15


@jit_inline
def request_cached_block(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Request the cached rows of the working set's block. `sources` gets its cache columns."""
    control.job, control.phase, cache = GATHER_BLOCK, SOLVE, workspace.cache
    control.stop_panel = control.working_set_size
    for i in range(control.working_set_size):
        t = workspace.working_set.indices[i]
        workspace.sources[i] = cache.inverse_order[t] if active_set.is_precomputed else t
        workspace.row_starts[i] = find_cached_row(cache, control, active_set, t)
        control.source_count += workspace.row_starts[i] >= 0


@jit_inline
def request_cache_slots(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Give each pending variable a cache slot, and request that new memory be prefaulted.

    Threads that fill the same rows would otherwise all wait for each page fault in turn.
    """
    control.job, control.phase, cache = PREFAULT, FILL_CACHE, workspace.cache
    pending = workspace.pending[: 0 if active_set.is_precomputed else control.pending_count]
    control.missing_count = kernel_cache.allocate_slots(cache, pending, workspace.missing)
    stop = control.cache_start
    for t in workspace.missing[: control.missing_count]:
        stop = max(stop, find_cached_row(cache, control, active_set, t) + active_set.variable_count)
    page_size = PAGE_BYTES // control.itemsize
    if stop - control.cache_start > control.prefaulted_page_count * page_size:
        size = min(
            _PREFAULT_GROWTH * (stop - control.cache_start),
            control.cache_stop - control.cache_start,
        )
        control.start_panel, control.source_count = control.prefaulted_page_count, 1
        control.stop_panel = control.prefaulted_page_count = math.ceil(size / page_size)


@jit_inline
def request_missing_rows(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Request the values of the missing rows.

    With a class cache there is one job for the columns of each class, without the rows of that
    class whose values it had.
    """
    cache, (first_stop, second_stop) = workspace.cache, control.class_stops
    is_second = control.phase == FILL_SECOND
    control.job, control.phase = COMPUTE_BLOCK, READ_CACHE
    if is_second:
        control.start_panel = first_stop // control.lane_count
    elif second_stop:
        control.stop_panel, control.phase = -(-first_stop // control.lane_count), FILL_SECOND
    for t in workspace.missing[: control.missing_count]:
        is_own_class = second_stop > 0 and (t >= first_stop) == is_second
        if not is_own_class or not _load_class_values(workspace, control, active_set, t):
            workspace.sources[control.source_count] = t
            workspace.row_starts[control.source_count] = find_cached_row(
                cache, control, active_set, t
            )
            control.source_count += 1


@jit_inline
def _load_class_values(
    workspace: DecompositionWorkspace, control: Any, active_set: Any, t: int
) -> bool:
    """Copy variable t's values from the class cache to its row. Return whether they were there."""
    row_start = find_cached_row(workspace.cache, control, active_set, t)
    row = workspace.memory_bytes[row_start * control.itemsize :]
    padding_start = control.class_stops[1] * control.itemsize
    for i in range(padding_start, active_set.variable_count * control.itemsize):
        row[i] = 0  # The jobs might not reach the columns of the padding variables.
    values = _get_class_values(workspace, control, active_set, t)
    return class_cache.load_values(workspace.class_cache, workspace.row_indices[t], values)


@jit_inline
def _get_class_values(
    workspace: DecompositionWorkspace, control: Any, active_set: Any, t: int
) -> np.ndarray:
    """Return the bytes of variable t's cached row that are in the columns of its own class."""
    row_start = find_cached_row(workspace.cache, control, active_set, t)
    first_stop, second_stop = control.class_stops
    start, stop = (0, first_stop) if t < first_stop else (first_stop, second_stop)
    return workspace.memory_bytes[
        (row_start + start) * control.itemsize : (row_start + stop) * control.itemsize
    ]


@jit_inline
def request_cached_update(workspace: DecompositionWorkspace, control: Any, active_set: Any) -> None:
    """Apply the pending changes of β, and request their gradient update from the cache."""
    control.job, control.phase, beta = UPDATE_FROM_CACHE, SELECT, workspace.state[BETA]
    for t in workspace.missing[: control.missing_count if control.class_stops[1] else 0]:
        values = _get_class_values(workspace, control, active_set, t)
        class_cache.store_values(workspace.class_cache, workspace.row_indices[t], values)
    for i in range(control.pending_count):
        t = workspace.pending[i]
        workspace.row_starts[i] = find_cached_row(workspace.cache, control, active_set, t)
        layout.set_beta(
            control, workspace.sources, workspace.weights, beta, t, workspace.pending_beta[i]
        )


@jit_internal
def find_cached_row(cache: kernel_cache.RowCache, control: Any, active_set: Any, t: int) -> int:
    """Return the offset of variable t's kernel row in `KernelOperands.memory`, or else −1."""
    if not active_set.uses_cache:
        return -1
    slot = cache.inverse_order[t] if active_set.is_precomputed else cache.slot_by_row[t]
    return control.cache_start + slot * active_set.variable_count if slot >= 0 else -1
