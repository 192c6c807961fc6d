"""Checking, before a cascade starts, that its nodes fit in the memory of the Dask workers."""

import warnings

import numpy as np

from stackcade.inputs.validation import TrainingSet
from stackcade.parallel.scheduler import get_worker_memory_limit
from stackcade.svm.training import TrainingConfig, train_model
from stackcade.utils.progress import allocate_progress

# A node holds its rows, the solver's copy of them, and its support vectors.
_ROW_COPIES_PER_NODE = 3
_SUPPORT_ESTIMATE_SAMPLE_ROWS = 2000


def check_node_memory(data: TrainingSet, node_count: int, config: TrainingConfig) -> None:
    """Raise MemoryError if one of `node_count` partitions does not fit in a worker's memory.

    The root's size is only estimated, from a sample, so an oversized root causes a warning.
    """
    max_bytes = get_worker_memory_limit()
    total_bytes = _ROW_COPIES_PER_NODE * data.nbytes
    if total_bytes <= max_bytes:
        return
    available = f"but a worker has {max_bytes / 1e6:,.0f} MB"
    if (node_bytes := total_bytes / node_count) > max_bytes:
        raise MemoryError(
            f"Each of {node_count} nodes needs about {node_bytes / 1e6:,.0f} MB, {available}. "
            f"Use CellSVC, larger workers, or n_nodes={int(total_bytes // max_bytes) + 1} or more."
        )
    sample = data.sample_rows(_SUPPORT_ESTIMATE_SAMPLE_ROWS, np.random.default_rng(0))
    with allocate_progress(0.0):
        support_fraction = len(train_model(sample, config).support) / len(sample)
    root_bytes = support_fraction * total_bytes
    if root_bytes > max_bytes:
        warnings.warn(
            f"{support_fraction:.0%} of a sample's rows are support vectors. At that rate the "
            f"cascade's root needs about {root_bytes / 1e6:,.0f} MB, {available}. Use CellSVC, or "
            "larger workers.",
            stacklevel=5,
        )
