"""Measurements of the streams suite: recovery from distribution changes, and stationary streams."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.utils.multiclass import type_of_target

import stackcade as sc
from benchmarks.harness.datasets import DataSplit
from benchmarks.harness.suite import Row
from stackcade.elm.incremental.partial_fit import (
    INITIAL_BUFFER_ROWS,
    IncrementalELM,
    PartialFitState,
)
from stackcade.elm.initializers import INITIALIZATION_SAMPLE_SIZE
from stackcade.inputs.partitions import Matrix, stack_rows
from stackcade.inputs.validation import TrainingSet, create_rng

SEGMENT_ROW_COUNT, TEST_ROW_COUNT, BATCH_SIZE, STATIONARY_ROW_COUNT = 4100, 4000, 400, 20_000
FORGETTING_FACTORS, SEED = (0.999, 1.0), 3
ESTIMATORS = sc.ELMRegressor, sc.ELMClassifier, sc.FDSNRegressor, sc.FDSNClassifier
Segment = tuple[Matrix, np.ndarray]
# Draws a segment from a generator, a row count, and how many times the change has been applied.
Change = Callable[[np.random.Generator, int, int], Segment]


def compute_response(Z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sin(Z[:, 0]) + Z[:, 1] * Z[:, 2] / 2 + Z[:, 3] + rng.normal(0, 0.1, len(Z))


def change_scale(rng: np.random.Generator, row_count: int, level: int) -> Segment:
    Z = rng.normal(size=(row_count, 5))
    return Z * 30.0**level, compute_response(Z, rng)


def shift_mean(rng: np.random.Generator, row_count: int, level: int) -> Segment:
    Z = rng.normal(size=(row_count, 5))
    return Z + 50 * level, compute_response(Z, rng)


def make_data_with_unscaled_columns(
    rng: np.random.Generator, row_count: int, level: int
) -> Segment:
    Z = rng.normal(size=(row_count, 5))
    Z[:, [3, 0][level:]] *= 0.01
    return Z, compute_response(Z, rng)


def add_sparse_columns(rng: np.random.Generator, row_count: int, level: int) -> Segment:
    """Draw sparse documents of 20 words on four topics.

    Each `level` gives every topic 50 new words, and so uses new columns.
    """
    topics, shape = rng.integers(4, size=row_count), (row_count, 20)
    topical = 200 * level + 50 * topics[:, None] + rng.integers(50, size=shape)
    words = np.where(rng.random(shape) < 0.5, topical, rng.integers(600, 5000, shape))
    entries = np.ones(words.size), (np.arange(words.size) // 20, words.ravel())
    return sp.csr_array(entries, (row_count, 5000)), topics - 1.5


def transform_response(rng: np.random.Generator, row_count: int, level: int) -> Segment:
    Z = rng.normal(size=(row_count, 5))
    return Z, compute_response(Z, rng) * 30.0**level + 1000 * level


CHANGES: dict[str, Change] = {
    "Scale of X, 30×": change_scale,
    "Mean of X, 50 deviations": shift_mean,
    "A column is nearly constant, or active": make_data_with_unscaled_columns,
    "Other sparse columns": add_sparse_columns,
    "Scale and offset of y": transform_response,
}


def fit_batches(model: Any, X: Matrix, y: np.ndarray, batch_size: int = BATCH_SIZE) -> Any:
    """Pass the rows to `model.partial_fit` in order, and return `model`."""
    options = {"classes": np.unique(y)} if is_classifier(model) else {}
    for start in range(0, len(y), batch_size):
        model.partial_fit(X[start : start + batch_size], y[start : start + batch_size], **options)
    return model


def draw_segment(
    model: Any, change: Change, rng: np.random.Generator, row_count: int, level: int
) -> Segment:
    """Return X and y of `change(rng, row_count, level)`, one stationary segment of a stream.

    If `model` is a classifier, y is binned into three classes.
    """
    X, y = change(rng, row_count, level)
    return X, np.digitize(y, [-0.5, 0.5]) if is_classifier(model) else y


def score_changes(
    model: Any, change: Change, levels: Sequence[int], row_count: int, seed: int
) -> Iterator[dict[str, float]]:
    """Stream `row_count` rows at each of `levels` of `change`, and yield scores after each change.

    All scores are on test rows of the latest level. "stream" is the model that saw all rows, and
    "restarted" a new model that saw only the latest level's rows. "fit" is one `fit` on all rows so
    far, and is given only if `model.forgetting_factor` is 1.
    """
    draw = partial(draw_segment, model, change, np.random.default_rng(seed))
    segments = [draw(row_count, levels[0])]
    stream = fit_batches(clone(model), *segments[0])
    for level in levels[1:]:
        segments.append(draw(row_count, level))
        models = {"stream": stream, "restarted": clone(model)}
        for streamed_model in models.values():
            fit_batches(streamed_model, *segments[-1])
        if model.forgetting_factor == 1:
            X, y = (stack_rows(list(arrays)) for arrays in zip(*segments, strict=True))
            models["fit"] = clone(model).fit(X, y)
        test = draw(TEST_ROW_COUNT, level)
        yield {name: fitted.score(*test) for name, fitted in models.items()}


def measure_recovery(change: Change) -> Iterator[Row]:
    """Measure how streaming models recover from two consecutive distribution changes `change`.

    Both directions are measured, with and without forgetting.
    """
    for estimator, factor, levels in product(
        ESTIMATORS, FORGETTING_FACTORS, [(0, 1, 2), (2, 1, 0)]
    ):
        model = estimator(forgetting_factor=factor, random_state=SEED)
        # Labels have no scale, and without forgetting two scales of y contradict each other.
        if change is not transform_response or not (is_classifier(model) or factor == 1):
            yield from score_changes(model, change, levels, SEGMENT_ROW_COUNT, SEED)


def draw_heavy_tails(rng: np.random.Generator, row_count: int) -> Segment:
    """Draw log-normal columns, in which 1% of the values are a missing-value sentinel."""
    Z = rng.normal(size=(row_count, 5))
    return np.where(rng.random(Z.shape) < 0.01, -9999, np.exp(1.5 * Z)), compute_response(Z, rng)


class UnmonitoredELM(IncrementalELM):
    """A `partial_fit` baseline without drift detection.

    It keeps no sample of rows, so it never replaces its hidden layer or falls back to its first
    module.
    """

    def _update_with_drift_detection(
        self, progress: PartialFitState, data: TrainingSet
    ) -> PartialFitState:
        sample = data.sample_feature_rows(INITIALIZATION_SAMPLE_SIZE, create_rng(progress.seed))
        return self._update_stream_state(progress, data, sample)


def measure_stationary(data: DataSplit) -> Iterator[Row]:
    """Measure the effect of drift detection on a stream `data` that has no drift.

    Yield each estimator's test score minus that of `UnmonitoredELM`, in percentage points: the
    final, mean and minimum over the batches.
    """
    X, y, X_test, y_test = data
    test = X_test[:TEST_ROW_COUNT], y_test[:TEST_ROW_COUNT]
    for estimator, factor in product(ESTIMATORS, FORGETTING_FACTORS):
        if is_classifier(estimator()) == (type_of_target(y) == "continuous"):
            continue
        classes = estimator, type("Baseline", (estimator, UnmonitoredELM), {})
        models = [cls(forgetting_factor=factor, random_state=SEED) for cls in classes]
        options = {"classes": np.unique(y)} if is_classifier(models[0]) else {}
        differences = []
        for start in range(0, min(len(y), STATIONARY_ROW_COUNT), INITIAL_BUFFER_ROWS):
            batch = slice(start, start + INITIAL_BUFFER_ROWS)
            model, baseline = (elm.partial_fit(X[batch], y[batch], **options) for elm in models)
            # Scoring takes longer than the batch, and equal output weights imply equal scores.
            is_equal = np.array_equal(model.network_.B, baseline.network_.B)
            differences.append(0 if is_equal else model.score(*test) - baseline.score(*test))
        yield {
            "final": 100 * differences[-1],
            "mean": 100 * np.mean(differences),
            "minimum": 100 * min(differences),
        }
