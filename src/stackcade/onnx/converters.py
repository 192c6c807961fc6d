"""The skl2onnx parsers, shape calculators and converters of stackcade's estimators."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from skl2onnx import (
    parse_sklearn_submodel,
    supported_converters,
    update_registered_converter,
    update_registered_parser,
)

# skl2onnx has no public way to get the parser that `update_registered_parser` replaces.
from skl2onnx._parse import _parse_sklearn_simple_model, sklearn_parsers_map
from skl2onnx.common.data_types import (
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_proto_type,
)
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OutlierMixin,
    is_classifier,
    is_outlier_detector,
)
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import all_estimators

from stackcade.elm.base import BaseELM
from stackcade.onnx.graph_builder import OnnxGraphBuilder
from stackcade.onnx.predictors import build_classifier, build_values
from stackcade.onnx.structure import (
    ESTIMATOR_TYPES,
    META_ESTIMATOR_TYPES,
    check_input_width,
    check_predictor,
    contains_stackcade_estimator,
    parse_preprocessing,
)
from stackcade.svm.multi_output.estimators import MultiOutputSVR

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [False, True],
    "output_class_labels": [False, True],
    "raw_scores": [False, True],
}
# The constructor parameters through which scikit-learn's meta-estimators take estimators.
_SUBESTIMATOR_PARAMETERS = frozenset(
    {"estimator", "estimators", "regressor", "transformer_list", "transformers"}
)


class _Adapter(BaseEstimator):
    """Routes `predictor` to our converter. skl2onnx picks converters and outputs by class."""

    def __init__(self, predictor: Any) -> None:
        self.predictor = predictor


class _ClassifierAdapter(ClassifierMixin, _Adapter):
    @property
    def classes_(self) -> np.ndarray:
        return self.predictor.classes_


class _OutlierAdapter(OutlierMixin, _Adapter):
    pass


@cache
def register_estimator_converters() -> None:
    """Register our estimators, and intercept every meta-estimator that contains one."""
    for adapter_type in _Adapter, _ClassifierAdapter, _OutlierAdapter:
        options = _CLASSIFIER_OPTIONS if adapter_type is _ClassifierAdapter else None
        alias = f"Stackcade{adapter_type.__name__}"
        update_registered_converter(
            adapter_type, alias, _infer_output_shapes, _convert_estimator, options=options
        )
    supported_names = set(supported_converters(from_sklearn=True))
    meta_estimator_types = {
        cls
        for name, cls in all_estimators()
        if name in supported_names
        and _SUBESTIMATOR_PARAMETERS & inspect.signature(cls).parameters.keys()
    }
    for cls in {*ESTIMATOR_TYPES, *META_ESTIMATOR_TYPES, *meta_estimator_types}:
        default_parser = sklearn_parsers_map.get(cls, _parse_sklearn_simple_model)
        update_registered_parser(cls, partial(_parse_estimator, default_parser))


def _parse_estimator(
    default_parser: Callable, scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> list[Any]:
    """Declare the operators of `model`. One without our estimators goes to `default_parser`."""
    if not contains_stackcade_estimator(model):
        return default_parser(scope, model, inputs, custom_parsers=custom_parsers)
    check_predictor(model)
    path, inputs = parse_preprocessing(scope, model, inputs)
    predictor = path[-1]
    adapter_type = _OutlierAdapter if is_outlier_detector(predictor) else _Adapter
    adapter = (_ClassifierAdapter if is_classifier(predictor) else adapter_type)(predictor)
    # An inner estimator's options override an outer one's, and an instance's override its class's.
    options: dict[str, Any] = {}
    for estimator in path:
        for key in type(estimator), id(estimator):
            options |= (scope.options or {}).get(key) or {}
    scope.options = {**(scope.options or {}), id(adapter): options}
    return parse_sklearn_submodel(scope, adapter, inputs)


def _get_converter_option(operator: Any, name: str, default: Any) -> Any:
    return operator.scope_inst.get_options(operator.raw_operator, {name: default})[name]


def _get_class_labels(operator: Any) -> np.ndarray:
    """Return the labels that the graph outputs: strings or int64, as ONNX requires."""
    classes = operator.raw_operator.classes_
    if _get_converter_option(operator, "nocl", False):
        return np.arange(len(classes))
    if classes.dtype.kind in "OU" and isinstance(classes[0], str):
        return classes
    if classes.dtype.kind not in "Obiuf" or not all(abs(int(label)) < 2**63 for label in classes):
        raise ValueError(
            f"ONNX labels must be strings or 64-bit integers; got {classes[:5].tolist()}. "
            "Pass options={'nocl': True} to export indices into classes_."
        )
    return classes.astype(np.int64)


def _infer_output_shapes(operator: Any) -> None:
    """Set the types and shapes of `operator`'s outputs. This is skl2onnx's shape calculator."""
    model = operator.raw_operator.predictor
    row_count = operator.inputs[0].get_first_dimension()
    if not all(variable.is_root for variable in operator.inputs):  # `align_inputs` checks those.
        check_input_width(model, operator.inputs)
    if is_classifier(model):
        label_type = (
            Int64TensorType if _get_class_labels(operator).dtype.kind == "i" else StringTensorType
        )
        label_shape = [len(model.classes_)] if getattr(model, "multilabel_", False) else []
        operator.outputs[0].type = label_type([row_count, *label_shape])
        if _get_converter_option(operator, "zipmap", True) is True:
            # The ZipMap operator accepts float32 only.
            operator.outputs[1].type = FloatTensorType()
        operator.outputs[1].type.shape = [row_count, len(model.classes_)]
        return
    output_count = model.coding_.n_outputs if isinstance(model, BaseELM) else 1
    if isinstance(model, MultiOutputRegressor):
        output_count = len(model.estimators_)
    elif isinstance(model, MultiOutputSVR):
        output_count = len(model.intercept_)
    for variable in operator.outputs:
        variable.type.shape = [row_count, output_count]


def _convert_estimator(scope: Any, operator: Any, container: Any) -> None:
    """Add the graph of `operator`'s predictor to `container`. This is skl2onnx's converter."""
    model = operator.raw_operator.predictor
    graph = OnnxGraphBuilder(scope, container)
    inputs = list(operator.inputs)
    if is_classifier(model):
        use_raw_scores = _get_converter_option(operator, "raw_scores", False)
        use_probabilities = hasattr(model, "predict_proba") and not use_raw_scores
        indices, scores = build_classifier(graph, model, inputs, use_probabilities)
        results = [graph.add_node("Gather", _get_class_labels(operator), indices), scores]
    else:
        results = [values := build_values(graph, model, inputs)]
        if is_outlier_detector(model):
            results.insert(0, (values > 0.0).cast_to_float64() * 2.0 - 1.0)
    for result, variable in zip(results, operator.outputs, strict=True):
        if isinstance(variable.type, StringTensorType):
            result.apply_operator("Identity", name=variable.full_name)
        else:
            result.apply_operator(
                "Cast", name=variable.full_name, to=guess_proto_type(variable.type)
            )
