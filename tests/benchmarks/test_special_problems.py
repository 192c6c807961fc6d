"""The `kernels` and `outputs` suites run at a tiny size and write their blocks."""

import re

import numpy as np
import pytest

from benchmarks.harness.datasets import EXTRA_DATA_ENV_VAR
from benchmarks.harness.results import ResultsTable
from benchmarks.suites import kernels, outputs, special_problems
from benchmarks.suites.special_data import PreparedData

pytestmark = pytest.mark.end_to_end


def test_suites_agree_with_baselines_and_write_their_blocks(
    run_benchmarks, monkeypatch, tmp_path, docs_directory, results_path
):
    X = np.random.default_rng(0).random((60, 4))
    targets = {
        "classes": X[:, 0] > X[:, 1],
        "target": X.sum(axis=1),
        "OneVsRestSVC": (X > 0.5).astype(int),
        "MultiOutputSVR": X**2,
    }
    for name, y in targets.items():
        np.savez(tmp_path / f"{name}.npz", X=X, y=y)
    monkeypatch.setenv(EXTRA_DATA_ENV_VAR, str(tmp_path))
    classes = PreparedData("classes", 30)
    constants = {
        special_problems: {"REPEAT_COUNT": 1, "compile_all": lambda: None},
        kernels: {
            "PROBLEMS": dict.fromkeys(kernels.PROBLEMS, ("Uniform", classes)),
            "CALLABLE_DATA": classes,
            "TILE_ROW_COUNT": 16,
        },
        outputs: {
            "SHARED_PROBLEMS": {
                name: (*problem[:2], PreparedData(name, 30))
                for name, problem in outputs.SHARED_PROBLEMS.items()
            },
            "CLASS_COUNT": 3,
            "QUANTILES": [0.9],
            "QUANTILE_PROBLEMS": {"Uniform": (PreparedData("target", 30), 0)},
        },
    }
    for module, values in constants.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)

    rows, pages = [], ""
    for module in kernels, outputs:
        monkeypatch.setattr(module, "run_in_new_process", lambda function, *args: function(*args))
        suite = module.build_suite()
        assert run_benchmarks(suite, "special-problems") == 0
        rows += ResultsTable(results_path).get_rows(suite.cases)
        pages += (docs_directory / suite.page).read_text("utf-8")

    assert [row["agreement"] for row in rows if "agreement" in row] == [1] * 6
    assert max(row.get("difference", 0) for row in rows) < 0.01
    blocks = dict(re.findall(r"<!-- (\S+) -->\n(.*?)<!-- end -->", pages, re.DOTALL))
    assert blocks["kernel-speed"].count("| Uniform, 30 × 4 |") == 4
    assert blocks["shared-outputs"].count("| 30 × 4 | 4 |") == 2
    assert blocks["many-classes"].count("| 60 × 64 | 3 |") == 2
    assert "| Uniform | 30 | 0.9 |" in blocks["quantiles"]
