"""Dask DataFrames give the same models and scores as the same rows in memory."""

from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from stackcade import (
    CascadeKNNClassifier,
    CascadeSVC,
    CellSVC,
    CellSVR,
    ELMClassifier,
    FDSNRegressor,
)
from stackcade.svm.cells import estimators as cell_estimators
from stackcade.svm.cells.partitioning import CellEnsemble

MODELS = [
    CellSVC(cell_size=200, random_state=0),
    CellSVR(cell_size=200, random_state=0),
    CascadeSVC(n_nodes=2, random_state=0),
    CascadeKNNClassifier(n_nodes=2, random_state=0),
    ELMClassifier(n_hidden=20, random_state=0),
    FDSNRegressor(n_hidden=20, n_modules=2, random_state=0),
]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 8))).add_prefix("x")
TABLE = TABLE.assign(x7=np.arange(800) / 200, y=(TABLE["x0"] > TABLE["x1"] ** 2).astype(int))
READERS = {
    "parquet": lambda table_directory: dd.read_parquet(table_directory / "*.parquet"),
    "filtered": lambda table_directory: dd.read_parquet(table_directory / "*.parquet").query(
        "x7 > 1.2"
    ),
    "csv": lambda table_directory: dd.read_csv(table_directory / "*.csv"),
}


@pytest.fixture(scope="module")
def table_directory(tmp_path_factory):
    table_directory = tmp_path_factory.mktemp("table")
    for index in range(4):
        rows = TABLE[200 * index : 200 * (index + 1)]
        rows.to_parquet(table_directory / f"{index}.parquet", index=False)
        rows.to_csv(table_directory / f"{index}.csv", index=False)
    return table_directory


def split_target(table):
    return table.drop(columns="y"), table["y"]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_pipeline_on_dask_files_matches_in_memory_pipeline(model, reader, table_directory):
    dask_table = READERS[reader](table_directory)
    X, y = split_target(dask_table.compute())
    scaler = FunctionTransformer(lambda rows: rows.sub(X.mean()).div(X.std()))
    expected = make_pipeline(scaler, clone(model)).fit(X, y)
    fitted = make_pipeline(scaler, clone(model)).fit(*split_target(dask_table))
    np.testing.assert_allclose(
        fitted.predict(split_target(dask_table)[0]).compute(), expected.predict(X), atol=5e-3
    )
    assert fitted.score(*split_target(dask_table)) == pytest.approx(fitted.score(X, y))
    weighted = fitted.score(*split_target(dask_table), sample_weight=dask_table["x7"])
    assert weighted == pytest.approx(fitted.score(X, y, sample_weight=X["x7"]))


@pytest.mark.parametrize(
    "convert_inputs",
    [
        lambda X, y: (X.to_dask_array(), y.to_dask_array()),
        lambda X, y: (X.to_dask_array(lengths=True), y),
        lambda X, y: (X, y.compute()),
        lambda X, y: (X, y.repartition(npartitions=3)),
        lambda X, y: (X, da.from_array(y.compute().to_numpy(), chunks=77)),
    ],
)
def test_targets_are_aligned_with_the_partitions_of_the_features(convert_inputs, table_directory):
    dask_table = READERS["filtered"](table_directory)
    X, y = convert_inputs(*split_target(dask_table))
    expected = clone(MODELS[0]).fit(*split_target(dask_table)).score(*split_target(dask_table))
    assert clone(MODELS[0]).fit(X, y).score(X, y) == expected > 0.9


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4]], ids=lambda model: type(model).__name__)
def test_fit_reads_the_features_twice(model):
    X, y = split_target(TABLE)
    row_counts = []

    def read_partition(start, columns=None):
        if columns != ["y"]:
            row_counts.append(200)
        return TABLE[start : start + 200][columns or TABLE.columns]

    dask_table = dd.from_map(read_partition, range(0, 800, 200), meta=TABLE[:0])
    row_counts.clear()
    fitted = clone(model).fit(*split_target(dask_table))
    assert sum(row_counts) == 2 * len(TABLE)
    np.testing.assert_array_equal(fitted.predict(X), clone(model).fit(X, y).predict(X))


def test_targets_stay_aligned_in_sorted_and_filtered_table():
    dask_table = dd.from_pandas(TABLE, npartitions=4).sort_values("x0")
    X, y = split_target(dask_table[dask_table["x1"] > -1])
    assert clone(MODELS[4]).fit(X, y).score(X, y) > 0.8


def test_target_length_mismatch_raises(table_directory):
    with pytest.raises(ValueError, match="X has 800 rows, but y or sample_weight has 799"):
        CellSVC().fit(split_target(READERS["csv"](table_directory))[0], TABLE["y"][1:])


def test_task_count_is_below_partition_count_times_cell_count(cluster):
    X, y = split_target(TABLE)
    # The rounding of gamma="scale" depends on the partitioning, and the comparison is exact.
    model, partition_count = CellSVC(cell_size=20, gamma=0.125, random_state=0), 20
    expected = clone(model).fit(X, y).decision_function(X)
    with Client(cluster):
        initial_task_count = cluster.scheduler.n_tasks
        model.fit(*split_target(dd.from_pandas(TABLE, npartitions=partition_count)))
        assert cluster.scheduler.n_tasks - initial_task_count < partition_count * model.n_cells_
    np.testing.assert_array_equal(model.decision_function(X), expected)


def test_cascade_reports_nodes_or_root_that_exceed_worker_memory(cluster):
    X, y = np.random.default_rng(0).normal(size=(800, 300)), TABLE["y"]
    workers = list(cluster.scheduler.workers.values())
    with (
        Client(cluster),
        patch.object(workers[0], "memory_limit", 2 * 10**6),
    ):
        with pytest.raises(MemoryError, match=r"worker has 2 MB.*n_nodes=3 or more"):
            CascadeSVC(n_nodes=2).fit(X, y)
        with pytest.warns(UserWarning, match="root needs about"):
            CascadeSVC(n_nodes=3, max_passes=1).fit(X, y)


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_model_that_exceeds_worker_memory_predicts_and_scores_in_shards(model, cluster):
    X, y = split_target(TABLE)
    model = clone(model).fit(X, y)
    # An empty partition, and too few rows for every model shard to get one.
    subset = TABLE.iloc[[300, 301, 799]]
    dask_table = dd.from_pandas(TABLE, npartitions=3)
    with (
        Client(cluster),
        patch.object(cell_estimators, "get_worker_memory_limit", lambda: 10**4),
        patch.object(
            CellEnsemble, "select_cells", autospec=True, side_effect=CellEnsemble.select_cells
        ) as select_cells,
    ):
        score = model.score(*split_target(dask_table))
        assert select_cells.call_count == model.n_cells_
        dask_subset = dask_table.map_partitions(lambda rows: rows[rows.index.isin(subset.index)])
        predicted = model.predict(split_target(dask_subset)[0]).compute()
    assert score == pytest.approx(model.score(X, y))
    np.testing.assert_allclose(predicted, model.predict(split_target(subset)[0]), atol=1e-5)
