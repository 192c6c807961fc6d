"""The sample of a Dask collection on which a search runs."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import PredefinedSplit

from stackcade.inputs.partitions import Rows
from stackcade.inputs.validation import (
    TrainingSet,
    concatenate_sample_rows,
    hash_to_unit_interval,
    validate_training_set,
)

# The expected size of the sample, in float64, is within both limits. `MAX_SAMPLE_ROWS` is the most
# for which the last stage of a search with five folds still fits 25,000 rows.
MAX_SAMPLE_ROWS, _MAX_SAMPLE_BYTES = 125_000, 500e6
# A rare class is sampled at a higher rate, so that it is expected to have `_MIN_ROWS_PER_CLASS`
# rows, or fewer if the classes would otherwise take over `_MAX_RARE_FRACTION` of the sample.
_MIN_ROWS_PER_CLASS, _MAX_RARE_FRACTION = 30, 0.5


def sample_dask_rows(
    model: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    cv: Any,
    rng: np.random.Generator,
    should_reweight: bool,
) -> tuple[Any, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Return random rows of `X`, `y`, `sample_weight` and `groups`, in memory and in order.

    The arguments are validated for `model`, and for the splitter `cv`. With `should_reweight`, the
    weights of a rare class are reduced in proportion to its higher sampling rate.
    """
    is_splitter = hasattr(cv, "get_n_splits") and not isinstance(cv, PredefinedSplit)
    if not (cv is None or isinstance(cv, Integral) or is_splitter):
        raise ValueError(
            "A search on a Dask collection uses a sample of the rows, so cv cannot list row "
            "indices. Pass a number of folds, or a splitter such as GroupKFold."
        )
    data = validate_training_set(
        model, X, y, sample_weight, use_libsvm_rules=True, apply_class_weight=False
    )
    max_row_count = min(MAX_SAMPLE_ROWS, _MAX_SAMPLE_BYTES / _estimate_row_bytes(data, X))
    rates = _compute_sampling_rates(data.class_sizes, max_row_count)
    select_rows = partial(_select_random_rows, rates, int(rng.integers(2**62)))
    rows = concatenate_sample_rows(data.partitions.gather_results(select_rows))
    if groups is not None:
        if len(groups := np.asarray(groups)) != data.original_row_count:
            raise ValueError(
                f"groups has {len(groups)} entries, but X has {data.original_row_count} rows."
            )
        groups = groups[rows.index]
    y = data.classes[rows.y] if is_classifier(model) else rows.y
    if should_reweight and np.ptp(rates):
        return rows.X, y, rows.weight * rates.min() / rates[rows.y], groups
    return rows.X, y, None if sample_weight is None else rows.weight, groups


def _estimate_row_bytes(data: TrainingSet, X: Any) -> float:
    """Return the mean size of a row of `X` in float64. A sparse value also has a 4-byte index."""
    if data.is_sparse:
        return data.nbytes / data.original_row_count * (8 + 4) / (X.dtype.itemsize + 4)
    return 8 * data.n_features


def _compute_sampling_rates(class_sizes: np.ndarray, max_row_count: float) -> np.ndarray:
    """Return each class's sampling rate, for an expected total of at most `max_row_count`."""
    if (rate := max_row_count / class_sizes.sum()) >= 1:
        return np.ones(len(class_sizes))
    min_count = min(_MIN_ROWS_PER_CLASS, _MAX_RARE_FRACTION * max_row_count / len(class_sizes))
    is_rare = (class_sizes > 0) & (rate * class_sizes < min_count)
    rare_counts = np.minimum(class_sizes[is_rare], min_count)
    common_rate = (max_row_count - rare_counts.sum()) / class_sizes[~is_rare].sum()
    rates = np.full(len(class_sizes), common_rate)
    rates[is_rare] = rare_counts / class_sizes[is_rare]
    return rates


def _select_random_rows(rates: np.ndarray, salt: int, rows: Rows) -> Rows:
    """Select each row with the probability that `rates` gives for its class, or for all rows."""
    row_rates = rates[rows.y] if len(rates) > 1 else rates[0]
    return rows[hash_to_unit_interval(rows.index, salt) < row_rates]
