"""Many labels, targets and classes, and quantile regression, for docs/svm-benchmarks.md."""

import pickle
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler

import stackcade
from benchmarks.harness.datasets import CovertypeData, DataSource, DataSplit, PublicData
from benchmarks.harness.suite import Row, RunContext, Suite, filter_rows
from benchmarks.reporting.markdown import (
    format_megabytes,
    format_seconds,
    format_shape,
    format_table,
)
from benchmarks.suites.probabilities import generate_clusters
from benchmarks.suites.special_data import PreparedData, generate_splits
from benchmarks.suites.special_problems import (
    describe_training_rows,
    measure_fit,
    measure_interleaved_seconds,
    run_in_new_process,
)

PREFIX = "special-problems/outputs"
C = 10
# For each estimator: scikit-learn's wrapper, the estimator that it wraps, and the data.
SHARED_PROBLEMS: dict[str, tuple[type, str, DataSource]] = {
    "OneVsRestSVC": (OneVsRestClassifier, "SVC", PreparedData("wordnet_hypernyms", 3000)),
    "MultiOutputSVR": (MultiOutputRegressor, "SVR", PreparedData("wordnet_lemmas", 3000)),
}
CLASS_COUNT, CLASS_SIZE = 1000, 20
QUANTILES = (0.1, 0.5, 0.9)
QUANTILE_CS = (0.3, 3, 30)
# The source of each data set, and the `repeat_count` of `generate_splits`.
QUANTILE_PROBLEMS: dict[str, tuple[DataSource, int]] = {
    "California housing": (PublicData("california_housing", 6250), 0),
    "Concrete": (PublicData("concrete"), 2),
    "Covertype's elevation": (CovertypeData(5000, 10, is_regression=True), 0),
}


def measure_shared_outputs(name: str, context: RunContext) -> list[Row]:
    """Compare the estimator `name` with a wrapper that fits one of our models for each output."""
    wrapper_class, wrapped_name, source = SHARED_PROBLEMS[name]
    X, Y, X_test, _ = source.load()
    model = getattr(stackcade, name)(C=C)
    peer = wrapper_class(getattr(stackcade, wrapped_name)(C=C))
    row = {"estimator": name, "peer": f"{wrapper_class.__name__}({wrapped_name}())"}
    row["fit"], row["peer_fit"] = measure_interleaved_seconds(
        lambda: model.fit(X, Y), lambda: peer.fit(X, Y)
    )
    row["predict"], row["peer_predict"] = measure_interleaved_seconds(
        lambda: model.predict(X_test), lambda: peer.predict(X_test)
    )
    actual, expected = model.predict(X_test), peer.predict(X_test)
    if wrapper_class is OneVsRestClassifier:
        row["agreement"] = np.mean(actual == expected)
    else:
        row["difference"] = np.abs(actual - expected).max()
    row["pickle_bytes"], row["peer_pickle_bytes"] = (
        len(pickle.dumps(estimator)) for estimator in (model, peer)
    )
    return [row | describe_training_rows(X) | {"output_count": Y.shape[1]}]


def measure_many_classes(name: str, context: RunContext) -> list[Row]:
    data = generate_clusters(CLASS_COUNT, CLASS_SIZE, column_count=64, noise=1.2, seed=0)
    row, _ = run_in_new_process(measure_fit, getattr(stackcade, name)(C=C), data)
    return [row | describe_training_rows(data[0]) | {"estimator": name, "class_count": CLASS_COUNT}]


def standardize_split(data: DataSplit) -> DataSplit:
    """Return the z-scores of the columns and the target, by the training rows' statistics."""
    X, y, X_test, y_test = data
    scaler, mean, deviation = StandardScaler().fit(X), y.mean(), y.std()
    y, y_test = (y - mean) / deviation, (y_test - mean) / deviation
    return scaler.transform(X), y, scaler.transform(X_test), y_test


def select_quantile_svr(X: np.ndarray, y: np.ndarray, quantile: float) -> Any:
    """Return the `QuantileSVR` of `QUANTILE_CS` with the least loss on a quarter of the rows."""
    X_train, X_validation, y_train, y_validation = train_test_split(X, y, random_state=0)

    def compute_validation_loss(model: Any) -> float:
        predictions = model.fit(X_train, y_train).predict(X_validation)
        return mean_pinball_loss(y_validation, predictions, alpha=quantile)

    models = (stackcade.QuantileSVR(quantile=quantile, C=value) for value in QUANTILE_CS)
    return min(models, key=compute_validation_loss)


