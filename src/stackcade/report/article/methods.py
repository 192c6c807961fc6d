"""The article's description of the papers' methods, our solver and the statistical analysis."""

from stackcade.report.article.rule_changes import summarize_rule_changes
from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import MarkupParagraph, PageElement, Section
from stackcade.report.figures import diagrams
from stackcade.report.formatting import format_range, format_word_list
from stackcade.report.style import get_display_name
from stackcade.study.claims.estimates import TRIALS_TABLE

SOLVER_TEXT = (
    "Our solver minimizes the same dual objective as LIBSVM, to the same tolerance on the "
    "Karush–Kuhn–Tucker (KKT) conditions. It is a decomposition method, written in Python and "
    "compiled with Numba [@numba]. Each iteration selects a working set of a few hundred "
    "variables, solves that subproblem by second-order SMO, and updates the gradient in one "
    "vectorized loop that is shared among threads. Shrinking temporarily removes the variables "
    "that are unlikely to violate the conditions. "
    "For a Gaussian kernel on few features, the solver can instead partition the input space into "
    "blocks, relax the equality constraint with an augmented Lagrangian, and solve distant blocks "
    "concurrently. It then skips the kernel terms that a bounding box proves negligible. Kernel "
    "values are computed in single precision if an error bound or a sampled check shows that the "
    "gradient is accurate, and in double precision otherwise. LIBSVM uses one core for each SVM, "
    "whereas our solver uses all available cores."
)


def build_methods_sections(context: ReportContext) -> list[PageElement]:
    return [
        Section(
            "stacked-elms",
            "Stacked ELMs",
            [*map(MarkupParagraph, _describe_elm_methods(context)), diagrams.draw_elm_diagrams()],
        ),
        Section(
            "cascade-svms",
            "Cascade SVMs",
            [
                *map(MarkupParagraph, _describe_svm_methods(context)),
                diagrams.draw_cascade_diagrams(),
            ],
        ),
        Section("solver", "Our SVM solver", [MarkupParagraph(SOLVER_TEXT)]),
        Section(
            "judging",
            "Statistical analysis",
            list(map(MarkupParagraph, _describe_decision_rules(context))),
        ),
    ]


def format_seed_count(context: ReportContext, experiment: str) -> str:
    """Format the range of the number of seeds over the data sets and sizes of `experiment`."""
    trials = context.statistics.select_rows(TRIALS_TABLE, experiment)
    counts = trials.groupby(["dataset", "size"])["seed"].nunique()
    if counts.empty:
        return "no seeds"
    return format_range(counts, str) + (" seeds" if counts.max() > 1 else " seed")


def _describe_elm_methods(context: ReportContext) -> list[str]:
    published = context.statistics.published
    datasets = context.statistics.select_rows(TRIALS_TABLE, "elm")["dataset"]
    module_count, neuron_count = (
        published.get_cell_text("table2", "fdsn", name) for name in ("n_modules", "n_hidden")
    )
    return [
        "An R-ELM maps its input *X* to a hidden layer *H* of sigmoid neurons, and fits the class "
        "scores by ridge regression with a regularization parameter *C*. R-ELM-100 and R-ELM-3000 "
        "have that many neurons. A stacked model, or stack, trains *S* such modules of *L* neurons "
        "in sequence (@stacks). In DSN, each module receives the input and the class scores of all "
        "earlier modules. FDSN reuses the previous module's pre-activation, and adds only a random "
        "projection of its class scores, so the input is multiplied once. S-ELM and AE-S-ELM pass "
        "on a projection of the hidden layer onto "
        f"{context.get_method_parameter('selm', 'n_components'):g} principal directions of the "
        "output weights.",
        "We use the ELM paper's data sets "
        f"({format_word_list(map(get_display_name, datasets))}), its *S* = "
        f"{module_count} and *L* = {neuron_count}, and its *C* for each data set. Features are "
        "scaled to [−1, 1]. A data set without a standard test set is split into random halves for "
        "each seed. Where the text gives no detail, as on the distribution of the weights, we "
        "follow the authors' MATLAB toolbox, from which we took no code (@decisions-and-slips). "
        f"Accuracies use {format_seed_count(context, 'elm')}, and times use "
        f"{format_seed_count(context, 'elm-literal')}. Time and memory are measured on "
        "double-precision reference implementations that follow the paper's equations, so that our "
        "optimizations affect no verdict. Most of S-ELM's principal components have numerically "
        "zero eigenvalues, so rounding errors decide their directions. To make accuracies "
        "repeatable, we replace those with seeded random directions.",
    ]


