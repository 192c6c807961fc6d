"""Formatting of lists, ranges, test counts and claim statuses for prose."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from stackcade.report.conditional_text import filter_by_outcome, require_executed_tests
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import format_number, format_significant_digits
from stackcade.study.claims.decision_rules import ClaimStatus, ClaimTest, ClaimTestOutcome
from stackcade.study.claims.definitions import ClaimResult

PHRASE_BY_STATUS = {
    ClaimStatus.INCONCLUSIVE: "is inconclusive",
    ClaimStatus.NOT_TESTED: "was not tested",
}


def format_word_list(words: Iterable[str]) -> str:
    """Join the distinct `words` as "a, b and c", or return "none" if there are no words."""
    *leading_words, last_word = list(dict.fromkeys(words)) or ["none"]
    return f"{', '.join(leading_words)} and {last_word}" if leading_words else last_word


def format_test_labels(tests: Iterable[ClaimTest]) -> str:
    """List the distinct data sets or sample sizes that start the labels of `tests`."""
    return format_word_list(get_display_name(test.label[0]) for test in tests)


def format_range(values: Iterable[float], formatter: Callable[[float], str]) -> str:
    """Return "min to max" of `values`, or one value if `formatter` gives both the same text."""
    low, *_, high = sorted([*values] * 2)
    return " to ".join(dict.fromkeys([formatter(low), formatter(high)]))


def get_point_estimates(tests: Iterable[ClaimTest]) -> list[float]:
    return [test.estimate.value for test in require_executed_tests(tests) if test.estimate]


def format_estimate_range(tests: Sequence[ClaimTest]) -> str:
    """Format the range of the point estimates of `tests`, with their unit."""
    first_test = require_executed_tests(tests)[0]
    text = format_range(
        get_point_estimates(tests),
        format_ratio if first_test.kind == "ratio" else first_test.format_value,
    )
    return text.replace(" points to ", " to ")


def format_ratio(ratio: float) -> str:
    return f"{format_significant_digits(ratio, 2)}×"


def format_difference_range(tests: Sequence[ClaimTest], sign: int = 1) -> str:
    """Format the range of the estimates of `tests`, times `sign`, in percentage points.

    A `sign` of −1 turns negative differences into positive ones, for "behind by".
    """
    differences = [100 * sign * difference for difference in get_point_estimates(tests)]
    return (
        format_range(differences, lambda difference: format_number(difference, "z.1f")) + " points"
    )


def format_sample_size_range(tests: Sequence[ClaimTest]) -> str:
    return (
        format_range((int(test.label[0]) for test in require_executed_tests(tests)), "{:,}".format)
        + " rows"
    )


def format_pass_count(tests: Sequence[ClaimTest]) -> str:
    """Return "k of n", for k passed and n executed `tests`."""
    pass_count = len(filter_by_outcome(ClaimTestOutcome.PASSED, tests))
    return f"{pass_count} of {len(require_executed_tests(tests))}"


def format_significance_counts(tests: Sequence[ClaimTest]) -> str:
    """Count the differences in `tests` whose intervals are above zero, and those below zero."""
    higher_count, lower_count = (
        sum(replace(test, bounds=bounds).outcome == ClaimTestOutcome.PASSED for test in tests)
        for bounds in ((0, math.inf), (-math.inf, 0))
    )
    phrases = [
        f"{direction} in {count}"
        for direction, count in (("higher", higher_count), ("lower", lower_count))
        if count
    ]
    if not phrases:
        return f"significantly different in none of {len(tests)} comparisons"
    return f"significantly {' and '.join(phrases)} of {len(tests)} comparisons"


def format_partial_run_suffix(result: ClaimResult) -> str:
    """Return a phrase that limits a conclusive `result` to its executed tests, if it has others."""
    executed_tests = [test for test in result.tests if test.estimate]
    is_conclusive = result.status not in (ClaimStatus.NOT_TESTED, ClaimStatus.INCONCLUSIVE)
    if not is_conclusive or len(executed_tests) == len(result.tests):
        return ""
    return " at the sizes run" if isinstance(result.tests[0].label[0], int) else " where run"


def format_claim_statuses(claim_results: Sequence[ClaimResult]) -> str:
    """Format one claim's status in each preprocessing variant as the predicate of a sentence.

    An example is "holds, with either preprocessing variant".
    """
    phrases = [
        PHRASE_BY_STATUS.get(result.status, result.status.value) + format_partial_run_suffix(result)
        for result in claim_results
    ]
    if len(set(phrases)) == 1:
        return phrases[0] + (", with either preprocessing variant" if len(phrases) > 1 else "")
    variant_names = [result.variant.name for result in claim_results if result.variant]
    return ", and ".join(
        f"{phrase} with {name}" for phrase, name in zip(phrases, variant_names, strict=True)
    )
