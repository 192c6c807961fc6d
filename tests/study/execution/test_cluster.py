import os
import socket
import ssl

import psutil
import pytest
from distributed import Client, Security
from threadpoolctl import threadpool_info, threadpool_limits

from stackcade.parallel.thread_limits import count_available_cores
from stackcade.study.execution import cluster
from stackcade.study.execution.cluster import open_cluster


@pytest.fixture(autouse=True)
def restored_thread_limits(monkeypatch):
    monkeypatch.setattr("stackcade.parallel.thread_limits._process_limit", None)
    with threadpool_limits():
        yield


def get_listening_addresses():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    connections = [connection for process in processes for connection in process.net_connections()]
    return {
        connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN
    }


@pytest.mark.parametrize("node_count", [1, 8])
@pytest.mark.end_to_end
def test_local_cluster_respects_core_limit_binds_loopback_and_cleans_up(node_count):
    core_count, initial_addresses = min(2, count_available_cores()), get_listening_addresses()
    with open_cluster({}, core_count, node_count) as client:
        slot_count = sum(client.nthreads().values())
        thread_counts = {pool["num_threads"] for pool in client.submit(threadpool_info).result()}
        worker_pids = set(client.run(os.getpid).values()) - {os.getpid()}
        assert slot_count == min(node_count, core_count)
        assert thread_counts == {core_count // slot_count}
        assert {address.ip for address in get_listening_addresses() - initial_addresses} == {
            "127.0.0.1"
        }
    assert get_listening_addresses() <= initial_addresses
    assert not any(map(psutil.pid_exists, worker_pids))


def test_client_without_credentials_is_rejected():
    with open_cluster({}, 1) as client:
        address = client.scheduler.address
        # This context trusts the scheduler, so any rejection comes from the scheduler.
        anonymous_context = ssl.create_default_context(cadata=client.security.tls_ca_file)
        anonymous_context.check_hostname = False

        class AnonymousSecurity(Security):
            def get_connection_args(self, role):
                return {"ssl_context": anonymous_context}

        with pytest.raises(OSError):
            Client(address, security=AnonymousSecurity(), timeout=1)
        with pytest.raises(OSError):
            Client(address.replace("tls", "tcp"), timeout=1)
        with Client(address, security=client.security) as authenticated_client:
            assert authenticated_client.submit(abs, -1).result() == 1


def test_existing_cluster_is_used_and_left_running():
    with open_cluster({"tls": False}, 1) as owner:
        with open_cluster(
            {"kind": "address", "address": owner.scheduler.address}, 1
        ) as attached_client:
            assert attached_client.nthreads() == owner.nthreads()
        assert owner.submit(abs, -1).result() == 1


def test_unreachable_scheduler_error_names_the_address(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unconnected_socket.getsockname()[1]}"
        settings = {"kind": "address", "address": address}
        with pytest.raises(ConnectionError, match=address), open_cluster(settings, 1):
            pass


@pytest.mark.parametrize(("kind", "key"), [("address", "address"), ("slurm", "interface")])
def test_cluster_kind_without_its_required_setting_raises(kind, key):
    with pytest.raises(ValueError, match=f"cluster.{key}"), open_cluster({"kind": kind}, 1):
        pass
