"""Apply a saved model to a file."""

import csv
import io
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import duckdb
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor

from stackcade.exceptions import EmptyColumnError, InputError
from stackcade.stored import StoredEstimator
from stackcade.study.saved_model import load_table_model
from stackcade.tables.column_lookup import resolve_column_names
from stackcade.tables.parsing.text import convert_to_raw_text
from stackcade.tables.readers.dispatch import read_table_with_schema

# Rows are encoded in batches, so that the float32 features take at most 200 MB.
MAX_BATCH_ELEMENTS = 50_000_000


def predict_file(
    model_path: Path,
    table_path: Path,
    keep: Sequence[str],
    include_scores: bool,
    include_probabilities: bool,
    types: Mapping[str, str],
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    allow_empty: Sequence[str] = (),
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return one row of predictions for each row of `table_path`, and the reader's notes.

    The other parameters correspond to the options of `stackcade predict`.
    """
    pipeline = load_table_model(model_path)
    encoder = pipeline[0]
    estimator = pipeline[-1]
    output_functions = [_compute_class_scores] * include_scores
    output_functions += [_compute_class_probabilities] * include_probabilities
    if output_functions and is_regressor(estimator):
        raise InputError(
            "--scores and --probabilities need a classifier, but this model is a regressor."
        )
    table = read_table_with_schema(table_path, encoder.schema_, separator, header)
    kept_columns = [convert_to_raw_text(column) for _, column in table.get_columns(keep).items()]
    allowed_empty = resolve_column_names(encoder.feature_names_in_, allow_empty)
    try:
        values = encoder.read(table.get_columns(encoder.required_), decimal, types, allowed_empty)
    except EmptyColumnError as error:
        raise InputError(f"{error} To impute them instead, use --allow-empty COLUMN.") from error
    batch_size = MAX_BATCH_ELEMENTS // encoder.width_
    batches = []
    for start in range(0, len(values), batch_size):
        X = encoder.encode_values(values[start : start + batch_size])
        predicted = pd.DataFrame({"prediction": estimator.predict(X)})
        batches.append(
            pd.concat([predicted, *(compute(estimator, X) for compute in output_functions)], axis=1)
        )
    return pd.concat([*kept_columns, pd.concat(batches, ignore_index=True)], axis=1), table.notes


def write_predictions(predictions: pd.DataFrame, stream: BinaryIO) -> None:
    """Write `predictions` to `stream` as UTF-8 CSV.

    DuckDB writes the rows, because it formats numbers many times faster than pandas.
    """
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(predictions.columns)
    with tempfile.TemporaryDirectory() as temporary_directory, duckdb.connect() as database:
        body_path = Path(temporary_directory, "predictions.csv")
        database.execute("SET enable_progress_bar = false")
        rows = predictions.set_axis(range(predictions.shape[1]), axis=1).replace("", None)
        database.from_df(rows).write_csv(str(body_path), header=False)
        stream.write(header.getvalue().encode())
        with body_path.open("rb") as body_file:
            shutil.copyfileobj(body_file, stream)


def _compute_class_scores(classifier: BaseEstimator, X: np.ndarray) -> pd.DataFrame:
    """Return a score for each class: decision values, or a third-party model's probabilities."""
    if hasattr(classifier, "predict_proba") and not isinstance(classifier, StoredEstimator):
        return _build_per_class_frame("score", classifier, classifier.predict_proba(X))
    if not hasattr(classifier, "decision_function"):
        raise InputError("This model has no scores. Omit --scores, or use --probabilities.")
    scores = classifier.decision_function(X)
    return _build_per_class_frame(
        "score", classifier, np.c_[-scores, scores] if scores.ndim == 1 else scores
    )


def _compute_class_probabilities(classifier: BaseEstimator, X: np.ndarray) -> pd.DataFrame:
    if not hasattr(classifier, "predict_proba"):
        raise InputError(
            f"This {type(classifier).__name__} was fitted without probabilities. Run `stackcade "
            "compare` again to save a model that has them."
        )
    return _build_per_class_frame("probability", classifier, classifier.predict_proba(X))


def _build_per_class_frame(
    prefix: str, classifier: BaseEstimator, values: np.ndarray
) -> pd.DataFrame:
    names = [f"{prefix}_{label}" for label in classifier.classes_]
    return pd.DataFrame(values, columns=names, dtype=np.float32)
