"""Article sentences that are printed only if the run's trials support them.

A function decorated with `guard_text` checks its statement with the `require_*` functions before it
returns the text. If a check fails, the article prints a fallback sentence instead. If the trials
were not run, it prints nothing.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import wraps

from stackcade.report.table_helpers import MissingTrialsError
from stackcade.study.claims.decision_rules import (
    ClaimStatus,
    ClaimTest,
    ClaimTestOutcome,
    ExpectedRelation,
)
from stackcade.study.claims.definitions import ClaimResult, PreprocessingVariant
from stackcade.study.claims.estimates import TrialSelector, TrialStatistics
from stackcade.study.evaluation.intervals import ConfidenceInterval
from stackcade.study.revisions import ClaimStatusChange


class TextCheckStatus(StrEnum):
    """Whether the trials support a sentence. The values are printed in the report."""

    CONFIRMED = "shown"
    CONTRADICTED = "contradicted"
    INSUFFICIENT_DATA = "too few trials"
    NOT_RUN = "not run"


FALLBACK_TEXT_TEMPLATES = {
    TextCheckStatus.CONTRADICTED: "*This run contradicts the expected result on {}.*",
    TextCheckStatus.INSUFFICIENT_DATA: "*This run is inconclusive on {}.*",
    TextCheckStatus.NOT_RUN: "",
}


class TextCheckError(Exception):
    """Raised when the trials contradict a sentence, or are too few to support it."""

    def __init__(self, status: TextCheckStatus) -> None:
        self.status = status


@dataclass(frozen=True)
class ReportContext:
    """The inputs of the article. `guard_text` fills `text_check_statuses`, keyed by topic."""

    statistics: TrialStatistics
    claim_results: Sequence[ClaimResult]
    status_changes: Sequence[ClaimStatusChange]
    text_check_statuses: dict[str, TextCheckStatus] = field(default_factory=dict)

    @property
    def variants(self) -> list[PreprocessingVariant]:
        return list(
            dict.fromkeys(result.variant for result in self.claim_results if result.variant)
        )

    def get_claim_results(self, claim: str, condition: str = "") -> list[ClaimResult]:
        """Return the results of `claim` under `condition`, one per preprocessing variant."""
        primary_results = [primary for primary in self.claim_results if primary.claim.name == claim]
        return [
            result
            for primary in primary_results
            for result in (primary, *primary.conditional_results)
            if result.condition == condition
        ]

    def get_executed_tests(self, claim: str, condition: str = "") -> list[ClaimTest]:
        """Return the executed tests of `claim` under `condition`, over all variants.

        Raises `MissingTrialsError` if there are none.
        """
        return require_executed_tests(
            test for result in self.get_claim_results(claim, condition) for test in result.tests
        )

    def compare_accuracy(
        self, selector: TrialSelector, baseline: TrialSelector, relation: ExpectedRelation
    ) -> ClaimTest:
        """Return a test that the accuracy of `selector` minus `baseline` satisfies `relation`."""
        estimate = self.statistics.estimate_accuracy_difference(selector, baseline)
        bounds = self.statistics.rules.get_difference_bounds(relation)
        return ClaimTest((selector.size or selector.dataset,), "difference", estimate, bounds)

    def compare_training_time(self, selector: TrialSelector, baseline: TrialSelector) -> ClaimTest:
        """Return a test that the training time of `selector` divided by `baseline` is below 1."""
        estimate = self.statistics.estimate_ratio(
            *(
                self.statistics.get_values_by_seed(operand, "fit_seconds")
                for operand in (selector, baseline)
            )
        )
        return ClaimTest((selector.size or selector.dataset,), "ratio", estimate, (-math.inf, 1))

    def get_method_parameter(self, method: str, name: str) -> float:
        """Return the parameter `name` of `method` in the run's config, or NaN if it is unset."""
        estimator_spec = self.statistics.results.config["methods"].get(method, {})
        return estimator_spec.get("params", {}).get(name, math.nan)

    def get_train_fraction(self, dataset: str) -> float:
        """Return the fraction of a sample of `dataset` that is used for training."""
        return 1 - self.statistics.results.config["datasets"][dataset]["test_share"]


