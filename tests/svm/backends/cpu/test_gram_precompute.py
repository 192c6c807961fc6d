"""Precomputing the Gram matrix happens only when it is cheaper, and changes no result."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone

from stackcade import SVC, SVR
from stackcade.svm.backends.cpu import symmetric_gram
from stackcade.svm.backends.cpu.decomposition import gram_precompute
from stackcade.svm.backends.cpu.decomposition.gram_precompute import get_pause_thresholds


def make_high_dimensional_data(is_sparse):
    rng = np.random.default_rng(0)
    if is_sparse:
        X = sp.random_array((1500, 3000), density=0.02, rng=rng, format="csr")
    else:
        X = rng.normal(size=(1500, 400))
    scores = X @ rng.normal(size=X.shape[1])
    return X, (scores - scores.mean()) / scores.std() + rng.normal(size=1500)


def set_min_pause_size(monkeypatch, size):
    """Let the active sets of at least `size` variables consider precomputing."""
    monkeypatch.setattr(
        gram_precompute,
        "get_pause_thresholds",
        lambda operator: (size, get_pause_thresholds(operator)[1]),
    )


@pytest.fixture
def precompute_mock(monkeypatch):
    """A mock that wraps `complete_gram_matrix`, which matrices of any size may then use."""
    mock = Mock(wraps=symmetric_gram.complete_gram_matrix)
    monkeypatch.setattr(symmetric_gram, "complete_gram_matrix", mock)
    set_min_pause_size(monkeypatch, 0)
    return mock


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("model", [SVC(), SVR()])
def test_precomputed_and_on_demand_rows_give_identical_models(
    model, is_sparse, precompute_mock, monkeypatch
):
    X, y = make_high_dimensional_data(is_sparse)
    y = y > 0 if isinstance(model, SVC) else y
    precomputed_models = [clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)]
    assert precompute_mock.call_count >= 2

    set_min_pause_size(monkeypatch, np.inf)
    precompute_mock.reset_mock()
    on_demand_model = clone(model).fit(X, y)
    assert not precompute_mock.called
    for precomputed_model in precomputed_models:
        assert (precomputed_model.dual_coef_ != on_demand_model.dual_coef_).sum() == 0
        assert precomputed_model.intercept_ == on_demand_model.intercept_


def test_fit_with_precomputed_rows_matches_scikit_learn(precompute_mock):
    X, y = make_high_dimensional_data(is_sparse=False)
    model, sklearn_model = SVC().fit(X, y > 0), svm.SVC().fit(X, y > 0)
    assert precompute_mock.called
    np.testing.assert_allclose(
        model.decision_function(X[:99]), sklearn_model.decision_function(X[:99]), atol=3e-3
    )


def test_fit_with_few_support_vectors_does_not_precompute(precompute_mock):
    X, y = make_high_dimensional_data(is_sparse=False)
    SVC(C=100).fit(X + 2 * (y > 0)[:, None], y > 0)
    assert not precompute_mock.called
