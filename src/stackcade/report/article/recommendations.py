"""Article text on alternatives to the papers' methods, and on their proposed future work."""

from dataclasses import replace

import pandas as pd

from stackcade.report.article.svm import compare_accuracy_with_exact_svm
from stackcade.report.conditional_text import (
    ReportContext,
    build_paragraph,
    guard_text,
    require_estimate,
    require_executed_tests,
    require_passing_tests,
)
from stackcade.report.formatting import (
    format_difference_range,
    format_estimate_range,
    format_pass_count,
    format_range,
    format_ratio,
    format_sample_size_range,
    format_significance_counts,
)
from stackcade.report.sections.streams import aggregate_batch_accuracy
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import (
    format_interval,
    format_percent,
    format_percentage_points,
    format_seconds_interval,
    format_significant_digits,
    require_rows,
)
from stackcade.study.checks.svm import accuracy, create_libsvm_selector
from stackcade.study.claims.decision_rules import ClaimTest
from stackcade.study.claims.estimates import TRIALS_TABLE, TrialSelector

# The accuracies of two solutions of one SVM may differ by this much, since each is solved only
# to a finite tolerance.
ACCURACY_EQUIVALENCE_TOLERANCE = 0.002


def build_paragraphs(context: ReportContext) -> list[str]:
    return [
        build_paragraph(
            context,
            "An exact SVM with a faster solver",
            _describe_solver_speedup,
            _describe_exact_svm_against_cascade_knn,
        ),
        build_paragraph(
            context,
            "Spatial cells",
            "The SVM paper suggests better cascade architectures as future work. One alternative "
            "to random blocks is a spatial partition, as in the work of Thomann et al. [@thomann]. "
            "Our `CellSVC` trains an exact SVM on the rows in and near each cell, and predicts a "
            "row with the SVM of its cell.",
            _describe_cell_svc_results,
            _describe_full_covertype_benchmark,
        ),
        build_paragraph(
            context,
            "Plain KNN",
            _describe_large_sample_knn_results,
            _describe_tuned_svm_against_knn,
        ),
        build_paragraph(
            context,
            "A distributed exact SVM",
            "The SVM paper also suggests MapReduce. Our cascades run as task graphs on Dask "
            "[@dask], which serve the same purpose. Our exact solver can also shard the rows over "
            "workers, and solve the whole problem in rounds of communication.",
            _describe_distributed_accuracy,
            _describe_distributed_timing,
        ),
        build_paragraph(context, "Data-driven ELM weights", _describe_default_initialization),
        build_paragraph(
            context,
            "Data streams",
            "The ELM paper leaves sequential learning to future work. Our ELMs can be updated "
            "batch by batch, with a forgetting factor that discounts old rows.",
            _describe_forgetting_factor_gain,
            _describe_best_streaming_method,
        ),
    ]


def _compare_time_with_libsvm(context: ReportContext, method: str) -> list[ClaimTest]:
    """Test that our exact SVM trains faster than `method` with LIBSVM, per variant and size."""
    return require_executed_tests(
        context.compare_training_time(
            TrialSelector("svm", variant.dataset, "svc", size),
            create_libsvm_selector(variant.dataset, method, size),
        )
        for variant in context.variants
        for size in context.statistics.published.sample_sizes
    )


@guard_text("an exact SVM with a faster solver")
def _describe_exact_svm_against_cascade_knn(context: ReportContext) -> str:
    require_passing_tests(compare_accuracy_with_exact_svm(context, "cascade-knn"))
    tests = _compare_time_with_libsvm(context, "cascade-knn")
    return (
        "At the paper's settings, it is more accurate than Cascade-KNN, and on "
        f"{format_sample_size_range(tests)} it trains in {format_estimate_range(tests)} the time "
        "that Cascade-KNN takes with LIBSVM."
    )


@guard_text("our solver against LIBSVM")
def _describe_solver_speedup(context: ReportContext) -> str:
    tests = require_passing_tests(_compare_time_with_libsvm(context, "svc"), majority=True)
    speedup_range = format_range(
        (1 / require_estimate(test.estimate).value for test in tests), "{:.0f}".format
    )
    return (
        f"On {format_sample_size_range(tests)}, the isolated SVM trains {speedup_range} times as "
        "fast with our solver, on all cores, as with LIBSVM on one (@svm-times)."
    )


