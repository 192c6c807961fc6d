"""Scoring of a fitted candidate on validation rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from stackcade.inputs.partitions import Rows
from stackcade.svm.search.targets import TargetProfile, compute_standard_deviation

# With fewer rows, a fold's variance is too noisy to use as the denominator of R².
_MIN_ROWS_FOR_VARIANCE = 10
# Scorers that weight all rows equally, or that a constant prediction maximizes.
_UNWEIGHTED_SCORERS = re.compile(r"(top_k_)?accuracy|precision|recall(_weighted)?|.*_micro")


@dataclass(frozen=True)
class FoldScore:
    """A score, with each row's contribution to it. Those are empty unless the score is additive."""

    value: float
    row_contributions: np.ndarray


FoldScorer = Callable[[Any, Rows], FoldScore]


def is_class_sensitive(scoring: Any) -> bool:
    """Return whether `scoring` may depend on a rare class as much as on a common one."""
    return callable(scoring) or not _UNWEIGHTED_SCORERS.fullmatch(scoring or "accuracy")


def build_fold_scorer(
    scoring: Any, profile: TargetProfile, weight: np.ndarray | None, is_classification: bool
) -> FoldScorer:
    """Return a function that scores a model on validation rows under `scoring`.

    `weight` is the caller's `sample_weight`, indexed by `Rows.index`. If `scoring` is None, rows
    have their training weights, which include class weights.
    """

    def get_weights(held_out: Rows) -> np.ndarray:
        if scoring is None:
            return held_out.weight
        return np.ones(len(held_out)) if weight is None else weight[held_out.index]

    def score_accuracy(model: Any, held_out: Rows) -> FoldScore:
        fractions = get_weights(held_out)
        if scoring == "balanced_accuracy":
            codes = np.unique(held_out.y, return_inverse=True)[1]
            fractions = fractions / np.bincount(codes, fractions)[codes]
        return _convert_losses_to_score(
            (model.predict(held_out.X) != held_out.y) * fractions / fractions.sum()
        )

    def score_r2(model: Any, held_out: Rows) -> FoldScore:
        fractions = get_weights(held_out) / get_weights(held_out).sum()
        std = compute_standard_deviation(held_out.y, fractions)
        # With heavy tails, a fold's variance depends on which of the large targets it has.
        if len(held_out) < _MIN_ROWS_FOR_VARIANCE or not std or profile.strata.any():
            std = profile.unit
        return _convert_losses_to_score(
            ((model.predict(held_out.X) - held_out.y) / std) ** 2 * fractions
        )

    def score_with_sklearn(model: Any, held_out: Rows) -> FoldScore:
        options = {} if weight is None else {"sample_weight": get_weights(held_out)}
        return FoldScore(float(scorer(model, held_out.X, held_out.y, **options)), np.empty(0))

    if scoring in ((None, "accuracy", "balanced_accuracy") if is_classification else (None, "r2")):
        return score_accuracy if is_classification else score_r2
    scorer = get_scorer(scoring)
    return score_with_sklearn


def _convert_losses_to_score(losses: np.ndarray) -> FoldScore:
    return FoldScore(1 - float(losses.sum()), -losses)
