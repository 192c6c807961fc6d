"""Prediction with a model that is too large for one worker, and is split into model shards.

Each row is predicted by one model shard. One shuffle sends the rows to their shards, and a second
returns the predictions to their partitions.
"""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stackcade.inputs.partitions import Matrix, split_indices_by_group, stack_rows
from stackcade.inputs.validation import validate_partition_features
from stackcade.parallel.scheduler import broadcast_value, create_task, get_active_client


@dataclass(frozen=True)
class _PartitionBatch:
    """Some rows of one partition, or their predictions, with their indices in the partition."""

    partition_index: int
    row_indices: np.ndarray
    values: Matrix

    def __len__(self) -> int:
        return len(self.row_indices)


def predict_with_model_shards(
    route: Callable[[Matrix], np.ndarray],
    model_shards: Iterable[Callable],
    partitions: list,
    empty_result: Any,
) -> list:
    """Return a task for the predictions of each of `partitions`, which are tasks for rows of X.

    `model_shards` are functions from rows to predictions, and `route(X)` returns each row's index
    into them. A partition with no rows gives `empty_result`.
    """
    from dask import delayed

    from stackcade.parallel.shuffle import shuffle_partitions

    # A worker can spill scattered data to disk, but not the arguments of its tasks.
    client = get_active_client()
    shard_futures = [client.scatter(pickle.dumps(shard, 5), hash=False) for shard in model_shards]
    route_task, shard_count = broadcast_value(route), len(shard_futures)
    routed_rows = [
        create_task(_route_rows_to_shards, route_task, shard_count, index, partition)
        for index, partition in enumerate(partitions)
    ]
    batches_by_shard = shuffle_partitions(routed_rows, shard_count)
    predictions = [
        create_task(_predict_shard_batches, delayed(future), len(partitions), batches)
        for future, batches in zip(shard_futures, batches_by_shard, strict=True)
    ]
    return [
        create_task(_restore_row_order, empty_result, batches)
        for batches in shuffle_partitions(predictions, len(partitions))
    ]


def _route_rows_to_shards(
    route: Callable, shard_count: int, partition_index: int, X: Any
) -> list[_PartitionBatch]:
    """Return a batch of the rows of `X` for each model shard, or [] if `X` is empty."""
    if not X.shape[0]:
        return []
    X = validate_partition_features(X)
    rows_by_shard = split_indices_by_group(np.arange(X.shape[0]), route(X), shard_count)
    return [_PartitionBatch(partition_index, indices, X[indices]) for indices in rows_by_shard]


def _predict_shard_batches(
    pickled_shard: bytes, partition_count: int, batches: list[_PartitionBatch]
) -> list:
    """Return one model shard's predictions by partition index, with () where it got no rows."""
    predict, predictions = pickle.loads(pickled_shard), list[Any]([()] * partition_count)
    for batch in batches:
        predictions[batch.partition_index] = _PartitionBatch(
            batch.partition_index, batch.row_indices, predict(batch.values)
        )
    return predictions


def _restore_row_order(empty_result: np.ndarray, batches: list[_PartitionBatch]) -> np.ndarray:
    if not batches:
        return empty_result
    order = np.argsort(np.concatenate([batch.row_indices for batch in batches]))
    return stack_rows([batch.values for batch in batches])[order]
