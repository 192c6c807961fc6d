"""Sharded fits in this process, compared with in-memory fits and with a reference KKT gap."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from stackcade import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from stackcade.inputs.partitions import Rows
from stackcade.svm.distributed import kernel_matrix, shard

pytestmark = pytest.mark.usefixtures("small_working_set")

MODELS = [SVC(C=3), SVR(C=2), OneClassSVM(nu=0.2), NuSVC(nu=0.5), NuSVR(nu=0.4)]
KERNELS = [{"gamma": 0.3}, {"gamma": 8.0}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1.0}]


def compute_decision_values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def make_dataset(rng, model, row_count=400, n_classes=2):
    X = rng.normal(size=(row_count, 3))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=row_count) / 4
    if is_classifier(model):
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return X, y


@pytest.mark.parametrize("seed", range(len(MODELS) * len(KERNELS)))
def test_every_formulation_and_kernel_matches_in_memory_fit(
    seed, fit_sharded, compute_reference_kkt_gap
):
    rng = np.random.default_rng(seed)
    model = clone(MODELS[seed % 5]).set_params(tol=1e-5, **KERNELS[seed % 4])
    X, y = make_dataset(rng, model)
    X += 2 * isinstance(model, OneClassSVM)
    if rng.random() < 0.5:
        X, y = X[np.argsort(y)], np.sort(y)
    weight = rng.choice([0, 0.5, 1, 2], len(y)) if rng.random() < 0.5 else np.ones(len(y))
    fitted = fit_sharded(model, rng.integers(2, 6), X, y, weight)
    expected = model.fit(X, y, weight)
    assert fitted.kkt_gap_ <= fitted.tol
    np.testing.assert_allclose(
        compute_decision_values(fitted, X),
        compute_decision_values(expected, X),
        atol=2e-3,
        rtol=1e-3,
    )
    if not isinstance(model, NuSVC | NuSVR):
        reference_gap = max(0, compute_reference_kkt_gap(fitted, X, y, weight))
        assert reference_gap == pytest.approx(fitted.kkt_gap_, abs=fitted.tol / 4)


@pytest.mark.parametrize("shard_count", [1, 2, 7])
@pytest.mark.parametrize("convert_matrix", [np.asarray, sp.csr_array])
def test_multiclass_attributes_match_in_memory_fit(shard_count, convert_matrix, fit_sharded):
    X, y = make_dataset(np.random.default_rng(0), SVC(), n_classes=4)
    X, y = convert_matrix(X), np.array(["d", "b", "c", "a"])[y]
    model = SVC(tol=1e-8, class_weight="balanced", decision_function_shape="ovo")
    weight = (y != "c") * (1.0 + (y == "a"))  # Some pairs lack a class.
    fitted = fit_sharded(model, shard_count, X, y, weight)
    expected = model.fit(X, y, weight)
    assert set(vars(fitted)) - set(vars(expected)) == {"rounds_", "_n_shards"}
    for name in "support_", "n_support_", "classes_", "shape_fit_", "fit_status_", "class_weight_":
        np.testing.assert_array_equal(getattr(fitted, name), getattr(expected, name), strict=True)
    np.testing.assert_allclose(fitted.model_.coef, expected.model_.coef, atol=1e-4)
    np.testing.assert_allclose(fitted.intercept_, expected.intercept_, atol=1e-6)
    assert fitted.n_iter_.shape == expected.n_iter_.shape


@pytest.mark.parametrize("model", [SVC(class_weight={0: 3}), *MODELS[1:]], ids=repr)
def test_sharded_fit_matches_scikit_learn(model, fit_sharded):
    rng, model = np.random.default_rng(1), clone(model).set_params(tol=1e-5)
    X, y = make_dataset(rng, model, 200, n_classes=3)
    weight = rng.uniform(0.5, 2, len(y))
    sklearn_model = getattr(svm, type(model).__name__)()
    parameter_names = {*sklearn_model.get_params()} - {"probability"}
    sklearn_model.set_params(**{name: getattr(model, name) for name in parameter_names})
    fitted = fit_sharded(model, 3, X, y, weight)
    np.testing.assert_allclose(
        compute_decision_values(fitted, X),
        compute_decision_values(sklearn_model.fit(X, y, weight), X),
        atol=2e-3,
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_fit_converges_when_sparse_shards_use_different_columns(
    kernel, fit_sharded, compute_reference_kkt_gap
):
    X = sp.random_array((300, 2000), density=0.004, format="csr", rng=0)
    y = np.arange(300) % 3 == 0
    fitted = fit_sharded(SVC(kernel=kernel, gamma=0.5), 3, X, y)
    assert compute_reference_kkt_gap(fitted, X.toarray(), y) == pytest.approx(
        fitted.kkt_gap_, abs=2e-4
    )
    assert fitted.kkt_gap_ <= fitted.tol


@pytest.mark.parametrize("model", [SVC(C=10), SVR(), OneClassSVM(nu=0.1)], ids=repr)
def test_local_kernel_is_solved_in_concurrent_blocks(model, fit_sharded, compute_reference_kkt_gap):
    rng = np.random.default_rng(0)
    X, group = rng.uniform(size=(2000, 3)), np.arange(2000) % 2
    X[:, 2] = group
    y = np.sin(12 * X[:, 0]) * np.cos(9 * X[:, 1]) + group / 2 + rng.normal(size=2000) / 8
    y = y > 0 if is_classifier(model) else y
    fitted = fit_sharded(clone(model).set_params(gamma=300), 4, X, y)
    assert max(fitted.kkt_gap_, compute_reference_kkt_gap(fitted, X, y) / 1.25) <= fitted.tol
    rounds = pd.DataFrame(fitted.rounds_).query("kind in ('local', 'joint')")
    assert rounds.query("kind == 'local'")["n_steps"].sum() > rounds["n_steps"].sum() / 2


def test_wide_kernel_on_few_columns_is_solved_without_concurrent_blocks(fit_sharded):
    X, y = make_dataset(np.random.default_rng(0), SVR(), 500)
    kinds = set(fit_sharded(SVR(gamma=0.1), 2, X, y).rounds_["kind"])
    assert "joint" in kinds
    assert "local" not in kinds


@pytest.mark.parametrize("working_set_size", [96, 3072])
def test_rounds_broadcast_a_bounded_number_of_rows(
    working_set_size, fit_sharded, compute_reference_kkt_gap, monkeypatch
):
    multiply_at_shard, source_counts = shard.multiply_at_shard, []

    def count_and_multiply(mode, min_term, query_indices, local_shard, *sources):
        source_counts.append(sum(len(rows.weights) for rows in sources))
        return multiply_at_shard(mode, min_term, query_indices, local_shard, *sources)

    monkeypatch.setattr(kernel_matrix, "_BROADCAST_LIMIT_BYTES", 0)
    monkeypatch.setattr(kernel_matrix, "_BASE_WORKING_SET_SIZES", (1, working_set_size))
    monkeypatch.setattr(shard, "multiply_at_shard", count_and_multiply)
    X, y = make_dataset(np.random.default_rng(0), SVR(), 500)
    fitted = fit_sharded(OneClassSVM(gamma=8), 2, X, y)
    assert compute_reference_kkt_gap(fitted, X, y) <= 1.25 * fitted.tol
    assert max(source_counts) <= 1 + 500 / 4 < len(fitted.support_)


@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.4)], ids=repr)
def test_probabilities_match_in_memory_fit(model, fit_sharded):
    X, y = make_dataset(np.random.default_rng(0), model, 150, n_classes=3)
    model = clone(model).set_params(probability=True, random_state=0, tol=1e-5)
    fitted = fit_sharded(model, 2, X, y)
    np.testing.assert_allclose(fitted.predict_proba(X), model.fit(X, y).predict_proba(X), atol=5e-3)
    assert set(fitted.rounds_["pair"]) == {-1, 0, 1, 2}


def test_model_without_support_vectors_predicts_a_constant(fit_sharded):
    X, y = make_dataset(np.random.default_rng(0), SVR(), 50)
    fitted = fit_sharded(SVR(epsilon=100), 2, X, y)
    assert fitted.support_vectors_.shape == (0, 3)
    np.testing.assert_allclose(fitted.predict(X), SVR(epsilon=100).fit(X, y).predict(X))


def test_fit_converges_when_each_block_has_one_class(fit_sharded, compute_reference_kkt_gap):
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.arange(500) < 250
    X[y, 0] += 100
    fitted = fit_sharded(SVC(gamma=1), 2, X, y)
    assert compute_reference_kkt_gap(fitted, X, y) <= 1.25 * fitted.tol


@pytest.mark.parametrize("row_count", [2, 5, 200])
def test_duplicate_rows_and_excess_shards_match_in_memory_fit(row_count, fit_sharded):
    X, y = np.ones((row_count, 2)), np.arange(row_count) % 2
    assert fit_sharded(SVC(), 8, X, y).intercept_ == pytest.approx(
        SVC().fit(X, y).intercept_, abs=1e-3
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("distortion", ["offset", "sentinel value", "distant groups"])
def test_kkt_gap_is_accurate_with_extreme_feature_values(
    kernel, distortion, fit_sharded, compute_reference_kkt_gap
):
    X, y = make_dataset(np.random.default_rng(0), SVC())
    X_reference = X.copy()
    if distortion == "offset":
        X += 1e7
    elif kernel == "rbf":
        X[:: 2 if distortion == "distant groups" else 400, 2] += 1e12
        X_reference = X
    fitted = fit_sharded(SVC(kernel=kernel, gamma=0.5), 3, X, y)
    assert compute_reference_kkt_gap(fitted, X_reference, y) <= 1.25 * fitted.tol
    assert (fitted.predict(X) == clone(fitted).fit(X, y).predict(X)).mean() > 0.995


def test_gradient_is_recomputed_after_failed_verification(
    fit_sharded, compute_reference_kkt_gap, monkeypatch
):
    multiply_at_shard, errors = shard.multiply_at_shard, iter([1e-2] * 2)

    def multiply_with_error(mode, min_term, query_indices, local_shard, *sources):
        sums = multiply_at_shard(mode, min_term, query_indices, local_shard, *sources)
        return sums + next(errors, 0) * local_shard.rows.X[query_indices, 0]

    monkeypatch.setattr(shard, "multiply_at_shard", multiply_with_error)
    monkeypatch.setattr(kernel_matrix, "_BASE_WORKING_SET_SIZES", (1, 2048))
    X, y = make_dataset(np.random.default_rng(0), SVC(), 900)
    fitted = fit_sharded(SVC(C=10), 2, X, y)
    assert {"check", "update"} <= set(fitted.rounds_["kind"])
    assert compute_reference_kkt_gap(fitted, X, y) <= 1.25 * fitted.tol


def test_batching_partitions_does_not_change_the_model(monkeypatch):
    X, y = make_dataset(np.random.default_rng(0), SVC())
    blocks, model = da.from_array(X, ((0, 7, *[30] * 13, 0, 3), -1)), SVC()
    model._n_shards = 3
    expected = model.fit(blocks, y).decision_function(X)
    monkeypatch.setattr("stackcade.inputs.partitions._MAX_SPLIT_TASKS", 12)
    np.testing.assert_array_equal(model.fit(blocks, y).decision_function(X), expected)


def test_max_iter_stops_the_solve_with_a_warning(fit_sharded):
    with pytest.warns(ConvergenceWarning):
        fitted = fit_sharded(SVC(max_iter=30), 3, *make_dataset(np.random.default_rng(0), SVC()))
    assert (fitted.n_iter_.tolist(), fitted.fit_status_) == ([30], 1)


def test_verbose_reports_round_count_kkt_gap_and_bytes(fit_sharded, capsys):
    fitted = fit_sharded(SVC(verbose=True), 2, *make_dataset(np.random.default_rng(0), SVC()))
    rounds = pd.DataFrame(fitted.rounds_)
    assert capsys.readouterr().err.endswith(
        f"{len(rounds)} rounds, KKT gap {fitted.kkt_gap_:.2g} (tol 0.001), "
        f"{rounds['bytes_moved'].sum() / 1e6:.1f} MB transferred\n"
    )
    assert rounds["n_steps"].sum() == fitted.n_iter_.sum()
    assert 0 < rounds["critical_seconds"].sum() < rounds["cpu_seconds"].sum()


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (SVR(kernel="precomputed"), TypeError, "needs X in memory"),
        (NuSVC(nu=0.9), ValueError, "infeasible"),
    ],
)
def test_unsupported_parameters_raise_for_dask_input(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(da.from_array(np.eye(8)), np.arange(8) < 2)


@pytest.mark.parametrize("convert_matrix", [np.asarray, sp.csr_array])
def test_checksum_depends_on_row_contents_but_not_on_sharding(convert_matrix):
    rng = np.random.default_rng(0)
    X = convert_matrix(rng.integers(2, size=(40, 9), dtype=np.uint8))
    rows = Rows(X, np.arange(40) % 2, rng.random(40), np.arange(40))
    expected, order = shard.compute_checksum(rows), rng.permutation(40)
    checksums = [shard.compute_checksum(rows[indices]) for indices in np.split(order, [7])]
    assert sum(checksums) % 2**64 == expected
    for name in "X", "y", "weight":
        permuted = replace(rows, **{name: getattr(rows, name)[order]})
        assert shard.compute_checksum(permuted) != expected
