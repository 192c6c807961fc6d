"""Weighted sums of RBF values, without the terms that bounding boxes prove negligible.

`leaves` defines leaves, branches and cutoffs. For each branch of queries and batch of sources:

    1. list the source leaves near the branch                     `_list_leaves_near_branch`
    for each leaf of the branch:
        2. list those of them that are near the leaf              `_list_leaves_near_leaf`
        3. list their rows that are near the leaf                 `_list_sources_near_leaf`
        4. evaluate these rows, and add up their weighted values  `_add_listed_sources`

The lists are built with SIMD comparisons and without branches, as in molecular dynamics.

Values are computed from differences, which do not cancel far from the origin. A column that is
constant in a branch, such as a one-hot column, is evaluated for each source in step 1. One that is
constant in a leaf is evaluated in step 3. Only the remaining columns cost time for each value.
"""

from typing import Any, NamedTuple

import numpy as np

from stackcade.jit import exponential, simd
from stackcade.jit.decorators import jit_inline, jit_internal, jit_no_alloc
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.jit.simd import TRANSPOSE_BLOCK_SIZE
from stackcade.svm.backends.cpu.spatial.leaves import (
    BRANCH_SIZE,
    HIGH,
    LOW,
    Leaves,
    WeightedLeaves,
)
from stackcade.utils.arrays import allocate_aligned_array

# The source rows in one batch, which stay in the L2 cache for all the leaves of a branch.
_BATCH_SIZE = 4096
# The terms of this many sources are summed in the leaves' dtype, then added to a float64 total.
_CHUNK_SIZE = 32


class LeafWorkspace(NamedTuple):
    """One thread's scratch arrays. Sources and their leaves are indexed within the batch.

    All distances are squared.
    """

    branch_columns: np.ndarray  # (n_columns,) those that vary in the branch, then the constant ones
    leaf_columns: np.ndarray  # (n_columns,) the former: those that vary in the leaf, then the rest
    leaf_box: np.ndarray  # (2, n_columns)
    near_vectors: np.ndarray  # The first leaf of each vector of leaves with one near the branch.
    near_leaves: np.ndarray
    near_sources: np.ndarray
    leaf_distances: np.ndarray  # In the branch's constant columns; ∞ for a leaf that is not near.
    branch_distances: np.ndarray  # Of each source, in the branch's constant columns.
    constant_distances: np.ndarray  # Of each source, in all the leaf's constant columns.
    values: np.ndarray  # (_CHUNK_SIZE · n_lanes,)

    @classmethod
    def from_leaves(cls, leaves: Leaves) -> LeafWorkspace:
        (_, column_count, _), dtype = leaves.boxes.shape, leaves.panels.dtype
        lane_count = leaves.panels.shape[2]
        columns = np.empty((2, column_count), np.uintp)
        indices = np.empty((3, _BATCH_SIZE + lane_count), np.uint32)
        floats = allocate_aligned_array((4, max(_BATCH_SIZE, _CHUNK_SIZE * lane_count)), dtype)
        return cls._make([*columns, np.empty((2, column_count), dtype), *indices, *floats])


