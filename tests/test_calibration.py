"""`LabelCalibrator`."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

from stackcade import LabelCalibrator


@pytest.mark.parametrize("noise", [0.3, 1.2, 100])
def test_many_small_classes_are_calibrated(noise):
    rng, y = np.random.default_rng(0), np.arange(2250) % 50
    X = rng.normal(size=(50, 20))[y] + noise * rng.normal(size=(len(y), 20))
    model = LabelCalibrator(NearestCentroid()).fit(X[:250], y[:250])
    probabilities, accuracy = model.predict_proba(X[250:]), model.score(X[250:], y[250:])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    # The oracle gives its label the test accuracy, and all other classes equal probabilities.
    oracle = np.where(model.predict(X[250:])[:, None] == range(50), accuracy, (1 - accuracy) / 49)
    assert log_loss(y[250:], probabilities) < 1.03 * log_loss(y[250:], oracle) + 0.01


def test_a_constant_classifier_gives_the_class_frequencies():
    X, y = np.zeros((100, 1)), np.repeat(["a", "b", "c"], [70, 20, 10])
    probabilities = LabelCalibrator(DummyClassifier()).fit(X, y).predict_proba(X[:1])
    np.testing.assert_allclose(probabilities, [[0.7, 0.2, 0.1]])
