"""Runs the cases of a suite, and saves each result as it arrives."""

import sys
import tempfile
import traceback
from pathlib import Path
from subprocess import CalledProcessError

from joblib import Parallel, delayed

from benchmarks.harness.results import ResultsTable, collect_metadata
from benchmarks.harness.suite import MissingRequirementError, Row, RunContext, Suite
from benchmarks.harness.timing import time_call


def run_cases(
    suite: Suite, names: list[str], table: ResultsTable, limit: float | None, only_ours: bool
) -> bool:
    """Measure the cases `names` into `table`, and return whether none of them failed.

    `limit` is the time limit in seconds. A case that fails or is skipped doesn't stop the others.
    """
    if not names:
        return True
    metadata, has_succeeded = collect_metadata(limit), True
    with tempfile.TemporaryDirectory() as directory:
        context = RunContext(limit, only_ours, Path(directory))
        with context.exit_stack:
            if suite.is_parallel:
                jobs = (delayed(_run_case)(suite, name, context) for name in names)
                outcomes = Parallel(n_jobs=-1, return_as="generator_unordered")(jobs)
            else:
                outcomes = (_run_case(suite, name, context) for name in names)
            for name, rows, has_failed in outcomes:
                has_succeeded &= not has_failed
                if rows:
                    table.save_case(name, [row | metadata for row in rows])
    return has_succeeded


def _run_case(suite: Suite, name: str, context: RunContext) -> tuple[str, list[Row], bool]:
    """Run the case `name` of `suite`, and return `name`, the case's rows, and whether it failed."""
    try:
        seconds, rows = time_call(lambda: list(suite.cases[name](context)))
    except MissingRequirementError as error:
        print(f"Skipped {name}: {error}", flush=True)
        return name, [], False
    except Exception as error:
        stderr = isinstance(error, CalledProcessError) and error.stderr
        details = stderr.decode()[-2000:] if stderr else traceback.format_exc()
        print(f"{name} failed:\n{details}", file=sys.stderr, flush=True)
        return name, [], True
    print(f"{name} took {seconds:.1f} s", flush=True)
    return name, rows, False
