"""The study's report, rendered from synthetic trials."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from stackcade.report.article import outline
from stackcade.report.reproduction import publish_reference_report, write_study_report

pytestmark = pytest.mark.end_to_end


@pytest.fixture(scope="module")
def report_directory(make_synthetic_results, project_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    make_synthetic_results().write(directory / "results")
    (directory / "reference").mkdir()
    (directory / "reference/stale.txt").touch()
    readme = directory / "README.md"
    readme.write_text("Before\n<!-- findings -->\nStale\n<!-- end of findings -->\nAfter\n")
    publish_reference_report(
        directory / "results", project_directory / "config", directory / "reference", readme
    )
    return directory / "reference"


@pytest.fixture
def render_page(project_directory, tmp_path):
    def render_results(results):
        results.write(tmp_path / "results")
        write_study_report(tmp_path / "results", project_directory / "config", tmp_path / "report")
        return read_utf8(tmp_path / "report/index.html")

    return render_results


def read_utf8(path):
    return path.read_text(encoding="utf-8")


def test_report_contains_every_published_table_and_figure(report_directory):
    tables = [*(f"elm-table{number}" for number in "12345"), "svm-chart1", "svm-chart2"]
    figures = ["elm-figure3", "elm-figure4", "svm-figure5", "svm-figure6"]
    files = {f"tables/{name}.{extension}" for name in tables for extension in ("csv", "tex")}
    files |= {
        f"figures/{name}{panel}.{extension}"
        for name in figures
        for panel in "ab"
        for extension in ("svg", "pdf")
    }
    assert {name for name in files if not (report_directory / name).exists()} == set()
    assert "no trials" not in read_utf8(report_directory / "index.html")


@pytest.mark.parametrize(
    ("filename", "link_pattern"),
    [("index.html", r'href="(?!data:)(.*?)"'), ("README.md", r"\]\((.*?)\)")],
)
def test_every_link_resolves_to_file_or_anchor(report_directory, filename, link_pattern):
    text = read_utf8(report_directory / filename)
    anchors = re.findall(r'id="(.*?)"', text)
    assert len(anchors) == len(set(anchors))
    targets = re.findall(link_pattern, text)
    assert "#cases-fdsn-fastest" in targets
    assert [
        target
        for target in targets
        if target[1:] not in anchors and not (report_directory / target).exists()
    ] == []


def test_page_has_no_external_resources_and_no_nan(report_directory):
    text, image_count = re.subn(r'src="data:.*?"', "", read_utf8(report_directory / "index.html"))
    assert image_count == len(list(report_directory.glob("figures/*.svg")))
    assert not re.search(r"src=|url\(|\bnan\b", text)


def test_accuracy_table_has_published_value_and_difference(report_directory):
    rows = pd.read_csv(report_directory / "tables/elm-table3.csv").set_index(["dataset", "method"])
    row = rows.loc["mnist", "fdsn"]
    assert list(row[["mean", "published", "difference"]]) == pytest.approx([0.8, 0.759, 0.041])
    assert not row["within_tolerance"]


def test_projected_time_adds_transfer_time_to_critical_path(report_directory):
    times = pd.read_csv(report_directory / "tables/svm-times.csv").set_index(
        ["dataset", "size", "method"]
    )
    cascade = times.loc["covertype", 5000, "cascade-one-pass"]
    transfer_seconds = cascade["projected_seconds"] - cascade["critical_seconds"]
    assert transfer_seconds == pytest.approx(2 * 800 * 8 / 1e9, rel=0.01)


def test_redraw_in_fresh_clone_reproduces_tables_and_leaves_trials_pending(
    report_directory, run_snakemake, tmp_path
):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/reference").symlink_to(report_directory)
    process = run_snakemake(tmp_path, {}, "redraw")
    assert process.returncode == 0, process.stdout
    assert not (tmp_path / "resources").exists()
    assert (tmp_path / "reports/redraw/article.pdf").read_bytes().startswith(b"%PDF")
    for table in report_directory.glob("tables/*"):
        assert read_utf8(tmp_path / "reports/redraw/tables" / table.name) == read_utf8(table)
    plan = run_snakemake(tmp_path, {}, "--dry-run").stdout
    assert "Fitting aeselm on vowel (size 0, block 3)" in plan
    assert "Fitting svc on covertype-inferred (size 100000, block seed1)" in plan


def test_publishing_removes_stale_reference_files(report_directory):
    assert not (report_directory / "stale.txt").exists()


def test_publishing_updates_readme_findings(report_directory):
    readme = read_utf8(report_directory.parent / "README.md")
    assert re.fullmatch(r"Before\n<!-- findings -->\n- .*findings -->\nAfter\n", readme, re.DOTALL)
    assert "Stale" not in readme
    # All methods have the same accuracy in the synthetic trials.
    assert "contradicts the expected result on FDSN's cost" in " ".join(readme.split())
    links = re.findall(r"\]\((.*?)\)", readme)
    assert "reference/article.pdf" in links
    assert [link for link in links if not (report_directory.parent / link).exists()] == []


def test_every_cross_reference_resolves_in_complete_run(report_directory):
    sources = "".join(map(read_utf8, Path(outline.__file__).parent.glob("*.py")))
    references = set(re.findall(r"[(\[ ]@([a-z][\w-]+)[,)\]]", sources))
    assert "agreement" in references
    assert (
        references - set(re.findall(r'id="(.*?)"', read_utf8(report_directory / "index.html")))
        == set()
    )


@pytest.mark.parametrize(
    "overrides", [{"reduced": True}, {"only": ["elm-search"]}, {"skip": ["svm"]}]
)
def test_publishing_rejects_incomplete_run(
    make_synthetic_results, project_directory, tmp_path, overrides
):
    results = make_synthetic_results(["elm-search"])
    config = {key: value for key, value in results.config.items() if key != "only"}
    replace(results, config=config | overrides).write(tmp_path)
    with pytest.raises(ValueError, match="not published"):
        publish_reference_report(
            tmp_path, project_directory / "config", tmp_path / "reference", tmp_path / "README.md"
        )


def test_page_reports_missing_data_reduced_run_and_mixed_environments(
    make_synthetic_results, render_page
):
    results = make_synthetic_results(["elm-search"], lambda trial: {"processor": trial.dataset[0]})
    provenance = replace(results.provenance, missing={"usps": "Put <zip.train.gz> there."})
    page = render_page(
        replace(results, config=results.config | {"reduced": True}, provenance=provenance)
    )
    header = page.partition("<nav>")[0]
    assert "Put &lt;zip.train.gz&gt; there." in header
    assert "reduced run" in header
    assert "6 different combinations" in header
    assert re.findall(r"<h2>(.*?)</h2>", page) == [
        "1\N{EN SPACE}Experiment elm-search",
        "The ELM paper",
        "Provenance",
    ]
    assert not re.search("no trials|not tested|Abstract", page)


def test_abstract_has_at_most_250_words(report_directory, project_directory):
    for directory in (report_directory, project_directory / "reports/reference"):
        abstract = re.search(r"## Abstract\n(.*?)<a id", read_utf8(directory / "README.md"), re.S)
        assert 100 < len(abstract[1].split()) <= 250


def test_complete_run_on_one_machine_has_only_seed_count_notice(report_directory):
    (notice,) = re.findall(r'class="notice">(.*?)<', read_utf8(report_directory / "index.html"))
    assert "2 seeds" in notice
