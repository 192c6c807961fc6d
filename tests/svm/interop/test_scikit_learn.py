"""`to_sklearn` and `from_sklearn`."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from libsvm_tools import (
    ESTIMATOR_NAMES,
    ILL_CONDITIONED_CASES,
    KERNELS,
    assert_same_predictions,
    compute_decision_values,
    get_svm_parameters,
    make_dataset,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline

import stackcade
from stackcade import SVC, SVR, CascadeSVC, from_sklearn, patch_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")


def assert_equivalent_models(first, second, X, estimator_name):
    """Assert that two SVMs have the same fitted arrays, and the same outputs on X."""
    for model in first, second:
        if hasattr(model, "classes_"):
            model.decision_function_shape = "ovo"
    assert_same_predictions(first.predict(X), second.predict(X), estimator_name)
    np.testing.assert_allclose(
        compute_decision_values(first, X), compute_decision_values(second, X), rtol=0, atol=5e-4
    )
    assert hasattr(first, "predict_proba") == hasattr(second, "predict_proba")
    if hasattr(first, "predict_proba"):  # LIBSVM stops its coupling early.
        np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=6e-3)
    for name in "support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_":
        arrays = getattr(first, name), getattr(second, name)
        np.testing.assert_array_equal(
            *(array.toarray() if sp.issparse(array) else array for array in arrays)
        )


def assert_export_and_import_match(estimator_name, parameters, X, y, X_test, sample_weight=None):
    model = getattr(stackcade, estimator_name)(**parameters).fit(X, y, sample_weight)
    sklearn_model = getattr(sklearn.svm, estimator_name)(**parameters).fit(X, y, sample_weight)
    exported = model.to_sklearn()
    imported = from_sklearn(sklearn_model)
    assert (type(exported), type(imported)) == (type(sklearn_model), type(model))
    assert vars(sklearn_model).keys() <= vars(exported).keys()
    assert_equivalent_models(exported, model, X_test, estimator_name)
    assert_equivalent_models(imported, sklearn_model, X_test, estimator_name)
    assert_equivalent_models(
        pickle.loads(pickle.dumps(imported)), imported.to_sklearn(), X_test[:200], estimator_name
    )


@pytest.mark.parametrize("kernel", [*KERNELS, laplacian_kernel])
@pytest.mark.parametrize("estimator_name", ESTIMATOR_NAMES)
def test_export_and_import_match_sklearn(estimator_name, kernel):
    parameters = get_svm_parameters(estimator_name, kernel) | (
        {"probability": True} if "SVC" in estimator_name else {}
    )
    assert_export_and_import_match(
        estimator_name, parameters, *make_dataset(estimator_name, kernel)
    )


@pytest.mark.parametrize("array_type", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_classifier_with_string_labels_converts(n_classes, array_type):
    X, y, X_test = make_dataset("SVC", n_classes=n_classes)
    parameters = {"class_weight": {"class 7": 3}, "probability": True}
    labels = np.char.add("class ", y.astype(str))
    sample_weight = 0.5 + np.arange(len(y)) % 3
    assert_export_and_import_match(
        "SVC", parameters, array_type(X), labels, array_type(X_test), sample_weight
    )


@pytest.mark.parametrize("array_type", [np.asarray, sp.csr_array])
def test_model_without_support_vectors_converts(array_type):
    X, y, X_test = make_dataset("SVR")
    model = SVR(epsilon=100).fit(array_type(X), y)
    sklearn_model = sklearn.svm.SVR(epsilon=100).fit(array_type(X), y)
    np.testing.assert_array_equal(model.to_sklearn().predict(X_test), model.predict(X_test))
    np.testing.assert_array_equal(
        from_sklearn(sklearn_model).predict(X_test), sklearn_model.predict(X_test)
    )


@pytest.mark.parametrize("array_type", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("case", ILL_CONDITIONED_CASES)
def test_imported_model_is_accurate_on_ill_conditioned_data(case, array_type):
    transform, parameters = ILL_CONDITIONED_CASES[case]
    X, y, X_test = make_dataset("SVC", n_classes=2)
    sklearn_model = sklearn.svm.SVC(**parameters).fit(array_type(transform(X)), y)
    expected = sklearn_model.decision_function(X_test := array_type(transform(X_test)))
    tolerance = min(5e-4, 5e-3 * np.ptp(expected))
    actual = from_sklearn(sklearn_model).decision_function(X_test)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_well_conditioned_imported_model_uses_float32():
    X, y, _ = make_dataset("SVC")
    assert from_sklearn(sklearn.svm.SVC().fit(X, y)).model_.arithmetic == "float32"


@pytest.mark.parametrize("estimator_name", ["SVC", "SVR"])
def test_exported_linear_model_is_accurate_with_large_offset(estimator_name):
    X, y, X_test = make_dataset(estimator_name)
    model = getattr(stackcade, estimator_name)(kernel="linear").fit(X + 1e9, y)
    actual = model.to_sklearn().predict(X_test + 1e9)
    assert_same_predictions(actual, model.predict(X_test + 1e9), estimator_name)


@pytest.mark.parametrize("estimator_name", ESTIMATOR_NAMES)
def test_subclass_exports_as_sklearn_class_of_its_base(estimator_name):
    X, y, _ = make_dataset(estimator_name)
    subclass = type("SVC", (getattr(stackcade, estimator_name),), {})  # The name is misleading.
    model = subclass(**get_svm_parameters(estimator_name)).fit(X, y)
    assert type(model.to_sklearn()) is getattr(sklearn.svm, estimator_name)


@pytest.mark.parametrize("solver", ["smo", "libsvm"])
def test_cascade_exports_as_svc(solver):
    X, y, X_test = make_dataset("SVC")
    model = CascadeSVC(n_nodes=2, C=3, solver=solver, random_state=0).fit(X, y)
    sklearn_model = model.to_sklearn()
    assert (type(sklearn_model), sklearn_model.C) == (sklearn.svm.SVC, 3)
    assert_equivalent_models(sklearn_model, model, X_test, "SVC")


@pytest.mark.parametrize("estimator_name", ["SVC", "SVR"])
def test_search_exports_best_estimator(estimator_name, tmp_path):
    X, y, X_test = make_dataset(estimator_name)
    search = getattr(stackcade, f"{estimator_name}CV")(
        Cs=[2, 4], gammas=[0.3], cv=2, random_state=0
    )
    sklearn_model = search.fit(X, y).to_sklearn()
    assert (type(sklearn_model), sklearn_model.gamma) == (getattr(sklearn.svm, estimator_name), 0.3)
    stackcade.save_libsvm(search, tmp_path / "model")
    for model in sklearn_model, stackcade.load_libsvm(tmp_path / "model"):
        assert_same_predictions(model.predict(X_test), search.predict(X_test), estimator_name)


def test_zero_weight_class_exports_but_raises_on_import():
    X, y, X_test = make_dataset("SVC")
    model = SVC().fit(X, y, y != 0)
    assert_equivalent_models(model.to_sklearn(), model, X_test, "SVC")
    with pytest.raises(ValueError, match="zero total weight"):
        from_sklearn(sklearn.svm.SVC().fit(X, y, y != 0))


def test_conversion_under_patch_preserves_metadata_and_copies_arrays():
    X, y, _ = make_dataset("SVC")
    model = SVC(C=5, break_ties=True).fit(X := pd.DataFrame(X, columns=list("abcdef")), y)
    with patch_sklearn():
        sklearn_model = model.to_sklearn()
        imported = from_sklearn(sklearn_model)
    assert (type(sklearn_model), imported.get_params()) == (sklearn.svm.SVC, model.get_params())
    assert list(imported.feature_names_in_) == list("abcdef")
    assert_same_predictions(clone(sklearn_model).fit(X, y).predict(X), imported.predict(X), "SVC")
    for stackcade_model in model, imported:
        assert not np.shares_memory(
            sklearn_model.support_vectors_, stackcade_model.support_vectors_
        )


def test_exported_model_predicts_without_stackcade(tmp_path):
    X, y, _ = make_dataset("SVC")
    model = SVC(probability=True).fit(X, y)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps((model.to_sklearn(), X[:9])))
    program = (
        "import pickle, sys; sys.modules['stackcade'] = None;"
        "model, X = pickle.load(open('model.pkl', 'rb'));"
        "model.predict_proba(X); print(*model.predict(X))"
    )
    output = subprocess.check_output([sys.executable, "-Werror", "-c", program], cwd=tmp_path)
    assert list(map(int, output.split())) == model.predict(X[:9]).tolist()


def test_unfitted_or_unsupported_model_raises():
    with pytest.raises(NotFittedError):
        SVC().to_sklearn()
    with pytest.raises(NotFittedError):
        from_sklearn(sklearn.svm.SVC())
    with pytest.raises(TypeError, match=r"not sklearn\.pipeline\.Pipeline"):
        from_sklearn(make_pipeline(sklearn.svm.SVC()))
