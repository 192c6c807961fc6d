"""Selection of float32 or float64 for a network's weights and accumulators."""

from copy import copy

import numpy as np
import scipy.sparse as sp

from stackcade.elm.layers import HiddenLayer
from stackcade.elm.linalg.gcv import MIN_RELATIVE_PENALTY
from stackcade.elm.networks import ELMNetwork
from stackcade.elm.prediction import compute_final_output
from stackcade.inputs.partitions import Matrix

CENTRING_ROW_COUNT = 64
# Float32 gives no speedup if H has at most this many entries.
_MAX_SMALL_PROBLEM_ENTRIES = 2**17
# Float32 computes XW to about 1e-4 if the absolute values of its terms sum to less than this.
_MAX_FLOAT32_TERM_SUM = 2000
# X is cast to float32 only if its values are this far from underflow and overflow.
_FLOAT32_RANGE = 1e-15, 1e15
# With more nodes per column, the smallest eigenvalues of HᵀH are below the float32 accumulation
# error. The penalty masks that only while C·N·√L is below `_MAX_FLOAT32_SCALED_C`.
_MAX_FLOAT32_NODES_PER_COLUMN = 16
_MAX_FLOAT32_SCALED_C = 1e7
# The tolerated relative rounding error of T̂. It is measured only if a column of some B has a norm
# above `_MAX_UNCHECKED_WEIGHT_NORM`: below that, even a deep stack is well within the tolerance.
_MAX_RELATIVE_OUTPUT_ERROR, _MAX_UNCHECKED_WEIGHT_NORM = 5e-4, 30


def is_small_problem(N: int, L: int) -> bool:
    """Return whether a fit with `N` rows and `L` nodes gains too little speed from float32."""
    return N * L <= _MAX_SMALL_PROBLEM_ENTRIES or L > N


def is_weakly_regularized(C: float | None, N: int, L: int) -> bool:
    """Return whether the penalty 1/C is too small to mask the rounding error of a float32 H."""
    # A sigmoid's H² is about ¼, so the trace of HᵀH is about NL/4.
    return (C or 0) * N * L / 4 > 1 / MIN_RELATIVE_PENALTY


def should_accumulate_in_float64(C: float | None, N: int, L: int, d: int) -> bool:
    """Predict whether normal equations summed in float32 would be too inaccurate to use.

    `N`, `L` and `d` count the rows, nodes and columns. A wrong prediction only costs time.
    """
    return _MAX_FLOAT32_NODES_PER_COLUMN * d < L and (
        C is None or C * N * np.sqrt(L) > _MAX_FLOAT32_SCALED_C
    )


def can_use_float32(layer: HiddenLayer, X: Matrix) -> bool:
    """Return whether `layer` is accurate in float32 on rows like X, shape (n, d).

    Float32 would lose the variation of a column with a large offset.
    """
    low, high = _FLOAT32_RANGE
    if layer.clipping is None:
        magnitudes, extremes = np.ravel(abs(X).mean(axis=0)), abs(X).max()
    else:
        centre, clip_radius = layer.clipping.readonly_arrays
        with np.errstate(over="ignore"):
            magnitudes = abs(centre) + np.ravel(abs(layer.clipping.clip_rows(X)).mean(axis=0))
        extremes = abs(centre) + clip_radius
        extremes = extremes[extremes > 0]
    in_range = np.all((low < extremes) & (extremes < high))
    return bool(in_range and (abs(layer.W) @ magnitudes).max() < _MAX_FLOAT32_TERM_SUM)


def has_excessive_rounding_error(network: ELMNetwork, X: Matrix) -> bool:
    """Return whether `network` amplifies float32 rounding error on X, shape (n, d).

    Rounding differs between a batch and a single row, so such a network must predict in float64.
    """
    if np.linalg.norm(network.B, axis=1).max() < _MAX_UNCHECKED_WEIGHT_NORM:
        return False

    def compute_output(dtype: type) -> np.ndarray:
        cast_network = copy(network)
        cast_network.cast_weights(dtype, sp.issparse(X))
        return compute_final_output(cast_network, np.asarray, 1, X)

    reference_output = compute_output(np.float64)
    return (
        abs(compute_output(np.float32) - reference_output).max()
        > _MAX_RELATIVE_OUTPUT_ERROR * abs(reference_output).max()
    )


def select_centring_rows(X: Matrix) -> Matrix:
    """Return at most `CENTRING_ROW_COUNT` evenly spaced rows of X."""
    return X[:: -(-X.shape[0] // CENTRING_ROW_COUNT)]
