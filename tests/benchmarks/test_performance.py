"""The performance suite: its workers, timeouts, tables and published results."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import stackcade
from benchmarks.harness import projection
from benchmarks.harness.datasets import EXTRA_DATA_ENV_VAR, GeneratedData, PublicData
from benchmarks.harness.estimators import ESTIMATORS, EstimatorCase
from benchmarks.harness.reference import compute_dual_objective, compute_kkt_gap
from benchmarks.harness.results import ResultsTable, merge_published_rows, read_csv
from benchmarks.harness.suite import filter_rows
from benchmarks.harness.worker_pool import compute_fit_timeout
from benchmarks.suites import performance, system_cases
from benchmarks.suites.estimator_cases import ESTIMATOR_CASES
from stackcade.parallel.thread_pool import parallel_map

pytestmark = pytest.mark.end_to_end

SUITE = performance.build_suite()
TINY_CASE = EstimatorCase(
    "elm/tiny",
    PublicData("iris"),
    ("ELMClassifier", "literal relm"),
    {"init": "uniform", "C": 1.0, "n_hidden": 20},
    compare_predictions=True,
    repeat_seconds=0.001,
)


def extend_suite(*cases):
    added_cases = {case.name: partial(performance.measure_estimators, case) for case in cases}
    return replace(SUITE, cases=SUITE.cases | added_cases)


def test_run_saves_every_estimator_and_second_run_keeps_them(run_benchmarks, results_path):
    run_benchmarks(extend_suite(TINY_CASE), "elm/tiny")
    saved_text = results_path.read_text()
    row, peer_row = ResultsTable(results_path).get_rows(["elm/tiny"])
    assert (row["agreement"], peer_row["contender"]) == (1, "literal relm")
    run_benchmarks(extend_suite(TINY_CASE), "elm/tiny")
    assert results_path.read_text() == saved_text


def test_only_ours_runs_no_peer_and_writes_no_page(run_benchmarks, docs_directory, capsys):
    cases = {"elm/tiny": extend_suite(TINY_CASE).cases["elm/tiny"]}
    page = (docs_directory / SUITE.page).read_bytes()
    run_benchmarks(replace(SUITE, cases=cases), "--only-ours", "elm/tiny")
    output = capsys.readouterr().out
    assert "ELMClassifier" in output
    assert "literal" not in output
    assert (docs_directory / SUITE.page).read_bytes() == page


def test_slow_peer_is_stopped_and_failing_peer_is_recorded(run_benchmarks, results_path):
    slow = EstimatorCase(
        "peer/slow", GeneratedData(50_000), ("scikit-learn",), repeat_seconds=0.001
    )
    failing = EstimatorCase("peer/failing", GeneratedData(50), ("scikit-learn",), {"C": -1})
    run_benchmarks(extend_suite(slow, failing), "peer", "--limit=0.05")
    stopped_row, failed_row = ResultsTable(results_path).get_rows([slow.name, failing.name])
    assert (stopped_row["stopped"], stopped_row["fit"]) == ("fit", 0.05)
    assert "'C' parameter" in failed_row["error"]


def test_system_case_saves_row_for_each_quantity(run_benchmarks, results_path, monkeypatch):
    monkeypatch.setattr(system_cases, "measure_gemm_flops", lambda: 1e11)
    measure = partial(system_cases.measure_arithmetic, size=30)
    monkeypatch.setitem(system_cases.SYSTEM_CASES, "system/arithmetic", measure)
    assert run_benchmarks(performance.build_suite(), "system/arithmetic") == 0
    rows = ResultsTable(results_path).get_rows(["system/arithmetic"])
    assert [row["value"] > 0 for row in rows] == [True] * 5


def test_projection_divides_parallel_tasks_and_keeps_serial_time(monkeypatch):
    elapsed = [0.0]
    monkeypatch.setattr(projection.time, "thread_time", lambda: sum(elapsed))

    def run_action():
        elapsed.append(3)
        parallel_map(elapsed.append, [1] * 32)
        parallel_map(lambda _: parallel_map(elapsed.append, [2] * 16), range(1, 3))

    assert projection.project_seconds(run_action) == pytest.approx({1: 99, 2: 51, 16: 9})


def test_projected_fit_gives_the_same_model():
    X, y, _, _ = GeneratedData(3000, 100, class_count=3).load()
    model = stackcade.SVC(n_jobs=1)
    assert projection.project_seconds(partial(model.fit, X, y)).keys() == {1, 2, 16}
    np.testing.assert_array_equal(model.dual_coef_, stackcade.SVC().fit(X, y).dual_coef_)


def test_case_without_data_is_skipped_with_remedy(run_benchmarks, monkeypatch, capsys):
    monkeypatch.delenv(EXTRA_DATA_ENV_VAR, raising=False)
    run_benchmarks(SUITE, "svm/shuttle")
    assert "Skipped svm/shuttle: it needs shuttle.npz" in capsys.readouterr().out


def test_peer_timeout_exceeds_stackcade_time_but_not_faster_peer_time():
    def get_timeout(case_name, estimator):
        return compute_fit_timeout(ESTIMATOR_CASES[case_name], estimator, earlier_rows, 5)

    earlier_rows = {"SVC": {"fit": 20}}
    assert get_timeout("scale/200k", "intelex float32") == 40
    earlier_rows["intelex float32"] = {"fit": 8}
    assert get_timeout("scale/200k", "scikit-learn") == 8
    assert get_timeout("svm/usps", "scikit-learn") == 120
    assert get_timeout("large/covertype10-100k", "scikit-learn") is None


def test_cases_name_only_defined_estimators():
    assert {name for case in ESTIMATOR_CASES.values() for name in case.estimators} <= {*ESTIMATORS}


def test_partial_results_leave_page_unchanged(run_benchmarks, docs_directory, capsys):
    page = (docs_directory / SUITE.page).read_bytes()
    assert run_benchmarks(SUITE, "--page-only") == 0
    assert (docs_directory / SUITE.page).read_bytes() == page
    required_count = len(SUITE.cases) - len(SUITE.optional_cases)
    assert f"{required_count} cases have no result" in capsys.readouterr().out


def test_page_follows_from_published_csv(run_benchmarks, docs_directory, project_directory):
    assert run_benchmarks(SUITE, "--page-only", "--update") == 0
    assert (docs_directory / "performance.svg").stat().st_size
    published_directory = project_directory / "docs"
    expected_page = (published_directory / SUITE.page).read_text("utf-8")
    assert (docs_directory / SUITE.page).read_text("utf-8") == expected_page
    expected_rows = read_csv(published_directory / SUITE.published_csv)
    assert read_csv(docs_directory / SUITE.published_csv) == expected_rows


@pytest.mark.parametrize("column", ["setting: Processor", "setting: BLAS kernel"])
def test_published_rows_are_not_mixed_with_another_processors(project_directory, column):
    published_rows = read_csv(project_directory / "docs" / SUITE.published_csv)
    replaced_rows = filter_rows(published_rows, "tuned/usps")
    row = replaced_rows[0] | {"fit": 1e9}
    merged_rows = merge_published_rows([row], published_rows, SUITE.cases)
    assert filter_rows(merged_rows, "tuned/usps") == [row]
    assert len(merged_rows) == len(published_rows) - len(replaced_rows) + 1
    row[column] = "Another"
    assert merge_published_rows([row], published_rows, SUITE.cases) == [row]


def test_comparison_uses_fastest_peer_and_bounds_stopped_peer():
    def format_rows(*peer_rows):
        rows = {"contender": "SVC", "fit": 2, "converged": True}, *peer_rows
        case = {"case": "svm/usps", "data": ""}
        return performance.format_comparison([case | row for row in rows])

    stopped_row = {"contender": "scikit-learn", "fit": 120, "stopped": "fit"}
    assert "| > 120 s (scikit-learn) | > 60.0× |" in format_rows(stopped_row)
    faster_row = {"contender": "intelex float32", "fit": 32, "converged": True}
    assert "| 32.0 s (intelex float32) | 16.0× |" in format_rows(stopped_row, faster_row)


def test_dual_objective_is_sum_over_class_pairs():
    X, y, _, _ = GeneratedData(150, 5, class_count=3).load()
    expected = 0
    for excluded_class in range(3):
        pair = SVC(gamma=0.2, tol=1e-8).fit(X[y != excluded_class], y[y != excluded_class])
        beta, K = pair.dual_coef_[0], rbf_kernel(pair.support_vectors_, gamma=0.2)
        expected += np.abs(beta).sum() - beta @ K @ beta / 2
    model = SVC(gamma=0.2, tol=1e-8).fit(X, y)
    assert compute_dual_objective(model, 0.2, y) == pytest.approx(expected)


def test_reference_kkt_gap_matches_solver():
    X, y, _, _ = GeneratedData(1100, 5).load()
    model = stackcade.SVC(C=0.01).fit(X, y)
    assert compute_kkt_gap(model, X, y) == pytest.approx(model.kkt_gap_, abs=model.tol / 4)
