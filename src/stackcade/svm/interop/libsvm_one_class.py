"""LIBSVM's one-class probabilities: decision values binned by their density in the training set."""

import numpy as np

DENSITY_MARK_COUNT = 10
# Bins on each side of the decision boundary, and so the minimum row count on each side.
BINS_PER_SIDE = DENSITY_MARK_COUNT // 2
_MIN_PROBABILITY = 0.001


def compute_density_marks(decisions: np.ndarray) -> np.ndarray | None:
    """Return the `prob_density_marks` of training decisions, or None if one side has too few.

    Each side of 0 is split into bins of equal count, and a mark is the midpoint of a bin.
    """
    decisions = np.sort(decisions)
    negative, positive = decisions[decisions < 0], decisions[decisions >= 0]
    if min(len(negative), len(positive)) < BINS_PER_SIDE:
        return None
    bins = np.arange(BINS_PER_SIDE)
    lower_edges = negative[bins * len(negative) // BINS_PER_SIDE]
    upper_edges = positive[(bins + 1) * len(positive) // BINS_PER_SIDE - 1]
    edges = np.r_[lower_edges, 0.0, upper_edges]
    return (edges[:-1] + edges[1:]) / 2


def predict_one_class_probabilities(decisions: np.ndarray, density_marks: np.ndarray) -> np.ndarray:
    """Return P(normal) and P(outlier), of shape (n_rows, 2)."""
    normal = np.searchsorted(density_marks, decisions, side="right") / DENSITY_MARK_COUNT
    normal = normal.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.c_[normal, 1 - normal]
