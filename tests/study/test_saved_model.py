"""`save_model` and `load_model`, including the files of earlier formats."""

import json
import pickle
import warnings
from copy import deepcopy
from fractions import Fraction
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import stackcade
from stackcade import SVC, ELMClassifier, load_model, save_model
from stackcade.comparison.candidates import CANDIDATE_METHODS
from stackcade.exceptions import InputError
from stackcade.study import saved_model
from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.saved_model import FORMAT_VERSION, METADATA_FILENAME, load_table_model
from stackcade.study.winner import fit_pipeline

MODELS_DIRECTORY = Path(__file__).parent / "stored_models"
ROWS = pd.read_csv(MODELS_DIRECTORY / "rows.csv", dtype=str)
LABELS = ROWS.pop("label").to_numpy(dtype=str)
TABLE = pd.read_csv(MODELS_DIRECTORY / "table.csv", sep=";", dtype=str).drop(
    columns=["label", "amount"]
)
IRIS = load_iris(return_X_y=True)
ESTIMATOR_NAMES = [
    name for name in stackcade.__all__ if hasattr(getattr(stackcade, name), "predict")
]
ESTIMATOR_SPECS = {name: {"estimator": f"stackcade.{name}"} for name in ESTIMATOR_NAMES} | {
    name + suffix: candidate.build_estimator_spec(metric)
    for name, candidate in CANDIDATE_METHODS.items()
    for task, metric, suffix in [("classification", "accuracy", ""), ("regression", "r2", "-r2")]
    if candidate.is_task_supported(task)
    and (name == "CascadeKNN" or getattr(candidate, task)["estimator"].startswith("sklearn."))
}


def read_archive_member(path, name):
    with ZipFile(path) as archive:
        return archive.read(name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


@pytest.fixture(scope="module")
def shared_pipeline():
    return fit_pipeline(ESTIMATOR_SPECS["Majority"], ROWS, LABELS)


@pytest.fixture
def pipeline(shared_pipeline):
    """Return a copy of `shared_pipeline` that the test may modify."""
    return deepcopy(shared_pipeline)


@pytest.mark.parametrize("name", ESTIMATOR_SPECS)
def test_round_trip_preserves_predictions(name, path):
    estimator = build_estimator(ESTIMATOR_SPECS[name], 0)
    y = (
        LABELS
        if is_classifier(estimator.get_params().get("estimator", estimator))
        else np.arange(len(ROWS)) / 2
    )
    pipeline = fit_pipeline(ESTIMATOR_SPECS[name], ROWS, y)
    save_model(pipeline, path)
    np.testing.assert_array_equal(load_model(path).predict(ROWS), pipeline.predict(ROWS))
    assert b"stackcade." not in read_archive_member(path, "schema.json")


@pytest.mark.parametrize("estimator_class", [SVC, ELMClassifier])
@pytest.mark.parametrize("array_type", [np.asarray, sp.csr_array, sp.csr_matrix])
def test_estimator_round_trips_without_pipeline(estimator_class, array_type, path):
    X, y = array_type(IRIS[0]), IRIS[1]
    model = estimator_class(class_weight={0: 2.0, 1: 1.0, 2: 1.0}).fit(X, y)
    save_model(model, path)
    assert load_model(path).get_params() == model.get_params()
    np.testing.assert_array_equal(load_model(path).decision_function(X), model.decision_function(X))
    with pytest.raises(InputError, match="can't read a table"):
        load_table_model(path)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SimpleImputer(), StandardScaler(), SelectKBest(k=2), SVC()),
        make_pipeline(make_column_transformer((OneHotEncoder(), [0])), ELMClassifier()),
        CalibratedClassifierCV(SVC(), cv=2),
        GridSearchCV(SVC(), {"C": [1, 2]}, scoring="accuracy", cv=KFold(2, shuffle=True)),
        VotingClassifier(
            [("a", SVC()), ("b", RandomForestClassifier(2)), ("c", KNeighborsClassifier())]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimator_round_trips_inside_meta_estimator(model, path):
    save_model(model.fit(*IRIS), path)
    np.testing.assert_array_equal(load_model(path).predict(IRIS[0]), model.predict(IRIS[0]))


@pytest.mark.filterwarnings("ignore:.*was saved with scikit-learn")
def test_earliest_format_1_models_predict_training_labels():
    model_paths = list((MODELS_DIRECTORY / "format-1").glob("*.skops"))
    assert model_paths
    for model_path in model_paths:
        assert load_model(model_path).predict(ROWS).tolist() == LABELS.tolist(), model_path.name


@cache
def encode_table(pickled_encoder):
    """Return the features of `TABLE`. Parsing is slow, and many stored encoders are equal."""
    return pickle.loads(pickled_encoder).transform(TABLE)


@pytest.mark.filterwarnings("ignore:.*was saved with scikit-learn")
@pytest.mark.parametrize(
    "model_path",
    sorted(MODELS_DIRECTORY.glob("format-*/table/*.skops")),
    ids=lambda model_path: f"{model_path.parts[-3]}-{model_path.stem}",
)
def test_stored_model_reproduces_recorded_outputs(model_path):
    model = load_model(model_path)
    with np.load(model_path.with_name("answers.npz")) as stored_outputs:
        expected_outputs = {
            key: stored_outputs[key]
            for key in stored_outputs
            if key.startswith(f"{model_path.stem}.")
        }
    assert f"{model_path.stem}.predict" in expected_outputs
    features = encode_table(pickle.dumps(model[:-1]))
    for key, expected in expected_outputs.items():
        actual = getattr(model[-1], key.partition(".")[2])(features)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-5)
        else:
            assert actual.tolist() == expected.tolist()


