"""Export to ONNX through skl2onnx. It requires the extra `onnx`."""

from typing import Any

from stackcade.optional_dependencies import require_extra


def register_converters() -> None:
    """Register stackcade's estimators for direct calls of skl2onnx. `to_onnx` also does this."""
    with require_extra("onnx", "Exporting to ONNX"):
        from stackcade.onnx.converters import register_estimator_converters

    register_estimator_converters()


def to_onnx(model: Any, X: Any = None, **arguments: Any) -> Any:
    """Convert a fitted SVM or ELM, or a pipeline that ends in one, to an `onnx.ModelProto`.

    X is a sample of the input, which determines its shape and dtype. `arguments` are passed to
    `skl2onnx.to_onnx`. The estimator may be inside the meta-estimators that docs/onnx.md lists.
    Any other meta-estimator raises `TypeError`.

    A classifier's graph outputs labels, and one column per class: probabilities if it has them,
    otherwise scores. A regressor's outputs predictions, and `OneClassSVM`'s labels and scores.
    """
    register_converters()
    import onnx
    import skl2onnx
    from sklearn.utils.validation import check_is_fitted

    from stackcade.onnx.structure import check_predictor

    check_is_fitted(model)
    check_predictor(model)
    exported = skl2onnx.to_onnx(model, X, **arguments)
    try:
        onnx.checker.check_model(exported, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(
            "skl2onnx built an invalid graph for a step of this model. Some steps take only "
            f"float32 input. {error}"
        ) from error
    return exported
