"""SVM estimators on Dask collections and on a Dask cluster."""

import gc
import pickle
import subprocess
import sys
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone

from stackcade import SVC, CascadeKNNClassifier, CascadeSVC


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


def test_fit_on_dask_array_matches_in_memory_fit(distributed_svm, classification_data, cluster):
    X, y = classification_data
    expected = clone(distributed_svm).fit(X, y).predict(X)
    with Client(cluster):
        X_dask = da.from_array(X, chunks=(400, 5))
        labels = distributed_svm.fit(X_dask, y).predict(X_dask)
        assert labels.chunks == X_dask.chunks[:1]
        np.testing.assert_array_equal(labels.compute(), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(distributed_svm)).predict(X), expected)


def test_fit_on_dask_frame_with_empty_partitions_matches_in_memory_fit(
    distributed_svm, classification_data
):
    X, y = classification_data
    frame = pd.DataFrame(X).add_prefix("x").assign(label=y, row=range(1500))
    frame["label"] = frame["label"].map({0: "oak", 1: "ash", 2: "fir"})
    dask_frame = dd.from_pandas(frame, npartitions=6).query("row > 600")
    frame, columns = frame.query("row > 600"), [f"x{i}" for i in range(8)]
    expected = clone(distributed_svm).fit(frame[columns], frame["label"]).predict(frame[columns])
    labels = (
        distributed_svm.fit(dask_frame[columns], dask_frame["label"])
        .predict(dask_frame[columns])
        .compute()
    )
    np.testing.assert_array_equal(labels, expected)


def test_svc_predicts_a_dask_array(classification_data):
    X, y = classification_data
    model = SVC().fit(X, y)
    scores = model.decision_function(da.from_array(X, chunks=(500, -1)))
    np.testing.assert_array_equal(scores.compute(), model.decision_function(X))


def test_cascade_knn_fits_and_predicts_on_workers(classification_data, client):
    X, y = classification_data
    model = CascadeKNNClassifier(random_state=0).fit(X, y)
    assert {task.worker for task in model.work_} == set(client.nthreads())
    initial_task_count = client.cluster.scheduler.n_tasks
    tiled_labels = model.predict(np.tile(X, (20, 1)))
    assert client.cluster.scheduler.n_tasks >= initial_task_count + 8
    np.testing.assert_array_equal(tiled_labels[: len(X)], model.predict(X))


def test_repeated_fits_release_worker_memory(classification_data, client):
    X, y = classification_data[0][:200], classification_data[1][:200]
    models = [CascadeSVC(n_nodes=2, max_passes=2, random_state=0).fit(X, y) for _ in range(10)]
    assert len({model.intercept_.tobytes() for model in models}) == 1
    gc.collect()
    deadline = time.monotonic() + 30
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_fit_inside_worker_task_does_not_deadlock(distributed_svm, classification_data, client):
    futures = [
        client.submit(clone(distributed_svm).fit, *classification_data, pure=False)
        for _ in range(2)
    ]
    assert all(future.result(timeout=100).score(*classification_data) > 0.8 for future in futures)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_model_is_sent_once_for_all_chunks(client):
    X = np.random.default_rng(0).normal(size=(400, 4000))
    model = SVC().fit(X, np.arange(400) % 2)
    assert len(pickle.dumps(model)) > 12e6
    labels = model.predict(da.zeros((200, 4000), chunks=(1, -1)))
    assert len(pickle.dumps(labels.dask)) < 1e6
    assert labels.compute().tolist() == [model.predict(np.zeros((1, 4000)))[0]] * 200


def test_model_fitted_on_cluster_predicts_in_new_process(classification_data, client, tmp_path):
    model = CascadeSVC(n_nodes=2, random_state=0).fit(*classification_data)
    (tmp_path / "model").write_bytes(pickle.dumps((model, classification_data)))
    code = "import pickle; m, data = pickle.load(open('model', 'rb')); print(m.score(*data))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(output) == model.score(*classification_data)
