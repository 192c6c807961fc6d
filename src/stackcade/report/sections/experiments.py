"""A table and figures for any experiment, including one that a user has added."""

from itertools import batched

import pandas as pd

from stackcade.report.document.elements import Figure, MultiPanelFigure, PageElement, Section
from stackcade.report.document.table import Table, TableCell
from stackcade.report.formatting import format_range
from stackcade.report.plot_helpers import (
    configure_sample_size_axis,
    plot_accuracy_bands,
    plot_error_bars,
    set_row_labels,
)
from stackcade.report.style import (
    FOREGROUND_COLOR,
    add_compact_legend,
    create_titled_axes,
    get_display_name,
)
from stackcade.report.table_helpers import (
    aggregate_over_seeds,
    aggregate_training_times,
    format_accuracy_summary,
    format_interval,
    format_number,
    format_percentage_points,
    format_significant_digits,
    format_training_time,
)
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector, TrialStatistics

GROUP_COLUMNS = ["dataset", "size", "method"]
MAX_PANELS_PER_FIGURE = 4


def build_experiment_section(statistics: TrialStatistics, experiment: str) -> Section:
    """Return a section on the trials of `experiment`, which must have some."""
    trials = statistics.select_rows(TRIALS_TABLE, experiment)
    trials = trials.reindex(columns=trials.columns.union(["accuracy", "r2", "C"], sort=False))
    panels = [
        _plot_dataset_accuracy(statistics, experiment, dataset, rows)
        for dataset, rows in trials.dropna(subset="accuracy").groupby("dataset", sort=False)
    ]
    caption = (
        f"Test accuracy in experiment {experiment}. Error bars are "
        f"{statistics.rules.confidence:.0%} confidence intervals, and any bands are one standard "
        "deviation over seeds."
    )
    elements: list[PageElement] = [_build_score_table(statistics, experiment, trials)]
    elements += [
        MultiPanelFigure(f"figure-{experiment}-{index}", caption, figure_panels)
        for index, figure_panels in enumerate(batched(panels, MAX_PANELS_PER_FIGURE, strict=False))
    ]
    return Section(f"section-{experiment}", f"Experiment {experiment}", elements)


def _build_score_table(statistics: TrialStatistics, experiment: str, trials: pd.DataFrame) -> Table:
    """Build a table of scores and times. The score is the accuracy or, for regression, R²."""
    trials = trials.assign(score=trials["accuracy"].fillna(trials["r2"]))
    other_columns = trials.groupby(GROUP_COLUMNS).agg(
        predict_seconds=("predict_seconds", "mean"), median_C=("C", "median"), r2=("r2", "mean")
    )
    data = aggregate_over_seeds(trials, GROUP_COLUMNS, "score").join(
        aggregate_training_times(statistics, trials, GROUP_COLUMNS).join(other_columns),
        GROUP_COLUMNS,
    )
    baseline_method = data["method"].iloc[0]
    rows: list[dict[str, object]] = []
    for (dataset, size), sample_rows in data.groupby(["dataset", "size"], sort=False):
        heading = get_display_name(dataset) + (f", {size:,} rows" if size else "")
        rows.append({"Method": TableCell(heading, tone="heading")})
        for row in sample_rows.itertuples():
            cells: dict[str, object] = {"Method": row.method}
            if pd.isna(row.r2):
                cells["Accuracy"] = format_accuracy_summary(row)
            else:
                cells["R²"] = f"{format_number(row.mean)} ± {format_number(row.deviation)}"
            difference = statistics.estimate_accuracy_difference(
                TrialSelector(experiment, dataset, row.method, size),
                TrialSelector(experiment, dataset, baseline_method, size),
            )
            if difference and row.method != baseline_method:
                cells["Difference (points)"] = format_interval(difference, format_percentage_points)
            seconds_text, _, interval_text = format_training_time(row).partition(" (")
            cells["Training time"] = TableCell(seconds_text, interval_text and f"({interval_text}")
            cells["Prediction time"] = f"{format_significant_digits(row.predict_seconds)} s"
            cells["Median C"] = None if pd.isna(row.median_C) else f"{row.median_C:.4g}"
            rows.append(cells)
    columns = ["Method", "Accuracy", "R²", "Difference (points)", "Training time"]
    display_frame = pd.DataFrame(rows).reindex(columns=[*columns, "Prediction time", "Median C"])
    caption = (
        f"Experiment {experiment}: test scores, as mean ± standard deviation over "
        f"{format_range(data['seeds'], str)} seeds. Parentheses hold "
        f"{statistics.rules.confidence:.0%} confidence intervals."
    )
    if display_frame["Difference (points)"].notna().any():
        caption += f" A difference is the paired difference in accuracy from {baseline_method}."
    return Table(
        f"experiment-{experiment}",
        caption,
        display_frame.dropna(axis=1, how="all"),
        data.drop(columns="r2"),
    )


def _plot_dataset_accuracy(
    statistics: TrialStatistics, experiment: str, dataset: str, trials: pd.DataFrame
) -> Figure:
    """Plot accuracy against the sample size or, if there is only one size, by method."""
    title = get_display_name(dataset)
    if trials["size"].nunique() > 1:
        axes = create_titled_axes(title, "Training rows", "Test accuracy (%)")
        row_counts = trials.groupby("size")["n_train"].transform("median")
        plot_accuracy_bands(axes, trials.assign(n_train=row_counts), "n_train")
        configure_sample_size_axis(axes)
        add_compact_legend(axes, "below", 2)
    else:
        methods, size = list(trials["method"].unique()), trials["size"].iloc[0]
        axes = create_titled_axes(title, "Test accuracy (%)", "", 1.2 + 0.2 * len(methods))
        estimates = {
            index: statistics.estimate_accuracy(TrialSelector(experiment, dataset, method, size))
            for index, method in enumerate(methods)
        }
        plot_error_bars(axes, estimates, horizontal=True, scale=100, color=FOREGROUND_COLOR)
        set_row_labels(axes, methods)
        axes.set_xlim(right=min(axes.get_xlim()[1], 100.5))
    return Figure(f"experiment-{experiment}-{dataset}", f"Test accuracy on {title}.", axes)
