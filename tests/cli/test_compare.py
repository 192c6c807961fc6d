import json
import os
import re
import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from stackcade.cli import MetricChoice, TaskChoice
from stackcade.cli.progress import read_progress
from stackcade.comparison.candidates import CANDIDATE_METHODS, resolve_method_names
from stackcade.comparison.dataset_loader import load_table
from stackcade.comparison.workflow_config import build_comparison_config
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.evaluation.task_types import METRICS, TASKS

SPECIAL_NAME = """it's "a" {name} $HOME [1]"""
TABLE_OPTIONS = {"types": {"key": "number"}, "separator": ",", "decimal": ".", "header": True}
TABLE_OPTIONS |= {"missing_values": [-999], "real_values": ["size=99"]}
OPTIONS = ["--methods", "majority,knn", "--seeds", 2, "--cores", 1]


@pytest.fixture
def table_path(tmp_path, table):
    table.to_csv(tmp_path / f"{SPECIAL_NAME}.csv", index=False)
    return tmp_path / f"{SPECIAL_NAME}.csv"


@pytest.mark.end_to_end
def test_compare_escapes_special_characters_and_reruns_on_a_changed_table(
    run_command, table_path, table, tmp_path, capfd
):
    output_directory = tmp_path / SPECIAL_NAME
    output_directory.mkdir()
    (output_directory / "README.md").write_text("mine")
    labels = table.iloc[:, -1]

    def compare_and_predict():
        result = run_command("compare", table_path, "--out", output_directory, *OPTIONS)
        assert not capfd.readouterr().err, "Snakemake's output must go to its log"
        assert result.exit_code == 0
        assert "KNN ranks first. On 18 rows" in result.stdout
        assert "from one column: 'size'" in result.stdout
        predicted = run_command("predict", output_directory / "model.skops", table_path).stdout
        return pd.read_csv(StringIO(predicted), dtype=str)["prediction"].tolist()

    assert compare_and_predict() == labels.tolist()
    trials = pd.read_csv(output_directory / "trials.csv")
    assert trials["method"].value_counts().to_dict() == {"Majority": 2, "KNN": 2}
    assert set(trials["n_train"] + trials["n_test"]) == {90 - 18}
    assert set(trials["format_version"]) == {1}

    page = (output_directory / "index.html").read_text(encoding="utf-8")
    assert page.index("from one column: &#39;size&#39;") < page.index("<main>")
    for tag in ("script", "b", "i"):
        assert f"<{tag}>" not in page
        assert f"&lt;{tag}&gt;" in page
    confusion = pd.read_csv(output_directory / "tables/confusion.csv", dtype=str)
    assert list(confusion)[1:] == list(confusion["Actual"])
    assert list(confusion["Actual"]) == ["-1", "<script>x</script>", "'=SUM(A1)"]
    assert "'=1+1,category" in (output_directory / "tables/columns.csv").read_text(encoding="utf-8")

    assert trials.groupby("method")["roc_auc"].mean().to_dict() == {"KNN": 1, "Majority": 0.5}
    assert pd.read_csv(output_directory / "tables/importance.csv")["column"][0] == "size"

    # Reuse the output directory for regression, split by time and ranked by a loss.
    amounts = 1000 + 3 * table["size"]
    table.assign(**{labels.name: amounts}).to_csv(table_path, index=False)
    options = ["--methods", "mean,linear", "--metric", "mae", "--time", "key", *OPTIONS[2:]]
    result = run_command("compare", table_path, "--out", output_directory, *options)
    assert "Linear ranks first. On 18 later rows" in result.stdout
    assert "The task is regression" in result.stderr
    predicted = pd.read_csv(
        StringIO(run_command("predict", output_directory / "model.skops", table_path).stdout)
    )
    np.testing.assert_allclose(predicted["prediction"], amounts, atol=1)
    assert (output_directory / "figures/residuals.svg").exists()
    assert not (output_directory / "tables/confusion.csv").exists()
    assert (output_directory / "README.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "sise"], "Did you mean 'size'?"),
        (
            ["--target", "size", "--methods", "SVC"],
            "is regression.* SVC does not support regression",
        ),
        (["--target", "=1+1", "--metric", "rmse"], "has no number"),
        (["--metric", "rmse", "--task", "classification"], "does not apply to classification"),
        (["--time", "key", "--group", "key"], "not by both"),
        (["--seed", "3"], "Unknown option --seed. Did you mean --seeds"),
        (["--dry-rum"], "Did you mean --dry-run"),
        (["--target", "key"], "identifier"),
        (["--drop", "colour"], "no column 'colour'"),
        (["--group", "=1+1"], "has 2 groups"),
        (["--test", "absent.csv"], "Cannot read absent.csv"),
        (["--type", "size=date"], "'size' has no date"),
        (["--type", "size=real"], "Unknown column type 'real'"),
        (["--separator", ";"], "--separator"),
        (["--missing-value", "none"], "--missing-value must be NUMBER or COLUMN=NUMBER"),
        (["--real-value", "sise=-9"], "Did you mean 'size'?"),
        (["--methods", "forest"], "Unknown method 'forest'"),
    ],
)
def test_invalid_input_gives_one_line_error_and_no_output(
    run_failing_command, table_path, tmp_path, options, message
):
    assert re.search(
        message, run_failing_command("compare", table_path, "--out", tmp_path / "out", *options)
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("arguments", [["compare", "--metric", "auc"], ["predict", "m", "--score"]])
def test_usage_error_is_one_line(run_command, arguments):
    [line] = run_command(*arguments, "file.csv").stderr.splitlines()
    assert arguments[-1] in line


@pytest.mark.end_to_end
def test_failed_fit_gives_one_line_error_with_log_path(run_command, table_path, tmp_path):
    invalid_config = {
        "methods": {"KNN": {"params": {"estimator": {"params": {"n_neighbors": -1}}}}}
    }
    (tmp_path / "broken.json").write_text(json.dumps(invalid_config))
    options = ["--methods", "knn", "--configfile", tmp_path / "broken.json", *OPTIONS[2:]]
    result = run_command("compare", table_path, "--out", tmp_path / "out", *options)
    assert result.exit_code == 1
    line = result.stderr.splitlines()[-1]
    assert re.match(r"Error: The trial of method KNN .*n_neighbors.*snakemake\.log\.$", line)


def test_progress_counts_finished_trials_and_names_the_method(tmp_path):
    def write_file(path, text, modified_time):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        os.utime(tmp_path / path, (modified_time, modified_time))

    def get_progress():
        return read_progress(tmp_path, ["KNN", "SVC"], 3, start_time=100)

    write_file("logs/compare/table/KNN/0-0.log", "Fitting\n" * 3, 50)
    write_file("results/compare/blocks/table/KNN/0-0.json", "{}", 50)
    assert get_progress() == ("Starting", 3)
    write_file("logs/compare/table/SVC/0-0.log", "Fitting\n" * 3, 150)
    assert get_progress() == ("Fitting SVC", 5)
    write_file("results/compare/blocks/table/SVC/0-0.json", "{}", 160)
    assert get_progress() == ("Fitting SVC", 6)
    write_file("results/compare/trials.csv", "", 170)
    assert get_progress() == ("Testing and refitting the best model", 6)


def test_option_choices_match_tasks_and_metrics():
    assert (list(TaskChoice), list(MetricChoice)) == (list(TASKS), list(METRICS))


def test_foreign_output_file_is_not_overwritten(run_failing_command, table_path, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert "index.html already exists" in run_failing_command(
        "compare", table_path, "--out", tmp_path
    )
    assert (tmp_path / "index.html").read_text() == "mine"


def test_method_names_are_normalized():
    assert resolve_method_names(["cell-svc, ELMClassifier", "elm"]) == ["CellSVC", "ELM"]


def list_supported_methods(task):
    return [
        name for name, candidate in CANDIDATE_METHODS.items() if candidate.is_task_supported(task)
    ]


@pytest.mark.parametrize("name", list_supported_methods("classification"))
def test_classifier_predicts_probabilities_with_a_singleton_class(name):
    y = np.repeat(["a", "b", "c"], [6, 5, 1]).astype(object)
    X = np.repeat(np.eye(3, dtype=np.float32), [6, 5, 1], axis=0)
    method = build_estimator(CANDIDATE_METHODS[name].build_estimator_spec("balanced_accuracy"), 0)
    assert ("class_weight='balanced" in repr(method)) == bool(CANDIDATE_METHODS[name].class_weight)
    model = method.fit(X, y).best_estimator_
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert set(model.predict(X)) <= set(y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "name", [name for name in list_supported_methods("regression") if name != "Mean"]
)
def test_regressor_fits_linear_target_at_any_scale(name):
    X = np.random.default_rng(0).normal(size=(120, 1)).astype(np.float32)
    for scale in (1e-6, 1e6):
        y = scale * (100 + X[:, 0].astype(float))
        method = build_estimator(CANDIDATE_METHODS[name].build_estimator_spec("r2"), 0)
        model = method.fit(X[:80], y[:80]).best_estimator_
        assert model.score(X[80:], y[80:]) > 0.85


def test_large_table_reduces_defaults_but_not_explicit_options(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5], "y": ["a", "b"]})
    frame.sample(400_000, replace=True, random_state=0).to_parquet(tmp_path / "large")
    table = load_table(tmp_path / "large")

    default_config = build_comparison_config(table, [], None, "accuracy", None)
    assert {"SVC", "CellSVC"} <= default_config["methods"].keys()
    assert "CascadeSVC" not in default_config["methods"]
    skipped_note, split_note = default_config["compare"]["notes"]
    assert "CascadeKNN" in skipped_note
    assert "splits is 1, not 5" in split_note

    explicit_config = build_comparison_config(table, ["CascadeSVC"], 7, "accuracy", None)
    assert list(explicit_config["methods"]) == ["CascadeSVC"]
    assert explicit_config["experiments"]["compare"]["seeds"] == 7
    assert not explicit_config["compare"]["notes"]


