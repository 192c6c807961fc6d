"""Sentinel values, heavy tails, and the rounding errors that they can amplify."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

import stackcade as sc
from stackcade import elm
from stackcade.elm.robust_scaling import compute_robust_column_statistics

ELM_FACTORIES = {
    **{name: getattr(elm, name) for name in elm.__all__},
    "autoencoder": partial(sc.StackedELMClassifier, autoencoder=True),
}


def make_clusters(row_count, column_count, seed):
    informative = {"n_informative": min(column_count, 6), "n_redundant": 0}
    return make_classification(
        row_count, column_count, n_classes=3, random_state=seed, **informative
    )


def insert_sentinels(X, sentinel, fraction=0.002, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < fraction, sentinel, X)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("sentinel", [-9999, 1e12, -3.4e38])
def test_sentinels_do_not_affect_column_statistics(convert, sentinel):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 50, 5], [1, 0.1, 1], (2000, 3))
    X[:, 2] *= rng.random(2000) < 0.3
    clean, contaminated = (
        compute_robust_column_statistics(convert(Z)) for Z in (X, insert_sentinels(X, sentinel))
    )
    assert np.all(abs(contaminated[0] - clean[0]) <= 0.05 * clean[1])
    assert_allclose(contaminated[1:], clean[1:], rtol=0.15)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_heavy_tails_clusters_and_rare_values_are_not_clipped(convert):
    rng = np.random.default_rng(0)
    groups = rng.choice(4, 2000, p=[0.7, 0.1, 0.1, 0.1]) + rng.normal(0, 1e-4, 2000)
    pixel = rng.random(2000) ** 4 * (rng.random(2000) < 0.52)
    X = np.column_stack([rng.lognormal(0, 1.5, 2000), groups, pixel, np.arange(2000) < 3])
    centre, scale, clip_radius = compute_robust_column_statistics(convert(X))
    distances = abs(X - centre)
    assert np.all(distances <= clip_radius)
    assert_allclose(scale, distances.sum(axis=0) / (distances > 0).sum(axis=0))


@pytest.mark.parametrize("sentinel", [-9999, -3.4e38])
def test_sentinels_reduce_accuracy_by_under_two_points(make_classifier, sentinel):
    X, y = make_clusters(8000, 10, 0)
    clean, contaminated = (
        np.mean(
            [
                make_classifier(random_state=seed).fit(Z[:4000], y[:4000]).score(X[4000:], y[4000:])
                for seed in range(4)
            ]
        )
        for Z in (X, insert_sentinels(X, sentinel))
    )
    assert contaminated > clean - 0.02


def test_more_nodes_do_not_reduce_score_on_heavy_tails():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(6000, 6))
    y = np.sin(Z[:, 0]) + Z[:, 1] * np.tanh(Z[:, 2]) + rng.normal(0, 0.3, 6000)
    X = np.where(rng.random(Z.shape) < 0.002, Z * 10 ** rng.uniform(1, 4, Z.shape), Z)
    narrow_score, wide_score = (
        sc.ELMRegressor(L, random_state=0).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
        for L in (300, 1200)
    )
    assert wide_score > narrow_score - 0.005


@pytest.mark.parametrize("name", ELM_FACTORIES)
@pytest.mark.parametrize("seed", range(4))
def test_row_prediction_is_independent_of_its_batch(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    d = rng.choice([3, 10, 40])
    X, y = make_clusters(2100, d, seed)
    X = (X + 10 ** rng.uniform(-1, 4) * rng.integers(2)) * 10 ** rng.uniform(-6, 6, d)
    X = insert_sentinels(X, rng.choice([-9999, 1e12, -3.4e38]), 10 ** rng.uniform(-3.5, -1.5), seed)
    model = ELM_FACTORIES[name](100, C=rng.choice([None, 1.0, 1e4]), random_state=seed)
    model.fit(X[:2000], y[:2000])
    compute_scores, rows = getattr(model, "decision_function", model.predict), X[2000:]
    single_row_scores = np.concatenate([compute_scores(row[None]) for row in rows])
    assert_allclose(compute_scores(rows), single_row_scores, atol=3e-3, rtol=3e-3)
    if single_row_scores.ndim == 2:
        has_margin = np.diff(np.sort(single_row_scores))[:, -1] > 0.01
        assert_array_equal(
            model.predict(rows)[has_margin], single_row_scores.argmax(axis=1)[has_margin]
        )


def test_network_that_amplifies_rounding_predicts_in_float64():
    X, y = make_clusters(3000, 3, 113)
    regularized, ill_conditioned = (
        sc.FDSNClassifier(C=C, random_state=0).fit(X, y) for C in (1.0, 2.0**18)
    )
    assert (regularized.network_.B[0].dtype, ill_conditioned.network_.B[0].dtype) == (
        np.float32,
        np.float64,
    )
