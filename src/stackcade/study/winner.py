"""Select the best method of a comparison, score it on the holdout rows, and refit it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from stackcade.data.dataset import Dataset
from stackcade.data.splits import Folds, build_encoder_and_folds, split
from stackcade.study.evaluation import diagnostics
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.evaluation.task_types import METRICS, TASKS
from stackcade.study.evaluation.tuned_estimator import fit_estimator
from stackcade.study.execution.planning import build_trial_batches
from stackcade.study.results import KEY_COLUMNS, Results
from stackcade.study.saved_model import save_model
from stackcade.tables.encoder import TableEncoder
from stackcade.tables.schema import Schema
from stackcade.utils.atomic_write import write_file_atomically

# Methods that predict a constant.
BASELINES = ["Majority", "Mean"]


@dataclass(frozen=True)
class BestModelSummary:
    """The evaluation of the best method, and a description of the saved model.

    `scores`, `errors` and `importance` are measured on the `test_row_count` holdout rows. The saved
    model is fitted on `train_row_count` rows, with `hyperparameters`. `has_common_scale` is its
    encoder's `one_scale_`, and `columns` has the name, kind and note of each column.
    """

    method: str
    test_row_count: int
    scores: dict[str, Any]
    errors: list[dict[str, Any]]
    importance: list[dict[str, Any]]
    train_row_count: int
    hyperparameters: str
    has_common_scale: bool
    columns: list[tuple[str, str, str]]

    @classmethod
    def from_json_file(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text(encoding="utf-8")))

    def write_json(self, path: Path) -> None:
        write_file_atomically(path, json.dumps(asdict(self)))


def merge_trial_scores(results: Results) -> pd.DataFrame:
    """Return the trials table joined with each metric, its interval and the hyperparameters."""
    scores = results.get_table("scores")
    score_columns = scores.columns.difference(results.trials.columns, sort=False)
    return results.trials.merge(scores[[*KEY_COLUMNS, *score_columns]], on=KEY_COLUMNS)


def rank_methods(results: Results) -> pd.DataFrame:
    """Return each method's mean scores over the splits, best first.

    Ties keep the experiment's method order, regardless of fit time, but a baseline loses every tie.
    Interval bounds are averaged too: the splits reuse the same rows, so more splits must not narrow
    the intervals.
    """
    metric = results.config["compare"]["metric"]
    means = merge_trial_scores(results).groupby("method", sort=False).mean(numeric_only=True)
    if means[metric].isna().all():
        raise ValueError(
            f"{METRICS[metric].label} is undefined on every split, because all test rows have the "
            "same target. Choose another --metric."
        )
    means = means.iloc[np.argsort(means.index.isin(BASELINES), kind="stable")]
    rounded_scores = means[metric].map("{:.12g}".format).astype(float)
    return means.loc[
        rounded_scores.sort_values(ascending=METRICS[metric].is_loss, kind="stable").index
    ]


def save_best_model(
    results_directory: Path, dataset_path: Path, model_path: Path, summary_path: Path
) -> None:
    """Refit the best method, and write its pipeline and its `BestModelSummary`."""
    summary, pipeline = refit_best_model(Results.read(results_directory), dataset_path)
    save_model(pipeline, model_path)
    summary.write_json(summary_path)


def refit_best_model(results: Results, dataset_path: Path) -> tuple[BestModelSummary, Pipeline]:
    """Score the best method of `results` on the holdout, then refit it on the entire table.

    The data set at `dataset_path` has all rows. Its test set is the holdout, which the comparison
    did not use.
    """
    compare_config = results.config["compare"]
    method = rank_methods(results).index[0]
    batch = next(
        batch for batch in build_trial_batches(results.config).values() if batch.method == method
    )
    dataset = Dataset.read(dataset_path)
    holdout_split = split(dataset, None, 0)
    model, best_params = _fit_from_spec(
        batch.estimator_spec, holdout_split.X_train, holdout_split.y_train, holdout_split.folds
    )
    predicted = model.predict(holdout_split.X_test)
    trial = diagnostics.FittedTrial(
        batch.estimator_spec, 0, holdout_split, model, predicted, dataset.task, best_params
    )

    # The rows of a --test file are excluded from the refit, so that it remains a valid test set.
    row_indices = np.arange(compare_config["rows"])
    encoder = holdout_split.encoder
    if len(row_indices) > len(holdout_split.y_train):
        encoder, folds = build_encoder_and_folds(dataset, row_indices)
        X = encoder.encode_values(pd.DataFrame(dataset.X).iloc[row_indices])
        model, best_params = _fit_from_spec(batch.estimator_spec, X, dataset.y[row_indices], folds)
    assert encoder
    summary = BestModelSummary(
        method,
        test_row_count=len(trial.predictions),
        scores=diagnostics.compute_metric_scores(trial)[0],
        errors=diagnostics.MEASURES[TASKS[dataset.task].error_measure_name](trial),
        importance=diagnostics.compute_permutation_importance(trial, compare_config["metric"]),
        train_row_count=len(row_indices),
        hyperparameters=diagnostics.format_hyperparameters(best_params),
        has_common_scale=encoder.one_scale_,
        columns=[(column.name, column.kind, column.note) for column in encoder.columns_],
    )
    return summary, _build_pipeline(encoder, model)


def fit_pipeline(
    estimator_spec: dict[str, Any], X: pd.DataFrame, y: np.ndarray, schema: Schema | None = None
) -> Pipeline:
    """Return a pipeline of a `TableEncoder` and the estimator of `estimator_spec`, fitted on `X`.

    `X` has raw cells or, if `schema` is given, values already parsed with it. If the estimator is a
    hyperparameter search, only its best model is kept.
    """
    encoder = TableEncoder()
    features = (
        encoder.fit_values(X, schema, y).encode_values(X) if schema else encoder.fit_transform(X, y)
    )
    return _build_pipeline(
        encoder, _fit_from_spec(estimator_spec, features, np.asarray(y), None)[0]
    )


def _fit_from_spec(
    estimator_spec: dict[str, Any], X: np.ndarray, y: np.ndarray, folds: Folds | None
) -> tuple[Any, dict[str, Any]]:
    """Return the fitted model, and the hyperparameters that its search selected, if any."""
    estimator = fit_estimator(build_estimator(estimator_spec, 0), X, y, folds)
    return getattr(estimator, "best_estimator_", estimator), getattr(estimator, "best_params_", {})


def _build_pipeline(encoder: TableEncoder, model: Any) -> Pipeline:
    task = TASKS["regression" if is_regressor(model) else "classification"]
    return Pipeline([("columns", encoder), (task.pipeline_step_name, model)])
