"""Extreme learning machines (ELMs), with one module or a stack of modules."""

from stackcade.elm.estimators import (
    DSNClassifier,
    DSNRegressor,
    ELMClassifier,
    ELMRegressor,
    FDSNClassifier,
    FDSNRegressor,
    StackedELMClassifier,
)

__all__ = [
    "DSNClassifier",
    "DSNRegressor",
    "ELMClassifier",
    "ELMRegressor",
    "FDSNClassifier",
    "FDSNRegressor",
    "StackedELMClassifier",
]
