"""The article prints a conclusion only if the trials support it."""

import ast
import re
from pathlib import Path

import pytest
import yaml

from stackcade.report.article import (
    abstract,
    conclusion,
    elm_exploratory,
    limitations,
    outline,
    svm_exploratory,
    svm_generalization,
)
from stackcade.report.article.rule_changes import build_rule_change_tables, summarize_rule_changes
from stackcade.report.conditional_text import TextCheckStatus
from stackcade.report.document.elements import MarkupParagraph, iter_elements
from stackcade.report.reproduction import build_report_context
from stackcade.study.claims.published_values import PublishedValues
from stackcade.study.results import Results

pytestmark = pytest.mark.end_to_end

FALLBACK_PREFIXES = {
    TextCheckStatus.CONTRADICTED: "This run contradicts",
    TextCheckStatus.INSUFFICIENT_DATA: "This run is inconclusive",
}


def override_accuracy(method, accuracy):
    return lambda trial: {"accuracy": accuracy} if trial.method == method else {}


@pytest.mark.parametrize("status", TextCheckStatus)
@pytest.mark.parametrize(
    ("build_text", "experiment", "method", "expected_text"),
    [
        (
            elm_exploratory.summarize_equal_size_baseline,
            "elm-baselines",
            "fdsn",
            "or better on 7 of 7 data sets",
        ),
        (
            svm_generalization._describe_tuned_cascade_knn_accuracy,
            "svm-tuned",
            "tuned-cascade-knn",
            "less accurate by 10.0 points",
        ),
        (
            elm_exploratory._describe_binarized_inputs,
            "elm-saturation",
            None,
            "from +10.0 to +0.0 points",
        ),
    ],
)
def test_conclusion_is_printed_only_if_its_check_passes(
    make_synthetic_results, project_directory, build_text, experiment, method, expected_text, status
):
    is_contradicted = status == TextCheckStatus.CONTRADICTED

    def override_fdsn_accuracy(trial):
        improved_dataset = "satimage-binary" if is_contradicted else "satimage"
        return override_accuracy("fdsn", 0.9)(trial) if trial.dataset == improved_dataset else {}

    results = make_synthetic_results(
        ["elm-memory" if status == TextCheckStatus.NOT_RUN else experiment],
        override_accuracy(method, 0.9 if is_contradicted else 0.7)
        if method
        else override_fdsn_accuracy,
        seeds=1 if status == TextCheckStatus.INSUFFICIENT_DATA else 2,
    )
    text = build_text(context := build_report_context(results, project_directory / "config"))
    assert list(context.text_check_statuses.values()) == [status]
    assert (expected_text in text) == (status == TextCheckStatus.CONFIRMED)
    assert (text == "") == (status == TextCheckStatus.NOT_RUN)
    if status in FALLBACK_PREFIXES:
        assert FALLBACK_PREFIXES[status] in text
        assert not re.search(r"\d", text)


@pytest.mark.parametrize(
    ("seeds", "expected_text"), [(1, "This run is inconclusive"), (2, "a factor of up to 3.0")]
)
def test_timing_noise_is_the_largest_ratio_between_seeds(
    make_synthetic_results, project_directory, seeds, expected_text
):
    results = make_synthetic_results(
        ["svm-libsvm"], lambda trial: {"cost": 1 + 2 * trial.seed}, seeds
    )
    context = build_report_context(results, project_directory / "config")
    assert expected_text in limitations._describe_timing_noise(context)


def test_chart_mismatch_is_not_reported_if_charts_match(make_synthetic_results, project_directory):
    published = PublishedValues.from_directory(project_directory / "config/published")

    def override_with_published_values(trial):
        accuracy = published.get_cell_value("chart1", trial.size, trial.method)
        knn_fraction = published.get_cell_value("chart2", trial.size, "cascade-knn")
        return {"accuracy": accuracy, "deferred_share": knn_fraction} if accuracy > 0 else {}

    context = build_report_context(
        make_synthetic_results(["svm", "svm-vote"], override_with_published_values),
        project_directory / "config",
    )
    assert "16 of 16 accuracies and 16 of 16 fractions" in abstract.summarize_svm_results(context)
    text = " ".join(conclusion.build_paragraphs(context))
    assert "are not reproduced" not in text
    assert "32 of 32 of the SVM paper's values" in text


