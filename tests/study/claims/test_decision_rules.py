"""Test outcomes, claim statuses and number formats under the rules of config/claims.yaml."""

import math

import pytest

from stackcade.study.claims.decision_rules import (
    ClaimStatus,
    ClaimTest,
    ClaimTestOutcome,
    select_worst_test,
)
from stackcade.study.claims.definitions import read_claims
from stackcade.study.evaluation.intervals import ConfidenceInterval


@pytest.fixture(scope="module")
def rules(project_directory):
    return read_claims(project_directory / "config/claims.yaml")[0]


def make_claim_test(low, high, bounds=(0, math.inf), kind="difference"):
    return ClaimTest((), kind, ConfidenceInterval((low + high) / 2, low, high, 2), bounds)


CLAIM_TEST_BY_SYMBOL = {
    "+": make_claim_test(1, 2),
    "-": make_claim_test(-2, -1),
    "?": make_claim_test(-5, 9),
    ".": ClaimTest((), "difference", None, (0, math.inf)),
}


@pytest.mark.parametrize(
    ("outcomes", "majority", "expected_status"),
    [
        ("++++", False, ClaimStatus.HOLDS),
        ("+++?", False, ClaimStatus.HOLDS_IN_PART),
        ("++--", False, ClaimStatus.HOLDS_IN_PART),
        ("++---", False, ClaimStatus.DOES_NOT_HOLD),
        ("+??-", False, ClaimStatus.INCONCLUSIVE),
        ("???", False, ClaimStatus.INCONCLUSIVE),
        ("?---", False, ClaimStatus.DOES_NOT_HOLD),
        ("+?---", True, ClaimStatus.INCONCLUSIVE),
        ("+++--", True, ClaimStatus.HOLDS),
        ("++--", True, ClaimStatus.HOLDS_IN_PART),
        ("+----", True, ClaimStatus.DOES_NOT_HOLD),
        ("+...", False, ClaimStatus.HOLDS),
        ("+....", False, ClaimStatus.INCONCLUSIVE),
        ("-....", False, ClaimStatus.INCONCLUSIVE),
        ("..", False, ClaimStatus.NOT_TESTED),
        ("", False, ClaimStatus.NOT_TESTED),
    ],
)
def test_claim_status_depends_on_fraction_of_passed_tests(
    rules, outcomes, majority, expected_status
):
    assert (
        rules.compute_claim_status([CLAIM_TEST_BY_SYMBOL[symbol] for symbol in outcomes], majority)
        == expected_status
    )


@pytest.mark.parametrize(
    ("kind", "quantity", "number", "expected_text"),
    [
        ("value", "accuracy", 0.888, "88.8%"),
        ("difference", "accuracy", -0.0123, "−1.2 points"),
        ("difference", "accuracy", -0.0001, "+0.0 points"),
        ("value", "size", 21.517, "21.517 MiB"),
        ("ratio", "training time", 0.4, "0.400×"),
        ("ratio", "training time", 123.4, "123×"),
        ("share", "share of searches", 0.3, "30.0%"),
        ("value", "accuracy", math.nan, "–"),
    ],
)
def test_value_is_formatted_with_unit(kind, quantity, number, expected_text):
    assert (
        ClaimTest((), kind, None, (0, 1), quantity=quantity).format_value(number) == expected_text
    )


@pytest.mark.parametrize(
    ("published", "measured", "expected_outcome"),
    [
        (0.006, 0.0064, ClaimTestOutcome.PASSED),
        (0.006, 0.012, ClaimTestOutcome.FAILED),
        (21.5, 21.3, ClaimTestOutcome.PASSED),
    ],
)
def test_model_size_tolerance_is_relative(rules, published, measured, expected_outcome):
    assert (
        make_claim_test(
            measured, measured, rules.compute_model_size_bounds(published), "value"
        ).outcome
        == expected_outcome
    )


@pytest.mark.parametrize(
    ("measured", "deviation", "expected_outcome"),
    [
        (0.914, 0.001, ClaimTestOutcome.PASSED),
        (0.916, 0.001, ClaimTestOutcome.FAILED),
        (0.841, 0.03, ClaimTestOutcome.PASSED),
        (0.839, 0.03, ClaimTestOutcome.FAILED),
    ],
)
def test_accuracy_match_uses_mean_and_larger_tolerance(
    rules, measured, deviation, expected_outcome
):
    bounds = rules.compute_accuracy_bounds(0.9, deviation)
    assert (
        make_claim_test(measured - 0.1, measured + 0.1, bounds, "value").outcome == expected_outcome
    )


@pytest.mark.parametrize(
    ("low", "high", "expected_outcome"),
    [
        (-0.019, 0.5, ClaimTestOutcome.PASSED),
        (-0.021, 0.01, ClaimTestOutcome.INCONCLUSIVE),
        (-1, -0.021, ClaimTestOutcome.FAILED),
    ],
)
def test_not_worse_requires_entire_interval_above_margin(rules, low, high, expected_outcome):
    assert (
        make_claim_test(low, high, rules.get_difference_bounds("not worse")).outcome
        == expected_outcome
    )


def test_worst_test_prefers_failure_to_wide_interval():
    assert (
        select_worst_test([CLAIM_TEST_BY_SYMBOL[symbol] for symbol in "+?-"])
        is CLAIM_TEST_BY_SYMBOL["-"]
    )
