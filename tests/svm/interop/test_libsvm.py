"""`save_libsvm` and `load_libsvm`, checked against LIBSVM's programs."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from libsvm_tools import (
    ESTIMATOR_NAMES,
    ILL_CONDITIONED_CASES,
    KERNELS,
    assert_same_predictions,
    get_svm_parameters,
    make_dataset,
    requires_libsvm,
    run_libsvm,
    write_data_file,
)

import stackcade
from stackcade import SVC, SVR, CascadeSVC, CellSVC, load_libsvm, save_libsvm


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_libsvm_matches(model, test_file, X, estimator_name):
    """Assert that `svm-predict` with the file "model" reproduces the outputs of `model` on X."""
    run_libsvm("svm-predict", test_file, "model", "out")
    assert_same_predictions(np.loadtxt("out"), model.predict(X), estimator_name)
    if hasattr(model, "predict_proba"):
        run_libsvm("svm-predict", "-b", 1, test_file, "model", "out")
        table = np.loadtxt("out", dtype=str)[:, 1:].astype(float)
        order = np.argsort(table[0])
        np.testing.assert_array_equal(table[0, order], model.classes_)
        np.testing.assert_allclose(table[1:, order], model.predict_proba(X), atol=6e-3)


@pytest.fixture(scope="module")
def get_test_file(tmp_path_factory):
    """Return a function that writes each X once, since a precomputed kernel takes a second."""
    paths_by_content = {}

    def get_file(X, kernel):
        if (key := X.tobytes()) not in paths_by_content:
            paths_by_content[key] = write_data_file(
                tmp_path_factory.mktemp("rows") / "test", X, kernel=kernel
            )
        return paths_by_content[key]

    return get_file


@requires_libsvm
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("estimator_name", "n_classes"),
    [("SVC", 2), *((estimator_name, 4) for estimator_name in ESTIMATOR_NAMES)],
)
def test_export_and_import_match_libsvm(estimator_name, n_classes, kernel, tmp_path, get_test_file):
    X, y, X_test = make_dataset(estimator_name, kernel, n_classes)
    X_test = X_test[:1000] if kernel == "precomputed" else X_test
    test_file = get_test_file(X_test, kernel)
    parameters = get_svm_parameters(estimator_name, kernel)
    flags = [
        "-s",
        ESTIMATOR_NAMES.index(estimator_name),
        "-t",
        KERNELS.index(kernel),
        "-g",
        parameters["gamma"],
    ]
    flags += [
        "-r",
        0.3,
        "-n",
        parameters.get("nu", 0.5),
        "-w7",
        2,
        "-b",
        int(estimator_name != "OneClassSVM"),
    ]
    parameters |= {"probability": True} if "SVC" in estimator_name else {}
    parameters |= {"class_weight": {7: 2}} if estimator_name == "SVC" else {}
    model = getattr(stackcade, estimator_name)(**parameters).fit(X, y, 1 + np.arange(len(y)) % 2)
    save_libsvm(model, "model")
    assert_libsvm_matches(model, test_file, X_test, estimator_name)

    run_libsvm("svm-train", *flags, write_data_file(tmp_path / "train", X, y, kernel), "model")
    loaded = pickle.loads(pickle.dumps(load_libsvm("model", n_features=X.shape[1])))
    assert type(loaded) is type(model)
    assert hasattr(loaded, "predict_proba") == ("SVC" in estimator_name)
    assert_libsvm_matches(loaded, test_file, X_test, estimator_name)
    save_libsvm(loaded, "model")
    assert_libsvm_matches(loaded, test_file, X_test, estimator_name)


@requires_libsvm
def test_tied_vote_follows_file_class_order_until_refit(tmp_path):
    X, y, X_test = make_dataset("SVC")
    run_libsvm("svm-train", write_data_file(tmp_path / "train", X, y), "model")
    run_libsvm("svm-predict", write_data_file(tmp_path / "test", X_test), "model", "out")
    model = load_libsvm("model")
    votes = np.sort(np.rint(model.decision_function(X_test)))
    is_tied = votes[:, -1] == votes[:, -2]
    np.testing.assert_array_equal(model.predict(X_test[is_tied]), np.loadtxt("out")[is_tied])
    assert (model.to_sklearn().predict(X_test[is_tied]) != model.predict(X_test[is_tied])).any()
    reference = SVC(gamma=model.gamma).fit(X, y)
    np.testing.assert_array_equal(model.fit(X, y).predict(X_test), reference.predict(X_test))


@requires_libsvm
@pytest.mark.parametrize("case", [*ILL_CONDITIONED_CASES, "linear"])
def test_libsvm_matches_on_ill_conditioned_data(case, tmp_path):
    transform, parameters = ILL_CONDITIONED_CASES.get(
        case, (lambda X: X + 1e9, {"kernel": "linear"})
    )
    X, y, X_test = make_dataset("SVR")
    model = SVR(**parameters).fit(transform(X), y)
    X_test = transform(X_test[:500])
    test_file = write_data_file(tmp_path / "test", X_test)
    save_libsvm(model, "model")
    for estimator in model, load_libsvm("model"):
        assert_libsvm_matches(estimator, test_file, X_test, "SVR")


@requires_libsvm
def test_zero_based_indices_round_trip(tmp_path):
    X, y, X_test = make_dataset("SVC")
    test_file = write_data_file(tmp_path / "test", X_test, index_base=0)
    save_libsvm(model := CascadeSVC(n_nodes=2).fit(X, y), "model", zero_based=True)
    assert_libsvm_matches(model, test_file, X_test, "SVC")
    assert_libsvm_matches(load_libsvm("model", zero_based=True), test_file, X_test, "SVC")
    with pytest.raises(ValueError, match="zero_based=True"):
        load_libsvm("model")


@pytest.mark.parametrize("kernel", KERNELS)
def test_round_trip_preserves_exact_values_and_feature_count(kernel):
    X, y, X_test = make_dataset("SVC", kernel)
    if kernel != "precomputed":
        X, X_test = (sp.csr_array(np.c_[rows / 3, np.zeros(len(rows))]) for rows in (X, X_test))
    model = SVC(**get_svm_parameters("SVC", kernel), probability=True).fit(
        X, y, np.arange(400) < 399
    )
    save_libsvm(model, "model")
    loaded = load_libsvm("model")
    assert loaded.n_features_in_ == model.n_features_in_
    assert not (loaded.model_.vectors != model.model_.vectors).nnz
    for name in "coef", "intercept", "sigmoids", "n_support":
        np.testing.assert_array_equal(getattr(loaded.model_, name), getattr(model.model_, name))
    assert_same_predictions(loaded.to_sklearn().predict(X_test), model.predict(X_test), "SVC")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_features", [None, 400])
def test_model_without_support_vectors_predicts_its_constant(kernel, n_features):
    X, y, _ = make_dataset("SVR", "precomputed")
    save_libsvm(model := SVR(kernel=kernel, epsilon=100).fit(X, y), "model")
    loaded = load_libsvm("model", n_features=n_features)
    assert not len(loaded.support_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@requires_libsvm
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("label", [7, -3])
def test_infinite_rho_of_zero_weight_class_is_loaded(n_classes, label, tmp_path):
    X, y, X_test = make_dataset("SVC", n_classes=n_classes)
    run_libsvm("svm-train", f"-w{label}", 0, write_data_file(tmp_path / "train", X, y), "model")
    assert "inf" in (tmp_path / "model").read_text()
    run_libsvm("svm-predict", write_data_file(tmp_path / "test", X_test[:200]), "model", "out")
    predictions = load_libsvm("model", n_features=6).predict(X_test[:200])
    np.testing.assert_array_equal(predictions, np.loadtxt("out"))


def test_unsupported_models_and_too_few_features_raise(tmp_path):
    X, y, _ = make_dataset("SVC")
    for labels in y.astype(str), y * 2**40:
        with pytest.raises(ValueError, match="32-bit integers"):
            save_libsvm(SVC().fit(X, labels), "model")
    with pytest.raises(ValueError, match="does not support break_ties"):
        save_libsvm(SVC(break_ties=True).fit(X, y), "model")
    for unsupported_model in CellSVC(), sklearn.svm.SVC():
        with pytest.raises(TypeError, match="not a single SVM"):
            save_libsvm(unsupported_model.fit(X, y), "model")
    assert not list(tmp_path.iterdir())
    save_libsvm(SVC().fit(X, y), "model")
    with pytest.raises(ValueError, match="has 6 features, more than n_features=5"):
        load_libsvm("model", n_features=5)
