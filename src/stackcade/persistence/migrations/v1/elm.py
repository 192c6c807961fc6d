"""State migrations for the ELM classes of format 1."""

from collections.abc import Callable
from typing import Any

from stackcade.stored import build_component_state


def _migrate_estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    return {"coding_" if name == "targets_" else name: value for name, value in state.items()}


def _migrate_classifier_state(state: dict[str, Any]) -> dict[str, Any]:
    """Migrate the `state` of a format 1 classifier, and set `probability=False`.

    Format 1 stored neither a calibration nor the data to fit one.
    """
    return _migrate_estimator_state(state) | {"probability": False}


STATE_MIGRATIONS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "ELMClassifier": _migrate_classifier_state,
    "ELMRegressor": _migrate_estimator_state,
    "DSNClassifier": _migrate_classifier_state,
    "DSNRegressor": _migrate_estimator_state,
    "FDSNClassifier": _migrate_classifier_state,
    "FDSNRegressor": _migrate_estimator_state,
    "StackedELMClassifier": _migrate_classifier_state,
    "Layer": lambda state: build_component_state("layer", **state),
    "Network": lambda state: build_component_state("elm network", **state),
    "DSN": lambda state: build_component_state("dsn network", **state),
    "FDSN": lambda state: build_component_state("fdsn network", **state),
    "StackedELM": lambda state: build_component_state("stacked elm network", **state),
    "ClassTargets": lambda state: build_component_state("class coding", **state),
    "ValueTargets": lambda state: build_component_state("response coding", **state),
}
