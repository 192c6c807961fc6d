"""Which nestings of estimators can be exported, and how their input columns are matched."""

from typing import Any

import numpy as np
from skl2onnx import parse_sklearn_submodel
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, Int64TensorType
from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

import stackcade
from stackcade.elm.base import BaseELM
from stackcade.svm.interop.estimator_factory import get_fitted_svm

ESTIMATOR_TYPES = tuple(
    cls for name in stackcade.__all__ if isinstance(cls := getattr(stackcade, name), type)
)
_SEARCH_TYPES = GridSearchCV, RandomizedSearchCV
# These return the predictions of one subestimator unchanged.
DELEGATING_TYPES = Pipeline, *_SEARCH_TYPES, FrozenEstimator
# Types are compared exactly, because a subclass may override `predict`. Each type has a test.
META_ESTIMATOR_TYPES = (
    *DELEGATING_TYPES,
    CalibratedClassifierCV,
    OneVsRestClassifier,
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
    MultiOutputRegressor,
)
# skl2onnx's converters for other transformers take a single tensor.
_MULTI_INPUT_TYPES = ColumnTransformer, FeatureUnion, OneHotEncoder, OrdinalEncoder


def contains_stackcade_estimator(value: Any) -> bool:
    """Return whether the output of `value` depends on calling an SVM or ELM of stackcade's."""
    if isinstance(value, ESTIMATOR_TYPES):
        return True
    if isinstance(value, SelectorMixin):  # Its transform uses only the fitted mask.
        return False
    if isinstance(value, BaseEstimator):
        value = [value.best_estimator_] if "best_estimator_" in vars(value) else vars(value)
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, list | tuple) and any(map(contains_stackcade_estimator, items))


def get_subestimators(model: Any) -> list[Any]:
    """Return the fitted predictors that one of `META_ESTIMATOR_TYPES` calls."""
    if isinstance(model, Pipeline):
        return [model.steps[-1][1]]
    if isinstance(model, _SEARCH_TYPES):
        if not model.refit:
            raise ValueError("A search with refit=False has no best_estimator_ to export.")
        return [model.best_estimator_]
    if isinstance(model, FrozenEstimator):
        return [model.estimator]
    if isinstance(model, CalibratedClassifierCV):
        return [calibrated.estimator for calibrated in model.calibrated_classifiers_]
    if isinstance(model, OneVsRestClassifier | MultiOutputRegressor):
        return model.estimators_
    return [getattr(model, "estimator_", model.estimator)]


def check_predictor(model: Any) -> None:
    """Raise unless `model` and every estimator that it calls have a tested graph."""
    if type(model) not in ESTIMATOR_TYPES + META_ESTIMATOR_TYPES:
        raise TypeError(
            f"{type(model).__module__}.{type(model).__name__} cannot be exported to ONNX. The "
            "predictor must be an SVM or ELM of stackcade's, alone or inside "
            f"{', '.join(cls.__name__ for cls in META_ESTIMATOR_TYPES)}."
        )
    check_is_fitted(model)
    if type(model) in ESTIMATOR_TYPES:
        if not isinstance(model, BaseELM) and callable(get_fitted_svm(model).kernel):
            raise ValueError("A kernel that is a Python function cannot be exported to ONNX.")
        return
    subestimators = get_subestimators(model)
    if isinstance(model, Pipeline) and contains_stackcade_estimator(model.steps[:-1]):
        raise TypeError("An ELM can be exported as a pipeline's last step, not as a transformer.")
    if isinstance(model, OneVsRestClassifier) and model.multilabel_:
        raise ValueError("A multilabel OneVsRestClassifier cannot be exported to ONNX.")
    for subestimator in subestimators:
        check_predictor(subestimator)
        if is_classifier(subestimator) != is_classifier(model):
            raise TypeError(
                f"{type(model).__name__} of {type(subestimator).__name__} cannot be exported to "
                "ONNX: only one of them is a classifier."
            )


def parse_preprocessing(scope: Any, model: Any, inputs: list[Any]) -> tuple[list[Any], list[Any]]:
    """Descend through pipelines, searches and frozen estimators, and parse their transformers.

    Return the estimators from `model` down to the final predictor, and that predictor's inputs.
    """
    if not isinstance(model, DELEGATING_TYPES):
        return [model], inputs
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            inputs = _parse_transformer(scope, step, inputs)
    path, inputs = parse_preprocessing(scope, get_subestimators(model)[0], inputs)
    return [model, *path], inputs


