"""Article text on Cascade-KNN's exploratory settings: R, P, the margin rule and the block size."""

from contextlib import suppress
from typing import Any

import pandas as pd

from stackcade.report.article.methods import format_seed_count
from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    guard_text,
    require_estimate,
    require_executed_tests,
)
from stackcade.report.formatting import (
    format_estimate_range,
    format_range,
    format_significance_counts,
    format_word_list,
)
from stackcade.report.sections.svm_charts import compute_chart_agreement, select_threshold_rows
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import (
    MissingTrialsError,
    format_interval,
    format_percent,
    format_percentage_points,
    require_rows,
)
from stackcade.study.claims.decision_rules import ClaimTest, ClaimTestOutcome
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector

# The upper end of the range that the paper gives for R (its section 3), and the number of cores
# of its processor (its section 4.2).
PAPER_MAX_THRESHOLD = 0.75
PAPER_CORE_COUNT = 4


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(context, "Vote threshold", _describe_vote_threshold),
        build_paragraph(context, "Number of voters", _describe_voter_count),
        build_paragraph(context, "Sample sizes", _describe_training_sizes),
        build_paragraph(context, "Margin rule", _describe_margin_rule),
        build_paragraph(context, "Block size", _describe_learning_curve, _describe_block_size),
    ]


def _select_agreement(
    context: ReportContext, experiment: str, node_count: float, threshold: float
) -> pd.DataFrame:
    """Return `compute_chart_agreement` for one P and R, indexed by data set."""
    rows = select_threshold_rows(context.statistics, experiment)
    rows = rows[(rows["n_nodes"] == node_count) & (rows["threshold"] == threshold)]
    if rows.empty:
        raise MissingTrialsError
    return compute_chart_agreement(context.statistics, rows, [])


def _get_paper_settings(context: ReportContext) -> tuple[float, float]:
    """Return the paper's P and R."""
    return (
        context.get_method_parameter("cascade-knn", "n_nodes"),
        context.get_method_parameter("cascade-knn", "vote_threshold"),
    )


def _format_match_counts(agreement: pd.DataFrame, column: str) -> str:
    return ", and ".join(
        f"{row[column]:.0f} of {row['size_count']:.0f} with {get_display_name(dataset)}"
        for dataset, row in agreement.iterrows()
    )


def _format_total_matches(agreement: pd.DataFrame, column: str) -> str:
    return f"{agreement[column].sum()} of {agreement['size_count'].sum()}"


def find_chart1_settings(context: ReportContext) -> dict[tuple[str, str], Any]:
    """Return the `compute_chart_agreement` row of each (data set, setting) that matches Chart 1.

    The candidates are the paper's largest R, and its core count as P. Raises `MissingTrialsError`
    unless at least one of them was run at all sizes.
    """
    node_count, threshold = _get_paper_settings(context)
    candidates = {
        f"*R* = {PAPER_MAX_THRESHOLD:g}": ("svm-vote", node_count, PAPER_MAX_THRESHOLD),
        f"*P* = {PAPER_CORE_COUNT}": ("svm-voters", PAPER_CORE_COUNT, threshold),
    }
    size_count = len(context.statistics.published.sample_sizes)
    row_by_setting: dict[tuple[str, str], Any] = {}
    for setting, arguments in candidates.items():
        with suppress(MissingTrialsError):
            row_by_setting |= {
                (row.Index, setting): row
                for row in _select_agreement(context, *arguments).itertuples()
                if row.size_count == size_count
            }
    if not row_by_setting:
        raise MissingTrialsError
    return {key: row for key, row in row_by_setting.items() if row.accuracy_matches == size_count}


def format_chart1_settings(row_by_setting: dict[tuple[str, str], Any]) -> str:
    """Format the result of `find_chart1_settings`, to follow "Chart 1 is reproduced"."""
    settings_by_dataset: dict[str, list[str]] = {}
    for dataset, setting in row_by_setting:
        settings_by_dataset.setdefault(dataset, []).append(setting)
    return ", or ".join(
        f"with {get_display_name(dataset)} and {' or '.join(settings)}"
        for dataset, settings in settings_by_dataset.items()
    )


def describe_chart2_matches(row_by_setting: dict[tuple[str, str], Any]) -> str:
    """Return a sentence on Chart 2 at the settings from `find_chart1_settings`."""
    best_row = max(row_by_setting.values(), key=lambda row: row.deferred_share_matches)
    return (
        f"Each such setting reproduces at most {best_row.deferred_share_matches} of "
        f"{best_row.size_count} fractions of deferred rows."
    )


