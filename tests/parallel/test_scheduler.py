"""Uploading values to a Dask cluster."""

import pytest
from distributed import Client

from stackcade.parallel.scheduler import submit_values


@pytest.mark.parametrize("values", [["a"], ["a", "b", "c", "d"]])
def test_submitted_values_are_distributed_and_survive_loss_of_all_workers(values, cluster):
    with Client(cluster) as client:
        tasks = submit_values(values)
        assert [client.compute(task).result(timeout=20) for task in tasks] == values
        addresses_by_key = client.who_has()
        assert len({addresses_by_key[task.key][0] for task in tasks}) == min(len(values), 2)

        for worker in list(cluster.workers.values()):
            cluster.sync(worker.close)
        cluster.workers.clear()
        cluster.sync(cluster._correct_state)
        assert [client.compute(task).result(timeout=20) for task in tasks] == values
