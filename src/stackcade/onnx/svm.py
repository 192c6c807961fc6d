"""ONNX graphs of SVM predictions. They follow `svm.model`.

ONNX's SVM operators are not used: they store float32 only, which is too inaccurate for large
coefficients or for features with a large offset.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto
from sklearn.utils.extmath import row_norms

from stackcade.inputs.partitions import Matrix
from stackcade.onnx.graph_builder import OnnxTensor
from stackcade.svm.base_exact import SingleClassifier
from stackcade.svm.coupling import MIN_PROBABILITY
from stackcade.svm.kernels import Metric, ScalarFunction
from stackcade.svm.model import SVMModel
from stackcade.svm.multi_output.estimators import OneVsRestSVC
from stackcade.svm.one_vs_one import get_class_pairs, get_pair_indices_by_class

# In the precision mode "differences", a feature's squared distance is computed directly, instead
# of by the dot-product expansion, if γ(v − centre)² exceeds this for any support vector v.
_MAX_DOT_PRODUCT_EXPONENT = 1e4
_TINY, _MAX_EXPONENT = np.finfo(np.float64).tiny, 700.0


def build_decision_values(model: SVMModel, X: OnnxTensor) -> OnnxTensor:
    """Return the decision values of `model`, of shape (n_rows, n_outputs)."""
    coef = X.graph.densify_matrix(model.coef)
    model = replace(model, vectors=model.vectors.astype(np.float64, copy=False), coef=coef)
    if not model.kernel.is_nonlinear or not model.coef.size:
        sums = X.multiply_by_transpose(model.primal_weights)
        if model.kernel.normalizes_rows:
            sums = sums / (X * X).sum_last_axis().apply_operator("Max", _TINY).apply_operator(
                "Sqrt"
            )
        return sums + model.intercept
    build_kernel_values = _build_kernel_function(model, X)
    stops = np.cumsum(model.n_support)
    class_sums = []
    for start, stop in zip(stops - model.n_support, stops, strict=True):
        # A class with no support vectors uses the model's first, with coefficients of 0.
        class_slice = slice(start, stop) if stop > start else slice(1)
        coef = model.coef[:, class_slice].T * (stop > start)
        class_sums.append(build_kernel_values(model.vectors[class_slice]) @ coef)
    if (n_classes := len(class_sums)) == 1:
        return class_sums[0] + model.intercept
    # Each class has one partial sum per other class. A pair's decision value adds two of them.
    partial_sums = X.graph.concatenate_columns(class_sums)
    first, second = get_class_pairs(n_classes).T
    stride = n_classes - 1
    first_sums = partial_sums.gather_indices(first * stride + second - 1)
    second_sums = partial_sums.gather_indices(second * stride + first)
    return first_sums + second_sums + model.intercept


def build_classifier_outputs(
    svm: SingleClassifier, X: OnnxTensor, use_probabilities: bool
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return indices into `classes_`, and probabilities or scores of shape (n_rows, n_classes)."""
    n_classes = len(svm.classes_)
    decisions = build_decision_values(svm.model_, X)
    pair_indices = get_pair_indices_by_class(n_classes)
    classes = np.arange(n_classes)
    signs = np.where(np.arange(n_classes - 1) >= classes[:, None], 1.0, -1.0)
    # Class c is second in c pairs, and wins each of those unless its decision value is positive.
    is_positive = (decisions > 0.0).cast_to_float64().gather_indices(pair_indices)
    votes = (is_positive * signs).sum_last_axis(keepdims=False) + 1.0 * classes
    scores = (decisions.gather_indices(pair_indices) * signs).sum_last_axis(keepdims=False)
    if n_classes > 2:
        scores = votes + scores / (scores.apply_operator("Abs") * 3.0 + 3.0)
    tie_ranks = classes if svm._tie_order is None else np.argsort(svm._tie_order)
    ranking = scores if svm.break_ties and n_classes > 2 else votes - tie_ranks / n_classes
    indices = ranking.compute_argmax()
    if use_probabilities:
        return indices, _build_coupled_probabilities(svm.model_, decisions)
    return indices, scores


def build_one_vs_rest_outputs(
    svm: OneVsRestSVC, X: OnnxTensor, use_probabilities: bool
) -> tuple[OnnxTensor, OnnxTensor]:
    """Like `build_classifier_outputs`. A multilabel model has an index, 0 or 1, per label."""
    scores = build_decision_values(svm.model_, X)
    signs = [-1.0, 1.0] if len(svm.model_.intercept) == 1 else [1.0]
    if svm.multilabel_:
        indices = (scores > 0.0).apply_operator("Cast", to=TensorProto.INT64)
    else:
        indices = (scores * signs).compute_argmax()
    if not use_probabilities:
        return indices, scores * signs
    assert svm.model_.sigmoids is not None
    slopes, offsets = svm.model_.sigmoids
    # The exponential keeps the ratios of small probabilities, which the Sigmoid operator rounds.
    exponents = ((scores * slopes + offsets) * signs).clip_values(-_MAX_EXPONENT, _MAX_EXPONENT)
    probabilities = (exponents.apply_operator("Exp") + 1.0).apply_operator("Reciprocal")
    return (
        indices,
        probabilities if svm.multilabel_ else probabilities / probabilities.sum_last_axis(),
    )


