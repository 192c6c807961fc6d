import tracemalloc

import numpy as np
import pandas as pd
import pytest

from stackcade.comparison.dataset_loader import load_table, split_final_holdout
from stackcade.data.dataset import Dataset
from stackcade.data.splits import compute_split_indices, split
from stackcade.exceptions import InputError

ROW_COUNT = 300
TABLE = pd.DataFrame(
    {
        "x": np.arange(ROW_COUNT) + 0.25,
        "patient": np.arange(ROW_COUNT) // 10,
        "Kind": ["+1", "-1", "007"] * 100,
    }
)


@pytest.fixture
def write_csv(tmp_path):
    def write_frame(frame, name="table.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write_frame


@pytest.mark.parametrize("target", [None, " kind "])
def test_labels_keep_their_raw_text(write_csv, target):
    table = load_table(write_csv(TABLE), target)
    assert table.target == "Kind"
    assert table.dataset.y.tolist() == TABLE["Kind"].tolist()


def test_rows_with_no_label_are_dropped_and_counted(write_csv):
    table = load_table(write_csv(TABLE.assign(Kind=["a", "b", "", "?"] * 75)))
    assert table.dataset.X["x"].tolist()[:3] == [0.25, 1.25, 4.25]
    assert table.notes == ("Rows with no label ('', '?') were dropped: 150.",)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("a", "only one value"),
        ("", "no labels"),
        (range(ROW_COUNT), "an identifier"),
        ([f"row {row}" for row in range(ROW_COUNT)], "an identifier"),
        ([f"c{row % 101}" for row in range(ROW_COUNT)], "the limit is 100"),
        (["a", "b"] * 5 + [""] * 290, "needs at least 20 labelled rows"),
        (["a", "b", "Kind"] * 100, "header row is repeated or missing"),
    ],
)
def test_invalid_target_is_rejected(write_csv, labels, message):
    with pytest.raises(InputError, match=message):
        load_table(write_csv(TABLE.assign(Kind=labels)))


@pytest.mark.parametrize(
    ("target", "options", "task"),
    [
        (np.linspace(0, 1, ROW_COUNT), {}, "regression"),
        (np.arange(ROW_COUNT) % 50 + 18, {}, "regression"),
        (np.arange(ROW_COUNT) % 120, {}, "regression"),
        (np.arange(ROW_COUNT) % 50, {}, "classification"),
        (np.arange(ROW_COUNT) % 6 + 3, {}, "classification"),
        (np.arange(ROW_COUNT) % 6 + 3, {"task": "regression"}, "regression"),
        (np.arange(ROW_COUNT) % 6 + 3, {"types": {"Kind": "number"}}, "regression"),
        (np.arange(ROW_COUNT), {"task": "regression"}, "regression"),
        (np.arange(ROW_COUNT) % 50 + 18, {"task": "classification"}, "classification"),
    ],
)
def test_task_is_inferred_unless_specified(write_csv, tmp_path, target, options, task):
    table = load_table(write_csv(TABLE.assign(Kind=target)), **options)
    assert table.task_note.startswith(f"The task is {task}")
    table.dataset.write(tmp_path / "t.npz")
    dataset = Dataset.read(tmp_path / "t.npz")
    assert (dataset.task, dataset.y.dtype == float) == (task, task == "regression")
    np.testing.assert_allclose(dataset.y.astype(float), target)


def test_regression_target_uses_the_table_decimal_separator(write_csv):
    amounts = [f"{row % 90 + 1}.250 €" for row in range(ROW_COUNT - 3)] + ["-", "", "ask"]
    options = {"sep": ";", "decimal": ","}
    test = write_csv(TABLE[:2].assign(Kind=["2.500 €", "?"]), "test.csv", **options)
    table = load_table(write_csv(TABLE.assign(Kind=amounts), **options), test=test)
    assert table.dataset.y[[0, 1, -1]].tolist() == [1250, 2250, 2500]
    assert "Rows with no label ('-', '', 'ask') were dropped: 3." in table.notes


def test_text_target_is_rejected_for_regression(write_csv):
    with pytest.raises(InputError, match="'Kind' has no number"):
        load_table(write_csv(TABLE.assign(Kind=["a", "b"] * 150)), task="regression")


