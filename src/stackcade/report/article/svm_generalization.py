"""Article text on whether the SVM results hold with another solver, tuning, PCA or data set."""

import math
from dataclasses import replace

from stackcade.report.article.svm import STACKCADE_SOLVER_CONDITION, compare_accuracy_with_exact_svm
from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    filter_by_outcome,
    guard_text,
    require_executed_tests,
    require_passing_tests,
)
from stackcade.report.formatting import (
    format_difference_range,
    format_estimate_range,
    format_pass_count,
    format_range,
    format_sample_size_range,
    format_significance_counts,
    format_word_list,
)
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import require_rows
from stackcade.study.claims.decision_rules import ClaimTest, ClaimTestOutcome
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(context, "Preprocessing", _describe_preprocessing),
        build_paragraph(context, "Solver", _describe_solver_agreement, _describe_solver_dependence),
        build_paragraph(
            context,
            "Tuned hyperparameters",
            _describe_tuning_gain,
            _describe_tuned_one_pass_accuracy,
            _describe_tuned_cascade_knn_accuracy,
        ),
        build_paragraph(context, "Dimension reduction", _describe_pca),
        build_paragraph(context, "A second data set", _describe_second_dataset),
    ]


def _list_selectors(context: ReportContext, experiment: str, method: str) -> list[TrialSelector]:
    """Return a selector for each data set and size on which `experiment` ran `method`."""
    trials = require_rows(context.statistics, TRIALS_TABLE, experiment, method=method)
    return [
        TrialSelector(experiment, dataset, method, size)
        for dataset, size in trials[["dataset", "size"]].drop_duplicates().to_numpy()
    ]


def _compare_method_accuracies(
    context: ReportContext, experiment: str, method: str, baseline_method: str
) -> list[ClaimTest]:
    """Test that `method` is less accurate than `baseline_method`, per data set and size."""
    return require_executed_tests(
        context.compare_accuracy(selector, replace(selector, method=baseline_method), "below")
        for selector in _list_selectors(context, experiment, method)
    )


def _compare_method_times(
    context: ReportContext, experiment: str, method: str, baseline_method: str
) -> list[ClaimTest]:
    return require_executed_tests(
        context.compare_training_time(selector, replace(selector, method=baseline_method))
        for selector in _list_selectors(context, experiment, method)
    )


