"""`stackcade svm-train` against LIBSVM's, as whole processes.

The data is Covertype, with its 7 classes and all 54 columns scaled to [0, 1].
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.harness.datasets import COVERTYPE_54, PublicData, load_config
from benchmarks.harness.results import group_rows
from benchmarks.harness.suite import MissingRequirementError, Row, RunContext, Suite
from benchmarks.harness.timing import time_call
from benchmarks.reporting.markdown import format_table
from stackcade.svm.interop.svmlight_format import write_svmlight_rows

TRAIN_ROW_COUNTS = (100_000,)
# The command and the repeat count of each program. LIBSVM is too slow to repeat.
PROGRAMS = {
    "stackcade": ([sys.executable, "-c", "from stackcade.cli import app; app()", "svm-train"], 3),
    "libsvm": (["svm-train"], 1),
}


def write_data_files(context: RunContext, row_count: int) -> Path:
    """Write Covertype as the svmlight files `train` and `test`, and return their directory.

    `train` has `row_count` rows. Values are rounded as `svm-scale` rounds them.
    """
    train_fraction = 1 - load_config("datasets")["datasets"][COVERTYPE_54]["test_share"]
    data = PublicData(COVERTYPE_54, round(row_count / train_fraction)).load()
    (directory := context.directory / str(row_count)).mkdir()
    for name, (X, y) in ("train", data[:2]), ("test", data[2:]):
        one_based = sp.csr_array(np.c_[np.zeros(len(X)), X.round(6)])
        with (directory / name).open("w") as file:
            write_svmlight_rows(file, y[:, None], one_based)
    return directory


def measure_program(program: str, row_count: int, context: RunContext) -> list[Row]:
    """Time `program` with its default options, and score its model with LIBSVM's `svm-predict`."""
    if not shutil.which("svm-predict"):
        raise MissingRequirementError("it needs LIBSVM's programs, such as Debian's libsvm-tools.")
    directory = context.get_shared(write_data_files, row_count)
    run_command = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    command, repeat_count = PROGRAMS[program]
    train = partial(run_command, [*command, directory / "train", directory / "model"])

    def time_training() -> tuple[float, float]:
        cpu_seconds, (seconds, _) = time_call(partial(time_call, train), _get_child_cpu_seconds)
        return seconds, cpu_seconds

    seconds, cpu_seconds = min(time_training() for _ in range(repeat_count))
    run_command(["svm-predict", "-q", *(directory / name for name in ("test", "model", "labels"))])
    labels = np.loadtxt(directory / "labels", dtype=int)
    row = {"program": program, "rows": row_count, "seconds": seconds, "cpu_seconds": cpu_seconds}
    row["accuracy"] = np.mean(labels == np.loadtxt(directory / "test", usecols=0))
    return [row | {"labels": "".join(map(str, labels))}]  # Each label is one digit.


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def render_blocks(rows: list[Row]) -> dict[str, str]:
    """Tabulate each run. Speedup and agreement are relative to the last program, LIBSVM."""
    lines = [
        (
            f"{row['rows']:,}",
            row["program"],
            f"{row['seconds']:.2f} s",
            f"{row['cpu_seconds']:.2f} s",
            f"{group[-1]['seconds'] / row['seconds']:.1f}×",
            f"{row['accuracy']:.2%}",
            f"{np.mean(np.array([*row['labels']]) == np.array([*group[-1]['labels']])):.2%}",
        )
        for group in group_rows(rows, "rows").values()
        for row in group
    ]
    header = "Rows", "Program", "Time", "CPU time", "Speedup", "Accuracy", "Same labels"
    return {"svm-train": format_table(header, lines)}


def build_suite() -> Suite:
    cases = {
        f"libsvm-cli/{program}/{row_count}": partial(measure_program, program, row_count)
        for row_count in TRAIN_ROW_COUNTS
        for program in PROGRAMS
    }
    return Suite("libsvm-cli", cases, render_blocks=render_blocks)
