"""The exact kernel classifiers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from stackcade.inputs.partitions import Matrix, Rows
from stackcade.inputs.validation import TrainingSet, store_parameters
from stackcade.svm.base import DEFAULT_CACHE_SIZE, ProbabilisticClassifier
from stackcade.svm.base_exact import ExactSVM, SingleClassifier
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.formulations import Formulation, NuClassification
from stackcade.svm.training import TrainingConfig, TrainingResult


def _sum_weights_by_class(n_classes: int, rows: Rows) -> np.ndarray:
    return np.bincount(rows.y, rows.weight, n_classes)


class ExactClassifier(ProbabilisticClassifier, SingleClassifier, ExactSVM):
    """The base class of `SVC` and `NuSVC`."""

    @property
    def probA_(self) -> np.ndarray:
        return np.empty(0) if self.model_.sigmoids is None else self.model_.sigmoids[0]

    @property
    def probB_(self) -> np.ndarray:
        return np.empty(0) if self.model_.sigmoids is None else self.model_.sigmoids[1]

    def _predict_probabilities(self, X: Matrix) -> np.ndarray:
        return self.model_.compute_probabilities(X)


@expand_docstring_entries
class SVC(ExactClassifier):
    """C-support vector classification.

    A drop-in replacement for `sklearn.svm.SVC`, which solves the same problem to the same
    tolerance. Multiclass problems are solved one-vs-one.

    Parameters
    ----------
    @ C kernel degree gamma coef0 shrinking probability tol cache_size class_weight verbose
    @ max_iter decision_function_shape break_ties random_state n_jobs

    Attributes
    ----------
    @ classes_ class_weight_ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_
    @ probA_ kkt_gap_ n_iter_ rounds_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import SVC
    >>> SVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[0.9, 0.8]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class NuSVC(ExactClassifier):
    """Nu-support vector classification.

    A drop-in replacement for `sklearn.svm.NuSVC`. It is similar to `SVC`, but `nu` controls the
    number of support vectors, in place of C.

    Parameters
    ----------
    nu : float, default=0.5
        For each pair of classes, an upper bound on the fraction of margin errors and a lower bound
        on the fraction of support vectors. It is at most twice the smaller class's fraction.
    class_weight : dict or "balanced", default=None
        Ignored, as in scikit-learn. Setting it raises a warning: use `sample_weight` instead.
    @ kernel degree gamma coef0 shrinking probability tol cache_size verbose max_iter
    @ decision_function_shape break_ties random_state n_jobs

    Attributes
    ----------
    @ classes_ class_weight_ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_
    @ probA_ kkt_gap_ n_iter_ rounds_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import NuSVC
    >>> NuSVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[0.9, 0.8]]).tolist()
    ['yes']
    """

    _uses_class_weight = False
    nu: float
    class_weight: dict | str | None

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: dict | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _build_formulation(self) -> Formulation:
        return NuClassification(float(self.nu))

    def _fit_model(self, data: TrainingSet, config: TrainingConfig) -> None:
        class_weights = data.partitions.sum_results(
            partial(_sum_weights_by_class, config.n_classes)
        )
        class_weights = class_weights[class_weights > 0]
        max_nu = 2 * class_weights.min() / (class_weights.min() + class_weights.max())
        if self.nu > max_nu * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible: with classes of these sizes it can be at most "
                f"{max_nu:.4g}, not {self.nu:g}."
            )
        if self.class_weight is not None:
            warnings.warn(
                "class_weight has no effect on NuSVC, as in scikit-learn. Pass sample_weight.",
                stacklevel=5,
            )
        super()._fit_model(data, config)

    def _set_fitted_attributes(self, result: TrainingResult) -> None:
        super()._set_fitted_attributes(result)
        if (margin := result.margins.min()) < result.kkt_gap:
            warnings.warn(
                f"The margin, {margin:.3g}, is smaller than the KKT gap, so the model is mostly "
                f"noise. The classes overlap too much for nu={self.nu:g}: raise nu, or lower tol.",
                ConvergenceWarning,
                stacklevel=7,
            )
