"""Import errors that name the extra to install when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Two distributions share the import name, and only the full one has the command line.
IS_FULL_DISTRIBUTION = Path(__file__).with_name("cli").is_dir()
DISTRIBUTION_NAME = "stackcade" if IS_FULL_DISTRIBUTION else "stackcade-estimators"


class NotInstalledError(ModuleNotFoundError):
    """An optional dependency is missing. The message says what to install."""


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Re-raise a failed import in the block as a `NotInstalledError` that names `extra`.

    `purpose` is the subject of the message, such as "Exporting to ONNX".
    """
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'{purpose} needs {error.name}: pip install "{DISTRIBUTION_NAME}[{extra}]"'
        raise NotInstalledError(message, name=error.name) from None
