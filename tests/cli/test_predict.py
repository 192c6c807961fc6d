from io import StringIO

import numpy as np
import pandas as pd
import pytest

from stackcade.cli import predict as predict_module
from stackcade.comparison.dataset_loader import load_table
from stackcade.study.saved_model import save_model
from stackcade.study.winner import fit_pipeline


def fit_and_save_model(path, estimator, X, y):
    save_model(fit_pipeline({"estimator": estimator}, X, y.to_numpy(dtype=str)), path)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory, table):
    path = tmp_path_factory.mktemp("model") / "model.skops"
    return fit_and_save_model(
        path, "stackcade.ELMClassifier", table.iloc[:, :-1], table.iloc[:, -1]
    )


@pytest.fixture
def predict(run_command, model, tmp_path):
    def run_predict(rows, *options, model=model):
        rows.to_csv(tmp_path / "new.csv", index=False)
        result = run_command("predict", model, tmp_path / "new.csv", *options)
        assert result.exit_code == 0
        return pd.read_csv(StringIO(result.stdout), dtype=str, keep_default_na=False)

    return run_predict


def test_columns_are_matched_by_name_and_rows_keep_their_order(predict, table, monkeypatch):
    monkeypatch.setattr(predict_module, "MAX_BATCH_ELEMENTS", 100)
    rows = table.sample(frac=1, random_state=0)
    new = rows[["=1+1", "size"]].rename(columns={"size": " SIZE"}).assign(extra="x")
    assert predict(new).to_dict("list") == {"prediction": rows.iloc[:, -1].tolist()}


def test_unseen_categories_and_missing_values_get_predictions(predict, table):
    predicted = predict(pd.DataFrame({"size": [0.5, None], "=1+1": ["green", "red"]}))
    assert predicted["prediction"].isin(table.iloc[:, -1]).tolist() == [True, True]


def test_kept_column_is_copied_verbatim(predict, table):
    keys = ["007", "", "NA", 'a,"b"']
    predicted = predict(table[:4].assign(key=keys), "--keep", "key")
    assert list(predicted) == ["key", "prediction"]
    assert predicted["key"].tolist() == keys


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", ["stackcade.ELMClassifier", "sklearn.naive_bayes.GaussianNB"])
def test_prediction_has_the_highest_score(predict, table, tmp_path, estimator, n_classes):
    rows = table[table["size"] < 10 * n_classes]
    model = fit_and_save_model(
        tmp_path / "model.skops", estimator, rows[["size"]], rows.iloc[:, -1]
    )
    predicted = predict(rows, "--scores", model=model)
    scores = predicted.iloc[:, 1:].astype(float)
    assert scores.shape[1] == n_classes
    assert scores.idxmax(axis=1).tolist() == ("score_" + predicted["prediction"]).tolist()


def test_scores_are_decision_values_when_model_has_probabilities(predict, table, tmp_path):
    estimator_spec = {"estimator": "stackcade.SVC", "params": {"probability": True}}
    pipeline = fit_pipeline(estimator_spec, table[["size"]], table.iloc[:, -1])
    save_model(pipeline, tmp_path / "model.skops")
    predictions = predict(table, "--scores", "--probabilities", model=tmp_path / "model.skops")
    for prefix, method in ("score", "decision_function"), ("probability", "predict_proba"):
        columns = predictions[[f"{prefix}_{label}" for label in pipeline.classes_]].astype(float)
        np.testing.assert_allclose(columns, getattr(pipeline, method)(table), atol=1e-5)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [("sklearn.svm.LinearSVC", "without probabilities"), ("sklearn.svm.SVR", "is a regressor")],
)
def test_unavailable_probabilities_are_an_error(
    run_failing_command, table, tmp_path, estimator, message
):
    pipeline = fit_pipeline({"estimator": estimator}, table[["size"]], np.arange(90) % 3)
    save_model(pipeline, model := tmp_path / "model.skops")
    table.to_csv(tmp_path / "new.csv", index=False)
    assert message in run_failing_command("predict", model, tmp_path / "new.csv", "--probabilities")


def test_missing_feature_column_is_an_error(run_failing_command, model, table, tmp_path):
    table.drop(columns="size").to_csv(tmp_path / "new.csv", index=False)
    assert "no column 'size'" in run_failing_command("predict", model, tmp_path / "new.csv")


def test_empty_file_gives_one_line_error(run_failing_command, model, tmp_path):
    (tmp_path / "new.csv").touch()
    assert "it is empty" in run_failing_command("predict", model, tmp_path / "new.csv")


