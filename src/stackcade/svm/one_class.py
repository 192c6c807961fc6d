"""The exact one-class SVM."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from stackcade.inputs.partitions import Matrix
from stackcade.inputs.validation import store_parameters
from stackcade.parallel.scheduler import is_dask_collection
from stackcade.svm.backends.callable_kernel import count_rows
from stackcade.svm.base import DEFAULT_CACHE_SIZE
from stackcade.svm.base_exact import ExactSVM
from stackcade.svm.docstrings import expand_docstring_entries
from stackcade.svm.formulations import Formulation, OneClass


@expand_docstring_entries
class OneClassSVM(OutlierMixin, ExactSVM):
    """Unsupervised outlier detection, by estimating the support of the training distribution.

    A drop-in replacement for `sklearn.svm.OneClassSVM`.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the fraction of training samples that are outliers, and a lower bound on
        the fraction of support vectors.
    @ kernel degree gamma coef0 tol shrinking cache_size verbose max_iter n_jobs

    Attributes
    ----------
    @ support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ kkt_gap_ n_iter_
    @ rounds_ fit_status_ gamma_ n_parameters_
    offset_ : ndarray of shape (1,)
        The threshold on the raw scores: `decision_function = score_samples - offset_`.

    Examples
    --------
    >>> from stackcade import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]]).tolist()
    [1, -1]
    """

    nu: float

    def __init__(
        self,
        *,
        kernel: str | Callable = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to X of shape (n_samples, n_features). y is ignored."""
        placeholder_y = None if is_dask_collection(X) else np.zeros(count_rows(X))
        return super().fit(X, placeholder_y, sample_weight)

    def predict(self, X: Any) -> Any:
        """Return labels of shape (n_samples,): 1 for an inlier, and −1 for an outlier."""
        return self._apply_prediction_method(self._predict_inlier_labels, X)

    def decision_function(self, X: Any) -> Any:
        """Return decision values of shape (n_samples,), which are negative for outliers."""
        return self._apply_prediction_method(self._predict_values, X)

    def score_samples(self, X: Any) -> Any:
        """Return raw scores of shape (n_samples,): `decision_function(X) + offset_`."""
        return self.decision_function(X) + self.offset_

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

    def _build_formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _predict_values(self, X: Matrix) -> np.ndarray:
        return self.model_.compute_values(X)

    def _predict_inlier_labels(self, X: Matrix) -> np.ndarray:
        return np.where(self._predict_values(X) > 0, 1, -1).astype(np.intp)
