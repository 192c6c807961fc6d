import io
import sys
import unicodedata
from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stackcade.tables.parsing.conversion import parse_columns
from stackcade.tables.parsing.durations import parse_seconds
from stackcade.tables.readers.dispatch import read_table
from stackcade.tables.readers.types import RawTable
from stackcade.tables.schema import ColumnSpec
from stackcade.tables.schema_inference import infer_schema


def infer_spec(cells):
    return infer_schema(RawTable(pd.DataFrame({"x": cells}))).readings[0]


def parse_column(cells, spec=None):
    values = parse_columns(pd.DataFrame({"x": cells}), [spec or infer_spec(cells)])
    return values["x"].tolist()


def test_every_unicode_currency_sign_is_removed():
    characters = map(chr, range(sys.maxunicode + 1))
    signs = [
        character
        for character in characters
        if unicodedata.category(character) == "Sc" and character not in "¢￠"
    ]
    cells = [template.format(sign) for sign in signs for template in ("{}2.5", "2.5 {}")]
    assert parse_column([*cells, "7"]) == [2.5] * len(cells) + [7]


@pytest.mark.parametrize(
    "template",
    [
        *["₹{}", "R$ {}", "R$\u00a0{}", "US ${}", "Rs. {}", "₹ {}/-", "CHF {}.-", "Rp{}", "R {}"],
        *["USD {}", "{} zł", "${} USD", "${}/hr", "₹{} per night", "¢{}", "{} m2", "(min) {}"],
        *["R{}.00", "rs {}"],
    ],
)
def test_affixes_do_not_change_the_values(template):
    values = [5, 20, 350, 1200]
    assert parse_column([template.format(value) for value in values]) == values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-₹5", "₹-6", "(₹7)", "₹1,20,000.50"], [-5, -6, -7, 120000.5]),
        (["R$ 1.234,50", "R$ 2,00", "-R$ 3,25"], [1234.5, 2, -3.25]),
        (["$1.5M", "$350K", "$900", "$2bn"], [1.5e6, 350e3, 900, 2e9]),
        (["950", "1.5K", "2K", "30K"], [950, 1500, 2000, 30000]),
        (["300 K", "280 K", "0", "275.5 K"], [300, 280, 0, 275.5]),
        (["1 200 kg", "2 400 kg", "3 kg", "4 kgs"], [1200, 2400, 3, 4]),
        (["1 minute", "5 minutes", "7 minutes", "9 minutes", "2 hours"], [1, 5, 7, 9, 120]),
        (["2h 50m", "45m", "3h", "1h30", "0"], [170, 45, 180, 90, 0]),
        (["1 hr 5 mins", "2 Hours and 1 Minute", "1,5 h"], [65, 121, 90]),
        (["1:23:45", "100:00:00", "-0:00:01.5"], [5025, 360000, -1.5]),
        (["59:30", "1:02:10", "4:05"], [3570, 3730, 245]),
        (["3 days 04:00:00", "1 day, 0:00:01", "-1 days +23:00:00"], [273600, 86401, -3600]),
        (["1.02:00:00", "2-00:00:01"], [93600, 172801]),
        (["PT2H", "PT1H30M", "P1DT1M", "P1W"], [120, 90, 1441, 10080]),
        (["5 years 3 months", "2y 1m", "P1Y2M"], [63, 25, 14]),
        (
            ["12:00 AM", "12:30 pm", "2 PM", "9.15a.m.", "23:59", "noon"],
            [0, 750, 840, 555, 1439, 720],
        ),
        ([time(1, 2, 3), time(14)], [3723, 50400]),
        (pd.to_timedelta([1, 2, None], "D"), [86400, 172800, np.nan]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_quantities_are_parsed_in_the_smallest_unit(cells, expected):
    np.testing.assert_allclose(parse_column(cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["SKU 1", "SKU 2", "SKU 7"],
        ["R1", "R2", "R3"],
        ["1A", "2B", "3D"],
        ["3m", "6m", "1y"],
        ["1:0", "2:1"],
    ],
)
def test_codes_with_digits_remain_categories(cells):
    assert infer_spec(cells * 5).kind == "category"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.timedeltas(timedelta(-999), timedelta(999)), min_size=1))
def test_python_and_pandas_durations_round_trip(durations):
    expected = [duration.total_seconds() for duration in durations]
    for texts in (map(str, durations), (str(pd.Timedelta(value)) for value in durations)):
        np.testing.assert_allclose(parse_seconds(pd.Series(texts)), expected, atol=1e-6)


def test_new_durations_are_converted_to_the_training_unit():
    spec = infer_spec(["2h 50m", "3h 5m"])
    assert parse_column(["1:30:30", "PT2H"], spec) == [90.5, 120]
    assert parse_column(pd.to_timedelta([90], "s"), spec) == [1.5]


def test_typed_durations_and_times_in_files_are_numbers(tmp_path):
    rows = [[timedelta(hours=26), time(1)], [timedelta(minutes=5), time(14, 30)]]
    workbook = openpyxl.Workbook()
    for row in [["duration", "start"], *rows]:
        workbook.active.append(row)
    workbook.save(workbook_bytes := io.BytesIO())
    parquet_bytes = pd.DataFrame(rows, columns=["duration", "start"]).to_parquet()
    for content in (workbook_bytes.getvalue(), parquet_bytes):
        (tmp_path / "table").write_bytes(content)
        raw_table = read_table(tmp_path / "table")
        values = parse_columns(raw_table.cells, infer_schema(raw_table).feature_specs)
        assert values.to_numpy().tolist() == [[93600, 3600], [300, 52200]]


def test_format_2_column_specs_keep_plain_notation():
    spec = ColumnSpec("x", "number", unit="min")
    values = parse_column(["$5", "7 min", "₹5", "2h", "5.-"], spec)
    np.testing.assert_array_equal(values, [5, 7, np.nan, np.nan, -5])