def test_regression_target_leakage_is_reported(write_csv):
    amounts = np.random.default_rng(0).lognormal(size=ROW_COUNT)
    [warning] = load_table(write_csv(TABLE.assign(Kind=amounts, tax=amounts / 5)), "Kind").warnings
    assert "from one column: 'tax'." in warning


@pytest.mark.parametrize("as_dates", [False, True])
def test_chronological_splits_test_on_later_rows(write_csv, as_dates):
    days = pd.Timestamp("2023-12-20") + pd.to_timedelta(TABLE["patient"], "D")
    frame = TABLE.assign(patient=days.dt.strftime("%d/%m/%Y")) if as_dates else TABLE
    table = load_table(write_csv(frame.sample(frac=1, random_state=0)), time="patient")
    assert list(table.dataset.X) == ["x"]
    selection_dataset, final_dataset = split_final_holdout(table.dataset)
    assert (
        sorted(final_dataset.X["x"].iloc[compute_split_indices(final_dataset, 0)[1]])
        == TABLE["x"][240:].tolist()
    )
    last_test_days = set()
    for dataset, seed in [(final_dataset, 0), *((selection_dataset, seed) for seed in range(4))]:
        rows = split(dataset, None, seed)
        day = dataset.X["x"].to_numpy() // 10
        assert day[rows.train_rows].max() < day[rows.test_rows].min()
        last_test_days.add(day[rows.test_rows].max())
        assert rows.folds
        for train, valid in rows.folds:
            assert day[rows.train_rows][train].max() < day[rows.train_rows][valid].min()
    assert len(last_test_days) > 2


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-01-01", "2024-01-02", ""] * 100, "no valid time in 100 rows"),
        ([1, 2] * 150, "2 distinct times"),
        (7, "is constant"),
        (["spring", "summer", "autumn"] * 100, "has no number"),
    ],
)
def test_invalid_time_column_is_rejected(write_csv, times, message):
    with pytest.raises(InputError, match=message):
        load_table(write_csv(TABLE.assign(patient=times)), time="patient")


def test_digest_depends_on_values_and_schema(write_csv):
    def compute_digest(frame, **options):
        return load_table(write_csv(frame, **options)).dataset.origin.digest

    assert compute_digest(TABLE) == compute_digest(TABLE, encoding="utf-16", float_format="%.5e")
    assert compute_digest(TABLE) != compute_digest(
        TABLE, sep=";", decimal=","
    )  # The model would differ.
    assert compute_digest(TABLE) != compute_digest(TABLE.replace(0.25, 0.5))
    assert compute_digest(TABLE) != compute_digest(TABLE.replace("007", "7"))


def test_holdout_is_excluded_from_model_selection(write_csv):
    selection_dataset, final_dataset = split_final_holdout(load_table(write_csv(TABLE)).dataset)
    holdout_values = final_dataset.X["x"].iloc[compute_split_indices(final_dataset, 0)[1]]
    assert len(holdout_values) == 60
    assert sorted([*holdout_values, *selection_dataset.X["x"]]) == TABLE["x"].tolist()


