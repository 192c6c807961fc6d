"""ONNX exports of the SVMs and ELMs, evaluated in ONNX Runtime."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from libsvm_tools import (
    ESTIMATOR_NAMES,
    ILL_CONDITIONED_CASES,
    KERNELS,
    get_svm_parameters,
    make_dataset,
)
from onnx_tools import assert_runtime_matches, run_onnx
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stackcade
from stackcade import SVC, SVR, CascadeSVC, CellSVC, ELMClassifier, ELMRegressor, to_onnx
from stackcade.onnx import graph_builder, register_converters
from stackcade.svm.kernels import DEFINITIONS, KernelDefinition, Metric, ScalarFunction

ELM_NAMES = [name for name in stackcade.__all__ if "ELM" in name or "DSN" in name]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator_name", ESTIMATOR_NAMES)
def test_svm_export_matches(estimator_name, kernel):
    X, y, X_test = make_dataset(estimator_name, kernel)
    parameters = get_svm_parameters(estimator_name, kernel) | (
        {"probability": True} if estimator_name == "SVC" else {}
    )
    assert_runtime_matches(getattr(stackcade, estimator_name)(**parameters).fit(X, y), X_test)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_sparse_classifier_with_string_labels_matches(n_classes, probability, kernel):
    X, y, X_test = make_dataset("SVC", n_classes=n_classes)
    X = sp.csr_array(X * [0, 1, 1, 1, 0, 1])  # Two columns are nonzero in the test rows only.
    model = SVC(kernel=kernel, probability=probability, break_ties=True)
    model.fit(X, np.char.add("é", y.astype(str)), (y != 0) * (1 + np.arange(len(y)) % 3))
    assert_runtime_matches(model, X_test.astype(np.float32), target_opset=graph_builder.MIN_OPSET)


@pytest.mark.parametrize("case", [*ILL_CONDITIONED_CASES, "linear", "no vectors"])
def test_export_matches_on_ill_conditioned_data(case):
    extra_cases = {
        "linear": (lambda X: X + 1e9, {"kernel": "linear"}),
        "no vectors": (lambda X: X, {"epsilon": 100}),
    }
    transform, parameters = (ILL_CONDITIONED_CASES | extra_cases)[case]
    X, y, X_test = make_dataset("SVR")
    assert_runtime_matches(SVR(**parameters).fit(transform(X), y), transform(X_test))


def test_export_preserves_tie_order_of_libsvm_model(tmp_path):
    X, y, X_test = make_dataset("SVC")
    stackcade.save_libsvm(SVC().fit(X, y), path := tmp_path / "model")
    path.write_text(path.read_text().replace("label -3 0 7 12", "label 7 12 0 -3"))
    model = stackcade.load_libsvm(path)
    assert np.mean(model.predict(X_test) != model.to_sklearn().predict(X_test)) > 0.001
    assert_runtime_matches(model, X_test)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"activation": "tanh", "init": "uniform"},
        {"activation": "relu", "probability": True},
        {"activation": "sine", "n_modules": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ELM_NAMES)
def test_elm_export_matches(name, parameters):
    model = getattr(stackcade, name)(n_hidden=40, random_state=0)
    parameters = {"n_modules": 4} | parameters
    model.set_params(**{key: parameters[key] for key in parameters.keys() & model.get_params()})
    X, y, X_test = make_dataset("SVC" if is_classifier(model) else "SVR")
    X_test[0, 0] = -9999  # Exercises the clipping of features and of predictions.
    assert_runtime_matches(model.fit(X, y), X_test, tolerance=1e-6)


@pytest.mark.parametrize("array_type", [np.asarray, sp.csr_array])
def test_float32_binary_and_multi_output_elm_exports_match(array_type):
    X, y, X_test = make_dataset("SVC", n_classes=2)
    X = np.r_[X, X_test[:800]]
    y = np.tile(y, 3)
    X_test = X_test.astype(np.float32)
    classifier = stackcade.FDSNClassifier(n_hidden=120, C=1, n_modules=5, random_state=0)
    assert classifier.fit(array_type(X), y > 0).network_.layer.bias.dtype == np.float32
    assert_runtime_matches(classifier, X_test)
    assert_runtime_matches(
        ELMRegressor(50, random_state=0).fit(array_type(X), X[:, :2] ** 2), X_test
    )


@pytest.mark.parametrize(
    "final_step",
    [
        SVC(probability=True),
        CascadeSVC(n_nodes=2),
        stackcade.SVCCV(Cs=[1, 4], gammas=[0.1], cv=2),
        stackcade.SVRCV(Cs=[1, 4], gammas=[0.1], cv=2),
        ELMClassifier(50),
        ELMRegressor(50),
    ],
    ids=repr,
)
def test_pipeline_export_matches(final_step):
    X, y, X_test = make_dataset("SVC" if is_classifier(final_step) else "SVR")
    final_step = (
        final_step.set_params(random_state=0)
        if "random_state" in final_step.get_params()
        else final_step
    )
    assert_runtime_matches(
        make_pipeline(StandardScaler(), final_step).fit(X, y), X_test.astype("f4")
    )


def test_skl2onnx_entry_point_options_and_named_columns_are_supported():
    X, y, _ = make_dataset("SVC")
    frame = pd.DataFrame(X, columns=list("abcdef"))
    inputs = {name: frame[[name]].to_numpy() for name in frame}
    model = SVC(probability=True).fit(frame, np.char.add("c", y.astype(str)).astype(object))
    register_converters()
    import skl2onnx

    labels, mappings = run_onnx(skl2onnx.to_onnx(model, frame), **inputs)
    np.testing.assert_array_equal(labels, model.predict(frame))
    actual = pd.DataFrame(mappings)[model.classes_]
    np.testing.assert_allclose(actual, model.predict_proba(frame), atol=5e-4)
    options = {"zipmap": False, "raw_scores": True, "nocl": True}
    class_indices, scores = run_onnx(to_onnx(model, frame, options=options), **inputs)
    np.testing.assert_array_equal(model.classes_[class_indices], labels)
    np.testing.assert_allclose(scores, model.decision_function(frame), atol=5e-4)


def test_unsupported_model_error_describes_cause(monkeypatch):
    X, y, _ = make_dataset("SVC")
    for model, error_type, message in [
        (SVC(), NotFittedError, "not fitted"),
        (SVC().fit(X, y).set_params(probability=True), NotFittedError, "probability=False"),
        (SVC().fit(X[:, :2], y), ValueError, "has 6 features"),
        (SVC(kernel=laplacian_kernel).fit(X, y), ValueError, "Python function"),
        (CellSVC().fit(X, y), TypeError, "not a single SVM"),
        (make_pipeline(ELMRegressor(9), SVR()).fit(X, y), TypeError, "not as a transformer"),
    ]:
        with pytest.raises(error_type, match=message):
            to_onnx(model, X)
    with pytest.raises(ValueError, match="target_opset=13"):
        to_onnx(SVC().fit(X, y), X, target_opset=12)
    monkeypatch.setattr(graph_builder, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(ValueError, match="ONNX's limit"):
        to_onnx(SVC().fit(X, y), X)


@pytest.mark.parametrize(
    "definition",
    [
        KernelDefinition(Metric.DOT_PRODUCT, ScalarFunction.EXPONENTIAL),
        KernelDefinition(Metric.SQUARED_DISTANCE, ScalarFunction.POWER),
    ],
)
def test_unknown_kernel_raises(definition, monkeypatch):
    monkeypatch.setitem(DEFINITIONS, "unknown", definition)
    X, y, _ = make_dataset("SVR")
    model = SVR(kernel="poly").fit(X, y)
    model.model_ = replace(model.model_, kernel=replace(model.model_.kernel, name="unknown"))
    with pytest.raises(ValueError, match="kernel='unknown'"):
        to_onnx(model, X)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["cosine", "tanimoto"])
def test_similarity_kernel_matches_on_zero_rows_too(kernel, convert):
    X, y, X_test = make_dataset("SVC")
    X[:9] = X_test[:9] = 0
    assert_runtime_matches(SVC(kernel=kernel).fit(convert(X), y), X_test)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2"])
def test_unsupported_kernel_is_rejected_by_name(kernel):
    X, y, _ = make_dataset("SVR")
    with pytest.raises(ValueError, match=f"kernel='{kernel}' cannot be exported"):
        to_onnx(SVR(kernel=kernel).fit(np.abs(X), y), X)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
def test_one_vs_rest_classifier_matches(kind, probability):
    X, y, X_test = make_dataset("SVC", n_classes=2 if kind == "binary" else 4)
    y = X[:, :1] > np.linspace(-1, 1, 20) if kind == "multilabel" else y
    model = stackcade.OneVsRestSVC(probability=probability).fit(X.astype(np.float32), y)
    _, scores = run_onnx(to_onnx(model, X[:1], options={"zipmap": False}), X=X_test)
    expected = model.predict_proba(X_test) if probability else model.decision_function(X_test)
    np.testing.assert_allclose(scores[:, 1] if expected.ndim == 1 else scores, expected, atol=5e-4)
    labels, _ = run_onnx(to_onnx(model, X[:1]), X=X_test)
    assert np.mean(labels == model.predict(X_test)) >= 0.999


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_multi_output_and_quantile_regressors_match(kernel):
    X, y, X_test = make_dataset("SVR")
    Y = np.column_stack([y, y**2, X[:, 0]])
    assert_runtime_matches(stackcade.MultiOutputSVR(kernel=kernel).fit(X, Y), X_test)
    assert_runtime_matches(stackcade.QuantileSVR(kernel=kernel, quantile=0.9).fit(X, y), X_test)


def test_labels_outside_int64_raise():
    X, y, _ = make_dataset("SVC", n_classes=2)
    model = SVC().fit(X, np.array([0, 2**63], np.uint64)[(y > 0).astype(int)])
    with pytest.raises(ValueError, match="64-bit integers"):
        to_onnx(model, X, options={"zipmap": False})


def test_missing_extra_raises_one_line_install_hint(monkeypatch):
    monkeypatch.delitem(sys.modules, "stackcade.onnx.converters", raising=False)
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match=r'^[^\n]*: pip install "stackcade\[onnx\]"$'):
        to_onnx(SVC())
