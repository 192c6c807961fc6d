"""The candidate methods of a comparison, as defined in config/compare.yaml."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from stackcade.exceptions import InputError
from stackcade.study.evaluation.task_types import METRICS, get_task_for_metric
from stackcade.study.project_directory import PROJECT_DIRECTORY

DEFAULT_CONFIG = yaml.safe_load(
    (PROJECT_DIRECTORY / "config/compare.yaml").read_text(encoding="utf-8")
)


@dataclass(frozen=True)
class CandidateMethod:
    """A method that can be compared. config/compare.yaml documents the fields."""

    about: str
    classification: dict[str, Any] | None = None
    regression: dict[str, Any] | None = None
    params: dict[str, Any] | None = None
    search: str = ""
    tuning: str = ""
    class_weight: str = ""
    min_rows: int = 0
    max_rows: float = float("inf")
    optional: bool = False

    def is_task_supported(self, task: str) -> bool:
        return getattr(self, task) is not None

    def build_estimator_spec(self, metric: str) -> dict[str, Any]:
        """Return the spec of a `TunedEstimator` that wraps this method and optimizes `metric`."""
        model = getattr(self, get_task_for_metric(metric))
        params = (self.params or {}) | model.get("params", {})
        if self.class_weight and metric == "balanced_accuracy":
            params["class_weight"] = self.class_weight
        search = {"search": self.search, "scoring": METRICS[metric].scoring} if self.search else {}
        return {
            "estimator": "stackcade.study.evaluation.tuned_estimator.TunedEstimator",
            "params": {"estimator": model | {"params": params}, **search},
        }


CANDIDATE_METHODS = {
    name: CandidateMethod(**entry) for name, entry in DEFAULT_CONFIG["methods"].items()
}


def resolve_method_names(option_values: Sequence[str]) -> list[str]:
    """Return the keys of `CANDIDATE_METHODS` for the comma-separated names in `option_values`.

    Case, hyphens, underscores and a "Classifier" or "Regressor" suffix are ignored.
    """
    names_by_key = {_normalize_method_name(name): name for name in CANDIDATE_METHODS}
    names = re.findall(r"[^,\s]+", ",".join(option_values))
    for name in names:
        if _normalize_method_name(name) not in names_by_key:
            raise InputError(
                f"Unknown method {name!r}. Choose from {', '.join(CANDIDATE_METHODS)}."
            )
    return list(dict.fromkeys(names_by_key[_normalize_method_name(name)] for name in names))


def _normalize_method_name(name: str) -> str:
    return re.sub(r"[-_]|(classifier|regressor)$", "", name.lower())
