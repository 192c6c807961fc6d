"""Tables of the ablation experiments that investigate differences from the published values."""

from typing import Any

import pandas as pd

from stackcade.report.document.table import Table, TableCell
from stackcade.report.table_helpers import (
    DATASET_METHOD_COLUMNS,
    ColumnFormats,
    PageElementIterator,
    add_published_columns,
    aggregate_over_seeds,
    build_pivot_table,
    build_published_comparison_cell,
    build_record_table,
    format_accuracy_summary,
    format_number,
    format_percent,
    format_percentage_points,
    format_significant_digits,
    require_rows,
)
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialStatistics
from stackcade.study.claims.published_values import MIB_PER_PARAMETER


def iter_saturation_elements(statistics: TrialStatistics) -> PageElementIterator:
    """Yield a paragraph and a table of accuracy and sigmoid saturation by input variant."""
    data = aggregate_over_seeds(
        require_rows(statistics, TRIALS_TABLE, "elm-saturation"), DATASET_METHOD_COLUMNS, "accuracy"
    )
    saturated_fractions = (
        require_rows(statistics, "saturation", "elm-saturation")
        .groupby(DATASET_METHOD_COLUMNS)["saturated_share"]
        .mean()
    )
    yield (
        "The digit images are nearly binary, but they also have many features, which can "
        "saturate the sigmoids. These variants separate the two causes. Binarizing changes "
        "the values alone, repeating features changes the width alone, and smaller weights undo "
        "saturation while the inputs stay as they were."
    )

    def build_cell(row: Any) -> TableCell:
        return TableCell(format_accuracy_summary(row), f"{row.saturated_share:.0%} saturated")

    margin = statistics.results.config["measures"]["saturation"]["margin"]
    caption = f"Accuracy, and the first module's activations within {margin:g} of 0 or 1."
    yield build_pivot_table(
        "saturation-variants",
        caption,
        data.join(saturated_fractions, DATASET_METHOD_COLUMNS),
        ["dataset"],
        "method",
        build_cell,
    )


def compute_accuracy_deviations(statistics: TrialStatistics) -> pd.DataFrame:
    """Return the standard deviations of accuracy within a split, across splits and as published."""
    accuracy_groups = require_rows(statistics, "redraws", "elm-within-split").groupby(
        [*DATASET_METHOD_COLUMNS, "seed"]
    )["accuracy"]
    within_split = (
        accuracy_groups.var().groupby(DATASET_METHOD_COLUMNS).mean().pow(0.5).rename("within_split")
    )
    summary = aggregate_over_seeds(
        require_rows(statistics, TRIALS_TABLE, "elm"), DATASET_METHOD_COLUMNS, "accuracy"
    )
    data = add_published_columns(statistics, summary, "table3").join(
        within_split, DATASET_METHOD_COLUMNS, how="inner"
    )
    return data[[*DATASET_METHOD_COLUMNS, "within_split", "deviation", "published_deviation"]]


def iter_split_deviation_tables(statistics: TrialStatistics) -> PageElementIterator:
    def build_cell(row: Any) -> TableCell:
        within_split, across_splits, published_value = (
            format_number(100 * value, ".1f")
            for value in (row.within_split, row.deviation, row.published_deviation)
        )
        return TableCell(
            f"± {within_split} points",
            f"across splits ± {across_splits}\npaper ± {published_value}",
        )

    caption = (
        "The standard deviation of accuracy within one split, where only the weights vary, across "
        "splits, and as published."
    )
    yield build_pivot_table(
        "elm-spreads",
        caption,
        compute_accuracy_deviations(statistics),
        ["dataset"],
        "method",
        build_cell,
    )


def summarize_gains_across_splits(statistics: TrialStatistics) -> pd.DataFrame:
    """Compare FDSN's published gain over R-ELM-100 with its distribution over our splits.

    There is one row per data set. `as_large` counts the splits whose gain is at least the published
    one.
    """
    published, records = statistics.published, []
    for dataset in require_rows(statistics, TRIALS_TABLE, "elm-within-split")["dataset"].unique():
        fdsn, relm = (
            require_rows(statistics, TRIALS_TABLE, "elm", dataset=dataset, method=method).set_index(
                "seed"
            )
            for method in ("fdsn", "relm-100")
        )
        gains = fdsn["accuracy"] - relm["accuracy"]
        published_fdsn = published.get_cell_value("table3", dataset, "fdsn")
        published_gain = published_fdsn - published.get_cell_value("table3", dataset, "relm-100")
        records.append(
            {"dataset": dataset, "published": published_gain, "mean": gains.mean()}
            | {
                "deviation": gains.std(),
                "positive": (gains > 0).sum(),
                "as_large": (gains >= published_gain).sum(),
                "splits": len(gains),
            }
        )
    return pd.DataFrame(records)


def iter_split_gain_tables(statistics: TrialStatistics) -> PageElementIterator:
    columns: ColumnFormats = {
        "published": ("Paper", format_percentage_points),
        "mean": ("Our mean", format_percentage_points),
        "deviation": ("Deviation", lambda fraction: format_number(100 * fraction, ".1f")),
        "positive": ("Splits with a gain", str),
        "as_large": ("Splits that reach the paper's", str),
        "splits": ("Splits", str),
    }
    caption = "FDSN's gain in accuracy over R-ELM-100, in points, split by split."
    yield build_record_table(
        "elm-gain-by-split", caption, summarize_gains_across_splits(statistics), columns
    )


