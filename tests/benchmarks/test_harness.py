"""The command line, the results table, the timer and the page writer, on a mock suite."""

import time
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import pytest
from numba.core import event

from benchmarks.__main__ import main
from benchmarks.harness.cluster import enforce_timeout
from benchmarks.harness.results import ResultsTable
from benchmarks.harness.suite import MissingRequirementError, Suite
from benchmarks.harness.timing import measure_warm_seconds
from benchmarks.reporting.pages import replace_blocks
from benchmarks.suites import load_suites

STALE_PAGE = "Before\n<!-- values -->\nStale\n<!-- end -->\nAfter\n"
UPDATED_PAGE = "Before\n<!-- values -->\n\n1 2\n\n<!-- end -->\nAfter\n"


@pytest.fixture
def page_path(docs_directory):
    (path := docs_directory / "mock.md").write_text(STALE_PAGE)
    return path


@pytest.fixture
def calls():
    return []


@pytest.fixture
def suite(page_path, calls):
    def measure_value(value, context):
        calls.append(value)
        yield {"value": np.int64(value)}

    def render_blocks(rows):
        return {"values": " ".join(str(row["value"]) for row in rows)}

    cases = {f"mock/{value}": partial(measure_value, value) for value in (1, 2)}
    return Suite("mock", cases, page_path.name, render_blocks)


def test_run_resumes_and_updates_page_only_when_complete(run_benchmarks, suite, calls, page_path):
    assert run_benchmarks(suite, "mock/2") == 0
    assert page_path.read_text() == STALE_PAGE
    assert run_benchmarks(suite) == 0
    assert (calls, page_path.read_text()) == ([2, 1], UPDATED_PAGE)
    run_benchmarks(suite, "--again", "mock", "--skip=mock/1")
    assert (calls, page_path.read_text()) == ([2, 1, 2], UPDATED_PAGE)


def test_saved_rows_have_machine_and_commit(run_benchmarks, suite, results_path):
    run_benchmarks(suite)
    (row,) = ResultsTable(results_path).get_rows(["mock/1"])
    assert row["value"] == 1
    assert row["setting: Processor"]
    assert row["setting: Commit"]


def test_no_docs_prints_and_page_only_writes(run_benchmarks, suite, calls, page_path, capsys):
    run_benchmarks(suite, "mock", "--no-docs")
    assert "\n1 2\n" in capsys.readouterr().out
    assert page_path.read_text() == STALE_PAGE
    run_benchmarks(suite, "mock", "--page-only", "--again")
    assert (calls, page_path.read_text()) == ([1, 2], UPDATED_PAGE)


@pytest.mark.parametrize(
    ("error", "exit_status", "message"),
    [
        (ZeroDivisionError("cause"), 1, "ZeroDivisionError: cause"),
        (MissingRequirementError("cause"), 0, "Skipped mock/1: cause"),
    ],
)
def test_failed_or_skipped_case_is_retried_and_others_are_kept(
    run_benchmarks, suite, calls, page_path, capsys, error, exit_status, message
):
    def raise_error(context):
        raise error

    broken_suite = replace(suite, cases=suite.cases | {"mock/1": raise_error})
    assert run_benchmarks(broken_suite) == exit_status
    assert message in "".join(capsys.readouterr())
    assert page_path.read_text() == STALE_PAGE
    assert run_benchmarks(suite) == 0
    assert (calls, page_path.read_text()) == ([2, 1], UPDATED_PAGE)


def test_parallel_suite_renders_rows_in_case_order(run_benchmarks, suite, page_path):
    with joblib.parallel_config("threading"):
        assert run_benchmarks(replace(suite, is_parallel=True)) == 0
    assert page_path.read_text() == UPDATED_PAGE


def test_cases_are_selected_by_prefix_or_glob(capsys):
    main(["--list", "shapes/rows-*", "large", "--short"])
    assert capsys.readouterr().out == "shapes/rows-200\n"
    with pytest.raises(SystemExit):
        main(["svn"])
    assert "no suite or case matches 'svn'" in capsys.readouterr().err


def test_case_names_are_unique_across_suites():
    names = [name for suite in load_suites() for name in suite.cases]
    assert len(set(names)) == len(names)


def test_missing_block_is_named_in_error():
    with pytest.raises(ValueError, match="marked <!-- drift -->"):
        replace_blocks("text", {"drift": ""})


def test_timer_discards_call_that_compiled(calls):
    def run_action():
        calls.append(None)
        if len(calls) == 1:
            event.start_event("numba:compiler_lock")
            event.end_event("numba:compiler_lock")
        else:
            time.sleep(0.01)

    assert measure_warm_seconds(run_action, budget_seconds=0) >= 0.01
    assert len(calls) == 2


def test_timeout_interrupts_block():
    with pytest.raises(RuntimeError, match=r"--limit=0\.01"), enforce_timeout(0.01):
        time.sleep(10)