@jit_no_alloc
def add_sums(
    sources: WeightedLeaves,
    queries: Leaves,
    start_leaf: int,
    stop_leaf: int,
    sums: np.ndarray,
    scratch: LeafWorkspace,
) -> int:
    """Add the weighted kernel values of `sources` to `sums`, of shape (n_sums, n_queries).

    Only the query leaves `start_leaf:stop_leaf` are updated, and their sums do not depend on that
    range. Return the number of (source row, query leaf) pairs that were evaluated.
    """
    optimize_for_size()
    lane_count, computed_count = simd.get_lane_count(queries.panels), 0
    branch_size, batch_size = BRANCH_SIZE // lane_count, _BATCH_SIZE // lane_count  # In leaves.
    for branch in range(start_leaf // branch_size, -(-stop_leaf // branch_size)):
        box = queries.branch_boxes[branch]
        columns = scratch.branch_columns[: _partition_branch_columns(box, scratch)]
        first_leaf = branch * branch_size
        query_leaves = range(max(first_leaf, start_leaf), min(first_leaf + branch_size, stop_leaf))
        for group in range(len(sources.sum_indices)):
            group_stop = sources.group_starts[group + 1]
            for start in range(sources.group_starts[group], group_stop, batch_size):
                leaf_count = min(batch_size, group_stop - start)
                count = _list_leaves_near_branch(sources, start, leaf_count, box, columns, scratch)
                if not count:
                    continue
                for leaf in query_leaves:
                    varying_count = _partition_leaf_columns(queries, leaf, columns, scratch)
                    near_count = _list_leaves_near_leaf(sources, start, count, columns, scratch)
                    near_count = _list_sources_near_leaf(
                        sources, start, near_count, varying_count, len(columns), scratch
                    )
                    _add_listed_sources(
                        sources,
                        start,
                        near_count,
                        queries.panels[leaf],
                        varying_count,
                        sources.sum_indices[group],
                        sums,
                        leaf * lane_count,
                        scratch,
                    )
                    computed_count += near_count
    return computed_count


@jit_internal
def _partition_branch_columns(box: np.ndarray, scratch: LeafWorkspace) -> int:
    """Set `scratch.branch_columns` for a branch with this `box`. Count the columns that vary."""
    optimize_for_size()
    varying_count, back = 0, box.shape[1]
    for k in range(box.shape[1]):
        if box[LOW, k] == box[HIGH, k]:
            back -= 1
            scratch.branch_columns[back] = k
        else:
            scratch.branch_columns[varying_count] = k
            varying_count += 1
    return varying_count


@jit_internal
def _partition_leaf_columns(
    queries: Leaves, leaf: int, columns: np.ndarray, scratch: LeafWorkspace
) -> int:
    """Set `scratch.leaf_columns` and `scratch.leaf_box` for these `columns` of a query `leaf`.

    Return the number of columns that vary in the leaf.
    """
    optimize_for_size()
    varying_count, back = np.uintp(0), np.uintp(len(columns))
    for k in columns:
        low, high = queries.boxes[LOW, k, leaf], queries.boxes[HIGH, k, leaf]
        scratch.leaf_box[LOW, k], scratch.leaf_box[HIGH, k] = low, high
        back -= np.uintp(low == high)
        scratch.leaf_columns[back if low == high else varying_count] = k
        varying_count += np.uintp(low != high)
    return int(np.intp(varying_count))


@jit_inline
def _list_leaves_near_branch(
    sources: WeightedLeaves,
    start: int,
    leaf_count: int,
    box: np.ndarray,
    columns: np.ndarray,
    scratch: LeafWorkspace,
) -> int:
    """Test `leaf_count` source leaves from `start` against a branch, in which `columns` vary.

    Set `near_vectors`, `leaf_distances` and `branch_distances`. Return the number of vectors.
    """
    leaves, lane_count, count = sources.leaves, simd.get_lane_count(box), 0
    constant_columns, constant_mask = scratch.branch_columns[len(columns) :], np.int64(0)
    for k in constant_columns:
        constant_mask |= np.int64(1) << np.int64(k)
    zero = simd.broadcast_scalar(box, 0.0)
    for first in range(0, leaf_count, lane_count):
        in_constant = _add_box_distances(zero, leaves.boxes, start + first, constant_columns, box)
        distances = _add_box_distances(in_constant, leaves.boxes, start + first, columns, box)
        cutoffs = simd.load_vector(sources.max_cutoffs, start + first)
        near_count = simd.append_indices_within(scratch.near_leaves, 0, first, distances, cutoffs)
        if not near_count:
            continue
        scratch.near_vectors[count], count = first, count + 1
        simd.store_vector(scratch.values, 0, in_constant)
        simd.store_vector(scratch.leaf_distances, first, simd.broadcast_scalar(box, np.inf))
        for leaf in scratch.near_leaves[:near_count]:
            if leaf < leaf_count:
                scratch.leaf_distances[leaf] = scratch.values[leaf - first]
                distances = simd.broadcast_element(scratch.leaf_distances, leaf)
                if leaves.varying_columns[start + leaf] & constant_mask:
                    offset = (start + leaf) * leaves.panels.shape[1] * lane_count
                    distances = _add_row_distances(
                        zero, leaves.panels, offset, constant_columns, box
                    )
                simd.store_vector(scratch.branch_distances, leaf * lane_count, distances)
    return count


@jit_inline
def _list_leaves_near_leaf(
    sources: WeightedLeaves,
    start: int,
    vector_count: int,
    columns: np.ndarray,
    scratch: LeafWorkspace,
) -> int:
    """Set `scratch.near_leaves` to the source leaves near `scratch.leaf_box`, and count them."""
    count = 0
    for first in scratch.near_vectors[:vector_count]:
        distances = simd.load_vector(scratch.leaf_distances, first)
        distances = _add_box_distances(
            distances, sources.leaves.boxes, start + first, columns, scratch.leaf_box
        )
        cutoffs = simd.load_vector(sources.max_cutoffs, start + first)
        count = simd.append_indices_within(scratch.near_leaves, count, first, distances, cutoffs)
    return count


@jit_internal
def _list_sources_near_leaf(
    sources: WeightedLeaves,
    start: int,
    leaf_count: int,
    varying_count: int,
    column_count: int,
    scratch: LeafWorkspace,
) -> int:
    """Set `scratch.near_sources` to the sources near `scratch.leaf_box`, and count them.

    Also set their `constant_distances`.
    """
    optimize_for_size()
    panels, box, count = sources.leaves.panels, scratch.leaf_box, 0
    lane_count = simd.get_lane_count(panels)
    varying_columns = scratch.leaf_columns[:varying_count]
    constant_columns = scratch.leaf_columns[varying_count:column_count]
    for leaf in scratch.near_leaves[:leaf_count]:
        first, offset = leaf * lane_count, (start + leaf) * panels.shape[1] * lane_count
        distances = simd.load_vector(scratch.branch_distances, first)
        distances = _add_row_distances(distances, panels, offset, constant_columns, box)
        simd.store_vector(scratch.constant_distances, first, distances)
        distances = _add_row_distances(distances, panels, offset, varying_columns, box)
        cutoffs = simd.load_vector(sources.cutoffs, start * lane_count + first)
        count = simd.append_indices_within(scratch.near_sources, count, first, distances, cutoffs)
    return count


@jit_inline
def _add_listed_sources(
    sources: WeightedLeaves,
    start: int,
    source_count: int,
    query_panel: np.ndarray,
    varying_count: int,
    sum_indices: np.ndarray,
    sums: np.ndarray,
    query_start: int,
    scratch: LeafWorkspace,
) -> None:
    """Add the weighted values of `scratch.near_sources` to the `sums` from `query_start` on."""
    lane_count, values = simd.get_lane_count(query_panel), scratch.values
    for chunk_start in range(0, source_count, _CHUNK_SIZE):
        indices = scratch.near_sources[chunk_start : min(chunk_start + _CHUNK_SIZE, source_count)]
        _compute_rbf_values(
            sources.leaves, start, indices, query_panel, varying_count, scratch, values, lane_count
        )
        for weight_index in range(len(sum_indices)):
            weights = sources.weights[weight_index, start * lane_count :]
            sum_start = sum_indices[weight_index] * sums.shape[1] + query_start
            simd.accumulate_into_array(sums, sum_start, _sum_weighted(weights, indices, values))


@jit_inline
def _sum_weighted(weights: np.ndarray, indices: np.ndarray, values: np.ndarray) -> Any:
    """Return Σᵢ weights[indices[i]] × vector i of `values`, in two chains that hide the latency."""
    lane_count = simd.get_lane_count(values)
    even = odd = simd.broadcast_scalar(values, 0.0)
    for i in range(1, len(indices), 2):
        weight = simd.broadcast_element(weights, indices[np.uintp(i - 1)])
        even = simd.multiply_add(weight, simd.load_vector(values, (i - 1) * lane_count), even)
        weight = simd.broadcast_element(weights, indices[np.uintp(i)])
        odd = simd.multiply_add(weight, simd.load_vector(values, i * lane_count), odd)
    if len(indices) % 2:
        weight = simd.broadcast_element(weights, indices[-1])
        even = simd.multiply_add(
            weight, simd.load_vector(values, (len(indices) - 1) * lane_count), even
        )
    return simd.add(even, odd)


@jit_internal
def compute_gram_matrix(
    leaves: Leaves, leaf_count: int, K: np.ndarray, stride: int, scratch: LeafWorkspace
) -> None:
    """Write the kernel matrix of the first `leaf_count` leaves, which are one branch, to `K`.

    `K` is a flat array in which consecutive matrix rows are `stride` elements apart. The upper
    triangle is computed, and the lower one is its transpose.
    """
    optimize_for_size()
    lane_count, zero = simd.get_lane_count(K), simd.broadcast_scalar(K, 0.0)
    columns = scratch.branch_columns[: _partition_branch_columns(leaves.branch_boxes[0], scratch)]
    for i in range(leaf_count * lane_count):
        scratch.near_sources[i] = i
    for query_leaf in range(leaf_count):
        varying_count = _partition_leaf_columns(leaves, query_leaf, columns, scratch)
        constant_columns = scratch.leaf_columns[varying_count : len(columns)]
        for leaf in range(query_leaf + 1):
            offset = leaf * leaves.panels.shape[1] * lane_count
            distances = _add_row_distances(
                zero, leaves.panels, offset, constant_columns, scratch.leaf_box
            )
            simd.store_vector(scratch.constant_distances, leaf * lane_count, distances)
        column, panel = query_leaf * lane_count, leaves.panels[query_leaf]
        indices, out = scratch.near_sources[: column + lane_count], K[column:]
        _compute_rbf_values(leaves, 0, indices, panel, varying_count, scratch, out, stride)
        for row in range(0, column, TRANSPOSE_BLOCK_SIZE):
            starts = simd.compute_transpose_row_offsets(row, column, stride)
            simd.transpose_rows(out, starts, lane_count, K, column * stride + row, stride)


@jit_inline
def _add_box_distances(
    total: Any, boxes: np.ndarray, start: int, columns: np.ndarray, box: np.ndarray
) -> Any:
    """Add the squared distances in `columns` from `box` to one vector of `boxes`, from `start`."""
    _, column_count, stride = boxes.shape
    for column in columns:
        k = np.intp(column)
        low = simd.load_vector(boxes, k * stride + start)
        high = simd.load_vector(boxes, (column_count + k) * stride + start)
        # The point of the other box that is nearest to this one, and then the reverse.
        nearest = simd.clip_vector(simd.broadcast_element(box, k), low, high)
        upper = simd.broadcast_element(box, column_count + k)
        clipped = simd.clip_vector(nearest, simd.broadcast_element(box, k), upper)
        total = simd.add_squared_difference(total, nearest, clipped)
    return total


@jit_inline
def _add_row_distances(
    total: Any, panels: np.ndarray, offset: int, columns: np.ndarray, box: np.ndarray
) -> Any:
    """Add the squared distances in `columns` from `box` to the rows of the panel at `offset`."""
    for column in columns:
        k = np.intp(column)
        x = simd.load_vector(panels, offset + k * (simd.get_lane_count(panels)))
        low, high = simd.broadcast_element(box, k), simd.broadcast_element(box, box.shape[1] + k)
        total = simd.add_squared_difference(total, x, simd.clip_vector(x, low, high))
    return total


@jit_internal
def _compute_rbf_values(
    leaves: Leaves,
    start: int,
    indices: np.ndarray,
    query_panel: np.ndarray,
    varying_count: int,
    scratch: LeafWorkspace,
    out: np.ndarray,
    stride: int,
) -> None:
    """Write the RBF values between the source rows `indices` and the rows of `query_panel`.

    `indices` count from the first row of the leaf `start`. Each gives one SIMD vector, and the
    vectors are `stride` apart in `out`, whose length is rounded up to a multiple of four.
    """
    optimize_for_size()
    lane_count, last = simd.get_lane_count(out), len(indices) - 1
    panels, distances = leaves.panels[start:], scratch.constant_distances
    columns, column_count = scratch.leaf_columns[:varying_count], len(query_panel) - 1
    factor = simd.broadcast_scalar(out, leaves.factor)
    for i in range(0, len(indices), 4):
        p, q = np.intp(indices[np.uintp(i)]), np.intp(indices[np.uintp(min(i + 1, last))])
        r = np.intp(indices[np.uintp(min(i + 2, last))])
        s = np.intp(indices[np.uintp(min(i + 3, last))])
        totals = (
            simd.broadcast_element(distances, p),
            simd.broadcast_element(distances, q),
            simd.broadcast_element(distances, r),
            simd.broadcast_element(distances, s),
        )
        offsets = (
            p + (p & -lane_count) * column_count,
            q + (q & -lane_count) * column_count,
            r + (r & -lane_count) * column_count,
            s + (s & -lane_count) * column_count,
        )
        for column in columns:
            offset = np.intp(column) * lane_count
            t = simd.load_vector(query_panel, offset)
            totals = simd.accumulate_squared_differences(totals, panels, offsets, offset, t)
        a, b, c, d = totals
        simd.store_vector(out, i * stride, a)
        simd.store_vector(out, (i + 1) * stride, b)
        simd.store_vector(out, (i + 2) * stride, c)
        simd.store_vector(out, (i + 3) * stride, d)
    # In one loop, the totals and the exponential's constants would not fit in 16 registers.
    for i in range(len(indices)):
        value = exponential.compute_exp2_of_product(simd.load_vector(out, i * stride), factor)
        simd.store_vector(out, i * stride, value)