@pytest.mark.end_to_end
def test_config_adds_a_table_and_an_estimator_to_the_study(run_command, table_path, monkeypatch):
    monkeypatch.chdir(table_path.parent)
    config = {
        "name": "mine",
        "only": ["mine"],
        "datasets": {"mine": {"table": table_path.name, "drop": ["=1+1"], **TABLE_OPTIONS}},
        "methods": {"tree": {"estimator": "sklearn.tree.DecisionTreeClassifier"}},
        "experiments": {"mine": {"datasets": ["mine"], "methods": ["tree", "fdsn"], "seeds": 1}},
    }
    (table_path.parent / "mine.yaml").write_text(json.dumps(config))
    result = run_command("reproduce", "--configfile", "mine.yaml", "--cores", 1)
    assert result.exit_code == 0
    assert "reports/mine/index.html" in result.stdout.splitlines()[-1]
    assert "Fitting tree" in (table_path.parent / "logs/snakemake.log").read_text()
    trials = pd.read_csv("results/mine/trials.csv").set_index("method")
    assert trials.loc["tree", ["n_features", "accuracy"]].tolist() == [2, 1]
    assert trials.loc["fdsn", "C"] in [2.0**exponent for exponent in range(-10, 11)]
    report = (table_path.parent / "reports/mine/README.md").read_text(encoding="utf-8")
    assert report.index("| fdsn |") < report.index("# Appendix")
    assert "paper" not in report
    assert not (table_path.parent / "resources/data/mine.npz").stat().st_mode & 0o077
    assert (table_path.parent / "resources/data/.gitignore").read_text() == "*\n"


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-c", "from stackcade.cli import app; app()"]
    result = subprocess.run([*command, "--help"], capture_output=True, text=True, check=True)
    assert "compare" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "sklearn", "snakemake", "dask"}


