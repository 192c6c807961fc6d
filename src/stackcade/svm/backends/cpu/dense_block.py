"""SMO on a kernel block that another backend has computed."""

import numpy as np

from stackcade.jit.argmax import MAX_ARGMAX_LENGTH
from stackcade.jit.decorators import jit_no_alloc, register_warmup
from stackcade.jit.simd import VECTOR_BYTES
from stackcade.svm.backends.cpu import smo
from stackcade.svm.solver.kkt import DualState, ProblemStructure


def solve_dense_block(
    block: np.ndarray,
    state: DualState,
    structure: ProblemStructure,
    tol: float,
    max_iterations: int,
) -> int:
    """Implement `BlockSolver`. A contiguous block of whole SIMD vectors is not copied."""
    if (size := len(block)) > MAX_ARGMAX_LENGTH:
        raise ValueError(f"The block has {size} variables; the limit is {MAX_ARGMAX_LENGTH}.")
    if padding := -size % (VECTOR_BYTES // block.itemsize):
        block = np.pad(block, ((0, 0), (0, padding)))
    block, scratch = (
        np.require(block, requirements=["C", "W"]),
        smo.allocate_scratch(size, block.dtype),
    )
    return _run_smo(block, state, structure, tol, max_iterations, scratch)


@jit_no_alloc
def _run_smo(
    block: np.ndarray,
    state: DualState,
    structure: ProblemStructure,
    tol: float,
    max_iterations: int,
    scratch: tuple[np.ndarray, np.ndarray],
) -> int:
    return smo.solve_subproblem(
        block, state, len(block), structure, tol, max_iterations, False, scratch
    )


@register_warmup
def _warm_up_dense_block() -> None:
    for dtype in np.float32, np.float64:
        solve_dense_block(np.eye(2, dtype=dtype), np.zeros((4, 2)), ProblemStructure(), 1.0, 1)