def test_truncated_model_gives_one_line_error(run_failing_command, model, tmp_path):
    (tmp_path / "half.skops").write_bytes(model.read_bytes()[:1000])
    assert "is damaged" in run_failing_command("predict", tmp_path / "half.skops", "new.csv")


def make_ambiguous_table(generator, row_count):
    """Return a table whose cells would parse differently if formats were inferred per subset."""
    decimal, thousands = generator.permutation([".", ","])
    days = pd.Timestamp("1935-01-01") + pd.to_timedelta(
        generator.integers(25_000, size=row_count), "D"
    )
    missing_tokens = generator.choice(["-", "None", "", "#DIV/0!"], row_count)
    return pd.DataFrame(
        {
            "income": [
                f"{n:,}".replace(",", thousands) for n in generator.integers(500, 9000, row_count)
            ],
            "rate": [
                f"{n / 8:g}".replace(".", decimal) for n in generator.integers(24, size=row_count)
            ],
            "born": days.strftime(
                ["%d/%m/%y", "%m/%d/%y", "%d.%m.%Y %H:%M CET"][generator.integers(3)]
            ),
            "dose": np.where(
                generator.random(row_count) < 0.3,
                missing_tokens,
                generator.integers(9, size=row_count),
            ),
            "smoker": generator.choice(["True", "False", "1", "0"], row_count),
            "place, town": generator.choice(
                ["Bern, CH", "7", "NA", '"Old" Town', "a;b", ""], row_count
            ),
            "label": generator.choice(["a", "b", "c"], row_count),
        }
    )


@pytest.mark.parametrize("seed", range(4))
def test_prediction_is_independent_of_other_rows(run_command, tmp_path, seed):
    generator = np.random.default_rng(seed)
    rows = make_ambiguous_table(generator, 80)
    header = seed != 3
    path = tmp_path / "rows.csv"
    model = tmp_path / "model.skops"

    def write_rows(rows):
        rows.to_csv(path, sep=";,\t;"[seed], index=False, header=header)
        return path

    def predict_scores(rows):
        result = run_command("predict", model, write_rows(rows), "--scores")
        assert (result.exit_code, result.stderr) == (0, "")
        return pd.read_csv(StringIO(result.stdout), index_col="prediction")

    dataset = load_table(write_rows(rows), header=header).dataset
    assert len(dataset.schema.feature_specs) == 6
    estimator_spec = {"estimator": "sklearn.linear_model.LogisticRegression"}
    save_model(fit_pipeline(estimator_spec, dataset.X, dataset.y, dataset.schema), model)
    expected = predict_scores(rows)
    for size in (1, 1, 1, 1, 2, 3, 10):
        row_indices = generator.choice(len(rows), size, replace=False)
        pd.testing.assert_frame_equal(
            predict_scores(rows.iloc[row_indices]), expected.iloc[row_indices], atol=1e-5
        )


def test_different_number_and_date_formats_require_options(
    run_command, run_failing_command, tmp_path
):
    train = pd.DataFrame({"x": ["0.5", "1500"] * 2, "day": ["13/01/2024"] * 2 + ["01/12/2024"] * 2})
    model = fit_and_save_model(
        tmp_path / "m", "sklearn.tree.DecisionTreeClassifier", train, pd.Series([*"abcd"])
    )
    (new := tmp_path / "new.csv").write_text("x;day\n0,5;01/13/2024\n1.500;12/01/2024\n")
    assert "--decimal" in run_failing_command("predict", model, new)
    format_options = ["--decimal", ",", "--type", "Day=date-mdy"]
    assert "--type 'day=date-mdy'" in run_failing_command(
        "predict", model, new, *format_options[:2]
    )
    assert run_command("predict", model, new, *format_options).stdout.split() == [
        "prediction",
        "a",
        "d",
    ]
    assert "--type cannot change it" in run_failing_command(
        "predict", model, new, "--type", "x=category"
    )


@pytest.mark.parametrize("name", ["size", "=1+1"])
@pytest.mark.parametrize("row_count", [1, 90])
def test_empty_column_is_an_error_unless_allowed(
    predict, run_failing_command, model, table, tmp_path, name, row_count
):
    rows = table[:row_count].assign(**{name: ""})
    assert len(predict(rows, "--allow-empty", name)) == row_count
    line = run_failing_command("predict", model, tmp_path / "new.csv")
    assert f"{name!r} is empty" in line
    assert "--allow-empty" in line


def test_units_row_gets_no_prediction(run_command, model, tmp_path):
    (tmp_path / "new.csv").write_text("size,=1+1\ncm,\n0.5,red\n")
    result = run_command("predict", model, tmp_path / "new.csv")
    assert result.stdout.split() == ["prediction", "-1"]
    assert "skipped as units: 'cm'" in result.stderr