def guard_text(
    topic: str,
) -> Callable[[Callable[[ReportContext], str]], Callable[[ReportContext], str]]:
    """Return a decorator that records a text function's check status under `topic`.

    If the function raises `MissingTrialsError`, its text is empty. If it raises `TextCheckError`, a
    fallback sentence about `topic` replaces its text. So `topic` must name the subject without
    stating the conclusion, as in "the cost of KNN".
    """

    def decorate_function(
        build_text: Callable[[ReportContext], str],
    ) -> Callable[[ReportContext], str]:
        @wraps(build_text)
        def build_checked_text(context: ReportContext) -> str:
            try:
                text = build_text(context)
                status = TextCheckStatus.CONFIRMED
            except (MissingTrialsError, TextCheckError) as error:
                status = (
                    error.status if isinstance(error, TextCheckError) else TextCheckStatus.NOT_RUN
                )
                text = FALLBACK_TEXT_TEMPLATES[status].format(topic)
            context.text_check_statuses[topic] = status
            return text

        return build_checked_text

    return decorate_function


def build_paragraph(
    context: ReportContext, heading: str, *parts: str | Callable[[ReportContext], str]
) -> str:
    """Join a bold `heading`, if any, and `parts`, which are fixed text or text functions.

    The paragraph is empty if all of the functions return empty text.
    """
    texts = [part if isinstance(part, str) else part(context) for part in parts]
    if not any(text for text, part in zip(texts, parts, strict=True) if callable(part)):
        return ""
    return " ".join(filter(None, [heading and f"**{heading}.**", *texts]))


def require_executed_tests(tests: Iterable[ClaimTest]) -> list[ClaimTest]:
    """Return the `tests` that have an estimate. Raise `MissingTrialsError` if none does."""
    if not (executed_tests := [test for test in tests if test.estimate]):
        raise MissingTrialsError
    return executed_tests


def require_estimate(estimate: ConfidenceInterval | None) -> ConfidenceInterval:
    """Return `estimate`. Raise `MissingTrialsError` if it is None."""
    if estimate is None:
        raise MissingTrialsError
    return estimate


def filter_by_outcome(outcome: ClaimTestOutcome, tests: Iterable[ClaimTest]) -> list[ClaimTest]:
    return [test for test in tests if test.outcome == outcome]


def require_passing_tests(tests: Iterable[ClaimTest], majority: bool = False) -> list[ClaimTest]:
    """Return the executed `tests` if all of them pass or, with `majority`, more than half.

    Otherwise raise `TextCheckError`.
    """
    tests = require_executed_tests(tests)
    required_count = len(tests) // 2 + 1 if majority else len(tests)
    if len(tests) - len(filter_by_outcome(ClaimTestOutcome.FAILED, tests)) < required_count:
        raise TextCheckError(TextCheckStatus.CONTRADICTED)
    if len(filter_by_outcome(ClaimTestOutcome.PASSED, tests)) < required_count:
        raise TextCheckError(TextCheckStatus.INSUFFICIENT_DATA)
    return tests


def require_condition(condition: bool) -> None:
    """Raise `TextCheckError` unless `condition` holds.

    Use this for checks that have no confidence interval.
    """
    if not condition:
        raise TextCheckError(TextCheckStatus.CONTRADICTED)


def require_conclusive_results(claim_results: Iterable[ClaimResult]) -> None:
    """Raise if any of `claim_results` is untested or inconclusive."""
    statuses = {result.status for result in claim_results}
    if ClaimStatus.NOT_TESTED in statuses:
        raise MissingTrialsError
    if ClaimStatus.INCONCLUSIVE in statuses:
        raise TextCheckError(TextCheckStatus.INSUFFICIENT_DATA)
