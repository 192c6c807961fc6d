"""A fitted SVM, in LIBSVM's layout, and its predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils.extmath import row_norms

from stackcade.inputs.partitions import Matrix, stack_rows
from stackcade.jit.decorators import jit_no_alloc
from stackcade.parallel.thread_pool import parallel_map
from stackcade.stored import register_component
from stackcade.svm.backends.cpu.feature_transform import is_low_dimensional_rbf
from stackcade.svm.coupling import couple_pairwise_probabilities
from stackcade.svm.decision_function import (
    KernelDecisionFunction,
    LinearDecisionFunction,
    ManyOutputDecisionFunction,
    TruncatedDecisionFunction,
)
from stackcade.svm.kernels import KernelSpec, compute_inverse_lengths
from stackcade.svm.one_vs_one import get_class_pairs, get_pair_indices_by_class
from stackcade.svm.solver.precision_modes import PrecisionMode

# Rows are predicted in chunks of about this many entries, whose row count is a multiple of the
# width of a packed panel.
_ENTRIES_PER_CHUNK, _CHUNK_ROW_MULTIPLE, _MAX_CHUNK_ROWS = 2**18, 64, 4096
# In a larger chunk, the k-d leaves have smaller bounding boxes, so more terms can be truncated.
_TRUNCATED_CHUNK_FACTOR = 16
# With fewer vectors or more rows of coefficients, testing whether truncation is faster costs more
# than it saves.
_MIN_TRUNCATION_VECTORS, MAX_TRUNCATION_COEF_ROWS = 2000, 15
# The limit on a chunk's decision values. It takes precedence over `_CHUNK_ROW_MULTIPLE`.
_MAX_ENTRIES_PER_CHUNK = 2**21
# A linear model's primal weights are not computed if they would have this many times the model's
# entries, and if summing over its support vectors has at most this error.
_MAX_WEIGHTS_TO_MODEL_RATIO, _MAX_CANCELLATION_ERROR = 4, 1e-8


@jit_no_alloc
def _accumulate_votes(
    decisions: np.ndarray,
    pairs: np.ndarray,
    tie_to_first: bool,
    votes: np.ndarray,
    decision_sums: np.ndarray,
) -> None:
    """Add each pair's vote and decision value to its classes' totals, of (n_classes, n_rows)."""
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        for row in range(decisions.shape[1]):
            decision = decisions[pair, row]
            first_wins = (decision > 0) | (tie_to_first & (decision == 0))
            votes[first, row] += first_wins
            votes[second, row] += not first_wins
            decision_sums[first, row] += decision
            decision_sums[second, row] -= decision


@register_component("svm model")
@dataclass(frozen=True)
class SVMModel:
    """A fitted SVM. A one-vs-one classifier has one output per pair of classes.

    Other models have one group of vectors, and a row of `coef` for each output. With more than
    `MAX_TRUNCATION_COEF_ROWS` outputs, `coef` may be sparse.

    A pair with no training rows of one of its classes has no coefficients, and an intercept of ±1.
    With a precomputed kernel, each vector is a sparse indicator of its column in the kernel matrix.
    """

    kernel: KernelSpec
    vectors: Matrix  # (n_vectors, n_features) support vectors, sorted by class
    n_support: np.ndarray  # (n_classes,), or (1,)
    coef: Matrix  # (n_classes − 1, n_vectors), or (n_outputs, n_vectors)
    intercept: np.ndarray  # (n_outputs,)
    arithmetic: PrecisionMode  # The lowest precision mode in which predictions are accurate.
    sigmoids: np.ndarray | None  # (2, n_outputs) Platt scaling parameters A and B

    @property
    def parameter_count(self) -> int:
        return self.vectors.size + self.coef.size + self.intercept.size

    @property
    def flops_per_row(self) -> int:
        return 2 * self.parameter_count + 20 * self.coef.shape[1]

    @property
    def output_coef(self) -> sp.coo_array:
        """The dual coefficients β, of shape (n_outputs, n_vectors)."""
        if (n_classes := len(self.n_support)) <= 2:
            return sp.coo_array(self.coef)
        coef_rows, vector_indices = self.coef.nonzero()
        labels = np.repeat(range(n_classes), self.n_support)[vector_indices]
        pair_indices = get_pair_indices_by_class(n_classes)[labels, coef_rows]
        shape = len(self.intercept), self.coef.shape[1]
        values = self.coef[coef_rows, vector_indices]
        return sp.coo_array((values, (pair_indices, vector_indices)), shape)

    @cached_property
    def primal_weights(self) -> Matrix:
        """The weights w = Σ βᵢvᵢ, of shape (n_outputs, n_features), if the kernel has them."""
        coef = self.output_coef
        if self.kernel.normalizes_rows:
            coef = coef * compute_inverse_lengths(self.vectors)
        return coef.tocsr() @ self.vectors

    def estimate_cancellation_error(self) -> float:
        """Bound the float64 error of Σ βᵢ(vᵢ·x), for x as far from the origin as the vectors."""
        norms = row_norms(self.vectors)
        if self.kernel.normalizes_rows:
            norms = np.ones(len(norms))
        return 2.0**-53 * (abs(self.output_coef) @ norms).max() * norms.max()

    def compute_linear_scores(self, x: np.ndarray) -> np.ndarray:
        """Return each output's w·x for one row, with the same rounding of w as in predictions."""
        if self._uses_primal_weights():
            return self.primal_weights @ x
        return self.output_coef.tocsr() @ (self.vectors @ x)

    def compute_values(self, X: Matrix) -> np.ndarray:
        """Return the decision values of a regression or one-class model, of shape (n_rows,)."""
        return self.map_decisions(X, lambda decisions, _: decisions[0])

    def compute_pairwise_decisions(self, X: Matrix) -> np.ndarray:
        """Return one-vs-one decision values of shape (n_rows, n_pairs)."""
        return self.map_decisions(X, lambda decisions, _: decisions.T)

    def predict_class_indices(self, X: Matrix) -> np.ndarray:
        """Return the index of each row's class with most votes. The lowest index wins a tie."""
        return self.map_decisions(
            X, lambda decisions, _: self._count_votes(decisions, False)[0].argmax(axis=0)
        )

    def compute_ovr_scores(self, X: Matrix) -> np.ndarray:
        """Return scikit-learn's one-vs-rest scores: votes, with decision sums that break ties."""

        def compute_scores(decisions: np.ndarray, _: slice) -> np.ndarray:
            if len(decisions) == 1:
                return -decisions[0]
            votes, decision_sums = self._count_votes(decisions, True)
            return (votes + decision_sums / (3 * (np.abs(decision_sums) + 1))).T

        return self.map_decisions(X, compute_scores)

    def compute_probabilities(self, X: Matrix) -> np.ndarray:
        """Return class probabilities of shape (n_rows, n_classes)."""
        if (sigmoids := self.sigmoids) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self.map_decisions(
            X,
            lambda decisions, _: couple_pairwise_probabilities(
                decisions, sigmoids, len(self.n_support)
            ),
        )

    def map_decisions(
        self, X: Matrix, function: Callable[[np.ndarray, slice], np.ndarray]
    ) -> np.ndarray:
        """Concatenate `function(decisions, chunk)` over chunks of X, which run in parallel.

        `chunk` is a slice of X's rows, and `decisions` has shape (n_outputs, n_chunk_rows).
        """
        decision_function = self._decision_function  # Built once here, not in each thread.
        chunk_rows = self._compute_chunk_row_count()
        chunks = [slice(start, start + chunk_rows) for start in range(0, X.shape[0], chunk_rows)]
        if len(chunks) == 1:
            return function(decision_function(X), chunks[0])
        return stack_rows(
            parallel_map(lambda chunk: function(decision_function(X[chunk]), chunk), chunks)
        )

    def _compute_chunk_row_count(self) -> int:
        output_count = len(self.intercept)
        entries_per_row = output_count + self.vectors.size // max(1, self.vectors.shape[0])
        panel_count = max(_ENTRIES_PER_CHUNK // entries_per_row // _CHUNK_ROW_MULTIPLE, 1)
        row_count = min(
            panel_count * _CHUNK_ROW_MULTIPLE,
            _MAX_CHUNK_ROWS,
            max(1, _MAX_ENTRIES_PER_CHUNK // output_count),
        )
        is_truncated = isinstance(self._decision_function, TruncatedDecisionFunction)
        return row_count * _TRUNCATED_CHUNK_FACTOR if is_truncated else row_count

    def _count_votes(self, decisions: np.ndarray, tie_to_first: bool) -> np.ndarray:
        """Return the votes and the sums of decision values, of shape (2, n_classes, n_rows).

        With `tie_to_first`, a decision value of 0 is a vote for the first class. That is the rule
        of scikit-learn's `decision_function`, but not of its `predict`.
        """
        n_classes = len(self.n_support)
        totals = np.zeros((2, n_classes, decisions.shape[1]))
        _accumulate_votes(decisions, get_class_pairs(n_classes), tie_to_first, totals[0], totals[1])
        return totals

    @cached_property
    def _decision_function(self) -> Callable[[Matrix], np.ndarray]:
        return self._build_decision_function()

    def _uses_primal_weights(self) -> bool:
        """Return whether predictions multiply X by `primal_weights`."""
        if self.kernel.is_precomputed or not self.coef.size:
            return True
        if not self.kernel.has_primal_weights:
            return False
        weight_count = len(self.intercept) * self.vectors.size / self.vectors.shape[0]
        max_count = max(_MAX_ENTRIES_PER_CHUNK, _MAX_WEIGHTS_TO_MODEL_RATIO * self.parameter_count)
        return (
            weight_count <= max_count
            or self.estimate_cancellation_error() > _MAX_CANCELLATION_ERROR
        )

    def _build_decision_function(self) -> Callable[[Matrix], np.ndarray]:
        """Return the fastest applicable function from X to decisions of (n_outputs, n_rows)."""
        if self._uses_primal_weights():
            return LinearDecisionFunction(
                self.primal_weights, self.intercept, self.kernel.normalizes_rows
            )
        coef = self.output_coef
        arguments = self.kernel, self.vectors, coef, self.intercept, self.arithmetic
        has_many_outputs = _CHUNK_ROW_MULTIPLE * len(self.intercept) > _MAX_ENTRIES_PER_CHUNK
        if self.kernel.has_primal_weights or has_many_outputs:
            return ManyOutputDecisionFunction(*arguments)
        exact = KernelDecisionFunction(*arguments)
        should_try_truncation = (
            coef.shape[1] >= _MIN_TRUNCATION_VECTORS
            and self.coef.shape[0] <= MAX_TRUNCATION_COEF_ROWS
            and is_low_dimensional_rbf(self.kernel, self.vectors)
            and TruncatedDecisionFunction.may_be_faster(exact, self.vectors)
        )
        if not should_try_truncation:
            return exact
        output_indices = np.arange(len(self.intercept))[None]
        if len(self.n_support) > 1:
            output_indices = get_pair_indices_by_class(len(self.n_support))
        truncated = TruncatedDecisionFunction(
            exact, self.vectors, self.coef, self.n_support, output_indices, self.intercept
        )
        return truncated if truncated.is_faster else exact
