"""Validation and partitioning of the arguments of `fit` and `predict`, in memory or on Dask."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, check_random_state, check_X_y
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_non_negative, validate_data

from stackcade.inputs.partitions import DaskPartitions, Matrix, Partitions, Rows
from stackcade.parallel.scheduler import (
    broadcast_value,
    compute_tasks,
    create_task,
    is_dask_collection,
    persist_tasks,
)
from stackcade.utils.sklearn_compat import Interval

POSITIVE_INTEGER_CONSTRAINT = [Interval(Integral, 1, None, closed="left")]
# The estimators detect NaN and infinity during their own pass, and convert dtypes tile by tile.
_FEATURE_VALIDATION_OPTIONS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


def store_parameters(arguments: dict[str, Any]) -> None:
    """Store a constructor's `locals()` on its estimator unchanged, as scikit-learn requires."""
    parameters = {name: value for name, value in arguments.items() if name != "self"}
    vars(arguments["self"]).update(parameters)


def create_rng(random_state: Any) -> np.random.Generator:
    """Return a generator for one fit, from a `random_state` of None, an int or a RandomState."""
    if not isinstance(random_state, Integral):
        random_state = check_random_state(random_state).randint(2**31)
    return np.random.default_rng(random_state)


@dataclass(frozen=True)
class TrainingSet:
    """Validated training data. Its length is the number of rows with positive weight."""

    partitions: Partitions  # `Rows` of positive weight. A classifier's `y` indexes `classes`.
    original_partitions: Partitions  # All input rows, with their original labels.
    partition_sizes: np.ndarray  # The row count of each of `partitions`.
    classes: np.ndarray
    class_weight: np.ndarray  # (n_classes,) the factors that the estimator's `class_weight` gives.
    is_sparse: bool
    class_sizes: np.ndarray  # (n_classes,) the number of rows with positive weight.
    nbytes: int  # The size of `original_partitions`.
    original_row_count: int
    n_features: int
    # The result of `compute_statistics` on each of `original_partitions`.
    partition_statistics: tuple
    # `partitions` as validated, with placeholder features, if they can be read without X.
    target_partitions: Partitions | None

    def __len__(self) -> int:
        return int(self.partition_sizes.sum())

    def sample_feature_rows(self, size: int, rng: np.random.Generator) -> Matrix:
        """Return the X of `sample_rows`."""
        return self.sample_rows(size, rng).X

    def sample_rows(self, size: int, rng: np.random.Generator) -> Rows:
        """Return up to `size` random rows, with X in float64, regardless of the partitioning."""
        partitions = self.sample_partitions(size, rng)
        return concatenate_sample_rows(partitions.gather_results(lambda rows: rows))

    def sample_partitions(self, size: int, rng: np.random.Generator) -> Partitions:
        """Return the rows of `sample_rows` by partition, for `concatenate_sample_rows`."""
        partitions = self.partitions
        if len(self) > size:
            indices = np.sort(rng.choice(len(self), size, replace=False))
            offsets = np.cumsum(self.partition_sizes) - self.partition_sizes
            chunks = np.split(indices, np.searchsorted(indices, offsets[1:]))
            local_indices = [chunk - offset for chunk, offset in zip(chunks, offsets, strict=True)]
            partitions = partitions.map_partitions(Rows.__getitem__, local_indices)
        return partitions


def concatenate_sample_rows(chunks: Iterable[Rows]) -> Rows:
    """Concatenate the nonempty `chunks`, with X in float64, and C-contiguous if it is dense."""
    rows = Rows.concatenate_rows(*filter(len, chunks))
    X = rows.X.astype(float) if sp.issparse(rows.X) else np.ascontiguousarray(rows.X, float)
    return replace(rows, X=X)


