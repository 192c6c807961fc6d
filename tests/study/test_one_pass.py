"""Prequential evaluation with `OnePass`."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from stackcade.data.splits import Split
from stackcade.study.evaluation import diagnostics
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.one_pass import OnePass


class LastLabelClassifier(ClassifierMixin, BaseEstimator):
    def partial_fit(self, X, y, classes):
        self.label_ = y[-1]

    def predict(self, X):
        return np.full(len(X), self.label_)


def test_batch_is_scored_before_training():
    y = np.array([0, 0, 1, 1, 1, 0, 0])
    assert OnePass(LastLabelClassifier(), 2).fit(y[:, None], y).batches_ == [
        {"rows_seen": 2, "rows": 2, "accuracy": 0},
        {"rows_seen": 4, "rows": 2, "accuracy": 0.5},
        {"rows_seen": 6, "rows": 1, "accuracy": 1},
    ]


def test_only_steady_stream_is_shuffled():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.arange(600) // 100  # Each batch is a class that no earlier one had.
    inner_spec = {"estimator": "sklearn.naive_bayes.MultinomialNB"}
    params = {"estimator": inner_spec, "batch_size": 100}
    spec = {"estimator": "stackcade.study.one_pass.OnePass", "params": params}
    split = Split(abs(X), y, abs(X), y, y, y)
    with np.errstate(divide="ignore"):
        trial = diagnostics.FittedTrial(spec, 0, split, build_estimator(spec, 0).fit(abs(X), y), y)
    scores = {"steady": [], "drifting": []}
    for row in diagnostics.measure_streaming_accuracy(trial):
        scores[row["order"]].append(row["accuracy"])
    assert scores["drifting"] == [0] * 5
    assert len(scores["steady"]) == 5
    assert min(scores["steady"]) > 0
