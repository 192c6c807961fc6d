from datetime import date

import numpy as np
import pandas as pd
import pytest

from stackcade.exceptions import InputError
from stackcade.tables.parsing.conversion import parse_columns
from stackcade.tables.readers.types import RawTable
from stackcade.tables.schema_inference import infer_schema


def infer_spec(cells, separator=",", others=None, name="x", **options):
    frame = pd.DataFrame({name: cells} | ({"other": others} if others else {}))
    return infer_schema(RawTable(frame, separator=separator), **options).readings[0]


def parse_column(cells, spec=None, **options):
    spec = spec or infer_spec(cells, **options)
    return parse_columns(pd.DataFrame({"x": cells}), [spec], validated_names=["x"])["x"].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2"],
        ["1234,5", "−2"],
        ["1,234.50", "(2)"],
        ["1.234,50", "2-"],
        ["1\u00a0234,5 €", "-2 €"],
        ["$1'234.5", " -2 "],
        ["1.2345E3", "-２"],
    ],
    ids=str,
)
def test_formatted_numbers_are_parsed(cells):
    assert parse_column(cells) == [1234.5, -2]


@pytest.mark.parametrize("token", ["-", ".", "None", "inf", "-Inf", "#DIV/0!", "<NA>", r"\N", "?"])
def test_mostly_missing_column_remains_numeric(token):
    np.testing.assert_array_equal(parse_column(["1", "2.5", *[token] * 8]), [1, 2.5, *[np.nan] * 8])


def test_many_distinct_numbers_with_few_text_tokens_are_numeric():
    spec = infer_spec([*map(str, np.arange(20) / 4), *["not measured", "<0.1"] * 10])
    assert (spec.kind, spec.note) == ("number", "counting 'not measured', '<0.1'")


@pytest.mark.parametrize(
    ("cell", "other", "expected"),
    [
        ("1,234", "0,5", 1.234),
        ("1,234", "0.5", 1234),
        ("1.234", "0,5", 1234),
        ("1.234", "5", 1.234),
    ],
)
def test_other_columns_resolve_an_ambiguous_decimal_separator(cell, other, expected):
    assert parse_column([cell, "7"], others=[other, "1"])[0] == expected


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["1,234", "7"], ","),
        (["1.234", "7"], ";"),
        (["1.234", "999", "2.999", "1.001", "2.100"], "\t"),
    ],
)
def test_unresolved_decimal_separator_must_be_specified(cells, separator):
    with pytest.raises(
        InputError, match=r"'x'.*'1.234' could be a decimal or a thousands separator.*--decimal"
    ):
        infer_spec(cells, separator)
    values = {parse_column(cells, separator=separator, decimal=decimal)[0] for decimal in ".,"}
    assert values == {1.234, 1234}


def test_new_cells_use_the_training_separator_unless_only_the_other_parses():
    decimal_comma_spec = infer_spec(["85.250", "0,5"])
    assert parse_column(["85.250"], decimal_comma_spec) == [85250]
    assert parse_column(["0.5"], decimal_comma_spec) == [0.5]
    with pytest.raises(InputError, match="--decimal"):
        parse_column(["85.250", "0.5"], decimal_comma_spec)


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d %H:%M",
        "%Y/%m/%d %H:%M:%S UTC",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y-%m-%d_%H-%M-%S",
        "%d.%m.%Y, %H.%M",
        "%d.%m.%Y - %H:%M Uhr",
        "%m/%d/%y %I:%M %p",
        "%B %d, %Y at %I:%M%p GMT",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a %b %d %H:%M:%S UTC %Y",
        "%Y-%m-%d %H:%M:%S Europe/London",
        "%Y年%m月%d日 %H:%M",
    ],
)
def test_date_formats_are_parsed(date_format):
    timestamps = pd.to_datetime(["2021-01-02 00:30", "2021-01-31 14:05"])
    assert parse_column([timestamp.strftime(date_format) for timestamp in timestamps]) == list(
        timestamps
    )


def test_time_zones_are_converted_to_utc():
    cells = ["2024-01-31 07:00 EST", "2024-01-31 13:00 CET", "2024-01-31T17:30:00+05:30"]
    assert set(parse_column(cells)) == {pd.Timestamp("2024-01-31 12:00")}


def test_nonexistent_date_is_missing():
    assert pd.isna(parse_column(["2023-02-29"], infer_spec(["2024-02-29", "2024-03-01"]))[0])


@pytest.mark.parametrize("ages", [range(18, 90), range(30, 100), range(-9, 5)], ids=str)
def test_two_digit_years_get_a_plausible_century(ages):
    years = [date.today().year - age for age in ages]
    assert [day.year for day in parse_column([f"25/12/{year % 100:02}" for year in years])] == years


def test_ambiguous_date_order_must_be_specified():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(InputError, match=r"'01/02/2024' is ambiguous.*--type 'x=date-dmy'"):
        infer_spec(cells)
    assert parse_column(cells, types={"x": "date-dmy"})[0] == pd.Timestamp("2024-02-01")
    assert parse_column(cells, types={"x": "date-mdy"})[0] == pd.Timestamp("2024-01-02")


def test_new_dates_use_the_training_order_unless_they_contradict_it():
    day_first_spec = infer_spec(["13/02/2024", "03/04/2024"])
    assert (
        parse_column(["01/02/2024", "2024-02-01"], day_first_spec)
        == [pd.Timestamp("2024-02-01")] * 2
    )
    with pytest.raises(InputError, match="'02/13/2024' is ambiguous"):
        parse_column(["01/02/2024", "02/13/2024"], day_first_spec)


ROW_INDICES = np.arange(600.0)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("record", np.where(ROW_INDICES % 50 == 1, ROW_INDICES - 1, ROW_INDICES), "dropped"),
        ("record", np.where(ROW_INDICES % 50 == 1, np.nan, ROW_INDICES), "dropped"),
        ("record", np.delete(ROW_INDICES, slice(0, None, 3)), "dropped"),
        ("patient_id", ROW_INDICES // 2 * 10_007, "dropped"),
        ("price", np.random.default_rng(0).integers(10**4, size=600), "number"),
        ("price", np.random.default_rng(0).integers(10**7, size=600), "number"),
        ("age", ROW_INDICES % 60, "number"),
        ("zip_code", ROW_INDICES % 20 + 8000, "category"),
    ],
)
def test_integer_identifiers_and_codes_are_detected(name, values, kind):
    assert infer_spec(values, name=name).kind == kind
    assert infer_spec(values, name=name, types={name: "number"}).kind == "number"
