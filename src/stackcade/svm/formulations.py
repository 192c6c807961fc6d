"""The dual problem of each kind of SVM. All are scaled as in LIBSVM.

The decision function of a solution is (Σ βᵢ k(xᵢ, x) + intercept) / margin. To add a kind of SVM,
subclass `Formulation`, implement `build_dual_problem`, and return an instance from an estimator's
`_build_formulation`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stackcade.svm.solver.kkt import ProblemStructure
from stackcade.svm.solver.problem import DualProblem, DualSolution


@dataclass(frozen=True)
class TrainingBatch:
    """The training rows of one or more problems, concatenated as in `DualProblem`.

    In a binary problem, `y` is 1 for the first class, whose rows come first, and −1 for the second.
    """

    row_indices: np.ndarray  # (n_rows,) rows of the kernel matrix
    offsets: np.ndarray  # (n_problems + 1,)
    y: np.ndarray  # (n_rows,)
    weight: np.ndarray  # (n_rows,)


class Formulation:
    """A kind of SVM: it builds the dual problem, and derives intercepts from the solution."""

    # Whether Σβ = 0. If so, translating the rows changes only the intercept of a linear model.
    sums_to_zero: ClassVar[bool] = True

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        """Return the dual problem of `batch`, and a feasible initial β of shape (n_variables,)."""
        raise NotImplementedError

    def compute_intercepts(self, solution: DualSolution) -> np.ndarray:
        """Return each problem's intercept, before division by its margin."""
        return solution.multipliers.mean(axis=1)

    def compute_margins(self, solution: DualSolution) -> np.ndarray:
        """Return the divisor of each problem's coefficients and intercept."""
        return np.ones(len(solution.multipliers))


@dataclass(frozen=True)
class CClassification(Formulation):
    """Maximize yᵀβ − ½βᵀKβ, with β = yα, 0 ≤ α ≤ C and Σβ = 0."""

    C: float

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        y = batch.y
        signed_bounds = y * _compute_upper_bounds(self.C, batch.weight)
        lower, upper = np.minimum(signed_bounds, 0), np.maximum(signed_bounds, 0)
        constraint_values = np.zeros((len(batch.offsets) - 1, 1))
        problem = DualProblem(batch.row_indices, batch.offsets, y, lower, upper, constraint_values)
        return problem, np.zeros(len(y))


