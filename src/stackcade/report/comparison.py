"""Write the report of a comparison on a user's table."""

import shutil
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator

from stackcade.exceptions import format_value_list
from stackcade.report import style
from stackcade.report.document.elements import Figure, Page, Section
from stackcade.report.document.table import Table, TableCell, write_csv
from stackcade.report.error_analysis import ERROR_REPORT_BUILDERS, format_target_value
from stackcade.report.writers.html import write_page
from stackcade.study.evaluation.task_types import METRICS, TASKS, get_task_for_metric
from stackcade.study.results import Results
from stackcade.study.winner import BASELINES, BestModelSummary, merge_trial_scores, rank_methods

MAX_IMPORTANCE_ROWS = 15


def write_comparison_report(
    results_directory: Path, summary_path: Path, model_path: Path, output_directory: Path
) -> None:
    """Write the HTML report, `trials.csv`, the model, and `ranking.txt` for the terminal.

    `summary_path` is the JSON file of the `BestModelSummary`.
    """
    results = Results.read(results_directory)
    summary = BestModelSummary.from_json_file(summary_path)
    compare_config = results.config["compare"]
    trials = merge_trial_scores(results)
    metric = compare_config["metric"]
    task = TASKS[get_task_for_metric(metric)]
    ranking = rank_methods(results)
    table = _build_ranking_table(ranking, trials, compare_config)
    headline = _format_best_model_summary(summary, compare_config)
    notices = [
        *compare_config["warnings"],
        *compare_config["notes"],
        *_format_near_tie_notices(ranking, metric),
    ]
    if summary.method in BASELINES and len(ranking) > 1:
        notices.insert(
            0,
            f"No method beats the baseline in {METRICS[metric].label}, so the saved model predicts "
            "a constant. The columns may not predict the target, or another --metric may suit it.",
        )
    if dropped := [name for name, kind, _ in summary.columns if kind == "dropped"]:
        notices.append(
            f"Dropped columns: {format_value_list(dropped)}. The report's column table gives the "
            "reasons."
        )
    if trials["processor"].nunique() > 1:
        notices.append("The trials ran on different processors, so their times are not comparable.")
    errors = ERROR_REPORT_BUILDERS[task.error_measure_name](pd.DataFrame(summary.errors))
    sections = [
        Section("comparison", "Ranking", [table, _plot_score_against_time(ranking, metric)]),
        Section(
            "winner",
            "The best model",
            [_describe_saved_model(summary), *errors, _build_importance_table(summary, metric)],
        ),
        Section("tried", "Methods", [_build_methods_table(ranking, trials, compare_config)]),
        Section(
            "reading",
            "Columns",
            [
                compare_config["task_note"],
                _describe_feature_scaling(summary),
                _build_columns_table(summary),
            ],
        ),
    ]
    title = f"Predicting {compare_config['target']} from {compare_config['file']}"
    write_page(Page(title, headline, notices, sections), output_directory)
    write_csv(trials, output_directory / "trials.csv")
    shutil.copy(model_path, output_directory)
    text = "\n".join([_format_ranking_for_terminal(table, metric), "", headline, *notices])
    (output_directory / "ranking.txt").write_text(text + "\n", encoding="utf-8")


def _format_metric_heading(metric: str) -> str:
    label = METRICS[metric].label
    return label[0].upper() + label[1:]


def _get_interval_column_names(metric: str) -> list[str]:
    return [metric, f"{metric}_low", f"{metric}_high"]


def _build_score_cell(scores: Mapping[str, Any], metric: str) -> TableCell:
    """Return a table cell with the value and the confidence interval of `metric` in `scores`."""
    value, low, high = (scores[key] for key in _get_interval_column_names(metric))
    if np.isnan(value):
        return TableCell("undefined", tone="muted")
    if METRICS[metric].is_proportion:
        return TableCell(f"{value:.1%}", f"{100 * low:.1f}–{100 * high:.1f}")
    texts = [_format_metric_value(number, metric, value) for number in (value, low, high)]
    return TableCell(texts[0], (" to " if low < 0 else "–").join(texts[1:]))


