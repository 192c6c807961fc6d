"""Selecting the lowest precision mode in which a model's decision values are accurate.

An accurate gradient does not imply accurate predictions. The solver adds up small changes of the
coefficients, whereas a prediction adds up whole coefficients, in another order and around another
center. `NuSVC` also divides them by its margin. So the finished model is what is verified.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from stackcade.svm.backends.cpu.feature_transform import (
    FeatureTransform,
    compress_if_mostly_zero,
    get_precision_modes,
)
from stackcade.svm.model import SVMModel
from stackcade.svm.solver.precision import MAX_VALUE_ERROR
from stackcade.svm.solver.precision_modes import get_highest_precision, get_unit_roundoff

# The largest error of a sigmoid's argument. A probability's error is at most a quarter of this.
_MAX_LOGIT_ERROR = 0.004
# The largest error at any row is assumed to be at most this many times the largest on the sample.
SAFETY_FACTOR = 4
# Accumulating a chunk of terms adds about this many rounding errors to each.
_SUMMATION_ERROR_AMPLIFICATION = 12
_WORST_VECTOR_COUNT, _SPACED_VECTOR_COUNT, _MAX_OUTPUT_COUNT = 12, 40, 256


def select_prediction_precision(
    model: SVMModel, max_error: float, max_error_to_spread: float | None = None
) -> SVMModel:
    """Return `model` with the lowest accurate precision mode, not below `model.arithmetic`.

    `max_error` limits the error of the decision values. If given, `max_error_to_spread` also limits
    it to that fraction of an output's interdecile range. Steep sigmoids limit it further.
    If the rounding bound is inconclusive, the error is measured against the highest mode, at
    the vectors that amplify rounding most and at evenly spaced ones.
    """
    kernel, vectors = model.kernel, model.vectors
    *lower_modes, highest_mode = get_precision_modes(kernel, vectors)
    candidates = [
        mode for mode in lower_modes if get_highest_precision(mode, model.arithmetic) == mode
    ]
    if not kernel.is_nonlinear or not model.coef.size or not candidates:
        return model
    vectors = compress_if_mostly_zero(vectors)  # Once, for all the operators below.
    transform = FeatureTransform.from_rows(kernel, vectors)
    amplification = transform.create_operator(vectors, "float64").error_amplification
    slopes = np.zeros(len(model.intercept)) if model.sigmoids is None else model.sigmoids[0]
    allowed_errors = 1 / np.maximum(1 / max_error, np.abs(slopes) / _MAX_LOGIT_ERROR)
    error_ratios = _bound_rounding_errors(model, amplification) / allowed_errors
    if max_error_to_spread is None and get_unit_roundoff(candidates[0]) * error_ratios.max() <= 1:
        return model

    output_indices = np.argsort(error_ratios)[-_MAX_OUTPUT_COUNT:]
    max_coef = abs(model.coef).max(axis=0)
    term_errors = amplification * (max_coef.toarray() if sp.issparse(max_coef) else max_coef)
    worst_indices = np.argsort([amplification, term_errors])[:, -_WORST_VECTOR_COUNT:]
    spaced_indices = np.arange(_SPACED_VECTOR_COUNT) * len(amplification) // _SPACED_VECTOR_COUNT
    sample = vectors[np.union1d(worst_indices, spaced_indices)]

    def predict_sample(candidate: SVMModel) -> np.ndarray:
        return candidate.map_decisions(sample, lambda decisions, _: decisions[output_indices].T)

    expected = predict_sample(replace(model, vectors=vectors, arithmetic=highest_mode))
    if not np.isfinite(expected).all():
        raise ValueError(
            "The decision values overflow: the coefficients or support vectors are too large."
        )
    allowed_errors = allowed_errors[output_indices]
    if max_error_to_spread is not None:
        spreads = np.ptp(np.quantile(expected, [0.1, 0.9], axis=0), axis=0)
        allowed_errors = np.minimum(allowed_errors, max_error_to_spread * spreads)
    for mode in candidates:
        power = 0.5 if mode == "float32 differences" else 1
        # A vector's errors can cancel against itself, so a sample does not show this one.
        if get_unit_roundoff(mode) * amplification.max() ** power <= MAX_VALUE_ERROR:
            errors = np.abs(
                predict_sample(replace(model, vectors=vectors, arithmetic=mode)) - expected
            )
            if (SAFETY_FACTOR * errors <= allowed_errors).all():
                return replace(model, arithmetic=mode)
    return replace(model, arithmetic=highest_mode)


def _bound_rounding_errors(model: SVMModel, amplification: np.ndarray) -> np.ndarray:
    """Estimate an upper bound on each output's error, in units of the roundoff.

    `amplification` is each vector's `KernelOperator.error_amplification`. Every kernel value is
    assumed to be at its maximum. The terms' errors are independent, except for that of the query
    row, which is common to all.
    """
    if not model.kernel.is_translation_invariant:
        # The error of a dot product depends on the norms of both rows.
        amplification = np.sqrt(amplification * amplification.max())
    # Each column adds an independent error, of about a quarter of the roundoff, to a dot product.
    product_amplification = amplification * (
        1 + (model.vectors.size / len(amplification)) ** 0.5 / 4
    )
    coef = model.output_coef
    with np.errstate(over="ignore"):
        term_errors = coef.data * (_SUMMATION_ERROR_AMPLIFICATION + product_amplification)[coef.col]
        deviations = np.sqrt(np.bincount(coef.row, term_errors**2, coef.shape[0]))
        return SAFETY_FACTOR * deviations + np.abs(coef.tocsr() @ amplification)
