"""An adapter for scikit-learn's SVC (LIBSVM), to train and predict as the SVM paper did."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from stackcade.inputs.partitions import Matrix, Rows
from stackcade.stored import register_component
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import PairwiseSolutions, get_pair_indices_by_class, has_both_classes
from stackcade.svm.sklearn_patch import SKLEARN_ESTIMATORS
from stackcade.svm.training import (
    TrainingConfig,
    TrainingResult,
    build_training_result,
    train_model,
)


@register_component("libsvm model")
@dataclass(frozen=True)
class LibsvmModel(SVMModel):
    """A model that predicts with scikit-learn's `estimator`.

    `estimator` has only the classes of its training rows. `solved` is the mask of their pairs.
    """

    estimator: BaseEstimator
    solved: np.ndarray

    def _build_decision_function(self) -> Callable[[Matrix], np.ndarray]:
        return self._compute_libsvm_decisions

    def _compute_libsvm_decisions(self, X: Matrix) -> np.ndarray:
        X = X.toarray() if sp.issparse(X) and not sp.issparse(self.vectors) else X
        solved_decisions = self.estimator.decision_function(X)
        decisions = np.tile(self.intercept[:, None], X.shape[0])
        decisions[self.solved] = (
            -solved_decisions if solved_decisions.ndim == 1 else solved_decisions.T
        )
        return decisions


def train_libsvm(
    rows: Rows, config: TrainingConfig, initial_coef: np.ndarray | None = None
) -> TrainingResult:
    """Like `train_model`, but LIBSVM ignores `initial_coef`, and its KKT gap is NaN (unknown)."""
    config.kernel.check_libsvm_support("solver='libsvm'")
    class_counts = np.bincount(rows.y, minlength=config.n_classes)
    solutions = PairwiseSolutions.from_class_counts(class_counts)
    is_solved = has_both_classes(class_counts)
    if not is_solved.any():
        return train_model(rows, config)
    kernel_parameters = asdict(config.kernel)
    estimator = SKLEARN_ESTIMATORS["SVC"](
        **vars(config.formulation),
        kernel=kernel_parameters.pop("name"),
        tol=config.options.tol,
        cache_size=config.options.cache_size,
        decision_function_shape="ovo",
        **kernel_parameters,
    ).fit(rows.X, rows.y, rows.weight)

    support = rows[estimator.support_]
    sign = -1 if len(estimator.classes_) == 2 else 1
    solutions.intercept[is_solved] = sign * estimator.intercept_
    solutions.kkt_residuals[is_solved] = np.nan
    dual_coef = estimator.dual_coef_.toarray() if sp.issparse(rows.X) else estimator.dual_coef_
    coef = np.zeros((len(support), config.n_classes - 1))
    pair_indices = get_pair_indices_by_class(config.n_classes)[support.y]
    coef[is_solved[pair_indices]] = sign * dual_coef.T.ravel()
    solutions = replace(solutions, coef=coef.T.copy(), precisions=["float64"])
    result = build_training_result(support, config, solutions)
    model = LibsvmModel(**vars(result.model), estimator=estimator, solved=is_solved)
    return replace(result, model=model)
