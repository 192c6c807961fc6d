"""Plots of the SVM paper's Figures 5 and 6, of tuned accuracies, and of the preprocessing."""

from itertools import product
from typing import Any

from matplotlib import colormaps

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import Figure, MultiPanelFigure
from stackcade.report.plot_helpers import (
    configure_sample_size_axis,
    draw_reference_line,
    plot_accuracy_bands,
    plot_error_bars,
    set_log_scale,
)
from stackcade.report.sections.svm_charts import select_threshold_rows
from stackcade.report.style import (
    FOREGROUND_COLOR,
    VARIANT_COLORS,
    add_compact_legend,
    create_titled_axes,
    get_display_name,
    get_method_color,
    get_method_marker,
    synchronize_y_limits,
)
from stackcade.report.table_helpers import require_rows
from stackcade.study.checks.svm import TimingSource, accuracy, training_time
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector

SAMPLE_SIZE_AXIS_LABEL = "Sample size (rows)"
CASCADE_METHODS = ("cascade-converged", "cascade-one-pass", "cascade-knn")


def plot_training_time_ratios(context: ReportContext) -> MultiPanelFigure:
    """Plot each cascade's training time relative to the exact SVM's, by solver and variant."""
    require_rows(context.statistics, TRIALS_TABLE, "svm", "svm-libsvm-nodes")
    solver_names: dict[TimingSource, str] = {"libsvm": "LIBSVM", "ours": "Our solver"}
    panels = []
    for panel_letter, (timing_source, variant) in zip(
        "abcd", product(solver_names, context.variants), strict=True
    ):
        title = f"{solver_names[timing_source]}, {variant.name}"
        has_legend = timing_source == "ours"
        axes = create_titled_axes(
            f"{panel_letter}  {title}",
            SAMPLE_SIZE_AXIS_LABEL,
            "Training time ratio",
            2.7 if has_legend else 2.3,
        )
        for method in CASCADE_METHODS:
            tests = training_time(context.statistics, variant.dataset, method, "svc", timing_source)
            estimates = {test.label[0]: test.estimate for test in tests}
            plot_error_bars(axes, estimates, **_get_line_style(method, is_tuned=False))
        draw_reference_line(axes, 1)
        draw_reference_line(axes, 0.5, line_style=":")
        axes.set_yscale("log")
        sizes = context.statistics.published.sample_sizes
        axes.set_xlim(0.85 * min(sizes), 1.15 * max(sizes))
        configure_sample_size_axis(axes)
        if has_legend:
            add_compact_legend(axes, "below", 2)
        panels.append(Figure(f"svm-figure5{panel_letter}", f"The paper's Figure 5. {title}.", axes))
    synchronize_y_limits([panel.axes for panel in panels])
    for panel in panels:
        set_log_scale(panel.axes, "y")
    caption = (
        "Our counterpart of the SVM paper's Figure 5: the ratio of each training time to that of "
        "the isolated SVM "
        "with the same solver and rows. The paper claims that Cascade-KNN is below the dotted line."
    )
    return MultiPanelFigure("svm-speed", caption, panels)


def _get_line_style(method: str, is_tuned: bool) -> dict[str, Any]:
    """Return the style of `method`'s curve. In every figure, dashes mean tuned C and gamma."""
    style = {"color": get_method_color(method), "marker": get_method_marker(method), "lw": 1.2}
    return style | (
        {"ls": "--", "mfc": "white"} if is_tuned else {"label": get_display_name(method)}
    )


def plot_accuracy_curves(context: ReportContext) -> MultiPanelFigure:
    """Plot accuracy by sample size, and each cascade's difference from the exact SVM."""
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm")
    published = context.statistics.published
    sizes = [size for size in published.sample_sizes if size <= trials["size"].max()]
    accuracy_panels, difference_panels = [], []
    for panel_letter, difference_letter, variant in zip("ab", "cd", context.variants, strict=True):
        axes = create_titled_axes(
            f"{panel_letter}  {variant.name}", SAMPLE_SIZE_AXIS_LABEL, "Test accuracy (%)", 2.9
        )
        # The cascades' curves would cover the exact SVM's, so they are plotted as differences.
        rows = trials[
            (trials["dataset"] == variant.dataset) & ~trials["method"].isin(CASCADE_METHODS[:2])
        ]
        plot_accuracy_bands(axes, rows, "size")
        for method in published.tables["chart1"]:
            published_percentages = [
                100 * published.get_cell_value("chart1", size, method) for size in sizes
            ]
            axes.plot(
                sizes, published_percentages, "x:", color=get_method_color(method), ms=5, lw=1
            )
        axes.plot([], [], "x:", color=FOREGROUND_COLOR, ms=5, lw=1, label="Published")
        configure_sample_size_axis(axes)
        add_compact_legend(axes, "upper left")
        accuracy_panels.append(
            Figure(f"svm-figure6{panel_letter}", f"The paper's Figure 6: {variant.name}.", axes)
        )

        axes = create_titled_axes(
            f"{difference_letter}  Difference from the isolated SVM",
            SAMPLE_SIZE_AXIS_LABEL,
            "Difference (points)",
            2.9,
        )
        for method, tuned in product(CASCADE_METHODS, (False, True)):
            tests = accuracy(
                context.statistics, variant.dataset, method, ["svc"], "below", tuned=tuned
            )
            estimates = {test.label[0]: test.estimate for test in tests}
            plot_error_bars(axes, estimates, scale=100, **_get_line_style(method, tuned))
        configure_sample_size_axis(axes)
        add_compact_legend(axes, "below", 2)
        alt_text = f"Accuracy minus the isolated SVM's, with {variant.name}."
        difference_panels.append(Figure(f"svm-gap-{panel_letter}", alt_text, axes))
    for panels in (accuracy_panels, difference_panels):
        synchronize_y_limits([panel.axes for panel in panels])
    caption = (
        "Accuracy on Covertype, with one preprocessing variant in each column. **a**, **b** Our "
        "counterpart of the SVM paper's Figure 6, with its Chart 1 dotted in each method's colour. "
        "The baseline "
        "cascades would cover the isolated SVM's curve. **c**, **d** Each cascade's accuracy minus "
        "the isolated SVM's: solid at the paper's *C* and *γ*, and dashed at tuned values "
        "(exploratory)."
    )
    return MultiPanelFigure("svm-curves", caption, accuracy_panels + difference_panels)


