"""Conversion of estimators to and from LIBSVM's model files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from stackcade.svm.base_exact import ExactSVM, SingleClassifier
from stackcade.svm.interop.estimator_factory import create_fitted_estimator, get_fitted_svm
from stackcade.svm.interop.libsvm_model_format import (
    LibsvmModelFile,
    is_integer_array_in_range,
    read_model_file,
    write_model_file,
)
from stackcade.svm.interop.rounding import stabilize_linear_model
from stackcade.svm.interop.svm_types import get_svm_type
from stackcade.svm.interop.svmlight_format import MAX_INTEGER
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import get_class_pairs, get_pair_indices_by_class


def save_libsvm(model: Any, path: str | Path, *, zero_based: bool = False) -> None:
    """Write a fitted SVM as a model file for LIBSVM's `svm-predict`, at full precision.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, CascadeSVC, SVCCV or SVRCV
        Its classes must be 32-bit integers. A callable kernel is saved as a precomputed kernel.
    path : str or Path
    zero_based : bool, default=False
        Whether feature indices in your data files start at 0, instead of LIBSVM's usual 1.

    Examples
    --------
    >>> from stackcade import SVC, load_libsvm, save_libsvm
    >>> save_libsvm(SVC().fit([[0, 0], [1, 1]], [3, 7]), "svc.model")
    >>> load_libsvm("svc.model").predict([[0.9, 0.8]]).tolist()
    [7]
    """
    svm = get_fitted_svm(model)
    svm_type = get_svm_type(svm)
    index_base = _get_index_base(svm.model_, zero_based)
    column_count = svm.model_.vectors.shape[1] + index_base
    svm_model = _shift_feature_indices(stabilize_linear_model(svm.model_), index_base, column_count)
    labels = None
    if isinstance(svm, SingleClassifier):
        labels = svm.classes_
        is_numeric = labels.dtype.kind in "biuf"
        if not is_numeric or not is_integer_array_in_range(1.0 * labels, -MAX_INTEGER - 1):
            raise ValueError(
                f"LIBSVM's class labels must be 32-bit integers; got {labels[:5].tolist()}. "
                "Fit on labels from a LabelEncoder."
            )
        if svm.break_ties and len(labels) > 2:
            raise ValueError(
                "LIBSVM does not support break_ties=True: it resolves a tied vote to the first "
                "class. To accept that, call set_params(break_ties=False)."
            )
        class_order = np.arange(len(labels)) if svm._tie_order is None else svm._tie_order
        svm_model = _reorder_classes(svm_model, class_order)
        labels = labels[class_order].astype(np.int64)
    write_model_file(LibsvmModelFile(svm_type, svm_model, labels), path)


def load_libsvm(
    path: str | Path, *, n_features: int | None = None, zero_based: bool = False
) -> ExactSVM:
    """Read a LIBSVM model file as a fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM.

    `classes_` is sorted. As in LIBSVM, a tied vote resolves to the class that the file lists first.
    The file has no C, ν, ε or training row indices, so those parameters keep their defaults, and
    `support_` only enumerates the support vectors.

    Parameters
    ----------
    path : str or Path
    n_features : int, default=None
        The number of columns of X, which LIBSVM does not record. If None, it is inferred from the
        highest index in the file, and a model with no support vectors accepts any number.
    zero_based : bool, default=False
        Whether feature indices in the training file start at 0, instead of LIBSVM's usual 1.
    """
    model_file = read_model_file(path)
    model = model_file.model
    kernel = model.kernel
    if model_file.labels is not None and len(model_file.labels) == 1:
        raise ValueError(f"{path} was trained on one class, and a classifier needs at least two.")
    index_base = _get_index_base(model, zero_based)
    if (model.vectors.indices < index_base).any():
        raise ValueError(f"{path} has features with index 0. Pass zero_based=True.")
    min_features = max(1, model.vectors.shape[1] - index_base)
    if n_features is not None and n_features < min_features:
        raise ValueError(
            f"{path} has {min_features:,} features, more than n_features={n_features}."
        )
    model = _shift_feature_indices(model, -index_base, n_features or min_features)
    parameters = kernel.parameters
    attributes: dict[str, Any] = {"n_iter_": 0}
    if model_file.labels is not None:
        class_order = np.argsort(model_file.labels)
        model = _reorder_classes(model, class_order)
        parameters["probability"] = model.sigmoids is not None
        attributes = {
            "n_iter_": np.zeros(len(model.intercept), np.int32),
            "classes_": model_file.labels[class_order],
            "class_weight_": np.ones(len(class_order)),
            "_tie_order": np.argsort(class_order),
        }
    vector_count, column_count = model.vectors.shape
    if vector_count or n_features:
        attributes["n_features_in_"] = column_count
    support = model.vectors.indices if kernel.is_precomputed else range(vector_count)
    return create_fitted_estimator(
        model_file.svm_type,
        parameters | {"kernel": kernel.name},
        model,
        support_=np.array(support, np.int32),
        shape_fit_=(column_count if kernel.is_precomputed else vector_count, column_count),
        fit_status_=0,
        **attributes,
    )


def _shift_feature_indices(model: SVMModel, shift: int, column_count: int) -> SVMModel:
    """Return `model` with CSR support vectors, whose column indices are increased by `shift`."""
    vectors = sp.csr_array(model.vectors)
    csr_arrays = vectors.data, vectors.indices.astype(np.int64) + shift, vectors.indptr
    return replace(model, vectors=sp.csr_array(csr_arrays, (vectors.shape[0], column_count)))


def _get_index_base(model: SVMModel, zero_based: bool) -> int:
    """Return the file's index of X's first column. Under a precomputed kernel it is always 1."""
    return 0 if zero_based and not model.kernel.is_precomputed else 1


def _reorder_classes(model: SVMModel, order: np.ndarray) -> SVMModel:
    """Return an equivalent classifier whose class i is class `order[i]` of `model`.

    The decision value of a pair is negated if the permutation swaps its two classes.
    """

    def get_coef_row_indices(classes: np.ndarray, other_classes: np.ndarray) -> np.ndarray:
        """Return the row of `coef` for the pair of each of `classes` and `other_classes`."""
        return other_classes - (other_classes > classes)

    n_classes = len(order)
    n_support = model.n_support[order]
    vector_order = np.argsort(np.repeat(np.argsort(order), model.n_support), kind="stable")
    # For each entry of the new `coef`: the class of its vector, and the other class of its pair.
    classes = np.repeat(np.arange(n_classes), n_support)
    coef_rows = np.arange(n_classes - 1)[:, None]
    other_classes = coef_rows + (coef_rows >= classes)
    coef_signs = np.where(
        (classes < other_classes) == (order[classes] < order[other_classes]), 1, -1
    )
    coef = (
        coef_signs
        * model.coef[get_coef_row_indices(order[classes], order[other_classes]), vector_order]
    )

    first, second = order[get_class_pairs(n_classes).T]
    pair_order = get_pair_indices_by_class(n_classes)[first, get_coef_row_indices(first, second)]
    pair_signs = np.where(first < second, 1, -1)
    sigmoids = model.sigmoids
    if sigmoids is not None:  # Swapping a pair keeps its sigmoid's slope, and negates the offset.
        sigmoids = sigmoids[:, pair_order] * [np.abs(pair_signs), pair_signs]
    return replace(
        model,
        vectors=model.vectors[vector_order],
        n_support=n_support,
        coef=coef,
        intercept=pair_signs * model.intercept[pair_order],
        sigmoids=sigmoids,
    )