@guard_text("other settings of Cascade-KNN at all sample sizes")
def summarize_other_settings(context: ReportContext) -> str:
    if not (row_by_setting := find_chart1_settings(context)):
        return ""
    return (
        "All of Cascade-KNN's published accuracies are reproduced "
        f"{format_chart1_settings(row_by_setting)}. {describe_chart2_matches(row_by_setting)}"
    )


def _compare_rows_with_trials(
    context: ReportContext, rows: pd.DataFrame, experiment: str, baseline_method: str
) -> list[ClaimTest]:
    """Test that the `accuracy` of side table `rows` exceeds that of `baseline_method`'s trials.

    There is one test per data set, size and threshold. Side tables have no results for single test
    rows, so the differences are paired by seed only.
    """
    statistics, tests = context.statistics, []
    for (dataset, size, _), group in rows.groupby(["dataset", "size", "threshold"]):
        baseline = TrialSelector(experiment, dataset, baseline_method, size)
        differences = group.set_index("seed")["accuracy"] - statistics.get_values_by_seed(
            baseline, "accuracy"
        )
        estimate = statistics.estimate_mean(differences.dropna())
        bounds = statistics.rules.get_difference_bounds("above")
        tests.append(ClaimTest((size,), "difference", estimate, bounds))
    return require_executed_tests(tests)


@guard_text("the vote threshold R")
def _describe_vote_threshold(context: ReportContext) -> str:
    node_count, _ = _get_paper_settings(context)
    agreement = _select_agreement(context, "svm-vote", node_count, PAPER_MAX_THRESHOLD)
    rows = require_rows(context.statistics, "thresholds", "svm-vote", threshold=PAPER_MAX_THRESHOLD)
    comparisons = [
        f"{format_estimate_range(tests)} with {get_display_name(dataset)} "
        f"({format_significance_counts(tests)})"
        for dataset, dataset_rows in rows.groupby("dataset", sort=False)
        for tests in [_compare_rows_with_trials(context, dataset_rows, "svm", "svc")]
    ]
    return (
        f"The paper allows values of *R* up to {PAPER_MAX_THRESHOLD:g}. At that value, the same "
        "fitted models defer more rows to KNN (@svm-thresholds; the sweep in the next paragraph "
        "uses other seeds). Of the "
        "accuracies in Chart 1, they reproduce "
        f"{_format_match_counts(agreement, 'accuracy_matches')}. Of the fractions in Chart 2, "
        f"they reproduce {_format_total_matches(agreement, 'deferred_share_matches')}. "
        "We selected the second variant to match plain KNN, and Chart 1 has similar values for "
        "both methods, so deferring more rows approaches them almost by construction. The accuracy "
        f"differs from that of the isolated SVM by {', and by '.join(comparisons)}."
    )


@guard_text("the number of voters P")
def _describe_voter_count(context: ReportContext) -> str:
    node_count, threshold = _get_paper_settings(context)
    stated, alternative = (
        _select_agreement(context, "svm-voters", count, threshold)
        for count in (node_count, PAPER_CORE_COUNT)
    )
    stated_error, alternative_error = (
        format_range(100 * agreement["deferred_share_error"], "{:.1f}".format)
        for agreement in (stated, alternative)
    )
    is_explained = (alternative["accuracy_matches"] == alternative["size_count"]) & (
        alternative["accuracy_matches"] > stated["accuracy_matches"]
    )
    conclusion = (
        f"With {format_word_list(map(get_display_name, alternative.index[is_explained]))}, Chart 1 "
        f"is thus consistent with {PAPER_CORE_COUNT} voters, although this does not show that the "
        "authors used that number."
        if is_explained.any()
        else "This change of *P* therefore does not fully explain the discrepancy in Chart 1."
    )
    return (
        f"The paper states *P* = {node_count:g}, but its processor had {PAPER_CORE_COUNT} cores, "
        f"and a post hoc trial suggested *P* = {PAPER_CORE_COUNT}. We therefore varied *P* and *R* "
        f"on {format_seed_count(context, 'svm-voters')} that the confirmatory experiments do not "
        f"use (@svm-voters, @svm-vote-settings). Of the accuracies in Chart 1, the paper's *R* "
        f"with *P* = {PAPER_CORE_COUNT} reproduces "
        f"{_format_match_counts(alternative, 'accuracy_matches')}. "
        f"On the same seeds, *P* = {node_count:g} reproduces "
        f"{_format_total_matches(stated, 'accuracy_matches')} in all. Depending on the variant, "
        f"the mean absolute error in Chart 2 is {alternative_error} points with *P* = "
        f"{PAPER_CORE_COUNT}, and {stated_error} points with *P* = {node_count:g}. {conclusion} "
        "Our verdicts remain those at the stated *P*."
    )


