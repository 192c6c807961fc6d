"""The lines that LIBSVM's `svm-train` prints for each dual problem that it solves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stackcade.inputs.partitions import Matrix
from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import get_class_pairs, get_pair_indices_by_class

# The relative rounding error within which a coefficient counts as being at its bound.
_BOUND_TOLERANCE = 1e-9


def format_summary(
    svm_type: str, svm: Any, X: Matrix, y: np.ndarray, class_weights: np.ndarray | None
) -> Iterator[str]:
    """Yield the summary lines that `svm-train` prints for `svm`, fitted on `X` and `y`.

    `class_weights` is None unless `svm` is a classifier.
    """
    model = svm.model_
    output_count = len(model.intercept)
    class_count = len(model.n_support)
    vector_classes = np.repeat(np.arange(class_count), model.n_support)
    # The output that each coefficient contributes to, in the layout of `model.coef`.
    outputs = get_pair_indices_by_class(max(2, class_count))[vector_classes].T

    def sum_by_output(terms: np.ndarray) -> np.ndarray:
        return np.bincount(outputs.ravel(), terms.ravel(), output_count)

    magnitudes = np.abs(model.coef)
    alpha_sums = sum_by_output(magnitudes)
    bounds = getattr(svm, "C", 1.0)
    kernel_sums = _compute_kernel_sums(model, X[svm.support_], outputs)
    objectives = sum_by_output(model.coef * kernel_sums) / 2
    parameter_lines = [""] * output_count
    if svm_type == "c_svc":
        assert class_weights is not None
        objectives -= alpha_sums
        bounds = svm.C * class_weights[vector_classes]
        pairs = get_class_pairs(class_count)
        costs = svm.C * class_weights[pairs]
        row_counts = np.bincount(y)[pairs].sum(axis=1)
        for output in np.flatnonzero((costs[:, 0] == costs[:, 1]) & (costs[:, 0] > 0)).tolist():
            nu = alpha_sums[output] / (costs[output, 0] * row_counts[output])
            parameter_lines[output] = f"nu = {nu:f}"
    elif svm_type == "nu_svc":
        bounds = 1 / svm.margins_[outputs]
        parameter_lines = [f"C = {1 / margin:f}" for margin in svm.margins_]
    elif svm_type == "epsilon_svr":
        objectives += svm.epsilon * alpha_sums - model.coef @ y[svm.support_]
        parameter_lines = [f"nu = {alpha_sums[0] / (svm.C * len(y)):f}"]
    elif svm_type == "nu_svr":
        objectives -= model.coef @ y[svm.support_]
        # The optimal ε leaves a fraction ν of the residuals outside the tube.
        residuals = np.abs(y - svm.predict(X))
        epsilon = np.quantile(residuals, 1 - svm.nu, method="averaged_inverted_cdf")
        parameter_lines = [f"epsilon = {epsilon:f}"]

    vector_counts = sum_by_output(magnitudes > 0)
    bounded_counts = sum_by_output(magnitudes >= bounds * (1 - _BOUND_TOLERANCE))
    for output, iteration_count in enumerate(np.ravel(svm.n_iter_)):
        yield f"optimization finished, #iter = {iteration_count}"
        if parameter_lines[output]:
            yield parameter_lines[output]
        yield f"obj = {objectives[output]:f}, rho = {-model.intercept[output]:f}"
        yield f"nSV = {vector_counts[output]:.0f}, nBSV = {bounded_counts[output]:.0f}"


def _compute_kernel_sums(model: SVMModel, X_support: Matrix, outputs: np.ndarray) -> np.ndarray:
    """Return the decision values, without intercepts, at the support vectors `X_support`.

    `outputs` has the layout of `model.coef`, and holds the output index of each coefficient. The
    result has the same layout.
    """
    if not outputs.size:
        return np.zeros(outputs.shape)

    def select_outputs(decisions: np.ndarray, rows: slice) -> np.ndarray:
        return np.take_along_axis(decisions, outputs[:, rows], axis=0).T

    with use_thread_pool(None, X_support.shape[0] * model.flops_per_row):
        return model.map_decisions(X_support, select_outputs).T - model.intercept[outputs]
