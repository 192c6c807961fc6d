"""`predict_proba` of the SVM classifiers, and pairwise coupling."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_validate

from stackcade import SVC, CellSVC, NuSVC
from stackcade.svm.coupling import couple_pairwise_probabilities
from stackcade.svm.one_vs_one import get_class_pairs
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("cls", [SVC, NuSVC])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_and_sigmoids_match_libsvm(classification_data, cls, n_classes):
    X, y = classification_data[0], classification_data[1] % n_classes
    stackcade_model, sklearn_model = (
        estimator_class(probability=True, random_state=0).fit(X[:1000], y[:1000])
        for estimator_class in (cls, SKLEARN_ESTIMATORS[cls.__name__])
    )
    losses = [
        log_loss(y[1000:], model.predict_proba(X[1000:]))
        for model in (stackcade_model, sklearn_model)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)
    np.testing.assert_allclose(stackcade_model.probA_, sklearn_model.probA_, rtol=0.15)
    np.testing.assert_allclose(stackcade_model.probB_, sklearn_model.probB_, atol=0.15)


@pytest.mark.parametrize("model", [SVC(), CellSVC(cell_size=300)], ids=repr)
def test_probabilities_are_reproducible_and_do_not_change_labels(classification_data, model):
    X, y = classification_data
    labels = model.set_params(random_state=0, probability=False).fit(X, y).predict(X)
    assert not hasattr(model, "predict_proba")
    serial, parallel = (
        model.set_params(probability=True, n_jobs=n_jobs).fit(X, y).predict_proba(X)
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(serial, parallel)
    np.testing.assert_array_equal(model.predict(X), labels)
    np.testing.assert_allclose(serial.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(serial))
    assert log_loss(y, serial) < 0.5


def test_singleton_or_zero_weight_class_has_small_probability(classification_data):
    X, y = classification_data[0][:300], np.append(classification_data[1][:299], 3)
    probabilities = SVC(probability=True, random_state=0).fit(X, y, y != 1).predict_proba(X)
    assert probabilities.shape == (300, 4)
    assert (probabilities.mean(axis=0)[[1, 3]] < 0.03).all()


@settings(max_examples=20)
@given(n_classes=st.integers(2, 12), seed=st.integers(0, 99))
def test_coupling_recovers_consistent_pairwise_probabilities(n_classes, seed):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(n_classes), 5)
    first, second = probabilities.T[get_class_pairs(n_classes).T]
    sigmoids = np.tile([[-1.0], [0.0]], len(first))
    np.testing.assert_allclose(
        couple_pairwise_probabilities(logit(first / (first + second)), sigmoids, n_classes),
        probabilities,
        atol=1e-6,
    )


def test_probabilities_work_with_soft_voting_and_scorers(classification_data):
    ensemble = VotingClassifier(
        [("svc", SVC(probability=True, random_state=0)), ("linear", LogisticRegression())],
        voting="soft",
    )
    results = cross_validate(
        ensemble,
        *classification_data,
        cv=2,
        scoring=["roc_auc_ovr", "neg_log_loss"],
        error_score="raise",
    )
    assert results["test_roc_auc_ovr"].min() > 0.9
    assert results["test_neg_log_loss"].min() > -0.6


def test_large_tol_gives_informative_probabilities(classification_data):
    X, y = classification_data
    assert log_loss(y, SVC(probability=True, tol=0.3).fit(X, y).predict_proba(X)) < 0.5