def test_balanced_random_forest_accepts_numeric_string_labels():
    X, y = np.arange(60.0)[:, None], np.repeat(["007", "1", "other"], 20)
    method = build_estimator(
        CANDIDATE_METHODS["RandomForest"].build_estimator_spec("balanced_accuracy"), 0
    ).fit(X, y)
    assert method.predict(X[[5, 30]]).tolist() == ["007", "1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "f", "--target", "a", "--target=b"], "--target takes one value"),
        (["compare", "f", "--test", "a", "--seeds", "1", "--test", "b"], "--test takes one value"),
        (["compare", "f", "--header", "--no-header"], "--header/--no-header takes one value"),
        (["predict", "m", "f", "--decimal", ".", "--decimal", ","], "--decimal takes one value"),
        (["predict", "m", "f", "--type", "a=date", "--type", "a=number"], "'a' has two types"),
        (["reproduce", "--dry-run", "--cores", "1", "--cores", "2"], "--cores takes one value"),
    ],
)
def test_repeated_single_valued_option_is_an_error(run_command, arguments, message):
    result = run_command(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("class_counts", "expected"),
    [
        ([190, 10], "balanced_accuracy"),
        ([197, 3], "balanced_accuracy"),
        ([95, 95, 10], "balanced_accuracy"),
        ([130, 70], "accuracy"),
        ([100, 99, 1], "accuracy"),
    ],
)
def test_default_metric_depends_on_class_imbalance(tmp_path, class_counts, expected):
    labels = np.repeat([*"abc"][: len(class_counts)], class_counts)
    pd.DataFrame({"x": np.arange(200) / 7, "y": labels}).to_csv(tmp_path / "t.csv", index=False)
    table = load_table(tmp_path / "t.csv")
    compare_config = build_comparison_config(table, [], None, None, None)["compare"]
    assert compare_config["metric"] == expected
    assert any("--metric" in note for note in compare_config["notes"]) == (expected != "accuracy")
    explicit_config = build_comparison_config(table, [], None, "accuracy", None)
    assert explicit_config["compare"]["metric"] == "accuracy"


@pytest.mark.parametrize("metric", ["balanced_accuracy", "roc_auc", "average_precision"])
def test_svm_search_receives_the_metric_and_chooses_the_class_weights(metric):
    method = build_estimator(CANDIDATE_METHODS["SVC"].build_estimator_spec(metric), 0)
    assert (method.scoring, method.estimator.class_weight) == (metric, None)
