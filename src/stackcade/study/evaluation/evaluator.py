"""Fitting, timing and scoring one trial. All methods of all experiments use this code."""

import contextlib
import hashlib
import json
import math
import pickle
import time
import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client

from stackcade.data.dataset import Dataset
from stackcade.data.splits import Split, split
from stackcade.jit.decorators import compile_all
from stackcade.parallel.thread_limits import resolve_thread_count
from stackcade.study import provenance
from stackcade.study.evaluation.diagnostics import MEASURES, FittedTrial, TableRecords
from stackcade.study.evaluation.estimator_factory import build_estimator, iter_spec_strings
from stackcade.study.evaluation.metrics import PredictionSet
from stackcade.study.evaluation.resource_monitor import measure_resource_usage
from stackcade.study.evaluation.task_types import TASKS
from stackcade.study.evaluation.tuned_estimator import TunedEstimator, fit_estimator
from stackcade.study.execution.planning import TrialBatch
from stackcade.study.results import FORMAT_VERSION, pack_boolean_mask

_WARMUP_ROW_COUNT = 1000
_completed_warmup_keys: set[tuple] = set()


def evaluate_trial(
    batch: TrialBatch, seed: int, dataset_path: Path, client: Client | None = None
) -> dict[str, TableRecords]:
    """Run the trial of `batch` with `seed`, and return its rows by table name.

    `client` is the cluster on which a distributed estimator runs its tasks.
    """
    dataset = _load_cached_dataset(dataset_path, dataset_path.stat().st_mtime_ns)
    data_split = split(dataset, batch.size or None, seed)
    estimator_spec, tuned_params = batch.estimator_spec, {}
    if "tune" in estimator_spec:
        tuned_params = _tune_hyperparameters(json.dumps(estimator_spec["tune"]), data_split, seed)
        estimator_spec = estimator_spec | {"params": estimator_spec["params"] | tuned_params}
    if "max_test_rows" in estimator_spec:
        data_split = _limit_test_rows(data_split, estimator_spec["max_test_rows"])
    _run_warmup_fit(batch, data_split, client)
    estimator = build_estimator(estimator_spec, seed)
    X, y = _partition_training_data(estimator_spec, data_split.X_train, data_split.y_train)
    fit_usage = measure_resource_usage(
        lambda: fit_estimator(estimator, X, y, data_split.folds), client
    )
    model = estimator.best_estimator_ if isinstance(estimator, TunedEstimator) else estimator
    start = time.perf_counter()
    predicted = model.predict(data_split.X_test)
    predict_seconds = time.perf_counter() - start

    best_params = getattr(estimator, "best_params_", {})
    trial = FittedTrial(
        estimator_spec, seed, data_split, model, predicted, dataset.task, best_params
    )
    scores = TASKS[dataset.task].compute_scores(PredictionSet(data_split.y_test, predicted))
    is_classification = dataset.task == "classification"
    test_mask = np.zeros(len(dataset.y), bool)
    test_mask[data_split.test_rows] = True
    test_digest = hashlib.sha256(np.packbits(test_mask).tobytes()).hexdigest()[:12]
    summary = {
        "n_train": len(data_split.y_train),
        "n_test": len(data_split.y_test),
        "n_features": data_split.X_train.shape[1],
        "n_classes": len(np.unique(data_split.y_train)) if is_classification else None,
        "test_digest": test_digest,
        **{name: score.value for name, score in scores.items()},
        "fit_seconds": fit_usage.wall_seconds,
        "fit_cpu_seconds": fit_usage.cpu_seconds,
        "predict_seconds": predict_seconds,
        "peak_bytes": fit_usage.peak_bytes,
        "model_bytes": len(pickle.dumps(model)),
        "n_parameters": getattr(model, "n_parameters_", None),
        "n_support": len(model.support_) if hasattr(model, "support_") else None,
        "C": tuned_params.get("C", getattr(model, "C_", None)),
        "gamma": tuned_params.get("gamma"),
        **_get_execution_environment(client),
        "format_version": FORMAT_VERSION,
    }
    return {
        "trials": [summary],
        "correct": [{"correct": trial.encode_correct_mask(predicted)}] if is_classification else [],
        "test_rows": [
            {
                "test_digest": test_digest,
                "n_rows": len(test_mask),
                "tested": pack_boolean_mask(test_mask),
            }
        ],
    } | {name: MEASURES[name](trial, **options) for name, options in batch.measures[seed].items()}


