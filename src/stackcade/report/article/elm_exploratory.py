"""Article text on the exploratory ELM experiments: discrepancies, ablations and baselines."""

import math
from dataclasses import replace

import pandas as pd

from stackcade.report.conditional_text import (
    ReportContext,
    TextCheckError,
    TextCheckStatus,
    build_paragraph,
    filter_by_outcome,
    guard_text,
    require_condition,
    require_estimate,
    require_executed_tests,
    require_passing_tests,
)
from stackcade.report.formatting import (
    format_claim_statuses,
    format_difference_range,
    format_estimate_range,
    format_pass_count,
    format_range,
    format_significance_counts,
    format_test_labels,
    format_word_list,
    get_point_estimates,
)
from stackcade.report.sections.ablations import (
    compute_accuracy_deviations,
    compute_selm_sizes,
    summarize_gains_across_splits,
)
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import (
    MissingTrialsError,
    format_interval,
    format_percent,
    format_percentage_points,
    require_rows,
)
from stackcade.study.claims.decision_rules import ClaimTest, ClaimTestOutcome, ExpectedRelation
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector
from stackcade.study.evaluation.intervals import compute_proportion_interval

# A gain that is reached on a smaller fraction of splits is not attributed to the choice of split.
RARE_SPLIT_FRACTION_THRESHOLD = 0.05


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(context, "Version of USPS", _describe_smoothed_usps),
        build_paragraph(context, "Random splits", _describe_split_variance, _describe_iris_gain),
        build_paragraph(context, "Size of S-ELM", _describe_selm_size_discrepancy),
        build_paragraph(
            context,
            "Digit images",
            "The paper suggests that nearly binary pixels could cause FDSN's low accuracy on the "
            "digits.",
            _describe_binarized_inputs,
            _describe_activation_saturation,
            _describe_scaled_weight_baseline,
            _describe_data_driven_initialization,
            "These experiments use fewer seeds than @elm-table3.",
        ),
        build_paragraph(
            context,
            "A baseline of equal size",
            "The paper compares FDSN with a single network of the same size only incidentally, on "
            "Vowel. We do so on each data set (@worth), and first give both the paper's *C*.",
            summarize_equal_size_baseline,
            _describe_equal_size_differences,
            _describe_equal_size_elm_with_own_c,
        ),
    ]


def build_smoothed_usps_tests(context: ReportContext) -> list[ClaimTest]:
    """Return the USPS tests of published accuracies, with estimates from the blurred images."""
    usps_tests = [
        test for test in context.get_executed_tests("elm-accuracies") if test.label[0] == "usps"
    ]
    selectors = (
        TrialSelector("elm-smoothed-usps", "usps-blurred", str(test.label[1]))
        for test in usps_tests
    )
    return [
        replace(test, estimate=context.statistics.estimate_accuracy(selector))
        for test, selector in zip(usps_tests, selectors, strict=True)
    ]


def _compute_differences_from_published(tests: list[ClaimTest]) -> list[float]:
    return [
        value - test.published_value
        for value, test in zip(get_point_estimates(tests), tests, strict=True)
    ]


@guard_text("a smoothed copy of USPS")
def _describe_smoothed_usps(context: ReportContext) -> str:
    tests = require_passing_tests(build_smoothed_usps_tests(context))
    original_tests = [
        test for test in context.get_executed_tests("elm-accuracies") if test.label[0] == "usps"
    ]
    original_range = format_range(
        _compute_differences_from_published(original_tests), format_percentage_points
    )
    max_difference = max(map(abs, _compute_differences_from_published(tests)))
    return (
        "The paper does not say which version of USPS it used. On ours, our accuracies differ from "
        f"the published ones by {original_range} points. After a slight Gaussian blur, "
        f"{format_pass_count(tests)} are reproduced, all within {100 * max_difference:.1f} points "
        "(@elm-smoothed-usps). We fitted the blur to those values, so this shows only that a "
        "smoother version could explain them."
    )


@guard_text("the spread of the paper's accuracies")
def _describe_split_variance(context: ReportContext) -> str:
    deviations = compute_accuracy_deviations(context.statistics).dropna()
    if deviations.empty:
        raise TextCheckError(TextCheckStatus.INSUFFICIENT_DATA)
    within_split_distance, across_split_distance = (
        abs(deviations[column] - deviations["published_deviation"])
        for column in ("within_split", "deviation")
    )
    proportion = compute_proportion_interval(
        int((within_split_distance < across_split_distance).sum()),
        len(deviations),
        context.statistics.rules.confidence,
    )
    require_passing_tests([ClaimTest((), "share", proportion, (0.5, math.inf))])
    return (
        f"{format_word_list(map(get_display_name, deviations['dataset']))} have no standard test "
        f"set. In {(within_split_distance < across_split_distance).sum()} of their "
        f"{len(deviations)} table cells, the published standard deviation is closer to ours within "
        "one split than to ours across splits (@elm-spreads). The paper therefore probably used "
        "one split, on which its means depend."
    )


