"""`predict_proba`, and the scores that calibrate it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import stackcade as sc
from stackcade.elm import base


@pytest.fixture(scope="module")
def noisy_data():
    return make_classification(5000, 8, n_informative=5, n_classes=3, flip_y=0.2, random_state=0)


def test_probabilities_sum_to_one_and_agree_with_predict(make_classifier, classification_data):
    X = np.vstack([classification_data[0], 1e3 * classification_data[0][:50]])
    model = make_classifier().fit(*classification_data)
    P = model.predict_proba(X)
    assert_allclose(P.sum(axis=1), 1)
    assert_array_equal(P.argmax(axis=1), model.predict(X))
    assert np.isfinite(model.predict_log_proba(X)).all()


@pytest.mark.parametrize("init", ["data", "uniform"])
def test_calibration_does_not_change_scores(make_classifier, classification_data, init):
    calibrated, uncalibrated = (
        make_classifier(probability=probability, init=init).fit(*classification_data)
        for probability in (True, False)
    )
    assert_array_equal(
        calibrated.decision_function(classification_data[0]),
        uncalibrated.decision_function(classification_data[0]),
    )
    assert not hasattr(uncalibrated, "predict_proba")


def test_log_loss_matches_cross_validated_calibration(make_classifier, noisy_data):
    X, y = noisy_data
    models = make_classifier(), CalibratedClassifierCV(make_classifier(), ensemble=False)
    loss, reference_loss = (
        log_loss(y[2000:], model.fit(X[:2000], y[:2000]).predict_proba(X[2000:]))
        for model in models
    )
    assert loss < 1.03 * reference_loss


@pytest.mark.parametrize("copy_count", [1, 3])
def test_memorized_noise_does_not_cause_overconfidence(make_classifier, copy_count):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2100, 20)), rng.integers(2, size=2100)
    model = make_classifier(n_hidden=200, C=1e3).fit(
        X[:100].repeat(copy_count, 0), y[:100].repeat(copy_count)
    )
    assert model.score(X[:100], y[:100]) == 1
    assert log_loss(y[100:], model.predict_proba(X[100:])) < np.log(2) + 0.08


@pytest.mark.parametrize("n_hidden", [10, 80])
def test_leave_one_out_scores_match_refits(classification_data, n_hidden, monkeypatch):
    X = classification_data[0][:40]
    y = classification_data[1][:40]
    weight = np.linspace(0.5, 2, 40)
    recorded_scores = []
    monkeypatch.setattr(base, "fit_calibration_slopes", recorded_scores.append)
    model = sc.ELMClassifier(n_hidden, C=10.0, init="uniform", random_state=0).fit(X, y, weight)
    model.set_params(probability=False)
    refits = [
        model.fit(X, y, weight * (np.arange(40) != i)).decision_function(X[[i]]) for i in range(40)
    ]
    assert_allclose(recorded_scores[0].T_hat, np.vstack(refits), atol=1e-8)


@pytest.mark.parametrize("method", ["relm", "fdsn"], indirect=True)
def test_partial_fit_is_calibrated_as_well_as_fit(make_classifier, noisy_data):
    X, y = noisy_data
    model = make_classifier()
    for start in range(0, 3000, 200):
        model.partial_fit(X[start : start + 200], y[start : start + 200], range(3))
    stream_loss, fit_loss = (
        log_loss(y[3000:], fitted.predict_proba(X[3000:]))
        for fitted in (model, make_classifier().fit(X[:3000], y[:3000]))
    )
    assert stream_loss < 1.05 * fit_loss


@pytest.mark.parametrize("class_count", [2, 4])
def test_calibration_is_invariant_to_the_scale_of_small_scores(classification_data, class_count):
    """Under a dominant penalty, the scores are proportional to C."""
    X = classification_data[0][classification_data[1] < class_count]
    y = classification_data[1][classification_data[1] < class_count]
    expected, *others = (
        sc.ELMClassifier(60, C=C, random_state=0).fit(X[:1000], y[:1000]).predict_proba(X)
        for C in (1e-8, 1e-10, 1e-12)
    )
    assert log_loss(y, expected) < 0.95 * np.log(class_count)
    for probabilities in others:
        assert_allclose(probabilities, expected, atol=0.01)
