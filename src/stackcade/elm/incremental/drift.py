"""Detecting a change in the distribution of a stream's rows.

Each column's fraction of values beyond some reference quantiles is compared by a two-proportion
z-test. The test is distribution-free, so heavy tails and isolated outliers cause no false alarms.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stackcade.elm.incremental.reservoir import convert_matrix
from stackcade.inputs.partitions import Matrix
from stackcade.stored import register_component

_TAIL_FRACTIONS = np.array([0.03, 0.25, 0.5])
# With 500 rows on each side, this detects a doubled scale or a shift of half a standard deviation.
_Z_THRESHOLD = 5.0
# Only the densest columns are tested individually. The others are tested through row statistics.
_MAX_TESTED_COLUMNS, _MIN_NONZERO_FRACTION = 256, 0.05


@register_component("distribution profile")
@dataclass(frozen=True)
class DistributionProfile:
    """The quantiles of k per-row statistics over a reference window, for detecting drift.

    Attributes
    ----------
    tested_columns : the indices of the columns of X that are statistics themselves.
    known_columns : the indices of the columns that have a nonzero value in the reference.
    quantiles : shape (2, len(_TAIL_FRACTIONS), k). The lower and the upper quantiles.
    fractions : the same shape. The fraction of reference rows strictly beyond each quantile.
    row_count : the number of those rows.
    """

    tested_columns: np.ndarray
    known_columns: np.ndarray
    quantiles: np.ndarray
    fractions: np.ndarray
    row_count: int

    @classmethod
    def from_rows(cls, X: Matrix, responses: np.ndarray) -> Self:
        """Profile X, shape (n, d), and `responses`, shape (n, m). A classifier has m = 0."""
        # The columns are selected on a third of the rows and profiled on the others, which then
        # have as many values in unknown columns as later rows will.
        is_selection_row = np.random.default_rng(0).permutation(X.shape[0]) % 3 == 2
        counts = np.ravel((X[is_selection_row] != 0).sum(axis=0))
        frequent = np.flatnonzero(counts >= _MIN_NONZERO_FRACTION * is_selection_row.sum())
        tested = frequent[np.argsort(-counts[frequent], kind="stable")[:_MAX_TESTED_COLUMNS]]
        columns = np.sort(tested), np.flatnonzero(counts)
        statistics = _compute_statistics(
            X[~is_selection_row], responses[~is_selection_row], *columns
        )
        ranks = (_TAIL_FRACTIONS * len(statistics)).astype(int)
        quantiles = np.sort(statistics, axis=0)[np.array([ranks, -1 - ranks])]
        return cls(*columns, quantiles, _measure_tails(statistics, quantiles), len(statistics))

    def differs_from(self, X: Matrix, responses: np.ndarray) -> bool:
        """Return whether `X` and `responses` differ in distribution from the reference window."""
        statistics = _compute_statistics(X, responses, self.tested_columns, self.known_columns)
        fractions, n, m = _measure_tails(statistics, self.quantiles), X.shape[0], self.row_count
        pooled = (n * fractions + m * self.fractions) / (n + m)
        variance = pooled * (1 - pooled) * (1 / n + 1 / m)
        return bool(((fractions - self.fractions) ** 2 > _Z_THRESHOLD**2 * variance).any())


def _compute_statistics(
    X: Matrix, responses: np.ndarray, tested_columns: np.ndarray, known_columns: np.ndarray
) -> np.ndarray:
    """Return the per-row statistics that the drift test uses, with shape (n, k).

    They are the `tested_columns` of `X`, the `responses`, the L1 norm of the other columns, and the
    number of nonzero values outside `known_columns`.
    """
    if len(tested_columns) == X.shape[1]:
        return np.column_stack(
            [convert_matrix(X, sparse=False), responses, np.zeros((X.shape[0], 2))]
        )
    is_untested, is_unknown = np.ones((2, X.shape[1]), bool)
    is_untested[tested_columns] = is_unknown[known_columns] = False
    with np.errstate(over="ignore"):
        norms = abs(X) @ is_untested.astype(float)
    unknown_counts = np.ravel((X[:, np.flatnonzero(is_unknown)] != 0).sum(axis=1))
    tested = convert_matrix(X[:, tested_columns], sparse=False)
    return np.column_stack([tested, responses, norms, unknown_counts])


def _measure_tails(statistics: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return the fractions of rows below `quantiles[0]` and above `quantiles[1]`."""
    tails = statistics < quantiles[0, :, None], statistics > quantiles[1, :, None]
    return np.array([tail.sum(axis=1, dtype=np.int16) for tail in tails]) / len(statistics)
