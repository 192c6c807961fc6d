"""The appendix sections on the study's own experiments and on the papers' claims."""

from collections.abc import Callable, Collection
from contextlib import suppress

from stackcade.report.conditional_text import ReportContext
from stackcade.report.document.elements import PageElement, Section, remove_empty_sections
from stackcade.report.sections import ablations, cascade, claims, elm, extensions, streams, svm
from stackcade.report.table_helpers import MissingTrialsError, PageElementIterator
from stackcade.study.claims.estimates import TrialStatistics


def build_evidence_sections(
    context: ReportContext, excluded_names: Collection[str] = ()
) -> list[Section]:
    """Return the sections that have trials, without the elements in `excluded_names`."""

    def build_section(
        anchor: str, title: str, *generators: Callable[[TrialStatistics], PageElementIterator]
    ) -> Section:
        """Return a section with the elements that `generators` yield.

        They are followed by the tests of the claims that cite `anchor`.
        """
        elements: list[PageElement] = []
        for iter_section_elements in generators:
            with suppress(MissingTrialsError):
                elements += [
                    element
                    for element in iter_section_elements(context.statistics)
                    if getattr(element, "name", None) not in excluded_names
                ]
        result_groups = claims.group_results_by_claim(
            [result for result in context.claim_results if result.claim.evidence == anchor]
        )
        tested_groups = filter(claims.has_executed_tests, result_groups)
        return Section(
            anchor, title, [*elements, *map(claims.build_claim_tests_table, tested_groups)]
        )

    elm_sections = [
        build_section(
            "elm-setup",
            "Data and methods",
            elm.iter_experiment_setup_tables,
            elm.iter_regularization_search_tables,
        ),
        build_section("elm-accuracy", "Accuracy", elm.iter_accuracy_tables),
        build_section(
            "elm-time",
            "Training time",
            elm.iter_reference_timing_tables,
            elm.iter_optimized_timing_tables,
        ),
        build_section(
            "elm-size",
            "Size and memory",
            elm.iter_model_size_tables,
            elm.iter_training_memory_tables,
        ),
        build_section("elm-depth", "More modules"),
        build_section("elm-grid", "More neurons and modules"),
    ]
    svm_sections = [
        build_section(
            "svm-accuracy", "Accuracy", svm.iter_accuracy_tables, svm.iter_tuned_accuracy_tables
        ),
        build_section(
            "svm-vote", "What KNN adds", svm.iter_knn_fraction_tables, svm.iter_voting_rule_tables
        ),
        build_section("svm-time", "Time", cascade.iter_timing_elements),
        build_section(
            "svm-nodes",
            "The layers of a cascade",
            cascade.iter_timeline_figures,
            cascade.iter_cascade_layer_tables,
        ),
    ]
    ablation_sections = [
        build_section(
            "saturation", "Binary inputs and saturation", ablations.iter_saturation_elements
        ),
        build_section(
            "splits",
            "Splits",
            ablations.iter_split_deviation_tables,
            ablations.iter_split_gain_tables,
        ),
        build_section(
            "editions",
            "Versions of the data",
            ablations.iter_smoothed_usps_tables,
            ablations.iter_segment_deduplication_tables,
        ),
        build_section("counting", "What Table 5 counts", ablations.iter_selm_size_tables),
        build_section("baselines", "Further baselines", ablations.iter_elm_baseline_tables),
        build_section(
            "preprocessing", "Covertype's preprocessing", ablations.iter_preprocessing_tables
        ),
        build_section(
            "settings",
            "Threshold and block size",
            ablations.iter_vote_threshold_tables,
            ablations.iter_block_size_tables,
            extensions.iter_learning_curve_tables,
        ),
    ]
    extension_generators = (
        extensions.iter_pca_tables,
        extensions.iter_second_dataset_tables,
        extensions.iter_default_weight_tables,
        extensions.iter_svm_scaling_tables,
        extensions.iter_full_covertype_tables,
        extensions.iter_distributed_svm_tables,
        streams.iter_stream_accuracy_tables,
    )
    return remove_empty_sections(
        [
            Section("elm", "The ELM paper", elm_sections),
            Section("svm", "The SVM paper", svm_sections),
            Section("differences", "Sources of discrepancy", ablation_sections),
            build_section("beyond", "Further experiments", *extension_generators),
        ]
    )