def _describe_svm_methods(context: ReportContext) -> list[str]:
    def format_parameter(name: str) -> str:
        return f"{context.get_method_parameter('cascade-knn', name):,g}"

    dataset = context.variants[0].dataset
    test_row_count = context.statistics.results.config["datasets"][dataset]["max_test_rows"]
    return [
        "The SVM paper has two baselines. The *isolated SVM* is one exact SVM on all rows. "
        "The *cascade* trains an SVM on each block of rows, and merges their support vectors in "
        "pairs until one model remains (@cascades). The paper's cascade repeats this until it "
        "reaches a threshold, which is not given. We therefore run both extremes: one pass, which "
        "is a lower bound on its time, and feedback until convergence. Both start from "
        f"{context.get_method_parameter('cascade-one-pass', 'n_nodes'):g} blocks. Our feedback "
        "sends the violating rows directly to the root, and not through all layers.",
        f"Cascade-KNN starts from *P* = {format_parameter('n_nodes')} blocks, and doubles their "
        f"number until none exceeds the block size of {format_parameter('block_size')} rows. It "
        "then merges them back to *P* models, so on small samples nothing is merged. The "
        "models vote, and the plurality class is accepted if it has more than a fraction *R* = "
        f"{format_parameter('vote_threshold')} of the votes. Otherwise the row is *deferred* to "
        f"KNN, with {format_parameter('n_neighbors')} neighbours. KNN's class is accepted if any "
        "model voted for it. If none did, KNN's class or a random vote is chosen, with equal "
        "probability.",
        f"All SVMs use a Gaussian kernel with the paper's *C* = {format_parameter('C')} and *γ* = "
        f"{format_parameter('gamma')}. As in the paper, they are trained on "
        f"{context.get_train_fraction(dataset):.0%} of a random sample of Covertype [@covertype]. "
        f"All sample sizes of a seed are tested on the same {test_row_count:,} held-out rows. "
        "The paper tests on the rest of each sample, so on small samples its sampling error is "
        "comparable to our tolerance. "
        f"Accuracies use our solver, with {format_seed_count(context, 'svm')}. Times use LIBSVM "
        "through scikit-learn [@sklearn], as the paper did, with "
        f"{format_seed_count(context, 'svm-libsvm')}, unless we state otherwise.",
        "The paper does not describe its preprocessing, so we test each claim with two variants."
        + "".join(f" **{variant.name}.** {variant.origin}" for variant in context.variants),
    ]


def _describe_decision_rules(context: ReportContext) -> list[str]:
    rules = context.statistics.rules
    tests_text = (
        "We split each claim into cases, one for each data set, size or pair of methods to which "
        "the paper applies it. A published accuracy or fraction is *reproduced* if our mean is "
        f"within {100 * rules.cell_tolerance:g} percentage points of it, or within "
        f"{rules.cell_deviations:g} published standard deviations if that is wider. The tolerance "
        f"for a model size is {rules.size_tolerance:.0%}. A comparison *passes* if its whole "
        f"{rules.confidence:.0%} confidence interval is in the claimed range, *fails* if none of "
        "it is, and is otherwise *unclear*. A difference is *significant* if that interval "
        "excludes zero. “About as accurate” is a test of non-inferiority with a margin of "
        f"{100 * rules.similar_within:g} points, “levels off” means a gain below "
        f"{100 * rules.negligible_gain:g} points, and “about the time” means a ratio below "
        f"{rules.about_as_long:g}. Comparisons are paired by seed and test row, and the interval "
        "of an accuracy accounts for the sampling of both; the sweeps of thresholds are paired by "
        "seed only. Time ratios are geometric means over seeds, with "
        "Student's *t* interval. Error bars show these intervals."
    )
    if context.statistics.results.config.get("interleave"):
        tests_text += (
            " Timed methods are warmed up and then interleaved, which reduces the effect of a "
            "drift in the machine's speed on their ratios."
        )
    return [
        tests_text,
        "A claim *holds* if every case passes, or more than half where the paper says “usually”, "
        "“many” or “most”. It *holds in part* if at least half the required cases pass. It is "
        "*inconclusive* if its unclear cases could make it hold in part, or if fewer than "
        f"{rules.min_share_run:.0%} of its cases were run. Otherwise it *does not hold*. A claim "
        "is *central* if the paper's abstract, conclusion or main table depends on it. Every "
        "result in this article is computed from the trials, and each conclusion is printed only "
        "if its check passes (@statements).",
        summarize_rule_changes(context),
    ]
