"""Partitions of rows, held in memory or by Dask, behind one interface."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial, reduce
from itertools import batched
from operator import add, getitem
from typing import Any

import numpy as np
import scipy.sparse as sp

from stackcade.parallel.scheduler import (
    broadcast_value,
    compute_tasks,
    create_source_tasks,
    create_task,
    persist_tasks,
)

# A dense array or a CSR matrix, with one row for each sample.
Matrix = Any

_REDUCTION_FAN_IN = 8
# The limit on the chunk tasks of `split_into_groups`. Each costs the scheduler about 1 ms.
_MAX_SPLIT_TASKS = 4096


def stack_rows(chunks: list[Matrix]) -> Matrix:
    """Concatenate dense or sparse `chunks` along the rows. A single chunk is not copied."""
    if len(chunks) == 1:
        return chunks[0]
    return sp.vstack(chunks, format="csr") if sp.issparse(chunks[0]) else np.concatenate(chunks)


@dataclass(frozen=True)
class Rows:
    """Training rows, with their targets, weights and indices in the caller's data."""

    X: Matrix
    y: np.ndarray
    weight: np.ndarray
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> Rows:
        return Rows(self.X[rows], self.y[rows], self.weight[rows], self.index[rows])

    @property
    def nbytes(self) -> int:
        X = self.X
        arrays = [X.data, X.indices, X.indptr] if sp.issparse(X) else [X]
        return sum(array.nbytes for array in [*arrays, self.y, self.weight, self.index])

    def __sizeof__(self) -> int:
        """Return the size in bytes, from which Dask workers decide what to spill to disk."""
        return self.nbytes

    @staticmethod
    def concatenate_rows(*chunks: Rows) -> Rows:
        columns = zip(*((rows.X, rows.y, rows.weight, rows.index) for rows in chunks), strict=True)
        return Rows(*(stack_rows(list(column)) for column in columns))


class Partitions:
    """Data in memory, as a single partition in `items`. Functions are applied to it eagerly."""

    is_dask_backed = False

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def map_partitions(self, function: Callable, *argument_lists: list) -> Partitions:
        """Apply `function` to each partition and its entry in each of `argument_lists`."""
        return Partitions(list(map(function, self.items, *argument_lists, strict=True)))

    def gather_results(self, function: Callable) -> list:
        """Return `function(partition)` for each partition.

        The results are fetched into this process, so they should be small.
        """
        return [function(item) for item in self.items]

    def gather_pairs(self, other: Partitions) -> list[tuple]:
        """Fetch each partition with that of `other`. Files that both depend on are read once."""
        return self.map_partitions(lambda *pair: pair, other.items).gather_results(tuple)

    def sum_results(self, function: Callable) -> Any:
        """Return the sum of `function(partition)`, in a fixed order. None results are skipped."""
        return _sum_terms(*self.gather_results(function))

    def update_and_sum_results(self, function: Callable) -> Any:
        """Like `sum_results`, for a `function` that also modifies its partition in place."""
        return self.sum_results(function)

    def shuffle_into_groups(
        self, route: Callable, group_count: int, *argument_lists: list, groups_per_bucket: int = 1
    ) -> list:
        """Return one task per group, whose result is that group's `Rows`.

        `route(rows, *arguments)` returns row indices into a partition, and the group of each. The
        shuffle has a fixed cost per pair of a partition and a bucket of `groups_per_bucket` groups.
        """
        split_rows = partial(_split_rows_by_group, route, group_count)
        (groups,) = self.map_partitions(split_rows, *argument_lists).items
        return create_source_tasks(groups)


