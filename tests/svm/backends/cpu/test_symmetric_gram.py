"""A Gram matrix that is completed by symmetry, against one that is computed row by row."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stackcade.svm.backends.cpu import symmetric_gram
from stackcade.svm.backends.cpu.feature_transform import FeatureTransform
from stackcade.svm.kernels import KernelSpec
from stackcade.svm.solver.precision_modes import PRECISION_MODES


@pytest.mark.parametrize("mode", PRECISION_MODES)
@settings(max_examples=15)
@given(
    name=st.sampled_from(["rbf", "poly", "sigmoid", "linear"]),
    panel_count=st.integers(1, 8),
    column_count=st.integers(1, 400),
    cached_fraction=st.floats(0, 1),
    is_sparse=st.booleans(),
    seed=st.integers(0, 99),
)
@example(name="rbf", panel_count=2, column_count=3, cached_fraction=1.0, is_sparse=False, seed=1)
def test_completed_matrix_is_bit_identical_to_computed_rows(
    mode, name, panel_count, column_count, cached_fraction, is_sparse, seed
):
    rng = np.random.default_rng(seed)
    column_count = 1 + column_count % 64 if mode == "float32 differences" else column_count
    shape, densities = (600, column_count), np.linspace(1, 0, column_count) ** 4
    X = rng.normal(size=shape) * (rng.random(shape) < densities)
    X = sp.csr_array(X) if is_sparse else X
    kernel = KernelSpec("rbf" if "differences" in mode else name, 0.5 / column_count, 3, 0.3)
    operator = FeatureTransform.from_rows(kernel, X).create_operator(X, mode)
    rows = rng.integers(600, size=panel_count * operator.lane_count)
    # An even seed has each row twice, as NuSVR does.
    rows = rng.permutation(600)[: len(rows)] if seed % 2 else np.repeat(np.unique(rows), 2)
    rows = rows[: len(rows) - len(rows) % operator.lane_count]
    expected = np.vstack(
        [operator.compute_padded_block(rows[i : i + 1], rows) for i in range(len(rows))]
    )

    cached_indices = rng.permutation(len(rows))[: int(cached_fraction * len(rows))]
    K = np.full_like(expected, np.nan)
    K[: len(cached_indices)] = expected[cached_indices]
    order = symmetric_gram.complete_gram_matrix(operator, rows, K, cached_indices)
    np.testing.assert_array_equal(K, expected[np.ix_(order, order)])
