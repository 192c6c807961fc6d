"""The selection of C, against a direct implementation of generalized cross-validation."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stackcade.elm.layers import RowTile
from stackcade.elm.linalg.gcv import select_C_by_gcv
from stackcade.elm.linalg.ridge import DesignMatrix, GcvStatistics, NormalEquations
from stackcade.inputs.partitions import Rows


def compute_gcv_error(H, T, C):
    hat = H @ np.linalg.solve(H.T @ H + np.eye(H.shape[1]) / C, H.T)
    residual_dof = len(H) - 1.4 * hat.trace()
    return ((T - hat @ T) ** 2).sum() / residual_dof**2 if residual_dof > 0 else np.inf


@settings(max_examples=30)
@given(row_count=st.integers(2, 60), node_count=st.integers(1, 60), target_count=st.integers(1, 30))
def test_selected_C_minimizes_gcv_error_over_powers_of_two(row_count, node_count, target_count):
    rng = np.random.default_rng(0)
    H = rng.random((row_count, node_count))
    T = H @ rng.normal(size=(node_count, target_count)) + rng.normal(size=(row_count, target_count))
    tile = RowTile(H, T)
    gcv_statistics = GcvStatistics.from_rows(Rows(H, T, np.ones(row_count), np.arange(row_count)))
    candidates = 2.0 ** (np.arange(-4, 20) - np.ceil(np.log2((H**2).sum())))
    min_error = min(compute_gcv_error(H, T, C) for C in candidates)
    for system in (
        NormalEquations.from_tile(H.T, tile, np.zeros(node_count)),
        DesignMatrix.from_tile(H.T, tile),
    ):
        assert compute_gcv_error(H, T, select_C_by_gcv(system, gcv_statistics)) <= min_error * (
            1 + 1e-6
        )
