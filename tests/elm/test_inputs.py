"""Extreme values, sample weights, input formats and invalid inputs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import recall_score

import stackcade as sc

for_each_init = pytest.mark.parametrize("init", ["data", "uniform"])


def test_large_offset_does_not_reduce_accuracy(make_classifier, classification_data):
    X, y = classification_data
    scores = [make_classifier().fit(Z, y).score(Z, y) for Z in (X, X + 1e6)]
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e30, 1e200])
def test_values_outside_float32_range_are_fitted(make_classifier, classification_data, unit):
    X, y = classification_data[0] * unit, classification_data[1]
    assert make_classifier().fit(X, y).score(X, y) > 0.8


@for_each_init
@pytest.mark.parametrize("row_count", [12, 3000])
@pytest.mark.parametrize("degeneracy", ["contradictions", "constant column", "equal rows", "zeros"])
def test_degenerate_rows_give_finite_scores(
    make_classifier, classification_data, init, row_count, degeneracy
):
    X, y = classification_data[0][:row_count].copy(), np.arange(row_count) % 2
    if degeneracy == "contradictions":
        X[1::2] = X[::2]
    elif degeneracy == "constant column":
        X[:, 0] = 5
    else:
        X[:] = X[0] * (degeneracy == "equal rows")
    assert np.isfinite(
        make_classifier(init=init).fit(X, y).decision_function(classification_data[0])
    ).all()


@pytest.mark.parametrize("C", [1e-12, 1e15])
def test_extreme_C_gives_finite_scores(make_classifier, classification_data, C):
    assert np.isfinite(
        make_classifier(C=C).fit(*classification_data).decision_function(classification_data[0])
    ).all()


def test_sorted_rows_with_singleton_class_are_fitted(make_classifier, classification_data):
    order = np.argsort(classification_data[1])
    X, y = classification_data[0][order], np.append(classification_data[1][order][:-1], 9)
    model = make_classifier().fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2, 3, 9]
    assert model.score(X, y) > 0.8


@settings(max_examples=8)
@given(row_count=st.integers(20, 150), seed=st.integers(0, 1000))
def test_integer_weights_equal_repeated_or_omitted_rows(
    make_classifier, classification_data, row_count, seed
):
    X, y = classification_data[0][:row_count], np.arange(row_count) % 3
    weight = np.append([1, 1, 1], np.random.default_rng(seed).integers(4, size=row_count - 3))
    weighted = make_classifier().fit(X, y, weight)
    repeated = make_classifier().fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("n_hidden", [60, 300])
def test_integer_weights_equal_repeated_rows_in_float32(classification_data, n_hidden):
    X, y = classification_data
    weight = np.arange(len(y)) % 3
    model = sc.FDSNClassifier(n_hidden, 2, C=0.1, init="uniform", random_state=0)
    weighted = model.fit(X, y, weight).decision_function(X)
    repeated = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).decision_function(X)
    assert_allclose(weighted, repeated, atol=1e-3)


def test_zero_weight_class_keeps_its_output_column(make_classifier, classification_data):
    X, y = classification_data
    model = make_classifier().fit(X, y, y != 1)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert not model.decision_function(X)[:, 1].any()
    assert model.score(X[y != 1], y[y != 1]) > 0.8


def test_balanced_weights_improve_rare_class_recall(make_classifier):
    y = np.arange(4000) < 200
    X = np.random.default_rng(0).normal(size=(4000, 3)) + 0.8 * y[:, None]
    unweighted, balanced = (
        make_classifier(class_weight=w).fit(X, y).predict(X) for w in (None, "balanced")
    )
    assert recall_score(y, unweighted) < 0.3 < 0.65 < recall_score(y, balanced)


def test_predict_matches_scores_and_single_row_predictions(make_classifier, classification_data):
    X, y = classification_data
    model = make_classifier().fit(X, y)
    labels = model.predict(X)
    assert_array_equal(labels, model.decision_function(X).argmax(axis=1))
    assert_array_equal(labels[:50], [model.predict(row[None])[0] for row in X[:50]])


@pytest.mark.parametrize("convert", [np.asfortranarray, np.int16, np.uint8, np.float32])
def test_predictions_are_invariant_to_layout_and_dtype(
    make_classifier, classification_data, convert
):
    X, y = np.rint(100 * classification_data[0] + 100), classification_data[1]
    converted = convert(X)
    converted.setflags(write=False)
    is_equal = make_classifier().fit(converted, y).predict(converted) == make_classifier().fit(
        X, y
    ).predict(X)
    assert is_equal.mean() > 0.998


def test_labels_and_column_names_are_kept(make_classifier, classification_data):
    frame = pd.DataFrame(classification_data[0]).add_prefix("x")
    labels = pd.Series(classification_data[1]).map(dict(enumerate(["01", "1", "NA", "é"])))
    model = make_classifier().fit(frame, labels)
    assert np.mean(model.predict(frame) == labels) > 0.8
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_sparse_input_matches_dense_model(make_classifier, classification_data, convert):
    X = np.where(abs(classification_data[0]) > 0.25, classification_data[0], 0)
    y = classification_data[1]
    dense = make_classifier(init="uniform", C=1.0).fit(X, y).decision_function(X)
    sparse = make_classifier(init="uniform", C=1.0).fit(convert(X), y).decision_function(convert(X))
    assert_allclose(sparse, dense, atol=5e-3)
    scores = [make_classifier().fit(Z, y).score(Z, y) for Z in (X, convert(X))]
    assert scores[1] == pytest.approx(scores[0], abs=0.03)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["relm", "dsn", "fdsn", "selm"], indirect=True)
def test_wide_sparse_input_is_not_densified(make_classifier):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=10**4)
    words = np.hstack(
        [rng.integers(20, size=(10**4, 5)) + 20 * y[:, None], rng.integers(10**6, size=(10**4, 20))]
    )
    X = sp.csr_array(
        (np.ones(words.size), words.ravel(), 25 * np.arange(10**4 + 1)), (10**4, 10**6)
    )
    model = make_classifier()
    assert measure_peak_bytes(lambda: model.fit(X[:9000], y[:9000]).predict(X)) < 150e6
    assert model.score(X[9000:], y[9000:]) > 0.9


def test_peak_memory_excludes_full_hidden_matrix():
    rng = np.random.default_rng(0)
    X, y = rng.random((180_000, 20)), rng.integers(2, size=180_000)
    model = sc.ELMClassifier(200, C=1.0, n_jobs=1)
    small_peak, large_peak = (
        measure_peak_bytes(lambda n=n: model.fit(X[:n], y[:n])) for n in (90_000, 180_000)
    )
    # A row's label, weight and index are small. Its H would be 800 bytes.
    assert large_peak - small_peak < 90_000 * 64


def test_oversized_layer_raises_memory_error(make_classifier, classification_data):
    with pytest.raises(MemoryError, match="Lower n_hidden"):
        make_classifier(n_hidden=10**9).fit(*classification_data)


@for_each_init
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_single_non_finite_value_raises(make_classifier, classification_data, init, value, name):
    X, y = classification_data
    X_invalid = X.copy()
    X_invalid[4321, 3] = value
    model = make_classifier(init=init).fit(X, y)
    with pytest.raises(ValueError, match=name):
        model.predict(X_invalid)
    with pytest.raises(ValueError, match=name):
        model.fit(X_invalid, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_overflowing_row_is_clipped_or_raises(make_classifier, classification_data):
    model, row = make_classifier().fit(*classification_data), np.ones((1, 12))
    assert_array_equal(model.decision_function(1e300 * row), model.decision_function(1e6 * row))
    with pytest.raises(ValueError, match="too large"):
        make_classifier(init="uniform").fit(*classification_data).predict(1e300 * row)


def test_n_components_must_be_below_n_hidden(classification_data):
    with pytest.raises(ValueError, match="n_components=20 must be below n_hidden=20"):
        sc.StackedELMClassifier(20, n_components=20).fit(*classification_data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("init", "valid_scale", "invalid_scale"), [("uniform", 1e25, 1e38), ("data", 1e38, 1e160)]
)
def test_large_responses_are_fitted_or_raise(classification_data, init, valid_scale, invalid_scale):
    X, model = classification_data[0], sc.FDSNRegressor(n_modules=3, init=init, random_state=0)
    assert model.fit(X, X[:, 0] * valid_scale).score(X, X[:, 0] * valid_scale) > 0.9
    with pytest.raises(ValueError, match="y has values so large"):
        model.fit(X, X[:, 0] * invalid_scale)
