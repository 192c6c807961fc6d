"""Ordering rows by a space-partitioning tree, so that each `leaf_size` consecutive rows are close.

The tree is implicit: a node is a range `start:stop` of the order.
"""

from typing import NamedTuple

import numpy as np

from stackcade.jit.decorators import jit_inline, jit_internal, jit_no_alloc, register_warmup
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.parallel.thread_pool import parallel_for, parallel_map
from stackcade.svm.backends.cpu.kernel_operator import SCALAR_FLOPS
from stackcade.utils.arrays import as_readonly_array

# An axis-aligned split is chosen from this many rows.
_SAMPLE_SIZE = 16
# A k-d node with more leaves than this is split at its mean, even if that is inside a leaf.
_MAX_ALIGNED_LEAVES = 16
# The two children of a node with more rows than this are ordered in parallel.
_MAX_SERIAL_ROWS = 2**13


class _Tree(NamedTuple):
    X: np.ndarray  # (n_samples, n_columns)
    row_indices: np.ndarray  # (n_rows,) the rows of X to order
    order: np.ndarray  # (n_rows,) indices into `row_indices`
    keys: np.ndarray  # (n_rows,) the projection of each entry of `order` on its node's direction
    leaf_size: int
    uses_random_projections: bool
    seed: int


class _Direction(NamedTuple):
    """The nonzero entries of the vector on which a node's rows are projected."""

    columns: np.ndarray  # (n_columns,)
    values: np.ndarray  # (n_columns,)
    scratch: np.ndarray  # (n_columns,)


def compute_kd_order(X: np.ndarray, row_indices: np.ndarray, leaf_size: int) -> np.ndarray:
    """Return the permutation that sorts `row_indices` by a k-d tree on their rows of `X`.

    Each run of `leaf_size` rows is then a leaf with a small bounding box.
    """
    return _compute_order(X, row_indices, leaf_size, False, 0)


def compute_random_projection_order(
    X: np.ndarray, row_indices: np.ndarray, leaf_size: int, seed: int
) -> np.ndarray:
    """Return the permutation that sorts `row_indices` by a random projection tree on `X`.

    Each run of `leaf_size` rows is then a leaf. The boundaries between leaves depend on `seed`.
    """
    return _compute_order(X, row_indices, leaf_size, True, seed)


@register_warmup
def _warm_up_large_nodes() -> None:
    row_indices = np.arange(_MAX_SERIAL_ROWS + 1)
    for dtype in np.float32, np.float64:
        compute_kd_order(as_readonly_array(row_indices[:, None], dtype), row_indices, 1024)


def _compute_order(
    X: np.ndarray, row_indices: np.ndarray, leaf_size: int, uses_random_projections: bool, seed: int
) -> np.ndarray:
    row_count = len(row_indices)
    order = np.arange(row_count)
    if row_count > leaf_size:
        keys = np.empty(row_count)
        tree = _Tree(X, row_indices, order, keys, leaf_size, uses_random_projections, seed)
        _order_node(tree, 0, row_count)
    return order


def _order_node(tree: _Tree, start: int, stop: int) -> None:
    """Order the node `start:stop`. A large one projects its rows, and recurses, in parallel."""
    column_count, dtype = tree.X.shape[1], tree.X.dtype
    direction = _Direction(np.empty(column_count, np.uintp), *np.empty((2, column_count), dtype))
    if stop - start <= max(_MAX_SERIAL_ROWS, tree.leaf_size):
        return _order_subtree(tree, start, stop, direction, np.empty((64, 2), np.intp))
    count = _choose_direction(tree, start, stop, direction)
    parallel_for(
        lambda first, last: _project_rows(tree, start + first, start + last, direction, count),
        stop - start,
        SCALAR_FLOPS * column_count * (stop - start),
    )
    middle = _partition_node(tree, start, stop)
    parallel_map(lambda child: _order_node(tree, *child), [(start, middle), (middle, stop)])
    return None


@jit_no_alloc
def _order_subtree(
    tree: _Tree, start: int, stop: int, direction: _Direction, stack: np.ndarray
) -> None:
    """Split the node `start:stop` until every node is within one leaf."""
    optimize_for_size()
    depth = 0
    while True:
        if start // tree.leaf_size == (stop - 1) // tree.leaf_size:
            if not depth:
                return
            depth -= 1
            start, stop = stack[depth, 0], stack[depth, 1]
            continue
        _project_rows(tree, start, stop, direction, _choose_direction(tree, start, stop, direction))
        middle = _partition_node(tree, start, stop)
        # The larger child is pushed, so the stack's depth is logarithmic in the row count.
        if middle - start > stop - middle:
            stack[depth, 0], stack[depth, 1], start = start, middle, middle
        else:
            stack[depth, 0], stack[depth, 1], stop = middle, stop, middle
        depth += 1


