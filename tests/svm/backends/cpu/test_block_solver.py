"""The block solver, through estimators on data for which the CPU backend selects it."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import svm

import stackcade
from stackcade import SVC, SVR, OneClassSVM
from stackcade.svm.backends.cpu.spatial import block_solver


@pytest.fixture(scope="module")
def spatial_data():
    """Three numeric features and a one-hot one. With a large gamma, most RBF values vanish."""
    rng = np.random.default_rng(0)
    X = np.hstack([rng.random((4000, 3)), np.eye(4)[rng.choice(4, 4000, p=[0.6, 0.2, 0.15, 0.05])]])
    return X, np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + X[:, 3] / 2 + rng.normal(size=4000) / 4


@pytest.fixture
def convergence_flags(monkeypatch):
    """A list that records, for each run of the block solver, whether it reached `tol`."""
    flags = []

    class RecordingSolver(block_solver.BlockCoordinateSolver):
        def solve(self, state, shrinking):
            has_converged = super().solve(state, shrinking)
            flags.append(has_converged)
            return has_converged

    monkeypatch.setattr(block_solver, "BlockCoordinateSolver", RecordingSolver)
    return flags


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=10, gamma=40),
        SVC(C=10, gamma=40, shrinking=False),
        SVC(C=1e-5, gamma=40),
        SVC(C=10, gamma=40, tol=1e-8),
        SVC(C=300, gamma=2),
        SVR(C=3, gamma=40),
        OneClassSVM(nu=0.3, gamma=40),
    ],
    ids=repr,
)
def test_solution_is_optimal_and_independent_of_thread_count(
    spatial_data, compute_reference_kkt_gap, convergence_flags, model
):
    X, y = spatial_data
    y, weight = (y > 0.3 if isinstance(model, SVC) else y), np.linspace(0.5, 2, len(y))
    serial_coef = model.set_params(n_jobs=1).fit(X, y, weight).dual_coef_
    parallel_coef = model.set_params(n_jobs=5).fit(X, y, weight).dual_coef_
    np.testing.assert_array_equal(parallel_coef, serial_coef)
    assert convergence_flags
    assert all(convergence_flags)
    assert compute_reference_kkt_gap(model, X, y, weight) <= 1.25 * model.tol


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR"])
def test_two_equality_constraints_match_scikit_learn(spatial_data, convergence_flags, name):
    X, y = spatial_data
    y = y > 0.3 if name == "NuSVC" else y
    models = [
        getattr(module, name)(nu=0.4, gamma=40, tol=1e-4).fit(X, y) for module in (stackcade, svm)
    ]
    assert convergence_flags
    assert all(convergence_flags)
    actual, expected = (getattr(model, "decision_function", model.predict)(X) for model in models)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_decomposition_converges_after_block_solver_stalls(
    spatial_data, compute_reference_kkt_gap, convergence_flags, monkeypatch
):
    class StallingLagrangian(block_solver.AugmentedLagrangian):
        """Changes no variable after its third sweep."""

        call_count = 0

        def run_sweep(self, *args):
            self.call_count += 1
            return super().run_sweep(*args) if self.call_count <= 3 else 0

    monkeypatch.setattr(block_solver, "AugmentedLagrangian", StallingLagrangian)
    X, y = spatial_data[0], spatial_data[1] > 0.3
    model = SVC(C=10, gamma=40).fit(X, y)
    assert convergence_flags[0] is False
    assert compute_reference_kkt_gap(model, X, y) <= 1.25 * model.tol


def test_low_dimensional_sparse_input_matches_dense_input(spatial_data, convergence_flags):
    X, y = spatial_data[0], spatial_data[1] > 0.3
    dense_model, sparse_model = (SVC(gamma=40).fit(rows, y) for rows in (X, sp.csr_array(X)))
    assert len(convergence_flags) == 2
    np.testing.assert_array_equal(sparse_model.dual_coef_.toarray(), dense_model.dual_coef_)


@pytest.mark.parametrize(("nu", "tol"), [(0.001, 1e-3), (0.5, 0.01)])
def test_constraints_hold_when_residual_exceeds_slack_of_shrunk_set(convergence_flags, nu, tol):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 2)), rng.normal(size=3000)
    model = stackcade.NuSVR(nu=nu, C=2e-5, gamma=100, tol=tol).fit(X, y)
    beta = model.dual_coef_[0] / model.C
    assert convergence_flags
    assert not model.fit_status_
    assert (beta.sum(), np.abs(beta).sum()) == pytest.approx((0, nu * len(y)), abs=1e-6)


def test_predictions_are_accurate_on_small_distant_cluster(convergence_flags):
    rng = np.random.default_rng(0)
    X = rng.uniform(-5.8, 5.8, (4000, 2))
    y = X[:, 0] > 0
    X[:8], y[:8] = 106 + rng.normal(size=(8, 2)) / 2, rng.random(8) < 0.5
    model = SVC(gamma=1.0).fit(X, y)
    K = np.exp(-cdist(X, model.support_vectors_, "sqeuclidean"))
    assert convergence_flags
    np.testing.assert_allclose(
        model.decision_function(X), K @ model.dual_coef_[0] + model.intercept_, atol=5e-4
    )
