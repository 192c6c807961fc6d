import numpy as np
import pytest


@pytest.fixture(scope="session")
def compute_problem_kkt_gap():
    """A function that asserts that β is feasible, and returns its KKT gap by the definition.

    It takes a `DualProblem` of one problem, β, and the float64 kernel matrix of all rows.
    """

    def compute_gap(problem, beta, K):
        lower, upper, penalty = problem.lower, problem.upper, problem.structure.l1_penalty
        assert ((lower <= beta) & (beta <= upper)).all()
        gradient = problem.linear - K[np.ix_(problem.row_indices, problem.row_indices)] @ beta
        right_derivatives = gradient - np.where(beta >= 0, penalty, -penalty)
        left_derivatives = gradient - np.where(beta > 0, penalty, -penalty)
        constraints = (lower < 0) * (problem.structure.constraint_count - 1)
        gaps = []
        for constraint, expected_sum in enumerate(problem.constraint_values[0]):
            is_member = constraints == constraint
            assert abs(beta[is_member].sum() - expected_sum) <= 1e-9 * np.abs(beta).sum()
            max_up = right_derivatives[is_member & (beta < upper)].max(initial=-np.inf)
            min_low = left_derivatives[is_member & (beta > lower)].min(initial=np.inf)
            gaps.append(max_up - min_low)
        return max(gaps)

    return compute_gap
