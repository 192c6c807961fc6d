"""The interface between a suite and the harness."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

# One row of the results table, with scalar values. The harness adds "case" and the metadata.
type Row = dict[str, Any]


class MissingRequirementError(Exception):
    """Skips a case. The message says how to supply the missing data set, program or device."""


def match_case(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a glob in `patterns` matches `name`, or a prefix of `name` up to a slash."""
    return any(fnmatchcase(f"{name}/", f"{pattern}/*") for pattern in patterns)


def filter_rows(rows: Iterable[Row], *patterns: str) -> list[Row]:
    return [row for row in rows if match_case(row["case"], patterns)]


@dataclass
class RunContext:
    """The options and resources that the cases of one suite share during a run.

    `directory` is temporary, and `exit_stack` is closed after the last case.
    """

    limit_seconds: float | None
    only_ours: bool
    directory: Path
    exit_stack: ExitStack = field(default_factory=ExitStack)
    _shared_objects: dict[tuple, Any] = field(default_factory=dict)

    def get_shared[T](self, factory: Callable[..., T], *arguments: Any) -> T:
        """Return `factory(self, *arguments)`, cached so that it is computed only once per run."""
        if (key := (factory, *arguments)) not in self._shared_objects:
            self._shared_objects[key] = factory(self, *arguments)
        return self._shared_objects[key]


@dataclass(frozen=True)
class Suite:
    """A set of cases, and the parts of the docs that show their results.

    name: selects all of the cases on the command line.
    cases: maps a globally unique name, with slashes between its levels, to the function that
        measures the case and returns its rows. Cases run in this order.
    page: the file in docs/ that has the blocks. Without one, the blocks are only printed.
    render_blocks: maps the suite's rows to the Markdown of each block, by the block's name.
    files: maps a path relative to docs/ to the function that writes it from the suite's rows.
    published_csv: a file in docs/ that gets all rows, and from which --update reads them.
    limit_seconds: the default of `RunContext.limit_seconds`.
    long_cases: patterns of the cases that --short excludes.
    optional_cases: patterns of the cases without which the docs can still be updated.
    renders_partial_results: whether `render_blocks` accepts any subset of the cases.
    is_parallel: whether cases run concurrently, in a process for each core. Such cases must
        use one thread, and measure CPU time.
    """

    name: str
    cases: Mapping[str, Callable[[RunContext], Iterable[Row]]]
    page: str | None = None
    render_blocks: Callable[[list[Row]], dict[str, str]] = lambda rows: {}
    files: Mapping[str, Callable[[list[Row], Path], None]] = field(default_factory=dict)
    published_csv: str | None = None
    limit_seconds: float | None = None
    long_cases: Sequence[str] = ()
    optional_cases: Sequence[str] = ()
    renders_partial_results: bool = False
    is_parallel: bool = False

    def find_cases(self, patterns: Sequence[str]) -> list[str]:
        return [name for name in self.cases if self.name in patterns or match_case(name, patterns)]

    def is_selected(self, patterns: Sequence[str]) -> bool:
        return self.name in patterns or bool(self.find_cases(patterns))
