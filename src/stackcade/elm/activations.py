"""Activation functions. Each maps the pre-activation η into `out`, and returns `out`."""

from collections.abc import Callable

import numpy as np

from stackcade.jit import exponential, simd
from stackcade.jit.decorators import jit_no_alloc, register_warmup
from stackcade.jit.intrinsics import optimize_for_size
from stackcade.jit.simd import VECTOR_BYTES


@jit_no_alloc
def _fill_sigmoid(eta: np.ndarray, out: np.ndarray, tail: np.ndarray) -> None:
    """Write sigmoid(`eta`) to `out`. `tail` is a one-vector buffer for the remaining elements."""
    optimize_for_size()
    lanes = simd.get_lane_count(eta)
    vectorized_size = eta.size - eta.size % lanes
    for index in range(0, vectorized_size, lanes):
        simd.store_vector(out, index, exponential.compute_sigmoid(simd.load_vector(eta, index)))
    for index in range(vectorized_size, eta.size):
        tail[index - vectorized_size] = eta.flat[index]
    simd.store_vector(tail, 0, exponential.compute_sigmoid(simd.load_vector(tail, 0)))
    for index in range(vectorized_size, eta.size):
        out.flat[index] = tail[index - vectorized_size]


def _compute_sigmoid(eta: np.ndarray, out: np.ndarray) -> np.ndarray:
    _fill_sigmoid(eta, out, np.zeros(VECTOR_BYTES // eta.itemsize, eta.dtype))
    return out


ACTIVATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "sigmoid": _compute_sigmoid,
    "tanh": np.tanh,
    "relu": lambda eta, out: np.maximum(eta, 0, out=out),
    "sine": np.sin,
}


@register_warmup
def _warm_up_sigmoid() -> None:
    for dtype in np.float32, np.float64:
        _compute_sigmoid(*np.zeros((2, 1, 1), dtype))
