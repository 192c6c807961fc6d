"""The disclosure of the decision rules' revisions after the first run, and of their effect."""

import pandas as pd

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.table import Table, TableCell
from stackcade.report.sections.claims import build_result_cell, build_status_cell


def summarize_rule_changes(context: ReportContext) -> str:
    changes = context.status_changes
    changed_by_rules_count = sum(change.is_changed_by_rules for change in changes)
    changed_count = sum(change.initial_status != change.claim_result.status for change in changes)
    return (
        "These rules were not preregistered. We set them after pilot runs, published a first run, "
        "and revised them where a verdict followed from a rule rather than from the data "
        "(@rule-changes). We also added claims that we had missed, and gave the two preprocessing "
        "variants equal standing. On the first run's trials, the revised rules change "
        f"{changed_by_rules_count} of its {len(changes)} verdicts, in part because they require "
        f"more seeds. With the present trials, {changed_count} differ from the first run "
        "(@verdict-changes)."
    )


def build_rule_change_tables(context: ReportContext) -> list[Table]:
    """Return a table of the revisions and, if any claim's status changed, one of those changes."""
    revisions = dict.fromkeys(
        revision for result in context.claim_results for revision in result.claim.revisions
    )
    revision_frame = pd.DataFrame(
        {"Change": revision.change, "Reason": revision.reason} for revision in revisions
    )
    caption = "The revisions and their reasons. Figure numbers are those of the papers."
    tables = [Table("rule-changes", caption, revision_frame, is_prose=True)]
    status_frame = pd.DataFrame(
        {
            "Claim": TableCell(result.claim.text, result.variant.name if result.variant else ""),
            "First published": build_status_cell(change.initial_status),
            "New rules, first trials": build_status_cell(change.reevaluated_status),
            "This run": build_result_cell(result),
        }
        for change in context.status_changes
        if change.is_changed_by_rules or change.is_changed_by_trials
        for result in [change.claim_result]
    )
    if len(status_frame):
        caption = (
            "The verdicts that have changed since the first run, through the rules or new trials. "
            "Each verdict covers only the sample sizes that its run included."
        )
        tables.append(Table("verdict-changes", caption, status_frame, is_prose=True))
    return tables
