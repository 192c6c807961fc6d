"""A fit that loses a worker process must produce the same model."""

import os
import signal
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
from distributed import WorkerPlugin
from sklearn.base import clone
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import stackcade
from stackcade.study.execution.cluster import open_cluster

pytestmark = pytest.mark.end_to_end

X, y = make_classification(1200, 8, n_informative=5, n_classes=3, random_state=0)


@pytest.fixture(scope="module")
def client():
    restore_limit = patch("stackcade.parallel.thread_limits._process_limit", None)
    with restore_limit, threadpool_limits(), open_cluster({}, core_count=2, node_count=2) as client:
        if len(client.nthreads()) < 2:
            pytest.skip("on one core the only worker is this process")
        yield client


def fit_with_worker_failure(client, estimator, X, y, marker_path):
    class KillWorkerPlugin(WorkerPlugin):
        """Kills the first worker to start its fifth task, with the results that it holds."""

        started_count = 0

        def transition(self, key, start, finish, **_):
            self.started_count += finish == "executing"
            if self.started_count == 5 and not marker_path.exists():
                marker_path.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(2)
    client.register_plugin(KillWorkerPlugin(), name="kill-worker")
    fitted = clone(estimator).fit(X, y)
    assert marker_path.exists(), "no worker was killed"
    return fitted


def test_cascade_is_unchanged_by_worker_failure(client, tmp_path):
    cascade = stackcade.CascadeSVC(n_nodes=8, random_state=0)
    expected = clone(cascade).fit(X, y).decision_function(X)
    recovered = fit_with_worker_failure(client, cascade, X, y, tmp_path / "killed")
    np.testing.assert_array_equal(recovered.decision_function(X), expected)


def test_fdsn_on_dask_array_is_unchanged_by_worker_failure(client, tmp_path):
    network = stackcade.FDSNClassifier(n_hidden=20, n_modules=4, random_state=0)
    blocks = da.from_array(X, chunks=(300, -1)), da.from_array(y, chunks=300)
    expected = clone(network).fit(*blocks).decision_function(X)
    recovered = fit_with_worker_failure(client, network, *blocks, tmp_path / "killed")
    np.testing.assert_array_equal(recovered.decision_function(X), expected)


def test_cell_svc_is_unchanged_by_worker_failure_during_shuffle(client, tmp_path):
    class KillWorkerInShufflePlugin(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if (
                finish == "executing"
                and "_deserialize_group" in str(key)
                and not marker_path.exists()
            ):
                marker_path.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    cells, marker_path = stackcade.CellSVC(cell_size=100, random_state=0), tmp_path / "killed"
    blocks = da.from_array(X, chunks=(300, -1))
    expected = clone(cells).fit(blocks, y).decision_function(X)
    client.wait_for_workers(2)
    client.register_plugin(KillWorkerInShufflePlugin(), name="kill-worker")
    cells.fit(blocks, y)
    assert marker_path.exists(), "no worker was killed"
    np.testing.assert_array_equal(cells.decision_function(X), expected)
