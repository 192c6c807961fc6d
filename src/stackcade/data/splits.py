"""Train/test splits and validation folds. Scaling is fitted on the training rows only."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from stackcade.data.dataset import Dataset, DatasetProvenance, ScalingMethod, SplitConfig
from stackcade.tables.encoder import TableEncoder
from stackcade.tables.scaler_selection import select_encoder

# Pairs of training and validation indices, each ordered so that any prefix is a random sample.
Folds = list[tuple[np.ndarray, np.ndarray]]

VALIDATION_FRACTION = 0.25
# Folds are added until they contain this many validation rows in total, up to MAX_FOLD_COUNT.
TARGET_VALIDATION_ROW_COUNT = 2000
MAX_FOLD_COUNT = 4
# A chronological split ends at a random time, after at least this fraction of the rows.
MIN_TIME_SPLIT_END_FRACTION = 0.6


@dataclass(frozen=True, eq=False)
class Split:
    """The training and test data of one trial. `train_rows` and `test_rows` index the data set.

    For a user's table, `encoder` is the fitted encoder and `folds` index the training rows.
    """

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    train_rows: np.ndarray
    test_rows: np.ndarray
    encoder: TableEncoder | None = None
    folds: Folds | None = None
    test_groups: np.ndarray | None = None


def split(dataset: Dataset, size: int | None, seed: int) -> Split:
    """Split and scale a sample of `size` rows, or all rows if `size` is None.

    The training set has the data set's training fraction of `size` rows, for example 4,500 of 5,000
    for Covertype. All sizes of one `seed` have the same test rows, and a larger training set
    contains the smaller ones. A DataFrame is encoded numerically, by an encoder fitted on the
    training rows only.
    """
    row_count, config = len(dataset.y), dataset.plan
    size = row_count if size is None else size
    if not 0 < size <= row_count:
        raise ValueError(f"Invalid size={size:,}: {dataset.origin.name} has {row_count:,} rows.")
    if config.official_test_rows and size == row_count and config.max_test_rows is None:
        seed = 0  # The split is deterministic, so all seeds can share one cached copy.
    return _build_cached_split(dataset, size, seed)


@lru_cache(maxsize=1)
def _build_cached_split(dataset: Dataset, size: int, seed: int) -> Split:
    X, y = dataset.X, dataset.y
    train_indices, test_indices = _sample_split_indices(dataset, size, seed)
    encoder, folds = None, None
    if isinstance(X, pd.DataFrame) and dataset.schema:
        encoder, folds = _build_cached_encoder_and_folds(dataset, size, seed)
        X_train, X_test = (
            encoder.encode_values(X.iloc[train_indices]),
            encoder.encode_values(X.iloc[test_indices]),
        )
    elif isinstance(X, pd.DataFrame):
        encoder = TableEncoder().fit(X.iloc[train_indices])
        X_train, X_test = (
            encoder.transform(X.iloc[train_indices]),
            encoder.transform(X.iloc[test_indices]),
        )
    else:
        X_train, X_test = _scale_features(X[train_indices], X[test_indices], dataset.plan.scaling)
    test_groups = None if dataset.groups is None else dataset.groups[test_indices]
    return Split(
        X_train,
        y[train_indices],
        X_test,
        y[test_indices],
        train_indices,
        test_indices,
        encoder,
        folds,
        test_groups,
    )


def _sample_split_indices(dataset: Dataset, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    train_indices, test_indices = compute_split_indices(dataset, seed)
    train_indices = np.sort(train_indices[: round(len(train_indices) * size / len(dataset.y))])
    test_indices = np.sort(test_indices[: dataset.plan.max_test_rows])
    if not (len(train_indices) and len(test_indices)):
        raise ValueError(f"{dataset.origin.name} has too few rows or groups to split.")
    return train_indices, test_indices


@lru_cache(maxsize=8)  # Successive methods request the same few splits.
def _build_cached_encoder_and_folds(
    dataset: Dataset, size: int, seed: int
) -> tuple[TableEncoder, Folds]:
    return build_encoder_and_folds(dataset, _sample_split_indices(dataset, size, seed)[0])


def build_encoder_and_folds(
    dataset: Dataset, row_indices: np.ndarray
) -> tuple[TableEncoder, Folds]:
    """Return the fitted encoder and validation folds for training on `row_indices` of a table."""
    assert dataset.schema
    y, groups = (
        dataset.y[row_indices],
        None if dataset.groups is None else dataset.groups[row_indices],
    )
    folds = build_validation_folds(y, dataset.plan, groups)
    values = pd.DataFrame(dataset.X).iloc[row_indices]
    return select_encoder(values, y, dataset.schema, limit_folds(folds)), folds


def build_validation_folds(
    y: np.ndarray, config: SplitConfig, groups: np.ndarray | None = None
) -> Folds:
    """Return validation folds of `y`, split by the same method as `config` splits the test set.

    Hyperparameters are thus selected under the conditions of the test. `config.stratify` implies
    classification: each fold then trains on at least two classes, and validates only on classes
    that it trains on. The list is empty if there are too few rows or groups.
    """
    config = replace(config, official_test_rows=0, test_share=VALIDATION_FRACTION)
    dataset = Dataset(DatasetProvenance("training rows"), y=y, plan=config, groups=groups)
    folds = []
    fold_count = math.ceil(TARGET_VALIDATION_ROW_COUNT / (VALIDATION_FRACTION * len(y)))
    for seed in range(min(MAX_FOLD_COUNT, fold_count)):
        train_indices, validation_indices = compute_split_indices(dataset, seed)
        training_labels = pd.unique(y[train_indices])
        if config.stratify:
            validation_indices = validation_indices[
                pd.Series(y[validation_indices]).isin(training_labels)
            ]
        if len(training_labels) > 1 and len(validation_indices) > 1:
            folds.append((train_indices, validation_indices))
    return folds


def limit_folds(folds: Folds) -> Folds:
    """Return the first of `folds`, or the first two if their validation sets are small.

    That suffices to compare a few candidates by a smooth loss.
    """
    return folds[: 2 if folds and len(folds[0][1]) < TARGET_VALIDATION_ROW_COUNT / 4 else 1]


def compute_split_indices(dataset: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all training and all test indices, ordered so that any prefix is a random sample."""
    config, row_count = dataset.plan, len(dataset.y)
    rng = np.random.RandomState(seed)  # Its sequence is stable across NumPy versions.
    order = (
        _compute_stratified_permutation(dataset.y, rng)
        if config.stratify
        else rng.permutation(row_count)
    )
    test_row_count = math.ceil(config.test_share * row_count)
    if config.official_test_rows:
        is_test = order >= row_count - config.official_test_rows
    elif dataset.groups is not None and config.chronological:
        end_fraction = rng.uniform(MIN_TIME_SPLIT_END_FRACTION, 1) if seed else 1
        order = order[
            ~_compute_latest_rows_mask(
                dataset.groups[order], 1 - end_fraction, min_selected=0, min_remaining=2
            )
        ]
        is_test = _compute_latest_rows_mask(
            dataset.groups[order], config.test_share, min_selected=1, min_remaining=1
        )
    elif dataset.groups is not None:
        is_test = _compute_group_holdout_mask(dataset.groups, test_row_count, rng)[order]
    else:
        is_test = np.arange(row_count) >= row_count - test_row_count
    return order[~is_test], order[is_test]


