import bz2
import gzip
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pytest

from stackcade.exceptions import InputError
from stackcade.tables.column_lookup import resolve_column_names
from stackcade.tables.parsing.numbers import ParsedNumbers
from stackcade.tables.readers import arff, delimited, limits
from stackcade.tables.readers.dispatch import read_table, read_table_with_schema
from stackcade.tables.readers.types import FileLayout
from stackcade.tables.schema_inference import infer_schema

TABLE = pd.DataFrame(
    {
        "weight": [1.5, -20.25, 300.75] * 4,
        "city": ["Zürich", 'São "Paulo"', "Paris, TX"] * 4,
        "kind": ["007", "café", "007"] * 4,
    }
)
COMMA_CSV = TABLE.to_csv(index=False)
SEMICOLON_CSV = TABLE.to_csv(index=False, sep=";", decimal=",")
LINES = COMMA_CSV.splitlines(keepends=True)


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **layout):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, FileLayout(**layout))

    return write_and_read


def assert_equals_reference_table(raw_table):
    actual = raw_table.cells.assign(
        weight=ParsedNumbers.from_column(raw_table.cells["weight"]).resolve_values(".")
    )
    assert actual.to_dict("list") == TABLE.to_dict("list")


def make_zip_archive(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


FILE_VARIANTS = {
    "plain": COMMA_CSV,
    "decimal commas": SEMICOLON_CSV,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "byte-order mark": COMMA_CSV.encode("utf-8-sig"),
    "UTF-16": COMMA_CSV.encode("utf-16"),
    "Windows-1252": SEMICOLON_CSV.encode("cp1252"),
    "CRLF": COMMA_CSV.replace("\n", "\r\n"),
    "CR": COMMA_CSV.replace("\n", "\r"),
    "gzip": gzip.compress(COMMA_CSV.encode(), mtime=0),
    "bzip2": bz2.compress(COMMA_CSV.encode()),
    "xz": lzma.compress(COMMA_CSV.encode()),
    "zip": make_zip_archive({"data/": "", "data/t.csv": COMMA_CSV, "__MACOSX/data/._t.csv": "x"}),
    "spaces after separators": TABLE.to_csv(index=False, sep="|", quoting=1).replace("|", ", "),
    "Excel separator declaration": "sep=;\n" + SEMICOLON_CSV,
    "a row of totals": COMMA_CSV + "Total,,1\n",
    "empty rows": "".join([*LINES[:4], "\n,,\n  \n", *LINES[4:], ",,\n\n"]),
    "trailing separators": COMMA_CSV.replace("\n", ",\n"),
    "Parquet": TABLE.to_parquet(),
    "Parquet with an index": TABLE.set_index("weight").to_parquet(),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_every_file_variant_gives_the_same_table(read_content, variant):
    assert_equals_reference_table(read_content(FILE_VARIANTS[variant]))


@pytest.mark.parametrize("body", [COMMA_CSV, SEMICOLON_CSV], ids=["commas", "semicolons"])
@pytest.mark.parametrize("title", ["Survey\n", "Survey\n\n", "# Survey: 2024\n# Draft\n\n"])
def test_title_is_skipped_and_reported(read_content, title, body):
    raw_table = read_content(title + body)
    assert_equals_reference_table(raw_table)
    assert "Survey" in raw_table.notes[0]


def test_largest_worksheet_is_read_without_margins(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        TABLE[:1].to_excel(workbook, sheet_name="notes")
        TABLE.to_excel(workbook, sheet_name="data", index=False, startrow=2, startcol=1)
    raw_table = read_table(tmp_path / "book.xlsx")
    assert_equals_reference_table(raw_table)
    assert "'data'" in raw_table.notes[0]


def test_nested_parquet_columns_are_skipped_and_reported(read_content):
    raw_table = read_content(
        TABLE.assign(tags=[[1, 2]] * 12, place=[{"x": 1}] * 12, raw=b"\xff").to_parquet()
    )
    assert_equals_reference_table(raw_table)
    assert "'tags', 'place', 'raw'" in raw_table.notes[0]


def test_workbook_keeps_cell_types_and_skips_hidden_sheets(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["x", 2024], [1.125, 7], ["0,5", "a"], ["2,25", 8], ["1.250", None]]:
        workbook.active.append(row)
    hidden = workbook.create_sheet("hidden")
    hidden.sheet_state = "hidden"
    for row in range(20):
        hidden.append([f"h{row}", "b", "c"])
    workbook.save(tmp_path / "book.xlsx")
    cells = read_table(tmp_path / "book.xlsx", FileLayout(header=True)).cells
    assert list(cells) == ["x", "2024"]
    values = ParsedNumbers.from_column(cells["x"]).resolve_values(",")
    assert values.tolist() == [1.125, 0.5, 2.25, 1250]


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize(
    "rows",
    [
        [["name, first", "age"], ["Doe, J", "3"], ["Roe, K", "4"]],
        [["size, in cm, net", "y"], ["1,5", "a,b"], ["2,5", "c,d"]],
        [["a", "b"], ["1,5", "2,5"], ["3,5", "4,5"]],
        [["a", "b"], ['"Big" one', "x"], ["small", '5" by 7"']],
    ],
    ids=str,
)
def test_commas_and_quotes_within_cells_are_text(read_content, rows, separator):
    cells = read_content("".join(separator.join(row) + "\n" for row in rows)).cells
    assert [list(cells), *cells.to_numpy().tolist()] == rows


def test_unicode_minus_is_decoded_as_utf_8(read_content):
    raw_table = read_content("a,b\n" + "".join(f"−{n}.31,{n}\n" for n in range(1000, 1060)))
    assert (raw_table.cells["a"][0], raw_table.notes) == ("−1000.31", ())


def test_stray_quotes_do_not_split_other_quoted_cells(read_content):
    assert read_content('a,b\n"Big" one,"x, y"\n').cells.iloc[0].tolist() == ['"Big" one', "x, y"]


def test_quoted_cell_may_span_lines(read_content):
    cells = read_content('n,address\n1,"12 Main St\n\nBern, CH"\n2,none\n').cells
    assert cells["address"].tolist() == ["12 Main St\n\nBern, CH", "none"]


@pytest.mark.parametrize("names", [["0", "1", "2"], ["1990", "2000", "2010"], ["", "a", "b"]])
def test_header_may_have_increasing_numbers_or_an_empty_name(read_content, names):
    cells = read_content(",".join(names) + "\n5,1,7\n3,9,2\n").cells
    assert list(cells) == [name or "column 1" for name in names]


def test_explicit_separator_and_no_header(read_content):
    cells = read_content(" 1  2 a\n 3 4 b \n", separator="space", header=False).cells
    assert cells.to_numpy().tolist() == [["1", "2", "a"], ["3", "4", "b"]]
    assert resolve_column_names(cells.columns, ["3"]) == ["column 3"]


def test_new_rows_without_a_header_may_lack_the_target(read_content, tmp_path):
    schema = infer_schema(
        read_content("a:1.5:7\nb:2.5:9\n", separator=":", header=False), target="column 1"
    )
    for text in ("a:3.5:8\n", "3.5:8\n"):
        (tmp_path / "new").write_text(text)
        cells = read_table_with_schema(tmp_path / "new", schema).cells
        assert cells["column 2"].tolist() == ["3.5"]
    (tmp_path / "new").write_text("3.5\n")
    with pytest.raises(InputError, match="3, or 2 without the target"):
        read_table_with_schema(tmp_path / "new", schema)


def test_expected_names_locate_the_header_of_a_single_column(read_content):
    assert read_content("Note\nx\n1,5\n2,5\n", expected_names=["x"]).cells.to_dict("list") == {
        "x": ["1,5", "2,5"]
    }


ARFF = (
    "% A comment\n@RELATION r\n@attribute 'the day' date \"dd/MM/yyyy\"\n"
    "@attribute\tx\tINTEGER [0,9] % How many\n"
    f"@attribute code {{{','.join(map(str, range(1, 99)))}}} % A long list\n"
    "@attribute class {'a, 5%', c}\n@data\n"
)


@pytest.mark.parametrize(
    "data",
    [
        "01/02/2024,0,1,'a, 5%'\n03/04/2024, ?, 2, c\n",
        "01/02/2024\t0\t1\t'a, 5%' % It's fine\n03/04/2024\t?\t2\tc\n",
        "{0 01/02/2024}\n{0 '03/04/2024', 1 ?, 2 2, 3 c}, {2}\n",
    ],
    ids=["commas", "tabs and comments", "sparse"],
)
def test_arff_is_read_with_its_declared_types(read_content, data):
    raw_table = read_content(ARFF + data)
    assert raw_table.cells.astype(str).fillna("missing").to_dict("list") == {
        "the day": ["2024-02-01", "2024-04-03"],
        "x": ["0.0", "missing"],
        "code": ["1", "2"],
        "class": ["a, 5%", "c"],
    }
    kinds = [spec.kind for spec in infer_schema(raw_table).readings]
    assert kinds == ["date", "number", "category", "category"]


def test_digits_that_parquet_declares_as_text_are_categories(read_content):
    raw_table = read_content(pd.DataFrame({"area": ["01", "20"], "x": [1, 20]}).to_parquet())
    assert [spec.kind for spec in infer_schema(raw_table).readings] == ["category", "number"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1 qid:3 1:0.5 2000000000:2\n0 qid:3 2000000000:4\n", ["1", "0"]),
        ("1e+00 1:5e-1 2000000000:2\n-1e+00\t2000000000:4", ["1e+00", "-1e+00"]),
        ("1  1:  .5  2000000000: 2\n0  2000000000:\t4\n", ["1", "0"]),
        ("# No labels\n1:0.5 2000000000:2\n 2000000000:4 \n", ["", ""]),
    ],
)
def test_svmlight_accepts_query_ids_and_optional_labels(read_content, text, labels):
    assert read_content(text).cells.to_dict("list") == {
        "1": [0.5, 0],
        "2000000000": [2, 4],
        "label": labels,
    }


def test_column_limit_is_checked_before_building_the_frame(read_content, monkeypatch):
    for reader in (arff, delimited):
        monkeypatch.setattr(reader, "build_text_frame", None)
    names = [f"g{index}" for index in range(limits.MAX_COLUMNS + 1)]
    for text in (
        ",".join(names) + "\n" + ",".join("1" * len(names)),
        "@relation r\n" + "".join(f"@attribute {name} real\n" for name in names) + "@data\n{0 1}",
        "".join(f"1 {index}:1\n" for index in range(limits.MAX_COLUMNS)),
    ):
        with pytest.raises(InputError, match="5,001 columns, and the limit"):
            read_content(text)


def test_svmlight_keeps_raw_labels_and_fills_omitted_columns_with_zeros(read_content):
    raw_table = read_content("+1 1:0.5 3:2\n-1 3:4 # A comment\n")
    assert raw_table.get_columns(["1", "2", "3", "label"]).to_numpy().tolist() == [
        [0.5, 0, 2, "+1"],
        [0, 0, 4, "-1"],
    ]
    with pytest.raises(InputError, match="no column 'weight'"):
        raw_table.get_columns(["weight"])


INVALID_FILES = {
    "nothing": ("", "it is empty"),
    "blank lines": (" \n\n", "it is empty"),
    "only a header": (LINES[0], "no rows of data"),
    "binary": (bytes(range(256)), "not text"),
    "a short row": (
        COMMA_CSV + "1,Bern\n",
        "3 fields, but line 14, which starts '1', 'Bern', has 2",
    ),
    "a long row": (COMMA_CSV + "1,Bern,a,b\n", "'Bern', 'a', has 4"),
    "a late long row": ("a,b\n" + "1,2\n" * 30_000 + "1,2,3\n", "line 30002, .* has 3"),
    "an open quote": ('a,b\n1,2\n"3,4\n5,6\n', "line 3 has an unclosed quote"),
    "quotes around rows": (
        'x,note\n1,ok\n2,"big one\n3,ok\n4,screen 15"\n5,ok\n',
        "opens on line 3 and closes on line 5",
    ),
    "quotes around two rows": ('x,note\n1,"big\n2,15"\n', "opens on line 2 and closes on line 3"),
    "quotes across columns": ('a,b,c\nx,"y,z\nx,y,z"\nx,y,z\n', "line 2 and closes on line 3"),
    "no header": ("5.1,3.5,a\n4.9,3.0,b\n4.7,3.2,a\n", "--no-header or --header"),
    "two files in an archive": (
        make_zip_archive({"a": COMMA_CSV, "b": COMMA_CSV}),
        "one file, but contains 'a', 'b'",
    ),
    "a short ARFF row": ("@relation r\n@attribute a real\n@attribute b real\n@data\n1\n", "line 5"),
    "a repeated name": ("a,a,b\n1,2,3\n", "repeats 'a'"),
    "half a gzip file": (FILE_VARIANTS["gzip"][:40], "ended before"),
    "half a Parquet file": (FILE_VARIANTS["Parquet"][:400], "Parquet"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_gives_one_line_error(read_content, case):
    content, message = INVALID_FILES[case]
    with pytest.raises(InputError, match=message) as raised:
        read_content(content)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("limit", [("MAX_BYTES", 200), ("MAX_COLUMNS", 2), ("MAX_CELLS", 35)])
@pytest.mark.parametrize("variant", ["plain", "gzip", "xz", "zip", "Parquet"])
def test_input_over_a_limit_is_rejected(read_content, monkeypatch, limit, variant):
    monkeypatch.setattr(limits, *limit)
    with pytest.raises(InputError, match="limit"):
        read_content(FILE_VARIANTS[variant])


def test_exact_column_name_takes_precedence_over_normalized_name():
    names = ["Body mass", "a", "A", "café"]
    assert resolve_column_names(names, [" body  MASS", "a", "A", "cafe\u0301"]) == names


def test_unknown_column_name_suggests_the_closest_match():
    with pytest.raises(InputError, match="Did you mean 'species'"):
        resolve_column_names(["island", "species"], ["speceis"])


@pytest.mark.parametrize("units", ["kg,,", "[kg],-,-", "m3,name,class", "1/min,,", "°C,,"])
def test_units_row_is_skipped_and_reported(read_content, units):
    raw_table = read_content("".join([LINES[0], f"{units}\n", *LINES[1:]]))
    assert_equals_reference_table(raw_table)
    assert "skipped as units" in raw_table.notes[0]


@pytest.mark.parametrize(
    "first_row", ["pending,pending,c", "-,n/a,c", "kg,5,c", "heavy,tall,a", "2h 5m,$5,c", "N/A,?,"]
)
def test_first_data_row_is_not_mistaken_for_units(read_content, first_row):
    raw_table = read_content(f"x,y,label\n{first_row}\n1,2,a\n3,4,b\n")
    assert (len(raw_table.cells), raw_table.notes) == (3, ())
