"""Article text on the confirmatory results for the ELM paper."""

import math
from dataclasses import replace

from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    filter_by_outcome,
    guard_text,
    require_estimate,
    require_executed_tests,
    require_passing_tests,
)
from stackcade.report.formatting import (
    format_claim_statuses,
    format_difference_range,
    format_estimate_range,
    format_pass_count,
    format_significance_counts,
    format_test_labels,
    get_point_estimates,
)
from stackcade.report.table_helpers import MissingTrialsError, require_rows
from stackcade.study.claims.decision_rules import ClaimTest, ClaimTestOutcome
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector

LINEAR_TREND_CONDITION = "By a line fitted to the whole curve"


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(
            context,
            "Accuracy",
            _describe_accuracy_matches,
            _describe_stacked_model_accuracy,
            _describe_gain_over_single_module,
            _describe_digit_dataset_accuracy,
            _describe_unmodified_pca_accuracy,
        ),
        build_paragraph(context, "Training time", _describe_training_time),
        build_paragraph(context, "Model size", _describe_model_size, _describe_training_memory),
        build_paragraph(
            context,
            "Depth and width",
            _describe_depth_effect_on_segment,
            _describe_depth_effect_on_satimage,
        ),
        build_paragraph(context, "Other claims", _describe_regularization_search),
    ]


def _format_failed_test_clause(tests: list[ClaimTest]) -> str:
    """Return a clause that lists the data sets of the failed and inconclusive `tests`, if any."""
    clauses = [
        f"{verb} on {format_test_labels(selected_tests)}"
        for verb, outcome in (
            ("fails", ClaimTestOutcome.FAILED),
            ("is unclear", ClaimTestOutcome.INCONCLUSIVE),
        )
        if (selected_tests := filter_by_outcome(outcome, tests))
    ]
    return f"; it {', and '.join(clauses)}" if clauses else ""


def _format_status(context: ReportContext, claim: str) -> str:
    return format_claim_statuses(context.get_claim_results(claim))


@guard_text("the ELM paper's accuracies")
def _describe_accuracy_matches(context: ReportContext) -> str:
    tests = context.get_executed_tests("elm-accuracies")
    text = (
        f"Of the published accuracies, {format_pass_count(tests)} are reproduced (@agreement, "
        "@elm-table3, @elm-central-claims)."
    )
    if failed_tests := filter_by_outcome(ClaimTestOutcome.FAILED, tests):
        text += f" The exceptions are on {format_test_labels(failed_tests)} (@elm-exploratory)."
    return text


@guard_text("the relative accuracy of the stacks")
def _describe_stacked_model_accuracy(context: ReportContext) -> str:
    similarity_tests = context.get_executed_tests("fdsn-similar")
    wide_relm_tests = context.get_executed_tests("stacks-match-relm")
    return (
        "The claim that FDSN is about as accurate as the other stacks, except on the digit images, "
        f"{_format_status(context, 'fdsn-similar')}: {format_pass_count(similarity_tests)} "
        f"comparisons pass{_format_failed_test_clause(similarity_tests)}. The claim that stacks "
        "are usually about as accurate as R-ELM-3000 "
        f"{_format_status(context, 'stacks-match-relm')}: {format_pass_count(wide_relm_tests)} "
        "comparisons pass."
    )


@guard_text("FDSN's gain over one module")
def _describe_gain_over_single_module(context: ReportContext) -> str:
    tests = require_passing_tests(context.get_executed_tests("fdsn-above-relm"), majority=True)
    passed_tests = filter_by_outcome(ClaimTestOutcome.PASSED, tests)
    return (
        "FDSN is significantly more accurate than a single module, R-ELM-100, on "
        f"{format_test_labels(passed_tests)}, by {format_difference_range(passed_tests)}."
    )


@guard_text("DSN and FDSN on the digit images")
def _describe_digit_dataset_accuracy(context: ReportContext) -> str:
    tests = require_passing_tests(context.get_executed_tests("worse-on-digits"))
    return (
        "As the paper reports, DSN and FDSN are less accurate than the other stacks and "
        f"R-ELM-3000 on {format_test_labels(tests)}. We measure a loss of "
        f"{format_difference_range(tests, -1)}."
    )


