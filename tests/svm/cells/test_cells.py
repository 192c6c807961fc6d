"""`CellSVC`: agreement with the exact SVM, and bounded cell sizes."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_moons

from stackcade import SVC, CellSVC


def test_single_cell_matches_exact_svm(classification_data):
    X, y = classification_data
    cells = CellSVC(cell_size=len(y), random_state=0).fit(X, y)
    np.testing.assert_allclose(cells.decision_function(X), SVC().fit(X, y).decision_function(X))


def test_overlap_increases_agreement_with_exact_svm(classification_data):
    X, y = classification_data
    exact = SVC().fit(X, y).predict(X)
    disjoint_agreement, overlapping_agreement = (
        np.mean(
            CellSVC(cell_size=150, overlap=overlap, random_state=0).fit(X, y).predict(X) == exact
        )
        for overlap in (0, 2)
    )
    assert 0.9 < disjoint_agreement < overlapping_agreement


@pytest.mark.parametrize("cluster_std", [0, 1e-4])
def test_cell_size_is_bounded_on_skewed_data(cluster_std):
    rng = np.random.default_rng(0)
    X, y = make_moons(600, noise=0.1, random_state=0)
    # The dense cluster has random labels, so each of its rows is a support vector.
    dense_cluster = rng.normal(3, cluster_std, size=(6000, 2))
    rows, labels = np.vstack([X, dense_cluster]), np.append(y, rng.integers(2, size=6000))
    model = CellSVC(cell_size=100, gamma=2, C=10, random_state=0).fit(rows, labels)
    assert max(leaf.n_support.sum() for leaf in model.cells_.get_leaf_models()) <= 450
    assert model.score(X, y) > 0.98


def test_wider_overlap_margin_preserves_rare_class_recall(monkeypatch):
    problems = [
        make_classification(
            40_000, 20, n_informative=10, weights=[0.99], flip_y=0, random_state=seed
        )
        for seed in range(10, 13)
    ]

    def compute_mean_recall(model):
        recalls = []
        for X, y in problems:
            X_test, y_test = X[20_000:], y[20_000:]
            recalls.append(model.fit(X[:20_000], y[:20_000]).predict(X_test[y_test == 1]).mean())
        return np.mean(recalls)

    exact_recall = compute_mean_recall(SVC())
    cell_recall = compute_mean_recall(CellSVC(random_state=0))
    monkeypatch.setattr("stackcade.svm.cells.partitioning._RARE_CLASS_MARGIN_FACTOR", 1)
    narrow_margin_recall = compute_mean_recall(CellSVC(random_state=0))
    assert abs(exact_recall - cell_recall) < (exact_recall - narrow_margin_recall) / 2