def test_groups_are_disjoint_in_every_split(write_csv):
    table = load_table(write_csv(TABLE), group="patient")
    assert list(table.dataset.X) == ["x"]
    for dataset in split_final_holdout(table.dataset):
        train, test = (
            set(dataset.X["x"].iloc[rows] // 10) for rows in compute_split_indices(dataset, 1)
        )
        assert train and test and not train & test
        rows = split(dataset, None, 1)
        patients = dataset.X["x"].to_numpy()[rows.train_rows] // 10
        assert rows.folds
        assert not any(
            set(patients[fold_train]) & set(patients[valid]) for fold_train, valid in rows.folds
        )


def test_test_file_becomes_the_holdout(write_csv):
    test = TABLE[["Kind", "x"]][:5].assign(x=-1.5).replace("007", "new")
    table = load_table(write_csv(TABLE), drop=["patient"], test=write_csv(test, "test.csv"))
    selection_dataset, final_dataset = split_final_holdout(table.dataset)
    assert len(selection_dataset.y) == ROW_COUNT
    assert (
        final_dataset.X["x"].iloc[compute_split_indices(final_dataset, 0)[1]].tolist() == [-1.5] * 5
    )
    assert "count as errors: 'new'" in table.notes[0]


def test_test_rows_that_duplicate_training_rows_are_counted(write_csv):
    [note] = load_table(write_csv(TABLE), test=write_csv(TABLE[:7], "test.csv")).notes
    assert note.endswith("inflate the final score: 7.")


def test_test_file_must_have_every_feature(write_csv):
    with pytest.raises(InputError, match=r"In the test file: .* no column 'x'"):
        load_table(write_csv(TABLE), test=write_csv(TABLE.drop(columns="x"), "test.csv"))


@pytest.mark.parametrize(
    ("raw_labels", "expected"),
    [
        (["EU", "NA", "None", "01", "1"], ["EU", "NA", "None", "01", "1"]),
        (["null", "alternative", "?"], ["null", "alternative"]),
        (["+", "-"], ["+", "-"]),
        ([">50K", ">50K", ">50K.", "<=50K"], [">50K", "<=50K"]),
        (["1", "1", "+1", "1.0", "1e+00", "-1"], ["1", "-1"]),
        (["1", "2", "NA", "-"], ["1", "2"]),
        (["café", "café", "cafe\u0301", "tea"], ["café", "tea"]),
    ],
)
def test_equivalent_labels_are_merged(write_csv, raw_labels, expected):
    table = load_table(write_csv(TABLE.assign(Kind=np.resize(raw_labels, ROW_COUNT))))
    assert pd.unique(table.dataset.y).tolist() == expected


def test_na_label_is_missing_if_other_columns_use_it(write_csv):
    frame = TABLE.assign(Kind=["yes", "no", None] * 100, x=TABLE["x"].mask(TABLE["x"] < 9))
    assert set(load_table(write_csv(frame, na_rep="NA")).dataset.y) == {"yes", "no"}


def test_category_type_keeps_labels_verbatim(write_csv):
    path = write_csv(TABLE.assign(Kind=["1.1", "1.10", "NA"] * 100))
    assert set(load_table(path, types={"kind": "category"}).dataset.y) == {"1.1", "1.10", "NA"}


def test_test_file_is_parsed_with_the_training_schema(write_csv):
    train = write_csv(TABLE, sep=";", decimal=",")
    test = write_csv(
        pd.DataFrame({"x": ["1.250"], "patient": 3, "Kind": "1.0"}), "test.csv", sep=";"
    )
    dataset = load_table(train, test=test).dataset
    assert (dataset.X["x"].iloc[-1], dataset.y[-1]) == (1250, "+1")


def test_explicit_column_types_apply_to_trials(write_csv, tmp_path):
    path = write_csv(TABLE.assign(x=range(ROW_COUNT)))
    load_table(path, types={"x": "number", "patient": "category"}).dataset.write(tmp_path / "t.npz")
    assert split(Dataset.read(tmp_path / "t.npz"), None, 0).X_train.shape[1] == 1 + 30


def test_one_long_label_does_not_inflate_memory_or_file_size(write_csv, tmp_path):
    path = write_csv(pd.concat([TABLE] * 10).assign(Kind=["z" * 5000, *["a", "b"] * 1499, "a"]))
    tracemalloc.start()
    try:
        dataset = load_table(path).dataset
        dataset.write(tmp_path / "t.npz")
        assert Dataset.read(tmp_path / "t.npz").y.tolist() == dataset.y.tolist()
        assert (tmp_path / "t.npz").stat().st_size < 1e6
        assert tracemalloc.get_traced_memory()[1] < 3000 * 5000
    finally:
        tracemalloc.stop()


IS_POSITIVE = np.random.default_rng(0).random(ROW_COUNT) < 0.3


@pytest.mark.parametrize(
    "leak",
    [
        IS_POSITIVE * 1,
        np.where(IS_POSITIVE, "gone", "here"),
        np.where(IS_POSITIVE, TABLE["x"], np.nan),
        IS_POSITIVE + TABLE["x"] / ROW_COUNT,
    ],
    ids=["flag", "text", "missing-values", "threshold"],
)
def test_classification_target_leakage_is_reported(write_csv, leak):
    [warning] = load_table(write_csv(TABLE.assign(Kind=IS_POSITIVE, leak=leak)), "Kind").warnings
    assert "from one column: 'leak'." in warning


def test_table_sorted_by_target_gives_no_leakage_warning(write_csv):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "flag": IS_POSITIVE,
            "x": generator.normal(size=ROW_COUNT) + np.sort(IS_POSITIVE),
            "y": np.sort(IS_POSITIVE),
        }
    )
    assert load_table(write_csv(frame)).warnings == ()


