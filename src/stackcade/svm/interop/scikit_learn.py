"""Import of a fitted estimator of `sklearn.svm`. `sklearn_export` converts the other way."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from stackcade.svm.base_exact import ExactSVM
from stackcade.svm.interop.estimator_factory import build_indicator_matrix, create_fitted_estimator
from stackcade.svm.interop.rounding import select_model_precision
from stackcade.svm.interop.sklearn_export import (
    SKLEARN_TRAINING_DATA_ATTRIBUTE,
    copy_shared_attributes,
)
from stackcade.svm.interop.svm_types import SKLEARN_CLASSES_BY_SVM_TYPE
from stackcade.svm.kernels import PRECOMPUTED_KERNEL, KernelSpec, is_built_in
from stackcade.svm.model import SVMModel


def from_sklearn(model: Any) -> ExactSVM:
    """Copy a fitted scikit-learn SVC, NuSVC, SVR, NuSVR or OneClassSVM into stackcade's class.

    Examples
    --------
    >>> import sklearn.svm
    >>> from stackcade import from_sklearn
    >>> sklearn_svc = sklearn.svm.SVC().fit([[0, 0], [1, 1]], ["no", "yes"])
    >>> from_sklearn(sklearn_svc).predict([[0.9, 0.8]]).tolist()
    ['yes']
    """
    # Types are compared exactly, because a subclass may override `predict`.
    svm_types = {cls: svm_type for svm_type, cls in SKLEARN_CLASSES_BY_SVM_TYPE.items()}
    if type(model) not in svm_types:
        raise TypeError(
            f"model must be one of {', '.join(cls.__name__ for cls in svm_types)} from "
            f"sklearn.svm, not {type(model).__module__}.{type(model).__name__}. For a pipeline, "
            "pass its last step. For a search, pass its best_estimator_."
        )
    check_is_fitted(model)
    if is_classifier(model) and len(model.n_support_) != len(model.classes_):
        raise ValueError(
            "model was fitted with a class of zero total weight, and scikit-learn does not record "
            "which class. Refit it without the rows of that class."
        )
    parameters = model.get_params(deep=False)
    if parameters.get("probability") == "deprecated":
        parameters["probability"] = False
    attributes = copy_shared_attributes(model)
    if callable(model.kernel):
        attributes["_training_rows"] = getattr(model, SKLEARN_TRAINING_DATA_ATTRIBUTE)
    svm_model = select_model_precision(_convert_sklearn_model(model))
    return create_fitted_estimator(
        svm_types[type(model)], parameters, svm_model, support_=model.support_.copy(), **attributes
    )


def _convert_sklearn_model(svm: Any) -> SVMModel:
    """Copy the kernel and the fitted arrays of scikit-learn's `svm` into a float64 `SVMModel`."""
    if is_built_in(svm.kernel):
        kernel = KernelSpec(svm.kernel, float(svm._gamma), int(svm.degree), float(svm.coef0))
        vectors = svm.support_vectors_
    else:
        kernel = PRECOMPUTED_KERNEL
        vectors = build_indicator_matrix(svm.support_, svm.shape_fit_[0])
    return SVMModel(
        kernel=kernel,
        vectors=vectors.copy(),
        n_support=np.array(svm.n_support_ if is_classifier(svm) else [vectors.shape[0]], np.intp),
        coef=svm._dual_coef_.toarray() if svm._sparse else svm._dual_coef_.copy(),
        intercept=svm._intercept_.copy(),
        arithmetic="float64",
        sigmoids=np.array([svm._probA, svm._probB]) if svm._probB.size else None,
    )
