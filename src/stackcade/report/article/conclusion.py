"""The article's conclusion."""

from dataclasses import replace

from stackcade.report.article import elm_exploratory, svm, svm_exploratory
from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    guard_text,
    require_conclusive_results,
    require_condition,
    require_passing_tests,
)
from stackcade.report.formatting import format_pass_count, format_sample_size_range
from stackcade.study.claims.decision_rules import ClaimStatus


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(context, "", _summarize_elm_claims, _summarize_elm_baseline),
        build_paragraph(
            context,
            "",
            _summarize_svm_reproducibility,
            _summarize_cascade_knn_tradeoff,
            _summarize_sensitivity_to_settings,
        ),
    ]


@guard_text("the ELM paper as a whole")
def _summarize_elm_claims(context: ReportContext) -> str:
    central_results = [
        result
        for result in context.claim_results
        if result.claim.central and result.claim.paper == "ELM"
    ]
    require_condition(all(result.status != ClaimStatus.DOES_NOT_HOLD for result in central_results))
    require_conclusive_results(central_results)
    return "Each of the ELM paper's central claims holds, in whole or in part."


@guard_text("the ELM paper's baselines")
def _summarize_elm_baseline(context: ReportContext) -> str:
    tests = elm_exploratory.compare_equal_size_elm_with_fdsn(context, "not worse")
    require_passing_tests(tests, majority=True)
    return (
        "The paper has no systematic baseline of equal size. In our exploratory comparison, a "
        "single ELM with as many parameters as FDSN is about as accurate or better on most data "
        "sets, so it is worth trying first where the size of the model matters."
    )


@guard_text("the SVM paper as a whole")
def _summarize_svm_reproducibility(context: ReportContext) -> str:
    results = [
        *context.get_claim_results("svm-accuracies"),
        *context.get_claim_results("knn-shares"),
    ]
    require_conclusive_results(results)
    settings = f"at its stated settings ({svm.format_vote_settings(context)})"
    if all(result.status == ClaimStatus.DOES_NOT_HOLD for result in results):
        return (
            f"Most of the SVM paper's values for Cascade-KNN are not reproduced {settings}, with "
            "either preprocessing variant. This does not show that they are wrong, because the "
            "paper does not describe its preprocessing."
        )
    tests = [test for result in results for test in result.tests]
    return (
        f"Over both preprocessing variants, {format_pass_count(tests)} of the SVM paper's values "
        f"for Cascade-KNN are reproduced {settings}."
    )


@guard_text("Cascade-KNN's trade-off between time and accuracy")
def _summarize_cascade_knn_tradeoff(context: ReportContext) -> str:
    time_tests = require_passing_tests(
        (replace(test, bounds=(0, 1)) for test in context.get_executed_tests("half-of-isolated")),
        majority=True,
    )
    require_passing_tests(svm.compare_accuracy_with_exact_svm(context, "cascade-knn"))
    return (
        "At those settings, Cascade-KNN is less accurate than the isolated SVM, and it trains "
        f"faster with LIBSVM on the {format_sample_size_range(time_tests)} that we timed."
    )


@guard_text("the sensitivity of Cascade-KNN to its settings")
def _summarize_sensitivity_to_settings(context: ReportContext) -> str:
    if not (row_by_setting := svm_exploratory.find_chart1_settings(context)):
        return "The alternative settings that we examined do not reproduce all of Chart 1 either."
    return (
        "The agreement with Chart 1 is sensitive to the settings: all of its accuracies are "
        f"reproduced {svm_exploratory.format_chart1_settings(row_by_setting)}. "
        f"{svm_exploratory.describe_chart2_matches(row_by_setting)} We found these "
        "settings post hoc, so they are a possible explanation and not a confirmation."
    )
