"""Pairwise coupling by LIBSVM's iterative method, for `svm-predict -b 1`.

It stops up to 0.005 from the exact solution of `couple_pairwise_probabilities`. That changes the
most probable class of up to 1% of rows, so a drop-in `svm-predict` needs the same stopping rule.
"""

import numpy as np
from scipy.special import expit

from stackcade.svm.coupling import ENTRIES_PER_SOLVE, MIN_PROBABILITY, couple_pairwise_probabilities
from stackcade.svm.one_vs_one import get_class_pairs


def couple_libsvm_probabilities(
    decisions: np.ndarray, sigmoids: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return probabilities of shape (n_rows, n_classes) for `decisions` of (n_pairs, n_rows)."""
    if n_classes == 2:
        return couple_pairwise_probabilities(decisions, sigmoids, n_classes)
    pair_probabilities = expit(-(sigmoids[0] * decisions.T + sigmoids[1]))
    pair_probabilities = pair_probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    chunk_size = 1 + ENTRIES_PER_SOLVE // n_classes**2
    return np.vstack(
        [
            _solve_coupling_iteratively(pair_probabilities[start : start + chunk_size], n_classes)
            for start in range(0, len(pair_probabilities), chunk_size)
        ]
    )


def _solve_coupling_iteratively(pair_probabilities: np.ndarray, n_classes: int) -> np.ndarray:
    """Minimize pᵀQp subject to Σp = 1 by coordinate descent, vectorized over the rows.

    `pair_probabilities`, of shape (n_rows, n_pairs), is the probability of each pair's first class.
    r[:, i, j] is P(i | i or j), as in method 2 of Wu, Lin and Weng (2004).
    """
    first, second = get_class_pairs(n_classes).T
    r = np.zeros((len(pair_probabilities), n_classes, n_classes))
    r[:, first, second] = pair_probabilities
    r[:, second, first] = 1 - pair_probabilities
    Q = np.eye(n_classes) * (r * r).sum(axis=1, keepdims=True) - r * r.transpose(0, 2, 1)
    p = np.full((len(pair_probabilities), n_classes), 1 / n_classes)
    for _ in range(max(100, n_classes)):
        Qp = np.vecdot(Q, p[:, None])
        is_active = np.abs(Qp - np.vecdot(p, Qp)[:, None]).max(axis=1) >= 0.005 / n_classes
        if not is_active.any():
            break
        for t in range(n_classes):
            step = is_active * (np.vecdot(p, Qp) - Qp[:, t]) / Q[:, t, t]
            p[:, t] += step
            p /= 1 + step[:, None]
            Qp = (Qp + step[:, None] * Q[:, t]) / (1 + step[:, None])
    return p
