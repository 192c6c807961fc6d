"""The graph of any exportable predictor: an SVM, an ELM, or a meta-estimator of them.

skl2onnx's converters for these meta-estimators do not reproduce scikit-learn's predictions.
"""

from typing import Any

import numpy as np
import sklearn
from onnx import TensorProto
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor

from stackcade.elm.base import BaseELM
from stackcade.elm.target_encoding import TargetScaling
from stackcade.onnx import elm, svm
from stackcade.onnx.graph_builder import OnnxGraphBuilder, OnnxTensor
from stackcade.onnx.structure import (
    DELEGATING_TYPES,
    align_inputs,
    get_subestimators,
    parse_preprocessing,
)
from stackcade.svm.interop.estimator_factory import get_fitted_svm
from stackcade.svm.multi_output.estimators import OneVsRestSVC

_FLOAT64 = np.finfo(np.float64)
# From 1.10, CalibratedClassifierCV prefers logits of `predict_proba` to `decision_function`.
_CALIBRATES_LOGITS = not sklearn.__version__.startswith("1.9.")


def build_values(graph: OnnxGraphBuilder, model: Any, inputs: list[Any]) -> OnnxTensor:
    """Return a regressor's predictions or one-class scores, of shape (n_rows, n_outputs)."""
    (*_, model), inputs = parse_preprocessing(graph.scope, model, inputs)
    if isinstance(model, MultiOutputRegressor):
        return graph.concatenate_columns(
            [build_values(graph, regressor, inputs) for regressor in model.estimators_]
        )
    X = _concatenate_inputs(graph, model, inputs)
    if isinstance(model, BaseELM):
        assert isinstance(model.coding_, TargetScaling)
        return elm.build_regressor_outputs(
            model.coding_, elm.build_network_outputs(model.network_, X)
        )
    return svm.build_decision_values(get_fitted_svm(model).model_, X)


