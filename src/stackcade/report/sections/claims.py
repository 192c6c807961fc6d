"""Tables of the claims' statuses, of their individual tests, and of the article's text checks."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import pandas as pd

from stackcade.report.conditional_text import TextCheckStatus
from stackcade.report.document.table import Table, TableCell
from stackcade.report.formatting import (
    format_estimate_range,
    format_partial_run_suffix,
    format_pass_count,
)
from stackcade.report.style import get_display_name
from stackcade.report.table_helpers import MissingTrialsError, format_interval
from stackcade.study.claims.decision_rules import ClaimStatus, ClaimTest, ClaimTestOutcome
from stackcade.study.claims.definitions import ClaimResult

TONE_BY_STATUS = {
    ClaimStatus.HOLDS: "good",
    ClaimStatus.HOLDS_IN_PART: "mixed",
    ClaimStatus.INCONCLUSIVE: "muted",
    ClaimStatus.DOES_NOT_HOLD: "bad",
    ClaimStatus.NOT_TESTED: "muted",
    ClaimTestOutcome.PASSED: "good",
    ClaimTestOutcome.INCONCLUSIVE: "mixed",
    ClaimTestOutcome.FAILED: "bad",
    ClaimTestOutcome.NOT_RUN: "muted",
    TextCheckStatus.CONFIRMED: "good",
    TextCheckStatus.CONTRADICTED: "bad",
    TextCheckStatus.INSUFFICIENT_DATA: "mixed",
}


def group_results_by_claim(claim_results: Sequence[ClaimResult]) -> list[list[ClaimResult]]:
    """Group consecutive `claim_results` by claim. Each group has one result per variant."""
    return [list(group) for _, group in groupby(claim_results, lambda result: result.claim.name)]


def build_claims_table(
    paper: str, claim_results: Sequence[ClaimResult], central: bool = False
) -> Table:
    """Build the status table of the `central` or secondary claims of `paper` ("ELM" or "SVM").

    Claims without trials are omitted. Raises `MissingTrialsError` if that leaves none.
    """
    selected_results = [
        result
        for result in claim_results
        if result.claim.paper == paper and result.claim.central == central
    ]
    rows = []
    for variant_results in filter(has_executed_tests, group_results_by_claim(selected_results)):
        claim = variant_results[0].claim
        row = {"Claim": TableCell(claim.text, f"paper: {claim.where}")}
        for result in variant_results:
            status_cell = replace(build_result_cell(result), link=_get_anchor_name(variant_results))
            if result.variant:
                row[result.variant.name] = replace(status_cell, note=_format_test_summary(result))
            else:
                row |= {"Verdict": status_cell, "Evidence": TableCell(_format_test_summary(result))}
        rows.append(row)
    if not rows:
        raise MissingTrialsError
    kind = "central" if central else "secondary"
    has_variants = any(result.variant for result in selected_results)
    caption = (
        f"The {paper} paper's {kind} claims{', by preprocessing variant' if has_variants else ''}. "
        "Each claim is followed by its location in that paper. A range spans the point estimates "
        "of the claim's cases."
    )
    widths = (3.3, 2.6, 2.6) if has_variants else (4.2, 1.25, 3.1)
    name = f"{paper.lower()}-{kind}-claims"
    return Table(name, caption, pd.DataFrame(rows), is_prose=True, column_widths=widths)


def has_executed_tests(variant_results: Sequence[ClaimResult]) -> bool:
    """Return whether any test of a claim has trials, under any variant or condition."""
    return any(
        entry.status != ClaimStatus.NOT_TESTED
        for result in variant_results
        for entry in (result, *result.conditional_results)
    )


def build_status_cell(status: ClaimStatus) -> TableCell:
    return TableCell(status.value, tone=TONE_BY_STATUS[status])


def build_result_cell(result: ClaimResult) -> TableCell:
    """Build the status cell of `result`, which says so if only some of its tests were run."""
    return TableCell(_format_status(result), tone=TONE_BY_STATUS[result.status])


def _format_status(result: ClaimResult) -> str:
    return result.status.value + format_partial_run_suffix(result)


def _get_anchor_name(variant_results: Sequence[ClaimResult]) -> str:
    return f"cases-{variant_results[0].claim.name}"


def _format_test_summary(result: ClaimResult) -> str:
    """Return the counts of test outcomes and the range of the estimates in `result`."""
    counts = Counter(test.outcome for test in result.tests)
    if not (tests := [test for test in result.tests if test.estimate]):
        return ""
    first_test = tests[0]
    is_value_match = first_test.kind == "value" and not math.isnan(first_test.published_value)
    phrases = [f"{format_pass_count(tests)} {'match' if is_value_match else 'pass'}"]
    phrases += [
        f"{counts[outcome]} {outcome}"
        for outcome in (ClaimTestOutcome.INCONCLUSIVE, ClaimTestOutcome.NOT_RUN)
        if counts[outcome]
    ]
    unit_by_kind = {
        "ratio": f" the {first_test.quantity}",
        "share": first_test.quantity.removeprefix("share"),
    }
    unit = unit_by_kind.get(first_test.kind, "").replace("training ", "")
    return ", ".join(phrases) + (
        "" if is_value_match else f"; {format_estimate_range(tests)}{unit}"
    )


def build_claim_tests_table(variant_results: Sequence[ClaimResult]) -> Table:
    """Build a table of all tests of one claim, with a heading per variant and condition."""
    all_results = [
        entry
        for result in variant_results
        for entry in (result, *result.conditional_results)
        if entry.status != ClaimStatus.NOT_TESTED
    ]
    rows: list[dict[str, object]] = []
    records = []
    for result in all_results:
        variant_name = result.variant.name if result.variant else ""
        heading = ". ".join(filter(None, [variant_name, result.condition])) or "As claimed"
        rows.append({"Case": TableCell(f"{heading}: {_format_status(result)}", tone="heading")})
        for test in result.tests:
            rows += [_build_test_row(test)] if test.estimate else []
            records.append(
                {
                    "reading": variant_name,
                    "condition": result.condition,
                    "case": _format_test_label(test),
                }
                | {"quantity": test.quantity, "outcome": test.outcome}
                | {
                    "above": test.bounds[0],
                    "below": test.bounds[1],
                    "published": test.published_value,
                }
                | (vars(test.estimate) if test.estimate else {})
            )
    display_frame = pd.DataFrame(rows).dropna(axis=1, how="all")
    claim = variant_results[0].claim
    caption = f"Cases of “{claim.text}” ({claim.where})"
    return Table(
        _get_anchor_name(variant_results),
        caption,
        display_frame,
        pd.DataFrame(records),
        is_collapsed=True,
    )


def _build_test_row(test: ClaimTest) -> dict[str, object]:
    assert test.estimate
    low, high = test.bounds
    if math.isinf(low):
        bounds = f"below {test.format_value(high)}"
    elif math.isinf(high):
        bounds = f"above {test.format_value(low)}"
    else:
        bounds = f"from {test.format_value(low)} to {test.format_value(high)}"
    return {
        "Case": _format_test_label(test),
        "Outcome": TableCell(test.outcome, tone=TONE_BY_STATUS[test.outcome]),
        "Measure": test.quantity,
        "Ours (interval)": format_interval(test.estimate, test.format_value),
        "Must lie": bounds,
        "Paper": None
        if math.isnan(test.published_value)
        else test.format_value(test.published_value),
        "Seeds": str(test.estimate.seeds),
    }


def _format_test_label(test: ClaimTest) -> str:
    words = [
        f"{item:,} rows" if isinstance(item, int) else get_display_name(item) for item in test.label
    ]
    first_word, *other_words = words
    comma = "," if other_words and other_words[0][0] not in "(−" else ""
    return " ".join([first_word + comma, *other_words])


def build_text_checks_table(status_by_topic: Mapping[str, TextCheckStatus]) -> Table:
    """Build a table of the check behind each statement whose trials were run."""
    status_by_topic = {
        topic: status
        for topic, status in status_by_topic.items()
        if status != TextCheckStatus.NOT_RUN
    }
    display_frame = pd.DataFrame(
        {
            "Subject": topic[0].upper() + topic[1:],
            "Check": TableCell(status, tone=TONE_BY_STATUS[status]),
        }
        for topic, status in status_by_topic.items()
    )
    confirmed_count = list(status_by_topic.values()).count(TextCheckStatus.CONFIRMED)
    caption = (
        f"The article's statements. This run supports {confirmed_count} of {len(status_by_topic)}."
    )
    return Table("statements", caption, display_frame, is_collapsed=True)
