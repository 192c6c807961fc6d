"""The worker process, which measures one estimator on one case at a time."""

import gc
import warnings
from collections.abc import Iterator
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import psutil
from scipy.sparse import csr_matrix
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks.harness.datasets import GeneratedData
from benchmarks.harness.estimators import ESTIMATORS, STACKCADE_ESTIMATORS, SVC_PEERS, EstimatorCase
from benchmarks.harness.reference import compute_dual_objective, compute_kkt_gap
from benchmarks.harness.suite import Row
from benchmarks.harness.timing import measure_warm_seconds
from stackcade.jit.decorators import compile_all
from stackcade.study.evaluation.resource_monitor import measure_resource_usage


def serve_requests(connection: Connection) -> None:
    """Run `measure_estimator` for each request that arrives on `connection`.

    Send back the measurements of each step, and then None.
    """
    while True:
        request = connection.recv()
        try:
            for measurements in measure_estimator(*request):
                connection.send(measurements)
        except Exception as error:  # An estimator's failure is a result, and the run continues.
            connection.send({"error": f"{type(error).__name__}: {error}"})
        connection.send(None)


def measure_estimator(case: EstimatorCase, name: str, data_path: Path) -> Iterator[Row]:
    """Measure the estimator `name` on `case`, and yield a dictionary after each step.

    The steps are setup, fit, prediction and checks. Yielding lets the parent process time out each
    step separately.
    """
    warnings.simplefilter("ignore")
    _warm_up(name)
    X, y, X_test, y_test = joblib.load(data_path)
    if case.input_type == "precomputed":
        X, X_test = rbf_kernel(X), rbf_kernel(X_test, X)
    input_bytes = X.data.nbytes
    X, X_test, X_one = (_convert_input(A, name, case.input_type) for A in (X, X_test, X_test[:1]))
    if case.input_type == "dask":
        y = da.from_array(y, chunks=X.chunks[:1])
    params = case.params | ({"estimator": case.svm_class} if name in SVC_PEERS else {})
    model = ESTIMATORS[name].build(**params)
    is_regression = is_regressor(model) or "regressor" in name
    if case.svm_class == "OneClassSVM":  # Its score is the fraction of test rows that it accepts.
        y_test = np.ones(len(y_test))
    if case.input_type == "search":
        scoring = "r2" if is_regression else "accuracy"
        cv = KFold(2, shuffle=True, random_state=0)
        model = GridSearchCV(model, {"C": [0.5, 2.0]}, cv=cv, scoring=scoring, error_score="raise")
    gc.collect()
    resident_bytes = psutil.Process().memory_info().rss
    yield {"input_bytes": input_bytes}

    peak_increases = []

    def fit_model() -> None:
        # The thread that samples memory slows down the fit, so it runs only where it is needed.
        if case.measure_memory and name in STACKCADE_ESTIMATORS:
            peak_increases.append(measure_resource_usage(lambda: model.fit(X, y)).peak_bytes)
        else:
            model.fit(X, y)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        seconds = measure_warm_seconds(fit_model, case.repeat_seconds)
    has_converged = not any(issubclass(item.category, ConvergenceWarning) for item in caught)
    fit = {"fit": seconds, "converged": has_converged}
    if peak_increases:
        fit |= {"rise_bytes": peak_increases[0], "peak_bytes": resident_bytes + peak_increases[0]}
    yield fit

    predictions = []
    seconds = measure_warm_seconds(
        lambda: predictions.append(np.asarray(model.predict(X_test))), case.repeat_seconds / 4
    )
    score = (r2_score if is_regression else accuracy_score)(y_test, predictions[0])
    yield {"predict": seconds, "score": float(score), "predictions": predictions[0]}

    measure_latency = partial(measure_warm_seconds, budget_seconds=case.repeat_seconds / 20)
    checks = {"one_row": measure_latency(lambda: np.asarray(model.predict(X_one)))}
    if case.group == "family" and case.name.endswith("small"):
        X_sparse = csr_matrix(X)
        predict = partial(clone(model).fit(X_sparse, y).predict, X_sparse[:1])
        checks["one_sparse_row"] = measure_latency(predict)
    if case.compare_objectives and name in (case.svm_class, "scikit-learn"):
        gamma = case.params.get("gamma", 1 / (X.shape[1] * X.var()))
        checks["dual"] = compute_dual_objective(model, gamma, y)
    if case.verify_kkt_gap:
        checks["plain_gap"] = compute_kkt_gap(model, X, y)
    if name.endswith("with probabilities"):
        checks["log_loss"] = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    yield checks


def _convert_input(X: Any, name: str, input_type: str) -> Any:
    if ESTIMATORS[name].uses_float32:
        X = X.astype(np.float32)
    if input_type == "pandas":
        return pd.DataFrame(X).add_prefix("x")
    return da.from_array(X, chunks=(max(1, len(X) // 8), -1)) if input_type == "dask" else X


@cache
def _warm_up(name: str) -> None:
    X, y, _, _ = GeneratedData(1000, 10, class_count=3).load()
    X = _convert_input(X, name, "numpy")
    ESTIMATORS[name].build().fit(X, y).predict(X)
    compile_all()
