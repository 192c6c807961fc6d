"""`partial_fit` on streams whose distribution changes after the layer is initialized."""

import pickle
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import log_loss

import stackcade as sc
from stackcade.elm.incremental.reservoir import RowSample
from stackcade.inputs.partitions import stack_rows

make_elm = partial(sc.ELMRegressor, 150, random_state=0)
make_fdsn = partial(sc.FDSNRegressor, 60, 5, random_state=0)
BATCH_SIZE, TEST_ROW_COUNT = 400, 2000


def compute_response(Z, rng):
    return np.sin(Z[:, 0]) + Z[:, 1] * Z[:, 2] / 2 + Z[:, 3] + rng.normal(0, 0.1, len(Z))


# Each of the next five functions returns X and y after its change was applied `level` times.
def change_scale(rng, row_count, level):
    Z = rng.normal(size=(row_count, 5))
    return Z * 30.0**level, compute_response(Z, rng)


def shift_mean(rng, row_count, level):
    Z = rng.normal(size=(row_count, 5))
    return Z + 50 * level, compute_response(Z, rng)


def make_data_with_unscaled_columns(rng, row_count, level):
    Z = rng.normal(size=(row_count, 5))
    Z[:, [3, 0][level:]] *= 0.01
    return Z, compute_response(Z, rng)


