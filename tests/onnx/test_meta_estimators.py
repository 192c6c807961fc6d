"""Exports of scikit-learn's meta-estimators, and of DataFrame columns."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from libsvm_tools import make_dataset
from onnx_tools import assert_runtime_matches, run_onnx
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, PolynomialFeatures, StandardScaler

from stackcade import SVC, SVR, ELMClassifier, ELMRegressor, OneClassSVM, to_onnx
from stackcade.onnx import register_converters

# A tight tol selects float64 kernel values, whose rounding an isotonic step does not amplify.
CLASSIFIERS = {
    "scores": SVC(tol=1e-8),
    "probabilities": SVC(tol=1e-8, probability=True, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), ELMClassifier(20, random_state=0)),
}
parametrize_classifier = pytest.mark.parametrize("base", CLASSIFIERS.values(), ids=CLASSIFIERS)


@pytest.fixture(params=["stackcade", "skl2onnx"])
def export_model(request):
    """Each entry point: `stackcade.to_onnx`, and `skl2onnx.to_onnx` after registration."""
    register_converters()
    return to_onnx if request.param == "stackcade" else skl2onnx.to_onnx


def assert_export_matches(model, class_count=2):
    X, y, X_test = make_dataset("SVC" if is_classifier(model) else "SVR", n_classes=class_count)
    assert_runtime_matches(clone(model).fit(X[:150], y[:150]), X_test)


@parametrize_classifier
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_calibrated_classifier_export_matches(method, class_count, base):
    assert_export_matches(CalibratedClassifierCV(base, method=method, cv=2), class_count)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("base", [*CLASSIFIERS.values(), CalibratedClassifierCV(SVC(), cv=2)])
def test_one_vs_rest_export_matches(base, class_count):
    assert_export_matches(OneVsRestClassifier(base), class_count)


@parametrize_classifier
@pytest.mark.parametrize("positive_label", [7, -3])
def test_threshold_classifier_export_matches(base, positive_label):
    scoring = make_scorer(f1_score, pos_label=positive_label)
    assert_export_matches(TunedThresholdClassifierCV(base, scoring=scoring, cv=2, thresholds=5))
    assert_export_matches(FixedThresholdClassifier(base, threshold=0.3, pos_label=positive_label))
    assert_export_matches(FixedThresholdClassifier(base, response_method="decision_function"))


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 9]}, cv=2),
        RandomizedSearchCV(SVR(), {"C": [1, 9]}, n_iter=2, cv=2),
        make_pipeline(StandardScaler(), "passthrough", OneVsRestClassifier(SVC())),
        make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), OneClassSVM())),
        CalibratedClassifierCV(OneVsRestClassifier(SVC()), ensemble=False, cv=2),
        make_pipeline(RFE(SVC(kernel="linear"), n_features_to_select=4), SVC()),
        make_pipeline(SelectFromModel(SVR(kernel="linear")), SVR()),
    ],
)
def test_nested_meta_estimator_export_matches(model):
    assert_export_matches(model, class_count=4)


def test_frozen_estimator_export_matches():
    X, y, X_test = make_dataset("SVC")
    frozen = FrozenEstimator(make_pipeline(StandardScaler(), SVC()).fit(X[:200], y[:200]))
    assert_runtime_matches(frozen, X_test)
    assert_runtime_matches(CalibratedClassifierCV(frozen).fit(X[200:], y[200:]), X_test)


def test_multi_output_regressor_export_matches():
    X, y, X_test = make_dataset("SVR")
    model = MultiOutputRegressor(make_pipeline(StandardScaler(), SVR())).fit(X, np.c_[y, y**2])
    assert_runtime_matches(model, X_test)


def test_options_apply_through_nested_estimators(export_model):
    X, y, _ = make_dataset("SVC")
    model = make_pipeline(StandardScaler(), OneVsRestClassifier(SVC(probability=True)))
    model.fit(X, y.astype(str))
    labels, mappings = run_onnx(export_model(model, X), X=X)
    np.testing.assert_array_equal(labels, model.predict(X))
    probabilities = pd.DataFrame(mappings)[model.classes_]
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=5e-4)
    _, scores = run_onnx(export_model(model, X, options={"zipmap": False, "raw_scores": True}), X=X)
    np.testing.assert_allclose(scores, model.decision_function(X), atol=5e-4)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BaggingClassifier(SVC(), 2), "BaggingClassifier cannot"),
        (make_pipeline(StandardScaler(), OneVsOneClassifier(SVC())), "OneVsOneClassifier cannot"),
        (OneVsRestClassifier(AdaBoostClassifier(SVC(C=400), n_estimators=1)), "AdaBoostClassifier"),
        (VotingClassifier([("svc", SVC())]), "VotingClassifier cannot"),
        (OneVsRestClassifier(SVR()), "only one of them is a classifier"),
        (make_pipeline(make_union(ELMRegressor(5)), SVR()), "not as a transformer"),
        (make_pipeline(KMeans(3, random_state=0), SVC()), "KMeans cannot"),
        (make_pipeline(make_union(MaxAbsScaler(clip=True)), SVC()), "ignores clip"),
        (make_pipeline(make_column_transformer(("passthrough", [0, 1, 0])), SVC()), "twice"),
        (CalibratedClassifierCV(SVC(decision_function_shape="ovo"), cv=2), "not 'ovo'"),
    ],
)
def test_unsupported_structure_raises(export_model, model, message):
    X, y, _ = make_dataset("SVC", n_classes=3)
    with pytest.raises((TypeError, ValueError), match=message):
        export_model(clone(model).fit(X[:100], y[:100]), X)


def test_invalid_graph_raises():
    X, y, _ = make_dataset("SVC")
    model = make_pipeline(make_union(KMeans(1), StandardScaler()), SVC()).fit(X, y)
    with pytest.raises(ValueError, match="invalid graph"):
        to_onnx(model, X)


def test_multilabel_one_vs_rest_raises():
    X, _, _ = make_dataset("SVC")
    with pytest.raises(ValueError, match="multilabel"):
        to_onnx(OneVsRestClassifier(SVC()).fit(X, X[:, :3] > 0), X)


def test_sklearn_only_model_uses_default_converters():
    X, y, _ = make_dataset("SVC")
    model = make_pipeline(StandardScaler(), BaggingClassifier(LogisticRegression(), 2)).fit(X, y)
    with pytest.raises(TypeError, match="BaggingClassifier cannot"):
        to_onnx(model, X)
    exported = skl2onnx.to_onnx(model, X.astype(np.float32))
    assert "LinearClassifier" in {node.op_type for node in exported.graph.node}


def fit_on_frame(model):
    X, y, _ = make_dataset("SVC")
    frame = pd.DataFrame(X * np.arange(1, 7), columns=list("abcdef"))
    return clone(model).fit(frame, y), frame


def run_onnx_on_dataframe(exported, frame):
    return run_onnx(exported, **{name: frame[[name]].to_numpy() for name in frame})[0]


FRAME_MODELS = [
    SVC(),
    make_pipeline(PolynomialFeatures(), StandardScaler(), SVC()),
    OneVsRestClassifier(make_pipeline(StandardScaler(), SVC())),
    make_pipeline(make_column_transformer((StandardScaler(), [0, 1, 5])), SVC()),
]


@pytest.mark.parametrize("model", FRAME_MODELS)
def test_columns_are_matched_by_name(export_model, model):
    model, frame = fit_on_frame(model)
    labels = run_onnx_on_dataframe(export_model(model, frame[list("fedcba")]), frame)
    np.testing.assert_array_equal(labels, model.predict(frame))
    with pytest.raises(ValueError, match=r"Missing: \['a'\]. Unexpected: \['z'\]"):
        export_model(model, frame.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match=r"Missing: \['b'\]. Unexpected: \[\]"):
        export_model(model, frame.drop(columns="b"))
    with pytest.raises(ValueError, match=r"Missing: \[\]. Unexpected: \['z'\]"):
        export_model(model, frame.assign(z=1.0))
    with pytest.raises(ValueError, match="has 5 features"):
        export_model(model, frame.to_numpy()[:, :5])


def test_columns_of_mixed_types_are_not_truncated():
    model, frame = fit_on_frame(make_pipeline(StandardScaler(), SVR()))
    frame = frame.astype({"a": np.int64, "b": np.float32})
    predictions = run_onnx_on_dataframe(to_onnx(model, frame), frame)
    np.testing.assert_allclose(predictions.ravel(), model.predict(frame), atol=5e-4)


def test_columns_that_a_column_transformer_drops_are_optional():
    transformer = make_column_transformer((StandardScaler(), ["f", "a"]), ("passthrough", ["c"]))
    model, frame = fit_on_frame(make_pipeline(transformer, SVC()))
    sample = frame[["c", "a", "f"]]
    labels = run_onnx_on_dataframe(to_onnx(model, sample), sample)
    np.testing.assert_array_equal(labels, model.predict(frame))
