"""Assembly of a run's report from a results directory and the papers' published values.

A run with the main experiments of both papers gets the article. Any other run gets a report on
its own experiments.
"""

import shutil
from pathlib import Path

import yaml

from stackcade.report.appendix import build_evidence_sections
from stackcade.report.article.outline import build_article
from stackcade.report.article.rule_changes import build_rule_change_tables
from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import Page, Section, iter_elements
from stackcade.report.sections import provenance
from stackcade.report.sections.claims import build_text_checks_table
from stackcade.report.sections.experiments import build_experiment_section
from stackcade.report.writers.html import write_page
from stackcade.report.writers.pdf import write_pdf
from stackcade.report.writers.readme import update_readme_findings
from stackcade.study.claims.definitions import evaluate_claim, read_claims
from stackcade.study.claims.estimates import TrialStatistics
from stackcade.study.claims.published_values import PublishedValues
from stackcade.study.results import Results
from stackcade.study.revisions import INITIAL_STATUS_FILENAME, load_status_changes

TITLE = "Reproducing stacked extreme learning machines and a cascade SVM with a KNN fallback"
ARTICLE_EXPERIMENTS = {"elm", "svm"}


def build_report_context(results: Results, config_directory: Path) -> ReportContext:
    """Evaluate the claims in `config_directory` on `results`, and return the article's inputs."""
    rules, definitions = read_claims(config_directory / "claims.yaml")
    statistics = TrialStatistics(
        results, PublishedValues.from_directory(config_directory / "published"), rules
    )
    claim_results = [
        result for claim in definitions for result in evaluate_claim(claim, statistics)
    ]
    return ReportContext(
        statistics,
        claim_results,
        load_status_changes(claim_results, config_directory / INITIAL_STATUS_FILENAME),
    )


def write_study_report(
    results_directory: Path, config_directory: Path, output_directory: Path
) -> None:
    """Write the report, and a copy of the results that it uses, into `output_directory`."""
    context = build_report_context(Results.read(results_directory), config_directory)
    _write_report_files(context, config_directory, output_directory)


def publish_reference_report(
    results_directory: Path, config_directory: Path, reference_directory: Path, readme_path: Path
) -> None:
    """Replace `reference_directory` and the README's findings with those of a complete run.

    Raises ValueError if the run is reduced, or lacks experiments or data sets.
    """
    results = Results.read(results_directory)
    is_partial = "only" in results.config or results.config.get("skip")
    if results.config["reduced"] or is_partial or results.provenance.missing:
        raise ValueError(
            f"The results in {results_directory} were not published: the config sets `reduced`, "
            "`only` or `skip`, or a data set is missing. Run the full study with all data sets."
        )
    # Render into a staging directory, so that a failure leaves the old reference intact.
    staging_directory = reference_directory.with_name(f"{reference_directory.name}.partial")
    shutil.rmtree(staging_directory, ignore_errors=True)
    context = build_report_context(results, config_directory)
    _write_report_files(context, config_directory, staging_directory)
    shutil.rmtree(reference_directory, ignore_errors=True)
    staging_directory.rename(reference_directory)
    if readme_path.exists():
        update_readme_findings(context, reference_directory, readme_path)


def _write_report_files(
    context: ReportContext, config_directory: Path, output_directory: Path
) -> None:
    results = context.statistics.results
    results.write(output_directory)
    if results.config["experiments"].keys() >= ARTICLE_EXPERIMENTS:
        page = _build_article_page(context, config_directory)
    else:
        page = _build_experiments_page(context)
    write_page(page, output_directory)
    write_pdf(page, output_directory)


def _format_trial_count(results: Results) -> str:
    trial_count = provenance.count_distinct_trials(results)
    return f"Computed from {trial_count:,} distinct trials (code: {results.provenance.commit})."


def _build_provenance_section(context: ReportContext) -> Section:
    tables = provenance.iter_provenance_tables(context.statistics)
    return Section("provenance", "Provenance", list(tables))


def _build_experiments_page(context: ReportContext) -> Page:
    """Return a page with a section for each experiment that has trials.

    Its appendix compares those trials with the papers, where the papers have a counterpart.
    """
    results = context.statistics.results
    sections = [
        build_experiment_section(context.statistics, experiment)
        for experiment in results.trials["experiment"].unique()
    ]
    return Page(
        f"Results of run “{results.config['name']}”",
        _format_trial_count(results),
        list(provenance.iter_run_notices(results)),
        [*build_evidence_sections(context), _build_provenance_section(context)] if sections else [],
        sections,
    )


def _build_article_page(context: ReportContext, config_directory: Path) -> Page:
    """Return the article and its appendix. Experiments that a user has added precede both."""
    results = context.statistics.results
    study_config = yaml.safe_load((config_directory / "config.yaml").read_text(encoding="utf-8"))
    added_sections = [
        build_experiment_section(context.statistics, experiment)
        for experiment in results.trials["experiment"].unique()
        if experiment not in study_config["experiments"]
    ]
    # Build the article first, because the appendix lists the text checks that it records.
    article = [*added_sections, *build_article(context)]
    article_names = {getattr(element, "name", "") for element in iter_elements(article)}
    decisions = list(provenance.iter_design_decision_elements(context.statistics))
    appendix = [
        *build_evidence_sections(context, article_names),
        Section("decisions", "Ambiguities and errata", decisions),
        Section("revised", "Revisions of the decision rules", build_rule_change_tables(context)),
        Section(
            "checks", "Checks of the text", [build_text_checks_table(context.text_check_statuses)]
        ),
        _build_provenance_section(context),
    ]
    lead = f"The stackcade contributors. {_format_trial_count(results)}"
    return Page(TITLE, lead, list(provenance.iter_run_notices(results)), appendix, article)
