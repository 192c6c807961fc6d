import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer

from stackcade.exceptions import InputError
from stackcade.tables.encoder import MAX_CATEGORIES, TableEncoder
from stackcade.tables.readers import limits


def encode_column(train, test):
    return TableEncoder().fit(pd.DataFrame({"x": train})).transform(pd.DataFrame({"x": test}))


@pytest.mark.parametrize(
    ("cells", "kind", "note"),
    [
        (["1.5", "2", "?"] * 20, "number", "from 1.5 to 2; 20 missing"),
        (["1", "2"] * 20 + ["broken"], "number", "counting 'broken'"),
        (["2024-01-31", "2024-03-01"] * 20, "date", "from 2024-01-31 to 2024-03-01"),
        (["0001-01-01", "9999-12-31"] * 20, "date", "from 0001-01-01 to 9999-12-31"),
        (pd.date_range("2024-01-01", periods=40), "date", "to 2024-02-09"),
        ([True, False] * 20, "category", "'false', 'true'"),
        (["a"] * 40, "dropped", "constant"),
        ([""] * 40, "dropped", "empty"),
        (range(40), "dropped", "identifier"),
        ([f"row {number}" for number in range(40)], "dropped", "free text"),
        ([f"{size} mm" for size in (1.5, 2, 3, 4)] * 10, "number", "from 1.5 to 4 mm"),
        (["0", "1", "2", "3+"] * 10, "category", "'3+'"),
        (["None", "Some", "-"] * 20, "category", "'-', 'none', 'some'"),
    ],
)
def test_column_kind_and_note_are_inferred(cells, kind, note):
    table = pd.DataFrame({"x": cells, "other": np.linspace(0, 1, len(cells))})
    column = TableEncoder().fit(table).columns_[0]
    assert column.kind == kind
    assert note in column.note


def test_numbers_are_standardized_and_imputed_with_training_statistics():
    assert encode_column([1, 3, 5, np.nan], [7, np.nan]).tolist() == [[2, 0], [0, 1]]


def test_rare_flag_keeps_unit_range():
    assert np.ptp(encode_column([0] * 99 + [1], [0, 1])) == pytest.approx(1)


def test_categories_ignore_case_and_unseen_category_is_all_zeros():
    with pytest.warns(UserWarning, match="1 of 3 values are unseen categories.*'new'"):
        features = encode_column(["a b", "a b", "c"], [" A\u00a0B", "c", "new"])
    assert features.tolist() == [[1, 0], [0, 1], [0, 0]]


def test_categories_ignore_trailing_period_and_leading_zeros():
    features = encode_column(["male", "male", "male.", "007", "007"], ["male.", "7", "7.0"])
    assert features.tolist() == [[0, 1], [1, 0], [1, 0]]


def test_category_feature_count_is_limited():
    cells = [f"c{number}" for number in range(100)] * 3
    assert encode_column(cells, cells).shape == (300, MAX_CATEGORIES)


def test_text_among_new_numbers_is_reported():
    with pytest.warns(UserWarning, match="'heavy'"):
        assert encode_column([1.5, 2.5, 3.5], ["heavy", "3.5"]).tolist() == [[0], [1]]


def test_table_without_usable_columns_is_rejected():
    with pytest.raises(InputError, match="'x' is constant"):
        encode_column([1, 1], [1])


def test_features_over_the_cell_limit_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 11)
    with pytest.raises(InputError, match="exceed the limit"):
        encode_column(list("aabbcc"), ["a"])


@pytest.mark.parametrize("train", [[True, False], ["Yes", "no"], ["1", "0"], ["T", "F"]], ids=str)
@pytest.mark.parametrize("new", [["TRUE", "false"], [1.0, 0.0], ["y", "n"], [True, False]], ids=str)
def test_equivalent_boolean_tokens_have_equal_features(train, new):
    np.testing.assert_array_equal(encode_column(train, new), encode_column(train, train))


