"""Prediction metrics, each with a 95% confidence interval for the sampling of the test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

Z_SCORE_95_PERCENT = 1.959964


class MetricEstimate(NamedTuple):
    """A metric's value and the bounds of its confidence interval."""

    value: float
    low: float
    high: float


UNDEFINED_ESTIMATE = MetricEstimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class PredictionSet:
    """A model's predictions on a test set. `actual` and `predicted` have shape (n_samples,).

    `probabilities` has one column per class of the model, named by its label. Rows with equal
    `groups` may have correlated errors.
    """

    actual: np.ndarray
    predicted: np.ndarray
    probabilities: pd.DataFrame | None = None
    groups: np.ndarray | None = None

    def compute_design_effect(self) -> float:
        """Return the factor by which correlated errors within `groups` inflate a metric's variance.

        It is at least 1.
        """
        if self.groups is None:
            return 1.0
        is_regression = self.actual.dtype.kind == "f"
        errors = (
            abs(self.actual - self.predicted) if is_regression else self.actual != self.predicted
        )
        deviations = errors - errors.mean()
        group_sums = np.bincount(pd.factorize(self.groups)[0], deviations)
        clustered_square_sum = (
            group_sums @ group_sums * len(group_sums) / max(1, len(group_sums) - 1)
        )
        return max(1.0, float(clustered_square_sum / (deviations @ deviations or 1)))


@dataclass(frozen=True)
class MetricSpec:
    """A metric's definition. `scoring` names the scikit-learn scorer that a search maximizes."""

    label: str
    score_function: Callable[[PredictionSet], MetricEstimate]
    scoring: str
    is_loss: bool = False
    is_proportion: bool = False
    has_target_units: bool = False
    requires_probabilities: bool = False


def compute_accuracy(predictions: PredictionSet) -> MetricEstimate:
    is_correct = predictions.actual == predictions.predicted
    return compute_wilson_interval(
        is_correct.mean(), len(is_correct) / predictions.compute_design_effect()
    )


def compute_balanced_accuracy(predictions: PredictionSet) -> MetricEstimate:
    by_class = pd.Series(predictions.actual == predictions.predicted).groupby(predictions.actual)
    effective_sizes = by_class.size() / predictions.compute_design_effect()
    recalls, lows, highs = np.array(
        list(map(compute_wilson_interval, by_class.mean(), effective_sizes, strict=True))
    ).T
    # The classes' rows are disjoint, so their margins add in quadrature.
    lower_margin, upper_margin = (
        np.linalg.norm(bounds - recalls) / len(recalls) for bounds in (lows, highs)
    )
    return MetricEstimate(
        recalls.mean(), recalls.mean() - lower_margin, recalls.mean() + upper_margin
    )


def compute_roc_auc(predictions: PredictionSet) -> MetricEstimate:
    """Return the mean one-vs-rest ROC AUC over the classes in `predictions.actual`."""
    classes = pd.unique(predictions.actual)
    if len(classes) < 2:
        return UNDEFINED_ESTIMATE
    scores = _require_probabilities(predictions).reindex(columns=classes, fill_value=0)
    # With two classes, both curves have the same AUC.
    scored_classes = classes[:1] if len(classes) == 2 else classes
    design_effect = predictions.compute_design_effect()
    curves = [
        _compute_binary_auc(predictions.actual == label, scores[label].to_numpy(), design_effect)
        for label in scored_classes
    ]
    # The curves use the same rows, so their errors are correlated: average the bounds.
    return MetricEstimate(*np.mean(curves, axis=0))


def compute_average_precision(predictions: PredictionSet) -> MetricEstimate:
    """Return the mean average precision of all classes but the most frequent in `actual`.

    With two classes, this is the rare class's average precision. The interval is Wilson's, for the
    sample size at which a proportion has the delta method's variance.
    """
    classes, counts = np.unique(predictions.actual, return_counts=True)
    if len(classes) < 2:
        return UNDEFINED_ESTIMATE
    rare_classes = np.delete(classes, counts.argmax())
    scores = _require_probabilities(predictions).reindex(columns=rare_classes, fill_value=0)
    curves = [
        _compute_precision_influence(predictions.actual == label, scores[label].to_numpy())
        for label in rare_classes
    ]
    values, influences = zip(*curves, strict=True)
    value, variance = float(np.mean(values)), float(np.square(np.mean(influences, axis=0)).sum())
    sample_size = value * (1 - value) / variance if variance else counts.min()
    return compute_wilson_interval(value, sample_size / predictions.compute_design_effect())


