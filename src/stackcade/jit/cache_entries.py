"""The files of the compilation cache: one self-validating file per signature and processor type.

Numba's own format has an index that maps keys to numbered data files. Two processes that save
different keys at once can choose the same number, and a failed write can leave the index pointing
at stale code. Here the file name is derived from the key and each write is atomic, so any number
of machines can share a directory without locks.
"""

import os
import pickle
import stat
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba

from stackcade.jit.intrinsics import caching

_DIGEST_SIZE = sha256().digest_size


class CacheEntries:
    """Store one function's overloads, in place of Numba's `IndexDataCacheFile`.

    A file holds a SHA-256 digest followed by the pickled key and code. The digest also covers
    Numba's version and `source_stamp`, so stale and corrupt files fail the same check.
    """

    def __init__(self, path_prefix: Path, source_path: Path, source_stamp: object) -> None:
        self._path_prefix, self._source_path = path_prefix, source_path
        self._version = repr((numba.__version__, source_stamp)).encode()

    def load(self, key: tuple) -> Any:
        """Return the code saved under `key`, or None if it is absent, invalid or untrusted."""
        with suppress(OSError), self._get_path(key).open("rb") as file:
            if not self._is_trusted(os.fstat(file.fileno())):
                return None
            digest, payload = file.read(_DIGEST_SIZE), file.read()
            if digest == self._compute_digest(payload):
                saved_key, code = pickle.loads(payload)
                return code if saved_key == key else None
        return None

    def save(self, key: tuple, code: Any) -> None:
        """Create or replace the file for `key`, with write permission for its owner only."""
        path, payload = self._get_path(key), caching.dumps((key, code))
        # `use_atomic_path` would follow a symbolic link and keep the replaced file's permissions.
        temporary_path = path.with_suffix(f".{uuid4().hex[:16]}.tmp")
        try:
            with open(temporary_path, "xb", opener=partial(os.open, mode=0o644)) as file:
                file.write(self._compute_digest(payload) + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _get_path(self, key: tuple) -> Path:
        return Path(f"{self._path_prefix}.{sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _compute_digest(self, payload: bytes) -> bytes:
        return sha256(self._version + payload).digest()

    def _is_trusted(self, entry: os.stat_result) -> bool:
        """Return whether only trusted users can write the cache file `entry`.

        They are the current user, root, and anyone who can edit the function's source. A cache
        entry contains machine code, so loading it is equivalent to running the source.
        """
        if os.name != "posix":
            return True
        source = self._source_path.stat()
        extra_write_bits = entry.st_mode & ~source.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        return entry.st_uid in (os.geteuid(), source.st_uid, 0) and not extra_write_bits