def validate_training_set(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    classes: np.ndarray | None = None,
    reset: bool = True,
    use_libsvm_rules: bool = False,
    apply_class_weight: bool = True,
    compute_statistics: Callable[[Rows], Any] | None = None,
) -> TrainingSet:
    """Validate the arguments of `fit`, encode labels and fold class weights into row weights.

    `classes` defaults to the labels in `y`, and `reset` is as in scikit-learn's `validate_data`.
    `use_libsvm_rules` selects the rules of `sklearn.svm`: y is one column, a negative weight counts
    as zero, and "balanced" counts a class's rows instead of their weights. Without
    `apply_class_weight`, class weights are computed but not applied. `compute_statistics` is
    applied to each partition during validation, because a separate pass would read its file again.
    Without it, a dense Dask collection's features are not read here, and a later pass checks them.
    """
    has_labels = is_classifier(estimator)
    target_options = {
        "multi_output": not (has_labels or use_libsvm_rules),
        "y_numeric": not has_labels,
    }
    build_rows = partial(_build_weighted_rows, use_libsvm_rules)
    partitions: Partitions
    target_partitions, unread_row_bytes = None, 0
    if is_dask_collection(X):
        validate_data(estimator, get_column_metadata(X), y, skip_check_array=True, reset=reset)
        validate = partial(create_task, _validate_training_partition, target_options, build_rows)
        X_tasks, y_tasks, weight_tasks = zip(*align_partitions(X, y, sample_weight), strict=True)
        partitions = DaskPartitions(
            list(map(validate, X_tasks, y_tasks, weight_tasks, strict=True))
        )
        if not (compute_statistics or y is None or sp.issparse(X._meta)):
            y_tasks, weight_tasks = (
                _project_column(y, y_tasks),
                _project_column(sample_weight, weight_tasks),
            )
            target_partitions = DaskPartitions(
                list(map(partial(validate, None), y_tasks, weight_tasks, strict=True))
            )
            unread_row_bytes = estimator.n_features_in_ * np.asarray(X._meta).itemsize
    else:
        X, y = validate_data(
            estimator, X, y, reset=reset, **target_options, **_FEATURE_VALIDATION_OPTIONS
        )
        partitions = Partitions([build_rows(X, y, sample_weight)])

    summaries = (target_partitions or partitions).gather_results(
        partial(_summarize_partition, has_labels, compute_statistics or len)
    )
    lengths, byte_counts, label_sets, label_totals, statistics = zip(*summaries, strict=True)
    if not sum(lengths):
        raise ValueError("X has no rows.")
    # These arrays have one entry for each pair of a partition and a label that occurs in it.
    labels = np.concatenate([label_set for label_set in label_sets if len(label_set)])
    weights, positive_counts, row_counts = np.concatenate(label_totals, axis=1)
    partition_indices = np.repeat(np.arange(len(lengths)), list(map(len, label_sets)))

    classes = np.unique(labels if classes is None else classes)
    if has_labels:
        unknown = np.setdiff1d(labels, classes, assume_unique=not partitions.is_dask_backed)
        if len(unknown):
            raise ValueError(f"y has labels that are not in classes: {unknown.tolist()}.")
    codes = np.searchsorted(classes, labels)
    class_totals = np.bincount(codes, row_counts if use_libsvm_rules else weights, len(classes))
    class_weight = _compute_class_weights(estimator, classes, class_totals)
    factors = class_weight if apply_class_weight else np.ones(len(classes))
    retained_counts = positive_counts * (factors[codes] > 0)
    partition_sizes = np.bincount(partition_indices, retained_counts, len(lengths)).astype(int)
    class_sizes = np.bincount(codes, positive_counts, len(classes)) * (factors > 0)
    if reset and not partition_sizes.any():
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    if use_libsvm_rules and len(classes) > 1 and np.count_nonzero(class_sizes) == 1:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class."
        )
    row_offsets = (np.cumsum(lengths) - lengths).tolist()
    encode = partial(_encode_partition, classes if has_labels else None, factors)
    return TrainingSet(
        partitions=partitions.map_partitions(encode, row_offsets),
        original_partitions=partitions,
        partition_sizes=partition_sizes,
        classes=classes,
        class_weight=class_weight,
        is_sparse=sp.issparse(X._meta if is_dask_collection(X) else X),
        class_sizes=class_sizes,
        nbytes=sum(byte_counts) + sum(lengths) * unread_row_bytes,
        original_row_count=sum(lengths),
        n_features=estimator.n_features_in_,
        partition_statistics=statistics,
        target_partitions=target_partitions
        and target_partitions.map_partitions(encode, row_offsets),
    )


def validate_prediction_input(estimator: BaseEstimator, X: Any) -> Matrix:
    """Validate rows in memory against a fitted estimator."""
    is_supported_type = type(X) in (np.ndarray, sp.csr_array, sp.csr_matrix)
    is_float_matrix = is_supported_type and X.ndim == 2 and X.dtype.kind == "f" and X.shape[0] > 0
    can_skip_checks = is_float_matrix and not hasattr(estimator, "feature_names_in_")
    if can_skip_checks and X.shape[1] == getattr(estimator, "n_features_in_", None):
        return X  # `validate_data` would dominate the latency of predicting one row.
    return validate_data(estimator, X, reset=False, **_FEATURE_VALIDATION_OPTIONS)


def validate_dask_columns(estimator: BaseEstimator, X: Any) -> None:
    """Validate a Dask collection's columns against a fitted estimator."""
    validate_data(estimator, get_column_metadata(X), skip_check_array=True, reset=False)


def validate_partition_features(X: Any) -> Matrix:
    """Validate rows of a Dask collection, whose columns have already been validated."""
    return check_array(X, **_FEATURE_VALIDATION_OPTIONS)