def add_sparse_columns(rng, row_count, level):
    """Generate documents of 20 words. Each of four topics has 50 distinct words at each level."""
    topics, shape = rng.integers(4, size=row_count), (row_count, 20)
    topic_words = 200 * level + 50 * topics[:, None] + rng.integers(50, size=shape)
    words = np.where(rng.random(shape) < 0.5, topic_words, rng.integers(600, 5000, shape))
    entries = np.ones(words.size), (np.arange(words.size) // 20, words.ravel())
    return sp.csr_array(entries, (row_count, 5000)), topics - 1.5


def transform_response(rng, row_count, level):
    Z = rng.normal(size=(row_count, 5))
    return Z, compute_response(Z, rng) * 30.0**level + 1000 * level


def generate_heavy_tails(rng, row_count):
    """Generate log-normal columns in which 1% of the values are a sentinel."""
    Z = rng.normal(size=(row_count, 5))
    return np.where(rng.random(Z.shape) < 0.01, -9999, np.exp(1.5 * Z)), compute_response(Z, rng)


def generate_classes(rng, row_count, level):
    """Bin the response of `shift_mean` into three classes."""
    X, y = shift_mean(rng, row_count, level)
    return X, np.digitize(y, [-0.5, 0.5])


def fit_batches(model, X, y, batch_size=BATCH_SIZE):
    options = {"classes": np.unique(y)} if is_classifier(model) else {}
    for start in range(0, len(y), batch_size):
        model.partial_fit(X[start : start + batch_size], y[start : start + batch_size], **options)
    return model


def score_changes(model, change, levels, row_count, seed):
    """Stream `row_count` rows at each level, and yield the test scores after each change.

    With forgetting, the baseline is a stream that is "restarted" at the change. Without it, the
    baseline is one "fit" on all rows so far.
    """
    generate_segment = partial(change, np.random.default_rng(seed))
    segments = [generate_segment(row_count, levels[0])]
    stream = fit_batches(clone(model), *segments[0])
    for level in levels[1:]:
        segments.append(generate_segment(row_count, level))
        models = {"stream": fit_batches(stream, *segments[-1])}
        if model.forgetting_factor < 1:
            models["restarted"] = fit_batches(clone(model), *segments[-1])
        else:
            X, y = (stack_rows(list(arrays)) for arrays in zip(*segments, strict=True))
            models["fit"] = clone(model).fit(X, y)
        X_test, y_test = generate_segment(TEST_ROW_COUNT, level)
        yield {name: fitted.score(X_test, y_test) for name, fitted in models.items()}


@pytest.mark.parametrize("levels", [(0, 1, 2), (2, 1, 0)])
@pytest.mark.parametrize(
    "change", [change_scale, shift_mean, make_data_with_unscaled_columns, transform_response]
)
def test_stream_with_forgetting_recovers_twice(change, levels):
    for scores in score_changes(make_elm(forgetting_factor=0.999), change, levels, 2500, 2):
        assert scores["stream"] > scores["restarted"] - 0.02


@pytest.mark.parametrize("change", [change_scale, transform_response])
def test_stack_recovers_sooner_than_it_forgets(change):
    (scores,) = score_changes(make_fdsn(forgetting_factor=0.9999), change, (1, 0), 2500, 2)
    assert scores["stream"] > scores["restarted"] - 0.02


@pytest.mark.parametrize(
    "change", [shift_mean, make_data_with_unscaled_columns, add_sparse_columns]
)
def test_stream_without_forgetting_matches_one_fit(change):
    (scores,) = score_changes(make_elm(), change, (0, 1), 2100, 2)
    assert scores["stream"] > scores["fit"] - 0.02


def test_stream_without_forgetting_retains_the_earlier_distribution():
    rng, model = np.random.default_rng(0), make_elm()
    for level in 0, 1:
        fit_batches(model, *shift_mean(rng, 3000, level))
    assert model.score(*shift_mean(rng, 1000, 0)) > 0.9


@pytest.mark.parametrize("estimator", [sc.ELMClassifier, sc.FDSNClassifier])
def test_probabilities_are_calibrated_after_recovery(estimator):
    model = estimator(60, forgetting_factor=0.999, random_state=0)
    generate_segment = partial(generate_classes, np.random.default_rng(0))
    before = generate_segment(1200, 0)
    after = generate_segment(2400, 1)
    (X, y) = generate_segment(2000, 1)
    stream = fit_batches(fit_batches(clone(model), *before, 600), *after, 600)
    expected = log_loss(y, fit_batches(model, *after, 600).predict_proba(X))
    assert log_loss(y, stream.predict_proba(X)) < 1.2 * expected


@pytest.mark.parametrize(("batch_size", "factor"), [(1, 0.999), (5000, 0.999), (5000, 1)])
def test_recovery_at_any_batch_size(batch_size, factor):
    rng = np.random.default_rng(0)
    model = sc.ELMRegressor(40, forgetting_factor=factor, random_state=0)
    model.partial_fit(*shift_mean(rng, 1000, 0))
    fit_batches(model, *shift_mean(rng, max(500, batch_size), 1), batch_size)
    assert model.score(*shift_mean(rng, 1000, 1)) > 0.7


@pytest.mark.parametrize("convert", [sp.csr_array, partial(da.from_array, chunks=(250, -1))])
def test_recovery_accepts_another_container_and_a_column_of_responses(convert):
    rng, model = np.random.default_rng(0), make_elm()
    model.partial_fit(*shift_mean(rng, 1000, 0))
    X, y = shift_mean(rng, 700, 1)
    model.partial_fit(convert(X), y[:, None])
    X, y = shift_mean(rng, 1000, 1)
    assert model.predict(X).shape == y.shape
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("factor", [0.999, 1.0])
def test_heavy_tails_and_outliers_leave_the_layer_unchanged(factor):
    X, y = generate_heavy_tails(np.random.default_rng(0), 8000)
    X[3000], X[5000:5010, 2], y[7000] = 1e12, -3.4e38, 1e6
    model = make_elm(forgetting_factor=factor).partial_fit(X[:1000], y[:1000])
    expected = model.hidden_output(X[:100])
    assert_allclose(
        fit_batches(model, X[1000:], y[1000:]).hidden_output(X[:100]), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "factor"), [("digits", 0.9999), ("digits", 1), ("100 classes", 1)]
)
def test_stack_on_sorted_classes_matches_its_first_module(name, factor):
    if name == "digits":
        X, y = load_digits(return_X_y=True)
    else:
        X, y = make_blobs(3000, 20, centers=100, cluster_std=4, random_state=1)
    order, test = np.argsort(y[:-400], kind="stable"), (X[-400:], y[-400:])
    stack = sc.FDSNClassifier(n_modules=8, forgetting_factor=factor, random_state=0)
    expected = clone(stack).set_params(n_modules=1).fit(X[order], y[order]).score(*test)
    assert fit_batches(stack, X[order], y[order], 250).score(*test) > expected - 0.04