@guard_text("the preprocessing of Covertype")
def _describe_preprocessing(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-preprocessing", method="knn")
    means = trials.groupby(["dataset", "size"], as_index=False)["accuracy"].mean()
    published_values = [
        context.statistics.published.get_cell_value("chart1", size, "knn") for size in means["size"]
    ]
    errors = abs(means["accuracy"] - published_values).groupby(means["dataset"]).max()
    return (
        "Plain KNN depends on no SVM setting, so its published accuracies indicate the "
        f"preprocessing. Of the {len(errors)} variants that we compared, the one with "
        f"{get_display_name(errors.idxmin())} is closest to them, with errors of at most "
        f"{100 * errors.min():.1f} points (@causes)."
    )


@guard_text("the agreement of our solver with LIBSVM")
def _describe_solver_agreement(context: ReportContext) -> str:
    tests = require_executed_tests(
        context.compare_accuracy(
            replace(selector, experiment="svm", method="svc"), selector, "above"
        )
        for selector in _list_selectors(context, "svm-libsvm", "libsvm-svc")
    )
    return (
        "On the same training and test rows, the isolated SVM's accuracy with our solver differs "
        f"from that with LIBSVM by {format_estimate_range(tests)}."
    )


@guard_text("the dependence of the times on the solver")
def summarize_solver_dependence(context: ReportContext) -> str:
    tests = context.get_executed_tests("half-of-isolated", STACKCADE_SOLVER_CONDITION)
    return f"With our SVM solver, Cascade-KNN's time ratio is {format_estimate_range(tests)}."


@guard_text("the dependence of the times on the solver")
def _describe_solver_dependence(context: ReportContext) -> str:
    libsvm_tests = context.get_executed_tests("half-of-isolated")
    tests = context.get_executed_tests("half-of-isolated", STACKCADE_SOLVER_CONDITION)
    same_size_tests = [
        test
        for libsvm_result, result in zip(
            context.get_claim_results("half-of-isolated"),
            context.get_claim_results("half-of-isolated", STACKCADE_SOLVER_CONDITION),
            strict=True,
        )
        for libsvm_test, test in zip(libsvm_result.tests, result.tests, strict=True)
        if libsvm_test.estimate
    ]
    slower_tests = filter_by_outcome(
        ClaimTestOutcome.PASSED, (replace(test, bounds=(1, math.inf)) for test in tests)
    )
    same_size_range, overall_range = map(format_estimate_range, (same_size_tests, tests))
    range_text = (
        f"Over all samples, the ratio with our solver is {overall_range}. "
        if same_size_range != overall_range
        else ""
    )
    return (
        f"On the samples timed with LIBSVM ({format_sample_size_range(libsvm_tests)}), Cascade-KNN "
        f"takes {same_size_range} the time of the isolated SVM if both use our "
        f"solver, against {format_estimate_range(libsvm_tests)} if both use LIBSVM. {range_text}"
        f"With our solver, the ratio is significantly below one half in {format_pass_count(tests)} "
        f"cases, and significantly above one in {len(slower_tests)}."
    )


@guard_text("the paper's choice of C and γ")
def _describe_tuning_gain(context: ReportContext) -> str:
    tests = require_passing_tests(
        (
            context.compare_accuracy(
                selector, replace(selector, experiment="svm", method="svc"), "above"
            )
            for selector in _list_selectors(context, "svm-tuned", "tuned-svc")
        ),
        majority=True,
    )
    return (
        "We repeated the comparison with the *C* and *γ* that cross-validation selects for the "
        f"isolated SVM on each trial's training rows. On {format_sample_size_range(tests)}, this "
        f"raises its accuracy by {format_difference_range(tests)}, significantly in "
        f"{format_pass_count(tests)} cases (@svm-tuned)."
    )


@guard_text("the one-pass cascade at tuned settings")
def _describe_tuned_one_pass_accuracy(context: ReportContext) -> str:
    tuned_tests, untuned_tests = (
        compare_accuracy_with_exact_svm(context, "cascade-one-pass", tuned=is_tuned)
        for is_tuned in (True, False)
    )
    return (
        f"The one-pass cascade then differs from it by {format_estimate_range(tuned_tests)}. It is "
        f"{format_significance_counts(tuned_tests)}, whereas at the paper's settings it is "
        f"{format_significance_counts(untuned_tests)}."
    )


@guard_text("Cascade-KNN at tuned settings")
def _describe_tuned_cascade_knn_accuracy(context: ReportContext) -> str:
    tests = require_passing_tests(
        compare_accuracy_with_exact_svm(context, "cascade-knn", tuned=True), majority=True
    )
    return (
        f"Cascade-KNN is less accurate by {format_difference_range(tests, -1)}, significantly in "
        f"{format_pass_count(tests)} cases, although the values were not tuned for its smaller "
        "blocks."
    )


@guard_text("PCA before the SVMs")
def _describe_pca(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-pca")
    sentences = []
    for component_count in trials["method"].str.extract(r"^pca-(\d+)-svc$")[0].dropna().unique():
        exact_tests, cascade_tests = (
            _compare_method_accuracies(context, "svm-pca", f"pca-{component_count}-{name}", name)
            for name in ("svc", "cascade-knn")
        )
        time_tests = _compare_method_times(context, "svm-pca", f"pca-{component_count}-svc", "svc")
        sentences.append(
            f"Keeping {component_count} components changes the accuracy of the isolated SVM by "
            f"{format_estimate_range(exact_tests)}, in {format_estimate_range(time_tests)} the "
            f"training time, and that of Cascade-KNN by {format_estimate_range(cascade_tests)}."
        )
    return (
        "The paper proposes dimension reduction as future work. We applied principal component "
        "analysis (PCA), fitted on the training rows, to "
        f"{format_word_list(map(get_display_name, trials['dataset']))} on "
        f"{format_range(trials['size'], '{:,}'.format)} rows, with our solver and the paper's *C* "
        f"and *γ* (@svm-pca). {' '.join(sentences)}"
    )


@guard_text("the SVM paper's methods on a second data set")
def _describe_second_dataset(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-mnist")
    cascade_knn_tests, one_pass_tests = (
        _compare_method_accuracies(context, "svm-mnist", method, "tuned-svc")
        for method in ("tuned-cascade-knn", "tuned-cascade-one-pass")
    )
    time_tests = _compare_method_times(context, "svm-mnist", "tuned-cascade-knn", "tuned-svc")
    fallback_tests = require_executed_tests(
        context.compare_accuracy(
            replace(selector, rule="paper"), replace(selector, rule="vote"), "above"
        )
        for selector in _list_selectors(context, "svm-mnist-vote", "tuned-cascade-knn")
    )
    return (
        "We repeated the tuned comparison on MNIST, with "
        f"{format_range(trials['n_train'], '{:,}'.format)} training rows and our solver "
        "(@svm-mnist). Cascade-KNN differs from the isolated SVM by "
        f"{format_estimate_range(cascade_knn_tests)} "
        f"({format_significance_counts(cascade_knn_tests)}), and takes "
        f"{format_estimate_range(time_tests)} its training time. The KNN fallback changes the "
        f"accuracy of the vote by {format_estimate_range(fallback_tests)} "
        f"({format_significance_counts(fallback_tests)}). The one-pass cascade differs from the "
        f"isolated SVM by {format_estimate_range(one_pass_tests)}."
    )
