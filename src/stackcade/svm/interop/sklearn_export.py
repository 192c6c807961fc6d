"""Export of a fitted SVM to `sklearn.svm`. `base_exact` depends on this: import no estimator here.

Only this module and the importer, `scikit_learn`, use the private attributes of `sklearn.svm`.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from stackcade.svm.interop.rounding import stabilize_linear_model
from stackcade.svm.interop.svm_types import SKLEARN_CLASSES_BY_SVM_TYPE, get_svm_type
from stackcade.svm.model import SVMModel

# The fitted attributes that have the same meaning in both libraries. No model has all of them.
_SHARED_ATTRIBUTE_NAMES = (
    "classes_",
    "class_weight_",
    "feature_names_in_",
    "fit_status_",
    "n_features_in_",
    "n_iter_",
    "shape_fit_",
)
# Holds the training data under a callable kernel.
SKLEARN_TRAINING_DATA_ATTRIBUTE = "_BaseLibSVM__Xfit"


def export_to_sklearn(svm: Any) -> BaseEstimator:
    """Copy a fitted `SingleSVM` into an estimator of `sklearn.svm` that does not need stackcade."""
    check_is_fitted(svm)
    svm.model_.kernel.check_libsvm_support("scikit-learn")

    sklearn_svm = SKLEARN_CLASSES_BY_SVM_TYPE[get_svm_type(svm)]()
    model = stabilize_linear_model(svm.model_)
    parameters = {
        name: getattr(svm, name) for name in sklearn_svm.get_params() if hasattr(svm, name)
    }
    if model.sigmoids is None:
        # scikit-learn warns if `probability` has any value other than its default.
        parameters.pop("probability", None)
    if not model.kernel.is_precomputed:
        # scikit-learn predicts with its current parameters, so they must be the fitted kernel's.
        kernel = model.kernel
        parameters |= {"kernel": kernel.name, "degree": kernel.degree, "coef0": kernel.coef0}
    sklearn_svm.set_params(**parameters)

    vector_count = model.vectors.shape[0]
    is_sparse = sp.issparse(model.vectors) and not model.kernel.is_precomputed
    coef = (
        _build_csr_with_explicit_zeros(model.coef)
        if is_sparse
        else np.array(model.coef, float, order="C")
    )
    intercept = model.intercept.astype(float)
    # With two classes, scikit-learn negates the public coefficients, but not the private ones.
    sign = -1 if len(model.n_support) == 2 else 1
    slopes, offsets = np.empty((2, 0)) if model.sigmoids is None else model.sigmoids
    n_support = model.n_support if is_classifier(svm) else [vector_count] * 2
    attributes = {
        "fit_status_": 0,
        "n_iter_": np.zeros(len(intercept), np.int32),
        "shape_fit_": model.vectors.shape,
        **copy_shared_attributes(svm),
        "support_": np.array(
            svm.support_ if model is svm.model_ else range(vector_count), np.int32
        ),
        "support_vectors_": _export_support_vectors(model),
        "dual_coef_": sign * coef,
        "intercept_": sign * intercept,
        "_dual_coef_": coef,
        "_intercept_": intercept,
        "_n_support": np.array(n_support, np.int32),
        "_probA": slopes.copy(),
        "_probB": offsets.copy(),
        "_effective_probability": model.sigmoids is not None,
        "_gamma": model.kernel.gamma,
        "_sparse": is_sparse,
    }
    attributes["_num_iter"] = np.atleast_1d(attributes["n_iter_"])
    if hasattr(svm, "offset_"):
        attributes["offset_"] = -intercept
    if hasattr(svm, "_training_rows"):
        attributes[SKLEARN_TRAINING_DATA_ATTRIBUTE] = svm._training_rows
    vars(sklearn_svm).update(attributes)
    return sklearn_svm


def copy_shared_attributes(svm: Any) -> dict[str, Any]:
    """Return deep copies of those `_SHARED_ATTRIBUTE_NAMES` that `svm` has."""
    return {
        name: deepcopy(getattr(svm, name)) for name in _SHARED_ATTRIBUTE_NAMES if hasattr(svm, name)
    }


def _export_support_vectors(model: SVMModel) -> Any:
    if model.kernel.is_precomputed:
        return np.empty((0, 0))
    if sp.issparse(model.vectors):
        return _convert_to_canonical_csr(model.vectors)
    return np.array(model.vectors, float, order="C")


def _build_csr_with_explicit_zeros(dense: np.ndarray) -> sp.csr_matrix:
    """Store every entry, since scikit-learn reads sparse coefficients' `data` as a dense array."""
    matrix = _convert_to_canonical_csr(sp.csr_matrix(np.ones(dense.shape)))
    matrix.data = dense.astype(float).flatten()
    return matrix


def _convert_to_canonical_csr(matrix: Any) -> sp.csr_matrix:
    """Return a float64 CSR copy of `matrix`, with sorted, unique, 32-bit indices."""
    matrix = sp.csr_matrix(matrix, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.indices, matrix.indptr = sp.safely_cast_index_arrays(matrix, np.int32, "scikit-learn")
    return matrix
