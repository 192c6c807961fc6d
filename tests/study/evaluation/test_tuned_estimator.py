"""Hyperparameter search and calibration in `TunedEstimator`."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from stackcade import SVC, SVCCV, LabelCalibrator
from stackcade.comparison.candidates import CANDIDATE_METHODS
from stackcade.study import searches
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.evaluation.tuned_estimator import TunedEstimator


def generate_checkerboard(seed):
    X = np.random.default_rng(seed).uniform(0, 4, (600, 2))
    return X, np.floor(X).sum(axis=1).astype(int) % 2


def fit_tuned_method(name, metric, X, y):
    return (
        build_estimator(CANDIDATE_METHODS[name].build_estimator_spec(metric), 0)
        .fit(X, y)
        .best_estimator_
    )


def test_svm_search_beats_underfitting_defaults():
    train, test = generate_checkerboard(0), generate_checkerboard(1)
    tuned = fit_tuned_method("SVC", "accuracy", *train)
    assert tuned.score(*test) > 0.85 > 0.75 > SVC().fit(*train).score(*test)


@pytest.mark.parametrize("counts", [(30, 30, 1), (30, 2), (30, 1)])
@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc"])
def test_class_too_rare_for_folds_is_kept(counts, metric):
    y = np.repeat(np.arange(len(counts)), counts)
    X = y[:, None] + np.random.default_rng(0).normal(0, 0.1, (len(y), 2))
    tuned = fit_tuned_method("SVC", metric, X, y)
    assert tuned.classes_.tolist() == list(range(len(counts)))
    assert tuned.score(X, y) > 0.9


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
def test_svm_search_weights_noisy_rare_class_for_ranking_metric(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    signal = X[:, :3].sum(axis=1)
    y = np.where(signal + 1.5 * rng.logistic(size=4000) > 5.5, "fraud", "normal")
    model = TunedEstimator(SVC(probability=True, random_state=0), "svm", scoring, 0).fit(
        X[:800], y[:800]
    )
    probabilities = model.best_estimator_.predict_proba(X[800:])[:, 0]
    actual, expected = (
        roc_auc_score(y[800:] == "fraud", scores) for scores in (probabilities, signal[800:])
    )
    assert actual > expected - 0.05
    assert model.best_params_["class_weight"] == model.best_estimator_.class_weight


def test_approximate_svm_searches_on_sample_of_large_table(monkeypatch):
    row_counts, fit = [], SVCCV.fit
    monkeypatch.setattr(
        SVCCV, "fit", lambda self, X, y: row_counts.append(len(y)) or fit(self, X, y)
    )
    monkeypatch.setattr(searches, "MIN_SEARCH_SAMPLE_SIZE", 300)
    assert (
        fit_tuned_method("CellSVC", "accuracy", *generate_checkerboard(0)).score(
            *generate_checkerboard(1)
        )
        > 0.85
    )
    assert row_counts == [300]


def test_boosting_search_beats_overfitting_defaults():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 5))
    y = np.sign(X[:, 0]) + rng.normal(size=2500)
    tuned = fit_tuned_method("HistGradientBoosting", "r2", X[:500], y[:500])
    with threadpool_limits(1):
        default = HistGradientBoostingRegressor().fit(X[:500], y[:500])
        assert tuned.score(X[500:], y[500:]) > default.score(X[500:], y[500:]) + 0.03


def test_label_calibrator_probability_equals_label_precision():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (4000, 1))
    y = np.where(rng.random(4000) < np.where(X[:, 0] > 0, 0.9, 0.3), "yes", "no")
    model = LabelCalibrator(RidgeClassifier()).fit(X, y)
    assert model.predict([[-1], [1]]).tolist() == ["no", "yes"]
    np.testing.assert_allclose(
        model.predict_proba([[-1], [1]]), [[0.7, 0.3], [0.1, 0.9]], atol=0.03
    )
