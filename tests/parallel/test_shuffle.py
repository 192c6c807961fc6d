"""The all-to-all exchange of chunks, with and without a Dask client."""

from functools import partial

import numpy as np
import pyarrow as pa
from distributed import Client

from stackcade.parallel.scheduler import compute_tasks, create_task
from stackcade.parallel.shuffle import shuffle_partitions


def check_shuffle():
    """Shuffle 5 sources into 3 groups, of which the second is empty, and check the result."""

    def make_chunks(source):
        return [np.full(size, source) for size in (2, 0, source % 2)]

    sources = [create_task(partial(make_chunks, source)) for source in range(5)]
    groups = compute_tasks(shuffle_partitions(sources, 3))
    expected = [[[source] * 2 for source in range(5)], [], [[1], [3]]]
    assert [[chunk.tolist() for chunk in group] for group in groups] == expected
    assert all(chunk.flags.writeable for group in groups for chunk in group)


def test_groups_keep_the_order_of_their_sources_without_a_client():
    check_shuffle()


def test_cluster_shuffle_uses_64_bit_offsets(cluster, monkeypatch):
    """With Arrow's `binary` type, a group of more than 2 GiB would overflow."""
    column_types, new_stream = set(), pa.ipc.new_stream

    def record_schema(sink, schema, **options):
        column_types.update(schema.types)
        return new_stream(sink, schema, **options)

    monkeypatch.setattr(pa.ipc, "new_stream", record_schema)
    with Client(cluster):
        check_shuffle()
    assert {dtype for dtype in column_types if not pa.types.is_integer(dtype)} == {
        pa.large_binary()
    }
