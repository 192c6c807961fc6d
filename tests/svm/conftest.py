"""Estimators, data and float64 reference computations for the SVM tests."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference_kernels import compute_kernel_matrix
from sklearn.datasets import make_classification

from stackcade import SVC, CascadeKNNClassifier, CascadeSVC, CellSVC

DISTRIBUTED_SVMS = [
    CascadeSVC(n_nodes=4, random_state=0),
    CascadeKNNClassifier(n_nodes=4, block_size=200, random_state=0),
    CellSVC(cell_size=200, random_state=0),
]


def get_class_name(estimator):
    return type(estimator).__name__


@pytest.fixture(params=DISTRIBUTED_SVMS, ids=get_class_name)
def distributed_svm(request):
    return type(request.param)(**request.param.get_params())


@pytest.fixture(params=[SVC(), *DISTRIBUTED_SVMS], ids=get_class_name)
def any_svm(request):
    return type(request.param)(**request.param.get_params())


@pytest.fixture(scope="session")
def classification_data():
    """Three overlapping classes, with enough rows to use working sets, shrinking and float32."""
    X, y = make_classification(1500, 8, n_informative=5, n_classes=3, flip_y=0.03, random_state=0)
    X.flags.writeable = y.flags.writeable = False
    return X, y


@pytest.fixture(scope="session")
def compute_dual_objective():
    """A function that returns a binary SVC's dual objective. It accepts scikit-learn's SVC too."""

    def compute_objective(model, K):
        beta = np.ravel(model.dual_coef_)
        return np.abs(beta).sum() - beta @ K[np.ix_(model.support_, model.support_)] @ beta / 2

    return compute_objective


@pytest.fixture(scope="session")
def compute_reference_kernel():
    return compute_kernel_matrix


@pytest.fixture(scope="session")
def compute_reference_kkt_gap():
    """A function that computes the KKT gap of a binary SVC, SVR or OneClassSVM by definition."""

    def compute_kkt_gap(model, X, y, weight=1.0):
        beta = np.zeros(len(X))
        beta[model.support_] = sp.csr_array(model.dual_coef_).toarray()[0]
        K = compute_kernel_matrix(
            X, X[model.support_], model.kernel, model.gamma_, model.degree, model.coef0
        )
        scores = K @ beta[model.support_]
        bounds = getattr(model, "C", 1.0) * weight + 0 * beta
        epsilon = getattr(model, "epsilon", 0)
        if hasattr(model, "classes_"):
            y = np.where(y == model.classes_[1], 1, -1)
            lower, upper = np.minimum(y * bounds, 0), np.maximum(y * bounds, 0)
        elif hasattr(model, "C"):
            lower, upper = -bounds, bounds
        else:
            y, lower, upper = 0, 0 * bounds, bounds
        assert ((lower <= beta) & (beta <= upper)).all()
        expected_sum = model.nu * bounds.sum() if hasattr(model, "nu") else 0
        assert abs(beta.sum() - expected_sum) <= 1e-9 * np.abs(beta).sum()
        right_derivatives = y - scores - np.where(beta >= 0, epsilon, -epsilon)
        left_derivatives = y - scores - np.where(beta > 0, epsilon, -epsilon)
        max_up = right_derivatives[beta < upper].max(initial=-np.inf)
        min_low = left_derivatives[beta > lower].min(initial=np.inf)
        return max_up - min_low

    return compute_kkt_gap