def _compute_stratified_permutation(y: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Return a permutation that spreads each class evenly, and starts with one row per class."""
    order = rng.permutation(len(y))
    by_class = pd.Series(order).groupby(y[order])
    rank = by_class.cumcount().to_numpy()
    position = (rank + rng.uniform(size=len(y))) / by_class.transform("size").to_numpy()
    return order[np.argsort(np.where(rank == 0, 0, position), kind="stable")]


def _compute_group_holdout_mask(
    groups: np.ndarray, test_row_count: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return a row mask of randomly chosen groups whose size is closest to `test_row_count`."""
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    group_order = rng.permutation(len(group_sizes))
    group_count = 1 + np.abs(np.cumsum(group_sizes[group_order]) - test_row_count).argmin()
    return np.isin(group_indices, group_order[: min(group_count, len(group_sizes) - 1)])


def _compute_latest_rows_mask(
    times: np.ndarray, fraction: float, min_selected: int, min_remaining: int
) -> np.ndarray:
    """Return a mask of the rows with the latest `times`, as close as possible to `fraction`.

    If there are enough distinct times, at least `min_selected` of them are selected and at least
    `min_remaining` are not.
    """
    unique_times, row_counts = np.unique(times, return_counts=True)
    trailing_row_counts = np.r_[0, np.cumsum(row_counts[::-1])]
    closest_count = np.abs(trailing_row_counts - fraction * len(times)).argmin()
    time_count = min(max(closest_count, min_selected), len(unique_times) - min_remaining)
    return times >= unique_times[-time_count] if time_count > 0 else np.zeros(len(times), bool)


def _scale_features(
    X_train: np.ndarray, X_test: np.ndarray, scaling: ScalingMethod
) -> tuple[np.ndarray, np.ndarray]:
    """Scale `X_train` and `X_test` by the statistics of `X_train`, without clipping.

    A constant column is only shifted.
    """
    X_train, X_test = X_train.astype(np.float64), X_test.astype(np.float64)
    if scaling == "none":
        return X_train, X_test
    minimum, maximum = X_train.min(axis=0), X_train.max(axis=0)
    if scaling == "standard":
        center, scale = X_train.mean(axis=0), X_train.std(axis=0)
    elif scaling == "symmetric":
        center, scale = (minimum + maximum) / 2, (maximum - minimum) / 2
    else:
        center, scale = minimum, maximum - minimum
    scale[minimum == maximum] = 1
    for X in (X_train, X_test):
        X -= center
        X /= scale
    return X_train, X_test