def align_inputs(model: Any, inputs: list[Any]) -> list[Any]:
    """Return skl2onnx's variables in the column order of `model`'s fit, or raise `ValueError`.

    Graph inputs of one column each are matched by name if the fit had names, and else by position.
    """
    if not all(variable.is_root for variable in inputs):
        return inputs
    names = [variable.raw_name for variable in inputs]
    expected_names = list(getattr(model, "feature_names_in_", []))
    has_single_columns = len(inputs) > 1 and all(_get_width(variable) == 1 for variable in inputs)
    if not expected_names or not (has_single_columns or names == expected_names):
        check_input_width(model, inputs)
        return inputs
    if _selects_columns_by_name(model):  # skl2onnx looks up the names, and raises if one is absent.
        return inputs
    if sorted(names) != sorted(expected_names):
        raise ValueError(
            f"The input's columns differ from those that {type(model).__name__} was fitted on. "
            f"Missing: {[name for name in expected_names if name not in names]}. "
            f"Unexpected: {[name for name in names if name not in expected_names]}."
        )
    variables = dict(zip(names, inputs, strict=True))
    return [variables[name] for name in expected_names]


def check_input_width(model: Any, inputs: list[Any]) -> None:
    """Raise `ValueError` if the total width of `inputs` is known and is not `n_features_in_`."""
    widths = [_get_width(variable) for variable in inputs]
    if None not in widths and sum(widths) != getattr(model, "n_features_in_", sum(widths)):
        raise ValueError(
            f"The input has {sum(widths)} features, but {type(model).__name__} was fitted on "
            f"{model.n_features_in_}."
        )


def _get_width(variable: Any) -> Any:
    shape = variable.type.shape
    return shape[1] if len(shape) > 1 and isinstance(shape[1], int) else None


def _selects_columns_by_name(model: Any) -> bool:
    return isinstance(model, ColumnTransformer) and all(
        isinstance(column, str)
        for _, transformer, columns in model.transformers_
        if transformer != "drop"
        for column in np.atleast_1d(columns)
    )


def _check_transformer(transformer: Any) -> None:
    """Raise `ValueError` for the settings that skl2onnx 1.21 silently converts incorrectly."""
    for component in transformer, *transformer.get_params().values():
        if isinstance(component, MaxAbsScaler) and component.clip:
            raise ValueError("MaxAbsScaler(clip=True) cannot be exported: skl2onnx ignores clip.")
        if isinstance(component, ColumnTransformer):
            for name, _, selection in component.transformers:
                columns = np.atleast_1d(selection).tolist()
                if not all(type(column) is bool for column in columns) and any(
                    columns.count(column) > 1 for column in columns
                ):
                    raise ValueError(f"Transformer {name!r} selects a column twice: {columns}.")


def _merge_numeric_inputs(scope: Any, inputs: list[Any]) -> list[Any]:
    """Concatenate numeric variables into one, with skl2onnx's type promotion."""
    types = {type(variable.type) for variable in inputs}
    promotion_order = FloatTensorType, DoubleTensorType, Int64TensorType
    if len(inputs) == 1 or not types.issubset(promotion_order):
        return inputs
    merged_type = min(types, key=promotion_order.index)
    operator = scope.declare_local_operator("SklearnConcat")
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable("merged", merged_type([None, None])))
    return list(operator.outputs)


def _parse_transformer(scope: Any, transformer: Any, inputs: list[Any]) -> list[Any]:
    """Declare the operators of a pipeline's `transformer` step, and return its outputs."""
    if transformer in (None, "passthrough"):
        return inputs
    if type(transformer) is Pipeline:
        for _, step in transformer.steps:
            inputs = _parse_transformer(scope, step, inputs)
        return inputs
    _check_transformer(transformer)
    inputs = align_inputs(transformer, inputs)
    if not isinstance(transformer, _MULTI_INPUT_TYPES):
        inputs = _merge_numeric_inputs(scope, inputs)
    outputs = parse_sklearn_submodel(scope, transformer, inputs)
    if len(outputs) != 1:
        raise TypeError(
            f"{type(transformer).__name__} cannot be exported as a transformer: skl2onnx converts "
            "its predictions, not its transform."
        )
    return outputs