@pytest.mark.parametrize(("matching_voter_count", "is_explained"), [(4, True), (16, False)])
def test_four_voters_explain_chart_only_if_they_reproduce_it(
    make_synthetic_results, project_directory, matching_voter_count, is_explained
):
    published = PublishedValues.from_directory(project_directory / "config/published")

    def get_overrides(trial):
        is_match = trial.method == f"cascade-knn-voters-{matching_voter_count}"
        value = published.get_cell_value("chart1", trial.size, "cascade-knn")
        return {"accuracy": value if is_match else 0.5}

    context = build_report_context(
        make_synthetic_results(["svm-voters"], get_overrides), project_directory / "config"
    )
    text = " ".join(svm_exploratory.build_paragraphs(context))
    assert ("consistent with 4 voters" in text) == is_explained
    assert ("does not fully explain" in text) != is_explained
    assert ("*P* = 4" in svm_exploratory.summarize_other_settings(context)) == is_explained


def test_training_sizes_are_compared_with_the_published_sample_sizes(
    make_synthetic_results, project_directory
):
    published = PublishedValues.from_directory(project_directory / "config/published")

    def get_overrides(trial):
        value = published.get_cell_value("chart1", round(0.9 * trial.size), "cascade-knn")
        return {"accuracy": value if trial.dataset == "covertype" else 0.5}

    results = make_synthetic_results(["svm-training-sizes"], get_overrides)
    context = build_report_context(results, project_directory / "config")
    text = " ".join(svm_exploratory.build_paragraphs(context))
    assert "8 of 8 with 54 features" in text
    assert "0 of 8 with 10 standardized features" in text


@pytest.mark.parametrize(
    ("gain", "expected_text"), [(0, "has thus levelled off"), (0.05, "has thus not levelled off")]
)
def test_block_size_conclusion_follows_the_learning_curve(
    make_synthetic_results, project_directory, gain, expected_text
):
    results = make_synthetic_results(
        ["svm-block-choice"], lambda trial: {"accuracy": 0.8 + gain * (trial.size == 13333)}
    )
    context = build_report_context(results, project_directory / "config")
    assert expected_text in " ".join(svm_exploratory.build_paragraphs(context))


def test_article_source_has_no_hard_coded_results():
    result_pattern = re.compile(r"\d\.\d|\d ?(%|×|points|of \d|s\b)")
    hard_coded_results = [
        node.value
        for path in Path(outline.__file__).parent.glob("*.py")
        if path.name != "references.py"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and result_pattern.search(str(node.value))
        if isinstance(node.value, str) and " " in node.value
    ]
    assert hard_coded_results == []


@pytest.fixture(scope="module")
def first_run_context(project_directory):
    results = Results.read(project_directory / "tests/study/stored_results/format-1")
    return build_report_context(results, project_directory / "config")


def test_article_of_first_run_states_only_supported_conclusions(first_run_context):
    text = " ".join(
        element.text
        for element in iter_elements(outline.build_article(first_run_context))
        if isinstance(element, MarkupParagraph)
    )
    assert "34 of 42 are reproduced" in text
    assert "none of 100 splits reach" in text
    # The first run timed LIBSVM with one seed, and has no tuned trials.
    assert "inconclusive on Cascade-KNN's trade-off" in text
    assert "Tuned hyperparameters" not in text
    assert text.count("no trials") == 1


def test_published_experiments_remain_part_of_the_study(first_run_context, project_directory):
    """A redrawn report would show an experiment that the config lacks as a user's own."""
    study, reference = (
        yaml.safe_load((project_directory / directory / "config.yaml").read_text(encoding="utf-8"))
        for directory in ("config", "reports/reference")
    )
    for config in (reference, first_run_context.statistics.results.config):
        assert set(config["experiments"]) <= set(study["experiments"])


def test_appendix_lists_changed_statuses(first_run_context):
    _, table = build_rule_change_tables(first_run_context)
    rows = [[cell.text for cell in row] for row in table.rows]
    claim = "Stacks are usually about as accurate as R-ELM-3000."
    assert [claim, "holds in part", "holds", "holds"] in rows
    assert all(
        initial_status != reevaluated_status for _, initial_status, reevaluated_status, _ in rows
    )
    assert f"rules change {len(rows)} of" in summarize_rule_changes(first_run_context)
