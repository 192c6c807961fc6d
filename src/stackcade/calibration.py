"""Probability calibration for a classifier that predicts only labels."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.base import ClassifierMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if

from stackcade.stored import StoredEstimator

# The natural logarithm of the prior's weight for each predicted class, in rows.
_LOG_PRIOR_WEIGHT_BOUNDS = 0.0, 10.0


class LabelCalibrator(ClassifierMixin, StoredEstimator):
    """Add `predict_proba` to a classifier, from its cross-validated confusion matrix.

    A sample's probabilities are the class frequencies among the validation samples with the same
    predicted label. They are shrunk towards a prior that pools all classes, because a small class
    has few validation samples. Labels and decision values are those of `estimator`, fitted on all
    samples.

    Parameters
    ----------
    estimator : classifier
        The classifier to clone and fit.

    Attributes
    ----------
    estimator_ : classifier
        The clone of `estimator` that was fitted on all samples.
    shares_ : ndarray of shape (n_classes, n_classes)
        Entry [i, j] is the probability of class j, given that class i is predicted.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: np.ndarray, y: np.ndarray, cv: Any = None) -> Self:
        """Fit `estimator`, and count its predictions on the splits of `cv`, as in scikit-learn."""
        self.estimator_ = clone(self.estimator).fit(X, y)
        self.classes_ = self.estimator_.classes_
        counts = np.zeros((len(self.classes_), len(self.classes_)))
        for train_indices, validation_indices in check_cv(cv, y, classifier=True).split(X, y):
            predicted = (
                clone(self.estimator)
                .fit(X[train_indices], y[train_indices])
                .predict(X[validation_indices])
            )
            indices = (
                self._get_class_indices(predicted),
                self._get_class_indices(y[validation_indices]),
            )
            np.add.at(counts, indices, 1)
        frequencies = np.bincount(self._get_class_indices(y)) / len(y)
        self.shares_ = _estimate_class_probabilities(counts, frequencies)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(X)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.shares_[self._get_class_indices(self.predict(X))]

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.decision_function(X)

    def _get_class_indices(self, labels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.classes_, labels)


def _estimate_class_probabilities(counts: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return P(true class | predicted class) from `counts[predicted, true]`, by empirical Bayes.

    The Dirichlet prior's mean mixes the predicted class with the class `frequencies`, in the
    proportion of Cohen's kappa. Its weight maximizes the leave-one-out likelihood.
    """
    totals = counts.sum(axis=1, keepdims=True)
    chance_count = totals[:, 0] @ frequencies
    # The added half row keeps kappa below 1, and so every probability above 0.
    kappa = max(0.0, (counts.trace() - chance_count) / (totals.sum() - chance_count + 0.5))
    prior = kappa * np.eye(len(counts)) + (1 - kappa) * frequencies
    observed = counts.nonzero()

    def compute_loss(log_weight: float) -> float:
        weight = np.exp(log_weight)
        numerators = counts[observed] - 1 + weight * prior[observed]
        return -counts[observed] @ np.log(numerators / (totals[observed[0], 0] - 1 + weight))

    weight = np.exp(minimize_scalar(compute_loss, bounds=_LOG_PRIOR_WEIGHT_BOUNDS).x)
    return (counts + weight * prior) / (totals + weight)
