"""Tables of the SVM paper's Charts 1 and 2, of tuned accuracies, and of the voting rules."""

from typing import Any

import pandas as pd

from stackcade.report.document.table import TableCell
from stackcade.report.table_helpers import (
    PUBLISHED_COMPARISON_CAPTION,
    PageElementIterator,
    add_published_columns,
    aggregate_over_seeds,
    build_pivot_table,
    build_published_comparison_cell,
    build_record_table,
    format_accuracy_summary,
    format_percent,
    require_rows,
)
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialStatistics


def iter_accuracy_tables(statistics: TrialStatistics) -> PageElementIterator:
    summary = aggregate_over_seeds(
        require_rows(statistics, TRIALS_TABLE, "svm"), ["dataset", "size", "method"], "accuracy"
    )
    caption = (
        "The paper's Chart 1, with the other methods of its Figure 6. Test accuracy: mean ± "
        f"standard deviation over seeds. {PUBLISHED_COMPARISON_CAPTION}"
    )
    data = add_published_columns(statistics, summary, "chart1", "size")
    yield build_pivot_table(
        "svm-chart1", caption, data, ["dataset", "size"], "method", build_published_comparison_cell
    )


def iter_tuned_accuracy_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "svm-tuned")
    keys = ["dataset", "size", "method"]
    median_params = trials.groupby(keys)[["C", "gamma"]].median()
    data = aggregate_over_seeds(trials, keys, "accuracy").join(median_params, keys)

    def build_cell(row: Any) -> TableCell:
        settings = f"C = {row.C:.3g}, γ = {row.gamma:.3g}" if row.method == "tuned-svc" else ""
        return TableCell(format_accuracy_summary(row), settings)

    caption = (
        "Test accuracy ± its deviation over seeds, when every SVM has the C and γ that "
        "cross-validation chose for the isolated one. Their medians are shown."
    )
    yield build_pivot_table("svm-tuned", caption, data, ["dataset", "size"], "method", build_cell)


def iter_knn_fraction_tables(statistics: TrialStatistics) -> PageElementIterator:
    rows = require_rows(statistics, "ballot", "svm-vote", rule="paper", method="cascade-knn")
    summary = aggregate_over_seeds(rows, ["size", "dataset", "method"], "deferred_share")
    data = add_published_columns(statistics, summary, "chart2", "size")
    caption = "The paper's Chart 2. The fraction of test rows deferred to KNN."
    yield build_pivot_table(
        "svm-chart2", caption, data, ["size"], "dataset", build_published_comparison_cell
    )


def iter_voting_rule_tables(statistics: TrialStatistics) -> PageElementIterator:
    rows = require_rows(statistics, "ballot", "svm-vote", method="cascade-knn")
    means = rows.groupby(["dataset", "size", "rule"])[["accuracy", "deferred_accuracy"]].mean()
    deferred_accuracies = (
        means["deferred_accuracy"].unstack()[["vote", "knn"]].add_suffix("_on_deferred")
    )
    data = pd.concat([means["accuracy"].unstack(), deferred_accuracies], axis=1).reset_index()
    headings = {
        "node": "One node",
        "vote": "Vote alone",
        "knn": "KNN always accepted",
        "paper": "The paper's rule",
        "vote_on_deferred": "Vote, on deferred rows",
        "knn_on_deferred": "KNN, on deferred rows",
    }
    caption = "What KNN adds: the mean accuracy of four rules on the same fitted nodes."
    yield build_record_table(
        "svm-rules",
        caption,
        data,
        {column: (heading, format_percent) for column, heading in headings.items()},
    )
