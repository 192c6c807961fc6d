"""The serialized state of estimators, for pickles and saved models. It contains no class path.

An estimator is stored as its public name and its attributes. A component, which is a registered
dataclass, is stored as a dictionary of its fields and its tag, so a class can be moved or renamed
without changing the format. Pickles refer to `stackcade.stored.blank_estimator`, so that path must
not change.

To change the fields of a released format, increment `FORMAT_VERSION`. Give a new field a default
that reproduces the earlier format's behaviour, and migrate anything else in the estimator's
`__setstate__`. tests/test_stored.py pins every tag and field.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, SupportsIndex

from sklearn.base import BaseEstimator

from stackcade.public_names import MODULE_BY_NAME, import_public_name

FORMAT_VERSION = 3
# Pickles of format 1 named our modules, so only saved models of that format can be migrated.
_MIN_PICKLE_VERSION = 2
VERSION_KEY = "__stackcade_format__"
TAG_KEY = "__stackcade_part__"

COMPONENT_CLASSES: dict[str, type] = {}
_COMPONENT_TAGS: dict[type, str] = {}


def register_component[Component: type](tag: str) -> Callable[[Component], Component]:
    """Return a decorator that registers a dataclass under `tag`, for storage in estimators.

    The estimator's module must import the dataclass, so that it is registered before loading. Only
    its fields are serialized, so it may cache derived values in other attributes. Loading calls its
    constructor. Each subclass needs its own tag.
    """

    def register_class(cls: Component) -> Component:
        COMPONENT_CLASSES[tag] = cls
        _COMPONENT_TAGS[cls] = tag
        cls.__getstate__ = _get_field_values  # type: ignore[method-assign, assignment]
        return cls

    return register_class


def build_component_state(tag: str, /, **values: Any) -> dict[str, Any]:
    """Return the serialized form of the component with this `tag` and these field `values`."""
    return {TAG_KEY: tag, **values}


class StoredEstimator(BaseEstimator):
    """The base class of every public estimator. It implements the versioned serialized state."""

    def __getstate__(self) -> dict[str, Any]:
        return {**_serialize_components(super().__getstate__()), VERSION_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        cls: type = type(self)
        attributes = dict(state)
        is_public = is_public_estimator(cls)
        # A user's subclass may override `__getstate__`, and return a state with no version.
        version = attributes.pop(VERSION_KEY, 1 if is_public else FORMAT_VERSION)
        if not _MIN_PICKLE_VERSION <= version <= FORMAT_VERSION:
            raise ValueError(
                f"This {cls.__name__} was pickled in format {version}, and this version of "
                f"stackcade unpickles formats {_MIN_PICKLE_VERSION} to {FORMAT_VERSION}. Use the "
                "version that wrote it."
            )
        # A parameter that was added after the state was written gets its default.
        defaults = _get_parameter_defaults(cls) if is_public else {}
        super().__setstate__(defaults | _deserialize_components(attributes))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not is_public_estimator(type(self)):  # A user's subclass is pickled by its path.
            return super().__reduce_ex__(protocol)
        return blank_estimator, (type(self).__name__,), self.__getstate__()


def is_public_estimator(cls: type) -> bool:
    """Return whether `cls` is the estimator class `stackcade.<cls.__name__>`."""
    return (
        issubclass(cls, StoredEstimator)
        and cls.__name__ in MODULE_BY_NAME
        and import_public_name(cls.__name__) is cls
    )


def blank_estimator(name: str) -> StoredEstimator:
    """Return an uninitialized instance of `stackcade.<name>`, for `__setstate__` to populate."""
    return object.__new__(import_public_name(name))


@cache
def _get_parameter_defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.default is not parameter.empty
    }


def _get_field_values(component: Any) -> dict[str, Any]:
    return {field.name: getattr(component, field.name) for field in fields(component)}


def _serialize_components(value: Any) -> Any:
    """Recursively replace each component in `value` by its tagged dictionary."""
    if tag := _COMPONENT_TAGS.get(type(value)):
        value = build_component_state(tag, **_get_field_values(value))
    return _map_container_items(_serialize_components, value)


def _deserialize_components(value: Any) -> Any:
    """Recursively replace each tagged dictionary in `value` by its component."""
    value = _map_container_items(_deserialize_components, value)
    if type(value) is dict and TAG_KEY in value:
        return COMPONENT_CLASSES[value.pop(TAG_KEY)](**value)
    return value


def _map_container_items(function: Callable[[Any], Any], value: Any) -> Any:
    """Map `function` over a plain dict, list or tuple. Return any other `value` uncopied."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value
