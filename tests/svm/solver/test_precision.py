"""A fit's reported KKT gap holds in float64, on inputs that amplify rounding errors.

STACKCADE_TEST_DRAWS sets the number of random problems.
"""

import os
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

from stackcade import SVC, SVR, OneClassSVM
from stackcade.svm.backends.cpu.backend import CpuBackend
from stackcade.svm.backends.cpu.kernel_matrix import ImplicitKernelMatrix
from stackcade.svm.formulations import CClassification, TrainingBatch
from stackcade.svm.kernels import KernelSpec
from stackcade.svm.solver.interfaces import SolverOptions
from stackcade.svm.solver.solver import Solver
from stackcade.svm.solver.verification import ERROR_FRACTION

PROBLEM_COUNT = int(os.environ.get("STACKCADE_TEST_DRAWS", 40))


def make_random_problem(seed):
    """Return an estimator, X, y and sample weights, which each span many orders of magnitude."""
    rng = np.random.default_rng(seed)

    def sample_log_uniform(low, high, size=None):
        return 10.0 ** rng.uniform(low, high, size)

    is_large = rng.random() < 0.1  # Enough rows for the block solver.
    n_samples = 3100 if is_large else rng.integers(300, 900)
    n_features = rng.choice([2, 5, 12, 70])
    X = rng.normal(size=(n_samples, n_features))
    signal = X[:, 0] + X[:, 0] * X[:, 1] + rng.normal(size=n_samples) / 3
    scale = sample_log_uniform(-6, 6)
    X *= scale * (sample_log_uniform(-2, 2, n_features) if rng.random() < 0.3 else 1)
    kernel = "rbf" if is_large else rng.choice(["rbf", "poly", "sigmoid"], p=[0.8, 0.1, 0.1])
    gamma_exponents = (-1, 1.5) if is_large else (-9, 3 if kernel == "rbf" else 0)
    gamma = sample_log_uniform(*gamma_exponents) / X.var(axis=0).sum()
    if kernel == "rbf":  # Add a large offset, distant clusters, and outliers.
        X += (rng.random() < 0.4) * scale * sample_log_uniform(0, 9, n_features)
        cluster_distance = (rng.random() < 0.3) * scale * sample_log_uniform(0, 12)
        X[:, -1] += cluster_distance * rng.integers(4, size=n_samples)
        for _ in range(rng.choice([0, 0, 1, 3, 20])):
            outlier = rng.choice([-1, 1]) * scale * sample_log_uniform(1, 38)
            X[rng.integers(n_samples), rng.integers(n_features)] = outlier
    weight = sample_log_uniform(-3, 2, n_samples) if rng.random() < 0.4 else np.ones(n_samples)
    C = sample_log_uniform(-4, 2 if is_large else 4)
    tol = sample_log_uniform(-6, 0) if rng.random() < 0.3 else 1e-3
    params = {"kernel": str(kernel), "gamma": gamma, "tol": tol}
    estimator_index = rng.choice(3, p=[0.6, 0.25, 0.15])
    if estimator_index == 0:
        return SVC(C=C, **params), X, signal > np.quantile(signal, rng.uniform(0.1, 0.9)), weight
    if estimator_index == 1:
        y = signal * sample_log_uniform(-1, 2) + sample_log_uniform(-1, 5)
        return SVR(C=C, **params), X, y, weight
    return OneClassSVM(nu=rng.uniform(0.02, 0.9), **params), X, signal, weight


@pytest.mark.parametrize("seed", range(PROBLEM_COUNT))
def test_reported_kkt_gap_holds_under_reference_kernel(compute_reference_kkt_gap, seed):
    model, X, y, weight = make_random_problem(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, weight)
    assert [warning.category for warning in caught] == [ConvergenceWarning] * model.fit_status_
    reference_gap = compute_reference_kkt_gap(model, X, y, weight)
    assert reference_gap <= max(model.kkt_gap_, 0) + 0.25 * model.tol


@pytest.mark.parametrize("sentinel", [1e12, -3.4e38])
def test_one_huge_sentinel_value_preserves_accuracy(any_svm, classification_data, sentinel):
    X, y = classification_data[0].copy(), classification_data[1]
    expected = any_svm.set_params(gamma=0.05).fit(X, y).score(X, y)
    X[7, 2] = sentinel
    assert any_svm.fit(X, y).score(X, y) > expected - 0.02


@pytest.mark.parametrize("ticks_per_second", [1e3, 1e9])
def test_labels_with_timestamp_column_match_reference_kernel(classification_data, ticks_per_second):
    X, y = classification_data
    months = np.arange(len(y)) % 4
    X = np.column_stack([X, ticks_per_second * (1.7e9 + 86400 * 30 * months)])
    K = np.exp(-0.05 * cdist(X, X, "sqeuclidean"))
    expected = svm.SVC(kernel="precomputed").fit(K, y).predict(K)
    assert np.mean(SVC(gamma=0.05).fit(X, y).predict(X) == expected) > 0.998


def test_scores_far_below_tol_preserve_ranking(classification_data):
    X_digits, digits = load_digits(return_X_y=True)
    for X, y, gamma in [
        (classification_data[0], classification_data[1] == 0, 1e-8),
        (X_digits, digits < 5, 1.0),
    ]:
        auc, sklearn_auc = (
            roc_auc_score(y[1::2], model.fit(X[::2], y[::2]).decision_function(X[1::2]))
            for model in (SVC(gamma=gamma), svm.SVC(gamma=gamma))
        )
        assert auc > sklearn_auc - 0.02


class BiasedBackend(CpuBackend):
    """A backend whose float32 gradients have a constant error, which leaves the KKT gap as it is.

    Verification doubles the error that it measures on a sample, and so reports `error`.
    """

    def __init__(self, kernel_matrix, options, error):
        super().__init__(kernel_matrix, options)
        self.error = error

    def create_solver(self, problem, state, mode, progress):
        error = self.error if mode == "float32" else 0.0
        biased_problem = replace(problem, linear=problem.linear + error / 2)
        solver = super().create_solver(biased_problem, state, mode, progress)
        solver.truncation_error = error
        return solver


@pytest.mark.parametrize(
    ("error_to_limit_ratio", "expected_mode", "max_gap_to_tol_ratio"),
    [(2.5, "float32", 0.55), (4, "float64", 1.001)],
)
def test_small_gradient_error_tightens_tolerance_and_large_error_escalates_precision(
    compute_problem_kkt_gap, error_to_limit_ratio, expected_mode, max_gap_to_tol_ratio
):
    X = np.random.default_rng(0).normal(size=(1500, 80))
    y = np.sign(X[:, 0] + np.random.default_rng(1).normal(size=len(X)))
    order = np.argsort(-y, kind="stable")  # The positive class must come first.
    batch = TrainingBatch(order, np.array([0, len(X)]), y[order], np.ones(len(X)))
    problem, initial_beta = CClassification(1.0).build_dual_problem(batch)
    kernel, options = KernelSpec("rbf", 1 / 80, 0, 0.0), SolverOptions(1e-3, 200.0)
    error = error_to_limit_ratio * ERROR_FRACTION * options.tol
    backend = BiasedBackend(ImplicitKernelMatrix(kernel, X), options, error)

    solution = Solver(backend, options).solve(problem, initial_beta)
    assert solution.precision == expected_mode
    kkt_gap = compute_problem_kkt_gap(problem, solution.beta, rbf_kernel(X, gamma=kernel.gamma))
    assert kkt_gap <= max_gap_to_tol_ratio * options.tol
