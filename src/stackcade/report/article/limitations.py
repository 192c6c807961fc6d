"""Article text on the study's limitations, and on how to repeat it."""

from stackcade.report.conditional_text import (
    ReportContext,
    TextCheckError,
    TextCheckStatus,
    build_paragraph,
    guard_text,
)
from stackcade.report.formatting import format_word_list
from stackcade.report.table_helpers import require_rows
from stackcade.study.claims.estimates import TRIALS_TABLE

MAX_LISTED_TOPIC_COUNT = 6
AVAILABILITY_TEXT = (
    "The code, the configuration and every trial are in the stackcade repository, under the MIT "
    "licence. `stackcade reproduce` runs all trials and writes this article, and `stackcade "
    "reproduce redraw` writes it from the published trials, without the data sets. The online "
    "appendix lists the cases of each claim and credits the data sets (@data)."
)


def build_paragraphs(context: ReportContext) -> list[str]:
    """Return the limitations. Call this after building the results, whose checks it reads."""
    trials = context.statistics.results.trials
    machines = trials[["processor", "threads"]].drop_duplicates().itertuples()
    machine_text = format_word_list(
        f"{row.processor} with {row.threads} threads" for row in machines
    )
    return [
        f"**Hardware.** The trials ran on {machine_text} (@machines). The papers used other "
        "machines, and the ELM paper used MATLAB, so we compare only ratios of times. The nodes of "
        "a cascade share the cores, as they did in the SVM paper, whose processor had four. "
        f"{_describe_kernel_cache_sizes(context)} {_describe_selm_basis_cost(context)}",
        build_paragraph(context, "Timing noise", _describe_timing_noise),
        "**Missing information.** We did not contact the authors. Our copies of the papers have "
        "the captions of the figures but not their images, so we test what the text says about "
        "them. A preprocessing of Covertype that we did not try may reproduce the SVM paper's "
        "charts. Our converged cascade is cheaper than one with feedback through all layers, and "
        "we timed it with LIBSVM on small samples only.",
        "**Post hoc choices.** The second preprocessing variant, the smoothing of USPS and the "
        "revised rules followed our first results. We developed our own estimators' defaults on "
        "these data sets, so their results here are not an independent test. Most SVM results come "
        "from one data set with few features, and from few seeds. The intervals are not corrected "
        "for the number of cases.",
        _describe_omitted_analyses(context),
    ]


@guard_text("the variation of the times between seeds")
def _describe_timing_noise(context: ReportContext) -> str:
    trials = require_rows(context.statistics, TRIALS_TABLE, "svm-libsvm")
    seconds = trials.groupby(["dataset", "size"])["fit_seconds"]
    if seconds.size().max() < 2:
        raise TextCheckError(TextCheckStatus.INSUFFICIENT_DATA)
    return (
        "On samples of one size, the training time of the isolated SVM with LIBSVM differs between "
        f"seeds by a factor of up to {(seconds.max() / seconds.min()).max():.1f}. That includes "
        "any change in the machine's speed, which interleaving cannot cancel if it occurs during a "
        "long fit. Different sizes were timed one after another, so the times do not measure the "
        "growth with the sample size. With few seeds, a case can be unclear although its point "
        "estimate is far inside the claimed range."
    )


def _describe_omitted_analyses(context: ReportContext) -> str:
    topics = [
        topic
        for topic, status in context.text_check_statuses.items()
        if status == TextCheckStatus.NOT_RUN
    ]
    if not topics:
        return ""
    subject = (
        format_word_list(topics)
        if len(topics) <= MAX_LISTED_TOPIC_COUNT
        else f"{len(topics)} further analyses of the full study"
    )
    return f"**Experiments not run.** This run has no trials on {subject}."


def _describe_kernel_cache_sizes(context: ReportContext) -> str:
    exact_cache_mb, node_cache_mb = (
        context.get_method_parameter(f"libsvm-{method}", "cache_size")
        for method in ("svc", "cascade-knn")
    )
    if exact_cache_mb == node_cache_mb:
        return f"The isolated SVM and each node have a kernel cache of {node_cache_mb:,.0f} MB."
    return "The isolated SVM and the nodes have kernel caches of different sizes."


def _describe_selm_basis_cost(context: ReportContext) -> str:
    if context.get_method_parameter("literal-selm", "seeded_basis"):
        return "The times of S-ELM include a QR decomposition that the paper does not have."
    return "The times of S-ELM exclude our replacement of its degenerate components."
