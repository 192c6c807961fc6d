"""A workaround that stops one broken TLS connection from closing all the others.

After a write to a closed connection, Python leaves the error in OpenSSL's per-thread queue. Every
other connection then reports it (github.com/python/cpython/issues/148594), so a scheduler drops
healthy workers. Dask can load this module as a preload.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _clear_ssl_errors_on_failure(method: Callable) -> Callable:
    def call_method(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            if not isinstance(error, ssl.SSLWantReadError | ssl.SSLWantWriteError):
                # `ssl` has no function to clear the queue, but a failed `set_ciphers` clears it.
                with suppress(ssl.SSLError):
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            raise

    return call_method


class _ErrorClearingSSLSocket(ssl.SSLSocket):
    read = _clear_ssl_errors_on_failure(ssl.SSLSocket.read)
    send = _clear_ssl_errors_on_failure(ssl.SSLSocket.send)
    do_handshake = _clear_ssl_errors_on_failure(ssl.SSLSocket.do_handshake)


def dask_setup(_server: object = None) -> None:
    """Make this process clear OpenSSL's error queue after a TLS connection fails.

    A stale error would otherwise close its other connections. Dask calls this function on preload.
    """
    ssl.SSLContext.sslsocket_class = _ErrorClearingSSLSocket