@lru_cache(maxsize=2)
def _load_cached_dataset(path: Path, _mtime_ns: int) -> Dataset:
    """Read `path`. `_mtime_ns` is in the cache key, since workers can outlive a file's content."""
    return Dataset.read(path)


@lru_cache(maxsize=1)  # Consecutive interleaved methods request the same search.
def _tune_hyperparameters(search_json: str, data_split: Split, seed: int) -> dict[str, Any]:
    """Run the search that `search_json` specifies on the training set.

    Return the hyperparameters that it selects.
    """
    return (
        build_estimator(json.loads(search_json), seed)
        .fit(data_split.X_train, data_split.y_train)
        .best_params_
    )


def _partition_training_data(
    estimator_spec: dict[str, Any], X: np.ndarray, y: np.ndarray
) -> tuple[Any, Any]:
    """Return `X` and `y`, as Dask arrays if `estimator_spec` sets `partitions`.

    The arrays are lazy, so their transfer to the workers counts towards the fit time.
    """
    if "partitions" not in estimator_spec:
        return X, y
    chunk_size = math.ceil(len(y) / estimator_spec["partitions"])
    return da.from_array(X, (chunk_size, -1)), da.from_array(y, chunk_size)


def _limit_test_rows(data_split: Split, max_row_count: int) -> Split:
    """Keep at most `max_row_count` test rows, evenly spaced because they are in file order."""
    row_count = len(data_split.y_test)
    indices = np.linspace(0, row_count - 1, min(max_row_count, row_count)).astype(int)
    subsets = {
        name: array[indices]
        for name in ("X_test", "y_test", "test_rows", "test_groups")
        if (array := getattr(data_split, name)) is not None
    }
    return replace(data_split, **subsets)


def _run_warmup_fit(batch: TrialBatch, data_split: Split, client: Client | None) -> None:
    """Fit a small sample once per process, to exclude imports and compilation from the timings.

    A method with `batch.is_interleaved`, whose times are compared with other methods', gets a
    warm-up for each data set and size.
    """
    code_key = (*iter_spec_strings(batch.estimator_spec), bool(client))
    warmup_key = (batch.method, batch.dataset, batch.size) if batch.is_interleaved else code_key
    if warmup_key in _completed_warmup_keys:
        return
    sample_indices = np.random.RandomState(0).permutation(len(data_split.y_train))[
        :_WARMUP_ROW_COUNT
    ]
    X, y = data_split.X_train.take(sample_indices, axis=0), data_split.y_train[sample_indices]
    # The sample can be too small for a method. The trial itself reports any real error.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        estimator = build_estimator(batch.estimator_spec, 0)
        X_train, y_train = _partition_training_data(batch.estimator_spec, X, y)
        # With no folds, a `TunedEstimator` skips its search.
        fit_estimator(estimator, X_train, y_train, folds=[]).predict(X)
    if code_key not in _completed_warmup_keys:
        compile_all()
        if client:
            client.run(compile_all)
    _completed_warmup_keys.update([code_key, warmup_key])


def _get_execution_environment(client: Client | None) -> dict[str, object]:
    """Return the CPU models, total thread count and library versions of the fitting processes."""
    environments = (
        list(client.run(_get_process_environment).values())
        if client
        else [_get_process_environment()]
    )
    processors, thread_counts, versions = zip(*environments, strict=True)
    return {
        "processor": " + ".join(sorted(set(processors))),
        "threads": sum(thread_counts),
        "versions": " + ".join(sorted(set(versions))),
    }


def _get_process_environment() -> tuple[str, int, str]:
    versions = ", ".join(
        f"{name} {version}" for name, version in provenance.get_library_versions().items()
    )
    return provenance.get_processor_name(), resolve_thread_count(), versions
