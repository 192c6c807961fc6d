"""Rows packed for `pruned_rbf`, with their bounding boxes.

A *leaf* is a panel of nearby rows (see `packing`), and a *branch* is BRANCH_SIZE consecutive rows.
A source's term w·k(s, t) is below a threshold if ‖s − t‖² exceeds the source's *cutoff*.
Rows have at most 64 columns, so a set of columns is a 64-bit mask.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stackcade.jit import simd
from stackcade.jit.decorators import jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.jit.simd import VECTOR_BYTES
from stackcade.svm.backends.cpu import packing
from stackcade.svm.backends.cpu.packing import RowArrays
from stackcade.utils.arrays import allocate_aligned_array

BRANCH_SIZE = 512
# The two corners of a bounding box.
LOW, HIGH = range(2)


class Leaves(NamedTuple):
    """Rows packed into leaves of one SIMD vector each. The kernel is 2^(factor·‖s − t‖²)."""

    factor: float
    panels: np.ndarray  # (n_leaves, n_columns + 1, n_lanes)
    boxes: np.ndarray  # (2, n_columns, n_leaves + n_lanes), so that a vector may start at any leaf
    branch_boxes: np.ndarray  # (n_branches, 2, n_columns)
    varying_columns: np.ndarray  # (n_leaves,) a mask of the columns in which the leaf's rows differ

    @classmethod
    def allocate_empty(
        cls, factor: float, leaf_count: int, column_count: int, dtype: Any
    ) -> Leaves:
        lane_count = VECTOR_BYTES // np.dtype(dtype).itemsize
        return cls(
            factor=factor,
            panels=allocate_aligned_array((leaf_count, column_count + 1, lane_count), dtype),
            boxes=np.zeros((2, column_count, leaf_count + lane_count), dtype),
            branch_boxes=np.empty(
                (-(-leaf_count * lane_count // BRANCH_SIZE), 2, column_count), dtype
            ),
            varying_columns=np.zeros(leaf_count, np.int64),
        )


class WeightedLeaves(NamedTuple):
    """The source rows s of several kernel sums Σ w·k(s, t), packed into leaves with weights w.

    The leaves form consecutive groups. All rows of a group contribute to the same sums.
    """

    leaves: Leaves
    weights: np.ndarray  # (n_weights, n_leaves · n_lanes)
    group_starts: np.ndarray  # (n_groups + 1,) each group's first leaf
    sum_indices: np.ndarray  # (n_groups, n_weights) the sum that each weight belongs to
    cutoffs: np.ndarray  # (n_leaves, n_lanes) squared distances; negative if all terms are omitted
    max_cutoffs: np.ndarray  # (n_leaves + n_lanes,) the largest cutoff in each leaf

    @classmethod
    def from_leaves(cls, leaves: Leaves, weight_count: int = 1) -> WeightedLeaves:
        """Return `leaves` as one group, with `weight_count` zero weights per row, all of sum 0."""
        (leaf_count, _, lane_count), dtype = leaves.panels.shape, leaves.panels.dtype
        return cls(
            leaves=leaves,
            weights=np.zeros((weight_count, leaf_count * lane_count), dtype),
            group_starts=np.array([0, leaf_count]),
            sum_indices=np.zeros((1, weight_count), np.intp),
            cutoffs=np.empty((leaf_count, lane_count), dtype),
            max_cutoffs=np.full(leaf_count + lane_count, -1, dtype),
        )


@jit_no_alloc
def pack_leaves(
    arrays: RowArrays, row_indices: np.ndarray, leaves: Leaves, start: int, stop: int
) -> None:
    """Pack the rows `row_indices` into the leaves `start:stop`, and set their bounding boxes.

    `start` must be the first leaf of a branch, and `row_indices` must fill all of these leaves.
    """
    optimize_for_size()
    lane_count = simd.get_lane_count(leaves.panels)
    for leaf in range(start, stop):
        panel = leaves.panels[leaf]
        packing.pack_panel(arrays, row_indices[(leaf - start) * lane_count :], panel)
        branch_box = leaves.branch_boxes[leaf * lane_count // BRANCH_SIZE]
        is_first, varying_mask = leaf * lane_count % BRANCH_SIZE == 0, np.int64(0)
        for k in range(len(panel) - 1):
            values = simd.load_vector(panel, k * lane_count)
            low = high = panel[k, 0]
            if not simd.are_vectors_equal(values, simd.broadcast_element(panel, k * lane_count)):
                low, high = simd.reduce_min_max(values)
                varying_mask |= np.int64(1) << k
            leaves.boxes[LOW, k, leaf], leaves.boxes[HIGH, k, leaf] = low, high
            branch_box[LOW, k] = low if is_first else min(low, branch_box[LOW, k])
            branch_box[HIGH, k] = high if is_first else max(high, branch_box[HIGH, k])
        leaves.varying_columns[leaf] = varying_mask


@jit_no_alloc
def set_cutoffs(sources: WeightedLeaves, start: int, stop: int, threshold: float) -> None:
    """Set the cutoff of each source row in the leaves `start:stop`.

    A cutoff is the squared distance beyond which the row's weighted kernel value is below
    `threshold`.
    """
    optimize_for_size()
    weights, scale = sources.weights, -1 / sources.leaves.factor
    lane_count = sources.cutoffs.shape[1]
    for leaf in range(start, stop):
        max_cutoff = -1.0
        for lane in range(lane_count):
            max_weight = 0.0
            for weight_index in range(len(weights)):
                max_weight = max(max_weight, abs(weights[weight_index, leaf * lane_count + lane]))
            cutoff = scale * math.log2(max_weight / threshold) if max_weight > threshold else -1.0
            sources.cutoffs[leaf, lane], max_cutoff = cutoff, max(max_cutoff, cutoff)
        sources.max_cutoffs[leaf] = max_cutoff
