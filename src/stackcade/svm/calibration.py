"""Fitting the sigmoids that `coupling` combines into class probabilities.

Platt scaling fits one sigmoid for each pair of classes. Its smoothed targets cap a pair's
probability when the classes are small, and coupling adds up the remainders of all pairs. So all
sigmoids are then multiplied by one inverse temperature, which keeps LIBSVM's model format.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from stackcade.svm.one_vs_one import get_class_pairs, get_pair_indices_by_class

_MAX_NEWTON_ITERATIONS, _MAX_HALVINGS = 100, 30
# Decision values whose mean deviation is below this fraction of their mean differ by rounding.
_MIN_RELATIVE_DEVIATION = 1e-14
# The weakest slope, per mean deviation. With few rows, held-out decision values can be reversed by
# chance, and a sigmoid that followed them would reverse the model's ranking.
_MAX_SLOPE = -0.01
# Label smoothing, in errors added to all held-out rows together: that of the Jeffreys prior.
_PSEUDO_ERROR_COUNT = 0.5
_LOG_INVERSE_TEMPERATURE_BOUNDS = -4.0, 4.0


def fit_sigmoids(decisions: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Fit P(first class) = 1 / (1 + exp(A·decision + B)), and return A and B of shape (2, n_pairs).

    `decisions` has shape (n_classes − 1, n_rows), with the rows in order of class. It holds each
    row's held-out decision value against each other class. An affine change of a pair's decision
    values leaves the probabilities unchanged.
    """
    class_count = len(class_sizes)
    labels = np.repeat(np.arange(class_count), class_sizes)
    pair_indices = np.ascontiguousarray(get_pair_indices_by_class(class_count)[labels].T)
    is_first_class = np.arange(class_count - 1)[:, None] >= labels
    pair_sizes = class_sizes[get_class_pairs(class_count)]

    features, means, scales = _standardize_decisions(decisions, pair_indices, pair_sizes.sum(1))
    slopes, intercepts = _fit_platt_scaling(
        features.ravel(), pair_indices.ravel(), is_first_class.ravel(), pair_sizes
    )
    logits = slopes[pair_indices] * features + intercepts[pair_indices]
    # The only row of a class cannot be held out.
    log_odds = np.where(is_first_class, logits, -logits)[:, class_sizes[labels] > 1]
    inverse_temperature = _fit_inverse_temperature(log_odds) if log_odds.size else 1.0
    slopes /= scales
    return inverse_temperature * np.array([slopes, intercepts - slopes * means])


def _standardize_decisions(
    decisions: np.ndarray, pair_indices: np.ndarray, row_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return standardized values, and each pair's mean and mean deviation (inf if constant)."""

    def compute_means(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(pair_indices.ravel(), values.ravel(), len(row_counts))
        return sums / np.maximum(row_counts, 1)

    means = compute_means(decisions)
    means += compute_means(decisions - means[pair_indices])  # Corrects the rounding of the sums.
    centered = decisions - means[pair_indices]
    # Unlike squares, absolute values don't underflow.
    scales = compute_means(np.abs(centered))
    scales[scales <= _MIN_RELATIVE_DEVIATION * np.abs(means) + 1e-300] = np.inf
    return centered / scales[pair_indices], means, scales


def _fit_platt_scaling(
    features: np.ndarray,
    pair_indices: np.ndarray,
    is_first_class: np.ndarray,
    pair_sizes: np.ndarray,
) -> np.ndarray:
    """Return A and B of shape (2, n_pairs), by the Newton method of Lin, Lin and Weng (2007).

    `pair_sizes` has shape (n_pairs, 2). The other arrays have one entry for each row of each pair.
    """
    first_sizes, second_sizes = pair_sizes.T
    targets = np.where(
        is_first_class,
        ((first_sizes + 1) / (first_sizes + 2))[pair_indices],
        (1 / (second_sizes + 2))[pair_indices],
    )

    def sum_by_pair(terms: np.ndarray) -> np.ndarray:
        return np.bincount(pair_indices, terms, len(pair_sizes))

    def compute_loss(sigmoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = sigmoids[0, pair_indices] * features + sigmoids[1, pair_indices]
        return sum_by_pair(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))) - (1 - targets) * z), z

    prior_intercepts = np.log((second_sizes + 1) / (first_sizes + 1))
    sigmoids = np.array([np.zeros(len(pair_sizes)), prior_intercepts])
    loss, logits = compute_loss(sigmoids)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        probabilities = expit(-logits)
        residuals, variances = targets - probabilities, probabilities * (1 - probabilities)
        # The gradient is (a, b), and the Hessian [[aa, ab], [ab, bb]]. The ridge gives a slope of
        # 0 to a pair with constant features, such as one that lacks a class.
        a, b = sum_by_pair(features * residuals), sum_by_pair(residuals)
        aa, bb = sum_by_pair(features**2 * variances) + 1e-9, sum_by_pair(variances) + 1e-9
        ab = sum_by_pair(features * variances)
        step = np.array([ab * b - bb * a, ab * a - aa * b]) / (aa * bb - ab**2)
        if (-(a * step[0] + b * step[1]) <= 1e-8 * (1 + loss)).all():
            break
        for _ in range(_MAX_HALVINGS):
            new_loss, logits = compute_loss(sigmoids + step)
            if not (is_worse := new_loss > loss + 1e-10 * (1 + loss)).any():
                break
            step[:, is_worse] /= 2
        sigmoids, loss = sigmoids + step, new_loss
    is_uninformative = sigmoids[0] > _MAX_SLOPE
    sigmoids[0, is_uninformative] = _MAX_SLOPE
    sigmoids[1, is_uninformative] = prior_intercepts[is_uninformative]
    return sigmoids


def _fit_inverse_temperature(log_odds: np.ndarray) -> float:
    """Return the factor t of all logits that minimizes the multiclass log-loss.

    `log_odds[j, i]` is the log-odds of row i's j-th other class against its true class. If the
    pairs are consistent, the true class's coupled probability is 1 / (1 + Σⱼ exp(t·log_odds[j, i]))
    (Price et al., 1995). That costs O(n_classes) for each row, where coupling costs O(n_classes³).

    Label smoothing and a standard normal prior on log t limit overfitting to few held-out errors.
    """
    max_log_odds = log_odds.max(axis=0)
    shifted_log_odds = log_odds - max_log_odds
    smoothing = _PSEUDO_ERROR_COUNT / (log_odds.shape[1] + 2)

    def compute_loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        error_logits = factor * max_log_odds + np.log(np.exp(factor * shifted_log_odds).sum(axis=0))
        losses = np.logaddexp(0, error_logits) - smoothing * error_logits
        return losses.sum() + log_factor**2 / 2

    bounds = _LOG_INVERSE_TEMPERATURE_BOUNDS
    return float(np.exp(minimize_scalar(compute_loss, bounds=bounds, options={"xatol": 1e-3}).x))
