"""A runner for LIBSVM's programs, and data sets for the tests of model import and export."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from sklearn.datasets import make_classification

ESTIMATOR_NAMES = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"]  # In the order of option -s.
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]  # In the order of option -t.
TRAINING_ROW_COUNT = 400

requires_libsvm = pytest.mark.skipif(
    not shutil.which("svm-train") and not os.environ.get("STACKCADE_TEST_LIBSVM"),
    reason="needs LIBSVM's programs, such as Debian's libsvm-tools",
)


def run_libsvm(*arguments):
    """Run the command `arguments`, and return its standard output. Raise if it fails."""
    return subprocess.run(
        list(map(str, arguments)), check=True, capture_output=True, text=True
    ).stdout


def make_dataset(estimator_name, kernel="rbf", n_classes=4):
    """Return X, y and 2,000 test rows. Labels first appear in unsorted order, and votes can tie."""
    X, y = make_classification(
        TRAINING_ROW_COUNT + 2000,
        6,
        n_informative=4,
        n_classes=n_classes,
        flip_y=0.1,
        random_state=0,
    )
    X = np.where(np.abs(X) < 0.4, 0, X).round(4) / 2
    appearance_ranks = np.argsort(np.argsort(np.unique(y, return_index=True)[1]))
    y = (
        np.array([7, -3, 12, 0])[appearance_ranks][y]
        if "SVC" in estimator_name
        else np.sin(X[:, 0]) + y / 4
    )
    if kernel == "precomputed":
        X = (1 + X @ X[:TRAINING_ROW_COUNT].T / 6) ** 2
    return X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT], X[TRAINING_ROW_COUNT:]


def get_svm_parameters(estimator_name, kernel="rbf"):
    parameters = {"kernel": kernel, "gamma": 0.05 if kernel == "sigmoid" else 0.4, "coef0": 0.3}
    return parameters | ({"nu": 0.8} if estimator_name == "NuSVC" else {})


def write_data_file(path, X, y=None, kernel="rbf", index_base=1):
    """Write X and y in svmlight format at full precision, independently of stackcade's writer."""
    is_precomputed = kernel == "precomputed"
    lines = []
    for row_index, row in enumerate(X.tolist()):
        pairs = [
            f"{j}:{value!r}" for j, value in enumerate(row, index_base) if value or is_precomputed
        ]
        label = 0 if y is None else y[row_index]
        if is_precomputed:
            pairs.insert(0, f"0:{row_index + 1}")
        lines.append(" ".join([str(label), *pairs]) + "\n")
    path.write_text("".join(lines))
    return path


def compute_decision_values(model, X):
    """Return `decision_function(X)`, or `predict(X)` for a regressor."""
    return getattr(model, "decision_function", model.predict)(X)


def assert_same_predictions(actual, expected, estimator_name, tolerance=5e-4):
    """Assert that a regressor's values agree within `tolerance`, or else 99.9% of the labels."""
    if "SVR" in estimator_name:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    else:
        assert len(set(expected)) > 1
        assert np.mean(actual == expected) >= 0.999


def _append_timestamp_column(X):
    return np.c_[X, 1.7e12 + 8.64e7 * (X[:, 0] > 0) * 365 + (X[:, 1] > 0)]


def _insert_fill_values(X):
    return np.where(X > 1.7, -3.4e38, X)


# Valid inputs on which naive arithmetic gives wrong decisions: (transform of X, SVM parameters).
ILL_CONDITIONED_CASES = {
    "offset": (lambda X: X + 1e6, {"gamma": 0.4}),
    "timestamp column": (_append_timestamp_column, {"gamma": 0.4}),
    "fill value": (_insert_fill_values, {"gamma": 0.4}),
    "large coefficients": (lambda X: X, {"gamma": 1e-3, "C": 1e5}),
    "tiny gamma": (lambda X: X, {"gamma": 1e-9}),
    "huge gamma": (lambda X: X, {"gamma": 300.0}),
    "raw polynomial": (lambda X: X + 20, {"kernel": "poly", "degree": 2, "gamma": 0.1}),
}
