"""Each suite, other than `performance`, runs at a tiny size and writes its blocks."""

import re
import shutil
from dataclasses import replace

import pytest
import yaml

import stackcade
from benchmarks.harness.datasets import GeneratedData
from benchmarks.harness.results import ResultsTable
from benchmarks.harness.suite import filter_rows
from benchmarks.suites import (
    distributed_svm,
    hyperparameters,
    libsvm_cli,
    out_of_core,
    probabilities,
    search,
    search_quality,
    stream_changes,
    streams,
)

pytestmark = pytest.mark.end_to_end

CLASSIFICATION_DATA = GeneratedData(60, 4, test_row_count=50)


@pytest.fixture
def patch_constants(monkeypatch):
    def patch_module(module, **constants):
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)

    return patch_module


@pytest.fixture
def read_blocks(docs_directory):
    """Return a function from a suite to the blocks of its page, by name."""
    pattern = re.compile(r"<!-- (\S+) -->\n(.*?)<!-- end -->", re.DOTALL)
    return lambda suite: dict(pattern.findall((docs_directory / suite.page).read_text("utf-8")))


def overwrite_results(results_path, case_name, **values):
    table = ResultsTable(results_path)
    table.save_case(case_name, [row | values for row in table.get_rows([case_name])])


def test_search_suite_resumes_and_peers_are_optional(
    run_benchmarks, patch_constants, read_blocks, results_path, docs_directory
):
    regression_data = replace(CLASSIFICATION_DATA, size=61, name=search.REGRESSION_DATASETS[0])
    patch_constants(
        search,
        DATASETS={"classes": CLASSIFICATION_DATA, "numbers": regression_data},
        TIME_BUDGETS={"classes": (CLASSIFICATION_DATA, (5,))},
        FIGURE_DATA=CLASSIFICATION_DATA,
        SEEDS=[0],
        PEERS={"scikit-learn": search.PEERS["scikit-learn"]},
    )
    suite = search.build_suite()
    other_block = read_blocks(suite)["quality"]
    assert run_benchmarks(suite, "search", "--skip=search/peer") == 0
    assert "| classes | 60 × 4 | " in read_blocks(suite)["results"]
    assert "peer" not in read_blocks(suite)["results"]

    overwrite_results(results_path, "search/stackcade/classes", seconds=2)
    overwrite_results(results_path, "search/grid/classes", seconds=25)
    assert run_benchmarks(suite, "search", "--limit=1e-9") == 0
    assert "| classes | 60 × 4 | 2.00 s | 25.0 s (12.5×) | ≈ " in read_blocks(suite)["results"]
    assert read_blocks(suite)["quality"] == other_block
    assert (docs_directory / "tuning.svg").stat().st_size


def test_search_quality_suite_counts_deficits_and_keeps_grid_results(
    run_benchmarks, patch_constants, read_blocks, results_path
):
    patch_constants(search_quality, SCALES=[(2, 1)] * 2)
    problems = search_quality.list_problems(0)[::5]
    patch_constants(
        search_quality,
        list_problems=lambda seed: problems,
        TRAIN_ROW_COUNT=100,
        TEST_ROW_COUNT=200,
        GRID_CS=search_quality.GRID_CS[2:3],
        GRID_GAMMA_FACTORS=search_quality.GRID_GAMMA_FACTORS[4:5],
    )
    suite = search_quality.build_suite()
    assert run_benchmarks(suite) == 0

    search_rows = filter_rows(ResultsTable(results_path).get_rows(suite.cases), "*/search")
    for row, deficit in zip(search_rows, (0.01, 0.03), strict=True):
        grid_case = row["case"].replace("/search/", "/grid/")
        overwrite_results(results_path, grid_case, score=row["score"] + deficit)
        overwrite_results(results_path, row["case"], score=-1)
    assert run_benchmarks(suite, "--again", "search-quality/search") == 0
    expected = "on 1 of 2 problems. It differs by -0.020 on average, and by -0.030 at worst"
    assert expected in read_blocks(suite)["quality"]


def test_probabilities_suite_writes_row_for_each_problem(
    run_benchmarks, patch_constants, read_blocks
):
    patch_constants(probabilities, PROBLEMS={"Iris": probabilities.PROBLEMS["Iris"]}, SEEDS=[0])
    suite = probabilities.build_suite()
    assert run_benchmarks(suite) == 0
    _, _, line = read_blocks(suite)["probabilities"].strip().splitlines()
    assert re.fullmatch(r"\| Iris \| 3 \| 75 (\| 0\.\d{4} ){3}\| \d\.\d\d \|", line)


