"""The exact kernel regressors."""

import math
from collections.abc import Callable

import numpy as np

from stackcade.inputs.partitions import Matrix
from stackcade.inputs.validation import store_parameters
from stackcade.svm.base import DEFAULT_CACHE_SIZE, BaseSVMRegressor
from stackcade.svm.base_exact import ExactSVM
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.formulations import Formulation, NuRegression, QuantileRegression


class ExactRegressor(BaseSVMRegressor, ExactSVM):
    """The base class of `SVR`, `NuSVR` and `QuantileSVR`."""

    def _predict_values(self, X: Matrix) -> np.ndarray:
        return self.model_.compute_values(X)


@expand_docstring_entries
class SVR(ExactRegressor):
    """Epsilon-support vector regression.

    A drop-in replacement for `sklearn.svm.SVR`. C, `epsilon` and `tol` are in the units of y.

    Parameters
    ----------
    @ kernel degree gamma coef0 tol C epsilon shrinking cache_size verbose max_iter n_jobs

    Attributes
    ----------
    @ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ kkt_gap_ n_iter_
    @ rounds_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import SVR
    >>> SVR(kernel="linear", epsilon=0).fit([[0], [2]], [0, 1]).predict([[1]]).round(3).tolist()
    [0.5]
    """

    def __init__(
        self,
        *,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())


@expand_docstring_entries
class NuSVR(ExactRegressor):
    """Nu-support vector regression.

    A drop-in replacement for `sklearn.svm.NuSVR`. It is similar to `SVR`, but `nu` controls the
    number of support vectors, and the solver determines the width of the ε-tube.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the fraction of samples outside the ε-tube, and a lower bound on the
        fraction of support vectors.
    @ C kernel degree gamma coef0 shrinking tol cache_size verbose max_iter n_jobs

    Attributes
    ----------
    @ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ kkt_gap_ n_iter_
    @ rounds_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import NuSVR
    >>> NuSVR(kernel="linear", C=9).fit([[0], [2]], [0, 1]).predict([[1]]).round(3).tolist()
    [0.5]
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _build_formulation(self) -> Formulation:
        if math.isinf(self.C):
            raise ValueError(
                "NuSVR needs a finite C, because the absolute values of its dual coefficients "
                "sum to C·nu·n_samples; got C=inf."
            )
        return NuRegression(float(self.C), float(self.nu))


@expand_docstring_entries
class QuantileSVR(ExactRegressor):
    """Kernel quantile regression: an SVM with the pinball loss.

    It predicts a conditional quantile of y. C and `tol` are in the units of y. `score` is R², so
    select parameters with `sklearn.metrics.mean_pinball_loss` instead.

    Parameters
    ----------
    quantile : float, default=0.5
        The quantile to predict, between 0 and 1. At most this fraction of the training samples lies
        below the prediction, and at most the complement above it.
    @ C kernel degree gamma coef0 shrinking tol cache_size verbose max_iter n_jobs

    Attributes
    ----------
    @ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ kkt_gap_ n_iter_
    @ rounds_ fit_status_ gamma_ n_parameters_

    Examples
    --------
    >>> from stackcade import QuantileSVR
    >>> QuantileSVR(quantile=0.75).fit([[0]] * 5, [1, 2, 3, 4, 5]).predict([[0]]).round(3).tolist()
    [4.0]
    """

    quantile: float

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _build_formulation(self) -> Formulation:
        return QuantileRegression(float(self.C), float(self.quantile))