def test_outlying_rows_do_not_reduce_a_stack_to_its_first_module():
    X, y = generate_heavy_tails(np.random.default_rng(0), 20_000)
    model = sc.FDSNRegressor(random_state=3)
    for start in range(0, 5000, 1000):
        assert model.partial_fit(X[start : start + 1000], y[start : start + 1000]).n_modules_ == 30


def test_saved_stream_recovers_as_the_original_does(tmp_path):
    rng, model = np.random.default_rng(0), make_fdsn(forgetting_factor=0.999)
    fit_batches(model, *add_sparse_columns(rng, 1300, 0))
    X, y = add_sparse_columns(rng, 1200, 1)
    sc.save_model(fit_batches(model, X[:500], y[:500]), tmp_path / "model.skops")
    models = model, sc.load_model(tmp_path / "model.skops")
    assert_array_equal(*(fit_batches(restored, X[500:], y[500:]).predict(X) for restored in models))


@pytest.mark.parametrize("factor", [1e-9, 0.5, 0.95])
def test_stream_with_a_short_memory_stays_finite(factor):
    rng = np.random.default_rng(0)
    model = sc.FDSNRegressor(10, 2, forgetting_factor=factor, random_state=0)
    for level in 0, 1, 2:
        model.partial_fit(*shift_mean(rng, 1000, level))
    assert np.isfinite(model.predict(shift_mean(rng, 10, 2)[0])).all()


def test_stream_with_uniform_initialization_stores_no_rows():
    X, y = shift_mean(np.random.default_rng(0), 1300, 0)
    stored = pickle.dumps(fit_batches(make_elm(init="uniform"), X, y))
    assert not any(row.tobytes() in stored for row in X[::20])


def test_stream_holds_no_view_of_a_batch():
    X, y = shift_mean(np.random.default_rng(0), 1100, 0)
    model = fit_batches(make_elm(), X, y, 1000)
    expected = pickle.dumps(model)
    X[:], y[:] = 0, 0
    assert pickle.dumps(model) == expected


@pytest.mark.parametrize("row_count", [60, 1500])
@pytest.mark.parametrize("role", ["regressor", "classifier"])
def test_stream_of_format_2_predicts_as_before_and_recovers(role, row_count):
    """The file holds streams of `row_count` rows that format 2 pickled, and their outputs."""
    stored = Path(__file__).with_name("stored_streams") / "format_2.pickle"
    model, expected = pickle.loads(stored.read_bytes())[role, row_count]
    X = np.random.default_rng(0).normal(size=(8000, 2))
    y = X[:, 0] * X[:, 1]
    y, predict = (y, model.predict) if role == "regressor" else (y > 0, model.predict_proba)
    assert_allclose(predict(X[:10]), expected, atol=1e-4)
    assert (
        fit_batches(model.partial_fit(X[:1], y[:1]), X[:1200], y[:1200]).score(X[7000:], y[7000:])
        > 0.8
    )
    X += 50
    model.set_params(forgetting_factor=0.999)
    assert fit_batches(model, X[2000:7000], y[2000:7000]).score(X[7000:], y[7000:]) > 0.8


@settings(max_examples=20)
@given(st.lists(st.integers(1, 400), min_size=1, max_size=8), st.floats(0.1, 1))
def test_reservoir_is_bounded_and_estimates_the_total_weight(batch_sizes, decay):
    rng, sample, expected = np.random.default_rng(0), None, 0
    for size in batch_sizes:
        weight = rng.exponential(size=size)
        batch = RowSample(weight[:, None], weight, weight, weight, np.arange(size))
        sample = (sample.scale_weights(decay) + batch if sample else batch).subsample_rows(300, rng)
        expected = decay * expected + weight.sum()
    assert len(sample) == min(300, sum(batch_sizes))
    assert sample.weight.sum() == pytest.approx(expected, rel=5 / 300**0.5)
