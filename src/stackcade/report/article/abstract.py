"""The article's abstract, of at most 250 words. The README's findings reuse its summaries."""

from stackcade.report.article import elm_exploratory, svm, svm_exploratory, svm_generalization
from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    guard_text,
    require_passing_tests,
)
from stackcade.report.formatting import (
    format_difference_range,
    format_estimate_range,
    format_pass_count,
    format_sample_size_range,
)


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        "We reproduce two papers that reduce training cost by combining small models. The first "
        "proposes FDSN, a stack of extreme learning machines (ELMs). The second proposes "
        "Cascade-KNN, a vote of support vector machines (SVMs) that defers undecided rows to "
        "k-nearest neighbours (KNN).",
        summarize_elm_results(context),
        summarize_svm_results(context),
        build_paragraph(
            context,
            "",
            "The following results are exploratory.",
            elm_exploratory.summarize_iris_gain,
            elm_exploratory.summarize_equal_size_baseline,
            svm_exploratory.summarize_other_settings,
            svm_generalization.summarize_solver_dependence,
        ),
    ]


def summarize_elm_results(context: ReportContext) -> str:
    return build_paragraph(context, "", _describe_elm_accuracy_matches, _describe_fdsn_cost)


def summarize_svm_results(context: ReportContext) -> str:
    return build_paragraph(
        context,
        "",
        _describe_chart_matches,
        _describe_cascade_knn_accuracy_loss,
        _describe_cascade_knn_speed,
    )


@guard_text("the ELM paper's accuracies")
def _describe_elm_accuracy_matches(context: ReportContext) -> str:
    tests = context.get_executed_tests("elm-accuracies")
    fdsn_tests = [test for test in tests if "fdsn" in test.label]
    return (
        f"Of the ELM paper's accuracies, {format_pass_count(tests)} are reproduced, including "
        f"{format_pass_count(fdsn_tests)} for FDSN."
    )


@guard_text("FDSN's cost")
def _describe_fdsn_cost(context: ReportContext) -> str:
    require_passing_tests(context.get_executed_tests("fdsn-smallest"))
    time_tests = context.get_executed_tests("fdsn-fastest")
    return (
        f"FDSN is the smallest stack, and the fastest to train on {format_pass_count(time_tests)} "
        "data sets."
    )


@guard_text("the SVM paper's charts")
def _describe_chart_matches(context: ReportContext) -> str:
    return (
        "The SVM paper omits its preprocessing, so we test two variants. At its "
        f"settings ({svm.format_vote_settings(context)}), "
        f"{format_pass_count(context.get_executed_tests('svm-accuracies'))} accuracies and "
        f"{format_pass_count(context.get_executed_tests('knn-shares'))} fractions of rows "
        "deferred to KNN are reproduced."
    )


@guard_text("Cascade-KNN's loss of accuracy")
def _describe_cascade_knn_accuracy_loss(context: ReportContext) -> str:
    tests = require_passing_tests(svm.compare_accuracy_with_exact_svm(context, "cascade-knn"))
    return (
        f"At those settings, Cascade-KNN is {format_difference_range(tests, -1)} less accurate "
        "than a single SVM."
    )


@guard_text("the times with LIBSVM")
def _describe_cascade_knn_speed(context: ReportContext) -> str:
    tests = context.get_executed_tests("half-of-isolated")
    return (
        f"With LIBSVM, on {format_sample_size_range(tests)}, Cascade-KNN trains in "
        f"{format_estimate_range(tests)} the time of a single SVM, significantly under half in "
        f"{format_pass_count(tests)} cases."
    )
