"""Optional per-trial measures. Each fills one side table, as described in config/README.md."""

import math
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import stackcade
from stackcade.data.splits import Split
from stackcade.study.evaluation.critical_path import compute_critical_path_seconds
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.evaluation.metrics import PredictionSet
from stackcade.study.evaluation.task_types import METRICS, TASKS
from stackcade.study.evaluation.tuned_estimator import fit_estimator
from stackcade.study.results import pack_boolean_mask

TableRecords = list[dict[str, Any]]

# The limit on the test rows used for residuals and for permutation importance.
MAX_SAMPLED_TEST_ROWS = 2000
# In a table with more columns than this, adjacent columns are permuted together.
MAX_PERMUTED_COLUMN_GROUPS = 60
PARAMETER_DISPLAY_NAMES = {
    "gamma": "γ",
    "epsilon": "ε",
    "max_iter": "rounds",
    "max_leaf_nodes": "leaves",
    "min_samples_leaf": "rows in a leaf",
}


@dataclass(frozen=True)
class FittedTrial:
    """A trial after fitting and prediction. `best_params` holds the tuned hyperparameters."""

    estimator_spec: dict[str, Any]
    seed: int
    split: Split
    model: Any
    predictions: np.ndarray
    task: str = "classification"
    best_params: dict[str, Any] = field(default_factory=dict)

    def compute_accuracy(self, labels: np.ndarray) -> float:
        return float(np.mean(labels == self.split.y_test))

    def encode_correct_mask(self, labels: np.ndarray) -> str:
        """Return the packed boolean mask of the test rows for which `labels` is correct."""
        return pack_boolean_mask(labels == self.split.y_test)

    def refit_model(self, seed: int) -> Any:
        estimator = build_estimator(self.estimator_spec, seed)
        return fit_estimator(estimator, self.split.X_train, self.split.y_train, self.split.folds)

    def predict_probabilities(self, X: np.ndarray) -> pd.DataFrame | None:
        if not hasattr(self.model, "predict_proba"):
            return None
        return pd.DataFrame(self.model.predict_proba(X), columns=self.model.classes_)

    def sample_test_indices(self) -> np.ndarray:
        """Return up to MAX_SAMPLED_TEST_ROWS indices into the test set, in random order."""
        permutation = np.random.RandomState(self.seed).permutation(len(self.predictions))
        return permutation[:MAX_SAMPLED_TEST_ROWS]


def measure_staged_accuracy(trial: FittedTrial, rows_at: Sequence[int] = ()) -> TableRecords:
    """Return the accuracy after each module of a stacked model.

    The per-row `correct` mask is recorded only for the modules in `rows_at` and the last one.
    """
    staged_predictions = list(trial.model.staged_predict(trial.split.X_test))
    return [
        {
            "module": module,
            "accuracy": trial.compute_accuracy(labels),
            "correct": trial.encode_correct_mask(labels)
            if module in (*rows_at, len(staged_predictions))
            else None,
        }
        for module, labels in enumerate(staged_predictions, start=1)
    ]


def measure_reseeded_accuracy(trial: FittedTrial, draws: int) -> TableRecords:
    """Return the trial's accuracy for each of `draws` random initializations.

    Draw 0 is the trial's own model.
    """
    seeds = np.random.RandomState(trial.seed).randint(2**31, size=draws - 1).tolist()
    reseeded_predictions = [trial.refit_model(seed).predict(trial.split.X_test) for seed in seeds]
    return [
        {"draw": draw, "accuracy": trial.compute_accuracy(labels)}
        for draw, labels in enumerate([trial.predictions, *reseeded_predictions])
    ]


def collect_search_results(trial: FittedTrial) -> TableRecords:
    """Return the parameters and cross-validation accuracy of each candidate of a search."""
    scores = trial.model.cv_results_["mean_test_score"]
    return [
        params | {"cv_accuracy": scores[index], "chosen": index == trial.model.best_index_}
        for index, params in enumerate(trial.model.cv_results_["params"])
    ]


def measure_peak_memory(trial: FittedTrial) -> TableRecords:
    """Return the peak traced memory of a second fit, since tracing would slow the timed one."""
    tracemalloc.start()
    try:
        trial.refit_model(trial.seed)
        return [{"traced_bytes": tracemalloc.get_traced_memory()[1]}]
    finally:
        tracemalloc.stop()


def measure_activation_saturation(trial: FittedTrial, margin: float) -> TableRecords:
    """Return the fraction of hidden activations on the test set within `margin` of 0 or 1."""
    H = trial.model.hidden_output(trial.split.X_test)
    return [{"saturated_share": np.mean(np.minimum(H, 1 - H) < margin)}]


def measure_output_weight_rank(trial: FittedTrial) -> TableRecords:
    """Return the rank of a `LiteralELM`'s centred B, with one output and with all outputs.

    This is the number of directions that S-ELM's PCA can find.
    """
    B = trial.model.B_[-1]
    centred_weights = {
        output_count: B[:, :output_count] - B[:, :output_count].mean(axis=1, keepdims=True)
        for output_count in (1, B.shape[1])
    }
    return [
        {"outputs": output_count, "directions": np.linalg.matrix_rank(weights)}
        for output_count, weights in centred_weights.items()
    ]


