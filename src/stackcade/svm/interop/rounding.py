"""Control of the rounding error in the decision values of imported and exported models."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.svm.model import SVMModel
from stackcade.svm.one_vs_one import get_class_pairs
from stackcade.svm.prediction_precision import SAFETY_FACTOR, select_prediction_precision

# Limits on a decision value's rounding error: absolute, and as a fraction of the values' spread.
_MAX_DECISION_ERROR = 1e-4
_MAX_RELATIVE_DECISION_ERROR = 1e-3
# Verifying a precision mode costs about as much as predicting this many rows.
_VERIFIED_ROW_COUNT = 256


def select_model_precision(model: SVMModel) -> SVMModel:
    """Return an imported `model` with the fastest precision mode that matches the most accurate."""
    model = replace(model, arithmetic="float32" if model.kernel.is_nonlinear else "float64")
    with (
        use_thread_pool(None, _VERIFIED_ROW_COUNT * model.flops_per_row),
        np.errstate(all="ignore"),
    ):
        return select_prediction_precision(
            model, SAFETY_FACTOR * _MAX_DECISION_ERROR, SAFETY_FACTOR * _MAX_RELATIVE_DECISION_ERROR
        )


def stabilize_linear_model(model: SVMModel) -> SVMModel:
    """Replace a linear model's support vectors by its primal weights w, if Σ βᵢ(vᵢ·x) would cancel.

    stackcade predicts with w·x. LIBSVM sums over the support vectors, which suffers catastrophic
    cancellation if they are far from the origin. The intercept then compensates for the rounding
    error of w, which depends on the order of the vectors, so call this before reordering them.
    """
    if not model.kernel.is_linear or not model.coef.size:
        return model
    if model.estimate_cancellation_error() <= _MAX_DECISION_ERROR:
        return model
    n_classes = len(model.n_support)
    # A pair's w becomes a support vector of its first class, with a coefficient in that pair only.
    first, second = get_class_pairs(max(2, n_classes)).T
    coef = np.zeros((len(model.coef), len(first)))
    coef[second - 1, np.arange(len(first))] = 1
    vectors = (
        sp.csr_array(model.primal_weights) if sp.issparse(model.vectors) else model.primal_weights
    )
    n_support = np.bincount(first, minlength=n_classes)
    return replace(model, vectors=vectors, n_support=n_support, coef=coef)
