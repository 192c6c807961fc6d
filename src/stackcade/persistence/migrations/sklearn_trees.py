"""Migration of trees and forests saved by scikit-learn before 1.10 added categorical splits."""

from typing import Any

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, Tree

from stackcade.persistence.skops_schema import SchemaNode, create_call_node

_TREE_ESTIMATOR_MODULES = "sklearn.tree._classes", "sklearn.ensemble._forest"
# All None, as in a model with no categorical features.
_DEFAULT_CATEGORICAL_ATTRIBUTES = dict.fromkeys(
    ("categorical_features", "is_categorical_", "_categorical_encoder")
)
_NOT_CATEGORICAL = -1


def should_migrate_trees(saved_version: str) -> bool:
    """Return whether trees saved by scikit-learn `saved_version` need migration.

    They do if they lack fields that the installed version has.
    """
    major_minor = tuple(int(number) for number in saved_version.split(".")[:2])
    return major_minor < (1, 10) and "split_kind" in NODE_DTYPE.names


def migrate_tree(arguments: tuple, state: dict[str, Any]) -> Tree:
    """Build a `Tree` with numeric splits only, from an old one's `arguments` and `state`."""
    tree = Tree(*arguments, np.full(arguments[0], _NOT_CATEGORICAL, np.intp))
    nodes = np.zeros(len(state["nodes"]), NODE_DTYPE)  # A `split_kind` of 0 is a numeric split.
    for name in state["nodes"].dtype.names:
        nodes[name] = state["nodes"][name]
    tree.__setstate__(state | {"nodes": nodes})
    return tree


def migrate_tree_estimator(estimator: Any) -> Any:
    vars(estimator).update(_DEFAULT_CATEGORICAL_ATTRIBUTES)
    return estimator


MIGRATION_FUNCTION_PATHS = {
    f"{__name__}.{function.__name__}" for function in (migrate_tree, migrate_tree_estimator)
}


def migrate_schema_node(node: SchemaNode) -> SchemaNode:
    """Wrap the skops schema `node` of a tree or a tree estimator, so that loading migrates it."""
    if node["__loader__"] == "TreeNode":
        return node | create_call_node(migrate_tree, node["__reduce__"]["args"], node["content"])
    if node["__loader__"] == "ObjectNode" and node["__module__"] in _TREE_ESTIMATOR_MODULES:
        return node | create_call_node(migrate_tree_estimator, node | {"__id__": None})
    return node
