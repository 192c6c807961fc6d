"""What the solver requires of a source of kernel values, and of a backend."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from stackcade.svm.solver.kkt import DualState, ProblemStructure
from stackcade.svm.solver.precision_modes import PrecisionMode
from stackcade.svm.solver.problem import DualProblem

# These end a problem that rounding has made unsolvable, when `max_iter` is not set.
_MIN_ITERATION_LIMIT, _ITERATION_LIMIT_PER_VARIABLE = 10**7, 10**4


@dataclass(frozen=True)
class SolverOptions:
    """The estimators' parameters of the same names. `cache_size` is in MiB."""

    tol: float
    cache_size: float
    verbose: bool = False
    max_iter: int = -1
    shrinking: bool = True

    def get_iteration_limit(self, variable_count: int) -> int:
        """Return the number of SMO iterations after which a problem of this size is abandoned."""
        if self.max_iter >= 0:
            return min(self.max_iter, sys.maxsize)
        return max(_MIN_ITERATION_LIMIT, _ITERATION_LIMIT_PER_VARIABLE * variable_count)


@dataclass
class SolverProgress:
    """One problem's SMO iteration count, which a backend updates, and its limit.

    The backend calls `callback(iteration_count, kkt_gap)` at short intervals. It may raise.
    """

    max_iterations: int
    callback: Callable[[int, float], None]
    iteration_count: int = 0


class KernelOperator(Protocol):
    """The kernel matrix K of the training rows, evaluated in one precision mode."""

    @property
    def error_amplification(self) -> np.ndarray:
        """The error of each row's kernel values in units of the roundoff, of shape (n_rows,)."""

    @property
    def term_count(self) -> int:
        """The number of terms in the dot product or distance behind one kernel value."""

    @property
    def is_translation_invariant(self) -> bool:
        """Whether the kernel is. Its values are then negligible between distant rows."""

    def multiply(
        self,
        source_indices: np.ndarray,
        weights: np.ndarray,
        query_indices: np.ndarray,
        max_error: float = 0.0,
    ) -> np.ndarray:
        """Return K[query_indices][:, source_indices] @ weights, in float64.

        Each result may omit terms whose absolute values add up to at most `max_error`.
        """


class BlockKernelOperator(KernelOperator, Protocol):
    """A `KernelOperator` that can also return explicit kernel values."""

    def compute_block(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """Return K[row_indices][:, column_indices], in the mode's dtype."""


class KernelMatrix(Protocol):
    """The kernel matrix of one fit, in every precision mode that it supports."""

    precision_modes: tuple[PrecisionMode, ...]  # From the lowest to the highest.

    def get_operator(self, mode: PrecisionMode) -> KernelOperator:
        """Return the operator for one of `precision_modes`. Any thread may call this."""

    def multiply_reference(
        self, source_indices: np.ndarray, weights: np.ndarray, query_indices: np.ndarray
    ) -> np.ndarray:
        """Return what `KernelOperator.multiply` does in the highest mode, for a few queries.

        It verifies the lower modes, so it should not convert all the rows.
        """


@dataclass(frozen=True)
class Subproblems:
    """Disjoint sets of one problem's variables, each to be optimized with all the others fixed."""

    row_indices: np.ndarray  # (n_variables,) of all the subproblems, concatenated
    state: DualState  # (4, n_variables)
    sizes: list[int]  # The number of variables in each subproblem.
    structure: ProblemStructure
    mode: PrecisionMode
    tol: float
    max_iterations: int  # For each subproblem.


class SubproblemStep(NamedTuple):
    """The result of solving `Subproblems`."""

    beta: np.ndarray  # (n_variables,) the new values
    products: np.ndarray  # (n_queries,) K[queries, variables] @ Δβ
    iteration_count: int


class SubproblemSolver(Protocol):
    """The part of the generic decomposition loop that runs where the kernel values are."""

    @property
    def working_set_size(self) -> int:
        """The number of variables that a joint iteration selects from a large active set."""

    @property
    def max_subproblem_size(self) -> int:
        """The size of the largest active set that is solved whole, as one subproblem."""

    @property
    def has_locality(self) -> bool:
        """Whether the kernel values of distant rows are negligible, and products can omit them."""

    def compute_truncation_tolerance(self, problem: DualProblem, tol: float) -> float:
        """Return the limit on the sum of the terms that an exact gradient entry may omit."""

    def partition_rows(self, row_indices: np.ndarray, seed: int) -> list[np.ndarray]:
        """Return disjoint blocks of nearby rows, as indices into `row_indices`, or no blocks.

        The blocks need not cover all the rows. Their boundaries depend on `seed`.
        """

    def solve_subproblems(
        self, subproblems: Subproblems, query_indices: np.ndarray, min_term: float
    ) -> SubproblemStep:
        """Solve `subproblems`. The products may omit each term that is below `min_term`."""


class FixedPrecisionSolver(Protocol):
    """Improves one problem's dual state in place, in one precision mode."""

    # A bound on the kernel terms that the gradient has omitted so far.
    truncation_error: float

    @property
    def needs_prediction_check(self) -> bool:
        """Whether predictions may need another precision mode than the gradient did."""

    def recompute_gradient(self, tol: float) -> None:
        """Compute the gradient from β, accurately enough for a solve to `tol`."""

    def improve_state(self, tol: float) -> float:
        """Iterate until the KKT gap is within `tol`, or no progress is possible. Return the gap."""


class Backend(Protocol):
    """Runs the iterations on one `kernel_matrix`. One thread at a time solves with an instance."""

    @property
    def kernel_matrix(self) -> KernelMatrix: ...

    def create_solver(
        self, problem: DualProblem, state: DualState, mode: PrecisionMode, progress: SolverProgress
    ) -> FixedPrecisionSolver:
        """Return a solver that updates `state` and `progress`, for a batch of one problem."""

    def split_for_threads(self, row_counts: np.ndarray) -> list[Backend]:
        """Return a backend for each thread that may solve problems of these sizes concurrently."""


class BatchBackend(ABC):
    """The base of a backend that can also solve many small problems in one call."""

    # Problems on at most this many distinct rows in all should be batched into one `DualProblem`.
    max_batch_rows: int

    @abstractmethod
    def should_batch(self, problem: DualProblem) -> bool:
        """Return whether to use `solve_batch`. It must be true for several problems."""

    @abstractmethod
    def solve_batch(
        self, problem: DualProblem, state: DualState, mode: PrecisionMode, tol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve all problems of a batch in place, from a state whose gradient is that of β = 0.

        Return each problem's iteration count, and whether it ended within the backend's own limit.
        """
