"""State migrations for the SVM classes of format 1."""

from collections.abc import Callable
from typing import Any

from stackcade.stored import build_component_state


def _migrate_model_state(state: dict[str, Any]) -> dict[str, Any]:
    unchanged = {name: value for name, value in state.items() if name != "needs_float64"}
    return unchanged | {
        "arithmetic": "float64" if state["needs_float64"] else "float32",
        "sigmoids": None,
    }


STATE_MIGRATIONS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "SVC": dict,
    "CascadeSVC": dict,
    "CascadeKNNClassifier": dict,
    "CellSVC": dict,
    "Kernel": lambda state: build_component_state("kernel", **state),
    "Model": lambda state: build_component_state("svm model", **_migrate_model_state(state)),
    "LibsvmModel": lambda state: build_component_state(
        "libsvm model", **_migrate_model_state(state)
    ),
    "NodeWork": lambda state: build_component_state("node work", **state),
    "Neighbours": lambda state: build_component_state("neighbours", **state),
    "Regions": lambda state: build_component_state("regions", **state),
    "Cells": lambda state: build_component_state("cells", **state),
}
