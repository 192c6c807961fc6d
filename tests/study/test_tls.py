import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security

from stackcade.study import tls


def create_tls_pair(security):
    """Return the server and client sockets of a TLS connection."""
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    client_context = security.get_connection_args("worker")["ssl_context"]
    server_socket, client_socket = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        client_future = pool.submit(client_context.wrap_socket, client_socket)
        return server_context.wrap_socket(server_socket, server_side=True), client_future.result()


def test_broken_connection_leaves_the_others_open(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    tls.dask_setup()
    security = Security.temporary()
    (broken, closed_peer), (healthy, healthy_peer) = (
        create_tls_pair(security),
        create_tls_pair(security),
    )
    with broken, healthy, healthy_peer:
        closed_peer.close()
        with pytest.raises(OSError):
            broken.send(b"lost")
        healthy.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
