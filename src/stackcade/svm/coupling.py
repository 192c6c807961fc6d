"""Class probabilities as in LIBSVM: pairwise coupling of the sigmoids from `calibration`."""

import numpy as np
from scipy.special import expit

from stackcade.svm.one_vs_one import get_class_pairs

CALIBRATION_FOLD_COUNT = 5
# Pairwise probabilities stay this far from 0 and 1, which keeps the linear system nonsingular.
MIN_PROBABILITY = 1e-7
# The number of matrix entries in one batched call to `np.linalg.solve`.
ENTRIES_PER_SOLVE = 2**20


def couple_pairwise_probabilities(
    decisions: np.ndarray, sigmoids: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return probabilities of shape (n_rows, n_classes) from `decisions` of (n_pairs, n_rows).

    `sigmoids`, of shape (2, n_pairs), holds the Platt scaling parameters A and B.

    This is the second method of Wu, Lin and Weng (2004). With rᵢⱼ = P(i | i or j), it minimizes
    Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² = pᵀQp subject to Σp = 1, and so p is a multiple of (Q + 11ᵀ)⁻¹1.
    """
    pair_probabilities = expit(-(sigmoids[0] * decisions.T + sigmoids[1]))
    pair_probabilities = np.clip(pair_probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if n_classes == 2:
        return np.column_stack([pair_probabilities, 1 - pair_probabilities])
    first, second = get_class_pairs(n_classes).T
    diagonal = np.arange(n_classes)
    p = np.empty((len(pair_probabilities), n_classes))
    chunk_rows = 1 + ENTRIES_PER_SOLVE // n_classes**2
    for start in range(0, len(pair_probabilities), chunk_rows):
        chunk = pair_probabilities[start : start + chunk_rows]
        r = np.zeros((len(chunk), n_classes, n_classes))
        r[:, first, second], r[:, second, first] = chunk, 1 - chunk
        Q = 1 - r * r.transpose(0, 2, 1)
        Q[:, diagonal, diagonal] += (r * r).sum(axis=1)
        p[start : start + chunk_rows] = np.linalg.solve(Q, np.ones(n_classes))
    p = np.maximum(p, np.finfo(float).eps)
    return p / p.sum(axis=1, keepdims=True)
