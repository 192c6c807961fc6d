"""State migrations for `TableEncoder` of format 1.

It had no schema: each column stored a date format, and none stored a decimal separator.
"""

from collections.abc import Callable
from typing import Any

from stackcade.stored import build_component_state

DATE_ORDER_BY_FORMAT_PREFIX = {"%m-%d": "mdy", "%d-%m": "dmy"}


def _build_column_spec_state(column: dict[str, Any]) -> dict[str, Any]:
    return build_component_state(
        "reading",
        name=column["name"],
        kind=column["kind"],
        note="",
        decimal="",
        unit="",
        date_order=DATE_ORDER_BY_FORMAT_PREFIX.get(column["date_format"][:5], ""),
        last_year=2068,  # `strptime` maps two-digit years to 1969–2068.
    )


def _migrate_encoder_state(state: dict[str, Any]) -> dict[str, Any]:
    column_specs = tuple(map(_build_column_spec_state, state["columns_"]))
    columns = [
        {name: value for name, value in column.items() if name != "date_format"}
        for column in state["columns_"]
    ]
    schema = build_component_state("schema", readings=column_specs, separator="", header=True)
    return state | {"columns_": tuple(columns), "schema_": schema}


STATE_MIGRATIONS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "TableEncoder": _migrate_encoder_state,
    "Column": lambda state: build_component_state("column", **state, bound=1e6, is_flag=False),
}