def measure_streaming_accuracy(trial: FittedTrial) -> TableRecords:
    """Return the per-batch accuracy records of a `OnePass` model, for two row orders.

    The order "steady" has shuffled rows, and "drifting" has the file's order.
    """
    X, y = trial.split.X_train, trial.split.y_train
    permutation = np.random.RandomState(trial.seed).permutation(len(y))
    shuffled_model = build_estimator(trial.estimator_spec, trial.seed).fit(
        X[permutation], y[permutation]
    )
    model_by_order = {"steady": shuffled_model, "drifting": trial.model}
    return [
        {"order": order} | batch
        for order, model in model_by_order.items()
        for batch in model.batches_
    ]


def compute_confusion_counts(trial: FittedTrial) -> TableRecords:
    pairs = pd.DataFrame({"actual": trial.split.y_test, "predicted": trial.predictions})
    return pairs.value_counts().sort_index().reset_index(name="rows").to_dict("records")


def sample_residuals(trial: FittedTrial) -> TableRecords:
    indices = trial.sample_test_indices()
    actual, predicted = trial.split.y_test[indices], trial.predictions[indices].astype(float)
    return pd.DataFrame({"prediction": predicted, "residual": actual - predicted}).to_dict(
        "records"
    )


def compute_metric_scores(trial: FittedTrial) -> TableRecords:
    """Return one row with every metric of the task, its interval and the tuned hyperparameters."""
    split = trial.split
    probabilities = trial.predict_probabilities(split.X_test)
    predictions = PredictionSet(split.y_test, trial.predictions, probabilities, split.test_groups)
    row: dict[str, Any] = {}
    for name, (value, low, high) in TASKS[trial.task].compute_scores(predictions).items():
        row |= {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
    has_global_scale = bool(split.encoder and split.encoder.one_scale_)
    return [
        row | {"settings": format_hyperparameters(trial.best_params), "one_scale": has_global_scale}
    ]


def format_hyperparameters(hyperparameters: dict[str, Any]) -> str:
    """Return `name = value` pairs with three significant digits, omitting `tol`."""

    def format_value(value: Any) -> str:
        return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)

    displayed = {
        PARAMETER_DISPLAY_NAMES.get(name, name): value
        for name, value in hyperparameters.items()
        if name != "tol"
    }
    return ", ".join(f"{name} = {format_value(value)}" for name, value in displayed.items())


