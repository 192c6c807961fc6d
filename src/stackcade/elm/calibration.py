"""Calibration of the scores T̂ as class probabilities.

A row's probabilities are softmax(g(T̂) / τ), where g is an increasing, piecewise linear function
shared by all classes, so the most probable class is the predicted one. The slopes of g maximize the
likelihood of held-out scores. The temperature τ increases with the row's negative scores, which are
large only where the network extrapolates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import nnls

from stackcade.elm.layers import RowTile
from stackcade.elm.linalg.matmul import multiply_matrices
from stackcade.elm.networks import ELMNetwork
from stackcade.inputs.partitions import Rows, stack_rows
from stackcade.stored import register_component

# Scores are least-squares fits to 0 and 1, so g resembles a logarithm between those, and flattens
# outside. The knots and the prior were chosen on validation rows. Stored slopes need these knots.
CALIBRATION_KNOTS = np.array([-np.inf, -0.1, 0, 0.1, 0.25, 0.5, 0.8, 1, np.inf])
_INITIAL_SLOPES = np.array([3.0, 6, 12, 8, 6, 5, 5, 3])
_MIN_SLOPE = 0.1
# A Gaussian prior on each slope's distance from their mean, in nats for each squared unit.
_PRIOR_PRECISION = (0.02 + 1e-6) * np.eye(len(_INITIAL_SLOPES)) - 0.02 / len(_INITIAL_SLOPES)
# Label smoothing: a sample without errors does not imply an error rate of zero.
_ERROR_PSEUDOCOUNT = 0.5
# Scores whose root mean square distance from the uniform row is below this, as under a small C, are
# rescaled to it for the fit. The prior and the initial slopes then do not depend on their scale.
_MIN_SCORE_NORM = 0.1
# Below this distance the scores differ by rounding alone.
_ROUNDING_NORM = 1e-13
# Newton's method stops when a step's predicted decrease, in nats over all rows, is below this.
_NEWTON_TOLERANCE, _MAX_NEWTON_STEPS = 0.5, 50
# If a leverage rounds to 1, the leave-one-out score is dominated by rounding error.
MAX_LEVERAGE, _SCORE_RANGE = 1 - 1e-9, (-2, 3)


@register_component("held-out scores")
@dataclass(frozen=True)
class HeldOutScores:
    """Out-of-sample scores T̂ (n, m), with their rows' class indices (n,) and weights (n,)."""

    T_hat: np.ndarray
    labels: np.ndarray
    weight: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> HeldOutScores:
        return HeldOutScores(self.T_hat[rows], self.labels[rows], self.weight[rows])

    def __add__(self, other: HeldOutScores) -> HeldOutScores:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return HeldOutScores(*map(np.concatenate, pairs))


