"""Test log-loss of `SVC`, LIBSVM and temperature scaling, for docs/svm-benchmarks.md."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn.svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.harness.datasets import (
    CovertypeData,
    DataSplit,
    GeneratedData,
    PublicData,
    split_at,
)
from benchmarks.harness.suite import Row, RunContext, Suite
from benchmarks.reporting.markdown import format_table
from stackcade import SVC

SEEDS = range(3)
MAX_TEST_ROW_COUNT = 1000
C = 10

METHODS: dict[str, Callable[[int], Any]] = {
    "LIBSVM": lambda seed: sklearn.svm.SVC(C=C, probability=True, random_state=seed),
    "Temperature scaling": lambda _: CalibratedClassifierCV(
        sklearn.svm.SVC(C=C), method="temperature", ensemble=False
    ),
    "stackcade": lambda seed: SVC(C=C, probability=True, random_state=seed),
}


def generate_clusters(
    class_count: int, class_size: int, column_count: int, noise: float, seed: int
) -> DataSplit:
    """Return Gaussian classes with standard deviation `noise`, of `class_size` training rows."""
    rng = np.random.default_rng([seed, class_count, class_size])
    row_count = class_count * class_size
    y = np.arange(row_count + MAX_TEST_ROW_COUNT) % class_count
    X = rng.normal(size=(class_count, column_count))[y]
    X += noise * rng.normal(size=X.shape)
    return split_at(X, y, row_count)


def split_rows(load: Callable[[], tuple], row_count: int, seed: int) -> DataSplit:
    """Return `row_count` stratified training rows of `load()`, and test rows, all standardized."""
    X, y = load()[:2]
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, train_size=row_count, stratify=y, random_state=seed
    )
    scaler = StandardScaler().fit(X_train)
    X_test, y_test = X_test[:MAX_TEST_ROW_COUNT], y_test[:MAX_TEST_ROW_COUNT]
    return scaler.transform(X_train), y_train, scaler.transform(X_test), y_test


def load_soil_types() -> tuple[np.ndarray, np.ndarray]:
    """Return Covertype's 10 continuous columns, with the soil type as the class.

    Only soil types with at least 0.3% of the rows are included.
    """
    X = CovertypeData(20_000, 54).load()[0]
    y = X[:, 14:].argmax(axis=1)
    is_frequent = np.bincount(y)[y] >= 0.003 * len(y)
    return X[is_frequent, :10], y[is_frequent]


PROBLEMS: dict[str, Callable[[int], DataSplit]] = {
    "Breast cancer": partial(split_rows, partial(load_breast_cancer, return_X_y=True), 280),
    "Iris": partial(split_rows, partial(load_iris, return_X_y=True), 75),
    "SatImage": partial(split_rows, PublicData("satimage").load, 2000),
    "Dry Bean": partial(split_rows, PublicData("drybean").load, 2000),
    "Digits": partial(split_rows, partial(load_digits, return_X_y=True), 100),
    "USPS": partial(split_rows, PublicData("usps").load, 1000),
    "Vowel": partial(split_rows, PublicData("vowel").load, 220),
    "Covertype's soil types": partial(split_rows, load_soil_types, 2000),
    "Generated, 99 to 1": partial(
        split_rows, GeneratedData(4000, 20, is_imbalanced=True).load, 2000
    ),
    "Generated, 2 × 15": partial(generate_clusters, 2, 15, 16, 2.0),
    "Generated, 2 × 1,000": partial(generate_clusters, 2, 1000, 16, 2.0),
    "Generated, 5 × 400": partial(generate_clusters, 5, 400, 16, 1.5),
    "Generated, 20 × 8": partial(generate_clusters, 20, 8, 48, 1.6),
    "Generated, 20 × 50, separable": partial(generate_clusters, 20, 50, 48, 0.8),
    "Generated, 50 × 10, mostly noise": partial(generate_clusters, 50, 10, 16, 4.0),
    "Generated, 100 × 30": partial(generate_clusters, 100, 30, 24, 1.0),
    "Generated, 300 × 6": partial(generate_clusters, 300, 6, 48, 1.2),
}


def measure_log_loss(problem: str, method: str, context: RunContext) -> Iterator[Row]:
    """Yield the test log-loss of `method` on `problem`, for each seed."""
    for seed in SEEDS:
        X, y, X_test, y_test = PROBLEMS[problem](seed)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            model = METHODS[method](seed).fit(X, y)
        loss = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
        shape = {"class_count": len(np.unique(y)), "row_count": len(y)}
        yield {"problem": problem, "method": method, "seed": seed, "log_loss": loss} | shape


def render_blocks(rows: list[Row]) -> dict[str, str]:
    """Tabulate each method's mean log-loss, and the ratio of stackcade's to the best baseline's."""
    lines = []
    for problem, group in pd.DataFrame(rows).groupby("problem", sort=False):
        losses = group.groupby("method")["log_loss"].mean()[list(METHODS)]
        ratio = losses["stackcade"] / losses.drop("stackcade").min()
        shape = (f"{group[column].iloc[0]:,}" for column in ("class_count", "row_count"))
        ratio_cell = f"{ratio:.2f}" if ratio < 100 else "> 100"
        lines.append((problem, *shape, *(f"{loss:.4f}" for loss in losses), ratio_cell))
    header = "Data", "Classes", "Training rows", *METHODS, "Ratio"
    return {"probabilities": format_table(header, lines)}


def build_suite() -> Suite:
    cases = {
        f"probabilities/{method}/{problem}": partial(measure_log_loss, problem, method)
        for problem in PROBLEMS
        for method in METHODS
    }
    return Suite("probabilities", cases, "svm-benchmarks.md", render_blocks)
