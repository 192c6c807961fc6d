"""Article text on the confirmatory results for the SVM paper."""

from collections.abc import Sequence

from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    guard_text,
    require_executed_tests,
    require_passing_tests,
)
from stackcade.report.formatting import (
    format_claim_statuses,
    format_difference_range,
    format_estimate_range,
    format_pass_count,
    format_range,
    format_sample_size_range,
    format_significance_counts,
    get_point_estimates,
)
from stackcade.report.sections.svm_charts import KNN_CONDITION
from stackcade.report.table_helpers import format_percent
from stackcade.study.checks.svm import accuracy
from stackcade.study.claims.decision_rules import ClaimTest, ExpectedRelation

STACKCADE_SOLVER_CONDITION = "With our solver"


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(
            context, "Published values", _describe_chart1_matches, _describe_chart2_matches
        ),
        build_paragraph(
            context,
            "Accuracy",
            _describe_cascade_knn_accuracy_loss,
            _describe_knn_comparison,
            _describe_knn_fallback_gain,
            _describe_one_pass_accuracy,
        ),
        build_paragraph(
            context, "Training time", _describe_libsvm_timing, _describe_cascade_time_at_max_size
        ),
        build_paragraph(
            context, "The cascade's layers", _describe_node_utilization, _describe_last_merge_gain
        ),
    ]


def format_vote_settings(context: ReportContext) -> str:
    node_count, threshold = (
        context.get_method_parameter("cascade-knn", name) for name in ("n_nodes", "vote_threshold")
    )
    return f"*P* = {node_count:g} voters, vote threshold *R* = {threshold:g}"


def compare_accuracy_with_exact_svm(
    context: ReportContext, method: str, relation: ExpectedRelation = "below", tuned: bool = False
) -> list[ClaimTest]:
    """Test the accuracy of `method` minus the exact SVM's, per sample size and variant."""
    return require_executed_tests(
        test
        for variant in context.variants
        for test in accuracy(
            context.statistics, variant.dataset, method, ["svc"], relation, tuned=tuned
        )
    )


def _format_status(context: ReportContext, claim: str) -> str:
    return format_claim_statuses(context.get_claim_results(claim))


def _format_match_counts(context: ReportContext, claim: str, condition: str = "") -> str:
    """Format how many tests of `claim` under `condition` pass, for each preprocessing variant."""
    return ", and ".join(
        f"{format_pass_count(result.tests)} with {result.variant.name}"
        for result in context.get_claim_results(claim, condition)
        if result.variant
    )


@guard_text("the SVM paper's Chart 1")
def _describe_chart1_matches(context: ReportContext) -> str:
    return (
        "Of Cascade-KNN's accuracies in Chart 1, we reproduce "
        f"{_format_match_counts(context, 'svm-accuracies')} (@svm-charts, @svm-central-claims). "
        "Of plain KNN's accuracies, we reproduce "
        f"{_format_match_counts(context, 'svm-accuracies', KNN_CONDITION)}. They are excluded from "
        "the verdict, because we used them to select the second variant."
    )


@guard_text("the SVM paper's Chart 2")
def _describe_chart2_matches(context: ReportContext) -> str:
    tests = context.get_executed_tests("knn-shares")
    return (
        "In Chart 2, "
        f"{format_range((test.published_value for test in tests), format_percent)} of the test "
        "rows are deferred to KNN. Our fractions are "
        f"{format_range(get_point_estimates(tests), format_percent)}, and "
        f"{format_pass_count(tests)} reproduce the published ones."
    )


@guard_text("Cascade-KNN's loss of accuracy")
def _describe_cascade_knn_accuracy_loss(context: ReportContext) -> str:
    tests = require_passing_tests(compare_accuracy_with_exact_svm(context, "cascade-knn"))
    return (
        f"At the paper's settings ({format_vote_settings(context)}), Cascade-KNN is less accurate "
        f"than the isolated SVM at every size from {format_sample_size_range(tests)}, by "
        f"{format_difference_range(tests, -1)} (@svm-curves). The claim that it is about as "
        "accurate as the isolated SVM and the cascade at the largest size "
        f"{_format_status(context, 'ends-close')}."
    )


@guard_text("Cascade-KNN against plain KNN")
def _describe_knn_comparison(context: ReportContext) -> str:
    tests = context.get_executed_tests("close-to-knn")
    return (
        f"Its accuracy differs from that of plain KNN by {format_estimate_range(tests)}, and is "
        f"{format_significance_counts(tests)}."
    )