def _build_kernel_function(model: SVMModel, X: OnnxTensor) -> Callable[[Matrix], OnnxTensor]:
    """Return a function from n support vectors to their kernel values, of shape (n_rows, n)."""
    kernel = model.kernel
    if kernel.metric is Metric.SQUARED_DISTANCE and kernel.function is ScalarFunction.EXPONENTIAL:
        return _build_rbf_kernel_function(model, X)
    if kernel.metric is Metric.TANIMOTO_SIMILARITY:
        return partial(_build_tanimoto_values, X)
    dot_product_functions = ScalarFunction.POWER, ScalarFunction.TANH
    if kernel.metric is not Metric.DOT_PRODUCT or kernel.function not in dot_product_functions:
        raise ValueError(f"kernel={kernel.name!r} cannot be exported to ONNX.")

    def build_kernel_values(vectors: Matrix) -> OnnxTensor:
        products = X.multiply_by_transpose(kernel.gamma * vectors) + float(kernel.coef0)
        if kernel.function is ScalarFunction.TANH:
            return products.apply_operator("Tanh")
        return products.apply_operator("Pow", float(kernel.degree))

    return build_kernel_values


def _build_tanimoto_values(X: OnnxTensor, vectors: Matrix) -> OnnxTensor:
    """Return the Tanimoto similarities of X to n `vectors`, of shape (n_rows, n)."""
    products = X.multiply_by_transpose(vectors)
    vector_norms = row_norms(vectors, squared=True)
    unions = (X * X).sum_last_axis() + vector_norms - products
    are_both_zero = unions.apply_operator("Less", _TINY).cast_to_float64()
    return (products + are_both_zero) / (unions + are_both_zero)


def _build_rbf_kernel_function(model: SVMModel, X: OnnxTensor) -> Callable[[Matrix], OnnxTensor]:
    """Return `_build_kernel_function` for the RBF kernel.

    Rows are centred on the support vectors' median, to limit the cancellation in the expansion
    ‖x − v‖² = ‖x‖² − 2x·v + ‖v‖². Features for which that is not enough are subtracted directly.
    """
    gamma = model.kernel.gamma
    n_features = model.vectors.shape[1]
    is_sparse = sp.issparse(model.vectors)
    columns = np.union1d(model.vectors.indices, [0]) if is_sparse else np.arange(n_features)
    all_vectors = X.graph.densify_matrix(model.vectors[:, columns])
    centre = np.zeros(n_features)
    centre[columns] = np.median(all_vectors, axis=0)
    uses_expansion = np.ones(n_features, bool)
    if model.arithmetic == "differences":
        max_exponents = gamma * np.abs(all_vectors - centre[columns]).max(axis=0) ** 2
        uses_expansion[columns] = max_exponents <= _MAX_DOT_PRODUCT_EXPONENT
    X_centred = X - centre
    row_terms = (X_centred * X_centred) @ (gamma * uses_expansion[:, None])
    if is_sparse:
        X_centred = X_centred.gather_indices(columns)

    def build_kernel_values(vectors: Matrix) -> OnnxTensor:
        dense_vectors = X.graph.densify_matrix(vectors[:, columns])
        centred_vectors = (dense_vectors - centre[columns]) * uses_expansion[columns]
        vector_terms = gamma * np.vecdot(centred_vectors, centred_vectors)
        exponents = X_centred @ (2 * gamma * centred_vectors.T) - row_terms - vector_terms
        for index in np.flatnonzero(~uses_expansion[columns]):
            differences = X.gather_indices([columns[index]]) - dense_vectors[:, index]
            exponents = exponents - differences * differences * float(gamma)
        return exponents.apply_operator("Exp")

    return build_kernel_values


def _build_coupled_probabilities(model: SVMModel, decisions: OnnxTensor) -> OnnxTensor:
    """Return `couple_pairwise_probabilities` of `decisions`, of shape (n_rows, n_classes).

    ONNX has no linear solver, so Gauss-Jordan elimination is unrolled. The matrix is positive
    definite, and so needs no pivoting.
    """
    assert model.sigmoids is not None
    slopes, offsets = model.sigmoids
    n_classes = len(model.n_support)
    pair_probabilities = (decisions * -slopes - offsets).apply_operator("Sigmoid")
    pair_probabilities = pair_probabilities.clip_values(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if n_classes == 2:
        return pair_probabilities * [1.0, -1.0] + [0.0, 1.0]
    # r[:, i, j] is P(i | i or j), of shape (n_rows, n_classes, n_classes + 1). It is 0 on its
    # diagonal and in its last column, which becomes the right-hand side of the linear system.
    shape = n_classes, n_classes + 1
    pair_indices = np.zeros(shape, int)
    is_first, is_second = np.zeros((2, *shape))
    first, second = get_class_pairs(n_classes).T
    pair_indices[first, second] = pair_indices[second, first] = np.arange(len(first))
    is_first[first, second] = is_second[second, first] = 1
    identity = np.eye(*shape)
    gathered = pair_probabilities.gather_indices(pair_indices)
    r = gathered * (is_first - is_second) + is_second
    r_transposed = gathered * (is_second - is_first) + is_first
    system = -(r * r_transposed) + 1.0 + (r_transposed * r_transposed).sum_last_axis() * identity
    for j in range(n_classes):
        pivot_row = system.gather_indices([j], axis=1)
        factors = system.gather_indices([j], axis=2) - identity[:, [j]]
        system = system - factors * (pivot_row / pivot_row.gather_indices([j], axis=2))
    solution = system.gather_indices(n_classes, axis=2).apply_operator("Max", np.finfo(float).eps)
    return solution / solution.sum_last_axis()
