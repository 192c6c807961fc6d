"""`partial_fit` of R-ELM and FDSN."""

import pickle
from functools import partial
from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

import stackcade as sc

for_incremental_methods = pytest.mark.parametrize("method", ["relm", "fdsn"], indirect=True)


def fit_batches(model, X, y, boundaries, **options):
    """Call `partial_fit` on the batches between the row indices `boundaries`; return `model`."""
    for start, stop in pairwise([0, *boundaries, X.shape[0]]):
        model.partial_fit(X[start:stop], y[start:stop], **options)
    return model


@settings(max_examples=20)
@given(boundaries=st.sets(st.integers(1, 399), max_size=6), C=st.sampled_from([0.1, 100.0, None]))
def test_any_batch_boundaries_give_same_model_as_fit(classification_data, boundaries, C):
    order = np.argsort(classification_data[1][:400])
    X, y, weight = classification_data[0][order], classification_data[1][order], 1 + order % 3
    params = {"C": C, "init": "uniform", "class_weight": {0: 3}, "random_state": 0}
    model = sc.ELMClassifier(30, **params)
    for start, stop in pairwise([0, *sorted(boundaries), 400]):
        model.partial_fit(X[start:stop], y[start:stop], [0, 1, 2, 3], weight[start:stop])
    reference = sc.ELMClassifier(30, **params | {"C": model.C_}).fit(X, y, weight)
    assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-8)


def test_drifting_responses_give_ridge_solution_on_initial_layer(regression_data):
    X, Y = regression_data[0][:3000], regression_data[1][:3000] + np.linspace(0, [10, 5000], 3000)
    model = sc.ELMRegressor(40, C=10.0, random_state=0).partial_fit(X[:1000], Y[:1000])
    H = model.hidden_output(X)
    model.partial_fit(X[1000:1500], Y[1000:1500]).partial_fit(X[1500:], Y[1500:])
    B = np.linalg.solve(H.T @ H + np.eye(40) / 10, H.T @ (Y - Y.mean(axis=0)))
    assert_allclose(model.predict(X), H @ B + Y.mean(axis=0), rtol=1e-4)