@dataclass(frozen=True)
class NuClassification(Formulation):
    """Maximize −½βᵀKβ, with β = yα, 0 ≤ α ≤ 1, and Σα = νn/2 in each class."""

    nu: float

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        y, weight = batch.y, batch.weight
        problem_count = len(batch.offsets) - 1
        # Problem p has the constraints 2p, for its first class, and 2p + 1, for its second.
        constraint_indices = 2 * np.repeat(np.arange(problem_count), np.diff(batch.offsets)) + (
            y < 0
        )
        class_weights = np.bincount(constraint_indices, weight, 2 * problem_count).reshape(-1, 2)
        # The estimator has validated ν on all rows, but it may be infeasible in a calibration fold.
        alpha_sums = np.minimum(self.nu * class_weights.mean(axis=1), class_weights.min(axis=1))
        # Adding the weight of the preceding classes lets one cumulative sum serve all of them.
        preceding_weights = (np.cumsum(class_weights) - class_weights.ravel())[constraint_indices]
        totals = preceding_weights + alpha_sums[constraint_indices // 2]
        problem = DualProblem(
            row_indices=batch.row_indices,
            offsets=batch.offsets,
            linear=0 * y,
            lower=np.minimum(y * weight, 0),
            upper=np.maximum(y * weight, 0),
            constraint_values=np.outer(alpha_sums, [1, -1]),
            structure=ProblemStructure(constraint_count=2),
        )
        return problem, y * initialize_feasible_beta(weight, totals)

    def compute_margins(self, solution: DualSolution) -> np.ndarray:
        """Return ρ: the absolute unscaled decision value of each problem's free support vectors."""
        return np.abs(solution.multipliers[:, 1] - solution.multipliers[:, 0]) / 2


class Regression(Formulation):
    """A formulation whose linear term is the target, with coefficients of at most C·weight."""

    C: float

    @property
    def tube_quantile(self) -> float:
        """A fraction f such that the ε-tube lies between the residuals' quantiles f and 1 − f."""
        raise NotImplementedError

    @property
    def fixed_epsilon(self) -> float:
        """The half-width of the ε-tube, or 0 if the solver determines it."""
        return 0.0


@dataclass(frozen=True)
class EpsilonRegression(Regression):
    """Maximize yᵀβ − ε‖β‖₁ − ½βᵀKβ, with −C ≤ β ≤ C and Σβ = 0."""

    C: float
    epsilon: float

    @property
    def tube_quantile(self) -> float:
        return 0.5

    @property
    def fixed_epsilon(self) -> float:
        return self.epsilon

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        upper = _compute_upper_bounds(self.C, batch.weight)
        problem = DualProblem(
            row_indices=batch.row_indices,
            offsets=batch.offsets,
            linear=batch.y,
            lower=-upper,
            upper=upper,
            constraint_values=np.zeros((1, 1)),
            structure=ProblemStructure(l1_penalty=self.epsilon),
        )
        return problem, np.zeros(len(batch.y))


@dataclass(frozen=True)
class NuRegression(Regression):
    """Maximize yᵀβ − ½βᵀKβ, with β = α − α*, both in [0, C], and Σα = Σα* = Cνn/2."""

    C: float
    nu: float

    @property
    def tube_quantile(self) -> float:
        return self.nu / 2

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        upper_bounds, zeros = _compute_upper_bounds(self.C, batch.weight), np.zeros(len(batch.y))
        total = self.nu * upper_bounds.sum() / 2
        initial_alpha = initialize_feasible_beta(upper_bounds, total)
        problem = DualProblem(
            row_indices=np.tile(batch.row_indices, 2),
            offsets=2 * batch.offsets,
            linear=np.tile(batch.y, 2),
            lower=np.append(zeros, -upper_bounds),
            upper=np.append(upper_bounds, zeros),
            constraint_values=np.array([[total, -total]]),
            structure=ProblemStructure(constraint_count=2),
        )
        return problem, np.append(initial_alpha, -initial_alpha)


@dataclass(frozen=True)
class QuantileRegression(Regression):
    """Maximize yᵀβ − ½βᵀKβ, with C(τ − 1) ≤ β ≤ Cτ and Σβ = 0, where τ is `quantile`.

    This is the dual of the pinball loss (Takeuchi et al., 2006).
    """

    C: float
    quantile: float

    @property
    def tube_quantile(self) -> float:
        return min(self.quantile, 1 - self.quantile)

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        bounds = _compute_upper_bounds(self.C, batch.weight)
        lower, upper = (self.quantile - 1) * bounds, self.quantile * bounds
        problem = DualProblem(
            batch.row_indices, batch.offsets, batch.y, lower, upper, np.zeros((1, 1))
        )
        return problem, np.zeros(len(batch.y))


@dataclass(frozen=True)
class OneClass(Formulation):
    """Maximize −½βᵀKβ, with 0 ≤ β ≤ 1 and Σβ = νn."""

    nu: float
    sums_to_zero = False

    def build_dual_problem(self, batch: TrainingBatch) -> tuple[DualProblem, np.ndarray]:
        weight, zeros = batch.weight, np.zeros(len(batch.y))
        total = self.nu * weight.sum()
        problem = DualProblem(
            batch.row_indices, batch.offsets, zeros, zeros, weight, np.array([[total]])
        )
        return problem, initialize_feasible_beta(weight, total)


def _compute_upper_bounds(C: float, weight: np.ndarray) -> np.ndarray:
    """Return C·weight. A held-out row has weight 0, and its bound is 0 even if C is infinite."""
    return np.multiply(C, weight, out=np.zeros(len(weight)), where=weight > 0)


def initialize_feasible_beta(upper_bounds: np.ndarray, total: float | np.ndarray) -> np.ndarray:
    """Return β in [0, `upper_bounds`] with Σβ = `total`, by greedily filling from the first."""
    return np.clip(total - (np.cumsum(upper_bounds) - upper_bounds), 0, upper_bounds)