def compute_selm_sizes(statistics: TrialStatistics) -> pd.DataFrame:
    """Return S-ELM's size in MiB per data set, as published and counted in two ways.

    `needed` counts the parameters that prediction uses. `with_discarded` adds the output weights of
    all earlier modules.
    """
    trials = require_rows(statistics, TRIALS_TABLE, "elm", method="selm").drop_duplicates("dataset")
    params = statistics.results.config["methods"]["selm"]["params"]
    discarded_parameter_count = (params["n_modules"] - 1) * params["n_hidden"] * trials["n_classes"]
    return trials[["dataset"]].assign(
        published=[
            statistics.published.get_cell_value("table5", name, "selm")
            for name in trials["dataset"]
        ],
        needed=trials["n_parameters"] * MIB_PER_PARAMETER,
        with_discarded=(trials["n_parameters"] + discarded_parameter_count) * MIB_PER_PARAMETER,
    )


def iter_selm_size_tables(statistics: TrialStatistics) -> PageElementIterator:
    columns: ColumnFormats = {
        "published": ("Paper", format_number),
        "needed": ("What prediction needs", format_number),
        "with_discarded": ("With every module's output weights", format_number),
    }
    caption = "The size of S-ELM in MiB, counted in two ways."
    yield build_record_table("elm-selm-sizes", caption, compute_selm_sizes(statistics), columns)


def iter_smoothed_usps_tables(statistics: TrialStatistics) -> PageElementIterator:
    caption = "USPS as distributed, and after a Gaussian blur chosen to fit the paper's row."
    yield _build_dataset_variant_table(statistics, "elm-smoothed-usps", "usps", caption)


def iter_segment_deduplication_tables(statistics: TrialStatistics) -> PageElementIterator:
    caption = "Segment with and without its repeated rows, which can fall on both sides of a split."
    yield _build_dataset_variant_table(statistics, "elm-segment-repeats", "segment", caption)


def _build_dataset_variant_table(
    statistics: TrialStatistics, experiment: str, original_dataset: str, caption: str
) -> Table:
    """Compare the accuracies of `experiment` with those published for `original_dataset`."""
    summary = aggregate_over_seeds(
        require_rows(statistics, TRIALS_TABLE, experiment), DATASET_METHOD_COLUMNS, "accuracy"
    )
    data = add_published_columns(
        statistics, summary.assign(original=original_dataset), "table3", "original"
    )
    return build_pivot_table(
        experiment, caption, data, ["dataset"], "method", build_published_comparison_cell
    )


def iter_elm_baseline_tables(statistics: TrialStatistics) -> PageElementIterator:
    data = aggregate_over_seeds(
        require_rows(statistics, TRIALS_TABLE, "elm-baselines"), DATASET_METHOD_COLUMNS, "accuracy"
    )
    caption = (
        "Accuracy of R-ELM when it chooses its own C by generalized cross-validation, when it "
        "has as many parameters as FDSN, and with both."
    )
    yield build_pivot_table(
        "elm-baselines", caption, data, ["dataset"], "method", format_accuracy_summary
    )


def iter_preprocessing_tables(statistics: TrialStatistics) -> PageElementIterator:
    trials = require_rows(statistics, TRIALS_TABLE, "svm-preprocessing", method="knn")
    summary = aggregate_over_seeds(trials, ["dataset", "size", "method"], "accuracy")
    caption = (
        "KNN's accuracy by preprocessing and sample size. It involves no SVM setting, so Chart 1's "
        "KNN row depends only on the preprocessing."
    )
    data = add_published_columns(statistics, summary, "chart1", "size")
    yield build_pivot_table(
        "svm-preprocessing", caption, data, ["dataset"], "size", build_published_comparison_cell
    )


def iter_vote_threshold_tables(statistics: TrialStatistics) -> PageElementIterator:
    rows = require_rows(statistics, "thresholds", "svm-vote", method="cascade-knn")
    means = rows.groupby(["dataset", "size", "threshold"])[["accuracy", "deferred_share"]].mean()
    data = means.reset_index()
    data["rule"] = [f"R = {threshold:g}" for threshold in data["threshold"]]

    def build_cell(row: Any) -> TableCell:
        return TableCell(
            format_percent(row.accuracy), f"{format_percent(row.deferred_share)} to KNN"
        )

    caption = "Mean accuracy as the vote threshold R changes, on the same fitted nodes."
    yield build_pivot_table(
        "svm-thresholds", caption, data, ["dataset", "size"], "rule", build_cell
    )


def iter_block_size_tables(statistics: TrialStatistics) -> PageElementIterator:
    keys, experiment = ["size", "method", "seed"], "svm-block-size"
    scores = require_rows(statistics, TRIALS_TABLE, experiment).set_index(keys)
    votes = require_rows(statistics, "ballot", experiment, rule="paper").set_index(keys)
    critical_paths = require_rows(statistics, "critical_path", experiment).set_index(keys)
    trials = pd.concat(
        [
            scores[["accuracy", "fit_seconds"]],
            votes["deferred_share"],
            critical_paths["critical_seconds"],
        ],
        axis=1,
    )
    data = trials.groupby(["size", "method"]).mean().reset_index()
    methods = statistics.results.config["methods"]
    data["block_size"] = [methods[name]["params"].get("block_size") for name in data.pop("method")]
    columns: ColumnFormats = {
        "block_size": ("Block size", "{:,.0f}".format),
        "accuracy": ("Accuracy", format_percent),
        "deferred_share": ("Sent to KNN", format_percent),
        "fit_seconds": ("Wall time (s)", format_significant_digits),
        "critical_seconds": ("Critical path (s)", format_significant_digits),
    }
    caption = "Cascade-KNN as its block size changes, with our solver."
    yield build_record_table(experiment, caption, data.sort_values(["size", "block_size"]), columns)
