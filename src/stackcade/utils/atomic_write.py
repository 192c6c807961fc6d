"""Atomic file writes: a reader sees either the previous content or the complete new content."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def use_atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block exits without an exception.

    It is in the same directory and has the same suffixes, from which libraries infer the format.
    """
    path = Path(path).resolve()
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        _sync_and_replace_path(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: str | Path, content: str | bytes) -> None:
    """Write `content` to `path` atomically. A string is encoded as UTF-8."""
    with use_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def use_staging_directory(directory: str | Path) -> Iterator[Path]:
    """Yield an empty staging directory, and move its entries into `directory` on success.

    Each file or subdirectory replaces the entry of the same name. Other entries are kept.
    """
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory) as staging_directory:
        yield Path(staging_directory)
        for temporary_path in sorted(Path(staging_directory).iterdir()):
            if temporary_path.is_dir() and (directory / temporary_path.name).exists():
                (directory / temporary_path.name).rename(f"{temporary_path}.old")
            _sync_and_replace_path(temporary_path, directory / temporary_path.name)


def _sync_and_replace_path(temporary_path: Path, path: Path) -> None:
    for file_path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
        with file_path.open("rb+") as file:
            # Without this, a power failure could persist the rename but not the content.
            os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, temporary_path)
    temporary_path.replace(path)
