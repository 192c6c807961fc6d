"""Plots of FDSN's cost and gain, the ELM paper's Figures 3 and 4, and weight initialization."""

import numpy as np
from matplotlib import colormaps

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import Figure, MultiPanelFigure
from stackcade.report.formatting import format_range
from stackcade.report.plot_helpers import (
    draw_reference_line,
    plot_accuracy_bands,
    plot_error_bars,
    set_log_scale,
    set_row_labels,
)
from stackcade.report.style import (
    FOREGROUND_COLOR,
    add_compact_legend,
    create_titled_axes,
    get_display_name,
    get_method_color,
    get_method_marker,
    synchronize_y_limits,
)
from stackcade.report.table_helpers import require_rows
from stackcade.study.checks.elm import select_grid_accuracies
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector, TrialStatistics

ACCURACY_AXIS_LABEL = "Test accuracy (%)"
# Display name of a weight initialization -> (experiment, method name suffix).
WEIGHT_INITIALIZATION_VARIANTS = {
    "toolbox's weights": ("elm-saturation", ""),
    "scaled weights": ("elm-saturation", "-scaled"),
    "data-driven": ("elm-default", "-default"),
}


def plot_fdsn_time_and_accuracy(context: ReportContext) -> MultiPanelFigure:
    """Plot FDSN's time relative to the fastest other stacked ELM, and its gain over single ELMs."""
    statistics = context.statistics
    tests = context.get_executed_tests("fdsn-fastest")
    time_axes = create_titled_axes("a  Training time", "FDSN ÷ fastest other stack", "")
    ratios = {row_index: test.estimate for row_index, test in enumerate(tests)}
    plot_error_bars(
        time_axes, ratios, horizontal=True, color=get_method_color("fdsn"), label="Ours"
    )
    time_axes.plot(
        [test.published_value for test in tests],
        range(len(tests)),
        "x",
        color=FOREGROUND_COLOR,
        label="Paper",
    )
    draw_reference_line(time_axes, 1, horizontal=True)
    set_row_labels(time_axes, [get_display_name(test.label[0]) for test in tests])
    time_axes.set_xlim(left=0)
    add_compact_legend(time_axes, "below", 2)

    datasets = list(require_rows(statistics, TRIALS_TABLE, "elm")["dataset"].unique())
    gain_axes = create_titled_axes("b  Accuracy", "FDSN − single network (points)", "")
    for offset, experiment, baseline_method, color in (
        (-0.15, "elm", "relm-100", get_method_color("relm-100")),
        (0.15, "elm-baselines", "relm-equal-size", FOREGROUND_COLOR),
    ):
        gains = {
            row_index + offset: statistics.estimate_accuracy_difference(
                TrialSelector(experiment, name, "fdsn"),
                TrialSelector(experiment, name, baseline_method),
            )
            for row_index, name in enumerate(datasets)
        }
        plot_error_bars(
            gain_axes,
            gains,
            horizontal=True,
            scale=100,
            color=color,
            label=get_display_name(baseline_method),
        )
    draw_reference_line(gain_axes, 0, horizontal=True)
    set_row_labels(gain_axes, [get_display_name(name) for name in datasets])
    add_compact_legend(gain_axes, "below", 2)
    caption = (
        "Cost and accuracy of FDSN. **a** Its training time relative to the fastest other stacked "
        "model. **b** Its accuracy minus that of a single network, which has either the size of "
        "one module or as many parameters as FDSN (exploratory)."
    )
    panels = [
        Figure("elm-time", "FDSN's training time over the next fastest stack's.", time_axes),
        Figure("elm-gain", "FDSN's accuracy minus that of single networks.", gain_axes),
    ]
    return MultiPanelFigure("worth", caption, panels)


