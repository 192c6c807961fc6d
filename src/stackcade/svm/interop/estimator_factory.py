"""Wrapping an imported `SVMModel` in an estimator, and finding the SVM to export."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from stackcade.svm.base_exact import ExactSVM, SingleSVM
from stackcade.svm.classifiers import SVC, NuSVC
from stackcade.svm.model import SVMModel
from stackcade.svm.one_class import OneClassSVM
from stackcade.svm.regressors import SVR, NuSVR

# Keyed by LIBSVM's `svm_type`, in the order of its option -s.
ESTIMATORS_BY_SVM_TYPE: dict[str, type[ExactSVM]] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}


def get_fitted_svm(estimator: Any) -> SingleSVM:
    """Return `estimator`, or its `best_estimator_`. Raise unless that is a fitted `SingleSVM`."""
    if hasattr(estimator, "fit"):
        check_is_fitted(estimator)
    svm = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(svm, SingleSVM):
        raise TypeError(
            f"{type(svm).__module__}.{type(svm).__name__} is not a single SVM from stackcade. "
            "Pass an SVC, NuSVC, SVR, NuSVR, OneClassSVM, CascadeSVC, SVCCV or SVRCV. "
            "Convert a scikit-learn SVM with `from_sklearn` first."
        )
    return svm


def create_fitted_estimator(
    svm_type: str, parameters: dict[str, Any], model: SVMModel, **attributes: Any
) -> ExactSVM:
    """Return an estimator with `model` and these fitted `attributes`. Its `kkt_gap_` is NaN."""
    svm: ExactSVM = ESTIMATORS_BY_SVM_TYPE[svm_type](**parameters)
    svm.__dict__.update(attributes, model_=model, gamma_=model.kernel.gamma, kkt_gap_=np.nan)
    return svm


def build_indicator_matrix(columns: np.ndarray, column_count: int) -> sp.csr_array:
    """Return the support vectors of a precomputed kernel: row i is 1 in column `columns[i]`."""
    csr_arrays = np.ones(len(columns)), columns.astype(np.intp), np.arange(len(columns) + 1)
    return sp.csr_array(csr_arrays, shape=(len(columns), column_count))