def predict_by_partition(
    estimator: BaseEstimator, function: Callable, X: Any, predict_sharded: Callable | None = None
) -> Any:
    """Apply `function` to validated rows: eagerly, or lazily by partition for a Dask collection.

    `predict_sharded` is `predict_with_model_shards`, bound to a model that is too large for one
    worker. If it is given, the workers run it instead of `function`.
    """
    if not is_dask_collection(X):
        return function(validate_prediction_input(estimator, X))
    validate_dask_columns(estimator, X)
    array = X.rechunk({1: -1}) if hasattr(X, "chunks") else X.to_dask_array()
    empty = function(np.zeros((1, X.shape[1])))[:0]
    if predict_sharded:
        import dask.array as da

        # Persisting now lets the workers free the model early. Also, Dask can't optimize an array
        # whose graph contains a DataFrame shuffle.
        tasks = persist_tasks(predict_sharded(_get_row_partitions(array), empty))
        blocks = [
            da.from_delayed(task, (row_count, *empty.shape[1:]), meta=empty)
            for task, row_count in zip(tasks, array.chunks[0], strict=True)
        ]
        return da.concatenate(blocks)
    shape_options = (
        {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (array.chunks[0], empty.shape[1:])}
    )
    function_task = broadcast_value(function)
    return array.map_blocks(
        _predict_partition, function_task, empty, meta=empty, dtype=empty.dtype, **shape_options
    )


def _predict_partition(X: Matrix, function: Callable, empty: np.ndarray) -> np.ndarray:
    return function(validate_partition_features(X)) if X.shape[0] else empty


def get_column_metadata(X: Any) -> Any:
    """Return a placeholder in memory that has the columns of the Dask collection `X`."""
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions (n_samples, n_features); got {X.ndim}.")
    return sp.csr_array((1, X.shape[1])) if hasattr(X, "chunks") else X._meta


def align_partitions(X: Any, *columns: Any) -> list[tuple]:
    """Return a tuple for each partition of `X`: its task, and the same rows of each of `columns`.

    A column may be a Dask collection or an array-like. None or a scalar is repeated. If either's
    partition lengths are unknown, a collection with as many partitions as `X` is assumed aligned.
    """
    import dask.array as da

    X_tasks = _get_row_partitions(X)

    @cache
    def compute_target_lengths() -> tuple[int, ...]:
        return _compute_partition_lengths(X, X_tasks)

    def align_column(column: Any) -> list:
        if column is None or isinstance(column, Real):
            return [column] * len(X_tasks)
        lengths: tuple[int, ...]
        if not is_dask_collection(column):
            column = np.asarray(column)
            tasks, lengths = [column], (len(column),)
        else:
            tasks = _get_row_partitions(column)
            if len(tasks) == len(X_tasks) and not (
                _has_known_partition_lengths(X) and _has_known_partition_lengths(column)
            ):
                return tasks
            lengths = _compute_partition_lengths(column, tasks)
        target_lengths = compute_target_lengths()
        if sum(lengths) != sum(target_lengths):
            raise ValueError(
                f"X has {sum(target_lengths)} rows, but y or sample_weight has {sum(lengths)}."
            )
        if not is_dask_collection(column):
            chunks = target_lengths, *column.shape[1:]
            return _get_row_partitions(da.from_array(column, chunks, name=False))
        if lengths == target_lengths:
            return tasks
        return _repartition_tasks(tasks, lengths, target_lengths)

    return list(zip(X_tasks, *map(align_column, columns), strict=True))


def _get_row_partitions(data: Any) -> list:
    """Return one task per partition of a Dask DataFrame, Series or array, with all its columns."""
    if not hasattr(data, "chunks"):
        # The optimizer fuses partitions depending on the selected columns, so X and y would differ.
        return data.to_delayed(optimize_graph=False)
    return list(np.ravel((data.rechunk({1: -1}) if data.ndim == 2 else data).to_delayed()))


def _project_column(column: Any, tasks: tuple) -> tuple:
    """Return tasks for the same rows of `column` as `tasks`, which read no other column of a file.

    Dask's optimizer could move rows between partitions, unless each depends on one input partition.
    """
    if not is_dask_collection(column) or hasattr(column, "chunks"):
        return tasks
    import dask
    from dask.dataframe.dask_expr._expr import Blockwise

    is_aligned = column.npartitions == len(tasks)
    if not is_aligned or not all(isinstance(step, Blockwise) for step in column.expr.walk()):
        return tasks
    with dask.config.set({"optimization.tune.active": False}):  # Tuning fuses small partitions.
        projected = tuple(column.to_delayed())
    return projected if len(projected) == len(tasks) else tasks


def _has_known_partition_lengths(data: Any) -> bool:
    return hasattr(data, "chunks") and not np.isnan(data.shape[0])