def _format_accuracy_and_time(context: ReportContext, selector: TrialSelector) -> str:
    fit_seconds = require_estimate(
        context.statistics.estimate_ratio(
            context.statistics.get_values_by_seed(selector, "fit_seconds"), 1.0
        )
    )
    mean_accuracy = require_estimate(context.statistics.estimate_accuracy(selector)).value
    return f"{format_percent(mean_accuracy)} in {format_seconds_interval(fit_seconds)}"


@guard_text("the binary Covertype benchmark")
def _describe_full_covertype_benchmark(context: ReportContext) -> str:
    trial = require_rows(context.statistics, TRIALS_TABLE, "svm-record").iloc[0]
    exact_selector = TrialSelector("svm-record", trial["dataset"], "record-svc", trial["size"])
    return (
        "A common benchmark for large SVMs separates one class of Covertype from the rest. On "
        f"{trial['n_train']:,} training rows, the exact SVM reaches "
        f"{_format_accuracy_and_time(context, exact_selector)}, and `CellSVC` "
        f"{_format_accuracy_and_time(context, replace(exact_selector, method='record-cell-svc'))}."
    )


def _select_largest_svc_trials(context: ReportContext) -> TrialSelector:
    """Select the exact SVM's trials on the largest sample of the scaling experiments."""
    trial = (
        require_rows(context.statistics, TRIALS_TABLE, "svm-scale", "svm-scale-large")
        .sort_values("size")
        .iloc[-1]
    )
    return TrialSelector(trial["experiment"], trial["dataset"], "svc", trial["size"])


@guard_text("CellSVC")
def _describe_cell_svc_results(context: ReportContext) -> str:
    exact_selector = _select_largest_svc_trials(context)
    cell_selector = replace(exact_selector, method="cell-svc")
    (accuracy_test,) = require_passing_tests(
        [context.compare_accuracy(cell_selector, exact_selector, "not worse")]
    )
    time_test = context.compare_training_time(cell_selector, exact_selector)
    return (
        f"At {exact_selector.size:,} rows ({get_display_name(exact_selector.dataset)}) it differs "
        "from the exact SVM by "
        f"{format_interval(require_estimate(accuracy_test.estimate), format_percentage_points)} "
        "points, and trains in "
        f"{format_interval(require_estimate(time_test.estimate), format_ratio)} its time "
        "(@beyond-papers)."
    )


@guard_text("plain KNN on the largest sample")
def _describe_large_sample_knn_results(context: ReportContext) -> str:
    knn_selector = replace(_select_largest_svc_trials(context), method="knn")
    svm_selectors = [
        replace(knn_selector, method=name) for name in ("svc", "cell-svc", "cascade-knn")
    ]
    tests = require_executed_tests(
        context.compare_accuracy(knn_selector, selector, "above") for selector in svm_selectors
    )
    knn_seconds, *svm_seconds = (
        context.statistics.select_trial_rows(selector)[["fit_seconds", "predict_seconds"]]
        .sum(axis=1)
        .mean()
        for selector in (knn_selector, *svm_selectors)
    )
    return (
        f"On {knn_selector.size:,} rows, the accuracy of plain KNN differs from those of the exact "
        "SVM, `CellSVC` and Cascade-KNN, at the paper's *C* and *γ*, by "
        f"{format_estimate_range(tests)} ({format_significance_counts(tests)}). It takes "
        f"{format_significant_digits(knn_seconds, 2)} "
        "s to train and predict, whereas they take "
        f"{format_range(svm_seconds, lambda seconds: format_significant_digits(seconds, 2))} s."
    )


@guard_text("the tuned SVM against plain KNN")
def _describe_tuned_svm_against_knn(context: ReportContext) -> str:
    tests = require_executed_tests(
        test
        for variant in context.variants
        for test in accuracy(
            context.statistics, variant.dataset, "svc", ["knn"], "above", tuned=True
        )
    )
    return (
        f"With tuned *C* and *γ*, on {format_sample_size_range(tests)}, the exact SVM differs from "
        f"KNN by {format_estimate_range(tests)}, and is {format_significance_counts(tests)}."
    )


def _build_distributed_selector_pairs(
    context: ReportContext, baseline_method: str
) -> list[tuple[TrialSelector, TrialSelector]]:
    """Pair each distributed SVC's selector with that of `baseline_method` on the same sample."""
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-sharded")
    distributed_trials = trials[trials["method"].str.endswith("sharded-svc")]
    selectors = [
        TrialSelector("svm-sharded", *key)
        for key in distributed_trials[["dataset", "method", "size"]].drop_duplicates().to_numpy()
    ]
    return [
        (
            selector,
            replace(selector, method=selector.method.replace("sharded-svc", baseline_method)),
        )
        for selector in selectors
    ]