def test_invalid_batch_leaves_model_unchanged(classification_data):
    X, y = classification_data[0][:200], classification_data[1][:200]
    model, reference = (
        sc.ELMClassifier(30, random_state=0).partial_fit(X, y, range(4)) for _ in range(2)
    )
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan, y)
    with pytest.raises(ValueError, match=r"not in classes: \[4\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="differs from the first call"):
        model.partial_fit(X, y, range(5))
    assert_array_equal(
        *(estimator.partial_fit(X, y).decision_function(X) for estimator in (model, reference))
    )


@for_incremental_methods
def test_first_batch_of_zero_weights_is_ignored(make_classifier, classification_data):
    X, y = classification_data[0][:200], classification_data[1][:200]
    model = make_classifier().partial_fit(X + 1, y, range(5), np.zeros(200))
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = make_classifier().partial_fit(X, y, range(5)).predict_proba(X)
    assert_array_equal(model.partial_fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("make_regressor", ["relm", "fdsn"], indirect=True)
def test_stream_is_invariant_to_the_offset_of_y(make_regressor, regression_data):
    X, y = regression_data[0][:3000], regression_data[1][:3000, 0]
    unshifted, shifted = (
        fit_batches(make_regressor(), X, y + offset, [300, 1000, 2000]) for offset in (0, 1e12)
    )
    assert_allclose(shifted.predict(X) - 1e12, unshifted.predict(X), atol=0.01)


def test_partial_fit_requires_classes_and_rejects_balanced_weights(classification_data):
    with pytest.raises(ValueError, match="classes must be passed"):
        sc.ELMClassifier().partial_fit(*classification_data)
    with pytest.raises(ValueError, match="pass a dict"):
        sc.ELMClassifier(class_weight="balanced").partial_fit(*classification_data, range(4))


def test_partial_fit_after_fit_warns_of_new_model(classification_data):
    with pytest.warns(UserWarning, match="starts a new model"):
        sc.ELMClassifier(20).fit(*classification_data).partial_fit(*classification_data)


@for_incremental_methods
@pytest.mark.parametrize("row_count", [40, 6000])
@pytest.mark.parametrize("factor", [1.0, 0.999])
def test_single_batch_gives_same_model_as_fit(
    make_classifier, classification_data, row_count, factor
):
    X, y = classification_data[0][:row_count], classification_data[1][:row_count]
    reference = make_classifier(forgetting_factor=factor).fit(X, y)
    incremental = make_classifier(forgetting_factor=factor).partial_fit(X, y, range(4))
    assert_array_equal(incremental.predict_proba(X), reference.predict_proba(X))


@pytest.mark.parametrize("make_regressor", ["relm", "fdsn"], indirect=True)
def test_incremental_regression_scores_close_to_fit(make_regressor, regression_data):
    X, Y = regression_data
    reference = make_regressor().fit(X[:5000], Y[:5000])
    assert_allclose(
        make_regressor().partial_fit(X[:5000], Y[:5000]).predict(X), reference.predict(X), 1e-9
    )
    model = fit_batches(make_regressor(), X[:5000], Y[:5000], [1, 2, *range(500, 5000, 500)])
    assert model.score(X[5000:], Y[5000:]) > reference.score(X[5000:], Y[5000:]) - 0.03


def test_partial_fit_keeps_most_of_stacking_gain():
    options = {"n_informative": 8, "n_classes": 4, "n_clusters_per_class": 4, "class_sep": 1.5}
    X, y = make_classification(8000, 12, random_state=0, **options)
    scores = []
    for seed in range(4):
        stack = partial(sc.FDSNClassifier, 40, random_state=seed)
        models = [stack(S).fit(X[:4000], y[:4000]) for S in (1, 20)]
        models += [
            fit_batches(stack(20), X[:4000], y[:4000], range(500, 4000, 500), classes=range(4))
        ]
        scores += [[model.score(X[4000:], y[4000:]) for model in models]]
    one_module_score, fit_score, stream_score = np.mean(scores, axis=0)
    assert stream_score - one_module_score > (fit_score - one_module_score) / 2 > 0


@for_incremental_methods
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("start", ["single rows", "a missing class", "sorted rows"])
def test_unrepresentative_first_batches_reduce_accuracy_little(
    make_classifier, classification_data, start, convert
):
    X = classification_data[0][:4000]
    y = classification_data[1][:4000]
    test = (classification_data[0][4000:], classification_data[1][4000:])
    order, boundaries = np.arange(4000), [*range(500, 4000, 500)]
    if start == "single rows":
        boundaries = [*range(1, 20), *boundaries, 3998, 3999]
    elif start == "a missing class":
        order = np.argsort(np.where(y == 3, 700 + order * 0.825, order))
    else:
        order = np.argsort(y)
    model = fit_batches(
        make_classifier(), convert(X[order]), y[order], boundaries, classes=range(4)
    )
    assert model.score(*test) > make_classifier().fit(X, y).score(*test) - 0.04


@for_incremental_methods
def test_column_that_begins_to_vary_is_used(make_classifier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    X[:, 2] = (rng.random(5000) < 0.5) & (np.arange(5000) >= 1000)
    y = (X[:, 0] > 0) ^ (X[:, 2] == 1)
    model = fit_batches(
        make_classifier(), X[:4000], y[:4000], [1000, 2000, 3000], classes=[False, True]
    )
    assert model.score(X[4000:], y[4000:]) > 0.8


@for_incremental_methods
@pytest.mark.parametrize("saved_row_count", [3, 700, 2000])
def test_partial_fit_resumes_after_saving(
    make_classifier, classification_data, saved_row_count, tmp_path
):
    X, y = classification_data[0][:3000], classification_data[1][:3000]
    model = fit_batches(
        make_classifier(),
        X[:saved_row_count],
        y[:saved_row_count],
        [saved_row_count // 2],
        classes=range(4),
    )
    sc.save_model(model, tmp_path / "model.skops")
    models = model, pickle.loads(pickle.dumps(model)), sc.load_model(tmp_path / "model.skops")
    for restored in models:
        fit_batches(restored, X[saved_row_count:], y[saved_row_count:], [200, 400])
    for restored in models[1:]:
        assert_array_equal(restored.predict_proba(X), model.predict_proba(X))


@for_incremental_methods
def test_dask_batches_match_in_memory_batches(make_classifier, classification_data):
    X, y = classification_data[0][:2400], classification_data[1][:2400]
    dask_arrays = da.from_array(X, chunks=(700, -1)), da.from_array(y, chunks=700)
    models = (
        fit_batches(make_classifier(), *arrays, [300, 1200], classes=range(4))
        for arrays in ((X, y), dask_arrays)
    )
    assert_allclose(*(model.decision_function(X) for model in models), atol=2e-3)


@for_incremental_methods
def test_model_size_and_stored_sample_are_bounded(make_classifier, classification_data):
    model, sizes = make_classifier(), []
    for _ in range(4):
        fit_batches(model, *classification_data, range(1000, 6000, 1000), classes=range(4))
        sizes.append(len(stored := pickle.dumps(model)))
    assert np.ptp(sizes) < 100
    assert np.mean([row.tobytes() in stored for row in classification_data[0][::20]]) < 0.4


@for_incremental_methods
def test_forgetting_tracks_label_change(make_classifier, classification_data):
    X = classification_data[0]
    y = np.where(np.arange(6000) < 4500, classification_data[1], 3 - classification_data[1])
    scores = {}
    for factor in 1.0, 0.997:
        model = make_classifier(forgetting_factor=factor)
        fit_batches(model, X[:5500], y[:5500], range(250, 5500, 250), classes=range(4))
        scores[factor] = model.score(X[5500:], y[5500:])
    assert scores[0.997] > max(0.8, scores[1.0])


def test_forgetting_equals_exponential_sample_weights(classification_data):
    X, y = classification_data[0][:2500], classification_data[1][:2500]
    params = {"C": 1.0, "init": "uniform", "random_state": 0}
    weighted = sc.ELMClassifier(30, **params).fit(X, y, 0.999 ** np.arange(2500)[::-1])
    model = sc.ELMClassifier(30, forgetting_factor=0.999, **params)
    fit_batches(model, X, y, [1, 50, 60, 1100, 1101, 2000], classes=range(4))
    assert_allclose(model.decision_function(X), weighted.decision_function(X), atol=1e-4)
