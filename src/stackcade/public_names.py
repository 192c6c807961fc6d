"""The names that `stackcade` exports, and the module that defines each.

This is the only module that imports others by string. They load on first use, so that the command
line starts without scikit-learn, and so that a pickle can name an estimator without its module.
"""

from importlib import import_module
from typing import Any

from stackcade import optional_dependencies

ESTIMATOR_MODULES = {
    "SVC": "svm",
    "NuSVC": "svm",
    "SVR": "svm",
    "NuSVR": "svm",
    "OneClassSVM": "svm",
    "OneVsRestSVC": "svm",
    "MultiOutputSVR": "svm",
    "QuantileSVR": "svm",
    "SVCCV": "svm",
    "SVRCV": "svm",
    "CascadeSVC": "svm",
    "CascadeKNNClassifier": "svm",
    "CellSVC": "svm",
    "CellSVR": "svm",
    "patch_sklearn": "svm",
    "from_sklearn": "svm",
    "load_libsvm": "svm",
    "save_libsvm": "svm",
    "to_onnx": "onnx",
    "ELMClassifier": "elm",
    "ELMRegressor": "elm",
    "DSNClassifier": "elm",
    "DSNRegressor": "elm",
    "FDSNClassifier": "elm",
    "FDSNRegressor": "elm",
    "StackedELMClassifier": "elm",
}

MODULE_BY_NAME = ESTIMATOR_MODULES | {
    "LabelCalibrator": "calibration",
    "TableEncoder": "tables.encoder",
    "load_model": "study.saved_model",
    "save_model": "study.saved_model",
}


def import_public_name(name: str) -> Any:
    """Return `stackcade.<name>`, or raise AttributeError."""
    if name not in MODULE_BY_NAME:
        raise AttributeError(f"module 'stackcade' has no attribute {name!r}")
    if name == "TableEncoder" and not optional_dependencies.IS_FULL_DISTRIBUTION:
        raise optional_dependencies.NotInstalledError(
            "TableEncoder, and so a model from `stackcade compare`, needs the full distribution: "
            "install stackcade in place of stackcade-estimators."
        )
    return getattr(import_module(f"stackcade.{MODULE_BY_NAME[name]}"), name)
