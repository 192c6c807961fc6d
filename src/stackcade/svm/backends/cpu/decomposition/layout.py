"""The data that the phases of `state_machine` share with each other and with `worker`."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from stackcade.jit.decorators import jit_internal
from stackcade.svm.backends.cpu import class_cache, kernel_cache
from stackcade.svm.backends.cpu.decomposition import working_set
from stackcade.svm.backends.cpu.decomposition.active_sets import MAX_DEPTH
from stackcade.svm.solver.kkt import DualState, ProblemStructure

# The rows after the four of a `DualState`: each variable's index before shrinking permuted them,
# and then, for each depth, the β with which the gradient of the shrunk variables is consistent.
ORIGINAL_INDEX, INITIAL_BETA = 4, 5
STATE_ROW_COUNT = INITIAL_BETA + MAX_DEPTH

INITIALIZE, SELECT, GATHER, UPDATE, ALLOCATE, FILL_CACHE, FILL_SECOND, READ_CACHE = range(8)
UNSHRINK, SOLVE, PAUSED, FINISHED = range(8, 12)
# A job stores kernel values, or adds their weighted sum to the gradient. The first two compute the
# values, and the others read them from the cache.
COMPUTE_BLOCK, UPDATE_FUSED, GATHER_BLOCK, UPDATE_FROM_CACHE = range(4)
# This job writes to new pages of the cache, so that their page faults are handled in parallel.
PREFAULT = 4
PAGE_BYTES = mmap.PAGESIZE

CONTROL = np.dtype(
    [
        # Constant during one solve.
        ("lane_count", np.intp),
        ("itemsize", np.intp),
        ("flops_per_value", np.float64),
        ("cache_bytes", np.float64),
        ("max_iterations", np.intp),
        ("shrinking", bool),
        ("is_linear", bool),
        ("min_pause_size", np.float64),  # A smaller active set never pauses.
        ("first_pause_fraction", np.float64),  # The fraction of its rows cached by the first pause.
        # The layout of `KernelOperands.memory`: the working set's block, and then the cache.
        ("block_stride", np.intp),
        ("cache_start", np.intp),
        ("cache_stop", np.intp),
        # Progress.
        ("phase", np.intp),
        ("depth", np.intp),  # The index of the current active set.
        ("working_set_size", np.intp),
        ("pending_count", np.intp),
        ("missing_count", np.intp),
        ("prefaulted_page_count", np.intp),
        # The end of each class's variables, if the class cache is in use. Shrinking mixes them.
        ("class_stops", np.intp, (2,)),
        ("iteration_count", np.intp),  # Of SMO.
        ("kkt_gap", np.float64),
        ("has_changed", bool),  # Whether any β changed in the active set that is being unshrunk.
        ("has_stalled", bool),  # The steps are lost in the rounding of β, as later ones would be.
        # The requested job. Its queries are the panels `start_panel:stop_panel`, but GATHER_BLOCK
        # has the rows of the block instead, and PREFAULT the pages of the cache.
        ("job", np.intp),
        ("source_count", np.intp),
        ("start_panel", np.intp),
        ("stop_panel", np.intp),
        ("job_flops", np.float64),
    ],
    align=True,
)


class DecompositionWorkspace(NamedTuple):
    """All that the phases modify. The variables are padded with fixed ones to fill their panels."""

    controls: np.ndarray  # (1,) CONTROL
    active_sets: np.ndarray  # (MAX_DEPTH,) ACTIVE_SET
    structure: ProblemStructure
    state: DualState  # (STATE_ROW_COUNT, n_variables)
    is_candidate: np.ndarray  # (n_variables,) scratch for shrinking
    working_set: working_set.WorkingSet
    cache: kernel_cache.RowCache
    # The arrays of `KernelOperands.queries`: the rows of all variables, then the working set's.
    row_indices: np.ndarray
    is_packed: np.ndarray
    # The changed variables whose gradient update will be read from the cache, and their new β.
    pending: np.ndarray
    pending_beta: np.ndarray
    # Those of them that were not cached.
    missing: np.ndarray
    class_cache: class_cache.ClassCache
    memory_bytes: np.ndarray  # A view of `KernelOperands.memory`.
    # The job's sources, each of shape (capacity,).
    sources: np.ndarray  # Their variable indices.
    weights: np.ndarray  # For both gradient updates: −Δβ.
    row_starts: np.ndarray  # For the other jobs than UPDATE_FUSED: their rows' memory offsets.


@jit_internal
def set_beta(
    control: Any, sources: np.ndarray, weights: np.ndarray, beta: np.ndarray, t: int, value: float
) -> None:
    """Set `beta[t]` to `value`. If that changes it, append variable t to the next job's sources."""
    if beta[t] != value:
        sources[control.source_count], weights[control.source_count] = t, beta[t] - value
        beta[t], control.source_count = value, control.source_count + 1
