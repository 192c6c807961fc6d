"""Parity plots of our accuracies against the published ones."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import Figure, MultiPanelFigure
from stackcade.report.formatting import format_pass_count, get_point_estimates
from stackcade.report.sections.svm_charts import KNN_CONDITION
from stackcade.report.style import (
    FOREGROUND_COLOR,
    VARIANT_COLORS,
    add_compact_legend,
    create_titled_axes,
    get_display_name,
)
from stackcade.study.claims.decision_rules import ClaimTest, ClaimTestOutcome

MATCH_COLOR = "#0072B2"
MISMATCH_COLOR = "#D55E00"


def plot_accuracy_agreement(context: ReportContext) -> MultiPanelFigure:
    """Return one parity plot per paper that has trials. Raise `MissingTrialsError` if none has."""
    plot_function_by_claim = {
        "elm-accuracies": _plot_elm_agreement,
        "svm-accuracies": _plot_svm_agreement,
    }
    executed_claims = [
        claim
        for claim in plot_function_by_claim
        if any(
            test.estimate for result in context.get_claim_results(claim) for test in result.tests
        )
    ]
    tolerance = 100 * context.statistics.rules.cell_tolerance
    caption = (
        "Our accuracies against the published ones. The grey band is "
        f"±{tolerance:g} points, and the tolerance is wider where the ELM paper's standard "
        "deviation is large. That paper has six methods on each data set. The SVM paper has "
        "Cascade-KNN and plain KNN at each sample size, which we run with two preprocessing "
        "variants."
    )
    panels = [
        plot_function_by_claim[claim](context)
        for claim in executed_claims or plot_function_by_claim
    ]
    return MultiPanelFigure("agreement", caption, panels)


def _create_parity_axes(context: ReportContext, title: str, tests: Sequence[ClaimTest]) -> Axes:
    """Create axes that span the values of `tests`, with the diagonal and its tolerance band."""
    axes = create_titled_axes(title, "Published accuracy (%)", "Our accuracy (%)", 3.5)
    values = [*get_point_estimates(tests), *(test.published_value for test in tests)]
    limits = (100 * min(values) - 2, min(100 * max(values) + 2, 101))
    tolerance = 100 * context.statistics.rules.cell_tolerance
    lows, highs = ([limit + offset for limit in limits] for offset in (-tolerance, tolerance))
    axes.fill_between(limits, lows, highs, color="#dcdcdc", lw=0)
    axes.plot(limits, limits, color=FOREGROUND_COLOR, lw=0.6)
    axes.set(xlim=limits, ylim=limits)
    return axes


def _plot_accuracy_points(axes: Axes, tests: Sequence[ClaimTest], **style: Any) -> None:
    if tests:
        published_percentages = [100 * test.published_value for test in tests]
        axes.plot(
            published_percentages,
            [100 * value for value in get_point_estimates(tests)],
            ls="none",
            ms=4.5,
            **style,
        )


def _plot_elm_agreement(context: ReportContext) -> Figure:
    tests = context.get_executed_tests("elm-accuracies")
    axes = _create_parity_axes(context, f"ELM paper: {format_pass_count(tests)} reproduced", tests)
    passed_tests = [test for test in tests if test.outcome == ClaimTestOutcome.PASSED]
    _plot_accuracy_points(axes, passed_tests, marker="o", color=MATCH_COLOR, label="Reproduced")
    other_tests = [test for test in tests if test not in passed_tests]
    for dataset, marker in zip(
        dict.fromkeys(test.label[0] for test in other_tests), "^sDvP*X", strict=False
    ):
        selected_tests = [test for test in other_tests if test.label[0] == dataset]
        _plot_accuracy_points(
            axes,
            selected_tests,
            marker=marker,
            color=MISMATCH_COLOR,
            mfc="none",
            label=f"Not reproduced: {get_display_name(dataset)}",
        )
    add_compact_legend(axes, "upper left")
    return Figure("agreement-elm", "The ELM paper's accuracies against ours.", axes)


def _plot_svm_agreement(context: ReportContext) -> Figure:
    tests = context.get_executed_tests("svm-accuracies")
    knn_results = context.get_claim_results("svm-accuracies", KNN_CONDITION)
    knn_tests = [test for result in knn_results for test in result.tests if test.estimate]
    axes = _create_parity_axes(
        context, f"Cascade-KNN: {format_pass_count(tests)} reproduced", tests + knn_tests
    )
    for results, name, style in (
        (context.get_claim_results("svm-accuracies"), "Cascade-KNN", {"marker": "o"}),
        (knn_results, "KNN", {"marker": "s", "mfc": "none"}),
    ):
        for result, color in zip(results, VARIANT_COLORS, strict=False):
            assert result.variant
            executed_tests = [test for test in result.tests if test.estimate]
            _plot_accuracy_points(
                axes, executed_tests, color=color, label=f"{name}, {result.variant.name}", **style
            )
    axes.set_ylim(bottom=axes.get_ylim()[0] - 5)
    add_compact_legend(axes, "lower right")
    return Figure("agreement-svm", "The SVM paper's accuracies against ours.", axes)
