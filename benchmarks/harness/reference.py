"""Float64 reference computations of the optimality of a fitted RBF SVM, from any library."""

from itertools import combinations
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

_TILE_SIZE, _CHUNK_ROW_COUNT = 500, 200


def compute_dual_objective(model: Any, gamma: float, y: np.ndarray) -> float:
    """Return the dual objective, summed over the outputs of `model`, such as its class pairs.

    NuSVC's coefficients have been divided by their margins, so each pair's coefficients are
    rescaled to Σα = 1.
    """
    V, class_name = np.asarray(model.support_vectors_, np.float64), type(model).__name__
    A = model.dual_coef_.T
    if class_name.endswith("C"):
        label = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
        pairs = combinations(range(len(model.n_support_)), 2)
        A = np.column_stack([A[:, j - 1] * (label == i) + A[:, i] * (label == j) for i, j in pairs])
    if class_name == "NuSVC":
        A = A / np.abs(A).sum(axis=0)
    tiles = gen_batches(len(A), _TILE_SIZE)
    quadratic = sum(np.vdot(A[tile], rbf_kernel(V[tile], V, gamma) @ A) for tile in tiles)
    linear = np.abs(A).sum() if class_name == "SVC" else 0.0
    if class_name.endswith("R"):
        linear = y[model.support_] @ A[:, 0] - getattr(model, "epsilon", 0) * np.abs(A).sum()
    return float(linear - quadratic / 2)


def compute_kkt_gap(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Return the KKT gap of the two-class SVC `model` on `X` and `y`.

    It is computed from every kernel value between `X` and the support vectors.
    """
    V, coef, gamma = model.support_vectors_, model.dual_coef_[0], model.gamma_
    # With two extra columns, one matrix product gives −γ‖x − v‖².
    W = np.vstack([2 * gamma * V.T, -gamma * (V * V).sum(axis=1), np.full(len(V), -gamma)])

    def compute_scores(rows: np.ndarray) -> np.ndarray:
        rows = np.column_stack([rows, np.ones(len(rows)), (rows * rows).sum(axis=1)])
        tiles = gen_batches(len(V), _TILE_SIZE)
        return sum(np.exp(rows @ W[:, tile]) @ coef[tile] for tile in tiles)

    with threadpool_limits(1):
        chunks = gen_batches(len(X), _CHUNK_ROW_COUNT)
        jobs = (delayed(compute_scores)(X[chunk]) for chunk in chunks)
        scores = np.concatenate(Parallel(-1, prefer="threads")(jobs))
    sign, beta = np.where(y == model.classes_[1], 1, -1), np.zeros(len(y))
    beta[model.support_] = coef
    gradient, bound = sign - scores, sign * model.C
    max_up = gradient[beta < np.maximum(bound, 0)].max()
    min_low = gradient[beta > np.minimum(bound, 0)].min()
    return float(max_up - min_low)