@guard_text("the accuracy of the distributed solver")
def _describe_distributed_accuracy(context: ReportContext) -> str:
    accuracy_tests = (
        context.compare_accuracy(*pair, "not worse")
        for pair in _build_distributed_selector_pairs(context, "svc")
    )
    tests = require_passing_tests(
        replace(test, bounds=(-ACCURACY_EQUIVALENCE_TOLERANCE, ACCURACY_EQUIVALENCE_TOLERANCE))
        for test in accuracy_tests
    )
    return (
        f"On {format_sample_size_range(tests)}, its accuracy equals that of the one-process fit "
        f"to within {100 * ACCURACY_EQUIVALENCE_TOLERANCE:g} points (@svm-sharded)."
    )


@guard_text("the time of the distributed solver")
def _describe_distributed_timing(context: ReportContext) -> str:
    exact_tests, cascade_tests = (
        require_executed_tests(
            context.compare_training_time(*pair)
            for pair in _build_distributed_selector_pairs(context, baseline_method)
        )
        for baseline_method in ("svc", "cascade-converged")
    )
    rounds = require_rows(context.statistics, "rounds", "svm-sharded")
    fits = rounds.groupby(["dataset", "size", "method", "seed"])[["rounds", "bytes_moved"]].sum()
    megabytes = format_range(
        fits["bytes_moved"] / 1e6, lambda size: format_significant_digits(size, 2)
    )
    return (
        f"A fit takes {format_range(fits['rounds'], '{:,.0f}'.format)} rounds, and "
        f"transfers {megabytes} MB. With the workers sharing one machine, it takes "
        f"{format_estimate_range(exact_tests)} the time of the one-process fit, and "
        f"{format_estimate_range(cascade_tests)} that of the converged cascade. We did not "
        "measure it on several machines."
    )


@guard_text("our default ELM weights")
def _describe_default_initialization(context: ReportContext) -> str:
    datasets = require_rows(context.statistics, TRIALS_TABLE, "elm-default")["dataset"].unique()
    selectors = [TrialSelector("elm-default", dataset, "fdsn-default") for dataset in datasets]
    accuracy_tests = (
        context.compare_accuracy(selector, replace(selector, method="fdsn"), "not worse")
        for selector in selectors
    )
    tests = require_passing_tests(accuracy_tests, majority=True)
    return (
        "Our library's default weights and *C* change FDSN's accuracy by "
        f"{format_estimate_range(tests)}, relative to the paper's. They are about as accurate or "
        f"better on {format_pass_count(tests)} data sets (@elm-default)."
    )


def _compute_stream_accuracies(context: ReportContext, order: str) -> pd.DataFrame:
    """Return the accuracy on the entire stream in `order`, by seed (rows) and method (columns)."""
    batches = require_rows(context.statistics, "stream", "elm-stream", order=order)
    return aggregate_batch_accuracy(batches).pivot(
        index="seed", columns="method", values="accuracy"
    )


@guard_text("forgetting on a drifting stream")
def _describe_forgetting_factor_gain(context: ReportContext) -> str:
    scores = _compute_stream_accuracies(context, "drifting")
    pairs = [(name, f"{name}-forgetting") for name in scores if f"{name}-forgetting" in scores]
    gains = (
        context.statistics.estimate_mean(scores[with_forgetting] - scores[without_forgetting])
        for without_forgetting, with_forgetting in pairs
    )
    bounds = context.statistics.rules.get_difference_bounds("above")
    tests = require_passing_tests(ClaimTest((), "difference", gain, bounds) for gain in gains)
    return (
        "On unshuffled Covertype, which drifts, forgetting raises the accuracy by "
        f"{format_difference_range(tests)} (@beyond-papers, @elm-stream)."
    )


@guard_text("the best method on a stream")
def _describe_best_streaming_method(context: ReportContext) -> str:
    drifting, steady = (
        _compute_stream_accuracies(context, order).mean() for order in ("drifting", "steady")
    )
    return (
        "Among our ELMs and scikit-learn's SGD and MLP classifiers, the best mean accuracy is "
        f"{format_percent(drifting.max())} ({get_display_name(drifting.idxmax())}). On the "
        f"shuffled rows it is {format_percent(steady.max())} "
        f"({get_display_name(steady.idxmax())})."
    )
