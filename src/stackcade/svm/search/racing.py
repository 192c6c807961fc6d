"""Racing: fold-by-fold evaluation of candidates on one sample size, with early elimination."""

import math
import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from stackcade.inputs.partitions import Rows
from stackcade.parallel.thread_pool import parallel_map
from stackcade.svm.kernels import KernelSpec
from stackcade.svm.search.folds import SearchFold
from stackcade.svm.search.scoring import FoldScore, FoldScorer
from stackcade.svm.search.space import Candidate, SearchSpace

# Paired z-scores: the deficit at which a candidate is eliminated, and the advantage at which it
# replaces the incumbent.
_ELIMINATION_Z_SCORE, _ACCEPTANCE_Z_SCORE = 0.25, 0.3
# A single rare row can cause a deficit of one standard error, so the threshold is larger.
_MAX_RARE_DEFICIT = 1.5
# A candidate must improve the score by this fraction per doubling of its cost. Otherwise C would
# keep increasing for gains in the fifth digit. Below the baseline, SMO does not dominate the cost.
_COST_PENALTY, _BASELINE_ITERATIONS_PER_ROW = 1e-3, 5
# Races reserve time for this many fits of the incumbent, so that the final candidate is evaluated.
_RESERVED_FIT_COUNT = 1.5


@dataclass(frozen=True)
class FoldResult:
    """One candidate's result on one fold. `iteration_count` is the maximum over class pairs."""

    score: FoldScore
    seconds: float
    iteration_count: int


@dataclass
class SearchContext:
    """The state that all stages share. `deadline` is a `time.monotonic` value, or infinite.

    `rarity` exceeds 1 if the score depends on a few rows, such as those of a rare class.
    """

    estimator_class: type
    fixed_parameters: dict[str, Any]
    kernel: KernelSpec  # The candidates' kernel, with a placeholder for γ.

    space: SearchSpace
    rows: Rows
    scorer: FoldScorer
    deadline: float
    verbose: bool
    rarity: float = 1.0

    @property
    def has_rare_rows(self) -> bool:
        return self.rarity > 1

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - time.monotonic()

    def evaluate_candidate(
        self, candidate: Candidate, fold: SearchFold, max_iter: int
    ) -> FoldResult | None:
        """Fit and score `candidate` on `fold`. Return None if the fit reached `max_iter`."""
        start_time, train = time.monotonic(), self.rows[fold.train_indices]
        model = self.estimator_class(
            **self.fixed_parameters, **self.space.get_parameters(candidate), max_iter=max_iter
        )
        model.fit(train.X, train.y, train.weight)
        if model.fit_status_ and max_iter >= 0:
            return None
        try:
            score = self.scorer(model, self.rows[fold.validation_indices])
        except AttributeError as error:
            # No public API shows whether a scorer needs probabilities, which cost five more fits.
            if "predict_proba" not in str(error) or getattr(model, "probability", True):
                raise
            self.fixed_parameters |= {"probability": True}
            return self.evaluate_candidate(candidate, fold, max_iter)
        return FoldResult(score, time.monotonic() - start_time, int(np.max(model.n_iter_)))


