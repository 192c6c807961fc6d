"""Hyperparameter searches. Each uses only training rows, and returns values for `set_params`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import average_precision_score, make_scorer

import stackcade
from stackcade.data.splits import Folds, limit_folds

HyperparameterValues = dict[str, Any]

# A search ends with an exact fit, which would negate the speedup of an approximate SVM on a large
# table. Their searches use a quarter of the rows, within these bounds.
MIN_SEARCH_SAMPLE_SIZE, MAX_SEARCH_SAMPLE_SIZE = 20_000, 100_000

LEAF_COUNT_CANDIDATES = (4, 12, 36, 108)
# Tree sizes are compared at a high learning rate, which needs few trees. A regressor grows one tree
# per iteration, not one per class, so it can use a lower rate. Its loss is half the squared error,
# and its `tol` is specified here as a fraction of the variance of y.
CLASSIFIER_SEARCH_PARAMS = {
    "learning_rate": 0.3,
    "max_iter": 200,
    "n_iter_no_change": 8,
    "tol": 2e-3,
}
REGRESSOR_SEARCH_PARAMS = {
    "learning_rate": 0.15,
    "max_iter": 400,
    "n_iter_no_change": 15,
    "tol": 1.25e-4,
}


def search_svm(
    svm: BaseEstimator, X: np.ndarray, y: np.ndarray, folds: Folds, scoring: str | None, seed: Any
) -> HyperparameterValues:
    """Select C, γ, and ε or the class weighting for `svm`, by validation on `folds`.

    The search always fits the exact SVM.
    """
    if not isinstance(svm, stackcade.SVC | stackcade.SVR) and len(y) > MIN_SEARCH_SAMPLE_SIZE:
        fraction = np.clip(len(y) // 4, MIN_SEARCH_SAMPLE_SIZE, MAX_SEARCH_SAMPLE_SIZE) / len(y)
        train, validation = (indices[: math.ceil(fraction * len(indices))] for indices in folds[0])
        rows = np.r_[train, validation]
        X, y, folds = X[rows], y[rows], [(np.arange(len(train)), np.arange(len(train), len(rows)))]
    if not is_classifier(svm):
        search = stackcade.SVRCV(scoring=scoring, cv=folds, random_state=seed).fit(X, y)
        # `tol` is in the units of y.
        return search.best_params_ | {"tol": search.best_estimator_.tol}
    # Decision values define a ranking only for two classes, and only if both occur in each split.
    is_binary = {len(set(y[indices])) for fold in folds for indices in fold} == {2}
    if scoring in ("roc_auc", "average_precision") and not is_binary:
        scoring = "balanced_accuracy"
    if scoring == "average_precision":  # The default positive label is 1, not the minority class.
        labels, counts = np.unique(y, return_counts=True)
        scoring = make_scorer(
            average_precision_score,
            response_method="decision_function",
            pos_label=labels[counts.argmin()],
        )
    search = stackcade.SVCCV(
        scoring=scoring, class_weight=svm.class_weight or "by_scoring", cv=folds, random_state=seed
    )
    return search.fit(X, y).best_params_


def search_boosting(
    boosting: BaseEstimator, X: np.ndarray, y: np.ndarray, folds: Folds, *_: object
) -> HyperparameterValues:
    """Increase the tree size while the validation loss falls; early stopping sets `max_iter`."""
    leaf_size_params = {"min_samples_leaf": int(np.clip(len(y) // 100, 2, 20))}
    model = clone(boosting).set_params(early_stopping=True, **leaf_size_params)
    if is_classifier(boosting):
        model.set_params(**CLASSIFIER_SEARCH_PARAMS)
    else:
        model.set_params(
            **REGRESSOR_SEARCH_PARAMS | {"tol": REGRESSOR_SEARCH_PARAMS["tol"] * float(y.var())}
        )
    # More rows support larger trees, so the smallest sizes are skipped on large tables.
    min_leaf_count = min(np.sqrt(len(y)) / 12, LEAF_COUNT_CANDIDATES[-1])
    best_score, best_params = -np.inf, {}
    for leaf_count in (size for size in LEAF_COUNT_CANDIDATES if size >= min_leaf_count):
        model.set_params(max_leaf_nodes=leaf_count)
        curves = [_compute_validation_curve(model, X, y, *fold) for fold in limit_folds(folds)]
        if (score := np.mean([curve.max() for curve in curves])) <= best_score:
            break
        # The number of trees needed is inversely proportional to the learning rate.
        total_step = model.learning_rate * np.mean([curve.argmax() for curve in curves])
        tree_count = max(1, round(total_step / boosting.learning_rate))
        best_score, best_params = score, {"max_leaf_nodes": leaf_count, "max_iter": tree_count}
    return best_params | leaf_size_params


def _compute_validation_curve(
    boosting: BaseEstimator, X: np.ndarray, y: np.ndarray, train: np.ndarray, validation: np.ndarray
) -> np.ndarray:
    """Return the negative validation loss before the first iteration and after each one."""
    return boosting.fit(
        X[train], y[train], X_val=X[validation], y_val=y[validation]
    ).validation_score_


SEARCHES: dict[str, Callable[..., HyperparameterValues]] = {
    "svm": search_svm,
    "boosting": search_boosting,
}