def _compute_partition_lengths(data: Any, tasks: list) -> tuple[int, ...]:
    if _has_known_partition_lengths(data):
        return data.chunks[0]
    return tuple(compute_tasks([create_task(lambda rows: rows.shape[0], task) for task in tasks]))


def _repartition_tasks(
    tasks: list, lengths: tuple[int, ...], target_lengths: tuple[int, ...]
) -> list:
    """Return tasks for partitions of `target_lengths`, from `tasks` for partitions of `lengths`."""
    offsets, new_tasks = np.cumsum([0, *lengths[:-1]]), []
    for start, stop in pairwise(np.cumsum([0, *target_lengths]).tolist()):
        first, last = np.searchsorted(offsets, [start, stop], side="right") - 1
        offset = offsets[first]
        slice_rows = partial(_slice_concatenated_rows, start - offset, stop - offset)
        new_tasks.append(create_task(slice_rows, *tasks[first : last + 1]))
    return new_tasks


def _slice_concatenated_rows(start: int, stop: int, *chunks: Any) -> np.ndarray:
    return np.concatenate([np.asarray(chunk) for chunk in chunks])[start:stop]


def _validate_training_partition(
    target_options: dict[str, bool], build_rows: Callable, X: Any, y: Any, weight: Any
) -> Rows:
    """Return one partition's `Rows`. If X is None, they have a placeholder for their features."""
    X = np.zeros((len(y), 1), bool) if X is None else X
    y = np.zeros(X.shape[0]) if y is None else y  # For an estimator that has no targets.
    if X.shape[0] == len(y) == 0:
        X = sp.csr_array(X.shape) if sp.issparse(X) else np.empty(X.shape, np.float32)
        return Rows(X, np.asarray(y), np.empty(0), np.empty(0, int))
    X, y = check_X_y(X, y, **target_options, **_FEATURE_VALIDATION_OPTIONS)
    return build_rows(X, y, weight)


def _build_weighted_rows(allow_negative: bool, X: Matrix, y: np.ndarray, weight: Any) -> Rows:
    """Validate `weight`, and return `Rows`. With `allow_negative`, negative weights become zero."""
    if weight is None:
        return Rows(X, y, np.ones(len(y)), np.arange(len(y)))
    if isinstance(weight, Real):
        weight = np.full(len(y), weight)
    weight = check_array(
        weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weight.shape != (len(y),):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {len(y)} rows.")
    if not allow_negative:
        check_non_negative(weight, "`sample_weight`")
    return Rows(X, y, np.maximum(weight, 0), np.arange(len(y)))


def _summarize_partition(
    has_labels: bool, compute_statistics: Callable, rows: Rows
) -> tuple[int, int, np.ndarray, np.ndarray, Any]:
    """Return (row count, byte count, distinct labels, label totals, `compute_statistics(rows)`).

    The totals have shape (3, n_labels): the weight, the count of rows with positive weight, and the
    count of all rows. Without `has_labels`, all rows have the label 0.
    """
    if has_labels and len(rows) and rows.y.dtype.kind not in "biuU":
        check_classification_targets(rows.y)
    labels = np.unique(rows.y if has_labels else np.zeros(min(1, len(rows))))
    codes = np.searchsorted(labels, rows.y) if has_labels else np.zeros(len(rows), int)
    totals = [
        np.bincount(codes, weight, len(labels)) for weight in (rows.weight, rows.weight > 0, None)
    ]
    return len(rows), rows.nbytes, labels, np.array(totals), compute_statistics(rows)


def _compute_class_weights(
    estimator: BaseEstimator, classes: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Return each class's factor from `estimator.class_weight`, given the class sizes `totals`."""
    class_weight = getattr(estimator, "class_weight", None)
    if class_weight is None:
        return np.ones(len(classes))
    with np.errstate(divide="ignore"):
        factors = compute_class_weight(
            class_weight, classes=classes, y=classes, sample_weight=totals
        )
    factors[totals == 0] = 0
    if not np.all(np.isfinite(factors) & (factors >= 0)):
        raise ValueError(f"class_weight must be finite and non-negative; got {class_weight}.")
    return factors


def _encode_partition(
    classes: np.ndarray | None, factors: np.ndarray, rows: Rows, row_offset: int
) -> Rows:
    """Offset the indices, encode the labels, apply class `factors`, and drop zero-weight rows."""
    rows = replace(rows, index=rows.index + row_offset)
    if classes is not None:
        codes = np.searchsorted(classes, rows.y) if len(rows) else np.empty(0, int)
        rows = replace(rows, y=codes, weight=rows.weight * factors[codes])
    return rows if rows.weight.all() else rows[rows.weight > 0]


def hash_to_unit_interval(index: np.ndarray, salt: int) -> np.ndarray:
    """Map integers to reproducible pseudorandom numbers in [0, 1), by the SplitMix64 hash."""
    mixed = (index.astype(np.uint64) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53
