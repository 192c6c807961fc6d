"""The `--out` directory, which may also contain the user's own files."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stackcade.exceptions import InputError
from stackcade.utils.atomic_write import use_atomic_path, write_file_atomically

# All possible outputs. A comparison writes those that apply to its task.
OUTPUT_FILE_PATHS = (
    "index.html",
    "trials.csv",
    "model.skops",
    *(
        f"figures/{name}.{extension}"
        for name in ("accuracy-against-time", "residuals")
        for extension in ("svg", "pdf")
    ),
    *(
        f"tables/{name}.{extension}"
        for name in (
            "ranking",
            "methods",
            "classes",
            "confusion",
            "errors",
            "importance",
            "columns",
        )
        for extension in ("csv", "tex")
    ),
)


class OutputDirectory:
    """The destination of a comparison's report, and the parent of its work directory.

    An existing output is replaced only if its SHA-256 digest is in the manifest of files that
    earlier comparisons wrote.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state_directory = path / ".stackcade"
        self._manifest_path = self._state_directory / "written.json"

    def validate_output_paths(self) -> None:
        """Raise `InputError` if publishing would overwrite a foreign or modified file.

        That is any file whose digest is not in the manifest of earlier comparisons' outputs.
        """
        known_digests = self._read_manifest_digests()
        for name in OUTPUT_FILE_PATHS:
            path = self.path / name
            if path.parent.is_file():
                raise InputError(f"{path.parent} is a file, not a directory. Choose another --out.")
            if path.exists() and not (
                path.is_file() and _compute_file_digest(path) in known_digests
            ):
                raise InputError(
                    f"{path} already exists, and was modified or not written by stackcade. Move "
                    "it, or choose another --out."
                )

    @contextmanager
    def open_work_directory(self, digest: str) -> Iterator[Path]:
        """Lock and yield the work directory for the table whose hash is `digest`.

        The work directories of other tables are removed.
        """
        work_directory = self._state_directory / f"work-{digest[:16]}"
        # The directory has a copy of the user's table, which may be private.
        self._state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):  # File systems such as FAT have no modes.
            self._state_directory.chmod(0o700)
        write_file_atomically(self._state_directory / ".gitignore", "*\n")
        # Unlike Snakemake's lock, this one is released when the process exits for any reason.
        try:
            lock = FileLock(self._state_directory / "lock").acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"Another comparison is running in {self.path}. If it crashed on another machine, "
                f"delete {error.lock_file}."
            ) from None
        with lock:
            for stale_directory in set(self._state_directory.glob("work-*")) - {work_directory}:
                shutil.rmtree(stale_directory)
            work_directory.mkdir(exist_ok=True)
            yield work_directory

    def publish_report(self, report_directory: Path) -> None:
        """Copy the outputs from `report_directory`, and delete earlier outputs not found there."""
        self.validate_output_paths()
        produced_names = [name for name in OUTPUT_FILE_PATHS if (report_directory / name).exists()]
        # Add the new digests to the old ones before copying, so that every output is in the
        # manifest even after an interruption.
        digests = self._read_manifest_digests() | {
            _compute_file_digest(report_directory / name) for name in produced_names
        }
        write_file_atomically(self._manifest_path, json.dumps(sorted(digests)))
        for name in set(OUTPUT_FILE_PATHS) - set(produced_names):
            (self.path / name).unlink(missing_ok=True)
        for name in produced_names:
            (self.path / name).parent.mkdir(exist_ok=True)
            with use_atomic_path(self.path / name) as temporary_path:
                shutil.copyfile(report_directory / name, temporary_path)

    def _read_manifest_digests(self) -> set[str]:
        if not self._manifest_path.exists():
            return set()
        return set(json.loads(self._manifest_path.read_text()))


def _compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