def _format_metric_value(value: float, metric: str, magnitude: float) -> str:
    return (
        format_target_value(value, magnitude)
        if METRICS[metric].has_target_units
        else f"{value:z.3f}"
    )


def _build_ranking_table(
    ranking: pd.DataFrame, trials: pd.DataFrame, compare_config: dict[str, Any]
) -> Table:
    metrics = dict.fromkeys(
        [compare_config["metric"], *TASKS[get_task_for_metric(compare_config["metric"])].metrics]
    )
    display_frame = pd.DataFrame({"Method": ranking.index}, index=ranking.index)
    for metric in metrics:
        display_frame[_format_metric_heading(metric)] = [
            _build_score_cell(row, metric) for _, row in ranking.iterrows()
        ]
    display_frame["Fit (s)"] = ranking["fit_seconds"].map("{:.2f}".format)
    display_frame["Predict (s)"] = ranking["predict_seconds"].map("{:.3f}".format)
    display_frame["Size (kB)"] = (ranking["model_bytes"] / 1000).map("{:,.1f}".format)
    losses = " and ".join(METRICS[name].label for name in metrics if METRICS[name].is_loss)
    caption = (
        f"Ranked by {METRICS[compare_config['metric']].label}. Lower is better for {losses}. "
        f"Splits: {trials['seed'].nunique()}, {compare_config['split']}, of about "
        f"{trials['n_train'].mean():,.0f} training and {trials['n_test'].mean():,.0f} test rows. "
        "Values are means, with 95% intervals for a test set of that size. Fit time includes the "
        "hyperparameter search."
    )
    score_columns = [key for metric in metrics for key in _get_interval_column_names(metric)]
    data = ranking[[*score_columns, "fit_seconds", "predict_seconds", "model_bytes"]]
    return Table("ranking", caption, display_frame, data.reset_index())


def _format_ranking_for_terminal(ranking: Table, metric: str) -> str:
    """Return `ranking` as plain text. To limit the width, only `metric` keeps its interval."""
    heading = _format_metric_heading(metric)
    texts = ranking.display_frame.map(lambda cell: getattr(cell, "text", cell))
    texts[heading] = ranking.display_frame[heading].map(str)
    omitted = {"Size (kB)", _format_metric_heading("average_precision")} - {heading}
    return texts.drop(columns=list(omitted), errors="ignore").to_string(index=False)


def _format_best_model_summary(summary: BestModelSummary, compare_config: dict[str, Any]) -> str:
    *leading_scores, last_score = (
        f"{metric.label} {_build_score_cell(summary.scores, name)}"
        for name, metric in TASKS[get_task_for_metric(compare_config["metric"])].metrics.items()
    )
    rows = "later rows" if compare_config["split"] == "by time" else "rows"
    source = f"rows of {compare_config['test']}" if compare_config["test"] else rows
    return (
        f"{summary.method} ranks first. On {summary.test_row_count:,} {source} that were not used "
        f"for model selection, it has {', '.join(leading_scores)} and {last_score}."
    )


def _format_near_tie_notices(ranking: pd.DataFrame, metric: str) -> list[str]:
    """Return a notice of the methods whose mean lies within the best method's interval, if any."""
    _, low, high = ranking.iloc[0][_get_interval_column_names(metric)]
    tied_methods = ranking.index[ranking[metric].between(low, high)].drop(
        ranking.index[0], "ignore"
    )
    if tied_methods.empty:
        return []
    return [
        f"Within the best method's 95% interval, and possibly as good: {', '.join(tied_methods)}."
    ]