def _require_rare_iris_gain(context: ReportContext) -> tuple[pd.Series, int, int]:
    """Check that few of our Iris splits reach the published gain from stacking.

    Returns the Iris row of `summarize_gains_across_splits`, the number of splits that reach the
    gain, and the total number of splits.
    """
    gains = summarize_gains_across_splits(context.statistics).set_index("dataset")
    if "iris" not in gains.index:
        raise MissingTrialsError
    iris = gains.loc["iris"]
    reaching_count = int(iris["as_large"])
    split_count = int(iris["splits"])
    proportion = compute_proportion_interval(
        reaching_count, split_count, context.statistics.rules.confidence
    )
    require_passing_tests(
        [ClaimTest((), "share", proportion, (-math.inf, RARE_SPLIT_FRACTION_THRESHOLD))]
    )
    return iris, reaching_count, split_count


@guard_text("the paper's gain on Iris")
def summarize_iris_gain(context: ReportContext) -> str:
    iris, reaching_count, split_count = _require_rare_iris_gain(context)
    return (
        f"On Iris, {reaching_count or 'none'} of {split_count} splits reach FDSN's published gain "
        f"of {100 * iris['published']:.1f} percentage points over one module; "
        f"{iris['positive']:.0f} show some gain."
    )


@guard_text("the paper's gain on Iris")
def _describe_iris_gain(context: ReportContext) -> str:
    iris, reaching_count, split_count = _require_rare_iris_gain(context)
    return (
        "The choice of split is unlikely to explain the result on Iris, where the paper reports "
        f"that FDSN gains {100 * iris['published']:.1f} points over R-ELM-100. Our mean difference "
        f"is {format_percentage_points(iris['mean'])} points. FDSN gains on "
        f"{iris['positive']:.0f} of {split_count} splits, and reaches the published gain on "
        f"{reaching_count or 'none'} (@elm-gain-by-split). We found no explanation."
    )


@guard_text("the published sizes of S-ELM")
def _describe_selm_size_discrepancy(context: ReportContext) -> str:
    sizes = compute_selm_sizes(context.statistics)
    stored_error, total_error = (
        abs(sizes["published"] - sizes[column]) for column in ("needed", "with_discarded")
    )
    tolerance = context.statistics.rules.size_tolerance * sizes["published"]
    require_condition((stored_error > tolerance).any() and (total_error < tolerance).all())
    return (
        "The published sizes of S-ELM differ from ours, which follow the paper's own formula, by "
        f"up to {stored_error.max():.3f} MiB. Counting the output weights of every module, which "
        "the text says are not stored, leaves a difference of at most "
        f"{total_error.max():.3f} MiB (@elm-selm-sizes)."
    )


def _compare_fdsn_with_relm(
    context: ReportContext,
    dataset: str,
    method_suffix: str = "",
    experiment: str = "elm-saturation",
) -> ClaimTest:
    """Test that FDSN beats R-ELM-100 in accuracy, with the weights that `method_suffix` selects."""
    fdsn, relm = (
        TrialSelector(experiment, dataset, name + method_suffix) for name in ("fdsn", "relm-100")
    )
    return context.compare_accuracy(fdsn, relm, "above")


@guard_text("binarized inputs")
def _describe_binarized_inputs(context: ReportContext) -> str:
    original_gain, binarized_gain = (
        require_estimate(_compare_fdsn_with_relm(context, name).estimate)
        for name in ("satimage", "satimage-binary")
    )
    require_passing_tests(
        [ClaimTest((), "difference", binarized_gain, (-math.inf, original_gain.low))]
    )
    return (
        "In agreement with this, binarizing SatImage reduces the gain from stacking from "
        f"{format_percentage_points(original_gain.value)} to "
        f"{format_percentage_points(binarized_gain.value)} points (@saturation-variants)."
    )


def _format_mnist_accuracy(
    context: ReportContext, method: str, experiment: str = "elm-saturation"
) -> str:
    estimate = context.statistics.estimate_accuracy(TrialSelector(experiment, "mnist", method))
    return format_percent(require_estimate(estimate).value)


