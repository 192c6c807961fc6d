"""The results table of all suites, and the metadata that each of its rows carries."""

import json
import os
import time
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info

from benchmarks.harness.suite import Row
from benchmarks.harness.timing import measure_best_seconds
from stackcade.parallel.thread_limits import count_available_cores
from stackcade.study.provenance import get_code_revision, get_processor_name
from stackcade.utils.atomic_write import write_file_atomically

METADATA_PREFIX = "setting: "
LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "scikit-learn-intelex", "hpelm")
# Cached, so that the docs which one suite updates don't mark the next one's commit as dirty.
_get_initial_revision = cache(get_code_revision)


class ResultsTable:
    """Rows by case, stored at `path` as JSON Lines, or only in memory if `path` is None."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text("utf-8").splitlines() if path and path.exists() else []
        self._rows_by_case = group_rows(map(json.loads, lines))

    def __contains__(self, case_name: str) -> bool:
        return case_name in self._rows_by_case

    def get_rows(self, case_names: Iterable[str]) -> list[Row]:
        return [row for name in case_names for row in self._rows_by_case.get(name, ())]

    def save_case(self, case_name: str, rows: list[Row]) -> None:
        """Replace the rows of a case, and rewrite the file, so that an interrupted run resumes."""
        self._rows_by_case[case_name] = [{"case": case_name} | row for row in rows]
        if self._path:
            all_rows = self.get_rows(self._rows_by_case)
            lines = (json.dumps(row, default=np.generic.item) + "\n" for row in all_rows)
            write_file_atomically(self._path, "".join(lines))


def group_rows(rows: Iterable[Row], column: str = "case") -> dict[str, list[Row]]:
    """Group `rows` by their value in `column`, in the order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


@cache
def measure_gemm_flops(size: int = 3000) -> float:
    """Return the FLOP/s of a float32 matrix product, which shows the machine's current speed."""
    A, B = np.random.default_rng(0).random((2, size, size), dtype=np.float32)
    return 2 * size**3 / measure_best_seconds(lambda: A @ B, 5)


def collect_metadata(limit_seconds: float | None) -> Row:
    """Return the metadata columns of a result row, which describe the machine, software and run."""
    versions = {package.name: package.version for package in distributions()}
    blas_kernels = {
        f"{library['internal_api']} {library.get('architecture')}"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    metadata = {
        "Processor": f"{get_processor_name()}, {count_available_cores()} cores",
        "BLAS kernel": ", ".join(sorted(blas_kernels)),
        "`OPENBLAS_CORETYPE`": os.environ.get("OPENBLAS_CORETYPE", "not set"),
        "GEMM in float32": f"{measure_gemm_flops() / 1e9:.0f} GFLOP/s",
        "Libraries": ", ".join(
            f"{name} {versions[name]}" for name in LIBRARIES if name in versions
        ),
        "Commit": _get_initial_revision(),
        "Date": time.strftime("%Y-%m-%d"),
        "`--limit`": f"{limit_seconds:g} s" if limit_seconds else "not set",
    }
    return {METADATA_PREFIX + key: value for key, value in metadata.items()}


def summarize_metadata(rows: Iterable[Row]) -> dict[str, str]:
    """Return the distinct values of each metadata column of `rows`, joined by semicolons."""
    table = pd.DataFrame(rows).filter(like=METADATA_PREFIX)
    return {key.removeprefix(METADATA_PREFIX): "; ".join(table[key].unique()) for key in table}


def write_csv(rows: list[Row], path: Path) -> None:
    """Write `rows`, with the metadata columns last."""
    table = pd.DataFrame(rows)
    table = table[sorted(table, key=lambda column: column.startswith(METADATA_PREFIX))]
    write_file_atomically(path, table.to_csv(index=False, float_format="%.10g"))


def read_csv(path: Path) -> list[Row]:
    """Return the rows that `write_csv` wrote, without their empty cells."""
    table = pd.read_csv(path, dtype={"test_rows": "Int64", f"{METADATA_PREFIX}Commit": str})
    return [
        {column: value for column, value in row.items() if pd.notna(value)}
        for row in table.to_dict("records")
    ]


def merge_published_rows(
    rows: list[Row], published_rows: list[Row], case_names: Iterable[str]
) -> list[Row]:
    """Return `rows` plus the `published_rows` of the other cases in `case_names`.

    If the merged rows would come from different processor types, return only `rows`.
    """
    rows_by_case = group_rows(published_rows) | group_rows(rows)
    merged_rows = [row for name in case_names for row in rows_by_case.get(name, ())]
    # Different processors can have the same name, but BLAS selects its kernel by instruction set.
    processors = {
        (row[f"{METADATA_PREFIX}Processor"], row[f"{METADATA_PREFIX}BLAS kernel"])
        for row in merged_rows
    }
    return merged_rows if len(processors) == 1 else rows