def build_classifier(
    graph: OnnxGraphBuilder, model: Any, inputs: list[Any], use_probabilities: bool
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return indices into `classes_`, and probabilities or scores of shape (n_rows, n_classes).

    With two classes, the scores are `decision_function` negated, and `decision_function`.
    """
    (*_, model), inputs = parse_preprocessing(graph.scope, model, inputs)
    if isinstance(model, CalibratedClassifierCV):
        if not use_probabilities:
            raise ValueError("raw_scores=True is invalid: CalibratedClassifierCV has no scores.")
        first, *others = (
            _build_calibrated_probabilities(graph, calibrated, inputs)
            for calibrated in model.calibrated_classifiers_
        )
        probabilities = sum(others, first) / (len(others) + 1.0)
        return probabilities.compute_argmax(), probabilities
    if isinstance(model, OneVsRestClassifier):
        return _build_one_vs_rest(graph, model, inputs, use_probabilities)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return _build_threshold_classifier(graph, model, inputs, use_probabilities)
    X = _concatenate_inputs(graph, model, inputs)
    model = model if isinstance(model, BaseELM) else get_fitted_svm(model)
    if use_probabilities and not _has_fitted_probabilities(model):
        raise NotFittedError("This model was fitted with probability=False. Fit it again.")
    if isinstance(model, OneVsRestSVC):
        return svm.build_one_vs_rest_outputs(model, X, use_probabilities)
    graph_module: Any = elm if isinstance(model, BaseELM) else svm
    return graph_module.build_classifier_outputs(model, X, use_probabilities)


def _has_fitted_probabilities(model: Any) -> bool:
    if isinstance(model, BaseELM):
        return hasattr(model, "slopes_")
    return model.model_.sigmoids is not None


def _concatenate_inputs(graph: OnnxGraphBuilder, model: Any, inputs: list[Any]) -> OnnxTensor:
    """Return skl2onnx's `inputs` as one float64 tensor, in the column order of `model`'s fit."""
    return graph.concatenate_columns(
        [
            OnnxTensor(graph, variable.full_name).cast_to_float64()
            for variable in align_inputs(model, inputs)
        ]
    )


def _build_calibrated_probabilities(
    graph: OnnxGraphBuilder, calibrated: Any, inputs: list[Any]
) -> OnnxTensor:
    """Return the probabilities of one item of `calibrated_classifiers_`."""
    estimator, class_count = calibrated.estimator, len(calibrated.classes)
    if len(estimator.classes_) != class_count:
        raise ValueError(
            f"CalibratedClassifierCV has {class_count} classes, but one of its estimators was "
            f"fitted on {len(estimator.classes_)}, so it cannot be exported to ONNX."
        )
    use_probabilities = hasattr(estimator, "predict_proba") and (
        _CALIBRATES_LOGITS or not hasattr(estimator, "decision_function")
    )
    if not use_probabilities and class_count > 2 and _has_pairwise_scores(estimator):
        raise ValueError("CalibratedClassifierCV needs decision_function_shape='ovr', not 'ovo'.")
    _, scores = build_classifier(graph, estimator, inputs, use_probabilities)
    if use_probabilities and calibrated.method == "sigmoid" and _CALIBRATES_LOGITS:
        scores = scores.clip_values(_FLOAT64.eps, 1 - _FLOAT64.eps)
        scores = (scores / (-scores + 1.0)).apply_operator("Log")
    elif use_probabilities and calibrated.method == "temperature":
        scores = (
            scores.apply_operator("Max", _FLOAT64.eps) if _CALIBRATES_LOGITS else scores + 1e-12
        )
        scores = scores.apply_operator("Log")
    if calibrated.method == "temperature":
        return (scores * float(calibrated.calibrators[0].beta_)).apply_operator("Softmax", axis=1)
    columns = []
    # With two classes there is one calibrator, for the second class.
    for index, calibrator in enumerate(calibrated.calibrators, start=int(class_count == 2)):
        column = scores.gather_indices([index])
        if calibrated.method == "isotonic":
            columns.append(
                _build_interpolation(column, calibrator.X_thresholds_, calibrator.y_thresholds_)
            )
        else:
            logits = column * -float(calibrator.a_) - float(calibrator.b_)
            columns.append(logits.apply_operator("Sigmoid"))
    probabilities = graph.concatenate_columns(columns)
    if class_count == 2:
        return _prepend_complement(probabilities)
    # A row of zeros becomes uniform. ONNX Runtime would drop the addition of so small a constant.
    probabilities = probabilities.apply_operator("Max", _FLOAT64.tiny)
    return probabilities / probabilities.sum_last_axis()


def _has_pairwise_scores(model: Any) -> bool:
    """Return whether `model.decision_function` has one column per pair of classes."""
    if isinstance(model, DELEGATING_TYPES):
        return _has_pairwise_scores(get_subestimators(model)[0])
    return getattr(model, "decision_function_shape", "ovr") == "ovo"


def _build_interpolation(
    values: OnnxTensor, knots: np.ndarray, knot_values: np.ndarray
) -> OnnxTensor:
    """Apply `np.interp` to a column. Constant segments are exact, so that ties are preserved."""
    knots, knot_values = knots.astype(np.float64), knot_values.astype(np.float64)
    slopes = np.append(np.diff(knot_values) / np.diff(knots), 0.0)
    values = values.clip_values(knots[0], knots[-1])
    later_knot_counts = values.apply_operator("Less", knots).cast_to_float64().sum_last_axis()
    segments = (-later_knot_counts + (len(knots) - 1.0)).apply_operator(
        "Cast", to=TensorProto.INT64
    )
    start, start_value, slope = (
        values.graph.add_node("Gather", table, segments) for table in (knots, knot_values, slopes)
    )
    return (values - start) * slope + start_value


def _prepend_complement(probabilities: OnnxTensor) -> OnnxTensor:
    return probabilities * [-1.0, 1.0] + [1.0, 0.0]


def _build_one_vs_rest(
    graph: OnnxGraphBuilder, model: OneVsRestClassifier, inputs: list[Any], use_probabilities: bool
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return the outputs of `build_classifier` for a `OneVsRestClassifier`."""

    def stack_positive_columns(as_probabilities: bool) -> OnnxTensor:
        return graph.concatenate_columns(
            [
                build_classifier(graph, estimator, inputs, as_probabilities)[1].gather_indices([1])
                for estimator in model.estimators_
            ]
        )

    # `predict` ranks by `decision_function` if it exists, whichever columns are exported.
    ranks_probabilities = not hasattr(model, "decision_function")
    ranking = columns = stack_positive_columns(ranks_probabilities)
    if use_probabilities != ranks_probabilities:
        columns = stack_positive_columns(use_probabilities)
    if len(model.estimators_) > 1:
        normalized = columns / columns.sum_last_axis().apply_operator("Max", _FLOAT64.tiny)
        return ranking.compute_argmax(), normalized if use_probabilities else columns
    indices = ((ranking - (0.5 if ranks_probabilities else 0.0)) * [0.0, 1.0]).compute_argmax()
    return indices, _prepend_complement(columns) if use_probabilities else columns * [-1.0, 1.0]


def _build_threshold_classifier(
    graph: OnnxGraphBuilder, model: Any, inputs: list[Any], use_probabilities: bool
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return the outputs of `build_classifier` for a fixed or tuned decision threshold."""
    (estimator,) = get_subestimators(model)
    thresholds_probabilities = (
        hasattr(estimator, "predict_proba") and model.response_method != "decision_function"
    )
    if isinstance(model, TunedThresholdClassifierCV):
        threshold, positive_label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, positive_label = model.threshold, model.pos_label
    if threshold == "auto":
        threshold = 0.5 if thresholds_probabilities else 0.0
    positive_index = 1 if positive_label is None else list(model.classes_).index(positive_label)
    _, columns = build_classifier(graph, estimator, inputs, thresholds_probabilities)
    is_negative = columns.gather_indices(positive_index).apply_operator("Less", float(threshold))
    indices = is_negative.apply_operator("Where", 1 - positive_index, positive_index)
    if use_probabilities != thresholds_probabilities:
        _, columns = build_classifier(graph, estimator, inputs, use_probabilities)
    return indices, columns
