"""Detection of duplicate rows, which must not count as independent observations."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from stackcade.elm.linalg.ridge import is_frequency_weight
from stackcade.elm.robust_scaling import subsample_rows
from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import hash_to_unit_interval
from stackcade.jit.decorators import jit_no_alloc, register_warmup
from stackcade.utils.arrays import as_readonly_array

# For a sparse matrix, the chance of equal rows is estimated on this many of the densest columns.
_MAX_COLLISION_TEST_COLUMNS = 64


def compute_row_hashes(X: Matrix) -> np.ndarray:
    """Hash each row of X to a uint64. Unlike a sum, the hash is sensitive to small columns."""
    if not sp.issparse(X):
        keys = np.empty(len(X), np.uint64)
        _hash_rows(
            as_readonly_array(X, np.float64).view(np.uint64),
            _compute_hash_multipliers(np.arange(X.shape[1])),
            keys,
        )
        return keys
    bits = X.data.astype(np.float64).view(np.uint64)
    sums = np.cumsum((bits ^ bits >> 32) * _compute_hash_multipliers(X.indices))
    return np.diff(np.append(np.uint64(0), sums)[X.indptr])


def _compute_hash_multipliers(columns: np.ndarray) -> np.ndarray:
    return (hash_to_unit_interval(columns, 1) * 2**53).astype(np.uint64) | 1


@jit_no_alloc
def _hash_rows(bits: np.ndarray, multipliers: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(bits)):
        key = np.uint64(0)
        for j in range(len(multipliers)):
            key += (bits[i, j] ^ bits[i, j] >> np.uint64(32)) * multipliers[j]
        keys[i] = key


def merge_duplicate_rows(sample: Rows, row_count: int) -> tuple[Rows, np.ndarray, float]:
    """Group `sample`, drawn at random from `row_count` rows, into independent observations.

    Equal rows, or a small integer weight, count as one duplicated observation. If the columns have
    so few distinct values that rows collide by chance, each repeat is a separate observation.

    Returns
    -------
    rows : one row per group, with the group's total weight in the sample.
    observation_weight : shape (len(rows),). The weight of one such observation in the full data.
    independent_fraction : the fraction of the data's weight that is not duplicated.
    """
    targets = sample.y.reshape(len(sample), -1)
    keys = compute_row_hashes(sample.X) * np.uint64(3) + compute_row_hashes(targets)
    has_frequency_weights = is_frequency_weight(sample.weight).all()
    if np.diff(np.sort(keys)).all() and not (has_frequency_weights and sample.weight.max() > 1):
        return sample, sample.weight, 1.0
    _, first_indices, group_indices, group_sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    if _can_rows_collide_by_chance(sample.X[first_indices]):
        return sample, np.ones(len(sample)) if has_frequency_weights else sample.weight, 1.0
    weight = np.bincount(group_indices, sample.weight)
    # Scale the number of duplicates in the sample to the full data.
    multiplicity = 1 + (group_sizes - 1) * (row_count - 1) / max(1, len(sample) - 1)
    independent_fraction = (
        (group_sizes if has_frequency_weights else weight) / multiplicity
    ).sum() / weight.sum()
    return (
        replace(sample[first_indices], weight=weight),
        weight * multiplicity / group_sizes,
        float(independent_fraction),
    )


def _can_rows_collide_by_chance(X: Matrix) -> bool:
    """Return whether equal rows are expected in `X` by chance, if its columns are independent."""
    subsample = subsample_rows(X)
    if sp.issparse(subsample):
        columns, entry_counts = np.unique(subsample.indices, return_counts=True)
        densest = np.argsort(-entry_counts, kind="stable")[:_MAX_COLLISION_TEST_COLUMNS]
        subsample = subsample[:, columns[densest]].toarray()
    n, d = subsample.shape
    sorted_columns = np.sort(subsample.T)
    starts = np.flatnonzero(
        np.column_stack([np.ones(d, bool), sorted_columns[:, 1:] != sorted_columns[:, :-1]])
    )
    run_lengths = np.diff(starts, append=n * d)
    tie_probability = np.bincount(starts // n, (run_lengths / n) ** 2, d)
    return bool(tie_probability.prod() * X.shape[0] ** 2 / 2 >= 1)


@register_warmup
def _warm_up_row_hashing() -> None:
    compute_row_hashes(np.eye(2))
