"""The location of the Snakefile, the workflow and its config files."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has these files inside the package, and a checkout has them at its root.
PROJECT_DIRECTORY = (
    _PACKAGE_DIRECTORY / "project"
    if (_PACKAGE_DIRECTORY / "project").is_dir()
    else _PACKAGE_DIRECTORY.parents[1]
)
