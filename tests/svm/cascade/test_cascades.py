"""`CascadeSVC` and `CascadeKNNClassifier`."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

from stackcade import SVC, CascadeKNNClassifier, CascadeSVC


@pytest.mark.parametrize("solver", ["smo", "libsvm"])
@pytest.mark.parametrize("n_nodes", [1, 3, 8])
def test_feedback_converges_to_exact_solution(classification_data, solver, n_nodes):
    X, y = classification_data
    exact = SVC().fit(X, y)
    cascade = CascadeSVC(n_nodes=n_nodes, solver=solver, random_state=0).fit(X, y)
    assert np.mean(cascade.predict(X) == exact.predict(X)) >= 0.999
    np.testing.assert_allclose(cascade.intercept_, exact.intercept_, atol=2e-3)
    np.testing.assert_array_equal(cascade.support_vectors_, X[cascade.support_])


def test_kkt_gap_includes_rows_not_sent_to_root(classification_data):
    X, y = classification_data[0], np.where(classification_data[1] == 0, 1, -1)
    model = CascadeSVC(tol=0.2, gamma=0.1, random_state=0).fit(X, y)
    beta = np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    gradient = y - rbf_kernel(X, gamma=0.1) @ beta
    kkt_gap = gradient[beta < np.maximum(y, 0)].max() - gradient[beta > np.minimum(y, 0)].min()
    assert model.kkt_gap_ == pytest.approx(kkt_gap, abs=1e-4)
    assert kkt_gap <= 0.2


def test_single_pass_runs_only_merge_tree_and_is_suboptimal(
    classification_data, compute_dual_objective
):
    X, y = classification_data[0], classification_data[1] == 0
    model = CascadeSVC(gamma=0.1, max_passes=1, random_state=0).fit(X, y)
    assert Counter(task.layer for task in model.work_) == {0: 8, 1: 4, 2: 2, 3: 1}
    assert model.n_passes_ == 1
    assert np.isnan(model.kkt_gap_)
    K = rbf_kernel(X, gamma=0.1)
    optimum = compute_dual_objective(SVC(gamma=0.1).fit(X, y), K)
    assert 0.95 < compute_dual_objective(model, K) / optimum < 1


def test_task_records_count_rows_and_bytes_between_nodes(classification_data):
    records = CascadeSVC(n_nodes=4, random_state=0).fit(*classification_data).work_
    tasks = {task.name: task for task in records}
    assert len(tasks) == len(records)
    assert [task.n_rows for task in records if not task.after] == [375] * 4
    for task in records:
        assert task.cpu_seconds >= 0
        assert all(tasks[name].ended <= task.started for name in task.after)
    merge = tasks["fit-1-0"]
    left, right = (tasks[name] for name in merge.after)
    assert merge.n_rows == left.n_support + right.n_support
    # Only the right child is on another node: 8 values, 2 coefficients, label, weight and index.
    assert merge.bytes_in == right.n_support * 13 * 8
    assert {task.after for task in records[-4:]} == {(records[-5].name,)}


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_solvers_agree_when_partitions_lack_classes(container):
    X, y = make_blobs([3, 60, 2, 60, 5], cluster_std=2, random_state=0)
    smo_cascade, libsvm_cascade = (
        CascadeKNNClassifier(solver=solver, C=10, tol=1e-6, random_state=0).fit(container(X), y)
        for solver in ("smo", "libsvm")
    )
    for smo_model, libsvm_model in zip(smo_cascade.models_, libsvm_cascade.models_, strict=True):
        np.testing.assert_allclose(
            smo_model.compute_pairwise_decisions(X),
            libsvm_model.compute_pairwise_decisions(X),
            atol=1e-3,
        )
        np.testing.assert_allclose(smo_model.coef, libsvm_model.coef, atol=1e-2)


@pytest.mark.parametrize(
    ("block_size", "layer_sizes"), [(375, [4]), (374, [8, 4]), (100, [16, 8, 4])]
)
def test_leaf_count_is_minimal_and_leaves_merge_to_n_nodes(
    classification_data, block_size, layer_sizes
):
    model = CascadeKNNClassifier(n_nodes=4, block_size=block_size, random_state=0)
    model.fit(*classification_data)
    assert Counter(task.layer for task in model.work_) == dict(enumerate(layer_sizes))
    assert {task.node for task in model.work_ if task.layer == len(layer_sizes) - 1} == {0, 1, 2, 3}


def test_vote_and_knn_fallback_follow_paper_section_3():
    X, y = make_blobs(4000, centers=12, cluster_std=5, random_state=0)
    model = CascadeKNNClassifier(n_nodes=4, gamma=1, random_state=0).fit(X[:1000], y[:1000])
    result = model.explain(X)
    knn_labels = KNeighborsClassifier().fit(X[:1000], y[:1000]).predict(X)
    np.testing.assert_array_equal(result.label, model.predict(X))
    selected_knn = []
    for row, votes in enumerate(result.votes.tolist()):
        plurality_label, vote_count = Counter(votes).most_common(1)[0]
        assert result.deferred[row] == (vote_count <= 2)
        if vote_count > 2:
            assert result.label[row] == plurality_label
        elif knn_labels[row] in votes:
            assert result.label[row] == knn_labels[row]
        else:
            assert result.label[row] in [knn_labels[row], *votes]
            selected_knn.append(result.label[row] == knn_labels[row])
    assert len(selected_knn) > 300
    assert np.mean(selected_knn) == pytest.approx(0.5, abs=0.07)
    np.testing.assert_array_equal(model.predict(X[::-7]), result.label[::-7])


@pytest.mark.parametrize("class_count", [2, 4])
def test_margin_rule_defers_rows_near_the_mean_hyperplane(class_count):
    X, y = make_blobs(600, centers=class_count, cluster_std=3, random_state=0)
    model = CascadeKNNClassifier(n_nodes=3, margin_threshold=0.8, random_state=0).fit(X, y)
    result = model.explain(X)
    mean_decisions = np.mean([svm.compute_pairwise_decisions(X) for svm in model.models_], axis=0)
    pairwise = np.full((len(X), class_count, class_count), np.inf)
    first, second = np.triu_indices(class_count, 1)
    pairwise[:, first, second], pairwise[:, second, first] = mean_decisions, -mean_decisions
    expected_margins = pairwise[np.arange(len(X)), result.leader].min(axis=1)
    np.testing.assert_allclose(result.margin, expected_margins, atol=1e-5)
    np.testing.assert_array_equal(result.deferred, result.margin < 0.8)
    assert 0.05 < result.deferred.mean() < 0.95
    always_deferred = model.set_params(margin_threshold=None, vote_threshold=1).predict(X)
    np.testing.assert_array_equal(
        result.label, np.where(result.deferred, always_deferred, result.leader)
    )


def test_negative_margin_threshold_is_rejected(classification_data):
    with pytest.raises(ValueError, match="margin_threshold"):
        CascadeKNNClassifier(margin_threshold=-1).fit(*classification_data)
