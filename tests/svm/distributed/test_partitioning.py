"""The assignment of rows to shards by the cells of a k-d tree."""

import numpy as np
import pytest

from stackcade.inputs.partitions import Rows
from stackcade.svm.distributed import partitioning
from stackcade.svm.distributed.partitioning import CellTree


def assign_shards(X, shard_count):
    tree = CellTree.from_sample(X[: partitioning.count_sample_rows(shard_count)])
    rows = Rows(X, np.zeros(len(X)), np.ones(len(X)), np.arange(len(X)))
    shard_by_cell = tree.distribute_cells(shard_count)
    return partitioning.assign_shards(shard_count, tree, shard_by_cell, rows, 0)[1]


@pytest.mark.parametrize("shard_count", [2, 3, 8])
@pytest.mark.parametrize("duplicate_fraction", [0, 0.9])
def test_shards_are_balanced(shard_count, duplicate_fraction):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=(20_000, 2)), 9.0 * (rng.random(20_000) < 0.2)])
    X[rng.random(len(X)) < duplicate_fraction] = 1
    sizes = np.bincount(assign_shards(X, shard_count))
    np.testing.assert_allclose(sizes, np.full(shard_count, len(X) / shard_count), rtol=0.15)


def test_nearby_rows_share_a_shard():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    shard_indices = assign_shards(np.vstack([X, X[1:] + 1e-3]), 4)
    assert np.mean(shard_indices[1:5000] == shard_indices[5000:]) > 0.95


def test_tree_needs_more_cells_only_for_more_shards_and_unsampled_rows():
    X = np.random.default_rng(0).normal(size=(partitioning.count_sample_rows(1), 2))
    tree = CellTree.from_sample(X)
    assert tree.needs_more_cells(8, 10 * len(X))
    assert not tree.needs_more_cells(1, 10 * len(X))
    assert not tree.needs_more_cells(8, len(X))
