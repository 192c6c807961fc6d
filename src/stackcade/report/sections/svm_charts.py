"""Tables that compare the SVM experiments with the paper's charts, at its settings and others."""

from collections.abc import Sequence

import pandas as pd

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.table import Table, TableCell
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import (
    MISMATCH_SYMBOL,
    aggregate_training_times,
    format_percent,
    format_significant_digits,
    require_rows,
)
from stackcade.study.checks.svm import TIMING_EXPERIMENT_BY_METHOD
from stackcade.study.claims.decision_rules import ClaimTest, ClaimTestOutcome
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialStatistics

KNN_CONDITION = "Plain KNN"
RULE_NAME_BY_DEFERRED_SIDE = {"below": "KNN if nearer", "above": "KNN if farther"}
SIZE_HEADING = "Sample size"


def _build_heading_row(first_column: str, text: str) -> dict[str, object]:
    return {first_column: TableCell(text, tone="heading")}


def build_chart_table(context: ReportContext) -> Table:
    """Build the paper's Charts 1 and 2, with our values under each preprocessing variant."""

    def build_cell(test: ClaimTest) -> TableCell:
        assert test.estimate
        text = f"{100 * test.estimate.value:.1f}"
        is_mismatch = test.outcome == ClaimTestOutcome.FAILED
        return TableCell(f"{MISMATCH_SYMBOL} {text}" if is_mismatch else text)

    sizes = sorted({test.label[0] for test in context.get_executed_tests("svm-accuracies")})
    rows: list[dict[str, object]] = []
    for heading, claim, condition in (
        ("Chart 1: accuracy of Cascade-KNN (%)", "svm-accuracies", ""),
        ("Chart 1: accuracy of plain KNN (%)", "svm-accuracies", KNN_CONDITION),
        ("Chart 2: test rows deferred to KNN (%)", "knn-shares", ""),
    ):
        results = context.get_claim_results(claim, condition)
        published_cells = {
            get_display_name(test.label[0]): f"{100 * test.published_value:g}"
            for test in results[0].tests
            if test.label[0] in sizes
        }
        rows += [_build_heading_row(SIZE_HEADING, heading)]
        rows += [{SIZE_HEADING: "Published", **published_cells}]
        rows += [
            {SIZE_HEADING: result.variant.name}
            | {get_display_name(test.label[0]): build_cell(test) for test in tests}
            for result in results
            if result.variant and (tests := [test for test in result.tests if test.estimate])
        ]
    caption = (
        "The SVM paper's Charts 1 and 2, and our means under each preprocessing variant. "
        f"{MISMATCH_SYMBOL} marks a value that is not reproduced."
    )
    return Table("svm-charts", caption, pd.DataFrame(rows))


def build_libsvm_time_table(context: ReportContext) -> Table:
    """Build a table of training times with LIBSVM, which the paper's Figure 5 plots."""
    statistics = context.statistics
    trials = require_rows(statistics, TRIALS_TABLE, *TIMING_EXPERIMENT_BY_METHOD.values())
    data = aggregate_training_times(statistics, trials, ["dataset", "method", "size"]).reset_index()
    rows: list[dict[str, object]] = []
    for dataset, dataset_rows in data.groupby("dataset", sort=False):
        rows.append(_build_heading_row(SIZE_HEADING, get_display_name(dataset)))
        rows += [
            {SIZE_HEADING: get_display_name(method)}
            | {
                get_display_name(row.size): format_significant_digits(row.fit_seconds)
                for row in method_rows.itertuples()
            }
            for method, method_rows in dataset_rows.groupby("method", sort=False)
        ]
    caption = (
        "Our counterpart of the SVM paper's Figure 5: training time with LIBSVM in seconds, as "
        "the geometric mean "
        "over seeds. The paper's text gives no values for this figure. A dash marks a size that "
        "was not timed."
    )
    return Table("svm-libsvm-times", caption, pd.DataFrame(rows), data)