def _plot_score_against_time(ranking: pd.DataFrame, metric_name: str) -> Figure:
    metric = METRICS[metric_name]
    unit, factor = (" (%)", 100) if metric.is_proportion else ("", 1)
    axes = style.create_axes(
        "Time to fit and predict (s)", _format_metric_heading(metric_name) + unit, size=(6.4, 4.6)
    )
    # Omit the baseline, whose score would compress the other methods into one corner.
    plotted = ranking.drop(BASELINES, errors="ignore") if len(ranking) > 1 else ranking
    point_styles = zip(cycle("osD^vP<X>*hp8"), cycle(style.PALETTE))
    for (method, row), (marker, colour) in zip(plotted.iterrows(), point_styles, strict=False):
        value, low, high = factor * row[_get_interval_column_names(metric_name)]
        axes.errorbar(
            row["fit_seconds"] + row["predict_seconds"],
            value,
            yerr=np.abs([[value - low], [high - value]]),
            fmt=marker,
            color=colour,
            elinewidth=0.8,
            label=method,
        )
    axes.set_xscale("log")
    min_seconds, max_seconds = axes.get_xlim()
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if max_seconds < 1000 * min_seconds else (1,))
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    style.add_top_legend(axes, 4)
    direction = "Down" if metric.is_loss else "Up"
    caption = (
        f"{_format_metric_heading(metric_name)} against time, with 95% intervals. {direction} and "
        "left is better."
    )
    return Figure("accuracy-against-time", caption, axes)


def _describe_saved_model(summary: BestModelSummary) -> str:
    hyperparameters = f" ({summary.hyperparameters})" if summary.hyperparameters else ""
    return (
        f"model.skops contains {summary.method}{hyperparameters} and its preprocessing, refitted "
        f"on all {summary.train_row_count:,} rows. Apply it with: stackcade predict model.skops "
        "FILE"
    )


def _build_importance_table(summary: BestModelSummary, metric_name: str) -> Table:
    """Return the permutation importance of each column, in descending order."""
    data = pd.DataFrame(summary.importance).sort_values("harm", ascending=False, kind="stable")
    top = data[:MAX_IMPORTANCE_ROWS].fillna(0)
    metric = METRICS[metric_name]
    max_loss = top["harm"].max()
    loss_cells = [
        TableCell(
            f"{100 * loss:z.1f} points"
            if metric.is_proportion
            else _format_metric_value(loss, metric_name, max_loss),
            bar=loss / max_loss if loss > 0 else 0,
        )
        for loss in top["harm"]
    ]
    heading = f"{'Rise' if metric.is_loss else 'Fall'} in {metric.label}"
    display_frame = pd.DataFrame({"Column": top["column"], heading: loss_cells})
    caption = (
        "Permutation importance: how much the best model's score on the final test rows worsens "
        "when a column is shuffled. Correlated columns each appear less important."
    )
    if len(data) > len(top):
        caption += f" These are the first {len(top)}, and the CSV has all."
    return Table("importance", caption, display_frame, data)


def _build_methods_table(
    ranking: pd.DataFrame, trials: pd.DataFrame, compare_config: dict[str, Any]
) -> Table:
    hyperparameters = trials[trials["seed"] == 0].set_index("method")["settings"]
    rows = [
        (method, about, tuning or "No", hyperparameters[method])
        for method in ranking.index
        for about, tuning in [compare_config["about"][method]]
    ]
    display_frame = pd.DataFrame(rows, columns=["Method", "What it is", "Tuned", "Chosen settings"])
    caption = (
        "Hyperparameters are selected separately for each split. These are the first split's, "
        "and trials.csv has all."
    )
    return Table("methods", caption, display_frame, is_prose=True)


def _describe_feature_scaling(summary: BestModelSummary) -> str:
    if summary.has_common_scale:
        return (
            "Numeric columns use one common scale, which had a lower validation loss than "
            "separate scales."
        )
    return "Each numeric column is scaled separately."


def _build_columns_table(summary: BestModelSummary) -> Table:
    display_frame = pd.DataFrame(summary.columns, columns=["Column", "Read as", "Details"])
    caption = "How the saved model parses each column, or why the column was dropped."
    return Table(
        "columns", caption, display_frame, is_prose=True, is_collapsed=len(display_frame) > 60
    )