@guard_text("saturated neurons")
def _describe_activation_saturation(context: ReportContext) -> str:
    unscaled = TrialSelector("elm-saturation", "mnist", "fdsn")
    scaled = replace(unscaled, method="fdsn-scaled")
    require_passing_tests([context.compare_accuracy(scaled, unscaled, "above")])
    unscaled_fraction, scaled_fraction = (
        context.statistics.get_values_by_seed(selector, "saturated_share", "saturation").mean()
        for selector in (unscaled, scaled)
    )
    require_condition(scaled_fraction < unscaled_fraction)
    return (
        f"The number of features also matters. On MNIST, {unscaled_fraction:.0%} of the sigmoid "
        "activations are saturated. Dividing the weights by the square root of the number of "
        f"features reduces this to {scaled_fraction:.0%}, and raises FDSN's accuracy "
        f"from {_format_mnist_accuracy(context, 'fdsn')} to "
        f"{_format_mnist_accuracy(context, 'fdsn-scaled')} (@causes)."
    )


@guard_text("a single module with smaller weights")
def _describe_scaled_weight_baseline(context: ReportContext) -> str:
    unscaled_gain, scaled_gain = (
        require_estimate(_compare_fdsn_with_relm(context, "mnist", method_suffix).estimate)
        for method_suffix in ("", "-scaled")
    )
    return (
        f"The same scaling takes R-ELM-100 from {_format_mnist_accuracy(context, 'relm-100')} to "
        f"{_format_mnist_accuracy(context, 'relm-100-scaled')}, so stacking then adds "
        f"{format_interval(scaled_gain, format_percentage_points)} points, compared with "
        f"{format_percentage_points(unscaled_gain.value)} before. Over all cases of "
        "binarized, repeated and rescaled inputs (@elm-secondary-claims), the paper's explanation "
        f"{format_claim_statuses(context.get_claim_results('binary-inputs'))}."
    )


@guard_text("data-driven weights on MNIST")
def _describe_data_driven_initialization(context: ReportContext) -> str:
    selectors = [TrialSelector("elm-default", "mnist", name) for name in ("fdsn", "relm-100")]
    require_passing_tests(
        context.compare_accuracy(
            replace(selector, method=f"{selector.method}-default"), selector, "above"
        )
        for selector in selectors
    )
    return (
        "Our library's default derives the weights from the training rows and selects *C*. With "
        "it, FDSN reaches "
        f"{_format_mnist_accuracy(context, 'fdsn-default', 'elm-default')}, and R-ELM-100 reaches "
        f"{_format_mnist_accuracy(context, 'relm-100-default', 'elm-default')}, so it also "
        "improves a single network."
    )


def compare_equal_size_elm_with_fdsn(
    context: ReportContext, relation: ExpectedRelation, method: str = "relm-equal-size"
) -> list[ClaimTest]:
    """Test, per data set, that R-ELM's accuracy minus FDSN's satisfies `relation`.

    The R-ELM has as many parameters as the FDSN.
    """
    datasets = require_rows(context.statistics, TRIALS_TABLE, "elm-baselines")["dataset"].unique()
    selectors = [TrialSelector("elm-baselines", dataset, method) for dataset in datasets]
    return require_executed_tests(
        context.compare_accuracy(selector, replace(selector, method="fdsn"), relation)
        for selector in selectors
    )


@guard_text("a single ELM of FDSN's size")
def summarize_equal_size_baseline(context: ReportContext) -> str:
    tests = require_passing_tests(
        compare_equal_size_elm_with_fdsn(context, "not worse"), majority=True
    )
    return (
        "A single ELM with as many parameters as FDSN is about as accurate or better on "
        f"{format_pass_count(tests)} data sets."
    )


@guard_text("the differences between FDSN and a single ELM of its size")
def _describe_equal_size_differences(context: ReportContext) -> str:
    comparisons = [
        ("The single ELM", compare_equal_size_elm_with_fdsn(context, "above"), 1),
        ("FDSN", compare_equal_size_elm_with_fdsn(context, "below"), -1),
    ]
    sentences = [
        f"{subject} is significantly more accurate on {format_test_labels(selected_tests)}, by "
        f"{format_difference_range(selected_tests, sign)}."
        for subject, tests, sign in comparisons
        if (selected_tests := filter_by_outcome(ClaimTestOutcome.PASSED, tests))
    ]
    return " ".join(sentences)


@guard_text("a single ELM of FDSN's size that selects its own C")
def _describe_equal_size_elm_with_own_c(context: ReportContext) -> str:
    tests = compare_equal_size_elm_with_fdsn(context, "above", "relm-equal-size-own-c")
    return (
        "If the single ELM selects *C* by generalized cross-validation, its accuracy minus FDSN's "
        f"is {format_estimate_range(tests)} ({format_significance_counts(tests)}; @elm-baselines)."
    )
