"""Migration of saved models of format 1, which stored each object under its class's import path.

Each submodule maps the class names of format 1, which users' files contain, to functions. A
function takes the old object's attributes, in which components are already migrated, and returns
its state in format 2 (see `stackcade.stored`). No submodule imports the classes that it describes.
"""

from typing import Any

from stackcade.persistence.migrations.v1 import elm, svm, tables
from stackcade.persistence.skops_schema import SchemaNode, create_call_node, create_string_node
from stackcade.stored import TAG_KEY, VERSION_KEY, blank_estimator

STATE_MIGRATIONS = svm.STATE_MIGRATIONS | elm.STATE_MIGRATIONS | tables.STATE_MIGRATIONS


def migrate_object(name: str, attributes: dict[str, Any]) -> Any:
    """Return an estimator, or a component's state, for an object of the format 1 class `name`."""
    state = STATE_MIGRATIONS[name](attributes)
    if TAG_KEY in state:
        return state
    estimator = blank_estimator(name)
    estimator.__setstate__(state | {VERSION_KEY: 2})
    return estimator


MIGRATION_FUNCTION_PATH = f"{__name__}.{migrate_object.__name__}"


def migrate_schema_node(node: SchemaNode) -> SchemaNode:
    """Replace a schema `node` that builds a format 1 class by a call of `migrate_object`."""
    name = node["__class__"]
    if not node["__module__"].startswith("stackcade.") or name not in STATE_MIGRATIONS:
        return node
    return node | create_call_node(migrate_object, create_string_node(name), node["content"])
