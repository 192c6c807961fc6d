"""Fits and cross-validation for `svm-train`, with the degenerate problems that LIBSVM accepts."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier

from stackcade.inputs.partitions import Matrix
from stackcade.inputs.validation import TrainingSet
from stackcade.svm.classifiers import NuSVC
from stackcade.svm.coupling import CALIBRATION_FOLD_COUNT, MIN_PROBABILITY
from stackcade.svm.formulations import Formulation, NuClassification
from stackcade.svm.kernels import KernelSpec, is_precomputed
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import PairwiseSolutions
from stackcade.svm.solver.problem import DualSolution
from stackcade.svm.training import TrainingConfig, TrainingResult


class _FiniteNuClassification(NuClassification):
    """The ν-SVC formulation, with each margin of 0 replaced by 1 to keep coefficients finite."""

    def compute_margins(self, solution: DualSolution) -> np.ndarray:
        margins = super().compute_margins(solution)
        if not margins.all():
            warnings.warn(
                "A pair of classes has a margin of 0, so its coefficients are left unscaled.",
                stacklevel=1,
            )
        return np.where(margins > 0, margins, 1.0)


class LenientNuSVC(NuSVC):
    """A `NuSVC` that accepts a margin of 0, and caps each pair's ν at its feasible maximum.

    LIBSVM checks ν against the whole training file, and not against each fold.
    """

    def _build_formulation(self) -> Formulation:
        return _FiniteNuClassification(float(self.nu))

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        super(NuSVC, self)._fit_model(data, config)

    def _set_fitted_attributes(self, result: TrainingResult) -> None:
        super()._set_fitted_attributes(result)
        self.margins_ = result.margins


def count_weighted_rows(y: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """Return the number of rows in each class, or 0 for a class whose weight is 0."""
    return np.bincount(y, minlength=len(class_weights)) * (class_weights > 0)


def build_constant_model(svm: Any, row_counts: np.ndarray) -> SVMModel:
    """Return a constant classifier, for training data with fewer than two nonempty classes.

    It has no support vectors. It predicts the class whose entry of `row_counts` is nonzero or, if
    there is none, the last class, as LIBSVM does.
    """
    intercept = PairwiseSolutions.from_class_counts(row_counts).intercept
    class_count = len(row_counts)
    sigmoids = None
    if svm.probability:
        sigmoids = np.outer([math.log(MIN_PROBABILITY), 0.0], np.ones(len(intercept)))
    kernel = KernelSpec(svm.kernel, svm.gamma, svm.degree, svm.coef0)
    vectors = sp.csr_array((0, 1))
    coef = np.zeros((class_count - 1, 0))
    return SVMModel(
        kernel, vectors, np.zeros(class_count, int), coef, intercept, "float64", sigmoids
    )


def cross_validate(
    svm: Any, X: Matrix, y: np.ndarray, class_weights: np.ndarray | None, fold_count: int
) -> np.ndarray:
    """Return each row's held-out prediction, or NaN if its fold fails, for example by overflow.

    `class_weights` is None unless `svm` is a classifier, whose folds are stratified.
    """
    if len(y) < 2:
        raise ValueError("Cross-validation needs at least two rows.")
    if fold_count > len(y):
        warnings.warn("There are more folds than rows, so each row is a fold.", stacklevel=1)
    fold_count = min(fold_count, len(y))
    folds = np.empty(len(y), int)
    predicted = np.empty(len(y))
    strata = y if is_classifier(svm) else np.zeros(len(y))
    shuffled = np.lexsort((np.random.default_rng(0).random(len(y)), strata))
    folds[shuffled] = np.arange(len(y)) % fold_count
    for fold in range(fold_count):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        X_fold = X[:, train] if is_precomputed(svm.kernel) else X
        try:
            predicted[test] = _fit_predict(
                svm, X_fold[train], y[train], class_weights, X_fold[test]
            )
        except ValueError as error:
            # grid.py waits indefinitely for a grid point that prints no result.
            warnings.warn(f"Fold {fold + 1} has no predictions. {error}", stacklevel=1)
            predicted[test] = np.nan
    return predicted


def estimate_laplace_scale(svm: Any, X: Matrix, y: np.ndarray) -> float:
    """Return the scale parameter of the Laplace distribution of a regressor's residuals.

    As in LIBSVM, it is the mean absolute cross-validation residual within five standard deviations.
    """
    errors = np.abs(y - cross_validate(svm, X, y, None, CALIBRATION_FOLD_COUNT))
    if np.isnan(errors).any():
        raise ValueError("-b 1 needs a prediction from every fold, and one fold failed.")
    return errors[errors <= 5 * math.sqrt(2) * errors.mean()].mean()


def _fit_predict(
    svm: Any, X: Matrix, y: np.ndarray, class_weights: np.ndarray | None, X_test: Matrix
) -> np.ndarray:
    """Fit a clone of `svm` on X and y, and return its predictions for `X_test`."""
    if class_weights is None:
        return clone(svm).fit(X, y).predict(X_test)
    weighted_classes = np.flatnonzero(count_weighted_rows(y, class_weights))
    if len(weighted_classes) < 2:
        return np.full(X_test.shape[0], max(weighted_classes, default=y.max()))
    model = clone(svm).fit(X, y, class_weights[y])
    if hasattr(model, "predict_proba"):
        return model.classes_[model.predict_proba(X_test).argmax(axis=1)]
    return model.predict(X_test)
