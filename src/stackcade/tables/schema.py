"""The schema of a table: how each column is parsed. It is stored with the model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from stackcade.exceptions import InputError
from stackcade.stored import register_component

# The values of `--type`. A date type's suffix is the order of day, month and year.
COLUMN_TYPES = ("number", "category", "date", "date-dmy", "date-mdy", "date-ymd")


@register_component("reading")
@dataclass(frozen=True)
class ColumnSpec:
    """How one column is parsed.

    `kind` is "number", "date", "category", "dropped" or "target". `note` is text for the report.

    `decimal` is the decimal separator for an ambiguous number such as 1.234. It is "" only in a
    model of format 1, which did not record it. `date_order` is the field order for an ambiguous
    date such as 01/02/03, and `last_year` is the latest year that two digits can denote.

    `notation` is the syntax of a number. "plain", as in formats 1 and 2, allows a trailing `unit`
    and the signs `$€£¥%`. "amount" also allows a leading `unit` and any currency, and "magnitude"
    also suffixes such as `K`. "duration", "stopwatch" and "time" are converted to `unit`: see
    `durations.infer_duration_format`. Numbers in `missing_values` are read as missing.
    """

    name: str
    kind: str
    note: str = ""
    decimal: str = "."
    unit: str = ""
    date_order: str = ""
    last_year: int = 2068
    notation: str = "plain"
    missing_values: tuple[float, ...] = ()

    @property
    def local_time_key(self) -> str:
        """The key under which `parse_columns` returns a date column's local times."""
        return f"{self.name}\x1flocal time"


@register_component("schema")
@dataclass(frozen=True)
class Schema:
    """The layout of a training file.

    `readings` has the spec of each column, in file order. `separator` is the field separator, or ""
    if the format has none. `header` is whether the file had a header row.
    """

    readings: tuple[ColumnSpec, ...]
    separator: str = ""
    header: bool = True

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Return the schema whose `dataclasses.asdict` is `fields`."""
        specs = tuple(
            ColumnSpec(
                **spec_fields | {"missing_values": tuple(spec_fields.get("missing_values", ()))}
            )
            for spec_fields in fields["readings"]
        )
        return cls(specs, fields["separator"], fields["header"])

    @property
    def feature_specs(self) -> list[ColumnSpec]:
        return [spec for spec in self.readings if spec.kind not in ("dropped", "target")]

    @property
    def target(self) -> ColumnSpec:
        return next(spec for spec in self.readings if spec.kind == "target")

    def with_missing_values(self, numbers: Mapping[str, tuple[float, ...]]) -> Self:
        """Return a copy in which `numbers[name]` are the missing values of each column `name`."""
        specs = (replace(spec, missing_values=numbers[spec.name]) for spec in self.readings)
        return replace(self, readings=tuple(specs))

    def apply_format_overrides(self, decimal: str | None, types: Mapping[str, str]) -> Self:
        """Return a copy with the decimal separator `decimal` and the date orders in `types`.

        Raise `InputError` if `types` would change the kind of a column.
        """
        specs = []
        for spec in self.readings:
            kind, order = parse_column_type(types.get(spec.name, ""))
            if kind and kind != spec.kind:
                raise InputError(
                    f"Column {spec.name!r} was trained as a {spec.kind} column, so --type cannot "
                    f"change it to {kind}. Run `stackcade compare` again with that type."
                )
            specs.append(
                replace(spec, decimal=decimal or spec.decimal, date_order=order or spec.date_order)
            )
        return replace(self, readings=tuple(specs))


def parse_column_type(column_type: str) -> tuple[str, str]:
    """Split one of `COLUMN_TYPES`, or "", into its kind and date order. Either may be ""."""
    if column_type and column_type not in COLUMN_TYPES:
        raise InputError(
            f"Unknown column type {column_type!r}. Choose from {', '.join(COLUMN_TYPES)}."
        )
    kind, _, order = column_type.partition("-")
    return kind, order
