"""Construction of the search's cross-validation folds, and their stratified subsamples."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from stackcade.inputs.partitions import Rows
from stackcade.svm.search.targets import TargetProfile

_DEFAULT_FOLD_COUNT = 5
# A sample contains at least this many rows of each class, if its fold does.
_MIN_ROWS_PER_CLASS = 5


@dataclass(frozen=True)
class SearchFold:
    """One fold's row indices, ordered so that every prefix is a stratified sample."""

    split_index: int  # The fold's index among the splits of `cv`.
    train_indices: np.ndarray
    validation_indices: np.ndarray
    min_train_size: int  # A shorter prefix would have too few rows of some class.
    is_scorable: np.ndarray  # Mask of the training rows that may be scored if not sampled.

    def subsample_rows(self, train_size: int, validation_size: int) -> SearchFold:
        """Return the fold reduced to these sizes. Unsampled training rows may be scored."""
        row_count = max(train_size, self.min_train_size)
        spare_indices = self.train_indices[row_count:][self.is_scorable[row_count:]]
        return replace(
            self,
            train_indices=self.train_indices[:row_count],
            validation_indices=np.append(self.validation_indices, spare_indices)[:validation_size],
            is_scorable=self.is_scorable[:row_count],
        )


def build_search_folds(
    cv: Any,
    groups: Any,
    original_rows: Rows,
    rows: Rows,
    profile: TargetProfile,
    is_classification: bool,
    rng: np.random.Generator,
) -> list[SearchFold]:
    """Return the folds of `rows`, in descending order of training size.

    `rows` is the subset of `original_rows` with nonzero weight. A fold is omitted if it has no
    validation rows, no training rows, or a single training class.
    """
    strata = profile.strata
    if groups is not None and len(groups) != len(original_rows):
        raise ValueError(f"groups has {len(groups)} entries, but X has {len(original_rows)} rows.")
    is_fold_count = cv is None or isinstance(cv, Integral)
    if is_shuffled := is_fold_count and groups is None:
        splits = _build_stratified_splits(strata, cv or _DEFAULT_FOLD_COUNT, rng)
    elif is_fold_count:
        splits = _build_group_splits(np.asarray(groups)[rows.index], cv or _DEFAULT_FOLD_COUNT, rng)
    else:
        inverse_index = np.full(len(original_rows), -1)
        inverse_index[rows.index] = np.arange(len(rows))
        cv_splits = check_cv(cv).split(original_rows.X, original_rows.y, groups)
        splits = [
            [(mapped := inverse_index[indices])[mapped >= 0] for indices in split]
            for split in cv_splits
        ]

    folds = []
    for split_index, (train, validation) in enumerate(splits):
        validation = validation[~profile.is_outlier[validation]]
        if len(validation) and len(train) and (not is_classification or np.ptp(strata[train])):
            min_train_size = np.minimum(np.bincount(strata[train]), _MIN_ROWS_PER_CLASS).sum()
            train, validation = (
                _order_for_stratified_sampling(indices, strata, rng)
                for indices in (train, validation)
            )
            # Only in a random split can training rows also serve as validation rows.
            is_scorable = is_shuffled & ~profile.is_outlier[train]
            folds.append(
                SearchFold(split_index, train, validation, int(min_train_size), is_scorable)
            )
    if not folds and not is_shuffled:
        raise ValueError(
            "cv produced no fold with both validation rows and training rows"
            + (" from two classes." if is_classification else ".")
        )
    return sorted(folds, key=lambda fold: -len(fold.train_indices))


def _build_stratified_splits(strata: np.ndarray, fold_count: int, rng: np.random.Generator) -> list:
    """Assign shuffled rows to folds round-robin by stratum. A stratum may have a single row."""
    order = _shuffle_within_strata(strata, rng)
    fold_indices = np.arange(len(order)) % fold_count
    return [
        (order[fold_indices != i], order[fold_indices == i])
        for i in range(min(fold_count, len(order)))
    ]


def _build_group_splits(groups: np.ndarray, fold_count: int, rng: np.random.Generator) -> list:
    if (group_count := len(np.unique(groups))) < 2:
        raise ValueError("groups must contain at least two groups, so that one can be held out.")
    seed = int(rng.integers(2**31))
    splitter = GroupKFold(min(fold_count, group_count), shuffle=True, random_state=seed)
    return list(splitter.split(groups, groups=groups))


def _shuffle_within_strata(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def _order_for_stratified_sampling(
    indices: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Shuffle `indices` so that every prefix is stratified, with each stratum's minimum first."""
    indices = indices[_shuffle_within_strata(strata[indices], rng)]
    row_strata = strata[indices]
    rank = np.arange(len(indices)) - np.searchsorted(row_strata, row_strata)
    quantile = np.where(rank < _MIN_ROWS_PER_CLASS, 0, rank / np.bincount(row_strata)[row_strata])
    return indices[np.argsort(quantile, kind="stable")]
