"""Loading of the claims in config/claims.yaml, and their evaluation on a run's trials."""

from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml

from stackcade.study import checks
from stackcade.study.claims.decision_rules import ClaimStatus, ClaimTest, DecisionRules
from stackcade.study.claims.estimates import TrialStatistics


@dataclass(frozen=True)
class PreprocessingVariant:
    """One interpretation of preprocessing that a paper leaves unspecified.

    `dataset` is the data set that implements it, and `origin` explains why it was chosen.
    """

    dataset: str
    name: str
    origin: str


@dataclass(frozen=True)
class RuleRevision:
    """A change to the decision rules or measurements after the first results were published."""

    name: str
    change: str
    reason: str


@dataclass(frozen=True)
class Claim:
    """An entry under `claims` in config/claims.yaml, which documents the fields."""

    name: str
    paper: str
    where: str
    text: str
    evidence: str
    check: str
    central: bool = False
    says: str = ""
    most: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    beside: dict[str, dict[str, Any]] = field(default_factory=dict)
    variants: tuple[PreprocessingVariant, ...] = ()
    revisions: tuple[RuleRevision, ...] = ()


@dataclass(frozen=True)
class ClaimResult:
    """The tests and status of a claim under one preprocessing `variant`.

    `conditional_results` has one result for each alternative `condition` in `Claim.beside`. The
    primary result has an empty `condition`.
    """

    claim: Claim
    tests: list[ClaimTest]
    status: ClaimStatus
    variant: PreprocessingVariant | None = None
    condition: str = ""
    conditional_results: tuple[ClaimResult, ...] = ()


def read_claims(path: Path) -> tuple[DecisionRules, list[Claim]]:
    """Return the decision rules and the claims in the YAML file at `path`."""
    spec = yaml.safe_load(path.read_text(encoding="utf-8"))

    def build_claim(name: str, entry: dict[str, Any]) -> Claim:
        variants = tuple(
            PreprocessingVariant(**variant_fields)
            for variant_fields in spec["readings"].get(entry["paper"], ())
        )
        revisions = tuple(
            RuleRevision(key, revision["change"], revision["reason"])
            for key, revision in spec["revisions"].items()
            if name in revision.get("claims", [name])
        )
        return Claim(name, **entry, variants=variants, revisions=revisions)

    return DecisionRules(**spec["rules"]), [build_claim(*item) for item in spec["claims"].items()]


def evaluate_claim(claim: Claim, statistics: TrialStatistics) -> list[ClaimResult]:
    """Return one result per preprocessing variant of `claim`, or one if it has no variants."""

    def evaluate_variant(variant: PreprocessingVariant | None, condition: str = "") -> ClaimResult:
        options = claim.options | claim.beside.get(condition, {})
        variant_options = {"dataset": variant.dataset} if variant else {}
        tests = list(attrgetter(claim.check)(checks)(statistics, **options, **variant_options))
        conditional_results = (
            ()
            if condition
            else tuple(
                evaluate_variant(variant, other_condition) for other_condition in claim.beside
            )
        )
        status = statistics.rules.compute_claim_status(tests, claim.most)
        return ClaimResult(claim, tests, status, variant, condition, conditional_results)

    return [evaluate_variant(variant) for variant in claim.variants] or [evaluate_variant(None)]