@jit_no_alloc
def _choose_direction(tree: _Tree, start: int, stop: int, direction: _Direction) -> int:
    """Set the `direction` along which to split the node `start:stop`, and count its entries.

    It is the difference of two random rows, or the column with the largest range in a sample.
    """
    X, rows, order, values = tree.X, tree.row_indices, tree.order, direction.values
    if tree.uses_random_projections:
        a = X[rows[order[_hash_to_index(tree, start, stop, 0)]]]
        b = X[rows[order[_hash_to_index(tree, start, stop, 1)]]]
        count = 0
        for k in range(len(a)):  # One-hot columns leave most entries zero.
            direction.columns[count], values[count] = k, a[k] - b[k]
            count += a[k] != b[k]
        return count
    axis = _find_widest_axis(tree, start, stop, direction)
    direction.columns[0], values[0] = axis, 1
    return 1


@jit_no_alloc
def _project_rows(tree: _Tree, start: int, stop: int, direction: _Direction, count: int) -> None:
    """Set `tree.keys[start:stop]` from the first `count` entries of `direction`."""
    optimize_for_size()
    for i in range(np.uintp(start), np.uintp(stop)):
        x, key = tree.X[np.uintp(tree.row_indices[np.uintp(tree.order[i])])], np.float32(0)
        for k in range(count):
            key += direction.values[k] * x[direction.columns[k]]
        tree.keys[i] = key


@jit_no_alloc
def _partition_node(tree: _Tree, start: int, stop: int) -> int:
    """Partition the node `start:stop` by its keys, and return where its second child starts."""
    optimize_for_size()
    keys, order, leaf_size = tree.keys, tree.order, tree.leaf_size
    if tree.uses_random_projections:
        middle = (start + stop + _hash_to_index(tree, start, stop, 2)) // 3
    else:
        mean = 0.0
        for i in range(_SAMPLE_SIZE):
            mean += keys[start + (stop - start) * i // _SAMPLE_SIZE] / _SAMPLE_SIZE
        middle = _move_to_front(keys, order, start, stop, mean, False)
        if start < middle < stop and stop - start > _MAX_ALIGNED_LEAVES * leaf_size:
            return middle
        middle = middle if start < middle < stop else (start + stop) // 2
    # Round to the nearest leaf boundary that is inside the node.
    leaf = (middle + leaf_size // 2) // leaf_size
    middle = leaf_size * min(max(leaf, start // leaf_size + 1), (stop - 1) // leaf_size)
    _partition_keys(keys, order, start, stop, middle)
    return middle


@jit_internal
def _hash_to_index(tree: _Tree, start: int, stop: int, salt: int) -> int:
    """Return a pseudorandom index in `start:stop`.

    It is a hash of the arguments, so it does not depend on the order in which threads run.
    """
    digest = np.uint64(tree.seed)
    for value in start, stop, salt:
        digest = (digest + np.uint64(value + 1)) * np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    return start + int(np.intp(digest % np.uint64(stop - start)))


@jit_inline
def _find_widest_axis(tree: _Tree, start: int, stop: int, direction: _Direction) -> int:
    """Return the column with the largest range in a sample of the node `start:stop`."""
    X, rows, order, low, high = (
        tree.X,
        tree.row_indices,
        tree.order,
        direction.values,
        direction.scratch,
    )
    for i in range(_SAMPLE_SIZE):
        x = X[rows[order[start + (stop - start) * i // _SAMPLE_SIZE]]]
        for k in range(len(x)):
            low[k], high[k] = (min(low[k], x[k]), max(high[k], x[k])) if i else (x[k], x[k])
    axis = 0
    for k in range(len(low)):
        axis = k if high[k] - low[k] > high[axis] - low[axis] else axis
    return axis


@jit_inline
def _partition_keys(
    keys: np.ndarray, order: np.ndarray, start: int, stop: int, middle: int
) -> None:
    """Partition `keys[start:stop]` by quickselect, so that the smallest keys precede `middle`.

    `order` is permuted in the same way.
    """
    while start < middle < stop:
        pivot = keys[middle]
        end = _move_to_front(keys, order, start, stop, pivot, False)
        if end == start:  # Many keys may equal the pivot. A NaN equals none, and is skipped.
            end = max(_move_to_front(keys, order, start, stop, pivot, True), start + 1)
            start = end
        elif end <= middle:
            start = end
        else:
            stop = end


@jit_internal
def _move_to_front(
    keys: np.ndarray, order: np.ndarray, start: int, stop: int, pivot: float, inclusive: bool
) -> int:
    """Move the keys below `pivot` to the front of `keys[start:stop]`, and return their end index.

    With `inclusive`, keys equal to `pivot` move too. `order` is permuted in the same way. This is a
    branchless Lomuto partition.
    """
    optimize_for_size()
    end = np.uintp(start)
    for i in range(np.uintp(start), np.uintp(stop)):
        key, index = keys[i], order[i]
        keys[i], order[i] = keys[end], order[end]
        keys[end], order[end] = key, index
        end += np.uintp((key < pivot) | (inclusive & (key == pivot)))
    return int(np.intp(end))