def compute_permutation_importance(trial: FittedTrial, metric: str) -> TableRecords:
    """Return how much `metric` worsens when each table column is permuted among the test rows."""
    assert trial.split.encoder
    metric_spec = METRICS[metric]
    rng = np.random.RandomState(trial.seed)
    # A small test set is repeated, so that each row is paired with several permuted values.
    indices = trial.sample_test_indices()
    indices = np.tile(indices, MAX_SAMPLED_TEST_ROWS // len(indices))
    X, y = trial.split.X_test[indices], trial.split.y_test[indices]

    def compute_loss(X: np.ndarray) -> float:
        probabilities = (
            trial.predict_probabilities(X) if metric_spec.requires_probabilities else None
        )
        predictions = PredictionSet(y, trial.model.predict(X), probabilities)
        value = metric_spec.score_function(predictions).value
        return float(value if metric_spec.is_loss else -value)

    columns = [column for column in trial.split.encoder.columns_ if column.feature_count]
    feature_offsets = np.cumsum([0, *(column.feature_count for column in columns)])
    baseline_loss = compute_loss(X)
    records = []
    group_count = min(len(columns), MAX_PERMUTED_COLUMN_GROUPS)
    for group in np.array_split(np.arange(len(columns)), group_count):
        features = slice(feature_offsets[group[0]], feature_offsets[group[-1] + 1])
        X_permuted = X.copy()
        X_permuted[:, features] = X[rng.permutation(len(X)), features]
        name = " to ".join(dict.fromkeys(columns[index].name for index in (group[0], group[-1])))
        records.append({"column": name, "harm": compute_loss(X_permuted) - baseline_loss})
    return records


def measure_voting_rule_accuracy(trial: FittedTrial) -> TableRecords:
    """Score four decision rules on a cascade's fitted nodes, to separate voting from KNN.

    The rules are the first node alone, the majority vote, the vote with KNN for deferred rows, and
    the paper's rule.
    """
    ballot = trial.model.explain(trial.split.X_test)
    rules = {
        "node": ballot.votes[:, 0],
        "vote": ballot.leader,
        "knn": np.where(ballot.deferred, ballot.knn_label, ballot.leader),
        "paper": ballot.label,
    }
    return [
        {
            "rule": rule,
            "accuracy": trial.compute_accuracy(labels),
            "deferred_share": ballot.deferred.mean(),
            "deferred_accuracy": pd.Series(labels == trial.split.y_test)[ballot.deferred].mean(),
            "correct": trial.encode_correct_mask(labels),
        }
        for rule, labels in rules.items()
    ]


def measure_vote_threshold_accuracy(trial: FittedTrial, values: Sequence[float]) -> TableRecords:
    """Return the accuracy and the deferred fraction for each vote threshold R in `values`.

    One prediction suffices, because a row gets the same label at every R that defers it to KNN.
    """
    original_threshold = trial.model.vote_threshold
    ballot = trial.model.set_params(vote_threshold=max(values)).explain(trial.split.X_test)
    trial.model.set_params(vote_threshold=original_threshold)
    return [
        {
            "threshold": R,
            "accuracy": trial.compute_accuracy(
                np.where(ballot.vote_share > R, ballot.leader, ballot.label)
            ),
            "deferred_share": np.mean(ballot.vote_share <= R),
        }
        for R in values
    ]


def measure_margin_threshold_accuracy(trial: FittedTrial, values: Sequence[float]) -> TableRecords:
    """Return the accuracy and the deferred fraction for each margin threshold in `values`.

    `deferred_side` is "below" for the rule of `margin_threshold`. It is "above" for the literal
    rule of the SVM paper's abstract, which defers the rows that are far from the hyperplane.
    """
    original_threshold = trial.model.margin_threshold
    ballot = trial.model.set_params(margin_threshold=math.inf).explain(trial.split.X_test)
    trial.model.set_params(margin_threshold=original_threshold)
    return [
        {
            "deferred_side": side,
            "threshold": threshold,
            "accuracy": trial.compute_accuracy(np.where(is_deferred, ballot.label, ballot.leader)),
            "deferred_share": is_deferred.mean(),
        }
        for side, compare in (("below", np.less), ("above", np.greater_equal))
        for threshold in values
        for is_deferred in [compare(ballot.margin, threshold)]
    ]


def measure_cascade_layer_accuracy(trial: FittedTrial) -> TableRecords:
    """Score the first node of each layer of a one-pass cascade, whose root is the trial's model.

    A fitted cascade keeps only its root, so each earlier layer is refitted as a
    `CascadeKNNClassifier`. With the same seed, that has the same leaf partitions and stops at
    `n_nodes` nodes.
    """
    split, params = trial.split, trial.model.get_params()
    leaf_count = params.pop("n_nodes")
    del params["max_passes"]
    block_size = math.ceil(len(split.y_train) / leaf_count)
    layer_predictions = []
    for layer in range(leaf_count.bit_length() - 1):
        partial_cascade = stackcade.CascadeKNNClassifier(
            n_nodes=leaf_count >> layer, block_size=block_size, **params
        )
        layer_predictions.append(
            partial_cascade.fit(split.X_train, split.y_train).explain(split.X_test).votes[:, 0]
        )
    return [
        {
            "layer": layer,
            "accuracy": trial.compute_accuracy(predictions),
            "correct": trial.encode_correct_mask(predictions),
        }
        for layer, predictions in enumerate([*layer_predictions, trial.predictions])
    ]


def collect_task_timings(trial: FittedTrial) -> TableRecords:
    """Return a cascade's task records, with times relative to the start of its first task."""
    start_time = min(task.started for task in trial.model.work_)
    return [
        asdict(task)
        | {
            "after": ";".join(task.after),
            "started": task.started - start_time,
            "ended": task.ended - start_time,
        }
        for task in trial.model.work_
    ]


def measure_critical_path(trial: FittedTrial) -> TableRecords:
    tasks = pd.DataFrame(collect_task_timings(trial))
    return [
        {
            "critical_seconds": compute_critical_path_seconds(tasks),
            "node_cpu_seconds": tasks["cpu_seconds"].sum(),
            "bytes_moved": tasks["bytes_in"].sum(),
        }
    ]


def summarize_communication_rounds(trial: FittedTrial) -> TableRecords:
    """Sum a distributed fit's communication rounds by kind. Other models give no rows."""
    if not hasattr(trial.model, "rounds_"):
        return []
    rounds = pd.DataFrame(trial.model.rounds_).assign(rounds=1)
    sums = rounds.groupby("kind", as_index=False)[["rounds", "bytes_moved", "cpu_seconds"]].sum()
    return sums.to_dict("records")


MEASURES: dict[str, Callable[..., TableRecords]] = {
    "ballot": measure_voting_rule_accuracy,
    "confusion": compute_confusion_counts,
    "critical_path": measure_critical_path,
    "directions": measure_output_weight_rank,
    "layers": measure_cascade_layer_accuracy,
    "margins": measure_margin_threshold_accuracy,
    "memory": measure_peak_memory,
    "redraws": measure_reseeded_accuracy,
    "residuals": sample_residuals,
    "rounds": summarize_communication_rounds,
    "saturation": measure_activation_saturation,
    "scores": compute_metric_scores,
    "search": collect_search_results,
    "stages": measure_staged_accuracy,
    "stream": measure_streaming_accuracy,
    "thresholds": measure_vote_threshold_accuracy,
    "work": collect_task_timings,
}
