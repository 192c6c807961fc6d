"""An all-to-all exchange of Python objects by Dask's shuffle, which on a cluster spills to disk.

The graph has O(sources + groups) tasks, instead of one for each pair of a source and a group.
"""

import pickle
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from stackcade.parallel.scheduler import create_task, get_active_client

# Arrow would infer `binary`, whose 32-bit offsets overflow at 2 GiB in one partition or group.
_CHUNK_DTYPE = pd.ArrowDtype(pa.large_binary())


def shuffle_partitions(sources: list, group_count: int) -> list:
    """Return one task per group, whose result is the list of that group's chunks.

    Each task in `sources` returns a list of chunks, indexed by group. A group's chunks are in the
    order of `sources`, and chunks of length 0 are omitted.
    """
    frames = [create_task(_serialize_groups, source, index) for index, source in enumerate(sources)]
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_delayed(frames, _serialize_groups([], 0), verify_meta=False)
        groups = table.set_index(
            "group",
            divisions=list(range(group_count + 1)),
            shuffle_method="p2p" if get_active_client() else "tasks",
        )
        return [create_task(_deserialize_group, group) for group in groups.to_delayed()]


def _serialize_groups(chunks: list, source_index: int) -> pd.DataFrame:
    """Return a frame with one row for each nonempty chunk, which is pickled."""
    # Arrow retains the memory of the shuffle's copies, which could make Dask pause the worker.
    pa.default_memory_pool().release_unused()
    groups = np.flatnonzero([len(chunk) for chunk in chunks])
    pickled = pd.Series([pickle.dumps(chunks[group], 5) for group in groups], dtype=_CHUNK_DTYPE)
    return pd.DataFrame({"group": groups, "source": source_index, "chunk": pickled})


def _deserialize_group(frame: pd.DataFrame) -> list[Any]:
    chunks = pa.array(frame["chunk"])
    return [pickle.loads(chunks[index].as_buffer()) for index in np.argsort(frame["source"].array)]
