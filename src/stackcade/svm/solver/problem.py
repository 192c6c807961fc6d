"""The dual quadratic program of every kind of SVM, and its solution.

    maximize    linearᵀβ − l1_penalty·‖β‖₁ − ½βᵀKβ
    subject to  lower ≤ β ≤ upper,
                Σβ = constraint_value, over the variables of each of one or two equality constraints

`kkt` has its optimality conditions.
"""

from dataclasses import dataclass, replace

import numpy as np

from stackcade.svm.solver import kkt
from stackcade.svm.solver.kkt import BETA, GRADIENT, DualState, ProblemStructure
from stackcade.svm.solver.precision_modes import PrecisionMode


@dataclass(frozen=True)
class DualProblem:
    """A batch of independent problems, usually of one, with their variables concatenated.

    Problem p has the variables `offsets[p]:offsets[p + 1]`.
    """

    row_indices: np.ndarray  # (n_variables,) each variable's row of the kernel matrix
    offsets: np.ndarray  # (n_problems + 1,)
    linear: np.ndarray  # (n_variables,)
    lower: np.ndarray  # (n_variables,)
    upper: np.ndarray  # (n_variables,)
    constraint_values: np.ndarray  # (n_problems, n_constraints)
    structure: ProblemStructure = ProblemStructure()  # noqa: RUF009

    @classmethod
    def from_state(cls, state: DualState, structure: ProblemStructure) -> DualProblem:
        """Return the subproblem over the variables of `state`, on rows 0, 1, 2, ...

        Its linear term is the current gradient, so it serves only solvers that resume from `state`.
        """
        gradient, beta, lower, upper = state.copy()
        sums = kkt.compute_constraint_sums(beta, lower, structure)[None]
        offsets = np.array([0, len(beta)])
        return cls(np.arange(len(beta)), offsets, gradient, lower, upper, sums, structure)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, problem_index: int) -> DualProblem:
        """Return one problem, as a batch of one."""
        variables = self.get_slice(problem_index)
        return replace(
            self,
            row_indices=self.row_indices[variables],
            offsets=np.array([0, variables.stop - variables.start]),
            linear=self.linear[variables],
            lower=self.lower[variables],
            upper=self.upper[variables],
            constraint_values=self.constraint_values[problem_index : problem_index + 1],
        )

    def get_slice(self, problem_index: int) -> slice:
        """Return the range of one problem's variables."""
        return slice(*self.offsets[problem_index : problem_index + 2])

    def sum_by_row(self, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows whose variables have a nonzero sum, and the sums, for a batch of one."""
        if self.structure.constraint_count == 1:  # Only different constraints share rows.
            support = beta.nonzero()[0]
            return self.row_indices[support], beta[support]
        sums = np.bincount(self.row_indices, beta)
        return sums.nonzero()[0], sums[sums != 0]

    def create_state(self, beta: np.ndarray) -> DualState:
        """Return a state with this β, whose gradient is still that of β = 0."""
        return np.array([self.linear, beta, self.lower, self.upper], np.float64)


@dataclass(frozen=True)
class DualSolution:
    """The solution of a batch. A problem's KKT gap is the sum of its `kkt_residuals`."""

    beta: np.ndarray  # (n_variables,)
    gradient: np.ndarray  # (n_variables,)
    multipliers: np.ndarray  # (n_problems, n_constraints)
    kkt_residuals: np.ndarray  # (n_problems, 2): max_up − multiplier, and multiplier − min_low
    iteration_counts: np.ndarray  # (n_problems,)
    precision: PrecisionMode  # The lowest mode that reproduces the gradient.

    @classmethod
    def from_state(
        cls,
        problem: DualProblem,
        state: DualState,
        iteration_counts: np.ndarray,
        precision: PrecisionMode,
    ) -> DualSolution:
        multipliers = np.empty((len(problem), problem.structure.constraint_count))
        residuals = np.empty((len(problem), 2))
        kkt.write_multipliers(state, problem.offsets, problem.structure, multipliers, residuals)
        return cls(
            state[BETA], state[GRADIENT], multipliers, residuals, iteration_counts, precision
        )
