"""One-vs-one multiclass training: a binary problem for each pair of classes, as in LIBSVM.

In the coefficient layout, an array has shape (n_classes − 1, n_rows). Its columns are the training
rows, sorted by class. Entry [j, i] belongs to the pair of row i's class and the j-th other class.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from stackcade.inputs.partitions import split_indices_by_group
from stackcade.svm.formulations import Formulation, TrainingBatch
from stackcade.svm.solver.precision_modes import PrecisionMode, get_highest_precision
from stackcade.svm.solver.problem import DualProblem, DualSolution
from stackcade.svm.solver.solver import Solver

# The calibration folds' share of a fit's progress. Each has fewer rows and a looser tolerance.
_CALIBRATION_PROGRESS_SHARE = 0.7


@cache
def get_class_pairs(n_classes: int) -> np.ndarray:
    """Return the class pairs in LIBSVM's order, of shape (n_pairs, 2).

    A positive decision value is a vote for the first class of its pair.
    """
    return np.column_stack(np.triu_indices(n_classes, 1))


@cache
def get_pair_indices_by_class(n_classes: int) -> np.ndarray:
    """Return a table whose entry [c, j] is the index of the pair of c and the j-th other class."""
    pairs = get_class_pairs(n_classes)
    table = np.empty((n_classes, n_classes - 1), np.intp)
    table[pairs[:, 0], pairs[:, 1] - 1] = table[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
    return table


@dataclass
class PairwiseSolutions:
    """The dual solutions of all class pairs. A regression or one-class model counts as one pair."""

    coef: np.ndarray  # (n_classes − 1, n_rows), or (1, n_rows)
    intercept: np.ndarray  # (n_pairs,)
    margins: np.ndarray  # (n_pairs,) the divisors already applied to `coef` and `intercept`
    # (n_pairs, 2) as in `DualSolution`. Unlike gaps, they can be merged with those of further rows.
    kkt_residuals: np.ndarray
    iteration_counts: np.ndarray  # (n_pairs,)
    precisions: list[PrecisionMode]  # One per stored solution. Several threads append to it.

    @classmethod
    def from_class_counts(cls, class_counts: np.ndarray) -> PairwiseSolutions:
        """Return zero coefficients for classes with these row counts.

        If only one class of a pair has rows, the pair's intercept is a vote for that class.
        """
        intercept = (class_counts > 0)[get_class_pairs(len(class_counts))] @ [1.0, -1.0]
        pair_count = len(intercept)
        return cls(
            coef=np.zeros((len(class_counts) - 1, class_counts.sum())),
            intercept=intercept,
            margins=np.ones(pair_count),
            kkt_residuals=np.zeros((pair_count, 2)),
            iteration_counts=np.zeros(pair_count, np.int64),
            precisions=["float32"],
        )

    @property
    def precision(self) -> PrecisionMode:
        return get_highest_precision(*self.precisions)

    def store_solution(
        self,
        formulation: Formulation,
        solution: DualSolution,
        pair_indices: np.ndarray,
        coef_indices: tuple[np.ndarray, np.ndarray],
        beta: np.ndarray,
        offsets: np.ndarray,
    ) -> None:
        """Store the `solution` of some pairs, divided by their margins.

        `beta[offsets[i]:offsets[i + 1]]` belongs to `pair_indices[i]`. `coef_indices` gives the row
        and the column of `coef` for each entry of `beta`.
        """
        self.margins[pair_indices] = margins = formulation.compute_margins(solution)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.coef[coef_indices] = beta / _repeat_per_row(margins, offsets)
            self.intercept[pair_indices] = formulation.compute_intercepts(solution) / margins
        self.kkt_residuals[pair_indices] = solution.kkt_residuals
        self.iteration_counts[pair_indices] = solution.iteration_counts
        self.precisions.append(solution.precision)


def solve_single_output(
    solver: Solver, formulation: Formulation, batch: TrainingBatch
) -> PairwiseSolutions:
    """Solve a regression or one-class problem, whose layout is that of a single pair."""
    solution = solver.solve(*formulation.build_dual_problem(batch))
    row_count = len(batch.row_indices)
    beta = solution.beta.reshape(-1, row_count).sum(axis=0)
    solutions = PairwiseSolutions.from_class_counts(np.array([row_count, 0]))
    coef_indices = np.zeros(row_count, np.intp), np.arange(row_count)
    solutions.store_solution(
        formulation, solution, np.array([0]), coef_indices, beta, batch.offsets
    )
    return solutions


def has_both_classes(class_counts: np.ndarray) -> np.ndarray:
    """Return a mask of shape (n_pairs,) of the pairs in which both classes have rows."""
    return (class_counts > 0)[get_class_pairs(len(class_counts))].all(axis=1)


class OneVsOneProblems:
    """The binary problems of a training set.

    `y` holds each row's class index, and `row_indices` its row of the kernel matrix. `order` is the
    permutation that sorts the rows by class.
    """

    def __init__(
        self, y: np.ndarray, row_indices: np.ndarray, weight: np.ndarray, n_classes: int
    ) -> None:
        self.order = np.argsort(y, kind="stable")
        self.row_indices, self.weight = row_indices[self.order], weight[self.order]
        self.class_counts = np.bincount(y, minlength=n_classes)
        self.class_starts = np.cumsum(self.class_counts) - self.class_counts
        self.pairs = get_class_pairs(n_classes)

    def solve(
        self,
        solver: Solver,
        formulation: Formulation,
        initial_coef: np.ndarray | None,
        training_decisions: np.ndarray | None = None,
    ) -> PairwiseSolutions:
        """Solve all pairs, from `initial_coef` or else from the formulation's initial β.

        `initial_coef` is in the coefficient layout, but with its columns in the original row order.
        `training_decisions`, if given, receives the decision values in the coefficient layout.
        """
        solutions = PairwiseSolutions.from_class_counts(self.class_counts)
        pair_groups, pair_sizes = self._group_pairs(solver.max_batch_rows)

        def solve_batch(task_index: int, solver: Solver) -> None:
            pair_indices = pair_groups[task_index]
            batch, coef_rows, coef_columns = self._build_training_batch(pair_indices, self.weight)
            problem, initial_beta = formulation.build_dual_problem(batch)
            if initial_coef is not None:
                initial_beta = initial_coef[coef_rows, self.order[coef_columns]]
            log_prefix = f"pair {pair_indices[0] + 1} of {len(self.pairs)}, "
            solution = solver.solve(problem, initial_beta, log_prefix)
            solutions.store_solution(
                formulation,
                solution,
                pair_indices,
                (coef_rows, coef_columns),
                solution.beta,
                batch.offsets,
            )
            if training_decisions is not None:
                decisions = _compute_decisions(formulation, batch, problem, solution)
                training_decisions[coef_rows, coef_columns] = decisions

        progress_share = 1.0 if training_decisions is None else 1 - _CALIBRATION_PROGRESS_SHARE
        solver.run_concurrently(pair_sizes, solve_batch, progress_share)
        return solutions

    def compute_held_out_decisions(
        self,
        solver: Solver,
        formulation: Formulation,
        training_decisions: np.ndarray,
        fold_count: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return decision values from stratified cross-validation, in the coefficient layout.

        A held-out row stays in the problem with zero weight, so the gradient gives its decision.

        With a small C, the intercepts of the folds can differ by far more than the decision values
        within one fold. So each fold is shifted to match the mean of the final model's
        `training_decisions` on that fold's training rows. The only row of a class keeps its
        training decisions, because its fold has no model of that class.
        """
        labels = np.repeat(np.arange(len(self.class_counts)), self.class_counts)
        folds = np.empty(len(labels), np.intp)
        shuffled_within_class = np.lexsort((rng.random(len(labels)), labels))
        folds[shuffled_within_class] = np.arange(len(labels)) % fold_count
        # A pair that lacks a class is not solved. Its constant decisions give a flat sigmoid.
        decisions = np.zeros_like(training_decisions)
        pair_groups, pair_sizes = self._group_pairs(solver.max_batch_rows)

        def solve_batch(task_index: int, solver: Solver) -> None:
            pair_indices, fold = pair_groups[task_index // fold_count], task_index % fold_count
            weight = self.weight * (folds != fold)
            batch, coef_rows, coef_columns = self._build_training_batch(pair_indices, weight)
            problem, initial_beta = formulation.build_dual_problem(batch)
            log_prefix = f"fold {fold + 1} of pair {pair_indices[0] + 1} of {len(self.pairs)}, "
            solution = solver.solve(problem, initial_beta, log_prefix)
            fold_decisions = _compute_decisions(formulation, batch, problem, solution)
            is_held_out, starts = folds[coef_columns] == fold, batch.offsets[:-1]
            differences = np.where(
                is_held_out, 0, training_decisions[coef_rows, coef_columns] - fold_decisions
            )
            row_counts = np.maximum(np.add.reduceat(~is_held_out, starts), 1)
            shifts = np.add.reduceat(differences, starts) / row_counts
            fold_decisions += _repeat_per_row(shifts, batch.offsets)
            decisions[coef_rows[is_held_out], coef_columns[is_held_out]] = fold_decisions[
                is_held_out
            ]

        solver.run_concurrently(
            np.repeat(pair_sizes, fold_count), solve_batch, _CALIBRATION_PROGRESS_SHARE
        )
        is_only_row = self.class_counts[labels] == 1
        decisions[:, is_only_row] = training_decisions[:, is_only_row]
        return decisions

    def _group_pairs(self, max_rows: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Return the pair indices of each batch, and a row count by which to schedule it.

        A batch has one pair, or several on at most `max_rows` rows. Small classes are grouped in
        buckets, and a batch has the pairs within one bucket or between two.
        """
        solvable = has_both_classes(self.class_counts).nonzero()[0]
        row_count = len(self.row_indices)
        if not len(solvable):
            return [], np.full(0, row_count)
        if row_count <= max_rows or len(solvable) == 1:
            return [solvable], np.full(1, row_count)
        pairs = self.pairs[solvable]
        bucket_size = max(1, max_rows // 2)
        is_small = self.class_counts <= bucket_size // 2
        buckets = np.cumsum(self.class_counts * is_small) // bucket_size
        # Pairs of small classes share the key of their buckets. Others have a unique negative key.
        keys = np.where(is_small[pairs].all(axis=1), buckets[pairs] @ [row_count, 1], -1 - solvable)
        keys, group_indices = np.unique(keys, return_inverse=True)
        row_counts = np.zeros(len(keys), np.intp)
        row_counts[group_indices] = self.class_counts[pairs].sum(axis=1)
        return split_indices_by_group(solvable, group_indices, len(keys)), row_counts

    def _build_training_batch(
        self, pair_indices: np.ndarray, weight: np.ndarray
    ) -> tuple[TrainingBatch, np.ndarray, np.ndarray]:
        """Return the batch of some pairs, and each variable's coefficient row and column."""
        pairs = self.pairs[pair_indices]
        classes, coef_rows = pairs.ravel(), (pairs[:, ::-1] - [1, 0]).ravel()
        lengths = self.class_counts[classes]
        ends = np.append(0, np.cumsum(lengths))
        coef_columns = np.arange(ends[-1]) + np.repeat(
            self.class_starts[classes] - ends[:-1], lengths
        )
        y = np.repeat(np.where(classes <= coef_rows, 1.0, -1.0), lengths)
        batch = TrainingBatch(
            self.row_indices[coef_columns], ends[::2].copy(), y, weight[coef_columns]
        )
        return batch, np.repeat(coef_rows, lengths), coef_columns


def _compute_decisions(
    formulation: Formulation, batch: TrainingBatch, problem: DualProblem, solution: DualSolution
) -> np.ndarray:
    """Return each row's decision value from the gradient, or 0 if its problem's margin is 0."""
    decisions = problem.linear - solution.gradient
    decisions += _repeat_per_row(formulation.compute_intercepts(solution), batch.offsets)
    margins = formulation.compute_margins(solution)
    return decisions / _repeat_per_row(np.where(margins > 0, margins, np.inf), batch.offsets)


def _repeat_per_row(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return one value per problem, repeated or broadcastable over that problem's rows."""
    return values if len(values) == 1 else np.repeat(values, np.diff(offsets))
