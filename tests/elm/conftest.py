"""Estimator factories and data sets for the ELM tests."""

from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import minmax_scale

import stackcade as sc

CLASSIFIERS = {
    "relm": sc.ELMClassifier,
    "dsn": partial(sc.DSNClassifier, n_modules=4),
    "fdsn": partial(sc.FDSNClassifier, n_modules=4),
    "selm": partial(sc.StackedELMClassifier, n_modules=4),
    "aeselm": partial(sc.StackedELMClassifier, n_modules=4, autoencoder=True),
}
REGRESSORS = {
    "relm": sc.ELMRegressor,
    "dsn": partial(sc.DSNRegressor, n_modules=4),
    "fdsn": partial(sc.FDSNRegressor, n_modules=4),
}


@pytest.fixture(scope="session", params=CLASSIFIERS)
def method(request):
    return request.param


@pytest.fixture(scope="session")
def make_classifier(method):
    """Return a factory of the method's classifier, by default with 60 nodes and four modules."""
    return partial(CLASSIFIERS[method], n_hidden=60, random_state=0)


@pytest.fixture(scope="session", params=REGRESSORS)
def make_regressor(request):
    return partial(REGRESSORS[request.param], n_hidden=60, random_state=0)


def _make_readonly(*arrays):
    for array in arrays:
        array.setflags(write=False)
    return arrays


@pytest.fixture(scope="session")
def classification_data():
    """6,000 read-only rows in [−1, 1], of four classes: enough for float32 and several tiles."""
    X, y = make_classification(
        6000, 12, n_informative=8, n_classes=4, class_sep=2, flip_y=0, random_state=0
    )
    return _make_readonly(minmax_scale(X, (-1, 1)), y)


@pytest.fixture(scope="session")
def regression_data():
    """6,000 read-only rows, with two responses of very different scales."""
    X, y = make_friedman1(6000, 6, noise=0.3, random_state=0)
    return _make_readonly(X, np.column_stack([y, 1e6 + 1e4 * X[:, 0] * X[:, 5]]))