def test_duplicate_rows_with_distinct_ids_are_counted(write_csv):
    frame = pd.concat([TABLE, TABLE[:100]]).assign(id=range(400))
    [warning] = load_table(write_csv(frame), "Kind").warnings
    assert warning.startswith("100 of 400 rows are duplicates")


MINUTES = np.arange(ROW_COUNT) % 12 * 15 + 15


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        ([f"{value} minutes" for value in MINUTES], "minutes"),
        ([f"{value // 60}h {value % 60}m" for value in MINUTES], "minutes"),
        ([f"₹{value}" for value in MINUTES], "₹"),
    ],
)
def test_target_with_a_unit_is_regression(write_csv, cells, unit):
    frame = TABLE.assign(Kind=cells)
    table = load_table(write_csv(frame), test=write_csv(frame[:2], "test.csv"))
    assert table.dataset.task == "regression"
    assert table.dataset.y.tolist() == [*MINUTES, 15, 30]
    assert f"unit {unit!r}" in table.notes[0]


def test_target_with_few_values_and_a_unit_is_classification(write_csv):
    labels = ["1 star", "2 stars", "3 stars", "4 stars", "5 stars"] * 60
    assert load_table(write_csv(TABLE.assign(Kind=labels))).dataset.y.tolist() == labels


@pytest.mark.parametrize(
    "values", [np.linspace(1, 9, ROW_COUNT), np.arange(ROW_COUNT) % 4], ids=["float", "int"]
)
@pytest.mark.parametrize("count", [3, 54])
def test_target_sentinel_must_be_declared_missing_or_real(write_csv, values, count):
    path = write_csv(TABLE.assign(Kind=np.where(np.arange(ROW_COUNT) < count, -200, values)))
    with pytest.raises(
        InputError, match=f"-200 in {count} of 300 .*--missing-value Kind=-200 .*--real-value"
    ):
        load_table(path)
    dropped = load_table(path, missing_values=["kind=-200"], test=path).dataset.y
    np.testing.assert_allclose(dropped.astype(float), np.tile(values[count:], 2))
    assert load_table(path, real_values=[-200]).dataset.y.astype(float).min() == -200


@pytest.mark.filterwarnings("error")
def test_feature_sentinel_is_reported_and_can_be_declared_missing(write_csv, tmp_path):
    frame = TABLE.assign(x=TABLE["x"].mask(TABLE["x"] < 50, -200))
    [note] = load_table(write_csv(frame)).notes
    assert "read as a number in 'x'. --missing-value -200" in note
    test = write_csv(frame[:5], "test.csv")
    load_table(write_csv(frame), missing_values=["-200"], test=test).dataset.write(
        tmp_path / "t.npz"
    )
    dataset = Dataset.read(tmp_path / "t.npz")
    assert dataset.X["x"].isna().sum() == 55
    assert dataset.schema.feature_specs[0].missing_values == (-200,)


def test_empty_column_in_the_test_file_is_an_error(write_csv):
    with pytest.raises(InputError, match="test file: Column 'x' is empty"):
        load_table(write_csv(TABLE), test=write_csv(TABLE.assign(x=""), "test.csv"))


def test_mixed_currencies_are_reported(write_csv):
    frame = TABLE.assign(x=[f"{('USD', 'JPY')[row % 2]} {row}.5" for row in range(ROW_COUNT)])
    [note] = load_table(write_csv(frame)).notes
    assert note.endswith("not converted: 'USD', 'JPY'.")


def test_trials_select_calendar_features_from_training_rows(write_csv, tmp_path):
    days = pd.date_range("2024-01-01", periods=ROW_COUNT)
    frame = TABLE.assign(patient=days, Kind=np.where(days.day_of_week < 5, "open", "closed"))
    load_table(write_csv(frame)).dataset.write(tmp_path / "t.npz")
    encoder = split(Dataset.read(tmp_path / "t.npz"), None, 0).encoder
    assert encoder.columns_[1].calendar_groups == ("weekday",)