@guard_text("the gain from the KNN fallback")
def _describe_knn_fallback_gain(context: ReportContext) -> str:
    tests = require_passing_tests(context.get_executed_tests("knn-raises-accuracy"))
    return (
        "As the paper claims, the KNN fallback raises the accuracy of the vote, by "
        f"{format_difference_range(tests)}."
    )


@guard_text("the one-pass cascade at the paper's settings")
def _describe_one_pass_accuracy(context: ReportContext) -> str:
    tests = compare_accuracy_with_exact_svm(context, "cascade-one-pass")
    return (
        "The paper's abstract says that a cascade loses accuracy without KNN. That may mean its "
        "vote, which is tested above. We also test it on the one-pass cascade, which differs "
        f"from the isolated SVM by {format_estimate_range(tests)}. For that, the claim "
        f"{_format_status(context, 'cascade-less-accurate')}."
    )


@guard_text("the times with LIBSVM")
def _describe_libsvm_timing(context: ReportContext) -> str:
    tests = context.get_executed_tests("half-of-isolated")
    return (
        f"With LIBSVM, on {format_sample_size_range(tests)}, Cascade-KNN takes "
        f"{format_estimate_range(tests)} the time of the isolated SVM (@svm-libsvm-times, "
        "@svm-speed). The claim that this ratio is always below one half "
        f"{_format_status(context, 'half-of-isolated')}. Relative to the one-pass cascade, the "
        f"claim {_format_status(context, 'half-of-one-pass')}. "
        f"{_describe_merging_sizes(context, tests)}"
    )


def _describe_merging_sizes(context: ReportContext, time_tests: Sequence[ClaimTest]) -> str:
    """Describe the `time_tests` whose sample is large enough for Cascade-KNN to merge blocks."""
    node_count, block_size = (
        context.get_method_parameter("cascade-knn", name) for name in ("n_nodes", "block_size")
    )
    train_fraction = context.get_train_fraction(context.variants[0].dataset)
    merging_tests = [
        test for test in time_tests if int(test.label[0]) * train_fraction > node_count * block_size
    ]
    if not merging_tests:
        return (
            "Cascade-KNN merges no blocks at these sizes, so the timings do not exercise its "
            "cascade, and they reproduce the paper's Figure\N{NO-BREAK SPACE}5 only in part."
        )
    return (
        f"Cascade-KNN merges blocks only on {format_sample_size_range(merging_tests)}, where it "
        f"takes {format_estimate_range(merging_tests)} the time of the isolated SVM."
    )


@guard_text("the cascade's time at the largest size")
def _describe_cascade_time_at_max_size(context: ReportContext) -> str:
    one_pass_tests = context.get_executed_tests("one-pass-overtakes", STACKCADE_SOLVER_CONDITION)
    converged_tests = context.get_executed_tests("converged-overtakes")
    libsvm_tests = [
        test
        for result in context.get_claim_results("one-pass-overtakes")
        for test in result.tests
        if test.estimate
    ]
    libsvm_text = (
        f"With LIBSVM, one pass takes {format_estimate_range(libsvm_tests)} the time of the "
        f"isolated SVM, and the claim {_format_status(context, 'one-pass-overtakes')}."
        if libsvm_tests
        else "We did not time LIBSVM at that size."
    )
    return (
        "The paper also claims that the cascade is faster than the isolated SVM at "
        f"{format_sample_size_range(one_pass_tests)}. {libsvm_text} With our solver at that size, "
        f"one pass takes {format_estimate_range(one_pass_tests)} the time of the isolated SVM, and "
        f"the converged cascade {format_estimate_range(converged_tests)}."
    )


@guard_text("the cascade's idle nodes")
def _describe_node_utilization(context: ReportContext) -> str:
    utilization_tests, last_layer_tests = (
        require_passing_tests(context.get_executed_tests(name), majority=True)
        for name in ("cascade-idles", "cascade-slows")
    )
    return (
        "As the paper argues, merging leaves most nodes idle. With one machine per node, on "
        f"{format_sample_size_range(utilization_tests)}, the nodes would be busy for "
        f"{format_estimate_range(utilization_tests)} of one pass, and the last layer takes "
        f"{format_estimate_range(last_layer_tests)} the time of the first (@svm-secondary-claims)."
    )


@guard_text("the cascade's last merge")
def _describe_last_merge_gain(context: ReportContext) -> str:
    return (
        "The claim that accuracy almost stops rising in the last layers "
        f"{_format_status(context, 'cascade-accuracy-levels')}. The root differs from a node of "
        "the previous layer by "
        f"{format_estimate_range(context.get_executed_tests('cascade-accuracy-levels'))}."
    )