def test_format_1_fixtures_cover_all_eleven_comparison_methods():
    assert len(list(MODELS_DIRECTORY.glob("format-1/table/compare-*.skops"))) == 11


@pytest.mark.filterwarnings("ignore:.*was saved with scikit-learn")
def test_migrated_forest_can_be_saved_and_refitted(path):
    model = load_model(
        MODELS_DIRECTORY / "format-2/table/compare-RandomForest-classification.skops"
    )
    save_model(model, path)
    labels = model.predict(TABLE)
    np.testing.assert_array_equal(load_model(path).predict(TABLE), labels)
    assert clone(model).fit(TABLE, labels).score(TABLE, labels) > 0.9


def test_migrated_format_1_model_can_be_saved(path):
    model = load_model(MODELS_DIRECTORY / "format-1/table/compare-CellSVC.skops")
    save_model(model, path)
    np.testing.assert_array_equal(load_model(path).predict(TABLE), model.predict(TABLE))


def test_metadata_records_format_and_library_versions(pipeline, path):
    save_model(pipeline, path)
    metadata = json.loads(read_archive_member(path, METADATA_FILENAME))
    assert metadata["format_version"] == FORMAT_VERSION
    assert metadata["versions"]["numpy"] == np.__version__


def test_untrusted_type_is_rejected_by_name(pipeline, path):
    pipeline[-1].extra_ = Fraction
    with pytest.warns(UserWarning, match=r"trusted=\['fractions\.Fraction'\]"):
        save_model(pipeline, path)
    with pytest.raises(InputError, match=r"not trusted: 'fractions\.Fraction'"):
        load_model(path)
    assert load_model(path, trusted=["fractions.Fraction"])[-1].extra_ is Fraction


def test_only_estimators_and_locally_defined_names_are_trusted(path):
    with warnings.catch_warnings(action="error"):
        save_model(SVC(), path)
    assert type(load_model(path)) is SVC
    for module, name in ("stackcade", "save_model"), ("sklearn.calibration", "Parallel"):
        save_model(np.mean, path)
        schema = json.loads(read_archive_member(path, "schema.json"))
        metadata = read_archive_member(path, METADATA_FILENAME)
        with ZipFile(path, "w") as archive:
            replacement = {"__module__": module, "__class__": name, "__loader__": "TypeNode"}
            archive.writestr("schema.json", json.dumps(schema | replacement))
            archive.writestr(METADATA_FILENAME, metadata)
        with pytest.raises(InputError, match=f"not trusted: '{module}.{name}'"):
            load_model(path)


def test_failed_save_preserves_existing_file(pipeline, path):
    save_model(pipeline, path)
    original_content = path.read_bytes()
    with pytest.raises(ValueError, match="lambda"):
        save_model(FunctionTransformer(lambda X: X), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == original_content


def test_load_error_lists_mismatched_library_versions(pipeline, path, monkeypatch):
    pipeline[-1].extra_ = Fraction
    with monkeypatch.context() as patch:
        patch.setattr(saved_model, "version", lambda _: "0.1")
        save_model(pipeline, path, trusted=["fractions.Fraction"])
    with pytest.raises(InputError, match=r"pip install scikit-learn==0\.1 skops==0\.1"):
        load_model(path)


def test_newer_format_raises(pipeline, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved_model, "FORMAT_VERSION", 99)
        save_model(pipeline, path)
    with pytest.raises(InputError, match="has format 99"):
        load_model(path)


def test_sklearn_version_mismatch_warns(pipeline, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved_model, "version", lambda _: "0.1")
        save_model(pipeline, path)
    with pytest.warns(UserWarning, match=r"saved with scikit-learn 0\.1"):
        load_model(path)