@guard_text("sample sizes that count only the training rows")
def _describe_training_sizes(context: ReportContext) -> str:
    statistics, (_, threshold) = context.statistics, _get_paper_settings(context)
    rows = require_rows(statistics, "thresholds", "svm-training-sizes", threshold=threshold)
    train_fractions = [context.get_train_fraction(dataset) for dataset in rows["dataset"]]
    rows["size"] = (rows["size"] * train_fractions).round().astype(int)
    agreement = compute_chart_agreement(statistics, rows, [])
    return (
        "The paper's sample sizes may count the training rows alone. With that many training rows, "
        "and the paper's *P* and *R*, we reproduce "
        f"{_format_total_matches(agreement, 'deferred_share_matches')} fractions in Chart 2. Of "
        "the accuracies in Chart 1, we reproduce "
        f"{_format_match_counts(agreement, 'accuracy_matches')}."
    )


@guard_text("the margin rule")
def _describe_margin_rule(context: ReportContext) -> str:
    def describe_side(deferred_side: str) -> str:
        rows = require_rows(
            context.statistics, "margins", "svm-margin", deferred_side=deferred_side
        )
        tests = _compare_rows_with_trials(context, rows, "svm-margin", "cascade-knn")
        fractions = rows.groupby(["dataset", "size", "threshold"])["deferred_share"].mean()
        return (
            f"defers {format_range(fractions, '{:.0%}'.format)} of the rows, and changes the "
            f"accuracy by {format_estimate_range(tests)} ({format_significance_counts(tests)})"
        )

    return (
        "The paper's methods section selects the rows for KNN by a vote. Its abstract instead "
        "selects them by their distance to the hyperplane, and gives no threshold. We call this "
        "the margin rule, and measure the "
        "distance as the smallest decision value of the plurality class against another class, "
        "after averaging over the voters. Read literally, the abstract accepts the SVM's class "
        "near the hyperplane, which is the reverse of the usual rule, so we run both directions "
        "(@svm-margin-rule). Compared with the voting rule on the same fitted models, using KNN "
        f"near the hyperplane {describe_side('below')}. Using KNN far from it "
        f"{describe_side('above')}. The rules defer different fractions of the rows, so these "
        "differences reflect both how many rows KNN predicts and which."
    )


@guard_text("the paper's procedure for choosing the block size")
def _describe_learning_curve(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-block-choice")
    block_size = context.get_method_parameter("cascade-knn", "block_size")
    sentences, tests = [], {}
    for dataset, rows in trials.groupby("dataset", sort=False):
        sizes = sorted(rows["size"].unique())
        errors = abs(pd.Series(sizes) * context.get_train_fraction(dataset) - block_size)
        if (index := errors.idxmin()) + 1 == len(sizes):
            raise MissingTrialsError
        block, larger_block = (
            TrialSelector("svm-block-choice", dataset, "svc", size)
            for size in sizes[index : index + 2]
        )
        test = tests[dataset] = context.compare_accuracy(larger_block, block, "level")
        gain = format_interval(require_estimate(test.estimate), format_percentage_points)
        sentences.append(f"{gain} points with {get_display_name(dataset)}")
    rising_datasets = [
        dataset for dataset, test in tests.items() if test.outcome == ClaimTestOutcome.FAILED
    ]
    conclusion = "These data do not show whether accuracy has levelled off at the paper's value."
    if all(test.outcome == ClaimTestOutcome.PASSED for test in tests.values()):
        conclusion = "Accuracy has thus levelled off at the paper's value."
    elif rising_datasets:
        conclusion = (
            "Accuracy has thus not levelled off at the paper's value with "
            f"{' or '.join(map(get_display_name, rising_datasets))}."
        )
    return (
        "The paper chooses its block size from the accuracy of one SVM on subsets of several "
        "sizes, but gives no criterion. We repeated this on "
        f"{format_range(trials['n_train'], '{:,}'.format)} training rows (@svm-block-choice). The "
        f"next size above the paper's {block_size:,g} rows changes the accuracy by "
        f"{', and by '.join(sentences)}. {conclusion}"
    )


@guard_text("the block size of Cascade-KNN")
def _describe_block_size(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-block-size")
    means = trials.groupby(["dataset", "size", "method"])["accuracy"].mean()
    block_sizes = [
        context.get_method_parameter(method, "block_size") for method in trials["method"].unique()
    ]
    return (
        f"On {format_range(trials['size'], '{:,}'.format)} rows with "
        f"{format_word_list(map(get_display_name, trials['dataset']))}, block sizes from "
        f"{format_range(block_sizes, '{:,g}'.format)} give Cascade-KNN accuracies of "
        f"{format_range(means, format_percent)} (@svm-block-size)."
    )