def test_streams_suite_replaces_every_block_once_complete(
    run_benchmarks, patch_constants, read_blocks, docs_directory, capsys
):
    patch_constants(
        streams,
        DATASETS={"Generated": GeneratedData(200, 4, class_count=3, test_row_count=50)},
        CALIBRATION_DATASETS=["Generated"],
        SVM_PARAMS={"Generated": {}},
        HIDDEN_NODE_COUNTS=[10],
        MEMORY_ROW_COUNTS=[10_000],
        DRIFT_DATA=GeneratedData(1100, 4, class_count=3),
        DRIFT_METHODS=["stream-sgd"],
        SEEDS=[0],
    )
    patch_constants(
        stream_changes,
        CHANGES={"Mean": stream_changes.shift_mean},
        ESTIMATORS=[stackcade.ELMRegressor, stackcade.ELMClassifier],
        SEGMENT_ROW_COUNT=50,
        STATIONARY_ROW_COUNT=50,
        TEST_ROW_COUNT=50,
    )
    suite = replace(streams.build_suite(), is_parallel=False)  # Workers wouldn't see the patches.
    published_blocks = read_blocks(suite)
    assert run_benchmarks(suite, "streams/drift") == 0
    assert "| SGDClassifier | " in capsys.readouterr().out
    assert read_blocks(suite) == published_blocks
    assert run_benchmarks(suite) == 0
    blocks = read_blocks(suite)
    assert blocks.keys() == published_blocks.keys()
    del blocks["machine"]  # It is the same on the day and the machine of the published run.
    assert all(text != published_blocks[name] for name, text in blocks.items())
    assert not any("nan" in text for text in blocks.values())
    assert (docs_directory / "elm-sizes.svg").stat().st_size


def test_hyperparameters_suite_adds_only_missing_problems(
    run_benchmarks, patch_constants, tmp_path
):
    patch_constants(
        hyperparameters,
        TUNED_PROBLEMS=dict.fromkeys(["old", "new"], (CLASSIFICATION_DATA, "SVC")),
        TUNED_PARAMS={"old": {"C": 7.0}},
    )
    (tmp_path / "benchmarks").mkdir()
    assert run_benchmarks(hyperparameters.build_suite()) == 0
    params = yaml.safe_load((tmp_path / "benchmarks/tuned.yaml").read_text())
    assert params["old"] == {"C": 7.0}
    assert params["new"].keys() == {"C", "gamma"}


@pytest.mark.skipif(not shutil.which("svm-train"), reason="LIBSVM's programs are not installed")
def test_libsvm_cli_suite_compares_labels(run_benchmarks, patch_constants, capsys):
    patch_constants(
        libsvm_cli,
        PublicData=lambda name, size: CLASSIFICATION_DATA,
        PROGRAMS={name: (command, 1) for name, (command, _) in libsvm_cli.PROGRAMS.items()},
    )
    assert run_benchmarks(libsvm_cli.build_suite()) == 0
    assert re.search(r"\| stackcade \|.*\| 100\.00% \|\n", capsys.readouterr().out)


def test_distributed_suite_marks_missed_targets_and_projects_time(run_benchmarks, read_blocks):
    row = dict.fromkeys(["rounds", "partitioning_count", "seconds", "baseline_seconds"], 50)
    row |= dict.fromkeys(["bytes_moved", "critical_bytes", "table_bytes"], 25e8)
    row |= {"cpu_seconds": 60, "critical_seconds": 3, "agreement": 1, "tol": 1, "shape": "9 × 2"}
    row |= {"gap": 0, "remaining_task_count": 0, "worker_bytes": 1, "client_bytes": 1}
    assert distributed_svm.project_seconds(row) == pytest.approx(3 + 2 + 3)
    suite = distributed_svm.build_suite()
    cases = dict.fromkeys(suite.cases, lambda _: [row])
    for name in suite.find_cases(["*/simulation"]):
        cases[name] = lambda _: [row | {"workers": 8}, row | {"workers": 16}]
    assert run_benchmarks(replace(suite, cases=cases)) == 0
    blocks = read_blocks(suite)
    assert "| 1.7× | 1.00× | **no** |" in blocks["targets"]
    assert "| 5× | 6.25× | yes |" in blocks["targets"]
    assert "| 16 | 50 s |  | 8 s | 6.2×, projected | 1.2× |" in blocks["scaling"]


def test_distributed_suite_agrees_with_fit_in_memory(run_benchmarks, patch_constants, results_path):
    problem = distributed_svm.Problem("Generated", GeneratedData(400, 4), stackcade.SVC())
    patch_constants(
        distributed_svm, SCALING_PROBLEMS={"small": problem}, SIMULATION_PROCESS_COUNT=1
    )
    suite = distributed_svm.build_suite()
    names = suite.find_cases(["distributed-svm/small"])
    assert run_benchmarks(suite, *names) == 0
    worker_row, *simulation_rows = ResultsTable(results_path).get_rows(names)
    assert worker_row["agreement"] >= 0.99
    assert [row["workers"] for row in simulation_rows] == [8, 16]


def test_out_of_core_suite_writes_its_block(run_benchmarks, patch_constants, read_blocks):
    patch_constants(
        out_of_core,
        MODELS={"R-ELM": out_of_core.MODELS["R-ELM"]},
        WORKER_COUNT=1,
        PARTITION_COUNT=2,
        PARTITION_ROW_COUNT=100,
        WARM_UP_ROW_COUNT=50,
    )
    suite = out_of_core.build_suite()
    assert run_benchmarks(suite) == 0
    assert "fit 200 generated rows" in read_blocks(suite)["streaming"]