def plot_accuracy_by_depth(context: ReportContext) -> MultiPanelFigure:
    """Plot accuracy against the number of modules, as in the paper's Figures 3 and 4."""
    rows = require_rows(context.statistics, "stages", "elm-depth", dataset="segment")
    published_depth = context.statistics.published.get_cell_value("table2", "fdsn", "n_modules")
    panels = []
    for panel_letter, panel_rows in (("a", rows[rows["module"] <= published_depth]), ("b", rows)):
        title = f"Segment, up to {panel_rows['module'].max()} modules"
        axes = create_titled_axes(f"{panel_letter}  {title}", "Modules S", ACCURACY_AXIS_LABEL, 2.3)
        plot_accuracy_bands(axes, panel_rows, "module", markers=False)
        add_compact_legend(axes, "lower right", 2)
        panels.append(
            Figure(
                f"elm-figure3{panel_letter}", f"The paper's Figure 3{panel_letter}: {title}.", axes
            )
        )
    synchronize_y_limits([panel.axes for panel in panels])
    caption = (
        "Our counterparts of the ELM paper's Figures 3 (**a**, **b**) and 4 (**c**, **d**). "
        "A band is one standard "
        "deviation over seeds. In **c** and **d**, neighbouring widths *L* are averaged."
    )
    return MultiPanelFigure("depth", caption, panels + _plot_width_depth_grid(context.statistics))


def _plot_width_depth_grid(statistics: TrialStatistics) -> list[Figure]:
    points = select_grid_accuracies(statistics)
    if points.empty:
        return []
    min_width, *larger_widths = sorted(points["L"].unique())
    groups = [
        [min_width],
        *(group.tolist() for group in np.array_split(larger_widths, 3) if len(group)),
    ]
    panels = []
    for published_letter, panel_letter, (method, method_points) in zip(
        "ab", "cd", points.groupby("method"), strict=False
    ):
        title = f"SatImage, {get_display_name(method)}"
        axes = create_titled_axes(f"{panel_letter}  {title}", "Modules S", ACCURACY_AXIS_LABEL, 2.3)
        for index, widths in enumerate(groups):
            by_seed = (
                100
                * method_points[method_points["L"].isin(widths)]
                .groupby(["S", "seed"])["accuracy"]
                .mean()
            )
            mean = by_seed.groupby("S").mean()
            deviation = by_seed.groupby("S").std()
            color = colormaps["viridis"](0.85 - 0.28 * index)
            axes.plot(mean, color=color, label=f"L = {format_range(widths, '{:,.0f}'.format)}")
            band = (mean - deviation, mean + deviation)
            axes.fill_between(mean.index, *band, color=color, alpha=0.12, lw=0)
        set_log_scale(axes, "x")
        add_compact_legend(axes, "lower right")
        panels.append(
            Figure(
                f"elm-figure4{published_letter}",
                f"The paper's Figure 4{published_letter}: {title}.",
                axes,
            )
        )
    synchronize_y_limits([panel.axes for panel in panels])
    return panels


def plot_accuracy_by_initialization(context: ReportContext) -> Figure:
    """Plot the accuracy of R-ELM-100 and FDSN on MNIST and USPS for each weight initialization."""
    datasets = set(require_rows(context.statistics, TRIALS_TABLE, "elm-saturation")["dataset"])
    rows = [
        (name, initialization)
        for name in ("mnist", "usps")
        if name in datasets
        for initialization in WEIGHT_INITIALIZATION_VARIANTS
    ]
    axes = create_titled_axes("a  Digit images, by initialization", ACCURACY_AXIS_LABEL, "")
    for offset, method in ((-0.12, "relm-100"), (0.12, "fdsn")):
        scores = {}
        for row_index, (name, initialization) in enumerate(rows):
            experiment, suffix = WEIGHT_INITIALIZATION_VARIANTS[initialization]
            selector = TrialSelector(experiment, name, method + suffix)
            scores[row_index + offset] = context.statistics.estimate_accuracy(selector)
        style = {
            "color": get_method_color(method),
            "marker": get_method_marker(method),
            "label": get_display_name(method),
        }
        plot_error_bars(axes, scores, horizontal=True, scale=100, **style)
    set_row_labels(
        axes, [f"{get_display_name(name)}, {initialization}" for name, initialization in rows]
    )
    add_compact_legend(axes, "below", 2)
    return Figure("elm-draws", "Accuracy on the digits, for three weight initializations.", axes)
