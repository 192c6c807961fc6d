"""Constructors of nodes in a skops archive's `schema.json`, for migrations that rewrite it."""

import json
from collections.abc import Callable
from typing import Any

SchemaNode = dict[str, Any]


def create_string_node(text: str) -> SchemaNode:
    return _create_node("builtins", "str", "JsonNode", json.dumps(text)) | {"is_json": True}


def create_call_node(function: Callable, *arguments: SchemaNode) -> SchemaNode:
    """Return a node that skops loads by calling `function` on the loaded `arguments`."""
    arguments_node = _create_node("builtins", "tuple", "TupleNode", list(arguments))
    return _create_node(
        function.__module__, function.__name__, "ConstructorFromReduceNode", arguments_node
    )


def _create_node(module: str, name: str, loader: str, content: Any) -> SchemaNode:
    return {"__module__": module, "__class__": name, "__loader__": loader, "content": content}