def compute_leave_one_out_scores(
    network: ELMNetwork,
    rows: Rows,
    observation_weight: np.ndarray,
    compute_leverage: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> HeldOutScores:
    """Return the leave-one-out scores of n training rows, without refitting.

    Leaving out a row with leverage h changes its output by −h/(1 − h) times its residual, which is
    exact for R-ELM. A stack also memorizes a row through the outputs that it feeds back, so a copy
    of each row is propagated with corrected outputs. That is approximate: it uses the first
    module's leverages for all modules.

    `rows.y` is T. `observation_weight`, shape (n,), is the weight that is removed with each row.
    """
    n, S = len(rows), len(network.B)
    tile = RowTile(stack_rows([rows.X] * min(S, 2)))
    H = network.compute_hidden_output(tile, 0)
    h = (observation_weight * compute_leverage(H[:, :n], rows.index)).clip(0, MAX_LEVERAGE)
    T = np.ascontiguousarray(rows.y.T)
    residual_factor = (h / (1 - h)).astype(network.B[0].dtype)
    correction = np.zeros((len(T), 2 * n), residual_factor.dtype)
    for k, inverse in enumerate(_compute_right_inverses(network.B[:-1])):
        correction[:, n:] = residual_factor * (network.compute_output(tile, k)[:, :n] - T)
        # Apply the minimum-norm change of H that adds `correction` to T̂.
        multiply_matrices(inverse, correction, add_to=tile.H)
    T_hat = network.compute_output(tile, S - 1) if S > 1 else multiply_matrices(network.B[0].T, H)
    held_out_scores = T_hat[:, -n:] + residual_factor * (T_hat[:, :n] - T)
    return HeldOutScores(held_out_scores.T, rows.y.argmax(axis=1), rows.weight)


def _compute_right_inverses(weights: list[np.ndarray]) -> list[np.ndarray]:
    """Return B(BᵀB)⁻¹ for each B, shape (L, m), in `weights`.

    A small ridge penalty suppresses near-singular directions.
    """
    if not weights:
        return []
    B = np.array(weights, np.float64)
    gram = B.transpose(0, 2, 1) @ B
    penalty = 1e-8 * gram.trace(axis1=1, axis2=2) + np.finfo(np.float32).tiny
    inverses = B @ np.linalg.inv(gram + penalty[:, None, None] * np.eye(B.shape[2]))
    return list(inverses.astype(weights[0].dtype))


def compute_calibrated_probabilities(slopes: np.ndarray, T_hat: np.ndarray) -> np.ndarray:
    """Convert scores of shape (n, m) to probabilities of the same shape."""
    T_hat, temperature = _normalize_scores(T_hat)
    segments = zip(slopes, pairwise(CALIBRATION_KNOTS), strict=True)
    logits = sum(slope * T_hat.clip(*edges) for slope, edges in segments) / temperature[:, None]
    # The floor keeps every probability above zero, and so its logarithm finite.
    odds = np.exp(np.maximum(logits - np.max(logits, axis=1, keepdims=True), -100))
    return odds / odds.sum(axis=1, keepdims=True)


def _normalize_scores(T_hat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores T̂ (n, m) with rows shifted to sum to 1, and softmax temperatures (n,).

    For two classes, the result depends only on the difference of the scores.
    """
    m = T_hat.shape[1]
    T_hat = T_hat.astype(np.float64)
    T_hat += (1 - T_hat.sum(axis=1, keepdims=True)) / m
    # Two classes' probabilities must rank rows as `decision_function` does, so their τ is 1.
    negative_scores = np.minimum(T_hat, 0) * (m > 2)
    return T_hat, 1 + 2 * np.einsum("ij,ij->i", negative_scores, negative_scores)


def fit_calibration_slopes(
    scores: HeldOutScores, initial_slopes: np.ndarray | None = None
) -> np.ndarray:
    """Return the slopes of the calibration function that minimize the log-loss of `scores`.

    The function is piecewise linear, and the loss includes a prior on its slopes.

    This uses Newton's method with a lower bound on the slopes, starting from `initial_slopes`.
    """
    n, m = scores.T_hat.shape
    if m < 2:
        return _INITIAL_SLOPES
    # Scaled so that the weights add up to their effective number of rows.
    weight = scores.weight / scores.weight.max()
    weight *= weight.sum() / (weight @ weight)
    T_hat, temperature = _normalize_scores(scores.T_hat)
    T_hat = np.ascontiguousarray(T_hat.T.clip(*_SCORE_RANGE))
    # Shape (slope count, m, n).
    basis = T_hat.clip(CALIBRATION_KNOTS[:-1, None, None], CALIBRATION_KNOTS[1:, None, None])
    # A constant in all logits changes no probability, and would cancel in the Hessian.
    basis -= np.clip(1 / m, CALIBRATION_KNOTS[:-1], CALIBRATION_KNOTS[1:])[:, None, None]
    norm = np.sqrt(np.average(((T_hat - 1 / m) ** 2).sum(axis=0), weights=weight))
    scale = min(norm / _MIN_SCORE_NORM, 1) if norm > _ROUNDING_NORM else 1
    basis /= temperature * scale
    slopes = (
        _INITIAL_SLOPES
        if initial_slopes is None
        else np.maximum(initial_slopes * scale, _MIN_SLOPE)
    )
    flat_basis = basis.reshape(len(slopes), -1)
    smoothing = _ERROR_PSEUDOCOUNT / (weight.sum() + 2)
    smoothed_targets = np.full((m, n), smoothing / (m - 1))
    smoothed_targets[scores.labels, np.arange(n)] = 1 - smoothing
    observed = flat_basis @ (smoothed_targets * weight).ravel()

    def compute_loss_and_probabilities(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (slopes @ flat_basis).reshape(m, n)
        max_logits = logits.max(axis=0)
        odds = np.exp(logits - max_logits)
        total = odds.sum(axis=0)
        loss = (
            weight @ (max_logits + np.log(total))
            - slopes @ observed
            + slopes @ _PRIOR_PRECISION @ slopes / 2
        )
        return loss, odds / total

    loss, probabilities = compute_loss_and_probabilities(slopes)
    for _ in range(_MAX_NEWTON_STEPS):
        weighted = basis * probabilities
        expected = weighted.sum(axis=1)
        weighted *= weight
        gradient = expected @ weight - observed + _PRIOR_PRECISION @ slopes
        hessian = (
            weighted.reshape(flat_basis.shape) @ flat_basis.T
            - (expected * weight) @ expected.T
            + _PRIOR_PRECISION
        )
        cholesky_factor = np.linalg.cholesky(hessian).T
        rhs = cholesky_factor @ (slopes - _MIN_SLOPE) - np.linalg.solve(cholesky_factor.T, gradient)
        step = nnls(cholesky_factor, rhs)[0] + _MIN_SLOPE - slopes
        while -gradient @ step > _NEWTON_TOLERANCE:
            new_loss, probabilities = compute_loss_and_probabilities(slopes + step)
            if new_loss < loss:
                break
            step /= 2
        else:
            break
        slopes, loss = slopes + step, new_loss
    return slopes / scale