def measure_quantile(problem: str, quantile: float, context: RunContext) -> Iterator[Row]:
    """Yield the test coverage and pinball loss of both models, for each split of `problem`."""
    for X, y, X_test, y_test in map(
        standardize_split, generate_splits(*QUANTILE_PROBLEMS[problem])
    ):
        model = select_quantile_svr(X, y, quantile)
        peer = HistGradientBoostingRegressor(loss="quantile", quantile=quantile, random_state=0)
        row = {"problem": problem, "quantile": quantile, "C": model.C, "row_count": len(y)}
        for prefix, estimator in ("", model), ("peer_", peer):
            predictions = estimator.fit(X, y).predict(X_test)
            row[f"{prefix}coverage"] = np.mean(y_test <= predictions)
            row[f"{prefix}loss"] = mean_pinball_loss(y_test, predictions, alpha=quantile)
        yield row


def render_shared_outputs(rows: list[Row]) -> str:
    def format_speedup(row: Row, step: str) -> str:
        return f"{format_seconds(row[step])} ({row[f'peer_{step}'] / row[step]:.1f}×)"

    lines = [
        (
            f"`{row['estimator']}`",
            f"`{row['peer']}`",
            format_shape((row["row_count"], row["column_count"])),
            str(row["output_count"]),
            format_speedup(row, "fit"),
            format_speedup(row, "predict"),
            f"{row['agreement']:.3%} equal"
            if "agreement" in row
            else f"within {row['difference']:.1e}",
            f"{row['pickle_bytes'] / row['input_bytes']:.2f}",
            f"{row['peer_pickle_bytes'] / row['input_bytes']:.2f}",
        )
        for row in rows
    ]
    header = "Estimator", "Baseline", "Data", "Outputs", "Fit (speedup)", "Predict (speedup)"
    return format_table((*header, "Predictions", "Pickle ÷ X", "Baseline's pickle ÷ X"), lines)


def render_many_classes(rows: list[Row]) -> str:
    lines = [
        (
            f"`{row['estimator']}`",
            format_shape((row["row_count"], row["column_count"])),
            f"{row['class_count']:,}",
            format_seconds(row["fit"]),
            format_megabytes(row["peak_bytes"]),
            format_megabytes(row["rise_bytes"]),
            f"{row['accuracy']:.1%}",
        )
        for row in rows
    ]
    header = "Estimator", "Generated data", "Classes", "Fit", "Peak memory of the process"
    return format_table((*header, "Added by the fit", "Test accuracy"), lines)


def render_quantiles(rows: list[Row]) -> str:
    columns = ["row_count", "coverage", "peer_coverage", "loss", "peer_loss"]
    means = pd.DataFrame(rows).groupby(["problem", "quantile"], sort=False)[columns].mean()
    lines = [
        (
            problem,
            f"{row['row_count']:,.0f}",
            f"{quantile:g}",
            f"{row['coverage']:.1%}",
            f"{row['peer_coverage']:.1%}",
            f"{row['loss']:.4f}",
            f"{row['peer_loss']:.4f}",
        )
        for (problem, quantile), row in means.iterrows()
    ]
    header = "Data", "Training rows", "Quantile", "Coverage", "Boosting's coverage"
    return format_table((*header, "Pinball loss", "Boosting's pinball loss"), lines)


def render_blocks(rows: list[Row]) -> dict[str, str]:
    renderers = {
        "shared-outputs": render_shared_outputs,
        "many-classes": render_many_classes,
        "quantiles": render_quantiles,
    }
    return {
        block: render(filter_rows(rows, f"{PREFIX}/{block}")) for block, render in renderers.items()
    }


def build_suite() -> Suite:
    cases = {}
    for name in SHARED_PROBLEMS:
        cases[f"{PREFIX}/shared-outputs/{name}"] = partial(measure_shared_outputs, name)
    for name in "OneVsRestSVC", "SVC":
        cases[f"{PREFIX}/many-classes/{name}"] = partial(measure_many_classes, name)
    for problem in QUANTILE_PROBLEMS:
        for quantile in QUANTILES:
            measure = partial(measure_quantile, problem, quantile)
            cases[f"{PREFIX}/quantiles/{problem}/{quantile}"] = measure
    return Suite("outputs", cases, "svm-benchmarks.md", render_blocks)