def plot_knn_accuracy_by_preprocessing(context: ReportContext) -> Figure:
    """Plot KNN's accuracy minus its value in the paper's Chart 1, per preprocessing variant.

    KNN depends on no SVM hyperparameter, so the difference isolates the preprocessing.
    """
    statistics = context.statistics
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-preprocessing")
    axes = create_titled_axes(
        "b  KNN on Covertype, by preprocessing", SAMPLE_SIZE_AXIS_LABEL, "Ours − paper (points)"
    )
    colors = dict(
        zip((variant.dataset for variant in context.variants), VARIANT_COLORS, strict=True)
    )
    for marker, (dataset, rows) in zip("^osD", trials.groupby("dataset", sort=False), strict=False):
        differences = {
            size: statistics.estimate_mean(
                statistics.get_values_by_seed(
                    TrialSelector("svm-preprocessing", dataset, "knn", size), "accuracy"
                )
                - statistics.published.get_cell_value("chart1", size, "knn")
            )
            for size in rows["size"].unique()
        }
        style: dict[str, Any] = {
            "color": colors.get(dataset, "#888888"),
            "marker": marker,
            "label": get_display_name(dataset),
        }
        plot_error_bars(axes, differences, scale=100, **style)
    tolerance = 100 * statistics.rules.cell_tolerance
    axes.axhspan(-tolerance, tolerance, color="#dcdcdc", lw=0, zorder=0)
    configure_sample_size_axis(axes)
    add_compact_legend(axes, "below", 2)
    return Figure("svm-preprocessing", "KNN's accuracy minus the published one.", axes)


def plot_voter_count_curves(context: ReportContext) -> MultiPanelFigure:
    """Plot the paper's Charts 1 and 2 beside our curves for each number of voters."""
    statistics = context.statistics
    rows = select_threshold_rows(statistics, "svm-voters")
    rows = rows[rows["threshold"] == context.get_method_parameter("cascade-knn", "vote_threshold")]
    sizes = sorted(rows["size"].unique())
    quantities = [
        ("accuracy", "chart1", "Test accuracy (%)"),
        ("deferred_share", "chart2", "Deferred rows (%)"),
    ]
    panels = []
    for panel_letter, ((column, chart, axis_label), variant) in zip(
        "abcd", product(quantities, context.variants), strict=True
    ):
        title = f"{panel_letter}  {variant.name}"
        axes = create_titled_axes(title, SAMPLE_SIZE_AXIS_LABEL, axis_label, 2.5)
        curves = rows[rows["dataset"] == variant.dataset].groupby("n_nodes")
        for index, (node_count, curve) in enumerate(curves):
            estimates = {
                size: statistics.estimate_mean(values)
                for size, values in curve.groupby("size")[column]
            }
            color = colormaps["viridis"](0.85 * index / max(1, len(curves) - 1))
            plot_error_bars(axes, estimates, scale=100, color=color, label=f"P = {node_count}")
        published_percentages = [
            100 * statistics.published.get_cell_value(chart, size, "cascade-knn") for size in sizes
        ]
        axes.plot(sizes, published_percentages, "x:", color=FOREGROUND_COLOR, label="Published")
        configure_sample_size_axis(axes)
        add_compact_legend(axes, "below", 4)
        alt_text = f"{axis_label} by the number of voters, with {variant.name}."
        panels.append(Figure(f"svm-voters-{panel_letter}", alt_text, axes))
    for row_panels in (panels[:2], panels[2:]):
        synchronize_y_limits([panel.axes for panel in row_panels])
    caption = (
        "Cascade-KNN by the number of voters *P*, at the paper's *R*, beside its Chart 1 (**a**, "
        "**b**) and Chart 2 (**c**, **d**)."
    )
    return MultiPanelFigure("svm-voters", caption, panels)
