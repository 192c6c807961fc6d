import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics as reference

from stackcade.study.evaluation.metrics import PredictionSet
from stackcade.study.evaluation.task_types import METRICS, TASKS


def make_classification_predictions(rng, row_count, n_classes=3):
    classes = np.array([*"abc"], dtype=object)[:n_classes]
    codes = rng.choice(n_classes, row_count, p=softmax(-np.arange(n_classes) / 2))
    # Rounding makes ties.
    logits = (1.5 * np.eye(n_classes)[codes] + rng.normal(size=(row_count, n_classes))).round()
    probabilities = pd.DataFrame(softmax(logits, axis=1), columns=classes)
    return PredictionSet(classes[codes], classes[logits.argmax(axis=1)], probabilities)


def make_regression_predictions(rng, row_count):
    predicted = rng.normal(50, 10, row_count)
    return PredictionSet(predicted + rng.laplace(0, 4, row_count), predicted)


def compute_metric_values(task, predictions):
    return {name: score.value for name, score in TASKS[task].compute_scores(predictions).items()}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_metrics_match_sklearn(n_classes):
    predictions = make_classification_predictions(np.random.default_rng(0), 300, n_classes)
    y, P = predictions.actual, predictions.probabilities.to_numpy()
    assert compute_metric_values("classification", predictions) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, predictions.predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(y, predictions.predicted),
            "roc_auc": reference.roc_auc_score(
                y, P if n_classes > 2 else P[:, 1], multi_class="ovr"
            ),
            "average_precision": np.mean(
                [
                    reference.average_precision_score(y == label, predictions.probabilities[label])
                    for label in predictions.probabilities.columns[1:]
                ]
            ),
            "log_loss": reference.log_loss(y, P),
        }
    )


def test_regression_metrics_match_sklearn():
    predictions = make_regression_predictions(np.random.default_rng(0), 300)
    pair = predictions.actual, predictions.predicted
    assert compute_metric_values("regression", predictions) == pytest.approx(
        {
            "r2": reference.r2_score(*pair),
            "rmse": reference.root_mean_squared_error(*pair),
            "mae": reference.mean_absolute_error(*pair),
        }
    )


@pytest.mark.parametrize("name", METRICS)
def test_interval_coverage_is_about_95_percent(name):
    rng, score_function = np.random.default_rng(0), METRICS[name].score_function
    make_predictions = (
        make_regression_predictions
        if name in TASKS["regression"].metrics
        else make_classification_predictions
    )
    true_value = score_function(make_predictions(rng, 100_000)).value
    intervals = [score_function(make_predictions(rng, 300)) for _ in range(200)]
    assert 0.89 < np.mean([low <= true_value <= high for _, low, high in intervals]) <= 1
    half_width = np.mean([high - low for _, low, high in intervals]) / 2
    assert half_width < 1.5 * 1.96 * np.std([value for value, _, _ in intervals])


@pytest.mark.parametrize("name", METRICS)
def test_duplicate_rows_within_a_group_do_not_narrow_an_interval(name):
    make_predictions = (
        make_regression_predictions
        if name in TASKS["regression"].metrics
        else make_classification_predictions
    )
    original, indices = make_predictions(np.random.default_rng(0), 300), np.arange(300).repeat(9)
    probabilities = None if original.probabilities is None else original.probabilities.iloc[indices]
    duplicated = PredictionSet(
        original.actual[indices], original.predicted[indices], probabilities, groups=indices
    )
    assert METRICS[name].score_function(duplicated) == pytest.approx(
        METRICS[name].score_function(original), rel=1e-3
    )


def test_accuracy_interval_matches_wilson():
    predictions = PredictionSet(np.zeros(100), np.arange(100) >= 86)
    wilson = binomtest(86, 100).proportion_ci(method="wilson")
    assert METRICS["accuracy"].score_function(predictions) == pytest.approx((0.86, *wilson))


def test_perfect_auc_on_few_rows_has_a_wide_interval():
    y = np.array([*"aaabbb"], dtype=object)
    value, low, _ = METRICS["roc_auc"].score_function(
        PredictionSet(y, y, pd.get_dummies(y).astype(float))
    )
    assert (value, low < 0.6) == (1, True)


def test_class_unseen_in_training_has_zero_probability():
    y = np.array([*"abc"], dtype=object)
    predictions = PredictionSet(y, y, pd.DataFrame({"a": [1.0, 0, 0], "b": [0, 1.0, 1.0]}))
    scores = compute_metric_values("classification", predictions)
    assert scores["roc_auc"] == pytest.approx((1 + 0.75 + 0.5) / 3)
    assert scores["log_loss"] == pytest.approx(-np.log(np.finfo(float).eps) / 3)