def select_threshold_rows(statistics: TrialStatistics, experiment: str) -> pd.DataFrame:
    """Return the "thresholds" rows of `experiment`, with the number of voters in `n_nodes`."""
    rows = require_rows(statistics, "thresholds", experiment)
    methods = statistics.results.config["methods"]
    return rows.assign(n_nodes=[methods[name]["params"]["n_nodes"] for name in rows["method"]])


def compute_chart_agreement(
    statistics: TrialStatistics, rows: pd.DataFrame, settings: Sequence[str]
) -> pd.DataFrame:
    """Compare `accuracy` and `deferred_share` in `rows` with the paper's Charts 1 and 2.

    The result is indexed by data set and the columns `settings`. For each of the two quantities it
    has the mean over sample sizes, the count `<quantity>_matches`, and the mean absolute error
    `<quantity>_error`. `size_count` is the number of sample sizes.
    """
    keys = ["dataset", *settings]
    chart_by_column = {"accuracy": "chart1", "deferred_share": "chart2"}
    means = rows.groupby([*keys, "size"], sort=False)[list(chart_by_column)].mean()
    aggregations = {"size_count": ("accuracy", "size")}
    for column, chart in chart_by_column.items():
        published_values = [
            statistics.published.get_cell_value(chart, size, "cascade-knn")
            for size in means.index.get_level_values("size")
        ]
        means[f"{column}_error"] = abs(means[column] - published_values)
        means[f"{column}_matches"] = means[f"{column}_error"] < statistics.rules.cell_tolerance
        aggregations |= {name: (name, "mean") for name in (column, f"{column}_error")}
        aggregations[f"{column}_matches"] = (f"{column}_matches", "sum")
    return means.groupby(keys, sort=False).agg(**aggregations)


def build_vote_settings_table(context: ReportContext) -> Table:
    """Build the table of P against R, or of R alone if the run did not vary P."""
    statistics = context.statistics
    has_sweep = len(statistics.select_rows("thresholds", "svm-voters")) > 0
    rows = select_threshold_rows(statistics, "svm-voters" if has_sweep else "svm-vote")
    data = compute_chart_agreement(statistics, rows, ["n_nodes", "threshold"]).reset_index()
    return _build_agreement_table(
        "svm-vote-settings",
        "Cascade-KNN by the number of voters P and the vote threshold R, on new seeds."
        if has_sweep
        else "Cascade-KNN by the vote threshold R.",
        data,
        [f"P = {node_count}" for node_count in data["n_nodes"]],
        "R = {:g}",
    )


def build_margin_rule_table(context: ReportContext) -> Table:
    rows = require_rows(context.statistics, "margins", "svm-margin")
    settings = ["deferred_side", "threshold"]
    data = compute_chart_agreement(context.statistics, rows, settings).reset_index()
    return _build_agreement_table(
        "svm-margin-rule",
        "Cascade-KNN with the margin rule, in both directions, by the margin threshold.",
        data,
        [RULE_NAME_BY_DEFERRED_SIDE[side] for side in data["deferred_side"]],
        "Threshold {:g}",
    )


def _build_agreement_table(
    name: str, caption: str, data: pd.DataFrame, row_labels: Sequence[str], column_template: str
) -> Table:
    """Pivot `data` from `compute_chart_agreement`, with a column for each threshold."""
    rows: list[dict[str, object]] = []
    for dataset, dataset_rows in data.assign(label=row_labels).groupby("dataset", sort=False):
        rows.append(_build_heading_row("Setting", get_display_name(dataset)))
        rows += [
            {"Setting": label}
            | {
                column_template.format(row.threshold): TableCell(
                    f"{row.accuracy_matches} / {row.deferred_share_matches}",
                    f"{format_percent(row.accuracy)}, {row.deferred_share:.0%} deferred",
                )
                for row in label_rows.itertuples()
            }
            for label, label_rows in dataset_rows.groupby("label", sort=False)
        ]
    caption += (
        f" Each cell counts the reproduced values of Chart 1 / Chart 2, out of "
        f"{data['size_count'].max()} sample sizes. Below are the accuracy and the fraction of rows "
        "deferred to KNN, averaged over those sizes."
    )
    return Table(name, caption, pd.DataFrame(rows), data)
