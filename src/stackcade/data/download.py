"""Downloading a URL, with retries after transient errors."""

import time
from http import HTTPStatus
from http.client import IncompleteRead
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

# The socket timeout of each attempt.
TIMEOUTS_SECONDS = (8.0, 16.0, 32.0)
# The delay before the first retry, which then doubles, and the limit on a server's Retry-After.
BACKOFF_SECONDS, MAX_RETRY_AFTER_SECONDS = 1.0, 60


def download_url(url: str) -> bytes:
    """Return the content at `url`, retrying after transient errors.

    A permanent error is raised immediately, and a transient one after the last attempt.
    """
    *timeouts, last_timeout = TIMEOUTS_SECONDS
    for attempt, timeout in enumerate(timeouts):
        try:
            return _read_url(url, timeout)
        except (OSError, IncompleteRead) as error:
            if not _is_transient(error):
                raise
            time.sleep(max(BACKOFF_SECONDS * 2**attempt, _get_retry_after(error)))
    return _read_url(url, last_timeout)


def _read_url(url: str, timeout: float) -> bytes:
    with urlopen(url, timeout=timeout) as response:
        return response.read()


def _is_transient(error: Exception) -> bool:
    if isinstance(error, HTTPError):
        transient_statuses = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS
        return error.code in transient_statuses or error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
    if isinstance(error, URLError):
        # No connection was made. A DNS failure or a connect timeout suggests an offline machine.
        return isinstance(error.reason, ConnectionError)
    return True


def _get_retry_after(error: Exception) -> int:
    """Return the seconds that a Retry-After header asks for, or 0 if it is absent or a date."""
    value = error.headers.get("Retry-After", "") if isinstance(error, HTTPError) else ""
    return min(int(value), MAX_RETRY_AFTER_SECONDS) if value.isdecimal() else 0