class RacingStage:
    """The candidates evaluated on one set of folds.

    `best_candidate` is the incumbent. It has been evaluated on every fold, if time allowed.
    """

    def __init__(
        self, context: SearchContext, folds: list[SearchFold], initial_candidate: Candidate
    ) -> None:
        self.context, self.folds, self.best_candidate = context, folds, initial_candidate
        self.row_count = len(folds[0].train_indices)
        self.fold_results: dict[Candidate, list[FoldResult]] = {initial_candidate: []}

    @property
    def seconds_per_fit(self) -> float:
        return self.fold_results[self.best_candidate][0].seconds

    def get_fold_scores(self, candidate: Candidate) -> np.ndarray:
        return np.array([result.score.value for result in self.fold_results[candidate]])

    def compute_mean_score(self, candidate: Candidate) -> float:
        return average_defined_scores(self.get_fold_scores(candidate))

    def evaluate_remaining_folds(self, candidate: Candidate) -> None:
        """Evaluate `candidate` on the folds for which it has no result, while time remains."""
        previous_count = len(results := self.fold_results.setdefault(candidate, []))
        while len(results) < len(self.folds) and self._evaluate_next_folds([candidate], 0):
            pass
        if len(results) > previous_count:
            self._log_candidate_score(candidate)

    def race_candidates(self, candidates: list[Candidate]) -> bool:
        """Race the new `candidates` against the incumbent; return whether one replaced it."""
        new_candidates = [
            candidate
            for candidate in dict.fromkeys(candidates)
            if candidate not in self.fold_results
        ]
        self.fold_results |= {candidate: [] for candidate in new_candidates}
        survivors = new_candidates
        min_z_score = -(_MAX_RARE_DEFICIT if self.context.has_rare_rows else _ELIMINATION_Z_SCORE)
        for _ in self.fold_results[self.best_candidate]:
            survivors = self._evaluate_next_folds(survivors, _RESERVED_FIT_COUNT)
            survivors = [
                candidate
                for candidate in survivors
                if self.compute_z_score(candidate, self.best_candidate) >= min_z_score
            ]
            if len(survivors) > 1:
                best_survivor = max(survivors, key=self.compute_mean_score)
                survivors = [
                    candidate
                    for candidate in survivors
                    if self.compute_z_score(candidate, best_survivor) >= min_z_score
                ]
        for candidate in new_candidates:
            self._log_candidate_score(candidate)
        winners = [
            candidate
            for candidate in survivors
            if self.compute_z_score(candidate, self.best_candidate) > _ACCEPTANCE_Z_SCORE
        ]
        self.best_candidate = max(winners, key=self.compute_mean_score, default=self.best_candidate)
        return bool(winners)

    def compute_z_score(self, candidate: Candidate, other: Candidate) -> float:
        """Return the paired z-score of `candidate` over `other`, after the cost penalty.

        Only the folds on which both were evaluated count.
        """
        pairs = [
            (result.score, other_result.score)
            for result, other_result in zip(
                self.fold_results[candidate], self.fold_results[other], strict=False
            )
            if np.isfinite(result.score.value) or np.isfinite(other_result.score.value)
        ]
        gain = sum(score.value - other_score.value for score, other_score in pairs)
        if not np.isfinite(gain):
            return np.inf if all(np.isfinite(score.value) for score, _ in pairs) else -np.inf
        if not gain:
            return 0.0
        magnitude = sum(abs(other_score.value) for _, other_score in pairs)
        extra_log_cost = self._compute_log_cost(candidate) - self._compute_log_cost(other)
        gain -= _COST_PENALTY * self.context.rarity * magnitude * extra_log_cost
        standard_error = self._estimate_standard_error(pairs)
        return float(gain / standard_error) if standard_error else np.copysign(np.inf, gain)

    def _estimate_standard_error(self, pairs: list[tuple[FoldScore, FoldScore]]) -> float:
        """Return the standard error of the sum of the paired score differences."""
        gains = np.concatenate(
            [
                score.row_contributions - other_score.row_contributions
                for score, other_score in pairs
            ]
        )
        if len(gains):
            return math.sqrt(len(gains)) * gains.std()
        # Candidates' scores are correlated across folds, so their difference has a lower variance.
        scores = self.get_fold_scores(self.best_candidate)
        scores = scores[np.isfinite(scores)]
        return math.sqrt(len(pairs)) * scores.std() / 2 if len(scores) else 0.0

    def _compute_log_cost(self, candidate: Candidate) -> float:
        """Return log₂ of a fit's cost in SMO iterations, which unlike its time is deterministic."""
        iteration_count = self.fold_results[candidate][0].iteration_count
        return math.log2(1 + iteration_count / (_BASELINE_ITERATIONS_PER_ROW * self.row_count))

    def _evaluate_next_folds(
        self, candidates: list[Candidate], reserved_fit_count: float
    ) -> list[Candidate]:
        """Evaluate each candidate's next fold in parallel; return those that finished in time."""
        results = parallel_map(
            lambda candidate: self._evaluate_next_fold(candidate, reserved_fit_count), candidates
        )
        for candidate, result in zip(candidates, results, strict=True):
            self.fold_results[candidate] += [result] if result else []
        return [candidate for candidate, result in zip(candidates, results, strict=True) if result]

    def _evaluate_next_fold(
        self, candidate: Candidate, reserved_fit_count: float
    ) -> FoldResult | None:
        """Evaluate `candidate` on its next fold, or return None if too little time remains.

        Time for `reserved_fit_count` fits of the incumbent is excluded from the remaining time.
        """
        max_iter = -1
        available_seconds = self.context.remaining_seconds
        if self.fold_results[self.best_candidate] and np.isfinite(available_seconds):
            reference = (self.fold_results[candidate] or self.fold_results[self.best_candidate])[0]
            available_seconds -= reserved_fit_count * self.seconds_per_fit
            if available_seconds < reference.seconds:
                return None
            # The solver has no timeout, so the remaining time is converted to iterations.
            max_iter = int(
                max(reference.iteration_count, self.row_count)
                * available_seconds
                / max(reference.seconds, 1e-3)
            )
        return self.context.evaluate_candidate(
            candidate, self.folds[len(self.fold_results[candidate])], max_iter
        )

    def _log_candidate_score(self, candidate: Candidate) -> None:
        if self.context.verbose and (results := self.fold_results[candidate]):
            parameters = self.context.space.get_parameters(candidate).items()
            print(
                f"{self.row_count:,} rows, {len(results)} of {len(self.folds)} folds: "
                + ", ".join(
                    f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
                    for name, value in parameters
                )
                + f" scores {self.compute_mean_score(candidate):.4g}",
                file=sys.stderr,
            )


def average_defined_scores(scores: np.ndarray) -> float:
    """Return the mean of the scores that are not NaN, as ROC AUC is on a single class."""
    defined = scores[~np.isnan(scores)]
    return float(defined.mean()) if len(defined) else np.nan
