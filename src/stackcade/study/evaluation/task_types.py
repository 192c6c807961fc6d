"""The prediction tasks, classification and regression, and the metrics of each."""

from dataclasses import dataclass

from stackcade.study.evaluation import metrics
from stackcade.study.evaluation.metrics import MetricEstimate, MetricSpec, PredictionSet


@dataclass(frozen=True)
class PredictionTaskSpec:
    """A prediction task's metrics, and the names that depend on the task.

    The first of `metrics` is the default. `error_measure_name` names the measure that details a
    model's errors. `pipeline_step_name` names the model's step in a saved pipeline.
    """

    metrics: dict[str, MetricSpec]
    error_measure_name: str
    pipeline_step_name: str

    def compute_scores(self, predictions: PredictionSet) -> dict[str, MetricEstimate]:
        """Return all metrics of `predictions` by name.

        Metrics that need probabilities are omitted if `predictions` has none.
        """
        return {
            name: metric.score_function(predictions)
            for name, metric in self.metrics.items()
            if predictions.probabilities is not None or not metric.requires_probabilities
        }


TASKS = {
    "classification": PredictionTaskSpec(
        {
            "accuracy": MetricSpec(
                "accuracy", metrics.compute_accuracy, "accuracy", is_proportion=True
            ),
            "balanced_accuracy": MetricSpec(
                "balanced accuracy",
                metrics.compute_balanced_accuracy,
                "balanced_accuracy",
                is_proportion=True,
            ),
            "roc_auc": MetricSpec(
                "ROC AUC", metrics.compute_roc_auc, "roc_auc", requires_probabilities=True
            ),
            "average_precision": MetricSpec(
                "average precision",
                metrics.compute_average_precision,
                "average_precision",
                requires_probabilities=True,
            ),
            # Searches use ROC AUC, since probabilities would cost several fits per candidate.
            "log_loss": MetricSpec(
                "log-loss",
                metrics.compute_log_loss,
                "roc_auc",
                is_loss=True,
                requires_probabilities=True,
            ),
        },
        error_measure_name="confusion",
        pipeline_step_name="classifier",
    ),
    "regression": PredictionTaskSpec(
        {
            "r2": MetricSpec("R²", metrics.compute_r2, "r2"),
            "rmse": MetricSpec(
                "RMSE", metrics.compute_rmse, "r2", is_loss=True, has_target_units=True
            ),
            "mae": MetricSpec(
                "MAE",
                metrics.compute_mae,
                "neg_mean_absolute_error",
                is_loss=True,
                has_target_units=True,
            ),
        },
        error_measure_name="residuals",
        pipeline_step_name="regressor",
    ),
}
METRICS = {name: metric for task in TASKS.values() for name, metric in task.metrics.items()}


def get_task_for_metric(metric: str) -> str:
    return next(name for name, task in TASKS.items() if metric in task.metrics)
