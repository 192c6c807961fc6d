"""Decision rules that turn confidence intervals into test outcomes and claim statuses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from stackcade.study.evaluation.intervals import ConfidenceInterval

AcceptanceBounds = tuple[float, float]
ExpectedRelation = Literal["not worse", "above", "below", "level", "no better"]

# A confidence interval needs a variance estimate, which a single seed cannot provide.
MIN_SEED_COUNT = 2


class ClaimTestOutcome(StrEnum):
    """The outcome of one `ClaimTest`. The values are printed in the report."""

    PASSED = "passes"
    INCONCLUSIVE = "unclear"
    FAILED = "fails"
    NOT_RUN = "not run"


class ClaimStatus(StrEnum):
    """The status of a claim over all of its tests. The values are printed in the report."""

    HOLDS = "holds"
    HOLDS_IN_PART = "holds in part"
    INCONCLUSIVE = "inconclusive"
    DOES_NOT_HOLD = "does not hold"
    NOT_TESTED = "not tested"


@dataclass(frozen=True)
class ClaimTest:
    """One test of a claim, which passes if `estimate` lies strictly within `bounds`.

    `label` identifies the test by data sets, sample sizes, methods and free text. `quantity` names
    what was measured. `estimate` is None if the trials were not run. A test of `kind` "value"
    reproduces a published value and uses only the point estimate. The other kinds use the entire
    confidence interval. A test with one seed is inconclusive unless `is_exact` marks its quantity
    as a deterministic count.
    """

    label: tuple[str | int, ...]
    kind: Literal["value", "difference", "ratio", "share"]
    estimate: ConfidenceInterval | None
    bounds: AcceptanceBounds
    published_value: float = math.nan
    quantity: str = "accuracy"
    is_exact: bool = False

    def format_value(self, number: float) -> str:
        """Format `number` (an estimate, a bound or the published value) with this test's unit."""
        if not math.isfinite(number):
            return "–"
        if self.kind == "ratio":
            return f"{number:#.3g}".rstrip(".") + "×"
        if self.kind == "difference":
            return f"{100 * number:+z.1f} points".replace("-", "−")
        format_spec = {"size": "{:.3f} MiB", "directions": "{:g} components"}.get(
            self.quantity, "{:.1%}"
        )
        return format_spec.format(number)

    @property
    def margin(self) -> float:
        """The signed distance from the tested estimate or interval to the nearer of `bounds`.

        It is negative if a bound is exceeded.
        """
        if self.estimate is None:
            return -math.inf
        low, high = self._get_tested_range(self.estimate)
        return min(low - self.bounds[0], self.bounds[1] - high)

    @property
    def outcome(self) -> ClaimTestOutcome:
        if self.estimate is None:
            return ClaimTestOutcome.NOT_RUN
        if self.estimate.seeds < MIN_SEED_COUNT and not self.is_exact:
            return ClaimTestOutcome.INCONCLUSIVE
        if self.margin > 0:
            return ClaimTestOutcome.PASSED
        low, high = self._get_tested_range(self.estimate)
        is_outside = high <= self.bounds[0] or low >= self.bounds[1]
        return ClaimTestOutcome.FAILED if is_outside else ClaimTestOutcome.INCONCLUSIVE

    def _get_tested_range(self, estimate: ConfidenceInterval) -> AcceptanceBounds:
        return (
            (estimate.value, estimate.value)
            if self.kind == "value"
            else (estimate.low, estimate.high)
        )


def select_worst_test(tests: Sequence[ClaimTest]) -> ClaimTest:
    """Return the test with the smallest margin, preferring failed tests to inconclusive ones."""
    return min(tests, key=lambda test: (test.outcome != ClaimTestOutcome.FAILED, test.margin))


@dataclass(frozen=True)
class DecisionRules:
    """The thresholds under `rules` in config/claims.yaml, as documented in docs/methods.md."""

    confidence: float
    cell_tolerance: float
    cell_deviations: float
    size_tolerance: float
    similar_within: float
    negligible_gain: float
    about_as_long: float
    min_share_run: float
    gigabits_per_second: float

    def compute_accuracy_bounds(self, value: float, deviation: float = 0) -> AcceptanceBounds:
        """Return the range that matches a published `value` with standard deviation `deviation`."""
        tolerance = max(self.cell_tolerance, self.cell_deviations * deviation)
        return value - tolerance, value + tolerance

    def compute_model_size_bounds(self, mebibytes: float) -> AcceptanceBounds:
        """Return the range, in MiB, that matches a published model size of `mebibytes`.

        The tolerance includes the rounding of Table 5 to three decimals, which is significant for
        the smallest models.
        """
        tolerance = self.size_tolerance * mebibytes + 0.0005
        return mebibytes - tolerance, mebibytes + tolerance

    def get_difference_bounds(self, relation: ExpectedRelation) -> AcceptanceBounds:
        """Return the range of accuracy differences that satisfies `relation`."""
        return {
            "not worse": (-self.similar_within, math.inf),
            "above": (0, math.inf),
            "below": (-math.inf, 0),
            "level": (-math.inf, self.negligible_gain),
            "no better": (-math.inf, self.similar_within),
        }[relation]

    def compute_claim_status(
        self, tests: Sequence[ClaimTest], majority: bool = False
    ) -> ClaimStatus:
        """Return a claim's status from the outcomes of its executed `tests`.

        The claim holds if all of them pass or, with `majority`, more than half. It holds in part if
        at least half of the required number pass. It is inconclusive if it would hold in part only
        with its inconclusive tests counted as passes, or if the executed fraction is below
        `min_share_run`.
        """
        outcomes = [test.outcome for test in tests if test.estimate is not None]
        if not outcomes:
            return ClaimStatus.NOT_TESTED
        if len(outcomes) < self.min_share_run * len(tests):
            return ClaimStatus.INCONCLUSIVE
        required_count = len(outcomes) // 2 + 1 if majority else len(outcomes)
        pass_count = outcomes.count(ClaimTestOutcome.PASSED)
        if pass_count >= required_count:
            return ClaimStatus.HOLDS
        if pass_count >= required_count / 2:
            return ClaimStatus.HOLDS_IN_PART
        if pass_count + outcomes.count(ClaimTestOutcome.INCONCLUSIVE) >= required_count / 2:
            return ClaimStatus.INCONCLUSIVE
        return ClaimStatus.DOES_NOT_HOLD