class DaskPartitions(Partitions):
    """The partitions of a Dask collection, as lazy tasks.

    Only `update_and_sum_results` persists them in the workers' memory.
    """

    is_dask_backed = True

    def map_partitions(self, function: Callable, *argument_lists: list) -> DaskPartitions:
        return DaskPartitions(self._create_partition_tasks(function, *argument_lists))

    def gather_results(self, function: Callable) -> list:
        return compute_tasks(self._create_partition_tasks(function))

    def sum_results(self, function: Callable) -> Any:
        return compute_tasks([_build_sum_tree(self._create_partition_tasks(function))])[0]

    def update_and_sum_results(self, function: Callable) -> Any:
        pairs = self._create_partition_tasks(partial(_update_partition_copy, function))
        total, *self.items = persist_tasks(
            [_build_sum_tree([pair[1] for pair in pairs]), *(pair[0] for pair in pairs)]
        )
        return compute_tasks([total])[0]

    def shuffle_into_groups(
        self, route: Callable, group_count: int, *argument_lists: list, groups_per_bucket: int = 1
    ) -> list:
        from stackcade.parallel.shuffle import shuffle_partitions

        bucket_count = -(-group_count // groups_per_bucket)
        sources = self._create_partition_tasks(
            partial(_split_into_buckets, route, bucket_count, groups_per_bucket), *argument_lists
        )
        buckets = shuffle_partitions(sources, bucket_count)
        return [
            create_task(_extract_group_rows, group, buckets[group // groups_per_bucket])
            for group in range(group_count)
        ]

    def split_into_groups(
        self, route: Callable, group_count: int, *argument_lists: list
    ) -> list[list]:
        """Like `shuffle_into_groups`, without disk I/O, for rows that fit in the workers' memory.

        Return each group's list of tasks for its chunks of rows, in order. The caller concatenates
        them on a worker of its choice.
        """
        split_rows = partial(_split_rows_by_group, route, group_count)
        splits = self._create_partition_tasks(split_rows, *argument_lists)
        max_split_count = max(group_count, _MAX_SPLIT_TASKS // group_count)
        if (batch_size := -(-len(splits) // max_split_count)) > 1:
            splits = [
                create_task(_concatenate_groups, *batch)
                for batch in batched(splits, batch_size, strict=False)
            ]
        return [
            [create_task(getitem, split, group) for split in splits] for group in range(group_count)
        ]

    def _create_partition_tasks(self, function: Callable, *argument_lists: list) -> list:
        function_task = broadcast_value(function)
        return [
            create_task(_call_function, function_task, *args)
            for args in zip(self.items, *argument_lists, strict=True)
        ]


def _call_function(function: Callable, *args: Any) -> Any:
    return function(*args)


@dataclass(frozen=True)
class _GroupedRows:
    """Rows of one partition, sorted by their `groups`."""

    rows: Rows
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.groups)

    def __sizeof__(self) -> int:
        return self.rows.nbytes


def _split_into_buckets(
    route: Callable, bucket_count: int, groups_per_bucket: int, rows: Rows, *args: Any
) -> list[_GroupedRows]:
    row_indices, groups = route(rows, *args)
    order = np.argsort(groups, kind="stable")
    buckets = split_indices_by_group(order, groups[order] // groups_per_bucket, bucket_count)
    return [_GroupedRows(rows[row_indices[bucket]], groups[bucket]) for bucket in buckets]


def _extract_group_rows(group: int, chunks: list[_GroupedRows]) -> Rows:
    spans = (slice(*np.searchsorted(chunk.groups, [group, group + 1])) for chunk in chunks)
    return Rows.concatenate_rows(
        *(chunk.rows[span] for chunk, span in zip(chunks, spans, strict=True))
    )


def _concatenate_groups(*splits: list[Rows]) -> list[Rows]:
    return list(map(Rows.concatenate_rows, *splits, strict=True))


def _sum_terms(*terms: Any) -> Any:
    present = [term for term in terms if term is not None]
    return reduce(add, present) if present else None


def _build_sum_tree(terms: list) -> Any:
    """Return a task for the sum of the tasks `terms`, by a tree reduction."""
    while len(terms) > 1:
        terms = [
            create_task(_sum_terms, *terms[i : i + _REDUCTION_FAN_IN])
            for i in range(0, len(terms), _REDUCTION_FAN_IN)
        ]
    return terms[0]


def _update_partition_copy(function: Callable, partition: Any) -> tuple[Any, Any]:
    # Dask may run a task again after losing a worker, so its input must not be modified.
    partition = deepcopy(partition)
    return partition, function(partition)


def split_indices_by_group(
    indices: np.ndarray, groups: np.ndarray, group_count: int
) -> list[np.ndarray]:
    """Return `indices[groups == group]` for each group in `range(group_count)`."""
    order = np.argsort(groups, kind="stable")
    return np.split(indices[order], np.searchsorted(groups[order], range(1, group_count)))


def _split_rows_by_group(route: Callable, group_count: int, rows: Rows, *args: Any) -> list[Rows]:
    row_indices, groups = route(rows, *args)
    return [rows[indices] for indices in split_indices_by_group(row_indices, groups, group_count)]
