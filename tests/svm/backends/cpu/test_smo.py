"""Edge cases of SMO's vectorized working set selection."""

import numba
import numpy as np
import pytest

from stackcade.svm.backends.cpu import smo
from stackcade.svm.solver.kkt import BETA, ProblemStructure


@numba.njit
def solve_subproblem(K, state, size, structure, scratch):
    """Wrap `smo.solve_subproblem`, which only compiled code can call."""
    return smo.solve_subproblem(K, state, size, structure, 1e-3, 1000, True, scratch)


@pytest.mark.parametrize("upper", [0.0, 1.0])
def test_optimal_constraint_reads_no_row_outside_the_matrix(upper):
    """All derivatives of the first constraint tie. The second gains by equalizing its two β."""
    K = np.full((64, 64), np.nan)
    K[:4] = np.eye(4, 64)
    state = np.array([[0, 0, 1, 0], [0, 0, -1, 0], [0, 0, -1, -1], [upper, upper, 0, 0]], float)
    structure = ProblemStructure(constraint_count=2)
    solve_subproblem(K, state, 4, structure, smo.allocate_scratch(4, np.float64))
    np.testing.assert_allclose(state[BETA], [0, 0, -0.5, -0.5])


def test_rounding_never_pairs_a_variable_with_itself():
    """Such a step would change Σβ. The risk needs an L1 penalty, float32 and sign changes in β."""
    structure = ProblemStructure(l1_penalty=0.3)
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(2, 64))
        K = np.exp(-(np.subtract.outer(x, x) ** 2)).astype(np.float32)
        state = np.array([y, 0 * y, -100 + 0 * y, 100 + 0 * y])
        solve_subproblem(K, state, 64, structure, smo.allocate_scratch(64, np.float32))
        assert abs(state[BETA].sum()) < 1e-9