def compute_log_loss(predictions: PredictionSet) -> MetricEstimate:
    probabilities = _require_probabilities(predictions)
    class_indices = probabilities.columns.get_indexer(predictions.actual)
    true_class_probabilities = np.where(
        class_indices < 0,
        0,
        probabilities.to_numpy(float)[np.arange(len(class_indices)), class_indices],
    )
    return _estimate_mean_loss(
        -np.log(true_class_probabilities.clip(np.finfo(float).eps, 1)), predictions
    )


def compute_mae(predictions: PredictionSet) -> MetricEstimate:
    return _estimate_mean_loss(np.abs(predictions.actual - predictions.predicted), predictions)


def compute_rmse(predictions: PredictionSet) -> MetricEstimate:
    return MetricEstimate(
        *np.sqrt(
            _estimate_mean_loss((predictions.actual - predictions.predicted) ** 2, predictions)
        )
    )


def compute_r2(predictions: PredictionSet) -> MetricEstimate:
    """Return R², with the delta method's interval for log(1 − R²)."""
    squared_errors = (predictions.actual - predictions.predicted) ** 2
    squared_deviations = (predictions.actual - predictions.actual.mean()) ** 2
    if not np.ptp(predictions.actual):
        return UNDEFINED_ESTIMATE
    influence = (
        squared_errors / (squared_errors.mean() or 1)
        - squared_deviations / squared_deviations.mean()
    )
    unexplained = _compute_log_normal_interval(
        squared_errors.mean() / squared_deviations.mean(), influence, predictions
    )
    return MetricEstimate(1 - unexplained.value, 1 - unexplained.high, 1 - unexplained.low)


def _require_probabilities(predictions: PredictionSet) -> pd.DataFrame:
    if predictions.probabilities is None:
        raise ValueError("This metric requires class probabilities, but the model has none.")
    return predictions.probabilities


def compute_wilson_interval(
    proportion: float, sample_size: float, z_score: float = Z_SCORE_95_PERCENT
) -> MetricEstimate:
    """Return the Wilson score interval. `sample_size` may be a fractional, effective size."""
    success_count = sample_size * proportion
    denominator = sample_size + z_score**2
    center = (success_count + z_score**2 / 2) / denominator
    half_width = z_score * np.sqrt(success_count * (1 - proportion) + z_score**2 / 4) / denominator
    return MetricEstimate(proportion, max(0, center - half_width), min(1, center + half_width))


def _compute_binary_auc(
    is_positive: np.ndarray, scores: np.ndarray, design_effect: float
) -> MetricEstimate:
    """Return the AUC, with Wilson's interval for the sample size that gives DeLong's variance."""
    positive, negative = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    positive_placements = _compute_fraction_below(positive, negative)
    negative_placements = _compute_fraction_below(negative, positive)
    auc = positive_placements.mean()
    variance = positive_placements.var() / len(positive) + negative_placements.var() / len(negative)
    # A perfect ranking has zero variance, so use the size of the smaller class.
    sample_size = auc * (1 - auc) / variance if variance else min(len(positive), len(negative))
    return compute_wilson_interval(auc, sample_size / design_effect)


def _compute_precision_influence(
    is_positive: np.ndarray, scores: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the average precision, and its derivative with respect to each row's weight."""
    _, ranks, row_counts = np.unique(-scores, return_inverse=True, return_counts=True)
    positive_counts, retrieved_counts = np.bincount(ranks, is_positive), row_counts.cumsum()
    precisions = positive_counts.cumsum() / retrieved_counts
    value = positive_counts @ precisions / is_positive.sum()
    # A row changes the precision at its own threshold and at every lower one.
    weights = positive_counts / retrieved_counts
    gains, losses = (np.cumsum(terms[::-1])[::-1] for terms in (weights, weights * precisions))
    influence = is_positive * (precisions - value + gains)[ranks] - losses[ranks]
    return value, influence / is_positive.sum()


def _compute_fraction_below(scores: np.ndarray, sorted_reference: np.ndarray) -> np.ndarray:
    """Return the fraction of `sorted_reference` below each of `scores`. A tie counts as half."""
    rank_sums = np.searchsorted(sorted_reference, scores, "left") + np.searchsorted(
        sorted_reference, scores, "right"
    )
    return rank_sums / (2 * len(sorted_reference))


def _estimate_mean_loss(losses: np.ndarray, predictions: PredictionSet) -> MetricEstimate:
    return _compute_log_normal_interval(losses.mean(), losses / (losses.mean() or 1), predictions)


def _compute_log_normal_interval(
    value: float, influence: np.ndarray, predictions: PredictionSet
) -> MetricEstimate:
    """Return a normal interval for log(`value`), given each row's `influence` on that logarithm."""
    sample_size = max(1, len(influence) - 1) / predictions.compute_design_effect()
    factor = np.exp(Z_SCORE_95_PERCENT * influence.std() / np.sqrt(sample_size))
    return MetricEstimate(value, value / factor, value * factor)