@guard_text("the accuracy of S-ELM with its unmodified principal components")
def _describe_unmodified_pca_accuracy(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "elm-literal")
    if context.get_method_parameter("literal-selm", "seeded_basis"):
        raise MissingTrialsError
    tests = require_executed_tests(
        context.compare_accuracy(
            TrialSelector("elm-literal", dataset, f"literal-{method}"),
            TrialSelector("elm", dataset, method),
            "above",
        )
        for dataset in trials["dataset"].unique()
        for method in ("selm", "aeselm")
    )
    return (
        "With their unmodified principal components, the accuracies of S-ELM and AE-S-ELM change "
        f"by {format_estimate_range(tests)} ({format_significance_counts(tests)})."
    )


@guard_text("the ELMs' training times")
def _describe_training_time(context: ReportContext) -> str:
    stack_tests = context.get_executed_tests("fdsn-fastest")
    wide_relm_tests = context.get_executed_tests("fdsn-faster-than-relm")
    return (
        f"FDSN trains in {format_estimate_range(stack_tests)} the time of the fastest other stack "
        "(@elm-table4, @worth). The claim that it is the fastest stack "
        f"{_format_status(context, 'fdsn-fastest')}{_format_failed_test_clause(stack_tests)}. "
        f"It takes {format_estimate_range(wide_relm_tests)} the time of R-ELM-3000, and is "
        f"significantly faster on {format_pass_count(wide_relm_tests)} data sets."
    )


@guard_text("the ELMs' sizes")
def _describe_model_size(context: ReportContext) -> str:
    return (
        "Of the published model sizes, "
        f"{format_pass_count(context.get_executed_tests('elm-sizes'))} are reproduced "
        "(@elm-table5). FDSN stores "
        f"{format_estimate_range(context.get_executed_tests('fdsn-smallest'))} the parameters of "
        "the smallest other stack."
    )


@guard_text("the ELMs' memory in training")
def _describe_training_memory(context: ReportContext) -> str:
    return (
        "Its peak memory in training is "
        f"{format_estimate_range(context.get_executed_tests('fdsn-least-memory'))} the lowest peak "
        "of the other stacks."
    )


@guard_text("the number of modules on Segment")
def _describe_depth_effect_on_segment(context: ReportContext) -> str:
    tests = require_passing_tests(context.get_executed_tests("modules-improve"))
    return (
        f"On Segment, every stack is more accurate with "
        f"{context.get_method_parameter('fdsn', 'n_modules')} modules than with one, by "
        f"{format_difference_range(tests)} (@depth). The claim that DSN and FDSN then level off "
        f"{_format_status(context, 'dsn-levels-off')}, and the claim that S-ELM and AE-S-ELM still "
        f"gain {_format_status(context, 'selm-still-gains')}."
    )


@guard_text("depth and width on SatImage")
def _describe_depth_effect_on_satimage(context: ReportContext) -> str:
    depth_tests = context.get_executed_tests("rises-with-s")
    decline_tests = [
        replace(test, bounds=(-math.inf, 0))
        for test in context.get_executed_tests("rises-with-s", LINEAR_TREND_CONDITION)
    ]
    return (
        "On SatImage, the paper says that accuracy “can be increased” through both *S* and *L*. We "
        "compare the first point of each curve with the best of several later ones, with a "
        f"Bonferroni correction. The claim about *S* {_format_status(context, 'rises-with-s')}: "
        f"the difference is {format_estimate_range(depth_tests)}, and is a significant gain on "
        f"{format_pass_count(depth_tests)} curves. A line fitted to all depths has a significantly "
        f"negative slope on {format_pass_count(decline_tests)} curves. The claim about *L* "
        f"{_format_status(context, 'rises-with-l')}."
    )


@guard_text("the search for C")
def _describe_regularization_search(context: ReportContext) -> str:
    tests = context.get_executed_tests("search-finds-c")
    proportions = [require_estimate(test.estimate) for test in tests]
    match_count = round(sum(proportion.value * proportion.seeds for proportion in proportions))
    validation_tests = context.get_executed_tests(
        "search-finds-c", "If a C that validates as well counts"
    )
    return (
        f"The paper's cross-validated search selects the published *C* in {match_count} of "
        f"{sum(proportion.seeds for proportion in proportions)} repetitions. On each data set, the "
        "mean validation accuracy of the published *C* is at most "
        f"{-100 * min(get_point_estimates(validation_tests)):z.1f} points below that of the "
        "selected one. The remaining claims are tabulated (@elm-secondary-claims)."
    )
