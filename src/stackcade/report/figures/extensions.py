"""Plots of accuracy against training time, and of accuracy along a drifting stream."""

from matplotlib.ticker import EngFormatter, LogLocator

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import Figure
from stackcade.report.plot_helpers import plot_accuracy_bands, set_log_scale
from stackcade.report.sections.streams import aggregate_batch_accuracy
from stackcade.report.style import (
    add_compact_legend,
    create_titled_axes,
    get_display_name,
    get_method_color,
    get_method_marker,
)
from stackcade.report.table_helpers import require_rows
from stackcade.study.claims.estimates import TRIALS_TABLE

# The maximum number of points on a stream's curve. Each averages a bin of consecutive batches.
_MAX_CURVE_POINTS = 12


def plot_accuracy_against_time(context: ReportContext) -> Figure:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-scale", "svm-scale-large")
    trials = trials.assign(seconds=trials["fit_seconds"] + trials["predict_seconds"])
    axes = create_titled_axes(
        "a  Accuracy against time", "Seconds to train and predict", "Test accuracy (%)", 3.2
    )
    for method, rows in trials.groupby("method", sort=False):
        means = rows.groupby("size")[["seconds", "accuracy"]].mean()
        line = (means["seconds"], 100 * means["accuracy"])
        axes.plot(
            *line,
            color=get_method_color(method),
            marker=get_method_marker(method),
            ms=4,
            label=get_display_name(method),
        )
    set_log_scale(axes, "x")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    add_compact_legend(axes, "below", 2)
    return Figure("svm-accuracy-against-time", "Accuracy against time, as the sample grows.", axes)


def plot_drifting_stream_accuracy(context: ReportContext) -> Figure:
    batches = require_rows(context.statistics, "stream", "elm-stream", order="drifting")
    bin_indices = batches["rows_seen"].rank(method="dense").sub(1)
    bin_indices = bin_indices * _MAX_CURVE_POINTS // (bin_indices.max() + 1)
    batches["rows_seen"] = batches.groupby(bin_indices)["rows_seen"].transform("max")
    axes = create_titled_axes("b  A drifting stream", "Rows seen", "Accuracy on new rows (%)", 3.2)
    plot_accuracy_bands(axes, aggregate_batch_accuracy(batches, "rows_seen"), "rows_seen")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    add_compact_legend(axes, "below", 2)
    return Figure("elm-stream-drifting", "Accuracy along a drifting stream.", axes)
