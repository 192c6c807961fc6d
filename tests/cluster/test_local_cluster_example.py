"""The local cluster example of docs/clusters.md."""

import re
import ssl
from functools import partial
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import dask
import distributed
import pytest


def test_documented_local_cluster_requires_credentials(project_directory, monkeypatch):
    blocks = (project_directory / "docs/clusters.md").read_text("utf-8").split("```")
    (example,) = (block for block in blocks if re.match(r"python\n.*LocalCluster\(", block, re.S))
    # Workers in this process start faster, and the preload changes the `ssl` module.
    threaded_cluster = partial(distributed.LocalCluster, processes=False)
    monkeypatch.setattr(distributed, "LocalCluster", threaded_cluster)
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLContext.sslsocket_class)
    checked_addresses = []

    def check_cluster():
        cluster = distributed.default_client().cluster
        for server in [cluster.scheduler, *cluster.workers.values()]:
            assert server.address.startswith("tls://127.0.0.1:")
            assert server.security.get_listen_args("worker")["ssl_context"].verify_mode == (
                ssl.CERT_REQUIRED
            )
            status_page = f"http://127.0.0.1:{server.http_server.port}/health"
            with pytest.raises(HTTPError, match="404"):
                build_opener(ProxyHandler({})).open(status_page, timeout=10)
            checked_addresses.append(server.address)

    namespace = {"__name__": "__main__", "dask": dask, "Client": distributed.Client}
    routes = [f"distributed.{role}.http.routes" for role in ("scheduler", "worker")]
    with dask.config.set({key: dask.config.get(key) for key in routes}):
        exec(example.removeprefix("python"), namespace | {"fit_and_predict": check_cluster})
    assert len(checked_addresses) == 3
