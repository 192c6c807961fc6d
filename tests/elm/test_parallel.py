"""Threads, Dask collections and clusters."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import stackcade as sc
from stackcade.elm.base import BaseELM
from stackcade.elm.linalg.ridge import NormalEquations

# Partitioning changes the order of float32 sums, and so each score by up to this much.
TOLERANCE = 1e-3
for_dask_methods = pytest.mark.parametrize("method", ["relm", "fdsn"], indirect=True)


def to_dask_arrays(*arrays, chunk_size=1700):
    return [da.from_array(array, chunks=(chunk_size, 5)[: array.ndim]) for array in arrays]


def assert_same_scores(model, other, X):
    assert_allclose(model.decision_function(X), other.decision_function(X), atol=TOLERANCE)


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


def test_model_is_independent_of_thread_count(make_classifier, classification_data):
    serial, parallel = (
        make_classifier(n_hidden=120, n_jobs=n).fit(*classification_data) for n in (1, 2)
    )
    assert_array_equal(
        serial.decision_function(classification_data[0]),
        parallel.decision_function(classification_data[0]),
    )


@for_dask_methods
@pytest.mark.parametrize("init", ["data", "uniform"])
def test_dask_array_gives_in_memory_model(make_classifier, classification_data, init):
    order = np.argsort(classification_data[1])[
        1200:
    ]  # Sorted and imbalanced, so blocks lack classes.
    X, y, weight = classification_data[0][order], classification_data[1][order], order % 3
    params = {"init": init, "class_weight": "balanced"}
    model = make_classifier(**params).fit(*to_dask_arrays(X, y, weight))
    assert_same_scores(model, make_classifier(**params).fit(X, y, weight), X)
    scores, labels = model.decision_function(*to_dask_arrays(X)), model.predict(*to_dask_arrays(X))
    assert isinstance(labels, da.Array)
    assert_allclose(scores.compute(), model.decision_function(X), atol=TOLERANCE)
    assert_array_equal(labels.compute(), scores.compute().argmax(axis=1))


@pytest.mark.parametrize("make_regressor", ["relm", "fdsn"], indirect=True)
@pytest.mark.parametrize("columns", [0, slice(None)])
def test_dask_regression_matches_in_memory_model(make_regressor, regression_data, columns):
    X, Y = regression_data[0], regression_data[1][:, columns]
    predicted = make_regressor().fit(*to_dask_arrays(X, Y)).predict(*to_dask_arrays(X)).compute()
    assert np.all(
        abs(predicted - make_regressor().fit(X, Y).predict(X)) < TOLERANCE * Y.std(axis=0)
    )


@for_dask_methods
def test_dask_fit_with_fewer_rows_than_nodes_matches_in_memory_model(
    make_classifier, classification_data
):
    X, y = classification_data[0][:20], classification_data[1][:20]
    assert_same_scores(
        make_classifier().fit(*to_dask_arrays(X, y, chunk_size=3)), make_classifier().fit(X, y), X
    )


@for_dask_methods
def test_dask_frame_with_empty_partitions_matches_in_memory_model(
    make_classifier, classification_data
):
    frame = (
        pd.DataFrame(classification_data[0])
        .add_prefix("x")
        .assign(y=np.array([*"abcd"])[classification_data[1]])
    )
    frame["keep"] = (frame.index > 2500) & (frame.x0 > -0.3)
    columns = list(frame.columns[:12])
    dask_frame = dd.from_pandas(frame, npartitions=6)
    dask_frame, frame = dask_frame[dask_frame.keep], frame[frame.keep]
    model = make_classifier().fit(dask_frame[columns], dask_frame.y)
    assert_same_scores(model, make_classifier().fit(frame[columns], frame.y), frame[columns])
    assert_array_equal(model.predict(dask_frame[columns]).compute(), model.predict(frame[columns]))


def test_early_stopping_holds_out_the_same_rows_under_dask(classification_data):
    model = sc.FDSNClassifier(40, 5, early_stopping=True, random_state=0)
    errors = model.fit(*classification_data).validation_errors_
    assert_allclose(
        model.fit(*to_dask_arrays(*classification_data)).validation_errors_, errors, rtol=TOLERANCE
    )


@pytest.mark.parametrize("method", ["dsn", "selm"], indirect=True)
def test_dsn_and_stacked_elm_reject_dask_input(make_classifier, classification_data):
    message = f"{type(make_classifier()).__name__} does not take Dask"
    with pytest.raises(TypeError, match=message):
        make_classifier().fit(*to_dask_arrays(*classification_data))
    with pytest.raises(TypeError, match=message):
        make_classifier().fit(*classification_data).predict(*to_dask_arrays(classification_data[0]))


@pytest.mark.end_to_end
def test_repeated_cluster_fits_release_all_tasks(client, classification_data):
    X, y = classification_data[0][:400], classification_data[1][:400]
    model = sc.FDSNClassifier(10, 2, C=1.0, init="uniform", random_state=0)
    expected = model.fit(X, y).decision_function(X)
    for _ in range(30):
        assert_allclose(
            model.fit(*to_dask_arrays(X, y, chunk_size=200)).decision_function(X),
            expected,
            atol=1e-9,
        )
    for _ in range(600):  # The scheduler releases results asynchronously.
        if not client.cluster.scheduler.tasks:
            break
        time.sleep(0.1)
    assert not client.cluster.scheduler.tasks


def test_worker_loss_between_modules_does_not_change_model(
    client, classification_data, monkeypatch
):
    model = sc.FDSNClassifier(40, 4, random_state=0)
    expected = model.fit(*to_dask_arrays(*classification_data)).decision_function(
        classification_data[0]
    )

    def close_fullest_worker(_, message):
        if message.startswith("module 2"):
            worker = max(client.cluster.workers.values(), key=lambda worker: len(worker.data))
            client.sync(worker.close)

    monkeypatch.setattr(BaseELM, "_log_message", close_fullest_worker)
    assert_array_equal(
        model.fit(*to_dask_arrays(*classification_data)).decision_function(classification_data[0]),
        expected,
    )
    assert len(client.nthreads()) == 1


def test_large_model_is_not_copied_into_each_task(client):
    X = np.random.default_rng(0).random((20, 12_500))
    model = sc.ELMClassifier(500, C=1.0, init="scaled").fit(X, np.arange(20) % 2)
    assert 8 * model.n_parameters_ > 50e6
    with warnings.catch_warnings(action="error", category=UserWarning):
        labels = model.predict(da.ones((200, 12_500), chunks=(1, -1))).compute()
    assert_array_equal(labels, model.predict(np.ones((1, 12_500))).repeat(200))


def test_fit_inside_task_on_single_threaded_worker_completes(client, classification_data):
    model = sc.FDSNClassifier(40, 2, random_state=0)
    task_model = client.submit(lambda: model.fit(*to_dask_arrays(*classification_data))).result(
        timeout=60
    )
    assert_same_scores(task_model, model.fit(*classification_data), classification_data[0])


@pytest.mark.end_to_end
def test_cluster_model_predicts_in_new_process_without_cache_directory(client, classification_data):
    X, y = classification_data
    model = sc.FDSNClassifier(40, 2).fit(*to_dask_arrays(X, y))
    stored = pickle.dumps((model, X))
    client.close()
    code = "import pickle, sys; m, X = pickle.load(sys.stdin.buffer); print(m.predict(X).tolist())"
    # This locator matches no file, which emulates having no writable cache directory.
    no_cache = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    output = subprocess.check_output([sys.executable, "-c", code], input=stored, env=no_cache)
    assert output.decode().strip() == str(model.predict(X).tolist())


@pytest.mark.end_to_end
def test_parallel_grid_search_matches_serial_search(classification_data):
    model = sc.FDSNClassifier(120, 2, random_state=0)
    serial, parallel = (
        GridSearchCV(model, {"C": [0.01, 10]}, cv=2, n_jobs=n).fit(*classification_data).cv_results_
        for n in (1, -1)
    )
    assert_array_equal(serial["mean_test_score"], parallel["mean_test_score"])


def test_keyboard_interrupt_stops_threads_and_next_fit_succeeds(
    classification_data, monkeypatch, request
):
    X, y = np.tile(classification_data[0], (20, 1)), np.tile(classification_data[1], 20)
    sum_tile, started, signal_lock = NormalEquations.from_tile, [], threading.Lock()

    def interrupt_sixth_tile(*arguments):
        started.append(1)
        if len(started) >= 6 and signal_lock.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return sum_tile(*arguments)

    # A shell starts background jobs with SIGINT ignored.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = sc.FDSNClassifier(n_jobs=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NormalEquations, "from_tile", interrupt_sixth_tile)
        model.fit(X, y)
    assert len(started) < 20  # Of 46 tiles in each module.
    for thread in threading.enumerate():
        if thread.name.startswith("stackcade") and thread.is_alive():
            thread.join(30)
            assert not thread.is_alive()
    assert model.fit(*classification_data).score(*classification_data) > 0.8


def test_verbose_reports_each_module_and_the_default_is_silent(classification_data, capsys):
    sc.FDSNClassifier(20, 2).fit(*classification_data)
    sc.FDSNClassifier(20, 2, verbose=True).fit(*classification_data)
    assert capsys.readouterr().out.splitlines() == [
        "[FDSNClassifier] fitting 6,000 rows",
        "[FDSNClassifier] module 1 of 2 done",
        "[FDSNClassifier] module 2 of 2 done",
    ]


@pytest.mark.parametrize(
    ("estimator_class", "read_count"), [(sc.ELMClassifier, 2), (sc.ELMRegressor, 2)]
)
def test_fit_reads_each_partition_a_fixed_number_of_times(estimator_class, read_count):
    X, reads = np.random.default_rng(0).normal(size=(3000, 5)), []

    def record_read(block):
        reads.append(len(block))
        return block

    blocks = da.from_array(X, (1000, -1)).map_blocks(record_read, meta=X[:0], name="read")
    estimator_class(n_hidden=20, C=1.0, random_state=0).fit(blocks, (X[:, 0] > 0).astype(int))
    assert sum(reads) == read_count * len(X)


def test_responses_in_uneven_partitions_are_scaled_as_in_memory():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, 3)), rng.random(300)
    y = np.column_stack([1e9 + np.sort(X[:, 0]), np.full(300, 0.1)])
    blocks = da.from_array(X, ((0, 1, 200, 99), -1))
    encoding = sc.ELMRegressor(n_hidden=10).fit(blocks, y, weight).coding_
    assert_allclose(encoding.mean, np.average(y, axis=0, weights=weight), rtol=1e-14)
    deviation = np.cov(y[:, 0], aweights=weight, ddof=0) ** 0.5
    assert_allclose(encoding.unit, [deviation, 1], rtol=1e-6)
