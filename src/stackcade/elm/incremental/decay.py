"""Exponential decay of sample weights with age, for data that drifts."""

from dataclasses import replace
from functools import partial

import numpy as np

from stackcade.inputs.partitions import Rows
from stackcade.inputs.validation import TrainingSet

# Rows whose decay factor is below this are dropped, so that samples contain only relevant rows.
_MIN_DECAY_WEIGHT = 1e-6


def apply_exponential_decay(data: TrainingSet, factor: float) -> TrainingSet:
    """Multiply each row's weight in `data` by `factor` ** (the number of later rows)."""
    if factor == 1:
        return data
    data = select_row_range(data, int(max(0, len(data) - count_remembered_rows(factor))), len(data))
    later_row_counts = len(data) - np.cumsum(data.partition_sizes)
    return replace(
        data,
        partitions=data.partitions.map_partitions(
            partial(_decay_row_weights, factor), later_row_counts.tolist()
        ),
    )


def count_remembered_rows(factor: float) -> float:
    """Return the number of rows that `apply_exponential_decay` keeps; `inf` if `factor` is 1."""
    return np.inf if factor == 1 else 1 + int(np.log(_MIN_DECAY_WEIGHT) / np.log(factor))


def select_row_range(data: TrainingSet, start: int, stop: int) -> TrainingSet:
    """Keep the rows from `start` to `stop`, counted over all partitions."""
    if start == 0 and stop >= len(data):
        return data
    partition_starts = np.cumsum(data.partition_sizes) - data.partition_sizes
    starts, stops = (
        (end - partition_starts).clip(0, data.partition_sizes) for end in (start, stop)
    )
    partitions = data.partitions.map_partitions(_slice_rows, starts.tolist(), stops.tolist())
    return replace(data, partitions=partitions, partition_sizes=stops - starts)


def _slice_rows(rows: Rows, start: int, stop: int) -> Rows:
    return rows[start:stop]


def _decay_row_weights(factor: float, rows: Rows, later_row_count: int) -> Rows:
    return replace(
        rows, weight=rows.weight * factor ** (later_row_count + np.arange(len(rows))[::-1])
    )
