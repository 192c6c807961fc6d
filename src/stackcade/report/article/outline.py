"""Assembly of the article's paragraphs, tables and figures into sections."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from stackcade.report.article import (
    abstract,
    conclusion,
    elm,
    elm_exploratory,
    introduction,
    limitations,
    methods,
    recommendations,
    svm,
    svm_exploratory,
    svm_generalization,
)
from stackcade.report.article.references import build_references
from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import (
    Figure,
    MarkupParagraph,
    MultiPanelFigure,
    PageElement,
    Section,
    remove_empty_sections,
)
from stackcade.report.document.table import Table
from stackcade.report.figures import agreement, extensions
from stackcade.report.figures import elm as elm_figures
from stackcade.report.figures import svm as svm_figures
from stackcade.report.sections import elm as elm_tables
from stackcade.report.sections import svm_charts
from stackcade.report.sections.claims import build_claims_table
from stackcade.report.table_helpers import MissingTrialsError, PageElementIterator
from stackcade.study.claims.estimates import TrialStatistics

FloatBuilder = Callable[[ReportContext], Table | MultiPanelFigure]

DISCREPANCIES_CAPTION = (
    "Two sources of discrepancy. **a** Accuracy on the digit images by weight initialization, for "
    "a stack and for a single module. **b** The accuracy of plain KNN minus its value in the SVM "
    "paper's Chart 1. A point in the grey band reproduces that value."
)
EXTENSIONS_CAPTION = (
    "Alternative methods. **a** Each line follows one method as the sample of Covertype grows. "
    "@svm-scale has the sizes and the preprocessing. The SVMs use our solver and the paper's *C* "
    "and *γ*. **b** Unshuffled Covertype. Each batch is scored before the model trains on it."
)


def build_article(context: ReportContext) -> list[Section]:
    """Return the article's sections that have trials, and record their text checks in `context`."""

    def build_section(
        name: str, title: str, paragraphs: Iterable[str], *float_builders: FloatBuilder
    ) -> Section:
        floats = _build_available_elements(context, float_builders)
        is_numbered = name not in ("abstract", "availability")
        return Section(name, title, _interleave_floats(paragraphs, floats), is_numbered)

    confirmatory_sections = [
        build_section(
            "elm-results",
            "The ELM paper",
            elm.build_paragraphs(context),
            agreement.plot_accuracy_agreement,
            _create_table_builder(elm_tables.iter_accuracy_tables),
            _create_claims_table_builder("ELM", central=True),
            _create_table_builder(elm_tables.iter_reference_timing_tables),
            elm_figures.plot_fdsn_time_and_accuracy,
            _create_table_builder(elm_tables.iter_model_size_tables),
            elm_figures.plot_accuracy_by_depth,
            _create_claims_table_builder("ELM", central=False),
        ),
        build_section(
            "svm-results",
            "The SVM paper",
            svm.build_paragraphs(context),
            svm_charts.build_chart_table,
            _create_claims_table_builder("SVM", central=True),
            svm_figures.plot_accuracy_curves,
            svm_charts.build_libsvm_time_table,
            svm_figures.plot_training_time_ratios,
            _create_claims_table_builder("SVM", central=False),
        ),
    ]
    exploratory_sections = [
        build_section(
            "elm-exploratory",
            "Discrepancies and baselines in the ELM paper",
            elm_exploratory.build_paragraphs(context),
            _create_figure_builder(
                "causes",
                DISCREPANCIES_CAPTION,
                elm_figures.plot_accuracy_by_initialization,
                svm_figures.plot_knn_accuracy_by_preprocessing,
            ),
        ),
        build_section(
            "svm-settings",
            "Other settings of Cascade-KNN",
            svm_exploratory.build_paragraphs(context),
            svm_charts.build_vote_settings_table,
            svm_figures.plot_voter_count_curves,
            svm_charts.build_margin_rule_table,
        ),
        build_section(
            "svm-generalization",
            "Generality of the SVM results",
            svm_generalization.build_paragraphs(context),
        ),
        build_section(
            "advice",
            "Alternative methods",
            recommendations.build_paragraphs(context),
            _create_figure_builder(
                "beyond-papers",
                EXTENSIONS_CAPTION,
                extensions.plot_accuracy_against_time,
                extensions.plot_drifting_stream_accuracy,
            ),
        ),
    ]
    limitations_section = build_section(
        "limits", "Limitations", limitations.build_paragraphs(context)
    )
    return remove_empty_sections(
        [
            build_section("abstract", "Abstract", abstract.build_paragraphs(context)),
            build_section("introduction", "Introduction", introduction.INTRODUCTION_PARAGRAPHS),
            build_section("related-work", "Related work", introduction.RELATED_WORK_PARAGRAPHS),
            Section("methods", "Methods", methods.build_methods_sections(context)),
            Section("results", "Confirmatory results", confirmatory_sections),
            Section("exploratory", "Exploratory results", exploratory_sections),
            limitations_section,
            build_section("conclusion", "Conclusion", conclusion.build_paragraphs(context)),
            build_section("availability", "Code and data", [limitations.AVAILABILITY_TEXT]),
            Section("references", "References", build_references(), is_numbered=False),
        ]
    )


def _build_available_elements[Element](
    context: ReportContext, builders: Iterable[Callable[[ReportContext], Element]]
) -> list[Element]:
    """Call each of `builders`, and return the elements whose trials exist."""
    elements = []
    for build_element in builders:
        with suppress(MissingTrialsError):
            elements.append(build_element(context))
    return elements


def _create_table_builder(
    iter_elements: Callable[[TrialStatistics], PageElementIterator],
) -> FloatBuilder:
    """Return a builder of the first table that the appendix generator `iter_elements` yields."""
    return lambda context: next(
        element for element in iter_elements(context.statistics) if isinstance(element, Table)
    )


def _create_claims_table_builder(paper: str, central: bool) -> FloatBuilder:
    return lambda context: build_claims_table(paper, context.claim_results, central)


def _create_figure_builder(
    name: str, caption: str, *plot_functions: Callable[[ReportContext], Figure]
) -> FloatBuilder:
    """Return a builder of a figure with those panels of `plot_functions` whose trials exist."""

    def build_figure(context: ReportContext) -> MultiPanelFigure:
        if not (panels := _build_available_elements(context, plot_functions)):
            raise MissingTrialsError
        return MultiPanelFigure(name, caption, panels)

    return build_figure


def _interleave_floats(
    paragraphs: Iterable[str], floats: Iterable[Table | MultiPanelFigure]
) -> list[PageElement]:
    """Insert each of `floats` after the first paragraph that references it, or else last.

    Empty paragraphs are dropped.
    """
    pending = {element.name: element for element in floats}
    elements: list[PageElement] = []
    for text in filter(None, paragraphs):
        referenced_names = [name for name in pending if f"@{name}" in text]
        elements += [MarkupParagraph(text), *map(pending.pop, referenced_names)]
    return [*elements, *pending.values()]
