"""scikit-learn's mixins, with a `score` that also takes Dask collections."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import base
from sklearn.metrics import accuracy_score, r2_score

from stackcade.inputs.validation import align_partitions, validate_dask_columns
from stackcade.parallel.scheduler import (
    broadcast_value,
    compute_tasks,
    create_task,
    is_dask_collection,
    release_futures_on_exit,
)
from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.utils.callbacks import exclude_callbacks


class DaskClassifierMixin(base.ClassifierMixin):
    """`ClassifierMixin` for data in memory or in Dask collections."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. For a Dask collection, only labels and weights are fetched."""
        return _compute_score(accuracy_score, self, X, y, sample_weight)


class DaskRegressorMixin(base.RegressorMixin):
    """`RegressorMixin` for data in memory or in Dask collections."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R². For a Dask collection, only targets, predictions and weights are fetched."""
        return _compute_score(r2_score, self, X, y, sample_weight)


def _compute_score(metric: Callable, estimator: Any, X: Any, y: Any, weight: Any) -> float:
    if not is_dask_collection(X):
        return metric(y, estimator.predict(X), sample_weight=weight)
    with use_thread_pool(estimator.n_jobs, np.inf), release_futures_on_exit():
        X_tasks, y_tasks, weight_tasks = zip(*align_partitions(X, y, weight), strict=True)
        if predict_sharded := getattr(estimator, "_build_sharded_predictor", lambda: None)():
            validate_dask_columns(estimator, X)
            predictions = predict_sharded(list(X_tasks), np.empty(0))
        else:
            estimator_task = broadcast_value(exclude_callbacks(estimator))
            predictions = [
                create_task(_predict_partition, estimator_task, task) for task in X_tasks
            ]
        metric_inputs = compute_tasks(
            [
                create_task(_collect_metric_inputs, *arguments)
                for arguments in zip(predictions, y_tasks, weight_tasks, strict=True)
            ]
        )
    if not any(metric_inputs):
        raise ValueError("X has no rows.")
    y, predicted, *weights = map(np.concatenate, zip(*filter(None, metric_inputs), strict=True))
    return metric(y, predicted, sample_weight=weights[0] if weights else None)


def _predict_partition(estimator: Any, X: Any) -> np.ndarray:
    return estimator.predict(X) if X.shape[0] else np.empty(0)


def _collect_metric_inputs(predicted: np.ndarray, y: Any, weight: Any) -> list[np.ndarray]:
    """Return one partition's `y`, `predicted` and any `weight` as arrays, or [] if it is empty."""
    if len(predicted) != len(y):
        raise ValueError(
            f"A partition of X has {len(predicted)} rows, but its partition of y has {len(y)}."
        )
    columns = [y, predicted, weight] if len(y) else []
    return [np.asarray(column) for column in columns if column is not None]
