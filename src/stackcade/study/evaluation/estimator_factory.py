"""Building estimators from their specifications in config."""

import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any


def build_estimator(spec: Any, seed: int) -> Any:
    """Recursively instantiate `spec`, with `seed` as every `random_state` that it does not set."""
    match spec:
        case {"estimator": str(path)}:
            constructor = pkgutil.resolve_name(path)
            params = {
                key: build_estimator(item, seed) for key, item in spec.get("params", {}).items()
            }
            if "random_state" in inspect.signature(constructor).parameters:
                params.setdefault("random_state", seed)
            return constructor(**params)
        case {"import": str(path)}:
            return pkgutil.resolve_name(path)
        case dict():
            return {key: build_estimator(item, seed) for key, item in spec.items()}
        case list():
            return [build_estimator(item, seed) for item in spec]
    return spec


def iter_spec_strings(spec: Any) -> Iterator[str]:
    """Yield the string values in `spec`: the import paths and options that select its code."""
    match spec:
        case str():
            yield spec
        case dict():
            yield from iter_spec_strings(list(spec.values()))
        case list():
            for item in spec:
                yield from iter_spec_strings(item)