def test_mixed_boolean_tokens_form_two_categories():
    features = encode_column(["True", "1", "yes", "False", "0"], ["True", "1", "0", "no"])
    assert features.tolist() == [[0, 1], [0, 1], [1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("train", "new"),
    [
        (["Male", "Female"], ["M"]),
        (["Male", "Female"], ["1", "2", "", "2"]),
        ([1.5, 2.5], ["low", "high", "low"]),
        (["2024-01-31", "2024-03-01"], ["45322", "45323", "45324"]),
    ],
)
def test_column_with_no_known_value_is_an_error(train, new):
    with pytest.raises(InputError, match="'x' has no known value"):
        encode_column(train, new)


@pytest.mark.parametrize("row_count", [1, 3, 100])
def test_batch_of_one_new_category_warns_at_any_size(row_count):
    with pytest.warns(UserWarning, match=r"unseen categories.*'gold'"):
        features = encode_column(["basic", "pro"], ["gold"] * row_count)
    assert features.tolist() == [[0, 0]] * row_count


def test_fit_warns_about_dropped_free_text_but_not_about_constants():
    table = {"size": np.sin(range(60)), "note": [f"call {row} back" for row in range(60)]}
    with pytest.warns(UserWarning, match=r"'note' is dropped.*free text") as caught:
        TableEncoder().fit(table | {"country": ["Peru"] * 60})
    assert len(caught) == 1


def test_missing_column_error_does_not_suggest_an_unrelated_name():
    encoder = TableEncoder().fit({"income": [1.5, 2.5]})
    with pytest.raises(InputError, match=r"no column 'income'\. Its columns are 'note'"):
        encoder.transform({"note": ["a"]})


@pytest.mark.parametrize(
    ("train", "new"), [(["a", "b"], ["", None, "NA"]), ([1.5, 2.5], ["-", "None", "inf"])]
)
def test_empty_column_warns_only_if_it_was_complete_in_training(train, new):
    with pytest.warns(UserWarning, match="'x' was complete in training, but 100%"):
        assert encode_column(train, new).sum() == 0
    with warnings.catch_warnings(action="error"):
        encode_column([*train, None], new)


@pytest.mark.parametrize("sentinel", [-9999, 1e12, -3.4e38])
def test_sentinel_does_not_affect_the_scale(sentinel):
    clean = np.random.default_rng(0).normal(size=500)
    features = encode_column([*clean, sentinel], [*clean, sentinel])
    np.testing.assert_allclose(features[:-1], encode_column(clean, clean))
    assert 10 < abs(features[-1, 0]) < 1000


MIXED = pd.DataFrame(
    {
        "size": [1.5, None, 3.5, 7.5] * 5,
        "constant": 1,
        "color": ["red", "missing", None, "red"] * 5,
        "duration": pd.to_timedelta([1, 2, 30, 40] * 5, "h"),
        "day": pd.date_range("2024-01-01", periods=20),
    },
    index=range(100, 120),
)


def test_feature_names_identify_the_output_columns():
    encoder = pickle.loads(pickle.dumps(TableEncoder().set_output(transform="pandas").fit(MIXED)))
    features = encoder.transform(MIXED)
    assert list(features) == [
        *["size", "size_missing", "color_red", "color_missing", "color_missing (2)", "duration"],
        *["day", *(f"day_weekday_{day}" for day in range(1, 8))],
    ]
    assert features.index.equals(MIXED.index)
    assert features["size_missing"].eq(MIXED["size"].isna()).all()
    assert features["color_red"].eq(MIXED["color"] == "red").all()
    assert features["day_weekday_1"].eq(MIXED["day"].dt.day_name() == "Monday").all()
    assert (list(encoder.feature_names_in_), encoder.n_features_in_) == (list(MIXED), 5)
    with pytest.raises(ValueError, match="input_features should have length"):
        encoder.get_feature_names_out(["size"])


def test_column_transformer_gets_feature_names():
    transformer = make_column_transformer((TableEncoder(), ["size"])).fit(MIXED)
    assert list(transformer.get_feature_names_out()) == [
        "tableencoder__size",
        "tableencoder__size_missing",
    ]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
        lambda frame: pytest.importorskip("polars").from_pandas(frame),
    ],
    ids=["records", "columns", "arrow", "polars"],
)
def test_other_containers_are_encoded_like_pandas(convert):
    encoder = TableEncoder().fit(MIXED)
    expected = encoder.transform(MIXED)
    np.testing.assert_array_equal(encoder.transform(convert(MIXED)), expected)
    np.testing.assert_array_equal(TableEncoder().fit_transform(convert(MIXED)), expected)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"size": 1.5}, "a list of dictionaries.*Got dict"),
        ("table.csv", "Got str"),
        (MIXED[["size", "size"]], "duplicate column names: 'size'"),
    ],
)
def test_unsupported_input_raises_an_input_error(X, message):
    with pytest.raises(InputError, match=message):
        TableEncoder().fit(X)
